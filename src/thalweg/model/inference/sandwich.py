"""The middle of the sandwich H⁻¹·M·H⁻¹: the rows' scores multiplied out, singly or summed by group.

That is White's (1980) estimator, and Liang and Zeger's (1986). The scores are taken in the basis T of
`information`, where H⁻¹ is the identity and nothing cancels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from thalweg.blocks.rows import Block, Coded
from thalweg.blocks.source import Blocks
from thalweg.glm.hessian import scaled_rows
from thalweg.glm.objective import LinearObjective
from thalweg.kernels import passes
from thalweg.kernels.groups import number_keys
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import NOTHING, readable, tiles
from thalweg.kernels.terms import LossCode
from thalweg.model.inference.counts import frequency_of

SPARSE_RATIO = 20  # of p to k: a sparse product takes some hundred times as long as a dense one
MOST_CANCELLATION = 1e6  # which leaves ten digits


class Scorer(NamedTuple):
    """What gives each row's score, as it travels to the blocks."""

    loss: LossCode
    weights: np.ndarray
    shift: np.ndarray
    bases: list[np.ndarray]
    """For each output, its rows of T, as kernels take them."""

    @classmethod
    def of(cls, objective: LinearObjective, theta: np.ndarray, basis: np.ndarray) -> "Scorer":
        scaling = objective.scaling
        bases = [scaling.weights(basis[output :: objective.outputs]) for output in range(objective.outputs)]
        return cls(objective.code, scaling.weights(theta), scaling.shift, bases)

    @property
    def size(self) -> int:
        return self.bases[0].shape[1]

    def slopes(self, block: Block) -> np.ndarray:
        """The weighted derivatives of each row's loss in its linear predictions."""
        slopes = linear_map(block.rows, self.weights, self.shift)
        passes.total_losses(block, self.loss, slopes[:, None])
        return slopes

    def scores(self, block: Block) -> Iterator[tuple[slice, np.ndarray]]:
        """Runs of rows, with their weighted scores."""
        first = 0
        for tile in tiles(block, passes.tile_rows(block, self.size)):
            slopes = self.slopes(tile)
            scores = np.zeros((len(slopes), self.size))
            for basis, slope in zip(self.bases, slopes.T, strict=True):
                scores += linear_map(tile.rows, basis, self.shift) * slope[:, None]
            yield slice(first, first + len(slopes)), scores
            first += len(slopes)


def row_products(blocks: Blocks, scorer: Scorer) -> np.ndarray:
    """Σ frequency·s·sᵀ, where s is the score of one of a row's observations.

    A row of k entries costs p² in the basis T, and k² as it is stored. So short rows are summed as they are,
    and T is applied to the sum, unless that cancels too many digits.
    """
    basis, *other_outputs = scorer.bases
    if not other_outputs and scorer.size > SPARSE_RATIO * (blocks.stored / blocks.rows + 1):
        as_stored = blocks.total(_stored_products, scorer._replace(bases=[]))
        total = basis.T @ (as_stored @ basis)
        terms = as_stored.diagonal() @ np.square(basis)
        if terms.max() <= MOST_CANCELLATION * np.median(total.diagonal()):
            return total
    return blocks.total(_products_in_basis, scorer)


def _products_in_basis(block: Block, scorer: Scorer) -> np.ndarray:
    roots, total = _root_frequencies(block), np.zeros((scorer.size, scorer.size))
    for run, scores in scorer.scores(block):
        scores /= roots[run, None]
        total += scores.T @ scores
    return total


def _stored_products(block: Block, scorer: Scorer) -> Any:
    size = len(scorer.weights)
    total, place = scipy.sparse.csr_array((size, size)), np.arange(size, dtype=np.int32)
    roots = _root_frequencies(block)

    def factors(tile: Block, run: slice) -> np.ndarray:
        return scorer.slopes(tile)[:, 0] / roots[run]

    for scores in scaled_rows(block, factors, scorer.shift, place):
        total += scores.T.tocsr() @ scores
    return total


def _root_frequencies(block: Block) -> np.ndarray:
    frequency = frequency_of(block)
    return np.sqrt(np.where(frequency > 0, frequency, 1))


@dataclass
class GroupSums:
    """Groups' keys with their summed scores, in pieces that may share keys."""

    pieces: list[tuple[np.ndarray, np.ndarray]]

    def __iadd__(self, more: "GroupSums") -> "GroupSums":
        self.pieces += more.pieces
        # Merging only when the keys have doubled keeps the work in proportion to the rows.
        if sum(len(keys) for keys, _ in self.pieces) >= 2 * len(self.pieces[0][0]):
            self.pieces = [self.merged()]
        return self

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """Each key once, with its sum."""
        keys, sums = map(np.concatenate, zip(*self.pieces, strict=True))
        distinct, positions = _numbered(keys)
        total = np.zeros((len(distinct) + 1, sums.shape[1]))
        _add_at(positions, sums, total)
        return distinct, total[:-1]


def group_sums(block: Block, scorer: Scorer) -> GroupSums:
    """The scores summed over each group that has any weight in the block."""
    assert block.groups is not None
    keys, positions = _numbered(block.groups)
    total = np.zeros((len(keys) + 1, scorer.size))
    for run, scores in scorer.scores(block):
        _add_at(positions[run], scores, total)
    counted = slice(None) if block.weight is None else np.bincount(positions, block.weight) > 0
    return GroupSums([(keys[counted], total[:-1][counted])])


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys, and each key's position among them."""
    bits = (keys + 0.0).view(np.uint64)  # the sum turns -0 into 0
    slots = np.full(1 << (2 * len(keys)).bit_length(), -1, np.int32)
    distinct, positions = np.empty(len(keys), np.uint64), np.empty(len(keys), np.int32)
    count = number_keys(bits, slots, distinct, positions)
    return distinct[:count].view(float).copy(), positions


def _add_at(positions: np.ndarray, rows: np.ndarray, total: np.ndarray) -> None:
    """total[positions] += rows, as the transpose of a category. The last row of `total` is spare."""
    category = Coded(np.empty((len(rows), 0)), positions[:, None], len(total) - 1)
    passes.add_transposed(readable(category), rows, NOTHING, total)
