"""When to solve an L1 problem's working set on a copy of its columns, which to copy, and how precisely."""

from typing import NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.glm.column_descent import ColumnDescent
from thalweg.glm.column_model import MODEL_SWEEPS, SPARSE_ENTRY, SWEEP_CALL, dense_costs
from thalweg.glm.costs import HessianPlan
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.plan import Plan

# Which columns.
TALL_SHARE, WIDE_SHARE = 0.05, 0.15  # of them all, at first. Few rows rank the columns poorly
FAR_VIOLATION = 0.4  # copying sparse columns reads every entry, so those from this KKT ratio up come along
CHEAP_COPY = 1e6  # entries. Copying so few costs less than coming back for more

# When. Costs are in the cost model's nanoseconds.
COPIED_ENTRY = 1.0
LEAST_COPIED = 3e4  # entries. With fewer, the Hessian itself costs next to nothing
USUAL_SWEEPS = 15  # for one Newton step
SPARSE_SWEEPS = 30  # to allow for where no Gram matrix can take over
NEWTON_STEPS = 3  # on one working set, where the loss is no quadratic
PASSES_SAVED = 3  # by the Hessian of all the rows in place of a sample's
MOST_SWEEPS = 2000  # on one working set. Needing more shows columns too nearly dependent for sweeps
POOR_REDUCTION, MOST_POOR_ROUNDS = (
    0.2,
    3,
)  # so do rounds on a Gram matrix that leave this much of the violation

# How precisely, as the largest KKT violation.
LOOSEST_KKT, TIGHTEST_KKT = 0.2, 5e-7  # the certificate needs a violation a little below the default `tol`
SETTLED_DENSE, SETTLED_SPARSE = 0.3, 3.0  # from here on, the columns that were left out seldom come in
ONE_ROUND_REDUCTION = 2e-7  # the most that rounding in float32 allows
FIRST_ROUND_REDUCTION = 1e-4  # where that is too little, the round stops about one Newton step short
POLISHED_KKT = 0.01  # from here on, a small problem gets all its digits from the Hessian
LEAST_KKT_REDUCTION = 0.1  # in any round
KKT_ROUNDING = 1e-13  # no smaller violation can be told from none


class Budget(NamedTuple):
    """For the descent on one working set."""

    most: float
    usual: float
    is_last_resort: bool
    """Whether the Hessian is unaffordable."""


