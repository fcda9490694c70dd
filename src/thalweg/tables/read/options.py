"""What the user can say about a file, and what the reader of each format offers."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from thalweg.core.wording import Note
from thalweg.errors import InputError, is_count, require
from thalweg.tables.hints import Hints

if TYPE_CHECKING:
    import polars as pl

    from thalweg.tables.reading import Reading

Pieces = Callable[[int], Iterator[str]]
"""Gives a file's text in whole lines, from the line at this position on."""
MEMORY_PER_CHARACTER = 60  # bytes: a piece is held as text, bytes and columns, and several are on their way
LEAST_PIECE = 1 << 12  # characters. With fewer, the calls for each piece would take all the time
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions(Hints):
    """The hints on cells, and how the file is laid out. What is None is found from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    first_index: int | None = None
    """What a LIBSVM file calls the first column of a matrix."""
    known_column: str | None = None
    """A name that the header has, if there is a header."""
    training_separator: str | None = None
    """For rows that are new to a model, the separator of the file that it learned from."""
    piece: int = 1 << 23
    """About how many characters are read at a time."""

    def __post_init__(self) -> None:
        super().__post_init__()
        separator = SEPARATOR_NAMES.get(self.separator or "", self.separator)
        object.__setattr__(self, "separator", separator)
        single = separator is None or (len(separator.encode()) == 1 and separator not in '"\r\n')
        require(single, "--separator", "one ASCII character, tab or space", separator)
        require(self.first_index in (None, 0, 1), "--first-index", "0 or 1", self.first_index)
        require(self.skip is None or is_count(self.skip, 0), "--skip", "a number of lines", self.skip)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(f"unknown --encoding {self.encoding!r}. Try cp1252, utf-16 or gbk") from None

    def within(self, memory: int) -> "ReadOptions":
        """With pieces so small that the several which are on their way at once fit in `memory`."""
        return replace(self, piece=max(LEAST_PIECE, min(self.piece, memory // MEMORY_PER_CHARACTER)))


class Request(NamedTuple):
    """What is wanted of a file."""

    columns: Sequence[str]
    text: Collection[str] = ()
    """Those of the columns to give as text, even if they hold numbers."""
    keep: Sequence[str] = ()
    """Columns to give also as they were written, under `KEPT` + their name."""
    every_row: bool = False
    """Whether all that can be a row is one, as `,,,` or a total is. Only other lines are then skipped."""
    readings: Mapping[str, "Reading"] = {}
    """Those that a model has. A cell comes as a number only if its reading would give that number."""


def note_once(notes: list[Note], note: Note) -> None:
    """Add the note unless it is there already, as it is when a file is read twice."""
    if note not in notes:
        notes.append(note)


class Reader(Protocol):
    """The parser of one format."""

    names: list[str]
    notes: list[Note]
    """What was skipped."""

    def frames(self, request: Request) -> Iterator["pl.DataFrame"]:
        """The rows a chunk at a time, with the column `ROW`."""
