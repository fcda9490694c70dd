"""What momentum is for, what too much of it does, and how Nesterov's rule brakes."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section

GAMMA = tw.Nesterov().gamma
FIRST_STEPS = 9
MAP: dict[str, Any] = {"xlim": (-4.4, 1.4), "ylim": (-1.3, 1.3)}


def experiment() -> dict[str, tw.Run]:
    ravine = partial(tw.minimize, "x^2 + 20*y^2", {"x": -4, "y": 1})
    return {
        "plain": ravine(method="gd", learning_rate=0.048),
        "Momentum, γ = 0.5": ravine(method="momentum:gamma=0.5", learning_rate=0.048),
        "Momentum, γ = 0.9": ravine(method="momentum:gamma=0.9", learning_rate=0.006),
        "Nesterov, γ = 0.9": ravine(method="nesterov:gamma=0.9", learning_rate=0.006),
    }


def scenes() -> Scenes:
    ravine = {"formula": "x^2 + 20*y^2", "start": {"x": -4, "y": 1}, **MAP}
    damping = {
        "plain": {"method": "gd", "learning_rate": 0.048},
        "Momentum, γ = 0.5": {"method": "momentum:gamma=0.5", "learning_rate": 0.048},
    }
    overshoot = {
        "Momentum, γ = 0.9": {"method": "momentum:gamma=0.9", "learning_rate": 0.006},
        "Nesterov, γ = 0.9": {"method": "nesterov:gamma=0.9", "learning_rate": 0.006},
    }
    return {"A zigzag, damped": ravine | {"runs": damping}, "An overshoot": ravine | {"runs": overshoot}}


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    plain, damped, heavy, nesterov = runs.values()
    first, second = only(runs, "plain", "0.5"), only(runs, "0.9")
    return [
        Section(
            "Momentum damps the zigzag",
            [
                "The ravine x² + 20y² is steep across and gentle along. At a learning rate of "
                f"{plain.learning_rate:g}, each step of plain descent jumps over the floor and lands on the "
                f"other wall. It travels {_across(plain):.1f} across the ravine, where 1 would have done, "
                f"and it needs {steps_needed(plain)} steps.",
                "Momentum adds a share γ of its last move to each new step. Across the ravine, each push "
                "is opposite to the one before, so they partly cancel. Along the floor, the pushes all "
                "point the same way, so they add up. At the same rate, with γ = 0.5, it travels "
                f"{_across(damped):.1f} across and needs {steps_needed(damped)} steps.",
            ],
            [
                Picture("The paths", partial(tw.plot.contour, first, **MAP)),
                Picture("The position across the ravine", partial(_first_crossings, first)),
                Picture("The loss", partial(tw.plot.loss, first)),
            ],
        ),
        Section(
            "Too much momentum overshoots, and Nesterov's rule brakes",
            [
                "With γ = 0.9, the descent is like a heavy ball that is hard to stop. Even at the much lower "
                f"rate of {heavy.learning_rate:g}, it rolls past the floor and up the far wall. It travels "
                f"{_across(heavy):.1f} across and needs {steps_needed(heavy)} steps.",
                "Nesterov's rule first looks ahead to where momentum alone would carry it, and takes the "
                "gradient there. It sees the far wall coming, and brakes in time. With the same γ and the "
                f"same rate, it travels {_across(nesterov):.1f} across and needs "
                f"{steps_needed(nesterov)} steps.",
            ],
            [
                Picture("The paths", partial(tw.plot.contour, second, **MAP)),
                Picture("Nesterov's first steps", partial(_look_ahead, nesterov)),
                Picture("The loss", partial(tw.plot.loss, second)),
            ],
        ),
    ]


def _across(run: tw.Run) -> float:
    return float(np.abs(np.diff(run.history.x[:, 1])).sum())


def _first_crossings(runs: dict[str, tw.Run], ax: Any) -> None:
    tw.plot.parameter(runs, "y", ax=ax).set(xscale="linear", xlim=(0, 40))


def _look_ahead(run: tw.Run, ax: Any) -> None:
    from thalweg.views.canvas import GREY, INK, reveal

    path = run.history.x[: FIRST_STEPS + 1]
    ahead = path[1:-1] + GAMMA * np.diff(path[:-1], axis=0)
    steps, gaps = np.arange(2, FIRST_STEPS + 1), np.full_like(ahead, np.nan)
    coast, correct = (np.stack([end, ahead, gaps], axis=1).reshape(-1, 2) for end in (path[1:-1], path[2:]))
    reveal(ax, steps.repeat(3), coast, "--", color=GREY, linewidth=1, label="momentum alone")
    reveal(ax, steps, ahead, "o", color=INK, markersize=4, label="look-ahead")
    reveal(ax, steps.repeat(3), correct, "-", color=INK, linewidth=1.4, label="its gradient's step")
    tw.plot.contour({"Nesterov": run}, xlim=(-4.1, path[-1, 0]), ylim=(-0.7, 1.1), ax=ax)
