"""Coordinate descent on a few columns of X, which are held transposed.

`columns` is in any layout of `storage.py`, with a column of X for each of its rows. `slots` picks among them.
"""

import math
from typing import Any

from numpy import float32, uint64

from thalweg.kernels.compiler import inner, kernel
from thalweg.kernels.coordinate_descent import soft_threshold
from thalweg.kernels.storage import accumulate, dot, entry, prefetch, span, weight_of
from thalweg.kernels.terms import run_terms

TRANSPOSED_ROWS = 16  # at a time: each column's piece of them is a cache line
COLUMNS_AHEAD = 8  # the piece that will be written so many columns later is fetched meanwhile
MULTIPLIED_ROWS = 1024  # at a time: few enough for the cache, and for sums in float32


@kernel
def count_entries(block: Any, shift: Any, counts: Any) -> None:
    """Add the number of non-zero entries in each column, over the rows that have any weight."""
    for i in range(uint64(block.target.size)):
        first, last = span(block.rows, i)
        for k in range(first, last if weight_of(block, i) else first):
            column, value = entry(block.rows, i, k, shift)
            counts[column] += value != 0


@kernel
def scatter_columns(
    block: Any, first_row: int, shift: Any, factor: Any, cursor: Any, spare: int, copy: Any
) -> None:
    """Write those entries, scaled, at their column's `cursor` in a sparse `copy`.

    A `spare` position, before all others, takes what is left out: a branch would often be mispredicted.
    """
    for i in range(uint64(block.target.size)):
        first, last = span(block.rows, i)
        for k in range(first, last if weight_of(block, i) else first):
            column, value = entry(block.rows, i, k, shift)
            at = uint64(spare + (cursor[column] - spare) * (value != 0))
            copy.values[at], copy.columns[at] = value * factor[column], uint64(first_row) + i
            cursor[column] += at > uint64(spare)


@kernel
def gather_columns(block: Any, first_row: int, shift: Any, factor: Any, wanted: Any, copy: Any) -> None:
    """The same for an array, where the `wanted` columns are found without a look at the rest."""
    count, run = uint64(block.target.size), uint64(TRANSPOSED_ROWS)
    for start in range(uint64(0), count, run):
        for j in range(uint64(wanted.size)):
            column, at = uint64(wanted[j]), uint64(first_row) + start
            prefetch(copy, (j + uint64(COLUMNS_AHEAD)) * uint64(copy.shape[1]) + at + run - uint64(1))
            if start + run <= count:  # a loop of known length becomes a few vector instructions
                _gather_piece(block, start, TRANSPOSED_ROWS, column, shift, factor[column], copy[j, at:])
            else:
                _gather_piece(block, start, count - start, column, shift, factor[column], copy[j, at:])


@inner
def _gather_piece(
    block: Any, start: Any, count: Any, column: Any, shift: Any, factor: float, piece: Any
) -> None:
    for n in range(uint64(count)):
        value = entry(block.rows, start + n, column, shift)[1] * factor
        piece[n] = value if weight_of(block, start + n) else 0.0


@kernel
def add_combination(columns: Any, slots: Any, amounts: Any, total: Any) -> None:
    """total += Σ amountⱼ·columnⱼ, in the precision of `total`."""
    for j in range(slots.size):
        if amounts[j] != 0:
            _add_column(columns, uint64(slots[j]), amounts[j], total)


@inner
def _add_column(columns: Any, slot: Any, amount: float, total: Any) -> None:
    real = total.dtype.type
    first, last = span(columns, slot)
    for k in range(first, last):
        i, value = entry(columns, slot, k, total[:0])
        total[i] += real(amount) * real(value)


@kernel
def expand_loss(block: Any, loss: Any, rows: Any, amount: float, shift: float, terms: Any) -> Any:
    """Add amount·moves + shift to the predictions of some `RowState`, and update its slopes and curvatures.

    Returns the weighted sums of the loss, ℓ′ and ℓ″.
    """
    count, run, sums = uint64(block.target.size), uint64(terms.shape[1]), terms[-1]
    sums[0] = slope = curvature = 0.0
    for start in range(uint64(0), count, run):
        end = min(start + run, count)
        for i in range(start, end):
            rows.z[i] += amount * rows.moves[i] + shift
            terms[0, i - start] = rows.z[i] if weight_of(block, i) else 0.0
        run_terms(loss, block.target[start:end], block.weight[start:end], terms, sums)
        for i in range(start, end):
            rows.slopes[i] = weight_of(block, i) * terms[2, i - start]
            rows.curvatures[i] = weight_of(block, i) * terms[3, i - start] / rows.curvature_unit
            slope += rows.slopes[i]
            curvature += rows.curvatures[i]
    return sums[0], slope, curvature * rows.curvature_unit


@kernel
def multiply_columns(columns: Any, slots: Any, vector: Any, products: Any) -> None:
    """productⱼ = columnⱼᵀ·vector."""
    for j in range(slots.size):
        products[j] = dot(columns, uint64(slots[j]), vector, vector[:0])


@kernel
def measure_columns(columns: Any, slots: Any, curvatures: Any, moments: Any) -> None:
    """At each column's slot, write its sum and its sum of squares, weighted by the curvatures."""
    for j in range(slots.size):
        slot, total, square = uint64(slots[j]), (0.0, 0.0), (0.0, 0.0)
        first, last = span(columns, slot)
        for k in range(first, last):
            i, value = entry(columns, slot, k, moments[0, :0])
            total = accumulate(columns, total, value * curvatures[i])
            square = accumulate(columns, square, value * curvatures[i] * value)
        moments[0, slot], moments[1, slot] = total[0] + total[1], square[0] + square[1]


