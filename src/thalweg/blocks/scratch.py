"""Room on disk for what doesn't fit in memory: one file with no name, which even a kill frees."""

import mmap
import os
import tempfile
import threading
from collections.abc import Sequence
from itertools import accumulate
from typing import IO, Any, NamedTuple

from thalweg.errors import InputError

ALIGNMENT = 64


class Place(NamedTuple):
    start: int
    size: int
    offsets: list[int]
    """Of each buffer, from `start`."""


class Scratch:
    """Use it in a `with` block. Any thread may write or read."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._end = self._reused = self._spent = 0
        self._writing = threading.Lock()

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *error: object) -> None:
        if self._file is not None:
            self._file.close()

    def write(self, buffers: Sequence[Any]) -> Place:
        """Keep some runs of bytes side by side."""
        with self._writing:  # threads share the file's position
            return self._write(buffers)

    def _write(self, buffers: Sequence[Any]) -> Place:
        offsets = list(accumulate((_rounded(len(each), ALIGNMENT) for each in buffers[:-1]), initial=0))
        size = offsets[-1] + len(buffers[-1])
        room = _rounded(size, mmap.ALLOCATIONGRANULARITY)
        if self._reused + room <= self._spent:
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
        return Place(start, size, offsets)

    def read(self, place: Place) -> mmap.mmap:
        """The bytes, mapped. They leave this process's memory when the last view of them is dropped."""
        assert self._file is not None
        return mmap.mmap(self._file.fileno(), place.size, offset=place.start, access=mmap.ACCESS_COPY)

    def read_ahead(self, place: Place) -> None:
        """Have the system fetch these bytes from the disk meanwhile."""
        if self._file is not None and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), place.start, place.size, os.POSIX_FADV_WILLNEED)

    def spend(self, place: Place) -> None:
        """Let later writes go over this place and all before it. None of them may be read again."""
        self._spent = place.start + place.size


def default_folder() -> str:
    """`/tmp` is held in memory on many systems, and `/var/tmp` is not."""
    return os.environ.get("TMPDIR") or (
        "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    )


def _rounded(size: int, multiple: int) -> int:
    return size + -size % multiple
