"""Functions that are rough: smooth from close by, but with many small jumps and ripples further off.

An adaptive solver inside f makes it so, wherever it changes its steps. Differences then show the slope of a
ripple, and a descent either ends in one or creeps along a jump. So jumps are searched for, their height is
taken as the noise, and Newton's method goes on with differences that are long enough to pass over them
(implicit filtering: Kelley, 2011).
"""

import numpy as np

from thalweg.core.wording import functions as wording
from thalweg.nonlinear.box import generic_direction
from thalweg.nonlinear.narrow_valleys import NarrowValley
from thalweg.nonlinear.oracle import SIGNIFICANT_CHANGE, Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import QuadraticModel

REACH = 0.02  # of each variable's magnitude: how far to each side a line is searched
LINES = 3  # a line may pass between the jumps, so more are tried unless the first is smooth
MAX_EMPTY_LINES = 15  # after so many without a jump, f is taken to have none
INTERVALS = 7  # on a line: enough to fit a cubic and leave a remainder
SIGNAL = 12  # as in `narrow_valleys`, but less: such noise is so high that f would no longer be quadratic
MIN_GAIN = 0.5  # of that height: after a greater fall the jumps may be lower, and are measured again

# Heights of jumps.
MIN_SHARE = 1e-4  # of the range of the values on the line: a lower one isn't looked for
SMOOTH_SHARE = 3e-3  # of that range: a smooth function strays less from a cubic
MAX_SHARE = 0.1  # of the fall so far: a higher one is a feature of f, such as a wall, and no noise
FADING = 30  # a feature that loses this factor of its height under bisection is no jump
DISTINCT = 1.5  # heights that differ by this factor don't belong to one and the same jump

# Shares of the line to which a jump is narrowed down. The first must be told from any smooth feature.
FIRST_WIDTH, LATER_WIDTH = 1e-10, 1e-4


class Roughness:
    """The jumps that a run has found in a function that has no gradient, and the descent over them."""

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.box = oracle, oracle.box
        self._found: list[tuple[np.ndarray, float]] = []  # the point of the search, and the jump's height
        self._lines = 0

    def descend(self, at: Evaluation) -> tuple[Evaluation, wording.Cause | None]:
        """A clearly lower point, or else `at`; and if f is rough there, the cause of the ending."""
        while (free := self.box.free(at.x, at.g)).any():
            height, is_rough = self._survey(at)
            if not height:
                break
            scale = self.box.uncapped_scale(at.x)
            guess = np.diag(SIGNAL * free.sum() * height / (REACH * scale[free]) ** 2)
            model = QuadraticModel.from_hessian(guess, free, scale)
            valley = NarrowValley(self.oracle, at, model, SIGNAL, height)
            valley.descend()
            if valley.at.f > at.f - MIN_GAIN * height:
                return (valley.at, wording.Rough(height)) if is_rough else (at, None)
            at = valley.at
        return at, None

    def _survey(self, at: Evaluation) -> tuple[float, bool]:
        """The median height of the jumps nearby, or 0; and whether f has more there than one clean step."""
        box, x, reach = self.box, at.x, REACH * self.box.uncapped_scale(at.x)
        heights = [height for place, height in self._found if (np.abs(place - x) <= reach).all()]
        least, has_ripples = SIGNIFICANT_CHANGE * self.oracle.noise(at.f), False
        for _ in range(LINES if self._found or self._lines < MAX_EMPTY_LINES else 0):
            self._lines += 1  # no line takes a variable through zero, where f often has a pole
            line = np.minimum(reach, np.abs(x) / 2) * generic_direction(len(x), frequency=self._lines)
            height, is_smooth = self._search(box.clip(x - line), box.clip(x + line), least)
            if 0 < height < MAX_SHARE * (self.oracle.start_value - at.f):
                self._found.append((x, height))
                heights.append(height)
            has_ripples |= not (height or is_smooth)
            if is_smooth and not self._found:
                break
        if not heights:
            return 0.0, False
        return float(np.median(heights)), has_ripples or max(heights) > DISTINCT * min(heights)

    def _search(self, start: np.ndarray, end: np.ndarray, least: float) -> tuple[float, bool]:
        """The height of a jump above `least` between two points, or 0; and whether f is smooth there.

        It bisects the interval whose increment strays most from the trend. A jump keeps its height however
        short the interval becomes, while a kink or a fine but smooth feature fades.
        """

        def value(place: float) -> float:
            return self.oracle.value(self.box.clip(start + place * (end - start)))

        places = np.linspace(0, 1, INTERVALS + 1)
        values = np.array([value(place) for place in places])
        if not np.isfinite(values).all():
            return 0.0, True
        trend = np.polyfit(places, values, 3)
        strays = values - np.polyval(trend, places)
        is_smooth = np.ptp(strays) <= max(least, SMOOTH_SHARE * np.ptp(values))
        least = max(least, MIN_SHARE * np.ptp(values), np.ptp(strays) / FADING)
        while (heights := np.abs(np.diff(strays))).max() > least:
            index = heights.argmax()
            if places[1] - places[0] < (LATER_WIDTH if self._found else FIRST_WIDTH):
                return float(heights[index]), False
            places = np.linspace(places[index], places[index + 1], 3)
            middle = value(places[1]) - np.polyval(trend, places[1])
            strays = np.array([strays[index], middle, strays[index + 1]])
        return 0.0, is_smooth
