"""The stopping test of `auto`: a lower bound on the optimum. `converged` rests on this alone."""

from functools import cached_property

import numpy as np

from thalweg.blocks.rows import Block
from thalweg.core.run import Ending
from thalweg.core.wording.models import Certified
from thalweg.glm.directions import Step
from thalweg.glm.duality import Correction, Gap, duality_gap, intercept_correction, penalty_gap
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.separation import gain_at_infinity, is_separated, may_be_unbounded, one_sided_columns
from thalweg.kernels import passes
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import tiles

EXACT_FIT = 1e-12  # of the null loss. A relative tolerance means nothing at an optimum of 0
EPSILON = float(np.finfo(float).eps)
PROMISING_SLOPE = 4  # times the allowed gap. A steeper step shows that no bound can hold yet
VANISHING_GAIN = 1e-13  # of the loss: a long Newton step that gains less is on its way to infinity
LAST_GAIN = 1e-9  # enough where that is known already. Later steps would follow rounding
RECEDING_STEPS = 3  # so many such steps show it. Near a minimum, they would have become short
FADED_SLOPE = 1e-9  # of the loss. A row far on the wrong side has a slope of the order of its weight

# The estimate, where there is no penalty and no factorisation.
NEAREST_DEPENDENCE = 1e-9  # the least relative singular value that it allows for
DECREMENT_ROUNDING = 1e-28  # of the null loss: rounding in the gradient leaves a decrement of about this

# The precision of a robust loss.
ORDINARY_SHARE, OUTLYING = 0.75, 16  # an outlier's residual is this many times what that share stays under
LEAST_ORDINARY = 1e-6  # of the target's spread: smaller residuals count as an exact fit of those rows
EXPONENTS = 1100  # a float's binary exponent lies within this of 0


