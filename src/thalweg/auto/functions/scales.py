"""Each variable's scale, so that the first steps don't depend on its unit."""

import numpy as np

from thalweg.auto.functions.quasi_newton import MOST_DENSE
from thalweg.objectives.function import Function, Point


def find_scales(function: Function, at: Point) -> tuple[Point, np.ndarray]:
    """A start gives a scale, unless it is zero. The point is returned with a gradient that suits them."""
    box = function.box
    zeros = np.flatnonzero((at.x == 0) & (box.lower < box.upper))
    for _ in range(3 if len(zeros) > 0 and len(at.x) <= MOST_DENSE else 0):
        typical, change = box.typical.copy(), np.abs(at.g * at.x).max()
        for index in zeros:
            typical[index] = _measure(function, at, index, change)
        rescaled = np.abs(np.log10(typical / box.typical)).max() > 3
        box.rescale(typical)
        if function.differences is None or not rescaled:
            break
        at = function.point(at.x)
    # Starts that differ by chance, as random ones do, would only distort the valley. Where they differ
    # because of units, the gradient differs the other way.
    telling = at.g != 0
    slopes, sizes = np.log(np.abs(at.g[telling])), np.log(box.typical)
    spread = np.ptp(sizes) > np.log(100 * len(sizes))
    if (spread and len(sizes) <= MOST_DENSE) or (
        telling.any() and np.var(slopes + sizes[telling]) < 0.5 * np.var(slopes)
    ):
        return at, box.typical
    return at, np.full(len(sizes), np.exp(sizes.mean()))


def _measure(function: Function, at: Point, index: int, change: float) -> float:
    """The distance over which the curvature outweighs the slope, and changes f by as much as `change`."""
    box, slope, length = function.box, at.g[index], function.box.typical[index]
    short, long = 0.0, np.inf
    for _ in range(8):
        step = box.inward(at.x, np.eye(1, len(at.x), index)[0] * np.copysign(length / 2, -slope))
        linear = slope * step[index]
        bend = abs(function.value(at.x + step) - at.f - linear)
        noise = 10 * function.noise(at.f)
        if bend <= noise:
            ratio = 1.0 if abs(linear) > 1e6 * noise or not slope else 1e3
        else:
            ratio = max(abs(linear) / bend, np.sqrt(change / bend)) if np.isfinite(bend) else 1e-2
        if not ratio or 1 / 30 < ratio < 30 or (ratio > 1 and abs(step[index]) < length / 2):
            return length
        short, long = (length, long) if ratio > 1 else (short, length)
        length *= np.clip(ratio, 1e-6, 1e6)
        if not short < length < long or long < 1000 * short:
            length = np.sqrt(short * long)
        if long < 100 * short:
            break
    return length
