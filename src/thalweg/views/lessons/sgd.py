"""One pass of SGD against one step of plain descent, and its noise leaving a shallow minimum."""

from functools import partial

import numpy as np

import thalweg as tw
from thalweg.views.lessons import only
from thalweg.views.runs import Picture


def experiment() -> dict[str, tw.Run]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    points = {"x": x, "y": 3 * x + 2 + rng.normal(scale=0.5, size=40)}
    line = partial(tw.minimize, "(y - (w*x + b))^2", {"w": 0, "b": 0}, data=points, learning_rate=0.05)
    # Each row tilts the two valleys its own way. The tilts average to 0.5.
    tilts = {"tilt": 0.5 + np.linspace(-8, 8, 40)}
    valleys = partial(tw.minimize, "(w^2 - 1)^2 + tilt*w", {"w": 1.3}, data=tilts, learning_rate=0.04)
    return {
        "plain, one step": line(method="gd", max_iter=1, tol=0),
        "SGD, one pass": line(method="sgd", batch_size=1, max_iter=1, tol=0),
        "plain, two valleys": valleys(method="gd"),
        "SGD, two valleys": valleys(method="sgd", batch_size=1, schedule="cosine", max_iter=50, tol=0),
    }


def explain(runs: dict[str, tw.Run]) -> list[str]:
    step, one_pass, stuck, free = runs.values()
    crossed = free.history.step[(free.history.x[:, 0] < -0.5).argmax()]
    return [
        "Plain descent reads all 40 rows to make one step, which takes the loss from "
        f"{step.history.loss[0]:.3g} to {step.fun:.3g}. Stochastic descent steps after every row. Each step "
        f"is worse aimed, but the same reading buys {one_pass.history.step[-1]} of them, and a loss of "
        f"{one_pass.fun:.3g}.",
        "The noise has a use too. Between two valleys, plain descent settles in the shallow one where it "
        f"began: w = {stuck.x[0]:.2f}, with a loss of {stuck.fun:.2f}. SGD is thrown over the ridge at step "
        f"{crossed:,}, and as its rate decays it comes to rest in the deep one: w = {free.x[0]:.2f}, with "
        f"{free.fun:.2f}. That is a matter of chance, but a shallow valley is the easier one to leave.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    line, valleys = only(runs, "one"), only(runs, "valleys")
    return [
        Picture("One reading of the rows", partial(tw.plot.contour, line)),
        Picture("The lines that it gives", partial(tw.plot.fit, line)),
        Picture("Two valleys", partial(tw.plot.surface, valleys)),
        Picture("The way out of the shallow one", partial(tw.plot.parameter, valleys)),
    ]
