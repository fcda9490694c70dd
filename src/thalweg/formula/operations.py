"""The operations of a formula, each with its derivatives.

NumPy runs `operate` on whole columns, and `kernels/rare_operations.py` compiles it for one row at a time.
This file imports no Numba, so that a short run doesn't wait for it.
"""

# ruff: noqa: E701
import math
from typing import Any, NamedTuple

import numpy as np

from thalweg.formula.faddeeva import faddeeva

# `operate` dispatches on ranges of these codes, so their order matters: arithmetic, powers, functions of
# one argument, and functions of two. FIXED_POWER has a constant exponent, and so needs no logarithm.
ADD, SUBTRACT, MULTIPLY, DIVIDE, SQUARE, NEGATE, FIXED_POWER, POWER = range(8)
EXP, LOG, SQRT, ABS, SIN, COS, TAN, ASIN, ACOS, ATAN, SINH, COSH, TANH, ASINH, ACOSH, ATANH = range(8, 24)
EXPM1, LOG1P, LOG2, LOG10, CBRT, SIGN, FLOOR, CEIL, SIGMOID, SOFTPLUS, ERF, ERFC, LGAMMA = range(24, 37)
# MASK is a where b isn't 0, and else 0. FADDEEVA is Re w(a + ib). `composites` builds on them.
MIN, MAX, ATAN2, HYPOT, MASK, FADDEEVA = range(37, 43)

FUNCTIONS = {
    "exp": EXP, "expm1": EXPM1, "log": LOG, "ln": LOG, "log1p": LOG1P, "log2": LOG2, "log10": LOG10,
    "sqrt": SQRT, "cbrt": CBRT, "abs": ABS, "sign": SIGN, "floor": FLOOR, "ceil": CEIL,
    "sin": SIN, "cos": COS, "tan": TAN, "asin": ASIN, "acos": ACOS, "atan": ATAN,
    "arcsin": ASIN, "arccos": ACOS, "arctan": ATAN, "sinh": SINH, "cosh": COSH, "tanh": TANH,
    "asinh": ASINH, "acosh": ACOSH, "atanh": ATANH, "arcsinh": ASINH, "arccosh": ACOSH, "arctanh": ATANH,
    "sigmoid": SIGMOID, "softplus": SOFTPLUS, "erf": ERF, "erfc": ERFC, "lgamma": LGAMMA,
    "min": MIN, "max": MAX, "minimum": MIN, "maximum": MAX,
    "pow": POWER, "atan2": ATAN2, "arctan2": ATAN2, "hypot": HYPOT,
}  # fmt: skip
BINARY_FUNCTIONS = (MIN, MAX, POWER, ATAN2, HYPOT)


class Tape(NamedTuple):
    """A straight-line program (a Wengert list), whose last operation gives the formula's value.

    Operands are numbered slots: the parameters, the constants, the columns, and then each operation's result.
    """

    operations: np.ndarray
    """One row each: the code, and the slots of its two operands. A function of one ignores the second."""
    constants: np.ndarray
    columns: np.ndarray
    """Columns by rows."""


def erfc(a: Any) -> Any:
    """1 - erf(a). SciPy is loaded only for a column."""
    if np.ndim(a) == 0:
        return np.float64(math.erfc(a))
    from scipy.special import erfc

    return erfc(a)


def erf(a: Any) -> Any:
    """The error function. SciPy is loaded only for a column."""
    if np.ndim(a) == 0:
        return np.float64(math.erf(a))
    from scipy.special import erf

    return erf(a)


def log_gamma(a: Any) -> tuple[Any, Any]:
    """log |Γ(a)|, and its derivative, the digamma function."""
    from scipy.special import digamma, gammaln

    return gammaln(a), digamma(a)


def masked(a: Any, mask: Any) -> Any:
    """`a` where the mask isn't 0, and else 0, even if `a` is undefined there."""
    return np.where(mask == 0, 0.0, a)[()]


