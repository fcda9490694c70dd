"""`numerics.least_squares`, compiled, and the Jacobian of a formula's tape that answers its requests."""

import inspect
from typing import Any

import numpy as np
from numba.extending import overload

from thalweg.formula.operations import Tape
from thalweg.kernels.compiler import INLINED, called, compact, inner, kernel
from thalweg.kernels.interpreter import Machine, Program, load, round_up, run, set_parameters, start
from thalweg.kernels.pointers import bare
from thalweg.kernels.storage import aligned_zeros
from thalweg.numerics.least_squares import differences, levenberg_marquardt, optimality, qr, trust_region
from thalweg.numerics.least_squares.state import CONVERGED, LINEARIZE, PROBE

BLOCK_ROWS = 512  # of differences, factorised together: few enough for the first-level cache


def _dot(block: Any, first: Any, second: Any, rows: Any) -> float:
    total = 0.0
    for row in range(rows):
        total += block[first, row] * block[second, row]
    return total


def _subtract_multiple(block: Any, target: Any, source: Any, multiple: Any, rows: Any) -> None:
    for row in range(rows):
        block[target, row] -= multiple * block[source, row]


def _register_method() -> None:
    """Let kernels call every function of the method. Two of them get loops in place of NumPy's calls."""
    overload(qr.dot, strict=False, jit_options=INLINED)(lambda block, first, second, rows: _dot)
    overload(qr.subtract_multiple, strict=False, jit_options=INLINED)(
        lambda block, target, source, multiple, rows: _subtract_multiple
    )
    called(qr.triangularize)
    on_rows = qr.dot, qr.subtract_multiple, qr.triangularize
    for module in (qr, trust_region, optimality, levenberg_marquardt, differences):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and function not in on_rows:
                compact(function)


_register_method()

# The method, for a caller in Python who answers its requests. Each takes an array of one state.


@kernel
def begin(states: Any) -> None:
    levenberg_marquardt.begin(bare(states))


@kernel
def advance(states: Any) -> int:
    return levenberg_marquardt.advance(bare(states))


@kernel
def probe_point(states: Any, first: int, second: int) -> None:
    optimality.probe_point(bare(states), first, second)


@kernel
def triangularize(states: Any, block: Any) -> None:
    qr.triangularize(bare(block), block.shape[0], block.shape[1], bare(states).trial_factor)


@kernel
def choose_steps(states: Any, rss: float) -> None:
    differences.choose_steps(bare(states), rss)


@kernel
def review_step(states: Any, index: int, taken: float, length: float) -> None:
    differences.review_step(bare(states), index, taken, length)


@kernel
def begin_forward(states: Any, rss: float, points: Any) -> bool:
    return differences.begin_forward(bare(states), rss, bare(points))


@kernel
def finish_forward(states: Any, residuals: Any, points: Any, room: Any) -> bool:
    """Factorise [J r] in one pass over the rows. `engine.finish_forward` describes it."""
    state, size, rows, values, block = (
        bare(states),
        len(points),
        residuals.shape[1],
        bare(residuals),
        bare(room),
    )
    for top in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - top)
        for column in range(size):
            factor, total = state.factors[column], state.squared_lengths[column] if top else 0.0
            for row in range(count):
                change = values[column, top + row] - values[size, top + row]
                block[column, row] = slope = change * factor if factor != 0 else 0.0
                total += slope * slope
            state.squared_lengths[column] = total
        for row in range(count):
            block[size, row] = values[size, top + row]
        _absorb(state, block, count, top > 0)
    return differences.review_forward(state, bare(points))


def new_block(size: int, rows: int) -> np.ndarray:
    """Room for a block of [J r], by columns, and for the factor of the rows before it."""
    return aligned_zeros(size + 1, round_up(min(rows, BLOCK_ROWS) + size + 1))


@called
def _absorb(state: Any, block: Any, count: int, is_later: bool) -> None:
    """Factorise the block's first `count` rows. Those of a later block join the R of the ones before."""
    columns = state.size + 1
    carried = columns if is_later else 0
    rows = round_up(count + carried)
    for column in range(columns):
        for row in range(rows - count):
            block[column, count + row] = state.trial_factor[column, row] if row < carried else 0.0
    qr.triangularize(block, columns, rows, state.trial_factor)


# The method on a tape whose value is a row's residual.


def load_residual(tape: Tape, size: int, rows: int) -> Program:
    """Its program, with spare lanes for the factor of the rows before a block."""
    return load(tape, size, rows, spare=size + 1)


