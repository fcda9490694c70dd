"""A named rule's steps on a function: in Python, or in a kernel for a long run on a formula."""

import numpy as np

from thalweg.descent.history import EVERY_UPDATE_WORK, History
from thalweg.descent.rules import RULES
from thalweg.descent.settings import Settings
from thalweg.descent.terrain import Leg, Walker
from thalweg.descent.walk import walk_in_python
from thalweg.objectives.formulas import RowLoss
from thalweg.objectives.function import Function

LOADING_WORK = 50_000  # operations that NumPy runs in the time that it takes to load the kernel
LEG_WORK = 1e7


class FunctionWalk:
    def __init__(self, function: Function, settings: Settings) -> None:
        self.function, self.box, self.rows = function, function.box, function.rows
        self.steps, self.on_batches = 0, False
        self._asked, self._detail = settings.max_iter or 0, EVERY_UPDATE_WORK
        self.operations = len(function.loss.program.operations) if isinstance(function, RowLoss) else 1
        self.pass_work = self.operations * max(1, self.rows) + len(self.box.start)
        self.compiles = isinstance(function, RowLoss) and type(settings.rule) in RULES.values()
        if self.compiles:
            self.longest_leg = int(np.clip(LEG_WORK / self.pass_work, 1, 1 << 15))
            self.budget = int(np.clip(1e9 / self.pass_work, 100, 200_000))
        else:
            self.longest_leg = int(np.clip(1e5 / self.pass_work, 1, 32))
            self.budget = int(np.clip(1e8 / self.pass_work, 1000, 100_000))
            if settings.method == "sgd" or not isinstance(settings.batch_size, str):
                self.budget = max(100, self.budget // max(1, self.rows // 2))

    def loss(self, theta: np.ndarray) -> float:
        return self.function.value(theta)

    def gradient(self, theta: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        if self.box.bounded and not np.array_equal(inside := self.box.clip(theta), theta):
            theta = inside  # a look-ahead may not leave the bounds either
        if rows is None:
            return self.function.gradient(theta)
        return self.function.row_gradients(theta, rows).sum(axis=1) / len(rows)

    def walk(self, walker: Walker, leg: Leg) -> History:
        per_pass = -(-self.rows // leg.batch) if self.rows else 1
        self.on_batches = per_pass > 1
        self._detail -= leg.passes * per_pass * self.pass_work
        every_update = per_pass == 1 or self._detail > 0
        # The choice rests on the run alone, not on what is loaded, so that a run repeats to the last bit.
        expected = max(self._asked * per_pass, walker.t + leg.passes * per_pass)
        if self.compiles and expected * self.operations * (3 if self.rows else 1) > LOADING_WORK:
            records = self._compiled(walker, leg, per_pass, every_update)
        else:
            records = walk_in_python(
                self, walker, leg, every_update, self._confine if self.box.bounded else None
            )
        self.steps = walker.t
        return records

    def _confine(self, walker: Walker, rate: float) -> None:
        walker.theta = self.box.clip(walker.theta)

    def _compiled(self, walker: Walker, leg: Leg, per_pass: int, every_update: bool) -> History:
        from thalweg.kernels.formula import new_tape, walk_formula
        from thalweg.kernels.rules import compiled_rule

        assert isinstance(self.function, RowLoss)
        program, width, count = self.function.loss.program, len(walker.theta), leg.passes * per_pass
        orders = np.arange(max(1, self.rows))[None]
        if leg.shuffler is not None and per_pass > 1:
            orders = leg.shuffler.permuted(np.tile(orders, (leg.passes, 1)), axis=1)
        state = np.zeros((7, width))
        state[:5] = walker.theta, walker.velocity, walker.squares, self.box.lower, self.box.upper
        stride = 1 if every_update else per_pass
        path = thetas, losses = np.empty((count // stride, width)), np.empty(count // stride)
        rates, tape, batch = leg.rates(walker.t, count), new_tape(program, width), max(1, leg.batch)
        walk_formula(compiled_rule(walker.rule), program, tape, state, walker.t, rates, orders, batch, path)
        steps = np.arange(walker.t + stride, walker.t + count + 1, stride)
        walker.theta, walker.velocity, walker.squares = state[:3]
        walker.t += count
        self.function.evaluations += len(losses)
        return History(steps, losses, thetas)
