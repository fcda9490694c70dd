"""The L1 direction of last resort, for a working set that is too large for a matrix or for a copy."""

import numpy as np

from thalweg.glm.costs import CostModel
from thalweg.glm.hessian import hessian_diagonal
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.numerics.lbfgs import LbfgsMemory

LEAST_PROJECTED_SLOPE = 0.25  # a projection that keeps less of the slope is redone with aligned signs
LEAST_DIAGONAL = 0.1  # of the L1 strength, so that a column without curvature takes no endless step
FIRST_DIAGONAL_AGE = 5  # steps before the diagonal is measured again. It changes less and less after that


class OwlQn:
    """Orthant-wise limited-memory quasi-Newton (OWL-QN; Andrew and Gao, ICML 2007).

    L-BFGS, preconditioned by the Hessian's diagonal, is applied to the pseudo-gradient, which is the
    subgradient of least norm. The step is projected on the orthant: a coefficient that would change sign
    stops at zero.
    """

    def __init__(self, l1: np.ndarray, live: np.ndarray, costs: CostModel) -> None:
        """`l1` is each parameter's strength, and `live` whether it is fitted."""
        self._l1, self._live, self._costs = l1, live, costs
        self._memory = LbfgsMemory(len(l1))
        self._diagonal: np.ndarray | None = None
        self._steps = self._age = 0

    def direction(
        self, objective: LinearObjective, point: Iterate, measure: bool
    ) -> tuple[np.ndarray, float]:
        """The flat direction, and the objective's slope along it."""
        if measure:
            self.forget()
        if self._diagonal is None or self._age > FIRST_DIAGONAL_AGE + self._steps // 2:
            self._diagonal, self._age = self._measured_diagonal(objective, point.theta), 0
        theta, gradient = point.theta.ravel(), point.gradient.ravel()
        pseudo_gradient = gradient + np.where(
            theta != 0, self._l1 * np.sign(theta), -np.clip(gradient, -self._l1, self._l1)
        )
        signs = np.where(theta != 0, np.sign(theta), -np.sign(pseudo_gradient)) * (self._l1 > 0)
        free = self._live & ((signs != 0) | (self._l1 == 0))
        inverse = free / self._diagonal
        proposal = (
            self._memory.direction(pseudo_gradient, lambda vector: vector * inverse, rescale=True) * free
        )
        for direction in (proposal, proposal * (proposal * pseudo_gradient < 0)):
            direction = np.where((theta + direction) * signs < 0, -theta, direction)
            if (slope := float(pseudo_gradient @ direction)) < LEAST_PROJECTED_SLOPE * (
                pseudo_gradient @ proposal
            ):
                break
        return direction, slope

    def moved(self, old: Iterate, new: Iterate) -> None:
        self._steps += 1
        if self._diagonal is not None:
            self._age += 1
            step = new.theta - old.theta
            self._memory.add(step, (new.gradient - old.gradient) * (step != 0))

    def forget(self) -> None:
        self._memory.forget()
        self._diagonal = None

    def _measured_diagonal(self, objective: LinearObjective, theta: np.ndarray) -> np.ndarray:
        live = np.flatnonzero(objective.scaling.factor)
        diagonal = hessian_diagonal(objective, theta, self._costs.layout(live[-1:], live[:-1]))
        return np.maximum(diagonal.ravel(), LEAST_DIAGONAL * self._l1 + np.finfo(float).tiny)
