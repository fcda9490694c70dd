"""What is said about a model's formula."""

from dataclasses import dataclass

from thalweg.core.text import counted
from thalweg.core.wording import Note, Spelling
from thalweg.core.wording.tables import ColumnNote


@dataclass(frozen=True)
class ReadAsWords(ColumnNote):
    """A column in `text()`."""

    count: int
    kind = "text"

    def details(self) -> str:
        return counted(self.count, "word")


class AbsorbsTerm(ColumnNote):
    """The `note` on a fixed effect's column, where a `term` before the `|` is that same category."""

    warns = True

    def __init__(self, note: ColumnNote, term: str) -> None:
        self.note, self.term, self.kind, self.advice = note, term, note.kind, note.advice

    def details(self) -> str:
        absorbed = f"the term {self.term!r} is left out, since it is a fixed effect too"
        return "; ".join(filter(None, [self.note.details(), absorbed]))


@dataclass(frozen=True)
class ScaleOfPredictions(Note):
    """The left side of the formula is an expression, and that is what is predicted."""

    response: str

    def words(self, spell: Spelling) -> str:
        return f"the predictions are of {self.response}, as on the left of the formula"