@called
def _evaluate(machine: Machine, differentiate: bool, first: int, count: int) -> None:
    """Run the program on `count` rows from `first`. Lanes beyond them hold what nothing uses."""
    for column in range(machine.column_count):
        for lane in range(count):
            machine.rows[machine.first_column + column, lane] = machine.columns[column, first + lane]
    run(machine, differentiate, count, round_up(count))


@called
def _sweep(state: Any, machine: Machine, first: int) -> float:
    """Go through the state's rows from `first`: factorise [J r] at the trial, or for a probe return ‖r‖²."""
    is_probe, size, total = state.request == PROBE, state.size, 0.0
    top, end, lanes = first, first + state.rows, machine.lanes - size - 1
    set_parameters(machine, state.trial, round_up(min(state.rows, lanes)))
    while top < end:
        count = min(lanes, end - top)
        _evaluate(machine, not is_probe, top, count)
        if is_probe:
            total += qr.dot(machine.rows, size, size, count)
        else:
            _absorb(state, machine.rows, count, top > first)
        top += count
    return total


@compact
def _answer(state: Any, machine: Machine, first: int) -> int:
    """Answer the state's request and advance to the next. Returns how many evaluations that took."""
    evaluations = 0
    if state.request == LINEARIZE:
        _sweep(state, machine, first)
        evaluations = 1
    else:
        for second_axis in range(state.first_probed, state.free):
            for first_axis in range(second_axis + 1):
                optimality.probe_point(state, first_axis, second_axis)
                state.probed[second_axis, first_axis] = _sweep(state, machine, first)
                evaluations += 1
    levenberg_marquardt.advance(state)
    return evaluations


@inner
def _goes_on(state: Any, max_steps: int) -> bool:
    return state.request == PROBE or (state.request == LINEARIZE and state.steps < max_steps)


@kernel
def values_on_tape(x: Any, values: Any, *program: Any) -> None:
    """Put the tape's value at `x` on each row into `values`."""
    machine, results = start(*program), bare(values)
    set_parameters(machine, bare(x), machine.lanes)
    for top in range(0, len(values), machine.lanes):
        count = min(machine.lanes, len(values) - top)
        _evaluate(machine, np.bool_(False), top, count)
        for lane in range(count):
            results[top + lane] = machine.rows[machine.size, lane]


@kernel
def descend_on_tape(states: Any, max_steps: int, path: Any, *program: Any) -> tuple[int, int, int, bool]:
    """Answer up to one request for each row of `path`, which gets each `jacobians.Step`.

    Returns how many points, evaluations and Jacobians there were, and whether the descent goes on.
    """
    state, steps = bare(states), bare(path)
    machine = start(*program)
    points = evaluations = jacobians = 0
    for _ in range(len(path)):
        before = state.steps
        jacobians += state.request == LINEARIZE
        evaluations += _answer(state, machine, np.intp(0))
        if state.steps > before >= 0:
            for index in range(state.size):
                steps[points, index] = state.x[index]
            steps[points, state.size], steps[points, state.size + 1] = state.rss, state.has_dependent
            points += 1
        if not _goes_on(state, max_steps):
            break
    return points, evaluations, jacobians, _goes_on(state, max_steps)


@kernel
def fit_on_tape(states: Any, problems: Any, results: Any, max_steps: int, program: Any) -> None:
    """Fit many problems in turn. `nonlinear/least_squares/batch.py` describes `problems` and `results`."""
    state = bare(states)
    machine = start(*program)
    for problem in range(len(problems.starts)):
        first, end = problems.firsts[problem], problems.ends[problem]
        state.rows, state.response_size = end - first, problems.response_sizes[problem]
        for index in range(state.size):
            state.trial[index] = problems.starts[problem, index]
            state.typical[index] = problems.typical[problem, index]
        levenberg_marquardt.begin(state)
        while _goes_on(state, max_steps):
            _answer(state, machine, first)
        results.converged[problem] = state.request == CONVERGED
        results.rss[problem], results.steps[problem] = state.rss, state.steps
        for index in range(state.size):
            results.x[problem, index] = state.x[index]
            for other in range(state.size):
                results.covariance[problem, index, other] = state.covariance[index, other]
        for column in range(results.factor.shape[1]):
            for row in range(results.factor.shape[1]):
                results.factor[problem, column, row] = state.factor[column, row]
