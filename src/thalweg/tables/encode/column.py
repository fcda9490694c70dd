"""What one or two passes over a table's chunks find out about each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.chunk import Chunk
from thalweg.tables.encode import kinds
from thalweg.tables.encode.features import Category, Number, numeric_feature
from thalweg.tables.encode.inference import Evidence, text_reading, typed_reading
from thalweg.tables.encode.summaries import DistinctValues, LevelCounts, NumberSummary
from thalweg.tables.reading import Reading
from thalweg.tables.sharing import shared

ENTRIES = pl.List(pl.Struct({"index": pl.Int64, "value": pl.Float64}))  # a row of a LIBSVM file
HOUR_ROUNDING = 1e-6  # a whole hour, as a fraction of days, may come out just below itself


class ColumnSummary:
    """One column's summary. The first pass finds its kind; a second is made only where that needs one."""

    def __init__(
        self, name: str, declared_kind: str | None, chosen: bool, evidence: Evidence, na: Sequence[str]
    ) -> None:
        """`declared_kind` is the kind that the user named, and `na` the user's spellings of a gap."""
        self.name, self.declared_kind, self.evidence, self.na = name, declared_kind, evidence, na
        self.wanted = chosen or bool(declared_kind)
        self.may_be_identifier = not self.wanted and (
            kinds.is_identifier_name(name) or kinds.is_counter_name(name)
        )
        """Whether it has an identifier's name, and no fraction so far."""
        self.is_text = self.unusable = self.needs_second_pass = False
        self.reader: Number | None = None
        """How to read it, unless it holds levels."""
        self.counts, self.numbers, self.distinct = LevelCounts(), NumberSummary(), DistinctValues()
        self.indices: np.ndarray | None = None
        """Those that a LIBSVM file's entries have."""
        self.gap_sentinel: float | None = None
        """A value that may stand for a gap."""
        self.candidates, self.exact_weights = Category(name, []), np.zeros(1)
        """Among too many levels, those that may be common; and the weight of the rest, then of each."""

    def first_pass(self, chunk: Chunk) -> None:
        column = cells.with_gaps(chunk.frame[self.name], self.na)
        if column.dtype == ENTRIES:
            seen = column.explode(empty_as_null=False).struct.field("index").unique().to_numpy()
            self.indices = np.union1d(seen, seen if self.indices is None else self.indices)
        elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            self.unusable = True
        elif column.null_count() == len(column):  # says nothing about the column's type
            self.numbers.gaps += len(column)
            self.counts.gaps += len(column)
        elif cells.is_text(column) or self.declared_kind == "category":
            self.is_text = True
            self.counts.add(column, chunk.weight)
        else:
            if self.reader is None or (column.dtype.is_float() and self.reader.reading.decimal is None):
                dtype = pl.Date() if self.declared_kind == "date" else column.dtype
                self._read_by(typed_reading(dtype, self.evidence))
            self._add_numbers(chunk)

    def _read_by(self, reading: Reading) -> None:
        self.reader = numeric_feature(self.name, replace(reading, na=self.na))

    def _add_numbers(self, chunk: Chunk) -> None:
        reader = self.reader
        assert reader is not None
        values = reader.read(chunk)
        if not self.numbers.weight and reader.kind == "number":
            self.gap_sentinel = kinds.find_gap_sentinel(values)
        self.numbers.add(values, chunk.weight)
        if reader.kind == "date":
            self.distinct.add(np.floor(values * 24 + HOUR_ROUNDING))
        elif self.may_be_identifier:
            self.may_be_identifier = np.array_equal(values, np.rint(values), equal_nan=True)
            self.distinct.add(values)

    def infer_kind(self, evidence: Evidence) -> None:
        """Between the passes, find whether a text column holds numbers, dates, truth values or levels."""
        if not self.is_text:
            return
        examples = self.counts.examples()
        # Numbers of invoices with a few such as C1021 among them are identifiers, and not typos.
        keys = (
            self.may_be_identifier and kinds.is_identifier_name(self.name) and kinds.mostly_distinct(examples)
        )
        levels = self.declared_kind == "category" or keys
        self.reader = None
        if not levels and (reading := text_reading(examples, evidence, self.declared_kind)):
            self._read_by(reading)
        if self.reader is not None:
            self.numbers, self.distinct = NumberSummary(), DistinctValues()
        elif self.counts.overflowed:
            self.candidates = self.category(self.counts.table()["value"].to_list())
            self.exact_weights = np.zeros(len(self.candidates.levels) + 1)
        self.needs_second_pass = self.reader is not None or self.counts.overflowed

    def category(self, levels: list[str], gaps: bool = False) -> Category:
        """The column as a category with these levels."""
        return Category(self.name, levels, gaps, reading=Reading("text", na=self.na))

    def second_pass(self, chunk: Chunk) -> None:
        if self.reader is not None:
            self._add_numbers(chunk)
        else:
            self.exact_weights += np.bincount(
                self.candidates.encode(chunk)[0] + 1, chunk.weight, len(self.exact_weights)
            )


@dataclass
class TableSummary:
    """What a pass adds up. It can be pickled, so that it may travel to the rows."""

    columns: list[ColumnSummary]
    threads: int = 1
    rows: int = 0
    weight: float = 0.0
    whole_weights: bool = True

    def first_pass(self, chunk: Chunk) -> "TableSummary":
        self.rows += chunk.frame.height
        self.weight += chunk.frame.height if chunk.weight is None else chunk.weight.sum()
        self.whole_weights &= chunk.weight is None or not (chunk.weight % 1).any()
        shared(lambda column: column.first_pass(chunk), self.columns, chunk.frame.height, self.threads)
        return self

    def second_pass(self, chunk: Chunk) -> "TableSummary":
        unfinished = [column for column in self.columns if column.needs_second_pass]
        shared(lambda column: column.second_pass(chunk), unfinished, chunk.frame.height, self.threads)
        return self
