"""Rows that don't fit in memory: written once to a scratch file, then mapped a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.memory import split
from thalweg.blocks.rows import Block, Coded, Csr, join, shape, stored
from thalweg.blocks.scratch import Scratch, Spilled, narrowed
from thalweg.blocks.source import Blocks, Result
from thalweg.blocks.threads import in_order

BYTES_PER_NUMBER = 8  # a float64, to which a block is widened when it is read
MAX_BLOCK_BYTES = 32 << 20  # enough that mapping a block costs little beside reading it
MEMORY_PER_THREAD = 16 << 20  # with less, a thread's blocks would be too small to be worth it
BLOCKS_PER_THREAD = 8  # the memory has room for these: mapped, widened and read ahead
BESIDE_ROWS = len(Block._fields) - 1  # a block's arrays with a value for each row
STRATA = 64  # a shuffled block has rows from this many parts of the file


class _Segment(NamedTuple):
    """One block on disk: its rows' arrays, then its other fields."""

    spilled: Spilled
    rows: int
    layout: type
    dtypes: list[np.dtype | None]
    """Each array's type before it was narrowed. None for a field that the block lacks."""


class OnDisk(Blocks):
    """Append blocks of one layout, then use it as any source. It keeps well within `memory` bytes."""

    costly = True

    def __init__(self, scratch: Scratch, memory: int, threads: int = 1) -> None:
        self.rows = self.width = self.stored = 0
        self.threads = max(1, min(threads, memory // MEMORY_PER_THREAD))
        self._scratch = scratch
        self._block_bytes = max(1, min(MAX_BLOCK_BYTES, memory // (BLOCKS_PER_THREAD * self.threads)))
        self._segments: list[_Segment] = []
        self._waiting: list[Block] = []
        self._waiting_bytes = 0

    def append(self, block: Block) -> None:
        """Add rows. A small block is held for a while, so its arrays must not be written to afterwards."""
        rows, self.width = shape(block.rows)
        self.rows += rows
        self.stored += stored(block.rows)
        size = BYTES_PER_NUMBER * (stored(block.rows) + rows)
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
        return in_order(lambda each: function(self._read(each), *arguments), self._prefetched(), self.threads)

    def visit(self, shuffler: np.random.Generator | None = None) -> Iterator[Block]:
        self._flush()
        if shuffler is None or len(self._segments) == 1:
            yield from map(self._read, self._prefetched())
            return
        # The file may be sorted by its label, so each block takes one piece from every stratum of it.
        pieces = np.arange(STRATA * len(self._segments)).reshape(STRATA, -1)
        for chosen in shuffler.permuted(pieces, axis=1).T.tolist():
            block = join([self._piece(*divmod(piece, STRATA)) for piece in chosen])
            if len(block.target):
                yield block

    def _prefetched(self) -> Iterator[_Segment]:
        self._flush()
        for segment, following in zip_longest(self._segments, self._segments[1:]):
            if following is not None:
                self._scratch.read_ahead(following.spilled)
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
        arrays = _arrays(block)
        spilled = self._scratch.write([narrowed(array) for array in arrays if array is not None])
        dtypes = [None if array is None else array.dtype for array in arrays]
        self._segments.append(_Segment(spilled, len(block.target), type(block.rows), dtypes))

    def _read(self, segment: _Segment, which: slice = slice(None)) -> Block:
        """A run of a segment's rows."""
        mapped = iter(self._scratch.read(segment.spilled))
        views = [None if dtype is None else next(mapped) for dtype in segment.dtypes]
        narrow = _arrays(_assembled(segment.layout, views, self.width).part(which))
        wide = [
            None if dtype is None else array.astype(dtype, copy=False)
            for array, dtype in zip(narrow, segment.dtypes, strict=True)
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
    rows, beside = arrays[:-BESIDE_ROWS], arrays[-BESIDE_ROWS:]
    return Block(layout(*rows, width) if layout in (Csr, Coded) else rows[0], *beside)
