"""`exp` and `log` for the losses, as plain arithmetic that the compiler can run on many rows at once.

The C library's take one number at a time, which on short rows is a third of a pass.
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload

from thalweg.kernels import losses
from thalweg.kernels.compiler import INLINED

LN2 = math.log(2)
EXP_SERIES = tuple((1 / math.factorial(k), 1 / math.factorial(k + 1)) for k in range(12, -1, -2))
ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))


def _reinterpreting(source: Any, result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return intrinsic(lambda typing, value: (result(source), generate))


_bits = _reinterpreting(types.float64, types.int64)
_float = _reinterpreting(types.int64, types.float64)


def _exp(x: float) -> float:
    twos = np.rint(x * (1 / LN2))
    rest, even, odd = x - twos * LN2, 0.0, 0.0
    for a, b in EXP_SERIES:
        even, odd = even * (rest * rest) + a, odd * (rest * rest) + b
    power = _float(_bits(twos + (2.0**52 + 1023)) << 52)
    return 0.0 if x < -708 else np.inf if x > 709 else (even + odd * rest) * power


def _log(x: float) -> float:
    """For finite x above 0."""
    twos = (_bits(x) - ROOT_HALF) >> 52
    rest = _float(_bits(x) - (twos << 52))
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for term in ATANH_SERIES:
        series = series * (ratio * ratio) + term
    return np.int32(twos) * LN2 + 2 * ratio * series


overload(losses.exp, strict=False, jit_options=INLINED)(lambda x: _exp)
overload(losses.log, strict=False, jit_options=INLINED)(lambda x: _log)
