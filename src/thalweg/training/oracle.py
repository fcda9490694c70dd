"""A model as the function solver and the plots see it: on all its rows, with float64 vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.nonlinear.box import Box
from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.python_oracles import PythonFunction
from thalweg.training.model import Model, chunks
from thalweg.training.rows import Subset


class ModelOracle(PythonFunction):
    """The mean loss of `rows`, `chunk` at a time or all at once. A user's module is left as it was."""

    def __init__(
        self,
        model: Model,
        rows: Subset,
        chunk: int | None,
        box: Box,
        hess: Callable[..., Any] | None = None,
        hessp: Callable[..., Any] | None = None,
    ) -> None:
        self.model, self._rows, self._chunk, self._drawn = model, rows, chunk, rows
        has_gradient = model.function.jac is not None
        super().__init__(
            self._value_and_gradient if has_gradient else self._value,
            box,
            args=(),
            jac=True if has_gradient else None,
            hess=hess,
            hessp=hessp or (self._hessian_product if model.is_automatic else None),
        )
        self.rows = len(rows.positions)
        self.has_users_gradient = has_gradient and not model.is_automatic
        self.has_users_hessian = hess is not None or hessp is not None
        self.precision = model.precision

    def detect_precision(self, value: float) -> None:
        if self.model.precision <= EPSILON:  # else the parameters' type settles it
            super().detect_precision(value)

    def _value(self, x: np.ndarray) -> float:
        with self.model.preserved():
            return self.model.mean_loss(self.model.vector(x), self._rows, self._chunk)

    def _value_and_gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        model, value, gradient = self.model, 0.0, np.zeros(len(x))
        theta = model.vector(x)
        with model.preserved(), model.evaluating():
            for share, at in chunks(self._rows, self._chunk):
                loss, slope = model.loss_and_gradient(theta, self._rows.arrays, at)
                value += share * float(loss)
                gradient += share * model.to_numpy(slope)
        return value, gradient

    def _hessian_product(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        model, product = self.model, np.zeros(len(x))
        size = np.abs(direction).max() or 1.0  # a narrow type could overflow or underflow
        theta, unit = model.vector(x), model.vector(direction / size)
        with model.preserved(), model.evaluating():
            for share, at in chunks(self._rows, self._chunk):
                part = model.hessian_product(theta, unit, self._rows.arrays, at)
                product += share * size * model.to_numpy(part)
        return product

    def draw_from(self, sample: Subset) -> None:
        """Let pictures measure the loss on these rows alone."""
        self._drawn = sample
        if len(sample.positions) < self.rows:
            self.note = f"The map's losses are those of {len(sample.positions):,} of the {self.rows:,} rows."

    def _losses(self, points: np.ndarray) -> np.ndarray:
        if not self.rows:
            return super()._losses(points)
        model = self.model
        with model.preserved():
            return np.array([model.mean_loss(model.vector(x), self._drawn, self._chunk) for x in points])
