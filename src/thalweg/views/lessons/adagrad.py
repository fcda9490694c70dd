"""AdaGrad: where its formula comes from, what it approximates, and what it does for a rare column."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.sections import Picture, Section


def rows() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    common, rare = rng.choice([-1, 1], size=1000), np.arange(1000) % 50 == 0
    return {"common": common, "rare": 1.0 * rare, "y": common + rare + rng.choice([-1, 1], size=1000)}


def experiment() -> dict[str, tw.Run]:
    class OverRootMeanSquare(tw.Rule):
        def step(self, gradient, velocity, squares, rate, t):  # type: ignore[no-untyped-def]
            squares = squares + gradient**2
            return -rate * gradient / np.sqrt(squares / (t + 1)), velocity, squares

    bowl = partial(tw.minimize, "x^2 + 25*y^2", {"x": -4, "y": 2}, learning_rate=1, max_iter=60, tol=0)
    return {
        "the long way": bowl(method=OverRootMeanSquare(), schedule="inverse_sqrt"),
        "AdaGrad": bowl(method="adagrad"),
        "slope over curvature": tw.minimize("25*y^2", {"y": 2}, method="gd", learning_rate=1 / 50),
        "rare column": tw.minimize(
            "(y - u*common - v*rare)^2", {"u": 0, "v": 0}, data=rows(),
            method="adagrad", learning_rate=0.5, batch_size=1, max_iter=1, tol=0,
        ),
    }  # fmt: skip


def scenes() -> Scenes:
    return {
        "A rate for each parameter": {
            "formula": "x^2 + 25*y^2",
            "start": {"x": -4, "y": 2},
            "runs": {"AdaGrad": {"method": "adagrad", "learning_rate": 1, "max_iter": 60, "tol": 0}},
        },
        "The best step": {
            "formula": "25*y^2",
            "start": {"y": 2},
            "runs": {"slope over curvature": {"method": "gd", "learning_rate": 1 / 50}},
        },
        "A rare column": {
            "formula": "(y - u*common - v*rare)^2",
            "start": {"u": 0, "v": 0},
            "data": rows(),
            "runs": {
                "rare column": {
                    "method": "adagrad",
                    "learning_rate": 0.5,
                    "batch_size": 1,
                    "max_iter": 1,
                    "tol": 0,
                }
            },
        },
    }


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    long_way, adagrad, newton, rare = runs.values()
    apart = np.abs(long_way.history.x - adagrad.history.x).max()
    before, after = newton.history.x[:2, 0]
    moves = np.abs(np.diff(rare.history.x, axis=0))[500:]
    common_step, rare_step = moves.sum(axis=0) / np.count_nonzero(moves, axis=0)
    return [
        Section(
            "Where the formula comes from",
            [
                "One learning rate can't suit both a steep parameter and a gentle one. So let each parameter "
                "divide its gradient g by the typical size of its own gradients so far, which is "
                "√(Σg²/(t+1)) at step t. Let the rate also decay, as η/√(t+1).",
                "The two √(t+1) cancel, and what is left is AdaGrad: θ ← θ − η·g/√Σg². We computed the path "
                f"both the long way and the short way. Over {adagrad.nit} steps, the two differ by at most "
                f"{apart:.1g}, which is only rounding.",
            ],
            [
                Picture("Two formulas, one path", partial(_both_ways, runs)),
                Picture("The loss", partial(tw.plot.loss, only(runs, "AdaGrad"))),
            ],
        ),
        Section(
            "Why dividing helps",
            [
                "A steep slope doesn't mean that the minimum is far away. On a parabola, the best step is "
                f"the slope divided by the curvature. For 25y² at y = {before:g}, that is "
                f"{(before - after) * 50:g}/50, and one such step lands on y = {after:g}. The curvature is "
                "costly to measure, so AdaGrad lets the size of the past gradients stand in for it.",
                "Dividing also helps a column that is seldom used. Its Σg² stays small, so its steps stay "
                "large. In the second picture, v belongs to a column that is zero in 49 rows out of 50. In "
                f"the second half of the run its steps average {rare_step:.2g}, which is "
                f"{rare_step / common_step:.1f} times the {common_step:.2g} of u, whose column is full.",
            ],
            [
                Picture("The best step", partial(tw.plot.surface, only(runs, "slope"), xlim=(-2.4, 2.4))),
                Picture("A rare column takes larger steps", partial(_step_sizes, rare)),
            ],
        ),
    ]


def _both_ways(runs: dict[str, tw.Run], ax: Any) -> None:
    from thalweg.views.canvas import colour_of, reveal

    steps, _, path = runs["the long way"].history
    style = {"color": colour_of(ax, runs["the long way"]), "markersize": 8, "zorder": 3}
    reveal(ax, steps, path, "o", label="the long way", **style)
    tw.plot.contour(only(runs, "AdaGrad"), xlim=(-4.5, 1), ylim=(-0.6, 2.3), ax=ax)


def _step_sizes(run: tw.Run, ax: Any) -> None:
    from thalweg.views.canvas import GREY, colour_of, finish, reveal

    steps, sizes = run.history.step[1:], np.abs(np.diff(run.history.x, axis=0))
    sizes[sizes == 0] = np.nan
    common, rare = (np.column_stack([steps, each]) for each in sizes.T)
    ax.set_yscale("log")
    reveal(ax, steps, common, "o", color=GREY, markersize=1.5, label="u, common")
    reveal(ax, steps, rare, "o", color=colour_of(ax, run), markersize=6, label="v, rare")
    finish(ax, "step", "size of the step")
