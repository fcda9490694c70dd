"""Decide what to do with each of a table's columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from thalweg.blocks.partitions import OnePartition, Partitions
from thalweg.core.wording import tables as notes
from thalweg.core.wording.scores import UsableText
from thalweg.core.wording.tables import ColumnNote, LeftOut, LeftOutCause
from thalweg.errors import InputError
from thalweg.tables import dates, marks
from thalweg.tables.chunk import ROW, Chunk
from thalweg.tables.encode import kinds
from thalweg.tables.encode.column import ColumnSummary, TableSummary
from thalweg.tables.encode.features import Date, Feature, Ignored, Number, Sparse
from thalweg.tables.encode.inference import Evidence
from thalweg.tables.encode.summaries import MAX_LEVELS, MAX_NAMED_LEVELS
from thalweg.tables.names import UNNAMED, Names, is_unnamed
from thalweg.tables.sharing import shared

if TYPE_CHECKING:
    from thalweg.formula.model_parser import ModelFormula

IDENTIFIER_SHARE = 0.9  # of the different rows: an identifier has nearly as many values, and a few repeats
MIN_IDENTIFIER_LEVELS = 5  # fewer levels may have one row each by chance
MIN_FILLED_SHARE = 0.1  # an unnamed column of text that is emptier than this holds remarks, and not data
MIN_COMMON_SHARE = 0.01  # of the weight; common levels that cover less would change hardly any prediction
MIN_HASHED_ROWS = 1024  # at a time, so that each call to Polars is worth its cost

# A cycle gets coefficients once each of its levels has been seen about 20 times, or a month in two years.
MIN_DAYS_FOR_WEEKDAY = 20 * 7
MIN_DAYS_FOR_MONTH = 20 * 12
MIN_HOURS_FOR_HOUR = 20 * 24
MIN_MONTHLY_DATES = 3 * 12
TWO_YEARS = 700  # days, with a month to spare
SHORTEST_MONTH = 28

# A LIBSVM file's unused indices keep their place, as in other readers of the format, unless they are most.
MAX_INDICES_PER_USED = 4
SPARE_INDICES = 1000

Choice = tuple[Feature | None, ColumnNote | None]
"""A column's feature, or None to leave it out, and the note that says so."""


