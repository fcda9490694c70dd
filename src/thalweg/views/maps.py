"""The landscape with the paths on it: a contour map, a surface, or the curve of one variable."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from thalweg.views.canvas import GREY, INK, axes, colour_of, finish, trail
from thalweg.views.runs import MOST_DRAWN, Runs, thinned
from thalweg.views.survey import Survey, survey
from thalweg.views.text import distinct, numeral

# Pale throughout, so that every path's colour stands out on it. The low ground is the darkest.
GROUND = LinearSegmentedColormap.from_list("ground", ["#8db4d0", "#c3dadf", "#e8ecdc", "#fcf7ea"])
MOST_TILES = 54  # along each side of a surface
BOX, ELEVATION, AZIMUTHS = (4, 4, 2.6), 38, (-60, -120, -30, -150, 60, 120, 30, 150)
Lift = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]


def contour(runs: Runs, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the contour map with each path, its start and end, and the best point of a grid over the map.

    The options, which `surface` and `animate` share:

    - `pair`: two parameters, by name or position. Above two, the default is the path's best plane.
    - `xlim`, `ylim`: the ranges. `levels`: how many, or their losses.
    - `marks`: points to mark, as `{"truth": (4.2, -150)}`.
    - `resolution`: the grid's points along each side. The default depends on what a point costs.
    """
    ground = survey(runs, **options)
    return draw_contour(ground, axes(ax))


