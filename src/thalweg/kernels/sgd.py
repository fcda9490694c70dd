"""Stochastic gradient descent: a run of a named rule's steps over batches of rows.

On sparse rows a step visits only the columns that its batch stores. The others get a lazy update, which
makes up for the missed steps when they are next needed (Carpenter, 2008, "Lazy sparse stochastic gradient
descent for regularized multinomial logistic regression").
"""

from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import called, inner, kernel
from thalweg.kernels.coordinate_descent import soft_threshold
from thalweg.kernels.lane_arithmetic import stretch
from thalweg.kernels.lanes import LANES, lane_sum, zeros
from thalweg.kernels.rules import reciprocal
from thalweg.kernels.storage import (
    PREFETCH_ENTRIES,
    accumulate,
    entry,
    fetch,
    hide_from_vectoriser,
    leading,
    locate,
    offset_of,
    prefetch,
    row_lanes,
    span,
    weight_of,
)
from thalweg.kernels.terms import row_terms, terms

LEAST_MULTIPLIER = 1e-3  # below this the multiplier is folded into the coefficients, before they lose digits
RADIX = 1024  # of the table of idle steps, whose two halves then fit the cache for any wait


class LazyUpdate(IntEnum):
    """How a column makes up for the steps in which no row of the batch stored it."""

    NONE = 0
    """Every column takes every step."""
    RESCALE = 1
    """An idle column doesn't move, except by a ridge common to all, which is kept as one multiplier
    (Bottou, 2012, "Stochastic gradient descent tricks", section 5.1)."""
    THRESHOLD = 2
    """As `RESCALE`, and the missed L1 thresholds are summed and applied at once. For the plain rule."""
    MATRIX_POWER = 3
    """An idle step is one linear map, which is raised to a power."""
    TABULATED_POWER = 4
    """As `MATRIX_POWER`, where all columns have the same map, so that its powers are looked up."""
    DEFER = 5
    """The penalty of the missed steps is charged at the next one. This alone is not exact."""


class StepPlan(NamedTuple):
    """The rows, rates and options of one call of a kernel."""

    order: np.ndarray
    rates: np.ndarray
    t: int
    batch: int
    pass_rows: int
    """`order` may hold several passes, and no batch reaches into the next."""
    record_every: int
    per_weight: float
    """1 over the mean weight."""
    ahead: int
    """How many rows ahead to prefetch."""
    lazy: int
    """A `LazyUpdate`."""
    common_ridge: float
    """The ridge that the multiplier applies, where it is the same on every column."""
    sums_losses: bool


class ColumnTerms(NamedTuple):
    """A scaled entry is (x − shift − rest) · factor, where `rest` also applies to entries not stored."""

    shift: np.ndarray
    factor: np.ndarray
    """Empty where nothing is scaled."""
    rest_columns: np.ndarray
    rest: np.ndarray
    ridge: np.ndarray
    """Empty where there is none; likewise `l1`."""
    l1: np.ndarray
    intercept: bool


class StepArrays(NamedTuple):
    """The first three are outputs by columns, with the intercepts last and perhaps padding before them."""

    theta: np.ndarray
    velocity: np.ndarray
    squares: np.ndarray
    clock: np.ndarray
    """When each column was last brought up to date."""
    z: np.ndarray
    """Scratch, for each output; likewise `curvature`."""
    curvature: np.ndarray
    idle_steps: np.ndarray
    """What `tabulate_idle_steps` made; empty where nothing needs it."""


class Moment(NamedTuple):
    """What holds for all the columns in one step."""

    rate: float
    t: int
    multiplier: float
    """After the step. Coefficients are stored over it, and so are their gradients and thresholds."""
    inverse_multiplier: float
    now: float
    """The clock before the step: it counts steps or, under `THRESHOLD`, sums their rates."""
    later: float
    """The clock after it."""