@dataclass(frozen=True)
class ColumnOptions:
    """What the user has said about the columns."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    """`number`, `category` or `date`, by column."""
    chosen: Collection[str] = ()
    """Columns to use even if they look like identifiers."""
    evidence: Evidence = field(default_factory=Evidence)
    keep_numbers: bool = False
    """Whether each numeric column has a coefficient, even one that is of no use."""
    keep_constants: bool = False
    """Without an intercept, a column of ones may stand for it."""
    formula: "ModelFormula | None" = None
    threads: int = 1


class Survey:
    """Summarises columns in one or two passes over `chunks`, in which no row has a weight of 0."""

    def __init__(self, chunks: Partitions, names: Sequence[str], options: ColumnOptions) -> None:
        self.chunks, self.options = chunks, options
        evidence = options.evidence
        na = Names(names).assign(evidence.hints.na)
        columns = [
            ColumnSummary(name, options.kinds.get(name), name in options.chosen, evidence, na.get(name, []))
            for name in names
        ]
        every_level = set(options.formula.columns_read_as_text if options.formula else ())
        for column in columns:
            if column.name in every_level:
                column.counts.limit = MAX_NAMED_LEVELS
        # A stream has threads of its own.
        threads = options.threads if isinstance(chunks, OnePartition) else 1
        table = chunks.fold(TableSummary.first_pass, TableSummary(columns, threads))
        if not evidence.shown:
            evidence = replace(evidence, shown=_marks_shown(table.columns))
        shared(lambda column: column.infer_kind(evidence), table.columns, table.rows, threads)
        if any(column.needs_second_pass for column in table.columns):
            table = chunks.fold(TableSummary.second_pass, table)
        self.columns: list[ColumnSummary] = table.columns
        self.rows, self.weight = table.rows, table.weight
        self.weighted_rows = table.weight if table.whole_weights else table.rows
        """The rows, where a whole weight counts as that many."""

    def choose(self, column: ColumnSummary) -> Choice:
        """What becomes of one of `columns`."""
        if column.indices is not None:
            return _sparse(column.name, column.indices)
        if column.unusable:
            return None, LeftOut(LeftOutCause.UNUSABLE)
        if column.reader is not None:
            return self._number(column, column.reader)
        if not column.is_text or (column.counts.table().is_empty() and not column.counts.overflowed):
            return self._empty(column, self.options.keep_numbers)
        return self._commonest_levels(column) if column.counts.overflowed else self._category(column)

    def _empty(self, column: ColumnSummary, keep: bool) -> Choice:
        feature = Ignored(column.name) if keep else None
        if is_unnamed(column.name):  # only a separator too many
            return feature, None
        return feature, LeftOut(LeftOutCause.EMPTY)

    def _number(self, column: ColumnSummary, feature: Number) -> Choice:
        numbers, keep = column.numbers, self.options.keep_numbers and feature.kind != "date"
        feature.fill, feature.gaps = numbers.mean, numbers.gaps > 0
        if not numbers.weight:
            return self._empty(column, keep)
        feature.low, feature.high = numbers.low, numbers.high
        if numbers.low == numbers.high and not (feature.gaps or keep or self.options.keep_constants):
            return None, LeftOut(LeftOutCause.CONSTANT)
        if column.may_be_identifier and feature.kind == "number" and self._is_identifier(column):
            return Ignored(column.name) if keep else None, LeftOut(LeftOutCause.IDENTIFIER)
        cycles: list[str] = []
        if isinstance(feature, Date):
            cycles = feature.cycles = _cycles(column.distinct.values)
            first_year = feature.reading.first_year or dates.century_around(numbers.low, numbers.high)
            feature.reading = replace(feature.reading, first_year=first_year)
        advice = None if column.gap_sentinel is None else notes.SuspectedGap(column.gap_sentinel)
        return feature, notes.ReadAsNumber(
            feature.kind, feature.reading.unit or "", cycles, numbers.gaps, advice
        )

    def _is_identifier(self, column: ColumnSummary) -> bool:
        """Whether a column of whole numbers with an identifier's name is one."""
        count, overflowed, numbers = len(column.distinct.values), column.distinct.overflowed, column.numbers
        if column.name.startswith(UNNAMED + "0") and numbers.low in (0, 1) and count > kinds.FEW_VALUES:
            return True  # the index of frames that were joined repeats itself
        if not kinds.is_identifier_name(column.name):
            counting = numbers.high - numbers.low < 2 * (self.rows if overflowed else count)
            if not counting:
                return False
        return overflowed or (count > 2 and self._one_row_each(count))

    def _category(self, column: ColumnSummary) -> Choice:
        counts = column.counts.table()
        levels, gaps = kinds.merged_levels(counts), column.counts.gaps > 0
        # Where empty cells are the gaps, NA is a level among codes and in a categorical.
        both = {"NA", ""} <= column.counts.gap_spellings
        if both and (column.declared_kind == "category" or kinds.na_is_a_code(counts)):
            levels = sorted([*levels, "NA"])
        if len(levels) + gaps == 1 and not self.options.keep_constants:
            return None, LeftOut(LeftOutCause.CONSTANT)
        if not column.wanted:
            if is_unnamed(column.name) and counts["weight"].sum() / self.weight < MIN_FILLED_SHARE:
                return None, LeftOut(LeftOutCause.MARGINAL_NOTES)
            if self._is_identifier_or_text(column, len(levels)):
                return None, LeftOut(LeftOutCause.IDENTIFIER_OR_TEXT, _as_text(column))
        with_full_stop = {level + "." for level in levels} & set(levels)
        advice = notes.LookalikeLevels(min(with_full_stop).removesuffix(".")) if with_full_stop else None
        note = notes.ReadAsCategory(
            len(levels), gaps, counts.height > len(levels), advice or _as_text(column)
        )
        return column.category(levels, gaps), note

    def _is_identifier_or_text(self, column: ColumnSummary, levels: int) -> bool:
        """Whether a column of text has about as many `levels` as the table has rows."""
        if levels > max(kinds.FEW_VALUES, self.weighted_rows / 2):
            return True
        # With weights, or rows that repeat, the count of rows no longer shows up an identifier.
        return (
            levels >= MIN_IDENTIFIER_LEVELS
            and (self._numbers_vary or kinds.is_identifier_name(column.name))
            and self._one_row_each(levels)
        )

    def _commonest_levels(self, column: ColumnSummary) -> Choice:
        """For a column with too many levels, those that have more than 1 / MAX_LEVELS of the weight."""
        values, weight = pl.Series(column.candidates.levels, dtype=pl.String), column.exact_weights.sum()
        counts = pl.DataFrame({"value": values, "weight": column.exact_weights[1:]})
        counts = counts.filter(pl.col("weight") > weight / MAX_LEVELS)
        if counts["weight"].sum() < MIN_COMMON_SHARE * weight:
            return None, notes.NoCommonLevels(MAX_LEVELS, _as_text(column))
        feature = column.category(kinds.merged_levels(counts), column.counts.gaps > 0)
        return feature, notes.CommonestLevels(counts.height, MAX_LEVELS, _as_text(column))

    @cached_property
    def _numbers_vary(self) -> bool:
        return any(column.numbers.high > column.numbers.low for column in self.columns)

    def _one_row_each(self, count: int) -> bool:
        """Whether the table has hardly more different rows than `count`."""
        return IDENTIFIER_SHARE * self._distinct_rows < count

    @cached_property
    def _distinct_rows(self) -> int:
        """Counted only as far as any column's different values go."""
        most = max(max(column.counts.table().height, len(column.distinct.values)) for column in self.columns)
        enough = 2 * min(most, MAX_LEVELS)
        step = partial(_add_row_hashes, enough)
        return len(self.chunks.fold(step, np.empty(0, np.uint64), done=lambda hashes: len(hashes) >= enough))


