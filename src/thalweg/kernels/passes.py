"""Passes over a block: the loss, with its gradient Xᵀℓ′ or its curvatures ℓ″."""

from typing import Any

import numpy as np
from numpy import uint64

from thalweg.blocks.rows import Block, stored
from thalweg.kernels.compiler import kernel
from thalweg.kernels.lanes import LANES
from thalweg.kernels.product import linear_map
from thalweg.kernels.sparse_product import add_outer_product
from thalweg.kernels.storage import (
    TILE_ENTRIES,
    add_row,
    add_rows,
    aligned_zeros,
    bare,
    dot_rows,
    offset_of,
    tiles,
    weight_of,
)
from thalweg.kernels.terms import SMOOTHING_NUDGE, LossCode, add_terms, run_terms, smoothing_gap

RUN_ENTRIES = 12_000  # stay in cache between the predictions and the gradient
MOST_RUN_ROWS = 256  # the terms of so many rows fit the first-level cache
LEAST_RUN_ROWS = 4  # very long rows still share the reading of the weights
LEAST_BLAS_COLUMNS = 32  # with fewer, the fused kernel's vectorised loss repays transposing the rows
LEAST_TILE_ROWS = 64  # with fewer, the overhead of calling BLAS would dominate
PRODUCT_TILE_ENTRIES = 4 * TILE_ENTRIES  # each tile costs a few calls from Python, so these are larger
ENTRIES_PER_OUTPUT = 4  # a row's prediction, slope and curvature, and a copy of one
PADDED_ENTRIES_PER_COLUMN = 30  # with fewer, a padded copy of the sums costs more than it saves
SLOPE, CURVATURE, TERMS = 2, 3, 6  # where `run_terms` leaves them, and how many rows it uses
_UNWANTED = np.empty(0)


