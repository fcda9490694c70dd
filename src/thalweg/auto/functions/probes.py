"""Look along a direction, near and far, where the curvature can't say whether a point is a minimum."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.auto.functions.bowl import Bowl
from thalweg.auto.functions.line_search import FallsForEver
from thalweg.objectives.function import Function, Point

# As shares of each variable's span. The far ones lie closer together, so as not to step over a well.
NEIGHBOURHOOD = 1e-3
GLANCE = [1e-8, 1e-6, 1e-4, NEIGHBOURHOOD, 2.9e-3, 0.021, 0.13, 0.61, 3.7]
SURVEY = [*GLANCE[:5], *(0.0071 * 1.4 ** np.arange(36))]


class Side(NamedTuple):
    """What lies in one direction."""

    direction: np.ndarray
    stiff: Bowl | None
    lowest: tuple[float, np.ndarray] | None
    """A value that is clearly lower, and its place."""
    wall: float
    """How far it is to where the function is clearly higher, undefined or out of bounds."""
    undefined: bool
    degenerate: bool
    """Whether it rises more slowly than a parabola."""


def look(
    function: Function, at: Point, direction: np.ndarray, stiff: Bowl | None, distances: list[float]
) -> Side:
    """With `stiff`, follow the valley's floor by stepping back down its steep sides at each distance."""
    box, noise = function.box, function.noise(at.f)
    direction = direction / np.abs(direction / box.span(at.x)).max()
    lowest, wall, undefined, degenerate = None, math.inf, False, True
    x, drift, rise, before = at.x, 0.0 * at.x, 0.0, 1.0
    for distance in distances:
        straight = at.x + distance * direction
        x, previous = box.clip(straight + drift * (distance / before)), x
        if np.array_equal(x, previous):
            wall = min(wall, 0.0 if distance == distances[0] else before)
            break
        f = function.value(x)
        if stiff is not None and len(stiff.axes) and f > min(at.f + noise, (lowest or (math.inf,))[0]):
            x, f = _slide(function, x, f, stiff, at.f + noise / 2)
            drift = x - straight
        if f == -math.inf:
            raise FallsForEver(x)
        if f < (at.f - 3 * noise if lowest is None else lowest[0]):
            lowest, wall = (f, x), math.inf
        elif f <= at.f + 4 * noise:
            wall = math.inf if distance <= NEIGHBOURHOOD else wall
        elif wall == math.inf:
            wall, undefined = distance, math.isnan(f)
        if distance == NEIGHBOURHOOD:
            degenerate = not 0 < f - at.f < 300 * rise
        if distance >= NEIGHBOURHOOD and wall < math.inf:
            break
        rise, before = f - at.f, distance
    return Side(direction, stiff, lowest, wall, undefined, degenerate)


def _slide(function: Function, x: np.ndarray, f: float, stiff: Bowl, goal: float) -> tuple[np.ndarray, float]:
    """Go down in the stiff directions alone, until that stops paying."""
    length, slopes = 1.0, stiff.axes @ function.gradient(x) if math.isfinite(f) else None
    for _ in range(12):
        if slopes is None or not np.isfinite(slopes).all():
            break
        trial = function.box.clip(x - length * slopes @ stiff.axes)
        value = function.value(trial)
        if value < f:
            x, f, gain = trial, value, f - value
            if gain < 0.01 * abs(f - goal) or gain <= function.noise(f):
                break
            slopes, before = stiff.axes @ function.gradient(x), slopes
            length *= min(4.0, max(0.25, before @ before / (before @ (before - slopes))))
        elif length * (slopes @ slopes) < 0.01 * abs(f - goal) or length < 0.1:
            break
        else:
            length /= 4
    return x, f


def has_sharp_edge(function: Function, at: Point, side: Side) -> bool:
    """Whether flat ground ends all at once, as a hinge's does. A tail that has underflowed fades in."""
    box, level = function.box, at.f + 4 * function.noise(at.f)

    def value(distance: float) -> float:
        return function.value(box.clip(at.x + distance * side.direction))

    inside, outside = 0.0, side.wall
    while outside - inside > 1e-9 * side.wall:
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if value(middle) <= level else (inside, middle)
    return value(outside + 1e-4 * max(1.0, outside)) - at.f > 100 * (level - at.f)
