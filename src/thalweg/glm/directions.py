"""Search directions for a smooth objective: Newton's, and preconditioned L-BFGS."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from thalweg.glm.cholesky import TooFewRows
from thalweg.glm.conjugate_gradients import newton_step
from thalweg.glm.costs import HessianPlan
from thalweg.glm.deflation import categories
from thalweg.glm.duality import Correction
from thalweg.glm.elimination import TooDense
from thalweg.glm.hessian_estimate import FORMED_ROUNDING, Factorisation, Preconditioner
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.plan import UNPENALISED_PASSES, Plan
from thalweg.numerics.lbfgs import LbfgsMemory

# One solve of a quadratic is enough from these relative pivots up: for 10 digits, and for 13.
LANDING_PIVOT, SMALL_PROBLEM_PIVOT = 1e-6, 1e-3

# Measuring the Hessian again.
FRESH_CONTRACTION = 1e-3  # of the decrement is about what a step on a fresh Hessian leaves
RENT = 2.0  # passes that a wasted step costs: itself, and the one that the same staleness wastes next
OUTDATED = 1.0  # a preconditioner is stale once the objective has fallen by this many times what is left
NEAR = 1e-3  # a decrement below this share of the objective leaves the Hessian much as it is
MOST_PATIENCE = 4  # steps. By then the ridge alone has usually certified the optimum

# With no penalty, conjugate gradients must follow L-BFGS down to rounding.
UNPENALISED_HASTE = 8  # the passes that each step of L-BFGS therefore foretells
PRODUCTS_PER_STEP = 8  # at most. They gain four times the digits, at much the same rate

# Its rows.
POOR_SAMPLE = 0.2  # a fresh sample's step should leave less than this of the decrement
SHORT_STEP = 0.2  # a step that is cut to less than this share met curvature that the sample lacks
MOST_SHORT_STEPS = 1  # one may be the start's fault, and costs less than a wider sample
WIDENING = 4  # each sample is this many times the last
NEGLIGIBLE = 0.02  # of the mean curvature. Under a ridge, rows with less are left out
TRUSTED_MEASURES, TIGHTENING = 4, 0.1  # needing more suggests that those rows matter, so that share shrinks

# Over rounded rows the passes are cheap, and the sample is small.
SAMPLE_CONTRACTION = 0.12  # of the decrement is about what a step on its Hessian leaves
MENDING_STEPS = 20  # L-BFGS gets at least so many to make up for that sample


class Step(NamedTuple):
    """A search direction, with what the certificate can use of it."""

    direction: np.ndarray
    slope: float
    """The objective's along the direction; below 0."""
    correction: Callable[[], Correction] | None = None
    """Gives a dual point, where Newton's equation can be solved. Only the last few steps need one."""
    rounding: float = np.inf
    """Finite where the step lands on the optimum of a quadratic: the most that `slope` may be off."""
    solvable: bool = False
    """Whether Newton's equation can be solved on request, though this step has no `correction`."""
    exact: bool = False
    """Whether it is known to be Newton's own, on the Hessian at this point."""


class SearchDirection(Protocol):
    """The source of `DampedNewton`'s directions: `QuasiNewton`, or under L1 `ProximalNewton`."""

    @property
    def sample(self) -> LinearObjective | None:
        """The rows to find a start on. The curvature may be measured on them alone."""

    @property
    def name(self) -> str: ...

    @property
    def patience(self) -> int:
        """The steps to give the penalty's own gap, before the certificate gets a fresh Hessian."""

    def step(self, objective: LinearObjective, point: Iterate, measure: bool) -> Step:
        """Where to go from `point`. With `measure`, the curvature is measured there afresh."""

    def moved(self, old: Iterate, new: Iterate) -> None:
        """The line search has accepted a step."""

    def forget(self) -> None:
        """The objective has changed, so what past steps revealed is void."""


