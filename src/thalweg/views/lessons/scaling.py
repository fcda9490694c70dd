"""Columns of very different sizes, before and after scaling."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import only, steps_to
from thalweg.views.runs import Picture


def experiment() -> dict[str, tw.Run]:
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 50, size=100), rng.uniform(0, 1000, size=100)
    raw = {"a": a, "b": b, "y": a + b}
    scaled = {name: (column - column.mean()) / column.std() for name, column in raw.items()}
    fit = partial(tw.minimize, "(y - (u*a + v*b))^2", {"u": -1, "v": -1}, method="gd", max_iter=100_000)
    return {"as they come": fit(data=raw), "scaled": fit(data=scaled)}


def explain(runs: dict[str, tw.Run]) -> list[str]:
    raw, scaled = runs.values()
    slow, quick = (steps_to(run, 1e-9 * run.history.loss[0]) for run in (raw, scaled))
    return [
        "Column a runs from 0 to 50, and column b from 0 to 1,000. A change in b's coefficient moves the "
        "loss far more than the same change in a's, so the contours form a long, thin valley.",
        f"The valley's steep walls hold the rate below {raw.rate_limit:.2g}, and at such a rate the walk "
        f"along its floor is slow: it takes {slow:,} steps to cut the loss a billion times.",
        "Subtract each column's mean and divide by its standard deviation, and the contours are nearly "
        f"circles: the gradient points at the minimum. The same cut now takes {quick} steps. Regressor, "
        "Classifier and the fit command scale inside the descent, and undo it in their coefficients.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    return [
        Picture("As they come", partial(_to_scale, only(runs, "come"))),
        Picture("Scaled", partial(_to_scale, only(runs, "scaled"))),
        Picture("The loss", partial(tw.plot.loss, runs)),
    ]


def _to_scale(runs: dict[str, tw.Run], ax: Any) -> None:
    tw.plot.contour(runs, xlim=(-1.5, 2), ylim=(-1.5, 2), ax=ax).set_aspect("equal")
