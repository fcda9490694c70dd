"""`numerics.least_squares`, compiled, and the Jacobian of a formula's tape that answers its requests."""

import inspect
from typing import Any

import numpy as np
from numba.extending import overload

from thalweg.formula.operations import Tape
from thalweg.kernels.compiler import INLINED, called, inner, kernel
from thalweg.kernels.jacobian import LANES, aligned_rows, backward, forward, slot_count
from thalweg.kernels.jacobian import new_workspace as new_workspace
from thalweg.numerics.least_squares import differences, levenberg_marquardt, optimality, qr, trust_region
from thalweg.numerics.least_squares.state import CONVERGED, LINEARIZE, PROBE

BLOCK_ROWS = 4 * LANES  # factorised together: few enough for the first-level cache
VECTOR_ROWS = 32  # the compiler's loops take this many rows at once, and the remainder one by one


def _dot(block: Any, first: Any, second: Any, rows: Any) -> float:
    total, left, right = 0.0, block[np.uint64(first)], block[np.uint64(second)]
    for row in range(np.uint64(rows)):
        total += left[row] * right[row]
    return total


def _subtract_multiple(block: Any, target: Any, source: Any, multiple: Any, rows: Any) -> None:
    changed, subtracted = block[np.uint64(target)], block[np.uint64(source)]
    for row in range(np.uint64(rows)):
        changed[row] -= multiple * subtracted[row]


def _register_method() -> None:
    """Let kernels call every function of the method. Two of them get loops in place of NumPy's calls."""
    overload(qr.dot, strict=False, jit_options=INLINED)(lambda block, first, second, rows: _dot)
    overload(qr.subtract_multiple, strict=False, jit_options=INLINED)(
        lambda block, target, source, multiple, rows: _subtract_multiple
    )
    for module in (qr, trust_region, optimality, levenberg_marquardt, differences):
        for _, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and function not in (qr.dot, qr.subtract_multiple):
                called(function)


_register_method()

# The method, for a caller in Python who answers its requests. Each takes an array of one state.


@kernel
def begin(states: Any) -> None:
    levenberg_marquardt.begin(states[0])


@kernel
def advance(states: Any) -> int:
    return levenberg_marquardt.advance(states[0])


@kernel
def probe_point(states: Any, first: int, second: int) -> None:
    optimality.probe_point(states[0], first, second)


@kernel
def triangularize(states: Any, block: Any) -> None:
    qr.triangularize(block, block.shape[0], block.shape[1], states[0].trial_factor)


@kernel
def choose_steps(states: Any, rss: float) -> None:
    differences.choose_steps(states[0], rss)


@kernel
def review_step(states: Any, index: int, taken: float, length: float) -> None:
    differences.review_step(states[0], index, taken, length)


@kernel
def begin_forward(states: Any, rss: float, points: Any) -> bool:
    return differences.begin_forward(states[0], rss, points)


@kernel
def finish_forward(states: Any, residuals: Any, points: Any, block: Any) -> bool:
    """Factorise [J r] in one pass over the rows. `engine.finish_forward` describes it."""
    state, size, rows = states[0], len(points), residuals.shape[1]
    for top in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - top)
        at_point, last = residuals[size, top:], block[size]
        for column in range(size):
            moved, slopes, factor = residuals[column, top:], block[column], state.factors[column]
            total = state.squared_lengths[column] if top else 0.0
            for row in range(np.uint64(count)):
                slopes[row] = (moved[row] - at_point[row]) * factor if factor != 0 else 0.0
                total += slopes[row] * slopes[row]
            state.squared_lengths[column] = total
        for row in range(np.uint64(count)):
            last[row] = at_point[row]
        _absorb(state, block, count, top > 0)
    return differences.review_forward(state, points)


def new_block(size: int) -> np.ndarray:
    """Room for a block of [J r], by columns, and for the factor of the rows before it."""
    return aligned_rows(size + 1, BLOCK_ROWS + size + VECTOR_ROWS)


@inner
def _round_up(rows: int) -> int:
    return (rows + VECTOR_ROWS - 1) // VECTOR_ROWS * VECTOR_ROWS


@called
def _absorb(state: Any, block: Any, count: int, is_later: bool) -> None:
    """Factorise the block's first `count` rows. Those of a later block join the R of the ones before."""
    columns = state.size + 1
    carried = columns if is_later else 0
    rows = _round_up(count + carried)
    for column in range(columns):
        for row in range(rows - count):
            block[column, count + row] = state.trial_factor[column, row] if row < carried else 0.0
    qr.triangularize(block, columns, rows, state.trial_factor)


# The method on a tape whose value is a row's residual.


@called
def _load_parameters(x: Any, size: int, rows: int, workspace: Any) -> None:
    for slot in range(np.uint64(size)):
        value = x[slot]
        for lane in range(np.uint64(_round_up(min(rows, LANES)))):
            workspace[slot, lane] = value


@called
def _evaluate(tape: Tape, workspace: Any, first: int, count: int) -> None:
    """Run the tape on `count` rows from `first`. Lanes beyond them hold values that nothing uses."""
    first_slot = slot_count(tape.operations, workspace) - len(tape.operations) - len(tape.columns)
    for column in range(np.uint64(len(tape.columns))):
        for lane in range(np.uint64(count)):
            workspace[np.uint64(first_slot) + column, lane] = tape.columns[column, np.uint64(first) + lane]
    forward(tape.operations, workspace, np.uint64(_round_up(count)))


