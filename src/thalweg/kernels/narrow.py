"""Newton's method on a narrow array: loss, gradient and Hessian in one pass.

A short row wastes most of a vector. So a `RUN` of rows at a time is transposed into `room`, where each line
holds one figure of all those rows, and every loop runs along lines. The sums are products of lines:

| Sums | Left | Right |
|---|---|---|
| gradient | weight·ℓ′ of each output | the columns x, the intercept's last |
| Hessian | weight·ℓ″·x | x |
| softmax's Hessian | weight·pₖ·pₗ for k > l | xₐ·x_b for a ≥ b |

The last gives the whole Hessian, since diag(p) − ppᵀ = Σ pₖ·pₗ·(eₖ − eₗ)(eₖ − eₗ)ᵀ over k > l.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy import uint64

from thalweg.kernels import terms  # noqa: F401 (lets kernels call the losses, exp and log)
from thalweg.kernels.compiler import INLINED, OPTIONS, called, inner, kernel
from thalweg.kernels.lanes import LANES, add_multiple, add_product, lane_sum, load, store, zeros
from thalweg.kernels.losses import LOG1P_SERIES_LIMIT, LOSSES, Terms, exp, log
from thalweg.kernels.storage import prefetch

RUN = 128  # rows: a few dozen lines of so many fit the first-level cache
LEFT, RIGHT = 2, 4  # lines that are multiplied at once. Their eight sums stay in registers
TERMS = 6  # lines for the loss to work in
PREDICTION, VALUE, SLOPE, CURVATURE = range(4)
LABEL, WEIGHT, TOP, OWN, OTHERS, SHARE = range(TERMS)  # under softmax


class Lines(NamedTuple):
    """Where each set of lines begins in `room`, and how many the left and the right have for the Hessian."""

    predictions: int
    columns: int
    left: int
    right: int
    lefts: int
    """The slopes follow them."""
    rights: int


@lru_cache
def arrangement(
    size: int, outputs: int, unit_curvature: bool, hessian: bool = True
) -> tuple[tuple[int, ...], int, tuple[int, int]]:
    """For `size` parameters an output: the `Lines`, how many `room` needs, and the shape of `sums`.

    The rows of `sums` are those of the left lines, then those of the slopes, and last the loss.
    """
    if outputs == 1:
        lines = Lines(PREDICTION, TERMS, TERMS if unit_curvature else TERMS + size, TERMS, size, size)
    else:
        columns, lefts, rights = TERMS + 2 * outputs, outputs * (outputs - 1) // 2, size * (size + 1) // 2
        lines = Lines(
            TERMS,
            columns,
            columns + size + RIGHT,
            columns + size,
            lefts * hessian,
            rights if hessian else size,
        )
    return (
        tuple(lines),
        lines.left + lines.lefts + outputs + LANES,
        (lines.lefts + outputs + 1, lines.rights + RIGHT),
    )


@lru_cache
def typed_loss(name: str, parameter: float) -> np.ndarray:
    """A loss's parameter, in a record whose type has the loss's name, so that only that loss is compiled."""
    return np.array([(parameter,)], [(name, float)])


# `block` and `lines` are a `Block` and `Lines` as plain tuples, which pass faster. `loss` is a `typed_loss`.
# `codes` are those of `Coded` rows, whose numbers are in `block`. An array's are empty.


@kernel
def sweep(
    block: Any,
    codes: Any,
    loss: Any,
    weights: Any,
    centre: Any,
    lines: Any,
    measure: bool,
    room: Any,
    sums: Any,
) -> None:
    """Add one output's loss and gradient to `sums`, and with `measure` its Hessian."""
    (rows, target, weight, offset), (predictions, columns, left, _, size, _) = block, lines
    for start in range(0, len(rows), RUN):
        end, skipped = min(start + RUN, len(rows)), 0 if measure else size
        load_run(rows[start:end], centre, room, columns, size - 1)
        _load_levels(codes[start:end], centre, room, columns, rows.shape[1])
        _predict(room, columns, end - start, weights, predictions)
        sums[-1, 0] += _terms(
            loss, target[start:end], weight[start:end], offset[start:end], room, left + size
        )
        for column in range(size if measure and left != columns else 0):
            _multiply(room, CURVATURE, columns + column, left + column)
        _add_products(
            room, left + skipped, columns, size, end - start, sums[skipped:-1], 0, measure, rows[end:]
        )


