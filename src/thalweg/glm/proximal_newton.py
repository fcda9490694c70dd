"""The search direction under an L1 penalty, which lands on exact zeros."""

from dataclasses import replace

import numpy as np
import scipy

from thalweg.glm import orthant_newton
from thalweg.glm.column_descent import working_set
from thalweg.glm.coordinate_descent import minimise_quadratic
from thalweg.glm.costs import LARGEST_DENSE, CostModel, HessianPlan
from thalweg.glm.directions import Step
from thalweg.glm.hessian import arrowhead_hessians, softmax_hessian
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.owl_qn import OwlQn
from thalweg.glm.plan import Plan
from thalweg.glm.working_columns import PASSES_SAVED, WorkingColumns

BY_HESSIAN, BY_SWEEPS = "Newton on a working set of columns", "coordinate descent on a working set of columns"
BY_OWL_QN = "L-BFGS within the coefficients' signs"
CREEPING_STEPS = 30  # on one smoothing. Newton's method needs far fewer, unless rounding holds it back

# The working set.
LEAST_WORKING_SET = 100  # a matrix this small costs next to nothing
LEAST_LONG_COLUMNS = 15  # for a quadratic with costly passes, where copying 100 would take a whole pass
GROWTH = 3  # the most columns in the set, for each non-zero coefficient
FULL = 0.85  # a set with this share of non-zeros was far too small, and grows twice over

# Solving it with the Hessian.
SUBPROBLEM_TOL, INCOMPLETE_SUBPROBLEM_TOL = 1e-9, 1e-3  # looser while the set still lacks violators
FAST_CONTRACTION = 0.03  # the Hessian is reused while each step leaves less than this of the decrement
SAMPLE_CONTRACTION = 0.2  # the same for a sample's, which does little better when it is fresh
SECANT_RANGE = 3  # a step along which the curvature is off by more than this factor corrects nothing
SAMPLED_STEPS = 12  # a fair sample's Hessian converges in fewer. After these, all rows are used
AFFORDABLE_PASSES, AFFORDABLE_CONSTANT_PASSES = 20, 60  # for one Hessian. A constant one is measured once
AFFORDABLE_COST = 2e7  # nanoseconds: for any problem

# The sample whose optimum is the start.
START_ROWS, START_ENTRIES = 3, 400  # for each column, and in a typical one
LEAST_START, LARGEST_START = 0.04, 0.13  # shares of the rows
COSTLY_PASS = 3e6  # nanoseconds. With cheaper passes, the sample's own steps cost more than they save


