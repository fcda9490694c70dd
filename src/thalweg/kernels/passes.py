"""Passes over a block: predictions, and the loss with its gradient."""

from typing import Any

import numpy as np
from numpy import uint64

from thalweg.blocks.rows import Block, shape
from thalweg.kernels.compiler import kernel
from thalweg.kernels.storage import TILE_ENTRIES, bare, entry, offset_of, span, tiles, weight_of
from thalweg.kernels.terms import LossCode, add_losses, block_terms, other_blurs, terms


def loss_and_gradient(block: Block, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> Any:
    """The sums of `block_terms`, and the gradient. `weights` is columns by outputs, intercepts last."""
    sums, gradient = np.zeros(3), np.zeros(weights.shape)
    if weights.shape[1] == 1:
        for tile in tiles(block):
            sums += _fused(tile, loss, weights.reshape(-1), shift, gradient.reshape(-1))
        return sums, gradient
    for tile in tiles(block, tile_rows(block, weights.shape[1])):
        slopes = times(tile.rows, weights, shift)
        sums += block_terms(bare(tile), loss, slopes, np.empty(slopes.shape))
        add_transposed(tile.rows, slopes, shift, gradient)
    return sums, gradient


def losses(block: Block, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The summed loss of several models. `weights` is columns by models by outputs."""
    size, models, outputs = weights.shape
    totals, flat = np.zeros(models), weights.reshape(size, -1)
    for tile in tiles(block, tile_rows(block, models * outputs)):
        z = times(tile.rows, flat, shift).reshape(-1, models, outputs)
        add_losses(bare(tile), loss, z, np.empty(outputs), totals)
    return totals


def curvatures(tile: Any, loss: LossCode, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Each row's unweighted curvature in each output; for softmax, its probabilities."""
    z = times(tile.rows, weights, shift)
    curvature = np.empty(z.shape)
    block_terms(bare(tile), loss, z, curvature)
    return curvature


def tile_rows(block: Block, outputs: int) -> int:
    """How many rows stay in cache between their product with the weights and its transpose."""
    width = block.rows.shape[1] if isinstance(block.rows, np.ndarray) else 0
    return max(64, TILE_ENTRIES // (width + 2 * outputs))


def times(rows: Any, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """(rows − shift) @ weights, plus the intercepts."""
    if isinstance(rows, np.ndarray):
        product = (rows - shift if shift.size else rows) @ weights[:-1]
        product += weights[-1]
    else:
        product = np.empty((shape(rows)[0], weights.shape[1]))
        _times(rows, np.ascontiguousarray(weights), shift, product)
    return product


def add_transposed(rows: Any, slopes: np.ndarray, shift: np.ndarray, total: np.ndarray) -> None:
    """Add the transpose of `times`, applied to `slopes`."""
    if isinstance(rows, np.ndarray):
        total[:-1] += (rows - shift if shift.size else rows).T @ slopes
    else:
        _add_transposed(rows, slopes, shift, total)
    total[-1] += np.ones(len(slopes)) @ slopes


@kernel
def _fused(block: Any, loss: Any, weights: Any, shift: Any, gradient: Any) -> tuple[float, float, float]:
    """Prediction, loss and gradient while each row is in cache: memory is read once."""
    total = sharp = wider = slopes = 0.0
    for i in range(uint64(block.target.size)):
        weight = weight_of(block, i)
        if weight == 0:
            continue
        first, last = span(block.rows, i)
        z = 0.0
        for k in range(first, last):
            column, value = entry(block.rows, i, k, shift)
            z += value * weights[column]
        z += weights[-1] + offset_of(block, i)
        value, slope, _ = terms(loss, block.target[i], z)
        total += weight * value
        if loss.blur:
            values = other_blurs(loss, block.target[i], z)
            sharp += weight * values[0]
            wider += weight * values[1]
        slope *= weight
        slopes += slope
        for k in range(first, last):
            column, value = entry(block.rows, i, k, shift)
            gradient[column] += slope * value
    gradient[-1] += slopes
    return total, sharp, wider


@kernel
def _times(rows: Any, weights: Any, shift: Any, product: Any) -> None:
    outputs = uint64(weights.shape[1])
    for i in range(uint64(product.shape[0])):
        for output in range(outputs):
            product[i, output] = weights[-1, output]
        first, last = span(rows, i)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            for output in range(outputs):
                product[i, output] += value * weights[column, output]


@kernel
def _add_transposed(rows: Any, slopes: Any, shift: Any, total: Any) -> None:
    for i in range(uint64(slopes.shape[0])):
        first, last = span(rows, i)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            for output in range(uint64(slopes.shape[1])):
                total[column, output] += value * slopes[i, output]
