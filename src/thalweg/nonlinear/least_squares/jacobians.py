"""Answer the requests of Levenberg-Marquardt for one curve, from exact derivatives or from differences."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.formula.operations import Tape
from thalweg.formula.tape import Interpreter
from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.least_squares.engine import Engine
from thalweg.numerics.least_squares.state import LINEARIZE, PROBE

if TYPE_CHECKING:
    from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle

MIN_ROUNDINGS = 16  # the error of an exact column after QR, in roundings, unless √rows is more
MAX_STEPS = 1000  # a longer descent is likely to be running off, which the careful test can tell
MAX_BLUR = 0.1  # standard errors: a Jacobian that can't be improved may move the minimum by so much

LINEARITY_STEP = 0.01  # of a parameter: any real curvature shows over it, and it stays near the start
LINEARITY_TOLERANCE = 1e-4  # of the change: how far a linear parameter may seem to miss its prediction

TASK_ROWS = 60_000  # in one call of a kernel: some milliseconds, after which progress and Ctrl-C are seen
MAX_REQUESTS = 64  # answered in one call of a kernel: enough for most fits

Step = tuple[np.ndarray, float, bool]
"""An accepted point, its sum of squares, and whether some of the Jacobian's columns are dependent there."""


def exact_column_error(rows: int) -> float:
    """The relative error that rounding leaves in a factorised column of exact derivatives."""
    return EPSILON * max(MIN_ROUNDINGS, math.sqrt(rows))


class Jacobian:
    """Answers from the oracle's own `residuals` and `jacobian`."""

    max_blur, min_gain = MAX_BLUR, 0.0
    """The state's fields of these names."""
    max_steps = MAX_STEPS

    def __init__(self, oracle: "LeastSquaresOracle", engine: Engine) -> None:
        self.oracle, self.engine, self.state = oracle, engine, engine.state

    def descend(self, start: np.ndarray, max_steps: int, tests: bool = True) -> Iterator[Step]:
        """Yield each step from `start`. Without `tests` it ends where the test for a minimum would begin."""
        engine, state, request, steps = self.engine, self.state, LINEARIZE, -1
        self.begin(start)
        while (request == LINEARIZE and steps < max_steps) or (request == PROBE and tests):
            # The oracle knows a point by its identity, and may still have the start's residuals.
            if request == LINEARIZE:
                self.point = start if steps < 0 else engine.trial.copy()
                self._linearize(self.point, steps < 0)
            else:
                self._probe()
            request = engine.advance()
            if state["steps"] > steps:
                steps += 1
                if steps:
                    yield engine.x.copy(), float(state["rss"]), state["has_dependent"]

    def begin(self, x: np.ndarray) -> None:
        """Start a descent from `x`."""
        oracle, state, size = self.oracle, self.state, len(x)
        state["max_blur"], state["min_gain"] = self.max_blur, self.min_gain
        state["noise"], state["is_rough"] = oracle.measured_noise, oracle.model_noise > 0
        state["precision"], state["typical"][:size] = oracle.precision, oracle.box.typical
        state["column_error"].fill(self._column_error())
        self.engine.trial[:] = x
        self.engine.begin()

    def _column_error(self) -> float:
        if self.oracle.differences is None:
            return max(exact_column_error(self.oracle.rows), self.oracle.precision)
        return math.sqrt(self.oracle.precision) / 3

    def _probe(self) -> None:
        state = self.state
        probed, residuals = state["probed"], np.empty(self.oracle.rows)
        for second in range(state["first_probed"], state["free"]):
            for first in range(second + 1):
                self.engine.probe_point(first, second)
                self._write_residuals(self.engine.trial, residuals)
                probed[second, first] = residuals.dot(residuals)

    def _write_residuals(self, x: np.ndarray, out: np.ndarray) -> None:
        self.oracle.write_residuals(x, out)

    def _linearize(self, x: np.ndarray, is_start: bool) -> None:
        block = np.zeros((len(x) + 1, self.oracle.rows))
        block[-1] = residuals = self.oracle.residuals(x)
        if residuals @ residuals < self.state["acceptable"] or self.engine.vector("linear").any():
            block[:-1] = self.oracle.jacobian(x)
        if is_start:
            self._inspect(x, block)
        self.engine.triangularize(block)

    def _inspect(self, x: np.ndarray, block: np.ndarray) -> None:
        """Look at the start's [J r] before it is factorised."""


