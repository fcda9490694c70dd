"""The damped Newton loop of a linear model, inside a loop that reduces the smoothing."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from thalweg.glm.directions import SearchDirection
from thalweg.glm.line_search import line_search
from thalweg.glm.narrow import ExactNewton
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.stopping import Next, StoppingRule

SMOOTHING_REDUCTION = 4  # each stage's smoothing, over the next one's
NARROW_HUBER = 10  # where the typical residual is this many deltas, Huber's loss is as good as nonsmooth
LEAST_SMOOTHING = 1e-16  # of the typical residual: any less is lost in its rounding


class DampedNewton:
    """θ ← θ + t·d, with d from a `SearchDirection` and t from a line search.

    See Boyd and Vandenberghe, algorithm 9.5. The slope ∇Fᵀd is minus the squared Newton decrement, and half
    its size is the predicted decrease. A nonsmooth loss is minimised by continuation: it is smoothed
    (Nesterov, 2005), and each stage begins where the last one, with more smoothing, ended.
    """

    def __init__(
        self,
        objective: LinearObjective,
        directions: Callable[[LinearObjective], SearchDirection],
        null_loss: float,
    ) -> None:
        residual, family = (
            objective.typical_residual(null_loss / objective.outlier_inflation),
            objective.family,
        )
        if family.nonsmooth or (family.linear_tails and residual > NARROW_HUBER * objective.loss_parameter):
            objective = replace(objective, smoothing=residual / 2)
        self._objective, self._least_smoothing = objective, LEAST_SMOOTHING * residual
        self.directions, self.evaluations = directions(objective), 0
        self.predicted_decrease = np.inf
        """What the latest step was expected to gain."""
        self.untaken: np.ndarray | None = None
        """The latest step that was worked out and may be left to take, unless the loss was smoothed."""
        self.stand_in: LinearObjective | None = None
        """While it is set, values and gradients come from this approximation of the objective."""

    def evaluate(self, theta: np.ndarray) -> Iterate:
        self.evaluations += 1
        if isinstance(self.directions, ExactNewton):
            return self.directions.evaluate(theta)
        return (self.stand_in or self._objective).evaluate(theta)

    def steps(self, point: Iterate, rule: StoppingRule, budget: int) -> Iterator[Iterate]:
        """The outer loop. Yields the iterate after each of at most `budget` steps."""
        self._budget, last_optimum = budget, None
        while stage := (yield from self._minimise(point, rule)):
            if self._objective.smoothing <= self._least_smoothing:
                return
            point, optimum = stage
            point, last_optimum = self._reduce_smoothing(point, optimum, last_optimum), optimum
            self._budget -= 1
            yield point

    def _minimise(
        self, point: Iterate, rule: StoppingRule
    ) -> Generator[Iterate, None, tuple[Iterate, np.ndarray] | None]:
        """The inner loop. If the smoothing is to be reduced, it returns its last iterate and its optimum."""
        measure = False
        while rule.needs_direction(self._objective, point):
            step = self.directions.step(self._objective, point, measure)
            self.predicted_decrease = abs(step.slope) / 2
            self.untaken = None if self._objective.smoothing else step.direction
            action = rule(self._objective, point, step)
            if action is Next.MEASURE and not measure:
                measure = True
                continue
            if action is Next.STOP or not self._budget:
                return None
            if action is Next.SHARPEN:
                return point, point.theta + step.direction
            if action is Next.LAST_STEP:
                self.untaken, landed = np.zeros(point.theta.shape), point.loss + step.slope / 2
                yield point._replace(theta=point.theta + step.direction, loss=landed, value=landed)
                return None
            if new := line_search(self.evaluate, point, step, rule.scale(point)):
                self.directions.moved(point, new)
                point, measure, self._budget = new, False, self._budget - 1
                yield point
            elif measure:
                return None
            else:
                measure = True
        return None

    def _reduce_smoothing(
        self, point: Iterate, optimum: np.ndarray, last_optimum: np.ndarray | None
    ) -> Iterate:
        """Begin the next stage. The optimum moves in proportion to the smoothing, so extrapolate it."""
        objective, smoothing = self._objective, self._objective.smoothing / SMOOTHING_REDUCTION
        still_needed = objective.family.nonsmooth or smoothing > objective.loss_parameter / 2
        self._objective = replace(objective, smoothing=smoothing if still_needed else 0)
        self.directions.forget()
        if last_optimum is not None:
            optimum = optimum + (optimum - last_optimum) / SMOOTHING_REDUCTION
        return min(
            self.evaluate(optimum), self.evaluate(point.theta), key=lambda each: np.fmin(each.value, np.inf)
        )
