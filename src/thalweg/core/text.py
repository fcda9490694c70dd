"""Users' text and numbers, as every view shows them."""

import math
import unicodedata
from collections.abc import Iterable, Sequence

# Control characters, and those that reorder or break the line round them.
_ACTIVE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_SPELLED_OUT = {code: chr(code).encode("unicode_escape").decode() for code in _ACTIVE}
ERROR_DIGITS = 3  # one more than papers give, so that readers can round as they like
MAX_DIGITS = 15  # as many as a float64 always has right
DISTINCT_DIGITS = 17  # tell any two float64 apart
MIN_PLAIN_EXPONENT, MAX_PLAIN_ZEROS = -4, 2  # beyond these, an exponent is easier to read than zeros


def printable(text: object) -> str:
    """One line that can't move the cursor or change the colours of a terminal."""
    return str(text).translate(_SPELLED_OUT)


def aligned(rows: Sequence[Sequence[object]], align: str = "", indent: str = "") -> str:
    """Lines of aligned columns. `align` has `<` or `>` for each column; the default is left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            gap + cell if side == ">" else cell + gap
            for cell, gap, side in zip(row, gaps, align.ljust(len(row)), strict=False)
        )
        lines.append((indent + "  ".join(padded)).rstrip())
    return "\n".join(lines)


def titled(title: str, rows: Sequence[Sequence[object]]) -> str:
    """A table under its title, with its names and its remarks to the left and its numbers to the right."""
    align = "".join("<" if head in ("remark", "verdict") else ">" for head in rows[0][1:])
    return f"{printable(title)}\n{aligned(rows, '<' + align, indent='  ')}"


def align_decimal_points(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Rows of a name and numbers, padded so that, aligned right, their decimal points are in line."""
    tails = [[len(cell.lstrip("-0123456789")) for cell in row[1:]] for row in rows]
    longest = [max(column) for column in zip(*tails, strict=True)]
    return [
        [name, *(cell + " " * (most - own) for cell, most, own in zip(cells, longest, tail, strict=True))]
        for (name, *cells), tail in zip(rows, tails, strict=True)
    ]


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,400 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def shortened(name: str, most: int = 50) -> str:
    """The name with its middle cut out, because long names tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most - most // 3 - 3]}...{name[-(most // 3) :]}"


def _width(text: str) -> int:
    """The cells of a terminal that `text` fills. A Chinese character takes two, an accent none."""
    visible = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in visible)


def numeral(number: float, digits: int) -> str:
    """A number for a picture: in full where that is short, as 12,400 or 0.003, and otherwise as 2.5e−7."""
    rounded = float(f"{number:.{digits}g}") + 0.0  # which drops the sign of a zero
    mantissa, _, power = f"{rounded:,.{max(digits, 7)}g}".partition("e")
    return (f"{mantissa}e{int(power)}" if power else mantissa).replace("-", "−")


def distinct_numerals(values: Iterable[float]) -> list[str]:
    """The values, with as few digits as tell them apart."""
    numbers = list(values)
    for digits in range(2, DISTINCT_DIGITS + 1):
        numerals = [numeral(number, digits) for number in numbers]
        if len(set(numerals)) == len(set(numbers)):
            break
    return numerals


class Summary(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


def to_its_error(value: float, error: float) -> str:
    """`value`, down to the place of its error's third digit. With no error to go by, it has seven digits."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value + 0.0:.7g}"
    last_place = _exponent(error) - ERROR_DIGITS + 1
    first_place = _exponent(max(abs(value), error))
    last_place = max(last_place, first_place - MAX_DIGITS + 1)
    value = round(value, -last_place) + 0.0
    if first_place >= MIN_PLAIN_EXPONENT and last_place <= MAX_PLAIN_ZEROS:
        return f"{value:.{max(-last_place, 0)}f}"
    return f"{value:.{max(_exponent(value) - last_place, 0)}e}" if value else "0"


def _exponent(number: float) -> int:
    return int(f"{number:e}".partition("e")[2])
