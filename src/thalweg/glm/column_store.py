"""Copies of some columns of rows that are in memory, laid out for coordinate descent."""

from typing import Any

import numpy as np

from thalweg.blocks.memory import InMemory, split
from thalweg.blocks.rows import Csr
from thalweg.blocks.threads import in_threads
from thalweg.glm.scaling import Scaling
from thalweg.kernels.storage import frozen, readable, tiles
from thalweg.kernels.working_set import TRANSPOSED_ROWS, count_entries, gather_columns, scatter_columns

LINE, LARGE_PAGE = 64, 1 << 21  # bytes
SPARE = 64  # entries for each thread at the start of a sparse copy, so that they share no cache line


def _aligned_empty(rows: int, columns: int) -> np.ndarray:
    """In float32. A large one begins on a large page, or its start would take hundreds of page faults."""
    size = 4 * rows * columns
    alignment = LARGE_PAGE if size > 2 * LARGE_PAGE else LINE
    room = np.empty(size + alignment, np.uint8)
    return np.ndarray((rows, columns), np.float32, room, -room.ctypes.data % alignment)


class ColumnStore:
    """Scaled columns in float32, as the rows of an array or of a sparse matrix. Rows of no weight are zero.

    Room is reserved for all the columns, and the system gives memory only to the part that is written.
    """

    def __init__(self, blocks: InMemory, scaling: Scaling) -> None:
        self._shift, self._factor, self._held = frozen(scaling.shift), frozen(scaling.factor), 0
        self._parts = split(blocks.block, blocks.threads)
        self._first_rows = np.cumsum([0] + [len(part.target) for part in self._parts]).tolist()
        self.slots = np.full(blocks.width, -1)
        """Where each column is held, or -1."""
        self.padded_rows = blocks.rows + -blocks.rows % TRANSPOSED_ROWS
        """The length of a dense column, which fills whole cache lines. The added rows are zero."""
        self._store: Any
        if isinstance(blocks.block.rows, np.ndarray):
            self._store = _aligned_empty(blocks.width, self.padded_rows)
        else:
            self._counts = np.array(in_threads(self._count, range(len(self._parts))))
            starts = np.full(blocks.width + 1, SPARE * len(self._parts), np.int64)
            room = int(starts[0] + self._counts.sum())
            self._store = Csr(np.empty(room, np.float32), np.empty(room, np.uint32), starts, blocks.rows)
        self.columns = readable(self._store)
        """As kernels take them."""

    @property
    def is_complete(self) -> bool:
        return self._held == len(self.slots)

    def missing(self, columns: np.ndarray) -> np.ndarray:
        return columns[self.slots[columns] < 0]

    def add(self, columns: np.ndarray) -> None:
        """Copy those of `columns` that aren't held yet, in one pass over the rows."""
        new = self.missing(columns)
        slots = slice(self._held, self._held + len(new))
        self.slots[new], self._held = np.arange(slots.start, slots.stop), slots.stop
        if isinstance(self._store, np.ndarray):
            self._store[slots, self._first_rows[-1] :] = 0
            in_threads(lambda part: self._gather(part, new, slots), range(len(self._parts)))
            return
        counts, starts = self._counts[:, new], self._store.starts
        starts[1:][slots] = starts[slots.start] + counts.sum(axis=0).cumsum()
        firsts = starts[slots] + counts.cumsum(axis=0) - counts
        in_threads(lambda part: self._scatter(part, new, firsts[part]), range(len(self._parts)))

    def _count(self, part: int) -> np.ndarray:
        counts = np.zeros(len(self.slots), np.int64)
        for tile in tiles(self._parts[part]):
            count_entries(tile, self._shift, counts)
        return counts

    def _scatter(self, part: int, new: np.ndarray, firsts: np.ndarray) -> None:
        spare, first_row = SPARE * part, self._first_rows[part]
        cursor = np.full(len(self.slots), spare, np.int64)
        cursor[new] = firsts
        for tile in tiles(self._parts[part]):
            scatter_columns(tile, first_row, self._shift, self._factor, cursor, spare, self._store)

    def _gather(self, part: int, new: np.ndarray, slots: slice) -> None:
        first_row = self._first_rows[part]
        for tile in tiles(self._parts[part]):
            gather_columns(tile, first_row, self._shift, self._factor, new, self._store[slots])
            first_row += len(tile.target)