@kernel
def step_by_batches(
    block: Any,
    loss: Any,
    rule: Any,
    plan: Any,
    columns: Any,
    state: Any,
    path: Any,
    gradient: Any,
    seen: Any,
    listed: Any,
) -> float:
    """Take one step per rate, and return the sum of the rows' losses, each as it was when visited.

    `path` gets the iterates that are recorded. The other arrays are scratch: the batch's `gradient`, the
    step in which each column was last `seen`, and the columns that are `listed` for this step.
    """
    rows, outputs, width = block.rows, uint64(state.theta.shape[0]), uint64(state.theta.shape[1] - 1)
    lazy, loss_sum, multiplier, now = plan.lazy, 0.0, 1.0, 0.0
    end, pass_end, recorded = 0, 0, 0
    for step in range(plan.rates.size):
        pass_end += plan.pass_rows if end == pass_end else 0
        begin, end = end, min(end + plan.batch, pass_end)
        moment, touched = _moment(plan, lazy, step, multiplier, now), 0
        for j in columns.rest_columns:
            _catch_up(rule, lazy, columns, state, outputs, j, moment)
            touched = _touch(seen, listed, j, step, touched)
        for n in range(begin, end):
            i, coming = _row_and_coming(block, plan, n)
            first, last = span(rows, i)
            for k in range(first, first if lazy == LazyUpdate.NONE else last):
                j, _ = entry(rows, i, k, columns.shift)
                _catch_up(rule, lazy, columns, state, outputs, j, moment)
                touched = _touch(seen, listed, j, step, touched)
            for output in range(outputs):
                sums, start = (0.0, 0.0), first
                while start < last:
                    fetch(rows, coming, np.int64(start - first))
                    for k in range(start, min(start + uint64(PREFETCH_ENTRIES), last)):
                        j, value = _scaled_entry(rows, i, k, columns)
                        sums = accumulate(rows, sums, value * _lookahead_value(rule, state, output, j))
                    start += uint64(PREFETCH_ENTRIES)
                z = sums[0] + sums[1]
                for j in columns.rest_columns:
                    z -= columns.rest[j] * columns.factor[j] * _lookahead_value(rule, state, output, j)
                state.z[output] = (
                    multiplier * z + _lookahead_value(rule, state, output, width) + offset_of(block, i)
                )
            weight = weight_of(block, i) * plan.per_weight
            loss_sum += weight * _slopes(loss, plan, state, outputs, block.target[i])
            for output in range(outputs):
                slope = state.z[output] * (weight / (end - begin))
                gradient[output, width] += slope
                slope *= moment.inverse_multiplier
                for k in range(first, last):
                    j, value = _scaled_entry(rows, i, k, columns)
                    gradient[output, j] += slope * value
                for j in columns.rest_columns:
                    gradient[output, j] -= slope * columns.rest[j] * columns.factor[j]

        for output in range(outputs):
            if lazy == LazyUpdate.NONE:
                for j in range(width):
                    _move(rule, columns, state, output, j, gradient[output, j], 1.0, moment)
                    gradient[output, j] = 0.0
            for j in listed[: 0 if lazy == LazyUpdate.NONE else touched]:
                due = _due(rule, lazy, columns, state, outputs, output, j, moment)
                _move(rule, columns, state, output, j, gradient[output, j], due, moment)
                gradient[output, j] = 0.0
            if columns.intercept:
                _step(rule, state, output, width, gradient[output, width], moment)
            gradient[output, width] = 0.0
        multiplier, now, recorded = _end_step(rule, plan, lazy, columns, state, path, step, moment, recorded)
    return loss_sum


