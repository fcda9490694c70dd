"""A rule's walk in plain Python, for any objective that can give a gradient."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from thalweg.descent.history import History
from thalweg.descent.terrain import Leg, Walker


class Slope(Protocol):
    rows: int

    def loss(self, theta: np.ndarray) -> float: ...

    def gradient(self, theta: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """The mean gradient over these rows, or over all where `rows` is None."""


def walk_in_python(
    slope: Slope,
    walker: Walker,
    leg: Leg,
    every_update: bool = True,
    settle: Callable[[Walker, float], None] | None = None,
) -> History:
    """`Terrain.walk`. After each step `settle(walker, rate)` may move the walker: into bounds, or by L1."""
    steps, losses, thetas = [], [], []
    for rows, rate, ends_pass in _batches(slope.rows, leg, walker.t):
        gradient = slope.gradient(walker.probe(), rows)
        with np.errstate(all="ignore"):
            walker.step(gradient, rate)
            if settle is not None:
                settle(walker, rate)
        if every_update or ends_pass:
            steps.append(walker.t)
            losses.append(slope.loss(walker.theta) if np.isfinite(walker.theta).all() else np.nan)
            thetas.append(walker.theta)
            if not np.isfinite(losses[-1]):
                break
    return History(np.array(steps), np.array(losses), np.array(thetas))


def _batches(rows: int, leg: Leg, t: int) -> Iterator[tuple[np.ndarray | None, float, bool]]:
    """Each step's rows and rate, and whether it ends a pass."""
    if leg.batch >= rows:
        yield from ((None, rate, True) for rate in leg.rates(t, leg.passes))
        return
    firsts = range(0, rows, leg.batch)
    for done in range(leg.passes):
        order = np.arange(rows) if leg.shuffler is None else leg.shuffler.permutation(rows)
        for first, rate in zip(firsts, leg.rates(t + done * len(firsts), len(firsts)), strict=True):
            yield order[first : first + leg.batch], rate, first == firsts[-1]
