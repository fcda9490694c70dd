"""What is said about a named rule that didn't arrive: the cause, in the run's own numbers, and what to try.

`firstorder/diagnosis.py` decides which of these applies.
"""

import math
from dataclasses import dataclass
from typing import Any

from thalweg.core.run import Ending, Extended, Verdict
from thalweg.core.wording import Remedy, Spelling, Wording, spell_all

LEAVE_IT_TO_AUTO = {"method": "auto", "learning_rate": "auto", "schedule": "auto", "batch_size": "auto"}
AUTOMATIC_RATE = {"learning_rate": "auto", "schedule": "auto"}
LONGER_RUN = 10  # times the iterations done, where there is no trend to estimate the need from


@dataclass(frozen=True)
class Iterations:
    """A number of passes over the rows, or of steps where there are no rows."""

    count: float
    has_rows: bool

    def counted(self, adjective: str = "") -> str:
        one, many = ("pass", "passes") if self.has_rows else ("step", "steps")
        figure = f"{self.count:,.0f}" if self.count < 1e9 else f"{self.count:.1g}"
        return f"{figure} {adjective}{one if figure == '1' else many}"


def try_remedy(proposer: "Advice | Ending", spell: Spelling) -> str:
    """A message's last sentence: the whole remedy, ready to paste."""
    return f"Try {spell_all(proposer.remedy(), spell)}"


class Advice(Wording):
    """The part of a message that says what to try."""

    def remedy(self) -> Remedy:
        raise NotImplementedError


@dataclass(frozen=True)
class RateNearLimit(Advice):
    """The rate is above the rule's limit of stability, or close to it."""

    rate: float
    limit: float
    curvature: float
    is_above: bool
    safe_rate: float
    noisy: bool
    """Whether the steps are noisy, so that no constant rate would settle."""

    def remedy(self) -> Remedy:
        return dict(AUTOMATIC_RATE) if self.noisy else {"learning_rate": self.safe_rate}

    def words(self, spell: Spelling) -> str:
        automatic = f"The automatic rate starts at {self.safe_rate:g} and comes down. " if self.noisy else ""
        return (
            f"the rate {self.rate:.3g} is {'above' if self.is_above else 'at or near'} {self.limit:.3g}, "
            f"the limit that the steepest curvature here ({self.curvature:.3g}) allows. "
            f"{automatic}{try_remedy(self, spell)}"
        )


# Diverged


def _rise(start_loss: float, loss: float) -> str:
    return f"rose from {start_loss:.4g} to {loss:.4g}" if math.isfinite(loss) else f"became {loss}"


@dataclass(frozen=True)
class Diverged(Ending):
    """The run blew up at `step`, which its history may leave out."""

    step: int
    verdict = Verdict.DIVERGED


@dataclass(frozen=True)
class DivergedAtEveryRate(Diverged):
    start_loss: float
    loss: float

    def remedy(self) -> Remedy:
        return dict(LEAVE_IT_TO_AUTO)

    def words(self, spell: Spelling) -> str:
        return (
            f"diverged at step {self.step:,}: the loss {_rise(self.start_loss, self.loss)} however small "
            f"the rate was made. {try_remedy(self, spell)}"
        )


@dataclass(frozen=True)
class DivergedAboveLimit(Diverged):
    cause: RateNearLimit

    def remedy(self) -> Remedy:
        return self.cause.remedy()

    def words(self, spell: Spelling) -> str:
        return f"diverged at step {self.step:,}: {self.cause.words(spell)}"


@dataclass(frozen=True)
class DivergedByOvershoot(Diverged):
    """A given rate diverged, though no limit of stability that was measured explains it."""

    rate: float
    start_loss: float
    loss: float

    def remedy(self) -> Remedy:
        return dict(AUTOMATIC_RATE)

    def words(self, spell: Spelling) -> str:
        return (
            f"diverged at step {self.step:,}: at the rate {self.rate:.3g} a step went too far, and the loss "
            f"{_rise(self.start_loss, self.loss)}. {try_remedy(self, spell)}"
        )