@cache
def step_by_rows(lazy: int, scaled: bool, centred: bool, ridged: bool, general: bool) -> Any:
    """A kernel like `step_by_batches` for steps of one row, which needs no gradient to be stored.

    It also takes `numbers`, the array of the rows' `leading` columns, which it steps in lanes, and zeros in
    which the entries of `rest_columns` are `held` until their step. Testing for each option at each entry
    would double the time, so they are constants: whether the columns may be `scaled`, `centred` by `rest`
    or `ridged`, and in `general` have L1, several outputs, or a shift though they are sparse.
    """

    def steps(
        block: Any,
        loss: Any,
        rule: Any,
        plan: Any,
        given: Any,
        state: Any,
        path: Any,
        numbers: Any,
        held: Any,
    ) -> float:
        rows, constant = block.rows, uint64(state.theta.shape[1] - 1)
        outputs = uint64(state.theta.shape[0] if general else 1)
        columns = ColumnTerms(
            given.shift if general or (scaled and leading(rows)) else given.shift[:0],
            given.factor if scaled else given.factor[:0],
            given.rest_columns if centred else given.rest_columns[:0],
            given.rest,
            given.ridge if ridged else given.ridge[:0],
            given.l1 if general else given.l1[:0],
            given.intercept,
        )
        dense, lanes, one = leading(rows), uint64(LANES), uint64(1)
        whole = (max(dense, one) - one) // lanes * lanes  # which leaves one to eight columns
        loss_sum, multiplier, now, recorded = 0.0, 1.0, 0.0, 0
        for step in range(plan.rates.size):
            moment = _moment(plan, lazy, step, multiplier, now)
            i, coming = _row_and_coming(block, plan, step)
            first, last = span(rows, i)
            if last > dense:
                fetch(rows, coming, 0)
            for output in range(outputs):
                z, other, k = 0.0, 0.0, max(first, dense)
                while k < last:
                    j, value = _scaled_entry(rows, i, k, columns)
                    if output == 0:
                        _catch_up(rule, lazy, columns, state, outputs, j, moment)
                    z, other = other, z + value * _lookahead_value(rule, state, output, j)
                    k = _after(k, one)
                for j in columns.rest_columns:
                    _catch_up(rule, lazy, columns, state, outputs, j, moment)
                    z -= columns.rest[j] * columns.factor[j] * _lookahead_value(rule, state, output, j)
                if dense:
                    js, values = _scaled_lanes(numbers, i, whole, dense - whole, columns)
                    even, odd, k = values * _lookahead_value(rule, state, output, js), zeros(), uint64(0)
                    while k < whole:
                        prefetch(numbers, coming * dense + k)
                        js, values = _scaled_lanes(numbers, i, k, lanes, columns)
                        even, odd = odd, even + values * _lookahead_value(rule, state, output, js)
                        k = _after(k, lanes)
                    prefetch(numbers, coming * dense + whole)
                    # A load waits for its idle lanes too.
                    prefetch(numbers, coming * dense + whole + lanes - one)
                    z += lane_sum(even + odd)
                intercept = _lookahead_value(rule, state, output, constant)
                state.z[output] = multiplier * (z + other) + intercept + offset_of(block, i)
            weight = weight_of(block, i) * plan.per_weight
            loss_sum += weight * _slopes(loss, plan, state, outputs, block.target[i])

            for output in range(outputs):
                slope, due = state.z[output] * (weight * moment.inverse_multiplier), moment.inverse_multiplier
                if dense:
                    js, values = _scaled_lanes(numbers, i, whole, dense - whole, columns)
                    _move(rule, columns, state, output, js, slope * values, due, moment)
                k = uint64(0)
                while k < whole:
                    js, values = _scaled_lanes(numbers, i, k, lanes, columns)
                    _move(rule, columns, state, output, js, slope * values, due, moment)
                    k = _after(k, lanes)
                k = max(first, dense)
                while k < last:
                    j, value = _scaled_entry(rows, i, k, columns)
                    if columns.rest_columns.size and columns.rest[j]:
                        held[j] += value
                    else:
                        due = _due(rule, lazy, columns, state, outputs, output, j, moment)
                        _move(rule, columns, state, output, j, slope * value, due, moment)
                    k = _after(k, one)
                for j in columns.rest_columns:
                    value, held[j] = held[j] - columns.rest[j] * columns.factor[j], 0.0
                    due = _due(rule, lazy, columns, state, outputs, output, j, moment)
                    _move(rule, columns, state, output, j, slope * value, due, moment)
                if columns.intercept:
                    _step(rule, state, output, constant, state.z[output] * weight, moment)
            multiplier, now, recorded = _end_step(
                rule, plan, lazy, columns, state, path, step, moment, recorded
            )
        return loss_sum

    steps.__qualname__ = (
        f"step_by_rows_{lazy}{scaled:d}{centred:d}{ridged:d}{general:d}"  # which names its cache
    )
    return kernel(steps)


@inner
def _after(k: Any, stride: Any) -> Any:
    """k + stride, for a loop that must stay as written: unrolling it costs more than a short row saves."""
    return hide_from_vectoriser(k + stride)


@inner
def _moment(plan: Any, lazy: int, step: int, multiplier: float, now: float) -> Any:
    rate = plan.rates[step]
    shrunk = multiplier * (1 - rate * plan.common_ridge)
    later = now + (rate / shrunk if lazy == LazyUpdate.THRESHOLD else 1.0)
    return Moment(rate, plan.t + step, shrunk, reciprocal(shrunk), now, later)


