"""Find a text table's separator, header and first row from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from thalweg.errors import InputError
from thalweg.tables.cells import GAPS_AMONG_NUMBERS
from thalweg.tables.reading import ReadOptions

LINES = 200
MOST_COLUMNS = 100_000
LONGEST_LINE = 1 << 26
NO_SEPARATOR = "\x1f"
# In aligned text, what parts two cells: any spaces, or else two or more, where cells have spaces in them.
SPACES = {" ": r"[ \t]+", "\x1e": r"[ \t]{2,}|\t"}
_FIGURES = re.compile(
    r"[-+−($€£]{0,2}[.,]?\d[-+\d.,:/ '’%)\u00a0\u202f]*(?:[eE][-+]?\d+|T[-+\d:.Z]+| ?[$€£])?"
)
_JOINED = re.compile(r" |\d[-:/].*,|,.*[-:/]\d\d?[-:/]|\..*,.*\.|,(?!\d{3}\b).*,")
"""In what looks like one figure, a sign that it is several: 10:30,5 or 1.5,2.5."""
RULE = re.compile(r"[-=+|: \t]*[-=]{2}[-=+][-=+|: \t]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_GAPS = frozenset(GAPS_AMONG_NUMBERS)
csv.field_size_limit(LONGEST_LINE)


class Layout(NamedTuple):
    separator: str
    names: list[str]
    header: str | None
    """The line of names, as it was written."""
    lines_before: int
    """How many lines come before the first row of data."""
    notes: list[str]


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


def find_layout(lines: list[str], options: ReadOptions, origin: str) -> Layout:
    """`lines` are the file's first, without their line ends."""
    skip, separator = options.skip or 0, options.separator
    if lines[skip:] and (hint := re.fullmatch(r'"?sep=([ -~\t])"?', lines[skip])):  # Excel's
        skip, separator = skip + 1, separator or hint[1]
    lines = lines[skip : skip + LINES]
    if not any(line.strip() for line in lines):
        raise InputError(f"{origin} is empty")
    separator = separator or _separator(lines, options.named)
    records = list(_records(lines, separator))
    if not records:
        raise InputError(f"{origin} has no rows")
    width = _usual_width(records)[0]
    if width > MOST_COLUMNS + 1:
        raise InputError(f"{origin} has {width:,} columns, and the limit is {MOST_COLUMNS:,}")
    header, first = _header_and_first_row(records, width, options)
    body = records[first:]
    names = _names(header, body, width, origin)
    start = body[0].first_line if body and width > 1 else records[first - 1].next_line if first else 0
    skipped = [record for record in records[:first] if record is not header]
    notes = [
        f"skipped line {skip + record.first_line + 1}: {lines[record.first_line][:50]!r}"
        for record in skipped
    ]
    if len(notes) > 3:
        notes = [f"skipped {len(notes)} lines above the table"]
    return Layout(separator, names, None if header is None else lines[header.first_line], skip + start, notes)


def cells_of(line: str, separator: str) -> list[str]:
    return next((record.cells for record in _records([line], separator)), [])


def _records(lines: list[str], separator: str) -> Iterator[Record]:
    """The records that have something in them."""
    spaces = SPACES.get(separator)
    spaced = (re.sub(spaces, separator, line.strip(" \t")) if spaces else line for line in lines)
    reader = csv.reader((line + "\n" for line in spaced), delimiter=separator, skipinitialspace=True)
    first = 0
    with suppress(csv.Error):
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if (any(cells) or lines[first] == '""') and not RULE.fullmatch(lines[first][:1000]):
                yield Record(cells, first, reader.line_num)
            first = reader.line_num


def _usual_width(records: list[Record]) -> tuple[int, float]:
    """The commonest number of cells, and the share of the records that have it. A tie goes to the widest."""
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(1, len(records))


def _separator(lines: list[str], name: str | None) -> str:
    filled = [line for line in lines if line.strip()]
    top, *below = (line.strip('" ').casefold() for line in filled[:10])
    if name and top == name.casefold() and not any(top in line for line in below if len(top) > 2):
        return NO_SEPARATOR  # one column, whose cells may have spaces in them
    one_name = re.fullmatch(r"[^,;\t|]+" if " " not in "".join(filled[1:]) else r"[^,;\t| ]+", filled[0])
    if one_name and len(filled) > 1 and all(map(_is_figure, filled[1:])):
        return NO_SEPARATOR  # one column, whose commas are in its numbers
    trials = {separator: _trial(lines, separator) for separator in "\t;|,"}
    best = max(trials, key=lambda separator: trials[separator][0])
    share, figures = trials[best]
    spaces, (even, numeric) = max(((each, _trial(lines, each)) for each in SPACES), key=lambda it: it[1][0])
    if share < 0.3 and even >= 0.5 and (numeric > 0 or even == 1):
        return spaces
    if even >= 0.95 * share and numeric > max(figures, 0.5):
        return spaces
    return best if share else NO_SEPARATOR


def _trial(lines: list[str], separator: str) -> tuple[float, float]:
    """With this separator, the share of records that are of one width, and of cells that are figures."""
    if separator not in SPACES and not any(separator in line for line in lines):
        return 0, 0
    records = list(_records(lines, separator))
    width, share = _usual_width(records)
    cells = [cell for record in records[-20:] for cell in record.cells[:200]]
    figures = sum(_is_figure(cell) and not _JOINED.search(cell) for cell in cells)
    return (share, figures / len(cells)) if width > 1 else (0, 0)


