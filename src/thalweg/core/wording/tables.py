"""What is said about the columns and rows of a table, and about the parts of a file that are neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from thalweg.core.text import counted
from thalweg.core.wording import Note, Spelling, Wording

MAX_NAMES_LISTED = 20  # in a message, which should fit on a few lines
MAX_NAME_LENGTH = 60  # characters of a name or a cell that a message quotes
MAX_LINE_LENGTH = 50  # characters of a skipped line, which are enough to recognise it


def listed(items: Sequence[object], most: int = MAX_NAMES_LISTED) -> str:
    """The first `most` items, quoted, and a count of the rest."""
    shown = ", ".join(
        repr(item[:MAX_NAME_LENGTH] if isinstance(item, str) else item) for item in items[:most]
    )
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


# Columns


@dataclass(frozen=True)
class SuspectedGap(Wording):
    """A value such as 9999 that may stand for a gap."""

    value: float

    def words(self, spell: Spelling) -> str:
        return f"if {self.value:.15g} means a gap, add --na {self.value:.15g}"


@dataclass(frozen=True)
class LookalikeLevels(Wording):
    """Two levels that differ only by a full stop at the end."""

    level: str

    def words(self, spell: Spelling) -> str:
        return f"{self.level + '.'!r} and {self.level!r} count as different levels"


class ColumnNote(Note):
    """What was done with a column. It reads `kind: details; advice`, and a summary groups by the parts."""

    kind: str
    """`number`, `boolean`, `date`, `category` or `left out`."""
    advice: Wording | None = None

    def details(self) -> str:
        """What there is to say beside the kind, if anything."""
        return ""

    def words(self, spell: Spelling) -> str:
        text = f"{self.kind}: {self.details()}" if self.details() else self.kind
        return text if self.advice is None else f"{text}; {self.advice.words(spell)}"


class LeftOutCause(Enum):
    """Why a column is no input of the model."""

    UNUSABLE = "not text, numbers or dates"
    EMPTY = "empty"
    CONSTANT = "constant"
    IDENTIFIER = "an identifier"
    IDENTIFIER_OR_TEXT = "an identifier or free text"
    MARGINAL_NOTES = "notes beside the table"


@dataclass(frozen=True)
class LeftOut(ColumnNote):
    """A column that the model doesn't use."""

    cause: LeftOutCause
    advice: Wording | None = None
    kind = "left out"
    warns = True

    def details(self) -> str:
        return self.cause.value


@dataclass(frozen=True)
class NoCommonLevels(ColumnNote):
    """A column that is left out for having more values than `limit`, nearly all of them rare."""

    limit: int
    advice: Wording | None = None
    kind = "left out"
    warns = True

    def details(self) -> str:
        return f"over {self.limit:,} different values, hardly any common"


@dataclass(frozen=True)
class ReadAsNumber(ColumnNote):
    """A column of numbers, truth values or dates. Its `gaps` are filled in."""

    kind: str
    unit: str
    cycles: Sequence[str]
    """Those of a date that get coefficients, beside its trend."""
    gaps: int
    advice: SuspectedGap | None

    @property
    def warns(self) -> bool:  # type: ignore[override]
        return self.gaps > 0

    def details(self) -> str:
        parts = []
        if self.kind == "date":
            parts = ["trend", *self.cycles]
        elif self.unit:
            parts = [f"in {self.unit}"]
        if self.gaps:
            parts.append(counted(self.gaps, "gap"))
        return ", ".join(parts)


@dataclass(frozen=True)
class ReadAsCategory(ColumnNote):
    """A column with a coefficient for each of its levels."""

    levels: int
    has_gaps: bool
    merged_case: bool
    """Whether spellings that differ only in letter case became one level."""
    advice: Wording | None
    kind = "category"

    def details(self) -> str:
        text = counted(self.levels, "level")
        if self.has_gaps:
            text += " and gaps"
        if self.merged_case:
            text += ", in any letter case"
        return text


@dataclass(frozen=True)
class CommonestLevels(ColumnNote):
    """A category with more levels than `limit`, of which only the commonest are `kept`."""

    kept: int
    limit: int
    advice: Wording | None = None
    kind = "category"
    warns = True

    def details(self) -> str:
        return f"the commonest {self.kept:,} of over {self.limit:,} levels"


@dataclass(frozen=True)
class ReadAsSparse(ColumnNote):
    """The entries of a LIBSVM file."""

    columns: int
    kind = "number"

    def details(self) -> str:
        return f"{self.columns:,} sparse columns"


