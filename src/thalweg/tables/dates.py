"""Dates in their common spellings, as days since 1970 in UTC."""

from datetime import date

import numpy as np
import polars as pl

from thalweg.tables import cells

ORDERS = ("dmy", "mdy", "ymd")
SECONDS_PER_DAY, DAYS_PER_YEAR = 86_400, 365.2425
ANY_FIRST_YEAR = 1950  # serves where only the shape of a date matters
MIN_CENTURY_GAP = 10  # years; closer ones, such as 68 and 69, are never put a century apart
PAST_PER_FUTURE = 4  # a table reaches this much farther back than ahead, as in Java's 80 and 20 years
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
_ISO = {
    r"^\d{4}-\d\d-\d\d$": "%Y-%m-%d",
    r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?$": "%Y-%m-%d %H:%M:%S%.f",
    r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?Z$": "%Y-%m-%d %H:%M:%S%.fZ",
}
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


def parse(text: pl.Series, order: str | None, first_year: int | None) -> tuple[pl.Series, ...]:
    """`filled` text as days, null where it is no date; which dates need the `order`; and which the century.

    `order` is for dates such as 01/02/2024, and `first_year` is the earliest that two digits stand for.
    """
    days, never = _iso_days(text), pl.repeat(False, len(text), eager=True)
    if days is not None:
        return days, never, never
    parts = _parts(text)
    orders = [order] if order else ORDERS
    meanings = parts.select(_days(each, first_year, bool(order)).alias(each) for each in orders)
    days, latest = meanings.min_horizontal(), meanings.max_horizontal()
    order_unknown = (days != latest).fill_null(False)
    if first_year:
        return days, order_unknown, never
    two_digits = parts.select(_year(order or "dmy").str.len_bytes() == 2).to_series()
    return days, order_unknown, two_digits & days.is_not_null()


def look_like_dates(text: pl.Series) -> pl.Series:
    """A quick test that dates pass: they have parts, and a second number or a month, unlike `Store 12`."""
    months = "|".join(name[:3] for name in _MONTHS)
    has_parts = text.str.contains(r"\d[-/. 年T]|[-/. ]\d|^\d\d[a-zA-Z]{3}\d")
    return has_parts & text.str.contains(rf"[0-9][^0-9]+[0-9]|(?i:{months})")


class WrittenDates:
    """What a column's `filled` text shows of the order and the century of its dates."""

    def __init__(self, text: pl.Series) -> None:
        self._all_iso = _iso_days(text) is not None
        self._count = len(text)
        self._parts = _parts(text[:1] if self._all_iso else text)
        self._days = self._parts.select(_days(order, None, False).alias(order) for order in ORDERS)

    def readable(self) -> pl.Series:
        """Which cells are dates in some order."""
        if self._all_iso:
            return pl.repeat(True, self._count, eager=True)
        return self._days.min_horizontal().is_not_null()

    def order(self) -> str | None:
        """The one order in which most of the cells are dates. None where there are several."""
        fewest = min(days.null_count() for days in self._days)
        fitting = {days.name: days.drop_nulls() for days in self._days if days.null_count() == fewest}
        if "ymd" in fitting and len(fitting) > 1 and fewest < self._days.height:
            others = [days.to_numpy() for order, days in fitting.items() if order != "ymd"]
            if not _may_begin_with_year(fitting["ymd"].to_numpy(), others):
                del fitting["ymd"]
        return next(iter(fitting)) if len(fitting) == 1 else None

    def first_year(self, order: str | None) -> int | None:
        """The first of the hundred years that two digits stand for, if there are such years and it is clear.

        Years that lie close stay together, and within that they lie as near to the present as they can.
        """
        written = self._parts.select(_year(order or "dmy")).to_series()
        years = written.filter(written.str.contains("^[0-9]{2}$")).unique().cast(pl.Int32).to_numpy()
        now, candidates = date.today().year, []
        for first in range(now - 99, now + 1) if len(years) else ():
            full = first + (years - first) % 100
            if np.ptp(full) <= 100 - MIN_CENTURY_GAP:
                reach = max(now - full.min(), PAST_PER_FUTURE * (full.max() - now))
                candidates.append((reach, _around(full.min(), full.max())))
        return min(candidates)[1] if candidates else None


def _may_begin_with_year(days: np.ndarray, in_other_orders: list[np.ndarray]) -> bool:
    """Whether the `days` that dates like 15/03/24 are with their year first rival those of the other orders.

    They must halve the span. The ends of months, as in 30/06/01 to 30/06/22, always do so, since their
    28 to 31 become neighbouring years. Those are a rival only once these years have come.
    """
    today = (date.today() - date(1970, 1, 1)).days
    if days.max() > today and any(map(_end_months, in_other_orders)):
        return False
    return bool(2 * np.ptp(days) < min(map(np.ptp, in_other_orders)))


