"""What stands below a table and is no part of it: notes, rules, and rows of totals or averages."""

import re
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from thalweg.tables import cells, marks
from thalweg.tables.chunk import KEPT, ROW
from thalweg.tables.read.records import JUDGED_RULE_LENGTH, RULE, is_empty_row, records_of

MAX_FOOTER_LINES = 20  # more lines than this that are no rows are a fault in the table
MIN_SUMMANDS = 5  # without a label, a sum of fewer numbers could be there by chance
ROUNDING = 1e-3  # relatively, by which a labelled total may differ from the sum of rounded numbers
UNLABELLED_ROUNDING = 1e-6  # the same without a label, where only the sums show that a row is a total
LONGEST_LABEL = 100  # characters of a cell that are searched for a label
MAX_DECIMALS = 6  # numbers with more were not rounded for show
_NOTE = re.compile(r"#|\*|```|\x1a|\(\d+ rows?\b|(sources?|notes?|quelle|fuente)\b", re.I)
_TOTAL = r"(?i)^\s*((grand )?totals?|sum|summe|gesamt|合计|总计):?\s*$"
_AVERAGE = (
    r"(?i)^\s*((overall |grand )?(means?|averages?|avg\.?|median)|mittelwert|durchschnitt|平均值?):?\s*$"
)
_SUMMARY = (
    rf"{_TOTAL}|{_AVERAGE.removeprefix('(?i)')}|^\s*(.*\b(sub-?)?total|(sub-?)?total\b.*|zwischensumme|小计|"
    r"m(in|ax)(imum)?|sd|std|count):?\s*$"
)
"""The labels of rows that may stand beside a total without being part of its sums."""


def is_note(text: str) -> bool:
    """Whether it begins as a note under a table does."""
    return bool(_NOTE.match(text))


def without_footer(text: str, separator: str, width: int, every_row: bool) -> tuple[str, list[str]]:
    """The end of a file without the lines that can't be data, and those of them that say something.

    With `every_row`, a line that has a cell for each column is data, however empty they are.
    """
    cut: list[str] = []
    end = len(text)
    while end and width > 1 and len(cut) < MAX_FOOTER_LINES:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end].strip("\n")
        if line.count('"') % 2 or (every_row and is_empty_row(line, separator)):  # it may close a quoted cell
            break
        row = next((record.cells for record in records_of([line], separator)), [])
        words = [cell for cell in row if cell]
        if words and not RULE.fullmatch(line[:JUDGED_RULE_LENGTH]):
            alone = len(row) != width if separator == " " else len(words) == 1
            sentence = len(row) == 1 and line.count(" ") > 1
            if (every_row and len(row) == width) or not (alone and (sentence or is_note(words[0]))):
                break
            cut.append(line)
        end = start
    return text[:end].removesuffix("```\n"), cut[::-1]


