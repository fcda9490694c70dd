"""Numbers as people write them: decimal and thousands marks, signs and units.

Most spellings, such as 1,5 or 1.234,5, have one meaning. Only those like 1,234 and 1.234 have two.
"""

import numpy as np
import polars as pl

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF"
OTHER = {".": ",", ",": "."}
SCALES = {"%": 1e-2, "‰": 1e-3, "万": 1e4, "lakh": 1e5, "crore": 1e7, "亿": 1e8}
SCALES |= dict.fromkeys(["k", "tsd", "thousand"], 1e3)
SCALES |= dict.fromkeys(["m", "mn", "mio", "mln", "million"], 1e6)
SCALES |= dict.fromkeys(["b", "bn", "mrd", "billion"], 1e9)
"""Units that may be factors, in lower case. A number that lacks one could be on either scale."""
MIN_UNIT_SHARE = 0.5  # of a column's numbers must have its unit
MIN_TOUCHING_SHARE = 0.9  # the same for letters that touch a number, which are more often a code's, as in 4th

_BEFORE, _AFTER = rf"^(?:[-+−(\s]|{CURRENCY})*", r"(?:[-)%‰\p{Sc}\s]*|\s?[\pL°][^\s.,]*\.?\s*)$"
_TWO_MEANINGS = (
    rf"{_BEFORE}[1-9]\d{{0,2}}[.,]\d{{3}}(?:[-)%‰\p{{Sc}}\s]*|\s?[\pL°&&[^eE]]\S*\s*|\s\pL\S*\s*)$"
)


def _grouped(thousands: str) -> str:
    """A whole part in threes, or in twos and a three as in India."""
    return rf"[1-9]\d{{0,2}}(?:(?:[{thousands}'’\s]\d{{3}})+|(?:[{thousands}]\d\d)+[{thousands}]\d{{3}})"


def _written_with(decimal: str) -> str:
    fraction = rf"(?:[{decimal}]\d+)"
    return rf"{_BEFORE}(?:(?:\d+|{_grouped(OTHER[decimal])}){fraction}?|{fraction})(?:[eE][-+]?\d+)?{_AFTER}"


_WRITTEN_WITH = {decimal: _written_with(decimal) for decimal in OTHER}


def has_two_meanings(text: pl.Series) -> pl.Series:
    """Which cells have one mark that could be either kind."""
    return text.str.contains(_TWO_MEANINGS).fill_null(False)


def proves(text: pl.Series, decimal: str) -> pl.Series:
    """Which cells are numbers only with this decimal mark."""
    fits = text.str.contains(_WRITTEN_WITH[decimal]).fill_null(False)
    return fits & ~text.str.contains(_WRITTEN_WITH[OTHER[decimal]]).fill_null(False) if fits.any() else fits


def proven_mark(text: pl.Series) -> str | None:
    """The decimal mark that more cells prove, if there is one."""
    # A cell that fits both marks counts for both, which cancels.
    points, commas = (text.str.contains(pattern).sum() for pattern in _WRITTEN_WITH.values())
    return None if points == commas else "." if points > commas else ","


def shown_marks(text: pl.Series, columns: np.ndarray) -> frozenset[str]:
    """The decimal marks that a table's columns prove, from cells and the position of each one's column.

    A column in which some marks are no number's, as in addresses and versions, proves nothing.
    """
    marked = text.str.contains(r"[.,]\d").to_numpy()
    if not marked.any():
        return frozenset()
    text, columns = text.filter(marked), columns[marked]
    point, comma = (text.str.contains(pattern).to_numpy() for pattern in _WRITTEN_WITH.values())
    lead = np.bincount(columns, point.astype(float) - comma)
    lead[columns[~(point | comma)]] = 0
    return frozenset("." if each > 0 else "," for each in lead[lead != 0])


def settle_mark(text: pl.Series, shown: str | None, usual: str | None) -> str | None:
    """A column's decimal mark, or None if nothing settles it.

    Its own cells come first, then the mark that the rest of its table has `shown`, then the `usual` one.
    """
    if proven := proven_mark(text) or shown:
        return proven
    doubtful = text.filter(has_two_meanings(text))
    if usual is None or doubtful.is_empty():
        return usual
    whole = text.str.contains(rf"{_BEFORE}[1-9]\d\d?\d{_AFTER}").any()  # 972 beside 1.360 suggests thousands
    return None if whole or doubtful.str.contains(OTHER[usual], literal=True).any() else usual


