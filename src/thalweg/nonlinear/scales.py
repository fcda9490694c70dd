"""Estimate each variable's scale at the start, and fit it to f later, so that its unit doesn't matter."""

import math

import numpy as np

from thalweg.nonlinear.bfgs import MAX_DENSE_VARIABLES
from thalweg.nonlinear.box import MIN_CAP, MIN_SCALE, RESOLUTION, generic_direction
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.nonsmooth import LADDER
from thalweg.nonlinear.oracle import SIGNIFICANT_CHANGE, Evaluation, Oracle

CLEAR_SIGNAL = 1e4  # times the noise: a change in f that is large enough to measure a scale by
SMALL = 1e-3  # a variable below this share of its scale is about zero, or has another unit than was thought
UNIT_SPREAD = 100  # times n: starts that differ by a larger factor don't differ by chance
UNIT_VARIANCE = 0.5  # starts are units if they cut the variance of the slopes' logarithms to this share
PROBE_SHARE = 0.5  # of a scale: a probe of it stops short of taking the variable to zero
MIN_CHANGE = 1e-6  # of |f|: the change to aim at where no other variable sets one

# The search for the scale of a variable that starts at zero.
MAX_ROUNDS, MAX_TRIALS = 5, 8
SETTLED_DECADES = 3  # differences that were taken with scales this far off are still good
NEAR_ENOUGH = 30  # a scale is wanted only to within this factor
SETTLED_BRACKET = 100  # a bracket this narrow has the scale to within a factor of 10 of its middle
LEVELLED_OUT = 100  # f that changes so many times less than its slope says has levelled out
STRAIGHT_SIGNAL = 1e6  # times the noise: f that changes so much with no curvature is straight
SLOPE_ERROR = 1e-4  # of a differenced slope: a lesser departure from its line shows no curvature
MIN_GROUP = 3  # fewer slopes may be alike by chance
BLIND_FACTOR, MAX_FACTOR = 1e3, 1e6  # the change of a trial where f gives no hint, and the largest

LAST_DIGITS = 1e-8  # a variable is as good as zero if it matters less than this share of the others
MIN_DECAY = 10  # a second difference that falls by less from one rung to the next has no slope behind it
MAX_RUNGS = 12  # of the ladder, which then spans 18 orders of magnitude


def initial_scales(oracle: Oracle, at: Evaluation) -> tuple[Evaluation, np.ndarray]:
    """The point, with a gradient that suits the scales found, and the scales for BFGS's first step.

    A variable's scale is the magnitude of its start. For a start of about zero it is measured.
    """
    box, is_few = oracle.box, len(at.x) <= MAX_DENSE_VARIABLES
    if is_few:
        has_no_effect = np.abs(at.g * at.x) < CLEAR_SIGNAL * oracle.noise(at.f)
        is_tiny = (has_no_effect | (at.x == box.lower)) & (np.abs(at.x) < SMALL)  # as on a bound of 1e-8
        zeros = np.flatnonzero(((np.abs(at.x) < MIN_SCALE) | is_tiny) & (box.lower < box.upper)).tolist()
        at = _measure_zeros(oracle, at, zeros) if zeros else at
    # Starts that differ by chance, as random ones do, would only worsen the conditioning. Where they differ
    # because of units, the gradient differs the other way.
    nonzero = at.g != 0
    slopes, sizes = np.log(np.abs(at.g[nonzero])), np.log(box.typical)
    is_spread = is_few and np.ptp(sizes) > np.log(UNIT_SPREAD * len(sizes))
    if is_spread or (nonzero.any() and np.var(slopes + sizes[nonzero]) < UNIT_VARIANCE * np.var(slopes)):
        return at, box.typical
    return at, np.full(len(sizes), np.exp(sizes.mean()))


def _measure_zeros(oracle: Oracle, at: Evaluation, zeros: list[int]) -> Evaluation:
    """Measure the scales of the variables that start at zero.

    Finite differences need the scales that they help to find, so the two are refined in turn.
    """
    box, plain, given = oracle.box, oracle.box.typical, at
    for _ in range(MAX_ROUNDS):
        typical, change = box.typical.copy(), max(np.abs(at.g * at.x).max(), MIN_CHANGE * abs(at.f))
        if not at.g.any():  # nothing sets a size for the changes in f, so make them equal
            change = min(
                oracle.second_difference(at, box.unit_vector(index) * plain * PROBE_SHARE) or np.inf
                for index in zeros
            )
        for group in _alike(at.g * plain, zeros):
            length = _natural_length(oracle, at, group[0], change)
            typical[group] = np.maximum(length * plain[group] / plain[group[0]], np.abs(at.x[group]))
            change = max(change, abs(at.g[group[0]]) * length / NEAR_ENOUGH)
        is_settled = np.abs(np.log10(typical / box.typical)).max() <= SETTLED_DECADES
        box.rescale(typical)
        if is_settled or oracle.differences is None:
            return at
        at = oracle.with_central_differences(Evaluation(at.x.copy(), at.f, at.g))
        oracle.differences.central = False
    box.rescale(plain)  # the slopes were nothing but the differences' own error
    return given


def _alike(slopes: np.ndarray, indices: list[int]) -> list[list[int]]:
    """Groups of variables that can share one measurement, each from its steepest member.

    If most of the slopes have about one size, those variables are taken to have one unit.
    """
    sizes = np.abs(slopes)
    ordered, median = sorted(indices, key=lambda index: -sizes[index]), np.median(sizes[indices])
    usual = [index for index in ordered if median / NEAR_ENOUGH < sizes[index] < median * NEAR_ENOUGH]
    if len(usual) < MIN_GROUP or len(usual) <= len(indices) / 2:
        usual = ordered[:1]
    return [usual, *([index] for index in ordered if index not in usual)]


