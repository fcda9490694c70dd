"""A column's reading: what its cells mean. It is decided from the training data, and saved with the model.

`Reading.read` is a function of each cell alone. What the training data left open is None, and a cell whose
meaning depends on it is refused with the hint that settles it. `encode.inference` makes readings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.tables import cells, clocks, dates, marks
from thalweg.tables.chunk import Chunk
from thalweg.tables.hints import Hints, how_to_say
from thalweg.tables.names import Names

_FIELDS = {
    "number": ("decimal", "thousands", "unit", "bare"),
    "time": ("unit", "clock", "bare"),
    "date": ("order", "first_year"),
    "boolean": (),
    "text": (),
}
_MISFITS = {
    "number": "is not a number",
    "boolean": "is neither true nor false",
    "time": "is not a time",
    "date": "is not a date",
}
_DOUBTS = {
    "decimal": "could have a decimal mark or a mark for thousands. Name the decimal mark",
    "dates": "could have its day, month and year in more than one order. Say which",
    "first_year": "could be in more than one century. Name the earliest year that two digits stand for, as",
    "clock": "could be on another scale than the column's other times. Say what a time like 12:30 is",
    "bare_numbers": "lacks the column's unit. Say whether it is in that unit or a plain number (among times, "
    "seconds)",
}


class Parsed(NamedTuple):
    """Some cells as floats, null where they don't fit; and by hint, those that it would have to settle."""

    values: pl.Series
    doubts: Mapping[str, pl.Series] = {}

    def ask(self, chunk: Chunk, column: str, rows: np.ndarray | slice) -> pl.Series:
        """The values, unless one of the chunk's `rows`, which are positions among them, is in doubt."""
        for hint, doubtful in self.doubts.items():
            if doubtful.any():
                _ask(chunk, column, doubtful.fill_null(False).to_numpy()[rows], hint)
        return self.values


