"""`auto` for a linear model: step, search along the step, and stop once the optimum is proven near."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from thalweg.auto.costs import Costs
from thalweg.auto.lasso import WorkingSet
from thalweg.auto.proof import Proof
from thalweg.auto.steering import QuasiNewton, Steering, Step
from thalweg.descent.driver import Burst
from thalweg.descent.run import Ending, Verdict
from thalweg.objectives.linear import LinearObjective, Point

SHARPEN = 4  # each stage's blur, over the next one's
POLISHING_STEPS = 60
OUTGROW = 1.0


class LinearDescent:
    budget = 10_000

    def __init__(
        self, objective: LinearObjective, tol: float | None, start: np.ndarray | None = None
    ) -> None:
        self._objective, self._start, self._tol = objective, start, tol or objective.kind.tolerance
        self.evaluations = 0
        self._level = objective.level()
        self._last_stage: np.ndarray | None = None
        if objective.kind.cornered or objective.kind.setting == "delta":
            miss = objective.typical_miss(self.baseline)
            if objective.kind.cornered or miss > 10 * objective.shape:
                self._objective = objective = replace(objective, blur=miss / 2)
        costs = Costs(objective)
        self._polishes = tol == 0 or (tol is None and costs.small)
        self._steering: Steering = (WorkingSet if objective.penalty.l1.size else QuasiNewton)(
            objective, costs
        )

    @property
    def name(self) -> str:
        return f"auto: {self._steering.name}"

    @cached_property
    def baseline(self) -> float:
        """The objective with no coefficients."""
        return self._objective.constant_loss(self._level[-1])

    @cached_property
    def proof(self) -> Proof:
        return Proof(self._objective, self._tol, self.baseline)

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        for nit, report in enumerate(self._points(budget)):
            if isinstance(report, Point):
                x = self._objective.flat(self._objective.scaling.coefficients(report.theta))
                yield Burst.single(nit, report.loss, x)
            else:
                yield report

    def solve(self) -> tuple[Point, Ending]:
        """The whole descent, where nobody watches it."""
        point, ending = deque(self._points(self.budget), maxlen=2)
        assert isinstance(point, Point) and isinstance(ending, Ending)
        return point, ending

    def roughly(self, tol: float) -> np.ndarray:
        """Near the optimum, with no proof."""
        point: Point | None = self._first_point()
        while point is not None and self.evaluations < 300:
            theta, step = point.theta, self._steering.step(self._objective, point, False)
            if _blurring(point) > tol * point.value and self._has_outgrown_blur(point, step):
                point = self._sharpen(point, step)
            elif -step.slope < tol * point.value:
                return theta + step.direction
            else:
                point = self._search(point, step)
        return theta

    def _points(self, budget: int) -> Iterator[Point | Ending]:
        """The start, the best point after each of at most `budget` steps, and the ending."""
        point, nit = self._first_point(), 0
        if self._start is None and point.theta is not self._level:
            yield point._replace(theta=self._level, loss=self.baseline)
            nit = 1
        yield (best := point)
        proof, measure, spare, last_slope = self.proof, False, POLISHING_STEPS, -np.inf
        while True:
            step = self._steering.step(self._objective, point, measure)
            fresh = measure or step.measured_at is point.theta
            measure = proof.learn(self._objective, point, step)
            proven, ending = proof.holds(best.loss), proof.unbounded(point.loss)
            spare -= proven
            if measure and not proven:
                continue
            if (
                ending
                or nit == budget
                or (proven and (not spare or self._is_polished(point, step, last_slope)))
            ):
                break
            if self._has_outgrown_blur(point, step) and (
                proven or _blurring(point) > self._tol * point.loss / 2
            ):
                point = self._sharpen(point, step)
            elif new := self._search(point, step):
                point = new
            elif proven or fresh:
                break
            else:
                measure = True
                continue
            nit, last_slope = nit + 1, step.slope
            # Rounding hides the last gains. Under a blur, though, the objective itself may truly rise.
            if point.loss <= best.loss * (1 + 1e-9) or not self._objective.blur:
                best = point
            yield best
        yield ending or self._ending(best, step, nit, nit == budget)

    def _at(self, theta: np.ndarray) -> Point:
        self.evaluations += 1
        return self._objective.at(theta)

    def _first_point(self) -> Point:
        """The given start; else the optimum of a sample, which saves the first passes; else the level."""
        objective, sample = self._objective, self._steering.sample
        if self._start is not None:
            point = self._at(self._start)
            if np.isfinite(point.value + point.gradient.sum()):
                return point
            self._start = None
        if sample is not None and objective.loss != "squared":
            # A ridge worth a fraction of a row keeps the sample's chance separations finite.
            factor = objective.scaling.factor[:-1]
            ridge = np.append(1 / np.where(factor > 0, factor, 1) ** 2, 0) / (10 * sample.blocks.rows)
            ridge *= objective.typical_curvature(self.baseline)
            if objective.penalty.ridge.size:
                ridge = np.maximum(ridge, objective.user_penalty.ridge)
            sample = replace(sample, user_penalty=sample.user_penalty._replace(ridge=ridge))
            point = self._at(LinearDescent(sample, None).roughly(3e-3))
            if point.loss < self.baseline:
                return point
        point = self._at(self._level)
        vars(self).setdefault("baseline", point.loss)
        return point

    def _search(self, point: Point, step: Step) -> Point | None:
        """A lower point along the step: the whole step, if that will do."""
        of_l1 = (
            step.slope - np.vdot(point.gradient, step.direction) if self._objective.penalty.l1.size else 0.0
        )
        length = 1.0
        while 1e-28 * point.value < -length * step.slope < np.inf:
            new = self._at(point.theta + (step.direction if length == 1 else length * step.direction))
            rise, slope = new.value - point.value, np.vdot(new.gradient, step.direction) + of_l1
            # Where rounding hides the change in the value, the slope still tells.
            hidden = abs(rise) <= 1e-11 * point.value
            if np.isfinite(slope) and (
                slope <= -step.slope / 2 if hidden else rise <= 1e-4 * length * step.slope
            ):
                self._steering.moved(point, new)
                return new
            if hidden and length < 1e-3:
                break
            length *= _shorter(length * step.slope, rise, length * slope)
        return None

    def _is_polished(self, point: Point, step: Step, last_slope: float) -> bool:
        if not self._polishes:
            return True
        if self._objective.blur:
            return _blurring(point) - step.slope < 1e-10 * point.loss or point.loss < 1e-20 * self.baseline
        stuck = step.measured_at is not None and -1e-14 * self.baseline < step.slope < last_slope / 4
        return stuck or -step.slope <= 1e-26 * point.value

    def _has_outgrown_blur(self, point: Point, step: Step) -> bool:
        """Whether the blur now hides more than further steps could gain."""
        blur = self._objective.blur
        return (
            blur > 1e-16 * self._objective.typical_miss(self.baseline)
            and -step.slope < OUTGROW * _blurring(point)
            if blur
            else False
        )

    def _sharpen(self, point: Point, step: Step) -> Point:
        """Go on to a narrower blur. The optimum moves in proportion to it, so extend the last stage's move."""
        objective, blur = self._objective, self._objective.blur / SHARPEN
        self._objective = replace(
            objective, blur=blur if objective.kind.cornered or blur > objective.shape / 2 else 0
        )
        stay, before = self._at(point.theta), self._last_stage
        self._last_stage = reached = point.theta + step.direction
        self._steering.forget()
        ahead = self._at(reached if before is None else reached + (reached - before) / SHARPEN)
        return ahead if ahead.value < stay.value else stay

    def _ending(self, point: Point, step: Step, nit: int, out_of_steps: bool) -> Ending:
        if self.proof.holds(point.loss):
            return self.proof.converged(point.loss, self._tol, f" in {nit} step{'s' * (nit != 1)}")
        left = f"the loss is {point.loss:.7g}, and the next step promised {abs(step.slope) / 2:.2g} less"
        if out_of_steps:
            more = max(10 * nit, 1000)
            message = (
                f"too_slow: {nit} steps were too few to confirm the optimum; {left}. Try max_iter={more}"
            )
            return Ending(Verdict.TOO_SLOW, message, {"max_iter": more})
        return Ending(
            Verdict.STALLED,
            f"stalled at step {nit}: {left}, but rounding hides any gain, so the optimum can't be confirmed "
            f"to tol={self._tol:g}. Columns that nearly copy each other do this: drop one, or set alpha",
        )


def _blurring(point: Point) -> float:
    """How far the objective would be from its optimum, at most, if this were the blurred optimum."""
    return point.loss - point.value + point.hidden


def _shorter(slope: float, rise: float, far_slope: float) -> float:
    """The share of a step that went too far to try next, from the value and slope at both ends."""
    if not np.isfinite(rise + far_slope):
        return 0.01
    by_slopes = slope / (slope - far_slope) if far_slope > 0 else 0.5
    by_values = slope / (2 * (slope - rise)) if rise > slope else 0.5
    return min(max(min(by_slopes, by_values), 0.1 if rise > -1e6 * slope else 0.001), 0.5)
