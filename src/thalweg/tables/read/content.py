"""A file's content, compressed or not, as bytes or as text in whole lines. It can be read many times."""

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
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

from thalweg.blocks.scratch import default_folder
from thalweg.errors import InputError
from thalweg.tables.read.options import ReadOptions
from thalweg.tables.read.records import MAX_LINE_CHARACTERS
from thalweg.tables.read.workbook import Sheet

SNIFFED_LINES = 200  # enough to pass any titles, and to see the separator in many rows
SNIFFED_CHARACTERS, LEAST_SNIFFED_LINES = 1 << 18, 8  # of a very wide table, fewer lines say as much
MAX_LINES_IN_CELL = 2000  # past it, an open quote is more likely a mistake than a long cell
# zipfile raises the last for a kind of compression that it lacks.
_UNREADABLE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


class Content:
    """A file, a pipe, or a folder of Parquet files."""

    def __init__(self, path: str, options: ReadOptions, opened: ExitStack) -> None:
        self.path, self.options, self.position = path, options, 0
        self.parts = _parquet_files(path) if os.path.isdir(path) else []
        """A folder's files."""
        self.origin = "standard input" if path == "-" else path
        self._copy: IO[bytes] | None = None
        if path == "-" or not (self.parts or os.path.isfile(path)):  # a pipe can be read only once
            with ExitStack() as source:
                stream = sys.stdin.buffer if path == "-" else source.enter_context(open(path, "rb"))
                self._copy = opened.enter_context(tempfile.TemporaryFile(dir=default_folder()))  # noqa: SIM115
                shutil.copyfileobj(stream, self._copy)
                self._copy.flush()
        self.size = os.path.getsize(path) if self._copy is None else self._copy.tell()

    @cached_property
    def start(self) -> bytes:
        """The first few bytes, which tell the format."""
        with self.binary() as stream:
            return stream.read(8)

    @cached_property
    def sheet(self) -> Sheet:
        """A workbook's cells."""
        with self.binary() as stream:
            return Sheet(stream.read(), self.options.sheet, self.origin)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The file's content from its start, decompressed."""
        source = self.path if self._copy is None else os.dup(self._copy.fileno())
        with open(source, "rb") as file:
            file.seek(0)
            self._raw = file
            try:
                with _decompressed(file, self.origin) as stream:
                    yield stream
            except _UNREADABLE as error:
                raise InputError(f"{self.origin} is damaged or cut short: {error}") from None

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self.binary() as stream:
            try:
                yield io.TextIOWrapper(stream, self.options.encoding)
            except UnicodeError:
                raise InputError(
                    f"{self.origin} is not {self.options.encoding} text. Name its encoding with --encoding, "
                    "such as cp1252, utf-16 or gbk"
                ) from None

    def _line(self, text: IO[str]) -> str:
        line = text.readline(MAX_LINE_CHARACTERS)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.origin} has a line longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        return line

    def first_lines(self) -> list[str]:
        lines: list[str] = []
        size, skip = 0, self.options.skip or 0
        with self._text() as text:
            while (
                (line := self._line(text))
                and len(lines) <= skip + SNIFFED_LINES
                and (size < SNIFFED_CHARACTERS or len(lines) < skip + LEAST_SNIFFED_LINES)
            ):
                lines.append(line.removesuffix("\n").removeprefix("\ufeff"))
                size += len(line) if len(lines) > skip else 0
        if lines and lines[0].count("\0") > len(lines[0]) / 4:
            raise InputError(f"{self.origin} is not text, or needs an --encoding such as utf-16-le")
        return lines

    def pieces(self, first_line: int) -> Iterator[str]:
        with self._text() as text:
            for _ in range(first_line):
                self._line(text)
            while piece := text.read(self.options.piece).removeprefix("\ufeff"):
                parts = [piece, self._line(text)]
                # A piece must not end inside a quoted cell. A stray quote never closes, so give up in time.
                in_cell = sum(part.count('"') for part in parts if '"' in part) % 2
                for line in islice(iter(lambda: self._line(text), ""), MAX_LINES_IN_CELL if in_cell else 0):
                    parts.append(line)
                    if line.count('"') % 2:
                        break
                self.position = self.size if self._raw.closed else self._raw.tell()
                yield "".join(parts)


def _parquet_files(folder: str) -> list[Path]:
    """Those in and below a folder, without what Spark and Hive hide behind a dot or an underscore."""
    paths = sorted(path for path in Path(folder).rglob("*.parquet") if path.is_file())
    return [path for path in paths if not any(part[0] in "._" for part in path.relative_to(folder).parts)]


class _Streams(io.RawIOBase):
    """Compressed streams, one after another. Python's own readers end silently at padding or damage."""

    def __init__(self, file: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._file, self._new, self._current = file, decompressor, decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._current.eof:
                packed = self._current.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                        return 0
                self._current = self._new()
            elif self._current.needs_input and not (packed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                raise EOFError("it ends inside a compressed stream")
            data = self._current.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decompressed(file: Any, origin: str) -> Any:
    start = file.peek(10)
    if start.startswith(b"BZh") and start[4:7] == b"1AY":
        return io.BufferedReader(_Streams(file, bz2.BZ2Decompressor))
    if start.startswith((b"\x1f\x8b", b"\xfd7zXZ")):
        return (
            gzip.open(file) if start[0] == 0x1F else io.BufferedReader(_Streams(file, lzma.LZMADecompressor))
        )
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        raise InputError(f"{origin} is compressed with zstd. Pipe it in: zstd -dc FILE | thalweg ... -")
    if start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if {"[Content_Types].xml", "content.xml"} & set(members):  # a workbook
            file.seek(0)
            return file
        if len(members) == 1 and not archive.getinfo(members[0]).flag_bits & 1:
            return archive.open(members[0])
        raise InputError(f"{origin} holds {len(members)} files or has a password. Unpack the one to read")
    return file
