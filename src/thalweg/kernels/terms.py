"""The losses inside kernels: one row's terms, for one output or for one per class."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from thalweg.kernels import elementary  # noqa: F401 (compiles exp and log)
from thalweg.kernels.compiler import called, inner, kernel
from thalweg.kernels.losses import LOG1P_SERIES_LIMIT, LOSSES, Terms, exp, log
from thalweg.kernels.storage import offset_of, weight_of


class LossCode(NamedTuple):
    """A loss as kernels take it. Choosing by number costs one branch a row, and compiles nothing more."""

    number: int
    parameter: float
    smoothing: float

    @classmethod
    def of(cls, name: str, parameter: float, smoothing: float = 0.0) -> "LossCode":
        return cls(list(LOSSES).index(name), float(parameter), float(smoothing))


def _chosen_among(functions: list[Any]) -> Any:
    """A compiled switch: `choose(number, ...)` calls `functions[number](...)`."""
    this = inner(functions[0])
    if len(functions) == 1:
        return inner(lambda number, a, b, c, d: this(a, b, c, d))
    rest = _chosen_among(functions[1:])

    def choose(number: int, a: Any, b: Any, c: Any, d: Any) -> Any:
        return this(a, b, c, d) if number == 0 else rest(number - 1, a, b, c, d)

    choose.__qualname__ += functions[0].__qualname__
    return inner(choose)


def _over_rows(function: Any) -> Any:
    """A loop of its own for each loss, since only a loop without choices runs on many rows at once."""

    def loop(y: Any, terms: Any, parameter: float, smoothing: float) -> None:
        for i in range(np.uint64(y.size)):
            terms[1, i], terms[2, i], terms[3, i] = function(y[i], terms[0, i], parameter, smoothing)

    loop.__qualname__ += function.__name__
    return loop


_terms = _chosen_among([loss.terms for loss in LOSSES.values()])
_loops = _chosen_among([_over_rows(loss.terms) for loss in LOSSES.values()])
(_SOFTMAX,) = (number for number, loss in enumerate(LOSSES.values()) if loss.link == "logit")
SMOOTHING_NUDGE = 1.001  # a factor on the smoothing, for the loss's derivative in it by a forward difference


@inner
def terms(loss: Any, y: float, z: float) -> Terms:
    return _terms(loss.number, y, z, loss.parameter, loss.smoothing)


@called
def run_terms(loss: Any, y: Any, weight: Any, terms: Any, sums: Any) -> None:
    """For a run of rows with one output: from z in `terms[0]`, fill in value, slope and curvature.

    `sums[0]` gains the weighted loss. Under smoothing, `sums[1]` gains the unsmoothed loss and `sums[2]`
    the `smoothing_gap`, for which `terms[4:]` is scratch. That is taken row by row, where one huge loss
    can't swamp it.
    """
    for which in range(2 if loss.smoothing else 0, -1, -1):
        _loops(loss.number, y, terms, loss.parameter, loss.smoothing * (1.0, 0.0, SMOOTHING_NUDGE)[which])
        if which:
            for i in range(np.uint64(y.size)):
                terms[3 + which, i] = terms[1, i]
        if which < 2:
            sums[which] += _weighted_sum(weight, terms[1, : y.size])
    if loss.smoothing:
        for i in range(np.uint64(y.size)):
            terms[4, i] = smoothing_gap(terms[1, i], terms[4, i], terms[5, i])
        sums[2] += _weighted_sum(weight, terms[4, : y.size])


@register_jitable(error_model="numpy", fastmath=False, _nrt=False)  # `fastmath` would regroup the differences
def smoothing_gap(smoothed: Any, unsmoothed: Any, nudged: Any) -> Any:
    """ℓ − ℓ_μ + μ·∂ℓ_μ/∂μ: how far the loss lies above the line below it that has the smoothed slope."""
    return (unsmoothed - smoothed) + (nudged - smoothed) / (SMOOTHING_NUDGE - 1)


@inner
def _weighted_sum(weight: Any, values: Any) -> float:
    total = 0.0
    for i in range(np.uint64(values.size)):
        total += weight[i] * values[i] if weight.size else values[i]
    return total


@called
def row_terms(loss: Any, y: float, z: Any, curvature: Any) -> float:
    """A row's loss. `z` has one prediction per output and is overwritten with the slopes."""
    if z.size > 1 and loss.number == _SOFTMAX:
        return _softmax(int(y), z, curvature)
    total = 0.0
    for k in range(z.size):  # each class against the rest
        value, z[k], curvature[k] = terms(loss, y if z.size == 1 else 1.0 * (y == k), z[k])
        total += value
    return total


