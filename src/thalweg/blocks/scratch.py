"""Room on disk for what doesn't fit in memory: one file with no name, which even a kill frees."""

import mmap
import os
import tempfile
import threading
from collections.abc import Sequence
from itertools import accumulate
from typing import IO, Any, NamedTuple

import numpy as np

from thalweg.errors import InputError

ALIGNMENT = 64  # a cache line, so that vector loads of a mapped array are aligned
PROBED_ROWS = 64  # the first rows usually show that a type is too small


class Spilled(NamedTuple):
    """Where some arrays lie in the scratch file, side by side."""

    start: int
    size: int
    layouts: list[tuple[tuple[int, ...], np.dtype, int]]
    """Each array's shape, its type, and its offset from `start`."""


class Scratch:
    """Holds arrays for `OnDisk` and the tables' `Spool`. Use it in a `with` block, from any thread."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._end = self._reused = self._released = 0
        self._writing = threading.Lock()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *error: object) -> None:
        if self._file is not None:
            self._file.close()

    def write(self, arrays: Sequence[np.ndarray]) -> Spilled:
        """Keep the arrays, for `read` to give back."""
        buffers = [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in arrays]
        with self._writing:  # threads share the file's position
            start, size, offsets = self._write(buffers)
        layouts = [(array.shape, array.dtype, offset) for array, offset in zip(arrays, offsets, strict=True)]
        return Spilled(start, size, layouts)

    def _write(self, buffers: Sequence[Any]) -> tuple[int, int, list[int]]:
        offsets = list(accumulate((_round_up(len(each), ALIGNMENT) for each in buffers[:-1]), initial=0))
        size = offsets[-1] + len(buffers[-1])
        room = _round_up(size, mmap.ALLOCATIONGRANULARITY)
        if self._reused + room <= self._released:
            start, self._reused = self._reused, self._reused + room
        else:
            start, self._end = self._end, self._end + room
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=default_folder())  # noqa: SIM115
            for offset, buffer in zip(offsets, buffers, strict=True):
                self._file.seek(start + offset)
                rest = memoryview(buffer)
                while rest:  # a write may take only a part
                    rest = rest[self._file.write(rest) :]
            self._file.truncate(self._end)
        except OSError as error:
            raise InputError(
                f"the rows don't fit in memory and can't be cached in {default_folder()}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a folder on a disk that has room"
            ) from None
        return start, size, offsets

    def read(self, spilled: Spilled) -> list[np.ndarray]:
        """The arrays, mapped. They leave this process's memory when the last view of them is dropped."""
        assert self._file is not None
        pages = mmap.mmap(self._file.fileno(), spilled.size, offset=spilled.start, access=mmap.ACCESS_COPY)
        return [np.ndarray(shape, dtype, pages, offset) for shape, dtype, offset in spilled.layouts]

    def read_ahead(self, spilled: Spilled) -> None:
        """Have the system fetch these bytes from the disk meanwhile."""
        if self._file is not None and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), spilled.start, spilled.size, os.POSIX_FADV_WILLNEED)

    def release_through(self, spilled: Spilled) -> None:
        """Let later writes go over these arrays and all before them. None of them may be read again."""
        self._released = spilled.start + spilled.size


def narrowed(array: np.ndarray) -> np.ndarray:
    """The array in the smallest type that holds every value exactly."""
    for dtype in map(np.dtype, (np.int8, np.int16, np.int32 if array.dtype.kind in "iu" else np.float32)):
        if dtype.itemsize < array.itemsize:
            with np.errstate(invalid="ignore", over="ignore"):
                if np.array_equal(array[:PROBED_ROWS].astype(dtype), array[:PROBED_ROWS]):
                    narrow = array.astype(dtype)
                    if np.array_equal(narrow, array):
                        return narrow
    return array


def default_folder() -> str:
    """`/tmp` is held in memory on many systems, and `/var/tmp` is not."""
    return os.environ.get("TMPDIR") or (
        "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    )


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
