"""The profile search: f along a doubtful direction, minimised over the stiff directions at each distance.

It is a numerical Lyapunov-Schmidt reduction, or what statisticians call a profile likelihood. Distances are
in units of `Box.probe_scale`. Whatever finds a clearly lower point raises `FoundLower`.
"""

import math
from collections.abc import Iterable
from enum import Enum, auto

import numpy as np

from thalweg.nonlinear.bfgs import Bfgs
from thalweg.nonlinear.line_search import ReachedMinusInfinity
from thalweg.nonlinear.oracle import MIN_STEP, NOISE_MARGIN, Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import QuadraticModel

# How far a point that is meant to lie in the valley may stray from it, relatively.
EXACT_STRAY, DIFFERENCED_STRAY = 1e-13, 1e-9
UNDERFLOW = 1e-290  # below it, what f is computed from has lost its digits
MIN_FEASIBLE_SHARE = 0.05  # a probe that the bounds shorten to less than this has met them
MAX_CORRECTOR_STEPS = 40
MIN_CORRECTOR_GAIN = 0.01  # of the rise: two steps that gain less show that the rise is real
# What a step of the corrector's differences adds to f: times the uncertainty, and times the height left.
SLOPE_SIGNAL, SLOPE_SHARE = 30, 1e-4
CORRECTOR_SLACK = 10  # times the uncertainty: by so much rounding can keep the corrector from the bottom
CORRECTOR_ACCURACY = 1e-12  # the share of the predictor's rise that the corrector may leave
EXTRAPOLATION, MAX_EXTRAPOLATIONS = 4, 20  # a way down is followed to at most 1e12 times its distance

# The end of a flat stretch is located, and f is sampled at two distances beyond it.
EDGE_PRECISION, JUMP_DISTANCE, TAIL_DISTANCE = 1e-8, 1e-5, 1e-3
TAIL_RISE = 100  # times the uncertainty: beyond a hinge, f rises by far more within `TAIL_DISTANCE`

PERTURBATION = 0.03  # far enough for terms of third and fourth order to show
MAX_PERTURBED_STEPS = 20
RETURNED = 0.35  # of the perturbation: a descent that has come this near leads back to the point


class FoundLower(Exception):
    """f is clearly lower at `x`."""

    def __init__(self, x: np.ndarray) -> None:
        super().__init__(x)
        self.x = x


class Edge(Enum):
    """How a flat stretch ends."""

    TAIL = auto()
    """f emerges slowly from the noise. So it was never flat, but sloped too faintly to be seen."""
    HINGE = auto()
    """f rises as a power of the distance."""
    JUMP = auto()


class Profile:
    """φ(t) = min f(x + t·d + s) - f(x) for t > 0, where s lies in the span of the `stiff` axes.

    A curved valley is followed by continuation: a secant predictor, and BFGS as the corrector. `slack` is
    what could still be gained at x itself.
    """

    def __init__(
        self, oracle: Oracle, at: Evaluation, direction: np.ndarray, stiff: QuadraticModel, slack: float
    ) -> None:
        self.oracle, self.box, self.at, self.stiff, self.slack = oracle, oracle.box, at, stiff, slack
        self.scale = self.box.probe_scale(at.x)
        self.direction = direction / np.abs(direction / self.scale).max()
        self.flat_distance, self.rise_distance = 0.0, math.inf
        """The farthest probe at which f was level, and the nearest at which it was higher or undefined."""
        self.is_straight = True
        """Whether the corrector has not been needed to stay level."""
        self.meets_bound = False
        self.rises: dict[float, float] = {}
        self._secant = self.direction

    def walk(self, distances: Iterable[float]) -> "Profile":
        """Probe outwards for as long as f is level."""
        for distance in distances:
            if self.flat_distance < distance < self.rise_distance and not self.meets_bound:
                if self.rise(distance) == 0:
                    self.flat_distance = distance
                else:
                    self.rise_distance = distance
        return self

    def rise(self, distance: float) -> float:
        """φ there: 0 where it is within the uncertainty or beyond the bounds, and NaN where undefined."""
        if distance not in self.rises:
            self.rises[distance] = self._measure(distance)
        return self.rises[distance]

    def _measure(self, distance: float) -> float:
        oracle, at = self.oracle, self.at
        x = self.box.clip(at.x + distance * self._secant)
        if not np.abs((x - at.x) / self.scale).max() > MIN_FEASIBLE_SHARE * distance and self.box.bounded:
            self.meets_bound = True
            return 0.0
        uncertainty = self.uncertainty(distance)
        level = at.f + uncertainty
        f = predicted_f = oracle.value(x)
        if len(self.stiff.axes) and uncertainty < f - at.f < math.inf:
            level += CORRECTOR_ACCURACY * min(f - at.f, self.stiff.diagonal @ (x - at.x) ** 2)
            x, f, _ = self._correct(x, f, level)
            level += 0.0 if oracle.is_noisy(at.f) else CORRECTOR_SLACK * uncertainty
        if f < at.f - uncertainty:
            raise ReachedMinusInfinity(x) if f == -math.inf else FoundLower(x)
        if not f <= level:
            return f - at.f if f < math.inf else math.nan
        if f != predicted_f:
            self._secant, self.is_straight = (x - at.x) / distance, False
        return 0.0

    def uncertainty(self, distance: float) -> float:
        """The change in f that proves nothing: noise, and the cost of being slightly off the valley."""
        at, stiff = self.at, self.stiff
        stray = EXACT_STRAY if self.oracle.differences is None else DIFFERENCED_STRAY
        error = (1 + distance) * (stray * np.abs(self.direction) + MIN_STEP * self.box.step_scale(at.x))
        noise = NOISE_MARGIN * self.oracle.noise(at.f)
        return max(noise + stiff.diagonal @ (error * error) + self.slack, UNDERFLOW)

    def _correct(self, x: np.ndarray, f: float, goal: float) -> Evaluation:
        """BFGS in the stiff directions alone, until f reaches `goal` or progress towards it becomes slow."""
        oracle = self.oracle
        if oracle.differences is not None:
            oracle = _SlopesAlongAxes(oracle, self.stiff, self.at.f, goal - self.at.f)
        descent, point = Bfgs.on_subspace(oracle, self.stiff), Evaluation(x, f, oracle.gradient(x))
        gains = [-point.g @ self.stiff.newton_step(point.g)]  # the predicted one, and then the actual ones
        for _ in range(MAX_CORRECTOR_STEPS):
            if point.f <= goal or not sum(gains[-2:]) > MIN_CORRECTOR_GAIN * (point.f - goal):
                break
            if (better := descent.next_iterate(point, 0.0)) is None:
                break
            point, gains = better, [*gains, point.f - better.f]
        return point

    def edge(self) -> Edge:
        """Bisect for the end of the flat stretch, and see how f rises beyond it."""
        while not self.meets_bound:
            unit, width = max(1.0, self.flat_distance), self.rise_distance - self.flat_distance
            if width <= (EDGE_PRECISION if self.is_straight else TAIL_DISTANCE) * unit:
                break
            self.walk([self.flat_distance + width / 2])
        unit = max(1.0, self.flat_distance)
        edge = self.rise_distance
        beyond = self.rise(edge + TAIL_DISTANCE * unit)
        # In a curved valley, a level point beyond the edge only shows that the corrector had failed there.
        if beyond <= TAIL_RISE * self.uncertainty(edge) and (
            beyond or self.is_straight or self.oracle.is_noisy(self.at.f)
        ):
            return Edge.TAIL
        is_sudden = self.rise(edge) > max(
            self.rise(edge + JUMP_DISTANCE * unit) / 2, TAIL_RISE * self.uncertainty(edge)
        )
        return Edge.JUMP if is_sudden and self.is_straight else Edge.HINGE