def to_numbers(text: pl.Series, decimal: str = ".", unit: str = "") -> pl.Series:
    """Text as floats, null where it is no number. `decimal` is for the cells that have two meanings."""
    numbers = text.cast(pl.Float64, strict=False)
    if decimal == "." and numbers.null_count() == text.null_count():
        return numbers
    sign = pl.escape_regex(unit or _currency_of(text))
    bare = text.str.replace(rf"^([-+−(]?){sign} *| ?{sign}$", "${1}") if sign else text
    if (plain := plain_numbers(bare, decimal, may_group=True)[0]) is not None:
        return plain
    bare = bare.str.replace(r"^ *-$", "0")  # an accountant's $ -
    bare = bare.str.replace_all("−", "-", literal=True).str.replace(r"^\((.+)\)$|^(.*\d)-$", "-${1}${2}")
    numbers = _with_mark(bare, decimal)
    if numbers.null_count() > text.null_count():
        numbers = numbers.fill_null(_with_mark(bare, OTHER[decimal]))
    return numbers


def _currency_of(text: pl.Series) -> str:
    """A spreadsheet shows the same numbers with or without it. Two currencies are not the same."""
    signs = text.str.extract(f"({CURRENCY})").drop_nulls().unique()
    return signs[0] if len(signs) == 1 else ""


def plain_numbers(text: pl.Series, decimal: str, may_group: bool) -> tuple[pl.Series | None, bool]:
    """The floats, if all cells are bare numbers with this mark; and whether any has marks for thousands."""
    thousands = OTHER[decimal]
    grouped = bool(text.str.contains(thousands, literal=True).any())
    if grouped:
        whole = rf"[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|[0-9]+"
        if not (may_group and text.str.contains(rf"^-?(?:{whole})(?:[{decimal}][0-9]+)?$").all()):
            return None, grouped
    if decimal == "," and text.str.ends_with(",").any():
        return None, grouped
    plain = text.str.replace_many([thousands, decimal], ["", "."]) if grouped or decimal == "," else text
    numbers = plain.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None, grouped


def _with_mark(bare: pl.Series, decimal: str) -> pl.Series:
    thousands = OTHER[decimal]
    grouped = bare.str.contains(rf"^[-+]?{_grouped(thousands)}(?:[{decimal}]\d*)?$")
    plain = bare.str.replace_all(rf"[{thousands}'’\s]", "").zip_with(grouped, bare) if grouped.any() else bare
    if decimal == ",":
        plain = plain.str.replace(".", "?", literal=True).str.replace(r",(\d)", ".${1}")
    return plain.cast(pl.Float64, strict=False)


def are_scaled(text: pl.Series) -> pl.Series:
    """Which cells are like 1.2k or $3M. Where none has a fraction they may be codes, such as 4K."""
    scaled = text.str.contains(rf"{_BEFORE}[\d.,]+ ?(?i:{'|'.join(SCALES)})$")
    return scaled & text.filter(scaled).str.contains("[.,]").any()


def unit_of(text: pl.Series) -> str:
    """The commonest sign before, or word after, these numbers: `$`, `%` or `kg`. Otherwise nothing."""
    number = r"[-+−]?[\d.,' ]*\d"
    after = r" ?([%‰万亿\p{Sc}]|°[CF]?)| (\pL\S*)|([a-z]{2,4}|k|[KMGT]B|[kMG]?Hz|m2)"
    parts = text.str.extract_groups(
        rf"^[-+−(]?({CURRENCY}) *{number}\)?$|^{number}(?:{after})$"
    ).struct.unnest()
    units = parts.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    if units.is_empty():
        return ""
    commonest = units.mode().sort()[0]
    enough = MIN_TOUCHING_SHARE if (parts[:, -1] == commonest).any() else MIN_UNIT_SHARE
    return commonest if (units == commonest).sum() > enough * len(text) and commonest != "th" else ""
