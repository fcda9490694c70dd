"""The two directions that a map is drawn in, or the one of a function of one variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.descent.run import Run, Verdict
from thalweg.errors import InputError
from thalweg.views.runs import best, landscape_of, names_of, position_of, spread

MOST_NUMBERS = 1 << 21  # in one call for losses
LONGEST_SVD = 200


@dataclass
class Plane:
    run: Run
    """The best run. The plane passes through its result."""
    origin: np.ndarray
    directions: np.ndarray
    """Orthonormal rows."""
    labels: Sequence[str]
    note: str = ""
    """Empty, unless the plane is a projection."""
    mixed: bool = False
    """Whether the directions mix the parameters, and so share one unit."""

    def project(self, x: np.ndarray) -> np.ndarray:
        return (x - self.origin) @ self.directions.T

    def losses(self, places: np.ndarray) -> np.ndarray:
        """The loss at each row of `places`, or NaN where there is no finite one."""
        landscape, batch = landscape_of(self.run), max(1, MOST_NUMBERS // len(self.origin))
        with np.errstate(all="ignore"):
            losses = np.concatenate(
                [
                    landscape.losses(self.origin + places[first : first + batch] @ self.directions)
                    for first in range(0, len(places), batch)
                ]
            )
        return np.where(np.abs(losses) < 1e300, losses, np.nan)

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

    path = np.concatenate([other.history.x[tame(other, run.fun)] for other in runs.values()])
    path = path - path.mean(axis=0)
    path /= np.abs(path).max() or 1
    if pair is None:
        directions = np.zeros((2, count))
        directions[:, free] = _principal(path if box is None else path[:, free])
        plane = Plane(run, run.x, directions, ["first direction", "second direction"], mixed=True)
        where = "the path's best plane"
    else:
        plane, where = _along(run, _pair(run, pair)), "two parameters, with the others at their final values"
    if len(free) > 2:
        total = np.square(path).sum()
        share = np.square(path @ plane.directions.T).sum() / total if total else 1.0
        plane.note = f"A projection of {len(free):,} parameters on {where}. "
        plane.note += f"The plane holds {share:.1%} of the path's variance."
    return plane


def _principal(path: np.ndarray) -> np.ndarray:
    if min(path.shape) > LONGEST_SVD:
        path = path[spread(len(path), LONGEST_SVD)]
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
    return Plane(run, origin, directions, names_of(run, chosen))


def tame(run: Run, lowest: float) -> slice:
    """The records that a map should hold: all of them, or those before the run flew off."""
    _, loss, x = run.history
    if run.verdict == Verdict.DIVERGED:
        wild = loss > loss[0] + 4 * (loss[0] - lowest)
        wild[: 2 if lowest >= loss[0] else 0] = False  # with no fall, only the first step gives a scale
    elif run.verdict == Verdict.UNBOUNDED and len(x) > 1:
        distance = np.abs(x - x[0]).max(axis=1)
        size = np.abs(x[0]).max() or 1.0
        wild = distance > 30 * (max(distance[1], size) if distance[1] < 1e6 * size else size)
    else:
        return slice(None)
    return slice(int(wild.argmax()) if wild.any() else None)
