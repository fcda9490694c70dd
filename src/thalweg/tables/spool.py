"""Parsed chunks, kept so that a file is parsed only once: in memory while they fit, then on disk."""

import io
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thalweg.blocks.scratch import Place, Scratch
from thalweg.blocks.threads import ahead
from thalweg.tables import cells
from thalweg.tables.chunk import Chunk, Chunks

MOST_JOINED_BYTES = 24 << 20
MOST_WORDS = (1 << 16) - 1
PLAIN = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.UInt32, pl.UInt16)


class _Spilled(NamedTuple):
    """A frame on disk. Plain numbers are as NumPy holds them, which spares copies; the rest is Arrow."""

    place: Place
    names: list[str]
    plain: dict[str, np.dtype]
    rows: int

    @classmethod
    def of(cls, frame: pl.DataFrame, scratch: Scratch) -> "_Spilled":
        arrays = {
            each.name: each.to_numpy() for each in frame if each.dtype in PLAIN and not each.has_nulls()
        }
        frame[[name for name in frame.columns if name not in arrays]].write_ipc(rest := io.BytesIO())
        place = scratch.write([*(array.view(np.uint8) for array in arrays.values()), rest.getbuffer()])
        return cls(place, frame.columns, {name: array.dtype for name, array in arrays.items()}, frame.height)

    def read(self, scratch: Scratch, for_good: bool) -> pl.DataFrame:
        pages = scratch.read(self.place)
        columns = {each.name: each for each in pl.read_ipc(pages[self.place.offsets[-1] :])}
        for (name, dtype), offset in zip(self.plain.items(), self.place.offsets, strict=False):
            mapped = np.frombuffer(pages, dtype, self.rows, offset)
            columns[name] = pl.Series(name, mapped.copy() if for_good else mapped)
        if for_good:
            scratch.spend(self.place)
        return pl.DataFrame([columns[name] for name in self.names])


class Spool:
    """Text is kept as positions in one list of words for each column, for as long as that list is short."""

    def __init__(self, memory: int, scratch: Scratch) -> None:
        self.rows = 0
        self._room, self._scratch = memory, scratch
        self._joined_bytes = min(MOST_JOINED_BYTES, memory // 4)
        self._waiting: list[Chunk] = []
        self._kept: deque[tuple[pl.DataFrame | _Spilled, str]] = deque()
        self._lists: dict[str, pl.Series] = {}
        """Empty: Polars keeps a list of words only while some series has its type."""
        self._lengths: dict[str, int] = {}
        self._wordy: set[str] = set()
        """The columns whose list grew too long, and which are kept as text from then on."""
        self._types: dict[str, set[type]] = {}

    def filled(self, chunks: Chunks) -> Iterator[Chunk]:
        """Keep the chunks as they go by. One thread codes their text while this one writes."""
        for chunk, coded in ahead(((chunk, self._coded(chunk.frame)) for chunk in chunks), 2):
            self._append(chunk._replace(frame=coded))
            yield chunk

    def _append(self, chunk: Chunk) -> None:
        self.rows += chunk.frame.height
        # Each pass pays for every chunk and its words, so small ones wait to be joined.
        if self._waiting:
            first = self._waiting[0]
            full = (len(self._waiting) + 1) * first.frame.estimated_size() > self._joined_bytes
            if full or first.origin != chunk.origin or first.frame.schema != chunk.frame.schema:
                self._keep_waiting()
        self._waiting.append(chunk)

    def mixed(self) -> list[str]:
        """The columns that came as numbers in some chunks and as something else in others."""
        return [name for name, types in self._types.items() if len(types) > 1]

    def __iter__(self) -> Iterator[Chunk]:
        self._keep_waiting()
        return (self._restored(*kept) for kept in self._kept)

    def drain(self) -> Iterator[Chunk]:
        """The chunks for the last time. Each gives up its room, and that of all written before it."""
        self._keep_waiting()
        while self._kept:
            yield self._restored(*self._kept.popleft(), for_good=True)

    def _coded(self, frame: pl.DataFrame) -> pl.DataFrame:
        for column in frame:
            if column.null_count() < len(column):
                self._types.setdefault(column.name, set()).add(_family(column))
        text = [
            name for name, dtype in frame.schema.items() if dtype == pl.String and name not in self._wordy
        ]
        for name in set(text) - self._lists.keys():
            self._lists[name] = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        coded = frame.select(
            pl.selectors.by_name(name).cast(self._lists[name].dtype).to_physical() for name in text
        )
        for name, last in coded.max().fill_null(0).row(0, named=True).items() if text else ():
            if last < min(MOST_WORDS, max(self._joined_bytes // 16 // len(text), 64)):
                self._lengths[name] = max(last + 1, self._lengths.get(name, 0))
            else:
                self._wordy.add(name)
        return frame.with_columns(
            column.cast(pl.UInt16) for column in coded if column.name not in self._wordy
        )

    def _keep_waiting(self) -> None:
        if not self._waiting:
            return
        frame, origin = pl.concat([chunk.frame for chunk in self._waiting]).rechunk(), self._waiting[0].origin
        self._waiting = []
        self._room -= int(frame.estimated_size())
        self._kept.append((frame if self._room >= 0 else _Spilled.of(frame, self._scratch), origin))

    @cached_property
    def _words(self) -> dict[str, pl.Series]:
        """Each column's list, once all the chunks are in."""
        lists: dict[str, Any] = {name: each.dtype for name, each in self._lists.items()}
        words = {name: list(islice(lists[name].categories, length)) for name, length in self._lengths.items()}
        return {name: pl.Series(name, each, pl.Enum(each)) for name, each in words.items()}

    def _restored(self, content: pl.DataFrame | _Spilled, origin: str, for_good: bool = False) -> Chunk:
        frame = content.read(self._scratch, for_good) if isinstance(content, _Spilled) else content
        coded = [name for name in self._lengths if frame[name].dtype == pl.UInt16]
        return Chunk(frame.with_columns(self._words[name].gather(frame[name]) for name in coded), origin)


def _family(column: pl.Series) -> type:
    return str if cells.is_text(column) else float if column.dtype.is_numeric() else type(column.dtype)
