"""Adam: its two averages, its indifference to the loss's units, and its bias correction."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section

MAP: dict[str, Any] = {"xlim": (-4.5, 2.8), "ylim": (-1.7, 2.4)}


def experiment() -> dict[str, tw.Run]:
    class Uncorrected(tw.Adam):
        def step(self, gradient, velocity, squares, rate, t):  # type: ignore[no-untyped-def]
            velocity = 0.9 * velocity + 0.1 * gradient
            squares = 0.999 * squares + 0.001 * gradient**2
            return -rate * velocity / np.sqrt(squares), velocity, squares

    start = {"x": -4, "y": 2}
    ravine = partial(tw.minimize, "x^2 + 500*y^2", start)
    return {
        "plain": ravine(method="gd", learning_rate=0.001),
        "Adam": ravine(method="adam", learning_rate=0.2),
        "loss × 1,000": tw.minimize("1000*(x^2 + 500*y^2)", start, method="adam", learning_rate=0.2),
        "uncorrected": ravine(method=Uncorrected(), learning_rate=0.2, max_iter=40, tol=0),
    }


def scenes() -> Scenes:
    adam, problem = {"method": "adam", "learning_rate": 0.2}, {"start": {"x": -4, "y": 2}, **MAP}
    both = {"plain": {"method": "gd", "learning_rate": 0.001}, "Adam": adam}
    return {
        "A narrow ravine": problem | {"formula": "x^2 + 500*y^2", "runs": both},
        "In other units": problem | {"formula": "1000*(x^2 + 500*y^2)", "runs": {"loss × 1,000": adam}},
    }


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    plain, adam, magnified, uncorrected = runs.values()
    race, with_and_without = only(runs, "plain", "Adam"), only(runs, "Adam", "uncorrected")
    first_x, first_y = np.abs(adam.history.x[1] - adam.history.x[0])
    moves = _moves(uncorrected)
    return [
        Section(
            "Two running averages",
            [
                "The ravine x² + 500y² is very narrow. Its walls hold the learning rate of plain descent "
                "below 0.002. At half of that it drops to the floor at once, and then it "
                f"creeps, so it needs {steps_needed(plain):,} steps.",
                "Adam keeps two running averages for each parameter. The average v of the gradient is its "
                "momentum, and says which way to go. The average s of the squared gradient says how large "
                "that parameter's gradients usually are. The step is θ ← θ − η·v/√s.",
                "A steep slope and a gentle one thus give steps of about the same length, which is the rate "
                f"η. At the start, the slope along y is 250 times the slope along x, yet Adam moves x by "
                f"{first_x:.2g} and y by {first_y:.2g}. It needs {steps_needed(adam)} steps.",
                "The units of the loss cancel too. If we multiply the loss by 1,000, plain descent needs a "
                "rate that is 1,000 times smaller. Adam keeps its rate, takes the same path, and again needs "
                f"{steps_needed(magnified)} steps.",
            ],
            [
                Picture("The paths", partial(tw.plot.contour, race, **MAP)),
                Picture("The loss", partial(tw.plot.loss, race)),
            ],
        ),
        Section(
            "Why the averages are corrected",
            [
                "Each step keeps 90% of v and 99.9% of s. Both start at zero, so at first both are too "
                "small, and s is by far the worse. Adam makes up for that. At step t, counted from 1, it "
                "divides v by 1 − 0.9ᵗ and s by 1 − 0.999ᵗ. This is called the bias correction.",
                f"Without it, the first step along x is {moves[0]:.2f} instead of {first_x:.2g}, and the "
                f"steps grow to {moves.max():.2f}. The run is thrown far past the minimum before it turns.",
            ],
            [
                Picture("With and without the correction", partial(tw.plot.contour, with_and_without, **MAP)),
                Picture("The first steps along x", partial(_step_sizes, with_and_without)),
            ],
        ),
    ]


def _moves(run: tw.Run) -> np.ndarray:
    return np.abs(np.diff(run.history.x[:41, 0]))


def _step_sizes(runs: dict[str, tw.Run], ax: Any) -> None:
    from thalweg.views.canvas import GREY, finish, trail

    for label, run in runs.items():
        steps = run.history.step[1:41]
        trail(ax, run, label, steps, np.array([steps, _moves(run)]), crossings=0)
    ax.axhline(runs["Adam"].learning_rate, color=GREY, linestyle="--", linewidth=1, label="the rate η")
    finish(ax, "step", "size of the step")
