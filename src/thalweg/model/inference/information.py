"""The inverse of the information matrix H = XᵀWX, as accurate as a QR factorisation of the rows gives it.

H⁻¹ = T·Tᵀ, where the columns of X·T are orthonormal under W. Forming H squares the condition number, so a
column that nearly depends on others is not taken from H. Its residual is measured on the rows, and
orthogonalised again: Cholesky QR with reorthogonalisation (Fukaya et al., 2014), for just those columns.
Fixed effects are projected out of T, which is the theorem of Frisch, Waugh and Lovell.

A vector of parameters is a matrix `theta` made flat, so it runs over the outputs of each column in turn.
"""

from typing import NamedTuple

import numpy as np

from thalweg.glm.hessian import hessian_vector_products, softmax_hessian
from thalweg.glm.objective import LinearObjective
from thalweg.glm.separation import may_be_unbounded
from thalweg.model.inference.absorbed import Absorbed, measure
from thalweg.numerics.gram_schmidt import gram_schmidt

TRUSTED_PIVOT = 1e-6  # of a squared length. Sums over the rows have 13 digits, so such a pivot keeps 7
MOST_CANCELLATION = 1e4  # caps a pivot's magnitude, so that any residual above a tenth of its vector is taken
ROUNDING = 1e-13  # of the columns' values: a smaller residual is rounding, and the column is aliased
VANISHED = 1e-13  # of a direction's curvature in the null model. With less, its rows are separated


class Parameters(NamedTuple):
    """The flat positions of what is estimated. Any other parameter is held where it is."""

    free: np.ndarray
    """In order of priority: of several that depend on each other, the last is given up."""
    absorbed: np.ndarray
    """Fixed effects, which need no errors of their own."""
    largest: int = 0
    """How many levels the largest fixed effect has. They come last in `absorbed`."""


class Information:
    """H at `theta`, in the scaled variables."""

    def __init__(self, objective: LinearObjective, theta: np.ndarray, parameters: Parameters) -> None:
        self._objective, self._theta = objective, theta
        self.basis = np.empty((theta.size, 0))
        """T."""
        self.dependent = np.empty(0, np.intp)
        """The free parameters that have no curvature of their own."""
        self.null = np.empty((theta.size, 0))
        """For each of them, a direction without curvature. It is 1 there, and 0 at the other ones."""
        self._absorbed: Absorbed | None = None
        if objective.softmax:
            products, diagonal = _softmax_columns(objective, theta, parameters.free)
        else:
            products, diagonal, self._absorbed = measure(objective, theta, *parameters)
        self._orthonormalise(parameters.free, products, np.sqrt(diagonal))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """H⁻¹·gradient, for one flat gradient or for several as columns."""
        solution = self.solve_free(gradient)
        return solution if self._absorbed is None else solution + self._absorbed.solve(gradient)

    def solve_free(self, gradient: np.ndarray) -> np.ndarray:
        """The part of `solve` that moves the free parameters."""
        return self.basis @ (self.basis.T @ gradient)

    def _orthonormalise(self, pending: np.ndarray, products: np.ndarray, size: np.ndarray) -> None:
        """Each round takes the vectors whose residual has enough digits, and measures the others afresh."""
        vectors = np.zeros(products.shape)
        vectors[pending, np.arange(len(pending))] = 1
        while True:
            squares = np.einsum("ij,ij->j", vectors, products)
            seen = self._have_curvature(vectors, squares)
            self.dependent = np.append(self.dependent, pending[~seen])
            self.null = np.hstack([self.null, vectors[:, ~seen]])
            pending, squares = pending[seen], squares[seen]
            vectors, products = vectors[:, seen], products[:, seen]
            vectors -= self.solve(products)
            # A product's rounding error grows with the terms that cancel in it.
            terms = np.square(size) @ np.square(vectors)
            magnitude = np.sqrt(np.sqrt(terms * squares).clip(squares, MOST_CANCELLATION * squares))
            gram = vectors.T @ products / np.outer(magnitude, magnitude)
            kept, combinations = gram_schmidt((gram + gram.T) / 2, TRUSTED_PIVOT)
            found = vectors @ (combinations / magnitude[:, None])
            self.basis = np.hstack([self.basis, found])
            if kept.all():
                return
            pending, vectors = pending[~kept], vectors[:, ~kept] - found @ (found.T @ products[:, ~kept])
            products = self._times(self._theta, vectors)

    def _have_curvature(self, vectors: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """Which vectors' `squares` under H are neither rounding nor the last trace of separated rows."""
        objective = self._objective
        typical = _typical_diagonal(objective) @ np.square(vectors)
        seen = squares > ROUNDING**2 * typical
        faint = seen & (squares < VANISHED * typical)
        if faint.any() and may_be_unbounded(objective):
            products = self._times(objective.null_model(), vectors[:, faint])
            seen[faint] = squares[faint] > VANISHED * np.einsum("ij,ij->j", vectors[:, faint], products)
        return seen

    def _times(self, theta: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        stacked = vectors.reshape(*theta.shape, -1).swapaxes(1, 2)
        products = hessian_vector_products(self._objective, theta, np.ascontiguousarray(stacked))
        return products.swapaxes(1, 2).reshape(vectors.shape)


def _softmax_columns(
    objective: LinearObjective, theta: np.ndarray, free: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """H's columns at `free`, and its diagonal, with zeros for the other parameters."""
    chosen = np.sort(free)
    hessian = softmax_hessian(objective, theta, chosen)
    products, diagonal = np.zeros((theta.size, len(free))), np.zeros(theta.size)
    products[chosen], diagonal[chosen] = hessian[:, np.searchsorted(chosen, free)], hessian.diagonal()
    return products, diagonal.clip(0)


def _typical_diagonal(objective: LinearObjective) -> np.ndarray:
    """About what H's diagonal would be for the columns as they are stored, with no row separated."""
    squares = np.append(objective.statistics.variance + objective.statistics.mean**2, 1)
    curvature = objective.typical_curvature(loss=1.0)  # only a robust loss's depends on that
    return np.repeat(curvature * squares * objective.scaling.factor**2, objective.outputs)