@kernel
def sweep_softmax(
    block: Any,
    codes: Any,
    loss: Any,
    weights: Any,
    centre: Any,
    lines: Any,
    measure: bool,
    room: Any,
    sums: Any,
) -> None:
    """`sweep` for softmax, where the offsets cancel."""
    (rows, target, weight, _), (predictions, columns, left, _, lefts, _) = block, lines
    size, classes = weights.shape
    for start in range(0, len(rows), RUN):
        end = min(start + RUN, len(rows))
        load_run(rows[start:end], centre, room, columns, size - 1)
        _load_levels(codes[start:end], centre, room, columns, rows.shape[1])
        for line in range(columns, columns + size if weight.size else 0):
            for i in range(uint64(end - start)):  # a row of no weight may hold numbers too large to multiply
                room[uint64(line), i] *= weight[uint64(start) + i] != 0
        _predict(room, columns, end - start, weights, predictions)
        sums[-1, 0] += _softmax_terms(target[start:end], weight[start:end], classes, room, left + lefts)
        _add_products(room, left + lefts, columns, size, end - start, sums[lefts:-1], 0, False, rows[end:])
        if measure:
            _add_pair_products(room, lines, size, classes, end - start, sums[:lefts], rows[end:])


@kernel
def add_gram(rows: Any, curvature: Any, centre: Any, lines: Any, room: Any, sums: Any) -> None:
    """The Hessian of `sweep` alone, from each row's weighted `curvature`. It adds the lower triangle."""
    _, columns, left, _, size, _ = lines
    for start in range(0, len(rows), RUN):
        end = min(start + RUN, len(rows))
        load_run(rows[start:end], centre, room, columns, size - 1)
        for i in range(uint64(end - start)):
            room[CURVATURE, i] = curvature[uint64(start) + i]
        for column in range(size):
            _multiply(room, CURVATURE, columns + column, left + column)
        _add_products(room, left, columns, size, end - start, sums[:size], 0, True, rows[end:])


