"""The paths advancing over the map, as a GIF."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from thalweg.errors import is_count, is_number, require
from thalweg.views.canvas import offscreen, pixels, trails
from thalweg.views.contours import draw_contour
from thalweg.views.curves import loss
from thalweg.views.grid import MapOptions, checked_options, measure_grid
from thalweg.views.runs import Runs

LAST_FRAME_MS = 1500  # long enough to see the result before the loop starts again
MOST_FRAMES = 1000  # all are in memory at once
MOST_FPS = 50  # browsers slow down a GIF that asks for more


def animate(
    runs: Runs,
    path: str | PathLike[str],
    *,
    frames: int = 80,
    fps: float = 12,
    ax: Axes | None = None,
    **options: Unpack[MapOptions],
) -> Axes:
    """Save a GIF of the paths advancing over the map, with the loss curve beside it.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        path: The GIF file to write.
        frames, fps: The most frames in all, and the frames in a second.
        ax: The axes to draw the map on. Every thalweg plot in their figure is then animated.
        options: `pair`, `xlim`, `ylim`, `levels`, `marks` and `resolution`, as in `contour`.
    """
    require(Path(path).suffix.lower() == ".gif", "path", "a name that ends in .gif", str(path))
    require(
        is_count(frames, 2) and frames <= MOST_FRAMES,
        "frames",
        f"a whole number from 2 to {MOST_FRAMES}",
        frames,
    )
    require(is_number(fps) and 0.1 <= fps <= MOST_FPS, "fps", f"from 0.1 to {MOST_FPS}", fps)
    grid = measure_grid(runs, **checked_options(options))
    if ax is None:
        ax, beside = offscreen(dpi=90, panels=2).subplots(1, 2)
        loss(grid.runs, ax=beside)
    draw_contour(grid, ax)
    first, *later = _frames(ax, frames)
    durations = [1000 / fps] * len(later) + [LAST_FRAME_MS]
    first.save(path, save_all=True, append_images=later, duration=durations, loop=0)
    return ax


def stops(steps: Iterable[np.ndarray], most: int) -> np.ndarray:
    """The steps to pause at: each one at first, then ever fewer, as a descent slows down."""
    every = np.unique(np.concatenate(list(steps)))
    if len(every) <= most:
        return every
    paced = np.arange(most) + np.geomspace(1, every[-1] - most + 2, most).round() - 1
    return np.unique(every[np.searchsorted(every, paced)])


def _frames(ax: Axes, frames: int) -> list[Image.Image]:
    """The figure is drawn once without its trails; each frame adds them up to its step."""
    figure: Any = ax.get_figure(root=True)
    own, canvas = figure.canvas, FigureCanvasAgg(figure)
    canvas.draw()
    palette = pixels(figure).quantize(255)
    moving = [(line, steps, line.get_xydata()) for line, steps in trails(figure) if line.axes.name != "3d"]
    counter = ax.text(0.02, 0.98, "", va="top", transform=ax.transAxes, fontsize="small")
    heads = [line.axes.plot([], [], "o", color=line.get_color(), mec="white")[0] for line, *_ in moving]
    for line, *_ in moving:
        line.set_data([], [])
    canvas.draw()
    backdrop = canvas.copy_from_bbox(figure.bbox)
    images = []
    for stop in stops((steps for _, steps, _ in moving), frames):
        canvas.restore_region(backdrop)
        for (line, steps, points), head in zip(moving, heads, strict=True):
            line.set_data(points[steps <= stop].T)
            head.set_data(points[steps <= stop][-1:].T)
            figure.draw_artist(line)
            figure.draw_artist(head)
        counter.set_text(f"step {stop:,}")
        figure.draw_artist(counter)
        images.append(pixels(figure).quantize(palette=palette, dither=Image.Dither.NONE))
    for artist in (counter, *heads):
        artist.remove()
    figure.set_canvas(own)
    return images
