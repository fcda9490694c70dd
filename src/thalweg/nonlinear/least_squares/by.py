"""Read the data of `curve_fit(..., by=)`, and choose how its groups are fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.threads import thread_count
from thalweg.core.checks import as_floats
from thalweg.errors import InputError, require
from thalweg.formula.parser import parse
from thalweg.formula.tracing import INPUT, RESPONSE, frozen, trace
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.inputs import column_names, read_columns
from thalweg.nonlinear.least_squares.curve_fits import CurveFits
from thalweg.nonlinear.least_squares.group_statistics import GroupRows
from thalweg.nonlinear.least_squares.grouping import read_labels, split
from thalweg.nonlinear.least_squares.groups import GroupFitter
from thalweg.nonlinear.results import CurveRun
from thalweg.nonlinear.settings import FunctionSettings


class Grouping(NamedTuple):
    """`curve_fit`'s arguments of these names."""

    by: Any
    shared: list[str]
    n_jobs: int | None
    progress: Callable[[int, int], Any] | None


def fit_groups(
    fit: partial[CurveRun],
    inputs: Any,
    ydata: Any,
    sigma: Any,
    starts: dict[str, Any],
    box: Box,
    settings: FunctionSettings,
    grouping: Grouping,
) -> CurveFits:
    """Fit each group. `fit` is `curve_fit` with the model, and with the options that every group has alike.

    `inputs` is a formula's table or a function's `xdata`. `starts` has None for a missing start.
    """
    model, options = fit.args[0], fit.keywords
    formula = parse(model) if isinstance(model, str) else None
    columns, sigma, rows = _read_rows(list(formula.places) if formula else None, inputs, ydata, sigma)
    labels = read_labels(grouping.by, inputs if formula else None, rows)
    groups = split(labels)
    if options["nan_policy"] == "omit" and formula:
        groups = groups.without(
            np.isnan([*columns.values(), *([] if sigma is None else [sigma])]).any(axis=0)
        )
    given = {name: start for name, start in starts.items() if start is not None}
    is_fixed = box.lower == box.upper
    held = {box.name(index): float(box.start[index]) for index in np.flatnonzero(is_fixed).tolist()}

    def fit_rows(rows: np.ndarray, p0: dict[str, float] | None, fixed: dict[str, float]) -> CurveRun:
        part = {name: column[..., rows] for name, column in columns.items()}
        data = {"data": part} if formula else part
        start: Any = p0 or given
        if not formula and len(start) == len(starts):  # by name, it would free those left at their defaults
            start = [start[name] for name in starts]
        return fit(**data, p0=start, sigma=None if sigma is None else sigma[rows], fixed=held | fixed)

    missing = np.array([start is None for start in starts.values()]) & ~is_fixed
    threads = thread_count(grouping.n_jobs)
    fitter = GroupFitter(
        groups, box, missing, fit_rows, settings, options["absolute_sigma"], threads, grouping.progress
    )
    needs_own_runs = settings.callback or settings.max_evaluations or settings.max_time or options["restarts"]
    needs_own_runs = needs_own_runs or options["loss"] != "linear" or options["search"] is not None
    is_global = bool(set(grouping.shared) - set(held))
    if settings.method != "auto" or needs_own_runs:
        if grouping.shared:
            raise InputError("shared takes no method, loss, search, restarts, callback or limit but max_iter")
        fits = fitter.fit_singly()
    elif formula is None and is_global:
        fits = fitter.fit_shared_function(grouping.shared)
    elif formula is None:
        x, y = columns["xdata"], columns["ydata"]
        is_plain = options["jac"] is None and x.ndim == 1 and x.dtype == y.dtype == float
        traced = trace(model, list(starts)) if is_plain else None
        if traced:  # a group's whole result is made when it is asked for, and must agree with the table
            model = frozen(model)
            fit = partial(fit.func, model, **options)
        fits = fitter.fit_formula(traced, {INPUT: x, RESPONSE: y}, sigma) if traced else fitter.fit_singly()
    elif is_global:
        fits = fitter.fit_shared(formula, columns, sigma, grouping.shared)
    else:
        fits = fitter.fit_formula(formula, columns, sigma)
    fits.rows = GroupRows(formula or model, columns, sigma, groups)
    return fits


def _read_rows(
    names: list[str] | None, inputs: Any, ydata: Any, sigma: Any
) -> tuple[dict[str, np.ndarray], np.ndarray | None, int]:
    """The columns among a formula's `names`, or else xdata and ydata; sigma for each row; and the rows.

    They may have gaps, which spoil only their own groups.
    """
    if names is None:
        columns = {
            name: np.asarray(values) if np.iscomplexobj(values) else as_floats(values, name)
            for name, values in (("xdata", inputs), ("ydata", ydata))
        }
        columns["ydata"] = columns["ydata"].ravel()
        rows = len(columns["ydata"])
        if columns["xdata"].shape[-1:] != (rows,):
            raise InputError(f"with by, xdata's last axis must have the {rows:,} rows of ydata")
    else:
        available = column_names(inputs)
        columns = read_columns(inputs, [name for name in names if name in available], complete=False)
        rows = max((column.size for column in columns.values() if column.ndim), default=0)
        columns = {name: column if column.ndim else np.full(rows, column) for name, column in columns.items()}
        sigma = read_columns(inputs, [sigma], complete=False)[sigma] if isinstance(sigma, str) else sigma
    if not rows:
        raise InputError("there are no rows to fit, or the formula uses no column of the data")
    if sigma is not None:
        sigma = as_floats(sigma, "sigma")
        require(
            sigma.shape in ((), (1,), (rows,)), "the shape of sigma", f"({rows},), or one number", sigma.shape
        )
        sigma = np.broadcast_to(sigma, rows)
    return columns, sigma, rows
