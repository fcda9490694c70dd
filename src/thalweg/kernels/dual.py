"""Ascent of a floor under a ridged objective, one row at a time (stochastic dual coordinate ascent).

Each row's loss is replaced by a line that lies below it. The lines plus the ridge have a minimum in closed
form: that is the floor, and `weights` is where it lies. A step blends a row's line with its loss's tangent
at the current prediction, which gives another line below the loss, and a higher floor.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import kernel
from thalweg.kernels.storage import entry, fetch, locate, offset_of, prefetch, prefetch_row, span, weight_of
from thalweg.kernels.terms import row_terms, terms


class Lines(NamedTuple):
    """Row i's loss is at least `heights[i] + slopes[i] · z`, where z leaves out the offset."""

    slopes: np.ndarray
    heights: np.ndarray
    gaps: np.ndarray
    """How far the row's weighted loss lay above its line, when it was last visited."""


@kernel
def raise_floor(
    block: Any, loss: Any, bold: float, order: Any, shift: Any, lines: Any, weights: Any, work: Any
) -> None:
    """A last column of `weights` holds how far each gives to a unit of pull, so one fetch brings both.

    A `bold` of 2 counts on the loss's curvature; 1 is for a loss with none.
    """
    rows, outputs = block.rows, uint64(lines.slopes.shape[1])
    z, pull, curvature = work[0], work[1], work[2]
    for n in range(order.size):
        if n + 16 < order.size:
            locate(rows, uint64(order[n + 16]))
            coming = uint64(order[n + 8])
            fetch(rows, coming, 0)
            prefetch_row(lines.slopes, coming)
            prefetch(lines.heights, coming)
            prefetch(lines.gaps, coming)
            prefetch(block.target, coming)
        i = uint64(order[n])
        first, last = span(rows, i)
        stiffness, product = weights[-1, outputs], 0.0
        for k in range(first, last):
            j, value = entry(rows, i, k, shift)
            stiffness += value * value * weights[j, outputs]
            product += value * weights[j, 0]
        for output in range(outputs):
            z[output] = weights[-1, output] + (product if outputs == 1 else 0.0)
        for k in range(first, last if outputs > 1 else first):
            j, value = entry(rows, i, k, shift)
            for output in range(outputs):
                z[output] += value * weights[j, output]
        for output in range(outputs):
            pull[output] = z[output] + offset_of(block, i)
        if outputs == 1:
            height, pull[0], _ = terms(loss, block.target[i], pull[0])
        else:
            height = row_terms(loss, block.target[i], pull, curvature)
        gap, squares, weight = height - lines.heights[i], 0.0, weight_of(block, i)
        for output in range(outputs):
            height -= pull[output] * z[output]
            gap -= lines.slopes[i, output] * z[output]
            pull[output] -= lines.slopes[i, output]
            squares += pull[output] * pull[output]
        lines.gaps[i] = weight * gap
        if not 1e-14 * abs(height) < gap < np.inf:
            continue
        blend = min(1.0, bold * gap / (2 * (bold - 1) * gap + weight * stiffness * squares))
        lines.heights[i] += blend * (height - lines.heights[i])
        for output in range(outputs):
            lines.slopes[i, output] += blend * pull[output]
            pull[output] *= blend * weight
            weights[-1, output] -= weights[-1, outputs] * pull[output]
        for k in range(first, last if outputs == 1 else first):
            j, value = entry(rows, i, k, shift)
            weights[j, 0] -= value * weights[j, outputs] * pull[0]
        for k in range(first, last if outputs > 1 else first):
            j, value = entry(rows, i, k, shift)
            for output in range(outputs):
                weights[j, output] -= value * weights[j, outputs] * pull[output]
