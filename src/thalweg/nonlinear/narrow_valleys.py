"""Newton's method in a moving basis, for a valley that is too narrow for a Hessian in the coordinates.

Such a Hessian holds curvatures down to 1e-16 of its largest, and fewer if it is differenced. A parabola on
timestamps needs more, and noise leaves fewer still. So the Hessian is measured along axes that each raise f
equally, where it is well conditioned, and its eigenvectors become the next axes. This is the one-sided Jacobi
method (Demmel and Veselić, 1992), with measurements of f in place of a matrix.
"""

import numpy as np

from thalweg.core.wording import functions as wording
from thalweg.nonlinear.box import RESOLUTION, generic_direction
from thalweg.nonlinear.differences import EPSILON, MAX_STEP
from thalweg.nonlinear.oracle import NOISE_MARGIN, SIGNIFICANT_CHANGE, Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import MODEL_TOLERANCE, QuadraticModel
from thalweg.nonlinear.trust_region import EXPANSION, INITIAL_RADIUS, MAX_RADIUS, SHRINKAGE

STEEP_WALLS = 1e4  # times |f|: under a lesser curvature, the Hessian's rounding is about that of f itself
OBLIQUE = 0.1  # of what its variables have alone: an axis with less curvature lies across the coordinates
# The second difference to aim at: times the noise, and times the number of axes, whose errors add up.
SIGNAL = 100  # with far more, f may no longer be quadratic
EXACT_FLOOR = 1e-4  # of the noise: an exact gradient shows so faint a curvature, though values of f don't
SETTLED_STRETCH = 3  # axes that need to change by less than this have given a well-conditioned Hessian
MAX_ROUNDS, MAX_IDLE_ROUNDS = 60, 10  # each round resolves two or more further digits of the curvature
MAX_BACKTRACKS = 8
MAX_BALANCE = 1e6  # times its scale: a variable that needs more to matter has no effect
MIN_LENGTH = 1e-14  # of the scales: a shorter axis would be rounded away
MIN_MOVE = 1e-5  # of the scales: nearer than this, a flat minimum always has a lower point
NOISE_LINE = 0.3  # of the axes: on so short a line, f's own shape leaves no scatter round a cubic
NOISE_DECAY = 30  # the most that the noise may fall in one round, as a line can miss it by chance
VALIDATION_STRETCH = -3  # to the other side, and so far that a kink or a flat bottom shows


def may_hide_valley(at: Evaluation, model: QuadraticModel) -> bool:
    """Whether the rounding of `model` could hide a fall that values of f would show."""
    is_oblique = model.curvatures < OBLIQUE * (model.axes**2 @ model.diagonal)
    return bool(len(model.axes) > 1 and is_oblique.any() and model.stiffness.max() > STEEP_WALLS * abs(at.f))