class QuasiNewton:
    """d = −H⁻¹∇F by L-BFGS, whose initial matrix is a `Factorisation` or a `Preconditioner`.

    With a fresh, exact Hessian the memory is empty, and d is Newton's direction. The Hessian may come from
    a sample of the rows (Byrd et al., SIAM J. Optim. 21, 2011).

    A better Hessian is bought by the rent-or-buy rule: once the passes wasted for want of it have cost as
    much as it does (Karlin et al., Algorithmica 3, 1988). That goes for measuring the same estimate again,
    and for taking up the plan's next one.
    """

    def __init__(self, objective: LinearObjective, plan: Plan) -> None:
        self._costs, self._plans = plan.costs, plan.hessians()
        self._memory = LbfgsMemory(len(objective.scaling.factor) * objective.outputs)
        self._hessian: Factorisation | Preconditioner | None = None
        self.sample: LinearObjective | None = None
        self._categories: list[slice] | None = None
        self._steps = self._age = self._measures = 0
        self._rent, self._slope, self._measured_value = np.inf, -np.inf, np.inf
        self._adopt(objective, self._plans.pop(0))

    @property
    def name(self) -> str:
        if self._plan.kind == "nystrom":
            return "L-BFGS on a sketch of the curvature"
        if self._plan.kind == "sparse":
            return "Newton with a sparse factorisation"
        if self._hessian is not None and not self._hessian.exact:
            return "L-BFGS on each class's curvature"
        return "Newton" + (" with the curvature from a sample of the rows" if self.sample else "")

    @property
    def patience(self) -> int:
        return min(MOST_PATIENCE, round(self._plan.cost / self._costs.one_pass)) if self._costs.ridged else 0

    @property
    def factorisation(self) -> Factorisation | None:
        """The latest one of the whole Hessian."""
        return self._hessian if isinstance(self._hessian, Factorisation) and self._hessian.exact else None

    def step(self, objective: LinearObjective, point: Iterate, measure: bool) -> Step:
        spent = self._wasted_passes(point) * self._costs.one_pass
        if self._plans and objective.penalty.absent:
            spent = UNPENALISED_HASTE * self._steps * self._costs.one_pass
            if measure and (solved := self._by_conjugate_gradients(objective, point)):
                return solved
        if self._plans and (measure or spent > self._plans[0].cost):
            self._adopt(objective, self._plans.pop(0))
        elif measure and self.sample and objective.family.piecewise:  # its certificate needs every row
            self._widen(objective, everything=True)
        elif self.sample and self._short_steps > MOST_SHORT_STEPS:
            self._widen(objective)
        step = None if measure or self._rent >= self._plan.cost else self._step(objective, point)
        if step is not None and self._age:
            self._charge_rent(objective, point, step)
        if step is None or self._rent >= self._plan.cost:
            self._measure(objective, point)
            step = self._step(objective, point)
        self._slope = step.slope
        return step

    def moved(self, old: Iterate, new: Iterate) -> None:
        self._memory.add(new.theta - old.theta, new.gradient - old.gradient)
        self._short_steps += bool(np.vdot(new.theta - old.theta, old.gradient) > SHORT_STEP * self._slope)
        self._steps += 1
        self._age += 1

    def forget(self) -> None:
        self._memory.forget()
        self._rent, self._slope, self._measures = np.inf, -np.inf, 0

    def _wasted_passes(self, point: Iterate) -> float:
        """What the steps so far have cost, for want of the plan's next estimate."""
        decrement = -self._slope / point.value if point.value else 0.0
        if self._costs.rounds and 0 < decrement < np.inf:  # that estimate would have taken some steps too
            return RENT * (self._steps - 1 - max(math.log(decrement, SAMPLE_CONTRACTION), 0))
        # Near the end, a better estimate has fewer steps left in which to pay for itself.
        return self._steps / (2 if decrement < NEAR else 1)

    def _step(self, objective: LinearObjective, point: Iterate) -> Step:
        assert self._hessian is not None
        direction = self._memory.direction(
            point.gradient, self._hessian.solve, rescale=not self._hessian.exact
        )
        slope = float(np.vdot(direction, point.gradient))
        if (hessian := self.factorisation) is None:
            return Step(direction, slope, solvable=bool(self._plans))
        correction = partial(_correction, hessian, point.gradient, None if self._memory else direction)
        direction = direction - hessian.null_space_part(point.theta + direction)
        if not objective.family.quadratic or self.sample or self._memory:
            return Step(direction, slope, correction)
        least_pivot = SMALL_PROBLEM_PIVOT if self._costs.small else LANDING_PIVOT
        return Step(direction, slope, correction, hessian.rounding(direction, least_pivot))

    def _by_conjugate_gradients(self, objective: LinearObjective, point: Iterate) -> Step | None:
        """Newton's step with no factorisation, unless that takes much longer than L-BFGS has suggested."""
        if not isinstance(self._hessian, Preconditioner):
            return None
        most = min(PRODUCTS_PER_STEP * (self._steps + 1), self._plans[0].cost / self._costs.one_pass / 2)
        direction = newton_step(objective, point, self._hessian, int(max(most, UNPENALISED_PASSES)))
        if direction is None:
            return None
        self._slope = slope = float(np.vdot(direction, point.gradient))
        rounding = FORMED_ROUNDING * point.value if objective.family.quadratic else np.inf
        correction = partial(Correction, direction, -slope, None, objective, point.theta)
        return Step(direction, slope, correction, rounding)

    def _charge_rent(self, objective: LinearObjective, point: Iterate, step: Step) -> None:
        """Add the part of the last step that a fresh estimate would have saved. Widen a poor sample."""
        constant = objective.family.quadratic
        if self.factorisation is None:
            stale = abs(point.value - self._measured_value) > OUTDATED * point.value and not constant
            self._rent = stale * self._age * self._costs.one_pass
            return
        if self.sample and self._costs.rounds:
            if self._age > max(MENDING_STEPS, WIDENING * self._plan.cost / self._costs.one_pass / RENT):
                self._widen(objective)
            return
        contraction = step.slope / self._slope if self._slope < 0 else 1.0
        near = constant or -step.slope < NEAR * point.value
        if self.sample and self._age == 1 and contraction > POOR_SAMPLE and near:
            self._widen(objective)
        elif contraction > (POOR_SAMPLE if self.sample and near else FRESH_CONTRACTION) and not constant:
            wasted = 1 - math.log(min(contraction, 1)) / math.log(FRESH_CONTRACTION)
            self._rent += RENT * wasted * self._costs.one_pass

    def _measure(self, objective: LinearObjective, point: Iterate) -> None:
        negligible = 0.0
        if self._hessian is not None and self._costs.ridged and not self._costs.small:
            share = NEGLIGIBLE * TIGHTENING ** max(0, self._measures - TRUSTED_MEASURES)
            negligible = share * self._hessian.mean_curvature * objective.weight / objective.blocks.rows
        self._hessian = None  # its memory is free for the next
        while self._hessian is None:
            try:
                self._hessian = self._estimate(objective, point.theta, negligible)
            except TooFewRows:
                self._widen(objective)
            except TooDense:
                self._adopt(objective, self._costs.nystrom())
        if self._hessian.exact:
            self._memory.forget()
        self._age, self._rent, self._measured_value = 0, 0.0, point.value
        self._measures += 1

    def _estimate(
        self, objective: LinearObjective, theta: np.ndarray, negligible: float
    ) -> Factorisation | Preconditioner:
        if self._plan.kind == "nystrom":
            if self._categories is None:
                self._categories = categories(objective)
            return Preconditioner(objective, self._plan, theta, negligible, self._categories)
        if self.sample and self.sample.smoothing != objective.smoothing:
            self.sample = replace(self.sample, smoothing=objective.smoothing)
        return Factorisation(objective, self.sample or objective, self._plan, theta, negligible)

    def _adopt(self, objective: LinearObjective, plan: HessianPlan) -> None:
        self._plan, self._rent, self._short_steps = plan, np.inf, 0
        self.sample = objective.sampled(plan.share) if plan.share < 1 else None
        if self.sample and not self.sample.weight:
            self._widen(objective)

    def _widen(self, objective: LinearObjective, everything: bool = False) -> None:
        """Measure on a larger sample of the rows, or on all of them."""
        plan = self._plan
        everything |= WIDENING**2 * plan.share >= 1 or objective.blocks.costly
        share = 1.0 if everything else WIDENING * plan.share
        self._adopt(objective, plan._replace(share=share, cost=plan.cost * share / plan.share))


def _correction(hessian: Factorisation, gradient: np.ndarray, solved: np.ndarray | None) -> Correction:
    """`solved` is Newton's step, where that is at hand."""
    return hessian.correction(-hessian.solve(gradient) if solved is None else solved, gradient)
