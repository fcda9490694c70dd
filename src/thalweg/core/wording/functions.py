"""What is said about the minimisation of a function and the fit of a curve.

A `Cause` is what the optimality test found at a point. `EndedAtStep` makes an ending of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from thalweg.core.run import Ending, Extended, Verdict
from thalweg.core.wording import Remedy, Spelling, Wording, spell_all
from thalweg.core.wording.rules import LEAVE_IT_TO_AUTO

TIGHTEN = "If f calls a solver, tighten its rtol and atol"


class Cause(Wording):
    """What holds at the last point, as a clause, and the verdict that follows from it."""

    verdict: ClassVar[Verdict]

    def remedy(self) -> Remedy:
        """The settings that the clause proposes."""
        return {}


@dataclass(frozen=True)
class FixedCause(Cause):
    """A cause that has no facts to fill in."""

    text: ClassVar[str]

    def words(self, spell: Spelling) -> str:
        return self.text


class ConfirmedMinimum(FixedCause):
    verdict = Verdict.CONVERGED
    text = "the remaining step is negligible, and every direction curves up"


class HeldByBounds(FixedCause):
    verdict = Verdict.CONVERGED
    text = "every variable is held by a bound"


class NoDescentDirection(FixedCause):
    verdict = Verdict.CONVERGED
    text = "no direction leads down"


class Creeping(FixedCause):
    verdict = Verdict.STALLED
    text = "it only creeps, as along a kink or the edge of f's domain. Smooth f, or give bounds"


class DomainEdge(FixedCause):
    verdict = Verdict.STALLED
    text = "f is undefined just beyond this point. Give bounds that keep it defined"


class Jump(FixedCause):
    verdict = Verdict.STALLED
    text = f"f jumps here, so its slope says nothing. Smooth it, or give bounds on one side. {TIGHTEN}"


class Kink(FixedCause):
    verdict = Verdict.STALLED
    text = (
        f"f has a kink here that hides the way on. Smooth it, as with sqrt(x^2 + 1e-12) for abs(x). {TIGHTEN}"
    )


class TermsCancel(FixedCause):
    verdict = Verdict.STALLED
    text = (
        "f is what is left of huge terms that cancel, so rounding hides whether the valley leads "
        "further down. Centre the data, start elsewhere, or give bounds"
    )


class Pole(FixedCause):
    verdict = Verdict.UNBOUNDED
    text = "f falls without limit on the way to this point. Give bounds that keep away from it"


@dataclass(frozen=True)
class NonUniqueMinimum(Cause):
    """A minimum that extends along the variable `name`."""

    name: str
    verdict = Verdict.CONVERGED

    def words(self, spell: Spelling) -> str:
        return f"no direction leads down, but other values of {self.name} are as good"


@dataclass(frozen=True)
class Asymptote(Cause):
    """f approaches a limit that it never reaches."""

    name: str
    verdict = Verdict.UNBOUNDED

    def words(self, spell: Spelling) -> str:
        return f"f only levels out as {self.name} runs off, and reaches no minimum. Give {self.name} a bound"


@dataclass(frozen=True)
class FlatVariable(Cause):
    """A variable has no effect on f here."""

    name: str
    verdict = Verdict.PLATEAU

    def words(self, spell: Spelling) -> str:
        return (
            f"f no longer changes with {self.name}, so nothing shows the way. Start it elsewhere, or fix it"
        )


@dataclass(frozen=True)
class NoiseLimited(Cause):
    """Noise in f hides where the minimum is, to within `resolution` of a variable."""

    name: str
    noise: float
    resolution: float
    has_gradient: bool
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        alternative = "" if self.has_gradient else ", or give its gradient as jac"
        return (
            f"rounding or noise of about {self.noise:.1g} in f hides any change within "
            f"{self.resolution:.1g} of this {self.name}, so a minimum can't be confirmed. "
            f"Compute f more precisely, without any large constant{alternative}"
        )


@dataclass(frozen=True)
class Rough(Cause):
    """f has many small jumps of about this height."""

    height: float
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"nothing nearby is clearly lower, but f jumps here and there, and this noise of about "
            f"{self.height:.1g} hides just where the minimum is. {TIGHTEN}, or give its gradient as jac"
        )


@dataclass(frozen=True)
class WrongGradient(Cause):
    """The user's gradient predicts another change in f than the one observed."""

    observed: float
    predicted: float
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"jac is not the gradient of f: over a short step f changes by {self.observed:.3g}, "
            f"where jac gives {self.predicted:.3g}. Correct jac, or leave it out"
        )


@dataclass(frozen=True)
class FitRunsOff(Cause):
    """A parameter of a sum of squares grows without limit."""

    name: str
    value: float
    f: float
    verdict = Verdict.PLATEAU

    def words(self, spell: Spelling) -> str:
        return (
            f"the fit only levels out, at f = {self.f:.7g}, as {self.name} runs off to {self.value:.4g}. "
            "Start it elsewhere, or give it bounds"
        )