@intrinsic
def _transposed(typing: Any, square: Any, centre: Any) -> Any:
    """Of eight vectors less `centre`. Each round swaps the off-diagonal blocks of squares twice as large."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [builder.fsub(each, arguments[1]) for each in cgutils.unpack_tuple(builder, arguments[0])]
        order = ir.VectorType(cgutils.int32_t, LANES)
        for size in (1, 2, 4):
            upper = [k + (LANES - size) * bool(k & size) for k in range(LANES)]
            vectors = [
                builder.shuffle_vector(
                    vectors[k & ~size], vectors[k | size], order([at + (k & size) for at in upper])
                )
                for k in range(LANES)
            ]
        return context.make_tuple(builder, square, vectors)

    return square(square, centre), generate


def _gather(rows: Any, centre: Any, room: Any, first: int) -> None:
    """Write the columns less their `centre` into the lines from `first` on."""
    raise TypeError("it runs only inside a kernel")


@overload(_gather, strict=False, jit_options=OPTIONS)
def _by_order(rows: Any, centre: Any, room: Any, first: Any) -> Any:
    return _transpose if rows.layout == "C" else _copy_columns


@called
def load_run(rows: Any, centre: Any, room: Any, first: int, width: int) -> None:
    """The columns less their `centre`, and ones after all `width` of them. Zeros fill up the last vector.

    `centre` may be empty for rows in C order.
    """
    count = len(rows)
    _gather(rows, centre, room, first)
    for i in range(uint64(RUN)):
        room[uint64(first + width), i] = 1.0
    for line in range(first, first + width + 1 if count % LANES else first):
        store(room, line * RUN + count, -count % LANES, zeros())


@called
def _load_levels(codes: Any, centre: Any, room: Any, first: int, numbers: int) -> None:
    """The one-hot columns less their `centre`. They follow so many `numbers`."""
    for j in range(uint64(numbers), uint64(centre.size)):
        for i in range(uint64(RUN)):
            room[uint64(first) + j, i] = -centre[j] if i < uint64(len(codes)) else 0.0
    for group in range(uint64(codes.shape[1])):
        for i in range(uint64(len(codes))):
            if codes[i, group] >= 0:
                room[uint64(first + codes[i, group]), i] += 1.0


def _copy_columns(rows: Any, centre: Any, room: Any, first: int) -> None:
    for j in range(uint64(rows.shape[1])):
        for i in range(uint64(rows.shape[0])):
            room[uint64(first) + j, i] = rows[i, j] - centre[j]


def _transpose(rows: Any, centre: Any, room: Any, first: int) -> None:
    count, width = rows.shape
    whole = count - count % LANES
    for j in range(0, width, LANES):
        n, line = width - j, (first + j) * RUN
        middle = load(centre, j, n if centre.size else 0)
        for i in range(0, whole, LANES):
            _transpose_square(rows, i * width + j, LANES, n, middle, room, line + i)
        if whole < count:
            _transpose_square(rows, whole * width + j, count - whole, n, middle, room, line + whole)


@inner
def _transpose_square(rows: Any, at: int, height: int, width: int, centre: Any, room: Any, to: int) -> None:
    step = rows.shape[1]
    square = (
        load(rows, at, width),
        load(rows, at + step, width if height > 1 else 0),
        load(rows, at + 2 * step, width if height > 2 else 0),
        load(rows, at + 3 * step, width if height > 3 else 0),
        load(rows, at + 4 * step, width if height > 4 else 0),
        load(rows, at + 5 * step, width if height > 5 else 0),
        load(rows, at + 6 * step, width if height > 6 else 0),
        load(rows, at + 7 * step, width if height > 7 else 0),
    )
    for k, column in enumerate(_transposed(square, centre)):
        store(room, to + k * RUN, LANES, column)


@called
def _predict(room: Any, columns: int, count: int, weights: Any, first: int) -> None:
    """Write each output's linear predictor."""
    for output in range(weights.shape[1]):
        for i in range(0, count, 4 * LANES):
            z0 = z1 = z2 = z3 = zeros()
            for j in range(weights.shape[0]):
                at, weight = (columns + j) * RUN + i, weights[uint64(j), uint64(output)]
                z0 = add_multiple(z0, weight, load(room, at, LANES))
                z1 = add_multiple(z1, weight, load(room, at + LANES, LANES))
                z2 = add_multiple(z2, weight, load(room, at + 2 * LANES, LANES))
                z3 = add_multiple(z3, weight, load(room, at + 3 * LANES, LANES))
            for k, z in enumerate((z0, z1, z2, z3)):
                store(room, (first + output) * RUN + i + k * LANES, LANES, z)


def _row_terms(loss: Any, y: float, z: float) -> Terms:
    raise TypeError("it runs only inside a kernel")


@overload(_row_terms, strict=False, jit_options=INLINED)
def _by_loss(loss: Any, y: Any, z: Any) -> Any:
    (name,) = loss.dtype.fields
    function = LOSSES[name].terms
    return lambda loss, y, z: function(y, z, loss[0][name], 0.0)


@called
def _terms(loss: Any, target: Any, weight: Any, offset: Any, room: Any, slopes: int) -> float:
    """The loss of one output's predictions. Leaves the weighted curvatures, and the weighted `slopes`."""
    for i in range(uint64(offset.size)):
        room[PREDICTION, i] += offset[i]
    for i in range(uint64(weight.size)):
        room[PREDICTION, i] = room[PREDICTION, i] if weight[i] else 0.0
    for i in range(uint64(target.size)):
        room[VALUE, i], room[SLOPE, i], room[CURVATURE, i] = _row_terms(loss, target[i], room[PREDICTION, i])
    for i in range(uint64(weight.size)):
        room[VALUE, i] *= weight[i]
        room[SLOPE, i] *= weight[i]
        room[CURVATURE, i] *= weight[i]
    total = zeros()
    for i in range(0, target.size, LANES):
        total = add_multiple(total, 1.0, load(room, VALUE * RUN + i, target.size - i))
        store(room, slopes * RUN + i, LANES, load(room, SLOPE * RUN + i, target.size - i))
    return lane_sum(total)


