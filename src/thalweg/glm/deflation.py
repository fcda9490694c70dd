"""Deflation of the directions that add the same to every level of a category and take it off the intercept.

They change no prediction, so only the ridge curves the objective along them. The Nyström preconditioner
overestimates that curvature, and L-BFGS would be slow there.
"""

from collections.abc import Callable

import numpy as np

from thalweg.glm.objective import LinearObjective
from thalweg.kernels.deflation import remove_part, restore_part

SHARE_ROUNDING = 1e-9  # the most that the levels' shares may miss a sum of 1 by rounding alone


def categories(objective: LinearObjective) -> list[slice]:
    """The runs of columns, each with one value besides 0, of which every row has exactly one."""
    statistics, ridge = objective.statistics, objective.penalty.ridge
    if not (objective.intercept and ridge.size):
        return []
    is_indicator = (statistics.low == statistics.high) & (statistics.share < 1) & (ridge[:-1] > 0)
    cumulative_share = np.append(0, np.where(is_indicator, statistics.share, 2).cumsum())
    slack = min(SHARE_ROUNDING, statistics.least_weight / statistics.weight / 2)
    ends = np.searchsorted(cumulative_share, cumulative_share + 1 - slack).clip(max=len(is_indicator))
    starts = np.flatnonzero(np.abs(cumulative_share[ends] - cumulative_share - 1) <= slack)
    if not len(starts):
        return []
    found = [slice(0, 0)]
    for start in starts[objective.barriers[ends[starts] - 1] < starts].tolist():
        if start >= found[-1].stop:
            found.append(slice(start, int(ends[start])))
    return found[1:]


class Deflation:
    """A two-level preconditioner: exact on the categories' directions Z, and a given M⁻¹ across them.

        Q + (I − Q·H)·M⁻¹·(I − H·Q), where Q = Z·(ZᵀHZ)⁻¹·Zᵀ.

    This is the balancing form in Tang, Nabben, Vuik and Erlangga, J. Sci. Comput. 39, 2009. Here ZᵀHZ is
    diagonal, and H·Z needs no pass over the rows.
    """

    def __init__(self, objective: LinearObjective, runs: list[slice]) -> None:
        level = objective.statistics.low * objective.scaling.factor[:-1]
        basis = np.zeros(len(level))
        for run in runs:
            basis[run] = 1 / level[run]
        curved = objective.penalty.ridge[:-1] * basis
        curvature = np.array([curved[run] @ basis[run] for run in runs])
        self._directions = np.array([(run.start, run.stop) for run in runs]), basis, curved, curvature
        self._amounts = np.empty((len(runs), objective.outputs))

    def solve(self, gradient: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply the two-level preconditioner to `gradient`, with `precondition` as M⁻¹."""
        rest = gradient.copy()
        remove_part(*self._directions, rest, self._amounts)
        solution = precondition(rest)
        restore_part(*self._directions, solution, self._amounts)
        return solution
