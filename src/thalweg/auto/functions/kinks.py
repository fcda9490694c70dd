"""At a kink, as of abs or max, a point is a minimum if the gradients round it can cancel."""

import numpy as np

from thalweg.objectives.function import Function, Point


def order_of_rise(function: Function, at: Point) -> float:
    """The power of the distance at which the function rises from `at`: 2 if smooth, 1 at a kink, 0 at a jump."""
    box, noise = function.box, function.noise(at.f)
    direction = box.span(at.x) * np.cos(2.0 + 3 * np.arange(len(at.x)))

    def bend(distance: float) -> float:
        step = distance * direction
        # Next to a bound the three points are shifted inside. They still straddle a kink near `at`.
        middle = at.x + (box.clip(at.x + step) + box.clip(at.x - step) - 2 * at.x)
        left, centre, right = (function.value(box.clip(middle + side * step)) for side in (-1, 0, 1))
        return abs(left - 2 * centre + right)

    for distance in (1e-7, 1e-6, 1e-5, 1e-4):
        if (near := bend(distance)) > 100 * noise:
            return float(np.log(bend(8 * distance) / near) / np.log(8))
    return 2.0


def cross_kink(function: Function, at: Point, tol: float) -> np.ndarray | bool:
    """A lower point; or else whether the gradients within a negligible distance surround zero."""
    box, noise, span = function.box, function.noise(at.f), function.box.span(at.x)
    jitter = np.random.default_rng(0)
    radius = max(tol / 10, 1e-9)
    if function.differences is not None:
        radius = min(1e-4, max(radius, 1e6 * noise / max(np.abs(at.g * span).max(), 1e-300)))
    outward = (
        (at.x >= box.upper - radius * span).astype(float),
        (at.x <= box.lower + radius * span).astype(float),
    )
    walls = [
        sign * np.eye(1, len(span), index)[0]
        for sign, side in zip((1, -1), outward, strict=True)
        for index in np.flatnonzero(side)
    ]
    gradients, step = [], np.zeros(len(span))
    for _ in range(min(20 + 6 * len(span), 400, (1 << 24) // len(span) - len(walls))):
        sample = box.clip(at.x + step + radius * span * jitter.uniform(-0.1, 0.1, len(span)))
        gradients.append(_gradient(function, sample, radius * span / 1000))
        if not np.isfinite(gradients[-1]).all():
            return False
        unit = np.abs(gradients).max(axis=0)
        unit[unit == 0] = 1.0
        shortest = _shortest_mixture(np.array(gradients) / unit, walls)
        if np.abs(shortest).max() <= (1e-9 if function.differences is None else 1e-4):
            return True
        step = -shortest / unit
        step *= radius / np.abs(step / span).max()
        lowest, reach = (at.f - 3 * noise, at.x), 1.0
        while reach < 1e9 and (f := function.value(x := box.clip(at.x + reach * step))) < lowest[0]:
            lowest, reach = (f, x), reach * 3
        if reach > 1:
            return lowest[1]
    return False


def _gradient(function: Function, x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Differences must be much shorter than the distance to the kink, or they blend its two sides."""
    if function.differences is None:
        return function.gradient(x)
    value, steps = function.value(x), function.box.inward(x, steps)
    moved = (function.box.clip(x + steps * np.eye(1, len(x), index)[0]) for index in range(len(x)))
    return np.array([(function.value(each) - value) / ((each - x).sum() or 1.0) for each in moved])


def _shortest_mixture(gradients: np.ndarray, walls: list[np.ndarray]) -> np.ndarray:
    """The shortest weighted mean of the gradients, with any push from the bounds added."""
    from scipy.optimize import nnls

    columns = np.vstack([gradients, *walls]).T
    counted = np.arange(columns.shape[1]) < len(gradients)
    weights = nnls(
        np.vstack([columns, counted]), np.eye(1, len(columns) + 1, len(columns))[0], maxiter=10_000
    )[0]
    return columns @ weights / (weights @ counted)
