"""One interface to every layout of rows, so that each kernel is written once.

    first, last = span(rows, i)
    for k in range(first, last):
        column, value = entry(rows, i, k, shift)

Indices are unsigned, which spares Numba's check for negative ones.
"""

import ctypes
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, overload
from numpy import uint64

from thalweg.blocks.rows import Block, Coded, Csr, Rows, stored
from thalweg.kernels.compiler import INLINED, inner
from thalweg.kernels.lanes import LANES, add_multiple, add_product, lane_sum, load, store, zeros

NOTHING = np.empty(0)
"""Stands for an absent array, where None would compile the kernel again."""
NOTHING.flags.writeable = False
TILE_ENTRIES = 1 << 16  # fits the second-level cache
PREFETCH_ENTRIES = 128  # entries: asking memory for more at once would stall
FEW_ENTRIES = 24  # so short a sparse row is asked for without a loop, whose end would be mispredicted
SHORT_ROW = 64  # entries. Up to here, a run of dense rows is added up in registers, a few columns at a time
LEAST_CONVERTED_ROWS = 16  # in a tile that must be copied, however wide the rows, to limit the calls
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class Rounded(np.ndarray):
    """Rows of int16 that kernels are to read as they are. A user's integers are converted instead."""


def frozen(array: np.ndarray | None) -> np.ndarray:
    """A read-only view in C order, so that a kernel is compiled for one type of array."""
    if array is None:
        return NOTHING
    view = np.ascontiguousarray(array).view()
    view.setflags(False)  # type: ignore[call-arg]  # the keyword would double the time
    return view


def aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that begin on a cache line. A vector store that straddles two lines is several times slower."""
    room = np.zeros(math.prod(shape) + 7)
    return np.ndarray(shape, float, room, -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) % 64)


def is_readable(rows: Rows) -> bool:
    """Whether kernels can read the rows where they lie."""
    if not isinstance(rows, np.ndarray) or isinstance(rows, Rounded):
        return True
    return rows.flags.c_contiguous and rows.dtype in _FLOATS


def readable(rows: Rows) -> Any:
    if isinstance(rows, Csr):
        return Csr(frozen(rows.values), frozen(rows.columns), frozen(rows.starts), int(rows.width))
    if isinstance(rows, Coded):
        return Coded(frozen(rows.numbers), frozen(rows.codes), int(rows.width))
    if is_readable(rows):
        return frozen(rows)
    return frozen(np.array(rows, np.float32 if rows.dtype == np.float32 else np.float64, order="C"))


def tiles(block: Block, most_rows: int | None = None, convert: bool = True) -> Iterator[Any]:
    """The block as kernels take it. With `convert`, rows in another layout are copied a few at a time."""
    count = len(block.target)
    if convert and not is_readable(block.rows):
        most_rows = min(
            most_rows or count, max(LEAST_CONVERTED_ROWS, TILE_ENTRIES * count // max(1, stored(block.rows)))
        )
    step = max(1, most_rows or count)
    for first in range(0, count, step):
        tile = block if step >= count else block.part(slice(first, first + step))
        rows = readable(tile.rows) if convert else tile.rows
        yield Block(rows, frozen(tile.target), frozen(tile.weight), frozen(tile.offset))


def bare(tile: Any) -> Any:
    """A tile without its rows, so that a kernel that doesn't read them is compiled only once."""
    return Block(NOTHING, *tile[1:])


@inner
def weight_of(block: Any, i: Any) -> float:
    return block.weight[i] if block.weight.size else 1.0


@inner
def offset_of(block: Any, i: Any) -> float:
    return block.offset[i] if block.offset.size else 0.0


@intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Ask for the cache line of the array's element at a flat position, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        call = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(call, [address, *map(cgutils.int32_t, (0, 2, 1))])  # read, into L2, data

    return types.void(array, position), generate


