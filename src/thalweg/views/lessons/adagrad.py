"""AdaGrad: where its formula comes from, what it approximates, and what it does for a rare column."""

from functools import partial
from typing import Any

import numpy as np

import thalweg as tw
from thalweg.views.lessons import only
from thalweg.views.runs import Picture


def experiment() -> dict[str, tw.Run]:
    class OverRootMeanSquare(tw.Rule):
        def step(self, gradient, velocity, squares, rate, t):  # type: ignore[no-untyped-def]
            squares = squares + gradient**2
            return -rate * gradient / np.sqrt(squares / (t + 1)), velocity, squares

    bowl = partial(tw.minimize, "x^2 + 25*y^2", {"x": -4, "y": 2}, learning_rate=1, max_iter=60, tol=0)
    rng = np.random.default_rng(0)
    common, rare = rng.choice([-1, 1], size=1000), np.arange(1000) % 50 == 0
    rows = {"common": common, "rare": 1.0 * rare, "y": common + rare + rng.choice([-1, 1], size=1000)}
    return {
        "the long way": bowl(method=OverRootMeanSquare(), schedule="inverse_sqrt"),
        "AdaGrad": bowl(method="adagrad"),
        "slope over curvature": tw.minimize("25*y^2", {"y": 2}, method="gd", learning_rate=1 / 50),
        "rare column": tw.minimize(
            "(y - u*common - v*rare)^2", {"u": 0, "v": 0}, data=rows,
            method="adagrad", learning_rate=0.5, batch_size=1, max_iter=1, tol=0,
        ),
    }  # fmt: skip


def explain(runs: dict[str, tw.Run]) -> list[str]:
    long_way, adagrad, newton, rare = runs.values()
    apart = np.abs(long_way.history.x - adagrad.history.x).max()
    before, after = newton.history.x[:2, 0]
    moves = np.abs(np.diff(rare.history.x, axis=0))[500:]
    common_step, rare_step = moves.sum(axis=0) / np.count_nonzero(moves, axis=0)
    return [
        "Give each parameter the decaying rate η/√(t+1), over the root mean square of its own gradients so "
        "far, √(Σg²/(t+1)). The √(t+1) cancels, and leaves AdaGrad: θ ← θ − η·g/√Σg². Computed both ways, "
        f"the paths differ by at most {apart:.1g} in {adagrad.nit} steps.",
        "Why divide? A steep slope doesn't mean a distant minimum: on a parabola, the best step is the "
        f"slope over the curvature. For 25y² at y = {before:g} that is {(before - after) * 50:g}/50, and "
        f"one such step lands on y = {after:g}. AdaGrad lets the past gradients' size stand in for the "
        "curvature, at no extra cost.",
        "A column that is seldom used has a small Σg², so it keeps its large steps. Here v's column "
        f"is in 1 row of 50. Late in the pass its steps average {rare_step:.2g}, which is "
        f"{rare_step / common_step:.1f} times the {common_step:.2g} of the common column's u.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    return [
        Picture("Two formulas, one path", partial(_both_ways, runs)),
        Picture("The best step", partial(tw.plot.surface, only(runs, "slope"), xlim=(-2.4, 2.4))),
        Picture("A rare column takes larger steps", partial(_step_sizes, runs["rare column"])),
    ]


def _both_ways(runs: dict[str, tw.Run], ax: Any) -> None:
    from thalweg.views.canvas import colour_of

    rings = {"color": colour_of(ax, runs["the long way"]), "fillstyle": "none", "markersize": 9, "zorder": 3}
    ax.plot(*runs["the long way"].history.x[:12].T, "o", label="the long way's first steps", **rings)
    tw.plot.contour(only(runs, "AdaGrad"), xlim=(-4.5, 1), ylim=(-0.6, 2.3), ax=ax)


def _step_sizes(run: tw.Run, ax: Any) -> None:
    from thalweg.views.canvas import GREY, colour_of, finish

    sizes = np.abs(np.diff(run.history.x, axis=0))
    sizes[sizes == 0] = np.nan
    ax.semilogy(run.history.step[1:], sizes[:, 0], ".", color=GREY, markersize=3, label="u, common")
    ax.semilogy(run.history.step[1:], sizes[:, 1], "o", color=colour_of(ax, run), label="v, rare")
    finish(ax, "step", "size of the step")
