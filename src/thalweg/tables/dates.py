"""Dates in their common spellings, as days since 1970 in UTC."""

import numpy as np
import polars as pl

from thalweg.errors import InputError

ORDERS = ("dmy", "mdy")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: str(month) for month, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_TIME = (
    r"(?:(?:t|,? +)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?<east>[-+])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)?)?"
)
_DATE = (
    r"^(?:[a-z]{3,9},? )??(?<a>\d{1,4}|[a-z]{3,9})(?:[-/. 年]|\. )(?<b>\d\d?|[a-z]{3,9})月?"
    rf"(?:(?:[-/. ]|[,.] |月)(?<c>\d{{1,4}})日?)?{_TIME}$"
)
_ISO = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?$"
# Rarer spellings, and how to write them as common ones.
_RESPELLED = {
    r"(\d)(?:st|nd|rd|th)\b(?: of)?": "${1}",  # 4th March 2024
    r"^(\d{4})(\d\d)(\d\d)(t|$)": "${1}-${2}-${3}${4}",  # 20240304
    r"t(\d\d)(\d\d)(\d\d)": "t${1}:${2}:${3}",  # 20240304T103000
    r"^(\d\d)([a-z]{3})(\d{4})$": "${1} ${2} ${3}",  # 04MAR2024
    r"^(\d\d?|[a-z]{3,9})[-/ ]((?:19|20)\d\d)$": "${2}-${1}",  # 03/2024, March 2024
    r"^([a-z]{3})-(\d\d)$": "1-${1}-${2}",  # Mar-24, as Excel shows a month
    r"^[a-z]{3} ([a-z]{3}) +(\d\d?) ([\d:]{8}) (\d{4})$": "${1} ${2} ${4} ${3}",  # Mon Mar 4 10:30:00 2024
}
CYCLES = {
    "weekday": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "month": [name.title() for name in _MONTHS],
    "hour": [str(hour) for hour in range(24)],
}


def to_days(text: pl.Series, order: str) -> pl.Series:
    """`filled` text as days, null where it is no date. `order` settles only dates such as 01/02/2024."""
    if text.str.contains(_ISO).all():  # what most long tables have, and ten times as quick
        moments = text.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
        if moments.null_count() == text.null_count():
            return days_of(moments)
    plain = text.str.to_lowercase()
    if plain.str.contains("|".join(_RESPELLED)).any():
        for rare, common in _RESPELLED.items():
            plain = plain.str.replace(rare, common)
    parts = plain.str.extract_groups(_DATE).struct.unnest()
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first = a.str.contains(r"^\d{4}$")
    month_first = a.str.contains("[a-z]") | (pl.lit(order == "mdy") & ~b.str.contains("[a-z]"))
    # A version such as 1.2.10 is no date, and a number such as 2024.12 is no month.
    dotted = pl.lit(text).str.contains(r"^(?:\d\.\d+\.\d\d?|\d+\.\d\.\d\d?|\d+\.\d+)$")
    year = pl.when(year_first).then(a).when(c.str.len_bytes().is_in([2, 4])).then(c).cast(pl.Int32)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.when(month_first & ~year_first).then(a).otherwise(b).replace(_MONTH_NUMBERS)
    day = pl.when(year_first).then(c.fill_null("1")).when(month_first).then(b).otherwise(a)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return parts.select(pl.when(~dotted).then(date.cast(pl.Int32) + _seconds() / 86400)).to_series()


def _seconds() -> pl.Expr:
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    return pl.when(valid).then(60 * (60 * hour + minute - zone) + second)


def settle_order(text: pl.Series, place: str) -> str | None:
    """Whether the day or the month comes first in these dates; None where it makes no difference."""
    day_first, month_first = (to_days(text, order) for order in ORDERS)
    if day_first.equals(month_first):
        return None
    if day_first.null_count() != month_first.null_count():
        return "dmy" if day_first.null_count() < month_first.null_count() else "mdy"
    differing = text.filter((day_first != month_first).fill_null(False))
    example = (differing if len(differing) else text).min()
    raise InputError(
        f"{place}: in dates such as {example!r}, the day or the month could come first. "
        "Say which with --dates dmy or --dates mdy"
    )


def days_of(moments: pl.Series) -> pl.Series:
    """A column of dates or datetimes as days."""
    return moments.dt.epoch("us") / 1e6 / 86400


def in_cycle(days: np.ndarray, cycle: str) -> np.ndarray:
    """Each day's position in `CYCLES[cycle]`."""
    hours = np.rint(days * 86400).astype(np.int64) // 3600
    if cycle == "month":
        return hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12
    return hours % 24 if cycle == "hour" else (hours // 24 + 3) % 7  # 1970 began on a Thursday