@inner
def _row_and_coming(block: Any, plan: Any, n: int) -> Any:
    """The nth row in the order, and the one to prefetch meanwhile."""
    final = plan.order.size - 1
    coming = uint64(plan.order[uint64(min(n + plan.ahead, final))])
    locate(block.rows, uint64(plan.order[uint64(min(n + 2 * plan.ahead, final))]))
    prefetch(block.target, coming)
    return uint64(plan.order[uint64(n)]), coming


@inner
def _slopes(loss: Any, plan: Any, state: Any, outputs: Any, y: float) -> float:
    """Turn a row's predictions `state.z` into the loss's slopes. Returns the loss, if the plan sums it."""
    if outputs > 1:
        return row_terms(loss, y, state.z, state.curvature)
    if plan.sums_losses:
        value, state.z[0], _ = terms(loss, y, state.z[0])
        return value
    state.z[0] = terms(loss, y, state.z[0])[1]  # the compiler drops the work for the value
    return 0.0


@inner
def _end_step(
    rule: Any,
    plan: Any,
    lazy: int,
    columns: Any,
    state: Any,
    path: Any,
    step: int,
    moment: Any,
    recorded: int,
) -> Any:
    """Record the iterate if that is due. Returns the multiplier, the clock and the count of records."""
    is_due = step + 1 == (recorded + 1) * plan.record_every
    if not is_due and moment.multiplier >= LEAST_MULTIPLIER:
        return moment.multiplier, moment.later, recorded
    _flush(rule, lazy, columns, state, moment, path[recorded])
    return 1.0, 0.0, recorded + is_due


@inner
def _scaled_entry(rows: Any, i: Any, k: Any, columns: Any) -> Any:
    j, value = entry(rows, i, k, columns.shift)
    return j, value * columns.factor[j] if columns.factor.size else value


@inner
def _scaled_lanes(numbers: Any, i: Any, k: Any, count: Any, columns: Any) -> Any:
    """`_scaled_entry` for `count` neighbours in an array's row."""
    js, values = stretch(k, count), row_lanes(numbers, i, k, count, columns.shift)
    return js, values * columns.factor[js] if columns.factor.size else values


@inner
def _lookahead_value(rule: Any, state: Any, output: Any, j: Any) -> float:
    """A coefficient where the gradient is taken: θ + γ·v for Nesterov's rule, else θ."""
    theta = state.theta[output, j]
    return theta + rule.lookahead() * state.velocity[output, j] if rule.lookahead() else theta


@inner
def _touch(seen: Any, listed: Any, j: Any, step: int, touched: int) -> int:
    """List column j among those that this step moves, once. Returns the list's new length."""
    listed[touched] = j
    touched += seen[j] != step
    seen[j] = step
    return touched


@inner
def _step(rule: Any, state: Any, output: Any, j: Any, gradient: Any, moment: Any) -> None:
    move, velocity, squares = rule.step(
        gradient, state.velocity[output, j], state.squares[output, j], moment.rate, moment.t
    )
    state.theta[output, j] += move
    if rule.has_velocity:
        state.velocity[output, j] = velocity
    if rule.adaptive:
        state.squares[output, j] = squares


@inner
def _move(
    rule: Any, columns: Any, state: Any, output: Any, j: Any, gradient: Any, due: float, moment: Any
) -> None:
    """One coefficient's proximal gradient step, with its penalty counted `due` times."""
    if columns.ridge.size:
        gradient += due * columns.ridge[j] * _lookahead_value(rule, state, output, j)
    _step(rule, state, output, j, gradient, moment)
    if columns.l1.size:
        threshold = due * columns.l1[j] * rule.gain(state.squares[output, j], moment.rate, moment.t)
        state.theta[output, j] = soft_threshold(state.theta[output, j], threshold)


@inner
def _due(
    rule: Any, lazy: int, columns: Any, state: Any, outputs: Any, output: Any, j: Any, moment: Any
) -> float:
    """How many times a coefficient's penalty counts in this step. Under `DEFER` the missed steps do too."""
    if lazy != LazyUpdate.DEFER or not (columns.ridge.size or columns.l1.size):
        return moment.inverse_multiplier
    missed = moment.now - state.clock[j]
    if output + uint64(1) == outputs:
        state.clock[j] = moment.later
    if columns.ridge.size:  # a long wait must not carry a coefficient past zero
        missed /= 1 + missed * columns.ridge[j] * rule.gain(state.squares[output, j], moment.rate, moment.t)
    return missed + 1