class _SlopesAlongAxes(Oracle):
    """The same function, with central differences along the `stiff` axes alone.

    Each step suits its axis's curvature: it raises f clearly, but by little against the height above `floor`.
    """

    def __init__(self, oracle: Oracle, stiff: QuadraticModel, floor: float, uncertainty: float) -> None:
        super().__init__(oracle.box, exact=True)
        self.oracle, self.stiff, self.floor, self.uncertainty = oracle, stiff, floor, uncertainty

    def _compute(self, x: np.ndarray) -> float:
        return self.oracle.value(x)

    def _differentiate(self, x: np.ndarray) -> np.ndarray:
        stiff, clip = self.stiff, self.box.clip
        rise = SLOPE_SIGNAL * self.uncertainty + SLOPE_SHARE * abs(self.value(x) - self.floor)
        lengths = np.sqrt(rise / stiff.stiffness)
        steps = lengths[:, None] * stiff.axes
        changes = np.array([self._compute(clip(x + step)) - self._compute(clip(x - step)) for step in steps])
        return changes / (2 * lengths) @ stiff.axes / stiff.scale / stiff.scale

    def noise(self, f: float) -> float:
        return self.oracle.noise(f)


def descend_from_perturbations(oracle: Oracle, at: Evaluation, axes: np.ndarray, uncertainty: float) -> None:
    """Take a few BFGS steps from two random points nearby, on opposite sides in the span of `axes`.

    It finds a way down that lies between the directions profiled, as on a monkey saddle.
    """
    box, random, scale = oracle.box, np.random.default_rng(0), oracle.box.probe_scale(at.x)
    shift = random.uniform(0.5, 1, len(axes)) * random.choice([-1, 1], len(axes)) @ axes
    shift *= PERTURBATION / np.abs(shift / scale).max()
    # At a bound, the way down may begin only on a face, which the descent reaches very near the point.
    returned = 0.0 if box.on_bound(at.x).any() else RETURNED * np.linalg.norm(shift / scale)
    for sign in (1, -1):
        point: Evaluation | None = oracle.evaluate(box.clip(at.x + box.inward(at.x, sign * shift)))
        descent = Bfgs(oracle, PERTURBATION * scale)
        for _ in range(MAX_PERTURBED_STEPS):
            if point is None or np.linalg.norm((point.x - at.x) / scale) <= returned:
                break
            if point.f < at.f - uncertainty:
                raise FoundLower(point.x)
            point = descent.next_iterate(point, 0.0)


def extrapolate(oracle: Oracle, origin: np.ndarray, x: np.ndarray) -> Evaluation:
    """Go from `origin` to the lower point `x`, and on in that direction for as long as f falls."""
    f = oracle.value(x)
    for _ in range(MAX_EXTRAPOLATIONS):
        farther = oracle.box.clip(origin + EXTRAPOLATION * (x - origin))
        if not -math.inf < (lower := oracle.value(farther)) < f:
            break
        x, f = farther, lower
    return Evaluation(x, f, np.nan_to_num(oracle.gradient(x)))
