"""A named rule's steps on one block: this chooses a kernel of `kernels/sgd.py`, and sets up its call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.blocks.rows import Block, Coded, Csr, Rows, stored
from thalweg.firstorder.problem import OptimizerState
from thalweg.firstorder.rules import Plain, Rule
from thalweg.glm.penalty import Penalty
from thalweg.glm.scaling import Scaling
from thalweg.kernels import sgd
from thalweg.kernels.lanes import LANES
from thalweg.kernels.rules import compiled_rule
from thalweg.kernels.sgd import RADIX, ColumnTerms, LazyUpdate, StepArrays, StepPlan
from thalweg.kernels.storage import NOTHING, aligned_zeros, frozen, readable
from thalweg.kernels.terms import LossCode

ENTRIES_AHEAD = 1000  # about as many as are stepped while memory answers a prefetch
LEAST_ROWS_AHEAD, MOST_ROWS_AHEAD = 2, 16  # that this may come to
LAZY_COST = 4  # a lazy update of a column, against a vectorised step of it
LEAST_DEFERRED_WIDTH = 1000  # with fewer columns, stepping all of them is cheap, and exact
SAME_TO_ROUNDING = 1e-14  # relatively
MOST_SHRINKAGE = 0.5  # of rate·ridge, so that the multiplier 1 − rate·ridge stays well above 0
LEAST_PADDED_STEPS = 1000  # fewer don't repay a copy of the state
FADED = 1e-100  # a smaller factor counts as 0, since products with it could be subnormal, which is slow
_NO_COLUMNS, _NO_MATRIX = frozen(np.empty(0, np.uint64)), np.empty((0, 0))


def whole_tile(block: Block) -> Block:
    """The block as a kernel takes it, in one piece, since a shuffle visits all of it."""
    return Block(readable(block.rows), frozen(block.target), frozen(block.weight), frozen(block.offset))


def column_terms(rows: Rows, scaling: Scaling, penalty: Penalty) -> ColumnTerms:
    """The scaling and the scaled penalty as the kernels take them. Dense columns are centred in `shift`."""
    centre, factor, shift, _ = scaling
    rest, rest_columns = NOTHING, _NO_COLUMNS
    if scaling.rest.size and isinstance(rows, np.ndarray):
        shift = frozen(centre)
    elif scaling.rest.size:
        if isinstance(rows, Coded):
            shift = frozen(centre * (np.arange(len(centre)) < rows.numbers.shape[1]))
        rest = frozen((centre - shift if shift.size else centre) * (factor[:-1] > 0))
        rest_columns = frozen(np.flatnonzero(rest).view(np.uint64))
    scaled = rest_columns.size or np.count_nonzero(factor[:-1] != 1)
    ridge, l1 = map(frozen, penalty)
    return ColumnTerms(
        shift, frozen(factor) if scaled else NOTHING, rest_columns, rest, ridge, l1, bool(factor[-1])
    )


@dataclass
class Stepper:
    """The rows, loss and columns that a rule steps on."""

    tile: Block
    """As `whole_tile` gives it."""
    loss: LossCode
    columns: ColumnTerms
    clock: np.ndarray
    """When each column last took a step, counted from the next step. Only `DEFER` leaves any behind."""
    mean_weight: float
    may_defer: bool
    """Whether the lazy update may be the one that is not exact."""
    sums_losses: bool = False

    def steps(
        self, optimizer: OptimizerState, order: np.ndarray, batch: int, rates: np.ndarray, every: int = 0
    ) -> tuple[np.ndarray, float]:
        """A step for each of `rates`, in one kernel call over `order`, which is passes by rows.

        Returns θ after `every` so many steps, or for 0 after the last, and the sum of the rows' losses.
        """
        tile, columns, count = self.tile, self.columns, len(rates)
        rule, lazy = compiled_rule(optimizer.rule), self.lazy_update(optimizer.rule, batch, rates)
        common_ridge, idle_steps = 0.0, _NO_MATRIX
        if lazy in (LazyUpdate.RESCALE, LazyUpdate.THRESHOLD) and columns.ridge.size:
            columns, common_ridge = columns._replace(ridge=NOTHING), float(columns.ridge.max())
        elif lazy is LazyUpdate.TABULATED_POWER:
            idle_steps = aligned_zeros(RADIX + count // RADIX + 1, 4)
            sgd.tabulate_idle_steps(rule, self._common_ridge, rates[0], every or count, idle_steps)
            idle_steps[np.abs(idle_steps) < FADED] = 0
        if lazy is not LazyUpdate.DEFER:
            self.clock.fill(0)
        ahead = ENTRIES_AHEAD * len(tile.target) // max(stored(tile.rows), 1)
        plan = StepPlan(
            order=order.ravel(),
            rates=rates,
            t=optimizer.t,
            batch=int(batch),
            pass_rows=order.shape[-1],
            record_every=every or count,
            per_weight=1 / self.mean_weight,
            ahead=min(max(ahead, LEAST_ROWS_AHEAD), MOST_ROWS_AHEAD),
            lazy=int(lazy),
            common_ridge=common_ridge,
            sums_losses=self.sums_losses,
        )
        width = len(self.clock)
        moving = [
            each.reshape(-1, width + 1) for each in (optimizer.theta, optimizer.velocity, optimizer.squares)
        ]
        outputs = len(moving[0])
        path = np.empty((count // plan.record_every, outputs, width + 1))
        shared = self.clock, np.empty(outputs), np.empty(outputs), idle_steps
        if self._is_by_rows(batch, lazy):
            loss_sum = self._by_rows(rule, plan, columns, moving, shared, path)
        else:
            scratch = np.zeros((outputs, width + 1)), np.full(width, -1), np.empty(width + 1, np.uint64)
            state = StepArrays._make((*moving, *shared))
            loss_sum = sgd.step_by_batches(tile, self.loss, rule, plan, columns, state, path, *scratch)
        optimizer.t += count
        return path.reshape(len(path), -1), loss_sum

    def lazy_update(self, rule: Rule, batch: int, rates: np.ndarray) -> LazyUpdate:
        """The cheapest lazy update that is exact for this rule and penalty, or `DEFER` where allowed."""
        has_l1, entries = self.columns.l1.size > 0, len(self.clock) * len(self.tile.target)
        mostly_touched = LAZY_COST * batch * stored(self.tile.rows) > entries
        if isinstance(rule, Plain) and not (mostly_touched and (has_l1 or batch > 1)):
            ridge = self._common_ridge
            if ridge == 0 or (ridge is not None and ridge * rates.max() < MOST_SHRINKAGE):
                return LazyUpdate.THRESHOLD if has_l1 else LazyUpdate.RESCALE
        if mostly_touched:
            return LazyUpdate.NONE
        if rule.allows_lazy_updates and not has_l1 and not self.columns.ridge.size:
            rests = rule.step(0.0, 1.0, 1.0, 1.0, 0) == (0, 1, 1)  # no gradient, no move and no decay
            return LazyUpdate.RESCALE if rests else LazyUpdate.TABULATED_POWER
        linear = rule.allows_lazy_updates and not rule.adaptive and not has_l1 and rates.min() == rates.max()
        if linear and not (self.may_defer and isinstance(rule, Plain)):
            return LazyUpdate.MATRIX_POWER if self._common_ridge is None else LazyUpdate.TABULATED_POWER
        return LazyUpdate.DEFER if self.may_defer else LazyUpdate.NONE

    @cached_property
    def _common_ridge(self) -> float | None:
        """The ridge, if it is the same on every column that can move."""
        ridge, factor = self.columns.ridge[:-1], self.columns.factor[:-1]
        live = ridge[factor > 0] if ridge.size and factor.size else ridge
        if not live.size:
            return 0.0
        return float(live[0]) if np.ptp(live) <= SAME_TO_ROUNDING * live[0] else None

    def _is_by_rows(self, batch: int, lazy: LazyUpdate) -> bool:
        """Whether a step is one row, whose entries and `rest_columns` are all that move, once each."""
        if batch > 1:
            return False
        if isinstance(self.tile.rows, Coded):  # an absent code reads as a zero in column 0
            return lazy is LazyUpdate.RESCALE
        return lazy is not LazyUpdate.NONE or isinstance(self.tile.rows, np.ndarray)

    def _by_rows(
        self,
        rule: Any,
        plan: StepPlan,
        columns: ColumnTerms,
        moving: list[np.ndarray],
        shared: Any,
        path: np.ndarray,
    ) -> float:
        rows = self.tile.rows
        is_sparse = isinstance(rows, Csr)
        numbers: Any = _NO_MATRIX if is_sparse else getattr(rows, "numbers", rows)
        general = len(moving[0]) > 1 or columns.l1.size > 0 or (columns.shift.size > 0 and not numbers.size)
        scaled, ridged = columns.shift.size + columns.factor.size > 0, columns.ridge.size > 0
        lazy, centred = max(plan.lazy, LazyUpdate.RESCALE.value), columns.rest_columns.size > 0
        kernel = sgd.step_by_rows(lazy, scaled or general, centred or general, ridged or general, general)
        held = np.zeros(columns.rest.size)
        pads = not is_sparse and len(plan.rates) >= LEAST_PADDED_STEPS
        arrays = list(map(_padded, moving)) if pads else moving
        state = StepArrays._make((*arrays, *shared))
        loss_sum = kernel(self.tile, self.loss, rule, plan, columns, state, path, numbers, held)
        for array, padded in zip(moving, arrays, strict=True) if pads else ():
            array[:, :-1], array[:, -1] = padded[:, : len(self.clock)], padded[:, -1]
        return float(loss_sum)


def _padded(array: np.ndarray) -> np.ndarray:
    """A copy in whole cache lines, with the intercepts in one of their own, so no two stores overlap."""
    outputs, width = len(array), array.shape[1] - 1
    padded = aligned_zeros(outputs, -(-width // LANES) * LANES + LANES)
    padded[:, :width], padded[:, -1] = array[:, :-1], array[:, -1]
    return padded
