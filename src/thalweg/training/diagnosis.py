"""How a run on batches ended, and what would do better. `core/wording/training.py` has the words.

Signs that cost little raise the suspicion that a given rate is too high or too low. Trials from the start
then confirm it, and supply the rate to propose. With `tol=0` there are no trials, and the signs decide.
"""

import math

import numpy as np

from thalweg.core.driver import drive
from thalweg.core.run import Ending, Verdict
from thalweg.core.wording import functions
from thalweg.core.wording import training as wording
from thalweg.core.wording.budgets import OutOfBudget
from thalweg.firstorder.diagnosis import two_digits
from thalweg.firstorder.settings import Settings
from thalweg.nonlinear.budget import Budget
from thalweg.nonlinear.first_order import BATCH_TOLERANCE, MANY_ROWS, MANY_ROWS_TOLERANCE
from thalweg.nonlinear.solver import FunctionSolver
from thalweg.training.oracle import ModelOracle
from thalweg.training.solver import ANNEALED, BatchSolver
from thalweg.training.steps import STEP_FAILURES, NotFinite

SPIKE = 3  # a batch's loss this many times the first one's, in size, is a sign of too high a rate
STRAIGHT_SHARE = 0.5  # of the second half's gain: if the same move again gains this, the rate may be too low
WRONG_RATE_FACTOR = 5  # trials find a rate only roughly, so a given one is blamed beyond this factor
SAFE_CUT = 10  # a rate that blew up is divided by at least this
NOTABLE_NOISE = 1e-3  # of the loss: scatter that adds less is not worth a verdict
RECENT_SHARE = 0.25  # of the passes: the last part, over which the gain is reported
LEVELLED_OFF = 1e-3  # of the whole fall: after a recent gain below this, a minimum may be near
FEW_PARAMETERS = 100  # with no more than these, steps on all the rows reach a minimum in a few passes
REFERENCE_STEPS = 50  # of the automatic method: from near a minimum, it needs far fewer
# The whole move is stretched by these factors in turn, to see whether the loss ever turns up. The last is
# where even float64 can no longer tell the move from nothing.
STRETCHES = (2, 1e2, 1e4, 1e8, 1e12, 1e16)


def explain(solver: BatchSolver, failure: NotFinite | None) -> Ending:
    """The ending of a run that blew up with `failure`, or else that took its last pass."""
    solver.stepper.budget = Budget()  # a limit on the descent doesn't cut its verdict short
    if ending := _unbounded(solver, failure):
        return ending
    if failure is not None:
        return _blew_up(solver, failure)
    last, best = solver.last, solver.best
    losses = [loss for _, loss, _ in solver.curve]
    recent = max(1, round(RECENT_SHARE * last.passes))
    result = last if solver.settings.tol == 0 else best
    gain = wording.Gain(last.passes, last.loss, recent, losses[-1 - recent] - last.loss, result.passes)
    negligible = LEVELLED_OFF * (losses[0] - last.loss) + math.sqrt(solver.model.precision) * abs(last.loss)
    if abs(gain.fall) <= negligible and (ending := _near_minimum(solver, gain)):
        return ending
    if ending := _wrong_rate(solver, gain):
        return ending
    if solver.held is not None and best.passes <= last.passes - recent and last.loss < best.loss:
        return _held_out_rose(solver)
    notable = max(gain.fall, NOTABLE_NOISE * abs(last.loss))
    if solver.schedule not in ANNEALED and (noise := _noise(solver)) > notable:
        assert solver.rate is not None
        advice = wording.BetterRate(solver.rate, None, is_too_high=True)
        return wording.Scatters(last.passes, last.loss, noise, advice)
    if last.passes < solver.passes:
        return _held_out_rose(solver)
    if last.loss >= losses[0]:
        return wording.NoProgress(last.passes, losses[0], last.loss)
    if setting := solver.shortened_by:
        return OutOfBudget(setting, getattr(solver.settings, setting), last.step)
    held_out = None if solver.held is None else (solver.curve[-1 - recent][2], last.holdout_loss)
    return wording.PassesUsed(gain, held_out)


def _held_out_rose(solver: BatchSolver) -> Ending:
    best, last = solver.best, solver.last
    return wording.HeldOutStoppedImproving(last.passes, best.passes, best.holdout_loss, last.holdout_loss)


def _blew_up(solver: BatchSolver, failure: NotFinite) -> Ending:
    assert solver.rate is not None
    # No rate has played a part in the first step's loss or gradient.
    is_blamed = failure.step > 1 or failure.part == "update" or solver.state.t > 0
    better = solver.rate / SAFE_CUT
    if is_blamed and not solver.is_automatic and solver.settings.tol != 0:
        better = min(better, solver.search_rate())
    unknown = not solver.is_automatic and solver.settings.tol == 0
    advice = wording.BetterRate(solver.rate, None if unknown else two_digits(better), is_too_high=True)
    return wording.BlewUp(
        failure.step,
        solver.first.loss,
        failure.loss,
        failure.part,
        failure.arrays,
        advice if is_blamed else None,
    )


