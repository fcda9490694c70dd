"""The coefficients, as bars."""

import numpy as np
from matplotlib.axes import Axes

from thalweg.core.text import numeral
from thalweg.errors import InputError, is_count, require
from thalweg.glm.parameters import ParameterNames
from thalweg.views.canvas import GREY, axes, colour_of, finish
from thalweg.views.lettering import name_ticks
from thalweg.views.runs import Runs, best, by_effect, labelled, linear_landscape_of, names_of, spreads_of

BAR_SHARE = 0.8  # of a row's height; the rest parts it from the next row


def coefficients(runs: Runs, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the coefficients of greatest effect, without the intercept, and return the axes.

    A bar is the coefficient times its column's standard deviation, so that bars compare whatever the columns'
    units. The number beside it is the coefficient itself.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        most: How many coefficients to draw.
        ax: The axes to draw on. The default is a new figure.
    """
    require(is_count(most), "most", "a whole number from 1", most)
    shown = labelled(runs)
    run = best(shown)
    if any(len(other.x) != len(run.x) for other in shown.values()):
        raise InputError("these runs have different numbers of parameters, so they can't share a chart")
    order, names = by_effect(run), run.names
    if isinstance(names, ParameterNames):
        order = order[order < names.width * names.outputs]  # the intercepts come last in `x`
    kept = order[:most]
    spreads = spreads_of(run)[kept]
    ax = axes(ax)
    thickness = BAR_SHARE / len(shown)
    for index, (label, other) in enumerate(shown.items()):
        rows = np.arange(len(kept)) - BAR_SHARE / 2 + (index + 0.5) * thickness
        bars = ax.barh(rows, other.x[kept] * spreads, thickness, color=colour_of(ax, other))
        if len(shown) > 1:
            bars.set_label(label)
        else:
            ax.bar_label(bars, [numeral(value, 4) for value in run.x[kept]], padding=3, fontsize="small")
    name_ticks(ax.yaxis, names_of(run, kept))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.25, y=0.02)
    ax.locator_params(axis="x", nbins=4)
    ax.invert_yaxis()
    notes = [f"The top {most} of {len(run.x):,} parameters."] if len(kept) < len(order) else []
    if linear_landscape_of(run) is None:
        return finish(ax, "value", "", notes)
    if len(shown) == 1:
        notes.append("Labels give the coefficients.")
    return finish(ax, "coefficient × column's SD", "", notes)
