"""The compiled part of `product.linear_map`, for sparse and coded rows."""

from typing import Any

import numpy as np
from numpy import uint64

from thalweg.blocks.rows import shape
from thalweg.kernels.compiler import inner, kernel
from thalweg.kernels.lanes import LANES, add_multiple, load, store, zeros
from thalweg.kernels.storage import dot, entry, span

SWEPT_OUTPUTS = 3 * LANES


def sparse_linear_map(rows: Any, weights: np.ndarray, shift: np.ndarray) -> np.ndarray:
    product = np.empty((shape(rows)[0], weights.shape[1]))
    if weights.shape[1] == 1:
        _one_output(rows, weights.ravel(), shift, product.ravel())
    else:
        _several_outputs(rows, np.ascontiguousarray(weights, float), shift, product)
    return product


@kernel
def _one_output(rows: Any, weights: Any, shift: Any, product: Any) -> None:
    for i in range(uint64(product.size)):
        product[i] = dot(rows, i, weights, shift) + weights[-1]


@kernel
def _several_outputs(rows: Any, weights: Any, shift: Any, product: Any) -> None:
    for i in range(uint64(product.shape[0])):
        predict_row(rows, i, weights, shift, product[i])


@inner
def predict_row(rows: Any, i: Any, weights: Any, shift: Any, z: Any) -> None:
    """Fill `z` with a row's prediction for each output. `weights` may have spare columns.

    A sweep over the row takes up to three vectors of outputs, so that their fetches overlap.
    """
    stride = uint64(weights.shape[1])
    first, last = span(rows, i)
    for output in range(uint64(0), uint64(z.size), uint64(SWEPT_OUTPUTS)):
        count = uint64(z.size) - output
        sums = _load_sweep(weights, uint64(weights.size) - stride + output, count)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            sums = _add_sweep(sums, value, _load_sweep(weights, column * stride + output, count))
        _store_sweep(z, output, count, sums)


@inner
def add_outer_product(
    rows: Any, i: Any, amounts: Any, totals: Any, shift: Any, factor: Any, squared: bool
) -> None:
    """Add a row, or its squares, times each output's amount. `factor` is one for each column, or empty."""
    stride = uint64(totals.shape[1])
    first, last = span(rows, i)
    for output in range(uint64(0), uint64(amounts.size), uint64(SWEPT_OUTPUTS)):
        count = uint64(amounts.size) - output
        sweep = _load_sweep(amounts, output, count)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            value *= (value if squared else 1.0) * (factor[column] if factor.size else 1.0)
            at = column * stride + output
            _store_sweep(totals, at, count, _add_sweep(_load_sweep(totals, at, count), value, sweep))


@inner
def _load_sweep(array: Any, at: Any, count: Any) -> Any:
    one, two = uint64(LANES), uint64(2 * LANES)
    return (
        load(array, at, count),
        load(array, at + one, count - one) if count > one else zeros(),
        load(array, at + two, count - two) if count > two else zeros(),
    )


@inner
def _add_sweep(sums: Any, factor: float, sweep: Any) -> Any:
    return (
        add_multiple(sums[0], factor, sweep[0]),
        add_multiple(sums[1], factor, sweep[1]),
        add_multiple(sums[2], factor, sweep[2]),
    )


@inner
def _store_sweep(array: Any, at: Any, count: Any, sweep: Any) -> None:
    one, two = uint64(LANES), uint64(2 * LANES)
    store(array, at, count, sweep[0])
    if count > one:
        store(array, at + one, count - one, sweep[1])
    if count > two:
        store(array, at + two, count - two, sweep[2])
