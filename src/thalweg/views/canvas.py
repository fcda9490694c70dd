"""What all plots share: their axes, colours and labels, and the trails that advance with the steps."""

import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import offset_copy
from PIL import Image

from thalweg.core.run import Run
from thalweg.errors import InputError
from thalweg.views.lettering import caption, letter

# Okabe and Ito's colours, which the colour-blind can tell apart, with darker ones for their palest.
COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#5d3a9b", "#56b4e9", "#7f7f00")
INK, GREY = "#1c2430", "#6b7480"
SIZE = (5.6, 4.6)  # inches
MOST_DOTS = 100  # steps of a trail that each get a dot; more would merge into a thick line
MOST_POINTS = 5000  # of a scatter; more only take longer to draw
LONGEST_NOTES, LONGEST_LEGEND = 400, 40  # characters
LEGEND_KEY = 6  # characters that a legend's sample line and its gaps take up
TITLE_DENSITY, LEGEND_DENSITY = 1.5, 1.6  # the characters that fit in each em of a figure's width

Heights = Callable[[np.ndarray], np.ndarray]  # from a run's parameters to the y values of a line

_steps: WeakKeyDictionary[Line2D, np.ndarray] = WeakKeyDictionary()
_owners: WeakKeyDictionary[Line2D, Run] = WeakKeyDictionary()
_heights: WeakKeyDictionary[Line2D, Heights] = WeakKeyDictionary()
_runs: WeakKeyDictionary[Axes, list[Run]] = WeakKeyDictionary()


class FittedLine(NamedTuple):
    """A line whose shape follows a run's parameters."""

    line: Line2D
    run: Run
    heights: Heights


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def colour_of(ax: Axes, run: Run) -> str:
    """A run that is new to these axes takes the next colour, so that plots can be laid over each other."""
    met = _runs.setdefault(ax, [])
    if run not in met:
        met.append(run)
    return colour(met.index(run))


def axes(ax: Axes | None, projection: str | None = None) -> Any:
    """The caller's axes, or new ones in a figure that pyplot can show."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=SIZE, layout="constrained").add_subplot(projection=projection)
    if (ax.name == "3d") != (projection == "3d"):
        raise InputError(f"this picture needs axes made with projection={projection!r}")
    return ax


def offscreen(dpi: int, panels: int = 1, size: tuple[float, float] = SIZE) -> Figure:
    """A figure that needs no display, and that pyplot never hears of."""
    figure = Figure(figsize=(size[0] * panels, size[1]), dpi=dpi, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def pixels(figure: Any) -> Image.Image:
    """What is on the figure's canvas now."""
    return Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")


def scatter(ax: Axes, x: np.ndarray, y: np.ndarray, shade: str, label: str | None) -> None:
    """Points that grow smaller and fainter as they grow many."""
    some = np.random.default_rng(0).permutation(len(x))[:MOST_POINTS]
    size = np.clip(30 / max(len(some), 1) ** 0.35, 2, 5.5)
    style = {"markersize": size, "alpha": min(0.9, size / 6), "markeredgewidth": 0}
    ax.plot(x[some], y[some], "o", color=shade, label=label, **style)


def trail(ax: Axes, run: Run, label: str, steps: np.ndarray, path: np.ndarray, crossings: float) -> None:
    """Draw a run as a line with one vertex, a column of `path`, for each of `steps`.

    The more `crossings` of the picture it makes, the finer and lower it lies, to hide none of the others.
    """
    style: dict[str, Any] = {"marker": "o" * (len(steps) <= MOST_DOTS), "markersize": 3}
    style |= {"linewidth": np.interp(crossings, [6, 18], [1.4, 0.7]), "zorder": 3.5 + 0.5 / (1 + crossings)}
    (line,) = ax.plot(*path, color=colour_of(ax, run), label=label, **style)
    _steps[line], _owners[line] = steps, run


def crossings_of(heights: np.ndarray) -> float:
    """How many times a curve crosses its own range, going up or down."""
    return np.abs(np.diff(heights)).sum() / (np.ptp(heights) or 1)


