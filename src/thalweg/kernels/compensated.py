"""Least squares' gradient as if in twice the precision (Ogita, Rump and Oishi, 2005, algorithm 5.3)."""

from functools import partial
from typing import Any

from numba.core import types
from numba.extending import intrinsic, register_jitable
from numpy import uint64

from thalweg.kernels.compiler import INLINED, kernel
from thalweg.kernels.storage import entry, offset_of, span, weight_of


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    number = types.float64
    return number(number, number, number), lambda context, builder, _, arguments: builder.fma(*arguments)


@register_jitable(**INLINED | {"fastmath": False})  # reordering would cancel the errors that are kept
def _add_product(total: float, error: float, a: float, b: float) -> tuple[float, float]:
    """(total + error) + a·b, as a rounded sum and what that lacks."""
    product = a * b
    rounded = total + product
    added = rounded - total
    return rounded, error + _fused(a, b, -product) + ((total - (rounded - added)) + (product - added))


@partial(kernel, fastmath=False)
def add_squares_gradient(block: Any, weights: Any, shift: Any, totals: Any, errors: Any) -> None:
    """Add Σ weight·residual·x to `totals` + `errors`. The intercept comes last, as in `weights`."""
    for i in range(uint64(block.target.size)):
        if weight_of(block, i) == 0:
            continue
        first, last = span(block.rows, i)
        residual, error = _add_product(weights[-1], 0.0, block.target[i], -1.0)
        residual, error = _add_product(residual, error, offset_of(block, i), 1.0)
        for k in range(first, last):
            j, value = entry(block.rows, i, k, shift)
            residual, error = _add_product(residual, error, value, weights[j])
        slope = weight_of(block, i) * (residual + error)
        totals[-1], errors[-1] = _add_product(totals[-1], errors[-1], 1.0, slope)
        for k in range(first, last):
            j, value = entry(block.rows, i, k, shift)
            totals[j], errors[j] = _add_product(totals[j], errors[j], value, slope)