def surface(runs: Runs, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the surface with each path on it; for one variable, the curve. See `contour` for the options."""
    ground = survey(runs, **options)
    if ground.losses.ndim == 1:
        return draw_contour(ground, axes(ax))
    return draw_surface(ground, axes(ax, "3d"))


def draw_contour(ground: Survey, ax: Axes) -> Axes:
    if ground.losses.ndim == 1:
        return _draw_curve(ground, ax)
    x, y = np.moveaxis(ground.grid, -1, 0)
    levels = ground.levels
    # Contours of the levels' ranks, because interpolating the losses themselves fails on a steep wall.
    ranks = _rank(ground.losses, levels)
    bands = ax.contourf(x, y, ranks, np.arange(len(levels)), cmap=GROUND, extend="both")
    ax.contour(x, y, ranks, np.arange(len(levels)) + 1e-9, colors=GREY, linewidths=0.4, alpha=0.7)
    if np.isnan(ranks).any():
        hatching: dict[str, Any] = {"fill": False, "hatch": "///", "color": "#c9ced4", "linewidth": 0}
        corner, size = tuple(ground.box[0]), ground.box[1] - ground.box[0]
        ax.add_patch(Rectangle(corner, *size, zorder=0, label="undefined or out of bounds", **hatching))
    ticks = np.arange(0, len(levels), 1 + len(levels) // 8)
    bar = ax.figure.colorbar(bands, ax=ax, aspect=30, pad=0.02, extendfrac=0)
    bar.ax.set_xlabel("loss", loc="left", labelpad=10, fontsize="small")
    bar.set_ticks(ticks.tolist(), labels=distinct(levels[ticks]), fontsize="small")
    _draw_paths(ground, ax, lambda places, losses: tuple(places.T))
    ax.set(xlim=ground.box[:, 0], ylim=ground.box[:, 1])
    ax.locator_params(nbins=6)
    return finish(ax, ground.plane.labels[0], ground.plane.labels[1], ground.notes)


def _rank(losses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each loss on a scale where level k is at k."""
    below, above = 2 * levels[0] - levels[1], 2 * levels[-1] - levels[-2]
    return np.interp(losses, [below, *levels, above], np.arange(-1, len(levels) + 1))


def _draw_curve(ground: Survey, ax: Axes) -> Axes:
    ax.plot(ground.grid[:, 0], ground.losses, color=GREY, linewidth=1.8)
    ax.set(xlim=ground.box[:, 0], ylim=ax.get_ylim())
    low, high = ax.get_ylim()
    reach = 100 * (high - low)
    _draw_paths(ground, ax, lambda places, losses: (places[:, 0], losses.clip(low - reach, high + reach)))
    return finish(ax, ground.plane.labels[0], "loss", ground.notes)


def draw_surface(ground: Survey, ax: Any) -> Axes:
    levels, low, high = ground.levels, np.nanmin(ground.losses), np.nanmax(ground.losses)
    steep = high - low > 12 * (np.nanmedian(ground.losses) - low) > 0

    def height(losses: np.ndarray) -> np.ndarray:
        return _rank(losses, levels) if steep else losses

    def lift(places: np.ndarray, losses: np.ndarray) -> tuple[np.ndarray, ...]:
        return *places.T, np.where(ground.holds(places), height(losses), np.nan)

    ax.computed_zorder = False  # the paths stay in front of the surface
    tiles = _tiles(np.dstack([ground.grid, height(ground.losses)]))
    shades = GROUND(np.interp(tiles[..., 2].mean(axis=1), height(levels), np.linspace(0, 1, len(levels))))
    ax.add_collection3d(
        Poly3DCollection(tiles, facecolors=shades, edgecolors=shades * [0.8, 0.8, 0.8, 1], linewidths=0.3),
        autolim=False,
    )
    heights = ax.zaxis.get_major_locator().nonsingular(*height(np.array([low, high])))
    ax.set(xlim=ground.box[:, 0], ylim=ground.box[:, 1], zlim=heights)
    _draw_paths(ground, ax, lift)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_in_full(np.ptp(axis.get_view_interval())))
        axis.set_pane_color(GREY + "12")
    ax.grid(False)
    ax.set_box_aspect(BOX, zoom=0.98)
    if steep:
        ticks = np.arange(0, len(levels), 1 + len(levels) // 5)
        ax.set_zticks(ticks, distinct(levels[ticks]))
    widest = max(len(label.get_text()) for label in ax.get_zticklabels())
    ax.set_zlabel("loss, on a log scale" if steep else "loss", labelpad=2.2 * widest, rotation=90)
    ax.zaxis.set_tick_params(pad=1.2 * widest)
    ax.xaxis.labelpad = ax.yaxis.labelpad = 8
    ax.zaxis.set_rotate_label(False)
    ax.view_init(ELEVATION, _azimuth(height(ground.losses)))
    return finish(ax, ground.plane.labels[0], ground.plane.labels[1], ground.notes)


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
    heights = heights[:: 1 + len(heights) // 30, :: 1 + len(heights) // 30]
    low = np.argwhere(heights <= np.nanquantile(heights, 0.25))
    far = np.arange(1, len(heights))
    rise = np.tan(np.radians(ELEVATION)) * BOX[0] / BOX[2] * (np.nanmax(heights) - np.nanmin(heights))
    sight = heights[*low.T, None] + rise * far / len(heights) / 2  # a grazing view is no better than none

    def hidden(azimuth: float) -> int:
        towards = np.cos(np.radians([azimuth, azimuth - 90]))
        cells = np.rint(low[:, None] + np.outer(far, towards)).astype(int)
        ground = np.pad(heights, (0, 1), constant_values=np.nan)[*cells.clip(-1, len(heights)).T].T
        return int((ground > sight).any(axis=1).sum())

    return min(AZIMUTHS, key=hidden)


def _draw_paths(ground: Survey, ax: Axes, lift: Lift) -> None:
    """Each path with its ends, and the marks. `lift` turns places and their losses into coordinates."""
    heights = ax.name == "3d" or ground.losses.ndim == 1
    # A projected point lies off the path, and a sample's loss is not the run's: both need measuring.
    measured = heights and any(ground.notes)
    starts, ended = [], False
    for label, run in ground.runs.items():
        steps, losses, x = thinned(run.history, 100 if measured else MOST_DRAWN)
        places = ground.within_reach(x)
        losses = ground.plane.losses(places) if measured else losses.copy()
        _point(ax, lift(places[-1:], losses[-1:]), None, "s", colour_of(ax, run), 7)
        # A path that has left for good is drawn no further: its swings would paint over the map.
        last = np.flatnonzero(ground.holds(places)).max(initial=-1)
        if heights and 0 <= last < len(places) - 1:
            if ax.name == "3d":  # these axes cut no line at their edge
                places[last + 1] = ground.exit(places[last], places[last + 1])
            losses[last + 1] = ground.plane.losses(places[None, last + 1])[0]
        path = np.array(lift(places, losses))[:, : max(last, 0) + 2]
        line = trail(ax, run, label, steps[: path.shape[1]], *path)
        drawn = places[: last + 2].clip(*ground.box) / np.ptp(ground.box, axis=0)
        crossings = np.nansum(
            np.abs(np.diff(drawn, axis=0))
        )  # a tangle is drawn fine, to show what is under it
        line.set_linewidth(np.interp(crossings, [6, 18], [line.get_linewidth(), 0.7]))
        starts.append(path[:, 0])
        ended |= last == len(places) - 1
    _point(ax, np.transpose(starts), "start", "o", "white", 6.5)
    if ended:
        _point(
            ax, np.empty((len(starts[0]), 0)), "end", "s", colour_of(ax, run) if len(starts) == 1 else GREY, 7
        )
    place, lowest = ground.lowest()
    _point(ax, lift(place[None], np.array([lowest])), f"grid's best: {numeral(lowest, 5)}", "+", INK, 14)
    ax.lines[-1].set(clip_on=False, in_layout=False)  # it may lie on the edge
    for index, (label, place) in enumerate(ground.marks.items()):
        where = lift(place[None], ground.plane.losses(place[None]))
        _point(ax, where, label, "*D^vP"[index % 5], "#f0e442", 8 if index % 5 else 13)


def _point(ax: Axes, where: Any, label: str | None, marker: str, fill: str, size: float) -> None:
    ax.plot(*where, marker, label=label, mfc=fill, mec=INK, ms=size, mew=0.9, zorder=5 if size < 10 else 4.5)