@inner
def _softmax(label: int, z: Any, probability: Any) -> float:
    """The cross-entropy log Σ exp(z) − z[label]. Its Hessian is diag(p) − ppᵀ, so it reports p."""
    _below_top(z, probability)
    for k in range(np.uint64(z.size)):
        probability[k] = exp(probability[k])
    return _normalise(label, z, probability)


@inner
def _below_top(z: Any, copy: Any) -> None:
    """Subtract the largest prediction from all, so that no exponential overflows."""
    top = z[0]
    for k in range(np.uint64(z.size)):
        top = max(top, z[k])
    for k in range(np.uint64(z.size)):
        z[k] = copy[k] = z[k] - top


@inner
def _normalise(label: int, z: Any, probability: Any) -> float:
    """Turn the exponentials of `z` into probabilities and `z` into the slopes, and return the loss."""
    lead = -z[label]
    own = probability[label]
    others = 0.0  # summed apart, so that a loss near 0 keeps its digits
    for k in range(np.uint64(z.size)):
        others += 0.0 if k == np.uint64(label) else probability[k]
    share = 1 / (own + others)
    for k in range(np.uint64(z.size)):
        z[k] = probability[k] = probability[k] * share
    z[label] = -others * share
    if others < LOG1P_SERIES_LIMIT:
        return others * (1 - others * (1 / 2 - others / 3))
    return lead + log(own + others)


@inner
def _softmax_of_rows(block: Any, z: Any, model: Any, probability: Any) -> float:
    """`_softmax` in stages, so that the exponentials of all the rows are one long loop. Offsets cancel."""
    count, total = np.uint64(z.shape[0]), 0.0
    for i in range(count):
        if not weight_of(block, i):
            for k in range(np.uint64(z.shape[2])):
                z[i, model, k] = 0.0
        _below_top(z[i, model], probability[i])
    for k in range(np.uint64(probability.size)):
        probability.flat[k] = exp(probability.flat[k])
    for i in range(count):
        total += weight_of(block, i) * _normalise(int(block.target[i]), z[i, model], probability[i])
        for k in range(np.uint64(z.shape[2] if block.weight.size else 0)):
            z[i, model, k] *= block.weight[i]
    return total


@kernel
def add_terms(block: Any, loss: Any, z: Any, curvature: Any, totals: Any) -> None:
    """Add each model's weighted loss. `z` is rows by models by outputs, and becomes the weighted slopes."""
    if z.shape[2] > 1 and loss.number == _SOFTMAX:
        for model in range(np.uint64(z.shape[1])):
            totals[model] += _softmax_of_rows(block, z, model, curvature)
        return
    for i in range(np.uint64(z.shape[0])):
        weight, y, offset = weight_of(block, i), block.target[i], offset_of(block, i)
        for model in range(np.uint64(z.shape[1])):
            if z.shape[2] == 1:
                value, slope, curvature[i, 0] = terms(loss, y, z[i, model, 0] + offset if weight else 0.0)
                z[i, model, 0] = weight * slope
            else:
                for k in range(np.uint64(z.shape[2])):
                    z[i, model, k] = z[i, model, k] + offset if weight else 0.0
                value = row_terms(loss, y, z[i, model], curvature[i])
                for k in range(np.uint64(z.shape[2])):
                    z[i, model, k] *= weight
            totals[model] += weight * value if weight else 0.0
