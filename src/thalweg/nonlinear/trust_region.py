"""Newton's method in a trust region: the finish of `method="auto"`, and all of `method="newton"`."""

import math

import numpy as np

from thalweg.nonlinear.bfgs import MAX_DENSE_VARIABLES
from thalweg.nonlinear.curvature import KrylovCurvature, dense_models, free_variables
from thalweg.nonlinear.line_search import ReachedMinusInfinity
from thalweg.nonlinear.oracle import Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import QuadraticModel

# The radius is in units of each variable's scale. The ratio is the actual decrease over the predicted one.
INITIAL_RADIUS = 0.5  # so that the first trial takes no variable through zero
MAX_RADIUS = 10.0  # times √n: a poor model must not send the user's function far away
ACCEPTABLE_RATIO, POOR_RATIO, GOOD_RATIO = 1e-4, 0.25, 0.75  # the textbook's values
SHRINKAGE, EXPANSION = 4, 2
MAX_TRIALS = 30  # by then the radius is below rounding

# Where f - f* grows as distanceᵐ⁺¹, Newton's step goes 1/m of the way, and leaves (1 - 1/m)ᵐ of the slope.
MULTIPLICITIES = np.array([2, 3, 4, 5, 7, 9])
SLOPE_LEFT = (1 - 1 / MULTIPLICITIES) ** MULTIPLICITIES
SLOPE_MATCH = 0.01  # about half the gap between neighbours in that list


class TrustRegion:
    """Steps that minimise a quadratic model within a radius (Nocedal and Wright, algorithm 4.1).

    The radius follows how well the model has predicted f. Steps are projected onto the bounds.
    """

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.radius = oracle, INITIAL_RADIUS

    def step(self, at: Evaluation, model: QuadraticModel, min_step: float) -> Evaluation | None:
        """A lower point. None if the step is negligible against `min_step`, or its gain against the noise."""
        oracle, box, noise = self.oracle, self.oracle.box, self.oracle.noise(at.f)
        for _ in range(MAX_TRIALS if len(model.axes) else 0):
            proposed = model.trust_region_step(at.g, self.radius)
            is_hidden = not model.decrease(at.g, proposed) > noise
            if oracle.is_negligible(at, proposed, min_step) or is_hidden:
                break
            x = box.clip(at.x + proposed)
            predicted, length = model.decrease(at.g, x - at.x), float(np.linalg.norm(proposed / model.scale))
            gain = at.f - oracle.value(x) if predicted > 0 else math.nan
            if gain == math.inf:
                raise ReachedMinusInfinity(x)
            ratio = gain / predicted if predicted > 0 else 0.0
            better = oracle.evaluate(x) if ratio > ACCEPTABLE_RATIO else None
            is_usable = better is not None and np.isfinite(better.g).all()
            if not (is_usable and ratio > POOR_RATIO):
                self.radius = length / SHRINKAGE
            elif ratio > GOOD_RATIO:
                self.radius = min(max(self.radius, EXPANSION * length), MAX_RADIUS * math.sqrt(len(x)))
            if better is not None and is_usable:
                return self._extend(at, better)
        self.radius = INITIAL_RADIUS
        return None

    def _extend(self, at: Evaluation, better: Evaluation) -> Evaluation:
        """Schröder's step: m times Newton's, where the slope that is left shows a multiplicity m."""
        step = better.x - at.x
        mismatch = np.abs(SLOPE_LEFT - (better.g @ step) / (at.g @ step))
        if not mismatch.min() < SLOPE_MATCH:
            return better
        x = self.oracle.box.clip(at.x + MULTIPLICITIES[mismatch.argmin()] * step)
        return self.oracle.evaluate(x) if -math.inf < self.oracle.value(x) < better.f else better


class Newton:
    """`method="newton"`: a trust-region step on a new Hessian at each iterate.

    With many variables the model covers only the Newton-CG step and any negative curvature that it met.
    """

    name = "newton"

    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.region = oracle, TrustRegion(oracle)

    def next_iterate(self, at: Evaluation, min_step: float) -> Evaluation | None:
        """The next point. None if the step is relatively shorter than `min_step`, or finds nothing lower."""
        at = self.oracle.with_central_differences(at)
        free = free_variables(self.oracle, at)
        if not free.any():
            return None
        if (preconditioner := self.inverse_diagonal()) is None:
            return self.region.step(at, dense_models(self.oracle, at, free)[0], min_step)
        krylov = KrylovCurvature(self.oracle, at, free, preconditioner)
        krylov.add_newton_step()
        krylov.directions.append(at.g * krylov.preconditioner)  # so that a step at a bound can lead down
        return self.region.step(at, krylov.model(), min_step)

    def restart(self, model: QuadraticModel | None) -> None:
        """Nothing is carried from step to step but the radius."""

    def inverse_diagonal(self) -> np.ndarray | None:
        """A preconditioner that removes the variables' units. None where the whole Hessian is formed."""
        typical = self.oracle.box.typical
        return typical * typical if len(typical) > MAX_DENSE_VARIABLES else None
