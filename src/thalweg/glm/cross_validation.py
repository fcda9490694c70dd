"""`alpha="cv"`: k-fold cross-validation along a warm-started path of penalties.

The path follows Friedman, Hastie and Tibshirani, Journal of Statistical Software 33, 2010.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Protocol

import numpy as np
import scipy

from thalweg.blocks.memory import InMemory
from thalweg.glm.coordinate_descent import minimise_quadratic
from thalweg.glm.costs import CostModel, Shape
from thalweg.glm.folds import splits, structure_of
from thalweg.glm.formulation import penalty_units
from thalweg.glm.hessian import arrowhead_hessians
from thalweg.glm.objective import LinearObjective
from thalweg.glm.options import Options
from thalweg.glm.penalty import Penalty
from thalweg.glm.plan import steps_before_row_space
from thalweg.glm.row_space import RowSpace, precisions
from thalweg.glm.scaling import Scaling
from thalweg.glm.solver import LinearSolver
from thalweg.kernels.storage import NOTHING

L1_PATH = np.geomspace(1, 1e-6, 37)  # shares of the alpha that zeroes every coefficient, six to a decade
RIDGE_PATH = np.geomspace(1e8, 1e-7, 31)  # multiples of the critical ridge, two to a decade
FIRST_RIDGE = 14  # ten times the critical ridge: a little on the strong side, where fits are cheap
LEAST_L1_RATIO = 1e-3  # keeps the top of the path finite as the penalty nears a ridge, as in glmnet
LEAST_IMPROVEMENT = 1e-5  # relative: the folds are fitted no more precisely than this
CLEARLY_WORSE = 1.01  # times the lowest held-out loss
L1_PATIENCE, RIDGE_PATIENCE = 3, 2  # penalties to try past the best. The L1 path is finer and less smooth
FOLD_TOL, NONSMOOTH_FOLD_TOL = 1e-5, 1e-3  # ten times the default tolerances: enough to rank the penalties
WIDE = 2  # columns per row, from which the search runs in the row space
ROW_SPACE_PIVOT = 1e-12  # a smaller relative pivot of the rows' Gram matrix is rounding
MOST_FLOAT32_CONDITION = 1e4  # up to here, float32 gives the least eigenvalue three digits
FLOAT32_SOLVES = 2  # the second refines the first, so that its gradient alone can certify it
SPAN_TOL = 1e-10  # tight enough that the duality gap still certifies the answer once it is mapped back
MOST_GRAM_COLUMNS = 1000  # each fold keeps a matrix of this size squared


class _Folds(Protocol):
    """A way to find the held-out loss of a penalty."""

    thetas: list[Any]
    """Each fold's point for the last penalty, from which the next one starts."""

    def held_out_loss(self, alpha: float) -> float: ...


def choose_alpha(objective: LinearObjective, options: Options) -> tuple[float, np.ndarray | None]:
    """The best alpha, and a point near its optimum."""
    statistics, own = objective.statistics, objective.scaling
    unit = penalty_units(statistics, options)
    scaling = Scaling.of(statistics, own.centre, unit, objective.intercept)
    bare = replace(objective, user_penalty=Penalty(NOTHING, NOTHING), scaling=scaling)
    alpha, theta = _choose(bare, unit, options)
    return alpha, None if theta is None else own.theta(scaling.coefficients(theta))


def _choose(bare: LinearObjective, unit: np.ndarray, options: Options) -> tuple[float, np.ndarray | None]:
    """For an objective without a penalty, in the variables that the penalty applies to."""
    blocks = bare.blocks
    if (
        options.l1_ratio
        or any(structure_of(blocks))  # the row space keeps neither groups nor times
        or blocks.width < WIDE * blocks.rows
        or steps_before_row_space(CostModel(Shape.of(bare))) is None
    ):
        return _choose_by_columns(bare, unit, options.l1_ratio)
    # The rows' products are the main cost, so the optimum is found while they are at hand.
    if bare.family.quadratic:
        for precision in precisions(bare):
            folds = _RowSpaceFolds(bare, span := RowSpace(bare, precision))
            if folds.condition < MOST_FLOAT32_CONDITION:
                break
        alpha, _ = _search(folds, *_path(bare, unit, 0), 0)
        points = list(islice(span.least_squares(alpha), 1 if precision is np.float64 else FLOAT32_SOLVES))
        return alpha, points[-1][0] if points else None
    span = RowSpace(bare)
    reduced = span.reduced(ROW_SPACE_PIVOT)
    unit = np.ones(reduced.blocks.width)
    alpha, theta = _choose_by_columns(reduced, unit, 0)
    chosen = replace(reduced, user_penalty=Penalty.of(alpha, 0, unit))
    theta = LinearSolver(chosen, None if bare.family.nonsmooth else SPAN_TOL, theta).solve()[0].theta
    return alpha, span.restored(reduced.scaling.coefficients(theta))