class UsersJacobian(Jacobian):
    """The same for a Python model, whose linear parameters are found at the start."""

    def _inspect(self, x: np.ndarray, block: np.ndarray) -> None:
        self.engine.vector("linear")[:] = seems_linear(
            self.oracle, x, block[-1], lambda index, step: step * block[index]
        )


def seems_linear(
    oracle: "LeastSquaresOracle",
    x: np.ndarray,
    residuals: np.ndarray,
    predict: Callable[[int, float], np.ndarray],
) -> list[bool]:
    """Which parameters enter linearly, at one evaluation each. `predict` multiplies a column of J by a step.

    Each is moved in turn, and stays moved if the Jacobian predicted the change. So of a product a·b only the
    first counts.
    """
    box, linear = oracle.box, []
    for index, step in enumerate(box.inward(x, LINEARITY_STEP * np.maximum(np.abs(x), box.typical)).tolist()):
        is_linear = False
        if step:
            moved = x.copy()
            moved[index] += step
            moved = box.clip(moved)
            after = oracle.residuals(moved)
            change = after - residuals
            miss = predict(index, step)
            miss -= change
            is_linear = miss.dot(miss) < LINEARITY_TOLERANCE**2 * change.dot(change)
        if is_linear:
            x, residuals = moved, after
        linear.append(is_linear)
    return linear


class InterpretedJacobian(Jacobian):
    """Answers from the tape of a formula's residual, which NumPy runs."""

    def __init__(self, oracle: "LeastSquaresOracle", engine: Engine, tape: Tape) -> None:
        super().__init__(oracle, engine)
        self.tape, self._interpreter = tape, Interpreter(tape)

    def _column_error(self) -> float:
        return exact_column_error(self.oracle.rows)

    def _write_residuals(self, x: np.ndarray, out: np.ndarray) -> None:
        self.oracle.budget.spend(1)
        self.oracle.evaluations += 1
        out[:] = self._interpreter.values(x, self.tape.columns)

    def _linearize(self, x: np.ndarray, is_start: bool) -> None:
        block = np.empty((len(x) + 1, self.oracle.rows))
        self._write_residuals(x, block[-1])
        self.oracle.gradients += 1
        block[:-1] = self._interpreter.derivatives(x, self.tape.columns)
        self.engine.triangularize(block)


class CompiledJacobian(Jacobian):
    """The same in a kernel, many requests at a time."""

    def __init__(self, oracle: "LeastSquaresOracle", engine: Engine, program: Any) -> None:
        super().__init__(oracle, engine)
        self.program = program

    def _column_error(self) -> float:
        return exact_column_error(self.oracle.rows)

    def descend(self, start: np.ndarray, max_steps: int, tests: bool = True) -> Iterator[Step]:
        assert tests
        oracle, engine, size, goes_on = self.oracle, self.engine, len(start), True
        requests = 1 if oracle.budget.is_limited else min(MAX_REQUESTS, 1 + TASK_ROWS // oracle.rows)
        self.begin(start)
        while goes_on:
            oracle.budget.spend(1)
            path = np.empty((requests, size + 2))
            points, evaluations, jacobians, goes_on = engine.method.descend_on_tape(
                engine.states, max_steps, path, *self.program
            )
            oracle.evaluations += evaluations
            oracle.gradients += jacobians
            for point, (rss, has_dependent) in enumerate(path[:points, size:].tolist()):
                yield path[point, :size], rss, has_dependent
