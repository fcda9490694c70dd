"""`auto` for a linear model: follow the plan for its shape, until the optimum is certified."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.core.driver import Burst
from thalweg.core.history import History
from thalweg.core.run import Ending
from thalweg.core.wording.models import StalledByRounding, TooFewNewtonSteps
from thalweg.glm import orthant_newton, separation
from thalweg.glm.certificate import Certificate
from thalweg.glm.chunking import Chunking
from thalweg.glm.costs import Shape
from thalweg.glm.directions import QuasiNewton, SearchDirection
from thalweg.glm.hessian_estimate import Factorisation
from thalweg.glm.iterative_refinement import refined
from thalweg.glm.narrow import ExactNewton, SmallPivot
from thalweg.glm.newton import DampedNewton
from thalweg.glm.objective import LinearObjective
from thalweg.glm.one_vs_rest import OneVsRest
from thalweg.glm.plan import Plan, most_support_rows, plan
from thalweg.glm.proximal_newton import ProximalNewton
from thalweg.glm.rounded import UntilProvable, on_rounded_rows, on_sparse_rows
from thalweg.glm.row_space import RowSpaceSolver
from thalweg.glm.sdca import Sdca
from thalweg.glm.stopping import StoppingRule, UntilCertified, UntilNear

SpecialisedSolver = OneVsRest | Sdca | RowSpaceSolver | Chunking
Directions = Callable[[LinearObjective], SearchDirection]
LOSS_ROUNDING = 1e-9  # relative. A later point whose loss is higher by less still counts as the best
PART_TOL = 0.9  # of `tol`, for a subproblem, which leaves room for rounding in putting it back
MOST_APPROXIMATE_STEPS = 200  # a limit only: a start or a fold is worth no more
BURST_ENTRIES = 1 << 12  # parameters in the points that are reported together, if nobody watches
MOST_COPIED_ROWS = 0.25  # of all, as for the other copies that a fit may make
WARM_START_TOL = 3e-3  # a sample's optimum is further than this from the whole data's anyway
WARM_START_RIDGE = 0.1  # in rows: enough to keep a sample's chance separation finite


class Incumbent(NamedTuple):
    """The best point so far, and the steps taken so far."""

    nit: int
    theta: np.ndarray
    loss: float


class LinearSolver:
    """Damped Newton, after a specialised solver where the plan has one.

    A specialised solver has a `name`, and `attempts`, which yields its steps so far, a point and a lower
    bound. If the certificate doesn't hold when it ends, Newton's method goes on from its best point. A small
    problem is polished: solved past `tol`, to full precision.

    Narrow rows need no plan, unless `ExactNewton` leaves them unsettled.
    """

    budget = 10_000

    def __init__(
        self,
        objective: LinearObjective,
        tol: float | None,
        start: np.ndarray | None = None,
        watched: bool = False,
        names: Sequence[str] | None = None,
        exact_first: bool = False,
    ) -> None:
        """Unless `watched`, a specialised solver reports only some passes. `names` are the columns'."""
        objective = _without_idle_rows(objective)
        self._objective, self._start, self._watched, self._names = objective, start, watched, names
        self._tol, self._exact_first, self._null_model = tol, exact_first, objective.null_model()
        self._narrow = ExactNewton.of(objective)
        self.null_loss = (
            self._narrow.constant_loss(self._null_model, starts_there=start is None)
            if self._narrow
            else objective.constant_loss(self._null_model[-1])
        )
        """The objective with no coefficients."""
        self.certificate = Certificate(objective, tol or objective.family.tolerance, self.null_loss)
        self._newton: DampedNewton | None = None
        self._specialised_name, self._passes = "", 0
        self._best = Incumbent(0, self._null_model, self.null_loss)

    @cached_property
    def plan(self) -> Plan:
        shape = Shape.of(self._objective, self.null_loss, cold=self._start is None)
        return plan(shape, self._start is not None, self._tol, self._exact_first)

    @property
    def _polishes(self) -> bool:
        return (
            self._tol == 0 or (self._tol is None and self._narrow.small)
            if self._narrow
            else self.plan.polishes
        )

    @property
    def name(self) -> str:
        names = self._specialised_name, self._newton.directions.name if self._newton else ""
        return "auto: " + ", then ".join(filter(None, names))

    @property
    def evaluations(self) -> int:
        return self._passes + (self._newton.evaluations if self._newton else 0)

    def errors(self) -> np.ndarray | None:
        """About how far each coefficient is left from the optimum, where Newton's method can tell."""
        if self._newton is None or self._newton.untaken is None:
            return np.zeros(self._null_model.shape) if self._polishes else None
        untaken = self._newton.untaken
        return (
            2 * np.abs(self._objective.scaling.coefficients(untaken))
            if np.count_nonzero(untaken)
            else untaken
        )

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        held: list[Incumbent] = []
        try:
            for report in self._reports(budget):
                if isinstance(report, Incumbent):
                    held.append(report)
                    if not self._watched and len(held) * report.theta.size < BURST_ENTRIES:
                        continue
                if held:
                    burst, held = self._burst(held), []
                    yield burst
                if isinstance(report, Ending):
                    yield report
        except KeyboardInterrupt:
            if held:
                yield self._burst(held)
            raise

    def _burst(self, points: list[Incumbent]) -> Burst:
        nit, thetas, losses = zip(*points, strict=True)
        coefficients = self._objective.scaling.coefficients(np.concatenate(thetas, axis=1))
        x = self._objective.to_run_vector(coefficients.reshape(len(coefficients), len(points), -1))
        steps = np.array(nit)
        return Burst(History(steps, np.array(losses), x), steps)

    def solve(self) -> tuple[Incumbent, Ending]:
        """Run to the end without a driver, and return the best point and the ending."""
        (ending,) = deque(self._reports(self.budget), maxlen=1)
        assert isinstance(ending, Ending)
        return self._best, ending

    def approximate(self, tol: float) -> np.ndarray:
        """A point near the optimum, with no certificate."""
        if not self._narrow and self.plan.solver != "newton":
            return LinearSolver(self._objective, tol, self._start).solve()[0].theta
        start = self._null_model if self._start is None else self._start
        return _approximate(self._objective, self._narrow, self.null_loss, start, tol)

    def _reports(self, budget: int) -> Iterator[Incumbent | Ending]:
        """The start, the best point after some or all of at most `budget` steps, and the ending."""
        if self._start is not None and np.isfinite(loss := self._loss(self._start)):
            self._best = Incumbent(0, self._start, loss)
        yield self._best
        certificate = self.certificate
        for stage in self._stages(budget):
            yield from stage
            loss = self._best.loss
            if certificate.settled(loss) or certificate.is_unbounded(loss) or self._best.nit >= budget:
                break
        yield from self._ending(out_of_steps=self._best.nit >= budget)

    def _stages(self, budget: int) -> Iterator[Iterator[Incumbent]]:
        """Each takes over from the best point of the last, if that is not yet certified."""
        if self._narrow:
            yield self._by_exact_newton(self._narrow, budget)
        objective, directions = self._objective, partial(_directions, self.plan)
        if self._start is not None and self.plan.solver == "row_space" and not objective.penalty.absent:
            yield self._by_start()
        if self.plan.patience:
            yield self._by_newton(directions, min(budget, self.plan.patience))
        if self.plan.solver != "newton":
            yield self._by_specialised_solver(budget)
        yield self._by_newton(directions, budget)
        if objective.penalty.l1.size and orthant_newton.suits(self._best.theta):
            yield self._by_newton(lambda _: orthant_newton.OrthantNewton(), budget)

    def _by_exact_newton(self, narrow: ExactNewton, budget: int) -> Iterator[Incumbent]:
        with suppress(SmallPivot):
            yield from self._by_newton(lambda objective: narrow, budget)

    def _by_start(self) -> Iterator[Incumbent]:
        """No step at all: a start, such as cross-validation's, may be the optimum already."""
        self._specialised_name, self._passes = RowSpaceSolver.name, 1
        self.certificate.examine_point(self._objective, self._objective.evaluate(self._best.theta))
        return iter(())

    def _specialised_solver(self) -> SpecialisedSolver:
        objective = self._objective
        if self.plan.solver == "row_space":
            return RowSpaceSolver(objective, self.null_loss, partial(self._solve_part, exact_first=True))
        if self.plan.solver == "one_vs_rest":
            return OneVsRest(objective, self._solve_part)
        if self.plan.solver == "chunking":
            return Chunking(objective, most_support_rows(self.plan.costs, self.plan.hessians()))
        return Sdca(objective, self.null_loss, self._watched, self.plan.hessians()[0].kind != "nystrom")

    def _by_specialised_solver(self, budget: int) -> Iterator[Incumbent]:
        specialised, before, passes = self._specialised_solver(), self._best.nit, self.evaluations
        self._specialised_name, self._newton = specialised.name, None
        for steps, theta, lower_bound in specialised.attempts(budget - before, self.certificate.tol):
            reached, self._passes = Incumbent(before + steps, theta, self._loss(theta)), passes + steps
            self._best = reached if reached.loss <= self._best.loss else self._best._replace(nit=reached.nit)
            yield self._best
            self.certificate.offer(theta, reached.loss, lower_bound)
            if self.certificate.settled(self._best.loss):
                return

    def _by_newton(self, directions: Directions, budget: int) -> Iterator[Incumbent]:
        objective, self._passes = self._objective, self.evaluations
        self._newton = newton = DampedNewton(objective, directions, self.null_loss)
        point, cold = None, self._best.theta is self._null_model and not objective.family.quadratic
        rounds = cold and not self._narrow and self.plan.copy is not None
        if rounds:
            point = newton.evaluate(self._rounded_start(newton, budget))
        elif cold and (sample := newton.directions.sample) is not None:
            point = newton.evaluate(self._warm_start(sample))
        if point is not None and point.loss < self.null_loss:
            self._best = Incumbent(self._best.nit + 1, point.theta, point.loss)
            yield self._best
        else:
            point = newton.evaluate(self._best.theta)
        if rounds and not self._polishes:  # such a start may need no step at all
            self.certificate.examine_point(objective, point)
            if self.certificate.settled(point.loss):
                return
        rule = UntilCertified(
            self.certificate, self.null_loss, self._polishes, lambda: newton.directions.patience
        )
        for reached in newton.steps(point, rule, budget - self._best.nit):
            # Under smoothing, the objective itself may rise.
            rose = reached.value != reached.loss and reached.loss > self._best.loss * (1 + LOSS_ROUNDING)
            _, theta, loss = self._best
            self._best = Incumbent(
                self._best.nit + 1, *((theta, loss) if rose else (reached.theta, reached.loss))
            )
            yield self._best

    def _rounded_start(self, newton: DampedNewton, budget: int) -> np.ndarray:
        """The optimum of a rounded copy of the rows. `newton` keeps what it learns on the way."""
        copied = on_rounded_rows if self.plan.copy == "rounded" else on_sparse_rows
        newton.stand_in = copied(self._objective)
        theta = _last_point(newton, self._null_model, UntilProvable(self.certificate.tol), budget)
        newton.stand_in, self._specialised_name = None, "a start on rounded rows"
        return theta

    def _warm_start(self, sample: LinearObjective) -> np.ndarray:
        """The rough optimum of a sample of the rows, which saves the first passes over all of them."""
        objective = self._objective
        # By each column's range: its spread would leave the coefficient of a rare column all but free.
        low, high = objective.statistics.range
        ridge = np.append(np.where(high > low, high - low, 1) ** 2, 0)
        ridge *= WARM_START_RIDGE / sample.blocks.rows * objective.typical_curvature(self.null_loss)
        if objective.penalty.ridge.size:
            ridge = np.maximum(ridge, objective.user_penalty.ridge)
        sample = replace(sample, user_penalty=sample.user_penalty._replace(ridge=ridge), smoothing=0.0)
        return _approximate(sample, ExactNewton.of(sample), self.null_loss, self._null_model, WARM_START_TOL)

    def _solve_part(self, part: LinearObjective, exact_first: bool = False) -> tuple[np.ndarray, float]:
        """A subproblem's optimum and its lower bound."""
        tol = None if self._polishes else PART_TOL * self.certificate.tol
        solver = LinearSolver(part, tol, exact_first=exact_first)
        solver.certificate.has_no_minimum = self.certificate.has_no_minimum
        _, theta, loss = solver.solve()[0]
        self.certificate.estimated |= solver.certificate.estimated
        self.certificate.receded |= solver.certificate.is_unbounded(loss)
        return theta, solver.certificate.lower_bound

    def _loss(self, theta: np.ndarray) -> float:
        if self._narrow:
            return self._narrow.evaluate(theta).loss
        return float(self._objective.losses(theta[:, None])[0])

    def _factorisation(self) -> Factorisation | None:
        directions = self._newton and self._newton.directions
        return directions.factorisation if isinstance(directions, QuasiNewton) else None

    def _ending(self, out_of_steps: bool) -> Iterator[Incumbent | Ending]:
        objective, certificate, hessian = self._objective, self.certificate, self._factorisation()
        nit, theta, loss = self._best
        proven = certificate.certifies(loss) and not certificate.estimated
        if not proven and separation.may_be_unbounded(objective):
            columns = separation.one_sided_columns(objective)
            if columns.size or certificate.is_unbounded(loss):
                null = hessian or (self._narrow and self._narrow.dependence)
                if null and columns.size:  # or the least norm would drag the others after these
                    self._best = Incumbent(nit, theta - null.null_space_part(theta, columns), loss)
                    yield self._best
                yield separation.unbounded(objective, loss, columns, self._names)
                return
        refines = proven and self._polishes and objective.family.quadratic and not out_of_steps
        if refines and hessian and hessian.is_ill_conditioned:
            nit, _, _ = self._best = Incumbent(nit + 1, refined(objective, theta, hessian), loss)
            yield self._best
        dependent = hessian is not None and hessian.drops_a_direction()
        predicted_decrease = self._newton.predicted_decrease if self._newton else np.inf
        if certificate.settled(loss) or (certificate.certifies(loss) and not out_of_steps):
            yield certificate.converged(loss, nit, dependent=dependent)
        elif out_of_steps:
            yield TooFewNewtonSteps(nit, loss, predicted_decrease)
        else:
            yield StalledByRounding(nit, loss, predicted_decrease, certificate.tol, dependent)


