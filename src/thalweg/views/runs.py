"""One run or several, as every view takes them: labelled, and thinned to what an eye can follow."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from thalweg.core.checks import is_instance
from thalweg.core.history import History
from thalweg.core.run import Landscape, Run
from thalweg.errors import InputError, is_count, unknown

if TYPE_CHECKING:
    from thalweg.glm.landscape import LinearLandscape
    from thalweg.nonlinear.least_squares.curve_fits import CurveFits

Runs = Run | Iterable[Run] | Mapping[str, Run]
MOST_DRAWN = 2000  # records of one path: a few for each pixel across a plot


def are_groups(runs: Any) -> "TypeGuard[CurveFits]":
    """Whether these are the fits of `curve_fit(..., by=)`. Importing that class to ask would load Polars."""
    return is_instance(runs, "thalweg.nonlinear.least_squares.curve_fits", "CurveFits")


def labelled(runs: Any) -> dict[str, Run]:
    """Each run under its label. A fitted estimator stands for its run."""
    if hasattr(runs, "items") and not isinstance(runs, Run):
        found = {str(label): _run(each) for label, each in runs.items()}
    else:
        several = isinstance(runs, Iterable) and not isinstance(runs, str | Run)
        listed = [_run(each) for each in (runs if several else [runs])]
        found = dict(zip(_labels(listed), listed, strict=True))
    if not found:
        raise InputError("there is no run to show")
    return found


def _run(given: Any) -> Run:
    run = getattr(given, "run_", given)
    if not isinstance(run, Run):
        raise InputError(f"expected a Run, a fitted estimator or several of them, not {type(given).__name__}")
    return run


def _labels(runs: list[Run]) -> list[str]:
    """The methods' names, with the rates and then numbers where that is needed to tell them apart."""
    names = [run.method_name for run in runs]
    labels = [
        f"{name}, rate {run.learning_rate:.6g}" if names.count(name) > 1 and run.learning_rate else name
        for name, run in zip(names, runs, strict=True)
    ]
    return [f"{label} ({at})" if labels.count(label) > 1 else label for at, label in enumerate(labels, 1)]


def best(runs: Mapping[str, Run]) -> Run:
    """The run with the lowest loss."""
    return min(runs.values(), key=lambda run: run.fun)


def held_out_loss(run: Run) -> float | None:
    """The loss of the rows that a run on batches held out, if it did."""
    return getattr(run, "holdout_loss", None)


def landscape_of(run: Run) -> Landscape:
    if run.landscape is None:
        raise InputError(
            "this picture needs the function or the rows, and this run kept none. A saved run never does, "
            "and partial_fit doesn't on wide sparse rows. Fit it again in one call, or draw its loss curve"
        )
    return run.landscape


def linear_landscape_of(run: Run) -> "LinearLandscape | None":
    """The landscape, if it is a linear model's. Importing that class to ask would load Numba."""
    return cast("LinearLandscape", run.landscape) if hasattr(run.landscape, "scaled") else None


def names_of(run: Run, positions: Iterable[int]) -> list[str]:
    return [f"x[{at}]" if run.names is None else run.names[at] for at in positions]


def spreads_of(run: Run) -> np.ndarray:
    """What turns each parameter into its effect: a coefficient's own size depends on its column's unit."""
    return linear.spreads if (linear := linear_landscape_of(run)) else np.ones(len(run.x))


def by_effect(run: Run) -> np.ndarray:
    """The parameters' positions, from the greatest effect down."""
    return np.argsort(-np.abs(run.x * spreads_of(run)), kind="stable")


def position_of(run: Run, name: Any) -> int:
    if is_count(name, 0) and name < len(run.x):
        return int(name)
    names = names_of(run, range(len(run.x)))
    if name not in names:
        raise unknown("parameter", name, names)
    return names.index(name)


def early_and_even(count: int, most: int) -> np.ndarray:
    """At most `most` positions below `count`, from the first to the last, closest together early on."""
    if count <= most:
        return np.arange(count)
    early, even = np.geomspace(1, count, most // 2) - 1, np.linspace(0, count - 1, most // 2)
    return np.union1d(early.round(), even.round()).astype(int)


def thinned(history: History, most: int = MOST_DRAWN) -> History:
    """About `most` records. They come in neighbouring pairs, or a zigzag could pass for a straight line."""
    if len(history.step) <= most:
        return history
    kept = early_and_even(len(history.step) - 1, most // 2)
    kept = np.unique(np.concatenate([kept, kept + 1, [history.loss.argmin()]]))
    return History(*(column[kept] for column in history))
