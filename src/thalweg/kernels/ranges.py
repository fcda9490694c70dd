"""A quick look at whether rows resemble earlier ones."""

from typing import Any

from numpy import uint64

from thalweg.kernels.compiler import kernel
from thalweg.kernels.storage import entry, span


@kernel
def is_within(block: Any, low: Any, high: Any, slack: float, least_target: float, most_target: float) -> bool:
    """Whether each target is in its range, and each entry within `slack` widths of its column's range."""
    inside = True
    for i in range(uint64(block.target.size)):
        inside &= (least_target <= block.target[i]) & (block.target[i] <= most_target)
        first, last = span(block.rows, i)
        for k in range(first, last):
            j, value = entry(block.rows, i, k, block.target[:0])
            margin = slack * (high[j] - low[j])
            inside &= (low[j] - margin <= value) & (value <= high[j] + margin)
    return inside