def _choose_by_columns(
    objective: LinearObjective, unit: np.ndarray, l1_ratio: float
) -> tuple[float, np.ndarray | None]:
    tall = objective.blocks.width <= min(objective.blocks.rows, MOST_GRAM_COLUMNS)
    _, by_time = structure_of(objective.blocks)  # a fold then trains on less than all the other rows
    kind = _GramFolds if objective.family.quadratic and tall and not by_time else _RefittedFolds
    folds = kind(objective, partial(Penalty.of, l1_ratio=l1_ratio, unit=unit))
    return _search(folds, *_path(objective, unit, l1_ratio), l1_ratio)


def _search(
    folds: _Folds, alphas: np.ndarray, first: int, l1_ratio: float
) -> tuple[float, np.ndarray | None]:
    """Follow the held-out loss downhill along the path: to weaker penalties, or else to stronger ones."""
    lowest, best, thetas = np.inf, first, folds.thetas
    for indices in (range(first, len(alphas)), range(first - 1, -1, -1)):
        folds.thetas = list(thetas)
        for index in indices if best == first else ():
            loss = folds.held_out_loss(alphas[index])
            if loss < lowest * (1 - LEAST_IMPROVEMENT):
                lowest, best, thetas = loss, index, list(folds.thetas)
                continue
            clearly_worse = loss > CLEARLY_WORSE * lowest
            if not l1_ratio:
                patience = 1 if clearly_worse else RIDGE_PATIENCE
            elif best or clearly_worse:
                patience = L1_PATIENCE
            else:  # L1 lets in one column at a time, and the first ones may be of no use alone
                patience = len(alphas)
            if abs(index - best) >= patience:
                break
    return float(alphas[best]), np.mean(thetas, axis=0) if thetas else None


def _path(objective: LinearObjective, unit: np.ndarray, l1_ratio: float) -> tuple[np.ndarray, int]:
    """The penalties, from strongest to weakest, and the index of the one to try first."""
    null_model = objective.evaluate(objective.null_model())
    if l1_ratio:
        zeroes_all = np.abs(objective.centred(null_model.gradient)).max(initial=0) / max(
            l1_ratio, LEAST_L1_RATIO
        )
        return (zeroes_all or 1.0) * L1_PATH, 0
    # At the critical ridge, a row can move its own prediction by about its residual.
    squares = objective.statistics.variance * np.divide(1, unit, out=np.zeros(len(unit)), where=unit > 0) ** 2
    critical = (
        objective.typical_curvature(null_model.loss) * (squares.sum() or 1.0) / objective.statistics.count
    )
    return critical * RIDGE_PATH, FIRST_RIDGE


class _RefittedFolds:
    """Held-out losses by refitting each fold, from its optimum for the last penalty."""

    def __init__(self, objective: LinearObjective, penalty: Callable[[float], Penalty]) -> None:
        self._splits, self._penalty = splits(objective), penalty
        self.thetas: list[Any] = [None] * len(self._splits)

    def held_out_loss(self, alpha: float) -> float:
        total, penalty = 0.0, self._penalty(alpha)
        for fold, (train, test) in enumerate(self._splits):
            solver = LinearSolver(replace(train, user_penalty=penalty), None, self.thetas[fold])
            self.thetas[fold] = solver.approximate(NONSMOOTH_FOLD_TOL if train.family.nonsmooth else FOLD_TOL)
            total += test.weight * test.losses(self.thetas[fold][:, None])[0]
        return total


