"""`minimize`: the SciPy face. The file has another name, so that importing it can't hide the function."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from thalweg.core.run import Progress
from thalweg.errors import InputError, require, unknown
from thalweg.firstorder.rules import Rule
from thalweg.formula.parser import parse
from thalweg.nonlinear.binding import bind
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.inputs import make_box
from thalweg.nonlinear.likelihood import check_size, with_likelihood
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.python_oracles import PythonFunction
from thalweg.nonlinear.results import FunctionRun
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.nonlinear.starts import minimize_from_starts
from thalweg.training.structure import FRAMEWORKS, needs_a_model

_DIFFERENCES = (None, False, "2-point", "3-point", "cs")


def minimize(
    f: Callable[..., Any] | str,
    x0: Any,
    args: Any = (),
    method: str | Rule = "auto",
    jac: Callable[..., Any] | bool | str | None = None,
    *,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    fixed: Any = None,
    data: Any = None,
    holdout: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    likelihood: bool = False,
    restarts: int = 0,
    learning_rate: float | str = "auto",
    schedule: str | Callable[[int], float] = "auto",
    batch_size: int | str = "auto",
    shuffle: bool = True,
    max_iter: int | None = None,
    max_evaluations: int | None = None,
    max_time: float | None = None,
    tol: float | None = None,
    random_state: Any = 0,
    callback: Callable[[Progress], Any] | None = None,
    trace: bool = False,
    **from_scipy: Any,
) -> FunctionRun:
    """Minimise a formula or a Python function, and return a `Run` that says what happened.

    >>> minimize("(1-x)^2 + 100*(y-x^2)^2", {"x": -1.2, "y": 1}).verdict
    'converged'

    Args:
        f: A formula, or a function that is called as `f(x, *args)`.
        x0: The start. For a formula it maps names to values. For a function it may be any array, nested
            dictionaries, lists and tuples of arrays, or a PyTorch module.
        args: Further arguments of `f`, `jac`, `hess` and `hessp`.
        method: "auto", "newton", or a rule: "gd", "sgd", "adagrad", "momentum", "nesterov", "rmsprop", "adam"
            or a `Rule`.
        jac: The gradient: a function, True if `f` returns it after the value, "jax" or "torch". The default
            is finite differences.
        hess: A function that gives the Hessian.
        hessp: A function `hessp(x, p, *args)` that gives the Hessian times `p`.
        bounds: Pairs `(low, high)`, in order or by name. `f` is never called outside them.
        fixed: The variables to hold: their names, or their values by name.
        data: The rows. A formula is then the loss of one row, or a curve such as "y ~ a*exp(-k*t)". With
            `data=(X, y)`, a function is called as `f(x, X, y, *args)` and gives a batch's mean loss.
        holdout: Rows that a function is scored on but not trained on: a share, or arrays like `data`.
        sigma, absolute_sigma: For a curve, as in `curve_fit`.
        likelihood: Whether `f` is a negative log-likelihood. The run then has standard errors and profiles.
        restarts: The number of further starts to try.
        learning_rate: A named rule's rate, or "auto" to have it found.
        schedule: How the rate changes: "auto", "constant", "inverse_sqrt", "cosine", "warmup_cosine", or a
            function from the step to a share of the rate.
        batch_size: The rows in a step: a number, "all" or "auto".
        shuffle: Whether each pass takes the rows in a new random order.
        max_iter: The most steps or, with `data`, the most passes over the rows.
        max_evaluations: The most calls of `f`.
        max_time: The most seconds.
        tol: The accuracy, as a share of each variable's scale. 0 runs exactly `max_iter`.
        random_state: The seed.
        callback: Is called after each iteration with an object that has `nit`, `step`, `loss` and `x`. It
            stops the run by returning True.
        trace: Whether a named rule keeps each step's gradient, state and move in the run's `history`.
        from_scipy: What `scipy.optimize.minimize` passes on when this function is its `method`.

    Returns:
        A `FunctionRun`. More exactly, it is a `CurveRun` for a curve, a `LikelihoodRun` with `likelihood`,
        and a `TrainingRun` on batches.
    """
    if "constraints" in from_scipy and callback is not None:
        callback = _scipy_callback(callback)
    from_scipy.update(from_scipy.pop("options", None) or {})
    max_iter = from_scipy.pop("maxiter", max_iter)
    max_evaluations = from_scipy.pop("maxfev", from_scipy.pop("maxfun", max_evaluations))
    _refuse_unknown_options(from_scipy)
    has_batches = callable(f) and data is not None  # so that even the automatic method takes a batch size
    settings = FunctionSettings(
        method,
        learning_rate,
        schedule,
        "auto" if has_batches and method in ("auto", "newton") else batch_size,
        shuffle,
        max_iter,
        tol,
        random_state,
        callback,
        trace,
        max_evaluations,
        max_time,
    )
    args = args if isinstance(args, tuple) else (args,)
    jac = None if isinstance(jac, str | bool) and jac in _DIFFERENCES else jac
    hess = hess if callable(hess) else None  # SciPy's names of differences, and its update strategies
    require(hessp is None or callable(hessp), "hessp", "a function or None", hessp)
    if holdout is not None and not has_batches:
        raise InputError("holdout is for a Python function with data")
    build: Callable[[Box], Oracle]
    if isinstance(f, str):
        formula = parse(f)
        require(isinstance(x0, Mapping), "x0 of a formula", "a mapping such as {'x': 1}", x0)
        if args or jac is not None:
            raise InputError(
                "args and jac are for a Python function. A formula has exact gradients of its own"
            )
        if likelihood and (formula.response is not None or sigma is not None):
            raise InputError(
                "a curve has standard errors already. likelihood is for a negative log-likelihood"
            )
        build = partial(bind, formula, data=data, sigma=sigma)
    else:
        require(callable(f), "f", "a function or a formula", f)
        is_known = jac is None or jac is True or callable(jac) or (isinstance(jac, str) and jac in FRAMEWORKS)
        require(is_known, "jac", "a function, True, 'jax', 'torch' or None", jac)
        if sigma is not None:
            raise InputError("sigma is for a formula. For a curve in Python, use curve_fit")
        if needs_a_model(x0, jac, data):
            from thalweg.training.route import ModelProblem

            problem = ModelProblem(f, x0, args, jac, bounds, fixed, data)
            needs_all_rows = bool(likelihood or restarts)
            if not problem.uses_batches(method, batch_size, holdout, needs_all_rows):
                build = problem.oracle_builder(hess, hessp)
                return problem.finish(_solve(build, problem.box, settings, restarts, False, likelihood))
            if needs_all_rows:
                raise InputError("likelihood and restarts need all the rows at each step, and no holdout")
            return problem.finish(problem.train(settings, batch_size, holdout))
        build = partial(PythonFunction, f, args=args, jac=jac, hess=hess, hessp=hessp)
    return _solve(build, make_box(x0, bounds, fixed), settings, restarts, absolute_sigma, likelihood)


def _solve(
    build: Callable[[Box], Oracle],
    box: Box,
    settings: FunctionSettings,
    restarts: int,
    absolute_sigma: bool,
    likelihood: bool,
) -> FunctionRun:
    """Descend with the solvers of `nonlinear/`."""
    if likelihood:
        check_size(box)
    run: FunctionRun = minimize_from_starts(build, box, settings, restarts, absolute_sigma)
    return with_likelihood(run) if likelihood else run


def _refuse_unknown_options(options: dict[str, Any]) -> None:
    """Raise an error for any keyword that is neither a setting nor one of SciPy's that can be ignored."""
    if options.pop("constraints", None) not in (None, (), []):
        raise InputError(
            "constraints are not supported, only bounds. Add a penalty to f, or use SciPy's SLSQP"
        )
    for name in options.keys() - {"disp"}:
        others = [
            "args",
            "jac",
            "hess",
            "hessp",
            "bounds",
            "fixed",
            "data",
            "holdout",
            "sigma",
            "absolute_sigma",
            "likelihood",
            "restarts",
        ]
        raise unknown("setting", name, [*(field.name for field in fields(FunctionSettings)), *others])


def _scipy_callback(callback: Callable[..., Any]) -> Callable[[Progress], Any]:
    """SciPy hands a custom method the user's callback as it is: it takes `x`, or `intermediate_result`."""
    from inspect import signature

    from scipy.optimize import OptimizeResult

    try:
        takes_result = set(signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # a built-in, such as a list's append
        takes_result = False

    def call(at: Progress) -> None:
        """What it returns is ignored, as in SciPy, where only StopIteration ends a run."""
        if takes_result:
            callback(intermediate_result=OptimizeResult(x=at.x, fun=at.loss, nit=at.nit))
        else:
            callback(at.x)

    return call