@kernel
def sweep_columns(
    columns: Any, model: Any, rows: Any, x: Any, resting: Any, violation: float, enough: float, steps: Any
) -> Any:
    """Cycles of coordinate descent on a `QuadraticModel`, until the KKT `violation` has fallen to `enough`.

    Each has a row of `steps` for its step, which limits their number. Returns that, and the violation.
    """
    for cycle in range(steps.shape[0]):
        violation = _sweep(columns, model, rows, x, resting, violation, steps[cycle])
        if not violation > enough:
            break
    return cycle + 1, violation


@inner
def _sweep(columns: Any, model: Any, rows: Any, x: Any, resting: Any, margin: float, step: Any) -> float:
    """One cycle, with glmnet's "naive" updates (Friedman, Hastie and Tibshirani, 2010, section 2.1).

    Each row's move is kept up to date, so a coordinate costs two looks at its column. Columns are centred
    implicitly, which keeps the intercept at its optimum. A zero that meets its KKT condition by a `margin` is
    marked as `resting`, and is then passed by. Returns the largest violation that was met.
    """
    largest = mean_move = 0.0
    for j in range(uint64(x.size)):
        mean_move += model.means[j] * (x[j] - model.start[j])
        step[j] = 0.0
    for j in range(uint64(x.size)):
        if resting[j]:
            continue
        slot, curvature, sums = uint64(model.slots[j]), model.diagonal[j], (float32(0), float32(0))
        first, last = span(columns, slot)
        for k in range(first, last):
            i, value = entry(columns, slot, k, x[:0])
            sums = accumulate(columns, sums, float32(value) * rows.curvatures[i] * rows.moves[i])
        slope = model.gradient[j] + model.ridge[j] * x[j]
        slope += (sums[0] + sums[1]) * rows.curvature_unit * rows.move_unit
        slope -= model.means[j] * model.intercept_curvature * mean_move
        moved = soft_threshold(x[j] - slope / curvature, model.l1[j] / curvature)
        step[j], x[j] = moved - x[j], moved
        if step[j] != 0:
            largest = max(largest, abs(step[j]) * curvature / model.l1[j])
            mean_move += model.means[j] * step[j]
            _add_column(columns, slot, step[j] / rows.move_unit, rows.moves)
        else:
            resting[j] = abs(slope) < (1 - margin) * model.l1[j]
    return largest


@kernel
def try_step(columns: Any, model: Any, rows: Any, x: Any, step: Any, moves: Any) -> None:
    """Take the `step` if that lowers a `QuadraticModel`. A coefficient that would change sign stops at zero.

    `moves` is scratch.
    """
    rise = mean_step = mean_halfway = curved = 0.0
    moves[:] = 0
    for j in range(uint64(x.size)):
        step[j] = step[j] if (x[j] + step[j]) * x[j] > 0 else -x[j]
        if step[j] != 0:
            _add_column(columns, uint64(model.slots[j]), step[j] / rows.move_unit, moves)
        halfway = x[j] + step[j] / 2
        rise += (model.gradient[j] + model.ridge[j] * halfway + math.copysign(model.l1[j], x[j])) * step[j]
        mean_step += model.means[j] * step[j]
        mean_halfway += model.means[j] * (halfway - model.start[j])
    for i in range(uint64(moves.size)):
        curved += rows.curvatures[i] * (rows.moves[i] + moves[i] / 2) * moves[i]
    rise += curved * rows.curvature_unit * rows.move_unit**2
    if rise < model.intercept_curvature * mean_step * mean_halfway:
        for j in range(uint64(x.size)):
            x[j] += step[j]
        for i in range(uint64(moves.size)):
            rows.moves[i] += moves[i]


@kernel
def add_gram(columns: Any, slots: Any, curvatures: Any, known: int, gram: Any) -> None:
    """Add XᵀCX for an array's `slots`, except among the first `known`. Both counts are multiples of four."""
    four, count = uint64(4), uint64(columns.shape[1])
    for start in range(uint64(0), count, uint64(MULTIPLIED_ROWS)):
        end = min(start + uint64(MULTIPLIED_ROWS), count)
        for a in range(uint64(known), uint64(slots.size), four):
            for b in range(uint64(0), a + four, four):
                left, right = _four(columns, slots[a:], start, end), _four(columns, slots[b:], start, end)
                _add_products(left, right, curvatures[start:end], gram[a:, b:])
    for a in range(uint64(slots.size)):
        for b in range(a):
            gram[b, a] = gram[a, b]


@inner
def _four(columns: Any, slots: Any, start: Any, end: Any) -> Any:
    return (
        columns[slots[0], start:end],
        columns[slots[1], start:end],
        columns[slots[2], start:end],
        columns[slots[3], start:end],
    )


@inner
def _add_products(left: Any, right: Any, curvatures: Any, gram: Any) -> None:
    """Four columns by four. The sixteen sums stay in registers, so each entry is loaded for four products."""
    first = second = third = fourth = (float32(0), float32(0), float32(0), float32(0))
    for i in range(uint64(curvatures.size)):
        first = _add_multiples(first, left[0][i] * curvatures[i], right, i)
        second = _add_multiples(second, left[1][i] * curvatures[i], right, i)
        third = _add_multiples(third, left[2][i] * curvatures[i], right, i)
        fourth = _add_multiples(fourth, left[3][i] * curvatures[i], right, i)
    for a, sums in enumerate((first, second, third, fourth)):
        for b in range(4):
            gram[a, b] += sums[b]


@inner
def _add_multiples(sums: Any, factor: Any, right: Any, i: Any) -> Any:
    return (
        sums[0] + factor * right[0][i],
        sums[1] + factor * right[1][i],
        sums[2] + factor * right[2][i],
        sums[3] + factor * right[3][i],
    )
