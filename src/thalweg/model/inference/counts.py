"""How many observations and parameters a fit has, for its degrees of freedom.

With fixed effects these follow fixest (Bergé, 2018). A level whose own coefficient fits its rows exactly
says nothing about the other terms, and is not counted, nor are its rows. That is a level with one
observation, or one whose targets all lie at an end of their range, such as counts that are all 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg.blocks.rows import Block
from thalweg.glm.objective import LinearObjective
from thalweg.kernels.groups import find_levels, tally_levels
from thalweg.kernels.storage import NOTHING, frozen, tiles


class Counts(NamedTuple):
    """The observations, and the parameters that the fixed effects cost."""

    observations: float
    copies: float
    """The observations that a weight of 1 stands for. It is above 1 where the weights' mean is below 1."""
    levels: int = 0
    """The levels of all the fixed effects, less one for each effect after the first."""
    nested_levels: int = 0
    """The levels that cost clustered errors no degree of freedom, since each lies within one group."""
    groups: int | None = None
    """The groups that have an observation, where there are fixed effects and groups."""


def frequency_of(block: Block) -> np.ndarray:
    """How many observations each row is."""
    if block.frequency is not None:
        return block.frequency if block.weight is None else np.where(block.weight > 0, block.frequency, 0.0)
    return np.ones(len(block.target)) if block.weight is None else block.weight


def count(objective: LinearObjective, fixed_effects: Sequence[range], clustered: bool) -> Counts:
    """`fixed_effects` has the columns of each."""
    total = objective.blocks.total(_total_frequency)
    copies = max(1.0, objective.statistics.rows / total)
    if not fixed_effects:
        return Counts(copies * total, copies)
    width = objective.blocks.width
    # A base level has no column, so each fixed effect's gets a place after the columns.
    effect_of = np.append(np.full(width, -1), np.arange(len(fixed_effects))).astype(np.int32)
    for effect, columns in enumerate(fixed_effects):
        effect_of[columns.start : columns.stop] = effect
    left_out = np.zeros(len(effect_of), bool)
    while True:  # leaving out a level's rows may leave another level with one row
        tally = objective.blocks.total(_tally, effect_of, left_out, clustered)
        rows, frequency = tally.sums.T
        exact = (rows > 0) & (((rows == 1) & (frequency * copies < 2)) | _at_an_end(objective, tally))
        if not exact.any():
            break
        left_out |= exact
    effects = effect_of[rows > 0]
    levels = np.bincount(effects, minlength=len(fixed_effects))
    _, _, largest_group, least_group_negated = tally.extremes[rows > 0].T
    straddling = np.bincount(effects, largest_group != -least_group_negated, len(fixed_effects))
    return Counts(
        copies * frequency[effect_of == 0].sum(),
        copies,
        int(levels.sum()) - len(levels) + 1,
        int((levels - 1)[straddling == 0].sum()) if clustered else 0,
        len(tally.groups) if clustered else None,
    )


def _total_frequency(block: Block) -> float:
    return float(frequency_of(block).sum())


@dataclass
class _Tally:
    """By level, as `tally_levels` fills them; and the keys of the groups."""

    sums: np.ndarray
    extremes: np.ndarray
    groups: np.ndarray

    def __add__(self, other: "_Tally") -> "_Tally":
        groups = np.union1d(self.groups, other.groups)
        return _Tally(self.sums + other.sums, np.maximum(self.extremes, other.extremes), groups)


def _tally(block: Block, effect_of: np.ndarray, left_out: np.ndarray, clustered: bool) -> _Tally:
    effects = int(effect_of[-1]) + 1
    bases = np.arange(len(effect_of) - effects, len(effect_of), dtype=np.int32)
    levels, first = np.tile(bases, (len(block.target), 1)), 0
    for tile in tiles(block):
        find_levels(tile.rows, NOTHING, effect_of, levels[first : first + len(tile.target)])
        first += len(tile.target)
    frequency, groups = frequency_of(block).copy(), frozen(block.groups if clustered else None)
    sums, extremes = np.zeros((len(effect_of), 2)), np.full((len(effect_of), 4), -np.inf)
    tally_levels(levels, frequency, frozen(block.target), groups, left_out, sums, extremes)
    return _Tally(sums, extremes, np.unique(groups[frequency > 0]) if clustered else groups)


def _at_an_end(objective: LinearObjective, tally: _Tally) -> np.ndarray:
    """The levels whose targets are all 0 under a log link, or all of one class of two."""
    highest, lowest = tally.extremes[:, 0], -tally.extremes[:, 1]
    if objective.family.link == "identity" or objective.softmax:
        return np.zeros(len(highest), bool)
    return (highest == 0) | ((lowest == 1) & objective.family.classifies)