class Certificate:
    """Keeps a lower bound L on the optimum, and certifies a loss F once F − L ≤ tol·L.

    L is a dual objective: F less a gap that `duality.py` derives, or a specialised solver's own. It starts at
    0, the dual objective at u = 0, unless the objective may have no minimum.

    There is one exception. With no penalty and no factorised Hessian, no feasible dual point is known. The
    gap is then `estimated`, as if the whole gradient lay along the flattest direction that is allowed for.

    Outliers can make up nearly all of a robust loss, so that `tol` would say nothing about the other rows.
    Such a fit is `settled` only once the gap is within `tol` of the loss without the outliers' excess.
    """

    def __init__(self, objective: LinearObjective, tol: float, null_loss: float) -> None:
        self._objective, self.tol, self._null_loss = objective, tol, null_loss
        self._may_be_unbounded = may_be_unbounded(objective)
        self._exact_fit = EXACT_FIT * null_loss + objective.rounding()
        self._robust = objective.family.piecewise and not objective.family.classifies
        self._precise, self._receding_steps = not self._robust, 0
        self._examined: Iterate | None = None
        self.lower_bound = -np.inf if self._may_be_unbounded else 0.0
        self.estimated = False
        self.receded = False
        """Whether some rows have gone so far that rounding hides them, here or in a subproblem."""
        self.inflation = objective.outlier_inflation
        """How many times outliers inflated the loss, when that was last measured."""

    def certifies(self, loss: float, tol: float | None = None) -> bool:
        """Whether this loss is within the tolerance of the lower bound, or is an exact fit."""
        return self.is_exact_fit(loss) or loss - self.lower_bound <= (tol or self.tol) * self.lower_bound

    def settled(self, loss: float) -> bool:
        """Whether this loss is certified, and as precisely as outliers require."""
        return self.certifies(loss) and (self._precise or self.is_exact_fit(loss))

    def is_exact_fit(self, loss: float) -> bool:
        return self.lower_bound >= 0 and loss <= self._exact_fit

    @cached_property
    def has_no_minimum(self) -> bool:
        """Whether some column proves that on its own."""
        return self._may_be_unbounded and bool(one_sided_columns(self._objective).size)

    def is_unbounded(self, loss: float) -> bool:
        """Whether the objective has shown that it has no minimum."""
        return self._may_be_unbounded and (
            self.receded
            or self._receding_steps >= RECEDING_STEPS
            or is_separated(self._objective, loss, self._null_loss)
        )

    def allowed_gap(self, loss: float) -> float:
        """Outliers count only once the loss is certified, and so their inflation has been measured."""
        return self.tol * loss / (self.inflation if self.inflation != 1 and self.certifies(loss) else 1)

    def examine(self, objective: LinearObjective, point: Iterate, step: Step) -> bool:
        """Raise the lower bound from an iterate and its step. True if a fresh Hessian might certify it.

        A gap may cost a pass, so it is worked out only where its parts that are free leave room for it.
        """
        room = self.allowed_gap(point.loss) - point.smoothing_gap
        if not -step.slope <= PROMISING_SLOPE * room or self.settled(point.loss):
            return False
        correction, failed = step.correction() if step.correction else None, False
        if correction is not None and correction.curvature / 2 <= room:
            gap = duality_gap(objective, point, correction)
            self._accept(point.theta, point.loss, gap)
            if correction.faded is not None:  # rows on the wrong side would have kept their slope
                self.receded |= abs(np.vdot(point.gradient, correction.faded)) < FADED_SLOPE * point.value
            else:
                self._receding_steps += gap.size == np.inf and self._gains_nothing(point, correction)
            failed = not self.settled(point.loss)
            if not failed:
                return False
        if not objective.penalty.absent:
            self.examine_point(objective, point)
        elif correction is None and step.solvable:
            return -step.slope <= room
        elif correction is None:
            unexplained = max(abs(step.slope) - DECREMENT_ROUNDING * self._null_loss, 0)
            if (hidden := unexplained / NEAREST_DEPENDENCE**2 / 2) <= room:
                self.estimated = True
                self._accept(point.theta, point.loss, Gap(hidden + point.smoothing_gap))
        return failed and not self.settled(point.loss)

    def examine_point(self, objective: LinearObjective, point: Iterate) -> None:
        """Raise the lower bound of a penalised objective from an iterate alone."""
        if point is self._examined:
            return
        self._examined = point
        rough = penalty_gap(objective, point.theta, objective.centred(point.gradient))
        if rough.size + point.smoothing_gap <= self.allowed_gap(point.loss) and 1 - rough.shrink <= self.tol:
            gap = duality_gap(objective, point, intercept_correction(objective, point))
            self._accept(point.theta, point.loss, gap)

    def offer(self, theta: np.ndarray, loss: float, lower_bound: float) -> None:
        """Take a dual objective that a solver worked out itself, beside its point and that point's loss."""
        self._accept(theta, loss, Gap(abs(loss - lower_bound) + EPSILON * loss))

    def converged(
        self, loss: float, steps: int | None = None, tol: float = 0.0, dependent: bool = False
    ) -> Ending:
        tol = tol or self.tol
        relative = loss - self.lower_bound <= tol * self.lower_bound and loss > 0
        return Certified(loss, tol, not relative, steps, self.estimated and relative, dependent and relative)

    def _gains_nothing(self, point: Iterate, correction: Correction) -> bool:
        gain = correction.curvature / point.value if correction.measured_at is point.theta else np.inf
        if gain < LAST_GAIN and self.has_no_minimum:
            return True
        return (
            gain < VANISHING_GAIN
            and gain_at_infinity(self._objective, point.theta, correction.direction)
            < VANISHING_GAIN * point.value
        )

    def _accept(self, theta: np.ndarray, loss: float, gap: Gap) -> None:
        self.lower_bound = max(self.lower_bound, gap.lower_bound(loss))
        if self._robust and gap.size < np.inf and self.certifies(loss):
            self.inflation = _outlier_inflation(self._objective, theta, self._null_loss)
            self._precise = self.inflation == 1 or gap.size <= self.allowed_gap(loss)


def _outlier_inflation(objective: LinearObjective, theta: np.ndarray, null_loss: float) -> float:
    """The residuals' mean size, over that with the outliers' cut down to `OUTLYING` (winsorised)."""
    scaling = objective.scaling
    weight, sizes = objective.blocks.total(_residuals_by_size, scaling.weights(theta), scaling.shift)
    ordinary = int(np.searchsorted(weight.cumsum(), ORDINARY_SHARE * weight.sum()))
    # However many the outliers are, an ordinary residual is within the target's spread.
    spread = objective.typical_residual(null_loss / objective.outlier_inflation)
    limit = OUTLYING * float(np.clip(np.ldexp(1.0, ordinary - EXPONENTS), LEAST_ORDINARY * spread, spread))
    penalty = float(objective.penalty.value(theta)) * objective.weight
    return max(1.0, (sizes.sum() + penalty) / (np.minimum(sizes, weight * limit).sum() + penalty or np.inf))


def _residuals_by_size(block: Block, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The rows' weight, and their residuals' weighted sizes, by the binary exponent of that size."""
    total = np.zeros((2, 2 * EXPONENTS))
    for tile in tiles(block, passes.tile_rows(block, 1)):
        z = linear_map(tile.rows, weights, shift)[:, 0]
        weight = tile.weight if tile.weight.size else np.ones(len(z))
        sizes = np.where(weight > 0, np.abs(tile.target - (z + tile.offset if tile.offset.size else z)), 0)
        bins = np.where(sizes > 0, np.frexp(sizes)[1] + EXPONENTS, 0)
        total += np.bincount(bins, weight, 2 * EXPONENTS), np.bincount(bins, weight * sizes, 2 * EXPONENTS)
    return total