def _natural_length(oracle: Oracle, at: Evaluation, index: int, change: float) -> float:
    """The distance along one variable at which f's quadratic term outweighs its linear one, and `change`.

    It is found by a bracketing search on a logarithmic scale.
    """
    box, slope, noise = oracle.box, at.g[index], SIGNIFICANT_CHANGE * oracle.noise(at.f)
    slope_error = 0.0 if oracle.differences is None else SLOPE_ERROR
    short, length, long, last_factor = 0.0, box.typical[index], np.inf, np.inf
    for _ in range(MAX_TRIALS):
        step = box.inward(at.x, box.unit_vector(index) * np.copysign(length * PROBE_SHARE, -slope))
        linear, rise = slope * step[index], oracle.value(at.x + step) - at.f
        if (curved := abs(rise - linear)) <= noise + slope_error * abs(linear):
            factor = (
                1.0 if abs(linear) > STRAIGHT_SIGNAL * noise or (not slope and length >= 1) else BLIND_FACTOR
            )
        elif abs(rise) <= noise or (
            short and long == np.inf and abs(linear) / curved > last_factor / MIN_DECAY
        ):
            break  # it is flat or straight as far as can be seen
        elif abs(rise) < abs(linear) / LEVELLED_OUT or not np.isfinite(rise):
            factor = 1 / LEVELLED_OUT  # f has levelled out, or left its domain
        else:
            last_factor = factor = max(abs(linear) / curved, np.sqrt(change / curved))
        is_at_bound = factor > 1 and abs(step[index]) < length * PROBE_SHARE
        if not 0 < factor < np.inf or 1 / NEAR_ENOUGH < factor < NEAR_ENOUGH or is_at_bound:
            return length
        short, long = (length, long) if factor > 1 else (short, length)
        length *= np.clip(factor, 1 / MAX_FACTOR, MAX_FACTOR)
        if not short < length < long or long < BLIND_FACTOR * short:
            length = np.sqrt(short * long)
        if long < SETTLED_BRACKET * short:
            return length
    return length if long < np.inf else box.typical[index]


def fit_scales(oracle: Oracle, at: Evaluation) -> bool:
    """Cap each scale that is too long for f's features, and measure the noise. True if a scale changed much.

    A magnitude misleads where a variable ends far below its start, as nanoseconds started at 1 do, and where
    it is large by a mere offset, as a date is.
    """
    box, before = oracle.box, oracle.box.probe_scale(at.x)
    scale = _own_magnitudes(oracle, at, box.uncapped_scale(at.x))
    box.cap_scales(at.x, scale)
    rounding = oracle.precision * np.abs(at.g) @ np.abs(at.x)  # what that of x does to f
    oracle.estimate_noise(at.x, 0.0 if isinstance(oracle, LeastSquaresOracle) else rounding)
    if (share := _regular_share(oracle, at, scale * generic_direction(len(scale)))) != 1:
        if len(scale) <= MAX_DENSE_VARIABLES:
            scale = scale * [_regular_share(oracle, at, step) or 1.0 for step in np.diag(scale)]
        else:
            scale = scale * (share or 1.0)
        box.cap_scales(at.x, scale)
        oracle.estimate_noise(at.x)
    return bool(np.abs(np.log(box.probe_scale(at.x) / before)).max() > math.log(MIN_DECAY))


def _own_magnitudes(oracle: Oracle, at: Evaluation, scale: np.ndarray) -> np.ndarray:
    """`scale`, but |x| for the variables that are far below it and yet clearly not zero."""
    sizes = np.abs(at.x)
    small = (sizes < SMALL * scale) & (sizes > MIN_SCALE)
    rise = oracle.value(oracle.box.clip(at.x * ~small)) - at.f if small.any() else 0.0
    clear = CLEAR_SIGNAL * oracle.noise(at.f)
    if rise <= clear or rise <= oracle.second_difference(
        at, LAST_DIGITS * at.x * generic_direction(len(sizes))
    ):
        return scale
    if len(sizes) > MAX_DENSE_VARIABLES:  # among many, some are small by chance
        return np.where(small, np.maximum(sizes, np.median(sizes)), scale)
    for index in np.flatnonzero(small):
        small[index] = (
            oracle.second_difference(at, at.x * oracle.box.unit_vector(index) * PROBE_SHARE) > clear
        )
    return np.where(small, sizes, scale)


def _regular_share(oracle: Oracle, at: Evaluation, direction: np.ndarray) -> float | None:
    """The share of `direction` that can serve as a scale. None if no share can, as at a jump.

    It goes down a ladder of distances from `RESOLUTION`. A distance is too long if f is undefined there, or
    has levelled out. So is one that the run never travelled, and over which f changes by more than it fell.
    """
    depth = max(oracle.start_value - at.f, abs(at.f)) or math.inf
    travel = np.abs(at.x - oracle.box.start)
    clear, share = SIGNIFICANT_CHANGE * oracle.noise(at.f), 1.0
    far = oracle.second_difference(at, RESOLUTION * direction)
    if far <= clear:
        return share
    for _ in range(MAX_RUNGS):
        near = oracle.second_difference(at, share * RESOLUTION / LADDER * direction)
        was_travelled = (np.abs(share * RESOLUTION * direction) <= travel).all()
        if (
            MIN_DECAY * near <= far < math.inf
            and (far <= depth or was_travelled)
            and (share == 1 or near > clear)
        ):
            return share
        if near <= clear or (np.abs(share * direction) < MIN_CAP * np.abs(at.x))[direction != 0].all():
            return share if MIN_DECAY * near <= far and near > clear else None
        far, share = near, share / LADDER
    return None