def reveal(ax: Axes, steps: np.ndarray, points: np.ndarray, style: str, **options: Any) -> None:
    """Draw marks that a page shows as its slider reaches `steps`. `points` has a row for each step."""
    (line,) = ax.plot(*points.T, style, **options)
    _steps[line] = steps


def run_of(line: Line2D) -> Run | None:
    """The run that a trail follows, or None for a line of marks."""
    return _owners.get(line)


def fitted_line(ax: Axes, run: Run, along: np.ndarray, heights: Heights, **style: Any) -> None:
    """Draw `heights(run.x)` over `along`. A page draws it again for each step's parameters."""
    (line,) = ax.plot(along, heights(run.x), linewidth=1.8, **style)
    _heights[line], _owners[line] = heights, run


def fitted_lines(figure: Figure) -> list[FittedLine]:
    """Each fitted line in `figure`."""
    lines = [line for ax in figure.axes for line in ax.lines if line in _heights]
    return [FittedLine(line, _owners[line], _heights[line]) for line in lines]


def trails(figure: Figure) -> list[tuple[Any, np.ndarray]]:
    """Each trail in `figure` with its steps, for an animation or a page to reveal bit by bit."""
    lines = [line for ax in figure.axes for line in ax.lines if line in _steps]
    return [(line, _steps[line]) for line in sorted(lines, key=Line2D.get_zorder)]


def finish(ax: Axes, xlabel: str, ylabel: str, notes: Iterable[str] = ()) -> Axes:
    """Label the axes, put the `notes` above them, and add the legend."""
    ax.set_xlabel(caption(xlabel))
    ax.set_ylabel(caption(ylabel))
    sentences = " ".join(f"{note[0].upper()}{note[1:].rstrip('.')}." for note in notes if note)
    ax.set_title(
        textwrap.fill(caption(sentences, LONGEST_NOTES), int(TITLE_DENSITY * _ems_across(ax))),
        fontsize="small",
    )
    letter([ax.xaxis.label, ax.yaxis.label, ax.title])
    style_axes(ax)
    _legend(ax)
    return ax


def style_axes(ax: Axes) -> None:
    """Small numerals, and a frame on two sides only."""
    ax.tick_params(which="both", labelsize="small")
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useMathText(True)
            axis.get_offset_text().set_fontsize("small")
    if ax.name != "3d":
        ax.spines[["top", "right"]].set_visible(False)


def _ems_across(ax: Axes) -> float:
    """The width of a picture, in units of its small type's size."""
    inches = min(SIZE[0], ax.figure.bbox.width / ax.figure.dpi)
    return inches * 72 / FontProperties(size="small").get_size_in_points()


def _legend(ax: Axes) -> None:
    # Matplotlib's own collection of handles would drop a name that starts with an underscore.
    drawn: list[Any] = [*ax.lines, *ax.containers, *(each for each in ax.patches if each.get_hatch())]
    shown = [each for each in drawn if not str(each.get_label()).startswith(("_child", "_container"))]
    if not shown:
        return
    labels = [caption(each.get_label(), LONGEST_LEGEND) for each in shown]
    place: dict[str, Any] = {}
    figure = ax.get_figure(root=True)
    if figure is not None and figure.get_layout_engine() is not None:  # which makes room below the axes
        below = offset_copy(ax.transAxes, figure, y=-28 if ax.name == "3d" else -34, units="points")
        room = LEGEND_DENSITY * _ems_across(ax)
        fitting = (count for count in range(len(labels), 1, -1) if _legend_width(labels, count) <= room)
        rows = -(-len(labels) // next(fitting, 1))
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        place |= {"ncols": -(-len(labels) // rows), "frameon": False, "columnspacing": 1.2}
    legend = ax.legend(shown, labels, fontsize="small", handlelength=1.4, **place)
    letter(legend.get_texts())
    for handle in legend.get_lines():
        handle.set_linewidth(max(handle.get_linewidth(), 1.4))
        if handle.get_alpha():  # one faint point of a crowd can't be seen alone
            handle.set(alpha=1, markersize=5)


def _legend_width(labels: list[str], columns: int) -> int:
    """The width in characters of a legend with so many columns."""
    return sum(max(map(len, column)) + LEGEND_KEY for column in np.array_split(labels, columns))
