"""Directions under L1 for nearly dependent columns, where a formed Hessian has too few digits."""

import numpy as np

from thalweg.glm.cholesky import PivotedCholesky
from thalweg.glm.column_descent import working_set
from thalweg.glm.directions import Step
from thalweg.glm.duality import Correction
from thalweg.glm.elimination import Elimination
from thalweg.glm.hessian import hessian_vector_products
from thalweg.glm.hessian_estimate import hessian_operator
from thalweg.glm.objective import Iterate, LinearObjective

LARGEST = 500  # parameters. Each change of sign costs a factorisation
MOST_ENTRIES = 1 << 22  # in the Hessian's columns for a working set
CHANGES_PER_PARAMETER = 4  # a limit only: few parameters change sign twice
MOST_SETBACK = 0.1  # of the model's decrease. It never rises in exact arithmetic
VALUE_ROUNDING = 1e-15  # of the objective. At the optimum, the model's change is this or less either way
KKT_ROUNDING = 1e-9  # of the L1 strength


def suits(theta: np.ndarray) -> bool:
    """Whether the non-zero parameters are few enough."""
    return int(np.count_nonzero(theta)) <= _room(theta)


def _room(theta: np.ndarray) -> int:
    return min(LARGEST, MOST_ENTRIES // theta.size)


class OrthantNewton:
    """The proximal Newton step by an active-set method, the feature-sign search of Lee et al. (NIPS 2006).

    For fixed signs the L1 penalty is linear, so the minimum is one solve away, and `PivotedCholesky` makes
    that solve on the rows where it must. A coefficient that reaches zero on the way leaves the active set.
    At the minimum, the zero that most violates |gⱼ| ≤ l1ⱼ joins it. Where the parameters are many, all
    this is within a working set.
    """

    name = "Newton on an active set of columns"
    patience = 0
    sample: LinearObjective | None = None

    def step(self, objective: LinearObjective, point: Iterate, measure: bool) -> Step:
        live = _parameters(objective, point)
        if not len(live):
            return Step(np.zeros(point.theta.shape), 0.0)
        l1 = objective.penalty.l1[live // objective.outputs]
        times = hessian_operator(objective, point.theta, live).times
        hessian, start, gradient = (
            times(np.eye(len(live))),
            point.theta.ravel()[live],
            point.gradient.ravel()[live],
        )
        move, signs, solved = np.zeros(len(live)), np.sign(start) * (l1 > 0), False
        slope = gradient + l1 * signs  # of the quadratic model, within the orthant
        best, lowest = move.copy(), 0.0
        for _ in range(CHANGES_PER_PARAMETER * len(live)):
            free = np.flatnonzero((signs != 0) | (l1 == 0))
            step, length = _towards_minimum(
                objective, point, live[free], hessian[np.ix_(free, free)], slope[free], signs[free]
            )
            room = np.where(step * signs[free] < 0, -(start + move)[free] / step, np.inf)
            if room.min(initial=np.inf) < length:
                gone = free[room.argmin()]
                move[free] += room.min() * step
                move[gone], signs[gone] = -start[gone], 0
                slope[free] *= 1 - room.min() / length
                continue
            move[free] += step
            slope = gradient + times(move[:, None])[:, 0]
            value = (gradient + slope) @ move / 2 + l1 @ (np.abs(start + move) - np.abs(start))
            if (
                not value <= lowest * (1 - MOST_SETBACK) + VALUE_ROUNDING * point.value
            ):  # the solves lack digits
                move = best
                break
            best, lowest, slope[free] = move.copy(), value, 0
            violation = np.abs(slope) / np.where(l1 > 0, l1, 1)
            if solved := not violation.max() > 1 + KKT_ROUNDING:
                break
            worst = violation.argmax()
            signs[worst] = -np.sign(slope[worst])
            slope[worst] += l1[worst] * signs[worst]
        direction, dual = np.zeros((2, *point.theta.shape))
        direction.ravel()[live] = move
        if point.theta.size > LARGEST:
            dual += point.gradient + hessian_vector_products(objective, point.theta, direction[:, None])[:, 0]
        dual.ravel()[live] = slope - l1 * signs
        decrease = float(gradient @ move + l1 @ (np.abs(start + move) - np.abs(start)))
        if not solved:
            return Step(direction, decrease)
        curvature = abs(float((slope - l1 * signs - gradient) @ move))
        if objective.penalty.ridge.size:
            dual -= objective.penalty.ridge[:, None] * direction
        correction = Correction(direction, curvature, dual, objective, point.theta)
        return Step(direction, decrease, lambda: correction)

    def moved(self, old: Iterate, new: Iterate) -> None:
        """Nothing is kept between steps."""

    def forget(self) -> None:
        """Nothing is kept between steps."""


def _towards_minimum(
    objective: LinearObjective,
    point: Iterate,
    free: np.ndarray,
    matrix: np.ndarray,
    slope: np.ndarray,
    signs: np.ndarray,
) -> tuple[np.ndarray, float]:
    """A step in the `free` parameters, and the multiple of it at which the orthant's minimum lies.

    That is infinite if the penalty falls along a direction that changes no prediction.
    """
    if not len(free):
        return slope, 1.0
    l1 = objective.penalty.l1[free // objective.outputs]
    inverse = PivotedCholesky(
        Elimination([], matrix, matrix.diagonal(), slice(None)),
        hessian_operator(objective, point.theta, free),
    )
    fall = (l1 * signs) @ inverse.null
    if (np.abs(fall) > KKT_ROUNDING * l1.max() * np.abs(inverse.null).max(axis=0)).any():
        return -inverse.null @ fall, np.inf
    return -inverse.solve(slope[:, None])[:, 0], 1.0


def _parameters(objective: LinearObjective, point: Iterate) -> np.ndarray:
    """The flat positions of all that are fitted, or if those are too many, of a working set."""
    fitted = np.repeat(objective.scaling.factor > 0, objective.outputs)
    if point.theta.size <= LARGEST:
        return np.flatnonzero(fitted)
    l1 = objective.penalty.l1[:, None]
    kkt_ratio = np.where((point.theta == 0) & (l1 > 0), np.abs(point.gradient) / l1, np.inf)
    return working_set(np.where(fitted, kkt_ratio.ravel(), 0), _room(point.theta))
