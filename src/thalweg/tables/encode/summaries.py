"""Weighted summaries of one column that add up chunk by chunk, in bounded memory."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from thalweg.tables import cells

MAX_LEVELS = 100_000  # different values that are kept for a column, which bounds the survey's memory
MAX_NAMED_LEVELS = 5_000_000  # the same for a formula's C() and fixed effects, which ask for every level
MAX_COMPARED_VALUES = 8  # as with classes: so few comparisons are quicker than a sort
MIN_GROUPED_ROWS = 1000  # below it, looking for duplicates is quicker than starting a `group_by`
_NO_COUNTS = pl.DataFrame(schema={"value": pl.String, "weight": pl.Float64})


@dataclass
class NumberSummary:
    """The weighted mean, the range and the count of gaps of a column's numbers."""

    weight: float = 0.0
    mean: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    gaps: int = 0

    def add(self, values: np.ndarray, weight: np.ndarray | None) -> None:
        missing = np.isnan(values)
        if gaps := np.count_nonzero(missing):
            self.gaps += int(gaps)
            values, weight = values[~missing], None if weight is None else weight[~missing]
        if len(values):
            more = len(values) if weight is None else float(weight.sum())
            self.weight += more
            with np.errstate(over="ignore", invalid="ignore"):
                mean = float(values.sum() / more if weight is None else (values * (weight / more)).sum())
            self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
            share = more / self.weight
            self.mean = min(self.high, max(self.low, (1 - share) * self.mean + share * mean))


class DistinctValues:
    """The different values among some numbers, until they are more than `MAX_LEVELS`."""

    def __init__(self) -> None:
        self.values = np.empty(0)
        self.overflowed = False

    def add(self, values: np.ndarray) -> None:
        if not self.overflowed:
            if len(self.values) <= MAX_COMPARED_VALUES:
                values = values[~np.isin(values, self.values)]
            self.values = np.union1d(self.values, values[~np.isnan(values)])
            self.overflowed = len(self.values) > MAX_LEVELS


class LevelCounts:
    """The weight of each different value.

    Past `limit` of them it has `overflowed`, and becomes a Misra-Gries summary (Misra and Gries, 1982):
    the weights are then too low, but each value with over 1 / limit of the whole weight is there.
    """

    def __init__(self) -> None:
        self.limit, self.gaps = MAX_LEVELS, 0
        self.gap_spellings: set[str] = set()
        """Those that were seen, with "" for a null."""
        self.overflowed = False
        self._parts = [_NO_COUNTS]
        self._waiting = 0
        self._examples = self._parts[0]

    def add(self, column: pl.Series, weight: np.ndarray | None) -> None:
        values, positions = cells.distinct(column)
        weights = np.bincount(positions, weight, len(values)).astype(float)
        seen = weights > 0
        self._parts.append(pl.DataFrame({"value": values.filter(seen), "weight": weights[seen]}))
        self._waiting += len(values)
        if self._waiting > self.limit:
            self._merge()

    def _merge(self) -> pl.DataFrame:
        if self._waiting:
            merged = _summed(pl.concat(self._parts))
            written = merged["value"]
            levels = cells.levels(written)
            if levels.has_nulls():
                self.gap_spellings.update(written.filter(levels.is_null()).fill_null("").str.strip_chars())
            if not levels.equals(written):  # a stored number keeps its mark, for the column's reading
                levels = written.zip_with(written.str.starts_with(cells.STORED), levels)
                merged = _summed(merged.with_columns(value=levels))
            if gaps := merged["value"].null_count():
                self.gaps, merged = self.gaps or gaps, merged.drop_nulls()
            if not self.overflowed:
                self._examples = merged
            if merged.height > self.limit:
                self.overflowed = True
                decrement = np.partition(merged["weight"].to_numpy(), -self.limit - 1)[-self.limit - 1]
                merged = merged.with_columns(pl.col("weight") - decrement)
                merged = merged.filter(pl.col("weight") > 0)
            self._parts, self._waiting = [merged], 0
        return self._parts[0]

    def table(self) -> pl.DataFrame:
        """The columns `value` and `weight`, without the gaps."""
        return self._merge()

    def examples(self) -> pl.DataFrame:
        """The same; but after an overflow, the values before it, which show what the column is like."""
        self._merge()
        return self._examples


def _summed(counts: pl.DataFrame) -> pl.DataFrame:
    if counts.height < MIN_GROUPED_ROWS and counts["value"].n_unique() == counts.height:
        return counts
    return counts.group_by("value").agg(pl.col("weight").sum())
