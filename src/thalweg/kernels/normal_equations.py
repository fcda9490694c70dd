"""Newton's equations of a narrow array, from the `sums` of `narrow.py`: their factorisation and solve."""

import math
from typing import Any

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import called, kernel
from thalweg.kernels.lanes import LANES, add_product, lane_sum, load, zeros


@kernel
def solve(
    sums: Any,
    theta: Any,
    factor: Any,
    ridge: Any,
    gauge: Any,
    weight: float,
    measured: bool,
    square: Any,
    order: Any,
    result: Any,
) -> tuple[float, float, float, float]:
    """Turn `sums` into the two rows of `result`: the gradient and Newton's direction d, both scaled.

    If the Hessian was `measured`, it is factorised into `square` and `order`; else they are used as they are.
    `gauge` is empty, or curvature to add to each output's.
    Returns the objective, the slope along d, Σ |d|·√diagonal, and the least relative pivot.
    """
    size, outputs = uint64(theta.shape[0]), uint64(theta.shape[1])
    count, penalty = size * outputs, 0.0
    if measured:
        _assemble(sums, factor, ridge, weight, outputs, square)
        for a in range(uint64(len(gauge))):
            for b in range(a + uint64(1)):
                for k in range(outputs):
                    square[a * outputs + k, b * outputs + k] += gauge[a, b]
        _factorise(square, order)
    for j in range(size):
        for k in range(outputs):
            pull = ridge[j] * theta[j, k] if ridge.size else 0.0
            penalty += pull * theta[j, k] / 2
            result[0, j, k] = sums[uint64(len(sums) - 1) - outputs + k, j] * factor[j] / weight + pull
    gradient, direction, roots, work = result[0].flat, result[1].flat, square[-2], square[-1]
    slope = reach = 0.0
    least = 1.0
    for step in range(count):
        at = order[step]
        line, rest = square[count + at], -gradient[at] / roots[at]
        for earlier in range(step):
            rest -= line[earlier] * work[earlier]
        work[step] = rest / line[step]
        slope -= work[step] * work[step]
        least = min(least, line[step] * line[step])
    _substitute_back(square, order, count)
    for step in range(count):
        direction[order[step]] = work[step] / roots[order[step]]
        reach += abs(work[step])
    return sums[-1, 0] / weight + penalty, slope, reach, least


@kernel
def whole_null_vectors(
    gram: Any, factor: Any, tolerance: float, rounding: float, square: Any, order: Any, found: Any
) -> int:
    """Write whole-number combinations of columns that are 0 in every row into `found`; return how many.

    `factor` is 1/√(least weight) for the columns that hold only 0 and 1, and 0 for the others. A row where
    such a combination v is not 0 then adds at least 1 to vᵀ·gram·v, which the `rounding` of that can't hide.
    The candidates come from the pivots below `tolerance`.
    """
    size, rank, count = uint64(order.size), uint64(0), 0
    _assemble(gram, factor, factor[:0], 1.0, uint64(1), square)
    _factorise(square, order)
    roots, work = square[-2], square[-1]
    while rank < size and square[size + order[rank], rank] ** 2 > tolerance:
        rank += uint64(1)
    for dependent in order[rank:]:
        vector, curvature, length = found[count], 0.0, 0.0
        for step in range(size):
            vector[step], work[step] = step == dependent, square[size + dependent, step]
        _substitute_back(square, order, rank)
        for step in range(rank):
            vector[order[step]] = -np.rint(work[step] * roots[dependent] / roots[order[step]])
        for a in range(size):
            length += abs(vector[a]) * roots[a]
            for b in range(size):
                curvature += vector[a] * square[max(a, b), min(a, b)] * vector[b]
        count += curvature + rounding * length * length < 1
    return count


@called
def _substitute_back(square: Any, order: Any, rank: Any) -> None:
    """Solve Lᵀx = b for the first `rank` pivots. x replaces b, in the last row of `square`."""
    work = square[-1]
    for later in range(rank):
        back = rank - later - uint64(1)
        line = square[uint64(order.size) + order[back]]
        work[back] = move = work[back] / line[back]
        for earlier in range(back):
            work[earlier] -= line[earlier] * move


@called
def _assemble(sums: Any, factor: Any, ridge: Any, weight: float, outputs: Any, square: Any) -> None:
    """Write the Hessian into the top of `square`. A parameter that is not fitted gets a curvature of 1.

    Softmax is flat along a shift of all classes. Curvature is added there, so that no step goes that way.
    """
    pair = uint64(0)
    for a in range(uint64(factor.size)):
        for b in range(a + uint64(1)):
            scale, row, column, trace = factor[a] / weight * factor[b], a * outputs, b * outputs, 0.0
            square[row, column] = scale * sums[a, b] if outputs == 1 else 0.0
            classes = uint64(0)
            for k in range(uint64(1), outputs):
                own = 0.0
                for other in range(k):
                    shared = scale * sums[classes + other, pair]
                    square[row + k, column + other] = square[row + other, column + k] = -shared
                    square[row + other, column + other] += shared
                    own += shared
                square[row + k, column + k] = own
                classes, trace = classes + k, trace + 2 * own
            pair += uint64(1)
        for k in range(outputs):
            for other in range(outputs):
                square[row + k, row + other] += trace / (outputs * outputs)
            square[row + k, row + k] += (ridge[a] if ridge.size else 0.0) + (factor[a] == 0)


@called
def _factorise(square: Any, order: Any) -> None:
    """Cholesky with diagonal pivoting, of the equilibrated lower triangle at the top of `square`.

    Below it goes each parameter's row of the factor, and then the roots of the diagonal. `order` gets the
    pivots' parameters. See Higham, "Accuracy and Stability of Numerical Algorithms", section 10.3.
    """
    count, roots, left = uint64(order.size), square[-2], square[-1]
    for at in range(count):
        order[at], roots[at], left[at] = at, math.sqrt(square[at, at]), 1.0
    for step in range(count):
        best = step
        for place in range(step, count):
            best = place if left[order[place]] > left[order[best]] else best
        pivot = order[best]
        order[best], order[step] = order[step], pivot
        root = math.sqrt(left[pivot]) if left[pivot] > 0 else 0.0
        square[count + pivot, step], inverse, scale = root, 1 / root, 1 / roots[pivot]
        for place in range(step + uint64(1), count):
            at, known = order[place], zeros()
            for k in range(uint64(0), step, uint64(LANES)):
                own = load(square, (count + at) * count + k, step - k)
                known = add_product(known, own, load(square, (count + pivot) * count + k, step - k))
            entry = (square[max(at, pivot), min(at, pivot)] * scale / roots[at] - lane_sum(known)) * inverse
            square[count + at, step] = entry
            left[at] -= entry * entry
