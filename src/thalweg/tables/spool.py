"""Parsed chunks, kept so that a file is parsed only once: in memory while they fit, then on disk."""

import io
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.blocks.scratch import Scratch, Spilled, narrowed
from thalweg.blocks.threads import ahead
from thalweg.tables import cells
from thalweg.tables.chunk import Chunk, Chunks

MAX_JOINED_BYTES = 24 << 20  # a chunk this large makes a pass's cost for each chunk negligible
MAX_WORDS = (1 << 16) - 1  # in a dictionary, whose codes take 16 bits
MIN_WORDS = 64  # that a dictionary may hold, however little memory there is
BYTES_PER_WORD = 16  # Polars' view of a string
PLAIN = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.UInt32, pl.UInt16)


class _SpilledFrame(NamedTuple):
    """A frame on disk. Plain numbers are NumPy's arrays, in the narrowest exact type; the rest is Arrow."""

    spilled: Spilled
    names: list[str]
    plain_types: dict[str, np.dtype]

    @classmethod
    def write(cls, frame: pl.DataFrame, scratch: Scratch) -> "_SpilledFrame":
        plain = {each.name: each.to_numpy() for each in frame if each.dtype in PLAIN and not each.has_nulls()}
        arrow = io.BytesIO()
        frame[[name for name in frame.columns if name not in plain]].write_ipc(arrow)
        spilled = scratch.write([*map(narrowed, plain.values()), np.frombuffer(arrow.getbuffer(), np.uint8)])
        return cls(spilled, frame.columns, {name: each.dtype for name, each in plain.items()})

    def read(self, scratch: Scratch, release: bool) -> pl.DataFrame:
        """The frame. To `release` its room on disk, it is copied rather than left mapped."""
        *plain, arrow = scratch.read(self.spilled)
        columns = {each.name: each for each in pl.read_ipc(arrow.tobytes())}
        for (name, dtype), mapped in zip(self.plain_types.items(), plain, strict=True):
            columns[name] = pl.Series(name, mapped.astype(dtype, copy=release))
        if release:
            scratch.release_through(self.spilled)
        return pl.DataFrame([columns[name] for name in self.names])


class Spool:
    """Chunks that can be gone over again. Those past `memory` bytes are spilled to `scratch`.

    Text is dictionary-encoded, with one dictionary for each column, for as long as that stays short.
    """

    def __init__(self, memory: int, scratch: Scratch, prose: Collection[str] = ()) -> None:
        """The columns of `prose` hardly repeat, and get no dictionary."""
        self.rows = 0
        self._bytes, self._memory, self._scratch = 0, memory, scratch
        self._joined_bytes = min(MAX_JOINED_BYTES, memory // 4)
        self._waiting: list[Chunk] = []
        self._kept: deque[tuple[pl.DataFrame | _SpilledFrame, str]] = deque()
        self._dictionaries: dict[str, pl.Series] = {}
        """Empty series: Polars keeps a dictionary only while some series has its type."""
        self._lengths: dict[str, int] = {}
        self._uncoded = set(prose)
        """The columns whose dictionary grew too long, and which are kept as text from then on."""
        self._types: dict[str, set[type]] = {}

    def record(self, chunks: Chunks) -> Iterator[Chunk]:
        """Keep the chunks as they go by. One thread codes their text while this one writes."""
        for chunk, coded in ahead((chunk, self._dictionary_encoded(chunk.frame)) for chunk in chunks):
            self._append(chunk._replace(frame=coded))
            yield chunk

    def expect(self, share: float) -> None:
        """Spill from now on, if the chunks so far are a `share` of more than would fit.

        Holding a small part of a large table would save little, and new memory is slow to get.
        """
        if self._bytes > share * self._memory:
            self._memory = 0

    def _append(self, chunk: Chunk) -> None:
        self.rows += chunk.frame.height
        # Each pass pays for every chunk and its words, so small ones wait to be joined.
        if self._waiting:
            first = self._waiting[0]
            full = (len(self._waiting) + 1) * first.frame.estimated_size() > self._joined_bytes
            if full or first.origin != chunk.origin or first.frame.schema != chunk.frame.schema:
                self._flush()
        self._waiting.append(chunk)

    def mixed_columns(self) -> list[str]:
        """The columns that came as numbers in some chunks and as something else in others."""
        return [name for name, types in self._types.items() if len(types) > 1]

    def __iter__(self) -> Iterator[Chunk]:
        self._flush()
        return (self._restored(*kept) for kept in self._kept)

    def drain(self) -> Iterator[Chunk]:
        """The chunks for the last time. Each gives up its room, and that of all written before it."""
        self._flush()
        while self._kept:
            yield self._restored(*self._kept.popleft(), release=True)

    def _dictionary_encoded(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = {column.name: column for column in frame}
        for name, column in columns.items():
            if column.null_count() < len(column):
                self._types.setdefault(name, set()).add(_broad_type(column))
        text = [
            name for name, each in columns.items() if each.dtype == pl.String and name not in self._uncoded
        ]
        if not text:
            return frame
        for name in set(text) - self._dictionaries.keys():
            self._dictionaries[name] = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        most = min(MAX_WORDS, max(self._joined_bytes // BYTES_PER_WORD // len(text), MIN_WORDS))
        for column in frame[text].cast({name: self._dictionaries[name].dtype for name in text}):
            codes, name = column.to_physical(), column.name
            if (last := int(codes.max() or 0)) < most:  # type: ignore[arg-type]
                self._lengths[name] = max(last + 1, self._lengths.get(name, 0))
                columns[name] = codes.cast(pl.UInt16, wrap_numerical=True)
            else:
                self._uncoded.add(name)
        return pl.DataFrame(columns)

    def _flush(self) -> None:
        if not self._waiting:
            return
        frame, origin = pl.concat([chunk.frame for chunk in self._waiting]).rechunk(), self._waiting[0].origin
        self._waiting = []
        self._bytes += int(frame.estimated_size())
        self._kept.append(
            (frame if self._bytes <= self._memory else _SpilledFrame.write(frame, self._scratch), origin)
        )

    @cached_property
    def _words(self) -> dict[str, pl.Series]:
        """Each column's dictionary, once all the chunks are in."""
        lists: dict[str, Any] = {name: each.dtype for name, each in self._dictionaries.items()}
        words = {name: list(islice(lists[name].categories, length)) for name, length in self._lengths.items()}
        return {name: pl.Series(name, each, pl.Enum(each)) for name, each in words.items()}

    def _restored(self, content: pl.DataFrame | _SpilledFrame, origin: str, release: bool = False) -> Chunk:
        frame = content.read(self._scratch, release) if isinstance(content, _SpilledFrame) else content
        coded = [name for name in self._lengths if frame[name].dtype == pl.UInt16]
        return Chunk(frame.with_columns(self._words[name].gather(frame[name]) for name in coded), origin)


def _broad_type(column: pl.Series) -> type:
    return str if cells.is_text(column) else float if column.dtype.is_numeric() else type(column.dtype)
