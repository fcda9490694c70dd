"""The one exception for bad input, the one warning on data, and the checks that many settings share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

_REALS, _INTEGRALS = (float, int, Real), (int, Integral)  # the built-in types first: they are quicker to tell


class InputError(ValueError):
    """Bad input or usage. The message names the cause; the command line prints it and exits with 2."""


class DataWarning(UserWarning):
    """Data was left out, filled in or never seen. The command line prints the same as a note."""


def unknown(what: str, given: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is none of `choices`, with the nearest one."""
    names = list(choices)
    nearest = get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"unknown {what} {given!r}.{hint} Choose from: {listed}")


def is_number(value: object) -> bool:
    """Whether `value` is a finite real number, and not a boolean."""
    try:
        return isinstance(value, _REALS) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # a whole number beyond the floats
        return False


def is_count(value: object, least: int = 1) -> bool:
    """Whether `value` is a whole number from `least` up, that a float can hold."""
    return isinstance(value, _INTEGRALS) and not isinstance(value, bool) and least <= int(value) < 1e308


def require(holds: bool, setting: str, expected: str, given: object) -> None:
    """Refuse a setting whose value is not what is `expected`."""
    if not holds:
        raise InputError(f"{setting} must be {expected}, not {given!r}")