def arithmetic(code: int, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """The value, and its derivatives by `a` and by `b`, for the codes up to NEGATE."""
    if code == ADD:
        return a + b, 1.0, 1.0
    if code == SUBTRACT:
        return a - b, 1.0, -1.0
    if code == MULTIPLY:
        return a * b, b, a
    if code == DIVIDE:
        value = a / b
        return value, 1 / b, -value / b
    if code == SQUARE:
        return a * a, 2 * a, 0.0
    return -a, -1.0, 0.0


def operate(code: int, a: Any, b: Any) -> tuple[Any, Any, Any]:
    """The value of any operation, and its derivatives by `a` and by `b`."""
    if code <= NEGATE:
        return arithmetic(code, a, b)
    if code <= POWER:
        # The comparisons avoid log(0) and 0 * 0^-1 without a branch, which a column could not take.
        value = np.power(a, b)
        by_exponent = 0.0 if code == FIXED_POWER else value * np.log(a + (a == 0))
        return value, b * np.power(a, b - (b != 0)), by_exponent
    if code < MIN:
        value, slope = unary_function(code, a)
        return value, slope, 0.0
    if code <= MAX:
        # The derivative goes to the argument that is chosen, and half to each at a tie.
        share = 0.5 + 0.5 * np.sign(a - b if code == MAX else b - a)
        return np.maximum(a, b) if code == MAX else np.minimum(a, b), share, 1 - share
    if code == MASK:
        is_kept = np.abs(np.sign(b))  # NaN for NaN
        return masked(a, b) * is_kept, is_kept, 0.0
    if code == FADDEEVA:
        w, derivative = faddeeva(a + 1j * b)
        return w.real, derivative.real, -derivative.imag
    length = np.hypot(a, b)
    safe = length + (length == 0)  # makes the derivatives 0 at the origin
    if code == HYPOT:
        return length, a / safe, b / safe
    return np.arctan2(a, b), b / safe / safe, -a / safe / safe


# fmt: off
def unary_function(code: int, a: Any) -> tuple[Any, Any]:
    """The value and the derivative."""
    if code == EXP:
        value = np.exp(a)
        return value, value
    if code == LOG: return np.log(a), 1 / a
    if code == SQRT: return np.sqrt(a), 0.5 / np.sqrt(a)
    if code == ABS: return np.abs(a), np.sign(a)
    if code == SIN: return np.sin(a), np.cos(a)
    if code == COS: return np.cos(a), -np.sin(a)
    if code == TAN: return np.tan(a), 1 / np.cos(a) ** 2
    if code == ASIN: return np.arcsin(a), 1 / np.sqrt(1 - a * a)
    if code == ACOS: return np.arccos(a), -1 / np.sqrt(1 - a * a)
    if code == ATAN: return np.arctan(a), 1 / (1 + a * a)
    if code == SINH: return np.sinh(a), np.cosh(a)
    if code == COSH: return np.cosh(a), np.sinh(a)
    if code == TANH: return np.tanh(a), 1 / np.cosh(a) ** 2
    if code == ASINH: return np.arcsinh(a), 1 / np.hypot(a, 1.0)
    if code == ACOSH: return np.arccosh(a), 1 / np.sqrt(a * a - 1)
    if code == ATANH: return np.arctanh(a), 1 / (1 - a * a)
    if code == EXPM1: return np.expm1(a), np.exp(a)
    if code == LOG1P: return np.log1p(a), 1 / (1 + a)
    if code == LOG2: return np.log2(a), 1 / (a * math.log(2))
    if code == LOG10: return np.log10(a), 1 / (a * math.log(10))
    if code == CBRT: return np.cbrt(a), 1 / (3 * np.cbrt(a) ** 2)
    if code == SIGN: return np.sign(a), 0.0
    if code == FLOOR: return np.floor(a), 0.0
    if code == CEIL: return np.ceil(a), 0.0
    if code == SIGMOID: return 1 / (1 + np.exp(-a)), 0.25 / np.cosh(a / 2) ** 2
    if code == SOFTPLUS: return np.logaddexp(0.0, a), 1 / (1 + np.exp(-a))
    if code == LGAMMA: return log_gamma(a)
    bell = np.exp(-a * a) * (2 / math.sqrt(math.pi))
    return (erf(a), bell) if code == ERF else (erfc(a), -bell)
# fmt: on
