"""`auto` for a linear model: step, search along the step, and stop once the optimum is proven near."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from thalweg.auto.costs import Costs
from thalweg.auto.gaps import DualityGap
from thalweg.auto.lasso import WorkingSet
from thalweg.auto.steering import QuasiNewton, Steering, Step
from thalweg.descent.driver import Burst
from thalweg.descent.run import Ending, Verdict
from thalweg.objectives.linear import LinearObjective, Point

EXACT_FIT = 1e-12  # of the intercept-only objective


class LinearDescent:
    budget = 10_000

    def __init__(
        self, objective: LinearObjective, tol: float | None, start: np.ndarray | None = None
    ) -> None:
        self.tol = tol or objective.kind.tolerance
        self.evaluations = 0
        self.floor = -np.inf
        """The optimum is proven to be no lower than this."""
        self._objective, self._start = objective, start
        self._level = objective.level()
        self.baseline = objective.constant_loss(self._level[-1])
        if objective.kind.cornered or objective.kind.setting == "delta":
            self._objective = replace(objective, blur=self._first_blur())
        costs = Costs(self._objective)
        self._polishes = tol == 0 or (tol is None and costs.small)
        self._steering: Steering = (WorkingSet if objective.penalty.l1.size else QuasiNewton)(
            self._objective, costs
        )
        self._duality = DualityGap(objective)
        self._may_escape = objective.penalty.absent and (
            objective.kind.link == "logit"
            or (objective.kind.link == "log" and objective.summary.target_range[0] == 0)
        )
        self._escapes = 0

    @property
    def name(self) -> str:
        return f"auto: {self._steering.name}"

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        for nit, report in enumerate(self.points(budget)):
            if isinstance(report, Ending):
                yield report
            else:
                x = self._objective.flat(self._objective.scaling.coefficients(report.theta))
                yield Burst.single(nit, report.loss, x)

    def solve(self) -> tuple[Point, Ending]:
        """The whole descent, where nobody watches it."""
        point, ending = deque(self.points(self.budget), maxlen=2)
        assert isinstance(point, Point) and isinstance(ending, Ending)
        return point, ending

    def points(self, budget: int) -> Iterator[Point | Ending]:
        """The start, at most `budget` better points, and the ending."""
        point, nit = self._first_point(), 0
        if self._start is None and point.theta is not self._level:
            yield point._replace(theta=self._level, loss=self.baseline)
            nit = 1
        yield (best := point)
        measure, spare, before = False, 60, -np.inf
        while True:
            step = self._steering.step(self._objective, point, measure)
            measured, measure = measure or step.measured_at is point.theta, self._prove(point, step)
            if ending := self._escape(point):
                break
            proven = self._is_near(best)
            spare -= proven
            if nit == budget or (proven and (not spare or self._is_polished(point, step, before))):
                break
            if self._has_outgrown_blur(point, step):
                self._sharpen()
                point, measure, before = self._at(point.theta), False, -np.inf
                continue
            if measure and not proven:
                continue
            new = self._search(point, step)
            if new is None:
                if proven or measured:
                    break
                measure = True
                continue
            self._steering.moved(point, new)
            nit, before, point = nit + 1, step.slope, new
            # Rounding hides the last gains. Under a blur, though, the objective itself may truly rise.
            if point.loss <= best.loss * (1 + 1e-9) or not self._objective.blur:
                best = point
            yield best
        yield ending or self._ending(best, step, nit, nit == budget)

    def _at(self, theta: np.ndarray) -> Point:
        self.evaluations += 1
        return self._objective.at(theta)

    def _first_point(self) -> Point:
        """The given start; else the optimum of a sample, which saves the first few passes; else the level."""
        objective, sample = self._objective, self._steering.sample
        if self._start is not None:
            point = self._at(self._start)
            if point.loss < 1e6 * self.baseline:
                return point
            self._start = None
        if sample is not None and objective.loss != "squared":
            # A ridge worth one row keeps the sample's chance separations finite.
            ridge = (
                np.append(1 / np.maximum(objective.scaling.factor[:-1], 1e-100) ** 2, 0) / sample.blocks.rows
            )
            if objective.penalty.ridge.size:
                ridge = np.maximum(0.1 * ridge, objective.user_penalty.ridge)
            sample = replace(sample, user_penalty=sample.user_penalty._replace(ridge=ridge))
            point = self._at(LinearDescent(sample, None).roughly(3e-3))
            if point.loss < self.baseline:
                return point
        return self._at(self._level)

    def roughly(self, tol: float) -> np.ndarray:
        """Near the optimum, with no proof."""
        point = self._first_point()
        for _ in range(200):
            step = self._steering.step(self._objective, point, False)
            if point.hidden > tol * point.value and self._has_outgrown_blur(point, step):
                self._sharpen()
                point = self._at(point.theta)
                continue
            if -step.slope < tol * point.value:
                return point.theta + step.direction
            if (new := self._search(point, step)) is None:
                break
            self._steering.moved(point, new)
            point = new
        return point.theta

    def _search(self, point: Point, step: Step) -> Point | None:
        """A lower point along the step: the whole step if it will do."""
        if not -np.inf < step.slope < 0:
            return None
        length, l1 = 1.0, self._objective.penalty.l1.size
        of_penalty = step.slope - np.vdot(point.gradient, step.direction) if l1 else 0.0
        for _ in range(60):
            new = self._at(point.theta + (step.direction if length == 1 else length * step.direction))
            rise, slope = new.value - point.value, np.vdot(new.gradient, step.direction) + of_penalty
            # Where rounding hides the change in the value, the slope still tells.
            unseen = abs(rise) <= 1e-11 * point.value + 1e-30 * self.baseline
            if np.isfinite(slope) and (
                rise <= 1e-4 * length * step.slope or (unseen and slope <= -0.5 * step.slope)
            ):
                return new
            if unseen and length < 1e-3 or -length * step.slope < 1e-24 * point.value:
                return None
            length *= _shorter(length * step.slope, rise, length * slope)
        return None

    def _prove(self, point: Point, step: Step) -> bool:
        """Raise `floor` where possible. True if only a fresh measure of the curvature stands in the way."""
        objective, allowed = self._objective, self.tol * point.loss
        lowest = point.value - point.hidden
        if not self._may_escape:
            self.floor = max(self.floor, 0.0)
        if -step.slope > 4 * allowed or self._is_near(point):
            return False
        self.floor = max(self.floor, lowest - self._duality.at(point, self._steering.of_intercepts))
        gap = -step.slope * step.doubt if step.slope < 0 else 0.0 if step.doubt < np.inf else np.inf
        if self._is_near(point) or point.loss - lowest + gap > allowed:
            return False
        # The step's promise holds only as far as the curvature stays what it was measured to be.
        reach = objective.reach()
        if reach < np.inf:
            if objective.largest_move(step.direction, reach / 4) > reach / 4:
                self._escapes += step.measured_at is point.theta and -step.slope < 1e-13 * point.value
                return step.measured_at is not None and step.measured_at is not point.theta
            if (
                step.measured_at is not None
                and objective.move_bound(point.theta - step.measured_at) > reach / 2
            ):
                return True
        self.floor = max(self.floor, lowest - gap)
        return False

    def is_near(self, loss: float, tol: float) -> bool:
        """Whether a loss is proven to be within `tol` of the optimum."""
        exact_fit = self.floor >= 0 and loss <= EXACT_FIT * self.baseline + self._objective.rounding()
        return exact_fit or loss - self.floor <= tol * self.floor

    def _is_near(self, point: Point) -> bool:
        return self.is_near(point.loss, self.tol)

    def _is_polished(self, point: Point, step: Step, before: float) -> bool:
        if not self._polishes:
            return True
        if self._objective.blur:
            return point.loss - point.value + point.hidden - step.slope < 1e-10 * point.loss
        stuck = (
            step.measured_at is not None and -step.slope < 1e-14 * self.baseline and step.slope < before / 4
        )
        return stuck or -step.slope <= 1e-26 * point.value

    def _first_blur(self) -> float:
        objective = self._objective
        miss = objective.typical_miss(self.baseline)
        return miss / 2 if objective.kind.cornered or miss > 10 * objective.shape else 0.0

    def _has_outgrown_blur(self, point: Point, step: Step) -> bool:
        """Whether the blur now hides more than further steps could gain."""
        if not self._objective.blur:
            return False
        hidden = point.loss - point.value + point.hidden
        if not self._objective.kind.cornered:
            return -step.slope < 0.1 * point.hidden
        enough = hidden < 0.5 * self.tol * point.loss and not self._is_near(point)
        return (
            not enough and -step.slope < OUTGROW[0] * hidden and self._objective.blur > 1e-16 * self.baseline
        )

    def _sharpen(self) -> None:
        objective = self._objective
        blur = objective.blur / OUTGROW[1]
        self._objective = replace(
            objective, blur=blur if objective.kind.cornered or blur > objective.shape else 0.0
        )

    def _escape(self, point: Point) -> Ending | None:
        """The ending, if the loss has been seen to fall for ever."""
        objective = self._objective
        if not self._may_escape:
            return None
        # A loss this low leaves no room for one row on the wrong side.
        parted = (
            objective.kind.classifies and point.loss * objective.weight < 0.1 * objective.summary.lightest
        )
        if not (parted or self._escapes >= 3 or point.loss < 1e-20 * self.baseline):
            return None
        cause = "some combination of the columns is high only where the target is 0"
        if objective.kind.classifies:
            cause = "the columns separate the classes" + ("" if parted else ", at least on some of the rows")
        alpha = "auto" if objective.kind.classifies else float(f"{1 / objective.weight:.1g}")
        return Ending(
            Verdict.UNBOUNDED,
            f"unbounded: {cause}, so the loss (now {point.loss:.4g}) keeps falling as the coefficients grow "
            f"without end. A ridge keeps them finite. Try alpha={alpha!r}",
            {"alpha": alpha},
        )

    def _ending(self, point: Point, step: Step, nit: int, out_of_steps: bool) -> Ending:
        if self._is_near(point):
            return converged(f" in {nit} step{'s' * (nit != 1)}", point.loss, self.floor, self.tol)
        left = f"the loss is {point.loss:.7g}, and the next step promised {abs(step.slope) / 2:.2g} less"
        if out_of_steps:
            more = max(10 * nit, 100)
            return Ending(
                Verdict.TOO_SLOW,
                f"too_slow: max_iter={nit} ran out before the optimum was confirmed; {left}. Try max_iter={more}",
                {"max_iter": more},
            )
        return Ending(
            Verdict.STALLED,
            f"stalled at step {nit}: {left}, but rounding hides any gain, so an optimum within tol={self.tol:g} "
            "can't be confirmed. Columns that nearly copy each other cause this: drop one, or give alpha a value",
        )


def converged(when: str, loss: float, floor: float, tol: float) -> Ending:
    how = (
        f"is within {tol:g} of the optimum, relatively"
        if loss - floor <= tol * floor
        else "means an exact fit"
    )
    return Ending(Verdict.CONVERGED, f"converged{when}: the loss, {loss:.7g}, {how}")


def _shorter(slope: float, rise: float, far_slope: float) -> float:
    """The share of a step that went too far to try next, from the value and slope at both ends."""
    if not np.isfinite(rise + far_slope):
        return 0.01
    by_slopes = slope / (slope - far_slope) if far_slope > 0 else 0.5
    by_values = slope / (2 * (slope - rise)) if rise > slope else 0.5
    return min(max(min(by_slopes, by_values), 0.1 if rise < -1e6 * slope else 0.01), 0.5)


OUTGROW = [1.0, 5]
