"""The proximal Newton subproblem on copied columns, solved by sweeps of them or on their Gram matrix."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from thalweg.glm.coordinate_descent import minimise_quadratic
from thalweg.kernels.working_set import add_combination, add_gram, measure_columns, sweep_columns, try_step

ANDERSON_SWEEPS = 4  # between extrapolations. Results differ little from 3 to 5
JITTER = 1e-6  # of a column's mean square, added to its diagonal to outweigh the rounding of float32
FIRST_RATE, SLOWEST_RATE = 0.45, 0.99  # of the KKT violation is left by a sweep, until measured and at most
GRAM_TOL = 1e-10  # of the gain, which leaves the violation at about the rounding of float32
MOST_GRAM_COLUMNS = 3000  # the matrix and its factor then take 150 MB

# Costs, in the cost model's nanoseconds.
MODEL_SWEEPS = 3  # making a model and checking its step take about as long as so many
DENSE_ENTRY, UNCACHED_ENTRY, SPARSE_ENTRY, SWEEP_CALL = 0.1, 0.2, 1.2, 4e3
CACHED_ENTRIES = 4e6  # fit the last-level cache
GRAM_PRODUCT, SOLVE_CUBE, SOLVE_SQUARE, SOLVE_CALL = 0.011, 1 / 40, 10, 6e4


def dense_costs(columns: int, rows: int, known: int = 0) -> tuple[float, float]:
    """Of a sweep of so many dense columns, and of a solve on their Gram matrix, if so many are `known`."""
    entry = DENSE_ENTRY if rows * columns < CACHED_ENTRIES else UNCACHED_ENTRY
    products = GRAM_PRODUCT * rows * (columns**2 - known**2) / 2
    solve = (SOLVE_CUBE * columns + SOLVE_SQUARE) * columns**2 + SOLVE_CALL
    gram = products + solve if columns <= MOST_GRAM_COLUMNS else np.inf
    return entry * rows * columns + SWEEP_CALL, gram


class RowState(NamedTuple):
    """What is known of each row. The arrays in float32 have units that keep them within its range."""

    z: np.ndarray
    slopes: np.ndarray
    """Weighted ℓ′."""
    curvatures: np.ndarray
    """Weighted ℓ″, in float32."""
    curvature_unit: float
    moves: np.ndarray
    """What the model's step adds to z, less the intercept's part, in float32."""
    move_unit: float


class QuadraticModel(NamedTuple):
    """The objective's expansion to second order in some coefficients, with the intercept at its best."""

    slots: np.ndarray
    start: np.ndarray
    gradient: np.ndarray
    """Of the loss."""
    l1: np.ndarray
    ridge: np.ndarray
    means: np.ndarray
    """Of the columns, under the curvatures."""
    diagonal: np.ndarray
    intercept_curvature: float
    """0 where no intercept is fitted."""


