"""Curves against the step: the loss, on a scale where convergence can be seen, and a parameter."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from thalweg.descent.run import Run, Verdict
from thalweg.errors import unknown
from thalweg.views.canvas import axes, finish, trail
from thalweg.views.runs import Runs, labelled, names_of, position_of, thinned

SCALES = ("auto", "gap", "log", "linear")
HUGE = 1e150  # Matplotlib's ticks overflow long before a float does


def loss(runs: Runs, *, scale: str = "auto", ax: Axes | None = None) -> Axes:
    """Draw the loss at each step.

    `scale` is "linear", "log", or "gap": the loss above the lowest that any run reached, on a log
    scale. "auto" takes the gap where a run converged to a loss that is not zero.
    """
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    shown = labelled(runs)
    every = list(shown.values())
    lowest = min(run.history.loss.min() for run in every)
    start = max(run.history.loss[0] for run in every)
    scale = _scale(every, start, lowest) if scale == "auto" else scale
    base = lowest if scale == "gap" else 0.0
    histories = [thinned(run.history) for run in every]
    heights = [np.clip(history.loss - base, -HUGE, HUGE) for history in histories]
    if scale != "linear":
        heights = _above_zero(heights, start - base)

    ax = axes(ax)
    ax.set_yscale("linear" if scale == "linear" else "log")
    for (label, run), history, height in zip(shown.items(), histories, heights, strict=True):
        trail(ax, run, label, history.step, history.step, height)
    _stop_short_of_a_blow_up(ax, every, heights)
    _scale_steps(ax, [history.step[-1] for history in histories])
    ax.grid(alpha=0.25)
    return finish(ax, "step", f"loss above the lowest, {lowest:.7g}" if base else "loss")


def _scale(runs: list[Run], start: float, lowest: float) -> str:
    if start > 0 and 0 <= lowest <= 1e-12 * start:
        return "log"
    # The gap to where an unfinished run happened to stop would plunge as if it had converged.
    if any(run.success for run in runs) and start > lowest:
        return "gap"
    highest = max(run.history.loss.max() for run in runs)
    return "log" if lowest > 0 and highest > 20 * lowest else "linear"


def _above_zero(heights: list[np.ndarray], start: float) -> list[np.ndarray]:
    """A log scale has no zero: rest the curves on a floor just below their least positive height."""
    positive = np.concatenate([each[each > 0] for each in heights])
    floor = max(positive.min() / 3, 1e-24 * start) if len(positive) else 1.0
    return [np.maximum(each, floor) for each in heights]


def _stop_short_of_a_blow_up(ax: Axes, runs: list[Run], heights: list[np.ndarray]) -> None:
    """Let a run that diverged leave through the top, so that it doesn't flatten all the others."""
    tame = [
        each[: 1 + each.argmin()] if run.verdict == Verdict.DIVERGED else each
        for run, each in zip(runs, heights, strict=True)
    ]
    low, high = min(each.min() for each in tame), max(each.max() for each in tame)
    if ax.get_yscale() == "log":
        bottom, top = low / 3, high * (1e3 if len(runs) > 1 else 1e12)
    else:
        bottom, top = low - (high - low) / 20, high + (high - low)
    if bottom < top < max(each.max() for each in heights):
        ax.set_ylim(bottom, top)


def _scale_steps(ax: Axes, lengths: list[int]) -> None:
    if max(lengths) > 300 and (max(lengths) > 2000 or max(lengths) > 20 * min(lengths)):
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.2, 1.3 * max(lengths))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def parameter(runs: Runs, which: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """Draw the value of one parameter, given by name or position, at each step."""
    shown = labelled(runs)
    positions = [position_of(run, which) for run in shown.values()]
    ax = axes(ax)
    for (label, run), position in zip(shown.items(), positions, strict=True):
        steps, _, x = thinned(run.history)
        trail(ax, run, label, steps, steps, x[:, position].clip(-HUGE, HUGE))
    _scale_steps(ax, [run.history.step[-1] for run in shown.values()])
    ax.grid(alpha=0.25)
    return finish(ax, "step", names_of(run, [position])[0])
