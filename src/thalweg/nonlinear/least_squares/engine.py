"""The Levenberg-Marquardt method of `numerics.least_squares` with its state, as plain Python or compiled."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from thalweg.numerics.least_squares import differences, levenberg_marquardt, optimality, qr
from thalweg.numerics.least_squares.state import plain_state, record_states

# Rows times parameters squared, and parameters: beyond these, one fit repays the wait for Numba.
MAX_PLAIN_WORK, MAX_PLAIN_PARAMETERS = 10_000_000, 16

ROUNDING_MARGIN = 100  # times the residuals' error: a change of the fit beyond this is surely no rounding
PLAIN_FITS_OF_A_COMMAND = 200  # small fits in plain Python that take as long as loading Numba does

_plain_fits_left = 1  # a program's first small fit may be its only one. After a second, more are likely


def expect_few_fits() -> None:
    """Say that this process ends after one job, so that Numba is loaded only if that job repays it."""
    global _plain_fits_left
    _plain_fits_left = PLAIN_FITS_OF_A_COMMAND


def can_stay_plain(fits: int, rows: int, size: int) -> bool:
    """Whether so many fits of `size` parameters, to `rows` in all, should run without the kernels."""
    return fits <= _plain_fits_left and rows * size * size <= MAX_PLAIN_WORK and size <= MAX_PLAIN_PARAMETERS


def is_worth_compiling(rows: int, size: int) -> bool:
    """Whether the next fit should use the kernels. Once one has, every later one does."""
    global _plain_fits_left
    is_plain = can_stay_plain(1, rows, size)
    _plain_fits_left = _plain_fits_left - 1 if is_plain else 0
    return not is_plain


@cache
def kernels() -> Any:
    """The module of the compiled method. Importing it loads Numba."""
    from thalweg.kernels import least_squares

    return least_squares


def are_kernels_loaded() -> bool:
    """Whether an earlier fit has waited for Numba already."""
    return not _plain_fits_left and kernels.cache_info().currsize > 0


class Engine:
    """The `method`'s functions, which take `states` first, and the `state`, whose fields are read by name."""

    def __init__(self, size: int, compiled: bool) -> None:
        self.size, self.compiled = size, compiled
        self.state: Any
        self.states: Any
        self.method: Any = kernels() if compiled else _PLAIN
        if compiled:
            self.states = record_states(size)
            self.state = self.states[0]
        else:
            self.state = self.states = plain_state(size)
        self.state["size"] = size
        self.x, self.trial = self.state["x"][:size], self.state["trial"][:size]

    def begin(self) -> None:
        """Start a descent from `trial`."""
        self.method.begin(self.states)

    def advance(self) -> int:
        """Take in the answer to the last request, and return the next."""
        return self.method.advance(self.states)

    def probe_point(self, first: int, second: int) -> None:
        """Set `trial` to the probe of two axes."""
        self.method.probe_point(self.states, first, second)

    def triangularize(self, block: np.ndarray) -> None:
        """Answer LINEARIZE from [J r], by columns, which is overwritten."""
        self.method.triangularize(self.states, block)

    def vector(self, name: str) -> np.ndarray:
        """A view of a field that has an entry for each parameter."""
        return self.state[name][: self.size]

    def predicted_fall(self) -> float:
        """What the Gauss-Newton step from `x` would take off the sum of squares, beyond rounding."""
        state = self.state
        explained = state["ordered"][self.size, : state["free"]]
        return max(float(explained @ explained - (ROUNDING_MARGIN * state["error"]) ** 2), 0.0)

    def gauss_newton_direction(self) -> np.ndarray:
        """The Gauss-Newton step from `x`, scaled to change the fit by 1, or zeros if there is none."""
        free, ordered, direction = self.state["free"], self.state["ordered"], np.zeros(self.size)
        step = -ordered[self.size, :free] / np.linalg.norm(ordered[self.size, :free])
        qr.back_substitute(ordered, free, step)
        if np.isfinite(step).all():
            direction[self.state["order"][:free]] = step
        return direction

    def factor(self, name: str = "factor") -> np.ndarray:
        """A view of the R of [J r], by columns."""
        return self.state[name][: self.size + 1, : self.size + 1]


def finish_forward(state: Any, residuals: np.ndarray, points: np.ndarray, block: None) -> bool:
    """Answer LINEARIZE from the `residuals` at the `points` and, last, at the trial. They stay as they are.

    Returns whether some columns should be taken again, at new `points`. Only the kernel needs a `block`.
    """
    columns = (residuals[:-1] - residuals[-1]) * state.factors[:, None]
    columns[state.factors == 0] = 0.0
    state.squared_lengths = np.vecdot(columns, columns)
    _triangularize(state, np.vstack([columns, residuals[-1]]))
    return differences.review_forward(state, points)


def _triangularize(state: Any, block: np.ndarray) -> None:
    qr.triangularize(block, block.shape[0], block.shape[1], state.trial_factor)


_PLAIN = SimpleNamespace(
    begin=levenberg_marquardt.begin,
    advance=levenberg_marquardt.advance,
    probe_point=optimality.probe_point,
    triangularize=_triangularize,
    choose_steps=differences.choose_steps,
    review_step=differences.review_step,
    begin_forward=differences.begin_forward,
    finish_forward=finish_forward,
)