def loss_and_gradient(block: Block, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> Any:
    """The sums of `run_terms`, and the gradient. `weights` is columns by outputs, intercepts last."""
    sums, gradient = np.zeros(3), aligned_zeros(*weights.shape)
    by_columns = _is_read_by_columns(block.rows) and not loss.smoothing
    if weights.shape[1] == 1 and not by_columns:
        for tile in tiles(block):
            _one_output(tile, loss, weights, shift, sums, gradient)
        return sums, gradient
    for tile in tiles(block, tile_rows(block, weights.shape[1]), convert=not by_columns):
        slopes = linear_map(tile.rows, weights, shift)
        others = [
            total_losses(tile, loss._replace(smoothing=smoothing), slopes[:, None].copy())[0]
            for smoothing in ((0.0, loss.smoothing * SMOOTHING_NUDGE) if loss.smoothing else ())
        ]
        sums[0] += (value := total_losses(tile, loss, slopes[:, None])[0])
        if others:
            sums[1:] += others[0], smoothing_gap(value, *others)
        add_transposed(tile.rows, slopes, shift, gradient)
    return sums, gradient


def _is_read_by_columns(rows: Any) -> bool:
    """Whether BLAS should take these rows in Fortran order, which beats transposing each tile."""
    if not isinstance(rows, np.ndarray) or rows.flags.c_contiguous:
        return False
    return (
        rows.dtype == np.float64 and rows.strides[0] == rows.itemsize and rows.shape[1] >= LEAST_BLAS_COLUMNS
    )


def curvature_sums(block: Block, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Xᵀ·weight·ℓ″ for one output, which is the intercept's column of the Hessian."""
    total = aligned_zeros(*weights.shape)
    for tile in tiles(block):
        _one_output(tile, loss, weights, shift, np.zeros(3), total, CURVATURE)
    return total


def losses(block: Block, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The summed loss of several models. `weights` is columns by models by outputs."""
    size, models, outputs = weights.shape
    totals, flat = np.zeros(max(models, 3)), weights.reshape(size, -1)
    for tile in tiles(block, tile_rows(block, models * outputs) if models * outputs > 1 else None):
        if models * outputs == 1:
            _one_output(tile, loss, flat, shift, totals)
        else:
            totals[:models] += total_losses(
                tile, loss, linear_map(tile.rows, flat, shift).reshape(-1, models, outputs)
            )
    return totals[:models]


def total_losses(tile: Any, loss: LossCode, z: np.ndarray, curvature: np.ndarray | None = None) -> np.ndarray:
    """Each model's summed loss. `z` is rows by models by outputs, and becomes the weighted slopes."""
    totals = np.zeros(z.shape[1])
    add_terms(bare(tile), loss, z, np.empty(z.shape[::2]) if curvature is None else curvature, totals)
    return totals


def curvatures(tile: Any, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each row's unweighted curvature in each output; for softmax, its probabilities."""
    curvature = np.empty((len(tile.target), weights.shape[1]))
    if weights.shape[1] == 1:
        _one_output(tile, loss, weights, shift, np.zeros(3), curvature=curvature)
    else:
        total_losses(tile, loss, linear_map(tile.rows, weights, shift)[:, None], curvature)
    return curvature


def _one_output(
    tile: Any,
    loss: LossCode,
    weights: np.ndarray,
    shift: np.ndarray,
    sums: np.ndarray,
    total: np.ndarray = _UNWANTED,
    term: int = SLOPE,
    curvature: np.ndarray = _UNWANTED,
) -> None:
    """Call `_fused_pass`, with room for the terms of as many rows as it takes at a time."""
    rows = RUN_ENTRIES * len(tile.target) // (stored(tile.rows) + 1) // LANES * LANES
    terms = np.empty((TERMS, min(max(rows, LEAST_RUN_ROWS), MOST_RUN_ROWS)))
    _fused_pass(tile, loss, weights.ravel(), shift, terms, sums, term, total.ravel(), curvature.ravel())


def tile_rows(block: Block, outputs: int) -> int:
    """How many rows stay in cache between their product with the weights and its transpose."""
    width = block.rows.shape[1] if isinstance(block.rows, np.ndarray) else 0
    return max(LEAST_TILE_ROWS, PRODUCT_TILE_ENTRIES // (width + ENTRIES_PER_OUTPUT * outputs))


def add_transposed(
    rows: Any, slopes: np.ndarray, shift: np.ndarray, total: np.ndarray, squared: bool = False
) -> None:
    """Add the transpose of `linear_map`, applied to `slopes`; or that of the rows' squares."""
    if isinstance(rows, np.ndarray):
        rows = rows - shift if shift.size else rows
        total[:-1] += (slopes.T @ (np.square(rows, dtype=float) if squared else rows)).T
    elif total.shape[1] > 1 and stored(rows) > PADDED_ENTRIES_PER_COLUMN * len(total):
        # A vector that overlaps the one just stored, as that of the next column would, must wait for it.
        padded = aligned_zeros(len(total), -(-total.shape[1] // LANES) * LANES)
        _add_transposed(rows, np.ascontiguousarray(slopes), shift, padded, squared)
        total += padded[:, : total.shape[1]]
    else:
        _add_transposed(rows, np.ascontiguousarray(slopes), shift, total, squared)
    total[-1] += np.ones(len(slopes)) @ slopes


@kernel
def _fused_pass(
    block: Any,
    loss: Any,
    weights: Any,
    shift: Any,
    terms: Any,
    sums: Any,
    term: int,
    total: Any,
    curvature: Any,
) -> None:
    """Predictions, losses and gradient of a few rows at a time, so that memory is read only once.

    `total` gains Xᵀ·weight times the `term`, which for `SLOPE` is the gradient. An empty `total` or
    `curvature` is not computed.
    """
    rows, count, run = block.rows, uint64(block.target.size), uint64(terms.shape[1])
    all_zero = True  # as at the start of every descent
    for j in range(weights.size - 1):
        all_zero &= weights[j] == 0
    for start in range(uint64(0), count, run):
        end = min(start + run, count)
        weight, z, amounts = block.weight[start:end], terms[0, : end - start], terms[term, : end - start]
        if not all_zero:
            dot_rows(rows, start, weight, weights, shift, z)
        for n in range(end - start):
            product = 0.0 if all_zero else z[n]
            z[n] = product + weights[-1] + offset_of(block, start + n) if weight_of(block, start + n) else 0.0
        run_terms(loss, block.target[start:end], weight, terms, sums)
        for i in range(start, end if curvature.size else start):
            curvature[i] = terms[CURVATURE, i - start]
        if total.size:
            amount = 0.0
            for n in range(end - start):
                amounts[n] *= weight_of(block, start + n)
                amount += amounts[n]
            add_rows(rows, start, amounts, total, shift)
            total[-1] += amount


@kernel
def _add_transposed(rows: Any, slopes: Any, shift: Any, total: Any, squared: bool) -> None:
    flat = total.reshape(total.size)
    for i in range(uint64(slopes.shape[0])):
        if slopes.shape[1] == 1 and not squared:
            add_row(rows, i, slopes[i, 0], flat, shift)
        else:
            add_outer_product(rows, i, slopes[i], total, shift, shift[:0], squared)
