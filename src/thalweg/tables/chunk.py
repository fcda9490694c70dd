"""A run of a table's rows that knows where it came from."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.core.wording.tables import MAX_NAME_LENGTH
from thalweg.errors import InputError
from thalweg.tables.cells import as_written

# Names that no column of a file can have, because names are stripped of such characters.
ROW = "\x1frow"
"""Each row's number in its file, as a spreadsheet counts them."""
KEPT = "\x1fkept "
"""Before a name: that column's cells exactly as they were written."""


class Chunk(NamedTuple):
    """Some rows of a table, with their weights once those are known."""

    frame: pl.DataFrame
    origin: str = ""
    """The file's name. Rows of a frame have none, and count from 0."""
    weight: np.ndarray | None = None

    def where(self, chosen: np.ndarray) -> "Chunk":
        """The rows that the boolean mask `chosen` picks."""
        if chosen.all():
            return self
        weight = None if self.weight is None else self.weight[chosen]
        return Chunk(self.frame.filter(chosen), self.origin, weight)

    def refuse(self, column: str, bad: np.ndarray, complaint: str, option: str = "") -> None:
        """Raise for the first `bad` cell of a column. `option` is a remedy that only a file has."""
        if np.count_nonzero(bad):
            position = int(bad.argmax())
            row = self.frame[ROW][position] if ROW in self.frame else position
            value = as_written(self.frame[column])[position]
            place = f"{self.origin}, row {row}" if self.origin else f"row {row}"
            remedy = f". Correct it, or {option}" if option and self.origin else ""
            raise InputError(f"{place}, column {column!r}: {_quoted(value)} {complaint}{remedy}")


def _quoted(cell: object) -> str:
    if cell is None:
        return "a gap"
    return repr(cell[:MAX_NAME_LENGTH]) if isinstance(cell, str) else str(cell)


Chunks = Iterable[Chunk]
