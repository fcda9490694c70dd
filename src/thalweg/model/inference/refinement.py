"""Newton's method on the exact Hessian, until the coefficients are within a millionth of their errors.

The distance is the Newton decrement √(gᵀH⁻¹g) of the log-likelihood, which bounds how many standard errors
any coefficient is from the optimum. A tolerance on the loss can't see so fine a step.

Where rows are separated (Albert and Anderson, 1984), the steps stay long and gain almost nothing. They are
then lengthened until those rows have no curvature left. The other coefficients are at their limits, and
the directions that lost their curvature name the coefficients that are infinite.
"""

from typing import NamedTuple

import numpy as np

from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.model.inference.information import Information, Parameters

GOAL = 1e-6  # standard errors
ROUNDING_FLOOR = 1e-3  # standard errors. Nearer than this, a step that doesn't halve the distance is rounding
EXACT_MOVE = 1e-9  # of a prediction. An exact fit has no errors to compare with, and ends at such a step
LONG_MOVE = 0.5  # of a prediction. A Newton step moves separated rows by 1 or more
LENGTHS = 2.0 ** np.arange(-8, 8)  # to try for a long step. At 128, a separated row's curvature is 1e-55
LOSS_ROUNDING = 1e-13  # relative: losses that are nearer to each other are equal
MAX_HESSIANS = 40  # two are usual, and a few more for each layer of separated rows


class Refined(NamedTuple):
    """The optimum, the mean loss there, and the information."""

    theta: np.ndarray
    loss: float
    information: Information


def refine(
    objective: LinearObjective, theta: np.ndarray, information: Information, parameters: Parameters
) -> Refined | None:
    """Go on from `theta`, where `information` was measured. None if the steps don't settle."""
    point, previous = objective.evaluate(theta), np.inf
    if objective.family.quadratic:
        point = _chord_steps(objective, point, information)
        step, _ = _newton_step(objective, point, information)
        return Refined(point.theta + step, point.loss, information)
    for _ in range(MAX_HESSIANS):
        step, distance = _newton_step(objective, point, information)
        free_step = information.solve_free(point.gradient.ravel()).reshape(theta.shape)
        near = distance <= GOAL or previous / 2 < distance <= ROUNDING_FLOOR
        has_arrived = near and _moves_less(objective, free_step, LONG_MOVE)
        if has_arrived or _moves_less(objective, step, EXACT_MOVE):
            return Refined(point.theta + step, point.loss, information)
        if not _moves_less(objective, step, LONG_MOVE):
            point = objective.evaluate(point.theta + _best_length(objective, point, step) * step)
        point, previous = _chord_steps(objective, point, information), distance
        information = Information(objective, point.theta, parameters)
    return None


def _newton_step(
    objective: LinearObjective, point: Iterate, information: Information
) -> tuple[np.ndarray, float]:
    """The step, and its length in standard errors."""
    step = -information.solve(point.gradient.ravel()).reshape(point.theta.shape)
    # The mean deviance stands in for the dispersion. The robust errors of a count or a class follow it too.
    dispersion = 2 * point.loss
    if objective.family.classifies or objective.loss == "poisson":
        dispersion = min(dispersion, 1.0)
    decrement = abs(np.vdot(step, point.gradient)) * objective.statistics.count
    return step, float(np.sqrt(decrement / dispersion)) if dispersion > 0 else 0.0


def _chord_steps(objective: LinearObjective, point: Iterate, information: Information) -> Iterate:
    """Newton's steps with the Hessian as it was, while each at least halves the step (the chord method)."""
    step, distance = _newton_step(objective, point, information)
    while distance > GOAL / 2:
        decrement = abs(np.vdot(step, point.gradient))
        trial = objective.evaluate(point.theta + step)
        step, distance = _newton_step(objective, trial, information)
        left = abs(np.vdot(step, trial.gradient))
        if left < decrement:
            point = trial
        if not left < decrement / 4:
            break
    return point


def _moves_less(objective: LinearObjective, step: np.ndarray, limit: float) -> bool:
    return objective.largest_move(step, limit) <= limit


def _best_length(objective: LinearObjective, point: Iterate, step: np.ndarray) -> float:
    """The longest of the multiples of `step` that have the least loss."""
    losses = objective.losses(point.theta[:, None] + LENGTHS[:, None] * step[:, None])
    losses[np.isnan(losses)] = np.inf
    return float(LENGTHS[losses <= losses.min() + LOSS_ROUNDING * point.loss][-1])
