"""How well a model predicts. Scores add up block by block, in bounded memory."""

import math
from dataclasses import dataclass, field
from functools import reduce
from operator import iadd

import numpy as np

from thalweg.blocks.rows import Block, emptied, take
from thalweg.glm.formulation import formula_name
from thalweg.glm.parameters import as_matrix
from thalweg.glm.predictor import linear_predictor
from thalweg.kernels.losses import LOSSES
from thalweg.kernels.passes import losses
from thalweg.kernels.storage import NOTHING
from thalweg.kernels.terms import LossCode
from thalweg.model.baseline import POWERS, log_sums, without_columns
from thalweg.model.model import Model
from thalweg.model.weighting import as_trials

MAX_PREDICTIONS = 1 << 22  # at a time, so that rows by thousands of classes stay within 32 MB
SCORE_NAMES = {"quantile": "pinball", "logistic": "log_loss"}  # any other goes by the loss's name
EXACT_RANKS = 1 << 19  # rows of a class up to which the AUC is exact
THINNED_RANKS = 1 << 16  # quantiles that then stand for them, each within 1/65,536 of its rank


@dataclass
class Ranks:
    """One class's linear predictions and their weights. When they grow many, quantiles stand for them."""

    pieces: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def __iadd__(self, more: "Ranks") -> "Ranks":
        self.pieces += more.pieces
        if sum(len(values) for values, _ in self.pieces) > EXACT_RANKS:
            values, below = self.sorted_with_weights()
            share = below[-1] / THINNED_RANKS
            middles = np.searchsorted(below[1:], (np.arange(THINNED_RANKS) + 0.5) * share)
            self.pieces = [(values[middles], np.full(THINNED_RANKS, share))]
        return self

    def sorted_with_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted values, and the weight before each of them and after the last."""
        values, weights = map(np.concatenate, zip(*self.pieces, strict=True))
        order = np.argsort(values, kind="stable")  # it merges the pieces, which are each in order
        return values[order], np.concatenate([[0], np.cumsum(weights[order])])


@dataclass
class Scores:
    """Weighted means over the rows seen so far. Start from `Scores()` and add with `+=`."""

    weight: float = 0.0
    means: dict[str, float] = field(default_factory=dict)
    ranks: tuple[Ranks, ...] = ()

    def __iadd__(self, more: "Scores") -> "Scores":
        if not more.weight:
            return self
        self.weight += more.weight
        share = more.weight / self.weight
        shifts = {name: mean - self.means.get(name, 0.0) for name, mean in more.means.items()}
        self.means = {name: self.means.get(name, 0.0) + share * shift for name, shift in shifts.items()}
        if "variance" in shifts:  # Chan's update: the distance between two means is variance too
            self.means["variance"] += share * (1 - share) * shifts["target"] * shifts["target"]
        self.ranks = self.ranks or tuple(Ranks() for _ in more.ranks)
        for ranks, others in zip(self.ranks, more.ranks, strict=True):
            ranks += others
        return self

    def metrics(self) -> dict[str, float | None]:
        """The scores by name. One that these rows leave undefined is None."""
        means = dict(self.means)
        if "variance" in means:
            error, variance, _ = means.pop("error"), means.pop("variance"), means.pop("target")
            means = {"rmse": math.sqrt(error), "r2": 1 - error / variance if variance else math.nan} | means
        if self.ranks:
            hits, flagged, positive = means.pop("hits"), means.pop("flagged"), means.pop("positive")
            means["precision"] = hits / flagged if flagged else math.nan
            means["recall"] = hits / positive if positive else math.nan
            means |= _ranking_scores(*self.ranks)
        return {name: float(value) if math.isfinite(value) else None for name, value in means.items()}


def score_block(block: Block, model: Model) -> Scores:
    """The scores of a block's rows: `blocks.total(score_block, model).metrics()` scores a whole source."""
    block = as_trials(block) if model.shares else block
    step = max(1, MAX_PREDICTIONS // model.outputs)
    parts = (block.part(slice(first, first + step)) for first in range(0, len(block.target), step))
    return reduce(iadd, (_score_rows(part, model) for part in parts), Scores())


def _score_rows(block: Block, model: Model) -> Scores:
    z = linear_predictor(block.rows, model.coef, model.intercept, block.offset)
    target, weight = block.target, block.weight
    if weight is not None and not weight.all():
        target, z, weight = target[weight > 0], z[weight > 0], weight[weight > 0]
    if not len(target):
        return Scores()
    scores = Scores(len(target) if weight is None else float(weight.sum()))
    if model.classes is None:
        scores.means = _regression_means(model, target, z, weight)
    else:
        chosen = model.chosen(z)
        scores.means = {"accuracy": _mean(chosen == target, weight), "log_loss": math.nan}
        if len(model.classes) == 2:
            counted = {"hits": chosen * target, "flagged": chosen, "positive": target}
            scores.means |= {name: _mean(values, weight) for name, values in counted.items()}
            scores.ranks = tuple(_ranks(z[:, 0], weight, target == label) for label in (0, 1))
    if not LOSSES[model.loss].quadratic:
        if model.outputs == 1:  # as an offset, z spares a second pass over the columns
            block = Block(take(emptied(block.rows), slice(len(z))), target, weight, z[:, 0])
            model = without_columns(model, np.zeros(1))
        scores.means[loss_score_name(model)] = total_loss(block, model) / scores.weight
    return scores


def loss_score_name(model: Model) -> str:
    """The name of the score that the model's loss is, or for the squared loss is the square of."""
    if LOSSES[model.loss].quadratic:
        return "rmse"
    return "deviance" if model.link == "log" else SCORE_NAMES.get(model.loss, model.loss)


def total_loss(block: Block, model: Model) -> float:
    """The sum of the rows' weighted losses. Under a log link it is the deviance, which is twice that."""
    code = LossCode.of(formula_name(model.loss, model.loss_parameter), model.loss_parameter)
    (total,) = losses(block, code, as_matrix(model.coef, model.intercept)[:, None], NOTHING)
    return float(total) * (2 if model.link == "log" else 1)


def estimator_score(
    model: Model, target: np.ndarray, z: np.ndarray, weight: np.ndarray, offset: np.ndarray
) -> float:
    """What `score` gives: the accuracy for classes, D² under a log link, and else R².

    D² = 1 − deviance / null deviance. The null model has the offset o and the best intercept.
    With no offset it predicts the mean, as in scikit-learn.
    """
    from sklearn import metrics  # the command line must not wait for it

    predictions = model.predictions(z)
    given = None if (weight == 1).all() else weight  # checking weights would double scikit-learn's time
    if model.shares:
        return _mean(np.where(predictions == 1, target, 1 - target), weight)
    if model.classes is not None:
        return float(metrics.accuracy_score(target, predictions, sample_weight=given))
    if model.link != "log":
        return float(metrics.r2_score(target, predictions, sample_weight=given))
    power = POWERS.get(model.loss, model.loss_parameter)
    null = np.exp(offset - np.diff(log_sums(Block(z, target, weight, offset), power)))
    if not null.any():  # no event at all, so there is no deviance to explain
        return math.nan
    deviance, null_deviance = (
        metrics.mean_tweedie_deviance(target, each, sample_weight=given, power=power)
        for each in (predictions, null)
    )
    return 1 - deviance / null_deviance if null_deviance > 0 else math.nan


def _regression_means(
    model: Model, target: np.ndarray, z: np.ndarray, weight: np.ndarray | None
) -> dict[str, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.abs(model.predictions(z) - target)
        # Measured from the first row, a constant target has a variance of exactly 0.
        mean = float(target[0]) + _mean(target - target[0], weight)
        return {
            "target": mean,
            "variance": _mean((target - mean) ** 2, weight),
            "error": _mean(error**2, weight),
            "mae": _mean(error, weight),
        }


def _mean(values: np.ndarray, weight: np.ndarray | None) -> float:
    return float(np.average(values, weights=weight))


def _ranks(z: np.ndarray, weight: np.ndarray | None, chosen: np.ndarray) -> Ranks:
    values = z.compress(chosen)
    if weight is None:
        return Ranks([(np.sort(values), np.ones(len(values)))])
    order = np.argsort(values)
    return Ranks([(values[order], weight.compress(chosen)[order])])


def _ranking_scores(first: Ranks, second: Ranks) -> dict[str, float]:
    """Two scores of how the second class ranks above the first, whatever the threshold.

    The AUC, by Mann and Whitney, is the chance that it ranks higher; a tie counts half. The average precision
    is the mean, over its rows, of the precision among the rows that rank at least as high.
    """
    (lows, below), (highs, passed) = first.sorted_with_weights(), second.sorted_with_weights()
    if not (len(lows) and len(highs)):
        return {"auc": math.nan, "average_precision": math.nan}
    beaten, weight = below[np.searchsorted(lows, highs, "left")], np.diff(passed)
    auc = _mean(beaten + below[np.searchsorted(lows, highs, "right")], weight) / (2 * below[-1])
    hits = passed[-1] - passed[np.searchsorted(highs, highs, "left")]
    flagged = np.maximum(hits + (below[-1] - beaten), np.finfo(float).tiny)
    return {"auc": auc, "average_precision": _mean(hits / flagged, weight)}
