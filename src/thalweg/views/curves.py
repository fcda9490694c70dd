"""Curves against the step: the loss, on a scale where convergence can be seen, and a parameter."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator

from thalweg.core.history import History
from thalweg.core.run import Run, Verdict
from thalweg.core.text import numeral
from thalweg.errors import unknown
from thalweg.views.canvas import axes, colour_of, crossings_of, finish, reveal, trail
from thalweg.views.runs import (
    MOST_DRAWN,
    Runs,
    early_and_even,
    held_out_loss,
    labelled,
    names_of,
    position_of,
    thinned,
)

SCALES = ("auto", "gap", "log", "linear")
ROUNDING = 1e-13  # a gap below this share of the loss would draw as a scribble
HUGE = 1e150  # Matplotlib's ticks overflow long before a float does
ZERO_LOSS = 1e-12  # of the starting loss: a run that falls below it is taken to head for zero
AT_THE_LOWEST = 1e-4  # of the whole fall: a converged run this near the lowest loss vouches for it
GAP_RANGE, LOSS_RANGE = 100, 20  # the ratios of largest to smallest that are worth a log scale
UNBOUNDED_RANGE = 1000  # the same, for a loss that falls below zero without end
EARLY_PART = 20  # curves that settle within the axis's length over this get a log scale of steps
FEW_STEPS = 100  # so many are always told apart on a linear scale
SETTLED = 0.1  # of its drawn height: a curve this near its end has settled
# A log scale reaches no further below the start, and no further above it, than these factors.
DEEPEST, HIGHEST = 1e-24, 1e12
FEW_DECADES = (5, 300)  # ratios of largest to smallest at which powers of ten alone give too few ticks
MOST_TICKS = 8  # on a log scale
HEADROOM = 1e3  # times the highest of the other runs: where one that diverged leaves a log scale


def loss(runs: Runs, *, scale: str = "auto", ax: Axes | None = None) -> Axes:
    """Draw the loss at each step, with that of any held-out rows as a dashed line, and return the axes.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        scale: "linear", "log", or "gap": the loss above the lowest that any run reached, on a log scale.
            "auto" takes the gap where a run converged to a loss that is not zero.
        ax: The axes to draw on. The default is a new figure.
    """
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    shown = labelled(runs)
    every = list(shown.values())
    lowest = min(run.history.loss.min() for run in every)
    start = max(run.history.loss[0] for run in every)
    scale = _scale(every, start, lowest) if scale == "auto" else scale
    base = lowest if scale == "gap" else 0.0
    # A large model's history keeps few points, but its learning curve has the loss after every pass.
    histories = [_longer(thinned(run.history), getattr(run, "learning_curve", None)) for run in every]
    watched = {run: curve for run in every if (curve := _held_out_curve(run)) is not None}
    if watched and scale == "gap":
        base = lowest = min(lowest, *(np.nanmin(curve[1]) for curve in watched.values()))
    heights = [np.clip(history.loss - base, -HUGE, HUGE) for history in histories]
    heights = [np.where(np.abs(each) < ROUNDING * abs(base), 0, each) for each in heights]

    ax = axes(ax)
    if scale != "linear":
        _scale_by_logs(ax, np.concatenate(heights), start - base)
    _draw(ax, shown, [history.step for history in histories], heights)
    for run, (steps, losses) in watched.items():
        points = np.column_stack([steps, np.clip(losses - base, -HUGE, HUGE)])
        reveal(ax, steps, points, "--", color=colour_of(ax, run), linewidth=1.2)
    _stop_short_of_a_blow_up(ax, every, heights)
    notes = ["dashed lines are the loss of the held-out rows"] if watched else []
    return finish(ax, "step", f"loss above the lowest, {numeral(lowest, 7)}" if base else "loss", notes)


def _longer(history: History, curve: Any) -> Any:
    """The learning curve if it has more points than the history, and few enough to draw."""
    return curve if curve is not None and len(history.step) < len(curve.step) <= MOST_DRAWN else history


def _held_out_curve(run: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """The steps and the losses of a run's held-out rows, if it has any."""
    if held_out_loss(run) is None:
        return None
    steps, _, losses = run.learning_curve
    kept = early_and_even(len(steps), MOST_DRAWN)
    return steps[kept], losses[kept]


