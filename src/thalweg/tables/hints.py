"""What the user can say to settle a cell that has two meanings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from thalweg.errors import is_count, require, unknown

CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "clock": ("h:mm", "m:ss"),
    "bare_numbers": ("unit", "plain"),
}


@dataclass(frozen=True)
class Hints:
    """Options of the command line, and the keys of an estimator's `reading`. None leaves it to the data."""

    decimal: str | None = None
    dates: str | None = None
    first_year: int | None = None
    """The earliest year that two digits can stand for."""
    clock: str | None = None
    """What a time of two parts is."""
    bare_numbers: str | None = None
    """Whether 40 in a column of percentages is in that `unit`, or a `plain` 40."""
    na: Sequence[str] = ()
    """More spellings of a gap, each for every column or, as `column=value`, for one."""

    def __post_init__(self) -> None:
        _check(vars(self), _flag)

    @classmethod
    def of(cls, reading: Mapping[str, Any] | None) -> "Hints":
        """The hints in an estimator's `reading`."""
        if reading is None:
            return NO_HINTS
        require(isinstance(reading, Mapping), "reading", "a dictionary", reading)
        given, names = dict(reading), [field.name for field in fields(cls)]
        for name in given.keys() - set(names):
            raise unknown("key of reading", name, names)
        _check(given, lambda name: f"reading[{name!r}]")
        na = given.pop("na", ())
        return cls(**given, na=tuple(map(str, na if isinstance(na, list | tuple | set) else [na])))


def _check(hints: Mapping[str, Any], spell: Callable[[str], str]) -> None:
    """Refuse a hint that has no meaning, under the name that `spell` gives it."""
    for name, choices in CHOICES.items():
        given = hints.get(name)
        require(given in (None, *choices), spell(name), " or ".join(map(repr, choices)), given)
    year = hints.get("first_year")
    has_four_digits = year is None or (is_count(year, 1000) and year < 10_000)
    require(has_four_digits, spell("first_year"), "a year of four digits", year)


def how_to_say(name: str, in_python: bool) -> str:
    """The ways to give a hint, as the user would type them."""
    values: Sequence[object] = CHOICES.get(name, (1930,))
    if in_python:
        return " or ".join(f"reading={ {name: value} }" for value in values)
    return " or ".join(
        f"{_flag(name)} {value!r}" if name == "decimal" else f"{_flag(name)} {value}" for value in values
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


NO_HINTS = Hints()
