"""A named rule's steps on a function: in Python, or in a kernel for a long run on a formula."""

from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from thalweg.core.history import EVERY_UPDATE_WORK, History
from thalweg.firstorder.loop import run_epochs_in_python
from thalweg.firstorder.problem import Epochs, OptimizerState
from thalweg.firstorder.rules import RULES
from thalweg.firstorder.settings import Settings
from thalweg.firstorder.trace import VECTORS
from thalweg.nonlinear.formula_oracles import FormulaFunction
from thalweg.nonlinear.oracle import Oracle

KERNEL_LOAD_WORK = 50_000  # operations that NumPy runs in the time that it takes to load the kernel
ROWS_SLOWDOWN = 3  # an operation on a column costs NumPy about this many on a number
KERNEL_IS_LOADED = ContextVar("KERNEL_IS_LOADED", default=False)
"""Set by a caller that makes many short runs and has loaded the kernel, so that even those use it."""


class WorkLimit(NamedTuple):
    """An amount of work, in operations times rows, and the range of epochs that it may come to."""

    work: float
    min_epochs: int
    max_epochs: int

    def epochs(self, epoch_work: int) -> int:
        return int(np.clip(self.work / epoch_work, self.min_epochs, self.max_epochs))


# A burst can't be interrupted, so it lasts a fraction of a second.
KERNEL_BURST = WorkLimit(1e7, 1, 1 << 15)
PYTHON_BURST = WorkLimit(1e5, 1, 32)
# Without `max_iter` a run lasts seconds, but has enough epochs for its trend to be diagnosed.
MIN_BUDGET = 100
KERNEL_BUDGET = WorkLimit(1e9, MIN_BUDGET, 200_000)
PYTHON_BUDGET = WorkLimit(1e8, 1000, 100_000)


class RuleStepper:
    """Takes a rule's steps, and projects each onto the bounds (projected gradient descent).

    A built-in rule on a formula runs in the kernel, once the run is long enough to repay loading it.
    """

    def __init__(self, oracle: Oracle, settings: Settings) -> None:
        self.oracle, self.box, self.rows = oracle, oracle.box, oracle.rows
        self.steps, self.on_batches = 0, False
        self.previous = self.box.start
        """The point that was recorded before the latest."""
        self._max_iter, self._recording_work_left = settings.max_iter or 0, EVERY_UPDATE_WORK
        self.operations = len(oracle.loss.tape.operations) if isinstance(oracle, FormulaFunction) else 1
        self.epoch_work = self.operations * max(1, self.rows) + len(self.box.start)
        self.compiles = isinstance(oracle, FormulaFunction) and type(settings.rule) in RULES.values()
        burst, budget = (KERNEL_BURST, KERNEL_BUDGET) if self.compiles else (PYTHON_BURST, PYTHON_BUDGET)
        self.max_burst_epochs = burst.epochs(self.epoch_work)
        if oracle.budget.is_limited and not self.compiles:
            self.max_burst_epochs = 1  # a burst that the budget cuts short is lost
        self.budget = budget.epochs(self.epoch_work)
        may_use_batches = settings.method == "sgd" or not isinstance(settings.batch_size, str)
        if may_use_batches and not self.compiles:
            # An epoch is then up to one step for each row, and each step has Python's overhead.
            self.budget = max(MIN_BUDGET, self.budget // max(1, self.rows // 2))

    def loss(self, theta: np.ndarray) -> float:
        return self.oracle.value(theta)

    def gradient(self, theta: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """The mean gradient of these rows, or of all if `rows` is None."""
        if self.box.bounded and not np.array_equal(inside := self.box.clip(theta), theta):
            theta = inside  # a look-ahead may not leave the bounds either
        if rows is None:
            return self.oracle.gradient(theta)
        return self.oracle.row_gradients(theta, rows).sum(axis=1) / len(rows)

    def run_epochs(self, optimizer: OptimizerState, epochs: Epochs) -> History:
        """Advance `optimizer` by one burst, and return its path: every update at first, later one an
        epoch.
        """
        steps_per_epoch = -(-self.rows // epochs.batch) if self.rows else 1
        self.on_batches, before = steps_per_epoch > 1, optimizer.theta.copy()
        self.oracle.budget.spend(0)
        self._recording_work_left -= epochs.passes * steps_per_epoch * self.epoch_work
        every_update = steps_per_epoch == 1 or self._recording_work_left > 0
        # The choice rests on the run alone, not on what is loaded, so that a run repeats to the last bit.
        expected = max(self._max_iter * steps_per_epoch, optimizer.t + epochs.passes * steps_per_epoch)
        repays_loading = expected * self.operations * (ROWS_SLOWDOWN if self.rows else 1) > KERNEL_LOAD_WORK
        if self.compiles and (repays_loading or KERNEL_IS_LOADED.get()):
            records = self._run_in_kernel(optimizer, epochs, steps_per_epoch, every_update)
        else:
            records = run_epochs_in_python(
                self, optimizer, epochs, every_update, self._project if self.box.bounded else None
            )
        self.steps, self.previous = optimizer.t, records.x[-2] if len(records.x) > 1 else before
        return records

    def _project(self, optimizer: OptimizerState, rate: float) -> None:
        optimizer.theta = self.box.clip(optimizer.theta)

    def _run_in_kernel(
        self, optimizer: OptimizerState, epochs: Epochs, steps_per_epoch: int, every_update: bool
    ) -> History:
        """Pack the optimizer's state into arrays, run the kernel, and unpack it again."""
        from thalweg.kernels.formula import run_rule_on_tape
        from thalweg.kernels.interpreter import load
        from thalweg.kernels.rules import compiled_rule

        assert isinstance(self.oracle, FormulaFunction)
        tape, width, count = self.oracle.loss.tape, len(optimizer.theta), epochs.passes * steps_per_epoch
        orders = np.arange(max(1, self.rows))[None]
        if epochs.shuffler is not None and steps_per_epoch > 1:
            orders = epochs.shuffler.permuted(np.tile(orders, (epochs.passes, 1)), axis=1)
        state = np.zeros((7, width))  # the last two rows are scratch for the kernel
        state[:5] = optimizer.theta, optimizer.velocity, optimizer.squares, self.box.lower, self.box.upper
        record_every = 1 if every_update else steps_per_epoch
        thetas, losses = np.empty((count // record_every, width)), np.empty(count // record_every)
        updates = np.empty((len(losses) if optimizer.trace else 0, VECTORS, width))
        path = thetas, losses, updates
        rates = epochs.rates(optimizer.t, count)
        program, batch = load(tape, width, orders.shape[1]), max(1, epochs.batch)
        run_rule_on_tape(
            compiled_rule(optimizer.rule), program, state, optimizer.t, rates, orders, batch, path
        )
        steps = np.arange(optimizer.t + record_every, optimizer.t + count + 1, record_every)
        optimizer.theta, optimizer.velocity, optimizer.squares = state[:3]
        optimizer.t += count
        if optimizer.trace:
            optimizer.trace.keep_many(updates, rates[record_every - 1 :: record_every])
        self.oracle.evaluations += len(losses)
        return History(steps, losses, thetas)