def _without_idle_rows(objective: LinearObjective) -> LinearObjective:
    """Where most rows have no weight, the others are copied. Passes and samples would be spent on them."""
    blocks = objective.blocks
    if not isinstance(blocks, InMemory) or objective.statistics.rows > MOST_COPIED_ROWS * blocks.rows:
        return objective
    weight = blocks.block.weight
    return (
        objective
        if weight is None
        else objective.on(blocks.block.part(weight.nonzero()[0]), objective.weight)
    )


def _directions(planned: Plan, objective: LinearObjective) -> SearchDirection:
    return (ProximalNewton if objective.penalty.l1.size else QuasiNewton)(objective, planned)


def _approximate(
    objective: LinearObjective, narrow: ExactNewton | None, null_loss: float, start: np.ndarray, tol: float
) -> np.ndarray:
    rule = UntilNear(tol, null_loss, objective.outlier_inflation)
    if narrow:
        with suppress(SmallPivot):
            return _last_point(DampedNewton(objective, lambda _: narrow, null_loss), start, rule)
    directions = partial(_directions, plan(Shape.of(objective), tol=tol))
    return _last_point(DampedNewton(objective, directions, null_loss), start, rule)


def _last_point(
    newton: DampedNewton, start: np.ndarray, rule: StoppingRule, budget: int = MOST_APPROXIMATE_STEPS
) -> np.ndarray:
    last = deque(newton.steps(newton.evaluate(start), rule, min(budget, MOST_APPROXIMATE_STEPS)), maxlen=1)
    return last[0].theta if last else start
