"""The learning rate of a named rule at each step: as given, or from the curvature and the run's progress."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.firstorder.monitor import ROUNDING, Window
from thalweg.firstorder.problem import FirstOrderProblem
from thalweg.firstorder.rules import Rule
from thalweg.firstorder.schedules import schedule_factors
from thalweg.firstorder.settings import Settings

COOLDOWN_SHARE = 0.2  # the last part of the budget, over which a noisy run's automatic rate falls to zero
NOISE_DOMINATES = 8  # noise that is this many times a window's progress shows that the rate is too high
NOISE_MATTERS = 8  # once progress is less than this many times the noise, the run needs a cooldown
STEP_SHARE_OF_DISTANCE = 0.1  # RMSProp and Adam keep stepping by their rate, so it must be a short step
STEADY_RATIOS = (0.9, 1.1)  # a base rate that changes by less is next measured after twice the epochs
RATE_CHANGE = 2  # feedback halves or doubles the rate: few changes span decades, and one mistake costs little
MAX_HALVINGS = 8  # in one back-off, so that a series of them doesn't leap far past a rate that works
MAX_ADAPTIVE_FACTOR = 2.0**40  # an adaptive rule has no limit of stability, so this only prevents overflow


class StabilityLimit(NamedTuple):
    rate: float
    """The largest stable learning rate. It is infinite where none is known."""
    curvature: float
    """The largest curvature, which sets it."""


def stability_limit(
    problem: FirstOrderProblem, rule: Rule, theta: np.ndarray, batch_size: int
) -> StabilityLimit:
    """The linear stability limit near `theta`: η < c / L, where c is `rule.stability()`.

    L is the largest curvature that a batch meets. For gradient descent c = 2 (Polyak, Introduction to
    Optimization, 1987, section 1.4). Momentum accumulates the batches' noise, so there the curvature that
    a batch has beyond that of all the rows, L − L_all, adds (L − L_all)·gain / 2 to 1 / η.
    """
    curvature = problem.max_curvature(theta, batch_size)
    inverse_rate = curvature / rule.stability()
    if batch_size < problem.rows:
        gain = rule.gain(1.0, 1.0, 0)
        if gain > 1:
            excess = max(0.0, curvature - problem.max_curvature(theta, problem.rows))
            inverse_rate += excess * gain / 2
    return StabilityLimit(1 / inverse_rate if 0 < inverse_rate < math.inf else math.inf, curvature)


def safe_rate(rule: Rule, limit: float) -> float:
    """Half the limit of stability, and no more than gradient descent's classical step of 1 / L."""
    return limit / max(2.0, rule.stability())


def adaptive_rate(rule: Rule, distance: float) -> float:
    """An adaptive rule's automatic rate, where a variable has about this far to move."""
    return distance * STEP_SHARE_OF_DISTANCE if _forgets_old_gradients(rule) else distance


class StepSizeController:
    """The learning rate at step t: η(t) = base_rate · factor · schedule(t).

    `base_rate` is given, or measured: 1 / L from the curvature, or for an adaptive rule a distance.
    `factor` is feedback on an automatic rate. It halves when the iterates have become stationary, which
    shows as noise without progress. It halves twice if the loss on batches rose, and doubles while there is
    progress. This is the scheme of convergence diagnostics for SGD (Pflug, 1983; Chee and Toulis, 2018), with
    `Window`'s statistic in place of theirs.
    A noisy run ends with a linear cooldown to zero.
    """

    def __init__(
        self, problem: FirstOrderProblem, settings: Settings, rule: Rule, batch_size: int, total_steps: int
    ) -> None:
        self.problem, self.rule = problem, rule
        self.batch_size, self.total_steps = batch_size, total_steps
        self.automatic_rate = settings.learning_rate == "auto"
        self.uses_feedback = self.automatic_rate and settings.schedule == "auto"
        self.schedule = "constant" if settings.schedule == "auto" else settings.schedule
        self.uses_minibatches = batch_size < problem.rows
        # An adaptive rule's steps don't shrink with the gradient, so they scatter as those of batches do.
        self.noisy = rule.adaptive or self.uses_minibatches
        self.base_rate = math.nan if self.automatic_rate else float(settings.learning_rate)
        self.factor = 1.0
        self.reported_limit: float | None = None
        self._cools_down = False
        self._next_measurement = 0.0  # in epochs

    @property
    def rate(self) -> float:
        """The current rate, before the schedule."""
        return self.base_rate * self.factor

    def rates(self, t: int, count: int) -> np.ndarray:
        """The rates of `count` steps from step `t` on."""
        total = self.total_steps
        rates = schedule_factors(self.schedule, t, count, total)
        rates *= self.rate
        if self._cools_down and t + count > (1 - COOLDOWN_SHARE) * total:
            steps_left = total - np.arange(t, t + count)
            rates *= np.clip(steps_left / (COOLDOWN_SHARE * total), 0, 1)
        return rates

    def limit_at(self, theta: np.ndarray) -> StabilityLimit:
        return stability_limit(self.problem, self.rule, theta, self.batch_size)

    def measure_base_rate(self, theta: np.ndarray, epochs_done: int) -> None:
        """Set an automatic rate. It is measured often while it changes, and seldom once it doesn't."""
        if not self.automatic_rate or epochs_done < self._next_measurement:
            return
        if self.rule.adaptive:
            self.base_rate = adaptive_rate(self.rule, self.problem.distance_estimate(theta))
            self._next_measurement = math.inf
            return
        limit = self.limit_at(theta).rate
        measured = safe_rate(self.rule, limit) if limit < math.inf else 1.0
        is_steady = STEADY_RATIOS[0] < measured / self.base_rate < STEADY_RATIOS[1]
        self._next_measurement = 2 * epochs_done if is_steady else 0
        self.base_rate = measured
        self.reported_limit = self.reported_limit or limit

    def back_off(self, failures: int) -> None:
        """Halve the rate once for each of the overshoots in a row, and measure the curvature again."""
        self.factor *= 0.5 ** min(failures, MAX_HALVINGS)
        if not self.rule.adaptive:
            self._next_measurement = 0

    def adapt(self, window: Window) -> None:
        """Lower the rate where noise outweighs progress, and raise it again where it doesn't."""
        if not self.uses_feedback:
            if self.automatic_rate and not self.noisy and window.progress() > 0:
                self.factor = min(1.0, RATE_CHANGE * self.factor)  # recover from a back-off
            return
        progress, noise = window.progress(), window.noise(self.problem)
        within_rounding = not noise and abs(progress) <= ROUNDING * abs(window.mean_loss())
        if self.uses_minibatches and progress < 0:
            self.factor /= RATE_CHANGE**2  # chance alone sets the loss, so the rate is far too high
        elif (self.noisy and within_rounding) or (noise and progress < noise / NOISE_DOMINATES):
            self.factor /= RATE_CHANGE
        elif progress > noise or within_rounding:
            # Large early gradients can leave an adaptive rule far too slow, so it may exceed its base rate.
            largest = MAX_ADAPTIVE_FACTOR if self.rule.adaptive else 1.0
            self.factor = min(RATE_CHANGE * self.factor, largest)
        if self.noisy and noise > progress / NOISE_MATTERS:
            self._cools_down = True


def _forgets_old_gradients(rule: Rule) -> bool:
    """Whether `squares` decays in a step with no gradient, as RMSProp's does and AdaGrad's doesn't."""
    _, _, squares = rule.step(0.0, 0.0, 1.0, 1.0, 1)
    return bool(squares < 1)
