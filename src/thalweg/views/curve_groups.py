"""Many groups' fitted curves as small multiples, in a figure and on a page."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from matplotlib.axes import Axes

from thalweg.nonlinear.least_squares.curve_fits import INVALID, CurveFits
from thalweg.nonlinear.least_squares.group_statistics import label_of, summary_tables
from thalweg.views.canvas import INK
from thalweg.views.curve_plot import is_curve, thumbnail
from thalweg.views.lettering import caption, letter
from thalweg.views.sections import Picture, Section

MOST_PANELS, MOST_FAILED_PANELS = 16, 8  # each takes about a tenth of a second to draw
MOST_LISTED = 500  # groups in a page's table
COLUMNS = 4
TITLE_LENGTH = 28  # characters that fit over a panel
PANEL_SIZE = (2.4, 2.0)  # inches: two fit across a phone, with type of about 10 pixels
FAILED_COLOUR = "#8f1d14"


def groups_figure(fits: CurveFits) -> Axes:
    """A new figure with a panel for each of the first groups, the failures first. Returns the first panel."""
    from matplotlib import pyplot

    failed, others = _chosen(fits)
    keys = [*failed, *others][:MOST_PANELS]
    columns = min(COLUMNS, max(len(keys), 2))
    rows = max(math.ceil(len(keys) / columns), 1)
    figure = pyplot.figure(
        figsize=(PANEL_SIZE[0] * columns, PANEL_SIZE[1] * rows + 0.4), layout="constrained"
    )
    for place, key in enumerate(keys, 1):
        ax, run = figure.add_subplot(rows, columns, place), fits[key]
        thumbnail(run, ax=ax)
        ax.set_title(
            caption(_title(fits, key), TITLE_LENGTH),
            fontsize="medium",
            color=INK if run.success else FAILED_COLOUR,
        )
        letter([ax.title])
    shown = f". {len(keys)} are shown" if len(keys) < len(fits) else ""
    letter([figure.suptitle(textwrap.fill(fits.message + shown, TITLE_LENGTH * columns), fontsize="medium")])
    return figure.gca() if not keys else figure.axes[0]


def groups_sections(fits: CurveFits, derive: Sequence[str] = ()) -> list[Section]:
    """The small multiples, then the failures with their causes, then the table of fits."""
    failed, others = _chosen(fits)
    tables, converged = summary_tables(fits, derive, MOST_LISTED), len(fits) - len(fits.failures)
    shown = len(others)
    notes = [f"These are the first {shown} of {converged:,} that converged."] * (shown < converged)
    shared = [f"Shared by all groups: {name} = {value}" for name, value in tables.pop("Shared", [[]])[1:]]
    lead = Section("", [fits.message, *shared], _pictures(fits, others), notes=notes, small=True)
    every, *remarks = (Section(title, table=rows) for title, rows in tables.items())
    if fits.failures:
        remarks[0] = remarks[0]._replace(pictures=_pictures(fits, failed), small=True)
    return [lead, *remarks, every]


def _chosen(fits: CurveFits) -> tuple[list[Any], list[Any]]:
    """The keys of the first groups that can be drawn: those that failed, and those that didn't."""
    verdicts = fits.table["verdict"].to_list()
    failed = (
        key for key, verdict in zip(fits, verdicts, strict=True) if verdict not in ("converged", INVALID)
    )
    others = (key for key, verdict in zip(fits, verdicts, strict=True) if verdict == "converged")
    return _drawable(fits, failed, MOST_FAILED_PANELS), _drawable(fits, others, MOST_PANELS)


def _drawable(fits: CurveFits, keys: Iterable[Any], most: int) -> list[Any]:
    return [key for key in islice(keys, most) if is_curve(fits[key])]


def _pictures(fits: CurveFits, keys: list[Any]) -> list[Picture]:
    return [Picture(_title(fits, key), partial(thumbnail, fits[key]), size=PANEL_SIZE) for key in keys]


def _title(fits: CurveFits, key: Any) -> str:
    run = fits[key]
    return label_of(key) if run.success else f"{label_of(key)}: {run.verdict}"
