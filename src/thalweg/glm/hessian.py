"""Passes that measure the Hessian XᵀWX + ridge, or multiply by it, in the scaled variables.

W is each row's weight times the loss's curvature ℓ″, over the total weight.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from thalweg.blocks.rows import Block, stored
from thalweg.blocks.source import sample_of
from thalweg.glm.objective import LinearObjective
from thalweg.glm.scaling import Scaling
from thalweg.glm.sweeps import can_sweep
from thalweg.kernels import narrow, passes
from thalweg.kernels.columns import squared_lengths
from thalweg.kernels.gram import (
    add_pairs,
    compress,
    expand,
    finish_arrowheads,
    multiply_pairs,
)
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import TILE_ENTRIES, aligned_zeros, frozen, tiles
from thalweg.kernels.terms import LossCode
from thalweg.numerics.lanczos import extremes

GRAM_TILE_ROWS, GRAM_TILE_CURVATURES = 1 << 13, 1 << 15  # enough rows a tile to spread the calls' overhead
LEAST_SOFTMAX_TILE_ROWS = 256  # each tile adds to the whole matrix, which fewer rows wouldn't repay
SHORT_ROW = 64  # columns. BLAS is slow on so few
WANTED_SHARE = 0.7  # of those columns. For fewer, multiplying them all wastes more than that
MOST_PAIRED = 100  # columns or classes. With more, a tile's products of pairs no longer stay in cache
LENGTH_TILE_ROWS = 1 << 16  # bounds the memory for the rows' lengths
BLAS_ROWS, MOST_EXPANDED_ENTRIES = 1024, 1 << 22  # the rows that BLAS needs for full speed, within 32 MB
SPARSE_TILE_ENTRIES = 1 << 22  # each tile's products are added to the whole matrix, so tiles are large


class Layout(NamedTuple):
    """Which columns to measure. The first `head` are paired with all; the rest only with the head."""

    columns: np.ndarray
    head: int
    by_pairs: bool
    """Whether to multiply out each row's non-zero entries, which beats BLAS where they are few."""
    every: int = 1
    """Above 1, a rough measure: only one row in so many is looked at."""


class Arrowhead(NamedTuple):
    """One output's Hessian as an arrowhead matrix: its head columns in full, and its diagonal."""

    products: np.ndarray
    diagonal: np.ndarray


class _Model(NamedTuple):
    """The model whose curvature is measured, as it travels to the blocks."""

    loss: LossCode
    weights: np.ndarray
    shift: np.ndarray
    softmax: bool
    quadratic: bool

    @classmethod
    def of(cls, objective: LinearObjective, theta: np.ndarray) -> "_Model":
        weights, shift = objective.scaling.weights(theta), objective.scaling.shift
        return cls(objective.code, weights, shift, objective.softmax, objective.family.quadratic)

    def curvatures(self, tile: Any) -> np.ndarray:
        if self.quadratic:
            return np.ones((len(tile.target), 1))
        return passes.curvatures(tile, self.loss, self.weights, self.shift)

    def own_curvatures(self, tile: Any) -> np.ndarray:
        """Each row's weighted curvature in each output alone."""
        curvature = self.curvatures(tile)
        if self.softmax:
            curvature *= 1 - curvature
        if tile.weight.size:
            curvature *= tile.weight[:, None]
        return curvature


def arrowhead_hessians(
    objective: LinearObjective, theta: np.ndarray, layout: Layout, negligible: float = 0.0
) -> list[Arrowhead]:
    """Each output's own Hessian. Rows whose curvature is below `negligible` are left out."""
    products, diagonals = objective.blocks.total(
        _arrowhead_sums, _Model.of(objective, theta), _places(objective, layout.columns), layout, negligible
    )
    columns, factor, ridge = map(frozen, (layout.columns, objective.scaling.factor, objective.penalty.ridge))
    finish_arrowheads(products, diagonals, columns, factor, objective.weight, ridge)
    return [Arrowhead(products[output], diagonals[output]) for output in range(len(products))]


def hessian_diagonal(objective: LinearObjective, theta: np.ndarray, layout: Layout) -> np.ndarray:
    """The Hessian's diagonal, shaped like `theta`. It is 0 in the columns that `layout` leaves out."""
    diagonal = np.zeros(theta.shape)
    diagonal[layout.columns] = np.transpose(
        [arrowhead.diagonal for arrowhead in arrowhead_hessians(objective, theta, layout)]
    )
    return diagonal


