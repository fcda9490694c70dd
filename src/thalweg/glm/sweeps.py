"""Passes over an array or a table of few columns in memory, by `kernels/narrow.py`."""

from functools import partial
from typing import Any

import numpy as np

from thalweg.blocks.memory import InMemory, split
from thalweg.blocks.rows import Block, Coded
from thalweg.blocks.source import Blocks
from thalweg.blocks.threads import in_threads
from thalweg.kernels import narrow
from thalweg.kernels.losses import LOSSES
from thalweg.kernels.storage import aligned_zeros, frozen, readable

MOST_COLUMNS, MOST_CLASSES = 128, 40  # with more, a run of rows no longer stays in cache, and BLAS is faster
MOST_COPIED = 1 << 17  # entries that are not floats in C order. Copying so few spares a compilation
# What a row costs, in nanoseconds: for each output, each column, and each product of two lines.
OUTPUT_COST, COLUMN_COST, PRODUCT_COST = 1.5, 0.25, 0.018
THREAD_PASS = 1.1e5  # nanoseconds for each thread. Waking one and waiting for it takes half of this
LONGEST_CALL = 1e8  # nanoseconds, since a kernel can't be interrupted
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_NO_CODES = frozen(np.empty((0, 0), np.int32))


def can_sweep(blocks: Blocks, outputs: int) -> bool:
    """Whether these are rows for `Sweeps`."""
    if not isinstance(blocks, InMemory) or blocks.width > MOST_COLUMNS or outputs > MOST_CLASSES:
        return False
    if isinstance(rows := blocks.block.rows, np.ndarray):
        return rows.size <= MOST_COPIED or is_read_in_place(rows)
    return isinstance(rows, Coded)


def is_read_in_place(rows: Any) -> bool:
    """Whether a narrow array goes to the kernels as it lies, in whatever order."""
    return rows.size > MOST_COPIED and rows.dtype in _FLOATS


def read_only(rows: np.ndarray) -> np.ndarray:
    """A view, so that a kernel is compiled once for each order."""
    view = rows.view()
    view.setflags(False)  # type: ignore[call-arg]  # the keyword would double the time
    return view


def row_cost(width: int, outputs: int, hessian: bool) -> float:
    """In nanoseconds of one core."""
    size = width + 1
    products = 2 * size * outputs + hessian * size * (size + 1) / 2 * max(outputs * (outputs - 1) / 2, 1)
    return OUTPUT_COST * outputs + COLUMN_COST * size + PRODUCT_COST * products


class Sweeps:
    """Passes of one output's loss, or of softmax, over the rows less their `centre`.

    The rows are shared among as many threads as the passes repay. With `hessian`, they may measure that too.
    """

    def __init__(
        self, blocks: Blocks, centre: np.ndarray, loss: str, parameter: float, outputs: int, hessian: bool
    ) -> None:
        assert isinstance(blocks, InMemory)
        self.cost = blocks.rows * row_cost(blocks.width, outputs, hessian)
        self._threads = max(1, min(blocks.most_threads, int(self.cost / THREAD_PASS)))
        unit_curvature = LOSSES[loss].quadratic and blocks.block.weight is None
        self._lines, height, self._shape = narrow.arrangement(
            blocks.width + 1, outputs, unit_curvature, hessian
        )
        self._loss, self._centre = narrow.typed_loss(loss, parameter), centre
        parts = split(blocks.block, self._threads * (1 + int(self.cost / LONGEST_CALL / self._threads)))
        rooms = [aligned_zeros(height, narrow.RUN) for _ in range(self._threads)]
        self._parts = [
            (*_as_read(part, blocks.stored), rooms[at % self._threads]) for at, part in enumerate(parts)
        ]

    def __call__(self, weights: np.ndarray, measure: bool) -> np.ndarray:
        """The sums that `narrow.arrangement` describes. The Hessian's are 0 without `measure`."""
        if len(self._parts) == 1:
            return self._sums(weights, measure, self._parts[0])
        total, sums = np.zeros(self._shape), partial(self._sums, weights, measure)
        for first in range(0, len(self._parts), self._threads):
            total = sum(in_threads(sums, self._parts[first : first + self._threads]), total)
        return total

    def _sums(self, weights: np.ndarray, measure: bool, part: Any) -> np.ndarray:
        sums = np.zeros(self._shape)
        sweep = narrow.sweep if weights.shape[1] == 1 else narrow.sweep_softmax
        block, codes, room = part
        sweep(block, codes, self._loss, weights, self._centre, self._lines, measure, room, sums)
        return sums


def _as_read(block: Block, entries: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The kernels' `block` and `codes`."""
    rows: Any = block.rows
    numbers, codes = (rows.numbers, frozen(rows.codes)) if isinstance(rows, Coded) else (rows, _NO_CODES)
    numbers = readable(numbers) if entries <= MOST_COPIED else read_only(numbers)
    return (numbers, *map(frozen, block[1:4])), codes
