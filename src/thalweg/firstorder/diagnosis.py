"""Why a named rule didn't converge, and which settings would. `core/wording/rules.py` has the words."""

import math
from itertools import pairwise

import numpy as np

from thalweg.core.run import Ending, Verdict
from thalweg.core.wording import rules as wording
from thalweg.firstorder.monitor import ROUNDING, RunMonitor
from thalweg.firstorder.problem import FirstOrderProblem
from thalweg.firstorder.step_size import NOISE_DOMINATES, StabilityLimit, StepSizeController, safe_rate

# A rate against its limit of stability.
ABOVE_LIMIT = 1 + 1e-6  # the limit is only an estimate, so a rate must be this many times it to be above it
NEAR_LIMIT = 0.6  # steps overshoot the valley's bottom from half the limit on, and plainly so from here
FAR_BELOW_LIMIT = 5  # a rate this many times below the limit is blamed for a slow run
NEGLIGIBLE_RATE = 100  # steps that vanish at a rate this many times below the limit are slow, not stalled

GROWING_SHARE = 1e-3  # a window that adds this share of the rise above the best loss is still diverging
NOISE_SHARE_OF_GAP = 0.25  # noise explains the gap to the minimum if it is at least this share of it
THROTTLED_FACTOR = 0.01  # feedback that holds the rate below this shows that the batches' noise is to blame

# A budget that is proposed.
BUDGET_MARGIN = 3  # times the epochs extrapolated, since convergence tends to slow down
NOISY_BUDGET_MARGIN = 10  # a noisy run slows down more, as its rate falls
MAX_BUDGET_MULTIPLE = 100  # times the default budget; beyond it, another method is the better advice

# Extrapolating the epochs that are needed.
BLIND_MULTIPLE = 10.0  # times the epochs done, where there is no trend to go by
TARGET_GAP = 1e-14  # of the gap at the start: about full precision
POWER_DOUBLINGS = 3  # of the epochs, over which a power law must hold
SAME_POWER = 1.2  # measured exponents within this ratio count as one power law
MAX_EPOCHS = 1e18  # stands for a number that can't be told


def diverged(controller: StepSizeController, monitor: RunMonitor, loss: float) -> Ending:
    """The ending of a run whose loss blew up to `loss`."""
    if controller.automatic_rate:
        return wording.DivergedAtEveryRate(monitor.step, monitor.start_loss, loss)
    if not controller.rule.adaptive:
        limit = min(controller.limit_at(monitor.start), controller.limit_at(monitor.best))
        controller.reported_limit = limit.rate
        if controller.rate > limit.rate:
            return wording.DivergedAboveLimit(monitor.step, _rate_near_limit(controller, limit))
    return wording.DivergedByOvershoot(monitor.step, controller.rate, monitor.start_loss, loss)


def without_max_iter(ending: Ending) -> Ending:
    """The ending of a run whose budget the user cut. A lower rate would not arrive within that budget."""
    remedy = ending.remedy()
    if not remedy or "max_iter" in remedy:
        return ending
    return wording.WithoutMaxIter(ending)


def ran_as_asked(epochs: int, has_rows: bool, earlier_loss: float, loss: float) -> Ending:
    """The ending that two losses alone support, where a closer look would cost epochs."""
    verdict = Verdict.TOO_SLOW if loss <= earlier_loss else Verdict.OSCILLATING
    return wording.RanAsAsked(verdict, wording.Iterations(epochs, has_rows), earlier_loss, loss)


def unconverged(
    controller: StepSizeController, monitor: RunMonitor, theta: np.ndarray, at_rest: bool
) -> Ending:
    """The ending of a run that is out of budget, or no longer moves (`at_rest`), short of a minimum.

    The causes are tried in this order: slow divergence, oscillation, vanished steps, slow convergence.
    """
    problem, window = controller.problem, monitor.window
    loss, progress = monitor.window_ends[-1].loss, window.progress()
    rose_at_given_rate = loss > monitor.start_loss and not controller.automatic_rate

    limit = StabilityLimit(math.inf, math.inf)
    if not controller.rule.adaptive:
        limit = controller.limit_at(theta)
        controller.reported_limit = limit.rate
        still_growing = progress < -GROWING_SHARE * (loss - monitor.best_loss) or progress == math.inf
        # A loss with straight tails bounces within bounds, and its mean rises or falls by chance.
        still_growing &= controller.noisy or bool(window.max_loss - loss <= ROUNDING * abs(loss))
        if rose_at_given_rate and controller.base_rate > limit.rate * ABOVE_LIMIT and still_growing:
            return diverged(controller, monitor, loss)

    optimal_loss = problem.optimal_loss(monitor.best)
    noise = window.noise(problem)
    gap = 0.0 if optimal_loss is None else window.mean_loss() - optimal_loss
    scatters = noise > max(progress, NOISE_SHARE_OF_GAP * gap) or rose_at_given_rate
    rate_explains_it = (
        controller.noisy
        or controller.base_rate > NEAR_LIMIT * limit.rate
        or progress < noise / NOISE_DOMINATES
    )
    if scatters and rate_explains_it and not controller.uses_feedback:
        return _oscillating(controller, monitor, noise, limit)

    rate_is_negligible = controller.base_rate < limit.rate / NEGLIGIBLE_RATE < math.inf
    if at_rest and not rate_is_negligible:
        return wording.StepsVanished(monitor.step, loss)
    return _too_slow(controller, monitor, optimal_loss, limit.rate)