@called
def _softmax_terms(target: Any, weight: Any, classes: int, room: Any, slopes: int) -> float:
    """The loss, as `terms._softmax` has it. The predictions become p, with weight·p after them."""
    count, total = uint64(target.size), 0.0
    for i in range(count):
        room[LABEL, i], room[WEIGHT, i], room[TOP, i] = target[i], 1.0, -np.inf
        room[OWN, i] = room[OTHERS, i] = 0.0
    for i in range(uint64(weight.size)):
        room[WEIGHT, i] = weight[i]
    for k in range(classes):
        for i in range(count):
            z = room[uint64(TERMS + k), i]
            room[TOP, i] = max(room[TOP, i], z)
            room[OWN, i] += z if room[LABEL, i] == k else 0.0
    for k in range(classes):
        for i in range(count):
            room[uint64(TERMS + k), i] = odds = exp(room[uint64(TERMS + k), i] - room[TOP, i])
            room[OTHERS, i] += 0.0 if room[LABEL, i] == k else odds
    for i in range(count):
        lead, others = room[TOP, i] - room[OWN, i], room[OTHERS, i]
        whole, series = exp(-lead) + others, others * (1 - others * (1 / 2 - others / 3))
        room[SHARE, i] = 1 / whole
        total += room[WEIGHT, i] * (series if others < LOG1P_SERIES_LIMIT else lead + log(whole))
    for k in range(classes):
        for i in range(count):
            room[uint64(TERMS + k), i] *= room[SHARE, i]
        _multiply(room, WEIGHT, TERMS + k, TERMS + classes + k)
        for i in range(count):
            weighted, rest = (
                room[uint64(TERMS + classes + k), i],
                room[WEIGHT, i] * room[OTHERS, i] * room[SHARE, i],
            )
            room[uint64(slopes + k), i] = -rest if room[LABEL, i] == k else weighted
    return total


@called
def _multiply(room: Any, one: int, other: int, product: int) -> None:
    for i in range(0, RUN, LANES):
        lanes = add_product(zeros(), load(room, one * RUN + i, LANES), load(room, other * RUN + i, LANES))
        store(room, product * RUN + i, LANES, lanes)


@called
def _add_pair_products(
    room: Any, lines: Any, size: int, classes: int, count: int, sums: Any, coming: Any
) -> None:
    """Softmax's Hessian. The pairs of columns are made a few at a time, so that they stay in cache."""
    predictions, columns, left, right, _, rights = lines
    for k in range(classes):
        for other in range(k):
            _multiply(room, predictions + classes + k, predictions + other, left + k * (k - 1) // 2 + other)
    made = 0
    for a in range(size):
        for b in range(a + 1):
            _multiply(room, columns + a, columns + b, right + made % RIGHT)
            made += 1
            if made % RIGHT == 0 or made == rights:
                first = (made - 1) // RIGHT * RIGHT
                _add_products(room, left, right, made - first, count, sums, first, False, coming)


@called
def _add_products(
    room: Any, left: int, right: int, rights: int, count: int, sums: Any, first: int, lower: bool, coming: Any
) -> None:
    """sums[a, first + b] += line a of the left · line b of the right; if `lower`, only where a ≥ b matters.

    Meanwhile the `coming` rows are fetched from memory, a cache line at a time.
    """
    fetched = 0
    for b in range(0, rights, RIGHT):
        for a in range(b if lower else 0, len(sums), LEFT):
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zeros()
            for i in range(0, count, LANES):
                prefetch(coming, fetched)
                fetched = min(fetched + LANES, RUN * coming.shape[1])
                here, there = (left + a) * RUN + i, (right + b) * RUN + i
                s, t = load(room, here, LANES), load(room, here + RUN, LANES)
                x0, x1 = load(room, there, LANES), load(room, there + RUN, LANES)
                x2, x3 = load(room, there + 2 * RUN, LANES), load(room, there + 3 * RUN, LANES)
                s0, s1, s2, s3 = (
                    add_product(s0, s, x0),
                    add_product(s1, s, x1),
                    add_product(s2, s, x2),
                    add_product(s3, s, x3),
                )
                t0, t1, t2, t3 = (
                    add_product(t0, t, x0),
                    add_product(t1, t, x1),
                    add_product(t2, t, x2),
                    add_product(t3, t, x3),
                )
            for k, lanes in enumerate((s0, s1, s2, s3, t0, t1, t2, t3)):
                if a + k // RIGHT < len(sums):
                    sums[uint64(a + k // RIGHT), uint64(first + b + k % RIGHT)] += lane_sum(lanes)
