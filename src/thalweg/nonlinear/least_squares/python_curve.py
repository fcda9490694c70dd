"""The oracle for a curve whose model is written in Python."""

import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from thalweg.core.checks import REAL_KINDS
from thalweg.core.run import Observations
from thalweg.errors import InputError
from thalweg.formula import operations as op
from thalweg.formula.operations import Tape
from thalweg.formula.parser import NAME
from thalweg.formula.tape import Interpreter, build_tape
from thalweg.formula.tracing import INPUT, RESPONSE, trace
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.differences import SINGLE_EPSILON
from thalweg.nonlinear.least_squares.differences import CentralDifferences, ForwardDifferences
from thalweg.nonlinear.least_squares.engine import ROUNDING_MARGIN, Engine
from thalweg.nonlinear.least_squares.formula_curve import SCALE
from thalweg.nonlinear.least_squares.jacobians import (
    MAX_STEPS,
    CompiledJacobian,
    InterpretedJacobian,
    Jacobian,
    UsersJacobian,
)
from thalweg.nonlinear.least_squares.linearity import mark_linear
from thalweg.nonlinear.least_squares.noise import NoisyDifferences, measure_noise
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.least_squares.robust import RobustLoss
from thalweg.nonlinear.python_oracles import checked_result
from thalweg.numerics.least_squares.state import CONVERGED, UNCLEAR

FLOAT = np.dtype(float)
MAX_NOISY_RUNS = 3  # the noise differs from place to place, so a run that fails may have met more
NOISE_ROUNDINGS = 10  # times the rounding: less noise is no more than a long calculation's


