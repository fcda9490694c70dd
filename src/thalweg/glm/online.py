"""`partial_fit`: one pass over each chunk of a stream.

Chunks are often small, so the usual pass skips the driver and records only its two ends. A chunk of wide,
sparse rows is treated as a problem in just the columns that it stores.
"""

import time
from dataclasses import replace

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Csr, stored
from thalweg.core.history import History
from thalweg.core.run import Run
from thalweg.core.wording.models import NoWeightYet
from thalweg.errors import InputError
from thalweg.firstorder.diagnosis import ran_as_asked
from thalweg.firstorder.rules import AdaGrad, Rule
from thalweg.firstorder.settings import Settings
from thalweg.firstorder.solver import NOISY_RISE, descend_by_rule
from thalweg.firstorder.step_size import adaptive_rate
from thalweg.glm.first_order import LinearProblem
from thalweg.glm.fit import LinearFit, Start, as_linear_fit, solver_environment
from thalweg.glm.labels import outputs_for
from thalweg.glm.options import Options
from thalweg.glm.parameters import ParameterNames, as_matrix, to_run_vector
from thalweg.glm.penalty import Penalty
from thalweg.glm.sgd import CALL_WORK
from thalweg.glm.shuffling import row_order
from thalweg.glm.steps import LEAST_DEFERRED_WIDTH, Stepper, column_terms, whole_tile
from thalweg.glm.stream import Chunk, PassState, mean_loss, prepare, resumed
from thalweg.kernels.rules import compiled_rule
from thalweg.kernels.sgd import LazyUpdate

__all__ = ["PassState", "partial_fit_linear", "resumed"]


def partial_fit_linear(
    block: Block, options: Options, classes: int, state: PassState | None, start: Start | None = None
) -> tuple[LinearFit, PassState | None]:
    """One pass over a chunk, from `start`. The scaling and the default penalty follow the rows so far."""
    if options.alpha == "cv":
        raise InputError("alpha='cv' needs all the rows at once, so it can't be used with partial_fit")
    blocks, began = InMemory(block), time.perf_counter()
    with solver_environment(blocks):
        if state and start and (fit := _pass_over_stored_columns(block, options, classes, state, start)):
            state.fit = fit
            return fit, state
        is_covered = (
            state is not None
            and _is_plain(options.descent, state.optimizer.rule)
            and state.covers(block, options)
        )
        chunk = prepare(blocks, options, classes, state, start, measure=not is_covered)
        if chunk is None:
            return (state and state.fit) or _unfitted(blocks, options, classes, start, state), state
        if passed := _plain_pass(chunk, blocks.width):
            run = _as_run(*passed, options.descent, began)
        else:  # the driver needs the chunk's own statistics
            chunk = (is_covered and prepare(blocks, options, classes, state, start, measure=True)) or chunk
            run = _driven_pass(chunk)
        fit = as_linear_fit(run, chunk.objective, chunk.alpha, chunk.plotted, None)
    chunk.state.fit = LinearFit(
        fit.coef, fit.intercept, fit.alpha, fit.loss_parameter, run
    )  # without the rows
    return fit, chunk.state


def _plain_pass(chunk: Chunk, width: int, waiting: float = 0.0) -> tuple[History, float] | None:
    """The pass as one call of a kernel: its two ends, and its rate.

    None, with the state as it was, where it takes the driver. `width` counts the whole model's columns, and
    `waiting` is the penalty of those that the chunk leaves out.
    """
    block, objective, before, state = chunk.block, chunk.objective, chunk.coefficients, chunk.state
    settings, optimizer = state.options.descent, state.optimizer
    automatic = settings.learning_rate == "auto"
    if not _is_plain(settings, optimizer.rule) or stored(block.rows) * objective.outputs > CALL_WORK:
        return None
    rate = adaptive_rate(optimizer.rule, chunk.distance) if automatic else float(settings.learning_rate)
    order = row_order(block, state.shuffler if settings.shuffle else None)
    rates, columns = np.full(len(order), rate), column_terms(block.rows, objective.scaling, objective.penalty)
    clock, may_defer = state.clock - optimizer.t, automatic and width >= LEAST_DEFERRED_WIDTH
    stepper = Stepper(whole_tile(block), objective.code, columns, clock, state.weight / state.rows, may_defer)
    is_long = len(order) * optimizer.theta.size > CALL_WORK
    if is_long and stepper.lazy_update(optimizer.rule, 1, rates) is LazyUpdate.NONE:
        return None
    moved = optimizer.copy()
    stepper.steps(moved, order, 1, rates)
    after = objective.scaling.coefficients(moved.theta.reshape(objective.outputs, -1).T)
    ends = (chunk.loss, before), (mean_loss(objective, after), after)
    losses = [loss + _penalty(objective.user_penalty, point[:-1].T) + waiting for loss, point in ends]
    if not losses[1] < np.inf or (automatic and losses[1] > (1 + NOISY_RISE) * losses[0]):
        return None  # the driver backs off, or explains
    state.optimizer, state.clock = moved, stepper.clock + moved.t
    x = np.array([objective.to_run_vector(before), objective.to_run_vector(after)])
    return History(np.array([optimizer.t, moved.t]), np.array(losses), x), rate


