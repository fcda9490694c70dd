"""Columns of very different sizes, before and after scaling."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section


def rows() -> list[dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 50, size=100), rng.uniform(0, 1000, size=100)
    raw = {"a": a, "b": b, "y": a + b}
    scaled = {name: (column - column.mean()) / column.std() for name, column in raw.items()}
    return [raw, scaled]


def experiment() -> dict[str, tw.Run]:
    raw, scaled = rows()
    fit = partial(tw.minimize, "(y - (u*a + v*b))^2", {"u": -1, "v": -1}, method="gd", max_iter=100_000)
    return {"as they come": fit(data=raw), "scaled": fit(data=scaled)}


def scenes() -> Scenes:
    problem = {"formula": "(y - (u*a + v*b))^2", "start": {"u": -1, "v": -1}}
    return {
        label.capitalize(): problem | {"data": data, "runs": {label: {"method": "gd", "max_iter": 100_000}}}
        for label, data in zip(["as they come", "scaled"], rows(), strict=True)
    }


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    raw, scaled = runs.values()
    slow, quick = only(runs, "come"), only(runs, "scaled")
    return [
        Section(
            "The columns as they come",
            [
                "We predict y as u·a + v·b. Column a runs from 0 to 50, and column b runs from 0 to 1,000. A "
                "change in v therefore moves the loss far more than the same change in u, and the contours "
                "form a long, thin valley.",
                f"The valley's steep walls hold the learning rate below {raw.rate_limit:.2g}. At such a rate "
                f"the walk along its floor is slow, and the run needs {steps_needed(raw):,} steps.",
            ],
            [
                Picture("A long, thin valley", partial(_to_scale, slow)),
                Picture("The loss", partial(tw.plot.loss, slow)),
            ],
        ),
        Section(
            "The columns scaled",
            [
                "Now we subtract each column's mean, and divide by its standard deviation. The contours "
                "become nearly circles, so the gradient points almost straight at the minimum. The run "
                f"needs {steps_needed(scaled)} steps.",
                "Regressor, Classifier and the fit command do this for you. They scale the columns for the "
                "descent, and give the coefficients back in your own units.",
            ],
            [
                Picture("A round bowl", partial(_to_scale, quick)),
                Picture("The loss of both runs", partial(tw.plot.loss, runs)),
            ],
        ),
    ]


def _to_scale(runs: dict[str, tw.Run], ax: Any) -> None:
    tw.plot.contour(runs, xlim=(-1.5, 2), ylim=(-1.5, 2), ax=ax).set_aspect("equal")
