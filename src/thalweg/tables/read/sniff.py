"""Describe a file from its start. All that is guessed about a file as a whole is guessed here."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.core.wording import Note
from thalweg.core.wording.tables import SkippedLineAbove, SkippedLinesAbove
from thalweg.errors import InputError
from thalweg.tables import marks
from thalweg.tables.read.content import SNIFFED_LINES, Content
from thalweg.tables.read.header import MAX_TITLES, FirstRecords, column_names
from thalweg.tables.read.libsvm import is_libsvm
from thalweg.tables.read.options import ReadOptions
from thalweg.tables.read.records import JUDGED_RECORDS, SPACES, Record, is_empty_row, is_figure, records_of

MAX_COLUMNS = 100_000  # each costs work in Python; wider data belongs in a sparse format
JUDGED_CELLS = 200  # of a record, which bounds the time on a very wide table
LEAST_EVEN_SHARE = 0.3  # of the records have one width under a true separator. The rest may be titles
NEARLY_AS_EVEN = 0.95  # of a mark's share, which spaces need to rival it
MAX_LISTED_LINES = 3  # more skipped lines get one note between them
NO_SEPARATOR = "\x1f"
SUGGESTED_MARKS = {";": ",", ",": "."}  # a spreadsheet parts cells by semicolons where commas are decimal
_JOINED = re.compile(r" |\d[-:/].*,|,.*[-:/]\d\d?[-:/]|\..*,.*\.|,(?!\d{3}\b).*,")
"""In what looks like one figure, a sign that it is several: 10:30,5 or 1.5,2.5."""


class Description(NamedTuple):
    """What a file is. The fields after `format` are for a table of text or in a sheet."""

    format: str
    """`delimited`, `workbook`, `parquet` or `libsvm`."""
    separator: str = ""
    names: Sequence[str] = ()
    headed: bool = True
    header: str = ""
    """The line of names, as it was written."""
    lines_before: int = 0
    """How many lines come before the first row of data."""
    numeric: Sequence[int] = ()
    """The positions of the columns whose first rows hold figures."""
    shown: frozenset[str] = frozenset()
    """The decimal marks that the first rows prove."""
    na_among_numbers: bool = False
    """Whether the first rows spell a missing number as NA."""
    notes: Sequence[Note] = ()

    @property
    def decimal(self) -> str | None:
        """The file's decimal mark, if it has just one."""
        return min(self.shown) if len(self.shown) == 1 else None

    @property
    def usual_decimal(self) -> str | None:
        """That where none is shown. Semicolons suggest a decimal comma, so a point may mark thousands."""
        return None if self.separator == ";" or len(self.shown) > 1 else "."

    def marks_beside(self, training_separator: str | None) -> tuple[str | None, str | None]:
        """The decimal mark that its cells show, and that which its separator suggests if it is a new one."""
        assumed = self.separator == "," and self.decimal == "."
        suggested = SUGGESTED_MARKS.get(self.separator) if self.separator != training_separator else None
        return None if assumed else self.decimal, suggested


def sniff(content: Content) -> Description:
    """The description of a file, by its content and not by its name."""
    options = content.options
    if content.parts or re.match(rb"PAR1[^\t\n\r -\xff]", content.start):
        return Description("parquet")
    if content.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        lines = content.sheet.first_lines((options.skip or 0) + SNIFFED_LINES)
        # A sheet's numbers are stored without marks, so they say nothing of the marks in its text.
        layout = _describe_table(lines, replace(options, separator=","), content.origin)
        return layout._replace(format="workbook", shown=frozenset())
    lines = content.first_lines()
    if options.separator is None and is_libsvm(lines):
        return Description("libsvm")
    return _describe_table(lines, options, content.origin)


