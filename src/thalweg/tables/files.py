"""Open files of any format, compressed or not, and read them as one table in chunks."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from thalweg.blocks.disk import default_folder
from thalweg.errors import InputError
from thalweg.tables import cells
from thalweg.tables.chunk import KEPT, ROW, Chunk, Names, ahead, listed
from thalweg.tables.delimited import Delimited
from thalweg.tables.features import Number
from thalweg.tables.layout import LINES
from thalweg.tables.libsvm import Libsvm, is_libsvm
from thalweg.tables.reading import Reader, ReadOptions, Request
from thalweg.tables.workbook import sheet_as_text

LONGEST_LINE = 1 << 26


class Table:
    """One or more files with the same columns. `-` is standard input. Use it in a `with` block."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self.options = options
        self._open = ExitStack()
        with self._open:
            self._files = [File(path, options, self._open) for path in paths]
            self._open = self._open.pop_all()
        first = self._files[0]
        self.origin, self.names, self.headed = first.origin, first.reader.names, first.reader.headed
        self.sparse = isinstance(first.reader, Libsvm)

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    @property
    def notes(self) -> list[str]:
        return [f"{file.origin}: {note}" for file in self._files for note in file.reader.notes]

    @property
    def share_read(self) -> float:
        return sum(file.position for file in self._files) / max(1, sum(file.size for file in self._files))

    def describe_columns(self) -> str:
        return f"{self.origin} has: {listed(self.names)}"

    def rename(self, names: Mapping[str, str]) -> None:
        for file in self._files:
            file.reader.names[:] = [names.get(name, name) for name in file.reader.names]

    def find(self, name: str) -> str:
        """The column with this name; or else at this position, from 1, or `first` or `last`."""
        names = Names(self.names)
        named = [each for each in self.names if not each.startswith("Unnamed: ")] or self.names
        if names.get(name) is None:
            if name in ("first", "last"):
                return named[0 if name == "first" else -1]
            if name.isascii() and name.isdigit() and len(name) < 10 and 1 <= int(name) <= len(self.names):
                return self.names[int(name) - 1]
        hint = " (read without a header; add --header if its first row is one)"
        notes = "".join(f" ({note})" for note in self._files[0].reader.notes)
        return names.find(name, self.origin + notes + hint * (not self.headed))

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """The rows, read in another thread. The columns come under the names that they were asked by."""
        return ahead(chunk for file in self._files for chunk in file.chunks(request))


class File:
    def __init__(self, path: str, options: ReadOptions, opened: ExitStack) -> None:
        self.path, self.options = path, options
        self.origin = "standard input" if path == "-" else path
        self._copy: IO[bytes] | None = None
        if path == "-" or not os.path.isfile(path):  # a pipe can be read only once
            with ExitStack() as source:
                stream = sys.stdin.buffer if path == "-" else source.enter_context(open(path, "rb"))
                self._copy = opened.enter_context(tempfile.TemporaryFile(dir=default_folder()))  # noqa: SIM115
                shutil.copyfileobj(stream, self._copy)
                self._copy.flush()
        self.size = os.path.getsize(path) if self._copy is None else self._copy.tell()
        self.reader = self._choose_reader()
        self.position = 0

    def _choose_reader(self) -> Reader:
        with self._bytes() as stream:
            start = stream.read(4)
            if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                text, notes = sheet_as_text(start + stream.read(), self.options.sheet, self.origin)
                self._text = lambda: io.StringIO(text)  # type: ignore[method-assign, assignment, return-value]
                options = ReadOptions(**vars(self.options) | {"separator": ","})
                reader = Delimited(self._first_lines(), self._pieces, options, self.origin)
                reader.notes += notes
                return reader
        if start == b"PAR1":
            return Parquet(self._bytes, self.options.piece, self.origin)
        if start == b"\x28\xb5\x2f\xfd":
            raise InputError(
                f"{self.origin} is compressed with zstd. Pipe it in: zstd -dc FILE | thalweg ... -"
            )
        lines = self._first_lines()
        if self.options.separator is None and is_libsvm(lines):
            return Libsvm(self._pieces, self.origin)
        return Delimited(lines, self._pieces, self.options, self.origin)

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        """The file's content from its start, decompressed."""
        source = self.path if self._copy is None else os.dup(self._copy.fileno())
        with open(source, "rb") as file:
            file.seek(0)
            self._raw = file
            try:
                with _decompressed(file, self.origin) as stream:
                    yield stream
            except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError) as error:
                raise InputError(f"{self.origin} is damaged or cut short: {error}") from None

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self._bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, self.options.encoding)
            except UnicodeError:
                raise InputError(
                    f"{self.origin} is not {self.options.encoding} text. Name its encoding with --encoding, "
                    "such as cp1252, utf-16 or gbk"
                ) from None

    def _line(self, text: IO[str]) -> str:
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self.origin} has a line longer than the limit of {LONGEST_LINE:,} characters")
        return line

    def _first_lines(self) -> list[str]:
        lines, size, skip = [], 0, self.options.skip or 0
        with self._text() as text:
            while (
                (line := self._line(text))
                and len(lines) <= skip + LINES
                and (size < 1 << 18 or len(lines) < skip + 8)
            ):
                lines.append(line.removesuffix("\n").removeprefix("\ufeff"))
                size += len(line) * (len(lines) > skip)
        if lines and lines[0].count("\0") > len(lines[0]) / 4:
            raise InputError(f"{self.origin} is not text, or needs an --encoding such as utf-16-le")
        return lines

    def _pieces(self, first_line: int) -> Iterator[str]:
        with self._text() as text:
            for _ in range(first_line):
                self._line(text)
            while piece := text.read(self.options.piece).removeprefix("\ufeff"):
                parts = [piece, self._line(text)]
                # A piece must not end inside a quoted cell. A stray quote never closes, so give up in time.
                quotes = sum(part.count('"') for part in parts if '"' in part)
                for line in islice(iter(lambda: self._line(text), ""), 2000 * (quotes % 2)):
                    parts.append(line)
                    if line.count('"') % 2:
                        break
                self.position = self.size if self._raw.closed else self._raw.tell()
                yield "".join(parts)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        names = Names(self.reader.names)
        own = names.find_all([*request.columns, *request.keep], self.origin)
        asked = {own[name]: name for name in request.columns}
        asked |= {KEPT + own[name]: KEPT + name for name in request.keep}
        gaps = self._gaps(names)
        for frame in self.reader.frames(Request(*([own[name] for name in part] for part in request))):
            spelled = [own[name] for name in request.text if frame[own[name]].dtype != pl.String]
            frame = frame.with_columns(cells.spelled(frame[name]) for name in spelled)
            frame = frame.with_columns(_with_gaps(frame[name], gaps[name]) for name in asked if name in gaps)
            yield Chunk(frame.rename({old: new for old, new in asked.items() if old != new}), self.origin)

    def _gaps(self, names: Names) -> dict[str, list[str]]:
        """The user's own spellings of a gap, by column."""
        gaps: dict[str, list[str]] = {}
        for word in self.options.na:
            column, _, value = word.rpartition("=")
            one = names.get(column) if column else None
            for name in [one] if one else names.names:
                gaps.setdefault(name, []).append((value if one else word).strip())
        return gaps


