"""A user's function as the solvers see it, whichever framework it is written in; and that view for NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.checks import as_numbers, is_tensor
from thalweg.errors import InputError
from thalweg.firstorder.rules import Rule
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.python_oracles import checked_result, suggest_adapter
from thalweg.training.rows import Rows
from thalweg.training.structure import Structure, leaves

Vector = Any
"""All the parameters in one flat array of the model's framework, on its device. It is never changed."""
MAX_BURST = 64  # steps: enough to spread the cost of a call, and few to repeat in search of a NaN
MAX_DIFFERENCED = 1000  # parameters; beyond this, differences on every batch would take hours


class Function(NamedTuple):
    """What the user gave: `f(parameters, *batch, *args)`, or `f(parameters, columns, *args)` with `keys`."""

    f: Callable[..., Any]
    jac: Any
    args: tuple[Any, ...]
    keys: list[Any] | None

    def arguments(self, batch: list[Any]) -> tuple[Any, ...]:
        """What follows the parameters."""
        return (dict(zip(self.keys, batch, strict=True)), *self.args) if self.keys else (*batch, *self.args)


class Model(ABC):
    """Evaluates the function on the rows `at` of `arrays`, or on all of them where `at` is None."""

    structure: Structure
    start: np.ndarray
    precision: float
    """The machine epsilon of the least precise array."""
    xp: Any
    """The framework's module of array functions."""
    is_automatic = True
    """Whether the framework differentiates the function, so that there is a `hessian_product`."""
    min_batch_size = 1
    needs_batches = False
    """Whether the model has layers, such as dropout, that work only in steps on batches."""

    @abstractmethod
    def vector(self, x: np.ndarray) -> Vector:
        """`x` on the device, in the parameters' type, or in float32 if that is more precise."""

    @abstractmethod
    def place(self, array: Any) -> Any:
        """An array of data, as the framework takes it."""

    @abstractmethod
    def parameters(self, theta: Vector) -> Any:
        """A copy of `theta` in the start's structure."""

    @abstractmethod
    def loss(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> Any: ...

    @abstractmethod
    def loss_and_gradient(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> tuple[Any, Vector]: ...

    def hessian_product(self, theta: Vector, direction: Vector, arrays: tuple[Any, ...], at: Any) -> Vector:
        raise NotImplementedError

    def hold(self, box: Box) -> None:  # noqa: B027
        """Take note of the arrays that `box` fixes."""

    def to_numpy(self, array: Any) -> np.ndarray:
        """A float64 copy on the host."""
        return np.array(array, dtype=float)

    def repeated(self, step: Callable[..., Any]) -> Callable[..., tuple[Any, np.ndarray]]:
        """A loop over the pure function `step(state, rate, arrays, at, limits) -> (state, loss)`.

        It takes up to `MAX_BURST` rates and batches in `plan`, and returns the last state and all the losses.
        """

        def loop(state: Any, plan: list[Any], arrays: tuple[Any, ...], limits: Any) -> tuple[Any, np.ndarray]:
            losses = []
            for rate, at in plan:
                state, loss = step(state, rate, arrays, at, limits)
                losses.append(loss)
            return state, np.array([float(loss) for loss in losses])

        return loop

    def apply(self, rule: Rule, *arguments: Any) -> tuple[Vector, ...]:
        """`rule.step(*arguments)`, on the framework's arrays."""
        return rule.step(*arguments)

    def evaluating(self, is_trial: bool = False) -> AbstractContextManager[Any]:
        """Inside this block the function is measured, and not trained: it has no dropout, say.

        A trial is too short for running statistics to settle, so it is measured with each chunk's own.
        """
        return nullcontext()

    def snapshot(self) -> Any:
        """What a step changes besides the parameters, such as batch normalisation's statistics."""
        return None

    def restore(self, snapshot: Any) -> None:  # noqa: B027
        """Go back to a `snapshot`."""

    def install(self, theta: Vector) -> None:  # noqa: B027
        """Leave `theta` in the user's own object, if the start was one that is trained in place."""

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """After this block the user's object is as it was before."""
        yield

    def mean_loss(self, theta: Vector, rows: Rows, chunk: int | None, is_trial: bool = False) -> float:
        """The loss of all `rows`, measured `chunk` rows at a time."""
        with self.evaluating(is_trial):
            pieces = chunks(rows, chunk, self.min_batch_size)
            parts = [(share, self.loss(theta, rows.arrays, at)) for share, at in pieces]
        return sum(share * float(loss) for share, loss in parts)


def chunks(rows: Rows, size: int | None, least: int = 1) -> Iterator[tuple[float, np.ndarray | None]]:
    """Each chunk's share of the rows, and its positions. With no `size`, the arrays are taken as they are."""
    count = len(rows.positions)
    if size is None:
        return iter([(1.0, None)])
    cuts = range(size, count - least + 1, size)  # fewer than `least` rows join the chunk before them
    return ((len(at) / count, at) for at in np.split(rows.positions, cuts))


def take(arrays: tuple[Any, ...], at: Any) -> list[Any]:
    return list(arrays) if at is None else [array[at] for array in arrays]


def check_loss(result: Any, is_array: bool, library: str) -> None:
    """Refuse a result that a framework can't differentiate as a loss."""
    if not is_array:
        raise InputError(f"f must return one number that {library} computed, not a {type(result).__name__}")
    if np.prod(result.shape) != 1:
        raise InputError(
            f"f must return one number, such as a batch's mean loss, not the shape {tuple(result.shape)}"
        )


class NumpyModel(Model):
    """A function of NumPy arrays, with the user's gradient or else finite differences."""

    xp = np
    is_automatic = False

    def __init__(self, function: Function, start: Any) -> None:
        self.function, self.structure = function, Structure(start)
        given = [array for _, array in leaves(start)]
        if function.jac is None and (tensor := next(filter(is_tensor, given), None)) is not None:
            raise InputError(suggest_adapter("the start holds", tensor))
        arrays = [
            as_numbers(array, f"the start of {name!r}")
            for array, name in zip(given, self.structure.names, strict=True)
        ]
        # Differences need every digit, so only a function with a gradient gets its own narrow types.
        keeps = function.jac is not None
        self._types: list[Any] = [
            each.dtype if keeps and each.dtype.kind == "f" else np.dtype(float) for each in arrays
        ]
        self._type = np.result_type(np.float32, *self._types)
        self.precision = max(float(np.finfo(each).eps) for each in self._types)
        self.start = np.concatenate([array.ravel() for array in arrays], dtype=float)

    def vector(self, x: np.ndarray) -> Vector:
        return x.astype(self._type)

    def place(self, array: Any) -> Any:
        return array

    def parameters(self, theta: Vector) -> Any:
        arrays = zip(self.structure.split(theta), self._types, strict=True)
        return self.structure.tree(array.astype(own)[()] for array, own in arrays)

    def _call(self, theta: Vector, batch: list[Any]) -> tuple[float, Any]:
        """The value, and the gradient if `f` returns it too."""
        result, gradient = self.function.f(self.parameters(theta), *self.function.arguments(batch)), None
        if self.function.jac is True:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise InputError("with jac=True, f must return two things: its value and its gradient")
            result, gradient = result
        elif self.function.jac is None and is_tensor(result):
            raise InputError(suggest_adapter("f returned", result))
        return float(checked_result(result, 1, "f", "one number")[0]), gradient

    def loss(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> float:
        return self._call(theta, take(arrays, at))[0]

    def loss_and_gradient(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> tuple[float, Vector]:
        batch, jac = take(arrays, at), self.function.jac
        value, gradient = self._call(theta, batch)
        if jac is None:
            return value, self._differences(theta, batch)
        if jac is not True:
            gradient = jac(self.parameters(theta), *self.function.arguments(batch))
        return value, self.structure.flatten(gradient, "the gradient").astype(self._type, copy=False)

    def _differences(self, theta: Vector, batch: list[Any]) -> Vector:
        from scipy.optimize import approx_fprime

        if len(theta) > MAX_DIFFERENCED:
            raise InputError(
                f"without a gradient, each step on {len(theta):,} parameters calls f as many times. "
                f'Beyond {MAX_DIFFERENCED:,}, give jac: a function, True, "jax" or "torch"'
            )
        steps = np.sqrt(self.precision) * np.maximum(np.abs(theta), 1.0)
        return approx_fprime(theta, lambda x: self._call(x, batch)[0], steps)
