"""A formula's operations other than arithmetic and `exp`, for `interpreter`.

They take a second to compile. So they are one C function, which every kernel shares, and which is compiled
only once a formula needs it.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import overload

from thalweg.formula import operations
from thalweg.formula.faddeeva import faddeeva
from thalweg.formula.operations import COS, LOG, POWER, SIN, SQRT, operate
from thalweg.kernels import elementary  # noqa: F401 (it vectorises `exp` and `log`)
from thalweg.kernels.compiler import INLINED, OPTIONS, called, inner, kernel
from thalweg.kernels.losses import exp, log
from thalweg.kernels.numba_internals import c_address

USUAL_RANGE = 1e300  # positive numbers within this factor of 1 need no special case
MAX_USUAL_ANGLE = 1e12  # a larger one is reduced too roughly for the series
# Taylor's coefficients of the powers of x², the highest first. They give every digit up to π/2.
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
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


@inner
def _sine_and_cosine(angle: float) -> tuple[float, float]:
    """By range reduction: sin(x + k·π) = (−1)ᵏ·sin x. The error is that of rounding the angle."""
    half_turns = np.rint(angle * (1 / math.pi))
    x, sign = angle - half_turns * math.pi, 1 - 2 * abs(half_turns - 2 * np.rint(half_turns / 2))
    square, sine, cosine = x * x, 0.0, 0.0
    for index in range(len(SINE_SERIES)):
        sine, cosine = sine * square + SINE_SERIES[index], cosine * square + COSINE_SERIES[index]
    return sign * x * sine, sign * cosine


def _operate(code: int, lanes: int, left: Any, right: Any, value: Any, by_left: Any, by_right: Any) -> None:
    """`operate` on each lane. The commonest run on many lanes at once, wherever `left` is usual."""
    lowest, highest = 1 / USUAL_RANGE, USUAL_RANGE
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
    elif code in (SIN, COS):
        for lane in range(lanes):
            sine, cosine = _sine_and_cosine(left[lane])
            value[lane], by_left[lane] = (sine, cosine) if code == SIN else (cosine, -sine)
        lowest, highest = -MAX_USUAL_ANGLE, MAX_USUAL_ANGLE
    else:
        lowest = highest
    for lane in range(lanes):
        if not lowest < left[lane] < highest:
            value[lane], by_left[lane], by_right[lane] = operate(code, left[lane], right[lane])


_compiled = kernel(_operate, no_cfunc_wrapper=False, no_cpython_wrapper=True)


@cache
def address() -> int:
    """Where `_operate`'s machine code is."""
    signature = (types.intp, types.intp, *[types.CPointer(types.float64)] * 5)
    return c_address(_compiled, signature)
