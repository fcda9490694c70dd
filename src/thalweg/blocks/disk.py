"""Rows that don't fit in memory: written once to a scratch file, then mapped a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.memory import split
from thalweg.blocks.rows import Block, Coded, Csr, join, shape, stored
from thalweg.blocks.scratch import Place, Scratch
from thalweg.blocks.source import Blocks, Result
from thalweg.blocks.threads import in_order

MOST_BLOCK_BYTES = 32 << 20
STRATA = 64  # a shuffled block has rows from this many parts of the file


class _Array(NamedTuple):
    shape: tuple[int, ...]
    on_disk: np.dtype
    in_memory: np.dtype


class _Segment(NamedTuple):
    """One block on disk: its rows' arrays, then target, weight and offset."""

    place: Place
    rows: int
    layout: type
    arrays: list[_Array | None]


class OnDisk(Blocks):
    """Append blocks of one layout, then use it as any source. It keeps well within `memory` bytes."""

    costly = True

    def __init__(self, scratch: Scratch, memory: int = 1 << 30, threads: int = 1) -> None:
        self.rows = self.width = self.stored = 0
        self.threads = max(1, min(threads, memory >> 24))
        self._scratch = scratch
        self._block_bytes = max(1, min(MOST_BLOCK_BYTES, memory // (8 * self.threads)))
        self._segments: list[_Segment] = []
        self._waiting: list[Block] = []
        self._waiting_bytes = 0

    def append(self, block: Block) -> None:
        """Add rows. A small block is held for a while, so its arrays must not be written to afterwards."""
        rows, self.width = shape(block.rows)
        self.rows += rows
        self.stored += stored(block.rows)
        size = 8 * (stored(block.rows) + rows)
        if self._waiting_bytes + size > self._block_bytes:
            self._flush()
        if size > self._block_bytes // 2:
            self._flush()
            for part in split(block, -(-size // self._block_bytes)):
                self._write(part)
        elif rows:  # a pass pays for each block, so small ones wait to be joined
            self._waiting.append(block)
            self._waiting_bytes += size

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterable[Result]:
        return in_order(lambda each: function(self._read(each), *arguments), self._fetched(), self.threads)

    def visit(self, shuffler: np.random.Generator | None = None) -> Iterator[Block]:
        self._flush()
        if shuffler is None or len(self._segments) == 1:
            yield from map(self._read, self._fetched())
            return
        # The file may be sorted by its label, so each block takes one piece from every stratum of it.
        pieces = np.arange(STRATA * len(self._segments)).reshape(STRATA, -1)
        for chosen in shuffler.permuted(pieces, axis=1).T.tolist():
            block = join([self._piece(*divmod(piece, STRATA)) for piece in chosen])
            if len(block.target):
                yield block

    def _fetched(self) -> Iterator[_Segment]:
        self._flush()
        for position, segment in enumerate(self._segments):
            for following in self._segments[position + 1 : position + 2]:
                self._scratch.read_ahead(following.place)
            yield segment

    def _piece(self, position: int, stratum: int) -> Block:
        segment = self._segments[position]
        rows = slice(stratum * segment.rows // STRATA, (stratum + 1) * segment.rows // STRATA)
        return self._read(segment, rows)

    def _flush(self) -> None:
        if self._waiting:
            self._write(join(self._waiting))
            self._waiting, self._waiting_bytes = [], 0

    def _write(self, block: Block) -> None:
        arrays, buffers = [], []
        for array in _arrays(block):
            narrow = np.empty(0) if array is None else np.ascontiguousarray(_narrowed(array))
            arrays.append(None if array is None else _Array(array.shape, narrow.dtype, array.dtype))
            buffers.append(narrow.reshape(-1).view(np.uint8))
        self._segments.append(
            _Segment(self._scratch.write(buffers), len(block.target), type(block.rows), arrays)
        )

    def _read(self, segment: _Segment, which: slice = slice(None)) -> Block:
        """A run of a segment's rows."""
        pages = self._scratch.read(segment.place)
        views = [
            array and np.ndarray(array.shape, array.on_disk, pages, offset)
            for array, offset in zip(segment.arrays, segment.place.offsets, strict=True)
        ]
        narrow = _arrays(_assembled(segment.layout, views, self.width).part(which))
        wide = [
            placed and array.astype(placed.in_memory, copy=False)
            for array, placed in zip(narrow, segment.arrays, strict=True)
        ]
        return _assembled(segment.layout, wide, self.width)


def compact(block: Block) -> Block:
    """The block without the entries of other rows, which a run of sparse rows still refers to."""
    return _assembled(type(block.rows), _arrays(block), shape(block.rows)[1])


def _arrays(block: Block) -> list[Any]:
    """The arrays that make up a block, without the entries of rows that are not in it."""
    rows = block.rows
    if isinstance(rows, Csr):
        held = slice(rows.starts[0], rows.starts[-1])
        return [rows.values[held], rows.columns[held], rows.starts - rows.starts[0], *block[1:]]
    return [*(rows[:2] if isinstance(rows, Coded) else [rows]), *block[1:]]


def _assembled(layout: Any, arrays: list[Any], width: int) -> Block:
    return Block(layout(*arrays[:-3], width) if layout in (Csr, Coded) else arrays[0], *arrays[-3:])


def _narrowed(array: np.ndarray) -> np.ndarray:
    """The array in the smallest type that holds every value exactly."""
    for dtype in map(np.dtype, (np.int8, np.int16, np.int32 if array.dtype.kind in "iu" else np.float32)):
        if dtype.itemsize < array.itemsize:
            with np.errstate(invalid="ignore", over="ignore"):
                # The first rows usually show that a type is too small.
                if np.array_equal(array[:64].astype(dtype), array[:64]):
                    narrow = array.astype(dtype)
                    if np.array_equal(narrow, array):
                        return narrow
    return array
