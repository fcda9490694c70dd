"""Gradient sampling (Burke, Lewis and Overton, 2005): rule out a way down from a kink, or find one."""

import numpy as np

from thalweg.core.wording import functions as wording
from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.oracle import NOISE_MARGIN, SIGNIFICANT_CHANGE, Evaluation, Oracle
from thalweg.nonlinear.profiles import FoundLower

EXACT_RADIUS, DIFFERENCED_RADIUS = 1e-9, 1e-6  # the least, relatively; also what counts as a zero gradient
JITTER = 0.2  # of the radius, so that no sample lies on the kink itself
BASE_SAMPLES, SAMPLES_PER_VARIABLE, MAX_SAMPLES = 20, 6, 400  # a hull needs more than one for each variable
MAX_SAMPLED_NUMBERS = 1 << 24  # in all the gradients together: 128 MB
MIN_PIECE_STEP, MAX_PIECE_STEP = 1e-4, 1e-2  # of the radius, for differences that stay on one smooth piece
PIECE_SIGNAL = 1e5  # times the noise: such a difference must be this large
MAX_THIRD_DIFFERENCE = 1e-3  # of the first: a larger one shows a kink within the step

MAX_ROUNDS = 4  # a round narrows all the directions that it met, so few are left for the next
SLACK = 10  # f may change this many times more among the samples than was aimed at
# Times the noise: the least change in f among the samples with which their gradients can still be used.
EXACT_SIGNAL, DIFFERENCED_SIGNAL = 100, 3 * PIECE_SIGNAL / MAX_PIECE_STEP
MAX_GROWTH = 1e6  # variables that have outgrown their start by more may have done so to cancel each other

# Of the slope across a valley: the least slope along it that the test of the hull is sure to notice.
EXACT_CONTRAST, DIFFERENCED_CONTRAST = EXACT_RADIUS, 10 * DIFFERENCED_RADIUS
CONTRAST_SIGNAL = 100 / DIFFERENCED_CONTRAST  # times the noise: a difference that shows such a slope well
OFF_KINK = 30  # times the step of a difference: so far from a valley's floor it stays on one side
EXACT_JITTER = 1e-11  # of each scale: that is enough where the gradient is exact
MIN_WALL_STEP = 1e-6  # of the distance: a shorter difference would show the rounding of x


def examine_kink(
    oracle: Oracle, at: Evaluation, share: float, tol: float, min_gain: float
) -> wording.Cause | None:
    """None if the kink is stationary, and else why that can't be shown. A lower point raises `FoundLower`.

    Gradients are sampled within `share` of each scale. Zero in their hull shows only that no more is to be
    gained than f changes among them. Across a narrow valley that is far too much. So the neighbourhood is
    narrowed until f changes by `tol` of itself, or by no more than it does in the flattest direction.
    """
    box, is_exact = oracle.box, oracle.differences is None
    around = _Ellipsoid(max(share, EXACT_RADIUS if is_exact else DIFFERENCED_RADIUS) * box.probe_scale(at.x))
    wanted, least = tol * min(abs(at.f), oracle.start_value - at.f), 0.0
    for _ in range(MAX_ROUNDS):
        slopes, holds_zero = _sample(oracle, at, around, min_gain)
        if not len(slopes):
            break
        if not around.narrowings:
            rounding = EPSILON * np.abs(slopes).max(axis=0) @ np.abs(at.x / around.radius)
            least = max(oracle.noise(at.f), rounding) * (EXACT_SIGNAL if is_exact else DIFFERENCED_SIGNAL)
        is_inner = np.minimum(box.upper - at.x, at.x - box.lower) > around.radius
        _, changes, axes = np.linalg.svd(slopes * is_inner / np.sqrt(len(slopes)), full_matrices=False)
        if 0 < is_inner.sum() <= len(changes):
            wanted = max(wanted, changes[is_inner.sum() - 1])
        if changes[0] <= SLACK * max(wanted, least):
            # Where rounding forbids the wanted width, nothing is lost if f is all but zero.
            is_exact_fit = abs(at.f) <= changes[0] and box.growth(at.x) < MAX_GROWTH
            if holds_zero and (changes[0] <= SLACK * max(wanted, tol * abs(at.f)) or is_exact_fit):
                return None
            break
        around.narrow(axes * is_inner, np.minimum(max(wanted, least) / changes, 1.0), is_inner)
    return wording.TermsCancel() if around.narrowings and least > wanted else wording.Kink()


