"""Newton's direction for a narrow array in memory, whose Hessian comes with each gradient for little more."""

from functools import partial
from typing import Any

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, emptied
from thalweg.blocks.threads import in_threads
from thalweg.glm.cholesky import PIVOT_TOLERANCE
from thalweg.glm.directions import LANDING_PIVOT, SMALL_PROBLEM_PIVOT, Step
from thalweg.glm.duality import SMALL_MOVE, Correction
from thalweg.glm.hessian_estimate import FORMED_ROUNDING
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.statistics import target_sums
from thalweg.kernels import narrow
from thalweg.kernels.storage import aligned_zeros, frozen, readable

# What a row costs in a pass with the Hessian, in nanoseconds: by output, by column, and by product.
OUTPUT_COST, COLUMN_COST, PRODUCT_COST = 1.5, 0.25, 0.018
CHEAP_ROW, CHEAP_PASS = 30, 1.5e6  # beyond both, a Hessian on a sample, kept for several steps, is quicker
MOST_PARAMETERS = 128  # with more, LAPACK factorises faster
MOST_COPIED = 1 << 17  # entries that are not in C order
FREE_PASS = 6e4  # about the Python around a fit. Such passes are repeated to full precision
THREAD_PASS = 1.1e5  # for each thread. Waking one and waiting for it takes half of this
LEAST_SAMPLED_PASS = 1.5e5  # a cheaper one doesn't repay a start from a sample
SAMPLE_SHARE, LARGEST_SHARE, ROWS_PER_PARAMETER = 1 / 12, 1 / 4, 30


class SmallPivot(Exception):
    """The Hessian has a direction so flat that it must be measured on the rows, as `PivotedCholesky` does."""


def _pass_cost(objective: LinearObjective) -> float | None:
    """Of one of `ExactNewton`'s passes, in nanoseconds. None where the objective is not one for it."""
    blocks, outputs, size = objective.blocks, objective.outputs, objective.blocks.width + 1
    if not (isinstance(blocks, InMemory) and isinstance(blocks.block.rows, np.ndarray)):
        return None
    if size * outputs > MOST_PARAMETERS or objective.family.piecewise or objective.user_penalty.l1.size:
        return None
    products = size * (size + 1) / 2 * max(outputs * (outputs - 1) / 2, 1)
    row = OUTPUT_COST * outputs + COLUMN_COST * size + PRODUCT_COST * products
    cost = row * blocks.rows
    return (
        cost
        if cost < CHEAP_PASS or (row < CHEAP_ROW and blocks.block.rows.dtype in (np.float32, np.float64))
        else None
    )


