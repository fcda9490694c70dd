"""Tell a table's header from the titles above it and the rows below it, and name the columns."""

import re
from collections import Counter

from thalweg.errors import InputError
from thalweg.tables.cells import GAPS_AMONG_NUMBERS
from thalweg.tables.names import UNNAMED
from thalweg.tables.read.options import ReadOptions
from thalweg.tables.read.records import JUDGED_RECORDS, Record, is_figure

MAX_TITLES = 40  # lines above the table that are searched for its header: about a page
MAX_TITLES_OVER_TEXT = 10  # fewer where no column has figures, since any row of words looks like names
_YEAR = re.compile(r"(?:19|20)\d\d")
_GAPS = frozenset(GAPS_AMONG_NUMBERS)


class FirstRecords:
    """The top of a table that is `width` cells wide. Each `at` is a position among its records."""

    def __init__(self, records: list[Record], width: int) -> None:
        self.records, self.width = records, width
        self.rows = [record.cells for record in records]
        full = [cells for cells in self.rows if len(cells) == width]
        late = full[len(full) // 2 :][-JUDGED_RECORDS:]
        self.numeric = [
            column for column in range(width) if 2 * sum(is_figure(row[column]) for row in late) > len(late)
        ]
        self.data = [at for at, cells in enumerate(self.rows) if self._is_data(cells)]
        # A line with little in it, such as `Exported,2024-01-05,,,,`, may still be above the header.
        filled = [at for at in self.data if 2 * self.rows[at].count("") <= width]
        self.first_data = (filled or self.data or [len(records)])[0]

    def header_and_first_row(self, options: ReadOptions) -> tuple[Record | None, int]:
        placed = options.skip is not None
        at, headed = self._likeliest_start(placed)
        # Where that line lacks the name that the user gave, the one that has it is the header.
        reach = 1 if placed else min(self.first_data + (not headed), len(self.rows), MAX_TITLES)
        having = [each for each in range(reach) if self._has_name(each, options.known_column)]
        if having and options.header is not False:
            at, headed = at if at in having else having[0], True
        if not (headed if options.header is None else options.header):
            return None, at
        units = at + 2 == self.first_data and self._holds_units(at + 1)
        first = at + 1 + units
        while first < self.first_data and self._is_comment(first):
            first += 1
        return self.records[at], first

    def _is_comment(self, at: int) -> bool:
        return self.rows[at][0].startswith("# ")

    def _nearness(self, at: int) -> int:
        """Of lines with as many names, the header is the first that is no comment, or else the last."""
        return at if self._is_comment(at) else len(self.rows)

    def _likeliest_start(self, placed: bool) -> tuple[int, bool]:
        """Where the table begins, and whether with names. Titles have fewer names than the header."""
        reach = min(self.first_data, 1 if placed else MAX_TITLES if self.numeric else MAX_TITLES_OVER_TEXT)
        above = [at for at in range(reach) if at not in self.data]
        at = max(above, key=lambda at: (self._names(at), self._nearness(at)), default=0)
        names = self._names(at) if above else 0
        enough = (
            2 * names >= len(self.numeric) if self.numeric else 2 * len(self._recurring(at)) <= self.width
        )
        if names and enough:
            return at, True
        if self.data and not placed:
            at = self.data[0]
        return at, self._counts_columns(at) or self._counts_years(at)

    def _is_data(self, cells: list[str]) -> bool:
        values = [cells[column] for column in self.numeric] if len(cells) == self.width else []
        others = [value for value in values if value not in _GAPS and not is_figure(value)]
        # Beside a number, 1O is a typo and not a name.
        return any(values) and all(value[0].isdigit() and any(map(is_figure, values)) for value in others)

    def _names(self, at: int) -> int:
        """How many it has. One may be missing over an index, or over an empty last column."""
        cells, width = self.rows[at], self.width
        fits = len(cells) == width or (abs(len(cells) - width) == 1 < len(cells) and not is_figure(cells[-1]))
        return min(len(set(cells) - {""}), max(2, width - 1)) if fits else 0

    def _recurring(self, at: int) -> set[int]:
        """The columns in which its cell comes again in a different row, as a name would not."""
        cells = self.rows[at]
        pairs = (zip(cells, row, strict=False) for row in self.rows[at:] if row != cells)
        return {column for pair in pairs for column, (own, other) in enumerate(pair) if own == other}

    def _has_name(self, at: int, name: str | None) -> bool:
        """Whether it has this name, and not as a position, nor as a level."""
        if name is None or name in ("first", "last") or (name.isdecimal() and int(name[:9]) <= self.width):
            return False
        cells, name = [cell.removeprefix("# ").casefold() for cell in self.rows[at]], name.casefold()
        has_names = self._names(at) >= min(2, self.width)
        return name in cells and has_names and cells.index(name) not in self._recurring(at)

    def _counts_columns(self, at: int) -> bool:
        """Whether it is the 0, 1, 2 that pandas writes for columns without names, and unlike the rows."""
        cells = self.rows[at]
        counted = cells[1:] if cells[0] == "" else cells
        like_rows = len(cells) < 6 and all(cell.isdigit() for row in self.rows[at : at + 3] for cell in row)
        return len(cells) > 2 and counted == list(map(str, range(len(counted)))) and not like_rows

    def _counts_years(self, at: int) -> bool:
        years, *below = (
            [int(cell) for cell in row if _YEAR.fullmatch(cell)] for row in self.rows[at : at + 3]
        )
        unlike_rows = max(map(len, below), default=3) < 3
        return len(years) > 2 and years == list(range(years[0], years[-1] + 1)) and unlike_rows

    def _holds_units(self, at: int) -> bool:
        """Whether it has words over the numbers, no number at all, and none of the levels below."""
        cells = self.rows[at]
        if len(cells) != self.width or any(cell[:1].isdigit() or is_figure(cell) for cell in cells):
            return False
        words = {column for column, cell in enumerate(cells) if cell not in _GAPS}
        over_numbers = len(words.intersection(self.numeric))
        alone = over_numbers == len(words) == 1 < self.width - 1
        return (over_numbers > 1 or alone) and not words & self._recurring(at)


def column_names(header: Record | None, body: list[Record], width: int, origin: str) -> list[str]:
    def is_empty(column: int) -> bool:
        return not any(record.cells[column] for record in body if len(record.cells) > column)

    if header is None:
        names = [f"column_{column + 1}" for column in range(width)]
        if width > 1 and is_empty(width - 1):  # a separator ends each line
            names[-1] = ""
    else:
        names = [" ".join(cell.split()) for cell in header.cells]
        names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
        if len(names) == width - 1 and not is_empty(width - 1):  # R writes no name over its row names
            names.insert(0, "")
        while len(names) > width and not names[-1]:
            names.pop()
        names += [""] * (width - len(names))
    names = [name or f"{UNNAMED}{column}" for column, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{origin} has {count} columns named {name!r}. Rename them, or add --no-header if the "
                "first row is data"
            )
    return names
