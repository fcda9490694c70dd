"""Notes as Python shows them, in an estimator's `notes_` and in a warning."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from thalweg.core.wording import Note, Spelling
from thalweg.core.wording.tables import (
    ColumnNote,
    DropCause,
    DroppedRows,
    ReadAsNumber,
    SuspectedGap,
)
from thalweg.errors import DataWarning

MAX_NOTES_IN_WARNING = 8  # a wide table may have gaps in hundreds of columns


class SuspectedGapInFrame(SuspectedGap):
    """The remedy for a frame, whose gaps are its own nulls."""

    def words(self, spell: Spelling) -> str:
        return f"if {self.value:.15g} means a gap, replace it with None or NaN"


class ZeroWeights(DroppedRows):
    """Rows that the caller left out on purpose, as bagging does at every fit."""

    warns = False


@dataclass(frozen=True)
class OnColumn(Note):
    """A column's note, with the column's name."""

    column: str
    note: ColumnNote

    @property
    def warns(self) -> bool:  # type: ignore[override]
        return self.note.warns

    def words(self, spell: Spelling) -> str:
        return f"column {self.column!r}: {self.remark(spell)}"

    def remark(self, spell: Spelling) -> str:
        """The words without the column's name."""
        note = self.note
        if isinstance(note.advice, SuspectedGap) and isinstance(note, ReadAsNumber):
            note = replace(note, advice=SuspectedGapInFrame(note.advice.value))
        filled = isinstance(note, ReadAsNumber) and note.gaps > 0
        return note.words(spell) + " (a gap counts as the mean, and is marked)" * filled


def dropped_rows(counts: Iterable[Counter[DropCause]]) -> list[Note]:
    """The notes on the rows that were dropped from all partitions."""
    return [
        (ZeroWeights if cause is DropCause.ZERO_WEIGHT else DroppedRows)(count, cause)
        for cause, count in sum(counts, Counter[DropCause]()).items()
    ]


def as_warning(notes: Sequence[Note]) -> DataWarning | None:
    """One warning, with a line for each note on data that was left out, filled in or never seen."""
    lines = [str(note) for note in notes if note.warns]
    if len(lines) > MAX_NOTES_IN_WARNING:
        lines[MAX_NOTES_IN_WARNING:] = [f"and {len(lines) - MAX_NOTES_IN_WARNING:,} more notes"]
    return DataWarning("\n".join(lines)) if lines else None
