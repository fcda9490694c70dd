"""A named rule's epochs on a linear model: this cuts them into calls of `steps.py`, and records them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.core.history import EVERY_UPDATE_WORK, History
from thalweg.firstorder.problem import Epochs, OptimizerState
from thalweg.firstorder.solver import CHEAP_BURST
from thalweg.glm.objective import LinearObjective
from thalweg.glm.parameters import from_rule_vector, to_rule_vector
from thalweg.glm.shuffling import row_order
from thalweg.glm.steps import LEAST_DEFERRED_WIDTH, SAME_TO_ROUNDING, Stepper, column_terms, whole_tile
from thalweg.kernels.rules import compiled_rule
from thalweg.kernels.sgd import LazyUpdate
from thalweg.kernels.storage import readable

# Work is counted in stored entries that a step visits.
CALL_WORK = 5e7  # about a tenth of a second, after which a kernel returns to hear Ctrl-C
ROW_WORK = 20  # a row's loss and bookkeeping
COLUMN_WORK = 20  # a call sets up and flushes every parameter, so it does at least this much work for each
SMALL_PASS = 1e6  # below this, Python's overhead counts, and one call takes many passes
TINY_PASS = 1e5  # below this, even a solve and a diagnosis take only a few milliseconds
SHORT_ROW = 32  # columns: on fewer, the vectorised pass finds the loss sooner than the steps can sum it


class Sgd:
    """Mini-batch proximal gradient descent: θ ← prox(θ + rule(g)), for a batch's mean gradient g.

    The rule is any of `firstorder/rules.py`, and prox is L1's soft threshold (Duchi and Singer, JMLR 10,
    2009). θ is a rule vector, as `parameters.py` lays it out.
    """

    def __init__(
        self,
        objective: LinearObjective,
        mean_weight: float,
        exact: bool,
        watched: bool,
        detailed: bool,
        passes: int,
    ) -> None:
        """`exact` rules out approximate lazy updates. `watched` asks for the exact loss after each epoch,
        where a large problem would otherwise report the mean of its batches' losses. `detailed` has every
        update recorded for as long as that is cheap. At most `passes` are asked for."""
        self._objective, self._mean_weight, self._exact = objective, mean_weight, exact
        blocks = objective.blocks
        self.pass_work = (blocks.stored + blocks.width + ROW_WORK * blocks.rows) * objective.outputs
        self.small = self.pass_work < SMALL_PASS
        short = blocks.stored == blocks.rows * blocks.width < SHORT_ROW * blocks.rows and not blocks.costly
        self.is_brief = passes < CHEAP_BURST and self.pass_work > TINY_PASS
        """Whether the run is so short that exact losses or a diagnosis would take most of its time."""
        self._sums_losses = not (watched or short or (self.small and not self.is_brief))
        self._detail = EVERY_UPDATE_WORK * detailed
        self._clock = np.zeros(blocks.width)
        self._block = (
            blocks.block._replace(rows=readable(blocks.block.rows)) if isinstance(blocks, InMemory) else None
        )

    def as_matrix(self, thetas: np.ndarray) -> np.ndarray:
        """Rule vectors as the objective takes them."""
        return from_rule_vector(thetas, self._objective.outputs)

    def run_epochs(self, optimizer: OptimizerState, epochs: Epochs) -> History:
        small = self._block is not None and self.small
        needs_python = compiled_rule(optimizer.rule) is None or optimizer.trace
        if needs_python or (epochs.batch >= self._objective.statistics.rows and not small):
            pieces = self._in_python(optimizer, epochs)
        else:
            is_detailed = self._objective.statistics.rows / epochs.batch * self.pass_work <= self._detail
            whole = small and (is_detailed or not self._sums_losses)
            pieces = self._whole_passes(optimizer, epochs) if whole else self._long_passes(optimizer, epochs)
        first, *later = pieces
        return History(*map(np.concatenate, zip(first, *later, strict=True))) if later else first

    def _whole_passes(self, optimizer: OptimizerState, epochs: Epochs) -> Iterator[History]:
        """Many passes in one call, with every update recorded for as long as that is cheap."""
        assert self._block is not None
        rows = row_order(self._block, None)
        steps = -(-len(rows) // epochs.batch)
        detailed = min(epochs.passes, int(self._detail // (steps * self.pass_work)))
        self._detail -= detailed * steps * self.pass_work
        for passes, every in ((detailed, 1), (epochs.passes - detailed, steps)):
            if passes:
                order = np.tile(rows, (passes, 1))
                if epochs.shuffler is not None and steps > 1:
                    epochs.shuffler.permuted(order, axis=1, out=order)
                rates = epochs.rates(optimizer.t, passes * steps)
                path, _ = self._stepper_in_memory.steps(optimizer, order, epochs.batch, rates, every)
                taken = optimizer.t - every * np.arange(len(path))[::-1]
                yield History(taken, self._objective.losses(self.as_matrix(path)), path)

    def _long_passes(self, optimizer: OptimizerState, epochs: Epochs) -> Iterator[History]:
        """One record a pass. Each block takes as many kernel calls as keep Ctrl-C prompt."""
        objective = self._objective
        for _ in range(epochs.passes):
            loss_sum = 0.0
            for block in [self._block] if self._block else objective.blocks.visit(epochs.shuffler):
                order = row_order(block, epochs.shuffler)
                per_row = self.pass_work / objective.blocks.rows
                stepper = self._stepper_in_memory if self._block else self._stepper(block)
                if (
                    stepper.lazy_update(optimizer.rule, epochs.batch, epochs.rates(optimizer.t, 2))
                    is LazyUpdate.NONE
                ):
                    per_row += optimizer.theta.size / epochs.batch
                count = epochs.batch * max(
                    1, int(max(CALL_WORK, COLUMN_WORK * optimizer.theta.size) / per_row / epochs.batch)
                )
                for first in range(0, len(order), count):
                    rows = order[first : first + count]
                    rates = epochs.rates(optimizer.t, -(-len(rows) // epochs.batch))
                    path, losses = stepper.steps(optimizer, rows, epochs.batch, rates)
                    loss_sum += losses
            theta = self.as_matrix(optimizer.theta)
            if self._sums_losses:
                loss = loss_sum * self._mean_weight / objective.weight + float(objective.penalty.value(theta))
            else:
                loss = float(objective.losses(theta[:, None])[0])
            yield History(np.array([optimizer.t]), np.array([loss]), path)
            if not np.isfinite(loss):
                return

    def _in_python(self, optimizer: OptimizerState, epochs: Epochs) -> Iterator[History]:
        """For steps on all rows, which threads and clusters can share, a user's own rule, and a trace."""
        objective, point = self._objective, None
        l1 = np.tile(objective.penalty.l1, objective.outputs)
        steps = -(-objective.statistics.rows // epochs.batch)
        for _ in range(epochs.passes):
            self._detail -= steps * self.pass_work
            every_update = optimizer.trace and self.small and self._detail > 0
            for taken, batch in enumerate(self._batches(epochs)):
                if every_update and taken:
                    yield self._record(optimizer, objective.evaluate(self.as_matrix(optimizer.theta)).loss)
                if point is None or batch is not objective or optimizer.rule.lookahead():
                    point = batch.evaluate(self.as_matrix(optimizer.lookahead_point()))
                rate = float(epochs.rates(optimizer.t, 1)[0])
                optimizer.step(to_rule_vector(point.gradient), rate)
                if l1.size:
                    threshold = l1 * optimizer.rule.gain(optimizer.squares, rate, optimizer.t - 1)
                    optimizer.theta -= np.clip(optimizer.theta, -threshold, threshold)
            point = objective.evaluate(self.as_matrix(optimizer.theta))
            yield self._record(optimizer, point.loss)
            if not np.isfinite(point.loss):
                return

    def _record(self, optimizer: OptimizerState, loss: float) -> History:
        """The record of the latest update."""
        if optimizer.trace:
            optimizer.trace.keep(self._run_order)
        return History(np.array([optimizer.t]), np.array([loss]), optimizer.theta[None].copy())

    @cached_property
    def _run_order(self) -> np.ndarray:
        """Where each entry of a run vector stands in a rule vector."""
        objective = self._objective
        positions = np.arange((objective.blocks.width + 1) * objective.outputs)
        return objective.to_run_vector(self.as_matrix(positions))

    def _batches(self, epochs: Epochs) -> Iterator[LinearObjective]:
        """One epoch's batches, each as an objective of its own."""
        objective = self._objective
        if epochs.batch >= objective.statistics.rows:
            weight = self._mean_weight * objective.statistics.rows
            yield (
                objective
                if np.isclose(weight, objective.weight, SAME_TO_ROUNDING, 0)
                else replace(objective, weight=weight)
            )
            return
        for block in objective.blocks.visit(epochs.shuffler):
            order = row_order(block, epochs.shuffler)
            for first in range(0, len(order), epochs.batch):
                picked = order[first : first + epochs.batch]
                yield objective.on(block.part(picked), self._mean_weight * len(picked))

    def _stepper(self, block: Block) -> Stepper:
        objective, tile = self._objective, whole_tile(block)
        columns = column_terms(block.rows, objective.scaling, objective.penalty)
        may_defer = not self._exact and objective.blocks.width >= LEAST_DEFERRED_WIDTH
        return Stepper(
            tile, objective.code, columns, self._clock, self._mean_weight, may_defer, self._sums_losses
        )

    @cached_property
    def _stepper_in_memory(self) -> Stepper:
        assert self._block is not None
        return self._stepper(self._block)
