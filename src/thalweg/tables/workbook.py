"""Read a sheet of a workbook, as the text that it would be saved as."""

from typing import Any

import polars as pl

from thalweg.errors import InputError, unknown
from thalweg.tables.chunk import listed


def sheet_as_text(content: bytes, sheet: str | None, origin: str) -> tuple[str, list[str]]:
    """The sheet as comma-separated text, so that titles and gaps mean what they do there; and any note."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        # A cover sheet with only a title is passed over.
        name = sheet or next(
            (name for name in book.sheet_names if _has_table(book, name)), book.sheet_names[0]
        )
        words = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        raise InputError(f"{origin} can't be read as a workbook: {str(error).splitlines()[0]}") from None
    if words.is_empty():
        raise InputError(f"{origin} is empty")
    text = pl.DataFrame(list(map(_as_saved, words, numbers))).write_csv(include_header=False)
    others = sheet is None and len(book.sheet_names) > 1
    return text, [f"read the sheet {name!r} of {listed(book.sheet_names)}; --sheet chooses another"] * others


def _has_table(book: Any, name: str) -> bool:
    start = book.load_sheet(name, header_row=None, n_rows=50, dtypes="string")
    return bool(start.width > 1 and start.height > 1)


def _as_saved(words: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, the library rounds a number to nine decimals, and puts a time of day on the last of 1899."""
    if not words.str.starts_with("1900-01-01 ").any():  # as a duration past 24 hours would
        words = words.str.strip_prefix("1899-12-31 ")
    rounded = (words.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, words)