@inner
def _catch_up(rule: Any, lazy: int, columns: Any, state: Any, outputs: Any, j: Any, moment: Any) -> None:
    """The lazy update: apply the steps that column j has missed, and count it in on the present one."""
    if lazy < LazyUpdate.THRESHOLD or lazy == LazyUpdate.DEFER:
        return
    missed, state.clock[j] = max(moment.now - state.clock[j], 0.0), moment.later
    for output in range(outputs):
        theta, velocity, steps = state.theta[output, j], state.velocity[output, j], uint64(np.int64(missed))
        if lazy == LazyUpdate.THRESHOLD:
            state.theta[output, j] = soft_threshold(theta, columns.l1[j] * missed)
        elif lazy == LazyUpdate.TABULATED_POWER:
            few = _matrix_at(state.idle_steps, steps % uint64(RADIX))
            many = _matrix_at(state.idle_steps, uint64(RADIX) + steps // uint64(RADIX))
            if rule.adaptive:
                state.squares[output, j] *= few[0] * many[0]
            else:
                state.theta[output, j], state.velocity[output, j] = _times(
                    many, _times(few, (theta, velocity))
                )
        elif theta != 0 or velocity != 0:
            idle_step = _idle_step(rule, columns.ridge[j], moment.rate)
            state.theta[output, j], state.velocity[output, j] = _power_times(
                idle_step, steps, (theta, velocity)
            )


@kernel
def tabulate_idle_steps(rule: Any, ridge: float, rate: float, longest: int, table: Any) -> None:
    """Row n is the matrix of n idle steps, and row RADIX + n that of n·RADIX, for waits up to `longest`."""
    idle_step = _idle_step(rule, ridge, rate)
    for row in range(table.shape[0]):
        steps = row if row < RADIX else (row - RADIX) * RADIX
        if steps <= longest:
            table[row, 0], table[row, 2] = _power_times(idle_step, uint64(steps), (1.0, 0.0))
            table[row, 1], table[row, 3] = _power_times(idle_step, uint64(steps), (0.0, 1.0))


@inner
def _idle_step(rule: Any, ridge: float, rate: float) -> Any:
    """A step in which the ridge is the only gradient, as a 2 × 2 matrix, row by row.

    It acts on (θ, v), and its entries are the rule's answers to unit inputs. An adaptive rule waits only
    where there is no penalty, so only s changes, by the first entry.
    """
    if rule.adaptive:
        return rule.step(0.0, 0.0, 1.0, rate, 0)[2], 0.0, 0.0, 0.0
    a, c, _ = rule.step(ridge, 0.0, 0.0, rate, 0)
    b, d, _ = rule.step(ridge * rule.lookahead(), 1.0, 0.0, rate, 0)
    return 1 + a, b, c, d


@inner
def _matrix_at(table: Any, row: Any) -> Any:
    first = uint64(4) * row
    return (
        table.flat[first],
        table.flat[first + uint64(1)],
        table.flat[first + uint64(2)],
        table.flat[first + uint64(3)],
    )


@inner
def _times(matrix: Any, pair: Any) -> Any:
    return matrix[0] * pair[0] + matrix[1] * pair[1], matrix[2] * pair[0] + matrix[3] * pair[1]


@inner
def _power_times(matrix: Any, exponent: Any, pair: Any) -> Any:
    """By repeated squaring."""
    while exponent:
        product = _times(matrix, pair)
        pair = product if exponent & uint64(1) else pair
        a, b, c, d = matrix
        matrix = a * a + b * c, b * (a + d), c * (a + d), d * d + b * c
        exponent >>= uint64(1)
    return pair


@called
def _flush(rule: Any, lazy: int, columns: Any, state: Any, moment: Any, record: Any) -> None:
    """After a step, bring every column up to date, set the clock back to 0, and copy θ to the `record`."""
    outputs, width = uint64(state.theta.shape[0]), uint64(state.clock.size)
    after = Moment(moment.rate, moment.t, 1.0, 1.0, moment.later, moment.later)
    for j in range(width if lazy >= LazyUpdate.THRESHOLD else uint64(0)):
        _catch_up(rule, lazy, columns, state, outputs, j, after)
        state.clock[j] -= moment.later
    for output in range(outputs):
        for j in range(width):
            record[output, j] = state.theta[output, j] = state.theta[output, j] * moment.multiplier
        record[output, width] = state.theta[output, -1]
