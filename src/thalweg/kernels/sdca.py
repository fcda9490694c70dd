"""Stochastic dual coordinate ascent (SDCA; Shalev-Shwartz and Zhang, JMLR 14, 2013).

Each row's loss is replaced by a line below it, whose slope is the row's dual variable. The lines plus the
ridge have a minimum in closed form: that is the dual objective, a lower bound, and `weights` is where it
lies. A step blends a row's line with the loss's tangent at the current prediction. That gives another line
below the loss, and a higher bound, and needs no formula for the loss's conjugate.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import inner, kernel
from thalweg.kernels.sparse_product import add_outer_product, predict_row
from thalweg.kernels.storage import (
    add_row,
    dot,
    entry,
    fetch,
    locate,
    offset_of,
    prefetch,
    span,
    weight_of,
)
from thalweg.kernels.terms import LossCode, row_terms, terms

FETCH_AHEAD = 8  # rows: about as many as are stepped while memory answers
LOCATE_AHEAD = 2 * FETCH_AHEAD  # a sparse row's start must have arrived before its entries are fetched
AVERAGED_RUN = 1024  # entries of each copy that stay in the first-level cache
GAP_ROUNDING = 1e-14  # a row's gap below this share of its line's constant is rounding

# A row's state fills one cache line or less, so that threads seldom write to the same one. Its loss is at
# least constant + slopes · z, where z leaves out the offset. The gap is how far the weighted loss lay above
# that line at the last visit. The leverage is Σⱼ xⱼ²/ridgeⱼ, or 0 before the first.
CONSTANT, GAP, LEVERAGE, SLOPES = range(4)


class InverseRidge(NamedTuple):
    """1 / ridge. A column's is `common` times its `factor`."""

    common: float
    factor: np.ndarray
    """Empty where all are 1, which spares a step half its fetches."""
    intercept: float


class Steps(NamedTuple):
    """What the steps of a fit have in common."""

    loss: LossCode
    boldness: float
    shift: np.ndarray
    inverse: InverseRidge
    copies: int
    """Of the weights. Each moves that many times as far, so that their mean moves as it should."""


@kernel
def step_one_output(block: Any, steps: Any, order: Any, duals: Any, weights: Any) -> None:
    """One SDCA step for each row in `order`. `weights` is a vector."""
    rows, (loss, _, shift, inverse, copies) = block.rows, steps
    intercept = newer = weights[-1]
    for n in range(order.size):
        i = _next_row(block, steps, order, n, duals)
        intercept, newer = newer, weights[-1]  # a step late, so that short rows needn't wait for each other
        z, weight = dot(rows, i, weights, shift) + intercept, weight_of(block, i)
        value, slope, _ = terms(loss, block.target[i], z + offset_of(block, i))
        gap, change = value - duals[i, CONSTANT] - duals[i, SLOPES] * z, slope - duals[i, SLOPES]
        blend = _blend(steps, duals[i], weight, value - slope * z, gap, change * change)
        if not blend:
            continue
        duals[i, SLOPES] += blend * change
        change *= -blend * weight * copies
        weights[-1] += inverse.intercept * change
        if not inverse.factor.size:
            add_row(rows, i, inverse.common * change, weights, shift)
            continue
        first, last = span(rows, i)
        for k in range(first, last):
            j, value = entry(rows, i, k, shift)
            weights[j] += value * inverse.factor[j] * (inverse.common * change)


@kernel
def step_several_outputs(block: Any, steps: Any, order: Any, duals: Any, weights: Any, work: Any) -> None:
    """The same where `weights` has a column for each output, and perhaps spare ones."""
    rows, (loss, _, shift, inverse, copies) = block.rows, steps
    outputs = uint64(duals.shape[1] - SLOPES)
    z, change, curvature = work[0, :outputs], work[1, :outputs], work[2, :outputs]
    for n in range(order.size):
        i = _next_row(block, steps, order, n, duals)
        predict_row(rows, i, weights, shift, z)
        for output in range(outputs):
            change[output] = z[output] + offset_of(block, i)
        constant = row_terms(loss, block.target[i], change, curvature)
        slopes, weight = duals[i, SLOPES:], weight_of(block, i)
        gap, squares = constant - duals[i, CONSTANT], 0.0
        for output in range(outputs):
            constant -= change[output] * z[output]
            gap -= slopes[output] * z[output]
            change[output] -= slopes[output]
            squares += change[output] * change[output]
        blend = _blend(steps, duals[i], weight, constant, gap, squares)
        if not blend:
            continue
        for output in range(outputs):
            slopes[output] += blend * change[output]
            change[output] *= -blend * weight * copies
            weights[-1, output] += inverse.intercept * change[output]
            change[output] *= inverse.common
        add_outer_product(rows, i, change, weights, shift, inverse.factor, False)


@inner
def _blend(steps: Any, dual: Any, weight: float, constant: float, gap: float, squares: float) -> float:
    """The tangent's share of the row's new line. It records the gap, and blends in the tangent's constant.

    With the row's duality gap g, the change Δ from its line's slope to the tangent's, and q = weight·Σⱼ
    xⱼ²/ridgeⱼ, the share is

        min(1, b·g / (2(b − 1)·g + q·‖Δ‖²)).

    A `boldness` b of 1 is the exact step for a piecewise linear loss, and 2 for a quadratic one.
    """
    dual[GAP], boldness = weight * gap, steps.boldness
    if not GAP_ROUNDING * abs(constant) < gap < np.inf:
        return 0.0
    blend = min(1.0, boldness * gap / (2 * (boldness - 1) * gap + weight * dual[LEVERAGE] * squares))
    dual[CONSTANT] += blend * (constant - dual[CONSTANT])
    return blend


@inner
def _next_row(block: Any, steps: Any, order: Any, n: int, duals: Any) -> Any:
    """The n-th row, with its leverage filled in. Later rows are asked for meanwhile."""
    if n + LOCATE_AHEAD < order.size:
        locate(block.rows, uint64(order[n + LOCATE_AHEAD]))
        coming = uint64(order[n + FETCH_AHEAD])
        fetch(block.rows, coming, 0)
        prefetch(duals, coming * uint64(duals.shape[1]))
        prefetch(block.target, coming)
    i = uint64(order[n])
    if not duals[i, LEVERAGE]:
        duals[i, LEVERAGE] = _leverage(block.rows, i, steps.shift, steps.inverse)
    return i


@inner
def _leverage(rows: Any, i: Any, shift: Any, inverse: Any) -> float:
    total = 0.0
    first, last = span(rows, i)
    for k in range(first, last):
        j, value = entry(rows, i, k, shift)
        total += value * value * (inverse.factor[j] if inverse.factor.size else 1.0)
    return inverse.common * total + inverse.intercept


@kernel
def average(copies: Any) -> None:
    """Set each row to the mean of the rows."""
    for start in range(0, copies.shape[1], AVERAGED_RUN):
        mean = copies[0, start : start + AVERAGED_RUN]
        for copy in range(1, len(copies)):
            other = copies[copy, start : start + AVERAGED_RUN]
            for j in range(uint64(mean.size)):
                mean[j] += (other[j] - mean[j]) * (1 / (copy + 1))
        for copy in range(1, len(copies)):
            other = copies[copy, start : start + AVERAGED_RUN]
            for j in range(uint64(mean.size)):
                other[j] = mean[j]