class ProximalNewton:
    """Minimises the objective, or its quadratic model, on a working set (Lee, Sun and Saunders, 2014).

    The set holds the non-zero coefficients, and the zeros that most violate the KKT condition |gⱼ| ≤ l1ⱼ
    (as in Johnson and Guestrin's Blitz, 2015). Coordinate descent solves the subproblem, in the cheaper of
    two ways: on the set's Hessian, or on a copy of its columns. Once sweeps of the columns have cost as much
    as the Hessian would, that is taken instead. Where neither will fit, the direction is OWL-QN's. Where the
    formed Hessian has too few digits, so that steps only creep, it is `OrthantNewton`'s.
    """

    name = BY_HESSIAN
    patience = 0

    def __init__(self, objective: LinearObjective, plan: Plan) -> None:
        costs = plan.costs
        self._objective, self._costs = objective, costs
        self._l1 = np.repeat(objective.penalty.l1, objective.outputs)
        live = np.repeat(objective.scaling.factor > 0, objective.outputs)
        self._unpenalised = (live & (self._l1 == 0)).nonzero()[0]
        self._inverse_l1 = np.divide(1, self._l1, out=np.zeros(len(live)), where=live & (self._l1 > 0))
        self._hessian, self._owl_qn = _WorkingHessian(costs), OwlQn(self._l1, live, costs)
        few = objective.family.quadratic and costs.one_pass > COSTLY_PASS and costs.shape.in_memory
        self._least_room = LEAST_LONG_COLUMNS if few else LEAST_WORKING_SET
        self._steps, self._room = 0, np.inf
        self._columns = WorkingColumns(objective, plan)

    @property
    def sample(self) -> LinearObjective | None:
        """Rows whose own optimum shows which columns matter, where that saves several Newton steps."""
        shape = self._costs.shape
        rows = shape.width * max(START_ROWS, START_ENTRIES * shape.rows / max(shape.stored, 1))
        share, curved = max(rows / shape.rows, LEAST_START), shape.family.link in ("logit", "log")
        if not curved or share > LARGEST_START or self._costs.one_pass < COSTLY_PASS:
            return None
        sample = self._objective.sampled(share)
        return sample if sample.weight else None

    def step(self, objective: LinearObjective, point: Iterate, measure: bool) -> Step:
        if self._steps >= CREEPING_STEPS and point.theta.size <= orthant_newton.LARGEST:
            self.name = orthant_newton.OrthantNewton.name
            return orthant_newton.OrthantNewton().step(objective, point, measure)
        theta, gradient = point.theta.ravel(), point.gradient.ravel()
        nonzero, kkt_ratio = (theta != 0).nonzero()[0], np.abs(gradient) * self._inverse_l1
        off_balance = np.abs(gradient[nonzero] + self._l1[nonzero] * np.sign(theta[nonzero]))
        violation = (off_balance * self._inverse_l1[nonzero]).max(initial=max(kkt_ratio.max() - 1, 0))
        kkt_ratio[nonzero] = kkt_ratio[self._unpenalised] = np.inf
        growth = GROWTH**2 if len(nonzero) > FULL * self._room else GROWTH
        self._room = room = max(growth * len(nonzero), self._least_room, self._columns.least_room)
        chosen = working_set(kkt_ratio, room)
        if not len(chosen):
            return Step(np.zeros(point.theta.shape), 0.0)
        plan = self._hessian.plan(objective, chosen, at_any_cost=self._columns.failed)
        if budget := self._columns.budget(chosen, plan, violation, self._hessian.steps):
            self.name = BY_SWEEPS
            direction = self._columns.direction(point, kkt_ratio, chosen, violation, budget)
        elif plan is not None:
            self.name = BY_HESSIAN
            direction = self._hessian.direction(
                objective, point, self._l1, kkt_ratio > 1, chosen, plan, measure
            )
        else:
            self.name = BY_OWL_QN
            direction, slope = self._owl_qn.direction(objective, point, measure)
            return Step(direction.reshape(point.theta.shape), slope)
        # gᵀd plus the change in the L1 penalty is the slope in Armijo's condition for a proximal step.
        moved = (direction != 0).nonzero()[0]
        before, step = theta[moved], direction[moved]
        slope = float(gradient[moved] @ step + self._l1[moved] @ (np.abs(before + step) - np.abs(before)))
        self._hessian.record(slope)
        return Step(direction.reshape(point.theta.shape), slope)

    def moved(self, old: Iterate, new: Iterate) -> None:
        self._owl_qn.moved(old, new)
        self._hessian.moved(old, new)
        self._steps += self.name == BY_HESSIAN

    def forget(self) -> None:
        self._owl_qn.forget()
        self._hessian.forget()
        if self._steps < CREEPING_STEPS:
            self._steps = 0


