"""Many fits of one formula in the compiled kernel: from many starts, or on many groups of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg.blocks.threads import in_order
from thalweg.formula.operations import Tape
from thalweg.nonlinear.least_squares.engine import Engine
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.jacobians import MAX_BLUR, TASK_ROWS, exact_column_error
from thalweg.nonlinear.least_squares.linearity import linear_parameters
from thalweg.nonlinear.solver import TOLERANCE

MAX_STEPS = 200  # a fit that needs more is no clear case, and is better fitted alone


class Problems(NamedTuple):
    """One entry or row for each fit."""

    starts: np.ndarray
    typical: np.ndarray
    """Each parameter's magnitude near zero."""
    firsts: np.ndarray
    """The first row of the data that it is fitted to."""
    ends: np.ndarray
    response_sizes: np.ndarray


class Fits(NamedTuple):
    """One entry, row or matrix for each fit."""

    x: np.ndarray
    rss: np.ndarray
    """Infinite where the formula isn't finite at the start."""
    converged: np.ndarray
    """Whether a strict minimum was confirmed. The other fits have had no careful test."""
    steps: np.ndarray
    covariance: np.ndarray
    """(JᵀJ)⁻¹, where it converged."""
    factor: np.ndarray
    """An R with [J r] = QR, by columns and not always triangular, if some parameters are `held`."""


def fit_many(
    curve: FormulaCurve,
    starts: np.ndarray,
    edges: np.ndarray | None = None,
    *,
    held: np.ndarray | None = None,
    typical: np.ndarray | None = None,
    max_steps: int = MAX_STEPS,
    tol: float = TOLERANCE,
    threads: int = 1,
    progress: Callable[[int], object] | None = None,
) -> Fits:
    """Run Levenberg-Marquardt from each row of `starts`, within the curve's bounds.

    Fit i uses the rows from `edges[i]` up to `edges[i + 1]`, or all the rows. The parameters in the mask
    `held` stay at the first start's values. `typical` are magnitudes, by default the starts'. `progress` is
    told how many fits are done.
    """
    (count, size), tape = starts.shape, curve.residual.tape
    problems = _problems(curve, np.ascontiguousarray(curve.box.clip(starts), dtype=float), edges, typical)
    factor_size = 0 if held is None else size + 1
    fits = Fits(
        np.empty((count, size)),
        np.empty(count),
        np.empty(count, dtype=bool),
        np.empty(count, dtype=np.int64),
        np.empty((count, size, size)),
        np.empty((count, factor_size, factor_size)),
    )
    lower, upper = curve.box.lower.copy(), curve.box.upper.copy()
    if held is not None:
        lower[held] = upper[held] = problems.starts[0, held]
    linear = linear_parameters(tape, size, np.flatnonzero(lower < upper).tolist())
    # With the linear parameters first, the factor's columns are usually in the order that the steps need.
    order = np.argsort(~linear, kind="stable")
    places = np.argsort(order)
    tape = _renumbered(tape, places)
    problems = problems._replace(
        starts=problems.starts.take(order, 1), typical=problems.typical.take(order, 1)
    )
    lower, upper, linear = lower[order], upper[order], linear[order]
    rows = problems.ends - problems.firsts
    most_rows = int(rows.max())
    column_error = exact_column_error(most_rows)

    def run(part: slice) -> int:
        engine = Engine(size, compiled=True)
        state = engine.state
        state["tol"], state["precision"], state["max_blur"] = tol, curve.precision, MAX_BLUR
        state["is_surely_linear"] = True
        for name, values in (
            ("lower", lower),
            ("upper", upper),
            ("linear", linear),
            ("column_error", column_error),
        ):
            engine.vector(name)[:] = values
        inputs, outputs = Problems(*(each[part] for each in problems)), Fits(*(each[part] for each in fits))
        program = engine.method.load_residual(tape, size, most_rows)
        engine.method.fit_on_tape(engine.states, inputs, outputs, max_steps, program)
        return part.stop

    cuts = [0, *(np.flatnonzero(np.diff(rows.cumsum() // TASK_ROWS)) + 1).tolist(), count]
    parts = list(map(slice, cuts[:-1], cuts[1:]))
    for done in in_order(run, parts, threads) if min(threads, len(parts)) > 1 else map(run, parts):
        if progress is not None:
            progress(done)
    return fits._replace(
        x=fits.x.take(places, 1),
        covariance=fits.covariance.take(places, 1).take(places, 2),
        factor=fits.factor if held is None else fits.factor.take(np.append(places, size), 1),
    )


def _renumbered(tape: Tape, places: np.ndarray) -> Tape:
    """The same tape, with parameter i in the slot `places[i]`."""
    operations = tape.operations.copy()
    operands = operations[:, 1:]
    is_parameter = operands < len(places)
    operands[is_parameter] = places[operands[is_parameter]]
    return tape._replace(operations=operations)


def _problems(
    curve: FormulaCurve, starts: np.ndarray, edges: np.ndarray | None, typical: np.ndarray | None
) -> Problems:
    count = len(starts)
    if typical is None:
        typical = np.where(starts == 0, curve.box.typical, np.abs(starts))
    typical = np.broadcast_to(typical, starts.shape)
    if edges is None:
        firsts, ends = np.zeros(count, dtype=np.int64), np.full(count, curve.rows)
        return Problems(starts, typical, firsts, ends, np.full(count, curve.response_size))
    squares = np.add.reduceat(np.square(curve.weighted_response()), edges[:-1])
    return Problems(starts, typical, edges[:-1], edges[1:], np.sqrt(squares))
