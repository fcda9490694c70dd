"""What is said about a Python function's run on batches. `training/diagnosis.py` decides which applies."""

import math
from dataclasses import dataclass

from thalweg.core.run import Ending, Extended, Verdict
from thalweg.core.wording import Remedy, Spelling, Wording, spell_all
from thalweg.core.wording.rules import AUTOMATIC_RATE, Advice, Diverged, Iterations, try_remedy

AUTOMATIC_SCHEDULE = "warmup_cosine"
MORE_PASSES = 3  # times the passes done: enough for a gain that shows, at a cost that can be foreseen
MAX_NAMED_ARRAYS = 3  # a NaN soon spreads to every array of a network


def _passes(count: int) -> str:
    return Iterations(count, has_rows=True).counted()


@dataclass(frozen=True)
class Gain(Wording):
    """The loss after so many `passes`, and its `fall` over the `recent` ones."""

    passes: int
    loss: float
    recent: int
    fall: float
    result_pass: int
    """The pass whose point is returned."""

    def words(self, spell: Spelling) -> str:
        before = abs(self.loss + self.fall)
        share = f" ({100 * abs(self.fall) / before:.2g}%)" if before > abs(self.fall) else ""
        when = "the last pass" if self.recent == 1 else f"the last {_passes(self.recent)}"
        change = "was still falling, by" if self.fall > 0 else "rose by"
        trend = f"{change} {abs(self.fall):.2g}{share}" if self.fall else "didn't change"
        best = f"that of pass {self.result_pass:,}" if self.result_pass else "the start"
        result = f". The result is the best point, {best}" if self.result_pass < self.passes else ""
        return f"after {_passes(self.passes)} the loss is {self.loss:.7g}. It {trend} in {when}{result}"


@dataclass(frozen=True)
class BetterRate(Advice):
    rate: float
    better: float | None
    """None where no trials were made."""
    is_too_high: bool

    def remedy(self) -> Remedy:
        if self.better is None:
            return dict(AUTOMATIC_RATE)
        return {"learning_rate": self.better, "schedule": AUTOMATIC_SCHEDULE}

    def words(self, spell: Spelling) -> str:
        fault = "high" if self.is_too_high else "low"
        return f"The rate {self.rate:g} is too {fault}. {try_remedy(self, spell)}"


@dataclass(frozen=True)
class BlewUp(Diverged):
    """A step met a NaN or an infinity, or the loss became enormous."""

    start_loss: float
    loss: float
    part: str
    """Where it began: "loss", "gradient" or "update"."""
    arrays: tuple[str, ...]
    """The arrays whose gradient, or else whose update, was not finite."""
    advice: BetterRate | None
    """None where the rate played no part."""

    def remedy(self) -> Remedy:
        return self.advice.remedy() if self.advice else {}

    def words(self, spell: Spelling) -> str:
        others = len(self.arrays) - MAX_NAMED_ARRAYS
        names = ", ".join(map(repr, self.arrays[:MAX_NAMED_ARRAYS])) + f" and {others} more" * (others > 0)
        if self.part != "loss":
            event = f"the {self.part} of {names} became NaN or infinite, at a loss of {self.loss:.4g}"
        elif math.isfinite(self.loss):
            event = f"the loss rose from {self.start_loss:.4g} to {self.loss:.4g}"
        else:
            event = f"the loss became {self.loss}" + f", and with it the gradient of {names}" * bool(names)
        look = "a root, a logarithm, a norm or a division at 0"
        if self.advice is None:
            return f"diverged at step {self.step:,}: {event}. No step had been taken, so look for {look}"
        advice = self.advice.words(spell)
        if self.part == "gradient":
            advice = f"Unless the function has {look}, t{advice[1:]}"
        return f"diverged at step {self.step:,}: {event}. {advice}"


@dataclass(frozen=True)
class FallsForEver(Ending):
    start_loss: float
    loss: float
    verdict = Verdict.UNBOUNDED

    def words(self, spell: Spelling) -> str:
        return (
            f"unbounded: the loss fell from {self.start_loss:.4g} to {self.loss:.4g}, and has no lower "
            "limit that way. Check its sign, or give bounds or a penalty"
        )


