"""The oracle for a sum of squares, which also gives the residuals and their Jacobian."""

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.least_squares.engine import Engine, is_worth_compiling
from thalweg.nonlinear.least_squares.jacobians import Jacobian
from thalweg.nonlinear.oracle import MIN_NOISE, Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import QuadraticModel

POOR_FIT = 0.8  # of the data's variance: a minimum that leaves more unexplained may be a stray one


class LeastSquaresOracle(Oracle):
    """f = ‖r‖² / n, the mean of the squared residuals r, which `_compute` gives."""

    response_size = 0.0
    """The length of the vector that the fit is subtracted from. It sets the residuals' rounding."""
    spread: float
    """About how much the weighted data vary: their length without their mean."""
    parts: tuple[str, ...] = ("",)
    """The names of the equal runs of rows that the data come in: two for complex data."""
    model_noise = 0.0
    """The length of the residuals' error where the model has notable noise of its own, as a solver does."""
    linearized: Engine | None = None
    """The Levenberg-Marquardt run that ended the fit, if one did. It has the Jacobian's factor there."""
    is_compiled: bool | None = None
    """Whether this fit uses the kernels, which its first engine decides."""
    determined_at: np.ndarray | None = None
    """The first point that Levenberg-Marquardt reached where the Jacobian had full rank."""
    _jacobian: tuple[Any, Any] = (None, None)

    @property
    def rows_with_weight(self) -> int:
        return self.rows

    def new_engine(self, tol: float = 0.0) -> Engine:
        """The Levenberg-Marquardt method, set up for this problem."""
        size = len(self.box.start)
        if self.is_compiled is None:
            self.is_compiled = is_worth_compiling(self.rows, size)
        engine = Engine(size, self.is_compiled)
        state = engine.state
        state["rows"], state["tol"], state["response_size"] = self.rows, tol, self.response_size
        state["lower"][:size], state["upper"][:size] = self.box.lower, self.box.upper
        return engine

    def jacobians(self, engine: Engine) -> Generator[Jacobian, None, None]:
        """The ways to linearise, from the quickest. Each is asked for once `engine` has run with the last."""
        yield Jacobian(self, engine)

    def accurate_jacobian(self, engine: Engine) -> Jacobian:
        """The one way to linearise that a doubtful point calls for."""
        return next(self.jacobians(engine))

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return self._compute_cached(x)

    def write_residuals(self, x: np.ndarray, out: np.ndarray) -> None:
        """Put the residuals into `out`. They aren't cached, so `x` may be changed afterwards."""
        out[:] = self._compute_counted(x)

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        """Jᵀ, variables by rows. It is cached, unless differences have since become central."""
        central = self.differences is not None and self.differences.central
        if x is not self._jacobian[0] or (central and not self.differences.are_central_at(x)):  # type: ignore[union-attr]
            self._jacobian = (x, self._derivative(x))
        return self._jacobian[1]

    def value(self, x: np.ndarray) -> float:
        residuals = self.residuals(x)
        return float(residuals.dot(residuals)) / self.rows

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.jacobian(x) @ self.residuals(x) * (2 / self.rows)

    def row_gradients(self, x: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return (2 * self.jacobian(x) * self.residuals(x))[:, slice(None) if rows is None else rows]

    def _noise_of(self, computed: Any) -> float:
        return max(super()._noise_of(computed), self.precision * self.response_size)

    def noise(self, f: float) -> float:
        """The error in f if each residual has an independent error e: e·(e + 2·√(f/n))."""
        error = max(self.measured_noise, 2 * self.precision * self.response_size) / np.sqrt(self.rows)
        return float(max(error * (error + 2 * np.sqrt(f / self.rows)), 4 * EPSILON * f, MIN_NOISE))

    def is_poor_fit(self, f: float) -> bool:
        """Whether a constant does nearly as well."""
        return math.sqrt(f * self.rows / POOR_FIT) >= self.spread

    def is_exact_fit(self, f: float) -> bool:
        """Whether the residuals are no more than the data's own rounding, so that nothing can be lower."""
        return f * self.rows <= (2 * self.precision * self.response_size) ** 2

    def align_differences(self, model: QuadraticModel | None, at: Evaluation) -> None:
        """The Jacobian resolves a narrow valley as it is, so differences keep to the coordinates."""

    def _differenced_hessian(self, at: Evaluation, free: np.ndarray) -> np.ndarray:
        """(2/n)·(JᵀJ + Σᵢ rᵢ·∇²rᵢ) in the free variables (Nocedal and Wright, eq. 10.5)."""
        # Only the second-order term is differenced. The larger, Gauss-Newton term stays exact.
        residuals, jacobian = self.residuals(at.x), self.jacobian(at.x)
        if self.differences is not None:
            second_order = self.differences.hessian(at.x, residuals, free, residuals.dot)
        else:
            second_order = self._difference_gradients(
                at.x, jacobian @ residuals, free, lambda x: self._derivative(x) @ residuals
            )
        return (jacobian[free] @ jacobian[free].T + second_order) * (2 / self.rows)
