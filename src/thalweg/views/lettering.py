"""Users' text in a plot: never read as mathematics, and set in a font that has its characters."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.text import Text

from thalweg.core.text import printable

LONGEST_LABEL, LONGEST_TICK = 48, 32  # characters: a longer name would squeeze the plot
FONT_NOTE = (
    "No font that Matplotlib knows has some of the characters in these names, so plots show their codes. "
    "Install one that does, such as Noto Sans CJK for Chinese, Japanese and Korean (fonts-noto-cjk on "
    "Debian), then delete Matplotlib's font list: the fontlist file in matplotlib.get_cachedir()"
)


def letter(texts: Iterable[Text]) -> None:
    """Make each of `texts` show exactly the characters that it holds."""
    for text in texts:
        words = "\n".join(printable(line) for line in text.get_text().split("\n"))
        fallbacks = {_family_with(each) for each in words if not each.isascii()}
        families = [*matplotlib.rcParams["font.family"], *sorted(filter(None, fallbacks))]
        text.set(text=words, parse_math=False, usetex=False, fontfamily=families)


def caption(name: object, longest: int = LONGEST_LABEL) -> str:
    """A name, cut to fit a plot, with the codes of any characters that no font has."""
    words = printable(name)
    if lacks_font(words):
        _say_what_to_install()
        words = "".join(ascii(each)[1:-1] if lacks_font(each) else each for each in words)
    return words if len(words) <= longest else f"{words[: longest // 2]}…{words[1 - longest // 2 :]}"


def name_ticks(axis: Any, names: Sequence[Any], **style: Any) -> None:
    """Label the positions 0, 1, 2 and so on with these names."""
    axis.set_ticks(range(len(names)), [caption(name, LONGEST_TICK) for name in names], **style)
    letter(axis.get_ticklabels())


def lacks_font(words: str) -> bool:
    return any(_family_with(each) is None for each in printable(words) if not each.isascii())


@cache
def _say_what_to_install() -> None:
    warnings.warn(FONT_NOTE, stacklevel=2)


@cache
def _family_with(character: str) -> str | None:
    """An installed family that has `character`: Matplotlib's own where it can, else a sans-serif one."""
    families = {
        font.name
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight in (400, "normal") and "Last Resort" not in font.name
    }
    for family in sorted(families, key=lambda name: (name != "DejaVu Sans", "Sans" not in name, name)):
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        if font_manager.get_font(path).get_char_index(ord(character)):
            return family
    return None
