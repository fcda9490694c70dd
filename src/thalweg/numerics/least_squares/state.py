"""What the Levenberg-Marquardt method remembers between requests, and the requests themselves."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

LINEARIZE = 0
"""Put the R of [J r] = QR at `trial` into `trial_factor`. Where the sum of squares is above `acceptable`,
the columns of the parameters that aren't `linear` may be left at zero."""
PROBE = 1
"""For i ≤ j and `first_probed` ≤ j < `free`, put the sum of squares at `probe_point` into `probed[j, i]`."""
CONVERGED = 2
"""`x` is a strict local minimum."""
UNCLEAR = 3
"""The steps have ended at `x`, and a more careful test must say why."""

MIN_CAPACITY = 16  # parameters. Each capacity is compiled anew, so nearly every fit should have this one
CAPACITY_GROWTH = 4


def _fields(capacity: int) -> list[tuple[Any, ...]]:
    vector, matrix = (capacity,), (capacity + 1, capacity + 1)
    return [
        # The problem, which the caller sets.
        ("size", np.int64),  # the parameters
        ("rows", np.int64),
        ("tol", float),
        ("precision", float),  # of the model's arithmetic
        ("response_size", float),  # the length of the data, which the fit is subtracted from
        ("noise", float),  # the length of the residuals' error beyond rounding
        ("max_blur", float),  # in standard errors: how far the Jacobian's error may move a confirmed minimum
        ("min_gain", float),  # in variances of a residual: give up once so modest a step has failed
        ("is_rough", bool),  # whether noise hides the curvature, so that Gauss-Newton's must stand in
        ("is_surely_linear", bool),  # whether `linear` is proved, and not only observed
        ("linear", np.uint8, vector),  # the parameters in which the residuals are jointly linear
        ("lower", float, vector),
        ("upper", float, vector),
        ("typical", float, vector),  # stands in for a parameter's magnitude near zero
        ("column_error", float, vector),  # the relative error in each column of the Jacobian
        # The request and its answer.
        ("request", np.int64),
        ("trial", float, vector),
        ("acceptable", float),
        ("trial_factor", float, matrix),
        ("first_probed", np.int64),
        ("probed", float, matrix),
        # The current point.
        ("steps", np.int64),  # accepted so far; -1 before the start is linearised
        ("x", float, vector),
        ("rss", float),
        ("factor", float, matrix),
        ("norms", float, vector),  # of the Jacobian's columns
        ("error", float),  # the length of the residuals' error, with rounding
        # The factor with its columns in the `order`: free and linear, other free ones, held ones, r.
        ("held", np.uint8, vector),
        ("order", np.int64, vector),
        ("free", np.int64),
        ("free_linear", np.int64),
        ("has_dependent", bool),
        ("ordered", float, matrix),
        # The step, in that order.
        ("step", float, vector),
        ("scales", float, vector),  # by parameter: the recent lengths of the columns
        ("weights", float, vector),  # D in ‖D·step‖ ≤ radius
        ("radius", float),
        ("step_length", float),
        ("predicted", float),  # the fall in the sum of squares
        ("predicted_linear", float),  # the part of it that the linear parameters would gain alone
        ("projections_left", np.int64),  # how often the trial's linear parameters may yet be solved for
        ("is_modest", bool),  # whether the step promises so little that its failure ends the descent
        ("uses_projection", bool),
        ("wants_linear_step", bool),
        # The optimality test.
        ("nearness", float),  # in standard errors: the test waits for a step this short
        ("newton_steps", np.int64),  # since the Hessian was measured; -1 if there is none
        ("measured_free", np.int64),
        ("inverse", float, matrix),  # of the free columns of `ordered`
        ("blur", float),
        ("probe_lengths", float, vector),
        ("cholesky", float, matrix),
        ("covariance", float, matrix),  # (JᵀJ)⁻¹ by parameter, once it has converged
        # Finite differences at the trial point.
        ("difference_order", float),  # a difference's error is in proportion to this power of its step
        ("spread", float),  # the length of the data without their mean
        ("reach", float),  # how much the fit may vary
        ("trial_error", float),  # the length of the residuals' error
        ("effect", float),  # the length of the change that a step should cause
        ("is_promising", bool),  # whether the trial is low enough to be accepted as it is
        ("lengths", float, vector),  # of the Jacobian's columns, as last seen
        ("increments", float, vector),  # the steps still to be taken
        ("factors", float, vector),  # 1 over each step taken, and 0 where there is none
        ("squared_lengths", float, vector),  # of the columns that they gave
        # Scratch.
        ("pinned", np.uint8, vector),
        ("moving", np.int64, vector),
        ("solution", float, vector),
        ("damped", float, matrix),
        ("block", float, (capacity + 1, 2 * capacity + 1)),
    ]


class PlainState(SimpleNamespace):
    """The state for uncompiled code. Like a NumPy record, it can also be indexed by name."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self, name, value)


def plain_state(size: int) -> PlainState:
    """A state for `size` parameters, whose attributes Python reads quickly."""
    return PlainState(
        **{name: np.zeros(shape[0] if shape else (), kind)[()] for name, kind, *shape in _fields(size)}
    )


def record_states(size: int) -> np.ndarray:
    """An array of one state, as a record, which a kernel passes around as a pointer."""
    capacity = MIN_CAPACITY
    while capacity < size:
        capacity *= CAPACITY_GROWTH
    kind = _record_type(capacity)
    return np.frombuffer(bytearray(kind.itemsize), kind)  # `np.zeros` would inspect every field


@cache
def _record_type(capacity: int) -> np.dtype:
    return np.dtype(_fields(capacity), align=True)
