"""Finite differences that respect each variable's scale, its bounds, and the noise in the function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.nonlinear.box import Box

EPSILON = float(np.finfo(float).eps)
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
MIN_SIGNAL_TO_NOISE = 300.0  # a second difference is trusted from this many times the noise
AMPLE_SIGNAL_TO_NOISE = 100 * MIN_SIGNAL_TO_NOISE  # from here on a shorter step would do
MIN_FORWARD_SIGNAL = 30  # times the noise: a smaller forward difference is taken again, centrally
MAX_STEP = 0.1  # of a variable's magnitude: a longer difference is no longer local
MAX_STEP_GROWTH = 100.0  # in one round, so that the function isn't called needlessly far away
MAX_GROWTH_ROUNDS = 12  # enough for 24 orders of magnitude
MAX_EXCESS = 1e12  # times the value: under a larger second difference, the slope has few digits left
CHECK_DIVISOR = 8  # a derivative is checked against one whose step is this many times shorter
CHECK_TOLERANCE = 1e-4  # of the second difference, by which the two may disagree over the step
MIN_CHECKED_STEP = 1e-7  # of the usual step: about where rounding of the variable itself takes over
Evaluator = Callable[[np.ndarray], Any]  # it returns a number, or a vector of residuals


def magnitude(value: Any) -> float:
    """The absolute value of a number, or the length of a vector of residuals."""
    return abs(value) if isinstance(value, float) else float(np.sqrt(value @ value))


class FiniteDifferences:
    """Derivatives from values alone (Nocedal and Wright, section 8.1), in three stages of rising cost.

    Forward differences, (f(x + h) - f(x)) / h with h = √ε·scale, serve the descent. The optimality test
    switches to `central` ones, with h = ∛ε·scale. If it still can't decide, their steps are also `checked`.
    """

    def __init__(self, function: Evaluator, box: Box) -> None:
        self.function, self.box = function, box
        self.central = self.checked = False
        self.steps = np.zeros(len(box.start))
        """Each variable's latest central step."""
        self._noise_steps = np.zeros(len(box.start))  # the steps that the noise called for
        self._changes: dict[tuple[int, float], Any] = {}
        self._central_at: np.ndarray | None = None

    def derivatives(self, x: np.ndarray, value: Any, noise: float, precision: float) -> np.ndarray:
        """The derivative by each variable. `precision` is that of the arithmetic."""
        size = self.box.step_scale(x)
        short = self.box.inward(x, np.sqrt(precision) * size)
        self._changes, self._central_at = {}, x if self.central else None
        derivatives = []
        for index in range(len(x)):
            if short[index] == 0:
                derivatives.append(0.0 * value)
                continue
            if not self.central and not self._noise_steps[index]:
                step, change = self._change(x, value, index, short[index])
                if magnitude(change) > MIN_FORWARD_SIGNAL * noise and np.isfinite(magnitude(change)):
                    derivatives.append(change / step)
                    continue
            derivatives.append(self._central(x, value, index, np.cbrt(precision) * size[index], noise))
        return np.array(derivatives)

    def _change(self, x: np.ndarray, value: Any, index: int, step: float) -> tuple[float, Any]:
        """The step as rounding and the bounds leave it, and the change in the function."""
        moved = x.copy()
        moved[index] = min(max(x[index] + step, self.box.lower[index]), self.box.upper[index])
        key = (index, moved[index] - x[index])
        if key not in self._changes:
            self._changes[key] = self.function(moved) - value
        return key[1], self._changes[key]

    def _parabola(self, x: np.ndarray, value: Any, index: int, step: float) -> tuple[Any, Any, float]:
        """The slope, the second difference and the step taken, from a parabola through three points.

        The points lie on both sides of `x`, or on one side where a bound or the domain's edge is in the way.
        """
        above, below = self.box.upper[index] - x[index], x[index] - self.box.lower[index]
        step = min(step, max(above, below) / 2)
        for first, second in ((step, -step), (step, 2 * step), (-step, -2 * step)):
            if max(first, second) <= above and -min(first, second) <= below:
                (a, rise_a), (b, rise_b) = (self._change(x, value, index, each) for each in (first, second))
                curvature = (rise_a / a - rise_b / b) / (a - b)
                if np.isfinite(magnitude(curvature)):
                    return rise_a / a - curvature * a, 2 * curvature * step * step, a
        return np.nan * value, np.nan * value, step

    def _central(self, x: np.ndarray, value: Any, index: int, usual: float, noise: float) -> Any:
        """One variable's derivative by a central difference, with a step that suits the noise.

        The step grows from the `usual` one until the second difference stands clear of the noise (after
        Gill, Murray, Saunders and Wright, 1983). Once `checked`, it then shrinks until two steps agree.
        """
        longest = MAX_STEP * max(abs(x[index]), self.box.typical[index], 1.0)
        usual = self._shorten_near_zero(x, value, index, usual)
        step = max(usual, self._noise_steps[index])
        enough, ample = MIN_SIGNAL_TO_NOISE * noise, AMPLE_SIGNAL_TO_NOISE * noise
        for _ in range(MAX_GROWTH_ROUNDS):
            slope, second_difference, taken = self._parabola(x, value, index, step)
            signal = max(magnitude(second_difference), magnitude(slope) * step / MIN_SIGNAL_TO_NOISE)
            if not signal <= enough or step >= longest:
                break
            # A second difference grows with the step's square. The factor 2 aims past the threshold.
            growth = min(MAX_STEP_GROWTH, 2 * np.sqrt(enough / signal)) if signal else MAX_STEP_GROWTH
            step = min(longest, step * growth)
        if step <= usual:
            self._noise_steps[index] = 0.0
        else:
            self._noise_steps[index] = step / 4 if signal > ample else step
        while self.checked and step > MIN_CHECKED_STEP * usual and not magnitude(second_difference) < ample:
            # A step that is too long for the function's features shows in a slope that depends on it.
            finer = self._parabola(x, value, index, step / CHECK_DIVISOR)
            allowed = CHECK_TOLERANCE * magnitude(second_difference) + 2 * CHECK_DIVISOR * noise
            agrees = magnitude(finer[0] - slope) * step <= allowed
            slope, second_difference, taken = finer
            step = step / CHECK_DIVISOR
            if agrees:
                break
        self.steps[index] = taken
        return slope

    def _shorten_near_zero(self, x: np.ndarray, value: Any, index: int, step: float) -> float:
        """`step`, or less if it reaches across zero and f is far higher at its ends.

        Near zero a variable's scale is only a guess. Rounding in such values would hide a minimum at 1e-30.
        """
        size = magnitude(value)
        if not abs(x[index]) < step or not (size or x[index]):
            return step
        second_difference = magnitude(self._parabola(x, value, index, step)[1])
        if not MAX_EXCESS * size < second_difference < np.inf:
            return step
        return max(step * np.sqrt(size / second_difference), np.cbrt(EPSILON) * abs(x[index]))

    def reach(self) -> np.ndarray:
        """How far the latest central differences moved each variable."""
        return np.abs(self.steps)

    def errors(self, directions: np.ndarray, noise: float) -> np.ndarray:
        """The error that `noise` causes in the latest central slope along each row of `directions`."""
        return np.abs(directions) @ np.divide(
            noise, np.abs(self.steps), np.zeros(len(self.steps)), where=self.steps != 0
        )

    def hessian(self, x: np.ndarray, value: Any, free: np.ndarray, weigh: Evaluator = float) -> np.ndarray:
        """The Hessian of `weigh(function)` in the free variables, after central `derivatives` at this `x`."""
        chosen, steps = np.flatnonzero(free).tolist(), self.steps
        hessian = np.empty((len(chosen), len(chosen)))
        rises = [weigh(self._change(x, value, index, steps[index])[1]) for index in chosen]
        for row, index in enumerate(chosen):
            hessian[row, row] = (
                weigh(self._parabola(x, value, index, abs(steps[index]))[1]) / steps[index] ** 2
            )
            for column, other in enumerate(chosen[:row]):
                moved = x.copy()
                moved[[index, other]] += steps[[index, other]]
                mixed = weigh(self.function(self.box.clip(moved)) - value) - rises[row] - rises[column]
                hessian[row, column] = hessian[column, row] = mixed / (steps[index] * steps[other])
        return hessian

    def are_central_at(self, x: np.ndarray) -> bool:
        """Whether the latest derivatives were central ones at this very `x`."""
        return self._central_at is x

    def start_checking_steps(self) -> None:
        self.central = self.checked = True
        self._central_at = None


