"""The automatic learning rate on batches: short trials from the start, at rates that bracket the best.

A trial is the whole run in miniature, schedule and all. Every trial takes the same batches, and is scored by
the loss of one sample of rows. The rates go up or down by decades until the best has a worse one on each
side, and the remaining trials bisect that bracket.
A short run favours a higher rate than a long one does (Wu and others, 2018), so the result is lowered.

A high rate can kill a network's units (Lu and others, 2020). It then predicts a constant for ever, which in a
short trial may beat a network that is learning but still overconfident. Such a trial counts as a failure.
"""

import math
from collections.abc import Callable
from itertools import chain, count, islice

import numpy as np

from thalweg.core.wording.training import AUTOMATIC_SCHEDULE
from thalweg.firstorder.diagnosis import two_digits
from thalweg.firstorder.schedules import schedule_factors
from thalweg.training.steps import STEP_FAILURES, Stepper

TRIALS = 6  # enough to bracket a rate within three decades of the first, and to halve that bracket
MAX_TRIALS = 16  # while no bracket is found
TRIAL_SHARE = 0.08  # of the run's steps, so that all the trials add less than half to its gradients
MIN_TRIAL_STEPS, MAX_TRIAL_STEPS = 4, 400  # a schedule needs a few steps, and hundreds rank the rates
SAMPLE_ROWS = 2048  # the trials share these rows, so their differences are far more precise than each loss
FIRST_ADAPTIVE_RATE = 0.03  # a distance: amid those that suit networks whose weights are of the usual size
LIVE_SHARE = 0.1  # of the parameters that had a gradient at the start: with fewer left, a network has died
SHORT_RUN_BIAS = 2.0  # the best trial's rate over the rate for the whole run


def find_rate(stepper: Stepper, total_steps: int, seed: int, may_go_on: Callable[[], bool]) -> float:
    """The rate for `total_steps` steps on the automatic schedule, to two digits.

    `may_go_on` is asked after each trial whether there is room for another.
    """
    random = np.random.default_rng(seed)
    steps = int(np.clip(TRIAL_SHARE * total_steps - 1, MIN_TRIAL_STEPS, MAX_TRIAL_STEPS))  # less the probe
    passes = (stepper.batches(random) for _ in count())
    batches = [at.copy() for at in islice(chain.from_iterable(passes), steps)]
    sample = stepper.rows.sample(SAMPLE_ROWS, random)
    sample = sample._replace(positions=random.permutation(sample.positions))  # each chunk is like the whole
    factors = schedule_factors(AUTOMATIC_SCHEDULE, 0, steps, steps)
    start = stepper.start()
    first_loss, first_gradient = stepper.probe(start.theta, batches[0])
    first = _first_rate(stepper, first_loss, first_gradient)
    start_loss = stepper.loss(start.theta, sample, is_trial=True)

    def trial(decades: float) -> float:
        rate, state = first * 10**decades, start
        with stepper.model.preserved():
            try:
                plan = zip((rate * factors).tolist(), batches, strict=True)
                for reached, _ in stepper.run(stepper.start(), plan, locates=False):
                    state = reached
                loss = stepper.loss(state.theta, sample, is_trial=True)
                batch_loss, gradient = stepper.probe(state.theta, batches[0])
            except STEP_FAILURES:  # an error that no rate causes comes again in the run itself
                return math.inf
        has_died = np.count_nonzero(gradient) < LIVE_SHARE * np.count_nonzero(first_gradient)
        is_solved = batch_loss == 0  # a hinge loss has no gradient there, and needs none
        return loss if loss <= start_loss and (is_solved or not has_died) else math.inf

    return two_digits(first * 10 ** _best_exponent(trial, may_go_on) / SHORT_RUN_BIAS)


def _first_rate(stepper: Stepper, loss: float, gradient: np.ndarray) -> float:
    """For a rule that follows the gradient's size, Polyak's step |f| / ‖∇f‖² (1987, section 5.3)."""
    if stepper.rule.adaptive:
        return FIRST_ADAPTIVE_RATE
    rate = abs(loss) / (gradient @ gradient) / stepper.rule.gain(1.0, 1.0, 0)
    return float(rate) if 0 < rate < math.inf else FIRST_ADAPTIVE_RATE


def _best_exponent(trial: Callable[[float], float], may_go_on: Callable[[], bool]) -> float:
    """The e for which `trial(e)` is least. Of failures the lowest e wins, and of other ties the highest."""
    losses = {0.0: trial(0.0)}
    while True:
        tried = sorted(losses)
        best = min(tried, key=lambda each: (losses[each], each if losses[each] == math.inf else -each))
        if len(tried) >= (MAX_TRIALS if best in (tried[0], tried[-1]) else TRIALS) or not may_go_on():
            return best if losses[best] < math.inf else 0.0
        if best == tried[-1] and losses[best] < math.inf:
            following = best + 1
        elif best == tried[0]:
            following = best - 1
        else:
            at = tried.index(best)
            neighbours = tried[at - 1], tried[at + 1]
            following = (best + max(neighbours, key=lambda each: (abs(each - best), -losses[each]))) / 2
        losses[following] = trial(following)
