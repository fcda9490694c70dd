"""The variables of a function: their start, their bounds and their scales."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

MIN_SCALE = 1e-140  # a smaller magnitude counts as zero, as its square would soon underflow
STEP_SCALE_SHARE = 1e-2  # near zero, steps are measured against this share of the typical magnitude
PROBE_SCALE_SHARE = 1e-4  # of a large typical magnitude: shorter probes could drown in its rounding
MIN_CAP = 1e-7  # of a variable's magnitude: under a lower cap its difference steps would be rounded away
RESOLUTION = 3e-3  # noise may blur a minimum by this share of each variable's scale, and no more
BREAKPOINT_OVERSHOOT = 1 + 1e-12  # so that rounding can't leave a variable just short of its bound
SAMPLED_VARIABLES = 1000  # a look at so many costs little more than a look at one
FORWARD_PREFERENCE = 0.99  # a step is reversed only if that gains room, and not for mere rounding


class Box:
    """Box constraints, lower ≤ x ≤ upper, with the scales that make lengths independent of units.

    A fixed variable has equal bounds. A variable's scale is its magnitude |xᵢ|. Near zero that would make
    every step look long, so there a minimum takes over, which comes from the variable's `typical` magnitude
    (typx in Dennis and Schnabel, 1983, section 7.2).
    """

    def __init__(
        self, start: np.ndarray, lower: np.ndarray, upper: np.ndarray, names: Sequence[str] | None
    ) -> None:
        self.lower, self.upper, self.names = lower, upper, names
        self.bounded = bool(np.count_nonzero(np.isfinite(lower)) or np.count_nonzero(np.isfinite(upper)))
        self.start = self.clip(start)
        self._max_scale: np.ndarray | None = None
        typical = np.abs(self.start, dtype=float)
        if np.count_nonzero(is_zero := typical < MIN_SCALE):
            # A start of zero has no magnitude, so it gets 1, or the width of its bounds if that is less.
            width = (upper - lower)[is_zero]
            typical[is_zero] = np.where(width > MIN_SCALE, np.minimum(width, 1.0), 1.0)
        self.typical = typical

    def rescale(self, typical: np.ndarray) -> None:
        """Set each variable's typical magnitude, which stands in for its own where that is near zero."""
        self.typical = typical
        vars(self).pop("_min_step_scale", None)
        vars(self).pop("_min_probe_scale", None)

    @cached_property
    def _min_step_scale(self) -> np.ndarray:
        # A large start says nothing about how finely the minimum must be found, hence the cap at 1.
        return STEP_SCALE_SHARE * np.minimum(self.typical, 1.0)

    @cached_property
    def _min_probe_scale(self) -> np.ndarray:
        return np.maximum(np.minimum(self.typical, 1.0), PROBE_SCALE_SHARE * self.typical)

    def cap_scales(self, x: np.ndarray, scale: np.ndarray) -> None:
        """Limit the variables' scales to `scale`, where that is less than they would be at `x`."""
        is_less = scale < self.uncapped_scale(x)
        self._max_scale = np.where(is_less, scale, np.inf) if is_less.any() else None

    def step_scale(self, x: np.ndarray) -> np.ndarray:
        """The scale for steps, tolerances and finite differences: |x|, and small but positive near zero."""
        return _clipped_magnitude(x, self._min_step_scale, self._max_scale)

    def probe_scale(self, x: np.ndarray) -> np.ndarray:
        """The scale for probes around a point: |x|, but near zero 100 times `step_scale` or more."""
        return _clipped_magnitude(x, self._min_probe_scale, self._max_scale)

    def uncapped_scale(self, x: np.ndarray) -> np.ndarray:
        """`probe_scale` without the limits that `cap_scales` has set."""
        return _clipped_magnitude(x, self._min_probe_scale, None)

    def relative_length(self, x: np.ndarray, step: np.ndarray) -> float:
        """maxᵢ |stepᵢ| / step_scaleᵢ: the largest relative change that `step` makes to a variable."""
        return scaled_max_norm(step, self.step_scale(x))

    def exceeds(self, x: np.ndarray, step: np.ndarray, length: float) -> bool:
        """Whether `relative_length` is above `length`. Of millions of variables, a few mostly show it."""
        few = slice(None, None, 1 + len(x) // SAMPLED_VARIABLES)
        is_clear = (np.abs(step[few]) > length * np.maximum(np.abs(x[few]), self._min_step_scale[few])).any()
        return bool(is_clear or self.relative_length(x, step) > length)

    def growth(self, x: np.ndarray) -> float:
        """maxᵢ |xᵢ| / typicalᵢ: by what factor the variables have outgrown their start."""
        ratios = x / self.typical
        return max(ratios.max(), -ratios.min())

    def next_breakpoint(self, x: np.ndarray, direction: np.ndarray) -> float:
        """The least t > 0 at which x + t·direction takes one more variable to a bound."""
        if not self.bounded:
            return np.inf
        lengths = (np.where(direction > 0, self.upper, self.lower) - x) / direction
        return lengths.min(where=lengths > 0, initial=np.inf) * BREAKPOINT_OVERSHOOT

    def clip(self, x: np.ndarray) -> np.ndarray:
        """The projection of `x` onto the box. Without bounds it is `x` itself, not a copy."""
        return np.minimum(np.maximum(x, self.lower), self.upper) if self.bounded else x

    def free(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The complement of the active set: neither fixed, nor on a bound that -gradient points out of."""
        if not self.bounded:
            return np.ones(len(x), dtype=bool)
        pressed = ((x <= self.lower) & (gradient > 0)) | ((x >= self.upper) & (gradient < 0))
        return ~pressed & (self.lower < self.upper)

    def on_bound(self, x: np.ndarray) -> np.ndarray:
        return (x <= self.lower) | (x >= self.upper)

    def inward(self, x: np.ndarray, step: np.ndarray) -> np.ndarray:
        """`step`, reversed or shortened in each variable where it would leave the bounds."""
        if not self.bounded:
            return step
        ahead, behind = self.clip(x + step) - x, self.clip(x - step) - x
        return np.where(np.abs(ahead) >= FORWARD_PREFERENCE * np.abs(behind), ahead, behind)

    def unit_vector(self, index: int | np.integer) -> np.ndarray:
        return np.eye(1, len(self.start), int(index))[0]

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"x[{index}]"

    def leading_variable(self, x: np.ndarray, direction: np.ndarray) -> str:
        """The name of the variable that `direction` changes most, relative to its scale."""
        return self.name(int(np.argmax(np.abs(direction) / self.probe_scale(x))))


def generic_direction(size: int, phase: float = 1.0, frequency: int = 1) -> np.ndarray:
    """A fixed vector with entries in (-1, 1), none zero and no two alike, which no symmetry of f favours.

    Tests that should not share a blind direction pass another `phase` or `frequency`.
    """
    return np.cos(phase + frequency * np.arange(size))


def scaled_max_norm(step: np.ndarray, scratch: np.ndarray) -> float:
    """maxᵢ |stepᵢ / scaleᵢ|. The scales are in `scratch`, which is overwritten to save memory."""
    ratios = np.divide(step, scratch, out=scratch)
    return max(ratios.max(), -ratios.min())


def _clipped_magnitude(x: np.ndarray, least: np.ndarray, most: np.ndarray | None) -> np.ndarray:
    sizes = np.abs(x)
    if most is None:
        return np.maximum(sizes, least, out=sizes)
    return np.minimum(np.maximum(sizes, least), np.maximum(most, MIN_CAP * sizes))
