"""The line search of a linear model's Newton steps."""

from collections.abc import Callable

import numpy as np

from thalweg.glm.directions import Step
from thalweg.glm.objective import Iterate

SUFFICIENT_DECREASE = 1e-4  # Armijo's c₁
CURVATURE_CONDITION = 0.7  # Wolfe's c₂
VALUE_ROUNDING = 1e-11  # a smaller relative change in a sum over many rows may be rounding
CLOSED_BRACKET = 0.98  # the search ends once its ends are in this ratio
SHORTEST_BLIND_STEP = 1e-3  # where the whole gain is rounding, shorter steps would only chase noise
SMALLEST_GAIN = 1e-30  # relative: the square of the gradient's rounding
BACKTRACKING = 0.1, 0.5  # the usual safeguards on an interpolated step, as shares of the last
AFTER_OVERFLOW = 0.01  # the share to try where the value was not finite
BLOW_UP, AFTER_BLOW_UP = 1e6, 0.001  # a rise of this many predicted gains allows a cut to this share


def line_search(
    evaluate: Callable[[np.ndarray], Iterate], point: Iterate, step: Step, scale: float
) -> Iterate | None:
    """Backtrack from t = 1 until Armijo's condition holds: F(θ + t·d) ≤ F(θ) + c₁·t·∇Fᵀd.

    See Nocedal and Wright, section 3.5. A shortened step must also meet Wolfe's curvature condition,
    ∇F(θ + t·d)ᵀd > c₂·∇Fᵀd, or its bracket is bisected. Where rounding hides the change in F, the slope
    decides, as in the approximate Wolfe conditions of Hager and Zhang (2005). `scale` is the size of F
    without outliers. Returns None if no step is lower.
    """
    l1_slope = 0.0 if step.exact else step.slope - float(np.vdot(point.gradient, step.direction))
    shortest = SHORTEST_BLIND_STEP if -step.slope < VALUE_ROUNDING * scale else 0.0
    found, length, too_short, too_long = None, 1.0, 0.0, 1.0
    while SMALLEST_GAIN * scale < -length * step.slope < np.inf:
        new = evaluate(point.theta + (step.direction if length == 1 else length * step.direction))
        rise, slope = new.value - point.value, float(np.vdot(new.gradient, step.direction)) + l1_slope
        blind = abs(rise) <= VALUE_ROUNDING * abs(point.value)
        lower = slope <= -step.slope / 2 if blind else rise <= SUFFICIENT_DECREASE * length * step.slope
        if abs(slope) < np.inf and lower and (found is None or new.value <= found.value):
            found, too_short = new, length
            if slope > CURVATURE_CONDITION * step.slope or blind:
                break
        else:
            too_long = length
        if too_short > CLOSED_BRACKET * too_long or (blind and length < shortest):
            break
        if found is None:
            length *= _backtracking_factor(length * step.slope, rise, length * slope)
        else:
            length = (too_short * too_long) ** 0.5
    return found


def _backtracking_factor(slope: float, rise: float, far_slope: float) -> float:
    """The share of a rejected step to try next: the lesser of a secant and a quadratic interpolation."""
    if not np.isfinite(rise + far_slope):
        return AFTER_OVERFLOW
    least, most = BACKTRACKING
    by_slopes = slope / (slope - far_slope) if far_slope > 0 else most
    by_values = slope / (2 * (slope - rise)) if rise > slope else most
    return min(max(min(by_slopes, by_values), least if rise > -BLOW_UP * slope else AFTER_BLOW_UP), most)
