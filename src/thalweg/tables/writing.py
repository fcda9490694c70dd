"""Write CSV in which text stays text."""

import polars as pl

from thalweg.errors import InputError
from thalweg.tables.cells import is_text


def as_csv(frame: pl.DataFrame, header: bool = True) -> str:
    frame = pl.DataFrame(list(map(_writable, frame)))
    rows = frame.write_csv(include_header=False)
    if not header:
        return rows
    return _inert(pl.Series(frame.columns)).to_frame().transpose().write_csv(include_header=False) + rows


def _writable(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise InputError(f"the column {column.name!r} can't be written as CSV: it holds {column.dtype}")
    if column.dtype == pl.Duration:
        column = column.dt.to_string()
    return _inert(column.cast(pl.String)) if is_text(column) else column


def _inert(text: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell such as `=1+1`. After an apostrophe, it shows it."""
    number = text.str.contains(r"^\s*[-+][\d.,]+(?:[eE][-+]?\d+)?\s*$")
    active = text.str.contains(r"^[\t\r]|^\s*(?:[=@＝＠]|[-+－＋]\s*\S)") & ~number
    return ("'" + text).zip_with(active, text).alias(text.name) if active.any() else text