class ModelSolver:
    """Minimises a `QuadraticModel` by coordinate descent, and leaves its step's moves in the `RowState`.

    Sweeps of the columns are accelerated by Anderson extrapolation (Bertrand and Massias, AISTATS 2021).
    Dense columns are multiplied out instead, as soon as the sweeps' rate foretells that this is cheaper.
    """

    def __init__(self, columns: Any, rows: RowState, constant: bool) -> None:
        """`constant` says that the curvatures never change."""
        self._columns, self._rows, self._constant, self._rate = columns, rows, constant, FIRST_RATE
        self._dense = isinstance(columns, np.ndarray)
        self._moments = np.full((2, len(columns) if self._dense else len(columns.starts)), np.nan)
        self._scratch = np.empty_like(rows.moves)
        self._gram, self._multiplied = np.empty((0, 0)), np.empty(0, int)
        self._places = np.full(self._moments.shape[1] * self._dense, -1)
        self.cost = 0.0
        """Of the work so far."""

    def model(
        self, slots: np.ndarray, terms: np.ndarray, intercept_slope: float, intercept_curvature: float
    ) -> QuadraticModel:
        """The model under the present curvatures. The rows of `terms` are start, gradient, l1 and ridge."""
        new = slots[np.isnan(self._moments[0, slots])] if self._constant else slots
        measure_columns(self._columns, new, self._rows.curvatures, self._moments)
        sums, squares = self._moments.take(slots, axis=1) * self._rows.curvature_unit
        (start, gradient, l1, ridge), means = terms, sums / (intercept_curvature or np.inf)
        diagonal = np.maximum(squares - sums * means, 0) + JITTER * squares + ridge
        gradient = gradient - means * intercept_slope
        return QuadraticModel(slots, start, gradient, l1, ridge, means, diagonal, intercept_curvature)

    def minimise(self, model: QuadraticModel, violation: float, enough: float, limit: float) -> np.ndarray:
        """A point where the KKT `violation` has fallen to `enough`, unless `cost` reaches `limit` first."""
        x, resting = model.start.copy(), ~(model.diagonal > 0)
        self._rows.moves[:] = 0
        sweep, gram = self._costs(model.slots)
        self.cost += MODEL_SWEEPS * sweep
        while True:
            if sweep * math.log(enough / violation) / math.log(self._rate) > gram:
                self.cost += gram
                return self._on_gram(model, ~resting)
            steps, before = np.empty((ANDERSON_SWEEPS, len(x))), violation
            sweeps, violation = sweep_columns(
                self._columns, model, self._rows, x, resting, before, enough, steps
            )
            self.cost += sweeps * sweep
            if not (violation > enough and self.cost < limit):
                return x
            self._extrapolate(model, steps, x)
            rate = min((violation / before) ** (1 / sweeps), SLOWEST_RATE)
            self._rate = math.sqrt(self._rate * rate)  # one round alone is a poor guide
            sweep, gram = self._costs(model.slots[~resting])

    def _costs(self, slots: np.ndarray) -> tuple[float, float]:
        """Of a sweep of these columns, and of a solve on their Gram matrix."""
        if self._dense:
            known = int(np.count_nonzero(self._places[slots] >= 0)) if self._constant else 0
            return dense_costs(len(slots), self._columns.shape[1], known)
        starts = self._columns.starts
        return SPARSE_ENTRY * (starts[slots + 1] - starts[slots]).sum() + SWEEP_CALL, np.inf

    def _on_gram(self, model: QuadraticModel, awake: np.ndarray) -> np.ndarray:
        """The minimum, with the coefficients that aren't `awake` at zero."""
        rows, x = self._rows, np.zeros(len(model.start))
        among = (awake | (model.start != 0)).nonzero()[0]
        slots, start, means, count = model.slots[among], model.start[among], model.means[among], len(among)
        hessian = self._products(slots)
        hessian -= np.outer(means, means * model.intercept_curvature)
        hessian.ravel()[:: count + 1] = model.diagonal[among]
        gradient = model.gradient[among] + model.ridge[among] * start
        x[among] = minimise_quadratic(hessian, gradient, start, model.l1[among], GRAM_TOL)
        rows.moves[:] = 0
        add_combination(self._columns, model.slots, (x - model.start) / rows.move_unit, rows.moves)
        return x

    def _products(self, slots: np.ndarray) -> np.ndarray:
        """XᵀCX for these columns. While the curvatures are constant, only new products are worked out."""
        known = len(self._gram) if self._constant and len(self._gram) < 2 * len(slots) else 0
        if not known:
            self._places[:] = -1
        new = slots[self._places[slots] < 0]
        self._places[new] = np.arange(known, known + len(new))
        self._multiplied = np.concatenate([self._multiplied[:known], new, new[:1].repeat(-len(new) % 4)])
        gram = np.zeros((len(self._multiplied),) * 2)
        gram[:known, :known] = self._gram[:known, :known]
        add_gram(self._columns, self._multiplied, self._rows.curvatures, known, gram)
        self._gram, places = gram, self._places[slots]
        return gram.take(places, axis=0).take(places, axis=1) * self._rows.curvature_unit

    def _extrapolate(self, model: QuadraticModel, steps: np.ndarray, x: np.ndarray) -> None:
        """Try the affine combination of the latest iterates whose `steps` most nearly cancel."""
        _, shares, singular = scipy.linalg.lapack.dposv(
            (steps * model.diagonal) @ steps.T, np.ones(len(steps))
        )
        if not singular:
            undone = shares.cumsum()  # a step is taken back by the share of the iterates before it
            try_step(
                self._columns, model, self._rows, x, (undone[:-1] / -undone[-1]) @ steps[1:], self._scratch
            )
