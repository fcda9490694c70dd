"""Plain descent, Momentum and Nesterov in a ravine."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import steps_to
from thalweg.views.runs import Picture

GAMMA = tw.Nesterov().gamma
FIRST_STEPS = 9


def experiment() -> dict[str, tw.Run]:
    methods = ["gd", "momentum", "nesterov"]
    return dict(tw.compare("x^2 + 20*y^2", {"x": -4, "y": 1}, methods=methods, learning_rates=0.006))


def explain(runs: dict[str, tw.Run]) -> list[str]:
    plain, momentum, nesterov = runs.values()
    swings = [np.abs(np.diff(run.history.x[:, 1])).sum() for run in (momentum, nesterov)]
    return [
        "The ravine x² + 20y² is steep across and gentle along. Plain descent drops to the floor and then "
        "creeps along it, since each step is as small as the slope there: it needs "
        f"{steps_to(plain, 0.001)} steps to bring the loss below 0.001.",
        f"Momentum keeps {GAMMA:.0%} of its last move, so the gentle pushes along the floor add up. At the "
        f"same rate it needs {steps_to(momentum, 0.001)}. But it overshoots: it travels "
        f"{swings[0]:.1f} across the ravine, where 1 would have done.",
        "Nesterov's rule first looks ahead to where momentum alone would carry it, and takes the gradient "
        f"there. It sees the far wall coming and brakes, so it travels {swings[1]:.1f} across and needs "
        f"{steps_to(nesterov, 0.001)} steps.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    return [
        Picture("The paths", partial(tw.plot.contour, runs, xlim=(-4.4, 1.4), ylim=(-2, 2))),
        Picture("The loss", partial(tw.plot.loss, runs)),
        Picture("Nesterov's first steps", partial(_look_ahead, runs["nesterov"])),
    ]


def _look_ahead(run: tw.Run, ax: Any) -> None:
    from thalweg.views.canvas import INK

    path = run.history.x[: FIRST_STEPS + 1]
    ahead = path[1:-1] + GAMMA * np.diff(path[:-1], axis=0)
    gaps = np.full_like(ahead, np.nan)
    coast, correct = (np.stack([end, ahead, gaps], axis=1).reshape(-1, 2).T for end in (path[1:-1], path[2:]))
    ax.plot(*coast, "--", color=INK, linewidth=1, label="momentum alone")
    ax.plot(*ahead.T, "D", color=INK, markersize=4, label="look-ahead")
    ax.plot(*correct, color="#5d3a9b", linewidth=1.4, label="its gradient's step")
    tw.plot.contour({"nesterov": run}, xlim=(-4.1, path[-1, 0]), ylim=(-0.7, 1.1), ax=ax)
