"""The two halves of `Deflation.solve`. Category c has the columns from `runs[c, 0]` to `runs[c, 1]`."""

from typing import Any

from numpy import uint64

from thalweg.kernels.compiler import inner, kernel


@kernel
def remove_part(runs: Any, basis: Any, curved: Any, curvature: Any, rest: Any, amounts: Any) -> None:
    """amounts = (ZᵀHZ)⁻¹·Zᵀ·rest, and then rest −= H·Z·amounts. `curved` is H·Z, and `curvature` ZᵀHZ."""
    for output in range(rest.shape[1]):
        for c in range(len(runs)):
            amounts[c, output] = (_product(runs[c], basis, rest, output) - rest[-1, output]) / curvature[c]
            _add(runs[c], -amounts[c, output], curved, rest, output)


@kernel
def restore_part(runs: Any, basis: Any, curved: Any, curvature: Any, solution: Any, amounts: Any) -> None:
    """solution += Z·(amounts − (ZᵀHZ)⁻¹·ZᵀH·solution)."""
    for output in range(solution.shape[1]):
        for c in range(len(runs)):
            amount = amounts[c, output] - _product(runs[c], curved, solution, output) / curvature[c]
            _add(runs[c], amount, basis, solution, output)
            solution[-1, output] -= amount


@inner
def _product(run: Any, vector: Any, matrix: Any, output: int) -> float:
    total = 0.0
    for j in range(uint64(run[0]), uint64(run[1])):
        total += vector[j] * matrix[j, uint64(output)]
    return total


@inner
def _add(run: Any, amount: float, vector: Any, matrix: Any, output: int) -> None:
    for j in range(uint64(run[0]), uint64(run[1])):
        matrix[j, uint64(output)] += amount * vector[j]
