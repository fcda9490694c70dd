"""Read delimited or aligned text a piece at a time.

Polars parses every piece that is regular. The rest, with blank lines, stray quotes or a row of the wrong
length, go through Python's `csv`, because Polars would fill a short row with gaps and say nothing.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import polars as pl

from thalweg.blocks.threads import ahead, in_order
from thalweg.core.wording import tables as notes
from thalweg.errors import InputError
from thalweg.tables import marks
from thalweg.tables.cells import GAPS_AMONG_NUMBERS, PADDED
from thalweg.tables.chunk import KEPT, ROW
from thalweg.tables.names import is_unnamed
from thalweg.tables.read.footer import without_footer
from thalweg.tables.read.options import Pieces, Request, note_once
from thalweg.tables.read.quotes import StrayQuote, StrayQuotes, has_regular_quotes
from thalweg.tables.read.records import JUDGED_RULE_LENGTH, LONGEST_FIGURE, RULE, SPACES
from thalweg.tables.read.sniff import Description

PARSED_AT_ONCE = 2  # pieces, so that Polars has work while Python handles the one before
SAMPLE_CHARACTERS = 1 << 17  # parsed first, to find the columns of numbers cheaply
SAMPLE_CELLS = 1000  # of a column, in which what most columns show is sure to show
PROBED_CHARACTERS = 32  # of the header. Among so many, rows of data usually lack one
_PROOF = r"[.,](?:\d{0,2}|\d{4,})$|^[-+]?(?:0?|\d{4,})[.,]|[eE]"
"""In a plain number, what shows that its mark is no mark for thousands."""


class _Plain(NamedTuple):
    """A column that has held only plain numbers so far."""

    dtype: type[pl.DataType]
    """What Polars can parse it as. It is text while its marks must be looked at in each piece."""
    gap: str


class _Piece(NamedTuple):
    """Some whole rows, and the columns that were plain when it was their turn to be parsed."""

    text: str
    plain: dict[str, _Plain] | None
    stray: StrayQuote | None = None


class Delimited:
    """The parser of text. A column comes as numbers while that loses nothing, and otherwise as its text."""

    def __init__(self, described: Description, pieces: Pieces, decimal: str | None, origin: str) -> None:
        """`decimal` is the mark that the user named."""
        self.separator, self.names, self.notes = described.separator, [*described.names], [*described.notes]
        header, self._before = described.header, described.lines_before
        self._repeat = header if len(self.names) > 1 and any(map(str.isalpha, header)) else ""
        """The header's line, unless a row of data could be the same."""
        self._pieces, self._origin, self._given = pieces, origin, decimal
        self._shown, self._usual = decimal or described.decimal, described.usual_decimal
        self._mark = self._shown or "."
        self._quotes = StrayQuotes(self.separator, len(self.names), described.numeric)
        self._plain: dict[str, _Plain] | None = None

    def frames(self, request: Request) -> Iterator[pl.DataFrame]:
        row, self._plain = self._before + 1, None
        parse = partial(self._parse_regular, request)
        for piece, frame, padded in in_order(parse, self._tidy_pieces(request), PARSED_AT_ONCE):
            if piece.stray is not None:
                raise piece.stray.refusal(self._origin, row)
            frame, count = self._numbered(frame, piece.text, row, request)
            row += count
            if frame.height:
                yield self._typed(frame, request, padded)

    def _tidy_pieces(self, request: Request) -> Iterator[_Piece]:
        for text, following in pairwise(chain(ahead(self._pieces(self._before)), [""])):
            text, stray = self._only_rows(text)
            text = text if following else self._without_footer(text, request)
            if self._plain is None and len(text) > SAMPLE_CHARACTERS:
                # A sample shows which columns Polars can parse as numbers. It may end inside a cell.
                with suppress(InputError):
                    sample = text[: text.find("\n", SAMPLE_CHARACTERS) + 1]
                    _, frame, padded = self._parse_regular(request, _Piece(sample, None))
                    self._typed(self._numbered(frame, sample, 0, request)[0], request, padded)
            yield _Piece(text, self._plain, stray)

    def _may_have_codes(self, piece: _Piece, request: Request) -> bool:
        """Whether whole numbers must be looked at as text: parsed, the code 00420 would lose its zeros."""
        text, known = piece.text, piece.plain
        wholes = known is None or any(plain.dtype == pl.Int64 for plain in known.values())
        if not wholes or request.readings:
            return False
        # Without anchors, the search can skip ahead to a literal. The text's two ends are searched apart.
        edge = rf'[\x{ord(self.separator):02x}\n\t "]'
        searched = pl.Series([text, f"\n{text[:LONGEST_FIGURE]}", f"{text[-LONGEST_FIGURE:]}\n"])
        return bool(searched.str.contains(edge + PADDED + edge).any())

    def _without_footer(self, text: str, request: Request) -> str:
        """The last piece, without the blank lines and notes that end it."""
        text = text.rstrip("\n")
        rows, footer = without_footer(
            text and text + "\n", self.separator, len(self.names), request.every_row
        )
        for line in footer:
            note_once(self.notes, notes.SkippedLineBelow(line[: notes.MAX_LINE_LENGTH]))
        return rows

    def _only_rows(self, text: str) -> tuple[str, StrayQuote | None]:
        """A piece without repeats of the header, and with one separator between cells. No line moves."""
        # A header repeats in files joined by `cat`. One missing character rules that out much sooner.
        may_repeat = self._repeat and all(each in text for each in self._repeat[:PROBED_CHARACTERS])
        if may_repeat and self._repeat in text:
            text, count = re.subn(f"(?m)^\ufeff?{re.escape(self._repeat)}$", "", text)
            if count:
                note_once(self.notes, notes.SkippedRepeatedHeaders())
        if spaces := SPACES.get(self.separator):
            lines = pl.Series([text]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
            text = lines.str.replace_all(spaces, self.separator)[0]
        text, stray = self._quotes.mended(text)
        if self._quotes.found_ditto:
            note_once(self.notes, notes.DittoMarks())
        return text, stray

    def _numbered(
        self, regular: pl.DataFrame | None, text: str, row: int, request: Request
    ) -> tuple[pl.DataFrame, int]:
        """The rows that count, and how many there are with those that were skipped."""
        if not text:
            return pl.DataFrame(), 0
        if regular is None:
            return self._parse_with_care(text, row, request.every_row)
        return regular.with_row_index(ROW, row), regular.height

    def _parse_regular(self, request: Request, piece: _Piece) -> tuple[_Piece, pl.DataFrame | None, bool]:
        """The piece, its rows if it is regular, and whether it may have codes. Any thread may call this."""
        padded, as_text = self._may_have_codes(piece, request), {*request.text, *request.keep}
        return (
            piece,
            self._read_csv(piece.text, piece.plain or {}, as_text, padded) if piece.text else None,
            padded,
        )

    def _read_csv(
        self, text: str, known: dict[str, _Plain], as_text: set[str], padded: bool
    ) -> pl.DataFrame | None:
        quoted = '"' in text
        if quoted and not has_regular_quotes(text, self.separator):
            return None
        skipped = text.startswith("x")  # at the very start, Polars would take `x^` for a sign of compression
        piece = ("\n" + text if skipped else text).encode()
        # With decimal commas, Polars still takes the point of 1.234 for a decimal mark.
        points = self._mark == "," and (
            self.separator == "," or pl.Series([text]).str.contains(r"\d\.\d{3}[^0-9]")[0]
        )
        unsafe = [pl.String, pl.Int64 if padded else None, pl.Float64 if points else None]
        numeric = {
            name: plain for name, plain in known.items() if name not in as_text and plain.dtype not in unsafe
        }
        for numbers in [numeric, {}] if numeric else [{}]:
            try:
                frame = pl.read_csv(
                    piece,
                    has_header=False,
                    skip_lines=int(skipped),
                    separator=self.separator,
                    decimal_comma=self._mark == "," != self.separator,
                    schema={
                        name: numbers[name].dtype if name in numbers else pl.String for name in self.names
                    },
                    null_values={name: plain.gap for name, plain in numbers.items() if plain.gap} or None,
                )
            except pl.exceptions.PolarsError:
                continue
            return frame if self._has_full_rows(frame, piece, quoted) else None
        return None

    def _has_full_rows(self, frame: pl.DataFrame, piece: bytes, quoted: bool) -> bool:
        """Whether no row is short or empty. Such a row has nothing in the last column."""
        last = frame[self.names[-1]]
        if last.dtype == pl.String and not last.has_nulls() and str(last.min()) >= "!":
            return True  # every cell begins with a character above the space
        blank = last.str.strip_chars().fill_null("") == "" if last.dtype == pl.String else last.is_null()
        if len(self.names) == 1 or not blank.any():
            return True
        nothing = [
            pl.col(pl.Float64, pl.Int64).is_null(),
            pl.col(pl.String).str.strip_chars().fill_null("") == "",
        ]
        if frame.filter(blank).select(pl.all_horizontal(nothing).any()).item():
            return False
        marks = piece.count(self.separator.encode())
        if quoted:
            inside = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            marks -= sum(inside.row(0)) if inside.width else 0
        return marks == frame.height * (len(self.names) - 1)

    def _parse_with_care(self, text: str, first_row: int, empty_rows: bool) -> tuple[pl.DataFrame, int]:
        lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        width, row, line = len(self.names), first_row, 0
        rows, numbers = [], []
        try:
            for cells in reader:
                if reader.line_num > line + 1:  # a line break in a cell, or a quote that was left open
                    list(csv.reader(lines[line : reader.line_num], reader.dialect, strict=True))
                if self._is_row(cells, lines[line], empty_rows):
                    rows.append(cells if len(cells) == width else self._fitted(cells, row))
                    numbers.append(row)
                row, line = row + 1, reader.line_num
        except csv.Error:
            raise InputError(
                f"{self._origin}, row {row}: a quote is opened and never closed properly"
            ) from None
        columns = zip(*rows, strict=True) if rows else [[]] * width
        frame = pl.DataFrame(
            dict(zip(self.names, columns, strict=True)), dict.fromkeys(self.names, pl.String)
        )
        return frame.with_columns(pl.Series(ROW, numbers, pl.UInt32)), row - first_row

    def _is_row(self, cells: list[str], line: str, empty_rows: bool) -> bool:
        """Whether a line counts. With one column, a blank line is a gap."""
        full = len(cells) == len(self.names)
        if len(self.names) > 1 and not "".join(cells).strip():
            if full:
                note_once(self.notes, notes.EmptyRows(kept=empty_rows))
            return full and empty_rows
        if not full and (line.startswith("# ") or RULE.match(line[:JUDGED_RULE_LENGTH])):
            note_once(self.notes, notes.SkippedComments())
            return False
        return True

    def _fitted(self, cells: list[str], row: int) -> list[str]:
        """A row of the right length, where it differs only by separators at its end."""
        width = len(self.names)
        unnamed = all(is_unnamed(name) for name in self.names[len(cells) :])
        if "".join(cells[width:]).strip() or not (unnamed or width == 1):
            line = ("  " if self.separator in SPACES else self.separator).join(cells)
            raise InputError(
                f"{self._origin}, row {row}: {len(cells)} {'cells' if len(cells) > 1 else 'cell'} where the "
                f"table has {width} columns, in {line[: notes.MAX_NAME_LENGTH]!r}. Correct the row, or "
                "check --separator and --skip"
            )
        return (cells + [""] * width)[:width]

    def _typed(self, frame: pl.DataFrame, request: Request, padded: bool) -> pl.DataFrame:
        """The columns asked for, as numbers where they hold nothing but plain ones and gaps."""
        kept = [frame[name].alias(KEPT + name) for name in request.keep]
        frame, known = frame[[ROW, *request.columns]], self._plain
        plain = dict(known or {})
        for name, dtype in frame.schema.items():
            if dtype == pl.String and name not in request.text and (known is None or name in known):
                before = plain.pop(name, _Plain(pl.Int64, ""))
                if found := self._as_numbers(frame[name], before, request, padded):
                    numbers, plain[name] = found
                    kept.append(numbers)
        self._plain = plain
        return frame.with_columns(kept) if kept else frame

    def _as_numbers(
        self, cells: pl.Series, before: _Plain, request: Request, padded: bool
    ) -> tuple[pl.Series, _Plain] | None:
        """The column as numbers, and how to parse it from now on; None if its text is needed."""
        gap, reading = before.gap, request.readings.get(cells.name)
        if not _all_cast(cells, pl.Float64):
            written, cells = cells, cells.str.strip_chars()
            gaps = cells.is_in(GAPS_AMONG_NUMBERS).fill_null(False)
            if gaps.any():
                gap, cells = str(written.filter(gaps).max()), cells.set(gaps, None)
        if _all_cast(cells.head(SAMPLE_CELLS), pl.Int64) and _all_cast(cells, pl.Int64):
            is_code = padded and before.dtype == pl.Int64 and cells.str.contains(f"^{PADDED}$").any()
            return None if is_code else (cells.cast(pl.Int64), before._replace(gap=gap))
        if reading is not None and reading.mark != self._mark:
            return None
        may_group = reading.thousands if reading else self._shown
        numbers, grouped = marks.plain_numbers(cells, self._mark, bool(may_group))
        if numbers is None:
            return None
        proven = before.dtype == pl.Float64 or cells.head(SAMPLE_CELLS).str.contains(_PROOF).any()
        settled = proven or (reading.decimal if reading else self._given)
        if not settled and marks.settle_mark(cells, self._shown, self._usual) != self._mark:
            return None
        watched = grouped or not (settled or self._shown)
        return numbers, _Plain(pl.String if watched else pl.Float64, gap)


def _all_cast(cells: pl.Series, dtype: type[pl.DataType]) -> bool:
    return cells.cast(dtype, strict=False).null_count() == cells.null_count()
