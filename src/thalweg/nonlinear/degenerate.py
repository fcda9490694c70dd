"""The verdict at a degenerate point: the steps have ended, but the Hessian confirms no minimum.

There is no finite test for such a point, so values of f decide. Each doubtful direction is profiled nearby.
If f rises along all of them, and is smooth or has a stationary kink, the point is a minimum. Only a
direction in which f stays level is followed further, to tell a valley of minima from a plateau, an asymptote
or noise.
"""

import math

import numpy as np

from thalweg.core.run import Verdict
from thalweg.core.wording import functions as wording
from thalweg.nonlinear.bfgs import MAX_DENSE_VARIABLES
from thalweg.nonlinear.box import RESOLUTION, generic_direction
from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.gradient_sampling import has_unseen_valley
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.nonsmooth import MIN_SMOOTH_ORDER, classify_nonsmooth_point
from thalweg.nonlinear.oracle import NOTABLE_NOISE, SIGNIFICANT_CHANGE, Evaluation, Oracle
from thalweg.nonlinear.profiles import PERTURBATION, UNDERFLOW, Edge, Profile, descend_from_perturbations
from thalweg.nonlinear.quadratic_model import QuadraticModel

# Distances, in units of each variable's scale. None is round, so that no period of f lines up with them.
NEAR = 1.1e-5
RESOLVED = 4.3 * RESOLUTION  # where a minimum that is blurred by `RESOLUTION` rises clearly above the noise
VALLEY_DISTANCES = (0.031, 0.13, 0.61)  # a valley is followed only so far that no variable changes its sign
STRAIGHT_DISTANCES = (3.7, 23.0)  # and so much further, if it is straight
PLATEAU_DISTANCES = (*(0.61 * 1.9 ** np.arange(1, 11)), 1.1e4, 1.1e8, 1.1e12)  # if the variable has no effect

STEEP_ORDER = 4  # a rise from the noise by a higher power of the distance may be a jump
MAX_PARABOLIC_ORDER = 2.5  # f rises as distance² where it has curvature; a measured power is inexact
RUN_OFF = 1e3  # times its typical magnitude: a variable that has grown so much may be on an endless slope
ALL_THE_WAY = 0.9  # a start that lies this far back along a flat direction shows that the run came along it

CANCELLATION = 1e10  # times |f|: a curvature this high means that f has lost five digits or more
ROUNDED_ZERO = 30  # times the rounding: a smaller f may be that of an exact fit
DRIFT = 1e4  # variables that have grown or shrunk by this factor have left the size of their start

Sides = tuple[Profile, Profile]


def classify_degenerate_point(
    oracle: Oracle, at: Evaluation, model: QuadraticModel, stiff: QuadraticModel, order: float, tol: float
) -> wording.Cause:
    """The cause of the ending at `at`. It raises `FoundLower` if the run should go on.

    The minimum is confirmed along the `stiff` axes of `model`. `order` is f's `growth_order` there.
    """
    box, point = oracle.box, _DegeneratePoint(oracle, at, stiff)
    profiles = []
    if box.growth(at.x) > RUN_OFF:  # f may fall in a narrow cone round the way that the run has come
        profiles.append(point.profile(at.x - box.start, stiff))
    doubtful = len(model.axes) - len(stiff.axes)
    for axis in model.axes[:doubtful][::-1]:  # from the stiffest, as each may correct the next
        profiles.append(point.profile(axis, point.stiff))
        if order > MIN_SMOOTH_ORDER:
            point.add_if_rising(profiles[-1])
    profiles.reverse()
    degenerate_axes = sum(not _is_parabolic(sides[0]) for sides in profiles)
    if (oracle.differences is not None or not order > MIN_SMOOTH_ORDER) and len(at.x) <= MAX_DENSE_VARIABLES:
        # A jump, a cusp or a pole in one variable spoils every axis of the Hessian.
        movable = np.flatnonzero(box.lower < box.upper).tolist()
        profiles += [point.section(index) for index in movable]
    if degenerate_axes > 1 or (box.on_bound(at.x) & model.free).any():
        descend_from_perturbations(
            oracle, at, model.axes[:doubtful], max(ahead.uncertainty(PERTURBATION) for ahead, _ in profiles)
        )

    if cause := classify_nonsmooth_point(oracle, at, order, tol):
        return cause
    if any(
        math.isnan(side.rise(RESOLVED)) and math.isnan(side.rise(NEAR)) for pair in profiles for side in pair
    ):
        return wording.DomainEdge()
    if any(_ends_in_jump(pair) for pair in profiles):
        return wording.Jump()
    cause = point.classify_flat([pair for pair in profiles if not _encloses_minimum(pair)])
    is_level = not isinstance(cause, wording.NoDescentDirection)
    if cause.verdict == Verdict.CONVERGED and 1 < len(at.x) <= MAX_DENSE_VARIABLES:
        # Profiles rise across a valley with kinked walls, even if its floor is wide, and so they miss it.
        is_on_floor = not len(stiff.axes) and all(map(_is_level_nearby, profiles))
        is_kinked = order < MIN_SMOOTH_ORDER or is_on_floor
        if is_kinked and has_unseen_valley(oracle, at, (RESOLVED, RESOLVED, *VALLEY_DISTANCES), tol):
            return wording.TermsCancel()
    if cause.verdict == Verdict.STALLED or (order < MIN_SMOOTH_ORDER and not is_level):
        return cause  # a kink shows any curvature, and gradient sampling has allowed for rounding
    return wording.TermsCancel() if _terms_cancel(oracle, at, model, is_level) else cause


