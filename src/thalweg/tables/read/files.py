"""Read files of any format as one table in chunks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

import polars as pl

from thalweg.blocks.threads import ahead
from thalweg.core.wording import Note
from thalweg.core.wording.tables import InFile, SummaryRows
from thalweg.tables import cells
from thalweg.tables.chunk import KEPT, ROW, Chunk
from thalweg.tables.encode.inference import Evidence
from thalweg.tables.names import Names, is_unnamed
from thalweg.tables.read.content import Content
from thalweg.tables.read.delimited import Delimited
from thalweg.tables.read.footer import Sums
from thalweg.tables.read.libsvm import Libsvm
from thalweg.tables.read.options import Reader, ReadOptions, Request, note_once
from thalweg.tables.read.parquet import Parquet
from thalweg.tables.read.sniff import sniff
from thalweg.tables.read.workbook import Workbook
from thalweg.tables.reading import Reading

LABEL_COLUMNS = 3  # a total's label stands at the left


class Table:
    """One or more files with the same columns. `-` is standard input. Use it in a `with` block."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self.options = options
        with ExitStack() as opened:
            self._files = [File(Content(path, options, opened)) for path in paths]
            self._open = opened.pop_all()
        first = self._files[0]
        self.origin, self.names, self.headed = first.origin, first.reader.names, first.described.headed
        self.separator = first.described.separator if first.described.format == "delimited" else None
        self.sparse = first.described.format == "libsvm"
        self.categorical = first.reader.categorical if isinstance(first.reader, Parquet) else set()
        """The columns that are stored as categories."""
        described = [file.described for file in self._files]
        self.evidence = Evidence(
            options,
            shown=frozenset(mark for each in described for mark in each.shown),
            files_differ=len({each.shown for each in described if each.shown}) > 1,
            usual="." if all(each.usual_decimal for each in described) else None,
            na_among_numbers=any(each.na_among_numbers for each in described),
        )

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    @property
    def notes(self) -> list[Note]:
        return [InFile(file.origin, note) for file in self._files for note in file.reader.notes]

    @property
    def share_read(self) -> float:
        contents = [file.content for file in self._files]
        return sum(each.position for each in contents) / max(1, sum(each.size for each in contents))

    def rename(self, names: Mapping[str, str]) -> None:
        for file in self._files:
            file.reader.names[:] = [names.get(name, name) for name in file.reader.names]

    def find(self, name: str) -> str:
        """The column with this name; or else at this position, from 1, or `first` or `last`."""
        names = Names(self.names)
        named = [each for each in self.names if not is_unnamed(each)] or self.names
        if names.get(name) is None:
            if name in ("first", "last"):
                return named[0 if name == "first" else -1]
            if name.isascii() and name.isdigit() and len(name) < 10 and 1 <= int(name) <= len(self.names):
                return self.names[int(name) - 1]
        hint = "" if self.headed else " (read without a header; add --header if its first row is one)"
        notes = "".join(f" ({note})" for note in self._files[0].reader.notes)
        return names.find(name, self.origin + notes + hint)

    def find_listed(self, lists: Sequence[str]) -> dict[str, None]:
        """The columns in lists such as `a,b`, each once and in order. A name may itself have a comma."""
        names = Names(self.names)
        words = [word for text in lists for word in ([text] if names.get(text) else text.split(","))]
        return dict.fromkeys(self.find(word.strip()) for word in words)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        """The rows, read in another thread. The columns come under the names that they were asked by."""
        return ahead(chunk for file in self._files for chunk in file.chunks(request))


class File:
    """One file: its description, and the parser for it."""

    def __init__(self, content: Content) -> None:
        self.content, self.options, self.origin = content, content.options, content.origin
        self.described = sniff(content)
        self.decimal = self.options.decimal or self.described.decimal
        self.reader = self._reader()

    def _reader(self) -> Reader:
        content, described = self.content, self.described
        match described.format:
            case "parquet":
                return Parquet(content)
            case "workbook":
                return Workbook(described, content.sheet)
            case "libsvm":
                return Libsvm(content.pieces, self.origin)
        return Delimited(described, content.pieces, self.options.decimal, self.origin)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        names = Names(self.reader.names)
        own = names.find_all([*request.columns, *request.keep], self.origin)
        asked = {own[name]: name for name in request.columns}
        asked |= {KEPT + own[name]: KEPT + name for name in request.keep}
        gaps = names.assign(self.options.na)
        columns = [own[name] for name in request.columns]
        text, keep = [own[name] for name in request.text], [own[name] for name in request.keep]
        doubted = self._doubted(request.readings)
        readings = {own[name]: reading for name, reading in request.readings.items()}
        # Only a reading without a unit takes a written number as it takes a stored one.
        written = [name for name, each in readings.items() if each.type != "number" or each.unit]
        written += [own[name] for name in doubted]
        own_request = Request(columns, {*text, *written}, keep, request.every_row, readings)
        may_have_total = self.described.format in ("delimited", "workbook")
        frames = self._checked_for_total(own_request) if may_have_total else self.reader.frames(own_request)
        for frame in frames:
            if typed := [name for name in text if frame[name].dtype != pl.String]:
                frame = frame.with_columns(_as_text(frame[name]) for name in typed)
            if gapped := [name for name in asked if name in gaps]:
                frame = frame.with_columns(
                    cells.with_gaps(frame[name], gaps[name], self.decimal) for name in gapped
                )
            chunk = Chunk(frame.rename({old: new for old, new in asked.items() if old != new}), self.origin)
            for name, reading in doubted.items():
                reading.refuse_unknown_marks(chunk, name)
            yield chunk

    def _doubted(self, readings: Mapping[str, Reading]) -> dict[str, Reading]:
        """Those of a model's readings whose marks this file contradicts, without these marks."""
        if self.options.decimal:
            return {}
        signs = self.described.marks_beside(self.options.training_separator)
        here = {name: reading.in_file(*signs) for name, reading in readings.items()}
        return {name: reading for name, reading in here.items() if reading != readings[name]}

    def _checked_for_total(self, request: Request) -> Iterator[pl.DataFrame]:
        """The frames, with a note on rows of totals, and without those unless every row is asked for."""
        # A total's label counts even in a column that the model doesn't use.
        unused = [name for name in self.reader.names[:LABEL_COLUMNS] if name not in request.columns]
        more = [name for name in unused if name not in request.keep]
        frames = self.reader.frames(request._replace(keep=[*request.keep, *more]))
        labels, unasked = ([KEPT + name for name in names] for names in (unused, more))
        sums, last = Sums(self.decimal or "."), next(frames, None)
        if last is None:
            return
        for frame in frames:
            sums.add(last)
            yield _without(last, unasked)
            last = frame
        summary, held = sums.summary_rows(last[[ROW, *request.columns, *labels]])
        if len(summary):
            note = SummaryRows(last[ROW][int(summary[-1])], request.every_row, len(summary) - 1, held)
            note_once(self.reader.notes, note)
            if not request.every_row:
                last = last.filter(~last[ROW].is_in(last[ROW].gather(summary).implode()))
        if last.height:
            yield _without(last, unasked)


def _without(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.drop(names) if names else frame


def _as_text(column: pl.Series) -> pl.Series:
    """A typed column to go with text from other files. Its numbers are marked as stored."""
    text = cells.spelled(column)
    return (cells.STORED + text).alias(column.name) if column.dtype.is_float() else text
