"""`curve_fit`: least squares for a formula, or for a model that is written in Python."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from thalweg.errors import InputError, require
from thalweg.formula.parser import parse
from thalweg.nonlinear.binding import bind
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares import arguments
from thalweg.nonlinear.least_squares.complex_curve import complex_builder
from thalweg.nonlinear.least_squares.python_curve import PythonCurve
from thalweg.nonlinear.least_squares.robust import read_loss
from thalweg.nonlinear.least_squares.single_fit import fit_one
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.results import CurveRun

if TYPE_CHECKING:
    from thalweg.nonlinear.least_squares.curve_fits import CurveFits


# These tell editors what a call returns. The first lists a single fit's parameters, for them to offer.
@overload
def curve_fit(
    f: Callable[..., Any] | str, xdata: Any = ..., ydata: Any = ..., p0: Any = ..., sigma: Any = ...,
    absolute_sigma: bool = ..., check_finite: bool | None = ..., bounds: Any = ..., method: Any = ...,
    jac: Callable[..., Any] | str | None = ..., *, data: Any = ..., fixed: Any = ..., by: None = ...,
    loss: str = ..., f_scale: float = ..., search: bool | None = ..., restarts: int = ...,
    full_output: Literal[False] = ..., nan_policy: str | None = ..., **settings: Any,
) -> CurveRun: ...  # fmt: skip
@overload
def curve_fit(
    f: Callable[..., Any] | str, *arguments: Any, by: Any, shared: Sequence[str] | str = ..., **settings: Any
) -> "CurveFits": ...
@overload
def curve_fit(f: Callable[..., Any] | str, *arguments: Any, full_output: bool, **settings: Any) -> Any: ...
def curve_fit(  # type: ignore[misc]
    f: Callable[..., Any] | str,
    xdata: Any = None,
    ydata: Any = None,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = None,
    method: Any = "auto",
    jac: Callable[..., Any] | str | None = None,
    *,
    data: Any = None,
    fixed: Any = None,
    by: Any = None,
    shared: Sequence[str] | str = (),
    n_jobs: int | None = None,
    progress: Callable[[int, int], Any] | None = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    search: bool | None = None,
    restarts: int = 0,
    full_output: bool = False,
    nan_policy: str | None = None,
    **settings: Any,
) -> Any:
    """Fit a curve by least squares: a formula to `data`, or a Python function to `xdata` and `ydata`.

    The arguments up to `jac` are those of `scipy.optimize.curve_fit`, in the same order.

    Args:
        f: A formula such as "y ~ a*exp(-k*t)", in which each name that is no column is a parameter. Or a
            function `f(xdata, a, k)`, whose signature names the parameters.
        xdata, ydata: A function's inputs, and the values to fit, which may be complex.
        p0: The starts, in order or by name. Those that are left out are searched for.
        sigma: Each value's standard deviation, or one for all. For a formula it may name a column, and for a
            function it may be a covariance matrix.
        absolute_sigma: Whether to take `sigma` as it is. Otherwise the errors are scaled to the residuals.
        check_finite: False allows NaN and infinity in `xdata`.
        bounds: `(lows, highs)`, or pairs by name. The model is never called outside them.
        method: "auto", which SciPy's names also mean, or a named rule as in `minimize`.
        jac: A function with the arguments of `f` that gives its Jacobian. The default is finite differences.
        data: A formula's table: a frame, or a mapping of columns.
        fixed: The parameters to hold: their names, or their values by name.
        by: A column, several columns, or a label for each row. Each group of rows gets a fit of its own.
        shared: With `by`, the parameters that have one value for all groups.
        n_jobs: With `by`, the number of threads for a formula. The default is one for each core.
        progress: With `by`, it is called as `progress(done, total)` while the groups finish.
        loss: "linear", or to resist outliers "huber", "soft_l1", "cauchy" or "arctan".
        f_scale: With such a `loss`, residuals beyond this count for less than their squares.
        search: True searches for every start, with `p0` as one candidate. False searches for none.
        restarts: The number of further starts to try.
        full_output: Whether to return SciPy's tuple `(popt, pcov, infodict, mesg, ier)`.
        nan_policy: "omit" leaves out the rows with a gap, which is otherwise an error.
        settings: `max_iter`, `max_evaluations`, `max_time`, `tol`, `callback`, `random_state` and the
            settings of a named rule, as in `minimize`.

    Returns:
        A `CurveRun`, which also unpacks as SciPy's `popt, pcov`. With `by`, a `CurveFits`.
    """
    require(nan_policy in (None, "raise", "omit"), "nan_policy", "'raise', 'omit' or None", nan_policy)
    descent, omits_gaps = arguments.read_settings(method, settings), nan_policy == "omit"
    require(
        by is not None or not len(shared), "shared", "left out unless by says what the groups are", shared
    )
    require(by is None or not full_output, "full_output", "False where by is given", full_output)
    require(search in (None, True, False), "search", "True, False or None", search)
    robust = read_loss(loss, f_scale)
    build: Callable[[Box], Oracle]
    if isinstance(f, str):
        formula, data = parse(f), xdata if data is None else data
        if formula.response is None or data is None or ydata is not None or callable(jac):
            raise InputError("fit a formula as in curve_fit('y ~ a*x + b', data=table), with no ydata or jac")
        starts = arguments.formula_parameters(formula, data, p0, fixed)
        if omits_gaps and by is None:
            used = [*formula.places, sigma] if isinstance(sigma, str) else list(formula.places)
            data, sigma, _ = arguments.without_gaps(data, used, sigma)
        build = partial(bind, formula, data=data, sigma=sigma, robust=robust)
    else:
        require(callable(f), "f", "a formula, or a function such as f(x, a, b)", f)
        if ydata is None or data is not None:
            raise InputError("fit a function as in curve_fit(f, xdata, ydata). data is for a formula")
        require(jac in (None, "2-point", "3-point", "cs") or callable(jac), "jac", "a function or None", jac)
        starts, jac = arguments.model_parameters(f, p0), jac if callable(jac) else None
        if by is None and np.iscomplexobj(ydata):
            build = complex_builder(f, xdata, ydata, sigma, jac, omits_gaps, robust)
        elif by is None:
            xdata, ydata, sigma = arguments.model_data(
                xdata, ydata, sigma, omits_gaps, check_finite is not False
            )
            whiten = arguments.whitener(sigma, len(ydata))
            build = partial(
                PythonCurve, f, xdata=xdata, ydata=ydata, whiten=whiten, jac=jac, sigma=sigma, robust=robust
            )
    box = arguments.start_box(starts, bounds, fixed)
    if by is not None:
        from thalweg.nonlinear.least_squares.by import Grouping, fit_groups  # Polars, which one fit is spared

        options = {"absolute_sigma": absolute_sigma, "bounds": bounds, "method": method, "jac": jac}
        options |= {"restarts": restarts, "nan_policy": nan_policy, "check_finite": check_finite, **settings}
        options |= {"loss": loss, "f_scale": f_scale, "search": search}
        grouping = Grouping(by, [shared] if isinstance(shared, str) else list(shared), n_jobs, progress)
        inputs = data if isinstance(f, str) else xdata
        return fit_groups(
            partial(curve_fit, f, **options), inputs, ydata, sigma, starts, box, descent, grouping
        )
    run = fit_one(build, box, starts, search, descent, restarts, absolute_sigma)
    return run.full_output() if full_output else run