@called
def _linearize(state: Any, tape: Tape, first: int, end: int, workspace: Any, block: Any) -> None:
    """Answer LINEARIZE on the rows from `first` up to `end`."""
    _load_parameters(state.trial, state.size, state.rows, workspace)
    for top in range(first, end, BLOCK_ROWS):
        count = min(BLOCK_ROWS, end - top)
        for offset in range(0, count, LANES):
            lanes = min(LANES, count - offset)
            _evaluate(tape, workspace, top + offset, lanes)
            backward(tape.operations, workspace, np.uint64(_round_up(lanes)), block, np.uint64(offset))
        _absorb(state, block, count, top > first)


@called
def _probe(state: Any, tape: Tape, first: int, end: int, workspace: Any) -> None:
    """Answer PROBE."""
    result = np.uint64(slot_count(tape.operations, workspace) - 1)
    for second_axis in range(state.first_probed, state.free):
        for first_axis in range(second_axis + 1):
            optimality.probe_point(state, first_axis, second_axis)
            _load_parameters(state.trial, state.size, state.rows, workspace)
            total = 0.0
            for top in range(first, end, LANES):
                lanes = min(LANES, end - top)
                _evaluate(tape, workspace, top, lanes)
                part = 0.0
                for lane in range(np.uint64(lanes)):
                    part += workspace[result, lane] ** 2
                total += part
            state.probed[second_axis, first_axis] = total


@called
def _answer(state: Any, tape: Tape, first: int, end: int, workspace: Any, block: Any) -> int:
    """Answer the state's request, and return how many evaluations that took."""
    if state.request == LINEARIZE:
        _linearize(state, tape, first, end, workspace, block)
        return 1
    _probe(state, tape, first, end, workspace)
    return (state.free * (state.free + 1) - state.first_probed * (state.first_probed + 1)) // 2


@inner
def _goes_on(state: Any, max_steps: int) -> bool:
    return state.request == PROBE or (state.request == LINEARIZE and state.steps < max_steps)


# In the next two the tape comes in parts, which Numba takes in faster.


@kernel
def values_on_tape(
    x: Any, operations: Any, constants: Any, columns: Any, workspace: Any, values: Any
) -> None:
    """Put the tape's value at `x` on each row into `values`."""
    result = workspace[slot_count(operations, workspace) - 1]
    _load_parameters(x, len(x), len(values), workspace)
    for top in range(0, len(values), LANES):
        lanes, part = min(LANES, len(values) - top), values[top:]
        _evaluate(Tape(operations, constants, columns), workspace, top, lanes)
        for lane in range(np.uint64(lanes)):
            part[lane] = result[lane]


@kernel
def descend_on_tape(
    states: Any,
    operations: Any,
    constants: Any,
    columns: Any,
    workspace: Any,
    block: Any,
    max_steps: int,
    path: Any,
) -> tuple[int, int, int, bool]:
    """Answer up to one request for each row of `path`, which gets each `jacobians.Step`.

    Returns how many points, evaluations and Jacobians there were, and whether the descent goes on.
    """
    state, tape = states[0], Tape(operations, constants, columns)
    points = evaluations = jacobians = 0
    for _ in range(len(path)):
        steps = max(state.steps, 0)
        jacobians += state.request == LINEARIZE
        evaluations += _answer(state, tape, 0, columns.shape[1], workspace, block)
        levenberg_marquardt.advance(state)
        if state.steps > steps:
            for index in range(state.size):
                path[points, index] = state.x[index]
            path[points, state.size], path[points, state.size + 1] = state.rss, state.has_dependent
            points += 1
        if not _goes_on(state, max_steps):
            break
    return points, evaluations, jacobians, _goes_on(state, max_steps)


@kernel
def fit_on_tape(
    states: Any, tape: Any, problems: Any, results: Any, max_steps: int, workspace: Any, block: Any
) -> None:
    """Fit many problems in turn. `nonlinear/least_squares/batch.py` describes `problems` and `results`."""
    state = states[0]
    for problem in range(len(problems.starts)):
        first, end = problems.firsts[problem], problems.ends[problem]
        state.rows, state.response_size = end - first, problems.response_sizes[problem]
        for index in range(state.size):
            state.trial[index] = problems.starts[problem, index]
            state.typical[index] = problems.typical[problem, index]
        levenberg_marquardt.begin(state)
        while _goes_on(state, max_steps):
            _answer(state, tape, first, end, workspace, block)
            levenberg_marquardt.advance(state)
        results.converged[problem] = state.request == CONVERGED
        results.rss[problem], results.steps[problem] = state.rss, state.steps
        for index in range(state.size):
            results.x[problem, index] = state.x[index]
            for other in range(state.size):
                results.covariance[problem, index, other] = state.covariance[index, other]
        for column in range(results.factor.shape[1]):
            for row in range(results.factor.shape[1]):
                results.factor[problem, column, row] = state.factor[column, row]
