"""A formula's operations other than arithmetic and `exp`, for `interpreter`.

They take a second to compile. So they are one C function, which every kernel shares, and which is compiled
only once a formula needs it.
"""

import math
from functools import cache
from typing import Any

from numba.core import types
from numba.extending import overload

from thalweg.formula import operations
from thalweg.formula.faddeeva import faddeeva
from thalweg.formula.operations import LOG, POWER, SQRT, operate
from thalweg.kernels import elementary  # noqa: F401 (it vectorises `exp` and `log`)
from thalweg.kernels.compiler import INLINED, OPTIONS, called, kernel
from thalweg.kernels.losses import exp, log
from thalweg.kernels.numba_internals import c_address

USUAL_RANGE = 1e300  # positive numbers within this factor of 1 need no special case
DIGAMMA_SERIES_FROM = 16.0  # where the asymptotic series, to the power 10, gives every digit


def _log_gamma(a: Any) -> Any:
    """log |Γ| and ψ, by reflection, recurrence and series (Abramowitz and Stegun, 6.3.7, 6.3.5, 6.3.18)."""
    x, digamma = (1 - a, -math.pi / math.tan(math.pi * a)) if a < 0 else (a, 0.0)
    while x < DIGAMMA_SERIES_FROM:
        x, digamma = x + 1, digamma - 1 / x
    s = 1 / (x * x)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return math.lgamma(a), digamma + math.log(x) - 0.5 / x - series


overload(operations.log_gamma, strict=False, jit_options=OPTIONS)(lambda a: _log_gamma)
overload(operations.masked, jit_options=INLINED)(lambda a, mask: lambda a, mask: 0.0 if mask == 0 else a)
overload(operations.erf, jit_options=INLINED)(lambda a: lambda a: math.erf(a))
overload(operations.erfc, jit_options=INLINED)(lambda a: lambda a: math.erfc(a))
for _function in (faddeeva, operations.arithmetic, operations.unary_function, operate):
    called(_function)


def _operate(code: int, lanes: int, left: Any, right: Any, value: Any, by_left: Any, by_right: Any) -> None:
    """`operate` on each lane. The commonest three run on many lanes at once, wherever `left` is usual."""
    if code == SQRT:
        for lane in range(lanes):
            value[lane] = root = math.sqrt(left[lane])
            by_left[lane] = 0.5 / root
    elif code == LOG:
        for lane in range(lanes):
            value[lane], by_left[lane] = log(left[lane]), 1 / left[lane]
    elif code == POWER:  # its error is that of rounding the exponent
        for lane in range(lanes):
            logarithm = log(left[lane])
            value[lane] = power = exp(right[lane] * logarithm)
            by_left[lane], by_right[lane] = right[lane] * power / left[lane], power * logarithm
    is_done = (code == SQRT) | (code == LOG) | (code == POWER)
    for lane in range(lanes):
        if not (is_done and 1 / USUAL_RANGE < left[lane] < USUAL_RANGE):
            value[lane], by_left[lane], by_right[lane] = operate(code, left[lane], right[lane])


_compiled = kernel(_operate, no_cfunc_wrapper=False, no_cpython_wrapper=True)


@cache
def address() -> int:
    """Where `_operate`'s machine code is."""
    signature = (types.intp, types.intp, *[types.CPointer(types.float64)] * 5)
    return c_address(_compiled, signature)
