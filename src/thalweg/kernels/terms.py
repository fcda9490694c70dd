"""The losses inside kernels: one row's terms, for one output or for one per class."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from thalweg.kernels.compiler import OPTIONS, inner, kernel
from thalweg.kernels.losses import LOSSES, Terms
from thalweg.kernels.storage import offset_of, weight_of


class LossCode(NamedTuple):
    """A loss as kernels take it. Choosing by number costs one branch a row, and compiles nothing more."""

    number: int
    shape: float
    blur: float

    @classmethod
    def of(cls, name: str, shape: float, blur: float = 0.0) -> "LossCode":
        return cls(list(LOSSES).index(name), float(shape), float(blur))


def _from(number: int) -> Any:
    """A function that runs loss `number` if that is the one asked for, and else tries the next."""
    functions = [loss.terms for loss in LOSSES.values()]
    this = inner(functions[number])
    if number == len(functions) - 1:
        return inner(lambda asked, y, z, shape, blur: this(y, z, shape, blur))
    rest = _from(number + 1)

    def choose(asked: int, y: float, z: float, shape: float, blur: float) -> Terms:
        return this(y, z, shape, blur) if asked == number else rest(asked, y, z, shape, blur)

    choose.__qualname__ += str(number)
    return inner(choose)


_terms = _from(0)
_LOGISTIC = list(LOSSES).index("logistic")
WIDER = 1.001


@inner
def terms(loss: Any, y: float, z: float) -> Terms:
    return _terms(loss.number, y, z, loss.shape, loss.blur)


@register_jitable(**OPTIONS)
def other_blurs(loss: Any, y: float, z: float) -> tuple[float, float]:
    """The value with no blur, and with a little more. Between them they bound what the blur hides."""
    sharp = _terms(loss.number, y, z, loss.shape, 0.0)[0]
    return sharp, _terms(loss.number, y, z, loss.shape, loss.blur * WIDER)[0]


@register_jitable(**OPTIONS)
def row_terms(loss: Any, y: float, z: Any, curvature: Any) -> float:
    """A row's loss. `z` has one prediction per output and is overwritten with the slopes."""
    if z.size > 1 and loss.number == _LOGISTIC:
        return _softmax(int(y), z, curvature)
    total = 0.0
    for k in range(z.size):  # each class against the rest
        value, z[k], curvature[k] = terms(loss, y if z.size == 1 else 1.0 * (y == k), z[k])
        total += value
    return total


@inner
def _softmax(label: int, z: Any, probability: Any) -> float:
    """Softmax's curvature is diag(p) − ppᵀ, so the probabilities are what it reports."""
    top = z[0]
    for k in range(z.size):
        top = max(top, z[k])
    lead = top - z[label]
    for k in range(z.size):
        probability[k] = math.exp(z[k] - top)
    own, probability[label] = probability[label], 0.0
    others = 0.0  # summed apart, so that a loss near 0 keeps its digits
    for k in range(z.size):
        others += probability[k]
    probability[label] = own
    share = 1 / (own + others)
    for k in range(z.size):
        z[k] = probability[k] = probability[k] * share
    z[label] = -others * share
    return math.log1p(others) if lead == 0 else lead + math.log(own + others)


@kernel
def block_terms(block: Any, loss: Any, z: Any, curvature: Any) -> tuple[float, float, float]:
    """Weighted sums of the loss, as blurred, sharp and wider. `z` becomes the weighted slopes."""
    total = sharp = wider = 0.0
    for i in range(np.uint64(z.shape[0])):
        weight, y = weight_of(block, i), block.target[i]
        for k in range(z.shape[1]):
            z[i, k] = z[i, k] + offset_of(block, i) if weight else 0.0
            if loss.blur:
                values = other_blurs(loss, y if z.shape[1] == 1 else 1.0 * (y == k), z[i, k])
                sharp += weight * values[0]
                wider += weight * values[1]
        value = row_terms(loss, y, z[i], curvature[i])
        total += weight * value if weight else 0.0
        for k in range(z.shape[1]):
            z[i, k] *= weight
    return total, sharp, wider


@kernel
def add_losses(block: Any, loss: Any, z: Any, scratch: Any, totals: Any) -> None:
    """The weighted loss of several models at once. `z` is rows by models by outputs, and is spent."""
    for i in range(np.uint64(z.shape[0])):
        weight, y, offset = weight_of(block, i), block.target[i], offset_of(block, i)
        for model in range(np.uint64(z.shape[1] if weight else 0)):
            if z.shape[2] == 1:
                totals[model] += weight * terms(loss, y, z[i, model, 0] + offset)[0]
            else:
                for k in range(z.shape[2]):
                    z[i, model, k] += offset
                totals[model] += weight * row_terms(loss, y, z[i, model], scratch)
