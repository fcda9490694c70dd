"""The solver for the named rules, on models and functions alike."""

import math
from collections.abc import Callable, Generator, Iterator
from copy import copy

import numpy as np

from thalweg.core.driver import Burst, Method, drive
from thalweg.core.history import History
from thalweg.core.run import Ending, Run, Verdict
from thalweg.core.wording import SettingError
from thalweg.core.wording.rules import BatchesWithFullGradient, BatchesWithoutRows
from thalweg.firstorder import diagnosis
from thalweg.firstorder.monitor import ROUNDING, RunMonitor, Window, WindowEnd
from thalweg.firstorder.problem import Epochs, FirstOrderProblem, OptimizerState
from thalweg.firstorder.settings import Settings
from thalweg.firstorder.step_size import StepSizeController
from thalweg.firstorder.trace import Trace

# Divergence and overshoot.
DIVERGENCE_FACTOR = 1e6  # a rise of this many times the starting loss, or the first step's change to it
TINY_LOSS = 1e-300  # stands in for those two where both are zero
MAX_BACK_OFFS = 40  # by then the rate has fallen by 2^−284, so a smaller one won't help
NOISY_RISE = 1.0  # chance may lift a noisy run above its starting loss, by this share of it
SWING_GROWTH = 4  # an adaptive rule may rise this many times as far above its best as in the last window
NEGLIGIBLE_RISE = 1e-9  # of the fall so far: a smaller rise is no overshoot

# Windows. Their lengths are even, so that a zigzag of period 2 weighs the same in both halves.
MIN_WINDOW = 4  # full-batch steps: two in each half
MIN_MINIBATCH_WINDOW = 2  # epochs, each of which has many steps
WINDOW_DIVISOR = 4  # a window is about a quarter of the run so far, so tests cost a logarithm of its length
LAST_WINDOW_SLACK = 1.5  # the last window may be this many times as long, so that no short one is left over

# Bursts.
FIRST_BURST = 16  # epochs; a short one wastes little if the rate proves too high
BURST_GROWTH = 4  # a later burst is at most this many times the epochs done
CHEAP_BURST = 16  # where a burst may hold this many epochs, a few more for a diagnosis go unnoticed


def descend_by_rule(
    problem: FirstOrderProblem,
    settings: Settings,
    optimizer: OptimizerState | None = None,
    driver: Callable[[Method, Settings], Run] = drive,
    is_costly: bool = False,
) -> Run:
    """Run the rule that `settings` names. A given `optimizer` is continued, and left at the last iterate.

    If the objective `is_costly`, a run of fixed length spends no gradients on a diagnosis.
    """
    solver = FirstOrderSolver(problem, settings, optimizer, is_costly)
    run = driver(solver, settings)
    if trace := solver.optimizer.trace:
        run.history, solver.optimizer.trace = trace.history(run.history.step[-1]), None
    run.fun = solver.exact_loss(run.fun)
    run.nfev = problem.evaluations
    run.learning_rate, run.rate_limit = solver.first_rate, solver.controller.reported_limit
    return run


def choose_batch_size(problem: FirstOrderProblem, settings: Settings) -> int:
    """The rows per step, or 0 where there are none."""
    given, full_gradient = settings.batch_size, settings.method == "gd"
    if isinstance(given, str):
        if given == "all" or full_gradient or not problem.rows:
            return problem.rows
        default = problem.default_batch_size(settings.method == "sgd", settings.learning_rate != "auto")
        return min(problem.rows, default)
    if not problem.rows:
        raise SettingError(BatchesWithoutRows(given))
    if full_gradient and given < problem.rows:
        raise SettingError(BatchesWithFullGradient(given, problem.rows))
    return min(problem.rows, int(given))


