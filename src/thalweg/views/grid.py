"""The loss on a grid round the paths, as fine as its cost allows, with levels that suit it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from thalweg.core.run import Run, Verdict
from thalweg.core.text import distinct_numerals
from thalweg.errors import InputError, is_count, is_number, require, unknown
from thalweg.views.plane import Plane, choose_plane
from thalweg.views.ranges import choose_box
from thalweg.views.runs import Runs, labelled, landscape_of

Range = tuple[float, float] | None
RESOLUTIONS = (161, 81, 41, 21)  # points along a side; odd, so that the centre is one of them
CURVE_RESOLUTION = 801  # for one variable: about a point for each pixel
MOST_RESOLUTION = 2000  # that a user may ask for: four million losses
COARSEST = 11  # for a loss so costly that even 21 by 21 would take several times GRID_SECONDS
PATIENCE = 4  # times GRID_SECONDS: the wait that is worth it to avoid the coarsest grid
GRID_SECONDS = 0.7  # what a grid may take, so that a plot still feels prompt
TIMED_POINTS = (1, 2, 8, 128)  # growing calls, since a call's overhead and a kernel's loading don't recur
TIMING_SHARE = 0.05  # of GRID_SECONDS: after a call this long, no larger one is timed
SEARCH_POINTS = 200  # about what it takes to find a minimum on a plane
FARTHEST_DRAWN = 1000  # times the map's size; Matplotlib misdraws lines to points much farther off
# Even levels reach the first quantile of the grid's losses. They stop at the second, short of steep walls.
VALLEY_QUANTILE, TOP_QUANTILE = 0.05, 0.99
STEEP_RATIO = 12  # where the highest loss rises this many times the median, heights go on a log scale


@dataclass
class LossGrid:
    """The loss on a grid over a plane, with the runs and the marks that a map shows on it."""

    runs: dict[str, Run]
    plane: Plane
    marks: dict[str, np.ndarray]
    box: np.ndarray
    """The lower corner, then the upper one."""
    places: np.ndarray
    """The places, indexed by their position along each direction and then by the direction."""
    losses: np.ndarray
    levels: np.ndarray

    @property
    def notes(self) -> list[str]:
        return [self.plane.note, landscape_of(self.plane.run).note]

    @cached_property
    def steep(self) -> bool:
        """Whether the walls would dwarf the valley, so that a surface's heights are the levels' ranks."""
        low, high = np.nanmin(self.losses), np.nanmax(self.losses)
        return bool(high - low > STEEP_RATIO * (np.nanmedian(self.losses) - low) > 0)

    def heights(self, losses: np.ndarray) -> np.ndarray:
        """Where these losses lie on the surface's vertical axis."""
        return rank(losses, self.levels) if self.steep else losses

    def level_ticks(self, most: int) -> tuple[list[int], list[str]]:
        """The ranks of at most so many evenly spread levels, and their labels."""
        ranks = np.arange(0, len(self.levels), 1 + len(self.levels) // most)
        return ranks.tolist(), distinct_numerals(self.levels[ranks])

    def lowest(self) -> tuple[np.ndarray, float]:
        """The grid's best place and its loss. They are an independent check on the descent."""
        at = np.unravel_index(np.nanargmin(self.losses), self.losses.shape)
        return self.places[at], float(self.losses[at])

    def contains(self, places: np.ndarray) -> np.ndarray:
        return ((self.box[0] <= places) & (places <= self.box[1])).all(axis=1)

    def edge_crossing(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """Where the line between two places leaves the map."""
        with np.errstate(all="ignore"):
            share = np.nanmin((outside.clip(*self.box) - inside) / (outside - inside))
        return (inside + share * (outside - inside)).clip(*self.box)

    def drawable_places(self, x: np.ndarray) -> np.ndarray:
        """Parameters projected on the plane. Those far off the map are moved nearer, in their direction."""
        centre, size = self.box.mean(axis=0), self.box[1] - self.box[0]
        with np.errstate(all="ignore"):
            places = self.plane.project(x)
            far = np.abs((places - centre) / (FARTHEST_DRAWN * size)).max(axis=-1, keepdims=True)
            return np.where(far > 1, centre + (places - centre) / far, places)


def rank(losses: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each loss on a scale where level k is at k."""
    below, above = 2 * levels[0] - levels[1], 2 * levels[-1] - levels[-2]
    return np.interp(losses, [below, *levels, above], np.arange(-1, len(levels) + 1))


class MapOptions(TypedDict, total=False):
    """The keywords of `measure_grid`, so that editors can offer them for each plot that has a map."""

    pair: Sequence[str | int] | None
    xlim: Range
    ylim: Range
    levels: int | Sequence[float]
    marks: Mapping[str, Any] | None
    resolution: int | None


def checked_options(options: MapOptions) -> MapOptions:
    """A plot's spare keywords, unless one is misspelt."""
    for name in options.keys() - MapOptions.__annotations__.keys():
        raise unknown("option", name, MapOptions.__annotations__)
    return options


def measure_grid(
    runs: Runs,
    *,
    pair: Sequence[str | int] | None = None,
    xlim: Range = None,
    ylim: Range = None,
    levels: int | Sequence[float] = 14,
    marks: Mapping[str, Any] | None = None,
    resolution: int | None = None,
) -> LossGrid:
    """Measure the loss round the runs' paths. The options are those of `contour`."""
    valid = resolution is None or (is_count(resolution, 3) and resolution <= MOST_RESOLUTION)
    require(valid, "resolution", f"a whole number from 3 to {MOST_RESOLUTION}", resolution)
    require(isinstance(marks, Mapping | None), "marks", "a mapping from labels to points", marks)
    shown = labelled(runs)
    plane = choose_plane(shown, pair)
    places = {label: plane.locate(label, point) for label, point in (marks or {}).items()}
    limits = [_checked("xlim", xlim), _checked("ylim", ylim)][: len(plane.labels)]
    affordable = GRID_SECONDS / _seconds_per_point(plane)
    box = np.empty((2, len(limits)))
    if None in limits:
        box = choose_box(shown, plane, list(places.values()), search=affordable > SEARCH_POINTS)
    for axis, given in enumerate(limits):
        box[:, axis] = given or box[:, axis]

    resolution = resolution or _resolution(affordable, len(limits))
    lines = np.linspace(box[0], box[1], resolution).T
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    losses = plane.losses(grid.reshape(-1, len(lines))).reshape(grid.shape[:-1])
    if np.isnan(losses).all():
        raise InputError("the loss is undefined all over this map. Give other ranges")
    heights = _levels(losses[~np.isnan(losses)], levels, has_minimum=plane.run.verdict != Verdict.UNBOUNDED)
    return LossGrid(shown, plane, places, box, grid, losses, heights)


def _checked(name: str, limits: Any) -> Range:
    if limits is None:
        return None
    valid = np.shape(limits) == (2,) and all(map(is_number, limits)) and limits[0] < limits[1]
    require(valid, name, "two finite numbers, the lower first", limits)
    return limits[0], limits[1]


def _resolution(points: float, directions: int) -> int:
    """The points along each side of the finest grid that has about that many in all."""
    sides = RESOLUTIONS if directions == 2 else (CURVE_RESOLUTION, *RESOLUTIONS)
    coarse = sides[-1] if sides[-1] ** directions < PATIENCE * points else COARSEST
    return next((side for side in sides if side**directions < points), coarse)


def _seconds_per_point(plane: Plane) -> float:
    place = plane.project(plane.run.x)
    costs = []
    for count in TIMED_POINTS:
        began = time.perf_counter()
        plane.losses(np.tile(place, (count, 1)))
        costs.append((time.perf_counter() - began) / count)
        if count > 2 and count * min(costs) > TIMING_SHARE * GRID_SECONDS:
            break
    return max(min(costs), 1e-9)


def _levels(losses: np.ndarray, wanted: Any, has_minimum: bool) -> np.ndarray:
    """Contour levels: evenly spaced near the lowest loss and geometric above, to show any valley's shape."""
    if not is_count(wanted, 2):
        listed = np.ndim(wanted) == 1 and all(map(is_number, wanted)) and len(set(wanted)) > 1
        require(listed, "levels", "a count from 2, or two or more losses", wanted)
        return np.unique(np.asarray(wanted, dtype=float))
    low, valley, high = np.quantile(losses, [0, VALLEY_QUANTILE, TOP_QUANTILE])
    span = high - low or losses.max() - low or abs(low) or 1.0
    # The levels are even up to `knee` above the lowest. With no minimum, they are even throughout.
    knee = max(valley - low or span, 1e-30 * span) if has_minimum else 1e6 * span
    levels = np.unique(low + knee * np.expm1(np.linspace(0, np.log1p(span / knee), wanted + 1)))
    return levels if len(levels) > 1 else np.array([low, low + 2 * abs(np.spacing(low))])
