"""Multistart: descend on a function from its start, and from more starts if asked."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np

from thalweg.core import driver
from thalweg.core.run import Run, Verdict
from thalweg.core.wording.functions import BestOfStarts
from thalweg.errors import InputError, is_count, require
from thalweg.firstorder.solver import descend_by_rule
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.budget import Budget, drive_within_budget
from thalweg.nonlinear.first_order import FunctionProblem
from thalweg.nonlinear.formula_oracles import FormulaFunction
from thalweg.nonlinear.least_squares.covariance import with_uncertainty
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.python_curve import PythonCurve
from thalweg.nonlinear.least_squares.solver import CurveSolver
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.results import FunctionRun, Minimum, active_bounds
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.nonlinear.solver import FunctionSolver

SAME_MINIMUM_DISTANCE = 1e-3  # relatively: far above the tolerance, since a flat minimum is found loosely
SAME_VALUE = 1e-9  # relatively: two runs' values that are nearer than this differ by rounding
# Further starts take turns at these distances from the first, in units of each variable's magnitude: one
# that can change its sign, one that keeps it, and one that is far.
MAX_RESTARTS = 1_000_000  # their strata are drawn at once, and so many descents take hours
START_RADII = (2.0, 0.9, 10.0)
CURVES = PythonCurve, FormulaCurve


def minimize_from_starts(
    build: Callable[[Box], Oracle], box: Box, settings: FunctionSettings, restarts: int, absolute_sigma: bool
) -> FunctionRun:
    """Descend from the box's start and from `restarts` more, and return the best run.

    `build` makes the oracle for a box. Each start gets its own, since scales and noise belong to one descent.
    A curve's run also gets its covariance.
    """
    valid = is_count(restarts, 0) and restarts <= MAX_RESTARTS
    require(valid, "restarts", f"a whole number from 0 to {MAX_RESTARTS:,}", restarts)
    began, budget = time.perf_counter(), Budget(settings.max_evaluations, settings.max_time)
    # Steps into overflow or out of the domain are part of the search, so NumPy needn't warn of them.
    with np.errstate(all="ignore"):
        oracle = build(box)
        runs = [_descend(oracle, settings, budget)] if _check_start(oracle, bool(restarts)) else []
        for start in _latin_hypercube(box, restarts, settings):
            if runs and (runs[-1].verdict == Verdict.STOPPED or budget.is_spent()):
                break
            other = build(Box(start, box.lower, box.upper, box.names))
            if _check_start(other, lenient=True):
                runs = _keep_best_path([*runs, _descend(other, settings, budget)])
        if not runs:
            _check_start(oracle, lenient=False)
        run = _combine(runs, box, restarts)
        cast(Oracle, run.landscape).rebuild = build
        if isinstance(run.landscape, CURVES):
            run = with_uncertainty(run, run.landscape, absolute_sigma)
    run.seconds = time.perf_counter() - began
    return run


def _descend(oracle: Oracle, settings: FunctionSettings, budget: Budget) -> FunctionRun:
    """One descent: automatic, or by the rule that the settings name."""
    oracle.budget = budget
    drive = partial(drive_within_budget, oracle) if budget.is_limited else driver.drive
    budget.count(oracle.evaluations)
    try:
        if settings.method == "auto" and isinstance(oracle, CURVES):
            run = drive(CurveSolver(oracle, settings.tol, settings.callback is not None), settings)
        elif settings.rule is None:
            run = drive(FunctionSolver(oracle, settings.tol, newton=settings.method == "newton"), settings)
        else:
            run = descend_by_rule(
                FunctionProblem(oracle, settings),
                settings,
                driver=drive,
                is_costly=not isinstance(oracle, FormulaFunction),
            )
    except RuntimeError as error:
        if isinstance(error.__cause__, StopIteration) and _ended_in_our_code(error.__cause__):
            raise error.__cause__ from None  # the user's own exception is theirs to see
        raise
    run.names, run.landscape = oracle.box.names, oracle
    return FunctionRun(**vars(run), njev=oracle.gradients, active_bounds=active_bounds(oracle.box, run.x))


def _ended_in_our_code(stop: StopIteration) -> bool:
    """Whether it was one of our generators that turned `stop` into a RuntimeError, as PEP 479 has them do.

    A traceback begins with the last frame that its exception reached.
    """
    trace = stop.__traceback__
    return trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith("thalweg.")


def _check_start(oracle: Oracle, lenient: bool) -> bool:
    """Note f at the start, and return whether it is finite. Unless `lenient`, it must be."""
    start = oracle.box.start
    value = oracle.start_value = oracle.value(start)
    if math.isfinite(value) or lenient:
        return math.isfinite(value)
    where = ""
    if isinstance(oracle, FormulaFunction) and oracle.rows:
        where = f", first in row {oracle.undefined_row(start):,} (counting from 0)"
    raise InputError(f"the function is {value} at the start{where}. Start where it is defined and finite")


def _latin_hypercube(box: Box, count: int, settings: FunctionSettings) -> Iterator[np.ndarray]:
    """`count` starts by Latin hypercube sampling (McKay, Beckman and Conover, 1979).

    Each variable's range is cut into `count` strata, and each start takes another. The range lies between the
    bounds where there are two, and else round the first start.
    """
    if not count:
        return
    random = np.random.default_rng(settings.random_state)
    strata = random.permuted(np.tile(np.arange(count, dtype=np.int32), (len(box.start), 1)), axis=1)
    boxed = np.isfinite(box.upper - box.lower)
    for index in range(count):
        radius = np.maximum(np.abs(box.start), box.typical) * START_RADII[index % len(START_RADII)]
        low = np.where(boxed, box.lower, np.maximum(box.lower, box.start - radius))
        high = np.where(boxed, box.upper, np.minimum(box.upper, box.start + radius))
        yield low + (high - low) * (strata[:, index] + random.random(len(low))) / count


def _best(runs: list[FunctionRun]) -> FunctionRun:
    """The lowest run, but a confirmed minimum before another that is lower by mere rounding."""
    lowest = min(run.fun for run in runs)
    return min(
        runs, key=lambda run: (not run.success or run.fun > lowest + SAME_VALUE * abs(lowest), run.fun)
    )


def _keep_best_path(runs: list[FunctionRun]) -> list[FunctionRun]:
    """Free the history and the oracle of every run but the best, so that memory doesn't grow with starts."""
    best = _best(runs)
    for run in runs[:-1] if best is runs[-1] else runs[-1:]:
        run.history, run.landscape = best.history, best.landscape
    return runs


def _combine(runs: list[FunctionRun], box: Box, restarts: int) -> FunctionRun:
    """The best run, with the distinct minima and the evaluations of them all."""
    if not restarts:
        (run,) = runs
        run.minima = [Minimum(run.x, run.fun, 1)] if run.success else []
        return run
    best, minima = _best(runs), list[Minimum]()
    for run in sorted((run for run in runs if run.success), key=lambda run: run.fun):
        same = (index for index, seen in enumerate(minima) if _is_same(seen, run, box))
        if (index := next(same, None)) is None:
            minima.append(Minimum(run.x, run.fun, 1))
        else:
            minima[index] = minima[index]._replace(starts=minima[index].starts + 1)
    best.minima, best.nfev, best.njev = minima, sum(run.nfev for run in runs), sum(run.njev for run in runs)
    if runs[-1].verdict == Verdict.STOPPED:
        best.ending = runs[-1].ending
    best.ending = BestOfStarts(best.ending, len(runs), len(minima))
    return best


def _is_same(minimum: Minimum, run: Run, box: Box) -> bool:
    return bool((np.abs(minimum.x - run.x) <= SAME_MINIMUM_DISTANCE * box.probe_scale(run.x)).all())