# Oscillating


@dataclass(frozen=True)
class OscillatingNearLimit(Ending):
    done: Iterations
    cause: RateNearLimit
    verdict = Verdict.OSCILLATING

    def remedy(self) -> Remedy:
        return self.cause.remedy()

    def words(self, spell: Spelling) -> str:
        return (
            f"oscillating after {self.done.counted()}: it keeps crossing the valley, "
            f"because {self.cause.words(spell)}"
        )


@dataclass(frozen=True)
class OscillatingRoundMinimum(Ending):
    """The rate doesn't come down, so the iterates scatter round the minimum."""

    done: Iterations
    rate: float
    batch_size: int | None
    """None where each step takes all the rows."""
    excess_loss: float
    mean_loss: float
    verdict = Verdict.OSCILLATING

    def remedy(self) -> Remedy:
        return dict(AUTOMATIC_RATE)

    def words(self, spell: Spelling) -> str:
        at_rate = f"at the rate {self.rate:.3g}"
        if self.batch_size is None:
            cause = f"steps {at_rate} keep crossing the valley"
        else:
            cause = f"the noise of batches of {self.batch_size:,} {at_rate} rattles it round the minimum"
        return (
            f"oscillating after {self.done.counted()}: {cause}, which adds {self.excess_loss:.2g} to a loss "
            f"of {self.mean_loss:.7g}. {try_remedy(self, spell)}"
        )


# Stalled


@dataclass(frozen=True)
class StepsVanished(Ending):
    step: int
    loss: float
    verdict = Verdict.STALLED

    def remedy(self) -> Remedy:
        return dict(LEAVE_IT_TO_AUTO)

    def words(self, spell: Spelling) -> str:
        return (
            f"stalled at step {self.step:,}: the steps no longer change the parameters, at a loss of "
            f"{self.loss:.7g}, but a minimum can't be confirmed. {try_remedy(self, spell)}"
        )


# Too slow, and what is to blame


@dataclass(frozen=True)
class TooSlow(Ending):
    done: Iterations
    loss: float
    optimal_loss: float | None
    more_needed: Iterations | None
    """None where the run has no steady pace to go by."""
    cause: Advice
    verdict = Verdict.TOO_SLOW

    def remedy(self) -> Remedy:
        return self.cause.remedy()

    def words(self, spell: Spelling) -> str:
        gap = ""
        if self.optimal_loss is not None and self.loss > self.optimal_loss:
            gap = f", which is {self.loss - self.optimal_loss:.2g} above the minimum"
        pace = "It gains more slowly the longer it runs"
        if self.more_needed is not None:
            pace = f"At this pace it needs about {self.more_needed.counted('more ')}"
        return (
            f"too_slow: after {self.done.counted()} the loss is {self.loss:.7g}{gap}. "
            f"{pace}. {self.cause.words(spell)}"
        )


@dataclass(frozen=True)
class RateTooLow(Advice):
    rate: float
    limit: float
    safe_rate: float
    max_iter: int

    def remedy(self) -> Remedy:
        return {"learning_rate": self.safe_rate, "schedule": "auto", "max_iter": self.max_iter}

    def words(self, spell: Spelling) -> str:
        return (
            f"The rate is to blame: {self.rate:.3g} is far below the limit of {self.limit:.3g}. "
            f"{try_remedy(self, spell)}"
        )


@dataclass(frozen=True)
class UnscaledColumns(Advice):
    size_ratio: float

    def remedy(self) -> Remedy:
        return {"scale": True, "learning_rate": "auto"}

    def words(self, spell: Spelling) -> str:
        return (
            "The scaling is to blame: the columns are unscaled, and their sizes differ by a factor of "
            f"{self.size_ratio:.3g}. {try_remedy(self, spell)}"
        )