class Sums:
    """The running sums of a file's columns, to tell whether it ends in their total or their average."""

    def __init__(self, decimal: str) -> None:
        self._decimal, self._rows = decimal, 0
        self._sums: dict[str, Any] = Counter()
        self._counts: Counter[str] = Counter()

    def add(self, frame: pl.DataFrame) -> None:
        """Count rows that are not the last."""
        self._rows += frame.height
        for column in frame:
            if column.dtype in (pl.Float64, pl.Int64):
                self._sums[column.name] += column.sum()
                self._counts[column.name] += column.count()

    def summary_rows(self, frame: pl.DataFrame) -> tuple[np.ndarray, str]:
        """The positions of the summaries in the last `frame`, and whether `sums` or `averages` show them up.

        A total or an average that leaves rows out proves that they are no data: a company called Total is
        part of the sums.
        """
        last = frame.height - 1
        if self._is_total(frame):
            return np.array([last]), "sums"
        words = (cell[:LONGEST_LABEL] for cell in frame.row(last) if isinstance(cell, str))
        if any(re.match(_SUMMARY, word) for word in words):
            labelled = _labelled(frame, _SUMMARY)
            at_end = np.logical_and.accumulate(labelled[::-1])[::-1]
            for left_out in (at_end, labelled):
                for total in np.flatnonzero(at_end & _labelled(frame, _TOTAL))[-MAX_FOOTER_LINES:]:
                    if self._is_total(pl.concat([frame.filter(~left_out), frame[int(total)]])):
                        return np.flatnonzero(left_out), "sums"
            # An average hardly changes with one more row, so it shows up only the summaries at the end.
            for average in np.flatnonzero(at_end)[-MAX_FOOTER_LINES:]:
                if self._is_average(pl.concat([frame.filter(~at_end), frame[int(average)]])):
                    return np.flatnonzero(at_end), "averages"
        return np.empty(0, int), ""

    def _is_total(self, frame: pl.DataFrame) -> bool:
        """Whether the last row holds two sums, or one beside a gap or a label."""
        last = frame.row(-1, named=True)
        labels = [name for name, cell in last.items() if isinstance(cell, str) and re.match(_TOTAL, cell)]
        # A label that other rows have too may be a level, which a few rows' sum doesn't disprove.
        few = self._rows + frame.height <= MIN_SUMMANDS
        labelled = any(not (few and last[name] in frame[name][:-1]) for name in labels)
        last = {name: cell for name, cell in last.items() if not name.startswith((ROW, KEPT))}
        gappy = any(cell in (None, "") for cell in last.values())
        found = 0
        for name, cell in last.items():
            written = isinstance(cell, str) and (labelled or gappy) and re.search(r"\d", cell)
            if cell and (type(cell) in (float, int) or written):
                found += self._is_sum(frame[name], labelled)
        return found >= (1 if labelled or gappy else 2)

    def _is_sum(self, column: pl.Series, labelled: bool) -> bool:
        partial = self._rows > 0 and column.dtype == pl.String  # earlier text was not added up
        values = self._numbers(column)
        above, last = np.nan_to_num(values[:-1]), values[-1]
        summands = self._rows + int(np.count_nonzero(above))
        if summands < (2 if labelled else MIN_SUMMANDS):
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            total = above.sum() + self._sums[column.name]
            if partial:
                return labelled and bool(last >= total > above.max(initial=0))
            allowed = (ROUNDING if labelled else UNLABELLED_ROUNDING) * abs(last)
            if labelled and summands >= MIN_SUMMANDS and abs(last) > 2 * abs(above).max(initial=0):
                allowed = max(allowed, _rounding_of_sum(above, summands))
            return bool(abs(last - total) <= allowed)

    def _is_average(self, frame: pl.DataFrame) -> bool:
        """Whether the last row has a label that no other has, and most of its numbers are averages.

        A total may hold them too, as a pivot table's does. But it may be a company, so it needs two.
        """
        last = frame.row(-1, named=True)
        words = {name: cell[:LONGEST_LABEL] for name, cell in last.items() if isinstance(cell, str)}
        labels = [cell for name, cell in words.items() if last[name] not in frame[name][:-1]]
        says_so = any(re.match(_AVERAGE, label) for label in labels)
        if not (says_so or any(re.match(_TOTAL, label) for label in labels)):
            return False
        columns = [column for column in frame if not column.name.startswith((ROW, KEPT))]
        found = [self._ends_in_average(column, says_so) for column in columns if _may_be_numbers(column)]
        return found.count(True) > max(found.count(False), 0 if says_so else 1)

    def _ends_in_average(self, column: pl.Series, says_so: bool) -> bool | None:
        """Whether its last number is the mean or the median of the rest, as rounded. None if it has none."""
        values, earlier = self._numbers(column), self._counts[column.name]
        above, last = values[:-1][np.isfinite(values[:-1])], values[-1]
        count = earlier + len(above)
        if not np.isfinite(last) or count < (2 if says_so else MIN_SUMMANDS):
            return None
        if self._rows and column.dtype == pl.String:  # earlier text was not added up
            return bool(says_so and above.min(initial=np.inf) <= last <= above.max(initial=-np.inf))
        with np.errstate(over="ignore", invalid="ignore"):
            averages = [(above.sum() + self._sums[column.name]) / count]
            averages += [np.median(above)] if says_so and not earlier else []
            allowed = _last_place(values[-1:]) / 2 + says_so * _rounding_of_sum(above, count) / count
            return any(abs(last - average) <= allowed for average in averages)

    def _numbers(self, column: pl.Series) -> np.ndarray:
        if column.dtype == pl.String:
            text = cells.filled(cells.as_written(column))
            column = marks.to_numbers(text, self._decimal, marks.unit_of(text.drop_nulls()))
        return column.cast(pl.Float64).to_numpy()


def _may_be_numbers(column: pl.Series) -> bool:
    return column.dtype == pl.String or column.dtype.is_numeric()


def _rounding_of_sum(values: np.ndarray, count: int) -> float:
    """About three standard deviations of the error in a sum of `count` numbers that are rounded as these."""
    return float(count**0.5 * _last_place(values))


def _last_place(values: np.ndarray) -> float:
    """What the numbers were rounded to, such as 0.01."""
    places = (places for places in range(MAX_DECIMALS) if np.allclose(values.round(places), values, 1e-12, 0))
    return 10.0 ** -next(places, MAX_DECIMALS)


def _labelled(frame: pl.DataFrame, pattern: str) -> np.ndarray:
    """Which rows have a cell of this pattern."""
    found = np.zeros(frame.height, bool)
    for column in frame:
        if column.dtype == pl.String:
            found |= column.str.contains(pattern).fill_null(False).to_numpy()
    return found
