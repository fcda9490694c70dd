"""What lies under the paths: the map, the surface and the data. It changes seldom, so it is sent once."""

import hashlib
import html
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from thalweg.core.run import Observations, Run
from thalweg.core.text import printable
from thalweg.views.contours import LOSS_COLOURS
from thalweg.views.explorer.problem import Problem
from thalweg.views.explorer.state import Choice, State, packed
from thalweg.views.grid import LossGrid, measure_grid, rank
from thalweg.views.ranges import padded
from thalweg.views.runs import landscape_of

RESOLUTION, CURVE_RESOLUTION = 81, 401  # points along a side: the browser traces the contours through them
GRID_WORK = 2e8  # in points times the work of each: half a second. A costlier loss gets a coarser grid
CURVE_POINTS = 40  # of a fitted curve, which is sent for every step
MARGIN = 0.08  # of a plot's range, left free round the data
DECADES_BELOW_LIMIT = 3  # how far down the rate's slider goes


@dataclass
class Ground:
    key: str
    """The same for the same ground, so that the page can say which one it has."""
    grid: LossGrid
    seen: Observations | None
    """The data, if the formula fits a curve to one column."""
    rate_limit: float

    @property
    def along(self) -> np.ndarray:
        """Where a fitted curve is evaluated."""
        assert self.seen is not None
        return np.linspace(self.seen.inputs.min(), self.seen.inputs.max(), CURVE_POINTS)

    def as_json(self) -> dict[str, Any]:
        grid = self.grid
        labels, ranges = list(grid.plane.labels), grid.box.T.tolist()
        ticks, tick_labels = grid.level_ticks(6)
        # An adaptive rule's rate is a distance, so the slider must also reach the map's size.
        highest = max(10 * self.rate_limit, np.ptp(grid.box, axis=0).max())
        described = {
            "key": self.key,
            "sides": len(labels),
            "labels": [_label(name) for name in (*labels, "loss")[:2]],
            "ranges": [*ranges, padded(grid.losses, MARGIN)][:2],
            "size": len(grid.losses),
            "ranks": packed(rank(grid.losses, grid.levels).T),
            "heights": packed((grid.heights(grid.losses) if len(labels) == 2 else grid.losses).T),
            "levels": len(grid.levels),
            "ticks": {"at": ticks, "text": tick_labels},
            "steep": grid.steep,
            "colours": [[share, to_hex(LOSS_COLOURS(share))] for share in np.linspace(0, 1, 7).tolist()],
            "decades": [
                math.floor(math.log10(self.rate_limit)) - DECADES_BELOW_LIMIT,
                math.ceil(math.log10(highest)),
            ],
        }
        if seen := self.seen:
            described["data"] = {
                "x": packed(seen.inputs),
                "y": packed(seen.target),
                "along": packed(self.along),
                "labels": [_label(seen.input_names[0]), _label(seen.target_name)],
                "ranges": [padded(seen.inputs, MARGIN), padded(seen.target, 3 * MARGIN)],
            }
        return described


def ground_key(state: State, problem: Problem, view: list[list[float]]) -> str:
    # Above two parameters the map is a slice through the minimum, and which one that is depends on the start.
    names = problem.start if len(problem.start) > 2 else list(problem.start)
    facts = state.formula, state.table, problem.scaled, names, np.array(view, dtype=float).tolist()
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def measure_ground(state: State, problem: Problem, runs: list[Run], view: list[list[float]] | None) -> Ground:
    """The map of the first two parameters over `view`, or else round the runs and the nearest minimum."""
    reference = problem.run(Choice(method="auto"))
    sides = min(2, len(problem.start))
    pair = (0, 1) if sides == 2 else None
    if view is None:
        shown = {str(number): run for number, run in enumerate([*runs, reference])}
        view = measure_grid(shown, pair=pair, resolution=3).box.T.tolist()
    xlim, ylim = (view[0][0], view[0][1]), (view[-1][0], view[-1][1])
    affordable = int((GRID_WORK / problem.work) ** (1 / sides))
    resolution = min(RESOLUTION if sides == 2 else CURVE_RESOLUTION, affordable)
    grid = measure_grid(reference, pair=pair, xlim=xlim, ylim=ylim, resolution=resolution)
    seen = landscape_of(reference).observations(reference.x)
    seen = seen if seen is not None and seen.inputs.shape[1] == 1 else None
    return Ground(ground_key(state, problem, view), grid, seen, problem.rate_limit(Choice()) or 1.0)


def _label(text: str) -> str:
    """Plotly reads tags and entities in a label, so users' text is escaped."""
    return html.escape(printable(text), quote=False)
