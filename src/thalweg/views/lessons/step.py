"""Why a step goes against the gradient: the first-order view, and where it stops holding."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes
from thalweg.views.runs import landscape_of
from thalweg.views.sections import Picture, Section

ANGLES = np.arange(-180, 181)


def experiment() -> dict[str, tw.Run]:
    step = partial(tw.minimize, "x^2 + 3*y^2", {"x": -2, "y": 1}, method="gd", max_iter=1, tol=0)
    return {
        "short step": step(learning_rate=0.04),
        "longer step": step(learning_rate=0.2),
        "too long": step(learning_rate=0.45),
    }


def change(run: tw.Run, angles: Any = 0, shares: Any = 1) -> tuple[np.ndarray, np.ndarray]:
    """The loss's true change, and Taylor's, were the step turned by `angles` and scaled by `shares`."""
    start, end = run.history.x
    turns = np.atleast_1d(shares * np.exp(1j * np.radians(angles))) * complex(*(end - start))
    moves = np.column_stack([turns.real, turns.imag])
    gradient = (start - end) / run.learning_rate
    return landscape_of(run).losses(start + moves) - run.history.loss[0], moves @ gradient


def length(run: tw.Run) -> float:
    return float(np.linalg.norm(run.history.x[1] - run.history.x[0]))


def scenes() -> Scenes:
    rates = {"short step": 0.04, "longer step": 0.2, "too long": 0.45}
    one_step = {"method": "gd", "max_iter": 1, "tol": 0}
    runs = {label: {**one_step, "learning_rate": rate} for label, rate in rates.items()}
    problem = {"formula": "x^2 + 3*y^2", "start": {"x": -2, "y": 1}}
    return {"Three steps": problem | {"xlim": (-3.7, 1.3), "ylim": (-2.1, 2.6), "runs": runs}}


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    short, longer, too_long = runs.values()
    off = abs(ANGLES[change(short, ANGLES)[0].argmin()])
    true, taylor = np.hstack([change(run) for run in runs.values()])
    return [
        Section(
            "Which way to step",
            [
                "The gradient g lists the slope of the loss along each parameter. Inside a small circle the "
                "loss is nearly a tilted plane, so a move d changes it by about g·d. That is Taylor's "
                "formula to first order. On the circle, g·d is lowest where d points straight against g. "
                "This gives the rule θ ← θ − η·g, where θ holds the parameters and η is the learning rate.",
                f"On a circle of radius {length(short):.2f}, the plane promises a change of {taylor[0]:.2f}, "
                f"and the step gets {true[0]:.2f}. If we try 360 directions, the best of them is only {off}° "
                "from the one that the rule took.",
            ],
            [
                Picture("Three steps, and their circles", partial(_circles, runs)),
                Picture("Round the small circle", partial(_around, short)),
            ],
        ),
        Section(
            "How far to step",
            [
                "The learning rate sets the radius of the circle. The plane knows nothing of how the loss "
                f"curves, so its promise gets worse as the circle grows. At radius {length(longer):.2f} it "
                f"promises {taylor[1]:.2f}, and the step gets {true[1]:.2f}. At radius "
                f"{length(too_long):.2f} it promises {taylor[2]:.2f}, but the loss goes up by {true[2]:.2f}."
            ],
            [
                Picture("Along the step", partial(_along, runs)),
                Picture("The loss before and after the step", partial(tw.plot.loss, runs)),
            ],
        ),
    ]


def _circles(runs: dict[str, tw.Run], ax: Any) -> None:
    from thalweg.views.canvas import colour_of

    for run in runs.values():
        circle = complex(*run.history.x[0]) + length(run) * np.exp(1j * np.radians(ANGLES))
        ax.plot(circle.real, circle.imag, "--", color=colour_of(ax, run), linewidth=1, zorder=3)
    tw.plot.contour(runs, xlim=(-3.7, 1.3), ylim=(-2.1, 2.6), ax=ax)
    ax.set_aspect("equal")


def _along(runs: dict[str, tw.Run], ax: Any) -> None:
    shares, longest = np.linspace(0, 1.05, 100), runs["too long"]
    steps = [(length(run), label, run) for label, run in runs.items()]
    _against_taylor(ax, shares * length(longest), change(longest, shares=shares), steps, "length of the step")


def _around(run: tw.Run, ax: Any) -> None:
    _against_taylor(ax, ANGLES, change(run, ANGLES), [(0, "the step", run)], "degrees from −g")


def _against_taylor(ax: Any, x: np.ndarray, changes: Any, steps: list[Any], xlabel: str) -> None:
    from thalweg.views.canvas import GREY, INK, colour_of, finish

    ax.plot(x, changes[0], color=INK, label="true")
    ax.plot(x, changes[1], "--", color=GREY, label="first order, g·d")
    for at, label, run in steps:
        ax.plot(at, change(run)[0], "o", color=colour_of(ax, run), label=label)
    ax.grid(alpha=0.25)
    finish(ax, xlabel, "change in the loss")
