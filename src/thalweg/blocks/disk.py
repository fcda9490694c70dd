"""Rows that don't fit in memory: written once to a file with no name, then mapped a block at a time."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.memory import split
from thalweg.blocks.rows import Block, Coded, Csr, join, shape, stored
from thalweg.blocks.source import Blocks, Result
from thalweg.blocks.threads import in_threads
from thalweg.errors import InputError

MOST_BLOCK_BYTES = 32 << 20
STRATA = 64  # a shuffled block has rows from this many parts of the file
ALIGNMENT = 64


class _Array(NamedTuple):
    """Where an array lies in its segment, and how it was narrowed."""

    start: int
    shape: tuple[int, ...]
    on_disk: np.dtype
    in_memory: np.dtype


class _Segment(NamedTuple):
    """One block on disk: its rows' arrays, then target, weight and offset."""

    start: int
    size: int
    rows: int
    layout: type
    arrays: list[_Array | None]


class OnDisk(Blocks):
    """Append blocks of one layout, then use it as any source. It keeps well within `memory` bytes.

    The file has no name, so the system frees it when this is closed or the process ends, even by a kill.
    """

    costly = True

    def __init__(self, memory: int = 1 << 30, threads: int = 1, folder: str | None = None) -> None:
        self.rows = self.width = self.stored = 0
        self.threads = max(1, min(threads, memory >> 24))
        self.folder = folder or default_folder()
        self._block_bytes = max(1, min(MOST_BLOCK_BYTES, memory // (8 * self.threads)))
        self._segments: list[_Segment] = []
        self._waiting: list[Block] = []
        self._waiting_bytes = 0
        with self._writing():
            self._file = tempfile.TemporaryFile(buffering=0, prefix="thalweg-", dir=self.folder)  # noqa: SIM115

    def __enter__(self) -> "OnDisk":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def append(self, block: Block) -> None:
        """Add rows. Sparse and coded blocks may grow wider: all are read with the widest `width`.

        A small block is held for a while, so its arrays must not be written to afterwards.
        """
        rows, width = shape(block.rows)
        self.rows, self.width = self.rows + rows, max(self.width, width)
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
        self._flush()
        for first in range(0, len(self._segments), self.threads):
            last = first + self.threads
            self._read_ahead(self._segments[last : last + self.threads])
            yield from in_threads(
                lambda segment: function(self._read(segment), *arguments), self._segments[first:last]
            )

    def visit(self, shuffler: np.random.Generator | None = None) -> Iterator[Block]:
        self._flush()
        if shuffler is None or len(self._segments) == 1:
            for position, segment in enumerate(self._segments):
                self._read_ahead(self._segments[position + 1 : position + 2])
                yield self._read(segment)
            return
        # The file may be sorted by its label, so each block takes one piece from every stratum of it.
        pieces = np.arange(STRATA * len(self._segments)).reshape(STRATA, -1)
        for chosen in shuffler.permuted(pieces, axis=1).T.tolist():
            block = join([self._piece(*divmod(piece, STRATA)) for piece in chosen])
            if len(block.target):
                yield block

    def _piece(self, position: int, stratum: int) -> Block:
        segment = self._segments[position]
        rows = slice(stratum * segment.rows // STRATA, (stratum + 1) * segment.rows // STRATA)
        return self._read(segment, rows)

    def _flush(self) -> None:
        if self._waiting:
            self._write(join(self._waiting))
            self._waiting, self._waiting_bytes = [], 0

    def _write(self, block: Block) -> None:
        with self._writing():
            start = self._skip_to(mmap.ALLOCATIONGRANULARITY)
            placed = [None if array is None else self._write_array(array, start) for array in _arrays(block)]
        size = self._file.tell() - start
        self._segments.append(_Segment(start, size, len(block.target), type(block.rows), placed))

    def _write_array(self, array: np.ndarray, segment_start: int) -> _Array:
        narrow = np.ascontiguousarray(_narrowed(array))
        start = self._skip_to(ALIGNMENT) - segment_start
        rest = narrow.reshape(-1).view(np.uint8)
        while len(rest):  # a write may take only a part
            rest = rest[self._file.write(rest.data) :]
        return _Array(start, array.shape, narrow.dtype, array.dtype)

    def _skip_to(self, multiple: int) -> int:
        while padding := -self._file.tell() % multiple:
            self._file.write(bytes(padding))
        return self._file.tell()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"the rows don't fit in memory and can't be cached in {self.folder}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a folder on a disk that has room"
            ) from None

    def _read(self, segment: _Segment, which: slice = slice(None)) -> Block:
        """A run of a segment's rows. Its pages leave this process's memory when the block is dropped."""
        pages = mmap.mmap(self._file.fileno(), segment.size, offset=segment.start, access=mmap.ACCESS_COPY)
        views = [
            array and np.ndarray(array.shape, array.on_disk, pages, array.start) for array in segment.arrays
        ]
        narrow = _arrays(_assembled(segment.layout, views, self.width).part(which))
        wide = [
            placed and array.astype(placed.in_memory, copy=False)
            for array, placed in zip(narrow, segment.arrays, strict=True)
        ]
        return _assembled(segment.layout, wide, self.width)

    def _read_ahead(self, segments: list[_Segment]) -> None:
        """Have the system fetch these from the disk while the kernels work."""
        if hasattr(os, "posix_fadvise"):
            for segment in segments:
                os.posix_fadvise(self._file.fileno(), segment.start, segment.size, os.POSIX_FADV_WILLNEED)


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
    return Block(layout(*arrays[:-3], width) if len(arrays) > 4 else arrays[0], *arrays[-3:])


def default_folder() -> str:
    """`/tmp` is held in memory on many systems, and `/var/tmp` is not."""
    if not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()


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
