"""Printing: results to standard output, notes to standard error, and users' text as nothing but text."""

import json
import math
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from thalweg.descent.run import Run

# Control characters, and those that reorder or break the line round them.
_ACTIVE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_SPELLED_OUT = {code: chr(code).encode("unicode_escape").decode() for code in _ACTIVE}


def printable(text: object) -> str:
    """One line that can't move the cursor or change the colours of a terminal."""
    return str(text).translate(_SPELLED_OUT)


def say(text: str = "", file: TextIO | None = None) -> None:
    """Print lines of a result."""
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    lines = "\n".join(map(printable, text.split("\n")))
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=file)


def note(text: str) -> None:
    say(f"thalweg: {text}", sys.stderr)


def say_table(rows: Sequence[Sequence[object]], align: str = "", indent: str = "  ") -> None:
    """Print aligned columns. `align` has `<` or `>` for each column; the default is left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            gap + cell if side == ">" else cell + gap
            for cell, gap, side in zip(row, gaps, align.ljust(len(row)), strict=False)
        )
        say((indent + "  ".join(padded)).rstrip())


def _width(text: str) -> int:
    """The cells of a terminal that `text` fills. A Chinese character takes two, an accent none."""
    visible = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in visible)


def say_json(result: Mapping[str, Any]) -> None:
    """Print one object of valid JSON, in which NaN and infinity are null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def exit_status(run: "Run", tol: float | None = None) -> int:
    """0 if the run converged, or made the fixed number of steps that `tol=0` asks for; otherwise 1."""
    return 0 if run.success or (tol == 0 and run.verdict not in ("diverged", "stopped")) else 1
