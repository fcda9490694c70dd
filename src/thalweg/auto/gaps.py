"""Bounds on how far a point's objective is above the optimum that hold whatever the curvature is."""

import numpy as np

from thalweg.objectives.linear import LinearObjective, Point


class DualityGap:
    """The loss lies above its tangent plane, and the penalty limits how far down that plane one can go."""

    def __init__(self, objective: LinearObjective) -> None:
        factor, summary = objective.scaling.factor[:-1], objective.summary
        ridge, l1 = objective.penalty
        self._ridge, self._l1, self._intercept = ridge[:-1, None], l1[:-1, None], objective.intercept
        self._centred = objective.centred
        self._spread = np.sqrt(summary.variance) * factor
        strength = (ridge if ridge.size else l1)[:-1]
        self._inverse = np.divide(factor > 0, np.maximum(strength, 1e-150)) if strength.size else None

    def at(self, point: Point, of_intercepts: np.ndarray) -> float:
        if self._inverse is None:
            return np.inf
        theta, pull = point.theta[:-1], point.gradient[-1]
        gradient = self._centred(point.gradient)
        gap = float((pull**2 / np.maximum(of_intercepts, 1e-150)).sum()) if self._intercept else 0.0
        if self._l1.size:
            loss_gradient = gradient - self._ridge * theta if self._ridge.size else gradient
            within = np.clip(loss_gradient, -self._l1, self._l1)
            gap += float(np.vdot(within, theta) + (self._l1 * np.abs(theta)).sum())
            gradient = gradient - within
        # The means that matter are weighted by the curvature, and lie a spread or so from the plain ones.
        if self._ridge.size:
            squares = np.einsum("jk,jk->j", gradient, gradient) + SAFE[0] * self._spread**2 * (pull @ pull)
            return gap + float(squares @ self._inverse) / 2
        excess = np.abs(gradient) + self._spread[:, None] * np.abs(pull)
        # No better point has a penalty above this point's whole objective.
        return (
            gap
            + float(np.vdot(gradient, theta))
            + point.value * float((excess * self._inverse[:, None]).max(initial=0))
        )


SAFE = [0.1]