def _wrong_rate(solver: BatchSolver, gain: wording.Gain) -> Ending | None:
    """The ending if a given rate is far too high or far too low."""
    if solver.is_automatic:
        return None
    assert solver.rate is not None
    first, last = solver.first, solver.last
    rose = last.loss > first.loss
    rise = solver.highest_batch_loss - solver.first_batch_loss
    spiked = rise > (SPIKE - 1) * max(abs(solver.first_batch_loss), abs(first.loss))
    seems_high = rose or spiked or gain.fall < 0
    if not seems_high and not _is_on_a_straight_slope(solver):
        return None
    if solver.settings.tol == 0:
        if seems_high and not rose:
            return None  # without trials, a spike may as well be one odd batch
        advice = wording.BetterRate(solver.rate, None, rose)
    else:
        better = solver.search_rate()
        if rose and better < solver.rate:
            advice = wording.BetterRate(solver.rate, better, is_too_high=True)
        elif max(better / solver.rate, solver.rate / better) >= WRONG_RATE_FACTOR:
            advice = wording.BetterRate(solver.rate, better, better < solver.rate)
        else:
            return None
    too_high = Verdict.DIVERGED if rose else Verdict.OSCILLATING
    return wording.WrongRate(too_high if advice.is_too_high else Verdict.TOO_SLOW, first.loss, gain, advice)


def _unbounded(solver: BatchSolver, failure: NotFinite | None) -> Ending | None:
    """The ending if the loss fell to minus infinity, or goes on falling as the whole move is stretched."""
    first, last = solver.first, solver.last
    if failure is not None and failure.loss == -math.inf:
        return wording.FallsForEver(first.loss, failure.loss)
    if last.loss >= min(first.loss, 0):  # most losses can't be negative, and are spared the probes
        return None
    reached = last.loss
    for stretch in STRETCHES:
        try:
            further = solver.loss_at(first.theta + stretch * (last.theta - first.theta))
        except STEP_FAILURES:
            return None
        if further == -math.inf:
            break
        if not reached - further >= STRAIGHT_SHARE * (first.loss - reached):
            return None
        reached = further
    return wording.FallsForEver(first.loss, last.loss)


def _is_on_a_straight_slope(solver: BatchSolver) -> bool:
    """Whether the second half's whole move, made once more, would gain nearly as much again."""
    half, last = solver.halfway, solver.last
    if half is last:
        half = solver.first
    further = solver.loss_at(last.theta + (last.theta - half.theta))
    return last.loss - further >= STRAIGHT_SHARE * (half.loss - last.loss)


def _noise(solver: BatchSolver) -> float:
    """The loss that the iterates' scatter adds: twice Jensen's gap of the last two, as `Window.noise`."""
    previous, last = solver.previous, solver.last
    if not previous.passes:
        return 0.0
    middle = solver.loss_at((previous.theta + last.theta) / 2)
    return 2 * ((previous.loss + last.loss) / 2 - middle) if middle < min(previous.loss, last.loss) else 0.0


def _near_minimum(solver: BatchSolver, gain: wording.Gain) -> Ending | None:
    """For a small model, the ending by a reference run on all the rows, as for any named rule."""
    stepper, best = solver.stepper, solver.best
    if solver.held is not None or solver.settings.tol == 0 or len(stepper.box.start) > FEW_PARAMETERS:
        return None
    x = solver.model.to_numpy(best.theta)
    oracle = ModelOracle(solver.model, stepper.rows, stepper.chunk, stepper.box)
    oracle.start_value = solver.first.loss
    reference = drive(FunctionSolver(oracle, None, x.copy()), Settings(max_iter=REFERENCE_STEPS))
    stepper.evaluations += oracle.evaluations * math.ceil(oracle.rows / stepper.chunk)
    if reference.verdict == Verdict.STOPPED:
        raise KeyboardInterrupt  # Ctrl-C ended the reference run, and must end this one too
    if not reference.success or not isinstance(reference.ending, functions.Ended):
        return None
    tol = solver.settings.tol or (MANY_ROWS_TOLERANCE if oracle.rows > MANY_ROWS else BATCH_TOLERANCE)
    distance = float(np.abs((reference.x - x) / stepper.box.probe_scale(x)).max())
    gap, fall = best.loss - reference.fun, solver.first.loss - reference.fun
    if distance <= tol and gap <= tol * fall + oracle.noise(best.loss):
        return functions.EndedAtStep(reference.ending.cause, best.step, best.loss)
    return wording.NearMinimum(gain.passes, best.loss, distance) if gap <= LEVELLED_OFF * fall else None