class _GramFolds:
    """Held-out squared losses from each fold's Gram matrix and gradient, with one look at the rows.

    A training set's Hessian and gradient are the total's less its held-out fold's.
    """

    def __init__(self, objective: LinearObjective, penalty: Callable[[float], Penalty]) -> None:
        self._penalty = penalty
        self._factor, self._null_model = objective.scaling.factor, objective.null_model()
        layout = CostModel(Shape.of(objective)).layout(np.arange(len(self._factor)))
        self._folds = []
        for _, test in splits(objective):
            point, (arrowhead,) = (
                test.evaluate(self._null_model),
                arrowhead_hessians(test, self._null_model, layout),
            )
            self._folds.append((test.weight, point.loss, point.gradient[:, 0], arrowhead.products))
        self._weight = sum(fold[0] for fold in self._folds)
        self._gradient = sum(weight * gradient for weight, _, gradient, _ in self._folds)
        self._hessian = sum(weight * hessian for weight, _, _, hessian in self._folds)
        self.thetas = [self._null_model] * len(self._folds)

    def held_out_loss(self, alpha: float) -> float:
        ridge, l1 = (
            part if part.size else np.zeros(len(self._factor))
            for part in self._penalty(alpha).scaled(self._factor)
        )
        total, null_model = 0.0, self._null_model[:, 0]
        for fold, (weight, loss, gradient, hessian) in enumerate(self._folds):
            rest, theta = self._weight - weight, self.thetas[fold][:, 0]
            train = hessian * (-weight / rest) + self._hessian / rest
            np.fill_diagonal(train, train.diagonal() + ridge)
            slope = (self._gradient - weight * gradient) / rest + train @ (theta - null_model)
            theta = minimise_quadratic(train, slope, theta, l1)
            self.thetas[fold], move = theta[:, None], theta - null_model
            total += weight * (loss + move @ (gradient + hessian @ move / 2))
        return total


class _RowSpaceFolds:
    """Held-out squared losses without any refit, from one eigendecomposition of the rows' products.

    With rows scaled by the root of their weight and K = U·Λ·Uᵀ, a ridge λ leaves the residuals M·y, where
    M = U·λ/(Λ + λ)·Uᵀ. Taking a share s of the weight from the rows I turns theirs into
    (1 − s + M[I, I]·s)⁻¹·(M·y)[I], by Woodbury's identity (An, Liu and Venkatesh, 2007).
    """

    def __init__(self, objective: LinearObjective, span: RowSpace) -> None:
        root = np.sqrt(span.weight)
        # Centring leaves the constant an eigenvalue of 0. It is raised, so that `condition` is the others'.
        products = span.products + objective.intercept * span.products.trace() / span.products.size
        scale = (root / root.max()).astype(products.dtype)
        values, vectors = scipy.linalg.eigh(
            products * scale * scale[:, None], driver="evd", check_finite=False
        )
        self.condition = values[-1] / values[0] if values[0] > 0 else np.inf
        values, vectors = values.astype(float) * span.weight.max(), vectors.astype(float, order="C")
        if objective.intercept:  # it has no ridge, so it leaves no residual along the constant
            vectors -= np.outer(root, root @ vectors / objective.weight)
        self._values, self._target = np.maximum(values, 0), (root * span.residuals) @ vectors
        self._folds, counted = [], _row_weights(objective) > 0
        for train, test in splits(objective):
            shares = _row_weights(test)[counted] / span.weight
            self._folds.append((train.weight, vectors[shares > 0], shares[shares > 0]))
        self.thetas: list[Any] = []

    def held_out_loss(self, alpha: float) -> float:
        total = 0.0
        for weight, vectors, shares in self._folds:
            left = np.sqrt(alpha * weight / (self._values + alpha * weight))
            half = vectors * left
            matrix = half @ half.T  # solved for the misses times their shares, it stays symmetric
            matrix.ravel()[:: len(matrix) + 1] += 1 / shares - 1
            _, solution, failed = scipy.linalg.lapack.dposv(
                matrix.T, half @ (left * self._target), lower=True, overwrite_a=True
            )
            total += np.inf if failed else solution @ (solution / shares) / 2
        return total


def _row_weights(objective: LinearObjective) -> np.ndarray:
    assert isinstance(objective.blocks, InMemory)
    weight = objective.blocks.block.weight
    return np.ones(objective.blocks.rows) if weight is None else weight
