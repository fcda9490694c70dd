"""The landscape from above, with the paths on it; for one variable, its curve."""

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from thalweg.views.canvas import GREY, axes, finish
from thalweg.views.grid import LossGrid, MapOptions, checked_options, measure_grid, rank
from thalweg.views.paths import draw_paths
from thalweg.views.runs import Runs

FARTHEST_DRAWN = 100  # times a curve's height; Matplotlib misdraws lines to points much farther off
# Pale throughout, so that every path's colour stands out on it. The low ground is the darkest.
LOSS_COLOURS = LinearSegmentedColormap.from_list("losses", ["#8db4d0", "#c3dadf", "#e8ecdc", "#fcf7ea"])


def contour(runs: Runs, *, ax: Axes | None = None, **options: Unpack[MapOptions]) -> Axes:
    """Draw the contour map with each path and the best point of a grid, and return the axes.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        ax: The axes to draw on. The default is a new figure.
        options: Any of the following, which `surface` and `animate` share.
        pair: The two parameters to draw, by name or position. Above two, the default is the plane that holds
            most of the path.
        xlim, ylim: The ranges.
        levels: The number of contours, or their losses.
        marks: Points to mark, as in `{"truth": (4.2, -150)}`.
        resolution: The grid's points along each side. The default depends on what a point costs.
    """
    grid = measure_grid(runs, **checked_options(options))
    return draw_contour(grid, axes(ax))


def draw_contour(grid: LossGrid, ax: Axes) -> Axes:
    if grid.losses.ndim == 1:
        return _draw_curve(grid, ax)
    x, y = np.moveaxis(grid.places, -1, 0)
    levels = grid.levels
    # Contours of the levels' ranks, because interpolating the losses themselves fails on a steep wall.
    ranks = rank(grid.losses, levels)
    bands = ax.contourf(x, y, ranks, np.arange(len(levels)), cmap=LOSS_COLOURS, extend="both")
    ax.contour(x, y, ranks, np.arange(len(levels)) + 1e-9, colors=GREY, linewidths=0.4, alpha=0.7)
    if np.isnan(ranks).any():
        hatching: dict[str, Any] = {"fill": False, "hatch": "///", "color": "#c9ced4", "linewidth": 0}
        corner, size = tuple(grid.box[0]), grid.box[1] - grid.box[0]
        ax.add_patch(Rectangle(corner, *size, zorder=0, label="undefined or out of bounds", **hatching))
    ticks, labels = grid.level_ticks(8)
    bar = ax.figure.colorbar(bands, ax=ax, aspect=30, pad=0.02, extendfrac=0)
    bar.ax.set_xlabel("loss", loc="left", labelpad=10, fontsize="small")
    bar.set_ticks(ticks, labels=labels, fontsize="small")
    draw_paths(grid, ax, lambda places, losses: tuple(places.T))
    ax.set(xlim=grid.box[:, 0], ylim=grid.box[:, 1])
    ax.locator_params(nbins=4 if grid.plane.mixed else 6)  # a projection's numerals are long
    return finish(ax, grid.plane.labels[0], grid.plane.labels[1], grid.notes)


def _draw_curve(grid: LossGrid, ax: Axes) -> Axes:
    ax.plot(grid.places[:, 0], grid.losses, color=GREY, linewidth=1.8)
    ax.set(xlim=grid.box[:, 0], ylim=ax.get_ylim())
    low, high = ax.get_ylim()
    reach = FARTHEST_DRAWN * (high - low)
    draw_paths(grid, ax, lambda places, losses: (places[:, 0], losses.clip(low - reach, high + reach)))
    return finish(ax, grid.plane.labels[0], "loss", grid.notes)
