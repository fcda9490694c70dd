"""One pass of SGD against one step of plain descent, and its noise leaving a shallow minimum."""

from functools import partial

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.sections import Picture, Section


def rows() -> list[dict[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    points = {"x": x, "y": 3 * x + 2 + rng.normal(scale=0.5, size=40)}
    # Each row tilts the two valleys its own way. The tilts average to 0.5.
    return [points, {"tilt": 0.5 + np.linspace(-8, 8, 40)}]


def experiment() -> dict[str, tw.Run]:
    points, tilts = rows()
    line = partial(tw.minimize, "(y - (w*x + b))^2", {"w": 0, "b": 0}, data=points, learning_rate=0.05)
    valleys = partial(tw.minimize, "(w^2 - 1)^2 + tilt*w", {"w": 1.3}, data=tilts, learning_rate=0.04)
    return {
        "plain, one step": line(method="gd", max_iter=1, tol=0),
        "SGD, one pass": line(method="sgd", batch_size=1, max_iter=1, tol=0),
        "plain, two valleys": valleys(method="gd"),
        "SGD, two valleys": valleys(method="sgd", batch_size=1, schedule="cosine", max_iter=50, tol=0),
    }


def scenes() -> Scenes:
    points, tilts = rows()
    one_pass, sgd = {"learning_rate": 0.05, "max_iter": 1, "tol": 0}, {"method": "sgd", "batch_size": 1}
    return {
        "One pass": {
            "formula": "(y - (w*x + b))^2",
            "start": {"w": 0, "b": 0},
            "data": points,
            "runs": {"plain, one step": {"method": "gd", **one_pass}, "SGD, one pass": {**sgd, **one_pass}},
        },
        "Two valleys": {
            "formula": "(w^2 - 1)^2 + tilt*w",
            "start": {"w": 1.3},
            "data": tilts,
            "runs": {
                "plain, two valleys": {"method": "gd", "learning_rate": 0.04},
                "SGD, two valleys": {
                    **sgd,
                    "learning_rate": 0.04,
                    "schedule": "cosine",
                    "max_iter": 50,
                    "tol": 0,
                },
            },
        },
    }


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    step, one_pass, stuck, free = runs.values()
    crossed = free.history.step[(free.history.x[:, 0] < -0.5).argmax()]
    line, valleys = only(runs, "one"), only(runs, "valleys")
    return [
        Section(
            "Many rough steps beat one careful step",
            [
                "We fit a line to 40 rows of data. Plain descent reads all of them to make one step, which "
                f"takes the loss from {step.history.loss[0]:.3g} to {step.fun:.3g}.",
                "Stochastic gradient descent (SGD) takes the rows in a random order, and steps after every "
                "row. Each step is aimed worse, because one row is a poor guide to the rest. But the same "
                f"reading buys {one_pass.history.step[-1]} steps, and they bring the loss down to "
                f"{one_pass.fun:.3g}.",
            ],
            [
                Picture("One reading of the rows", partial(tw.plot.contour, line)),
                Picture("The lines that it gives", partial(tw.plot.fit, line)),
                Picture("The loss", partial(tw.plot.loss, line)),
            ],
        ),
        Section(
            "The noise has a use",
            [
                "This loss has two valleys. Plain descent settles in the shallow one, where it began, at "
                f"w = {stuck.x[0]:.2f} with a loss of {stuck.fun:.2f}.",
                f"SGD's noise throws it over the ridge at step {crossed:,}. As its rate decays, it comes "
                f"to rest in the deep valley, at w = {free.x[0]:.2f} with a loss of {free.fun:.2f}. That is "
                "a matter of chance, but a shallow valley is easier to leave than a deep one.",
            ],
            [
                Picture("Two valleys", partial(tw.plot.surface, valleys)),
                Picture("The way out of the shallow one", partial(tw.plot.parameter, valleys)),
            ],
        ),
    ]
