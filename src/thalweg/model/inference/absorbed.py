"""Measure one output's Hessian, and make its block of fixed effects ready to solve with."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg.glm.cholesky import PivotedCholesky
from thalweg.glm.costs import LARGEST_DENSE, CostModel, Shape
from thalweg.glm.elimination import Elimination, TooDense
from thalweg.glm.hessian import Arrowhead, arrowhead_hessians, sparse_hessian
from thalweg.glm.hessian_estimate import hessian_operator
from thalweg.glm.objective import LinearObjective

MOST_DENSE_PRODUCTS = 2e9  # in eliminating the largest fixed effect densely. Beyond it, sparse is quicker
ITERATIVE_TOLERANCE = 1e-11  # of the residual. The sandwich's error is of first order in it
ITERATIVE_RIDGE = 1e-13  # of the diagonal. It keeps conjugate gradients from wandering where H is singular
MOST_ITERATIONS = 5000  # of conjugate gradients. Well-connected levels need far fewer


class Absorbed(NamedTuple):
    """The inverse of the Hessian's block at `columns`."""

    columns: np.ndarray
    solve_block: Callable[[np.ndarray], np.ndarray]

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """For one flat gradient or for several as columns. The other parameters get 0."""
        solution, block = np.zeros(gradient.shape), gradient[self.columns]
        solution[self.columns] = self.solve_block(block.reshape(len(block), -1)).reshape(block.shape)
        return solution


def measure(
    objective: LinearObjective, theta: np.ndarray, free: np.ndarray, absorbed: np.ndarray, largest: int
) -> tuple[np.ndarray, np.ndarray, Absorbed | None]:
    """H's columns at `free` and its diagonal, with zeros for what is not estimated; and the `absorbed` block.

    The last `largest` of those are the levels of one category. If the others are few, one pass gives all.
    """
    few, others = len(free), len(absorbed) - largest
    dense = others**2 * len(absorbed) <= MOST_DENSE_PRODUCTS
    columns, head = np.append(free, absorbed), few + others * dense
    products, diagonal = np.zeros((len(theta), head)), np.zeros(len(theta))
    if head:
        layout = CostModel(Shape.of(objective)).layout(columns[:head], columns[head:])
        ((products[columns], diagonal[columns]),) = arrowhead_hessians(objective, theta, layout)
    if not absorbed.size:
        return products, diagonal, None
    rows = hessian_operator(objective, theta, absorbed)
    if dense and others:
        elimination = Elimination.of_arrowhead(Arrowhead(products[absorbed, few:], diagonal[absorbed]))
    else:
        times = partial(sparse_hessian, objective, theta, absorbed)
        matrix = times()
        try:
            elimination = Elimination.of_sparse(matrix, times, rows.noise, LARGEST_DENSE)
        except TooDense:
            return products[:, :few], diagonal, Absorbed(absorbed, partial(_conjugate_gradients, matrix))
    return products[:, :few], diagonal, Absorbed(absorbed, PivotedCholesky(elimination, rows).solve)


def _conjugate_gradients(matrix: Any, gradients: np.ndarray) -> np.ndarray:
    """Levels that fill in under elimination are well connected, and then this converges quickly."""
    from scipy.sparse import diags_array, eye_array
    from scipy.sparse.linalg import cg

    diagonal = matrix.diagonal()
    scale = diags_array(np.where(diagonal > 0, diagonal, np.inf) ** -0.5)
    scaled = (scale @ matrix @ scale + ITERATIVE_RIDGE * eye_array(len(diagonal))).tocsr()
    solutions = np.zeros(gradients.shape)
    for at, gradient in enumerate((scale @ gradients).T):
        solutions[:, at], unfinished = cg(scaled, gradient, rtol=ITERATIVE_TOLERANCE, maxiter=MOST_ITERATIONS)
        if unfinished:
            raise TooDense
    return scale @ solutions
