"""The data beside its fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from thalweg.core.run import Observations, Run
from thalweg.errors import InputError
from thalweg.views.bars import coefficients
from thalweg.views.canvas import (
    COLOURS,
    INK,
    MOST_POINTS,
    SIZE,
    axes,
    colour,
    colour_of,
    finish,
    fitted_line,
    scatter,
)
from thalweg.views.curve_plot import curve_figure, is_curve, with_band
from thalweg.views.lettering import LONGEST_TICK, name_ticks
from thalweg.views.ranges import padded
from thalweg.views.runs import Runs, are_groups, best, labelled, landscape_of, linear_landscape_of

MOST_CLASSES = 30  # whose names fit along an axis
MOST_COUNTED = 10  # classes whose cells have room for a count
MOST_UPRIGHT = 45  # characters of the classes' names that fit side by side
CURVE_POINTS, BOUNDARY_POINTS = 400, 200  # along each side, so that no corners show
DASHES = ("solid", "dashed", "dotted", "dashdot")


def fit(runs: Runs, *, ax: Axes | None = None) -> Axes:
    """Draw the data with the fitted line or curve, or with the decision boundary, and return the axes.

    A model with more columns than that can show is drawn as predicted against actual. One fitted curve also
    gets error bars and its band. The fits of many groups get a small panel each.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        ax: The axes to draw on. The default is a new figure, which adds a model's coefficients, or a curve's
            residuals and parameters.
    """
    if are_groups(runs):
        from thalweg.views.curve_groups import groups_figure

        if ax is not None:
            raise InputError("the groups need a figure of their own. To draw one on ax, pass fits[key]")
        return groups_figure(runs)
    shown = labelled(runs)
    seen = observed(best(shown))
    if seen is None:
        raise InputError("this run fitted no data, so there is no fit to draw. Try contour or loss")
    if len(shown) == 1 and is_curve(run := best(shown)):
        label = next(iter(shown)) if isinstance(runs, Mapping) else "fit"
        if ax is None:
            return curve_figure(run, label)
        return finish(ax, *with_band(run, label, axes(ax)))
    if ax is None and has_many_columns(seen):
        from matplotlib import pyplot

        ax, beside = pyplot.subplots(1, 2, figsize=(2 * SIZE[0], SIZE[1]), layout="constrained")[1]
        coefficients(shown, ax=beside)
    if seen.classes is None:
        draw = _against_actual if has_many_columns(seen) else _curve
    elif has_many_columns(seen):
        draw = confusion
    else:
        draw = _probabilities if seen.inputs.shape[1] == 1 else _boundary
    ax = axes(ax)
    xlabel, ylabel, *notes = draw(ax, shown, seen)
    return finish(ax, xlabel, ylabel, [*notes, landscape_of(best(shown)).note])


def observed(run: Run) -> Observations | None:
    with np.errstate(all="ignore"):
        return landscape_of(run).observations(run.x)


def has_many_columns(seen: Observations) -> bool:
    if seen.classes is None:
        return seen.inputs.shape[1] != 1
    return seen.inputs.shape[1] not in (1, 2) or len(seen.classes) > len(COLOURS)


def _predictions(run: Run, inputs: np.ndarray, x: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return landscape_of(run).predict(x, inputs)


def _curve(ax: Axes, runs: dict[str, Run], seen: Observations) -> Sequence[str]:
    x = seen.inputs[:, 0]
    along = np.linspace(x.min(), x.max(), CURVE_POINTS)
    scatter(ax, x, seen.target, INK, "data")
    ax.margins(y=0.12)
    ax.set_ylim(ax.get_ylim())  # a fit that missed must not squash the data
    for label, run in runs.items():
        heights = partial(_predictions, run, along[:, None])
        fitted_line(ax, run, along, heights, color=colour_of(ax, run), label=label)
    return seen.input_names[0], seen.target_name


def _probabilities(ax: Axes, runs: dict[str, Run], seen: Observations) -> Sequence[str]:
    """Each class's probability along the one column, over a row of ticks for that class's rows."""
    x, classes = seen.inputs[:, 0], list(seen.classes or ())
    along = np.linspace(x.min(), x.max(), CURVE_POINTS)
    for position, name in enumerate(classes):
        own = x[seen.target == position][:MOST_POINTS]
        height = np.full(len(own), -0.06 * (position + 1))
        ax.plot(own, height, "|", color=colour(position), alpha=0.6, label=str(name))
    soft = all((linear := linear_landscape_of(run)) and linear.has_probabilities for run in runs.values())
    for (label, run), dashes in zip(runs.items(), cycle(DASHES)):
        for position in range(len(classes)):
            heights = partial(_probability, run, along[:, None], position, soft)
            fitted_line(ax, run, along, heights, color=colour(position), linestyle=dashes)
        ax.plot([], [], color=INK, linestyle=dashes, label=label if len(runs) > 1 else None)
    ax.set_yticks(np.linspace(0, 1, 5 if soft else 2))
    return seen.input_names[0], f"{'probability' if soft else 'choice'} of {seen.target_name}"


def _probability(run: Run, inputs: np.ndarray, position: int, soft: bool, x: np.ndarray) -> np.ndarray:
    """One class's softmax probability at parameters `x`; unless `soft`, whether the class is chosen."""
    scores = _predictions(run, inputs, x)
    behind = scores - scores.max(axis=1, keepdims=True)
    odds = np.exp(behind) if soft else behind == 0
    return odds[:, position] / odds.sum(axis=1)