def _terms_cancel(oracle: Oracle, at: Evaluation, model: QuadraticModel, is_level: bool) -> bool:
    """Whether f is what is left of huge terms, so that a valley may fall by less than rounding lets f show.

    An almost exact fit is such a remainder too. It differs in that its terms are of the size that the start
    gave them, and their rounding is nothing against the fall.
    """
    box, size, terms = oracle.box, abs(at.f), model.diagonal @ at.x**2
    if not terms > CANCELLATION * size:
        return False
    rounding, fall = EPSILON * math.sqrt(terms * size) + EPSILON**2 * terms, oracle.start_value - at.f
    zero, growth = max(ROUNDED_ZERO * rounding, UNDERFLOW), box.growth(at.x)
    if rounding > NOTABLE_NOISE * fall and (max(fall, size) > zero or (is_level and fall > 0)):
        return True
    if size <= zero:
        return growth > CANCELLATION
    return growth > DRIFT or (growth > 1 / DRIFT and DRIFT**2 * terms < model.diagonal @ box.typical**2)


def _is_parabolic(side: Profile) -> bool:
    return 0 < side.rise(RESOLVED) < (RESOLVED / NEAR) ** MAX_PARABOLIC_ORDER * side.rise(NEAR)


def _is_level_nearby(sides: Sides) -> bool:
    """Whether a probe very near the point, on either side, has found f level."""
    return any(side.rises.get(NEAR) == 0 for side in sides)


def _ends_in_jump(sides: Sides) -> bool:
    """Whether f is level very near the point, and then leaps, as on a stair."""
    steep = (RESOLVED / NEAR) ** STEEP_ORDER * sides[0].uncertainty(NEAR)
    return sides[0].rise(NEAR) == 0 and any(
        side.rise(RESOLVED) > steep and side.edge() == Edge.JUMP for side in sides
    )


def _encloses_minimum(sides: Sides) -> bool:
    """Whether f rises within `RESOLVED` on each side that a bound doesn't close."""
    return all(side.rise_distance <= RESOLVED or side.meets_bound for side in sides)