@dataclass(frozen=True)
class SavedColumnNote(ColumnNote):
    """A note of a loaded model, whose file keeps only the text."""

    text: str
    kind = ""

    def words(self, spell: Spelling) -> str:
        return self.text


# Rows and the target


class DropCause(Enum):
    """Why a row doesn't count."""

    NO_TARGET = "without a target"
    ZERO_WEIGHT = "with a weight of 0"
    ZERO_EXPOSURE = "with an exposure of 0"


@dataclass(frozen=True)
class DroppedRows(Note):
    """Training rows that were left out for one cause."""

    count: int
    cause: DropCause
    warns = True

    def words(self, spell: Spelling) -> str:
        return f"dropped {counted(self.count, 'row')} {self.cause.value}"


@dataclass(frozen=True)
class SuspectedGapInTarget(Note):
    """A value of the target that may stand for a gap."""

    suspect: SuspectedGap

    def words(self, spell: Spelling) -> str:
        return f"in the target: {self.suspect.words(spell)}"


@dataclass(frozen=True)
class TargetMayBeClasses(Note):
    """A target that is fitted as an amount, though it has only a few whole values."""

    values: int

    def words(self, spell: Spelling) -> str:
        return f"the target has {self.values} whole values; if they are classes, add --classify"


@dataclass(frozen=True)
class UnweightedTestRows(Note):
    """A test file that lacks the column of weights."""

    origin: str
    column: str

    def words(self, spell: Spelling) -> str:
        return f"{self.origin} has no {self.column!r}, so its rows count equally"


# What a file has beside its table


@dataclass(frozen=True)
class InFile(Note):
    """A reader's note, with the name of the file that it is about."""

    origin: str
    note: Note

    @property
    def warns(self) -> bool:  # type: ignore[override]
        return self.note.warns

    def words(self, spell: Spelling) -> str:
        return f"{self.origin}: {self.note.words(spell)}"


@dataclass(frozen=True)
class SkippedLineAbove(Note):
    """A title or a comment before the table. Its `number` counts from 1."""

    number: int
    line: str

    def words(self, spell: Spelling) -> str:
        return f"skipped line {self.number}: {self.line[:MAX_LINE_LENGTH]!r}"


@dataclass(frozen=True)
class SkippedLinesAbove(Note):
    """More such lines than are worth quoting."""

    count: int

    def words(self, spell: Spelling) -> str:
        return f"skipped {self.count} lines above the table"


@dataclass(frozen=True)
class SkippedLineBelow(Note):
    """A line of the footer, by its first `MAX_LINE_LENGTH` characters."""

    start: str

    def words(self, spell: Spelling) -> str:
        return f"skipped a line below the table: {self.start!r}"


@dataclass(frozen=True)
class SummaryRows(Note):
    """A last row that sums up the others, which `predict` keeps and `fit` skips."""

    row: int
    kept: bool
    others: int = 0
    """How many rows above it are subtotals, means and the like."""
    statistic: str = "sums"
    warns = True

    def words(self, spell: Spelling) -> str:
        what = f"holds the {self.statistic} of the columns"
        if self.others:
            what = f"is the last of {self.others + 1:,} rows of totals and other summaries"
        return f"{'kept' if self.kept else 'skipped'} row {self.row}, which {what}"


@dataclass(frozen=True)
class _FixedNote(Note):
    text: ClassVar[str]

    def words(self, spell: Spelling) -> str:
        return self.text


class SkippedRepeatedHeaders(_FixedNote):
    text = "skipped repeats of the header"


class DittoMarks(_FixedNote):
    text = "read cells that hold a lone quote as that sign, and not as the cell above"


class SkippedComments(_FixedNote):
    text = "skipped comments and rules between the rows"


@dataclass(frozen=True)
class EmptyRows(Note):
    """Lines such as `,,,`, which `predict` keeps and `fit` skips."""

    kept: bool

    def words(self, spell: Spelling) -> str:
        return f"{'kept' if self.kept else 'skipped'} rows in which every cell is empty"


@dataclass(frozen=True)
class ChoseSheet(Note):
    """The sheet that was read, of a workbook with several."""

    name: str
    among: Sequence[str]

    def words(self, spell: Spelling) -> str:
        return f"read the sheet {self.name!r} of {listed(self.among)}; --sheet chooses another"


@dataclass(frozen=True)
class IncompleteRowsLeftOut(Note):
    """Rows of a formula's data were left out, because a formula can't fill a gap."""

    count: int
    total: int
    warns = True

    def words(self, spell: Spelling) -> str:
        return f"left out {self.count:,} of {self.total:,} rows, which have a gap in a column that is used"
