"""What is said about the fit of a curve, beyond what `functions` says of any minimum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from thalweg.core.run import Extended, Verdict
from thalweg.core.wording import Remedy, Spelling, Wording
from thalweg.core.wording.functions import Cause, FixedCause

MAX_NAMED = 6  # variables in one sentence
LEAST_SHOWN_SHARE = 0.0005  # a smaller one would be printed as 0.0%
EXPLAINS_LITTLE = "the fit explains little, so the start may have led to a poor local minimum"
_TIGHTEN = "If the model calls a solver, tighten its rtol and atol"


@dataclass(frozen=True)
class ConvergedWithinNoise(Cause):
    """A minimum of a model whose own values scatter by `noise`."""

    noise: float
    verdict = Verdict.CONVERGED

    def words(self, spell: Spelling) -> str:
        return (
            f"the remaining step is within the model's own noise, of about {self.noise:.1g} in each "
            f"residual, and the standard errors allow for that. {_TIGHTEN} to sharpen the fit"
        )


@dataclass(frozen=True)
class HiddenByNoise(Cause):
    """The model's own values scatter by `noise`, and no minimum could be confirmed."""

    noise: float
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"the model's own noise, of about {self.noise:.1g} in each residual, hides the way on, "
            f"so a minimum can't be confirmed. {_TIGHTEN}"
        )


class ExactFit(FixedCause):
    verdict = Verdict.CONVERGED
    text = "the curve goes through every point, so no fit is better"


@dataclass(frozen=True)
class AtBounds(Wording):
    """The variables that ended on a bound, each with its side."""

    sides: Mapping[str, str]

    def words(self, spell: Spelling) -> str:
        named = ", ".join(
            f"{name} is at its {side} bound" for name, side in islice(self.sides.items(), MAX_NAMED)
        )
        more = len(self.sides) - MAX_NAMED
        return f"{named}, and {more:,} more are too" if more > 0 else named


@dataclass(frozen=True)
class WithActiveBounds(Extended):
    """The ending of a fit in which a bound, and not the data, decided a parameter."""

    bounds: AtBounds

    def words(self, spell: Spelling) -> str:
        return f"{self.ending.words(spell)}. But {self.bounds.words(spell)}, which the standard errors ignore"


@dataclass(frozen=True)
class SharedUnconfirmed(Cause):
    """A global fit ended where no strict minimum of its shared parameters could be confirmed."""

    names: Sequence[str]
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"no minimum could be confirmed in the shared {', '.join(self.names)}. Start elsewhere, or check "
            "that each group's own parameters can't make up for a shared one"
        )


@dataclass(frozen=True)
class GroupsFitted(Wording):
    """How the fits of many groups ended. `failures` counts each verdict other than converged."""

    groups: int
    failures: Mapping[str, int]
    shared: Sequence[str]
    noted: int = 0

    def words(self, spell: Spelling) -> str:
        converged = self.groups - sum(self.failures.values())
        sharing = f", sharing {', '.join(self.shared)}" if self.shared else ""
        others = "".join(f"; {count:,} {verdict}" for verdict, count in self.failures.items())
        noted = f" ({self.noted:,} with a note)" if self.noted else ""
        return f"{converged:,} of {self.groups:,} curves converged{noted}{sharing}{others}"


@dataclass(frozen=True)
class ExplainsLittle(Extended):
    """A minimum, reached from the user's start, that is hardly better than a constant."""

    r_squared: float

    def remedy(self) -> Remedy:
        return {"search": True}

    def words(self, spell: Spelling) -> str:
        share = f"only {self.r_squared:.1%}" if self.r_squared >= LEAST_SHOWN_SHARE else "none"
        return (
            f"{self.ending.words(spell)}. But the fit explains {share} of the data's variance, so the start "
            f"may have led to a poor local minimum. Try {spell('search', True)}"
        )