@intrinsic
def hide_from_vectoriser(typing: Any, index: Any) -> Any:
    """The index itself, through empty assembly. That rules out vector gathers, slow on short rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.asm(
            ir.FunctionType(arguments[0].type, [arguments[0].type]), "", "=r,0", arguments, False
        )

    return index(index), generate


@intrinsic
def _per_cache_line(typing: Any, array: Any) -> Any:
    """As a constant: in a kernel `itemsize` is a variable, and dividing by it is slow."""
    return types.int64(array), lambda *arguments: cgutils.intp_t(512 // array.dtype.bitwidth)


@inner
def _prefetch_run(array: Any, first: Any, last: Any) -> None:
    position, line = np.int64(first), _per_cache_line(array)
    while position < np.int64(last) + line - 1:
        prefetch(array, position)
        position = hide_from_vectoriser(position + line)  # nor is the loop unrolled


@inner
def row_lanes(rows: Any, i: Any, k: Any, count: Any, shift: Any) -> Any:
    """`count` entries of an array's row from column k on, less their `shift`."""
    lanes = load(rows, i * uint64(rows.shape[1]) + k, count)
    return add_multiple(lanes, -1.0, load(shift, k, count)) if shift.size else lanes


@inner
def _four_from(n: Any, count: Any) -> Any:
    """Four positions from n on. Those from `count` on repeat the last."""
    final = uint64(count) - uint64(1)
    return n, min(n + uint64(1), final), min(n + uint64(2), final), min(n + uint64(3), final)


@inner
def _dot_long_rows(rows: Any, start: Any, weights: Any, shift: Any, products: Any) -> None:
    """An array's rows, four at a time, which share the reading of the weights."""
    width = uint64(rows.shape[1])
    rest = width % uint64(LANES)
    for n in range(uint64(0), uint64(products.size), uint64(4)):
        a, b, c, d = _four_from(n, products.size)
        four, sums = (start + a, start + b, start + c, start + d), (zeros(), zeros(), zeros(), zeros())
        for k in range(uint64(0), width - rest, uint64(LANES)):
            sums = _dot_four(rows, four, k, uint64(LANES), weights, shift, sums)
        sums = _dot_four(rows, four, width - rest, rest, weights, shift, sums)
        products[a], products[b] = lane_sum(sums[0]), lane_sum(sums[1])
        products[c], products[d] = lane_sum(sums[2]), lane_sum(sums[3])


@inner
def _dot_four(rows: Any, four: Any, k: Any, count: Any, weights: Any, shift: Any, sums: Any) -> Any:
    lanes = load(weights, k, count)
    return (
        add_product(sums[0], row_lanes(rows, four[0], k, count, shift), lanes),
        add_product(sums[1], row_lanes(rows, four[1], k, count, shift), lanes),
        add_product(sums[2], row_lanes(rows, four[2], k, count, shift), lanes),
        add_product(sums[3], row_lanes(rows, four[3], k, count, shift), lanes),
    )


@inner
def _add_long_rows(rows: Any, start: Any, amounts: Any, totals: Any, shift: Any) -> None:
    """These rows are in cache and memory would stand idle, so it is asked for the next run meanwhile."""
    width, run = uint64(rows.shape[1]), uint64(amounts.size)
    rest = width % uint64(LANES)
    for n in range(uint64(0), run, uint64(4)):
        a, b, c, d = _four_from(n, run)
        four = start + a, start + b, start + c, start + d
        factors = amounts[a], amounts[b] * (b > a), amounts[c] * (c > b), amounts[d] * (d > c)
        for k in range(uint64(0), width - rest, uint64(LANES)):
            _add_four(rows, four, k, uint64(LANES), factors, totals, shift)
            for line in range(4):
                prefetch(rows, (start + run + n) * width + uint64(4) * k + uint64(line * LANES))
        _add_four(rows, four, width - rest, rest, factors, totals, shift)


@inner
def _add_four(rows: Any, four: Any, k: Any, count: Any, factors: Any, totals: Any, shift: Any) -> None:
    sums = load(totals, k, count)
    for which in range(4):
        sums = add_multiple(sums, factors[which], row_lanes(rows, four[which], k, count, shift))
    store(totals, k, count, sums)


@inner
def _add_effects(codes: Any, i: Any, weights: Any, total: float) -> float:
    """`total` plus the weights of row i's levels."""
    for k in range(uint64(codes.shape[1])):
        code = hide_from_vectoriser(np.int64(codes[i, k]))
        if code >= 0:
            total += weights[uint64(code)]
    return total