def _is_plain(settings: Settings, rule: Rule) -> bool:
    """Whether steps are single rows at one rate that needs no curvature, and nobody watches them."""
    return (
        (rule.adaptive or settings.learning_rate != "auto")
        and settings.schedule in ("auto", "constant")
        and settings.batch_size in ("auto", 1)
        and settings.method != "gd"
        and settings.callback is None
        and not settings.trace
        and compiled_rule(rule) is not None
    )


def _penalty(penalty: Penalty, coef: np.ndarray) -> float:
    ridge, l1 = penalty
    value = float(np.vdot(ridge[:-1] * coef, coef)) / 2 if ridge.size else 0.0
    return value + float(np.abs(coef).dot(l1[:-1]).sum()) if l1.size else value


def _method(settings: Settings) -> str | Rule:
    return "adagrad" if settings.rule is None else settings.method


def _as_run(history: History, rate: float, settings: Settings, began: float) -> Run:
    before, after = history.loss.tolist()
    method = _method(settings)
    return Run(
        x=history.x[-1],
        fun=after,
        nit=1,
        nfev=1,
        ending=ran_as_asked(1, True, before, after),
        history=history,
        method=method if isinstance(method, str) else repr(method),
        seconds=time.perf_counter() - began,
        learning_rate=rate,
        fixed_length=True,
    )


def _driven_pass(chunk: Chunk) -> Run:
    """The pass as `fit` would make it, with any settings."""
    state = chunk.state
    settings = state.options.descent
    settings = replace(settings, method=_method(settings), max_iter=1, tol=0, random_state=state.shuffler)
    options, state.optimizer = replace(state.options, descent=settings), state.optimizer.copy()
    problem = LinearProblem(
        chunk.objective, options, chunk.coefficients, state.weight / state.rows, chunk.distance
    )
    run = descend_by_rule(problem, settings, state.optimizer)
    state.clock = np.full(len(state.clock), float(state.optimizer.t))
    return run


def _pass_over_stored_columns(
    block: Block, options: Options, classes: int, state: PassState, start: Start
) -> LinearFit | None:
    """A plain pass in a sparse chunk's own columns, where the others may wait. It updates `state`."""
    rows, settings, began = block.rows, options.descent, time.perf_counter()
    if not isinstance(rows, Csr) or rows.width < max(LEAST_DEFERRED_WIDTH, stored(rows)):
        return None
    may_wait = isinstance(state.optimizer.rule, AdaGrad) and settings.learning_rate == "auto"
    if not may_wait or not state.keeps_penalty(options, len(block.target)):
        return None
    columns, narrow = _stored_columns(rows)
    (coef, intercept), inputs = start, columns[:-1]
    blocks, start = InMemory(block._replace(rows=narrow)), (coef[:, inputs], intercept)
    try:
        chunk = prepare(blocks, options, classes, state.part(columns), start, measure=True)
    except InputError:  # it would misnumber the column
        return None
    if chunk is None:
        return None
    waiting = _penalty(state.penalty.penalty, coef) - _penalty(chunk.state.penalty.penalty, start[0])
    passed = _plain_pass(chunk, rows.width, waiting and waiting * chunk.alpha / state.penalty.alpha)
    if passed is None:
        return None
    (step, loss, moved), rate = passed
    outputs, size = len(coef), len(coef) * len(inputs)
    x = np.empty((2, coef.size + moved.shape[1] - size))
    x[:, : coef.size], x[:, coef.size :] = coef.ravel(), moved[:, size:]
    coef = x[1, : coef.size].reshape(coef.shape)
    coef[:, inputs] = moved[1, :size].reshape(outputs, -1)
    run = _as_run(History(step, loss, x), rate, settings, began)
    run.names = ParameterNames(None, rows.width, outputs, len(run.x))
    state.take_back(columns, chunk.state)
    intercept = moved[1, size:] if options.fit_intercept else np.zeros(outputs)
    return LinearFit(coef, intercept, chunk.alpha, state.loss_parameter, run)


def _stored_columns(rows: Csr) -> tuple[np.ndarray, Csr]:
    """The columns that have an entry, and then the intercept's; and the rows in those columns alone."""
    first, last = rows.starts[0], rows.starts[-1]
    used, position = np.zeros(rows.width + 1, bool), np.empty(rows.width + 1, rows.columns.dtype)
    used[rows.columns[first:last]] = used[-1] = True
    columns = np.flatnonzero(used)
    position[columns] = np.arange(len(columns))
    return columns, Csr(
        rows.values[first:last], position[rows.columns[first:last]], rows.starts - first, len(columns) - 1
    )


def _unfitted(
    blocks: InMemory, options: Options, classes: int, start: Start | None, state: PassState | None
) -> LinearFit:
    """The model before any row of the stream counts."""
    parameter, loss = (state.loss_parameter, state.recent_loss) if state else (0.0, 0.0)
    outputs = outputs_for(classes)
    coef, intercept = start or (np.zeros((outputs, blocks.width)), np.zeros(outputs))
    x = to_run_vector(as_matrix(coef, intercept), options.fit_intercept)
    history = History(np.zeros(1, int), np.array([loss]), x[None])
    return LinearFit(coef, intercept, 0.0, parameter, Run(x, loss, 0, 0, NoWeightYet(), history, "none"))