def has_unseen_valley(oracle: Oracle, at: Evaluation, distances: tuple[float, ...], tol: float) -> bool:
    """Whether f slopes so little in some direction, against the others, that a way down could be missed.

    Gradients are taken at growing `distances` along each direction in which those so far show no slope, until
    they span the variables that are off their bounds. A lower point raises `FoundLower`.
    """
    box, noise, is_exact = oracle.box, oracle.noise(at.f), oracle.differences is None
    around, random = _Ellipsoid(box.probe_scale(at.x)), np.random.default_rng(0)
    inner = np.eye(len(at.x))[~box.on_bound(at.x)]
    change = oracle.second_difference(at, around.shift(distances[0] * random.uniform(-1, 1, len(at.x))))
    step = distances[0] * np.clip(CONTRAST_SIGNAL * noise / np.float64(change), MIN_WALL_STEP, MAX_PIECE_STEP)
    jitter = (EXACT_JITTER if is_exact else OFF_KINK * step) * inner
    sampled, unseen = np.zeros((len(inner), len(inner))), inner
    for distance in distances:
        for direction in (*unseen, *-unseen):
            x = box.clip(at.x + around.shift(distance * direction / np.abs(direction).max()))
            if oracle.value(x) < at.f - SIGNIFICANT_CHANGE * noise:
                raise FoundLower(x)
            x = box.clip(x + around.shift(random.uniform(-1, 1, len(inner)) @ jitter))
            if np.isfinite(slopes := _slopes_of_piece(oracle, x, around, step, noise)).all():
                sampled = np.vstack([sampled, inner @ slopes])
        steepest = np.abs(sampled).max(axis=0, initial=0.0)
        unit = np.where(steepest > 0, steepest, 1.0)
        _, changes, axes = np.linalg.svd(sampled / unit, full_matrices=False)
        largest, directions = changes.max(initial=0.0), axes / unit
        errors = NOISE_MARGIN * noise / step * np.sqrt(len(sampled)) * np.linalg.norm(directions, axis=1)
        least = EXACT_CONTRAST * largest if is_exact else DIFFERENCED_CONTRAST * largest + errors
        unseen = directions[changes <= least] @ inner
    # No way down hides along a variable that has no effect, or where an exact gradient has no slope at all.
    level = np.count_nonzero(changes <= EPSILON * largest if is_exact else steepest == 0)
    # Nor is anything lost if f is all but zero, against what any variable of its starting size does to it.
    effects = steepest * (inner @ np.minimum(np.maximum(np.abs(box.start), 1.0) / around.radius, 1.0))
    negligible = tol * effects.min(where=effects > 0, initial=oracle.start_value - at.f)
    return bool(len(unseen) > level and abs(at.f) > negligible)


class _Ellipsoid:
    """The shifts A·z for |z| ≤ 1, where A is diagonal until it is narrowed along a few axes.

    This is the space dilation of Shor (1985, chapter 3).
    """

    def __init__(self, radius: np.ndarray) -> None:
        self.radius = radius
        self.narrowings: list[tuple[np.ndarray, np.ndarray]] = []

    def narrow(self, axes: np.ndarray, factors: np.ndarray, is_inner: np.ndarray) -> None:
        """Shorten z by `factors` along the orthonormal `axes`. Variables at a bound stay unmixed."""
        self.radius = np.where(is_inner, self.radius, self.radius * factors[0])
        self.narrowings.append((axes, factors))

    def shift(self, z: np.ndarray) -> np.ndarray:
        """A·z."""
        for axes, factors in reversed(self.narrowings):
            z = z + (factors - 1) * (axes @ z) @ axes
        return self.radius * z

    def slopes(self, gradient: np.ndarray) -> np.ndarray:
        """Aᵀ·g, the gradient by z."""
        slopes = self.radius * gradient
        for axes, factors in self.narrowings:
            slopes = slopes + (factors - 1) * (axes @ slopes) @ axes
        return slopes


