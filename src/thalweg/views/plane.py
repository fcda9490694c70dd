"""The two directions that a map is drawn in, or the one of a function of one variable."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.core.run import Run, Verdict
from thalweg.errors import InputError
from thalweg.views.runs import best, early_and_even, landscape_of, linear_landscape_of, names_of, position_of

MOST_NUMBERS = 1 << 21  # in one call for losses: 16 MB
LONGEST_SVD = 200  # records; more would cost time and hardly turn the principal directions
HIGHEST_SHOWN = 4  # a path has flown off once it is above the start by this many times the whole fall
SLOPE_STEP = 1e-4  # of the path's extent, for central differences
FARTHEST_SHOWN = 10  # an unbounded path is shown to this many times its first step or its start's size
LONGEST_FIRST_STEP = 1e6  # times the start's size: a longer one has flown off already, and sets no scale
LARGEST_LOSS = 1e300  # beyond it, the differences that levels are made from would overflow


@dataclass
class Plane:
    """An affine plane in the parameters' space. A place is a point's coordinates in it."""

    run: Run
    """The best run. The plane passes through its result."""
    origin: np.ndarray
    directions: np.ndarray
    """One row for each side of the map."""
    labels: Sequence[str]
    measure: Callable[[np.ndarray], np.ndarray]
    """How far a move goes along each direction."""
    note: str = ""
    """Empty, unless the plane is a projection."""
    mixed: bool = False
    """Whether the directions mix the parameters, and so share one unit."""

    def project(self, x: np.ndarray) -> np.ndarray:
        return self.measure(x - self.origin)

    @property
    def sampled(self) -> bool:
        """Whether the losses come from only some of a model's rows."""
        return linear_landscape_of(self.run) is not None and bool(landscape_of(self.run).note)

    def losses(self, places: np.ndarray) -> np.ndarray:
        """The loss at each row of `places`, or NaN where there is no finite one.

        A sample has a minimum of its own, beside that of all the rows. So it is corrected to have their loss
        at the result, and their slope of 0 if the run converged (a control variate; Johnson and Zhang, 2013).
        """
        if not self.sampled:
            return self._measured(places)
        end, excess, slope = self._sampling_error
        return self._measured(places) - excess - (places - end) @ slope

    @cached_property
    def _sampling_error(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The place of the result, and by how much the sample's loss and slope are off there."""
        end = self.project(self.run.x)
        extent = np.abs(self.project(self.run.history.x) - end).max(axis=0)
        steps = SLOPE_STEP * np.where(extent > 0, extent, 1)
        slope = (self._measured(end + np.diag(steps)) - self._measured(end - np.diag(steps))) / (2 * steps)
        excess = self._measured(end[None])[0] - self.run.fun
        return end, float(np.nan_to_num(excess)), np.nan_to_num(slope) * self.run.success

    def _measured(self, places: np.ndarray) -> np.ndarray:
        landscape, batch = landscape_of(self.run), max(1, MOST_NUMBERS // len(self.origin))
        parts = np.split(places, range(batch, len(places), batch))
        with np.errstate(all="ignore"):
            losses = np.concatenate(
                [landscape.losses(self.origin + part @ self.directions) for part in parts]
            )
        return np.where(np.abs(losses) < LARGEST_LOSS, losses, np.nan)

    def locate(self, label: str, point: Any) -> np.ndarray:
        """Where a marked point lies. It is given by parameters' names, or as all of them in order."""
        x = self.run.x.astype(float)
        try:
            if isinstance(point, Mapping):
                x[[position_of(self.run, name) for name in point]] = list(point.values())
            else:
                x = np.asarray(point, dtype=float).reshape(x.shape)
        except InputError:
            raise
        except (TypeError, ValueError):
            x[:] = np.nan
        if not np.isfinite(x).all():
            raise InputError(f"the mark {label!r} needs a number for each parameter ({len(x)}): {point!r}")
        return self.project(x)


def choose_plane(runs: Mapping[str, Run], pair: Sequence[str | int] | None) -> Plane:
    """The parameters' own plane if they are two; above that the given `pair`, or the path's best plane."""
    run = best(runs)
    count = len(run.x)
    if any(len(other.x) != count for other in runs.values()):
        raise InputError("these runs have different numbers of parameters, so they can't share a map")
    box = getattr(run.landscape, "box", None)  # a function's bounds, which may hold a parameter fixed
    free = np.arange(count) if box is None else np.flatnonzero(box.lower < box.upper)
    if pair is None and len(free) <= 2:
        return _along(run, free.tolist() or [0])

    linear = linear_landscape_of(run)
    scaled, unscaled = (linear.scaled, linear.unscaled) if linear else (np.asarray, np.asarray)
    path = scaled(np.concatenate(paths_to_show(runs, run.fun)))
    path = path - path.mean(axis=0)
    path /= np.abs(path).max() or 1
    if pair is None:
        basis = np.zeros((2, count))
        basis[:, free] = _principal(path[:, free])
        labels = ["first direction", "second direction"]
        plane = Plane(run, run.x, unscaled(basis), labels, lambda move: scaled(move) @ basis.T, mixed=True)
        held, where = path @ basis.T, "the path's best plane"
    else:
        chosen = _pair(run, pair)
        plane = _along(run, chosen)
        held, where = path[:, chosen], "a chosen pair, the others held at their final values"
    if len(free) > 2:
        total = np.square(path).sum()
        share = np.square(held).sum() / total if total else 1.0
        plane.note = f"A projection of {len(free):,} parameters on {where}. "
        plane.note += f"The plane holds {share:.1%} of the path's variance"
        plane.note += ", with the columns scaled." if linear else "."
    return plane


def _principal(path: np.ndarray) -> np.ndarray:
    """The first two principal components of a centred path, by SVD (Li and others, 2018, section 7)."""
    if min(path.shape) > LONGEST_SVD:
        path = path[early_and_even(len(path), LONGEST_SVD)]
    padded = np.vstack([path, np.zeros_like(path[:1])])  # a run that never moved has one record
    directions = np.linalg.svd(padded, full_matrices=False)[2][:2]
    return directions * np.where(directions @ path[0] > 0, -1, 1)[:, None]  # start at the lower left


def _pair(run: Run, pair: Sequence[str | int]) -> list[int]:
    chosen = [] if isinstance(pair, str) else [position_of(run, name) for name in pair]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise InputError(f"pair must name two different parameters, not {pair!r}")
    return chosen


def _along(run: Run, chosen: list[int]) -> Plane:
    origin, directions = run.x.astype(float), np.zeros((len(chosen), len(run.x)))
    origin[chosen], directions[range(len(chosen)), chosen] = 0, 1
    return Plane(run, origin, directions, names_of(run, chosen), lambda move: move[..., chosen])


def paths_to_show(runs: Mapping[str, Run], lowest: float) -> list[np.ndarray]:
    """What a map should hold of each run: the path until it flew off, and its result if it came back."""
    highest = max(run.history.loss[0] for run in runs.values())
    ceiling = highest + HIGHEST_SHOWN * (highest - lowest)
    # A leap that a run recovers from is shown, unless it would dwarf another run that has none.
    calm = any(run.history.loss.max() <= ceiling for run in runs.values())
    paths = []
    for run in runs.values():
        _, loss, x = run.history
        failed = run.verdict in (Verdict.DIVERGED, Verdict.UNBOUNDED)
        wild = (loss > ceiling) & (failed or calm)
        wild[: 2 if lowest >= highest else 0] = False  # with no fall, only the first step gives a scale
        if run.verdict == Verdict.UNBOUNDED and len(x) > 1:
            distance, size = np.abs(x - x[0]).max(axis=1), np.abs(x[0]).max() or 1.0
            first_step = distance[1] if distance[1] < LONGEST_FIRST_STEP * size else 0.0
            wild = distance > FARTHEST_SHOWN * max(first_step, size)
        before = x[: wild.argmax()] if wild.any() else x
        paths.append(np.vstack([before, run.x]) if wild.any() and not failed else before)
    return paths