@inner
def _add_to_levels(codes: Any, i: Any, amount: float, totals: Any) -> None:
    for k in range(uint64(codes.shape[1])):
        code = hide_from_vectoriser(np.int64(codes[i, k]))
        if code >= 0:
            totals[uint64(code)] += amount


class _Layout:
    """The row operations that layouts share. Its functions are compiled, so none takes `self`."""

    def dot(rows: Any, i: Any, weights: Any, shift: Any) -> Any:
        sums = 0.0, 0.0
        first, last = span(rows, i)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            sums = accumulate(rows, sums, value * weights[column])
        return sums[0] + sums[1]

    def accumulate(rows: Any, sums: Any, term: Any) -> Any:
        return sums[1] + term, sums[0]

    def add_row(rows: Any, i: Any, amount: Any, totals: Any, shift: Any) -> None:
        first, last = span(rows, i)
        for k in range(first, last):
            column, value = entry(rows, i, k, shift)
            totals[column] += amount * value

    def dot_rows(rows: Any, start: Any, weight: Any, weights: Any, shift: Any, products: Any) -> None:
        for n in range(uint64(products.size)):
            products[n] = 0.0 if weight.size and not weight[n] else dot(rows, start + n, weights, shift)

    def add_rows(rows: Any, start: Any, amounts: Any, totals: Any, shift: Any) -> None:
        for n in range(uint64(amounts.size)):
            if amounts[n] != 0:
                add_row(rows, start + n, amounts[n], totals, shift)


class _Dense(_Layout):
    def dot_rows(rows: Any, start: Any, weight: Any, weights: Any, shift: Any, products: Any) -> None:
        width, lanes = uint64(rows.shape[1]), uint64(LANES)
        if width > SHORT_ROW:
            _dot_long_rows(rows, start, weights, shift, products)
            return
        rest = width % lanes
        last_weights = load(weights, width - rest, rest)
        for n in range(uint64(products.size)):
            sums = add_product(zeros(), row_lanes(rows, start + n, width - rest, rest, shift), last_weights)
            for k in range(uint64(0), width - rest, lanes):
                sums = add_product(sums, row_lanes(rows, start + n, k, lanes, shift), load(weights, k, lanes))
            products[n] = lane_sum(sums)

    def add_rows(rows: Any, start: Any, amounts: Any, totals: Any, shift: Any) -> None:
        width = uint64(rows.shape[1])
        if width > SHORT_ROW:
            _add_long_rows(rows, start, amounts, totals, shift)
            return
        for k in range(uint64(0), width, uint64(LANES)):  # so few columns' sums stay in registers
            count = min(width - k, uint64(LANES))
            even, odd = load(totals, k, count), zeros()
            for n in range(uint64(amounts.size)):
                even, odd = odd, add_multiple(even, amounts[n], row_lanes(rows, start + n, k, count, shift))
            store(totals, k, count, add_multiple(even, 1.0, odd))

    def accumulate(rows: Any, sums: Any, term: Any) -> Any:
        return sums[0] + term, sums[1]  # a vectorised loop has many sums already

    def span(rows: Any, i: Any) -> Any:
        return uint64(0), uint64(rows.shape[1])

    def leading(rows: Any) -> Any:
        return uint64(rows.shape[1])

    def entry(rows: Any, i: Any, k: Any, shift: Any) -> Any:
        return k, np.float64(rows[i, k]) - (shift[k] if shift.size else 0.0)

    def fetch(rows: Any, i: Any, skipped: Any) -> None:
        start = np.int64(i) * rows.shape[1]
        _prefetch_run(rows, start + skipped, start + min(rows.shape[1], skipped + PREFETCH_ENTRIES))

    def locate(rows: Any, i: Any) -> None:
        pass


