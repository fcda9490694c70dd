"""Read a sheet of a workbook. Its cells keep their types."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

import polars as pl

from thalweg.core.wording import Note
from thalweg.core.wording import tables as notes
from thalweg.errors import InputError, unknown
from thalweg.tables import cells, clocks
from thalweg.tables.chunk import KEPT, ROW
from thalweg.tables.names import is_unnamed
from thalweg.tables.read.footer import MAX_FOOTER_LINES, is_note
from thalweg.tables.read.options import Request, note_once

if TYPE_CHECKING:
    from thalweg.tables.read.sniff import Description

MAX_EMPTY_CELLS = 1 << 24  # each takes memory, so one stray cell far from the table could exhaust it
TOP_BYTES = 1 << 16  # of a sheet: enough to see how wide its first rows are
COVER_ROWS = 50  # of a sheet: with no table among them, it is taken for a cover
LONGEST_DURATION = 366  # days; a workbook stores a duration as a date at the start of its calendar
_ERROR_CELL = re.compile(rb'( t="e"[^<>]*>(?:<f[^<>]*>(?:[^<>]*</f>)?)?<v>)#[^<]*')
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,99})(\d{1,99})"[^<>/]*><(?!/)')


class Sheet:
    """The cells of the sheet with this `name`, or else of the first that holds a table."""

    def __init__(self, content: bytes, name: str | None, origin: str) -> None:
        import fastexcel

        _refuse_stray_cells(content, origin)
        try:
            try:
                self._load(fastexcel.read_excel(content), name)
            except fastexcel.CalamineError as error:
                if "cell error value" not in str(error):
                    raise
                self._load(fastexcel.read_excel(_with_known_errors(content)), name)
        except fastexcel.FastExcelError as error:
            raise InputError(f"{origin} can't be read as a workbook: {str(error).splitlines()[0]}") from None
        if self.words.is_empty():
            raise InputError(f"{origin} is empty")

    def _load(self, book: Any, wanted: str | None) -> None:
        names = book.sheet_names
        if wanted is not None and wanted not in names:
            raise unknown("sheet", wanted, names)
        # A cover sheet with only a title is passed over.
        name = wanted or next((name for name in names if len(names) > 1 and _has_table(book, name)), names[0])
        self.notes: list[Note] = [notes.ChoseSheet(name, names)] if wanted is None and len(names) > 1 else []
        self._book, self._name, self._views = book, name, dict[str, pl.DataFrame]()
        self.words = self._view("string")

    def _view(self, dtype: str) -> pl.DataFrame:
        """All the cells as one type, null where they are stored as another."""
        if dtype not in self._views:
            sheet = self._book.load_sheet(self._name, header_row=None, skip_rows=0, dtypes=dtype)
            self._views[dtype] = sheet.to_polars()
        return self._views[dtype]

    def first_lines(self, count: int) -> list[str]:
        """The top rows as they would be saved with commas, one on each line."""
        top = self.words.head(count).select(pl.all().str.replace_all(r"[\r\n]", " "))
        return top.write_csv(include_header=False).removesuffix("\n").split("\n")

    def column(self, at: int, rows: pl.Series) -> pl.Series:
        """Some `rows` of a column: in its cells' own type if they have one, and otherwise as text."""
        words = self.words[:, at].gather(rows)
        filled = cells.filled(words).is_not_null()
        if not filled.any() or words.filter(filled).is_in(list(cells.TRUTHS)).all():
            return words
        # The library converts text to floats too, but only numbers and truth values to booleans.
        stored = self._view("boolean")[:, at].gather(rows).is_not_null() & ~words.is_in(list(cells.TRUTHS))
        if stored.any():
            numbers = self._view("float")[:, at].gather(rows)
            if (stored == filled).all():
                return numbers.set(~filled, None)
            words = (cells.STORED + cells.spelled(numbers)).zip_with(stored, words)
        if not words.str.contains(r"^\d{4}-\d\d-\d\d \d\d:").any():
            return words
        spans = self._view("duration")[:, at].gather(rows)
        if (spans.dt.total_days() < LONGEST_DURATION).all():
            return clocks.spelled(spans).fill_null(words)
        if (spans.is_not_null() == filled).all():
            return self._view("datetime")[:, at].gather(rows)
        return words


