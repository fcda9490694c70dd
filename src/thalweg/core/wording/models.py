"""What is said about the fit of a linear model."""

from dataclasses import dataclass

from thalweg.core.run import Ending, Verdict
from thalweg.core.wording import Remedy, Spelling, Wording
from thalweg.core.wording.rules import LONGER_RUN

LEAST_PROPOSED_STEPS = 1000  # so that the remedy of a tiny budget needs no second try
_DEPENDENT = (
    ". Some columns are combinations of others to 13 digits, and were taken as dependent. "
    "If they are powers or products, centre the columns first"
)


@dataclass(frozen=True)
class Certified(Ending):
    """The loss is within `tol` of a lower bound, or else so near 0 that the fit is exact."""

    loss: float
    tol: float
    exact_fit: bool
    steps: int | None = None
    estimated: bool = False
    """Whether the bound is only an estimate."""
    dependent: bool = False
    """Whether columns that vary were taken as combinations of others."""
    verdict = Verdict.CONVERGED

    def words(self, spell: Spelling) -> str:
        when = "" if self.steps is None else f" in {self.steps} step{'s' * (self.steps != 1)}"
        how = "means an exact fit" if self.exact_fit else f"is within {self.tol:g} of the optimum, relatively"
        estimate = (
            ". That is an estimate: with no penalty, a proof needs the Hessian, which is too large to "
            "factorise. It allows for columns that copy each other to 9 digits"
        )
        caveats = estimate * self.estimated + _DEPENDENT * self.dependent
        return f"converged{when}: the loss, {self.loss:.7g}, {how}{caveats}"


@dataclass(frozen=True)
class Culprits(Wording):
    """The first few of `count` columns."""

    labels: tuple[str, ...]
    count: int

    def words(self, spell: Spelling) -> str:
        more = f" and {self.count - len(self.labels):,} more" if self.count > len(self.labels) else ""
        return f"column{'s' * (self.count > 1)} {', '.join(self.labels)}{more}"


@dataclass(frozen=True)
class _NoFiniteOptimum(Ending):
    loss: float
    alpha: float | str
    """A ridge that would keep the coefficients finite."""
    culprits: Culprits
    """Columns, such as levels of a category, each of which is enough to cause it."""
    verdict = Verdict.UNBOUNDED

    def cause(self) -> str:
        raise NotImplementedError

    def remedy(self) -> Remedy:
        return {"alpha": self.alpha}

    def words(self, spell: Spelling) -> str:
        return (
            f"unbounded: {self.cause()}, so the loss (now {self.loss:.4g}) keeps falling as the coefficients "
            f"grow without end. A ridge keeps them finite. Try {spell('alpha', self.alpha)}"
        )


@dataclass(frozen=True)
class SeparatedClasses(_NoFiniteOptimum):
    """Complete separation, or else quasi-complete: on some of the rows only."""

    complete: bool

    def cause(self) -> str:
        if self.complete:
            return "the columns separate the classes"
        where = (
            f"the rows of {self.culprits}, which lack a class" if self.culprits.count else "some of the rows"
        )
        return f"the columns separate the classes, at least on {where}"


class SeparatedZeros(_NoFiniteOptimum):
    """Under a log link, the prediction of some rows with a target of 0 can fall without end."""

    def cause(self) -> str:
        if self.culprits.count:
            return f"the target is 0 in every row of {self.culprits}"
        return "some combination of the columns singles out rows whose target is always 0"


@dataclass(frozen=True)
class _Uncertified(Ending):
    steps: int
    loss: float
    predicted_decrease: float

    def standing(self) -> str:
        return f"the loss is {self.loss:.7g}, and the next step promised {self.predicted_decrease:.2g} less"


class TooFewNewtonSteps(_Uncertified):
    """The budget ended before the optimum was certified."""

    verdict = Verdict.TOO_SLOW

    def remedy(self) -> Remedy:
        return {"max_iter": max(LONGER_RUN * self.steps, LEAST_PROPOSED_STEPS)}

    def words(self, spell: Spelling) -> str:
        return (
            f"too_slow: {self.steps} steps were too few to confirm the optimum; {self.standing()}. "
            f"Try {spell('max_iter', self.remedy()['max_iter'])}"
        )


@dataclass(frozen=True)
class StalledByRounding(_Uncertified):
    """No step lowers the loss, yet the lower bound is not within `tol` of it."""

    tol: float
    dependent: bool = False
    verdict = Verdict.STALLED

    def words(self, spell: Spelling) -> str:
        return (
            f"stalled at step {self.steps}: {self.standing()}, but rounding hides any gain, so the optimum "
            f"can't be confirmed to {spell('tol', float(f'{self.tol:g}'))}. "
            "Columns that nearly copy each other do this: drop one, or set alpha"
            f"{_DEPENDENT * self.dependent}"
        )


@dataclass(frozen=True)
class NoWeightYet(Ending):
    """`partial_fit` has seen no row that counts."""

    verdict: Verdict = Verdict.STOPPED

    def words(self, spell: Spelling) -> str:
        return "stopped before the first step: every row so far has a weight of 0"


@dataclass(frozen=True)
class L1NeedsAlpha(Wording):
    """`l1_ratio` was given with the default penalty, which is a ridge."""

    l1_ratio: float

    def words(self, spell: Spelling) -> str:
        return (
            f"{spell('l1_ratio', self.l1_ratio)} contradicts {spell('alpha', 'auto')}, which has no L1 part. "
            "Give alpha a number, or 'cv' to have it chosen"
        )
