"""The last digits of ill-conditioned least squares."""

import math

import numpy as np

from thalweg.blocks.rows import Block
from thalweg.glm.hessian_estimate import Factorisation
from thalweg.glm.objective import LinearObjective
from thalweg.kernels.compensated import add_squares_gradient
from thalweg.kernels.storage import tiles

MOST_STEPS = 8  # a limit only: each gains two digits or more
LAST_DIGITS = 1e-14  # of θ: a smaller step is its rounding


def refined(objective: LinearObjective, theta: np.ndarray, hessian: Factorisation) -> np.ndarray:
    """Iterative refinement: θ ← θ − H⁻¹∇F, with ∇F in twice the precision.

    See Higham, "Accuracy and Stability of Numerical Algorithms", chapter 12 and section 20.5. Nearly
    dependent columns have huge coefficients that cancel, so rounding in the loss hides these steps from a
    line search. One is kept only if the next is less than half as long.
    """
    trial, last_length = theta, np.inf
    for _ in range(MOST_STEPS):
        step = -hessian.solve(_gradient(objective, trial))
        length = np.abs(step).max()
        if not length < last_length / 2:
            break
        theta, trial, last_length = trial, trial + step, length
        if length <= LAST_DIGITS * np.abs(theta).max():
            break
    return theta - hessian.null_space_part(theta)


def _gradient(objective: LinearObjective, theta: np.ndarray) -> np.ndarray:
    scaling = objective.scaling
    parts = np.vstack(list(objective.blocks.map(_sums, scaling.weights(theta)[:, 0], scaling.shift)))
    gradient = scaling.gradient(np.array([[math.fsum(column)] for column in parts.T]), objective.weight)
    objective.penalty.add_gradient(theta, gradient)
    return gradient


def _sums(block: Block, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    sums = np.zeros((2, len(weights)))
    for tile in tiles(block):
        add_squares_gradient(tile, weights, shift, *sums)
    return sums