def _arrowhead_sums(block: Block, at: _Model, place: np.ndarray, layout: Layout, negligible: float) -> Any:
    size, head, outputs = len(layout.columns), layout.head, at.weights.shape[1]
    products, diagonals = np.zeros((outputs, size, head)), np.zeros((outputs, size))
    if head == 1 and place[-1] == 0 and outputs > 1:
        sums = _moments(block, at).take(layout.columns, axis=1).transpose(0, 2, 1)
        return sums[0, ..., None].copy(), sums[1].copy()
    seen = sample_of(block, 1 / layout.every)[0] if layout.every > 1 else block
    for tile in tiles(seen, max(GRAM_TILE_ROWS, GRAM_TILE_CURVATURES // outputs)):
        curvature = at.own_curvatures(tile)
        if seen is not block:
            curvature *= len(block.target) / len(seen.target)
        if negligible:
            curvature[curvature < negligible] = 0
        for output in range(outputs):
            factor = np.ascontiguousarray(curvature[:, output])
            if layout.by_pairs:
                scratch = np.empty(head + 1, np.int32), np.empty(head + 1)
                add_pairs(tile.rows, factor, at.shift, place, products[output], diagonals[output], *scratch)
                continue
            if (
                head == size
                and isinstance(tile.rows, np.ndarray)
                and len(place) <= min(SHORT_ROW, size / WANTED_SHARE)
            ):
                products[output] += _products_of_short_rows(tile.rows, factor, at.shift, layout.columns)
                continue
            for _, dense in _expanded(tile.rows, factor, at.shift, place, size):
                products[output, :head] += dense[:, :head].T @ dense[:, :head]
                if head < size:
                    products[output, head:] += dense[:, head:].T @ dense[:, :head]
                    diagonals[output, head:] += np.einsum("ij,ij->j", dense[:, head:], dense[:, head:])
    if layout.by_pairs:
        for square in products[:, :head]:
            diagonal = square.diagonal().copy()
            square += square.T
            np.fill_diagonal(square, diagonal)
    return products, diagonals


def _products_of_short_rows(
    rows: np.ndarray, factor: np.ndarray, shift: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    lines, height, shape = narrow.arrangement(rows.shape[1] + 1, 1, False)
    sums = np.zeros(shape)
    narrow.add_gram(rows, factor, shift, lines, aligned_zeros(height, narrow.RUN), sums)
    return sums[np.maximum.outer(columns, columns), np.minimum.outer(columns, columns)]


def _moments(block: Block, at: _Model) -> np.ndarray:
    """Each column's product with the intercept and with itself, for all outputs in one pass."""
    sums = np.zeros((2, *at.weights.shape))
    for tile in tiles(block, passes.tile_rows(block, at.weights.shape[1])):
        curvature = at.own_curvatures(tile)
        for squared in (False, True):
            passes.add_transposed(tile.rows, curvature, at.shift, sums[int(squared)], squared)
    return sums


def sparse_hessian(
    objective: LinearObjective, theta: np.ndarray, columns: np.ndarray, vectors: Any = None
) -> Any:
    """One output's Hessian on `columns` as a sparse matrix, or its product with some sparse `vectors`.

    The product is worked out on the rows themselves, as in `hessian_vector_products`.
    """
    factor, ridge = objective.scaling.factor[columns], objective.penalty.ridge
    scale = scipy.sparse.diags_array(factor / objective.weight**0.5, format="csr")
    at, place = _Model.of(objective, theta), _places(objective, columns)
    if vectors is None:
        product = objective.blocks.total(_sparse_sums, at, place, None)
        product.data *= np.repeat(scale.data, np.diff(product.indptr)) * scale.data[product.indices]
    else:
        product = scale @ objective.blocks.total(_sparse_sums, at, place, scale @ vectors)
    if not ridge.size:
        return product
    ridges = scipy.sparse.diags_array(ridge[columns], format="csr")
    return product + (ridges if vectors is None else ridges @ vectors)


def _sparse_sums(block: Block, at: _Model, place: np.ndarray, vectors: Any) -> Any:
    size = int(place.max()) + 1
    total = scipy.sparse.csr_array((size, size if vectors is None else vectors.shape[1]))
    for rows in scaled_rows(block, lambda tile, _: np.sqrt(at.own_curvatures(tile)[:, 0]), at.shift, place):
        product = rows.T.tocsr() @ (rows if vectors is None else rows @ vectors)
        total = total + product if total.nnz else product
    return total


def scaled_rows(
    block: Block, factors: Callable[[Block, slice], np.ndarray], shift: np.ndarray, place: np.ndarray
) -> Iterator[Any]:
    """Each tile's rows times their `factors`, as SciPy's sparse matrices. Each column goes to its `place`.

    `factors` is given a tile, and which of the block's rows it has.
    """
    size, first = int(place.max()) + 1, 0
    for tile in tiles(block, SPARSE_TILE_ENTRIES * len(block.target) // (stored(block.rows) + 1) + 1):
        count = len(tile.target)
        room = stored(tile.rows) + count + 1
        values, places, starts = np.empty(room), np.empty(room, np.int32), np.empty(count + 1, np.int32)
        compress(tile.rows, factors(tile, slice(first, first + count)), shift, place, values, places, starts)
        first += count
        yield scipy.sparse.csr_array(
            (values[: starts[-1]], places[: starts[-1]], starts), shape=(count, size)
        )


def intercept_columns(objective: LinearObjective, theta: np.ndarray) -> np.ndarray:
    """Each output's own Hessian, in the column of its intercept."""
    at = _Model.of(objective, theta)
    if objective.outputs == 1:
        sums = objective.blocks.total(passes.curvature_sums, at.loss, at.weights, at.shift)
    else:
        sums = objective.blocks.total(_moments, at)[0]
    return objective.scaling.gradient(sums, objective.weight)


def softmax_hessian(objective: LinearObjective, theta: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Σ (diag(p) − ppᵀ) ⊗ xxᵀ plus the ridge, in the parameters at the flat positions `chosen`."""
    column, output = np.divmod(chosen, objective.outputs)
    columns, position = np.unique(column, return_inverse=True)
    at, place = _Model.of(objective, theta), _places(objective, columns)
    size, classes = len(columns), objective.outputs
    is_whole = len(chosen) == size * classes
    if is_whole and size >= WANTED_SHARE * len(theta) and can_sweep(objective.blocks, classes):
        sums = objective.sweeps(hessian=True)(theta * objective.scaling.factor[:, None], True)
        first, second = columns[np.array(np.tril_indices(size))]
        hessian = _from_pairs(sums[: -classes - 1, first * (first + 1) // 2 + second], size, classes)
    elif is_whole and max(size, classes) <= MOST_PAIRED:
        hessian = _from_pairs(objective.blocks.total(_pair_sums, at, place), size, classes)
    else:
        across, within = objective.blocks.total(_softmax_products, at, place, position, output)
        hessian = within[:, position] * (output[:, None] == output) - across
    factor = objective.scaling.factor[column]
    hessian *= np.outer(factor / objective.weight, factor)
    if objective.penalty.ridge.size:
        hessian[np.diag_indices(len(chosen))] += objective.penalty.ridge[column]
    return hessian


def _pair_sums(block: Block, at: _Model, place: np.ndarray) -> np.ndarray:
    """Σ weight·pₖ·pₗ·xₐ·x_b, for each pair of classes k > l by each pair of columns a ≥ b.

    The Hessian is symmetric in both pairs, so this is half the work of the whole matrix's one symmetry.
    """
    size, classes = int(place.max()) + 1, at.weights.shape[1]
    pairs = np.tril_indices(classes, -1), np.tril_indices(size)
    counts = [len(firsts) for firsts, _ in pairs]
    sums, step = np.zeros(counts), max(LEAST_SOFTMAX_TILE_ROWS, TILE_ENTRIES // sum(counts))
    rooms = [np.empty(count * step) for count in counts]
    for tile in tiles(block, step):
        probability = at.curvatures(tile)
        weight = tile.weight.copy() if tile.weight.size else np.ones(len(probability))
        for picked, dense in _expanded(tile.rows, weight, at.shift, place, size):
            products = [
                room[: count * len(picked)].reshape(count, -1)
                for room, count in zip(rooms, counts, strict=True)
            ]
            multiply_pairs(probability.take(picked, axis=0).T.copy(), *pairs[0], products[0])
            multiply_pairs(dense.T.copy(), *pairs[1], products[1])
            sums += products[0] @ products[1].T
    return sums


def _from_pairs(sums: np.ndarray, size: int, classes: int) -> np.ndarray:
    """The Hessian from `_pair_sums`, since diag(p) − ppᵀ = Σ pₖ·pₗ·(eₖ − eₗ)(eₖ − eₗ)ᵀ over k > l."""
    by_pair, pair = np.zeros((sums.shape[1], classes, classes)), np.empty((size, size), np.intp)
    first, second = np.tril_indices(classes, -1)
    by_pair[:, first, second] = by_pair[:, second, first] = -sums.T
    by_pair[:, range(classes), range(classes)] = -(by_pair @ np.ones(classes))
    first, second = np.tril_indices(size)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    rows = pair[:, None] * classes + np.arange(classes)[:, None]
    return by_pair.reshape(-1, classes).take(rows, axis=0).reshape(size * classes, -1)


def _softmax_products(
    block: Block, at: _Model, place: np.ndarray, position: np.ndarray, output: np.ndarray
) -> Any:
    size, count = position[-1] + 1, len(position)
    across, within = np.zeros((count, count)), np.zeros((count, size))
    for tile in tiles(block, max(LEAST_SOFTMAX_TILE_ROWS, TILE_ENTRIES // count)):
        probability = at.curvatures(tile)
        weight = tile.weight.copy() if tile.weight.size else np.ones(len(probability))
        for picked, dense in _expanded(tile.rows, weight, at.shift, place, size):
            spread = dense.take(position, axis=1)
            spread *= probability[picked].take(output, axis=1)
            across += spread.T @ spread
            within += spread.T @ dense
    return across, within


def hessian_vector_products(objective: LinearObjective, theta: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The Hessian times `vectors` (columns by vectors by outputs), worked out on the rows themselves.

    Forming the Hessian squares the condition number. This doesn't, so it sees much flatter directions.
    """
    scaling, flat = objective.scaling, vectors.reshape(len(vectors), -1)
    sums = objective.blocks.total(_hessian_vector_sums, _Model.of(objective, theta), scaling.weights(flat))
    product = scaling.gradient(sums, objective.weight)
    if objective.penalty.ridge.size:
        product += objective.penalty.ridge[:, None] * flat
    return product.reshape(vectors.shape)


def _hessian_vector_sums(block: Block, at: _Model, vectors: np.ndarray) -> np.ndarray:
    total = np.zeros(vectors.shape)
    for tile in tiles(block, passes.tile_rows(block, vectors.shape[1])):
        curvature = at.curvatures(tile)[:, None]
        moves = linear_map(tile.rows, vectors, at.shift).reshape(len(curvature), -1, curvature.shape[2])
        if at.softmax:
            moves -= (moves * curvature).sum(axis=2, keepdims=True)
        moves *= curvature * tile.weight[:, None, None] if tile.weight.size else curvature
        passes.add_transposed(tile.rows, moves.reshape(len(moves), -1), at.shift, total)
    return total


def largest_eigenvalue(objective: LinearObjective, theta: np.ndarray) -> float:
    """The Hessian's largest eigenvalue, by Lanczos's method."""

    def times(vector: np.ndarray) -> np.ndarray:
        return hessian_vector_products(objective, theta, vector.reshape(len(theta), 1, -1)).ravel()

    live = objective.scaling.factor[:, None] > 0
    return extremes(times, ((np.random.default_rng(0).normal(size=theta.shape) + 1) * live).ravel()).steepest


def largest_row_curvature(objective: LinearObjective, theta: np.ndarray) -> float:
    """The largest curvature of any one row's loss, with the weights scaled to a mean of 1."""
    largest = max(
        objective.blocks.map(_largest_row_curvature, _Model.of(objective, theta), objective.scaling)
    )
    return largest * objective.statistics.rows / objective.weight


def _largest_row_curvature(block: Block, at: _Model, scaling: Scaling) -> float:
    largest, (_, factor, shift, rest) = 0.0, scaling
    empty = factor[-1] + (np.sum((rest * factor[:-1]) ** 2) if rest.size else 0)
    for tile in tiles(block, LENGTH_TILE_ROWS):
        lengths = np.full(len(tile.target), empty)
        squared_lengths(tile.rows, frozen(shift), frozen(rest), frozen(factor), lengths)
        curvature = at.own_curvatures(tile).max(axis=1)
        largest = max(largest, (lengths * curvature).max(initial=0, where=curvature > 0))
    return float(largest)


def _places(objective: LinearObjective, columns: np.ndarray) -> np.ndarray:
    """Each column's position among `columns`, or -1, as `kernels/gram.py` takes it."""
    place = np.empty(objective.blocks.width + 1, np.int32)
    place.fill(-1)
    place[columns] = np.arange(len(columns))
    return place


def _expanded(rows: Any, factor: np.ndarray, shift: np.ndarray, place: np.ndarray, size: int) -> Any:
    """The rows that count, times the root of their factor, as dense arrays that fit in cache."""
    counted = np.flatnonzero(factor)
    columns = np.flatnonzero(place[:-1] >= 0)
    step = max(TILE_ENTRIES // 2 // size, min(BLAS_ROWS, MOST_EXPANDED_ENTRIES // size), 1)
    dense = np.empty((min(step, len(counted)), size + 1))
    for first in range(0, len(counted), step):
        picked = counted[first : first + step]
        expand(rows, picked, np.sqrt(factor[picked]), shift, place, columns, dense)
        yield picked, dense[: len(picked), :size]
