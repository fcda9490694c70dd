"""The L1 problem on a working set of columns, by proximal Newton steps on a copy of them.

This is newGLMNET (Yuan, Ho and Lin, JMLR 13, 2012). It works on sums over rows, not on means.

The columns are held and swept in float32, which halves the traffic to memory. A linear term makes the
gradient exact at the start, so rounding spoils only a millionth of the way, as in iterative refinement.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.glm.column_model import ModelSolver, RowState
from thalweg.glm.column_store import ColumnStore
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.kernels.passes import MOST_RUN_ROWS, TERMS
from thalweg.kernels.storage import NOTHING, aligned_zeros, frozen
from thalweg.kernels.working_set import add_combination, expand_loss, multiply_columns

NEAR_VIOLATION = 0.9  # a zero whose |gradient| is this share of its L1 strength may soon leave zero
FORCING = 0.1  # a Newton step's subproblem leaves this times the KKT violation, or times its square
FLOAT32_FORCING = 1e-4  # but to no smaller a share than this, which stays clear of the sweeps' rounding
VALUE_ROUNDING = 1e-12  # a smaller relative change in a sum over many rows may be rounding
MOST_HALVINGS = 40  # of a step in the line search
# The columns in one step's model, for each row or each non-zero. With more columns than rows, sweeps crawl.
ROOM_PER_ROW, GROWTH = 0.5, 1.5


class Sums(NamedTuple):
    """Over the rows, weighted."""

    loss: float
    slope: float
    curvature: float


def kkt_violation(x: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> float:
    """The largest distance from −gradient to the subdifferential of l1·|x|, as a share of l1."""
    return float((np.abs(gradient / l1 + np.sign(x)) - (x == 0)).max(initial=0))


def working_set(kkt_ratio: np.ndarray, room: int) -> np.ndarray:
    """The positions of at most `room` of the largest ratios |gradient| / l1 that are near 1 or above."""
    found = (kkt_ratio > NEAR_VIOLATION).nonzero()[0]
    return found if len(found) <= room else np.sort(found[np.argpartition(-kkt_ratio[found], room)[:room]])


class ColumnDescent:
    """Minimises an objective of one output, whose rows are in memory, over some of its coefficients."""

    def __init__(self, objective: LinearObjective, loss: float) -> None:
        """`loss` is about the objective's size."""
        assert isinstance(objective.blocks, InMemory)
        self._objective, block, quadratic = objective, objective.blocks.block, objective.family.quadratic
        self.store = ColumnStore(objective.blocks, objective.scaling)
        # A quadratic looks the same from every point. So it is expanded about 0, and the rest is linear.
        target = np.zeros(len(block.target)) if quadratic else block.target
        self._block = Block(NOTHING, frozen(target), frozen(block.weight), NOTHING)
        self._offset = 0.0 if block.offset is None else block.offset
        z, slopes, singles = aligned_zeros(3, self.store.padded_rows)
        curvatures, moves = singles.view(np.float32).reshape(2, -1)
        curvature_unit = float(objective.typical_curvature(loss) * objective.weight / len(target))
        move_unit = float(objective.typical_residual(loss)) or 1.0
        self._rows = RowState(z, slopes, curvatures, curvature_unit, moves, move_unit)
        self._terms = aligned_zeros(TERMS + 1, MOST_RUN_ROWS)
        self.solver = ModelSolver(self.store.columns, self._rows, quadratic)

    def minimise(self, point: Iterate, columns: np.ndarray, tol: float, limit: float) -> np.ndarray:
        """Move the intercept and `columns`, which `store` holds and which include every non-zero coefficient.

        It ends once no KKT violation is above `tol`, or the solver's cost has reached `limit`.
        """
        objective, slots = self._objective, self.store.slots[columns]
        quadratic, intercept = objective.family.quadratic, point.theta[-1, 0]
        terms = x, gradient, l1, ridge = np.zeros((4, len(columns)))
        x[:], l1[:] = point.theta[columns, 0], objective.weight * objective.penalty.l1[columns]
        if objective.penalty.ridge.size:
            ridge[:] = objective.weight * objective.penalty.ridge[columns]
        gradient[:] = objective.weight * point.gradient[columns, 0] - ridge * x
        sums, linear = self._start_at(slots, x, intercept), None
        linear_in_intercept = objective.weight * point.gradient[-1, 0] - sums.slope
        violation = max(kkt_violation(x, gradient + ridge * x, l1), tol)
        while True:
            room = math.ceil(max(ROOM_PER_ROW * len(self._block.target), GROWTH * np.count_nonzero(x)))
            near = working_set(np.where(x != 0, np.inf, np.abs(gradient) / l1), room)
            slope, curvature = sums.slope + linear_in_intercept, sums.curvature * objective.intercept
            model = self.solver.model(slots[near], terms.take(near, axis=1), slope, curvature)
            enough = violation * max(0 if quadratic else FORCING * min(violation, 1), FLOAT32_FORCING)
            step = np.zeros(len(x))
            step[near] = self.solver.minimise(model, violation, max(enough, tol), limit) - model.start
            shift = -slope / (curvature or np.inf) - model.means @ step[near]
            # The last step is left to the caller's line search.
            if enough <= tol and (quadratic or violation <= 1) and len(near) < room:
                x += step
                intercept += shift
                break
            if linear is None:
                linear = gradient - (0 if quadratic else self._gradient(slots))
            others = partial(_other_terms, terms, step, linear @ step + linear_in_intercept * shift)
            length, sums = self._line_search(sums, shift, others)
            x += length * step
            intercept += length * shift
            gradient[:] = linear + self._gradient(slots)
            violation = kkt_violation(x, gradient + ridge * x, l1)
            if not (length and violation > tol and self.solver.cost < limit):
                break
        reached = np.zeros(point.theta.shape)
        reached[columns, 0], reached[-1] = x, intercept
        return reached

    def _start_at(self, slots: np.ndarray, x: np.ndarray, intercept: float) -> Sums:
        z = self._rows.z
        if self._objective.family.quadratic:
            z[:] = 0
        else:
            z[: len(self._block.target)] = intercept + self._offset
            add_combination(self.store.columns, slots, x, z)
        self._rows.moves[:] = 0
        return self._moved(0.0, 0.0)

    def _moved(self, length: float, shift: float) -> Sums:
        """Move the predictions along the latest step, which has this `shift` of the intercept."""
        rows, code = self._rows, self._objective.code
        return Sums(
            *expand_loss(self._block, code, rows, length * rows.move_unit, length * shift, self._terms)
        )

    def _gradient(self, slots: np.ndarray) -> np.ndarray:
        gradient = np.empty(len(slots))
        multiply_columns(self.store.columns, slots, self._rows.slopes, gradient)
        return gradient

    def _line_search(self, sums: Sums, shift: float, others: Callable[[float], float]) -> tuple[float, Sums]:
        """Halve the step until the objective falls. Returns its length, or 0, and the sums there."""
        length = further = 1.0
        for _ in range(MOST_HALVINGS):
            reached = self._moved(further, shift)
            if reached.loss + others(length) <= sums.loss * (1 + VALUE_ROUNDING):
                return length, reached
            length /= 2
            further = -length
        return 0.0, sums


def _other_terms(terms: np.ndarray, step: np.ndarray, linear_slope: float, length: float) -> float:
    """The change in the penalty and the linear term, over this length of a step."""
    (x, _, l1, ridge), step = terms, length * step
    return (
        float(l1 @ (np.abs(x + step) - np.abs(x)) + (ridge * (x + step / 2)) @ step) + length * linear_slope
    )
