"""Coordinate descent on a quadratic with an L1 penalty."""

from typing import Any

from thalweg.kernels.compiler import inner, kernel


@inner
def soft_threshold(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@kernel
def sweep(hessian: Any, l1: Any, x: Any, slope: Any, sweeps: int, enough: float) -> bool:
    """Improve `x`, keeping `slope` the quadratic's gradient there. True once a sweep gains little enough."""
    for _ in range(sweeps):
        gain = 0.0
        for j in range(x.size):
            curvature = hessian[j, j]
            if curvature > 0:
                moved = soft_threshold(x[j] - slope[j] / curvature, l1[j] / curvature)
                move, x[j] = moved - x[j], moved
                if move != 0:
                    gain += curvature * move * move
                    for other in range(x.size):
                        slope[other] += move * hessian[j, other]
        if gain <= enough:
            return True
    return False
