"""A few lines of text as cells, to judge a table's layout by."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

MAX_LINE_CHARACTERS = 1 << 26  # a file without line ends is refused before it fills the memory
JUDGED_RECORDS = 20  # the last of the first lines, which are past any titles
LONGEST_FIGURE = 100  # characters. It bounds the time of the patterns that look at a figure
JUDGED_RULE_LENGTH = 1000  # characters of a line that tell whether it is a rule
# In aligned text, what parts two cells: any spaces, or else two or more, where cells have spaces in them.
SPACES = {" ": r"[ \t]+", "\x1e": r"[ \t]{2,}|\t"}
_FIGURES = re.compile(
    r"[-+−($€£]{0,2}[.,]?\d[-+\d.,:/ '’%)\u00a0\u202f]*(?:[eE][-+]?\d+|T[-+\d:.Z]+| ?[$€£])?"
)
COMMENT = "#\x1d"
RULE = re.compile(r"[-=+|: \t]*[-=]{2}[-=+][-=+|: \t]*")
csv.field_size_limit(MAX_LINE_CHARACTERS)


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


def records_of(lines: list[str], separator: str) -> Iterator[Record]:
    """The records that have something in them."""
    spaces = SPACES.get(separator)
    # NumPy puts `# ` before a header. Among spaces, that sign would count as a cell of its own.
    bare = (re.sub(r"^#[ \t]+", COMMENT, line.strip(" \t")) for line in lines)
    spaced = (re.sub(spaces, separator, line) for line in bare) if spaces else lines
    reader = csv.reader((line + "\n" for line in spaced), delimiter=separator, skipinitialspace=True)
    first = 0
    with suppress(csv.Error):
        for cells in reader:
            cells = [cell.replace(COMMENT, "# ").strip() for cell in cells]
            if (any(cells) or lines[first] == '""') and not RULE.fullmatch(lines[first][:JUDGED_RULE_LENGTH]):
                yield Record(cells, first, reader.line_num)
            first = reader.line_num


def is_empty_row(line: str, separator: str) -> bool:
    """Whether a line has cells, but nothing in them."""
    return separator not in SPACES and separator in line and not line.strip(f'{separator}" \n')


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, and so not like a name."""
    return len(cell) < LONGEST_FIGURE and bool(_FIGURES.fullmatch(cell.strip()))
