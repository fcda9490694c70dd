"""Passes of a rule over batches. After each, the loss of all the rows is measured and the best point kept."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.driver import Burst
from thalweg.core.history import EVERY_UPDATE_WORK, History
from thalweg.core.run import Ending
from thalweg.core.wording.budgets import OutOfBudget
from thalweg.core.wording.training import AUTOMATIC_SCHEDULE
from thalweg.errors import InputError
from thalweg.firstorder.schedules import schedule_factors
from thalweg.firstorder.solver import DIVERGENCE_FACTOR, TINY_LOSS
from thalweg.firstorder.trace import Trace
from thalweg.nonlinear.budget import BudgetSpent
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.training.limits import RemainingBudget
from thalweg.training.model import Vector
from thalweg.training.rate_search import find_rate
from thalweg.training.rows import Subset
from thalweg.training.steps import NotFinite, State, Stepper

# Without `max_iter`, a run has about this many steps, within a range of passes.
DEFAULT_STEPS, MIN_PASSES, MAX_PASSES = 5000, 10, 1000
# Held-out rows may go this many passes without a new best; or longer, by these shares of the passes up to
# the best and of the budget, since a long schedule gains slowly.
PATIENCE, PATIENCE_OF_BEST, PATIENCE_OF_BUDGET = 5, 0.5, 0.1
ANNEALED = ("cosine", "warmup_cosine")  # these schedules end at a rate of 0, and so with no scatter


class PassEnd(NamedTuple):
    """The point and its losses at the end of a pass, or at the start."""

    passes: int
    step: int
    theta: Vector
    snapshot: Any
    loss: float
    holdout_loss: float
    """NaN where no rows are held out."""


class BatchSolver:
    """A `Method` for the driver, with one iteration for each pass.

    `explain(solver, failure)` gives the ending of a run that has used its passes, or that blew up.
    `show(phase, rows, share, loss)` is told of the progress.
    """

    def __init__(
        self,
        stepper: Stepper,
        held: Subset | None,
        settings: FunctionSettings,
        seed: int,
        explain: Callable[["BatchSolver", NotFinite | None], Ending],
        show: Callable[..., None],
    ) -> None:
        self.stepper, self.model, self.held, self.settings = stepper, stepper.model, held, settings
        self._seed, self._explain, self._show = seed, explain, show
        self.name = settings.method if isinstance(settings.method, str) else repr(settings.method)
        self.budget = int(np.clip(math.ceil(DEFAULT_STEPS / stepper.steps_per_pass), MIN_PASSES, MAX_PASSES))
        self.passes = settings.max_iter or self.budget
        self.total_steps = self.passes * stepper.steps_per_pass
        self.is_automatic = settings.learning_rate == "auto"
        self.rate = None if self.is_automatic else float(settings.learning_rate)
        usual = AUTOMATIC_SCHEDULE if self.is_automatic else "constant"
        self.schedule = usual if settings.schedule == "auto" else settings.schedule
        self.trace: Trace | None = None
        self.shortened_by: str | None = None
        """The limit, if any, that left room for fewer passes than were asked for."""
        self._began = time.monotonic()

    @property
    def evaluations(self) -> int:
        return self.stepper.evaluations

    def search_rate(self) -> float:
        """The rate that trials from the start favour. A run that a limit would cut is first shortened."""
        stepper = self.stepper
        room = RemainingBudget(stepper, self._began)
        steps = int(min(self.total_steps, room.descent_steps))
        if steps < self.total_steps:
            self.passes, self.shortened_by = max(1, steps // stepper.steps_per_pass), room.setting
            self.total_steps = self.passes * stepper.steps_per_pass

        def may_go_on() -> bool:
            self._show("finding a rate", stepper.gradients * stepper.batch_size, None)
            return room.allows_a_trial()

        with self.model.preserved():
            self.model.restore(self.first.snapshot)
            return find_rate(stepper, steps, self._seed + 1, may_go_on)

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        self.state = self.stepper.start()
        self.trace = Trace() if self.settings.trace else None
        self.curve: list[tuple[int, float, float]] = []
        """The step, the loss and the held-out loss of each `PassEnd`."""
        self.highest_batch_loss = self.first_batch_loss = -math.inf
        self.first = self.best = self.last = self.previous = self.halfway = self._measure(0)
        self._check_start()
        yield self._record(self.first, [])
        try:
            self.rate = self.rate or self.search_rate()
            yield from self._passes()
        except BudgetSpent as spent:
            if self.state.t > self.last.step and not self.trace:
                self.model.restore(self._snapshot)
                if math.isfinite((point := self._measure(self.last.passes + 1)).loss):
                    yield self._record(point, [])
            setting, limit = spent.args
            yield OutOfBudget(setting, limit, self.last.step)

    def _check_start(self) -> None:
        for rows, loss in ((self.stepper.rows, self.first.loss), (self.held, self.first.holdout_loss)):
            if rows is not None and not math.isfinite(loss):
                which = "held-out loss" if rows is self.held else "function"
                advice = self._first_gap(rows) or "Start where it is defined and finite"
                raise InputError(f"the {which} is {loss} at the start. {advice}")

    def _first_gap(self, rows: Subset) -> str | None:
        for number, array in enumerate(rows.arrays):
            if hasattr(array, "tocsr") or str(array.dtype).startswith(("object", "<U", "|S")):
                continue
            has_gap = ~np.isfinite(self.model.to_numpy(array).reshape(array.shape[0], -1)).all(axis=1)
            if len(gaps := rows.positions[has_gap[rows.positions]]):
                return f"Array {number} of the data is not finite in row {gaps[0]:,} (counting from 0)"
        return None

    def _passes(self) -> Iterator[Burst | Ending]:
        shuffler = np.random.default_rng(self._seed) if self.settings.shuffle else None
        ceiling = self.first.loss + DIVERGENCE_FACTOR * max(abs(self.first.loss), TINY_LOSS)
        for done in range(1, self.passes + 1):
            try:
                inner = self._run_pass(shuffler)
                point = self._measure(done)
                if not math.isfinite(point.loss) or (point.loss > ceiling and self.settings.tol != 0):
                    raise NotFinite(point.step, point.loss, "loss", ())
            except NotFinite as failure:
                yield self._explain(self, failure)
                return
            yield self._record(point, inner)
            if done < self.passes and self._is_out_of_patience():
                break
        yield self._explain(self, None)

    def _run_pass(self, shuffler: np.random.Generator | None) -> list[tuple[int, float, np.ndarray]]:
        """Take one pass's steps. Return the records of those before its last, which only a trace has."""
        stepper = self.stepper
        factors = schedule_factors(self.schedule, self.state.t, stepper.steps_per_pass, self.total_steps)
        plan = zip((self.rate * factors).tolist(), stepper.batches(shuffler), strict=True)
        if not self.trace:
            for state, losses in stepper.run(self.state, plan):
                self._advance(state, losses)
            return []
        work = self.total_steps * len(stepper.rows.positions) * self.model.structure.size
        inner = []
        for rate, at in plan:
            state, loss, vectors = stepper.step_in_detail(self.state, rate, at)
            self._advance(state, np.array([loss]))
            self.trace.note(tuple(vectors), rate)
            if not state.t % stepper.steps_per_pass:
                self.trace.keep()
            elif work <= EVERY_UPDATE_WORK:
                self.trace.keep()
                inner.append((state.t, stepper.loss(state.theta), self.model.to_numpy(state.theta)))
        return inner

    def _advance(self, state: State, losses: np.ndarray) -> None:
        if not self.state.t:
            self.first_batch_loss = float(losses[0])
        self.state, self.highest_batch_loss = state, max(self.highest_batch_loss, float(losses.max()))
        self._snapshot = self.model.snapshot()
        self._show("training", state.t * self.stepper.batch_size, state.t / self.total_steps, self.last.loss)

    def _measure(self, passes: int) -> PassEnd:
        theta = self.state.theta
        holdout_loss = math.nan if self.held is None else self.stepper.loss(theta, self.held)
        loss = self.stepper.loss(theta)
        return PassEnd(passes, self.state.t, theta, self.model.snapshot(), loss, holdout_loss)

    def _record(self, point: PassEnd, inner: list[tuple[int, float, np.ndarray]]) -> Burst:
        self.previous, self.last = self.last, point
        if point.passes <= self.passes // 2:
            self.halfway = point
        if point.loss <= self.best.loss if self.held is None else point.holdout_loss < self.best.holdout_loss:
            self.best = point
        self.curve.append((point.step, point.loss, point.holdout_loss))
        rows = [*inner, (point.step, point.loss, self.model.to_numpy(point.theta))]
        records = History(*(np.array(column) for column in zip(*rows, strict=True)))
        if self.trace:
            self.trace.accept(records)
        return Burst(records, np.full(len(rows), point.passes))

    def _is_out_of_patience(self) -> bool:
        """Early stopping (Prechelt, 1998).

        On a schedule that anneals, a pass uses up patience only if its training loss is the lowest since the
        best pass. Otherwise the noise of the steps may be why the held-out loss is high, and not overfitting.
        """
        if self.held is None or self.settings.tol == 0:
            return False
        since_best = np.array([loss for _, loss, _ in self.curve[self.best.passes :]])
        counts = (since_best == np.minimum.accumulate(since_best)) | (self.schedule not in ANNEALED)
        patience = max(PATIENCE, PATIENCE_OF_BEST * self.best.passes, PATIENCE_OF_BUDGET * self.passes)
        return bool(counts[1:].sum() >= patience)

    def loss_at(self, theta: Vector) -> float:
        """The loss at a point beside the path, which is first projected onto the bounds."""
        model = self.model
        with model.preserved():
            return self.stepper.loss(model.vector(self.stepper.box.clip(model.to_numpy(theta))))

    def repeating_settings(self) -> dict[str, Any]:
        """The settings that repeat this run with nothing left to choose."""
        return {
            "method": self.settings.method,
            "learning_rate": self.rate or "auto",
            "schedule": self.schedule,
            "batch_size": self.stepper.batch_size,
            "max_iter": self.passes,
        }
