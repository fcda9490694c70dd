"""The QR factor of [J r], and its columns in the order that the steps need.

With [J r] = QR, the last column of R is q = Qᵀr, and ‖J·p + r‖ = ‖R·(p, 1)‖. So R holds all that the method
needs of the rows. JᵀJ is never formed, as it would square the condition number.
"""

import math
from typing import Any

DEPENDENCE_MARGIN = 3.0  # times its error: a column that others explain to within this depends on them
NEAR_ZERO = 0.1  # of its typical size: below this a parameter's value no longer says how far it may move
NO_EFFECT = 1e-30  # of the residuals: a parameter whose whole size changes them less shows no way to go


def dot(block: Any, first: int, second: int, rows: int) -> float:
    """The inner product of two columns."""
    return block[first, :rows] @ block[second, :rows]


def subtract_multiple(block: Any, target: int, source: int, multiple: float, rows: int) -> None:
    """Subtract a multiple of one column from another."""
    block[target, :rows] -= multiple * block[source, :rows]


def triangularize(block: Any, columns: int, rows: int, factor: Any) -> None:
    """Put the R of `block` = QR into `factor`, by modified Gram-Schmidt, which overwrites `block`.

    Its R is as accurate as Householder's (Björck and Paige, 1992), and its diagonal is never negative.
    """
    for pivot in range(columns):
        square = dot(block, pivot, pivot, rows)
        length = math.sqrt(square)
        factor[pivot, pivot] = length
        for column in range(pivot + 1, columns):
            multiple = dot(block, pivot, column, rows) / square if square > 0 else 0.0
            factor[column, pivot], factor[pivot, column] = multiple * length, 0.0
            subtract_multiple(block, column, pivot, multiple, rows)


def squares(factor: Any, column: int, begin: int, end: int) -> float:
    """The sum of the squares of a column's rows from `begin` up to `end`."""
    total = 0.0
    for row in range(begin, end):
        total += factor[column, row] * factor[column, row]
    return total


def back_substitute(factor: Any, size: int, vector: Any) -> None:
    """Replace `vector` with R⁻¹·vector, for the leading `size` columns of R."""
    for column in range(size - 1, -1, -1):
        # Unlike a quotient, the reciprocal needn't wait for the columns before.
        vector[column] = solved = vector[column] * (1 / factor[column, column])
        for row in range(column):
            vector[row] -= factor[column, row] * solved


def forward_substitute(factor: Any, size: int, vector: Any) -> None:
    """Replace `vector` with R⁻ᵀ·vector."""
    for column in range(size):
        for row in range(column):
            vector[column] -= factor[column, row] * vector[row]
        vector[column] /= factor[column, column]


def magnitude(state: Any, x: Any, index: int) -> float:
    """A parameter's size, which is never zero."""
    return max(abs(x[index]), NEAR_ZERO * state.typical[index])


def choose_free(state: Any, x: Any, factor: Any) -> None:
    """Decide which parameters may move from `x`, and put their columns first in `state.ordered`.

    This is the active set of bounded least squares (Stark and Parker, 1995). A parameter on a bound is held
    unless its Lagrange multiplier frees it. So is one whose column depends on those before it.
    """
    size, terms = state.size, state.response_size
    for index in range(size):
        state.norms[index] = math.sqrt(squares(factor, index, 0, index + 1))
        state.held[index] = x[index] <= state.lower[index] or x[index] >= state.upper[index]
        state.pinned[index] = state.lower[index] == state.upper[index]
        terms += abs(x[index]) * state.norms[index]
    # Terms that cancel in the model leave their rounding behind.
    state.error = max(state.noise, state.precision * terms)
    state.has_dependent = False
    while True:
        reorder(state, factor)
        index = _first_dependent(state, x)
        if index >= 0:
            state.held[index] = state.pinned[index] = state.has_dependent = True
            continue
        index = _first_released(state, x)
        if index < 0:
            return
        state.held[index] = False


def reorder(state: Any, factor: Any) -> None:
    """Factorise the columns again in the order: free and linear, free and not linear, held, residuals."""
    size, count, is_moved = state.size, 0, False
    for group in range(3):
        for index in range(size):
            is_linear = state.uses_projection and state.linear[index] != 0
            if group == (2 if state.held[index] else 0 if is_linear else 1):
                state.order[count] = index
                is_moved |= index != count
                count += 1
        if group == 0:
            state.free_linear = count
        elif group == 1:
            state.free = count
    for column in range(size + 1):
        source = state.order[column] if column < size else size
        for row in range(size + 1):
            state.block[column, row] = state.ordered[column, row] = factor[source, row]
    if is_moved:
        triangularize(state.block, size + 1, size + 1, state.ordered)


def _first_dependent(state: Any, x: Any) -> int:
    """A free parameter that adds nothing to those before it, or -1."""
    for column in range(state.free):
        index, own = state.order[column], state.ordered[column, column]
        if not own > DEPENDENCE_MARGIN * state.column_error[index] * state.norms[index]:
            return index
        if column >= state.free_linear and own * magnitude(state, x, index) < NO_EFFECT * state.error:
            return index
    return -1


def _first_released(state: Any, x: Any) -> int:
    """A parameter that its bound doesn't clearly hold back once the free ones have moved, or -1."""
    size = state.size
    for column in range(state.free, size):
        index, multiplier = state.order[column], 0.0
        for row in range(state.free, column + 1):
            multiplier += state.ordered[column, row] * state.ordered[size, row]
        outward = multiplier if x[index] <= state.lower[index] else -multiplier
        uncertainty = state.error * math.sqrt(squares(state.ordered, column, state.free, column + 1))
        if not state.pinned[index] and not outward > uncertainty:
            return index
    return -1
