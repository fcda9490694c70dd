"""AdaGrad fits a line to ten points."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.grid import measure_grid
from thalweg.views.lessons import Scenes
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section

MAP: dict[str, Any] = {
    "marks": {"truth": (4.2, -150)},
    "xlim": (-1, 9),
    "ylim": (-250, 50),
    "resolution": 201,
}


def rows() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    x = rng.integers(-99, 100, size=10)
    y = (4.2 * x - 150) * rng.choice([0.9, 1.0, 1.1], size=10)
    return {"x": x, "y": y}


def experiment() -> dict[str, tw.Run]:
    run = tw.minimize(
        "(y - (w*x + b))^2", {"w": 0, "b": 0}, data=rows(),
        method="adagrad", learning_rate=1, batch_size="all", max_iter=100_000,
    )  # fmt: skip
    return {"AdaGrad": run}


def scenes() -> Scenes:
    runs = {"AdaGrad": {"method": "adagrad", "learning_rate": 1, "batch_size": "all", "max_iter": 100_000}}
    problem = {"formula": "(y - (w*x + b))^2", "start": {"w": 0, "b": 0}, "data": rows()}
    return {"Ten points": problem | {"xlim": MAP["xlim"], "ylim": MAP["ylim"], "runs": runs}}


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    run = runs["AdaGrad"]
    w, b = run.x
    grid = measure_grid(run, **MAP)
    (grid_w, grid_b), grid_loss = grid.lowest()
    truth = grid.plane.losses(grid.marks["truth"][None])[0]
    return [
        Section(
            "Fitting a line is finding the lowest point of a map",
            [
                "Ten points lie near the line y = 4.2x − 150. Each is 10% too low, exact, or 10% too high. "
                "We look for the slope w and the intercept b of the line that fits them best. The loss of a "
                "line is the mean of its squared errors, and the map shows that loss for every w and b.",
                f"The descent starts from w = 0 and b = 0, where the loss is {run.history.loss[0]:,.0f}. It "
                f"ends at w = {w:.3f}, b = {b:.2f}, where the loss is {run.fun:.2f}. Each point of its path "
                "on the map is one line through the data.",
            ],
            [
                Picture("The path", partial(tw.plot.contour, runs, **MAP)),
                Picture("The fitted line", partial(_beside_the_truth, runs)),
            ],
        ),
        Section(
            "Why it takes so long, and how we know that it is right",
            [
                "At a learning rate of 1, AdaGrad never moves a parameter by more than 1 in a step, and its "
                "steps shrink as it goes. The slope is found quickly, but the intercept has far to travel, "
                f"so the run needs {steps_needed(run):,} steps.",
                f"As a check, we try all {grid.losses.size:,} points of a grid, and find nothing better. The "
                f"best of them is w = {grid_w:.2f}, b = {grid_b:.1f}, with a loss of {grid_loss:.2f}. The "
                f"true line scores {truth:.2f}, which is worse, because the best fit to ten noisy points "
                "fits some of their noise too.",
            ],
            [
                Picture("The loss", partial(tw.plot.loss, runs)),
                Picture("The surface", partial(tw.plot.surface, runs, **MAP), "3d"),
            ],
        ),
    ]


def _beside_the_truth(runs: dict[str, tw.Run], ax: Any) -> None:
    x = np.array([-99, 99])
    ax.plot(x, 4.2 * x - 150, "--", color="grey", linewidth=1.2, label="truth")
    tw.plot.fit(runs, ax=ax)