@dataclass(frozen=True)
class RateNotAdapted(Advice):
    """The steps are noisy or the schedule decays, and the rate isn't free to follow the run."""

    def remedy(self) -> Remedy:
        return {**AUTOMATIC_RATE, "max_iter": None}

    def words(self, spell: Spelling) -> str:
        return f"The rate is to blame. {try_remedy(self, spell)}"


@dataclass(frozen=True)
class BudgetTooShort(Advice):
    max_iter: int

    def remedy(self) -> Remedy:
        return {"max_iter": self.max_iter}

    def words(self, spell: Spelling) -> str:
        return f"The rate is sound, but the budget is short. {try_remedy(self, spell)}"


@dataclass(frozen=True)
class IllConditioned(Advice):
    def remedy(self) -> Remedy:
        return {**LEAVE_IT_TO_AUTO, "max_iter": None}

    def words(self, spell: Spelling) -> str:
        cause = "the curvature varies too much for one rate, as in a narrow valley or on a plateau"
        return f"The scaling is to blame: {cause}. {try_remedy(self, spell)}"


@dataclass(frozen=True)
class BatchesTooNoisy(Advice):
    batch_size: int

    def remedy(self) -> Remedy:
        return {**LEAVE_IT_TO_AUTO, "max_iter": None}

    def words(self, spell: Spelling) -> str:
        return (
            f"The noise of batches of {self.batch_size:,} is to blame: it keeps the rate down. "
            f"{try_remedy(self, spell)}"
        )


# Whatever the cause


@dataclass(frozen=True)
class RanAsAsked(Ending):
    """A run of a fixed length ended, and only its recorded losses were looked at."""

    verdict: Verdict
    """`too_slow` if the loss fell, and `oscillating` if it rose."""
    done: Iterations
    earlier_loss: float
    loss: float

    def remedy(self) -> Remedy:
        if self.verdict == Verdict.TOO_SLOW:
            return {"max_iter": LONGER_RUN * int(self.done.count)}
        return dict(AUTOMATIC_RATE)

    def words(self, spell: Spelling) -> str:
        change = (
            f"{self.verdict}: after the {self.done.counted()} asked for, "
            f"the loss went from {self.earlier_loss:.7g} to {self.loss:.7g}"
        )
        if self.verdict == Verdict.TOO_SLOW:
            return f"{change}, and no minimum is confirmed. {try_remedy(self, spell)}"
        return f"{change}. {try_remedy(self, spell)}"


@dataclass(frozen=True)
class WithoutMaxIter(Extended):
    """Another ending, whose remedy would not arrive within the short budget that the user gave."""

    def remedy(self) -> Remedy:
        return {**self.ending.remedy(), "max_iter": None}

    def words(self, spell: Spelling) -> str:
        # The ending's words close with its own remedy, which this one continues.
        own = spell_all(self.ending.remedy(), spell)
        return self.ending.words(spell) + spell_all(self.remedy(), spell).removeprefix(own)


# Settings that contradict each other


@dataclass(frozen=True)
class ContradictsAuto(Wording):
    """A setting of the named rules was given with the automatic method."""

    name: str
    value: Any

    def words(self, spell: Spelling) -> str:
        return (
            f"{spell(self.name, self.value)} contradicts {spell('method', 'auto')}, which finds its own "
            f"steps. Name a method, such as 'sgd' or 'adam', or leave {self.name} out"
        )


@dataclass(frozen=True)
class BatchesWithoutRows(Wording):
    batch_size: int

    def words(self, spell: Spelling) -> str:
        return f"{spell('batch_size', self.batch_size)} needs rows of data, and there are none. Leave it out"


@dataclass(frozen=True)
class BatchesWithFullGradient(Wording):
    batch_size: int
    rows: int

    def words(self, spell: Spelling) -> str:
        return (
            f"{spell('batch_size', self.batch_size)} contradicts {spell('method', 'gd')}, which takes all "
            f"{self.rows:,} rows at each step. Use {spell('method', 'sgd')}, or leave batch_size out"
        )
