"""Decimal commas: find from the cells whether a file has them, and write them as points."""

from collections.abc import Collection

import polars as pl

from thalweg.errors import InputError
from thalweg.tables.cells import CURRENCY


def _number(mark: str, group: str) -> str:
    whole, fraction = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}})+)", rf"(?:[{mark}]\d+)"
    before, after = rf"(?:[-+−(\s]|{CURRENCY})*", r"(?:[-)%\p{Sc}\s]*|\s?[\pL°][^\s.,]*\.?\s*)"
    return rf"^{before}(?:{whole}{fraction}?|{fraction})(?:[eE][-+]?\d+)?{after}$"


_WITH_COMMA, _WITH_POINT = _number(",", "."), _number(".", ",")


class DecimalMark:
    """1,5 and 1.234,5 prove a decimal comma, and 1.5 a point. 1,234 follows its column, then its file."""

    def __init__(self, given: str | None, separator: str, origin: str) -> None:
        self.given = self.mark = given
        self.separator, self.origin = separator, origin
        self._proven: dict[str, str] = {}
        # Semicolons suggest a decimal comma, so that there a point may mark thousands.
        self._doubtful = "[.,]" if separator == ";" else ","

    def suits_plain_parsing(self, piece: bytes) -> bool:
        """Whether every point in this text is known to be a decimal point."""
        return self.mark == "." or (self.mark is None and self.separator != ";") or b"." not in piece

    def as_points(self, frame: pl.DataFrame, text: Collection[str], final: bool = True) -> pl.DataFrame:
        """The frame's text with decimal points. Unless `final`, what is ambiguous is left as it is."""
        strings = frame.select(pl.col(pl.String))
        marks = [","] if self.mark != "," and self.separator != ";" else [",", "."]
        if not strings.width or not any(strings.select(pl.all().str.contains_any(marks).any()).row(0)):
            return frame
        votes = {cells.name: self._votes(cells) for cells in strings if _holds_numbers(cells)}
        commas, points = (sum(vote[side] for vote in votes.values()) for side in (0, 1))
        if self.mark is None and (commas or points):
            self.mark = "," if commas > points else "."
        for name, (commas, points, unclear) in votes.items():
            if commas or points:
                self._proven[name] = "," if commas > points else "."
            mark = self.given or self._proven.get(name, self.mark)
            if mark == ",":
                frame = frame.with_columns(_with_points(frame[name]))
            elif mark is None and final and name not in text:
                self._refuse_if_unclear(unclear)
        return frame

    def _votes(self, cells: pl.Series) -> tuple[int, int, pl.Series]:
        """How many cells prove a decimal comma, how many a point, and the cells that can have either."""
        marked = cells.filter(cells.str.contains(r"[.,]\d"))
        comma, point = marked.str.contains(_WITH_COMMA), marked.str.contains(_WITH_POINT)
        commas, points, unclear = (comma & ~point).sum(), (point & ~comma).sum(), marked.filter(comma & point)
        if len(unclear) and not (commas or points) and cells.str.contains(r"^\s*-?[1-9]\d\d\s*$").any():
            # What writes 972 and not 972,000 would write the decimal 1,360 as 1,36.
            thousands = unclear.filter(unclear.str.contains(rf"{self._doubtful}\d\d0"))
            commas, points = (thousands.str.contains(mark, literal=True).sum() for mark in ".,")
        return int(commas), int(points), unclear

    def _refuse_if_unclear(self, unclear: pl.Series) -> None:
        doubtful = unclear.filter(unclear.str.contains(self._doubtful))
        if len(doubtful) and self.separator != ",":  # where commas separate cells, the mark is a point
            raise InputError(
                f"{self.origin}, column {unclear.name!r}: {doubtful[0]!r} could have a decimal mark or a "
                "mark for thousands. Name the decimal mark with --decimal ',' or --decimal '.'"
            )


def _holds_numbers(cells: pl.Series) -> bool:
    first = cells.filter(cells.str.contains(r"\d")).head(500)
    numbers = first.str.contains(_WITH_COMMA) | first.str.contains(_WITH_POINT)
    return bool(0 < len(first) <= 2 * numbers.sum())


def _with_points(cells: pl.Series) -> pl.Series:
    plain = cells.str.replace_all(r"(\d)\.", "${1}") if cells.str.contains(".", literal=True).any() else cells
    return plain.str.replace(",", ".", literal=True).zip_with(cells.str.contains(_WITH_COMMA), cells)
