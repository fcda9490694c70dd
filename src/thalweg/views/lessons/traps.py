"""A plateau, a saddle and a local minimum, and what gets out of each."""

from functools import partial
from typing import Any

import thalweg as tw
from thalweg.views.lessons import only, steps_to
from thalweg.views.runs import Picture


def experiment() -> dict[str, tw.Run]:
    plateau = partial(tw.minimize, "-exp(-(x - 6)^2)", {"x": 1}, learning_rate=0.3)
    saddle = partial(tw.minimize, "x^2 + (y^2 - 1)^2", {"x": 1, "y": 0})
    valleys = partial(tw.minimize, "(x^2 - 1)^2 + 0.5*x", {"x": 1.8}, learning_rate=0.01)
    return {
        "plateau: plain": plateau(method="gd"),
        "plateau: AdaGrad": plateau(method="adagrad"),
        "saddle: plain": saddle(method="gd", learning_rate=0.1),
        "saddle: auto": saddle(),
        "valleys: plain": valleys(method="gd"),
        "valleys: Momentum": valleys(method="momentum"),
    }


def explain(runs: dict[str, tw.Run]) -> list[str]:
    flat, across, perched, down, shallow, deep = runs.values()
    return [
        "Descent slows wherever the gradient is small, and that is not only at the minimum. On a plateau, "
        f"plain descent moves {abs(flat.x[0] - flat.history.x[0, 0]):.1g} in {flat.nit:,} steps. AdaGrad "
        f"divides the gradient by its own size, so a faint slope is as good as a steep one: it is near "
        f"the minimum, x = {across.x[0]:.3g}, after {steps_to(across, -0.99)} steps.",
        f"At a saddle the gradient is zero, but one direction curves down. Plain descent stops there, with "
        f"a loss of {perched.fun:.3g}, and its verdict is “{perched.verdict}”. The automatic method measures "
        f"the curvature and takes that direction, to y = {down.x[1]:.3g}.",
        "A local minimum is the hard one, because nothing nearby shows that there is a better. Plain "
        f"descent has truly converged at x = {shallow.x[0]:.2f}, with a loss of {shallow.fun:.2f}. Momentum "
        f"rolls over the ridge to x = {deep.x[0]:.2f}, with {deep.fun:.2f}. It had the luck of a high "
        "start; the dependable remedy is several starts, with the restarts setting.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    saddle: dict[str, Any] = {"runs": only(runs, "saddle"), "xlim": (-1.2, 1.2), "ylim": (-1.4, 1.4)}
    return [
        Picture("A plateau", partial(tw.plot.surface, only(runs, "plateau"), xlim=(0, 9))),
        Picture("A local minimum", partial(tw.plot.surface, only(runs, "valleys"), xlim=(-1.7, 1.85))),
        Picture("A saddle", partial(tw.plot.surface, **saddle), "3d"),
        Picture("The saddle from above", partial(tw.plot.contour, **saddle)),
    ]