class Parquet:
    headed = True

    def __init__(self, opened: Callable[[], Any], piece: int, origin: str) -> None:
        self._opened, self._piece, self._origin = opened, piece, origin
        self.notes: list[str] = []
        with self._scan() as scan:
            self.names = scan.collect_schema().names()

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        with self._opened() as stream:
            try:
                yield pl.scan_parquet(stream if isinstance(stream, io.BufferedReader) else stream.read())
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise InputError(
                    f"{self._origin} can't be read as Parquet: {str(error).splitlines()[0]}"
                ) from None

    def frames(self, request: Request) -> Iterator[pl.DataFrame]:
        wanted = [ROW, *dict.fromkeys([*request.columns, *request.keep])]
        with self._scan() as scan:
            rows = scan.with_row_index(ROW, 1).select(pl.selectors.by_name(wanted))
            for frame in rows.collect_batches(chunk_size=max(1, self._piece // (8 * len(wanted)))):
                yield frame.with_columns(frame[name].alias(KEPT + name) for name in request.keep)


@contextmanager
def _decompressed(file: Any, origin: str) -> Iterator[IO[bytes]]:
    start = file.peek(10)
    if start.startswith(b"BZh") and start[4:7] == b"1AY":
        yield bz2.open(file)  # type: ignore[misc]
    elif start.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
        yield gzip.open(file) if start[0] == 0x1F else lzma.open(file)  # type: ignore[misc]
    elif start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if {"[Content_Types].xml", "content.xml"} & set(members):  # a workbook
            file.seek(0)
            yield file
        elif len(members) == 1 and not archive.getinfo(members[0]).flag_bits & 1:
            yield archive.open(members[0])
        else:
            raise InputError(f"{origin} holds {len(members)} files or has a password. Unpack the one to read")
    else:
        yield file


def _with_gaps(column: pl.Series, words: list[str]) -> pl.Series:
    numbers = cells.to_numbers(pl.Series(words).str.replace(r"^(-?\d+),(\d\d?)$", "${1}.${2}")).drop_nulls()
    if column.dtype.is_numeric():
        gap = column.cast(pl.Float64).is_in(numbers.to_list())
    elif cells.is_text(column):
        column = column.cast(pl.String)
        text = column.str.strip_chars()
        gap = text.is_in(words) | text.cast(pl.Float64, strict=False).is_in(numbers.to_list()).fill_null(
            False
        )
    else:
        return column
    return column.zip_with(~gap, column.clear(1))


class Numbers(Mapping[str, np.ndarray]):
    """A table's columns as floats, with NaN for a gap. Only a column that is asked for must be numeric."""

    def __init__(self, names: list[str], chunks: list[Chunk]) -> None:
        self._names, self._chunks = names, chunks

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return np.concatenate([np.empty(0), *map(Number(name).read, self._chunks)])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def read_numbers(paths: Sequence[str], options: ReadOptions) -> Numbers:
    with Table(paths, options) as table:
        if table.sparse:
            raise InputError(f"{table.origin} is in the LIBSVM format, whose columns have no names")
        return Numbers(table.names, list(table.chunks(Request(table.names))))
