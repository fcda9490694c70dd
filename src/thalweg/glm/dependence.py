"""Exact dependence among a narrow array's columns of 0 and 1, such as all the levels of a category."""

import numpy as np

from thalweg.glm.cholesky import PIVOT_TOLERANCE
from thalweg.glm.hessian_estimate import FORMED_ROUNDING
from thalweg.glm.objective import LEAST_RIDGE, LinearObjective
from thalweg.glm.sweeps import Sweeps
from thalweg.kernels.normal_equations import whole_null_vectors


class Dependence:
    """The directions N in which no row's prediction moves.

    Along them the optimum has the least θᵀMθ, where M is the ridge, or else counts every coefficient alike.
    So Pθ = 0 there, for the projection P = N·(NᵀMN)⁻¹·NᵀM. Adding PᵀDP to the Hessian, for any positive D,
    makes it regular, and changes Newton's step only along N, where that step is known: −Pθ.
    """

    def __init__(self, null: np.ndarray, metric: np.ndarray) -> None:
        """`null` has the directions as its rows."""
        self._null, self._metric = null, metric
        weighted = null * metric
        self.projection = null.T.dot(np.linalg.solve(weighted.dot(null.T), weighted))

    @classmethod
    def of(cls, objective: LinearObjective, sums: np.ndarray) -> "Dependence | None":
        """None if there is none. `sums` are those of a pass that measured the Hessian."""
        statistics, factor, ridge = objective.statistics, objective.scaling.factor, objective.penalty.ridge
        is_indicator, size = factor > 0, len(factor)
        is_indicator[:-1] &= (statistics.low == 1) & (statistics.high == 1)
        if np.count_nonzero(is_indicator) < 2:
            return None
        if not objective.family.quadratic:  # rows whose curvature has faded must count too
            squares = Sweeps(objective.blocks, objective.scaling.centre, "squared", 0.0, 1, hessian=True)
            sums = squares(np.zeros((size, 1)), True)
        found, room = np.empty((size, size)), (np.empty((2 * size + 2, size)), np.empty(size, np.uint64))
        count = whole_null_vectors(
            sums, is_indicator / statistics.least_weight**0.5, PIVOT_TOLERANCE, FORMED_ROUNDING, *room, found
        )
        if not count:
            return None
        metric = ridge + LEAST_RIDGE if ridge.size else 1.0 * (np.arange(size) < size - 1)
        return cls(found[:count] / np.where(is_indicator, factor, 1), metric)

    def curvature(self, diagonal: np.ndarray) -> np.ndarray:
        """PᵀDP."""
        return (self.projection.T * diagonal).dot(self.projection)

    def null_space_part(self, theta: np.ndarray, ignored: np.ndarray) -> np.ndarray:
        """The part of `theta` along N. Without it, all but `ignored` have the least norm."""
        roots = np.sqrt(self._metric)[:, None]
        roots[ignored] = 0
        return self._null.T @ np.linalg.lstsq(self._null.T * roots, theta * roots)[0]