class _DegeneratePoint:
    """The profiles through one point, and what their flat ones mean."""

    def __init__(self, oracle: Oracle, at: Evaluation, stiff: QuadraticModel) -> None:
        self.oracle, self.box, self.at, self.stiff = oracle, oracle.box, at, stiff
        self.scale = self.box.probe_scale(at.x)
        # Where the gradient is undefined, no axis is stiff and nothing is left to gain along them.
        self.slack = -at.g @ stiff.newton_step(at.g) if len(stiff.axes) else 0.0

    def profile(self, direction: np.ndarray, stiff: QuadraticModel) -> Sides:
        """Both sides of a direction, the downhill one first, probed nearby."""
        downhill = -direction if self.at.g @ direction > 0 else direction
        ahead, behind = (
            Profile(self.oracle, self.at, sign * downhill, stiff, self.slack) for sign in (1, -1)
        )
        ahead.walk([RESOLVED]).rise(NEAR)  # the longer probe may have stepped over a lower point
        if self.oracle.differences is not None:  # which can mistake the downhill side
            behind.rise(NEAR)
        behind.walk([RESOLVED])
        return ahead, behind

    def add_if_rising(self, sides: Sides) -> None:
        """Let the corrector move along this direction too, if f rises on both of its sides."""
        rises, stiff = [side.rise(RESOLVED) for side in sides], self.stiff
        if all(rise > 0 for rise in rises):
            length = np.linalg.norm(sides[0].direction / stiff.scale)
            curvatures = np.r_[sum(rises) / (RESOLVED * length) ** 2, stiff.curvatures]
            self.stiff = stiff._replace(
                curvatures=curvatures, axes=np.vstack([sides[0].direction / length, stiff.axes])
            )

    def section(self, index: int) -> Sides:
        """The profile in which one variable moves alone. It owes nothing to the Hessian."""
        no_axes = self.stiff.stiffer_than(math.inf)._replace(diagonal=np.zeros(len(self.scale)))
        return self.profile(self.box.unit_vector(index), no_axes)

    def classify_flat(self, flat: list[Sides]) -> wording.Cause:
        """The worst of what the flat directions show, or a minimum if there are none.

        A variable that has no effect is followed on its own. A random mixture stands for the other flat
        directions: if f stays level along it, it almost surely does along each.
        """
        if 0 < self.at.f < UNDERFLOW < self.oracle.start_value and self.box.growth(self.at.x) > 1:
            return self._level(int(np.argmax(np.abs(self.at.x) / self.box.typical)), came_down=True)
        idle = {index for index in set(map(self.leader, flat)) if not self._has_effect(index)}
        valleys = [pair for pair in flat if self.leader(pair) not in idle]
        if len(valleys) > 2:
            weights = np.random.default_rng(0).uniform(0.5, 1, len(valleys))
            mixture = weights @ np.array([ahead.direction for ahead, _ in valleys])
            valleys = [valleys[0], self.profile(mixture, self.stiff)]
        plateaus = [pair for pair in flat if self.leader(pair) in idle][:1]
        plateaus += [self.section(index) for index in sorted(idle)]
        causes = [self._follow(pair, is_idle=False) for pair in valleys]
        causes += [self._follow(pair, is_idle=True) for pair in plateaus[:MAX_DENSE_VARIABLES]]
        failures = [cause for cause in causes if cause.verdict != Verdict.CONVERGED]
        return [*failures, *causes, wording.NoDescentDirection()][0]

    def _follow(self, sides: Sides, is_idle: bool) -> wording.Cause:
        """Walk on along a flat direction, and name what ends it."""
        oracle, box, index = self.oracle, self.box, self.leader(sides)
        for side in sides:
            if side.walk(VALLEY_DISTANCES).is_straight:
                side.walk(PLATEAU_DISTANCES if is_idle else STRAIGHT_DISTANCES)
        near, far = sorted(sides, key=lambda side: side.rise_distance)
        name, noise = box.name(index), oracle.noise(self.at.f)
        resolution = min(far.rise_distance, 1.0) * self.scale[index]
        noise_limited = wording.NoiseLimited(name, noise, resolution, oracle.differences is None)
        if abs(self.at.x[index]) > RUN_OFF * box.typical[index] and abs(self._way_back(near)) > ALL_THE_WAY:
            return self._level(index, came_down=far.rise_distance == math.inf)
        edge = near.edge() if near.rise_distance < math.inf else None
        if edge is None or math.isnan(near.rise(near.rise_distance)):  # level as far as f is defined
            return self._level(index, came_down=False) if is_idle else wording.NonUniqueMinimum(name)
        if edge == Edge.JUMP:
            return wording.Jump()
        if edge == Edge.HINGE:
            return wording.NonUniqueMinimum(name)
        if far.rise_distance < (math.inf if oracle.is_noisy(self.at.f) else VALLEY_DISTANCES[-1]):
            return noise_limited
        return self._level(index, far.rise_distance == math.inf and self._way_back(near) > RESOLVED)

    def leader(self, sides: Sides) -> int:
        """The variable that a direction changes most."""
        return int(np.argmax(np.abs(sides[0].direction) / self.scale))

    def _way_back(self, side: Profile) -> float:
        """How far along this side the start lies."""
        unit = side.direction / self.scale
        return float((self.box.start - self.at.x) / self.scale @ unit / (unit @ unit))

    def _has_effect(self, index: int) -> bool:
        """Whether f depends on this variable nearby. At the point itself it needn't, as on y in x·y at 0."""
        box, shift = self.box, PERTURBATION * self.scale * generic_direction(len(self.scale))
        shift = box.inward(self.at.x, shift)
        moved, held = (
            self.oracle.value(box.clip(self.at.x + shift * others))
            for others in (1, 1 - box.unit_vector(index))
        )
        return bool(abs(moved - held) > SIGNIFICANT_CHANGE * self.oracle.noise(moved))

    def _level(self, index: int, came_down: bool) -> wording.Cause:
        """The cause where f is level but no minimum: an asymptote if f fell towards it, else a plateau."""
        name, width = self.box.name(index), self.box.upper[index] - self.box.lower[index]
        if came_down and np.isinf(width) and not isinstance(self.oracle, LeastSquaresOracle):
            return wording.Asymptote(name)
        return wording.FlatVariable(name)
