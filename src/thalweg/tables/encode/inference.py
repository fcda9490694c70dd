"""Decide a column's `Reading` from its different values in the training data, never from their order."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from thalweg.errors import InputError
from thalweg.tables import cells, clocks, dates, marks
from thalweg.tables.chunk import Chunks
from thalweg.tables.encode.summaries import LevelCounts
from thalweg.tables.hints import Hints
from thalweg.tables.reading import Reading, type_of_dtype

MAX_CODES = 30  # up to this many different values, numbers may be codes among which a word belongs
MIN_COUNTED = 5  # fewer codes may follow one another by chance
MAX_TYPO_SHARE = 0.25  # more times than this among numbers are no typos, as with 59.70 and 1:02.40
ROWS_PER_CODE = 50  # among a few codes, a word that fills one row in so many is one of them
MIN_KEYS, VALUES_PER_KEY = 10, 10  # values like tickets or hashes are no typos once they are this common
_KEY = r"^\pL.*\d|\d.*\pL.*\d.*\pL"
_BAND = r"^[<>≤≥] ?\d|\d ?\+|more$"
_MISTYPED = r"\d|^[OolI]$"


@dataclass(frozen=True)
class Evidence:
    """What is known beside a column's own cells."""

    hints: Hints = field(default_factory=Hints)
    shown: frozenset[str] = frozenset()
    """The decimal marks that the table's columns show. Two settle nothing."""
    usual: str | None = "."
    """The decimal mark where nothing shows one. A file with semicolons has no usual one."""
    na_among_numbers: bool = False
    files_differ: bool = False
    """Whether its files show different marks, so that one cell says nothing about another."""

    @property
    def decimal(self) -> str | None:
        """The table's decimal mark, if it has one."""
        return self.hints.decimal or (min(self.shown) if len(self.shown) == 1 else None)


def typed_reading(dtype: pl.DataType, evidence: Evidence) -> Reading:
    """The reading of a column that arrives as numbers, truth values, times or dates."""
    kind = type_of_dtype(dtype)
    if kind == "time":
        reading = (
            Reading(kind, unit="hours", clock="h:mm") if dtype == pl.Time else Reading(kind, unit="seconds")
        )
    elif kind == "number":
        # Whole numbers have no decimal mark of their own, so a later 1,234 can't be taken for a fraction.
        decimal = None if dtype.is_integer() else evidence.decimal or evidence.usual
        reading = Reading(kind, decimal, marks.OTHER.get(evidence.decimal or ""))
    else:
        reading = Reading(kind)
    return reading.with_hints(evidence.hints)


def text_reading(counts: pl.DataFrame, evidence: Evidence, declared: str | None = None) -> Reading | None:
    """The reading of a column of text with these `LevelCounts`, or None where it holds levels.

    A few words among numbers don't make levels: reading the column then refuses them as typos.
    `declared` is `number` or `date`, if the user has said so.
    """
    if not (declared or counts["value"].str.contains(r"(?i)\d|true|false").any()):
        return None
    counts = counts.with_columns(value=cells.filled(counts["value"])).drop_nulls()
    text, weight, hints = counts["value"], counts["weight"].to_numpy(), evidence.hints
    if declared == "date":
        return _date_reading(dates.WrittenDates(text), hints)
    if len(text) and text.str.to_lowercase().is_in(list(cells.TRUTHS)).all():
        return Reading("boolean")
    codes = cells.are_codes(text) and not _count_up(text, weight)
    if not declared and (codes or not text.str.contains(r"\d").any()):
        return None
    number = _number_reading(text, evidence)
    readable = marks.to_numbers(cells.as_written(text), number.mark, number.unit or "").is_not_null()
    if readable.all():
        return number
    share_of_times = clocks.is_time(text).sum() / len(text)
    numbers = _rest_are_typos(text, weight, readable | marks.are_scaled(text))
    if numbers and share_of_times <= MAX_TYPO_SHARE:
        return number
    if numbers or share_of_times > 0.5:
        unit, clock = clocks.settle(text, hints.clock)
        return Reading("time", unit=unit, clock=clock, bare=hints.bare_numbers)
    if declared:
        return number
    if 2 * dates.look_like_dates(text).sum() > len(text):
        written = dates.WrittenDates(text)
        if _rest_are_typos(text, weight, written.readable()):
            return _date_reading(written, hints)
    return None