@dataclass(frozen=True)
class WrongRate(Ending):
    verdict: Verdict
    start_loss: float
    gain: Gain
    advice: BetterRate

    def remedy(self) -> Remedy:
        return self.advice.remedy()

    def words(self, spell: Spelling) -> str:
        return (
            f"{self.verdict}: from {self.start_loss:.4g} at the start, {self.gain.words(spell)}. "
            f"{self.advice.words(spell)}"
        )


@dataclass(frozen=True)
class PassesUsed(Ending):
    """The run took all its passes, and nothing is wrong with it."""

    gain: Gain
    held_out: tuple[float, float] | None
    """The held-out loss before the recent passes, and after them."""
    verdict = Verdict.TOO_SLOW

    def remedy(self) -> Remedy:
        return {"max_iter": MORE_PASSES * self.gain.passes}

    def words(self, spell: Spelling) -> str:
        held = (
            " The held-out loss went from {:.4g} to {:.4g}.".format(*self.held_out) if self.held_out else ""
        )
        return f"too_slow: {self.gain.words(spell)}.{held} To go lower, try {spell_all(self.remedy(), spell)}"


@dataclass(frozen=True)
class Scatters(Ending):
    """The rate doesn't come down, and the iterates' scatter outweighs their progress."""

    passes: int
    loss: float
    excess_loss: float
    advice: BetterRate
    verdict = Verdict.OSCILLATING

    def remedy(self) -> Remedy:
        return self.advice.remedy()

    def words(self, spell: Spelling) -> str:
        return (
            f"oscillating after {_passes(self.passes)}: the noise of the steps adds about "
            f"{self.excess_loss:.2g} to a loss of {self.loss:.7g}. {self.advice.words(spell)}"
        )


@dataclass(frozen=True)
class NearMinimum(Ending):
    """Steps on all the rows found a minimum close by, which the noise of batches hides."""

    passes: int
    loss: float
    distance: float
    verdict = Verdict.TOO_SLOW

    def remedy(self) -> Remedy:
        return {"method": "auto", **AUTOMATIC_RATE, "batch_size": "all", "max_iter": None}

    def words(self, spell: Spelling) -> str:
        return (
            f"too_slow: after {_passes(self.passes)} the loss, {self.loss:.7g}, has levelled off, with every "
            f"parameter within {100 * self.distance:.2g}% of a minimum. The noise of batches hides the rest. "
            f"{try_remedy(self, spell)}"
        )


@dataclass(frozen=True)
class NoProgress(Ending):
    passes: int
    start_loss: float
    loss: float
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"stalled: after {_passes(self.passes)} the loss is {self.loss:.7g}, no lower than the "
            f"{self.start_loss:.7g} at the start. Unless that is a minimum, check the gradient, and start a "
            "network's weights at random and not at 0"
        )


@dataclass(frozen=True)
class HeldOutStoppedImproving(Ending):
    passes: int
    best_pass: int
    best_loss: float
    last_loss: float
    verdict = Verdict.STOPPED

    def words(self, spell: Spelling) -> str:
        when = f"after pass {self.best_pass:,}" if self.best_pass else "at the start"
        return (
            f"stopped after {_passes(self.passes)}: the held-out loss no longer improves. It was lowest "
            f"{when}, at {self.best_loss:.7g}, and ended at {self.last_loss:.7g}"
        )


@dataclass(frozen=True)
class WithChoice(Extended):
    """Another ending, and the settings that an automatic run chose."""

    chosen: Remedy

    def remedy(self) -> Remedy:
        remedy = self.ending.remedy()
        # The automatic method takes no rate, so a remedy that has one must name the rule too.
        return {"method": self.chosen["method"], **remedy} if self._needs_rule(remedy) else remedy

    @staticmethod
    def _needs_rule(remedy: Remedy) -> bool:
        return remedy.get("learning_rate", "auto") != "auto"

    def words(self, spell: Spelling) -> str:
        text, remedy = self.ending.words(spell), self.ending.remedy()
        if self._needs_rule(remedy):
            text += f", {spell('method', self.chosen['method'])}"
        # A user's own rule or schedule is theirs to pass again, and has no spelling.
        plain = {name: value for name, value in self.chosen.items() if isinstance(value, str | int | float)}
        return f"{text}. This run chose {spell_all(plain, spell)}"
