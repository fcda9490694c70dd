"""Write CSV in which text stays text."""

import polars as pl


def as_csv(frame: pl.DataFrame, header: bool = True) -> str:
    frame = frame.with_columns(_inert(column) for column in frame if column.dtype == pl.String)
    names = _inert(pl.Series(frame.columns)).to_frame().transpose().write_csv(include_header=False)
    return names * header + frame.write_csv(include_header=False)


def _inert(text: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell such as `=1+1`. After an apostrophe, it shows it."""
    active = text.str.contains(r"^[\t\r]|^\s*(?:[=@＝＠]|[-+－＋]\s*\S)") & ~text.str.contains(
        r"^\s*[-+][\d.,]+(?:[eE][-+]?\d+)?\s*$"
    )
    return ("'" + text).zip_with(active, text).alias(text.name) if active.any() else text
