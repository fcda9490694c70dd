"""What a page is made of, as plain data: sections, which hold text, pictures and tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from thalweg.core.run import Run

Table = Sequence[Sequence[object]]  # rows under a header


class Picture(NamedTuple):
    """A picture for a page. `draw` is called with the keyword `ax`."""

    title: str
    draw: Callable[..., object]
    projection: str | None = None
    size: tuple[float, float] | None = None
    """In inches, where the usual size doesn't suit."""


class Section(NamedTuple):
    """A part of a page. Whichever of these it has are shown, in this order."""

    title: str = ""
    paragraphs: Sequence[str] = ()
    pictures: Sequence[Picture] = ()
    table: Table = ()
    verdicts: Mapping[str, Run] | None = None
    code: Sequence[str] = ()
    notes: Sequence[str] = ()
    beside: Mapping[str, Table] = {}
    """Tables, by title, that stand beside the pictures."""
    small: bool = False
    """Whether the pictures are many and small."""
    thirds: bool = False
    """Whether the pictures stand three abreast on a wide screen."""
    points: Sequence[str] = ()
    """A list, which follows the paragraphs."""
