"""The specialised solver for more columns than rows, where the optimum is a combination of the rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import iadd

import numpy as np
import scipy

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, densify, shape
from thalweg.blocks.threads import in_threads
from thalweg.glm.objective import LinearObjective
from thalweg.glm.penalty import Penalty
from thalweg.glm.scaling import for_auto
from thalweg.glm.statistics import gather_statistics
from thalweg.kernels.columns import add_columns, standardise
from thalweg.kernels.storage import NOTHING, aligned_zeros, frozen, readable, tiles
from thalweg.kernels.working_set import add_gram

CHUNK_BYTES = 1 << 22  # of columns that are centred and scaled at a time: the rows are never copied whole
LEAST_CHUNK = 1024  # columns. Each chunk adds to the whole matrix, which fewer wouldn't repay
MOST_LEVERAGE = 1e7  # up to this ridge leverage, the ridge outweighs rounding in the rows' products
PIVOT, WEAK_RIDGE_PIVOT = 1e-14, 1e-9  # smaller relative pivots are dropped. A weak ridge magnifies rounding
LEAST_FLOAT32_PRODUCTS = 4e6  # rows² × columns. Fewer cost no more than the passes that refine their answer
FEW_ROWS, FEW_ROWS_BYTES = 320, 1 << 19  # up to so many, our kernel beats BLAS, on chunks that stay in cache
MOST_REFINEMENTS = 4  # a limit only: one usually gives all the digits that are asked for
SLOWEST_REFINEMENT = 1e-3  # a refinement that leaves more of the squared error shows that float32 won't do

NO_COLUMNS = np.empty(0, int)
Solver = Callable[[LinearObjective], tuple[np.ndarray, float]]


class KernelRidge:
    """Solves (K + diag(slack))·a + b = y with Σa = 0, or with b = 0 where there is no intercept."""

    def __init__(self, products: np.ndarray, slack: np.ndarray, intercept: bool) -> None:
        # Centring makes K singular. A constant added to it mends that, and under Σa = 0 changes nothing.
        matrix = products + intercept * products.trace() / products.size
        factorise, self._solve = scipy.linalg.lapack.get_lapack_funcs(("potrf", "potrs"), dtype=matrix.dtype)
        matrix.ravel()[:: len(matrix) + 1] += slack
        self._factor, failed = factorise(matrix.T, lower=True, overwrite_a=True, clean=False)
        self.is_definite = not failed
        self._of_ones = self._inverse(np.ones(len(matrix))) if intercept else None

    def solve(self, y: np.ndarray) -> tuple[np.ndarray, float]:
        """The dual coefficients a, and the intercept b."""
        dual = self._inverse(y)
        if self._of_ones is None:
            return dual, 0.0
        intercept = dual.sum() / self._of_ones.sum()
        return dual - intercept * self._of_ones, float(intercept)

    def _inverse(self, vector: np.ndarray) -> np.ndarray:
        size = np.abs(vector).max() or 1.0  # keeps it within the range of float32
        return self._solve(self._factor, vector / size, lower=True)[0].astype(float) * size


class RowSpace:
    """The rows' Gram matrix K = X·Xᵀ, with the columns centred and divided by the root of their ridge.

    By the representer theorem, the optimum is w = Xᵀa for some dual coefficients a (Schölkopf, Herbrich and
    Smola, 2001). Rows of no weight are left out, and so are any columns that are kept `apart`.
    """

    def __init__(
        self, objective: LinearObjective, precision: type = np.float64, apart: np.ndarray = NO_COLUMNS
    ) -> None:
        """`precision` is that of the products. Only `reduced` and `restored` allow for columns `apart`."""
        assert isinstance(objective.blocks, InMemory)
        block, threads, width = objective.blocks.block, objective.blocks.threads, objective.blocks.width
        if block.weight is not None and not block.weight.all():
            block = block.counted()
        self._rows = readable(block.rows if isinstance(block.rows, np.ndarray) else densify(block.rows))
        self._objective, self._block, self._precision = objective, block, np.dtype(precision)
        self._mean = frozen(objective.statistics.mean * objective.intercept)
        self._root = np.sqrt(objective.inverse_ridge[:-1])
        self._apart, self._apart_root = apart, self._root[apart]
        self._root[apart] = 0
        self.weight = np.ones(len(block.target)) if block.weight is None else block.weight
        shares = [range(width * each // threads, width * (each + 1) // threads) for each in range(threads)]
        self.products: np.ndarray = reduce(iadd, in_threads(self._products_of, shares))

    @cached_property
    def residuals(self) -> np.ndarray:
        """Of the null model, under the squared loss."""
        target, offset = self._block.target, self._block.offset
        return target - self._objective.null_model()[-1] - (0 if offset is None else offset)

    def least_squares(self, alpha: float = 1.0) -> Iterator[tuple[np.ndarray, float]]:
        """Ever better points for the squared loss under `alpha` times the ridge, each with a lower bound.

        The first is kernel ridge regression's, and the rest come from iterative refinement on the rows
        themselves (Higham, "Accuracy and Stability of Numerical Algorithms", chapter 12). The bound is the
        dual objective α·(aᵀy − ½·Σ slack·a² − ½·aᵀKa), which is worked out on the rows too.
        """
        objective = self._objective
        slack = alpha * objective.weight / self.weight
        ridge = KernelRidge(self.products, slack, objective.intercept)
        dual, intercept, error, last_size = np.zeros(len(slack)), 0.0, self.residuals, np.inf
        for _ in range(MOST_REFINEMENTS + 1):
            size = error @ (error * self.weight)
            if not (ridge.is_definite and size < SLOWEST_REFINEMENT * last_size):
                return
            more, shift = ridge.solve(error)
            dual, intercept, last_size = dual + more, intercept + shift, size
            coef, ridge_value = self.coefficients(dual)
            bound = alpha * (dual @ (self.residuals - slack * dual / 2) - ridge_value)
            yield self.theta(coef[:, None], objective.null_model()[-1] + intercept), float(bound)
            error = self.residuals - intercept - slack * dual - (self._rows @ coef - self._mean @ coef)

    def reduced(self, rounding: float) -> LinearObjective:
        """An equivalent objective on few columns: K's pivoted Cholesky factor, and then those kept apart."""
        objective, products = self._objective, self.products
        least = products.diagonal().max() * rounding
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(
            products.T, tol=least, lower=True, overwrite_a=True
        )
        factor = np.tril(factor[:, :rank])
        self._factor, self._pivots = factor[:rank], pivots[:rank] - 1
        apart = (self._rows[:, self._apart] - self._mean[self._apart]) * self._apart_root
        rows = np.ascontiguousarray(np.hstack([factor[np.argsort(pivots)], apart]))
        block, width = self._block._replace(rows=rows), rows.shape[1]
        statistics = gather_statistics(block, width, objective.classes, False)
        penalty = Penalty(np.append(np.ones(width), 0) if objective.penalty.ridge.size else NOTHING, NOTHING)
        scaling = for_auto(statistics, objective.intercept)
        return replace(objective.on(block), statistics=statistics, scaling=scaling, user_penalty=penalty)

    def restored(self, coefficients: np.ndarray) -> np.ndarray:
        """The point that coefficients of the reduced objective stand for."""
        dual, rank = np.zeros((len(self._rows), self._objective.outputs)), len(self._pivots)
        dual[self._pivots], _ = scipy.linalg.lapack.dtrtrs(
            self._factor, coefficients[:rank], lower=1, trans=1
        )
        coef = np.transpose([self.coefficients(each)[0] for each in dual.T])
        coef[self._apart] = coefficients[rank:-1] * self._apart_root[:, None]
        return self.theta(coef, coefficients[-1])

    def coefficients(self, dual: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients that dual ones a stand for, and their penalty ½·aᵀKa, from the rows."""
        sums = self._combined(dual)
        coef = sums * self._objective.inverse_ridge[:-1]
        return coef, float(sums @ coef) / 2

    def _combined(self, dual: np.ndarray) -> np.ndarray:
        """Xᵀa for the centred columns."""
        rows = InMemory(Block(self._rows, dual, dual), self._objective.blocks.threads)
        shift = self._objective.scaling.shift  # only a large mean need come off each entry
        return (
            rows.total(_weighted_sums, shift)
            - (self._mean - shift if shift.size else self._mean) * dual.sum()
        )

    def theta(self, coef: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """The point in the scaled variables, from the coefficients and intercepts of the centred columns."""
        return self._objective.scaling.theta(np.concatenate([coef, [intercepts - self._mean @ coef]]))

    def _products_of(self, columns: range) -> np.ndarray:
        rows = len(self._rows)
        if rows <= FEW_ROWS and self._precision == np.float32:
            return self._products_of_few_rows(columns)
        most = max(CHUNK_BYTES // (rows * self._precision.itemsize), LEAST_CHUNK)
        step = -(-len(columns) // (len(columns) // most + 1))  # chunks of about equal width
        room, total = np.empty(rows * step, self._precision), np.zeros((rows, rows), self._precision)
        for first in columns[::step]:
            chunk = room[: rows * min(step, columns.stop - first)].reshape(rows, -1)
            standardise(self._rows, first, self._mean, self._root, chunk)
            total += chunk @ chunk.T
        return total

    def _products_of_few_rows(self, columns: range) -> np.ndarray:
        rows, step = len(self._rows), FEW_ROWS_BYTES // 64 // len(self._rows) * 16  # whole cache lines
        room, ones = aligned_zeros(rows * step // 2).view(np.float32), np.ones(step, np.float32)
        slots = np.arange(rows + -rows % 4) % rows
        total = np.zeros((len(slots), len(slots)))
        for first in columns[::step]:
            chunk = room[: rows * min(step, columns.stop - first)].reshape(rows, -1)
            standardise(self._rows, first, self._mean, self._root, chunk)
            add_gram(frozen(chunk), slots, ones, 0, total)
        return total[:rows, :rows].astype(np.float32)


def precisions(objective: LinearObjective) -> list[type]:
    """Those to try in turn for the rows' products, under the squared loss."""
    is_large = objective.blocks.rows**2 * objective.blocks.width >= LEAST_FLOAT32_PRODUCTS
    return [np.float32, np.float64] if is_large else [np.float64]


def _weighted_sums(block: Block, shift: np.ndarray) -> np.ndarray:
    sums = aligned_zeros(shape(block.rows)[1])
    for tile in tiles(block):
        add_columns(tile, shift, sums)
    return sums


class RowSpaceSolver:
    """Solves the problem in the `RowSpace`, and maps the answer back.

    A column of huge values, such as a timestamp, would leave the others no digits in the rows' products.
    Where such columns are few, they are kept apart.
    """

    name = "Newton in the span of the rows"

    def __init__(self, objective: LinearObjective, null_loss: float, solve: Solver) -> None:
        """`solve` gives an optimum and its lower bound."""
        self._objective, self._solve = objective, solve
        most = MOST_LEVERAGE / objective.typical_curvature(null_loss)
        self._well_conditioned, self._apart = objective.ridge_leverage < most, NO_COLUMNS
        if objective.penalty.ridge.size and not self._well_conditioned:
            leverages = objective.mean_squares() * objective.inverse_ridge[:-1] / objective.statistics.rows
            by_size = leverages.argsort()
            apart = by_size[leverages[by_size].cumsum() >= most]
            if len(apart) < objective.blocks.rows:
                self._well_conditioned, self._apart = True, apart

    def attempts(self, budget: int, tol: float) -> Iterator[tuple[int, np.ndarray, float]]:
        objective = self._objective
        if objective.family.quadratic and self._well_conditioned and not self._apart.size:
            points = (
                point for each in precisions(objective) for point in RowSpace(objective, each).least_squares()
            )
            for step, point in zip(range(1, budget + 1), points, strict=False):
                yield step, *point
            return
        space = RowSpace(objective, apart=self._apart)
        reduced = space.reduced(PIVOT if self._well_conditioned else WEAK_RIDGE_PIVOT)
        theta, lower_bound = self._solve(reduced)
        nothing_lost = (
            self._well_conditioned or reduced.blocks.width >= reduced.blocks.rows - objective.intercept
        )
        yield 1, space.restored(reduced.scaling.coefficients(theta)), lower_bound if nothing_lost else -np.inf
