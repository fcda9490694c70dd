"""What one pass tells about the columns and the target. Every statistic is weighted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.blocks.rows import Block, Coded, Csr, densify, take
from thalweg.glm.sweeps import is_read_in_place, read_only
from thalweg.kernels.columns import (
    MOMENT_RECORD,
    Description,
    Moments,
    add_columns,
    add_moments,
    clear_moments,
    describe,
    summarise_moments,
)
from thalweg.kernels.lanes import LANES
from thalweg.kernels.narrow import RUN
from thalweg.kernels.narrow_moments import add_narrow_moments
from thalweg.kernels.storage import NOTHING, SHORT_ROW, aligned_zeros, tiles

SHARE_ROUNDING = 1e-13, 1e-9  # the least and most that a share may fall short of 1 by rounding alone
RESTING_SHARE = 0.5 - 1e-9  # a column rests if less than this is off its extreme; an even split doesn't
THIRD_VALUE_ROUNDING = 1e-12  # a smaller share between the two extremes is rounding


@dataclass
class Statistics:
    """The arrays describe each column's non-zero entries alone, so every storage gives the same."""

    rows: int
    """Those with a weight above 0."""
    weight: float
    least_weight: float
    offset: bool
    target_sums: np.ndarray
    """The weighted sum of the target, or the weight of each class."""
    target_range: tuple[float, float]
    filled: np.ndarray
    """The weight of each column's non-zero entries."""
    nonzero_mean: np.ndarray
    nonzero_squares: np.ndarray
    """The weighted sum of squared deviations from `nonzero_mean`."""
    low: np.ndarray
    high: np.ndarray
    at_low: np.ndarray
    """The weight of the entries equal to `low`. Empty where ties were not asked for; likewise `at_high`."""
    at_high: np.ndarray

    def __add__(self, other: "Statistics") -> "Statistics":
        """Merge two blocks' statistics, by the pairwise update of Chan, Golub and LeVeque (1983)."""
        filled = self.filled + other.filled
        share = other.filled / np.where(filled > 0, filled, 1)
        mean_difference = other.nonzero_mean - self.nonzero_mean
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        at_low, at_high = self.at_low, self.at_high
        if at_low.size:
            at_low = at_low * (self.low == low) + other.at_low * (other.low == low)
            at_high = at_high * (self.high == high) + other.at_high * (other.high == high)
        ends = self.target_range, other.target_range
        return Statistics(
            self.rows + other.rows,
            self.weight + other.weight,
            min(self.least_weight, other.least_weight),
            self.offset,
            self.target_sums + other.target_sums,
            (min(ends[0][0], ends[1][0]), max(ends[0][1], ends[1][1])),
            filled,
            self.nonzero_mean + share * mean_difference,
            self.nonzero_squares
            + other.nonzero_squares
            + self.filled * share * mean_difference * mean_difference,
            *(low, high, at_low, at_high),
        )

    def as_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def count(self) -> float:
        """How many observations the rows stand for. Weights with a mean below 1 are no counts of copies."""
        return max(self.weight, self.rows)

    @property
    def share(self) -> np.ndarray:
        """Of the weight, on non-zero entries: exactly 1 for a column with no zero."""
        return self._whole.share

    @property
    def mean(self) -> np.ndarray:
        return self._whole.mean

    @property
    def variance(self) -> np.ndarray:
        """Of the whole column: that within the non-zero entries, plus that between them and the zeros."""
        return self._whole.variance

    @property
    def range(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's minimum and maximum, zeros included."""
        return self._whole.minimum, self._whole.maximum

    @property
    def unit(self) -> np.ndarray:
        """The size of a column's typical departure from its resting value, whatever its origin.

        Its square is the variance over the share of weight that is off the column's commoner extreme.
        Without ties, zero stands in for that extreme.
        """
        return self._whole.unit

    @property
    def large_mean(self) -> np.ndarray:
        """The mean of each column from which kernels should subtract it first, to keep digits, and else 0.

        They can only where it has no zeros, since no other is stored in every row of every layout.
        """
        return self._whole.large_mean

    def frequency_factor(self) -> np.ndarray:
        """A factor on `unit` for columns that mostly rest and otherwise vary, as words' weights do.

        A rare word says more than a common one, so among these the rare get a weaker ridge and the common
        a stronger, while a typical row's freedom stays the same. Rare levels of a category gain nothing.
        """
        below, above = self._whole.off_maximum, self._whole.off_minimum
        off, least = np.minimum(below, above), self.least_weight / self.weight
        wordlike = (off < RESTING_SHARE) & (below + above > 1 + max(least / 2, THIRD_VALUE_ROUNDING))
        factor, off = np.ones(len(off)), off[wordlike]
        if off.size:
            factor[wordlike] = off**0.25 * np.sqrt(np.sqrt(off).sum() / off.sum())
        return factor

    @cached_property
    def _whole(self) -> Description:
        least_share, (least, most) = self.least_weight / self.weight, SHARE_ROUNDING
        slack = max(least, min(most, least_share / 2))  # under half the lightest row
        moments = self.filled, self.nonzero_mean, self.nonzero_squares
        whole = Description._make(np.empty((len(Description._fields), len(self.filled))))
        describe(
            (*moments, self.low, self.high, self.at_low, self.at_high), self.weight, least_share, slack, whole
        )
        return whole


def gather_statistics(block: Block, width: int, classes: int, ties: bool) -> Statistics:
    """One block's statistics. With `ties`, also the weight at each column's extremes."""
    target, weight = block.target, block.weight
    first = 0
    if weight is not None and not weight.all():
        first, target, weight = int((weight > 0).argmax()), target[weight > 0], weight[weight > 0]
    origin = densify(take(block.rows, slice(first, first + 1)))[0] if len(target) else np.zeros(width)
    filled, mean, squares, low, high, at_low, at_high = _summary(block, origin, ties)
    return Statistics(
        len(target),
        float(len(target) if weight is None else weight.sum()),
        1.0 if weight is None else float(weight.min(initial=np.inf)),
        block.offset is not None,
        target_sums(target, weight, classes),
        (target.item(target.argmin()), target.item(target.argmax())) if len(target) else (np.inf, -np.inf),
        *(filled, mean, squares, low, high),
        *((at_low, at_high) if ties else (at_low[:0], at_high[:0])),
    )


def target_sums(target: np.ndarray, weight: np.ndarray | None, classes: int) -> np.ndarray:
    """The weighted sum of the target, or the weight of each of so many `classes`."""
    if not classes:
        return np.add.reduce(target if weight is None else target * weight, keepdims=True)
    if classes == 2 and weight is None:  # ten times as fast as counting by class
        second = np.add.reduce(target)
        return np.array([len(target) - second, second])
    return np.bincount(target.astype(np.intp), weight, classes).astype(float)


def _summary(block: Block, origin: np.ndarray, ties: bool) -> np.ndarray:
    """The arrays of `Statistics`, as rows."""
    if isinstance(rows := block.rows, Coded):
        count = rows.numbers.shape[1]
        numbers = _summary(block._replace(rows=rows.numbers), origin[:count], ties)
        return np.concatenate([numbers, _summary_of_levels(block, rows)[:, count:]], axis=1)
    is_short = isinstance(rows, np.ndarray) and len(origin) <= SHORT_ROW
    summary = np.empty((7, len(origin)))
    summarise_moments((_narrow_moments if is_short else _moments)(block, origin, ties), summary)
    return summary


def _summary_of_levels(block: Block, rows: Coded) -> np.ndarray:
    """A level's entries are all 1, so counting them is enough."""
    filled = np.zeros(rows.width)
    for tile in tiles(block._replace(rows=rows._replace(numbers=rows.numbers[:, :0]))):
        add_columns(tile, NOTHING, filled)
    low, high = np.where(filled > 0, 1.0, [[np.inf], [-np.inf]])
    return np.array([filled, filled > 0, 0 * filled, low, high, filled, filled])


def _moments(block: Block, origin: np.ndarray, ties: bool) -> Any:
    width = len(origin)
    if isinstance(block.rows, Csr):  # its columns lie far apart, so each one's figures are kept together
        moments: Any = aligned_zeros(8 * width).view(MOMENT_RECORD)
    else:
        moments = Moments(*aligned_zeros(8, width // 8 * 8 + 8)[:, :width])
    clear_moments(origin, moments)
    for tile in tiles(block):
        add_moments(tile, moments, ties)
    return moments


def _narrow_moments(block: Block, origin: np.ndarray, ties: bool) -> Moments:
    width = len(origin)
    figures, room = aligned_zeros(8, width * LANES), aligned_zeros(width + 1 + LANES, RUN)
    moments = Moments(*figures)
    clear_moments(origin, moments)
    for tile in tiles(block, convert=not is_read_in_place(block.rows)):
        add_narrow_moments(read_only(tile.rows), tile.weight, np.zeros(width), figures, ties, room)
    return moments
