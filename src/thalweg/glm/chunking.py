"""The specialised solver for a hinge loss under a weak ridge, where few rows are on or inside the margin."""

from collections.abc import Iterator

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.glm.interior_point import hinge_dual
from thalweg.glm.objective import LinearObjective
from thalweg.glm.row_space import RowSpace
from thalweg.kernels import passes
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import tiles

LEAST_NEW_ROWS, GROWTH = 100, 0.5  # a round adds up to so many rows, or this share of those that it keeps
NEAR_MARGIN = 1.1  # a row with a smaller margin may well be a support row at the next round
LOOSEST, FORCING = (
    0.03,
    0.1,
)  # a round's relative gap is at most this, and this share of the bound's last rise
TIGHTEST = 0.3  # of `tol`
TRIAL_ROUNDS, CROWDED = 4, 2  # after these, so many times `most_rows` inside the margin show noisy labels
MISFIT = 0.1  # a chunk that gets this share of its own rows wrong needs no further trial
MOST_ROUNDS = 40  # a limit only: ten or so find the support


class Chunking:
    """Solves the problem on a chunk of the rows, then swaps rows beyond the margin for the worst of the rest.

    See Boser, Guyon and Vapnik (COLT 1992). The other rows have a slope of 0, which is feasible, so the
    chunk's dual objective is a lower bound for all the rows. It gives up where the support would exceed
    `most_rows`.
    """

    name = "interior points on the support rows"

    def __init__(self, objective: LinearObjective, most_rows: int) -> None:
        assert isinstance(objective.blocks, InMemory)
        self._objective, self._block, self._most_rows = objective, objective.blocks.block, most_rows

    def attempts(self, budget: int, tol: float) -> Iterator[tuple[int, np.ndarray, float]]:
        objective, block = self._objective, self._block
        weight = (np.ones(len(block.target)) if block.weight is None else block.weight) / objective.weight
        classes = [np.flatnonzero((block.target == label) & (weight > 0)) for label in (0, 1)]
        if not all(map(len, classes)):
            return
        chunk = np.concatenate([rows[:: len(rows) // LEAST_NEW_ROWS + 1] for rows in classes])
        precision, last_bound = max(LOOSEST, TIGHTEST * tol), 0.0
        for rounds in range(1, min(budget, MOST_ROUNDS) + 1):
            theta, lower_bound = self._solve(block.part(chunk), precision)
            yield rounds, theta, lower_bound
            margin = np.where(weight > 0, self._margins(theta), np.inf)
            last, chunk = chunk, _next_chunk(chunk, margin)
            judged = rounds >= TRIAL_ROUNDS or np.mean(margin[last] < 0) > MISFIT
            crowded = judged and np.count_nonzero(margin < 1) > CROWDED * self._most_rows
            stuck = precision == TIGHTEST * tol and np.isin(chunk, last).all()
            if len(chunk) > self._most_rows or crowded or stuck or len(set(block.target[chunk])) < 2:
                return
            rise = 1 - last_bound / lower_bound if lower_bound > 0 else 0.0
            precision, last_bound = max(min(FORCING * rise, precision), TIGHTEST * tol), lower_bound

    def _margins(self, theta: np.ndarray) -> np.ndarray:
        scaling = self._objective.scaling
        return np.concatenate(
            list(self._objective.blocks.map(_margins, scaling.weights(theta), scaling.shift))
        )

    def _solve(self, rows: Block, tol: float) -> tuple[np.ndarray, float]:
        """The optimum on these rows alone, and its dual objective."""
        objective = self._objective
        space, sign = RowSpace(objective.on(rows, objective.weight)), 2 * rows.target - 1
        kinks = sign if rows.offset is None else sign - rows.offset
        limits = sign * space.weight / objective.weight
        dual, intercept = hinge_dual(space.products, kinks, limits, objective.intercept, tol)
        coef, penalty = space.coefficients(dual)
        return space.theta(coef[:, None], np.array([intercept])), float(dual @ kinks) - penalty


def _next_chunk(chunk: np.ndarray, margin: np.ndarray) -> np.ndarray:
    near = margin < NEAR_MARGIN
    kept = chunk[near[chunk]]
    near[chunk] = False
    others = np.flatnonzero(near)
    worst = others[np.argsort(margin[others])[: max(LEAST_NEW_ROWS, int(GROWTH * len(kept)))]]
    return np.sort(np.concatenate([kept, worst]))


def _margins(block: Block, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    parts = tiles(block, passes.tile_rows(block, 1))
    z = np.concatenate([linear_map(tile.rows, weights, shift)[:, 0] for tile in parts])
    return (2 * block.target - 1) * (z if block.offset is None else z + block.offset)
