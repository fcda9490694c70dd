"""`columns.add_moments` for short rows, on the transposed runs of `narrow.py`."""

from typing import Any

from numba.extending import intrinsic

from thalweg.kernels.compiler import kernel
from thalweg.kernels.lane_arithmetic import stretch
from thalweg.kernels.lanes import LANES, load, store, zeros
from thalweg.kernels.narrow import RUN, load_run
from thalweg.kernels.storage import prefetch


@intrinsic
def _if_equal(typing: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", *arguments[:2]), *arguments[2:])

    return then(one, other, then, otherwise), generate


@kernel
def add_narrow_moments(rows: Any, weight: Any, centre: Any, moments: Any, ties: bool, room: Any) -> None:
    """`moments` has a row for each of the `Moments`, in which each column has a vector's lanes to itself.

    `centre` is zeros. The first line of `room` takes the weights, and the columns follow.
    """
    width, zero = rows.shape[1], zeros()
    for start in range(0, len(rows), RUN):
        count = min(RUN, len(rows) - start)
        load_run(rows[start : start + count], centre, room, 1, width)
        coming = rows[start + count :]
        for i in range(0, count, LANES):  # without weights, the line of ones stands for them
            weights = (
                load(weight, start + i, count - i) if weight.size else room[width + 1, stretch(i, LANES)]
            )
            store(room, i, LANES, weights)
        for column in range(width):
            j, line = stretch(column * LANES, LANES), (column + 1) * RUN
            origin, filled, sums, squares = moments[0, j], moments[1, j], moments[2, j], moments[3, j]
            low, high = last_low, last_high = moments[4, j], moments[5, j]
            for i in range(0, count, LANES):
                prefetch(coming, column * RUN + i)
                weights = load(room, i, LANES)
                value = _if_equal(weights, zero, zero, load(room, line + i, LANES))
                weights, deviation = _if_equal(value, zero, zero, weights), value - origin
                filled, sums = filled + weights, sums + weights * deviation
                squares = squares + weights * deviation * deviation
                low = _if_equal(value, zero, low, min(low, value))
                high = _if_equal(value, zero, high, max(high, value))
            moments[1, j], moments[2, j], moments[3, j] = filled, sums, squares
            moments[4, j], moments[5, j] = low, high
            if ties:
                at_low = _if_equal(low, last_low, moments[6, j], zero)
                at_high = _if_equal(high, last_high, moments[7, j], zero)
                for i in range(0, count, LANES):
                    weights, value = load(room, i, LANES), load(room, line + i, LANES)
                    at_low = _if_equal(value, low, at_low + weights, at_low)
                    at_high = _if_equal(value, high, at_high + weights, at_high)
                moments[6, j], moments[7, j] = at_low, at_high