def _scale(runs: list[Run], start: float, lowest: float) -> str:
    losses = np.concatenate([run.history.loss for run in runs])
    gaps = losses[losses > lowest] - lowest
    if start > 0 and 0 <= lowest <= ZERO_LOSS * start and len(gaps) > 1:
        return "log"
    if lowest < -UNBOUNDED_RANGE * abs(start) < 0 and any(run.verdict == Verdict.UNBOUNDED for run in runs):
        return "log"
    # The gap to where an unfinished run happened to stop would plunge as if it had converged.
    reached = any(run.success and run.fun - lowest <= AT_THE_LOWEST * (start - lowest) for run in runs)
    if reached and len(gaps) and gaps.max() > GAP_RANGE * gaps.min():
        return "gap"
    return "log" if lowest > 0 and losses.max() > LOSS_RANGE * lowest and len(losses) > 2 else "linear"


def _scale_by_logs(ax: Axes, heights: np.ndarray, start: float) -> None:
    """A log scale has no zero, so where one is reached, the scale turns linear just above it."""
    sizes = np.abs(heights[heights != 0])
    least = max(sizes.min(), DEEPEST * abs(start), 1e-300) if len(sizes) else 1.0
    if heights.min() >= least:
        ax.set_yscale("log")
        if FEW_DECADES[0] * least < heights.max() < FEW_DECADES[1] * least:
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ax.yaxis.set_major_formatter(lambda value, _: numeral(value, 1))
            ax.yaxis.minorticks_off()
        return
    most = min(max(sizes.max(initial=0), least), HIGHEST * abs(start) or 1)
    first, last = np.floor(np.log10([least, most]))
    stride = max(1, np.ceil((last - first) / MOST_TICKS))
    ax.set_yscale("symlog", linthresh=10.0**first, linscale=stride * 0.8)
    ax.yaxis.minorticks_off()
    if heights.min() >= 0:
        ax.yaxis.set_major_locator(FixedLocator([0, *10.0 ** np.arange(first, last + 2, stride)]))


def _stop_short_of_a_blow_up(ax: Axes, runs: list[Run], heights: list[np.ndarray]) -> None:
    """Let a run that diverged leave through the top, so that it doesn't flatten all the others."""
    tame = [
        each[: 1 + each.argmin()] if run.verdict == Verdict.DIVERGED else each
        for run, each in zip(runs, heights, strict=True)
    ]
    low, high = min(each.min() for each in tame), max(each.max() for each in tame)
    top = (
        2 * high - low
        if ax.get_yscale() == "linear"
        else abs(high) * (HEADROOM if len(runs) > 1 else HIGHEST)
    )
    if low < top < max(each.max() for each in heights):
        scale = ax.yaxis.get_transform()
        ends = scale.transform([low, top])
        ax.set_ylim(*scale.inverted().transform([ends[0] - np.ptp(ends) / 20, ends[1]]))


def _draw(ax: Axes, runs: dict[str, Run], steps: list[np.ndarray], heights: list[np.ndarray]) -> None:
    """Draw the curves. The steps get a log scale if one of them settles near the start of the axis."""
    longest, crowded = max(each[-1] for each in steps), False
    for (label, run), each, height in zip(runs.items(), steps, heights, strict=True):
        drawn = ax.yaxis.get_transform().transform(height)
        trail(ax, run, label, each, np.array([each, height]), crossings_of(drawn))
        moving = np.flatnonzero(np.abs(drawn - drawn[-1]) > SETTLED * np.ptp(drawn))
        crowded |= len(moving) > 0 and each[moving[-1] + 1] < longest / EARLY_PART
    if crowded and longest > FEW_STEPS:
        ax.set_xscale("symlog", linthresh=1, linscale=0.4)
        ax.set_xlim(-0.2, 1.3 * longest)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.grid(alpha=0.25)


def parameter(runs: Runs, which: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """Draw the value of one parameter at each step, and return the axes.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        which: The parameter's name or position.
        ax: The axes to draw on. The default is a new figure.
    """
    shown = labelled(runs)
    positions = [position_of(run, which) for run in shown.values()]
    histories = [thinned(run.history) for run in shown.values()]
    values = [history.x[:, at].clip(-HUGE, HUGE) for history, at in zip(histories, positions, strict=True)]
    ax = axes(ax)
    _draw(ax, shown, [history.step for history in histories], values)
    return finish(ax, "step", names_of(next(iter(shown.values())), positions[:1])[0])