def number_reading(chunks: Chunks, column: str, evidence: Evidence) -> Reading:
    """The reading of a column that must hold numbers, such as a weight."""
    counts, dtype = LevelCounts(), pl.DataType()
    for chunk in chunks:
        if cells.is_text(values := chunk.frame[column]):
            counts.add(values, None)
        dtype = values.dtype
    if counts.examples().is_empty():
        return typed_reading(dtype if dtype in (pl.Time, pl.Duration) else pl.Float64(), evidence)
    return text_reading(counts.examples(), evidence, "number") or Reading()


def time_reading(chunks: Chunks, column: str, evidence: Evidence) -> Reading:
    """The reading of a column that puts the rows in order, and so holds dates or numbers."""
    counts, reading = LevelCounts(), Reading()
    for chunk in chunks:
        if cells.is_text(values := chunk.frame[column]):
            counts.add(values, None)
        elif values.null_count() < len(values):
            reading = typed_reading(values.dtype, evidence)
    if counts.examples().is_empty():
        return reading
    if (found := text_reading(counts.examples(), evidence)) is None:
        raise InputError(
            f"{column!r} can't put the rows in order of time: it holds neither dates nor numbers"
        )
    return found


def _number_reading(text: pl.Series, evidence: Evidence) -> Reading:
    hints = evidence.hints
    decimal: str | None
    if hints.decimal:
        decimal = marks.proven_mark(text) or hints.decimal
    elif evidence.files_differ:
        decimal = None
    else:
        decimal = marks.settle_mark(text, evidence.decimal, None if evidence.shown else evidence.usual)
    known = decimal and (evidence.decimal or marks.proven_mark(text))
    reading = Reading("number", decimal, marks.OTHER[decimal or "."] if known else None, marks.unit_of(text))
    if not reading.unit:
        return reading
    # 3 is 3 kg where the training data always named that unit, but 850 beside 1.2 kg may be grams.
    always = text.str.contains(reading.unit, literal=True).all() and reading.unit.lower() not in marks.SCALES
    harmless = always or pl.Series([reading.unit]).str.contains(f"^(?:{marks.CURRENCY})$")[0]
    return replace(reading, bare=hints.bare_numbers or ("unit" if harmless else None))


def _count_up(digits: pl.Series, weight: np.ndarray) -> bool:
    """Whether they nearly fill their range and hardly repeat, as the weeks 01 to 52 do."""
    numbers = cells.as_written(digits).cast(pl.Float64, strict=False).to_numpy()
    return bool(len(numbers) >= MIN_COUNTED and max(np.ptp(numbers), weight.sum()) < 2 * len(numbers))


def _date_reading(written: dates.WrittenDates, hints: Hints) -> Reading:
    order = hints.dates or written.order()
    return Reading("date", order=order, first_year=hints.first_year or written.first_year(order))


def _rest_are_typos(text: pl.Series, weight: np.ndarray, readable: pl.Series) -> bool:
    """Whether the values that are not `readable` look like mistakes among those that are."""
    words = text.filter(~readable)
    if words.is_empty():
        return True
    if len(text) <= MAX_CODES:
        # Among a few codes, a band such as 3+ is one too. So is a common word, unless it is like 1O.
        recurs = weight[~readable.to_numpy()] >= max(2 * min(1, weight.min()), weight.sum() / ROWS_PER_CODE)
        like_number = words.str.contains(r"^[-+.,\dOolI]+$") & ~words.str.contains(r"^\d+-\d+$")
        if (words.str.contains(_BAND).to_numpy() | (recurs & ~like_number.to_numpy())).all():
            return False
    if words.str.contains(_KEY).sum() >= max(MIN_KEYS, len(text) / VALUES_PER_KEY):
        return False
    if 2 * len(words) < len(text):
        return True
    return bool(2 * weight[readable.to_numpy()].sum() >= weight.sum() and words.str.contains(_MISTYPED).all())
