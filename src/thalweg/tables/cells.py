"""What a cell's text means: a gap, a number, a truth value or a level. Each function takes a whole column."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from thalweg.tables import clocks, marks

GAPS = ["", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "NaT", "\\N"]
# Among numbers or dates these can mean nothing else. Among words they may be levels.
GAPS_AMONG_NUMBERS = [*GAPS, "na", "Na", "N.A.", "n.a.", "None", "none", "Null", ".", "-", "--", "–", "—"]
TRUTHS = {"true": 1.0, "false": 0.0}
_MORE_TRUTHS = TRUTHS | {"yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "1": 1.0, "0": 0.0}
STORED = "\x1f"
"""Before a number's exact digits, in a column of text: the cell was stored as that number, not written."""
PROBED_CELLS = 10_000  # show whether a column repeats itself. With fewer rows, it would not matter
MAX_DISTINCT_PROBED = 9000  # with more different values among them, a dictionary would save nothing
FEW_CELLS = 64  # too few for their repeats to matter
PADDED = "0[0-9]+"  # with these ten digits, and not all of Unicode's, a search can skip ahead to 00, 01, ...
_NULL = pl.Series([None], dtype=pl.String)
_NO_NUMBER = pl.Series([None], dtype=pl.Float64)
_UNTIDY = rf"[^ -~]|^ | $|\.0$|^(?:{'|'.join(map(pl.escape_regex, GAPS))})$"


def is_text(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """A column's different values as text, then a null; and for each cell, the position of its value."""
    if len(cells) <= FEW_CELLS:
        return pl.concat([spelled(cells), _NULL]), np.arange(len(cells))
    if not isinstance(cells.dtype, pl.Categorical | pl.Enum) and not _are_small_counts(cells):
        cells = spelled(cells).cast(pl.Categorical(pl.Categories.random()))
    codes = cells.to_physical()
    count = int(codes.max() or 0) + 1  # type: ignore[arg-type]
    positions = (codes.cast(pl.UInt32).fill_null(count) if cells.has_nulls() else codes).to_numpy()
    if isinstance(cells.dtype, pl.Enum):
        return pl.concat([cells.dtype.categories[:count], _NULL]), positions
    # Polars would list the categories one by one. A code that no cell has gets the first cell's value.
    rows = np.zeros(count + 1, np.uint32)
    rows[positions] = np.arange(len(cells), dtype=np.uint32)
    return pl.concat([cells[rows[:-1]].cast(pl.String), _NULL]), positions


def _are_small_counts(cells: pl.Series) -> bool:
    """Whether they are whole numbers that can serve as their own codes."""
    if not cells.dtype.is_integer() or cells.dtype.base_type() in (pl.Int128, pl.UInt128):
        return False
    low, high = cells.min(), cells.max()
    return isinstance(low, int) and isinstance(high, int) and low >= 0 and high < len(cells)


def with_coded_text(frame: pl.DataFrame) -> pl.DataFrame:
    """The same cells, with text that repeats as categoricals, so that no later pass hashes it again."""
    if frame.height <= PROBED_CELLS:
        return frame
    text = [column for column in frame if column.dtype == pl.String]
    repeating = [column.name for column in text if column.head(PROBED_CELLS).n_unique() < MAX_DISTINCT_PROBED]
    coded = [pl.selectors.by_name(name).cast(pl.Categorical(pl.Categories.random())) for name in repeating]
    return frame.with_columns(coded) if coded else frame


def spelled(cells: pl.Series) -> pl.Series:
    """Any column as text, with 3.0 as 3: a gap turns a column of whole numbers into floats."""
    if cells.dtype == pl.Datetime:  # pandas holds a day as its midnight
        return cells.cast(pl.String).str.replace(r" 00:00:00\.0+$", "")
    text = clocks.spelled(cells) if cells.dtype == pl.Duration else cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def levels(text: pl.Series, gaps: Sequence[str] = GAPS) -> pl.Series:
    """Text as levels of a category: gaps are null, and what can't be seen makes no difference."""
    if not text.str.contains(_UNTIDY).any():  # one call for most columns, of which there may be thousands
        return text
    tidy = _normalized(as_written(text), "NFC").str.strip_chars().str.replace(r"^(-?\d+)\.0$", "${1}")
    return _without(tidy, gaps)


def loosely(text: pl.Series) -> pl.Series:
    """What stays of a level when it is typed in another case, or loses its leading zeros or its midnight."""
    plain = _normalized(text, "NFKC").str.to_lowercase()
    return plain.str.replace(r"^0+(\d+)$|^(\d{4}-\d\d-\d\d)[ t]00:00:00(?:\.0+)?$", "${1}${2}")


def filled(text: pl.Series) -> pl.Series:
    """Text that should be numbers or dates, in plain characters, with its gaps as nulls."""
    return _without(_normalized(text, "NFKC").str.strip_chars(), GAPS_AMONG_NUMBERS)


def _normalized(text: pl.Series, form: Literal["NFC", "NFKC"]) -> pl.Series:
    return text.str.normalize(form) if text.str.contains(r"[^\x00-\x7f]").any() else text


def _without(text: pl.Series, words: Sequence[str]) -> pl.Series:
    return text.zip_with(~text.is_in(words), _NULL)


def with_gaps(column: pl.Series, words: Sequence[str], decimal: str | None = None) -> pl.Series:
    """The column with nulls for the user's own spellings of a gap. -200 stands for -200,0 too."""
    if not words:
        return column
    numbers = marks.to_numbers(pl.Series(words)).drop_nulls().to_list()
    if column.dtype.is_numeric():
        gap = column.cast(pl.Float64).is_in(numbers)
    elif is_text(column):
        text, positions = distinct(column)
        text = as_written(text).str.strip_chars()
        same_number = marks.to_numbers(text, decimal or ".").is_in(numbers)
        if decimal is None:
            same_number &= ~marks.has_two_meanings(text)
        gap = (text.is_in(words) | same_number).gather(positions)
    else:
        return column
    return column.zip_with(~gap.fill_null(False), column.clear(1))


def stored_numbers(text: pl.Series) -> pl.Series:
    """The cells that are marked as `STORED`, as floats; null for the rest."""
    return as_written(text).cast(pl.Float64, strict=False).zip_with(text.str.starts_with(STORED), _NO_NUMBER)


def as_written(column: pl.Series) -> pl.Series:
    """A column as a person would see it."""
    return column.str.strip_prefix(STORED) if column.dtype == pl.String else column


def are_codes(text: pl.Series) -> bool:
    """Whether these are digits with a zero in front of some, as in the postcode 00420."""
    return bool(text.str.contains(f"^{PADDED}$").any() and text.str.contains(rf"^{STORED}?\d+$").all())


def to_truths(text: pl.Series) -> pl.Series:
    """`filled` text as 1 for true and 0 for false, null where it is neither."""
    words = as_written(text).str.to_lowercase().str.strip_suffix(".0")
    return words.replace_strict(_MORE_TRUTHS, default=None, return_dtype=pl.Float64)
