"""Parsed chunks, kept so that a file is parsed only once: in memory while they fit, then on disk."""

import io
import tempfile
from collections.abc import Iterator
from typing import IO

import polars as pl

from thalweg.blocks.disk import default_folder
from thalweg.errors import InputError
from thalweg.tables import cells
from thalweg.tables.chunk import Chunk


class Spool:
    def __init__(self, memory: int) -> None:
        self.rows = 0
        self._room = memory
        self._held: list[Chunk] = []
        self._written: list[tuple[int, int, str]] = []
        self._file: IO[bytes] | None = None
        self._types: dict[str, set[type]] = {}

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.clear()
        if self._file is not None:
            self._file.close()

    def append(self, chunk: Chunk) -> None:
        frame = chunk.frame
        text = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        frame = frame.with_columns(cells.coded(pl.selectors.by_name(name)) for name in text)
        for column in frame:
            if column.null_count() < len(column):
                self._types.setdefault(column.name, set()).add(_family(column))
        self.rows += frame.height
        self._held.append(chunk._replace(frame=frame))
        self._room -= int(chunk.frame.estimated_size())
        while self._room < 0 and self._held:
            self._write(self._held.pop(0))

    def mixed(self) -> list[str]:
        """The columns that came as numbers in some chunks and as something else in others."""
        return [name for name, types in self._types.items() if len(types) > 1]

    def _write(self, chunk: Chunk) -> None:
        content = io.BytesIO()
        chunk.frame.write_ipc(content)
        try:
            # A file with no name is freed however the process ends.
            self._file = self._file or tempfile.TemporaryFile(dir=default_folder())  # noqa: SIM115
            self._written.append((self._file.tell(), content.tell(), chunk.origin))
            self._file.write(content.getbuffer())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"the rows don't fit in memory and can't be cached in {default_folder()}: {error.strerror}. "
                "Free some space there, or set TMPDIR to a folder on a disk that has room"
            ) from None

    def __iter__(self) -> Iterator[Chunk]:
        for start, size, origin in self._written:
            assert self._file is not None
            self._file.seek(start)
            yield Chunk(pl.read_ipc(self._file.read(size)), origin)
        yield from self._held


def _family(column: pl.Series) -> type:
    return str if cells.is_text(column) else float if column.dtype.is_numeric() else type(column.dtype)
