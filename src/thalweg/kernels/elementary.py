"""`exp` and `log` for the losses, as plain arithmetic that the compiler can run on many rows at once.

The C library's take one number at a time, which on short rows is a third of a pass.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload

from thalweg.kernels import losses
from thalweg.kernels.compiler import INLINED, inner

LN2 = math.log(2)
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13))
ATANH_SERIES = tuple(1 / k for k in range(1, 27, 2))
ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))


def _reinterpreting(source: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return intrinsic(lambda typing, value: (result(source), generate))


_bits = _reinterpreting(types.float64, types.int64)
_float = _reinterpreting(types.int64, types.float64)


@inner
def _polynomial(x: float, c: Any) -> float:
    """Of degree 12, by Estrin's scheme: its three short sums don't wait for each other."""
    square = x * x
    fourth = square * square
    first = c[0] + c[1] * x + (c[2] + c[3] * x) * square
    second = c[4] + c[5] * x + (c[6] + c[7] * x) * square
    third = c[8] + c[9] * x + (c[10] + c[11] * x) * square + c[12] * fourth
    return first + second * fourth + third * (fourth * fourth)


def _exp(x: float) -> float:
    """By range reduction: exp(x) = 2ᵏ·exp(x − k·ln 2), with a Taylor series for the second factor.

    Adding 2⁵² + 1023 puts k's biased exponent in the low bits. Beyond −708 and 709, 2ᵏ is no normal float.
    """
    twos = np.rint(x * (1 / LN2))
    series = _polynomial(x - twos * LN2, EXP_SERIES)
    power = _float(_bits(twos + (2.0**52 + 1023)) << 52)
    return 0.0 if x < -708 else np.inf if x > 709 else series * power


def _log(x: float) -> float:
    """For finite x above 0: with x = 2ᵏ·m and m within √2 of 1, k·ln 2 + 2·atanh((m − 1)/(m + 1))."""
    twos = (_bits(x) - ROOT_HALF) >> 52
    rest = _float(_bits(x) - (twos << 52))
    ratio = (rest - 1) / (rest + 1)
    return np.int32(twos) * LN2 + 2 * ratio * _polynomial(ratio * ratio, ATANH_SERIES)


overload(losses.exp, strict=False, jit_options=INLINED)(lambda x: _exp)
overload(losses.log, strict=False, jit_options=INLINED)(lambda x: _log)
inner(losses.above_tangent)