@dataclass(frozen=True)
class Reading:
    """How one column is read. docs/model-format.md describes each field."""

    type: str = "number"
    """`number`, `boolean`, `time`, `date` or `text`."""
    decimal: str | None = "."
    thousands: str | None = None
    unit: str | None = ""
    """None where it was not recorded, so that the numbers may be seconds."""
    bare: str | None = None
    clock: str | None = None
    order: str | None = None
    first_year: int | None = None
    na: Sequence[str] = ()

    @property
    def mark(self) -> str:
        """The decimal mark that its numbers are taken to have, whether or not the training data had one."""
        return self.decimal or marks.OTHER[self.thousands or ","]

    def read(self, chunk: Chunk, column: str, *, has_categories: bool = True) -> np.ndarray:
        """The column as floats, NaN for a gap. A cell that doesn't fit is an error.

        The error suggests `--categorical` only if the caller `has_categories`.
        """
        remedy = "name it as a gap with --na"
        remedy += ", or fit the column as a category with --categorical" if has_categories else ""
        given = cells.with_gaps(chunk.frame[column], self.na, self.mark if self.thousands else self.decimal)
        plain = self.type == "number" and not self.unit and given.dtype.is_numeric()
        numbers = (
            given.cast(pl.Float64).to_numpy() if plain else self._interpret(given, chunk, column, remedy)
        )
        chunk.refuse(column, np.isinf(numbers), "is infinite", "name it as a gap with --na")
        return numbers

    def takes_as_stored(self, column: pl.Series) -> bool:
        """Whether `read` gives each finite number of this column as it is."""
        return self.type == "number" and not (self.unit or self.na) and column.dtype.is_numeric()

    def _interpret(self, given: pl.Series, chunk: Chunk, column: str, remedy: str) -> np.ndarray:
        rows: np.ndarray | slice
        if cells.is_text(given) or (self.type == "date" and given.dtype.is_numeric()):  # as 20240304
            text, rows = cells.distinct(given)
            given = cells.filled(text)
            parsed = self.parse(given)
        else:
            parsed, rows = self._typed(given), slice(None)
        values = parsed.ask(chunk, column, rows)
        if values.null_count() > given.null_count():
            misfits = values.is_null() & given.is_not_null()
            complaint = _MISFITS[self.type] + (f" in the order {self.order}" if self.order else "")
            complaint += f" in the unit {self.unit!r}" if self.type == "number" and self.unit else ""
            chunk.refuse(column, misfits.to_numpy()[rows], complaint, remedy)
        return values.to_numpy()[rows]

    def parse(self, text: pl.Series) -> Parsed:
        """What `cells.filled` text means."""
        if self.type == "boolean":
            return Parsed(cells.to_truths(text))
        if self.type == "date":
            days, order_unknown, century_unknown = dates.parse(text, self.order, self.first_year)
            return Parsed(days, {"dates": order_unknown, "first_year": century_unknown})
        return self._times(text) if self.type == "time" else self._numbers(text)

    def with_hints(self, hints: Hints, na: Sequence[str] = ()) -> "Reading":
        """This reading for a file of which the user has said more, and which spells a gap as `na` too."""
        changes: dict[str, Any] = {"na": list(dict.fromkeys([*self.na, *na]))}
        if self.type == "number" and hints.decimal:
            changes |= {"decimal": hints.decimal, "thousands": marks.OTHER[hints.decimal]}
        if self.type == "date":
            changes |= {"order": hints.dates or self.order, "first_year": hints.first_year or self.first_year}
        if self.type == "time" and hints.clock:
            changes |= {"clock": hints.clock, "unit": self.unit or clocks.FIRST_PART[hints.clock]}
        if self.unit or self.type == "time":
            changes["bare"] = hints.bare_numbers or self.bare
        return replace(self, **changes)

    def to_json(self) -> dict[str, Any]:
        """The fields that its type has."""
        return {name: getattr(self, name) for name in ("type", *_FIELDS[self.type])} | {"na": list(self.na)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Reading":
        """The reading that `to_json` gave. A field that is missing is a `KeyError`."""
        return cls(**{name: saved[name] for name in ("type", *_FIELDS[saved["type"]], "na")})

    def in_file(self, shown: str | None, suggested: str | None) -> "Reading":
        """This reading, less the marks that a new file puts in doubt.

        If its cells have `shown` the other decimal mark, neither mark is known. If only its separator has
        `suggested` that one, a 1,234 can no longer be trusted to have a mark for thousands.
        """
        if self.type != "number" or (shown or suggested) in (None, self.mark):
            return self
        return replace(self, decimal=None if shown else self.decimal, thousands=None)

    def refuse_unknown_marks(self, chunk: Chunk, column: str) -> None:
        """Ask for the decimal mark at the first cell whose meaning this reading leaves open."""
        if cells.is_text(given := cells.with_gaps(chunk.frame[column], self.na)):
            text, rows = cells.distinct(given)
            Parsed(text, self._unknown_marks(cells.filled(text))).ask(chunk, column, rows)

    def _unknown_marks(self, text: pl.Series) -> dict[str, pl.Series]:
        unknown = "".join(set(marks.OTHER) - {self.decimal, self.thousands})
        return (
            {"decimal": marks.has_two_meanings(text) & text.str.contains(f"[{unknown}]")} if unknown else {}
        )

    def _numbers(self, text: pl.Series) -> Parsed:
        stored = cells.stored_numbers(text)
        values = marks.to_numbers(text, self.mark, self.unit or "")
        doubts = self._unknown_marks(text)
        if self.unit:
            bare = ~text.str.contains(self.unit, literal=True)
            converted, doubtful = self._bare(values, written=True)
            values = converted.zip_with(bare, values / 100 if self.unit == "%" else values)
            stored, doubtful_stored = self._bare(stored, written=False)
            doubts["bare_numbers"] = (doubtful & bare) | doubtful_stored
        return Parsed(values.fill_null(stored), doubts)

    def _bare(self, numbers: pl.Series, written: bool) -> tuple[pl.Series, pl.Series]:
        """Numbers without the column's unit on its scale, and those of which that is unknown."""
        percent = self.unit == "%"
        if self.bare == "unit":
            numbers = numbers / 100 if percent else numbers
        elif self.bare == "plain" and self.type == "time":
            numbers = numbers / clocks.SECONDS_IN[self.unit or "minutes"]
        elif self.bare == "plain" and not percent:
            numbers = numbers / marks.SCALES.get((self.unit or "").lower(), 1)
        # A spreadsheet stores 40% as 0.4.
        sure = np.inf if self.bare else 1 if percent and not written else 0
        return numbers, (numbers.abs() > sure).fill_null(False) & numbers.is_not_nan()

    def _times(self, text: pl.Series) -> Parsed:
        values, hours = clocks.parse(text)
        bare, doubtful = self._bare(marks.to_numbers(text).fill_null(cells.stored_numbers(text)), True)
        doubts = {"bare_numbers": doubtful}
        if not self.unit:
            doubts["clock"] = hours
        else:
            if self.clock is None:
                doubts["clock"] = ~hours & values.is_not_null()
            per_unit, first_part = clocks.SECONDS_IN[self.unit], clocks.FIRST_PART[self.clock or "h:mm"]
            short = values * (clocks.SECONDS_IN[first_part] / per_unit)
            values = (values * (3600 / per_unit)).zip_with(hours, short)
        return Parsed(values.fill_null(bare), doubts)

    def _typed(self, column: pl.Series) -> Parsed:
        """A column that is no text. It is taken as it is stored, if its type is the reading's."""
        own = type_of(column)
        if own == "date" == self.type:
            return Parsed(dates.days_of(column))
        if own == "time" and (self.type == "time" or self.unit is None):
            seconds = column.cast(pl.Duration("ns")) if column.dtype == pl.Time else column
            values = seconds.dt.total_seconds(fractional=True) / clocks.SECONDS_IN[self.unit or "seconds"]
            return Parsed(values, {"clock": column.is_not_null()} if self.unit == "" else {})
        if own not in ("number", "boolean") or self.type == "date":
            return Parsed(pl.Series(dtype=pl.Float64).extend_constant(None, len(column)))
        values = column.cast(pl.Float64)
        if own == "boolean" and self.type != "time" and not self.unit:
            return Parsed(values)
        if self.type == "boolean":
            return Parsed(values.set(~values.is_in([0.0, 1.0, np.nan]).fill_null(True), None))
        values, doubtful = self._bare(values, written=False)
        return Parsed(values, {"bare_numbers": doubtful})


def _ask(chunk: Chunk, column: str, doubtful: np.ndarray, hint: str) -> None:
    chunk.refuse(column, doubtful, f"{_DOUBTS[hint]} with {how_to_say(hint, in_python=not chunk.origin)}")


def type_of(column: pl.Series) -> str:
    """The type of reading that a column has by the way it is stored."""
    return type_of_dtype(column.dtype)


def type_of_dtype(dtype: pl.DataType) -> str:
    """The type of reading of values that are stored as `dtype`."""
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Time, pl.Duration):
        return "time"
    return "boolean" if dtype == pl.Boolean else "text"


