"""What a named rule needs from an objective, and the state that it carries from step to step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from thalweg.core.history import History
from thalweg.core.run import Ending
from thalweg.firstorder.rules import Rule
from thalweg.firstorder.trace import Trace


@dataclass
class OptimizerState:
    """A rule's position and state, in the variables that its rate applies to."""

    rule: Rule
    theta: np.ndarray
    velocity: np.ndarray
    """The first moment: a velocity, or Adam's running mean of the gradient."""
    squares: np.ndarray
    """The second moment: a sum or a running mean of the squared gradient."""
    t: int = 0
    """The steps taken."""
    trace: Trace | None = None
    """If there is one, `run_epochs` must keep an update in it for each record."""

    @classmethod
    def at(cls, rule: Rule, theta: np.ndarray) -> "OptimizerState":
        return cls(rule, theta.astype(float), np.zeros(theta.shape), np.zeros(theta.shape))

    def copy(self) -> "OptimizerState":
        return OptimizerState(self.rule, self.theta.copy(), self.velocity.copy(), self.squares.copy(), self.t)

    def lookahead_point(self) -> np.ndarray:
        """Where the next gradient is to be taken."""
        lookahead = self.rule.lookahead()
        return self.theta + lookahead * self.velocity if lookahead else self.theta

    def step(self, gradient: np.ndarray, rate: float) -> None:
        move, self.velocity, self.squares = self.rule.step(
            gradient, self.velocity, self.squares, rate, self.t
        )
        self.theta = self.theta + move
        self.t += 1
        if self.trace:
            self.trace.note((gradient, self.velocity, self.squares, move), rate)


class Epochs(NamedTuple):
    """What `run_epochs` is to do in one burst."""

    passes: int
    """Passes over the rows, or steps where there are none."""
    batch: int
    """Rows per step. The last batch of a pass may be short."""
    rates: Callable[[int, int], np.ndarray]
    """The rates of `count` steps from step `t` on, as `rates(t, count)`."""
    shuffler: np.random.Generator | None
    """Where each pass's order of rows comes from, or None to take them as they stand."""


class FirstOrderProblem(Protocol):
    """An objective as a named rule sees it. `theta` is a flat vector of the rate's variables."""

    rows: int
    """How many rows count, or 0 where there is no data."""
    max_burst_epochs: int
    """The most passes that one `run_epochs` may take and still answer Ctrl-C promptly."""
    budget: int
    """The iterations to allow where `max_iter` is not given."""

    @property
    def evaluations(self) -> int: ...

    def start(self) -> np.ndarray: ...

    def in_user_units(self, thetas: np.ndarray) -> np.ndarray:
        """Each row of `thetas` as the user knows it."""

    def loss(self, theta: np.ndarray) -> float: ...

    def default_batch_size(self, stochastic: bool, given_rate: bool) -> int:
        """The rows per step for `batch_size="auto"`; `stochastic` is true for `"sgd"`."""

    def max_curvature(self, theta: np.ndarray, batch: int) -> float:
        """The smoothness constant L: the largest curvature that a batch of this size meets near `theta`."""

    def distance_estimate(self, theta: np.ndarray) -> float:
        """About how far a variable has yet to move. Adaptive rules take their rate from it."""

    def run_epochs(self, optimizer: OptimizerState, epochs: Epochs) -> History:
        """Move `optimizer` and return its path, as thetas: every update if the problem is small, and at
        least each pass's last. It may stop early at a record that is not finite."""

    def test_optimality(self, theta: np.ndarray, loss: float, last_chance: bool) -> Ending | None:
        """The ending if the descent should end here (`converged`, `saddle`, `plateau`, `unbounded`),
        else None. It is asked after every window, so it answers None cheaply when far from one."""

    def optimal_loss(self, theta: np.ndarray) -> float | None:
        """The loss at the minimum that `theta` is heading for, if that can be had. For messages."""

    def minimum_ahead(self, theta: np.ndarray) -> np.ndarray:
        """The minimum that `theta` is heading for, where that is cheap to know, and else `theta`."""

    def scale_ratio(self) -> float | None:
        """The ratio of the unscaled columns' sizes, if it is large enough to make the descent slow."""
