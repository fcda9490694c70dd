"""Fit a linear model's coefficients to blocks of rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from thalweg.blocks.rows import Block
from thalweg.blocks.source import Blocks
from thalweg.blocks.threads import serial_blas
from thalweg.core.driver import drive
from thalweg.core.run import Run
from thalweg.firstorder.solver import descend_by_rule
from thalweg.glm import formulation
from thalweg.glm.cross_validation import choose_alpha
from thalweg.glm.first_order import LinearProblem
from thalweg.glm.huber import with_delta
from thalweg.glm.landscape import LinearLandscape
from thalweg.glm.least_norm import visible_part
from thalweg.glm.objective import LinearObjective
from thalweg.glm.options import Options
from thalweg.glm.parameters import ParameterNames, as_coef_and_intercept, as_matrix
from thalweg.glm.robust import with_outlier_inflation
from thalweg.glm.scaling import for_rules
from thalweg.glm.solver import LinearSolver

Start = tuple[np.ndarray, np.ndarray]  # coef and intercept, shaped as in LinearFit
SERIAL_WIDTH, SERIAL_ENTRIES = 64, 1 << 15  # on so little, BLAS starts no threads anyway
ASSUMED_ERROR = 1e-3  # relative, where none was estimated: a loss right to six digits leaves about three here


@dataclass
class LinearFit:
    coef: np.ndarray
    """Outputs by columns. There is one output, or one per class above two classes."""
    intercept: np.ndarray
    alpha: float
    """The penalty that was used, also where it was chosen."""
    loss_parameter: float
    """The loss's own setting as it was used: `delta`, `quantile` or `power`."""
    run: Run
    """Its `x` is the rows of `coef`, one after another, and then the intercepts, if they are fitted."""
    objective: LinearObjective | None = None
    """What was minimised, once a row has had any weight. It holds the rows."""


def fit_linear(
    blocks: Blocks,
    options: Options,
    classes: int = 0,
    start: Start | None = None,
    names: Sequence[str] | None = None,
) -> LinearFit:
    """Minimise the mean loss plus the penalty, by `auto` or by the named rule in `options`.

    `classes` is 0 for regression. Otherwise the target holds each row's position among the classes. `start`
    is a warm start, and `names` are the columns' names, for messages and plots.
    """
    with solver_environment(blocks):
        statistics, plotted = formulation.first_pass(blocks, options, classes, names)
        formulation.check_fittable(statistics, options)
        alpha = formulation.default_alpha(statistics, options)
        objective = formulation.objective_of(blocks, statistics, options, classes, alpha)
        coefficients, theta = starting_coefficients(start, objective), None
        if objective.family.link == "identity" and not objective.family.quadratic:
            objective = with_outlier_inflation(objective)
        if objective.loss_parameter == np.inf:
            objective, theta = with_delta(objective)
        # A penalty that is given back comes in where it was chosen, so that Huber's delta is the same too.
        if options.alpha == "cv" or options.scaled_alpha:
            given = options.scaled_alpha
            alpha, theta = (given, theta) if given else choose_alpha(objective, options)
            objective = replace(objective, user_penalty=formulation.penalty_of(alpha, statistics, options))
            formulation.check_penalty(objective, alpha)
        if options.descent.rule is None:
            theta = theta if coefficients is None else objective.scaling.theta(coefficients)
            watched = options.descent.callback is not None
            solver = LinearSolver(objective, options.descent.tol, theta, watched, names)
            run = drive(solver, options.descent)
            errors = solver.errors()
        else:
            objective = replace(
                objective, scaling=for_rules(statistics, options.fit_intercept, options.scale)
            )
            problem = LinearProblem(objective, options, coefficients)
            run = descend_by_rule(problem, options.descent)
            errors = _settle_on_least_norm(run, objective, problem, options) if run.success else None
    if run.success:
        run.x_error = ASSUMED_ERROR * np.abs(run.x) if errors is None else objective.to_run_vector(errors)
    return as_linear_fit(run, objective, alpha, plotted, names)


def _settle_on_least_norm(
    run: Run, objective: LinearObjective, problem: LinearProblem, options: Options
) -> np.ndarray:
    """Of the answers that predict as a rule's does, take the one nearest to `auto`'s. Returns its errors.

    Dependent columns, such as all the levels of a category, leave many. A run that is meant to equal a hand
    calculation keeps its own.
    """
    best = problem.best_coefficients()
    error = objective.from_run_vector(run.x) - best
    if objective.penalty.absent:
        error = visible_part(objective, error)
        if options.scale and options.descent.tol != 0:
            run.x = objective.to_run_vector(best + error)
    return np.abs(error)


@contextmanager
def solver_environment(blocks: Blocks | None = None) -> Iterator[None]:
    """Silence overflow in trial steps, which the solvers handle, and keep BLAS on one thread."""
    small = blocks is not None and blocks.width <= SERIAL_WIDTH and blocks.stored <= SERIAL_ENTRIES
    with np.errstate(all="ignore"), nullcontext() if small else serial_blas:
        yield


def starting_coefficients(start: Start | None, objective: LinearObjective) -> np.ndarray | None:
    """A warm start as a matrix. Softmax ignores a shift of all classes, so that is taken out."""
    if start is None:
        return None
    coefficients = as_matrix(start[0], start[1] * objective.intercept).astype(float)
    if objective.softmax and not objective.penalty.l1.size:
        coefficients -= coefficients.mean(axis=1, keepdims=True)
    return coefficients


def as_linear_fit(
    run: Run, objective: LinearObjective, alpha: float, plotted: Block | None, names: Sequence[str] | None
) -> LinearFit:
    """Give the Run its names and its landscape, and unpack its `x`."""
    run.names = ParameterNames(names, objective.blocks.width, objective.outputs, len(run.x))
    run.landscape = plotted and LinearLandscape(objective, plotted, names)
    coef, intercept = as_coef_and_intercept(objective.from_run_vector(run.x))
    return LinearFit(
        coef,
        intercept,
        alpha,
        objective.loss_parameter,
        run,
        objective,
    )
