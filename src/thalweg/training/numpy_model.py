"""A function of NumPy arrays: its gradient is the user's `jac`, or else finite differences."""

from typing import Any

import numpy as np

from thalweg.core.checks import as_numbers, is_tensor
from thalweg.errors import InputError
from thalweg.nonlinear.python_oracles import checked_result, suggest_adapter
from thalweg.training.model import Function, Model, Vector, take
from thalweg.training.structure import Structure, leaves

MAX_DIFFERENCED = 1000  # parameters; beyond this, differences on every batch would take hours


class NumpyModel(Model):
    """Each evaluation gives the function a copy of the parameters, in the start's structure."""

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
