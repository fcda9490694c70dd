"""Fit one curve: find the starts that are missing, descend, and say if a given start led nowhere."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from thalweg.core.wording.curves import ExplainsLittle
from thalweg.errors import InputError
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.python_curve import PythonCurve
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.results import CurveRun
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.nonlinear.starts import minimize_from_starts

MAX_SIZE = 1e150  # of the data, and its reciprocal: beyond it a sum of squares is soon infinite, or zero
MIN_EXPLAINED = 0.1  # of the variance: a minimum that explains less is likely to be a stray one


def fit_one(
    build: Callable[[Box], Oracle],
    box: Box,
    starts: dict[str, Any],
    search: bool | None,
    settings: FunctionSettings,
    restarts: int,
    absolute_sigma: bool,
) -> CurveRun:
    """`starts` has None for a missing start, where `box` has the default.

    Unless `search` says otherwise, the missing ones are searched for, but not for a named rule, which is
    chosen to be watched.
    """
    began, calls, build = time.perf_counter(), 0, partial(_checked_curve, build)
    if search is None and settings.rule is None:
        searched = [start is None for start in starts.values()]
    else:
        searched = [bool(search)] * len(starts)
    if any(searched) and (missing := np.logical_and(searched, box.lower < box.upper)).any():
        from thalweg.nonlinear.least_squares.start_search.search import find_start

        with np.errstate(all="ignore"):
            curve = build(box)
        assert isinstance(curve, FormulaCurve | PythonCurve)
        start, calls = find_start(curve, missing, settings)
        box = Box(start, box.lower, box.upper, box.names)
        if settings.max_evaluations:
            settings = replace(settings, max_evaluations=max(1, settings.max_evaluations - calls))
    run = minimize_from_starts(build, box, settings, restarts, absolute_sigma)
    assert isinstance(run, CurveRun)
    if run.success and _explains_little(run, searched):
        run.ending = ExplainsLittle(run.ending, run.r_squared)
    run.nfev, run.seconds = run.nfev + calls, time.perf_counter() - began
    return run


def _checked_curve(build: Callable[[Box], Oracle], box: Box) -> Oracle:
    """The curve. With fewer rows than parameters, endless values would fit it equally well."""
    curve = cast("FormulaCurve | PythonCurve", build(box))
    if not 1 / MAX_SIZE < curve.response_size < MAX_SIZE and (size := abs(curve.weighted_response()).max()):
        raise InputError(
            f"the values to fit, divided by any sigma, are at most {size:.3g}. Floats can't hold the squares "
            f"of residuals beyond {1 / MAX_SIZE:g} to {MAX_SIZE:g}, so use other units"
        )
    if curve.rows < len(box.start) and curve.rows < (free := np.count_nonzero(box.lower < box.upper)):
        raise InputError(
            f"the curve has fewer rows ({curve.rows}) than parameters ({free}). Fix some, or add rows"
        )
    return curve


def _explains_little(run: CurveRun, searched: list[bool]) -> bool:
    """Whether the fit is hardly better than a constant, and another start might change that."""
    curve = cast("FormulaCurve | PythonCurve", run.landscape)
    # R² costs a pass over the model, which a fit that is plainly good is spared.
    if curve.sigma is None and not curve.is_poor_fit(run.fun):
        return False
    unsearched = np.logical_not(searched) & (curve.box.lower < curve.box.upper)
    if curve.linearized is not None:
        unsearched = unsearched & (curve.linearized.vector("linear") == 0)
    return bool(unsearched.any() and curve.robust is None and run.r_squared < MIN_EXPLAINED)