def _describe_table(lines: list[str], options: ReadOptions, origin: str) -> Description:
    """`lines` are the file's first, without their line ends."""
    skip, separator = options.skip or 0, options.separator
    if lines[skip:] and (hint := re.fullmatch(r'"?sep=([ -~\t])"?', lines[skip])):  # Excel's
        skip, separator = skip + 1, separator or hint[1]
    lines = lines[skip : skip + SNIFFED_LINES]
    if not any(line.strip() for line in lines):
        raise InputError(f"{origin} is empty")
    separator = separator or _separator(lines, options.known_column)
    records = list(records_of(lines, separator))
    if not records:
        raise InputError(f"{origin} has no rows")
    width = _usual_width(records)[0]
    if width > MAX_COLUMNS + 1:
        raise InputError(f"{origin} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    top = FirstRecords(records, width)
    header, first = top.header_and_first_row(options)
    body = records[first:]
    names = column_names(header, body, width, origin)
    start = records[first - 1].next_line if first else 0
    if body and width > 1:  # pass over blank lines and rules, but not over rows of gaps
        between = range(start, body[0].first_line) if header or not first else ()
        start = next((at for at in between if is_empty_row(lines[at], separator)), body[0].first_line)
    skipped = [record for record in records[:first] if record is not header]
    notes: list[Note] = [
        SkippedLineAbove(skip + record.first_line + 1, lines[record.first_line]) for record in skipped
    ]
    if len(notes) > MAX_LISTED_LINES:
        notes = [SkippedLinesAbove(len(notes))]
    rows = [record.cells for record in body if len(record.cells) == width]
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    shown = marks.shown_marks(cells, np.tile(np.arange(width), len(rows)))
    if separator == "," and shown != {","}:  # there, a few cells such as "1,2" are more likely lists
        shown = frozenset(".")
    return Description(
        "delimited",
        separator,
        names,
        headed=header is not None,
        header="" if header is None else lines[header.first_line],
        lines_before=skip + start,
        numeric=top.numeric,
        shown=shown,
        na_among_numbers=any(row[column] == "NA" for row in rows for column in top.numeric),
        notes=notes,
    )


def _usual_width(records: list[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the records that have it. A tie goes to the widest."""
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(1, len(records))


def _separator(lines: list[str], name: str | None) -> str:
    """The mark that gives most lines one width. Spaces must also leave more figures than it does."""
    filled = [line for line in lines if line.strip()]
    top, *below = (line.strip('" ').casefold() for line in filled[:10])
    if name and top == name.casefold() and not any(top in line for line in below if len(top) > 2):
        return NO_SEPARATOR  # one column, whose cells may have spaces in them
    one_name = re.fullmatch(r"[^,;\t|]+" if " " not in "".join(filled[1:]) else r"[^,;\t| ]+", filled[0])
    if one_name and len(filled) > 1 and all(map(is_figure, filled[1:])):
        return NO_SEPARATOR  # one column, whose commas are in its numbers
    trials = {separator: _trial(lines, separator) for separator in "\t;|,"}
    best = max(trials, key=lambda separator: trials[separator][0])
    share, figures = trials[best]
    if share >= LEAST_EVEN_SHARE and all(
        _trial(filled[-JUDGED_RECORDS:], each)[1] <= max(figures, 0.5) for each in SPACES
    ):
        return best  # lines of prose are slow to part at every space
    spaced = {each: _trial(lines, each) for each in SPACES}
    spaces = max(spaced, key=lambda each: spaced[each][0])
    even, numeric = spaced[spaces]
    if share < LEAST_EVEN_SHARE and even >= 0.5 and (numeric > 0 or even == 1):
        return spaces
    # The spaces in a date with a time part every row alike, but they don't part the header at its names.
    named = any(name in record.cells for record in records_of(lines[:MAX_TITLES], best))
    mark_is_sure = share == 1 and (named or even < 1)
    if even >= NEARLY_AS_EVEN * share and numeric > max(figures, 0.5) and not mark_is_sure:
        return spaces
    return best if share else NO_SEPARATOR


def _trial(lines: list[str], separator: str) -> tuple[float, float]:
    """With this separator, the share of records that are of one width, and of cells that are figures."""
    if separator not in SPACES and not any(separator in line for line in lines):
        return 0, 0
    records = list(records_of(lines, separator))
    width, share = _usual_width(records)
    cells = [cell for record in records[-JUDGED_RECORDS:] for cell in record.cells[:JUDGED_CELLS]]
    figures = sum(is_figure(cell) and not _JOINED.search(cell) for cell in cells)
    return (share, figures / len(cells)) if width > 1 else (0, 0)
