"""What is said about a model's scores, its splits, and what a person might miss in it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from thalweg.core.wording import Note, Spelling, Wording, as_keyword
from thalweg.core.wording.tables import listed

SCALED = "scaled:"  # before an alpha that applies to the scaled columns
MAX_COLUMNS_LISTED = 8  # in one note, which should fit on two lines


def in_formula(column: str) -> str:
    """A column's name as a formula has it."""
    return column if column.isidentifier() else f"`{column}`"


@dataclass(frozen=True)
class TooFewToSplit(Wording):
    """A `setting` needs more groups, or more different times, than the rows have."""

    setting: str
    value: Any
    grouped: bool
    by_time: bool
    found: int
    needed: int

    def words(self, spell: Spelling) -> str:
        what = "periods of about equal size" if self.by_time else "groups"
        text = f"{spell(self.setting, self.value)} needs {self.needed:,} {what}, not {self.found:,}"
        both = ". A group stays whole, at the time of its first row, so split by only the groups or the time"
        return text + both * (self.grouped and self.by_time)


@dataclass(frozen=True)
class ChosenPenalty(Note):
    """What `alpha="cv"` chose, in the form that gives it back."""

    alpha: float

    def words(self, spell: Spelling) -> str:
        again = spell("alpha", f"{SCALED}{self.alpha:.9g}")
        return f"cross-validation chose a penalty on the scaled columns. To use it without a search: {again}"


@dataclass(frozen=True)
class GivesTargetAway(Note):
    """Columns from which the target follows almost exactly."""

    columns: Sequence[str]

    def words(self, spell: Spelling) -> str:
        one = len(self.columns) == 1
        return (
            f"{listed(self.columns)} {'alone gives' if one else 'together give'} the target away. If "
            f"{'it is' if one else 'they are'} not known when you predict, drop {'it' if one else 'them'}"
        )


@dataclass(frozen=True)
class LookLikeCodes(Note):
    """Columns of whole numbers that have one slope each, but seem to name things."""

    columns: Sequence[str]
    formula: bool

    def words(self, spell: Spelling) -> str:
        shown = self.columns[:MAX_COLUMNS_LISTED]
        if self.formula or spell is as_keyword:
            remedy = f"write C({in_formula(shown[0])}) in {'the' if self.formula else 'a'} formula"
        else:
            remedy = f"add {spell('categorical', shlex.quote(','.join(shown)))}"
        return (
            f"the whole numbers in {listed(self.columns, MAX_COLUMNS_LISTED)} look like codes, but are "
            f"fitted as amounts. To give each value its own effect, {remedy}"
        )


@dataclass(frozen=True)
class UsableText(Wording):
    """A column of sentences that is left out, or taken as levels."""

    column: str

    def words(self, spell: Spelling) -> str:
        return f"to learn from its words, write text({in_formula(self.column)}) in a formula"


class FewRows(Note):
    """There are few rows for each coefficient, and none was held out."""

    def words(self, spell: Spelling) -> str:
        check = "on other rows" if spell is as_keyword else f"with {spell('holdout', 0.2)}"
        return f"scores on the training rows flatter: there are few rows for each coefficient. Check {check}"


class WorseOnHeldOutRows(Note):
    """The held-out error is well above the training error."""

    def words(self, spell: Spelling) -> str:
        return f"it does much worse on rows that it didn't see. To tune the penalty: {spell('alpha', 'cv')}"


@dataclass(frozen=True)
class UnfinishedFolds(Note):
    """Fits of `--cv` that ended with another verdict than `converged`."""

    verdicts: Sequence[str]
    folds: int

    def words(self, spell: Spelling) -> str:
        ended = " or ".join(sorted(set(self.verdicts)))
        return f"the fits of {len(self.verdicts)} of the {self.folds} folds ended {ended}"


@dataclass(frozen=True)
class HowRowsWereSplit(Note):
    """The columns that decided which rows were held out."""

    groups: str | None
    time: str | None

    def words(self, spell: Spelling) -> str:
        if self.groups is None:
            return f"the held-out rows are later, by {self.time!r}, than those that were trained on"
        latest = f", those that begin latest by {self.time!r}" if self.time else ""
        return f"the held-out rows are whole groups of {self.groups!r}{latest}"


@dataclass(frozen=True)
class BaselineOfScoredRows(Note):
    """A saved model that doesn't know its model with no columns."""

    path: str

    def words(self, spell: Spelling) -> str:
        return f"{self.path} keeps no model without columns, so that one was fitted to the scored rows"
