"""Quotes that enclose nothing. Taken for the start of a cell, one would swallow the rows below it."""

import csv
import string
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.core.wording.tables import MAX_NAME_LENGTH
from thalweg.errors import InputError
from thalweg.tables.cells import GAPS_AMONG_NUMBERS
from thalweg.tables.read.records import is_figure

JUDGED_LINES = 20  # of those that a quote would enclose: enough to tell rows from prose
MIN_FIGURES = 2  # in their columns' places; a line of prose may begin with one number by chance
QUOTE, NEWLINE = ord('"'), ord("\n")


def has_regular_quotes(text: str, separator: str) -> bool:
    """Whether each quote begins a cell, ends one, or is doubled inside one."""
    characters = _characters(text)
    quotes = np.flatnonzero(characters == QUOTE)
    outside = _among(f'{separator}\n"')
    before, after = characters[quotes[::2] - 1], characters[quotes[1::2] + 1]
    return len(quotes) % 2 == 0 and bool(outside.take(before).all() and outside.take(after).all())


def _characters(text: str) -> np.ndarray:
    """Its bytes, between two line ends."""
    return np.frombuffer(f"\n{text}\n".encode(), np.uint8)


def _among(characters: str) -> np.ndarray:
    """For each byte, whether it is one of these."""
    return np.bincount(list(characters.encode()), minlength=256) > 0


class StrayQuote(NamedTuple):
    """A quote that is left open over whole rows: its line, and how many of its piece's rows are above it."""

    line: str
    rows_above: int

    def refusal(self, origin: str, first_row: int) -> InputError:
        """The error, where the piece begins at this row of the file."""
        return InputError(
            f"{origin}, row {first_row + self.rows_above}: a quote is opened in "
            f"{self.line[:MAX_NAME_LENGTH]!r} that would join the rows below into one cell. Remove it, or if "
            "they are one cell, save the table as Parquet or as a workbook"
        )


class StrayQuotes:
    """Tells such quotes from those of a cell with line breaks, by whether its lines are whole rows."""

    def __init__(self, separator: str, width: int, numeric: Sequence[int]) -> None:
        """`numeric` are the positions of the columns that hold figures."""
        self._separator, self._width, self._numeric = separator, width, numeric
        self._opens = rf'(?:^|\x{ord(separator):02x}) *"(?:[^"]|"")*$'
        self.found_ditto = False

    def mended(self, text: str) -> tuple[str, StrayQuote | None]:
        """A piece with its ditto marks quoted, and the first other quote that is open over whole rows."""
        if self._width == 1 or '"' not in text:
            return text, None
        unpaired, suspects = self._unpaired(text)
        if not suspects.any():
            return text, None
        lines, closed, inside_cells = text.split("\n"), -1, 0
        openers = pl.Series([lines[at] for at in unpaired]).str.contains(self._opens).to_list()
        ends = [*unpaired[1:], len(lines) - 1]
        for at, end, opens, suspect in zip(unpaired, ends, openers, suspects.tolist(), strict=True):
            if at == closed or not opens:
                continue
            enclosed = lines[at + 1 : min(end, at + JUDGED_LINES) + 1] if suspect else []
            if suspect and self._is_ditto(lines[at], enclosed):
                lines[at], self.found_ditto = lines[at].replace('"', '"' * 4), True
            elif suspect and self._swallows_rows(lines[at], enclosed):
                return text, StrayQuote(lines[at], at - inside_cells)
            else:
                closed, inside_cells = end, inside_cells + end - at
        return "\n".join(lines), None

    def _unpaired(self, text: str) -> tuple[list[int], np.ndarray]:
        """The positions of the lines with an odd number of quotes, and which of them are suspects.

        A suspect is worth judging in Python. It has a row's width, and either a quote that stands alone,
        or below it a row's width and enough digits before the next such line.
        """
        characters = _characters(text)
        edges = np.flatnonzero(characters == NEWLINE)

        def per_line(positions: np.ndarray) -> np.ndarray:
            return np.diff(np.searchsorted(positions, edges))

        quotes = np.flatnonzero(characters == QUOTE)
        unpaired = np.flatnonzero(per_line(quotes) % 2)
        if not len(unpaired):  # most quoted files end here
            return [], np.empty(0, bool)
        widths = 1 + per_line(np.flatnonzero(characters == ord(self._separator)))
        full = widths[unpaired] == self._width
        if not full.any():
            return [], full
        blank = _among(f"{self._separator} \n")
        alone = per_line(quotes[blank.take(characters[quotes - 1]) & blank.take(characters[quotes + 1])]) > 0
        filled = np.flatnonzero(np.diff(edges) > 1)
        below = filled.take(np.searchsorted(filled, unpaired, "right"), mode="clip")
        digits = np.cumsum(per_line(np.flatnonzero(_among(string.digits).take(characters))))
        enclosed_digits = np.diff(digits[unpaired], append=digits[-1])
        over_rows = (widths[below] >= self._width) & (enclosed_digits >= MIN_FIGURES)
        return unpaired.tolist(), full & (alone[unpaired] | over_rows)

    def _is_ditto(self, line: str, enclosed: list[str]) -> bool:
        cells = [cell.strip() for cell in line.split(self._separator)]
        if len(cells) != self._width or '"' not in cells or line.count('"') > 1:
            return False
        return self.found_ditto or self._figures_in_rows(enclosed) is not None

    def _swallows_rows(self, line: str, enclosed: list[str]) -> bool:
        return self._figures(line) is not None and (self._figures_in_rows(enclosed) or 0) >= MIN_FIGURES

    def _figures_in_rows(self, lines: list[str]) -> int | None:
        """How many figures the lines have in their places, if most of them are rows."""
        counts = [self._figures(line) for line in lines if line.strip()]
        rows = [count for count in counts if count is not None]
        return sum(rows) if 2 * len(rows) > len(counts) else None

    def _figures(self, line: str) -> int | None:
        """How many figures a line has in their places; None if it has words there, or another width."""
        if line.count('"') % 2:
            cells = line.split(self._separator)
        else:
            cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))
        if len(cells) != self._width:
            return None
        values = [cells[column].strip() for column in self._numeric]
        filled = [value for value in values if value != '"' and value not in GAPS_AMONG_NUMBERS]
        return len(filled) if all(map(is_figure, filled)) else None
