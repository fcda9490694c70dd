"""Estimates of a linear model's Hessian at one point, measured to a plan and ready to solve with."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from thalweg.glm.cholesky import RANK_TOLERANCE, HessianOperator, PivotedCholesky
from thalweg.glm.costs import LARGEST_DENSE, HessianPlan
from thalweg.glm.deflation import Deflation
from thalweg.glm.duality import Correction
from thalweg.glm.elimination import Elimination
from thalweg.glm.hessian import (
    Arrowhead,
    arrowhead_hessians,
    hessian_vector_products,
    softmax_hessian,
    sparse_hessian,
)
from thalweg.glm.nystrom import NystromPreconditioner
from thalweg.glm.objective import LinearObjective

STORED_ROUNDING = 4e-16  # of a stored value: what a few operations on it leave
FORMED_ROUNDING = 1e-14  # of the root of the product of two diagonal entries, in a sum over many rows
NULL_ROUNDING = 1e-14  # a relative singular value of the null vectors below this is rounding
INVOLVED = 1e-6  # of a null vector's length: a smaller part of it is rounding
NULL_MOVE = 1e-6  # a unit null vector moves a row by less than this, through rounding


class Factorisation:
    """H at `theta`, on the rows of `sample`, by pivoted Cholesky in the form that `plan.kind` names.

    - `joint`: softmax's whole Hessian.
    - `separate`: each output's own arrowhead. For softmax that is only a block Jacobi preconditioner.
    - `sparse`: one output's sparse Hessian, after rounds of elimination.

    Rows whose weighted curvature is below `negligible` may be left out.
    """

    def __init__(
        self,
        objective: LinearObjective,
        sample: LinearObjective,
        plan: HessianPlan,
        theta: np.ndarray,
        negligible: float = 0.0,
    ) -> None:
        self._objective, self._sample, self.theta = objective, sample, theta
        self._negligible = negligible if plan.kind == "separate" else 0.0
        self.exact = plan.kind == "joint" or not objective.softmax
        columns, outputs = plan.layout.columns, objective.outputs
        if plan.kind == "joint":
            groups = [(columns[:, None] * outputs + np.arange(outputs)).ravel()]
            matrices = [
                Elimination.of_arrowhead(
                    _with_gauge_fixed(softmax_hessian(sample, theta, groups[0]), outputs)
                )
            ]
        elif plan.kind == "sparse":
            groups, hessian = [columns], partial(sparse_hessian, sample, theta, columns)
            matrices = [Elimination.of_sparse(hessian(), hessian, _noise(objective, columns), LARGEST_DENSE)]
        else:
            groups = [columns * outputs + output for output in range(outputs)]
            matrices = list(
                map(Elimination.of_arrowhead, arrowhead_hessians(sample, theta, plan.layout, negligible))
            )
        sampled = sample.blocks is not objective.blocks
        self._parts = [
            (chosen, PivotedCholesky(matrix, hessian_operator(objective, theta, chosen, sampled)))
            for chosen, matrix in zip(groups, matrices, strict=True)
        ]
        self._singular = [(chosen, inverse) for chosen, inverse in self._parts if inverse.is_singular]

    @property
    def mean_curvature(self) -> float:
        """The least of the intercepts' curvatures, or 0 without them."""
        last = self.theta.size - self.theta.shape[1]
        found = np.concatenate([inverse.size[chosen >= last] for chosen, inverse in self._parts])
        return float(found.min()) ** 2 if found.size else 0.0

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether some direction is so flat that it had to be measured on the rows."""
        return any(inverse.weak.size for _, inverse in self._parts)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """H⁻¹·gradient."""
        solution, flat = np.zeros((gradient.size, 1)), gradient.reshape(-1, 1)
        for chosen, inverse in self._parts:
            solution.put(chosen, inverse.solve(flat.take(chosen, 0)))
        step = solution.reshape(gradient.shape)
        return _without_common_shift(step) if self._objective.softmax else step

    def correction(self, newton_step: np.ndarray, gradient: np.ndarray) -> Correction:
        """The dual point of d = −H⁻¹·gradient. A sample must make the whole change, so d is scaled up."""
        share = self._sample.weight / self._objective.weight
        direction = newton_step if share == 1 else newton_step / share
        curvature = abs(float(np.vdot(direction, gradient)))
        return Correction(direction, curvature, None, self._sample, self.theta, self._negligible, self._faded)

    def rounding(self, step: np.ndarray, least_pivot: float) -> float:
        """The rounding error in stepᵀ·H·step. It is infinite where a pivot is below `least_pivot`."""
        ((chosen, inverse),) = self._parts
        if inverse.least_pivot < least_pivot:
            return np.inf
        return FORMED_ROUNDING * float(np.abs(step.ravel()[chosen]) @ inverse.size) ** 2

    def null_space_part(self, theta: np.ndarray, ignored: np.ndarray | None = None) -> np.ndarray | float:
        """The part of `theta` in H's null space. Without it, all but `ignored` have the least norm."""
        if not self._singular or self._faded is not None:
            return 0.0
        part = np.zeros(theta.size)
        projections = self._projections if ignored is None else self._projections_without(ignored)
        for (chosen, inverse), project in zip(self._singular, projections, strict=True):
            part[chosen] = inverse.null_space @ project(theta.reshape(-1)[chosen])
        return part.reshape(theta.shape)

    def drops_a_direction(self) -> bool:
        """Whether a column that varies was taken as dependent. Among indicators, dependence is exact."""
        statistics = self._objective.statistics
        varies = np.concatenate([statistics.low < statistics.high, [False]])
        for chosen, inverse in self._singular:
            squares, weight = inverse.null_space**2, inverse.size**2
            if (
                (weight * varies[chosen // self.theta.shape[1]]) @ squares > INVOLVED**2 * (weight @ squares)
            ).any():
                return True
        return False

    @cached_property
    def _faded(self) -> np.ndarray | None:
        """A mix of the dropped directions, if that moves some row: dependent columns would move none."""
        if not self._singular or self._objective.family.quadratic:
            return None
        mix = np.zeros(self.theta.shape)
        for chosen, inverse in self._singular:
            lengths = np.sqrt((inverse.null_space**2).sum(axis=0))
            mix.ravel()[chosen] = inverse.null_space @ (np.cos(np.arange(len(lengths))) / lengths)
        return mix if self._objective.largest_move(mix, NULL_MOVE) > NULL_MOVE else None

    @cached_property
    def _projections(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        return self._projections_without(np.empty(0, int))

    def _projections_without(self, ignored: np.ndarray) -> list[Callable[[np.ndarray], np.ndarray]]:
        counted = np.ones(self.theta.shape)
        counted[ignored] = counted[-1] = 0  # intercepts are no part of the norm
        return [
            _least_squares(inverse.null_space, counted.ravel()[chosen]) for chosen, inverse in self._singular
        ]


class Preconditioner:
    """The Nyström preconditioner at `theta`, with the directions of some `categories` deflated."""

    exact = False

    def __init__(
        self,
        objective: LinearObjective,
        plan: HessianPlan,
        theta: np.ndarray,
        negligible: float,
        categories: list[slice],
    ) -> None:
        arrowheads, columns = (
            arrowhead_hessians(objective, theta, plan.layout, negligible),
            plan.layout.columns,
        )
        self.mean_curvature = min(float(each.diagonal[0]) for each in arrowheads) * objective.intercept
        self._softmax, self.diagonal = objective.softmax, np.zeros(theta.shape)
        self.diagonal[columns] = np.transpose([each.diagonal for each in arrowheads])
        self._nystrom = NystromPreconditioner(
            arrowheads, columns, objective.penalty.ridge, objective.blocks.width
        )
        self._deflation = Deflation(objective, categories) if categories else None

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        precondition = self._nystrom.solve
        solution = (
            self._deflation.solve(gradient, precondition) if self._deflation else precondition(gradient)
        )
        return _without_common_shift(solution) if self._softmax else solution


def hessian_operator(
    objective: LinearObjective, theta: np.ndarray, chosen: np.ndarray, sampled: bool = False
) -> HessianOperator:
    """Products with the Hessian in the parameters at the flat positions `chosen`."""

    def times(vectors: np.ndarray) -> np.ndarray:
        column, output = np.divmod(chosen, objective.outputs)
        whole = np.zeros((len(theta), vectors.shape[1], objective.outputs))
        whole[column, :, output] = vectors
        return hessian_vector_products(objective, theta, whole)[column, :, output]

    return HessianOperator(times, _noise(objective, chosen // objective.outputs), sampled)


def _noise(objective: LinearObjective, columns: np.ndarray) -> np.ndarray | float:
    centre, factor, shift, _ = objective.scaling
    if not shift.size:
        return RANK_TOLERANCE
    return np.maximum(
        STORED_ROUNDING * (np.abs(np.concatenate([centre, [0.0]])) * factor)[columns], RANK_TOLERANCE
    )


def _least_squares(vectors: Any, counted: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function that gives the combination of `vectors` nearest to a point, in the `counted` entries."""
    if isinstance(vectors, np.ndarray):
        return partial(np.matmul, np.linalg.pinv(vectors * counted[:, None], NULL_ROUNDING))
    transposed = vectors.T @ scipy.sparse.diags_array(counted)
    normal = transposed @ vectors
    diagonal = normal.diagonal()
    factor = scipy.sparse.linalg.splu(
        (normal + scipy.sparse.diags_array(NULL_ROUNDING * diagonal + (diagonal == 0))).tocsc()
    )
    return lambda point: factor.solve(transposed @ point)


def _without_common_shift(step: np.ndarray) -> np.ndarray:
    step -= (step @ np.full(step.shape[1], 1 / step.shape[1]))[:, None]
    return step


def _with_gauge_fixed(hessian: np.ndarray, classes: int) -> Arrowhead:
    """Softmax is flat along a shift of all classes. Add curvature there, so that no step goes that way."""
    columns = np.arange(len(hessian) // classes)
    typical = hessian.diagonal().reshape(-1, classes).mean(axis=1)
    hessian.reshape(len(columns), classes, -1, classes)[columns, :, columns] += (
        typical[:, None, None] / classes
    )
    return Arrowhead(hessian, hessian.diagonal())
