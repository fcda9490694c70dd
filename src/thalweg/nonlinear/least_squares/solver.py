"""`method="auto"` for a curve: Levenberg-Marquardt confirms the clear fits, and hands the rest on."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from thalweg.core.driver import Burst
from thalweg.core.history import History
from thalweg.core.run import Ending, Verdict
from thalweg.core.wording import curves as wording
from thalweg.core.wording import functions
from thalweg.nonlinear.least_squares.jacobians import Jacobian
from thalweg.nonlinear.least_squares.levenberg_marquardt import NAME
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.least_squares.run_off import MAX_REFIT_STEPS, NOTABLY_LOWER, refit, runaway_parameter
from thalweg.nonlinear.solver import TOLERANCE, FunctionSolver
from thalweg.numerics.least_squares.state import CONVERGED

BASE_BUDGET, BUDGET_PER_PARAMETER = 5000, 200  # steps: far above the usual need
USUAL_STEPS = 30  # as a message quotes it
MAX_NOISE_BLUR = 0.3  # of a parameter's size: noise that hides more than this leaves the fit unconfirmed


class CurveSolver:
    """A least-squares fit in up to three stages, of which most fits need only the first.

    1. Levenberg-Marquardt, with the quickest Jacobian, until its test confirms a minimum or its steps end.
    2. For a Python model whose fit is unclear or whose values are noisy: the same with central differences.
       An unclear or poor fit whose amplitude has changed sign is also tried with the sign that it began with.
    3. `FunctionSolver`, whose test also knows plateaus, valleys, kinks and saddles. A noisy model is spared
       this, since that test calls it far from the path.

    A minimum that only the third stage finds, or a noisy one, is then tested for having run off.

    Unless `reports_each_step`, the steps of the first two stages are reported together, which is faster.
    """

    name = NAME

    def __init__(
        self, oracle: LeastSquaresOracle, tol: float | None, reports_each_step: bool = False
    ) -> None:
        self.oracle, self.tol, self.reports_each_step = oracle, tol or TOLERANCE, reports_each_step
        self.budget = BASE_BUDGET + BUDGET_PER_PARAMETER * len(oracle.box.start)
        self._points, self._values = [oracle.box.start], [oracle.start_value]
        self._reported = 0
        self._is_linear = np.zeros(len(oracle.box.start), bool)

    @property
    def evaluations(self) -> int:
        return self.oracle.evaluations

    @property
    def _steps(self) -> int:
        return len(self._points) - 1

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        """Yield the start, then at most `budget` steps, and then the ending."""
        try:
            if self.reports_each_step:
                yield self._report()
            ending = yield from self._descend_quickly(budget)
            is_suspect = ending is None or self.oracle.is_poor_fit(self._values[-1])
            if is_suspect and self._retry_with_starting_signs(budget):
                ending = yield from self._descend_quickly(budget)
        except (Exception, KeyboardInterrupt):
            # The driver turns Ctrl-C and a spent budget into a result, from the steps that it has seen.
            if self._reported < len(self._points):
                yield self._report()
            raise
        if self._reported < len(self._points):
            yield self._report()
        if ending is None:
            yield from self._descend_carefully(budget - self._steps)
        else:
            yield ending

    def _report(self) -> Burst:
        """The steps that the driver hasn't seen."""
        first, self._reported = self._reported, len(self._points)
        steps = np.arange(first, self._reported)
        return Burst(History(steps, np.array(self._values[first:]), np.array(self._points[first:])), steps)

    def _descend_quickly(self, budget: int) -> Generator[Burst, None, Ending | None]:
        """The first two stages. Returns the ending, or None if the fit is still unclear."""
        oracle, engine = self.oracle, self.oracle.new_engine(self.tol)
        for jacobian in oracle.jacobians(engine):
            yield from self._run(jacobian, budget)
            if self._steps >= budget and engine.state["request"] < CONVERGED:
                return self._too_slow()
        self._is_linear = engine.vector("linear") != 0
        if oracle.model_noise:
            oracle.linearized = engine
            return self._noisy_ending(engine.state)
        if engine.state["request"] != CONVERGED:
            return None
        oracle.linearized = engine
        cause = functions.ConfirmedMinimum() if engine.state["measured_free"] else functions.HeldByBounds()
        return functions.EndedAtStep(cause, self._steps, self._values[-1])

    def _retry_with_starting_signs(self, budget: int) -> bool:
        """Descend again, first with the reversed amplitudes held at their starts. True if that ends lower.

        The method keeps a start's sign only against a value that the data can't tell from zero. A clear
        reversal is usually right, but it puts the fit in another basin than the start was in, where it may
        run off, as a·log(t/b) does from a far too large b. Only the result can tell.
        """
        oracle, start = self.oracle, self._points[0]
        is_reversed = (np.sign(start) * np.sign(self._points) < 0).any(axis=0) & self._is_linear
        if not is_reversed.any() or self._is_linear.all() or self._steps + 1 >= budget:
            return False
        x, rss = start, math.inf
        for held in (is_reversed, np.zeros_like(is_reversed)):
            engine = refit(oracle, x, held, MAX_REFIT_STEPS, self.tol, quickly=True)
            x, rss = engine.x.copy(), float(engine.state["rss"])
        if not rss / oracle.rows < NOTABLY_LOWER * self._values[-1]:
            return False
        self._points.append(x)
        self._values.append(rss / oracle.rows)
        oracle.linearized = None
        return True

    def _run(self, jacobian: Jacobian, budget: int) -> Iterator[Burst]:
        """Run the method from the last point, until it ends or there have been `budget` steps in all."""
        state, rows = jacobian.state, self.oracle.rows
        max_steps = int(min(budget - self._steps, jacobian.max_steps))
        for x, rss, has_dependent in jacobian.descend(self._points[-1], max_steps):
            self._points.append(x)
            if self.oracle.determined_at is None and not has_dependent:
                self.oracle.determined_at = x
            self._values.append(rss / rows)
            if self.reports_each_step:
                yield self._report()
        x = jacobian.engine.x
        if state["request"] == CONVERGED and x.tolist() != self._points[-1].tolist():
            # The last, negligible step amends the one before, unless that is known already.
            if self._reported < len(self._points) > 1:
                del self._points[-1], self._values[-1]
            if self._steps < budget:
                self._points.append(x.copy())
                self._values.append(float(state["rss"]) / rows)

    def _noisy_ending(self, state: dict[str, np.ndarray]) -> Ending:
        """Converged, if the test passed and the noise leaves the parameters meaningful."""
        oracle, x = self.oracle, self._points[-1]
        noise, deviation = oracle.model_noise, math.sqrt(self._values[-1])
        is_clear = state["request"] == CONVERGED
        if is_clear and noise > deviation:
            blurs = noise * np.sqrt(state["covariance"].diagonal()[: len(x)])
            is_clear = bool((blurs <= MAX_NOISE_BLUR * np.maximum(np.abs(x), oracle.box.typical)).all())
        cause = wording.ConvergedWithinNoise if is_clear else wording.HiddenByNoise
        ending = functions.EndedAtStep(cause(noise / math.sqrt(oracle.rows)), self._steps, self._values[-1])
        return self._unless_run_off(ending, x)

    def _descend_carefully(self, budget: int) -> Iterator[Burst | Ending]:
        """The third stage, with its steps counted on from the others'."""
        done, x = self._steps, self._points[-1]
        reports = FunctionSolver(self.oracle, self.tol, x).descend(budget)
        next(reports)  # its start, which is known
        for report in reports:
            if isinstance(report, Burst):
                x = report.records.x[-1]
                yield Burst(report.records._replace(step=report.records.step + done), report.nit + done)
            elif isinstance(report, functions.EndedAtStep):
                yield self._unless_run_off(replace(report, step=report.step + done), x)
            elif isinstance(report, functions.StepsRanOut):
                yield replace(report, steps=report.steps + done)
            else:
                yield report

    def _unless_run_off(self, ending: functions.EndedAtStep, x: np.ndarray) -> Ending:
        oracle = self.oracle
        is_doubtful = ending.verdict != Verdict.PLATEAU and not oracle.is_exact_fit(ending.f)
        if not is_doubtful or (index := runaway_parameter(oracle, x, self.tol)) is None:
            return ending
        return functions.Ended(functions.FitRunsOff(oracle.box.name(index), float(x[index]), ending.f))

    def _too_slow(self) -> Ending:
        steps, values = self._steps, self._values
        return functions.StepsRanOut(
            steps=steps,
            f=values[-1],
            fall=values[steps // 2] - values[-1],
            recent_steps=steps - steps // 2,
            blame=functions.BudgetTooSmall(USUAL_STEPS),
            max_iter=self.budget,
        )
