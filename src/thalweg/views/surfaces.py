"""The landscape in three dimensions, with the paths on it."""

from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from thalweg.core.text import numeral
from thalweg.views.canvas import GREY, axes, finish
from thalweg.views.contours import LOSS_COLOURS, draw_contour
from thalweg.views.grid import LossGrid, MapOptions, checked_options, measure_grid
from thalweg.views.paths import draw_paths
from thalweg.views.runs import Runs

MOST_TILES = 54  # along each side of a surface
BOX = (4, 4, 2.6)  # the proportions of the axes
ELEVATION = 38  # degrees: high enough to look into a valley
AZIMUTHS = (-60, -120, -30, -150, 60, 120, 30, 150)  # degrees, in order of preference
SIGHT_POINTS = 30  # along each side of the coarse grid on which lines of sight are traced
LOW_GROUND = 0.25  # the quantile of the heights below which the ground should be visible


def surface(runs: Runs, *, ax: Axes | None = None, **options: Unpack[MapOptions]) -> Axes:
    """Draw the 3-D surface with each path on it, or for one variable the curve, and return the axes.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        ax: The axes to draw on, made with `projection="3d"`. The default is a new figure.
        options: `pair`, `xlim`, `ylim`, `levels`, `marks` and `resolution`, as in `contour`.
    """
    grid = measure_grid(runs, **checked_options(options))
    if grid.losses.ndim == 1:
        return draw_contour(grid, axes(ax))
    return draw_surface(grid, axes(ax, "3d"))


def draw_surface(grid: LossGrid, ax: Any) -> Axes:
    levels, low, high = grid.levels, np.nanmin(grid.losses), np.nanmax(grid.losses)
    steep, height = grid.steep, grid.heights

    def lift(places: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, ...]:
        return *places.T, np.where(grid.contains(places), height(losses), np.nan)

    ax.computed_zorder = False  # the paths stay in front of the surface
    tiles = _tiles(np.dstack([grid.places, height(grid.losses)]))
    shades = LOSS_COLOURS(
        np.interp(tiles[..., 2].mean(axis=1), height(levels), np.linspace(0, 1, len(levels)))
    )
    ax.add_collection3d(
        Poly3DCollection(tiles, facecolors=shades, edgecolors=shades * [0.8, 0.8, 0.8, 1], linewidths=0.3),
        autolim=False,
    )
    heights = ax.zaxis.get_major_locator().nonsingular(*height(np.array([low, high])))
    ax.set(xlim=grid.box[:, 0], ylim=grid.box[:, 1], zlim=heights)
    draw_paths(grid, ax, lift)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_in_full(np.ptp(axis.get_view_interval())))
        axis.set_pane_color(GREY + "12")
    ax.grid(False)
    ax.set_box_aspect(BOX, zoom=0.98)
    if steep:
        ax.set_zticks(*grid.level_ticks(5))
    widest = max(len(label.get_text()) for label in ax.get_zticklabels())
    ax.set_zlabel("loss, on a log scale" if steep else "loss", labelpad=2.2 * widest, rotation=90)
    ax.zaxis.set_tick_params(pad=1.2 * widest)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 8
    ax.zaxis.set_rotate_label(False)
    ax.view_init(ELEVATION, _azimuth(height(grid.losses)))
    return finish(ax, grid.plane.labels[0], grid.plane.labels[1], grid.notes)


def _tiles(points: np.ndarray) -> np.ndarray:
    """The four corners of each tile of a mesh over a grid of points, but for tiles with a gap."""
    lines = np.unique([*range(0, len(points), 1 + len(points) // MOST_TILES), len(points) - 1])
    mesh = points[np.ix_(lines, lines)]
    tiles = np.stack([mesh[:-1, :-1], mesh[1:, :-1], mesh[1:, 1:], mesh[:-1, 1:]], axis=2).reshape(-1, 4, 3)
    return tiles[~np.isnan(tiles).any(axis=(1, 2))]


def _in_full(span: float) -> FuncFormatter:
    """Ticks that need no factor at the axis's end, which in 3-D would land on other labels."""
    decimals = 3 - int(np.log10(span))
    return FuncFormatter(lambda value, _: numeral(round(float(value), decimals), 13 if span < 1e7 else 6))


def _azimuth(heights: np.ndarray) -> float:
    """Look in from the side where the walls hide least of the low ground."""
    stride = 1 + len(heights) // SIGHT_POINTS
    heights = heights[::stride, ::stride]
    low = np.argwhere(heights <= np.nanquantile(heights, LOW_GROUND))
    far = np.arange(1, len(heights))
    rise = np.tan(np.radians(ELEVATION)) * BOX[0] / BOX[2] * (np.nanmax(heights) - np.nanmin(heights))
    # Each low point's line of sight, at half its true slope, since a grazing view shows next to nothing.
    sight = heights[*low.T, None] + rise * far / len(heights) / 2

    def hidden(azimuth: float) -> int:
        towards = np.cos(np.radians([azimuth, azimuth - 90]))
        cells = np.rint(low[:, None] + np.outer(far, towards)).astype(int)
        in_the_way = np.pad(heights, (0, 1), constant_values=np.nan)[*cells.clip(-1, len(heights)).T].T
        return int((in_the_way > sight).any(axis=1).sum())

    return min(AZIMUTHS, key=hidden)
