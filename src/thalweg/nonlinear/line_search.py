"""A line search for the weak Wolfe conditions, along a path that is projected onto the bounds.

With φ(t) = f(P(x + t·d)), where P clips to the bounds, a step length t is accepted when

    φ(t) ≤ φ(0) + c₁·t·φ′(0)      sufficient decrease (Armijo's condition)
    φ′(t) ≥ c₂·φ′(0)              the curvature condition

The search extrapolates until it brackets such a length, and then interpolates (Nocedal and Wright,
section 3.5).
"""

import math
from typing import NamedTuple

import numpy as np

from thalweg.nonlinear.box import Box
from thalweg.nonlinear.oracle import Evaluation, Oracle

SUFFICIENT_DECREASE = 1e-4  # Armijo's c₁, at its usual value
MAX_TRIALS = 60  # ends a search that no other test ends, as on a function that is all noise

# Hager and Zhang's (2005) approximate Wolfe condition, φ′(t) ≤ (2δ - 1)·φ′(0), replaces Armijo's where the
# predicted decrease is too small to be seen in the values.
APPROXIMATE_WOLFE = -0.8  # 2δ - 1, for their δ = 0.1
VISIBLE_DECREASE = 100  # times the noise: a larger predicted decrease must show in the values

MIN_EXTRAPOLATION = 2.0  # a step that is too short is at least doubled
EXTRAPOLATION_GROWTH = 4.0  # it grows at most 4, 16, 64... times, so that few trials find an endless slope

# Positions of the next trial, as shares of the bracket.
MIN_SHARE, MAX_SHARE = 0.1, 0.7  # away from both ends, so that the bracket shrinks steadily
FALLBACK_SHARE = 0.3  # where no parabola has a minimum, as when f is undefined at the far end
STEEP_SHARE = 1e-3  # a parabola's minimum below this means that the first step was far too long
MIN_STEEP_SHARE = 1e-4  # the most that one trial then shortens the step
MAX_BREAKPOINT_SHARE = 0.999  # a breakpoint nearer to the far end would only repeat that trial
MIN_BRACKET = 1e-3  # of the step length: a narrower bracket has nothing left to gain

# Beyond either of these f is taken to have no minimum. Both leave room before anything overflows.
UNBOUNDED_GROWTH = 1e60  # times a variable's typical magnitude
UNBOUNDED_VALUE = -1e290


class Trial(NamedTuple):
    """A step length t, with φ(t) and φ′(t). The slope is NaN where it wasn't computed."""

    length: float
    f: float
    slope: float


class ReachedMinusInfinity(Exception):
    """The function is minus infinity at `x`."""

    def __init__(self, x: np.ndarray) -> None:
        super().__init__(x)
        self.x = x


def is_unbounded(box: Box, x: np.ndarray, f: float) -> bool:
    """Whether the value or the variables have gone so far that no minimum is to be expected."""
    return f < UNBOUNDED_VALUE or box.growth(x) > UNBOUNDED_GROWTH


def wolfe_search(oracle: Oracle, at: Evaluation, direction: np.ndarray, c2: float) -> Evaluation | None:
    """A point along `direction` that meets the Wolfe conditions, starting from the step length 1.

    A smaller `c2` asks for a more exact search. If no trial meets the curvature condition, the result is
    the last one with sufficient decrease, or None if nothing was lower.
    """
    box, noise = oracle.box, oracle.noise(at.f)
    start = Trial(0.0, at.f, _projected_slope(box, at, direction))
    if not start.slope < 0:
        return None
    low, high = start, None  # the bracket: a step that is too short, and one that is too long
    best, length, max_extrapolation = None, 1.0, EXTRAPOLATION_GROWTH
    for _ in range(MAX_TRIALS):
        x = box.clip(at.x + (direction if length == 1 else length * direction))
        f = oracle.value(x) if np.isfinite(x).all() else math.nan
        if f == -math.inf:
            raise ReachedMinusInfinity(x)
        predicted_change = min(0.0, at.g @ (x - at.x)) if box.bounded else length * start.slope
        decreases = f <= at.f + SUFFICIENT_DECREASE * predicted_change and f < low.f
        is_exact, trial = oracle.differences is None, Trial(length, f, math.nan)
        if decreases or (is_exact and math.isfinite(f)):
            point = Evaluation(x, f, oracle.gradient(x))
            trial = Trial(length, f, _projected_slope(box, point, direction))
        # Where rounding hides the decrease, as under a large constant, an exact slope can still be trusted.
        if is_exact and f <= at.f + noise and -predicted_change <= VISIBLE_DECREASE * noise:
            decreases = decreases or trial.slope <= APPROXIMATE_WOLFE * start.slope

        if decreases and math.isfinite(trial.slope):
            if trial.slope >= c2 * start.slope or is_unbounded(box, x, f):
                return point if (x != at.x).any() else None
            best, low = point, trial
        else:
            high = trial

        if high is None:
            length *= _extrapolation_factor(start, low, max_extrapolation)
            max_extrapolation *= EXTRAPOLATION_GROWTH
            continue
        min_length = oracle.min_relative_step() / box.relative_length(at.x, direction)
        if high.length - low.length < max(min_length, MIN_BRACKET * low.length):
            break
        length = _interpolate(low, high, box.next_breakpoint(at.x, direction))
    return best if best is not None and best.f < at.f else None


def _projected_slope(box: Box, at: Evaluation, direction: np.ndarray) -> float:
    """φ′ at a point of the path: ∇fᵀd over the variables that `direction` doesn't push against a bound."""
    return float(at.g @ (direction * box.free(at.x, -direction) if box.bounded else direction))


def _extrapolation_factor(start: Trial, low: Trial, largest: float) -> float:
    """How much to lengthen the step: to where the secant of φ′ crosses zero, within limits."""
    to_zero_slope = start.slope / (start.slope - low.slope) if low.slope > start.slope else math.inf
    return min(max(to_zero_slope, MIN_EXTRAPOLATION), largest)


def _interpolate(low: Trial, high: Trial, breakpoint_length: float) -> float:
    """Safeguarded interpolation: quadratic, or cubic where φ′(high) is known (Nocedal and Wright, 3.5).

    A breakpoint between that length and `high` is tried first, so that a variable lands on its bound.
    """
    width = high.length - low.length
    above_tangent = high.f - low.f - low.slope * width
    share = -low.slope * width / (2 * above_tangent) if above_tangent > 0 else FALLBACK_SHARE
    if (cubic := _cubic_minimum(low.slope * width, high.slope * width, above_tangent)) is not None:
        share = min(cubic, (cubic + share) / 2)  # the choice of Moré and Thuente (1994)
    # If f rises faster than any parabola, the parabola's minimum is a uselessly short step.
    is_steep = low.length == 0 and not share > STEEP_SHARE
    share = max(share**0.5, MIN_STEEP_SHARE) if is_steep else max(share, MIN_SHARE)
    length = low.length + min(share, MAX_SHARE) * width
    return breakpoint_length if length < breakpoint_length < high.length * MAX_BREAKPOINT_SHARE else length


def _cubic_minimum(first_slope: float, last_slope: float, above_tangent: float) -> float | None:
    """The minimum of the cubic on (0, 1) that has these slopes, and ends so far above its first tangent."""
    third = last_slope - first_slope - 2 * above_tangent  # its coefficients
    second = above_tangent - third
    discriminant = second * second - 3 * third * first_slope
    if not (above_tangent > 0 and 0 < discriminant < math.inf):
        return None
    divisor = second + math.sqrt(discriminant)
    return -first_slope / divisor if divisor > 0 else None