def _as_text(column: ColumnSummary) -> UsableText | None:
    """The advice to use a column's words, unless the user has said that it is a category."""
    usable = column.declared_kind is None and kinds.are_sentences(column.counts.examples()["value"])
    return UsableText(column.name) if usable else None


def _marks_shown(columns: list[ColumnSummary]) -> frozenset[str]:
    """The decimal marks that the columns of text prove between them."""
    texts = [column.counts.examples()["value"] for column in columns if column.is_text]
    if len(texts) < 2:
        return frozenset()
    owners = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    return marks.shown_marks(pl.concat(texts), owners)


def _add_row_hashes(enough: int, hashes: np.ndarray, chunk: Chunk) -> np.ndarray:
    """The hashes of the different rows so far, with this chunk's, until there are `enough`."""
    plain = chunk.frame.select(~pl.selectors.object() - pl.selectors.by_name(ROW, require_all=False))
    for part in plain.iter_slices(max(MIN_HASHED_ROWS, 2 * enough)):
        if len(hashes) < enough:
            part = part.with_columns(pl.selectors.categorical().cast(pl.String))
            hashes = pl.concat([pl.Series(hashes), part.hash_rows()]).unique().to_numpy()
    return hashes


def _cycles(hours: np.ndarray) -> list[str]:
    """The cycles that these hours since 1970 repeat often enough to be told from a trend and from noise."""
    days = np.unique(hours // 24)
    cycles = []
    if len(days) >= MIN_DAYS_FOR_WEEKDAY:
        cycles.append("weekday")
    if len(days) >= MIN_MONTHLY_DATES and days[-1] - days[0] >= TWO_YEARS:
        daily, monthly = len(days) >= MIN_DAYS_FOR_MONTH, np.diff(days).min() >= SHORTEST_MONTH
        if daily or monthly:
            cycles.append("month")
    if len(hours) >= MIN_HOURS_FOR_HOUR and len(np.unique(hours % 24)) > 2:
        cycles.append("hour")
    return cycles


def _sparse(name: str, used: np.ndarray) -> Choice:
    """The feature of a LIBSVM file whose entries have the indices `used`."""
    if not len(used):
        raise InputError("the rows have no entries")
    first, last = min(1, int(used[0])), int(used[-1])
    keep_unused = last < MAX_INDICES_PER_USED * len(used) + SPARE_INDICES
    indices = list(range(first, last + 1)) if keep_unused else used.tolist()
    return Sparse(name, indices), notes.ReadAsSparse(len(indices))
