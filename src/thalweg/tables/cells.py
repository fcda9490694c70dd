"""What a cell's text means: a gap, a number, a truth value or a level. Each function takes a whole column."""

from typing import Literal

import numpy as np
import polars as pl

GAPS = ["", "?", "NA", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>", "NaT", "\\N"]
# Among numbers or dates these can mean nothing else. Among words they may be levels.
GAPS_AMONG_NUMBERS = [*GAPS, "na", "Na", "N.A.", "n.a.", "None", "none", "Null", ".", "-", "--", "–", "—"]
TRUTHS = {"true": 1.0, "false": 0.0}
_MORE_TRUTHS = TRUTHS | {"yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "1": 1.0, "0": 0.0}
CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF"
CLOCK = "h:mm"
"""The unit of times such as 18:30."""
_CLOCK = r"^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([AaPp][Mm])?$"
_NULL = pl.Series([None], dtype=pl.String)
_UNTIDY = rf"[^ -~]|^ | $|\.0$|^(?:{'|'.join(map(pl.escape_regex, GAPS))})$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(?:(?:[, '’]\d{3})+|(?:,\d\d)+,\d{3})(?:\.\d*)?$"


def is_text(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """A column's different values as text, then a null; and for each cell, the position of its value."""
    if len(cells) <= 64:  # too few for their repeats to matter
        return pl.concat([spelled(cells), _NULL]), np.arange(len(cells))
    if not isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = spelled(cells).cast(pl.Categorical(pl.Categories.random()))
    codes = cells.to_physical()
    count = int(codes.max() or 0) + 1  # type: ignore[arg-type]
    positions = (codes.cast(pl.UInt32).fill_null(count) if cells.has_nulls() else codes).to_numpy()
    if isinstance(cells.dtype, pl.Enum):
        return pl.concat([cells.dtype.categories[:count], _NULL]), positions
    # Polars would list the categories one by one. A code that no cell has gets the first cell's value.
    rows = np.zeros(count + 1, np.uint32)
    rows[positions] = np.arange(len(cells), dtype=np.uint32)
    return pl.concat([cells.gather(rows[:-1]).cast(pl.String), _NULL]), positions


def spelled(cells: pl.Series) -> pl.Series:
    """Any column as text, with 3.0 as 3: a gap turns a column of whole numbers into floats."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def levels(text: pl.Series) -> pl.Series:
    """Text as levels of a category: gaps are null, and what can't be seen makes no difference."""
    if not text.str.contains(_UNTIDY).any():  # one call for most columns, of which there may be thousands
        return text
    tidy = _normalized(text, "NFC").str.strip_chars().str.replace(r"^(-?\d+)\.0$", "${1}")
    return _without(tidy, GAPS)


def loosely(text: pl.Series) -> pl.Series:
    """What stays of a level when it is typed in another case, or a spreadsheet drops its leading zeros."""
    return _normalized(text, "NFKC").str.to_lowercase().str.replace(r"^0+(\d+)$", "${1}")


def filled(text: pl.Series) -> pl.Series:
    """Text that should be numbers or dates, in plain characters, with its gaps as nulls."""
    return _without(_normalized(text, "NFKC").str.strip_chars(), GAPS_AMONG_NUMBERS)


def _normalized(text: pl.Series, form: Literal["NFC", "NFKC"]) -> pl.Series:
    return text.str.normalize(form) if text.str.contains(r"[^\x00-\x7f]").any() else text


def _without(text: pl.Series, words: list[str]) -> pl.Series:
    return text.zip_with(~text.is_in(words), _NULL)


def to_numbers(text: pl.Series, unit: str = "") -> pl.Series:
    """`filled` text as floats, null where it is no number. The decimal mark is a point."""
    if unit == CLOCK:
        return to_hours(text)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    sign = pl.escape_regex(unit or _currency_of(text))
    bare = text.str.replace(rf"^([-+−(]?){sign} *| ?{sign}$", "${1}") if sign else text
    bare = bare.str.replace(r"^ *-$", "0")  # an accountant's $ -
    bare = bare.str.replace_all("−", "-", literal=True).str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")
    bare = bare.str.replace_all("[, '’]", "").zip_with(bare.str.contains(_GROUPED), bare)
    dressed = bare.cast(pl.Float64, strict=False)
    if unit != "%":
        return numbers.fill_null(dressed)
    # Beside 40%, a bare 0.5 is a half, but a bare 50 could be either.
    return (dressed / 100).zip_with(
        numbers.is_null(), numbers.set((numbers.abs() > 1).fill_null(False), None)
    )


def _currency_of(text: pl.Series) -> str:
    """A spreadsheet shows the same numbers with or without it. Two currencies are not the same."""
    signs = text.str.extract(f"({CURRENCY})").drop_nulls().unique()
    return signs[0] if len(signs) == 1 else ""


def to_hours(text: pl.Series) -> pl.Series:
    """Times of day or durations, such as 18:30 or 6:30:05 PM; null for anything else."""
    hour, minute, second, half = text.str.extract_groups(_CLOCK).struct.unnest()
    hours = hour.cast(pl.Float64)
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * half.str.contains("[Pp]").cast(pl.Float64))
    return hours + minute.cast(pl.Float64) / 60 + second.cast(pl.Float64).fill_null(0) / 3600


def unit_of(text: pl.Series) -> str:
    """The sign before, or the word after, most of these numbers: `$`, `%` or `kg`. Otherwise nothing."""
    number = r"[-+−]?[\d.,' ]*\d"
    after = r" ?([%\p{Sc}]|°[CF]?)| (\pL\S*)|([a-z]{2,4}|[KMGT]B|[kMG]?Hz|m2)"
    parts = text.str.extract_groups(
        rf"^[-+−(]?({CURRENCY}) *{number}\)?$|^{number}(?:{after})$"
    ).struct.unnest()
    units = parts.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    if units.is_empty():
        return ""
    commonest = units.mode().sort()[0]
    # Letters that touch a number are more often a code's, as in 4th, unless nearly all have the same.
    enough = 0.9 if (parts[:, -1] == commonest).any() else 0.5
    return commonest if (units == commonest).sum() > enough * len(text) and commonest != "th" else ""


def to_truths(text: pl.Series) -> pl.Series:
    """`filled` text as 1 for true and 0 for false, null where it is neither."""
    words = text.str.to_lowercase().str.strip_suffix(".0")
    return words.replace_strict(_MORE_TRUTHS, default=None, return_dtype=pl.Float64)