def _sample(oracle: Oracle, at: Evaluation, around: _Ellipsoid, min_gain: float) -> tuple[np.ndarray, bool]:
    """Gradients by z from `around` the point, and whether their convex hull holds zero.

    The hull approximates Clarke's subdifferential. Until it holds zero, minus its shortest element is tried
    as a descent direction, which raises `FoundLower` if it gains `min_gain`.
    """
    box, noise, is_exact, size = oracle.box, oracle.noise(at.f), oracle.differences is None, len(at.x)
    accuracy, random = EXACT_RADIUS if is_exact else DIFFERENCED_RADIUS, np.random.default_rng(0)
    change = np.float64(oracle.second_difference(at, around.shift(random.uniform(-1, 1, size))))
    piece_step = max(MIN_PIECE_STEP, PIECE_SIGNAL * noise / change)
    sampled, step = np.zeros((0, size)), np.zeros(size)
    if not is_exact and piece_step > MAX_PIECE_STEP and not around.narrowings:
        return sampled, False
    normals = [box.unit_vector(index) for index in np.flatnonzero(at.x >= box.upper - around.radius)]
    normals += [-box.unit_vector(index) for index in np.flatnonzero(at.x <= box.lower + around.radius)]
    samples = min(BASE_SAMPLES + SAMPLES_PER_VARIABLE * size, MAX_SAMPLES)
    faintest = noise * around.radius / box.uncapped_scale(at.x)  # a slope that f can't show over any distance
    for _ in range(min(samples, MAX_SAMPLED_NUMBERS // size - len(normals))):
        x = box.clip(at.x + around.shift(step + random.uniform(-JITTER, JITTER, size)))
        slopes = _slopes_of_piece(oracle, x, around, min(piece_step, MAX_PIECE_STEP), noise)
        if not np.isfinite(slopes).all():
            continue
        sampled = np.vstack([sampled, slopes * (np.abs(slopes) > faintest)])
        unit = np.abs(sampled).max(axis=0)
        unit[unit == 0] = 1.0
        shortest = _min_norm_element(sampled / unit, normals)
        if np.abs(shortest).max() <= accuracy:
            return sampled, True
        step = -shortest / unit
        step /= np.abs(step).max()
        if oracle.value(x := box.clip(at.x + around.shift(step))) < at.f - max(
            NOISE_MARGIN * noise, min_gain
        ):
            raise FoundLower(x)
    return sampled, False


def _slopes_of_piece(
    oracle: Oracle, x: np.ndarray, around: _Ellipsoid, step: float, noise: float
) -> np.ndarray:
    """The gradient by z. One-sided differences give NaN where they would blend the two sides of a kink."""
    if oracle.differences is None:
        return around.slopes(oracle.gradient(x))
    box = oracle.box
    steps = box.inward(x, 3 * step * around.radius) / 3
    steps = ((x + steps) - x) / around.radius
    moves = [around.shift(steps * box.unit_vector(index)) for index in range(len(x))]
    values = [[oracle.value(box.clip(x + times * move)) for move in moves] for times in (1, 2, 3)]
    near, middle, far = np.array(values) - oracle.value(x)
    third_difference = np.abs(far - 3 * middle + 3 * near).max()
    if third_difference > MAX_THIRD_DIFFERENCE * np.abs(near).max() + SIGNIFICANT_CHANGE * noise:
        return np.full(len(x), np.nan)
    return (2 * near - middle / 2) * (np.abs(near) > NOISE_MARGIN * noise) / (steps + (steps == 0))


def _min_norm_element(gradients: np.ndarray, normals: list[np.ndarray]) -> np.ndarray:
    """The shortest vector in the gradients' convex hull plus the cone of the active bounds' normals.

    It is found by non-negative least squares, with one more row that asks the weights to add up to 1.
    """
    from scipy.optimize import nnls

    columns = np.vstack([gradients, *normals]).T
    counted = np.arange(columns.shape[1]) < len(gradients)
    weights = nnls(np.vstack([columns, counted]), np.r_[np.zeros(len(columns)), 1.0], maxiter=10_000)[0]
    return columns @ weights / (weights @ counted)
