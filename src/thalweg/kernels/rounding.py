"""Dense rows rounded to 16 bits."""

from typing import Any

import numpy as np
from numpy import uint64

from thalweg.kernels.compiler import kernel

LARGEST = 32767


@kernel
def round_rows(rows: Any, middle: Any, factor: Any, rounded: Any) -> None:
    """Fill `rounded` with the whole numbers nearest to (x − middle)·factor, or else the largest that fit."""
    for i in range(uint64(rows.shape[0])):
        for j in range(uint64(rows.shape[1])):
            value = (rows[i, j] - middle[j]) * factor[j]
            rounded[i, j] = np.int32(np.rint(min(max(value, -LARGEST), LARGEST)))