def _boundary(ax: Axes, runs: dict[str, Run], seen: Observations) -> Sequence[str]:
    classes = list(seen.classes or ())
    for position, name in enumerate(classes):
        points = seen.inputs[seen.target == position]
        scatter(ax, points[:, 0], points[:, 1], colour(position), str(name))
    x, y = np.meshgrid(
        np.linspace(*ax.get_xlim(), BOUNDARY_POINTS), np.linspace(*ax.get_ylim(), BOUNDARY_POINTS)
    )
    for (label, run), dashes in zip(runs.items(), cycle(DASHES)):
        scores = _predictions(run, np.column_stack([x.ravel(), y.ravel()]), run.x).T.reshape(-1, *x.shape)
        for position, score in enumerate(scores):
            lead = score - np.delete(scores, position, axis=0).max(axis=0)
            if run is best(runs) and lead.max() > 0:
                ax.contourf(x, y, lead, [0, lead.max()], colors=colour(position), alpha=0.1)
            if position and lead.min() < 0 < lead.max():
                ax.contour(x, y, lead, [0], colors=INK, linewidths=1, linestyles=dashes)
        ax.plot([], [], color=INK, lw=1, linestyle=dashes, label=label if len(runs) > 1 else "boundary")
    return seen.input_names


def _against_actual(ax: Axes, runs: dict[str, Run], seen: Observations) -> Sequence[str]:
    for label, run in runs.items():
        own = observed(run) or seen
        scatter(ax, own.target, own.fitted, colour_of(ax, run), label)
    low, high = np.nanquantile([seen.target, seen.fitted.clip(*padded(seen.target, 1))], [0, 1])
    ax.set(xlim=(limits := padded(np.array([low, high]), 0.05)), ylim=limits)
    ax.locator_params(nbins=5)
    middle = float(low + high) / 2
    ax.axline((middle, middle), slope=1, color=INK, linewidth=1, label="a perfect fit")
    return f"actual {seen.target_name}", f"predicted {seen.target_name}"


def confusion(ax: Axes, runs: dict[str, Run], seen: Observations) -> Sequence[str]:
    """Draw how often each class is taken for each. Returns the axes' labels, and then any notes."""
    classes = list(seen.classes or ())
    actual, predicted = seen.target.astype(int), seen.fitted.astype(int)
    weight = np.ones(len(actual)) if seen.weight is None else seen.weight
    sizes = np.bincount(actual, weight, len(classes))
    common = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    counts = np.array(
        [np.bincount(predicted, weight * (actual == each), len(classes))[common] for each in common]
    ).T
    shares = counts / np.where(sizes[common] > 0, sizes[common], 1)
    picture = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, origin="lower", aspect="auto")
    ax.figure.colorbar(picture, ax=ax, label="share of the actual class", aspect=30, pad=0.02)
    for row, column in np.argwhere(counts) if len(common) <= MOST_COUNTED else ():
        shade = "white" if shares[row, column] > 0.6 else INK
        count = counts[row, column]
        label = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"  # weights needn't be whole
        ax.text(column, row, label, ha="center", va="center", color=shade, fontsize="small")
    names = [classes[each] for each in common]
    length = sum(min(len(str(name)), LONGEST_TICK) for name in names)
    name_ticks(ax.xaxis, names, rotation=90 if length > MOST_UPRIGHT else 0)
    name_ticks(ax.yaxis, names)
    notes = [f"The {len(common)} commonest of {len(classes):,} classes."] * (len(common) < len(classes))
    notes += [f"The best run: {label}." for label in runs if len(runs) > 1 and runs[label] is best(runs)]
    return f"actual {seen.target_name}", f"predicted {seen.target_name}", *notes