def _oscillating(
    controller: StepSizeController, monitor: RunMonitor, noise: float, limit: StabilityLimit
) -> Ending:
    done = _iterations(monitor.window_ends[-1].epochs, controller.problem)
    if not controller.noisy and not controller.automatic_rate and controller.rate > NEAR_LIMIT * limit.rate:
        return wording.OscillatingNearLimit(done, _rate_near_limit(controller, limit))
    batch_size = controller.batch_size if controller.uses_minibatches else None
    return wording.OscillatingRoundMinimum(
        done, controller.rate, batch_size, noise, monitor.window.mean_loss()
    )


def _too_slow(
    controller: StepSizeController, monitor: RunMonitor, optimal_loss: float | None, limit: float
) -> Ending:
    problem = controller.problem
    done, loss = monitor.window_ends[-1]
    more = _epochs_needed(monitor, optimal_loss, controller.noisy)
    if limit < math.inf:  # a rate that is proposed must be stable from the start to the minimum
        limit = min(limit, controller.limit_at(monitor.start).rate)
        if (minimum := problem.minimum_ahead(monitor.best)) is not monitor.best:
            limit = min(limit, controller.limit_at(minimum).rate)
    cause = _cause_of_slowness(controller, limit, done, more)
    needed = _iterations(two_digits(more), problem) if more < MAX_EPOCHS else None
    return wording.TooSlow(_iterations(done, problem), loss, optimal_loss, needed, cause)


def _cause_of_slowness(
    controller: StepSizeController, limit: float, done: float, more: float
) -> wording.Advice:
    """What makes the descent slow after `done` epochs, with the settings that would see it through."""
    problem, given_rate, epochs_needed = controller.problem, controller.base_rate, done + more
    max_budget = MAX_BUDGET_MULTIPLE * problem.budget
    # A run that has most of its way behind it needs a few more epochs, whatever its rate.
    rate_is_low = more > done and given_rate < limit / FAR_BELOW_LIMIT < math.inf
    if rate_is_low and not controller.automatic_rate and not controller.noisy:
        rate = two_digits(safe_rate(controller.rule, limit))
        # The epochs that gradient descent needs are in inverse proportion to its rate.
        budget = max(problem.budget, int(two_digits(BUDGET_MARGIN * epochs_needed * given_rate / rate)))
        if budget <= max_budget:
            return wording.RateTooLow(given_rate, limit, rate, budget)
    if (ratio := problem.scale_ratio()) is not None:
        return wording.UnscaledColumns(ratio)
    if not controller.uses_feedback and (controller.noisy or controller.schedule != "constant"):
        return wording.RateNotAdapted()
    margin = NOISY_BUDGET_MARGIN if controller.noisy else BUDGET_MARGIN
    budget = int(two_digits(margin * epochs_needed))
    if budget <= max_budget:
        return wording.BudgetTooShort(budget)
    if controller.uses_minibatches and controller.factor < THROTTLED_FACTOR:
        return wording.BatchesTooNoisy(controller.batch_size)
    return wording.IllConditioned()


def _epochs_needed(monitor: RunMonitor, optimal_loss: float | None, noisy: bool) -> float:
    """The epochs to full precision, if the gap f − f* goes on shrinking as it did in the run's second half.

    That is linear convergence, gap ∝ exp(−decay·k) after k epochs. A run that keeps slowing down has no
    pace to go by, and gets `MAX_EPOCHS`.
    """
    last = monitor.window_ends[-1]
    half = monitor.last_end_by(last.epochs / 2)
    if optimal_loss is None or not half.loss > last.loss > optimal_loss + ROUNDING * abs(optimal_loss):
        return BLIND_MULTIPLE * last.epochs
    gap = last.loss - optimal_loss
    target_gap = TARGET_GAP * (max(monitor.start_loss, half.loss) - optimal_loss)
    decay = math.log1p((half.loss - last.loss) / gap) / (last.epochs - half.epochs)

    if not noisy and _follows_power_law(monitor, optimal_loss):
        return MAX_EPOCHS
    return min(MAX_EPOCHS, max(1.0, math.log(gap / target_gap) / decay))


def _follows_power_law(monitor: RunMonitor, optimal_loss: float) -> bool:
    """Whether gap ∝ k^−power, as on a flat bottom, has held while the epochs doubled several times.

    Two measurements alone agree by chance whenever a run passes from a fast phase to a slow one. On the
    bottom of |x|ᵖ the power is p / (p − 2), so one below 1 is a plateau on the way, and no law.
    """
    ends = [monitor.window_ends[-1]]
    for _ in range(POWER_DOUBLINGS):
        ends.append(monitor.last_end_by(ends[-1].epochs / 2))
    if not ends[-1].epochs or min(end.loss for end in ends) <= optimal_loss:
        return False
    powers = [
        math.log((early.loss - optimal_loss) / (late.loss - optimal_loss))
        / math.log(late.epochs / early.epochs)
        for late, early in pairwise(ends)
    ]
    return min(powers) > 1 and max(powers) < SAME_POWER * min(powers)


def _rate_near_limit(controller: StepSizeController, limit: StabilityLimit) -> wording.RateNearLimit:
    return wording.RateNearLimit(
        rate=controller.rate,
        limit=limit.rate,
        curvature=limit.curvature,
        is_above=controller.rate > limit.rate * ABOVE_LIMIT,
        safe_rate=two_digits(safe_rate(controller.rule, limit.rate)),
        noisy=controller.noisy,
    )


def two_digits(number: float) -> float:
    """A rate or a count as a message gives it, so that pasting it repeats the same run."""
    return float(f"{number:.2g}")


def _iterations(epochs: float, problem: FirstOrderProblem) -> wording.Iterations:
    return wording.Iterations(epochs, has_rows=bool(problem.rows))
