"""Folds for cross-validation. They are weights on the same rows, so nothing is copied."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from thalweg.blocks.memory import InMemory, changed
from thalweg.blocks.rows import Block
from thalweg.blocks.source import Blocks, Derived, size_of
from thalweg.blocks.splits import Split, Units, training_side
from thalweg.core.wording import SettingError
from thalweg.core.wording.scores import TooFewToSplit
from thalweg.glm.objective import LinearObjective
from thalweg.kernels import passes
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import tiles

FOLDS = 5  # the usual number, and scikit-learn's
MOST_COPIES = 1e15  # up to here, float64 counts whole numbers exactly


def splits(objective: LinearObjective) -> list[tuple[LinearObjective, LinearObjective]]:
    """For each fold, the objective without it and the objective on it alone."""
    blocks = objective.blocks
    pairs: Iterable[tuple[Blocks, Blocks]]
    grouped, by_time = structure_of(blocks)
    if grouped or by_time:
        pairs = _whole_folds(blocks, grouped, by_time)
    elif isinstance(blocks, InMemory):
        pairs = _sorted_folds(objective, blocks)
    else:
        pairs = (
            (Derived(blocks, _masked, fold, False), Derived(blocks, _masked, fold, True))
            for fold in range(FOLDS)
        )
    found = []
    for pair in pairs:
        train, test = (replace(objective, blocks=part, weight=part.total(size_of)[2]) for part in pair)
        if train.weight and test.weight:
            found.append((train, test))
    return found


def structure_of(blocks: Blocks) -> tuple[bool, bool]:
    """Whether the rows have groups, and whether they have a time."""
    return next(iter(blocks.map(_structure)))


def _structure(block: Block) -> tuple[bool, bool]:
    return block.groups is not None, block.time is not None


def _whole_folds(blocks: Blocks, grouped: bool, by_time: bool) -> Iterator[tuple[Blocks, Blocks]]:
    """Folds that part no group, and that train on the past where the rows have a time."""
    split = Units.joined(blocks.map(_units)).folds(FOLDS, seed=0)
    if split.count < 2:
        raise SettingError(TooFewToSplit("alpha", "cv", grouped, by_time, split.count, 2))
    for fold in range(split.count - by_time):
        yield changed(blocks, _one_side, split, fold, False), changed(blocks, _one_side, split, fold, True)


def _units(block: Block) -> Units:
    return Units.of(block.groups, block.time, block.weight)


def _one_side(block: Block, split: Split, fold: int, held_out: bool) -> Block:
    sides = training_side(split.of(block.groups, block.time), fold, block.time is not None)
    return _only(block, sides[held_out])


def _sorted_folds(objective: LinearObjective, blocks: InMemory) -> Iterator[tuple[Blocks, Blocks]]:
    """Stratified folds that depend neither on the rows' order nor on the columns' units.

    Rows are sorted by target, and then by a fixed random projection of the scaled columns. They go to the
    folds in turn.
    """
    block = blocks.block
    has_ties = not np.diff(np.sort(block.target)).all()
    order = np.lexsort((_projection(objective, block), block.target)) if has_ties else block.target.argsort()
    weight = np.ones(blocks.rows) if block.weight is None else block.weight
    # A whole-numbered weight is that many copies, each dealt on its own.
    copies = (weight if (weight % 1 == 0).all() and weight.sum() < MOST_COPIES else weight > 0).astype(
        np.int64
    )
    dealt = np.empty(blocks.rows, np.int64)
    dealt[order] = copies[order].cumsum()
    for fold in range(FOLDS):
        share = ((dealt + fold) // FOLDS - (dealt - copies + fold) // FOLDS) / np.maximum(copies, 1)
        train, test = (
            InMemory(block._replace(weight=weight * part), blocks.threads) for part in (1 - share, share)
        )
        yield train, test


def _projection(objective: LinearObjective, block: Block) -> np.ndarray:
    """Each column takes the sign of its gradient, so that negating it changes nothing either."""
    scaling, gradient = objective.scaling, objective.evaluate(objective.null_model()).gradient
    signs = np.sign(np.append(objective.centred(gradient)[:, 0], 0))
    mixture = scaling.weights((signs * np.random.default_rng(0).uniform(0.5, 1, len(signs)))[:, None])
    parts = tiles(block, passes.tile_rows(block, 1))
    return np.concatenate([linear_map(tile.rows, mixture, scaling.shift)[:, 0] for tile in parts])


def _masked(block: Block, fold: int, held_out: bool) -> Block:
    """Rows that can't be sorted are dealt in the order that they come in."""
    return _only(block, (np.arange(len(block.target)) % FOLDS == fold) == held_out)


def _only(block: Block, kept: np.ndarray) -> Block:
    return block._replace(weight=kept * (1.0 if block.weight is None else block.weight))
