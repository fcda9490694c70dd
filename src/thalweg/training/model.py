"""A user's function as the solvers see it, whichever framework it is written in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from thalweg.errors import InputError
from thalweg.firstorder.rules import Rule
from thalweg.nonlinear.box import Box
from thalweg.training.rows import Subset
from thalweg.training.structure import Structure

Vector = Any
"""All the parameters in one flat array of the model's framework, on its device. It is never changed."""
MAX_BURST = 64  # steps: enough to spread the cost of a call, and few to repeat in search of a NaN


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

    function: Function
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

    def mean_loss(self, theta: Vector, rows: Subset, chunk: int | None, is_trial: bool = False) -> float:
        """The loss of all `rows`, measured `chunk` rows at a time."""
        with self.evaluating(is_trial):
            pieces = chunks(rows, chunk, self.min_batch_size)
            parts = [(share, self.loss(theta, rows.arrays, at)) for share, at in pieces]
        return sum(share * float(loss) for share, loss in parts)


def chunks(rows: Subset, size: int | None, least: int = 1) -> Iterator[tuple[float, np.ndarray | None]]:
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