class WorkingColumns:
    """Gives `ProximalNewton` its directions by `ColumnDescent`, for as long as that is the cheaper way."""

    def __init__(self, objective: LinearObjective, plan: Plan) -> None:
        costs, self._tightest = plan.costs, max(TIGHTEST_KKT, (plan.tol or 0) / 2)
        self._polishes = plan.polishes and costs.small  # the last digits then come from the Hessian
        self._objective, self._costs, blocks = objective, costs, objective.blocks
        # Smoothing puts nearly all the curvature on a few rows, and sweeps then crawl.
        self._possible = isinstance(blocks, InMemory) and objective.outputs == 1 and not objective.smoothing
        self._sparse = isinstance(blocks, InMemory) and not isinstance(blocks.block.rows, np.ndarray)
        self._descent: ColumnDescent | None = None
        # On a small problem, a copy must save several measures of the Hessian.
        few_measures = objective.family.quadratic or not plan.polishes or blocks.stored < LEAST_COPIED
        self._yields_to_hessian = self._polishes if self._sparse else costs.small and few_measures
        self._violation, self._poor_rounds = np.inf, 0
        self.failed = False
        """Whether even the most sweeps left a working set unsolved, so that no more are tried."""
        self.least_room = 0
        """The size of working set that is worth taking at once. Sparse columns are copied all together."""
        if self._possible and not self._yields_to_hessian:
            share = WIDE_SHARE if blocks.width > blocks.rows else TALL_SHARE
            self.least_room = blocks.width + 1 if self._sparse else int(share * blocks.width)

    def budget(
        self, chosen: np.ndarray, plan: HessianPlan | None, violation: float, steps_made: int
    ) -> Budget | None:
        """The descent may cost as much as the Hessian's way would. None says that this is the better one."""
        polishing = self._polishes and violation < POLISHED_KKT
        if not self._possible or self.failed or (plan and (self._yields_to_hessian or polishing)):
            return None
        objective, one_pass, rows = self._objective, self._costs.one_pass, self._objective.blocks.rows
        columns = chosen[chosen < objective.blocks.width]
        missing = len(columns if self._descent is None else self._descent.store.missing(columns))
        if self._sparse:
            sweep = SPARSE_ENTRY * rows * objective.statistics.share[columns].sum() + SWEEP_CALL
            solve, copy = SPARSE_SWEEPS * sweep, one_pass * bool(missing)
        else:
            sweep, gram = dense_costs(len(columns), rows)
            solve, copy = min(USUAL_SWEEPS * sweep, gram), COPIED_ENTRY * rows * missing
        steps = 1 if objective.family.quadratic else NEWTON_STEPS
        usual = steps * (solve + MODEL_SWEEPS * sweep)
        if plan is None:
            return Budget(MOST_SWEEPS * sweep, usual, True)
        # A sample's Hessian costs further passes, but not at the first step, which only finds the set.
        passes = steps - 1 + PASSES_SAVED * (plan.share < 1 and steps_made > 0)
        most = steps * plan.cost + passes * one_pass - copy
        return Budget(min(most, MOST_SWEEPS * sweep), usual, False) if most >= usual else None

    def direction(
        self, point: Iterate, kkt_ratio: np.ndarray, chosen: np.ndarray, violation: float, budget: Budget
    ) -> np.ndarray:
        """The way to the optimum over the `chosen` columns and those that were copied before."""
        descent = self._descent = self._descent or ColumnDescent(self._objective, point.loss)
        store, kkt_ratio = descent.store, kkt_ratio[:-1]
        columns = chosen[chosen < len(kkt_ratio)]
        if (kkt_ratio[store.missing(columns)] > 1).any():
            store.add(self._worth_copying(columns, kkt_ratio))
        else:
            self._poor_rounds += violation > POOR_REDUCTION * self._violation
        self._violation = violation
        columns, limit = (
            ((store.slots >= 0) & (kkt_ratio > 0)).nonzero()[0],
            descent.solver.cost + budget.most,
        )
        reached = descent.minimise(
            point, columns, self._tolerance(violation, budget, store.is_complete), limit
        )
        if descent.solver.cost >= limit or (self._poor_rounds >= MOST_POOR_ROUNDS and not self._sparse):
            self._yields_to_hessian, self.failed = True, budget.is_last_resort
        return (reached - point.theta).ravel()

    def _worth_copying(self, chosen: np.ndarray, kkt_ratio: np.ndarray) -> np.ndarray:
        """With the sparse columns that may yet be needed. If that is most of them, all."""
        everything = np.arange(len(kkt_ratio))
        if self._objective.blocks.stored < CHEAP_COPY:
            return everything
        if not self._sparse:
            return chosen
        likely = (kkt_ratio > FAR_VIOLATION).nonzero()[0]
        return likely if 2 * len(likely) < len(kkt_ratio) else everything

    def _tolerance(self, violation: float, budget: Budget, is_complete: bool) -> float:
        """The last digits are in vain if further columns come in, but they may save a pass over the rows."""
        if budget.usual < self._costs.one_pass / 2:
            tol = self._tightest
        elif is_complete or violation < (SETTLED_SPARSE if self._sparse else SETTLED_DENSE):
            in_reach = ONE_ROUND_REDUCTION * violation < self._tightest
            tol = self._tightest if in_reach else FIRST_ROUND_REDUCTION * violation
        else:
            tol = LOOSEST_KKT
        if self._polishes and not budget.is_last_resort:
            tol = max(tol, POLISHED_KKT / 2)
        return max(min(tol, LEAST_KKT_REDUCTION * violation), KKT_ROUNDING)