def _end_months(days: np.ndarray) -> bool:
    """Whether each of the days is the last of its month."""
    return bool((in_cycle(days, "month") != in_cycle(days + 1, "month")).all())


def century_around(first_day: float, last_day: float) -> int | None:
    """The first of the hundred years that have these days in their middle, if they fit."""
    first, last = (1970 + int(day // DAYS_PER_YEAR) for day in (first_day, last_day))
    return _around(first, last) if last - first < 100 else None


def _around(first: int, last: int) -> int:
    return int(first + last) // 2 - 49


def _iso_days(text: pl.Series) -> pl.Series | None:
    """The days, if all are spelled as most long tables have them. That is ten times as quick."""
    for pattern, spelling in _ISO.items():
        if text.str.contains(pattern).all():
            moments = text.str.replace("T", " ").str.to_datetime(spelling, strict=False)
            return days_of(moments) if moments.null_count() == text.null_count() else None
    return None


def _parts(text: pl.Series) -> pl.DataFrame:
    """The groups of `_DATE`, in which a, b and c are the date's three parts as they are written."""
    plain = cells.as_written(text).str.to_lowercase()
    if plain.str.contains("|".join(_RESPELLED)).any():
        for rare, common in _RESPELLED.items():
            plain = plain.str.replace(rare, common)
    # A version such as 1.2.10 is no date, and a number such as 2024.12 is no month.
    plain = plain.str.replace(r"^(?:\d\.\d+\.\d\d?|\d+\.\d\.\d\d?|\d+\.\d+)$", "")
    parts = plain.str.extract_groups(_DATE).struct.unnest()
    return parts.with_columns(
        seconds=_seconds(),
        a_named=pl.col("a").str.contains("[a-z]"),
        b_named=pl.col("b").str.contains("[a-z]"),
    )


def _year_first(order: str, named_months: bool = True) -> pl.Expr:
    digits = pl.when(~pl.col("a_named")).then(pl.col("a").str.len_bytes()).otherwise(0)
    if order != "ymd":
        return digits == 4
    short = (digits == 2) & (pl.col("c").str.len_bytes() <= 2) & (named_months | ~pl.col("b_named"))
    return (digits == 4) | short.fill_null(False)


def _year(order: str, named_months: bool = True) -> pl.Expr:
    last = pl.col("c").str.len_bytes().is_in([2, 4])
    return pl.when(_year_first(order, named_months)).then("a").when(last).then("c")


def _days(order: str, first_year: int | None, named_months: bool) -> pl.Expr:
    """The days of `_parts`. Unless `named_months`, 15-Mar-24 begins with its day in any `order`."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    year_first, named = _year_first(order, named_months), pl.col("a_named") | pl.col("b_named")
    month_first = pl.col("a_named") | (~named & (order == "mdy"))
    first, written = first_year or ANY_FIRST_YEAR, _year(order, named_months)
    in_century = first + (written.cast(pl.Int32, strict=False) - first) % 100
    year = pl.when(written.str.len_bytes() == 2).then(in_century.cast(pl.String)).otherwise(written)
    month = pl.when(month_first & ~year_first).then(a).otherwise(b).replace(_MONTH_NUMBERS)
    day = pl.when(year_first).then(c.fill_null("1")).when(month_first).then(b).otherwise(a)
    days = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return pl.when(year_first | named | (order != "ymd")).then(
        days.cast(pl.Int32) + pl.col("seconds") / SECONDS_PER_DAY
    )


def _seconds() -> pl.Expr:
    hour, minute, second, zone_hours, zone_minutes = (
        pl.col(name).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    half = pl.col("half")
    valid = (hour <= 24) & (minute < 60) & (second < 61) & (zone_hours < 24) & (zone_minutes < 60)
    valid &= half.is_null() | (hour <= 12) | ((half == "pm") & (hour < 24))  # 13:00 PM has one meaning
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = (60 * zone_hours + zone_minutes) * pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    return pl.when(valid).then(60 * (60 * hour + minute - zone) + second)


def days_of(moments: pl.Series) -> pl.Series:
    """A column of dates or datetimes as days."""
    return moments.dt.epoch("us") / 1e6 / SECONDS_PER_DAY


def in_cycle(days: np.ndarray, cycle: str) -> np.ndarray:
    """Each day's position in `CYCLES[cycle]`."""
    hours = np.rint(days * SECONDS_PER_DAY).astype(np.int64) // 3600
    if cycle == "month":
        return hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12
    return hours % 24 if cycle == "hour" else (hours // 24 + 3) % 7  # 1970 began on a Thursday
