"""How much of the plane a map shows."""

import numpy as np

import thalweg
from thalweg.core.run import Run, Verdict
from thalweg.views.plane import Plane, paths_to_show

MARGIN = 0.2  # of the paths' extent, left free round them
VISIBLE_CHANGE = 10  # along each axis, the loss should change by at least the whole fall over this
SEARCH_STEPS = 60  # enough for a smooth minimum in two variables, and soon spent where there is none
LEAST_ROOM = 1e-11  # of a coordinate: on a narrower map, the grid's points would hardly differ
# The paths don't move along an axis if their extent there is below this share of their longest extent (on
# a plane of mixed directions), or of the coordinate itself.
NEGLIGIBLE_MIXED, NEGLIGIBLE_EXTENT = 1e-3, 1e-12
# The distances at which the loss is probed: round the paths' extent, or else over 16 decades and then finer.
NEAR_PROBES = 2.0 ** np.arange(-2, 3)
COARSE_PROBES, FINE_PROBES = 16.0 ** np.arange(-8, 6), 2.0 ** np.arange(-3, 1)


def padded(values: np.ndarray, share: float) -> tuple[float, float]:
    """The range of the values, with this share of it left free at each end."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = share * (high - low or abs(low) or 1.0)
    return low - room, high + room


def choose_box(runs: dict[str, Run], plane: Plane, marks: list[np.ndarray], search: bool) -> np.ndarray:
    """The corners of a box round the paths, the marks and the minimum, with room for the valley's sides."""
    centre, lowest = plane.project(plane.run.x), plane.run.fun
    if search and not any(run.success for run in runs.values()):
        centre, lowest = _minimum(plane, centre) or (centre, lowest)
    paths = map(plane.project, paths_to_show(runs, lowest))
    places = np.vstack([*paths, *marks])
    if lowest < plane.run.fun:
        places = np.vstack([places, centre])
    else:
        centre = places[np.abs(places - centre).sum(axis=1).argmin()]
    low, high = places.min(axis=0), places.max(axis=0)
    fall = max(run.history.loss[0] for run in runs.values()) - lowest
    if plane.run.verdict == Verdict.UNBOUNDED:  # with no minimum, the size of the fall means nothing
        fall = 0.0
    room = MARGIN * (high - low)
    for axis in range(len(centre)):
        room[axis] = max(room[axis], _least_extent(plane, centre, axis, high - low, fall))
    room = np.maximum(room, LEAST_ROOM * np.abs(centre))
    return np.array([np.minimum(low - room / 2, centre - room), np.maximum(high + room / 2, centre + room)])


def _minimum(plane: Plane, start: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The minimum that the runs missed, if one can be found: the map should show how far off it is."""
    if np.isnan(plane.losses(start[None])[0]):
        return None
    found = thalweg.minimize(lambda place: plane.losses(place[None])[0], start, max_iter=SEARCH_STEPS)
    return (found.x, found.fun) if found.success else None


def _least_extent(plane: Plane, centre: np.ndarray, axis: int, extent: np.ndarray, fall: float) -> float:
    """How far the map must reach along `axis` for the loss to change visibly, if the paths don't."""

    def least_visible(distances: np.ndarray) -> float:
        losses = plane.losses(centre + np.outer([0, *distances, *-distances], np.eye(len(centre))[axis]))
        visible = ~(np.abs(losses[1:] - losses[0]).reshape(2, -1) < fall / VISIBLE_CHANGE).all(axis=0)
        return float(distances[visible.argmax()]) if visible.any() and fall > 0 else 0.0

    if extent[axis] > (
        NEGLIGIBLE_MIXED * extent.max() if plane.mixed else NEGLIGIBLE_EXTENT * abs(centre[axis])
    ):
        return least_visible(extent[axis] * NEAR_PROBES)
    usual = (0.0 if plane.mixed else abs(centre[axis])) or extent.max() or 1.0
    roughly = least_visible(usual * COARSE_PROBES)
    return least_visible(roughly * FINE_PROBES) if roughly else usual