@dataclass(frozen=True)
class KeepsFalling(Cause):
    """f falls without limit as a variable rises or falls."""

    name: str
    value: float
    rises: bool
    start_f: float
    f: float
    verdict = Verdict.UNBOUNDED

    def words(self, spell: Spelling) -> str:
        return (
            f"f keeps falling as {self.name} {'rises' if self.rises else 'falls'}. "
            f"It was {self.start_f:.7g} at the start, and has no finite minimum beyond "
            f"{self.name} = {self.value:.4g}, where it is {self.f:.7g}. "
            f"Check its sign, or give {self.name} a bound"
        )


@dataclass(frozen=True)
class RuleIsStuck(Cause):
    """A named rule has stopped at a point from which the automatic method goes on to `auto_f`."""

    auto_f: float

    def remedy(self) -> Remedy:
        return {**LEAVE_IT_TO_AUTO, "max_iter": None, "tol": None}

    def advice(self, spell: Spelling) -> str:
        goal = "finds the way down" if self.auto_f == -math.inf else f"goes on to {self.auto_f:.7g}"
        return f"The automatic method {goal}. Try {spell_all(self.remedy(), spell)}"


@dataclass(frozen=True)
class RuleAtSaddle(RuleIsStuck):
    name: str
    curvature: float
    verdict = Verdict.SADDLE

    def words(self, spell: Spelling) -> str:
        return (
            f"there is no slope, but f curves down ({self.curvature:.3g}) along {self.name}. "
            f"{self.advice(spell)}"
        )


@dataclass(frozen=True)
class RuleOnPlateau(RuleIsStuck):
    slope: float
    verdict = Verdict.PLATEAU

    def words(self, spell: Spelling) -> str:
        return f"the slope is only {self.slope:.2g}, but this is no minimum. {self.advice(spell)}"


@dataclass(frozen=True)
class Ended(Ending):
    """An ending that takes its verdict and its remedy from a `Cause`."""

    cause: Cause

    @property
    def verdict(self) -> Verdict:  # type: ignore[override]
        return self.cause.verdict

    def remedy(self) -> Remedy:
        return self.cause.remedy()

    def words(self, spell: Spelling) -> str:
        return f"{self.verdict}: {self.cause.words(spell)}"


@dataclass(frozen=True)
class EndedAtStep(Ended):
    """The same, with the step and the value at which the cause was found."""

    step: int
    f: float

    def words(self, spell: Spelling) -> str:
        return f"{self.verdict} at step {self.step:,}, where f is {self.f:.7g}: {self.cause.words(spell)}"


@dataclass(frozen=True)
class BudgetTooSmall(Wording):
    """The user allowed fewer steps than the default."""

    usual_steps: int

    def words(self, spell: Spelling) -> str:
        return f"The budget is to blame: such a problem takes about {self.usual_steps:,} steps or more"


@dataclass(frozen=True)
class NarrowValley(Wording):
    """Even the default budget was too small."""

    name: str

    def words(self, spell: Spelling) -> str:
        return (
            f"The scaling is to blame: the valley along {self.name} is long and narrow, and may have no end"
        )


@dataclass(frozen=True)
class StepsRanOut(Ending):
    """The budget ended before a minimum was confirmed. f fell by `fall` in the last `recent_steps`."""

    steps: int
    f: float
    fall: float
    recent_steps: int
    blame: BudgetTooSmall | NarrowValley
    max_iter: int
    verdict = Verdict.TOO_SLOW

    def remedy(self) -> Remedy:
        return {"max_iter": self.max_iter}

    def words(self, spell: Spelling) -> str:
        return (
            f"too_slow: after {self.steps:,} steps f is {self.f:.7g}, "
            f"and it fell by {self.fall:.2g} in the last {self.recent_steps:,}. "
            f"{self.blame.words(spell)}. Try {spell('max_iter', self.max_iter)}"
        )


@dataclass(frozen=True)
class BestOfStarts(Extended):
    """The ending of the best of several descents."""

    starts: int
    minima: int

    def words(self, spell: Spelling) -> str:
        found = {0: "no minimum", 1: "1 minimum"}.get(self.minima, f"{self.minima} distinct minima")
        return f"{self.ending.words(spell)}. This is the best of {self.starts} starts, which found {found}"


@dataclass(frozen=True)
class WithUndetermined(Extended):
    """The ending of a curve's fit whose Jacobian has too low a rank."""

    names: Sequence[str]

    def words(self, spell: Spelling) -> str:
        names = ", ".join(self.names)
        return f"{self.ending.words(spell)}. The data can't determine {names}: fix or remove a parameter"


@dataclass(frozen=True)
class SampledSurface(Wording):
    """A picture's losses come from a sample of the rows."""

    sampled: int
    rows: int

    def words(self, spell: Spelling) -> str:
        return f"The surface is that of {self.sampled:,} of the {self.rows:,} rows."
