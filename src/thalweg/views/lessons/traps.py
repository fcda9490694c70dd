"""A plateau, a saddle and a local minimum, and what gets out of each."""

from functools import partial
from typing import Any

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section

SADDLE_MAP: dict[str, Any] = {"xlim": (-1.2, 1.2), "ylim": (-1.4, 1.4)}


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


def scenes() -> Scenes:
    return {
        "A plateau": {
            "formula": "-exp(-(x - 6)^2)",
            "start": {"x": 1},
            "xlim": (0, 9),
            "runs": {
                "plateau: plain": {"method": "gd", "learning_rate": 0.3},
                "plateau: AdaGrad": {"method": "adagrad", "learning_rate": 0.3},
            },
        },
        "A saddle": {
            "formula": "x^2 + (y^2 - 1)^2",
            "start": {"x": 1, "y": 0},
            "runs": {
                "saddle: plain": {"method": "gd", "learning_rate": 0.1},
                "saddle: auto": {"method": "auto"},
            },
            **SADDLE_MAP,
        },
        "A local minimum": {
            "formula": "(x^2 - 1)^2 + 0.5*x",
            "start": {"x": 1.8},
            "xlim": (-1.7, 1.85),
            "runs": {
                "valleys: plain": {"method": "gd", "learning_rate": 0.01},
                "valleys: Momentum": {"method": "momentum", "learning_rate": 0.01},
            },
        },
    }


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    flat, across, perched, down, shallow, deep = runs.values()
    plateau, saddle, valleys = (only(runs, word) for word in ("plateau", "saddle", "valleys"))
    loss = partial(tw.plot.loss, scale="linear")
    return [
        Section(
            "A plateau",
            [
                "Descent slows down wherever the gradient is small, and that happens in other places than "
                "the minimum. On this plateau, plain descent moves only "
                f"{abs(flat.x[0] - flat.history.x[0, 0]):.1g} in {flat.nit:,} steps.",
                "AdaGrad divides the gradient by its own size, so a faint slope serves it as well as a steep "
                f"one. It reaches the minimum, at x = {across.x[0]:.3g}, in {steps_needed(across)} steps.",
            ],
            [
                Picture("The plateau and the well", partial(tw.plot.surface, plateau, xlim=(0, 9))),
                Picture("The loss", partial(loss, plateau)),
            ],
        ),
        Section(
            "A saddle",
            [
                "At a saddle the gradient is zero, but the loss curves down in some direction. Plain descent "
                f"stops there, with a loss of {perched.fun:.3g}, and its verdict is “{perched.verdict}”. The "
                "automatic method measures the curvature and takes that direction, which leads it to the "
                f"minimum at y = {down.x[1]:.3g}."
            ],
            [
                Picture("The saddle", partial(tw.plot.surface, saddle, **SADDLE_MAP), "3d"),
                Picture("The loss", partial(loss, saddle)),
            ],
        ),
        Section(
            "A local minimum",
            [
                "A local minimum is the hardest trap, because nothing nearby shows that there is a better "
                f"place. Plain descent has truly converged at x = {shallow.x[0]:.2f}, with a loss of "
                f"{shallow.fun:.2f}. Momentum rolls over the ridge to x = {deep.x[0]:.2f}, where the loss is "
                f"{deep.fun:.2f}.",
                "Momentum was lucky to start so high up. The dependable remedy is to try several starts, "
                "which the restarts setting does for you.",
            ],
            [
                Picture("Two valleys", partial(tw.plot.surface, valleys, xlim=(-1.7, 1.85))),
                Picture("The loss", partial(loss, valleys)),
            ],
        ),
    ]