def refuse_other_marks(chunk: Chunk, readings: Mapping[str, Reading]) -> None:
    """Refuse a number like 1,234 among rows that are written with another decimal mark than was learned."""
    numbers = (chunk.frame.get_column(name) for name, reading in readings.items() if reading.type == "number")
    texts = [column.cast(pl.String) for column in numbers if cells.is_text(column)]
    doubtful = next((text for text in texts if marks.has_two_meanings(text).any()), None)
    if doubtful is not None and any(
        marks.proves(text, marks.OTHER[readings[text.name].mark]).any() for text in texts
    ):
        _ask(chunk, doubtful.name, marks.has_two_meanings(doubtful).to_numpy(), "decimal")


def saved_reading(saved: Mapping[str, Any], column: str) -> Reading:
    """That of a target, weight, offset or exposure in a model's `reading`; or else one for plain numbers."""
    known = saved.get("columns", {})
    return Reading.from_json(known[column]) if column in known else Reading(unit=None)


def saved_with_hints(saved: Mapping[str, Any], columns: Sequence[str], hints: Hints) -> dict[str, Any]:
    """A model's `reading` with the hints applied to these `columns`."""
    na = Names(columns).assign(hints.na)
    hinted = {name: saved_reading(saved, name).with_hints(hints, na.get(name, ())) for name in columns}
    return {**saved, "columns": saved.get("columns", {}) | {name: hinted[name].to_json() for name in columns}}