class FirstOrderSolver:
    """A `Method` that applies a rule in windows of epochs, whose lengths grow geometrically.

    A window is run in bursts, each of which is one call of `problem.run_epochs`. Under an automatic rate,
    a burst that overshoots is undone and tried again at a lower rate. After each window comes the stopping
    test, `problem.test_optimality`, and then the step-size controller adapts the rate.
    """

    def __init__(
        self,
        problem: FirstOrderProblem,
        settings: Settings,
        optimizer: OptimizerState | None,
        is_costly: bool = False,
    ) -> None:
        rule = optimizer.rule if optimizer else settings.rule
        assert rule is not None
        self.problem, self.budget, self.evaluations = problem, problem.budget, 0
        self.name = settings.method if isinstance(settings.method, str) else repr(rule)
        self.optimizer = optimizer or OptimizerState.at(rule, problem.start())
        if settings.trace:
            self.optimizer.trace = Trace()
        self.batch_size = choose_batch_size(problem, settings)
        self.steps_per_epoch = math.ceil(problem.rows / self.batch_size) if problem.rows else 1
        self.fixed_length = settings.tol == 0
        diagnosis_is_cheap = optimizer is None and problem.max_burst_epochs >= CHEAP_BURST and not is_costly
        self.diagnoses = diagnosis_is_cheap or not self.fixed_length
        self.shuffler = np.random.default_rng(settings.random_state) if settings.shuffle else None
        total_steps = self.optimizer.t + self.steps_per_epoch * (settings.max_iter or self.budget)
        self.controller = StepSizeController(problem, settings, rule, self.batch_size, total_steps)
        self.first_rate: float | None = None
        self.epochs_done = 0
        self._divergence_threshold = math.inf
        self._last_window_max = math.inf
        self._theta_by_running_loss: dict[float, np.ndarray] = {}

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        theta, t = self.optimizer.theta.copy(), self.optimizer.t
        self.loss = self.problem.loss(theta)
        self.monitor = RunMonitor.starting_at(theta, self.loss, t)
        yield self._report(History(np.array([t]), np.array([self.loss]), theta[None]), np.array([0]))
        ending = None
        while ending is None:
            before = self.optimizer.theta.copy()
            ending = yield from self._run_window(self._window_length(budget), budget)
            if ending is None:
                ending = self._end_window(before, out_of_budget=self.epochs_done >= budget)
        yield diagnosis.without_max_iter(ending) if budget < self.budget else ending

    def exact_loss(self, recorded: float) -> float:
        """The loss at the point of a record, whose own loss may be a running mean over its epoch."""
        theta = self._theta_by_running_loss.get(recorded)
        return recorded if theta is None else self.problem.loss(theta)

    def _window_length(self, budget: int) -> int:
        left = budget - self.epochs_done
        if self.fixed_length and not self.controller.automatic_rate:
            # Nothing is decided on the way, so there are two windows. The verdict looks at the second.
            if self.epochs_done or left < 2 * MIN_WINDOW:
                return left
            return left - max(MIN_WINDOW, _round_down(left // WINDOW_DIVISOR, 2))
        shortest = MIN_MINIBATCH_WINDOW if self.steps_per_epoch > 1 else MIN_WINDOW
        length = max(shortest, _round_down(self.epochs_done // WINDOW_DIVISOR, MIN_WINDOW))
        return left if left < LAST_WINDOW_SLACK * length else length

    def _run_window(self, length: int, budget: int) -> Generator[Burst, None, Ending | None]:
        """Yield the bursts of `length` epochs. Return the ending if the loss blows up."""
        self.controller.measure_base_rate(self.optimizer.theta, self.epochs_done)
        self.monitor.window = Window(middle=self.optimizer.t + length // 2 * self.steps_per_epoch)
        end = self.epochs_done + length
        while self.epochs_done < end:
            longest = min(self.problem.max_burst_epochs, max(FIRST_BURST, BURST_GROWTH * self.epochs_done))
            epochs = min(end - self.epochs_done, longest)
            first_step = self.optimizer.t
            records, valid = self._run_burst(epochs)
            self.first_rate = self.first_rate or self.controller.rate
            blew_up = valid < len(records.step)
            if valid:
                kept = History(*(column[:valid] for column in records))
                steps_per_epoch = (
                    self.steps_per_epoch if blew_up else (self.optimizer.t - first_step) / epochs
                )
                nit = self.epochs_done + np.ceil((kept.step - first_step) / steps_per_epoch).astype(int)
                self._record(kept, is_last=not blew_up and self.epochs_done + epochs >= budget)
                yield self._report(kept, nit)
            if blew_up:
                self.monitor.step = int(records.step[valid])
                return self._ending_of_blow_up(float(records.loss[valid]))
            self.epochs_done += epochs
        return None

    def _run_burst(self, count: int) -> tuple[History, int]:
        """Run `count` epochs. Return their records, and how many of those come before any blow-up.

        With an automatic rate this is backtracking: after an overshoot, the state is restored without its
        velocity, and the epochs are run again at a lower rate.
        """
        optimizer, automatic = self.optimizer, self.controller.automatic_rate
        epochs = Epochs(count, self.batch_size, self.controller.rates, self.shuffler)
        state = {name: value for name, value in vars(optimizer).items() if name not in ("rule", "trace")}
        saved = {name: copy(value) for name, value in state.items()} if automatic else {}
        for attempt in range(1, MAX_BACK_OFFS + 1):
            records = self.problem.run_epochs(optimizer, epochs)
            valid = self._count_valid(records)
            if valid < len(records.step):
                accepted = records.loss[valid] == -math.inf  # unbounded, which is no fault of the rate
            else:
                accepted = not self._overshot(records.loss)
            if accepted or not automatic or attempt == MAX_BACK_OFFS:
                break
            vars(optimizer).update({name: copy(value) for name, value in saved.items()})
            optimizer.velocity[:] = 0
            if optimizer.trace:
                optimizer.trace.discard()
            self.controller.back_off(attempt)
        return records, valid

    def _count_valid(self, records: History) -> int:
        """How many records come before the first that is not finite, or is past the divergence threshold."""
        if not self.epochs_done and not self.fixed_length and not self.controller.rule.adaptive:
            start = self.monitor.start_loss
            scale = max(abs(start), abs(records.loss[0] - start), TINY_LOSS)
            self._divergence_threshold = start + DIVERGENCE_FACTOR * scale
        valid = np.isfinite(records.loss) & (records.loss <= self._divergence_threshold)
        if not np.isfinite(records.x[-1]).all():
            valid &= np.isfinite(records.x).all(axis=1)
        return len(valid) if valid.all() else int(valid.argmin())

    def _overshot(self, losses: np.ndarray) -> bool:
        """Whether a burst's losses rose further than momentum or noise accounts for."""
        start, best = self.monitor.start_loss, self.monitor.best_loss
        allowed_rise = NOISY_RISE if self.controller.noisy else ROUNDING
        ceiling = max(start + abs(start) * allowed_rise, self.loss)
        if not self.controller.rule.adaptive:
            return bool(losses[-1] > ceiling)
        # An adaptive rule comes back from a spike by itself, so the burst's last loss would not show one.
        swing = (
            SWING_GROWTH * (self._last_window_max - best)
            + NEGLIGIBLE_RISE * (start - best)
            + ROUNDING * abs(best)
        )
        return bool(losses.max() > min(ceiling, max(best + swing, self.loss)))

    def _record(self, records: History, is_last: bool) -> None:
        """Add a burst to the monitor."""
        monitor = self.monitor
        if self.diagnoses or self.controller.automatic_rate:
            monitor.window.add(records)
        skips_steps = len(records.step) < records.step[-1] - monitor.step
        if skips_steps:
            self._keep_points_of_running_losses(records, is_last)
        lowest = int(records.loss.argmin())
        if records.loss[lowest] <= monitor.best_loss:
            monitor.best, monitor.best_loss = records.x[lowest].copy(), float(records.loss[lowest])
        self.loss, monitor.step = float(records.loss[-1]), int(records.step[-1])

    def _keep_points_of_running_losses(self, records: History, is_last: bool) -> None:
        """Records of whole epochs may carry running means. Keep the points that could become the result.

        The run's last record gets its exact loss at once.
        """
        best_loss = self.monitor.best_loss
        points = {loss: theta for loss, theta in self._theta_by_running_loss.items() if loss == best_loss}
        count = len(records.loss)
        if is_last:
            records.loss[-1] = self.problem.loss(records.x[-1])
            count -= 1
        points.update(zip(records.loss[:count].tolist(), records.x[:count], strict=True))
        self._theta_by_running_loss = points

    def _end_window(self, before: np.ndarray, out_of_budget: bool) -> Ending | None:
        """Apply the stopping test. Return the ending, or adapt the rate if the run goes on."""
        theta = self.optimizer.theta
        at_rest = (
            not self.fixed_length and self.controller.schedule == "constant" and np.array_equal(theta, before)
        )
        last_chance = out_of_budget or at_rest
        self.monitor.window_ends.append(WindowEnd(self.epochs_done, self.loss))
        self._last_window_max = self.monitor.window.max_loss
        if last_chance or not self.fixed_length:
            ending = self.problem.test_optimality(theta, self.exact_loss(self.loss), last_chance)
            if ending is not None:
                return ending
        if not last_chance:
            self.controller.adapt(self.monitor.window)
            return None
        if not self.diagnoses:
            earlier = self.monitor.window_ends[-2].loss
            return diagnosis.ran_as_asked(self.epochs_done, bool(self.problem.rows), earlier, self.loss)
        return diagnosis.unconverged(self.controller, self.monitor, theta, at_rest)

    def _ending_of_blow_up(self, loss: float) -> Ending:
        """`unbounded` if the loss was falling and the problem confirms it; otherwise `diverged`."""
        monitor = self.monitor
        was_falling = self.loss == monitor.best_loss and (self.loss < monitor.start_loss or loss == -math.inf)
        if was_falling:
            ending = self.problem.test_optimality(monitor.best, monitor.best_loss, True)
            if ending is not None and ending.verdict == Verdict.UNBOUNDED:
                return ending
        return diagnosis.diverged(self.controller, monitor, loss)

    def _report(self, records: History, nit: np.ndarray) -> Burst:
        records = records._replace(x=self.problem.in_user_units(records.x))
        if self.optimizer.trace:
            self.optimizer.trace.accept(records)
        return Burst(records, nit)


def _round_down(number: int, multiple: int) -> int:
    return number // multiple * multiple
