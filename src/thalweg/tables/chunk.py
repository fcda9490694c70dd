"""A run of a table's rows that knows where it came from, and how columns are found by name."""

import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from thalweg.errors import InputError

# Names that no column of a file can have, because names are stripped of such characters.
ROW = "\x1frow"
"""Each row's number in its file, as a spreadsheet counts them."""
KEPT = "\x1fkept "
"""Before a name: that column's cells exactly as they were written."""
Item = TypeVar("Item")


class Chunk(NamedTuple):
    frame: pl.DataFrame
    origin: str = ""
    """The file's name. Rows of a frame have none, and count from 0."""
    weight: np.ndarray | None = None

    def where(self, chosen: np.ndarray) -> "Chunk":
        if chosen.all():
            return self
        weight = None if self.weight is None else self.weight[chosen]
        return Chunk(self.frame.filter(chosen), self.origin, weight)

    def refuse(self, column: str, bad: np.ndarray, complaint: str, option: str = "") -> None:
        """Raise for the first `bad` cell of a column. `option` is a remedy that only a file has."""
        if bad.any():
            position = int(bad.argmax())
            row = self.frame[ROW][position] if ROW in self.frame else position
            value = self.frame[column][position]
            place = f"{self.origin}, row {row}" if self.origin else f"row {row}"
            cell = "a gap" if value is None else repr(value[:60] if isinstance(value, str) else value)
            remedy = f". Correct it, or {option}" if option and self.origin else ""
            raise InputError(f"{place}, column {column!r}: {cell} {complaint}{remedy}")


Chunks = Iterable[Chunk]


class Names:
    """Finds a column by its exact name, or else by one that differs only in case, spaces or underscores."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._exact = names, set(names)
        self._loose: dict[str, list[str]] | None = None

    def get(self, name: str) -> str | None:
        if name in self._exact:
            return name
        if self._loose is None:
            self._loose = {}
            for each in self.names:
                self._loose.setdefault(_loosely(each), []).append(each)
        matches = self._loose.get(_loosely(name), [])
        if len(matches) > 1:
            raise InputError(f"the column {name!r} could be {' or '.join(map(repr, matches))}")
        return matches[0] if matches else None

    def find(self, name: str, origin: str = "") -> str:
        found = self.get(name)
        if found is None:
            loose = self._loose or {}
            nearest = get_close_matches(_loosely(name), loose, n=1)
            hint = f" Did you mean {loose[nearest[0]][0]!r}?" if nearest else ""
            raise InputError(
                f"{origin or 'the table'} has no column {name!r}.{hint} It has: {listed(self.names)}"
            )
        return found

    def find_all(self, wanted: Iterable[str], origin: str = "") -> dict[str, str]:
        """Each wanted name's column. One column can't stand for both `x` and `X`."""
        found = {name: self.find(name, origin) for name in wanted}
        for name, own in found.items():
            if own != name and own in found:
                raise InputError(f"{origin or 'the table'} has no column {name!r}, only {own!r}")
        return found


def listed(items: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(repr(item[:60] if isinstance(item, str) else item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _loosely(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def ahead(items: Iterator[Item], count: int = 1) -> Iterator[Item]:
    """The same items. Another thread makes the next `count` of them while one is in use."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = deque(thread.submit(next, items, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
