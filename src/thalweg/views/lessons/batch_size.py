"""The batch size: more steps for each pass, against more noise in each step."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.runs import landscape_of
from thalweg.views.sections import Picture, Section

MAP: dict[str, Any] = {"xlim": (-0.3, 3.9), "ylim": (-0.3, 3.1)}


def rows() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=128)
    return {"x": x, "y": 3 * x + 2 + rng.normal(size=128)}


def experiment() -> dict[str, tw.Run]:
    line = partial(
        tw.minimize, "(y - (w*x + b))^2", {"w": 0, "b": 0}, data=rows(),
        method="sgd", learning_rate=0.05, max_iter=10, tol=0,
    )  # fmt: skip
    return {
        "1 row": line(batch_size=1),
        "16 rows": line(batch_size=16),
        "all 128 rows": line(batch_size=128),
        "1 row, decaying": line(batch_size=1, schedule="cosine"),
    }


def scenes() -> Scenes:
    sgd = {"method": "sgd", "learning_rate": 0.05, "max_iter": 10, "tol": 0}
    runs = {
        "1 row": {**sgd, "batch_size": 1},
        "16 rows": {**sgd, "batch_size": 16},
        "all 128 rows": {**sgd, "batch_size": 128},
        "1 row, decaying": {**sgd, "batch_size": 1, "schedule": "cosine"},
    }
    problem = {"formula": "(y - (w*x + b))^2", "start": {"w": 0, "b": 0}, "data": rows()}
    return {"Three batch sizes": {**problem, **MAP, "runs": runs}}


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    one, some, every, decaying = runs.values()
    sizes = {label: run for label, run in runs.items() if run is not decaying}
    single = only(runs, "1 row")
    lowest = _lowest_loss(one)
    noisy, calm, settled = (_last_pass(run).mean() - lowest for run in (one, some, decaying))
    return [
        Section(
            "Small batches give more steps, and noisier ones",
            [
                "A batch is the set of rows that one step reads, and a pass is one reading of all the rows. "
                f"We fit a line to 128 rows. Every run makes {one.nit} passes at a learning rate of "
                f"{one.learning_rate:g}, so they all read the same amount. The best line has a loss of "
                f"{lowest:.3f}.",
                f"With all the rows in each batch, every step is well aimed, but there are only "
                f"{every.history.step[-1]} steps. The run is still under way, at a loss of {every.fun:.3f}.",
                f"With one row in each batch there are {one.history.step[-1]:,} steps. The run gets near the "
                "minimum within its first pass, but it never settles, because each row pulls it its own "
                f"way. Over the last pass, its loss is on average {noisy:.2g} above the best.",
                f"Batches of 16 rows give {some.history.step[-1]} steps, which are enough to arrive. Most of "
                f"the noise cancels within each batch, so the loss stays only {calm:.2g} above the best. A "
                "computer also handles 16 rows together faster than it handles them one by one.",
            ],
            [
                Picture("The paths", partial(tw.plot.contour, sizes, **MAP)),
                Picture("The loss against the rows read", partial(_by_pass, sizes, lowest)),
                Picture("The fitted lines", partial(tw.plot.fit, sizes)),
            ],
        ),
        Section(
            "A falling rate calms the noise too",
            [
                "The noise in a step is in proportion to the rate. So we can keep the batches of one row, "
                "and let the rate fall to zero along a cosine curve. The early steps are as quick as before, "
                f"and over the last pass the loss is only {settled:.2g} above the best."
            ],
            [
                Picture("The slope w at each step", partial(tw.plot.parameter, single, "w")),
                Picture("The loss against the rows read", partial(_by_pass, single, lowest)),
            ],
        ),
    ]


def _lowest_loss(run: tw.Run) -> float:
    points = rows()
    return float(landscape_of(run).losses(np.polyfit(points["x"], points["y"], 1)[None])[0])


def _last_pass(run: tw.Run) -> np.ndarray:
    return run.history.loss[-(run.history.step[-1] // run.nit) :]


def _by_pass(runs: dict[str, tw.Run], lowest: float, ax: Any) -> None:
    from thalweg.views.canvas import crossings_of, finish, trail

    ax.set_yscale("log")
    for label, run in runs.items():
        steps, losses, _ = run.history
        heights = losses - lowest
        trail(
            ax,
            run,
            label,
            steps,
            np.array([steps * run.nit / steps[-1], heights]),
            crossings_of(np.log(heights)),
        )
    ax.grid(alpha=0.25)
    finish(ax, "passes over the rows", "loss above the best")
