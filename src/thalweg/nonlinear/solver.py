"""`method="auto"` for a function: take steps until they are short, test for a minimum, and repeat."""

from collections.abc import Iterator

import numpy as np

from thalweg.core.driver import Burst
from thalweg.core.run import Ending, Verdict
from thalweg.core.wording import functions as wording
from thalweg.core.wording.curves import ExactFit
from thalweg.nonlinear.bfgs import Bfgs
from thalweg.nonlinear.box import MIN_SCALE
from thalweg.nonlinear.least_squares.covariance import unit_covariance
from thalweg.nonlinear.least_squares.levenberg_marquardt import LevenbergMarquardt
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.line_search import ReachedMinusInfinity, is_unbounded
from thalweg.nonlinear.optimality import Finding, OptimalityTest
from thalweg.nonlinear.oracle import ROUNDING_STEP, Evaluation, Oracle
from thalweg.nonlinear.scales import initial_scales
from thalweg.nonlinear.trust_region import Newton

TOLERANCE = 1e-6  # the default `tol`: six digits of each variable, which finite differences can still give
# The descent hands over to the test at a short step or a small gain, or after many steps without a test.
FIRST_MIN_STEP = 3e-3  # relatively: from here the test's Newton steps finish sooner than the descent does
FIRST_MIN_GAIN = 1e-12  # of the fall so far: at a flat minimum the gains vanish long before the steps do
MIN_STEP_CUT = 100  # after each test that finds no minimum, the descent goes on to steps this much shorter
MIN_GAIN_CUT = MIN_STEP_CUT**2  # a gain goes with the square of the step
PATIENCE, PATIENCE_PER_VARIABLE = 50, 10  # steps, against which one more Hessian costs little
RUNAWAY_FACTOR = 1e12  # a variable or a fall that has grown by this factor has no minimum in sight
RUN_OFF = 1e3  # a curve's parameter that grew by this factor, while the Jacobian lost rank, has none either
SEEMS_LEVEL = wording.NonUniqueMinimum | wording.NoDescentDirection | wording.Creeping | wording.TermsCancel

# The default budget is far above the usual need, so that only a hard problem reaches it.
BASE_BUDGET, BUDGET_PER_VARIABLE, MAX_BUDGETED_VARIABLES = 5000, 200, 500
GRADIENTS_PER_STEP = 3  # what a step may cost on average, with its line search and its share of the tests
# The usual need, as a message quotes it. Beyond 100 variables it hardly grows.
USUAL_STEPS, USUAL_STEPS_PER_VARIABLE, MAX_USUAL_VARIABLES = 30, 10, 100
BUDGET_GROWTH = 10  # the remedy for a spent budget is generous, so that one more try is enough