class Workbook:
    """The table that `described` finds in a sheet."""

    def __init__(self, described: "Description", sheet: Sheet) -> None:
        self.names, self.notes = [*described.names], [*described.notes, *sheet.notes]
        self._sheet, self._before, self._headed = sheet, described.lines_before, described.headed

    def frames(self, request: Request) -> Iterator[pl.DataFrame]:
        rows, positions = self._rows(request.every_row), {name: at for at, name in enumerate(self.names)}
        wanted = dict.fromkeys([*request.columns, *request.keep])
        columns = {name: self._sheet.column(positions[name], rows) for name in wanted}
        kept = {KEPT + name: _as_shown(columns[name]) for name in request.keep}
        if len(rows):
            yield pl.DataFrame({ROW: rows + 1} | columns | kept)

    def _rows(self, every_row: bool) -> pl.Series:
        """The positions of the table's rows in the sheet."""
        words, before = self._sheet.words, self._before
        filled = words.select(pl.sum_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
        chosen = pl.int_range(words.height, eager=True) >= before
        if not every_row and words.width > 1:
            chosen &= filled > 0
            for row in reversed(chosen.arg_true().tail(MAX_FOOTER_LINES).to_list()):
                text = "".join(filter(None, words.row(row)))
                if filled[row] > 1 or not is_note(text):
                    break
                chosen[row] = False
                note_once(self.notes, notes.SkippedLineBelow(text[: notes.MAX_LINE_LENGTH]))
        if self._headed and words.width > 1:
            named = [
                each == name for each, name in zip(words, self.names, strict=False) if not is_unnamed(name)
            ]
            repeats = reduce(and_, named, chosen).fill_null(False)
            if len(named) > 1 and repeats.any():
                chosen &= ~repeats
                note_once(self.notes, notes.SkippedRepeatedHeaders())
        return chosen.arg_true()


def _as_shown(column: pl.Series) -> pl.Series:
    text = column.dt.to_string("%F %T%.f") if column.dtype == pl.Datetime else cells.spelled(column)
    return cells.as_written(text)


def _with_known_errors(content: bytes) -> bytes:
    """The workbook with #N/A for every error: the library refuses the newer ones, such as #SPILL!."""
    archive, copy = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(copy, "w") as mended:
        for name in archive.namelist():
            mended.writestr(name, _ERROR_CELL.sub(rb"\1#N/A", archive.read(name)))
    return copy.getvalue()


def _refuse_stray_cells(content: bytes, origin: str) -> None:
    """The library sets aside the whole rectangle round a sheet's cells, and aborts where it can't."""
    if not content.startswith(b"PK"):  # the older format's sheets are small
        return
    archive = zipfile.ZipFile(io.BytesIO(content))
    for part in (each for each in archive.infolist() if each.filename.startswith("xl/worksheets/")):
        most = MAX_EMPTY_CELLS + part.file_size
        if _may_exceed(xml := archive.read(part), most) and _area(filled := _FILLED_CELL.findall(xml)) > most:
            stray = b"".join(max(filled, key=lambda cell: _area([cell]))).decode()
            raise InputError(f"{origin} has a cell far from its table, at {stray}. Delete it")


def _may_exceed(xml: bytes, area: int) -> bool:
    """A quick test by the lengths of the cells' names. The size that a sheet declares may be wrong."""
    letters = 2 if re.search(rb' r="[A-Z]{2}', xml[:TOP_BYTES]) else 1
    digits = len(str(area // 27**letters)) - 1
    return bool(re.search(rb' r="(?:[A-Z]{%d}|[A-Z]+\d{%d})' % (letters + 1, digits + 1), xml))


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    """Of the rectangle from A1 that holds these cells, each given as its letters and its digits."""
    letters = max((letters for letters, _ in cells), key=lambda each: (len(each), each), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - ord("@"), letters, 0)
    return width * max((int(digits) for _, digits in cells), default=0)


def _has_table(book: Any, name: str) -> bool:
    start = book.load_sheet(name, header_row=None, n_rows=COVER_ROWS, dtypes="string")
    return bool(start.width > 1 and start.height > 1)
