"""Pictures for a web page: a still image, with what moves as lines that a script can advance."""

import base64
import io
from collections.abc import Iterable
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib.colors import to_hex
from matplotlib.path import Path

from thalweg.core.run import Run
from thalweg.core.text import printable
from thalweg.views.canvas import FittedLine, colour_of, fitted_lines, offscreen, pixels, run_of, trails
from thalweg.views.runs import thinned
from thalweg.views.sections import Picture

DPI = 200
# A small figure with large type: shrunk to a phone's 390 pixels, its smallest text is still 11 pixels high.
PAGE_SIZE = (4.4, 3.4)  # without the legend
PAGE_STYLE: list[Any] = ["default", {"font.size": 11}]  # "default" sets the user's own settings aside
ROW_HEIGHT = 0.24  # inches for each name of a bar chart, with its share of the margins
LEGEND_MARGIN = 8  # in points
FARTHEST_PIXEL = 1e6  # browsers misdraw lines to points much farther off


def render(template: str, **values: Any) -> str:
    """Fill a template. Every value is escaped, so that users' text stays text."""
    environment = Environment(
        loader=PackageLoader("thalweg.views"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)


def rasterise(picture: Picture, runs: Iterable[Run], stops: np.ndarray | None = None) -> dict[str, Any]:
    """The picture as a PNG. Given a slider's `stops`, what moves is left out and listed in pixels."""
    with matplotlib.style.context(PAGE_STYLE):
        figure = offscreen(DPI, size=picture.size or PAGE_SIZE)
        ax = figure.add_subplot(projection=picture.projection)
        for run in runs:  # a run has one colour all over the page
            colour_of(ax, run)
        picture.draw(ax=ax)
        if ax.containers:  # bars
            figure.set_figheight(max(PAGE_SIZE[1], ROW_HEIGHT * len(ax.get_yticks())))
        if (legend := ax.get_legend()) and picture.size is None:
            _add_strip_for(legend, figure)
        paths, fits = ([], []) if stops is None else (trails(figure), fitted_lines(figure))
        lifted = [line for line, _ in paths] + [fit.line for fit in fits]
        for line in lifted:
            line.set_alpha(0)  # it must still be drawn, because that is when a 3-D line is projected
        figure.canvas.draw()
    png = io.BytesIO()
    pixels(figure).save(png, "png", compress_level=3)
    width, height = figure.canvas.get_width_height()
    left, bottom, across, up = ax.bbox.bounds
    return {
        "title": picture.title,
        "png": base64.b64encode(png.getvalue()).decode(),
        "width": width,
        "height": height,
        "frame": [round(each, 1) for each in (left, height - bottom - up, across, up)],
        "trails": [_trail(line, steps) for line, steps in paths],
        "fits": [_fit(fit, stops) for fit in fits if stops is not None],
        "runs": {run_of(line) for line, _ in paths} | {fit.run for fit in fits},
    }


def _add_strip_for(legend: Any, figure: Any) -> None:
    """Give the legend a strip of its own below the plot, so that a long one doesn't squeeze the plot."""
    strip = round(legend.get_window_extent().height + _pixels_in(LEGEND_MARGIN)) / DPI
    figure.set_figheight(figure.get_figheight() + strip)
    share = strip / figure.get_figheight()
    figure.get_layout_engine().set(rect=(0, share, 1, 1 - share))
    legend.set(in_layout=False, loc="center")
    legend.set_bbox_to_anchor((0.5, share / 2), figure.transFigure)


def _trail(line: Any, steps: np.ndarray) -> dict[str, Any]:
    """A line with a point for each of `steps`. A point that can't be drawn is empty."""
    points = _in_pixels(line, line.get_xydata()).tolist()
    return _pen(line) | {
        "joined": line.get_linestyle() != "None",
        "dots": _pixels_in(line.get_markersize()) if line.get_marker() == "o" else 0,
        "head": run_of(line) is not None,
        "steps": steps.tolist(),
        "points": ["" if np.isnan(x + y) else f"{x:.1f} {y:.1f}" for x, y in points],
    }


def _fit(fit: FittedLine, stops: np.ndarray) -> dict[str, Any]:
    """A fitted line's shape at each of the stops that its run lasts for, as SVG paths."""
    history = thinned(fit.run.history)
    lasting = stops[: np.searchsorted(stops, history.step[-1]) + 1]
    shapes = []
    for x in history.x[np.searchsorted(history.step, lasting, side="right") - 1]:
        points = _in_pixels(fit.line, np.column_stack([fit.line.get_xdata(), fit.heights(x)]))
        corners = Path(points).iter_segments(remove_nans=True, simplify=True)  # a straight line needs two
        moves = (f"{'M' if code == Path.MOVETO else 'L'}{at[0]:.1f} {at[1]:.1f}" for at, code in corners)
        shapes.append("".join(moves))
    return _pen(fit.line) | {"shapes": shapes}


def _pen(line: Any) -> dict[str, Any]:
    dashes = {"--": "12 8", ":": "1 9", "-.": "14 8 1 8"}.get(line.get_linestyle(), "none")
    return {"colour": to_hex(line.get_color()), "width": _pixels_in(line.get_linewidth()), "dashes": dashes}


def _pixels_in(points: float) -> float:
    return round(points * DPI / 72, 1)


def _in_pixels(line: Any, places: np.ndarray) -> np.ndarray:
    """Places on the line's axes, in pixels from the image's top left corner."""
    height = line.figure.canvas.get_width_height()[1]
    flipped = line.get_transform().transform(places) * [1, -1] + [0, height]
    return flipped.clip(-FARTHEST_PIXEL, FARTHEST_PIXEL)
