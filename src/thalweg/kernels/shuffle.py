"""A compiled shuffle. NumPy's takes a third as long as a stochastic pass over short rows."""

from typing import Any

from numpy import uint64

from thalweg.kernels.compiler import kernel

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's generator for MMIX


@kernel
def shuffle(order: Any, seed: int) -> None:
    """Fisher and Yates's shuffle, in place. The generator's upper 32 bits pick each position."""
    state = uint64(seed)
    for n in range(uint64(1), uint64(order.size)):
        state = state * uint64(MULTIPLIER) + uint64(INCREMENT)
        other = (state >> uint64(32)) * (n + uint64(1)) >> uint64(32)
        order[n], order[other] = order[other], order[n]