class PythonCurve(LeastSquaresOracle):
    """`model(xdata, *parameters)` against `ydata`. `whiten` divides residuals by their uncertainty."""

    _at_ending: tuple[list[float], Any] = ([], None)  # where the steps ended, which is usually the result
    _tape: Tape | None = None  # of the model's formula, once that has been checked. It gives the derivatives

    def __init__(
        self,
        model: Callable[..., Any],
        box: Box,
        xdata: Any,
        ydata: np.ndarray,
        whiten: Callable[[np.ndarray], np.ndarray],
        jac: Callable[..., Any] | None,
        sigma: Any = None,
        robust: RobustLoss | None = None,
    ) -> None:
        super().__init__(box, exact=jac is not None)
        self.model, self.xdata, self.ydata, self.whiten, self.jac = model, xdata, ydata, whiten, jac
        self.robust, self._is_plain = robust, robust is None and sigma is None
        self.has_users_gradient, self._given_sigma = jac is not None, sigma
        self.rows, response = len(ydata), whiten(ydata)
        self.response_size = math.sqrt(response.dot(response))
        response = whiten(ydata - np.add.reduce(ydata) / self.rows)
        self.spread = math.sqrt(response.dot(response))

    @property
    def sigma(self) -> np.ndarray | None:
        """Each row's standard deviation, where one was given."""
        if self._given_sigma is None:
            return None
        if np.shape(self._given_sigma) == (self.rows, self.rows):
            return np.sqrt(np.asarray(self._given_sigma, dtype=float).diagonal())
        return 1 / self.whiten(np.ones(self.rows))

    def weighted_response(self) -> np.ndarray:
        """The data over their uncertainty."""
        return self.whiten(self.ydata)

    def jacobians(self, engine: Engine) -> Generator[Jacobian, None, None]:
        """The model's formula if it has one, then the user's Jacobian or forward differences, and then
        whatever that run shows to be needed.
        """
        state = engine.state
        if (tape := self._traced_tape()) is not None:
            mark_linear(engine, tape, self.box)
            if engine.compiled:
                yield CompiledJacobian(
                    self, engine, engine.method.load_residual(tape, engine.size, self.rows)
                )
            else:
                yield InterpretedJacobian(self, engine, tape)
            if self._agrees_with(engine):
                self._tape, self.differences, self._coordinate_differences = tape, None, None
                return
            state["is_surely_linear"] = False
        jacobian = (UsersJacobian if self.jac else ForwardDifferences)(self, engine)
        yield jacobian
        if self._finds_more_noise(engine):
            for _ in range(MAX_NOISY_RUNS):
                yield jacobian if self.jac else NoisyDifferences(self, engine)
                if state["request"] == CONVERGED or not self._finds_more_noise(engine):
                    break
            return
        if state["request"] < CONVERGED:  # it was only paused, for that check
            jacobian.max_steps = MAX_STEPS
            yield jacobian
        if state["request"] == UNCLEAR and not self.jac:
            yield CentralDifferences(self, engine)

    def accurate_jacobian(self, engine: Engine) -> Jacobian:
        if self.differences is None:
            return super().accurate_jacobian(engine)
        return CentralDifferences(self, engine)

    def _traced_tape(self) -> Tape | None:
        """The tape of a residual, if the model is plain arithmetic on one column."""
        x, sigma, names = self.xdata, self._given_sigma, self.box.names or ()
        if self.jac or len(self.parts) > 1 or (formula := trace(self.model, names)) is None:
            return None
        is_column = (type(x) is np.ndarray or self._has_array_inputs()) and getattr(x, "shape", 0) == (
            self.rows,
        )
        if not is_column or (sigma is not None and np.ndim(sigma) > 1):
            return None
        columns = {INPUT: np.asarray(x, dtype=float), RESPONSE: self.ydata}
        residual = formula.add(op.SUBTRACT, formula.add(NAME, leaf=RESPONSE), formula.root)
        if sigma is not None:
            columns[SCALE] = self.whiten(np.ones(self.rows))
            residual = formula.add(op.MULTIPLY, residual, formula.add(NAME, leaf=SCALE))
        if self.robust is not None:
            residual = self.robust.attach(formula, residual)
        return build_tape(formula, residual, names, columns, self.rows)

    def _agrees_with(self, engine: Engine) -> bool:
        """Whether the model itself has the sum of squares that `engine` has ended with, but for rounding."""
        x, rss, error = engine.x.copy(), float(engine.state["rss"]), float(engine.state["error"])
        residuals = self.residuals(x)
        if self._is_plain:
            self._at_ending = x.tolist(), residuals
        return abs(math.sqrt(residuals.dot(residuals)) - math.sqrt(rss)) <= ROUNDING_MARGIN * error

    def _finds_more_noise(self, engine: Engine) -> bool:
        """Measure the noise where `engine` has ended, and keep it if it is more than was known."""
        state = engine.state
        if state["steps"] < 0:
            return False
        x = engine.x.copy()
        if self._is_plain:
            self._at_ending = x.tolist(), self.residuals(x)
        noise = measure_noise(self, x, engine)
        if noise <= (self.model_noise or NOISE_ROUNDINGS * state["error"]):
            return False
        self.measured_noise = self.model_noise = noise
        return True

    def fitted(self, x: np.ndarray) -> np.ndarray:
        """The model at the parameters `x`, with one value for each row."""
        result = self.model(self.xdata, *x.flat)  # which unpacks faster than the array does
        if type(result) is np.ndarray and result.dtype is FLOAT and result.shape == self.ydata.shape:
            return result
        if getattr(result, "dtype", None) == np.float32:
            self.precision = SINGLE_EPSILON
        if np.isscalar(result):
            result = np.full(self.rows, result)
        return checked_result(result, self.rows, "the model", f"{self.rows:,} numbers, one for each of ydata")

    def _compute(self, x: np.ndarray) -> np.ndarray:
        residuals = self.whiten(self.ydata - self.fitted(x))
        return residuals if self.robust is None else self.robust.soften(residuals)

    def write_residuals(self, x: np.ndarray, out: np.ndarray) -> None:
        if self._is_plain and not self.budget.is_limited:  # the usual case needs no other array
            self.evaluations += 1
            np.subtract(self.ydata, self.fitted(x), out)
        else:
            super().write_residuals(x, out)

    def _differentiate(self, x: np.ndarray) -> np.ndarray:
        if self._tape is not None:
            return Interpreter(self._tape).derivatives(x, self._tape.columns)
        assert self.jac is not None
        result, shape = self.jac(self.xdata, *x), (self.rows, len(x))
        if np.shape(result) != shape:
            raise InputError(f"jac must return an array of shape {shape}, not {np.shape(result)}")
        jacobian = -self.whiten(np.asarray(result, dtype=float).T)
        if self.robust is None:
            return jacobian
        return jacobian * self.robust.slopes(self.whiten(self.raw_residuals(x)))

    def plain_jacobian(self, x: np.ndarray) -> np.ndarray:
        """Jᵀ of the residuals before a robust loss softens them."""
        assert self.robust is not None
        slopes = self.robust.slopes(self.whiten(self.raw_residuals(x)))
        return np.where(slopes == 0, 0.0, self.jacobian(x) / slopes)

    def as_rows(self, values: Any) -> np.ndarray:
        """The model's values as real numbers, arranged as `ydata` is."""
        return np.array(values, dtype=float)

    def raw_residuals(self, x: np.ndarray) -> np.ndarray:
        """The data less the fit, not divided by their uncertainty."""
        point, residuals = self._at_ending
        return residuals.copy() if x.tolist() == point else self.ydata - self.fitted(x)

    def curve(self, x: np.ndarray, xdata: Any) -> np.ndarray:
        """The model at the parameters `x`, on new `xdata`."""
        if isinstance(xdata, list | tuple | np.ndarray) and self._has_array_inputs():
            xdata = np.asarray(xdata, dtype=float)
            if hasattr(self.xdata, "to_frame") and xdata.ndim == 1:  # the model may use a Series' methods
                xdata = type(self.xdata)(xdata)
        return np.asarray(self.model(xdata, *x))

    def _has_array_inputs(self) -> bool:
        """Whether `xdata` is an array of numbers or a Series of them, and no table or other object."""
        is_array = hasattr(self.xdata, "__array__") and not hasattr(self.xdata, "columns")
        return is_array and np.asarray(self.xdata).dtype.kind in REAL_KINDS

    def observations(self, x: np.ndarray) -> Observations:
        shape = np.shape(self.xdata) if self._has_array_inputs() else ()
        drawn = shape[-1:] == (self.rows,) and len(shape) <= 2
        inputs = np.atleast_2d(np.asarray(self.xdata, dtype=float)).T if drawn else np.empty((self.rows, 0))
        names = ["x"] if len(shape) == 1 and drawn else [f"x[{index}]" for index in range(inputs.shape[1])]
        return Observations(inputs, names, self.ydata, "y", self.fitted(x).copy())

    def predict(self, x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(
                self.curve(x, inputs.T if np.ndim(self.xdata) == 2 else inputs[:, 0]), len(inputs)
            )
