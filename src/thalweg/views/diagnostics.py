"""Pictures of predictions beside their targets: calibration, ranking and residuals."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from thalweg.blocks.rows import Block
from thalweg.core.run import Observations
from thalweg.core.text import shortened
from thalweg.model.model import Model
from thalweg.tables.encode.outcome import spelled_classes
from thalweg.views.canvas import GREY, INK, colour, finish, scatter
from thalweg.views.fits import confusion
from thalweg.views.sections import Picture

BINS, LEAST_BINS, ROWS_PER_BIN = 10, 3, 20  # calibration is by deciles, or fewer bins if rows are few
MOST_VERTICES = 1000  # of a curve: about one for each pixel
LABEL_LENGTH = 13  # of a class on both axes, which leaves room for the picture
SHADE = colour(1)


def diagnostic_pictures(model: Model, predicted: Block) -> list[Picture]:
    """The pictures that suit the model. The `rows` of `predicted` are linear predictions."""
    z, target = np.asarray(predicted.rows), predicted.target
    weight = np.ones(len(z)) if predicted.weight is None else predicted.weight
    name = model.target or "y"
    if model.classes is None and model.link == "log":
        size = np.ones(len(z)) if predicted.offset is None else np.exp(predicted.offset)
        rates = model.predictions(z) / size, target / size, weight * size
        per = f" per {model.exposure}" if model.exposure else " per unit" * (predicted.offset is not None)
        return [
            Picture("Calibration", partial(_calibration, *rates, name + per)),
            Picture("How well it ranks", partial(_lorenz, *rates, name, model.exposure or "rows")),
        ]
    if model.classes is None:
        return [
            Picture("Actual against predicted", partial(_against, z[:, 0], target, name, False)),
            Picture("Residuals", partial(_against, z[:, 0], target - z[:, 0], name, True)),
        ]
    labels, chosen = spelled_classes(model.classes), model.chosen(z)
    if len(labels) > 2:
        seen = Observations(
            z[:, :0], [], target, name, chosen, [shortened(each, LABEL_LENGTH) for each in labels], weight
        )
        pictures = [Picture("Which classes it confuses", partial(_confusion, seen))]
        watched, event = chosen, "accuracy"
    else:
        hits, false_alarms = _cumulated(z[:, 0], weight * target, weight * (1 - target))
        pictures = [
            Picture(title, partial(draw, hits, false_alarms, labels))
            for title, draw in (("ROC curve", _roc), ("Precision and recall", _precision))
            if np.ptp(target)
        ]
        watched, event = np.ones(len(z), np.intp), f"share of {labels[1]}"
    if model.link != "logit":
        return pictures
    chances = model.probabilities(z)[np.arange(len(z)), watched]
    return [
        Picture("Calibration", partial(_calibration, chances, target == watched, weight, event)),
        *pictures,
    ]


def _calibration(expected: np.ndarray, actual: np.ndarray, weight: np.ndarray, name: str, ax: Axes) -> Axes:
    """The mean target against the mean prediction, in bins of equal weight. Ties share a bin."""
    count = int(np.clip(len(actual) // ROWS_PER_BIN, LEAST_BINS, BINS))
    _, ranks = np.unique(expected, return_inverse=True)
    own = np.bincount(ranks, weight)
    _, bins = np.unique(
        ((own.cumsum() - own / 2) / own.sum() * count).astype(np.intp)[ranks], return_inverse=True
    )
    total = np.bincount(bins, weight)
    x, y = (np.bincount(bins, weight * each) / total for each in (expected, actual))
    error = np.sqrt(np.bincount(bins, (weight * (actual - y[bins])) ** 2)) / total
    ax.vlines(x, (y - 2 * error).clip(0), np.minimum(y + 2 * error, actual.max()), color=SHADE, linewidth=1.2)
    ax.plot(x, y, "o", color=SHADE, markersize=5, label="a group of rows, ± 2 errors")
    ax.axline((x[0], x[0]), slope=1, color=GREY, linewidth=0.8, label="as predicted")
    ax.locator_params(nbins=5)
    return finish(ax, f"predicted {name}", f"actual {name}")


def _cumulated(score: np.ndarray, *amounts: np.ndarray) -> list[np.ndarray]:
    """Each amount's total over the rows at or above each score, from none of the rows to all."""
    _, ranks = np.unique(-score, return_inverse=True)
    totals = [np.append(0, np.bincount(ranks, each).cumsum()) for each in amounts]
    kept = np.unique(np.linspace(0, len(totals[0]) - 1, MOST_VERTICES).astype(np.intp))
    return [each[kept] for each in totals]


def _against_chance(ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
    ax.plot(x / x[-1], y / (y[-1] or 1), color=SHADE, label="the model")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="no columns")


def _roc(hits: np.ndarray, false_alarms: np.ndarray, labels: list[str], ax: Axes) -> Axes:
    _against_chance(ax, false_alarms, hits)
    return finish(ax, f"share of {labels[0]} taken for {labels[1]}", f"share of {labels[1]} found")


def _precision(hits: np.ndarray, false_alarms: np.ndarray, labels: list[str], ax: Axes) -> Axes:
    precision = hits[1:] / (hits + false_alarms)[1:]
    ax.step(hits / hits[-1], np.append(precision[0], precision), color=SHADE, label="the model")
    ax.axhline(precision[-1], color=GREY, linewidth=0.8, label="no columns")
    ax.set_ylim(-0.03, 1.03)
    return finish(ax, f"recall of {labels[1]}", "precision")


def _lorenz(
    expected: np.ndarray, actual: np.ndarray, weight: np.ndarray, name: str, of: str, ax: Axes
) -> Axes:
    _against_chance(ax, *_cumulated(expected, weight, weight * actual))
    return finish(ax, f"share of {of}, highest predictions first", f"share of {name}")


def _against(predicted: np.ndarray, y: np.ndarray, name: str, residuals: bool, ax: Axes) -> Axes:
    scatter(ax, predicted, y, SHADE, None)
    middle = float(np.median(predicted))
    ax.axline((middle, 0 if residuals else middle), slope=float(not residuals), color=INK, linewidth=0.8)
    ax.locator_params(nbins=4)
    return finish(ax, f"predicted {name}", "actual − predicted" if residuals else f"actual {name}")


def _confusion(seen: Observations, ax: Axes) -> Axes:
    xlabel, ylabel, *notes = confusion(ax, {}, seen)
    return finish(ax, xlabel, ylabel, notes)
