"""The runs' paths on a map, with their ends, the grid's best point and the marks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from thalweg.core.text import numeral
from thalweg.views.canvas import GREY, INK, colour_of, trail
from thalweg.views.grid import LossGrid
from thalweg.views.runs import MOST_DRAWN, linear_landscape_of, thinned

MOST_MEASURED = 100  # records of a path whose losses must be computed again
MARKERS, MARK_COLOUR = "*D^vP", "#f0e442"  # of the user's marks

Lift = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def draw_paths(grid: LossGrid, ax: Axes, lift: Lift) -> None:
    """Each path with its ends, and the marks. `lift` turns places and their losses into coordinates."""
    has_heights = ax.name == "3d" or grid.losses.ndim == 1
    # A projected point lies off the path, and a sample's loss is not the run's: both need measuring.
    measured = has_heights and any(grid.notes)
    starts, ended = [], False
    for label, run in grid.runs.items():
        steps, losses, x = thinned(run.history, MOST_MEASURED if measured else MOST_DRAWN)
        places = grid.drawable_places(x)
        losses = grid.plane.losses(places) if measured else losses.copy()
        _point(ax, lift(places[-1:], losses[-1:]), None, "s", colour_of(ax, run), 7)
        # A path that has left for good is drawn no further: its swings would paint over the map.
        last = np.flatnonzero(grid.contains(places)).max(initial=-1)
        if has_heights and 0 <= last < len(places) - 1:
            if ax.name == "3d":  # these axes cut no line at their edge
                places[last + 1] = grid.edge_crossing(places[last], places[last + 1])
            losses[last + 1] = grid.plane.losses(places[None, last + 1])[0]
        path = np.array(lift(places, losses))[:, : max(last, 0) + 2]
        moves = np.diff(places[: last + 2].clip(*grid.box), axis=0) / np.ptp(grid.box, axis=0)
        trail(ax, run, label, steps[: path.shape[1]], path, np.nansum(np.abs(moves)))
        starts.append(path[:, 0])
        ended |= last == len(places) - 1
    _point(ax, np.transpose(starts), "start", "o", "white", 6.5)
    if ended:
        nowhere = np.empty((len(starts[0]), 0))  # it is only for the legend
        _point(ax, nowhere, "end", "s", colour_of(ax, run) if len(starts) == 1 else GREY, 7)
    place, lowest = grid.lowest()
    # On the map's edge, the lowest point says only that the ground goes on falling beyond it.
    # On a sample or a projection of a model, it checks nothing, and would seem to be a better result.
    checks = linear_landscape_of(grid.plane.run) is None or not any(grid.notes)
    if ((grid.box[0] < place) & (place < grid.box[1])).all() and checks:
        _point(ax, lift(place[None], np.array([lowest])), f"grid's best: {numeral(lowest, 5)}", "+", INK, 14)
    for index, (label, place) in enumerate(grid.marks.items()):
        where = lift(place[None], grid.plane.losses(place[None]))
        marker = MARKERS[index % len(MARKERS)]
        _point(ax, where, label, marker, MARK_COLOUR, 13 if marker == "*" else 8)  # a star looks small


def _point(ax: Axes, where: Any, label: str | None, marker: str, fill: str, size: float) -> None:
    ax.plot(*where, marker, label=label, mfc=fill, mec=INK, ms=size, mew=0.9, zorder=5 if size < 10 else 4.5)