class ExactNewton:
    """d = −H⁻¹∇F, where one pass of `kernels/narrow.py` gives F, ∇F and H together.

    It is a `SearchDirection` that also evaluates the objective. H is kept over a short step only.
    """

    name, patience = "Newton", 0

    def __init__(self, objective: LinearObjective, cost: float) -> None:
        assert isinstance(objective.blocks, InMemory)
        self._objective, self.small, self._constant = objective, cost < FREE_PASS, objective.family.quadratic
        threads = max(1, min(objective.blocks.most_threads, int(cost / THREAD_PASS)))
        self._sweeps = _Sweeps(
            objective, objective.blocks.parts_for(threads), threads, objective.scaling.centre
        )
        self._factor, self._ridge = objective.scaling.factor, frozen(objective.penalty.ridge)
        self._by_column, count = self._factor[:, None], len(self._factor) * objective.outputs
        self._cholesky = np.empty((2 * count + 2, count)), np.empty(count, np.uint64)
        self._measured_at: np.ndarray | None = None
        self._latest: tuple[Iterate, np.ndarray, list[float]] | None = None
        share = max(SAMPLE_SHARE, ROWS_PER_PARAMETER * count / objective.blocks.rows)
        self.share = (
            share if cost > LEAST_SAMPLED_PASS and share < LARGEST_SHARE and not self._constant else None
        )
        """Of the rows, in a sample that is worth solving first."""

    @classmethod
    def of(cls, objective: LinearObjective) -> "ExactNewton | None":
        """None unless the objective is smooth, and its rows are a narrow array in memory."""
        cost = _pass_cost(objective)
        return None if cost is None else cls(objective, cost)

    @property
    def sample(self) -> LinearObjective | None:
        return self._objective.sampled(self.share) if self.share else None

    def constant_loss(self, theta: np.ndarray, starts_there: bool) -> float:
        """The objective of intercepts alone. If the descent `starts_there`, this is its first pass."""
        objective = self._objective
        if starts_there and not self.share:
            return self.evaluate(theta).loss
        assert isinstance(objective.blocks, InMemory)
        bare = _without_columns(
            objective.blocks.block, max(objective.outputs, 2) * objective.family.classifies
        )
        return _Sweeps(objective, [bare], 1, np.empty(0))(theta[-1:], False).item(-1, 0) / objective.weight

    def evaluate(self, theta: np.ndarray) -> Iterate:
        """The objective and its gradient. Newton's direction from there is worked out with them."""
        if self._latest is not None and self._latest[0].theta is theta:
            return self._latest[0]
        measure, weight = self._is_stale(theta), self._objective.weight
        sums, result = self._sweeps(theta * self._by_column, measure), np.empty((2, *theta.shape))
        value, *figures = narrow.solve(
            sums, theta, self._factor, self._ridge, weight, measure, *self._cholesky, result
        )
        point = Iterate(theta, value, value, 0.0, result[0])
        self._latest, self._measured_at = (
            (point, result[1], figures),
            theta if measure else self._measured_at,
        )
        return point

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
        enough = SMALL_PROBLEM_PIVOT if self.small and self._measured_at is point.theta else LANDING_PIVOT
        lands = self._constant and least_pivot >= enough
        return Step(direction, slope, correction, FORMED_ROUNDING * length**2 if lands else np.inf)

    def moved(self, old: Iterate, new: Iterate) -> None:
        pass

    def forget(self) -> None:
        pass

    def _is_stale(self, theta: np.ndarray) -> bool:
        if self._measured_at is None or self._constant:
            return self._measured_at is None
        return self.small or not self._objective.move_bound(theta - self._measured_at) <= SMALL_MOVE


def _without_columns(block: Block, classes: int) -> Block:
    """The rows as a model of intercepts alone sees them. Without offsets, a class's are all alike."""
    if classes and block.offset is None:
        weight = target_sums(block.target, block.weight, classes)
        return Block(np.empty((classes, 0)), np.arange(float(classes)), weight)
    return block._replace(rows=emptied(block.rows))


def _as_read(rows: Any) -> np.ndarray:
    """Many floats are read where they lie, in any order. A few are copied, which spares a compilation."""
    if rows.size <= MOST_COPIED or rows.flags.c_contiguous or rows.dtype not in (np.float32, np.float64):
        return readable(rows)
    view = rows.view()
    view.flags.writeable = False
    return view


class _Sweeps:
    """Passes over some `parts` of the rows, each with its own room, which are added up in order."""

    def __init__(
        self, objective: LinearObjective, parts: list[Block], threads: int, centre: np.ndarray
    ) -> None:
        outputs, unit_curvature = objective.outputs, objective.family.quadratic and parts[0].weight is None
        self._lines, height, self._shape = narrow.arrangement(len(centre) + 1, outputs, unit_curvature)
        self._loss, self._centre = tuple(objective.code), centre
        self._sweep = narrow.sweep if outputs == 1 else narrow.sweep_softmax
        self._threads = threads
        self._parts = [
            ((_as_read(part.rows), *map(frozen, part[1:4])), aligned_zeros(height, narrow.RUN))
            for part in parts
        ]

    def __call__(self, weights: np.ndarray, measure: bool) -> np.ndarray:
        if len(self._parts) == 1:
            return self._sums(weights, measure, self._parts[0])
        total, sums = np.zeros(self._shape), partial(self._sums, weights, measure)
        for first in range(0, len(self._parts), self._threads):
            total = sum(in_threads(sums, self._parts[first : first + self._threads]), total)
        return total

    def _sums(self, weights: np.ndarray, measure: bool, part: Any) -> np.ndarray:
        sums = np.zeros(self._shape)
        self._sweep(part[0], self._loss, weights, self._centre, self._lines, measure, part[1], sums)
        return sums
