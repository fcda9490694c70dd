"""A Python model's Jacobian by finite differences. `numerics.least_squares.differences` has their steps."""

import math
from typing import TYPE_CHECKING

import numpy as np

from thalweg.nonlinear.least_squares.engine import Engine
from thalweg.nonlinear.least_squares.jacobians import Jacobian, exact_column_error, seems_linear

if TYPE_CHECKING:
    from thalweg.nonlinear.least_squares.python_curve import PythonCurve

MAX_RETAKES = 4
STRAIGHT_GROWTH = 1e3  # how far a step grows at once along a parameter that has shown no curvature
STRAIGHT_ROUNDINGS = 8  # a second difference below this many times the error is no curvature


class Differences(Jacobian):
    """What the kinds of differences share."""

    oracle: "PythonCurve"
    order: int
    """A difference's error is in proportion to this power of its step."""

    def __init__(self, oracle: "PythonCurve", engine: Engine) -> None:
        super().__init__(oracle, engine)
        self.state["difference_order"], self.state["spread"] = self.order, oracle.spread
        self._block = np.zeros((engine.size + 1, oracle.rows))
        self._increments = engine.vector("increments")


class ForwardDifferences(Differences):
    """One evaluation for each column. It serves the usual fit, and gives up early if it may be to blame.

    The block holds the residuals at the moved points, which the engine subtracts as it factorises.
    """

    max_blur, min_gain = 1e-4, 0.1
    max_steps = 25
    order = 1

    def __init__(self, oracle: "PythonCurve", engine: Engine) -> None:
        super().__init__(oracle, engine)
        self._points = np.empty((engine.size, engine.size))
        self._scratch = engine.method.new_block(engine.size, oracle.rows) if engine.compiled else None
        *self._moved, self._residuals = (self._block[index] for index in range(engine.size + 1))

    def _linearize(self, x: np.ndarray, is_start: bool) -> None:
        oracle, residuals, points = self.oracle, self._residuals, self._points
        method, states = self.engine.method, self.engine.states
        if is_start:
            residuals[:] = oracle.residuals(x)
        else:
            oracle.write_residuals(x, residuals)
        oracle.gradients += bool(method.begin_forward(states, residuals.dot(residuals), points))
        for _ in range(MAX_RETAKES):
            for index, increment in enumerate(self._increments.tolist()):
                if increment:
                    oracle.write_residuals(points[index], self._moved[index])
            if not method.finish_forward(states, self._block, points, self._scratch):
                break
        if is_start:
            self.engine.vector("linear")[:] = seems_linear(oracle, x, residuals, self._prediction)

    def _prediction(self, index: int, step: float) -> np.ndarray:
        """The change in the residuals that the last Jacobian predicts for a step in one parameter."""
        change = self._moved[index] - self._residuals
        change *= step * self.state["factors"][index]
        return change


class CentralDifferences(Differences):
    """Two evaluations for each column, as where the parameters are nearly dependent.

    Along a parameter that shows no curvature the step grows until the column is as good as an exact one.
    """

    max_blur, min_gain = 0.3, 0.0
    order = 2
    _is_straight = False

    def _linearize(self, x: np.ndarray, is_start: bool) -> None:
        engine, state, block = self.engine, self.state, self._block
        block[-1] = residuals = self.oracle.residuals(x)
        block[:-1] = 0.0
        if is_start:
            engine.vector("linear")[:] = False
        engine.method.choose_steps(engine.states, residuals.dot(residuals))
        self._error, self._effect = float(state["trial_error"]), float(state["effect"])
        self.oracle.gradients += bool(state["is_promising"])
        # A trial that is likely to be rejected must leave no trace in the errors.
        self._errors = engine.vector("column_error") if state["is_promising"] else np.empty(len(x))
        self._fill(x, residuals, np.flatnonzero(self._increments).tolist())
        engine.triangularize(block)

    def _fill(self, x: np.ndarray, residuals: np.ndarray, wanted: list[int]) -> None:
        """Fill in the `wanted` columns."""
        steps = self._increments.copy()
        for index in wanted:
            column = self._block[index]
            for _ in range(MAX_RETAKES):
                taken = self._slope(x, index, float(self._increments[index]), residuals, column)
                self.engine.method.review_step(
                    self.engine.states, index, taken, math.sqrt(column.dot(column))
                )
                if not self._increments[index]:
                    break
                steps[index] = self._increments[index]
            self._lengthen(x, index, residuals, taken)
        self._increments[:] = steps  # in case they are taken again

    def _lengthen(self, x: np.ndarray, index: int, residuals: np.ndarray, step: float) -> None:
        """Take a column again over longer steps, for as long as the model stays straight."""
        oracle, column = self.oracle, self._block[index]
        terms, longer = self._error / oracle.precision, np.empty(oracle.rows)
        effect = step * math.sqrt(column.dot(column))
        while self._is_straight and not oracle.model_noise and 0 < effect < terms / 2:
            taken = self._slope(x, index, step * min(STRAIGHT_GROWTH, terms / effect), residuals, longer)
            if not (self._is_straight and taken > step and longer.dot(longer) > 0):
                break
            self.engine.vector("linear")[index], column[:] = True, longer
            step, effect = taken, taken * math.sqrt(longer.dot(longer))
            self._errors[index] = max(self._error / effect, exact_column_error(oracle.rows))

    def _residuals_at(self, x: np.ndarray, index: int, value: float) -> np.ndarray:
        moved = x.copy()
        moved[index] = value
        return self.oracle.residuals(moved)

    def _slope(
        self, x: np.ndarray, index: int, step: float, residuals: np.ndarray, column: np.ndarray
    ) -> float:
        """The slope of a parabola through three points, which lie to one side where a bound is in the way."""
        box = self.oracle.box
        value, lower, upper = float(x[index]), float(box.lower[index]), float(box.upper[index])
        step = min(step, max(upper - value, value - lower) / 2)
        near, far = (step, -step) if lower <= value - step and value + step <= upper else (step, 2 * step)
        if value + far > upper:
            near, far = -near, -far
        places = [min(max(value + shift, lower), upper) for shift in (near, far)]
        first, second = (
            (self._residuals_at(x, index, place) - residuals) / (place - value) for place in places
        )
        curvature = (first - second) / (places[0] - places[1])
        column[:] = first - curvature * (places[0] - value)
        self._is_straight = (
            math.sqrt(curvature.dot(curvature)) * step * step < STRAIGHT_ROUNDINGS * self._error
        )
        return step
