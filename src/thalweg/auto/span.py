"""A way down for more columns than rows: the optimum is a combination of the rows, so look only there."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, densify
from thalweg.blocks.threads import in_threads
from thalweg.kernels.storage import NOTHING
from thalweg.objectives.linear import LinearObjective, Penalty
from thalweg.objectives.scaling import for_auto
from thalweg.objectives.summary import summarise

CHUNK = 1024  # columns
FIRM = 1e7  # up to this stiffness, the ridge outweighs rounding in the rows' products

Solver = Callable[[LinearObjective], tuple[np.ndarray, float]]


class RowSpan:
    name = "Newton in the span of the rows"

    def __init__(self, objective: LinearObjective, baseline: float, patience: int, solve: Solver) -> None:
        """`solve` gives an objective's optimum and a floor. `patience` is the steps to try elsewhere first."""
        assert isinstance(objective.blocks, InMemory)
        self._objective, self.patience, self._solve = objective, patience, solve
        self._block = objective.blocks.block
        self._firm = objective.stiffness() * objective.typical_curvature(baseline) < FIRM
        self._mean = objective.summary.mean * objective.intercept
        self._root = np.sqrt(objective.give()[:-1])

    def attempts(self, budget: int, tol: float) -> Iterator[tuple[int, np.ndarray, float]]:
        objective, block = self._objective, self._block
        if block.weight is not None and not block.weight.all():
            block = block.part(np.flatnonzero(block.weight))
        self._rows = block.rows if isinstance(block.rows, np.ndarray) else densify(block.rows)
        chunks, threads = range(0, objective.blocks.width, CHUNK), objective.blocks.threads
        products = sum(in_threads(self._products, [chunks[first::threads] for first in range(threads)]))
        direct = objective.loss == "squared" and self._firm
        amounts, intercepts, floor = (self._least_squares if direct else self._reduced)(block, products)
        coefficients = np.vstack([*((amounts.T @ self._chunk(first)).T for first in chunks), intercepts])
        coefficients[:-1] *= self._root[:, None]
        coefficients[-1] -= self._mean @ coefficients[:-1]
        yield 1, objective.scaling.theta(coefficients), floor

    def _chunk(self, first: int) -> np.ndarray:
        """Some columns, centred, and in units where the ridge or the norm counts each alike."""
        columns = slice(first, first + CHUNK)
        chunk = self._rows[:, columns] - self._mean[columns]
        chunk *= self._root[columns]
        return chunk

    def _products(self, firsts: range) -> np.ndarray:
        total = np.zeros((len(self._rows),) * 2)
        for chunk in map(self._chunk, firsts):
            total += chunk @ chunk.T
        return total

    def _least_squares(self, block: Block, products: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The amount of each row in the optimum, the intercepts, and a floor."""
        level = self._objective.level()[-1]
        misses = block.target - level - (0 if block.offset is None else block.offset)
        products.reshape(-1)[:: len(misses) + 1] += self._objective.weight / (
            1 if block.weight is None else block.weight
        )
        amounts = lapack.dposv(products.T, misses, lower=True, overwrite_a=True)[1]
        return amounts[:, None], level, float(amounts @ misses) / 2

    def _reduced(self, block: Block, products: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The same, by a descent on a few columns that have the same products between rows."""
        objective, count = self._objective, len(products)
        least = products.diagonal().max() * (1e-14 if self._firm else 1e-9)
        factor, pivots, rank, _ = lapack.dpstrf(products.T, tol=least, lower=True, overwrite_a=True)
        factor = np.tril(factor[:, :rank])
        block = block._replace(rows=np.ascontiguousarray(factor[np.argsort(pivots)]))
        summary = summarise(
            block, rank, len(objective.summary.target_sums) * objective.kind.classifies, False
        )
        ridge = np.append(np.ones(rank), 0) if objective.penalty.ridge.size else NOTHING
        scaling = for_auto(summary, objective.intercept)
        theta, floor = self._solve(
            replace(
                objective.on(block), summary=summary, scaling=scaling, user_penalty=Penalty(ridge, NOTHING)
            )
        )
        coefficients, amounts = scaling.coefficients(theta), np.zeros((count, objective.outputs))
        amounts[pivots[:rank] - 1] = lapack.dtrtrs(factor[:rank], coefficients[:-1], lower=True, trans=1)[0]
        nothing_lost = self._firm or rank >= count - objective.intercept
        return amounts, coefficients[-1], floor if nothing_lost else -np.inf