class FunctionSolver:
    """A descent method, alternating with a second-order optimality test.

    Levenberg-Marquardt for a sum of squares, or else BFGS, runs until its step is short or fails. Then
    `OptimalityTest` gives a verdict, or a better point from which the descent restarts. No other test
    can end a run as converged.

    With `resume` it goes on from another method's point, which it tests before it moves. With `newton` the
    descent is Newton's method.
    """

    name = "auto"

    def __init__(
        self, oracle: Oracle, tol: float | None, resume: np.ndarray | None = None, newton: bool = False
    ) -> None:
        self.uses_newton = newton
        self.oracle, self.tol, self.resumes = oracle, tol or TOLERANCE, resume is not None
        self.start = oracle.box.start if resume is None else resume
        self.budget = BASE_BUDGET + BUDGET_PER_VARIABLE * min(len(self.start), MAX_BUDGETED_VARIABLES)
        self._values: list[float] = []  # f before each step

    @property
    def evaluations(self) -> int:
        return self.oracle.evaluations

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        """Yield the start, then at most `budget` steps, and then the ending."""
        oracle, box = self.oracle, self.oracle.box
        yield Burst.single(0, oracle.value(self.start), self.start)
        at = oracle.evaluate(self.start)
        at, scale = (at, box.probe_scale(at.x)) if self.resumes else initial_scales(oracle, at)
        descent: Newton | LevenbergMarquardt | Bfgs
        if self.uses_newton:
            descent = Newton(oracle)
        elif isinstance(oracle, LeastSquaresOracle):
            descent = LevenbergMarquardt(oracle)
        else:
            descent = Bfgs(oracle, scale)
        self.name, optimality_test = descent.name, OptimalityTest(oracle, self.tol)
        min_step, min_gain = max(self.tol, FIRST_MIN_STEP), FIRST_MIN_GAIN
        if descent.inverse_diagonal() is not None:  # Newton-CG steps would finish no sooner than L-BFGS
            min_step, min_gain = self.tol, 0.0
        patience = PATIENCE + PATIENCE_PER_VARIABLE * len(at.x)
        max_evaluations = oracle.evaluations + self._evaluation_budget(budget)
        nit, untested_steps, descending = 0, 0, not self.resumes
        while True:
            self._values.append(at.f)
            try:
                better = descent.next_iterate(at, min_step) if descending else None
                if better is not None:
                    finding = Finding(better)
                else:
                    finding = optimality_test.check(at, descent.inverse_diagonal())
            except ReachedMinusInfinity as reached:
                yield self._unbounded(at, reached.x - at.x)
                return
            step = finding.at.x - at.x
            untested_steps = 0 if better is None else untested_steps + 1
            has_gained = not 0 < at.f - finding.at.f < min_gain * (self._values[0] - at.f)
            descending = better is None or (
                box.exceeds(at.x, step, ROUNDING_STEP) and has_gained and untested_steps < patience
            )
            if finding.at.x is not at.x and nit < budget:
                nit, at = nit + 1, finding.at
                yield Burst.single(nit, at.f, at.x)
            elif finding.cause is None or box.exceeds(at.x, step, self.tol):
                yield self._too_slow(at, nit, budget)
                return
            if finding.cause is not None or is_unbounded(box, at.x, at.f):
                yield self._ending(at, finding.cause, nit)
                return
            if oracle.evaluations > max_evaluations:
                yield self._too_slow(at, nit, budget)
                return
            if better is None:
                descent.restart(finding.model)
                is_far = isinstance(descent, Bfgs) and box.exceeds(at.x, step, FIRST_MIN_STEP)
                if is_far and not oracle.is_aligned:  # the many steps to come can do with cheap gradients
                    oracle.use_forward_differences()
                min_gain /= MIN_GAIN_CUT
                min_step = max(min_step / MIN_STEP_CUT, self.tol / MIN_STEP_CUT)

    def _evaluation_budget(self, steps: int) -> int:
        """The evaluations that go with a budget of steps, so that costly tests can't prolong a run."""
        gradient_cost = 1 if self.oracle.differences is None else 1 + len(self.start)
        return GRADIENTS_PER_STEP * gradient_cost * max(steps, self.budget)

    def _ending(self, at: Evaluation, cause: wording.Cause | None, nit: int) -> Ending:
        if cause is None or (cause.verdict != Verdict.CONVERGED and self._has_run_off(at, cause)):
            return self._unbounded(at, at.x - self.start)
        if isinstance(oracle := self.oracle, LeastSquaresOracle):
            if (
                not isinstance(cause, wording.ConfirmedMinimum)
                and (tiny := _out_of_range(oracle, at.x)).any()
            ):
                return self._unbounded(at, tiny)
            if isinstance(cause, SEEMS_LEVEL) and _has_lost_rank(oracle, at.x):
                return self._unbounded(at, at.x - oracle.box.start)
            if cause.verdict != Verdict.CONVERGED and oracle.is_exact_fit(at.f):
                cause = ExactFit()
        return wording.EndedAtStep(cause, nit, at.f)

    def _has_run_off(self, at: Evaluation, cause: wording.Cause | None = None) -> bool:
        """Whether f has fallen, and a variable or the fall itself has become enormous."""
        first = self._values[0]
        is_far = (np.abs(at.x) > RUNAWAY_FACTOR * np.maximum(self.oracle.box.typical, 1.0)).any()
        if cause is not None and cause.verdict == Verdict.STALLED:
            # Rounding ends a long valley too, so only a fall far beyond the first value shows an endless one.
            is_far &= at.f < -RUN_OFF * abs(first)
        is_deep = at.f < first - RUNAWAY_FACTOR * abs(first) and at.f < -RUNAWAY_FACTOR
        return bool(is_far or is_deep) and at.f < first

    def _unbounded(self, at: Evaluation, direction: np.ndarray) -> Ending:
        """The ending where f has no minimum along `direction`. It names the variable that moves most."""
        box = self.oracle.box
        index = int(np.argmax(np.abs(direction) / box.typical))
        name, value = box.name(index), float(at.x[index])
        if isinstance(self.oracle, LeastSquaresOracle):  # which can't fall below zero
            return wording.Ended(wording.FitRunsOff(name, value, at.f))
        rises = bool(direction[index] > 0)
        return wording.Ended(wording.KeepsFalling(name, value, rises, self._values[0], at.f))

    def _too_slow(self, at: Evaluation, nit: int, budget: int) -> Ending:
        """The ending where the budget is spent."""
        if self._has_run_off(at):
            return self._unbounded(at, at.x - self.start)
        blame: wording.BudgetTooSmall | wording.NarrowValley
        if nit == budget < self.budget:
            usual = USUAL_STEPS + USUAL_STEPS_PER_VARIABLE * min(len(at.x), MAX_USUAL_VARIABLES)
            blame = wording.BudgetTooSmall(usual)
        else:
            blame = wording.NarrowValley(self.oracle.box.leading_variable(at.x, at.x - self.start))
        return wording.StepsRanOut(
            steps=nit,
            f=at.f,
            fall=self._values[nit // 2] - at.f,
            recent_steps=nit - nit // 2,
            blame=blame,
            max_iter=max(self.budget, BUDGET_GROWTH * budget),
        )


def _has_lost_rank(oracle: LeastSquaresOracle, x: np.ndarray) -> bool:
    """Whether a curve tends to a simpler one as its terms grow, as a slow wave does to a line."""
    first = oracle.box.start if oracle.determined_at is None else oracle.determined_at
    if (np.abs(x) < RUN_OFF * np.maximum(np.abs(first), oracle.box.typical)).all():
        return False
    rank_now, rank_first = (unit_covariance(oracle, point)[2] for point in (x, first))
    return rank_now < rank_first


def _out_of_range(oracle: LeastSquaresOracle, x: np.ndarray) -> np.ndarray:
    """A mask of the parameters so small that the square of their slope is about to overflow.

    That stops every step, as when an exponential grows ever steeper to fit one row alone.
    """
    tiny = (x != 0) & (np.abs(x) < MIN_SCALE)
    return tiny & (np.abs(oracle.jacobian(x)).max(axis=1) * MIN_SCALE > 1) if tiny.any() else tiny
