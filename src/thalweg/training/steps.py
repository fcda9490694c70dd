"""A rule's steps on batches, taken on the model's device."""

import math
import time
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from thalweg.firstorder.rules import Rule
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.budget import Budget
from thalweg.training.model import MAX_BURST, Model, Vector
from thalweg.training.rows import Subset

BURST_SECONDS = 0.2  # between looks at the losses, which make the host wait for the device
TIMED_STEPS = 3  # the first may compile, and another may be disturbed
# A loss is measured in chunks of at least a batch, and else as large as both of these allow.
CHUNK_ROWS, CHUNK_NUMBERS = 1024, 1 << 20


class State(NamedTuple):
    """An optimiser's state, as `OptimizerState` names it, in arrays that no step changes in place."""

    theta: Vector
    velocity: Vector
    squares: Vector
    t: int


class NotFinite(Exception):
    """A step met a NaN or an infinity."""

    def __init__(self, step: int, loss: float, part: str, arrays: tuple[str, ...]) -> None:
        self.step, self.loss = step, loss
        self.part = part
        """Where it began: "loss", "gradient" or "update"."""
        self.arrays = arrays


STEP_FAILURES = (NotFinite, ArithmeticError, ValueError, RuntimeError)
"""What a step may raise once the parameters have left the function's domain."""


class Stepper:
    """Takes the steps of one rule, projected onto the bounds, and counts what they cost."""

    def __init__(self, model: Model, rule: Rule, box: Box, rows: Subset, batch_size: int) -> None:
        self.model, self.rule, self.box, self.rows, self.batch_size = model, rule, box, rows, batch_size
        # A last batch that is too short for the model joins the one before it.
        self._cuts = range(batch_size, len(rows.positions) - model.min_batch_size + 1, batch_size)
        self.steps_per_pass = len(self._cuts) + 1
        row_size = sum(math.prod(array.shape[1:]) for array in rows.arrays)
        self.chunk = max(batch_size, min(CHUNK_ROWS, CHUNK_NUMBERS // max(1, row_size)))
        self.budget = Budget()
        self.gradients = self.evaluations = 0
        self._limits = (model.vector(box.lower), model.vector(box.upper)) if box.bounded else None
        self._repeat = model.repeated(lambda *arguments: self._update(*arguments)[:2])
        self._burst_steps = 1

    def start(self) -> State:
        theta, zeros = self.model.vector(self.box.start), np.zeros(len(self.box.start))
        return State(theta, self.model.vector(zeros), self.model.vector(zeros), 0)

    def batches(self, shuffler: np.random.Generator | None) -> Iterator[np.ndarray]:
        """The positions of each batch of one pass. The last batch may be short."""
        order = self.rows.positions if shuffler is None else shuffler.permutation(self.rows.positions)
        return (order[first:last] for first, last in pairwise([0, *self._cuts, len(order)]))

    def loss(self, theta: Vector, rows: Subset | None = None, is_trial: bool = False) -> float:
        """The loss of `rows`, or of all those that are trained on."""
        rows = self.rows if rows is None else rows
        self.evaluations += math.ceil(len(rows.positions) / self.chunk)
        return self.model.mean_loss(theta, rows, self.chunk, is_trial)

    def seconds_per_step(self) -> float:
        """The least time of a few steps at a rate of 0, of which the first may include compiling."""
        plan, state, seconds = [(0.0, next(self.batches(None)))], self.start(), []
        with self.model.preserved():
            for _ in range(TIMED_STEPS):
                began = time.perf_counter()
                self._count_steps(1)
                self._repeat(state, plan, self.rows.arrays, self._limits)
                seconds.append(time.perf_counter() - began)
        return min(seconds)

    def _update(self, state: State, rate: float, arrays: Any, at: Any, limits: Any) -> tuple[Any, ...]:
        """One step, as a pure function: the new state, the batch's loss, the gradient and the move."""
        model, rule, xp = self.model, self.rule, self.model.xp
        theta, velocity, squares, t = state
        ahead = theta
        if rule.lookahead():
            ahead = theta + rule.lookahead() * velocity
            ahead = xp.clip(ahead, *limits) if limits else ahead
        loss, gradient = model.loss_and_gradient(ahead, arrays, at)
        if limits:
            gradient = xp.where(limits[0] < limits[1], gradient, 0.0)
        move, velocity, squares = model.apply(rule, gradient, velocity, squares, rate, t)
        theta = xp.clip(theta + move, *limits) if limits else theta + move
        return State(theta, velocity, squares, t + 1), loss, gradient, move

    def _count_steps(self, count: int) -> None:
        self.budget.spend(count)
        self.gradients += count
        self.evaluations += count

    def probe(self, theta: Vector, at: np.ndarray) -> tuple[float, np.ndarray]:
        """One batch's loss, and on the host its gradient for the parameters that aren't fixed."""
        self._count_steps(1)
        with self.model.preserved():
            loss, gradient = self.model.loss_and_gradient(theta, self.rows.arrays, at)
        return float(loss), self.model.to_numpy(gradient)[self.box.lower < self.box.upper]

    def step_in_detail(
        self, state: State, rate: float, at: np.ndarray
    ) -> tuple[State, float, list[np.ndarray]]:
        """One step, with its batch's loss and, on the host, its gradient, velocity, squares and move."""
        self._count_steps(1)
        after, loss, gradient, move = self._update(state, rate, self.rows.arrays, at, self._limits)
        vectors = [self.model.to_numpy(each) for each in (gradient, after.velocity, after.squares, move)]
        bad_gradient = ~np.isfinite(vectors[0])
        bad_update = ~np.isfinite(self.model.to_numpy(after.theta))
        if not math.isfinite(loss) or bad_gradient.any() or bad_update.any():
            part = "loss" if not math.isfinite(loss) else "gradient" if bad_gradient.any() else "update"
            arrays = self.model.structure.arrays_where(bad_update if part == "update" else bad_gradient)
            raise NotFinite(state.t + 1, float(loss), part, arrays)
        return after, float(loss), vectors

    def run(
        self, state: State, plan: Iterable[tuple[float, np.ndarray]], locates: bool = True
    ) -> Iterator[tuple[State, np.ndarray]]:
        """Take a step for each rate and batch of `plan`. After each burst, yield the state and its losses.

        A burst that isn't finite raises `NotFinite`. With `locates`, its steps are taken again one by one,
        to find the one that failed.
        """
        plan = iter(plan)
        while burst := list(islice(plan, 1 if self.budget.is_limited else self._burst_steps)):
            began, before, snapshot = time.perf_counter(), state, self.model.snapshot()
            self._count_steps(len(burst))
            try:
                state, losses = self._repeat(state, burst, self.rows.arrays, self._limits)
                if not np.isfinite(losses).all() or not np.isfinite(self.model.to_numpy(state.theta)).all():
                    raise NotFinite(state.t, math.nan, "loss", ())
            except STEP_FAILURES:
                # The function's own error may be its answer to a NaN of an earlier step.
                self.model.restore(snapshot)
                for rate, at in burst if locates else ():
                    before = self.step_in_detail(before, rate, at)[0]
                raise
            fitting = BURST_SECONDS * len(burst) / max(time.perf_counter() - began, 1e-9)
            self._burst_steps = int(np.clip(fitting, 1, MAX_BURST))
            yield state, losses