class _WorkingHessian:
    """The Hessian on a working set, which is kept for as long as it serves."""

    def __init__(self, costs: CostModel) -> None:
        self._costs = costs
        self._chosen, self._matrix = np.empty(0, int), np.empty((0, 0))
        self._sample: LinearObjective | None = None
        self.steps, self._changes = 0, False
        self._slope = self._contraction = self._share = -np.inf

    def plan(self, objective: LinearObjective, chosen: np.ndarray, at_any_cost: bool) -> HessianPlan | None:
        """The way to measure it on these parameters, unless that costs too much."""
        costs, quadratic = self._costs, objective.family.quadratic
        if len(chosen) > LARGEST_DENSE:
            return None
        columns = chosen if objective.outputs == 1 else np.unique(chosen // objective.outputs)
        plan = (
            costs.joint(columns, len(chosen)) if objective.softmax else costs.separate(costs.layout(columns))
        )
        if quadratic and plan.cost / plan.share < PASSES_SAVED * costs.one_pass:
            return plan._replace(share=1.0, cost=plan.cost / plan.share)
        passes = AFFORDABLE_CONSTANT_PASSES if quadratic else AFFORDABLE_PASSES + self.steps
        return plan if at_any_cost or plan.cost <= passes * costs.one_pass + AFFORDABLE_COST else None

    def direction(
        self,
        objective: LinearObjective,
        point: Iterate,
        l1: np.ndarray,
        violates: np.ndarray,
        chosen: np.ndarray,
        plan: HessianPlan,
        measure: bool,
    ) -> np.ndarray:
        """d = argmin gᵀd + ½dᵀHd + Σ l1·|θ + d|, on `chosen` or an earlier set with all the violators."""
        theta, gradient, violators = point.theta.ravel(), point.gradient.ravel(), np.count_nonzero(violates)
        fast = 0 <= self._contraction < (SAMPLE_CONTRACTION if self._share < 1 else FAST_CONTRACTION)
        reusable = objective.family.quadratic or (plan.cost > self._costs.one_pass and fast)
        if measure or not reusable or np.count_nonzero(violates[self._chosen]) < violators:
            self._measure(objective, point.theta, chosen, plan)
        chosen, direction = self._chosen, np.zeros(theta.size)
        tol = SUBPROBLEM_TOL if np.count_nonzero(violates[chosen]) == violators else INCOMPLETE_SUBPROBLEM_TOL
        start = theta[chosen]
        direction[chosen] = minimise_quadratic(self._matrix, gradient[chosen], start, l1[chosen], tol) - start
        return direction

    def record(self, slope: float) -> None:
        """Note a step's slope, since its fall from the last one shows whether the Hessian still serves."""
        self._contraction, self._slope = slope / self._slope if self._slope else 0.0, slope
        self.steps += 1

    def moved(self, old: Iterate, new: Iterate) -> None:
        """Correct the matrix along a step, by the BFGS update (Nocedal and Wright, equation 6.19)."""
        step = (new.theta - old.theta).ravel()
        if not self._changes or np.count_nonzero(step[self._chosen]) < np.count_nonzero(step):
            return
        step, change = step[self._chosen], (new.gradient - old.gradient).ravel()[self._chosen]
        expected = self._matrix @ step
        before, after = expected @ step, change @ step
        if before / SECANT_RANGE < after < SECANT_RANGE * before:
            self._matrix += np.outer(change, change / after) - np.outer(expected, expected / before)

    def forget(self) -> None:
        self._contraction = -1.0

    def _measure(
        self, objective: LinearObjective, theta: np.ndarray, chosen: np.ndarray, plan: HessianPlan
    ) -> None:
        rows = objective
        if plan.share < 1 and self.steps < SAMPLED_STEPS:
            if self._sample is None or self._sample.blocks.rows < plan.share * objective.blocks.rows / 2:
                self._sample = objective.sampled(plan.share)
            rows = replace(self._sample, smoothing=objective.smoothing) if self._sample.weight else objective
        if objective.softmax:
            self._matrix = softmax_hessian(rows, theta, chosen)
        elif objective.outputs == 1:
            known = objective.family.quadratic and rows.weight / objective.weight == self._share
            chosen, self._matrix = self._extended(rows, theta, chosen, self._chosen[: None if known else 0])
        else:
            column, output = np.divmod(chosen, objective.outputs)
            at = output * plan.layout.head + np.searchsorted(plan.layout.columns, column)
            self._matrix = scipy.linalg.block_diag(
                *(arrowhead.products for arrowhead in arrowhead_hessians(rows, theta, plan.layout))
            )[np.ix_(at, at)]
        self._chosen, self._share = chosen, rows.weight / objective.weight
        self._changes = not (objective.family.quadratic or objective.family.piecewise)

    def _extended(
        self, rows: LinearObjective, theta: np.ndarray, chosen: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`chosen` with the new columns last, and its Hessian. Entries among `known` are as they were."""
        wanted = np.zeros(len(theta), bool)
        wanted[chosen] = True
        kept = wanted[known]
        wanted[known] = False
        new = wanted.nonzero()[0]
        hessian, old = np.empty((len(chosen),) * 2), len(chosen) - len(new)
        if old:
            hessian[:old, :old] = self._matrix.compress(kept, axis=0).compress(kept, axis=1)
        if len(new):
            products = arrowhead_hessians(rows, theta, self._costs.layout(new, known[kept]))[0].products
            hessian[old:, old:], hessian[:old, old:] = products[: len(new)], products[len(new) :]
            hessian[old:, :old] = products[len(new) :].T
        return np.concatenate([known[kept], new]), hessian