class _Csr(_Layout):
    def span(rows: Any, i: Any) -> Any:
        return uint64(rows.starts[i]), uint64(rows.starts[i + uint64(1)])

    def leading(rows: Any) -> Any:
        return uint64(0)

    def entry(rows: Any, i: Any, k: Any, shift: Any) -> Any:
        column = uint64(hide_from_vectoriser(rows.columns[k]))
        return column, np.float64(rows.values[k]) - (shift[column] if shift.size else 0.0)

    def fetch(rows: Any, i: Any, skipped: Any) -> None:
        first = np.int64(rows.starts[i]) + skipped
        last = min(np.int64(rows.starts[i + uint64(1)]), first + PREFETCH_ENTRIES)
        if last > first + FEW_ENTRIES:
            _prefetch_run(rows.values, first, last)
            _prefetch_run(rows.columns, first, last)
            return
        prefetch(rows.values, first)
        prefetch(rows.values, (first + last) >> 1)
        prefetch(rows.values, last)
        prefetch(rows.columns, first)
        prefetch(rows.columns, last)

    def locate(rows: Any, i: Any) -> None:
        prefetch(rows.starts, i)


class _Coded(_Layout):
    def span(rows: Any, i: Any) -> Any:
        return uint64(0), uint64(rows.numbers.shape[1] + rows.codes.shape[1])

    def leading(rows: Any) -> Any:
        return leading(rows.numbers)

    def entry(rows: Any, i: Any, k: Any, shift: Any) -> Any:
        numbers = uint64(rows.numbers.shape[1])
        if k < numbers:
            return entry(rows.numbers, i, k, shift)
        code = rows.codes[i, k - numbers]
        return uint64(max(code, 0)), 1.0 if code >= 0 else 0.0

    # Going through `entry` would keep the loop over the numbers from being vectorised.
    def dot(rows: Any, i: Any, weights: Any, shift: Any) -> Any:
        return _add_effects(rows.codes, i, weights, dot(rows.numbers, i, weights, shift))

    def add_row(rows: Any, i: Any, amount: Any, totals: Any, shift: Any) -> None:
        add_row(rows.numbers, i, amount, totals, shift)
        _add_to_levels(rows.codes, i, amount, totals)

    def dot_rows(rows: Any, start: Any, weight: Any, weights: Any, shift: Any, products: Any) -> None:
        dot_rows(rows.numbers, start, weight, weights, shift, products)
        for n in range(uint64(products.size)):
            products[n] = _add_effects(rows.codes, start + n, weights, products[n])

    def add_rows(rows: Any, start: Any, amounts: Any, totals: Any, shift: Any) -> None:
        add_rows(rows.numbers, start, amounts, totals, shift)
        for n in range(uint64(amounts.size)):
            _add_to_levels(rows.codes, start + n, amounts[n], totals)
            fetch(rows, start + uint64(amounts.size) + n, 0)  # the next run, while memory stands idle

    def fetch(rows: Any, i: Any, skipped: Any) -> None:
        fetch(rows.numbers, i, skipped)
        fetch(rows.codes, i, skipped)

    locate = _Dense.locate


def _by_layout(name: str) -> Any:
    """A function for kernels, which Numba resolves to the method `name` of the rows' layout."""

    def stub(rows: Any, *arguments: Any) -> Any:
        raise TypeError(f"{name} runs only inside a kernel")

    @overload(stub, strict=False, jit_options=INLINED)
    def choose(rows: Any, *arguments: Any) -> Any:
        layout = _Dense if isinstance(rows, types.Array) else {Csr: _Csr, Coded: _Coded}[rows.instance_class]
        return getattr(layout, name)

    return stub


span = _by_layout("span")
entry = _by_layout("entry")
"""A stored entry's column and value, less the column's `shift`. A value of 0 means no entry."""
leading = _by_layout("leading")
"""How many of the first columns every row stores in place, so that entry k is column k."""
dot = _by_layout("dot")
accumulate = _by_layout("accumulate")
"""Add a term to one of two sums. Taking turns halves the wait for the last addition."""
add_row = _by_layout("add_row")
"""Add an amount of a row to the totals."""
dot_rows = _by_layout("dot_rows")
"""`dot` for a run of rows from `start` on. It may skip those whose `weight` is 0."""
add_rows = _by_layout("add_rows")
"""`add_row` for a run of rows from `start` on, each with its own amount."""
fetch = _by_layout("fetch")
"""Start loading a stretch of a row that will be needed soon, after the entries that are `skipped`."""
locate = _by_layout("locate")
"""Start loading what `fetch` must know to find a row."""