class AlignedDifferences(FiniteDifferences):
    """Central differences along the rows of `axes`, which span the variables that aren't fixed.

    In a narrow valley that lies across the coordinates, a step in any one variable must be short. Along the
    Hessian's own axes each step can suit its own curvature (as in Brent's PRAXIS, 1973). The inherited
    methods work on coordinates z that are 1 at the point, so that each axis has the scale 1.
    """

    def __init__(self, function: Evaluator, box: Box, axes: np.ndarray) -> None:
        ones = np.ones(len(axes))
        super().__init__(self._along_axes, Box(ones, -np.inf * ones, np.inf * ones, None))
        self.start_checking_steps()
        self._of_x, self._x_box, self._origin, self._axes = function, box, box.start, axes
        unit = np.abs(axes).max(axis=0) + ~axes.any(axis=0)
        self._inverse = np.linalg.pinv(axes / unit) / unit[:, None]  # ∂z/∂x, transposed

    def _along_axes(self, z: np.ndarray) -> float:
        x = self._origin + (z - 1) @ self._axes
        return self._of_x(x) if (self._x_box.clip(x) == x).all() else np.nan

    def derivatives(self, x: np.ndarray, value: Any, noise: float, precision: float) -> np.ndarray:
        self._origin = x
        slopes = super().derivatives(self.box.start, value, noise, precision)
        self._central_at = x
        return self._inverse @ slopes

    def reach(self) -> np.ndarray:
        return np.abs(self.steps[:, None] * self._axes).max(axis=0)

    def errors(self, directions: np.ndarray, noise: float) -> np.ndarray:
        return super().errors(directions @ self._inverse, noise)

    def hessian(self, x: np.ndarray, value: Any, free: np.ndarray, weigh: Evaluator = float) -> np.ndarray:
        used = np.count_nonzero(self._axes[:, free], axis=1) > 0
        inverse = self._inverse[np.ix_(free, used)]
        return inverse @ super().hessian(self.box.start, value, used, weigh) @ inverse.T
