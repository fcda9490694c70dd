"""The weighted Gram matrix XᵀWX, on chosen columns.

`place` gives each column's position in the result, or -1 to leave it out. The intercept is a column of ones
at `place[-1]`.
"""

from typing import Any

from numpy import uint64

from thalweg.kernels.compiler import inner, kernel
from thalweg.kernels.storage import entry, hide_from_vectoriser, leading, span


@kernel
def expand(rows: Any, picked: Any, factor: Any, shift: Any, place: Any, columns: Any, dense: Any) -> None:
    """Write the `picked` rows, each times its factor, into `dense` for BLAS. Its last column is spare.

    `columns` are those that have a place, in order.
    """
    counts = _leading_counts(rows, place, columns)
    for n in range(uint64(picked.size)):
        _expand_row(rows, uint64(picked[n]), factor[n], shift, place, columns, counts, dense[n])


@inner
def _leading_counts(rows: Any, place: Any, columns: Any) -> Any:
    """How many of the columns stay where they are, and how many are leading, so found without a search."""
    in_place = fetched = uint64(0)
    while fetched < columns.size and uint64(columns[fetched]) < leading(rows):
        fetched += uint64(1)
    while in_place < fetched and place[in_place] == in_place:
        in_place += uint64(1)
    return in_place, fetched


@inner
def _expand_row(
    rows: Any, i: Any, factor: float, shift: Any, place: Any, columns: Any, counts: Any, row: Any
) -> None:
    in_place, fetched = counts
    spare = row.size - 1
    for position in range(in_place, uint64(row.size) if fetched < columns.size else in_place):
        row[position] = 0.0
    for early in range(in_place):  # these move many at a time
        row[early] = factor * entry(rows, i, early, shift)[1]
    for later in range(in_place, fetched):
        k = uint64(hide_from_vectoriser(columns[later]))
        row[uint64(place[k])] = factor * entry(rows, i, k, shift)[1]
    row[place[-1]] = factor
    first, last = span(rows, i)
    for stored in range(first + leading(rows), last):
        column, value = entry(rows, i, stored, shift)
        row[uint64(place[column] if (place[column] >= 0) & (value != 0) else spare)] = factor * value


@kernel
def compress(rows: Any, factor: Any, shift: Any, place: Any, values: Any, places: Any, starts: Any) -> None:
    """Write the rows' non-zero entries, times their row's factor, in CSR form. The arrays have one spare."""
    count = uint64(0)
    starts[0] = 0
    for i in range(uint64(factor.size)):
        first, last = span(rows, i)
        for k in range(first, last + uint64(1) if factor[i] else first):
            column, value = entry(rows, i, k, shift) if k < last else (uint64(place.size - 1), 1.0)
            places[count], values[count] = place[column], factor[i] * value
            count += uint64((place[column] >= 0) & (value != 0))
        starts[i + uint64(1)] = count


@kernel
def add_pairs(
    rows: Any, factor: Any, shift: Any, place: Any, products: Any, diagonal: Any, places: Any, values: Any
) -> None:
    """Add the products of each row's non-zero entries, times its factor.

    The first positions, as many as `products` has columns, are the head. A pair within the head is added
    on one side of the diagonal only. A position in the tail is paired with the head and itself alone.
    """
    head = products.shape[1]
    for i in range(uint64(factor.size)):
        if factor[i] == 0:
            continue
        count = uint64(0)
        if 0 <= place[-1] < head:
            places[0], values[0], count = place[-1], 1.0, uint64(1)
        first, last = span(rows, i)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            places[count], values[count] = place[column], value
            count += uint64((place[column] >= 0) & (place[column] < head) & (value != 0))
        for a in range(count):
            scaled, position = factor[i] * values[a], uint64(places[a])
            for b in range(a + uint64(1)):
                products[position, uint64(places[b])] += scaled * values[b]
        if products.shape[0] == head:
            continue
        for k in range(first, last + uint64(1)):
            column, value = entry(rows, i, k, shift) if k < last else (uint64(place.size - 1), 1.0)
            if place[column] >= head:
                scaled, position = factor[i] * value, uint64(place[column])
                diagonal[position] += scaled * value
                for b in range(count):
                    products[position, uint64(places[b])] += scaled * values[b]


@kernel
def finish_arrowheads(
    products: Any, diagonals: Any, columns: Any, factor: Any, weight: float, ridge: Any
) -> None:
    """Turn each output's sums into means over the scaled `columns`, and add the ridge to both diagonals."""
    head = products.shape[2]
    for output in range(products.shape[0]):
        for a, column in enumerate(columns):
            row, scale = products[output, a], factor[column] / weight
            for b in range(uint64(head)):
                row[b] = row[b] * scale * factor[uint64(columns[b])]
            own = row[a] if a < head else diagonals[output, a] * scale * factor[column]
            diagonals[output, a] = own + (ridge[column] if ridge.size else 0.0)
            if a < head:
                row[a] = diagonals[output, a]


@kernel
def multiply_pairs(vectors: Any, firsts: Any, seconds: Any, products: Any) -> None:
    """products[k] = vectors[firsts[k]]·vectors[seconds[k]], entry by entry."""
    for k in range(uint64(firsts.size)):
        first, second = uint64(firsts[k]), uint64(seconds[k])
        for i in range(uint64(vectors.shape[1])):
            products[k, i] = vectors[first, i] * vectors[second, i]
