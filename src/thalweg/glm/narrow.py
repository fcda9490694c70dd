"""Newton's direction for narrow rows in memory, whose Hessian comes with each gradient for little more."""

from functools import partial

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Coded
from thalweg.glm.cholesky import PIVOT_TOLERANCE
from thalweg.glm.dependence import Dependence
from thalweg.glm.directions import LANDING_PIVOT, SMALL_PROBLEM_PIVOT, Step
from thalweg.glm.duality import SMALL_MOVE, Correction
from thalweg.glm.hessian_estimate import FORMED_ROUNDING
from thalweg.glm.objective import Iterate, LinearObjective, without_columns
from thalweg.glm.sweeps import Sweeps, can_sweep, row_cost
from thalweg.kernels import normal_equations
from thalweg.kernels.storage import frozen

# Costs are in nanoseconds, of a pass with the Hessian.
CHEAP_ROW, CHEAP_PASS = 30, 1.5e6  # beyond both, a Hessian on a sample, kept for several steps, is quicker
# Softmax takes more steps, so half that pass is its limit.
CODED_HANDICAP = 2  # the other methods skip the zeros of a table's categories
FREE_PASS = 6e4  # less than the Python around a fit. Such passes are repeated to full precision
LEAST_SAMPLED_PASS = 1.5e5  # a cheaper one doesn't repay a start from a sample
SAMPLE_SHARE, LARGEST_SHARE, ROWS_PER_PARAMETER = 1 / 16, 1 / 4, 20
MOST_PARAMETERS = 128  # with more, LAPACK factorises faster
_NO_GAUGE = np.empty((0, 0))


class SmallPivot(Exception):
    """The Hessian has a direction so flat that it must be measured on the rows, as `PivotedCholesky` does."""


class ExactNewton:
    """d = −H⁻¹∇F, where one pass of `kernels/narrow.py` gives F, ∇F and H together.

    It is a `SearchDirection` that also evaluates the objective. H is kept over a short step only.
    """

    name, patience = "Newton", 0

    def __init__(self, objective: LinearObjective) -> None:
        self._objective, self._constant = objective, objective.family.quadratic
        self._sweeps = objective.sweeps(hessian=True)
        cost = self._sweeps.cost
        self.small = cost < FREE_PASS
        self._factor, self._ridge = objective.scaling.factor, frozen(objective.penalty.ridge)
        self._by_column, count = self._factor[:, None], len(self._factor) * objective.outputs
        self._cholesky = np.empty((2 * count + 2, count)), np.empty(count, np.uint64)
        self._measured_at: np.ndarray | None = None
        self._gauge, self._may_depend = _NO_GAUGE, True
        self.dependence: Dependence | None = None
        """It is looked for once, at the first small pivot."""
        self._latest: tuple[Iterate, np.ndarray, list[float]] | None = None
        """The last point, its direction, and what else `normal_equations.solve` found there."""
        share = max(SAMPLE_SHARE, ROWS_PER_PARAMETER * count / objective.blocks.rows)
        self.share = (
            share if cost > LEAST_SAMPLED_PASS and share < LARGEST_SHARE and not self._constant else None
        )
        """Of the rows, in a sample that is worth solving first."""

    @classmethod
    def of(cls, objective: LinearObjective) -> "ExactNewton | None":
        """None unless the objective is smooth, and its rows are a narrow array or table in memory."""
        blocks, outputs = objective.blocks, objective.outputs
        if objective.family.piecewise or objective.user_penalty.l1.size or not can_sweep(blocks, outputs):
            return None
        assert isinstance(blocks, InMemory)
        row = row_cost(blocks.width, outputs, hessian=True)
        row *= CODED_HANDICAP if isinstance(blocks.block.rows, Coded) else 1
        is_cheap = row < CHEAP_ROW or row * blocks.rows < CHEAP_PASS / (1 + objective.softmax)
        return cls(objective) if is_cheap and (blocks.width + 1) * outputs <= MOST_PARAMETERS else None

    @property
    def sample(self) -> LinearObjective | None:
        sample = self._objective.sampled(self.share) if self.share else None
        return sample if sample and sample.weight else None

    def constant_loss(self, theta: np.ndarray, starts_there: bool) -> float:
        """The objective of intercepts alone. If the descent `starts_there`, this is its first pass."""
        objective = self._objective
        if starts_there and not self.share:
            return self.evaluate(theta).loss
        assert isinstance(objective.blocks, InMemory)
        bare = InMemory(without_columns(objective.blocks.block, objective.classes))
        sweeps = Sweeps(
            bare, np.empty(0), objective.loss, objective.loss_parameter, objective.outputs, hessian=False
        )
        return sweeps(theta[-1:], False).item(-1, 0) / objective.weight

    def evaluate(self, theta: np.ndarray) -> Iterate:
        """The objective and its gradient. Newton's direction from there is worked out with them."""
        if self._latest is not None and self._latest[0].theta is theta:
            return self._latest[0]
        measure = self._is_stale(theta)
        sums = self._sweeps(theta * self._by_column, measure)
        point, direction, figures = self._solve(sums, theta, measure)
        if measure:
            self._measured_at = theta
            if self._may_depend and not figures[-1] >= LANDING_PIVOT and self._finds_dependence(sums):
                point, direction, figures = self._solve(sums, theta, measure)
        if self.dependence:
            direction -= self.dependence.projection.dot(theta + direction)
            if self._ridge.size:  # nothing else slopes that way
                figures[0] = min(figures[0], float(np.vdot(direction, point.gradient)))
        self._latest = point, direction, figures
        return point

    def _solve(
        self, sums: np.ndarray, theta: np.ndarray, measured: bool
    ) -> tuple[Iterate, np.ndarray, list[float]]:
        result, weight = np.empty((2, *theta.shape)), self._objective.weight
        value, *figures = normal_equations.solve(
            sums, theta, self._factor, self._ridge, self._gauge, weight, measured, *self._cholesky, result
        )
        return Iterate(theta, value, value, 0.0, result[0]), result[1], figures

    def _finds_dependence(self, sums: np.ndarray) -> bool:
        self._may_depend, self.dependence = False, Dependence.of(self._objective, sums)
        if self.dependence:
            roots = self._cholesky[0][-2, :: self._objective.outputs]
            self._gauge = self.dependence.curvature(roots * roots)
        return bool(self.dependence)

    def step(self, objective: LinearObjective, point: Iterate, measure: bool) -> Step:
        if measure and self._measured_at is not point.theta and not self._constant:
            self._latest = self._measured_at = None
        self.evaluate(point.theta)
        assert self._latest is not None and self._measured_at is not None
        _, direction, (slope, length, least_pivot) = self._latest
        if not (least_pivot > PIVOT_TOLERANCE and slope > -np.inf):
            raise SmallPivot
        correction = partial(Correction, direction, -slope, None, objective, self._measured_at)
        # A second solve refines the first, and gains as many digits again.
        fresh = self._measured_at is point.theta
        lands = self._constant and least_pivot >= (
            SMALL_PROBLEM_PIVOT if self.small and fresh else LANDING_PIVOT
        )
        rounding = FORMED_ROUNDING * length**2 if lands else np.inf
        return Step(direction, slope, correction, rounding, False, fresh and least_pivot >= LANDING_PIVOT)

    def moved(self, old: Iterate, new: Iterate) -> None:
        pass

    def forget(self) -> None:
        pass

    def _is_stale(self, theta: np.ndarray) -> bool:
        if self._measured_at is None or self._constant:
            return self._measured_at is None
        return self.small or not self._objective.move_bound(theta - self._measured_at) <= SMALL_MOVE
