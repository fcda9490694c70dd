"""Passes that describe the columns."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import inner, kernel
from thalweg.kernels.storage import PREFETCH_ENTRIES, add_row, entry, fetch, span, weight_of

LARGE_MEAN = 4.0  # standard deviations from 0
RUN_ROWS, STRETCH = 32, 512  # eight figures for so many columns fit the first-level cache


class Moments(NamedTuple):
    """Running sums over each column's non-zero entries, all weighted."""

    origin: np.ndarray
    """Moments about a row of the data keep their digits where the mean dwarfs the spread."""
    filled: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray
    at_low: np.ndarray
    at_high: np.ndarray


MOMENT_RECORD = np.dtype([(name, float) for name in Moments._fields], align=True)
"""One column's `Moments`, in one cache line. Kernels take an array of these as they take `Moments`."""


class Description(NamedTuple):
    """Figures of the whole columns, their zeros included. `Statistics` explains them."""

    share: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray
    off_minimum: np.ndarray
    """The share of the weight not at the minimum, or without ties not at 0; likewise `off_maximum`."""
    off_maximum: np.ndarray
    unit: np.ndarray
    large_mean: np.ndarray


@kernel
def clear_moments(first_row: Any, moments: Any) -> None:
    """Begin each column's moments, about its value in a row of the data. `moments` may repeat each column."""
    repeats = uint64(moments.origin.size // max(first_row.size, 1))
    for repeat in range(repeats):
        for column in range(uint64(first_row.size)):
            j = column * repeats + repeat
            moments.origin[j], moments.low[j], moments.high[j] = first_row[column], np.inf, -np.inf
            moments.filled[j] = moments.sums[j] = moments.squares[j] = 0.0
            moments.at_low[j] = moments.at_high[j] = 0.0


@kernel
def summarise_moments(moments: Any, summary: Any) -> None:
    """Fill the rows of `summary` with each column's weight, mean, squared deviations, extremes and ties."""
    width = uint64(summary.shape[1])
    repeats = uint64(moments.origin.size) // max(width, uint64(1))
    for column in range(width):
        filled = sums = squares = at_low = at_high = 0.0
        low, high = np.inf, -np.inf
        for repeat in range(repeats):
            j = column * repeats + repeat
            filled += moments.filled[j]
            sums += moments.sums[j]
            squares += moments.squares[j]
            at_low = at_low * (low <= moments.low[j]) + moments.at_low[j] * (moments.low[j] <= low)
            at_high = at_high * (high >= moments.high[j]) + moments.at_high[j] * (moments.high[j] >= high)
            low, high = min(low, moments.low[j]), max(high, moments.high[j])
        deviation = sums / filled if filled > 0 else 0.0
        spread = squares - sums * deviation
        figures = (
            filled,
            moments.origin[column * repeats] + deviation,
            0.0 if spread < 0 else spread,
            low,
            high,
            at_low,
            at_high,
        )
        for row, figure in enumerate(figures):
            summary[row, column] = figure


@kernel
def describe(summary: Any, weight: float, least_share: float, slack: float, whole: Any) -> None:
    """Fill in a `Description` from the figures of the non-zero entries. A share within `slack` of 1 is 1."""
    filled, mean, squares, low, high, at_low, at_high = summary
    for j in range(uint64(filled.size)):
        share = whole.share[j] = 1.0 if 1 - filled[j] / weight < slack else filled[j] / weight
        whole.mean[j] = share * mean[j]
        within = squares[j] / weight if low[j] < high[j] else 0.0
        whole.variance[j] = within + whole.mean[j] * mean[j] * (1 - share)
        zero_is_least, zero_is_most = share < 1 and low[j] > 0, share < 1 and high[j] < 0
        whole.minimum[j] = 0.0 if zero_is_least else low[j]
        whole.maximum[j] = 0.0 if zero_is_most else high[j]
        whole.off_minimum[j] = share if zero_is_least or not at_low.size else 1 - at_low[j] / weight
        whole.off_maximum[j] = share if zero_is_most or not at_low.size else 1 - at_high[j] / weight
        off = min(whole.off_minimum[j], whole.off_maximum[j])
        whole.unit[j] = np.sqrt(whole.variance[j] / max(off, least_share))
        is_large = share == 1 and mean[j] * mean[j] > LARGE_MEAN**2 * whole.variance[j]
        whole.large_mean[j] = mean[j] if is_large else 0.0


@kernel
def find_unsquarable(mean: Any, squares: Any, low: Any, high: Any, smallest: float) -> tuple[int, int]:
    """The first column whose squares overflow, and the first with all entries below `smallest`; or -1."""
    huge = tiny = -1
    for j in range(mean.size - 1, -1, -1):
        huge = huge if squares[j] + mean[j] * mean[j] < np.inf else j
        tiny = j if abs(low[j]) < smallest and abs(high[j]) < smallest else tiny  # infinite if empty
    return huge, tiny


@kernel
def split_scaling(
    centre: Any, scale: Any, large_mean: Any, factor: Any, shift: Any, rest: Any
) -> tuple[bool, bool]:
    """Fill in a `Scaling`, whose `shift` and `rest` begin as zeros. Returns whether each has changed."""
    shifts = rests = False
    for j in range(uint64(scale.size)):
        factor[j] = 1 / scale[j] if scale[j] > 0 else 0.0
        if centre[j] and large_mean[j] and scale[j] > 0:
            shift[j], shifts = centre[j], True
        elif centre[j]:
            rest[j], rests = centre[j], True
    return shifts, rests


@kernel
def add_moments(block: Any, moments: Any, ties: bool) -> None:
    """Add a block's rows to the `Moments`. The weights at the extremes are counted only with `ties`."""
    count = uint64(block.target.size)
    for start in range(uint64(0), count, uint64(RUN_ROWS)):
        end, skipped, more = min(start + uint64(RUN_ROWS), count), uint64(0), True
        while more:  # long rows are taken a stretch at a time, so that its figures stay in cache
            more = False
            for i in range(start, end):
                first, last = span(block.rows, i)
                if weight_of(block, i) == 0:
                    continue
                if last - first > PREFETCH_ENTRIES and i + uint64(2) < count:
                    remaining: Any = np.int64(last - first - skipped)
                    for ahead in range(0, min(remaining, STRETCH), PREFETCH_ENTRIES):
                        fetch(block.rows, i + uint64(2), np.int64(skipped) + ahead)
                first += skipped
                more |= last > first + uint64(STRETCH)
                last = min(last, first + uint64(STRETCH))
                if ties:  # a loop for each case, since the compiler would mask the work, and not skip it
                    _add_entries(block, i, first, last, moments, True)
                else:
                    _add_entries(block, i, first, last, moments, False)
            skipped += uint64(STRETCH)


@inner
def _add_entries(block: Any, i: Any, first: Any, last: Any, moments: Any, ties: bool) -> None:
    row_weight, no_shift = weight_of(block, i), block.target[:0]
    for k in range(first, last):
        j, value = entry(block.rows, i, k, no_shift)
        weight, down, up = (row_weight, value, value) if value != 0 else (0.0, np.inf, -np.inf)
        deviation, low, high = value - moments.origin[j], moments.low[j], moments.high[j]
        if ties:  # as products, since a branch would often be mispredicted on a rare column
            moments.at_low[j] = moments.at_low[j] * (low <= down) + weight * (down <= low)
            moments.at_high[j] = moments.at_high[j] * (high >= up) + weight * (up >= high)
        moments.filled[j] += weight
        moments.sums[j] += weight * deviation
        moments.squares[j] += weight * deviation * deviation
        moments.low[j], moments.high[j] = min(low, down), max(high, up)


@kernel
def add_columns(block: Any, shift: Any, totals: Any) -> None:
    """Add the weighted sum of each column, less its `shift`, to `totals`."""
    for i in range(uint64(block.target.size)):
        add_row(block.rows, i, weight_of(block, i), totals, shift)


@kernel
def standardise(rows: Any, first: int, mean: Any, factor: Any, chunk: Any) -> None:
    """Fill `chunk` with an array's columns from the `first` on, as (x − mean)·factor."""
    for i in range(uint64(chunk.shape[0])):
        for j in range(uint64(chunk.shape[1])):
            column = uint64(first) + j
            chunk[i, j] = (rows[i, column] - mean[column]) * factor[column]


@kernel
def mark_neighbours(block: Any, no_shift: Any, before: Any) -> None:
    """For each column, the nearest earlier column that is non-zero in a row where it is too."""
    for i in range(uint64(block.target.size)):
        previous = np.int64(-1)
        first, last = span(block.rows, i)
        for k in range(first, last):
            j, value = entry(block.rows, i, k, no_shift)
            if value != 0:
                # Entries out of order could hide a pair, so they rule the column out.
                before[j] = max(before[j], previous if previous < np.int64(j) else before.size)
                previous = np.int64(j)


@kernel
def squared_lengths(rows: Any, shift: Any, rest: Any, factor: Any, lengths: Any) -> None:
    """Add how much each row's stored entries change its squared length from that of a row of zeros."""
    for i in range(uint64(lengths.size)):
        total = 0.0
        first, last = span(rows, i)
        for k in range(first, last):
            j, value = entry(rows, i, k, shift)
            total += value * (value - (2 * rest[j] if rest.size else 0.0)) * factor[j] * factor[j]
        lengths[i] += total