def _is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, and so not like a name."""
    return len(cell) < 100 and bool(_FIGURES.fullmatch(cell.strip()))


def _header_and_first_row(
    records: list[Record], width: int, options: ReadOptions
) -> tuple[Record | None, int]:
    numeric = _numeric_columns(records, width)
    data = [at for at, record in enumerate(records) if _is_data(record.cells, numeric, width)]
    # A line with little in it, such as `Exported,2024-01-05,,,,`, is data only below the header.
    first_data = next(
        (at for at in data if 2 * records[at].cells.count("") <= width), [*data, len(records)][0]
    )
    # The header is the first line with a name for each column, or else with the most. Titles have fewer.
    top = range(min(first_data, 1 if options.skip is not None else 40 if numeric else 10))
    above = [at for at in top if at not in data]
    at = max(above, key=lambda at: _rank(records[at].cells, width), default=0)
    names = _count_names(records[at].cells, width) if above else 0
    named = 2 * names >= len(numeric) if numeric else 2 * len(_recurring(records[at:])) <= width
    if not (names and named) and options.skip is None and data:
        at = data[0]
    headed = bool(names and named) or _has_numbers_as_names(records[at:])
    # Where that line lacks the name that the user gave, the one that has it is the header.
    reach = range(min(first_data + (not headed), len(records), 40) if options.skip is None else 1)
    having = [each for each in reach if _has_name(records[each:], width, options.named)]
    if having and options.header is not False:
        at, headed = at if at in having else having[0], True
    if not (headed if options.header is None else options.header):
        return None, at
    units = at + 2 == first_data and _holds_units(records[at + 1 :], numeric, width)
    return records[at], at + 1 + units


def _rank(cells: list[str], width: int) -> tuple[int, bool]:
    """How much a line is like a header."""
    return _count_names(cells, width), not cells[0].startswith("# ")


def _has_name(records: list[Record], width: int, name: str | None) -> bool:
    """Whether the first record has this name, and not as a position, nor as a level that comes again."""
    if name is None or name in ("first", "last") or (name.isdecimal() and int(name[:9]) <= width):
        return False
    cells = [cell.casefold() for cell in records[0].cells]
    if name.casefold() not in cells or _count_names(cells, width) < 2:
        return False
    at = cells.index(name.casefold())
    return at not in _recurring(records)


def _numeric_columns(records: list[Record], width: int) -> list[int]:
    full = [record.cells for record in records if len(record.cells) == width]
    late = full[len(full) // 2 :][-20:]
    return [column for column in range(width) if 2 * sum(_is_figure(row[column]) for row in late) > len(late)]


def _is_data(cells: list[str], numeric: list[int], width: int) -> bool:
    values = [cells[column] for column in numeric] if len(cells) == width else []
    others = [value for value in values if value not in _GAPS and not _is_figure(value)]
    # Beside a number, 1O is a typo and not a name.
    return any(values) and all(value[0].isdigit() and any(map(_is_figure, values)) for value in others)


def _count_names(cells: list[str], width: int) -> int:
    """A name may be missing over an index, and one over the empty column that a last separator makes."""
    fits = len(cells) == width or (abs(len(cells) - width) == 1 < len(cells) and not _is_figure(cells[-1]))
    return min(len(set(cells) - {""}), max(2, width - 1)) if fits else 0


def _recurring(records: list[Record]) -> set[int]:
    """The columns in which the first record's cell comes again in a different row, as a name would not."""
    first = records[0].cells
    pairs = (zip(first, other.cells, strict=False) for other in records if other.cells != first)
    return {column for pair in pairs for column, (own, other) in enumerate(pair) if own == other}


def _has_numbers_as_names(records: list[Record]) -> bool:
    """Whether the first record is pandas' 0, 1, 2 for columns without names, or a run of years."""
    cells = records[0].cells
    counted = cells[1:] if cells[0] == "" else cells
    if len(cells) > 2 and counted == [str(column) for column in range(len(counted))]:
        return True
    years, *below = ([int(cell) for cell in each.cells if _YEAR.fullmatch(cell)] for each in records[:3])
    return (
        len(years) > 2
        and years == list(range(years[0], years[-1] + 1))
        and max(map(len, below), default=3) < 3
    )


def _holds_units(records: list[Record], numeric: list[int], width: int) -> bool:
    """Whether the first record has words over the numbers, no number at all, and none of the levels below."""
    cells = records[0].cells
    if len(cells) != width or any(cell[:1].isdigit() or _is_figure(cell) for cell in cells):
        return False
    words = {column for column, cell in enumerate(cells) if cell not in _GAPS}
    if words & _recurring(records):
        return False
    over_numbers = len(words.intersection(numeric))
    return over_numbers > 1 or over_numbers == len(words) == 1 < width - 1


def _names(header: Record | None, body: list[Record], width: int, origin: str) -> list[str]:
    def is_empty(column: int) -> bool:
        return not any(record.cells[column] for record in body if len(record.cells) > column)

    if header is None:
        names = [f"column_{column + 1}" for column in range(width)]
        if width > 1 and is_empty(width - 1):  # a separator ends each line
            names[-1] = ""
    else:
        names = [" ".join(cell.split()) for cell in header.cells]
        names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
        if names[0] == "#" and len(names) > width:
            del names[0]
        if len(names) == width - 1 and not is_empty(width - 1):  # R writes no name over its row names
            names.insert(0, "")
        while len(names) > width and not names[-1]:
            names.pop()
        names += [""] * (width - len(names))
    names = [name or f"Unnamed: {column}" for column, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{origin} has {count} columns named {name!r}. Rename them, or add --no-header if the "
                "first row is data"
            )
    return names