class NarrowValley:
    """The point `at`, and `axes` through it as rows, with f's slope and curvature along each.

    Each axis is sized for a second difference that `signal` sets. Unless the `noise` is given, it is
    measured in each round.
    """

    def __init__(
        self, oracle: Oracle, at: Evaluation, model: QuadraticModel, signal: float = SIGNAL, noise: float = 0
    ) -> None:
        self.oracle, self.at, self.first_model, self.signal = oracle, at, model, signal * len(model.axes)
        self.noise, self._measures_noise = noise or oracle.noise(at.f), not noise
        self.curvatures = np.full(len(model.axes), self.signal * self.noise)
        self.slopes, self.axes = 0 * self.curvatures, model.whitened_axes * np.sqrt(self.curvatures[0])

    @property
    def stiffness(self) -> np.ndarray:
        return np.maximum(np.abs(self.curvatures), self.noise)

    def descend(self) -> bool:
        """Refine the axes, and take Newton's steps while they lead down. True if one went some way."""
        has_moved, radius, idle_rounds, before = False, INITIAL_RADIUS, 0, None
        for _ in range(MAX_ROUNDS):
            stretch = self._stretch()
            is_settled = np.abs(np.log(stretch)).max() < np.log(SETTLED_STRETCH)
            if idle_rounds >= MAX_IDLE_ROUNDS or (is_settled and self.at is before):
                break
            axes = self.axes * stretch[:, None]
            slopes, hessian = self._measure(axes)
            if not np.isfinite(hessian).all():
                break
            self.curvatures, mixtures = np.linalg.eigh(hessian)
            self.axes, self.slopes = mixtures.T @ axes, mixtures.T @ slopes
            before, idle_rounds = self.at, idle_rounds + 1
            self._step(radius)
            is_lower = self.at.f < before.f - NOISE_MARGIN * self.noise
            if is_lower and (length := float(self._lengths(self.at.x - before.x))) > MIN_MOVE:
                has_moved, idle_rounds = True, 0
                radius = min(max(EXPANSION * length, INITIAL_RADIUS), MAX_RADIUS)
            if self._measures_noise:
                self._estimate_noise()
        return has_moved

    def verdict(self) -> wording.Cause | None:
        """The cause of the ending if f is a bowl here and noise hides Newton's gain, and else None."""
        box, free = self.oracle.box, self.first_model.free
        if len(self.axes) < free.sum() or (box.free(self.at.x, self.at.g) & ~free).any():
            return None
        gain = (self.slopes**2 / self.stiffness).sum() / 2
        if not (
            self.curvatures.min() > SIGNIFICANT_CHANGE * self.noise and gain <= NOISE_MARGIN * self.noise
        ):
            return None
        roots = np.sqrt(self.curvatures)
        measured = self._measure(VALIDATION_STRETCH * self.axes)[1] / VALIDATION_STRETCH**2
        if not np.abs(measured / np.outer(roots, roots) - np.eye(len(roots))).max() < MODEL_TOLERANCE:
            return None
        blurs = np.sqrt(self.noise / self.curvatures @ self.axes**2)
        shares = blurs / box.uncapped_scale(self.at.x)
        if shares[index := int(shares.argmax())] <= RESOLUTION:
            return wording.ConfirmedMinimum()
        return wording.NoiseLimited(
            box.name(index), self.noise, blurs[index], self.oracle.differences is None
        )

    def is_beyond_rounding(self) -> bool:
        """Whether an axis has a fainter curvature than a Hessian in the coordinates can hold."""
        return bool((self.stiffness < EPSILON * (self.axes**2 @ self.first_model.diagonal)).any())

    def model(self) -> QuadraticModel:
        """|H| as it was last measured. The SVD of its root keeps the faint axes accurate."""
        scale = self.first_model.scale
        _, values, axes = np.linalg.svd(self.axes / scale / np.sqrt(self.stiffness)[:, None], False)
        free, curvatures = self.first_model.free, values**-2.0
        diagonal = np.minimum(curvatures @ (axes / scale) ** 2, self.first_model.diagonal)
        return QuadraticModel(free, scale, curvatures, axes * scale * free, diagonal)

    def _stretch(self) -> np.ndarray:
        """The factor on each axis that gives it the second difference aimed at, within limits of length."""
        floor = self.noise * (EXACT_FLOOR if self.oracle.differences is None else 1)
        wanted = np.sqrt(self.signal * self.noise / np.maximum(np.abs(self.curvatures), floor))
        lengths = self._lengths(self.axes)
        return np.clip(wanted, MIN_LENGTH / lengths, MAX_STEP / lengths)

    def _estimate_noise(self) -> None:
        """Measure the noise along the axes, where the valley's steep walls can't be taken for it."""
        shares = NOISE_LINE * self._stretch() * generic_direction(len(self.axes))
        self.oracle.estimate_noise_along(self.at.x, shares @ self.axes)
        self.noise = max(self.oracle.noise(self.at.f), self.noise / NOISE_DECAY)

    def _lengths(self, shifts: np.ndarray) -> np.ndarray:
        """The largest relative change that each row of `shifts` makes to a variable.

        A variable counts as large enough to weigh as much in f as the others. An intercept that happens to
        be 1 beside terms of 1e7 would otherwise hold every step along the valley to nothing.
        """
        scale, weights = self.oracle.box.uncapped_scale(self.at.x), np.sqrt(self.first_model.diagonal)
        balanced = np.abs(weights * self.at.x).max() / np.where(weights > 0, weights, np.inf)
        return np.abs(shifts / np.clip(balanced, scale, MAX_BALANCE * scale)).max(axis=-1)

    def _measure(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian of z ↦ f(x + z·axes), by differences with steps of 1."""
        oracle, at, clip = self.oracle, self.at, self.oracle.box.clip
        if oracle.differences is None:
            hessian = np.array([axes @ (oracle.evaluate(clip(at.x + axis)).g - at.g) for axis in axes])
            return axes @ at.g, (hessian + hessian.T) / 2

        def rises(shifts: np.ndarray) -> np.ndarray:
            return np.array([oracle.value(clip(at.x + shift)) - at.f for shift in shifts])

        ahead, behind = rises(axes), rises(-axes)
        hessian, (i, j) = np.diag(ahead + behind), np.triu_indices(len(axes), 1)
        hessian[i, j] = hessian[j, i] = rises(axes[i] + axes[j]) - ahead[i] - ahead[j]
        return (ahead - behind) / 2, hessian

    def _step(self, radius: float) -> None:
        """Backtrack along Newton's step to a lower point, for as long as the predicted gain is notable."""
        oracle, longest = self.oracle, radius / self._lengths(self.axes)
        newton = np.clip(
            -self.slopes * (np.abs(self.slopes) > self.noise) / self.stiffness, -longest, longest
        )
        for _ in range(MAX_BACKTRACKS):
            if not -self.slopes @ newton > self.noise:
                return
            x = oracle.box.clip(self.at.x + newton @ self.axes)
            if -np.inf < oracle.value(x) < self.at.f:
                self.at = oracle.evaluate(x)
                self.slopes += self.curvatures * newton
                return
            newton /= SHRINKAGE
