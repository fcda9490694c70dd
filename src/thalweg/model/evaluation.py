"""A model's scores beside those of the model with no columns: on rows, and over folds."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.rows import Block, take
from thalweg.blocks.source import Blocks, sample_of
from thalweg.glm.predictor import linear_predictor
from thalweg.glm.statistics import target_sums
from thalweg.kernels.losses import LOSSES
from thalweg.model.baseline import bare, best_intercept, without_columns
from thalweg.model.model import Model
from thalweg.model.scores import Scores, loss_score_name, score_block, total_loss
from thalweg.model.weighting import as_trials

Metrics = dict[str, float | None]
NO_COLUMNS = "no columns"
SHARE_DECIMALS = 12  # of R² and D², whose later decimals are rounding error
DIGITS, SD_DIGITS = 6, 2  # that a table shows of a score, and of its spread over a few folds
PLOTTED_PREDICTIONS = 1 << 18  # enough to show the calibration of rare events


class Scored(NamedTuple):
    """The scores of a model on some rows, and those of its baseline."""

    own: Metrics
    baseline: Metrics
    predicted: list[Block]
    """If they were asked for, a sample of the rows, whose `rows` are their linear predictions."""


def score(blocks: Blocks, model: Model, plotted: int = 0, trained_on: bool = False) -> Scored:
    """The scores on `blocks`, and about `plotted` predictions. `trained_on` marks the training rows.

    D² = 1 − loss / null loss. As with R², the null model is the best one with no columns on these very rows.
    The baseline is the null model of the training rows. If the model keeps none, that of these rows is used.
    """
    quadratic, baseline = LOSSES[model.loss].quadratic, model.baseline
    null = baseline if baseline is not None and (trained_on or quadratic) else best_intercept(blocks, model)
    simple = without_columns(model, null if baseline is None else baseline), without_columns(model, null)
    share = min(1.0, plotted / model.outputs / blocks.rows)
    own, base, null_loss, predicted = blocks.total(_score_block, model, *simple, share)
    scored = Scored(own.metrics(), base.metrics(), predicted)
    for metrics in () if quadratic else (scored.own, scored.baseline):
        loss, least = metrics[loss_score_name(model)], null_loss / own.weight
        # Where the rows leave nothing to explain, the null loss is rounding error.
        defined = loss is not None and least > np.finfo(float).eps * loss
        metrics["d2"] = _without_rounding_error(1 - loss / least) if loss is not None and defined else None
    return scored


def _score_block(
    block: Block, model: Model, baseline: Model, null: Model, share: float
) -> tuple[Scores, Scores, float, list[Block]]:
    empty, null_loss = _bare_by_class(block, model), 0.0
    if not LOSSES[model.loss].quadratic:
        null_loss = total_loss(as_trials(empty) if model.shares else empty, null)
    sample = sample_of(block, share) if share else []
    predicted = [with_predictions(as_trials(each) if model.shares else each, model) for each in sample]
    return score_block(block, model), score_block(empty, baseline), null_loss, predicted


def _bare_by_class(block: Block, model: Model) -> Block:
    """The rows as the baseline sees them. Without offsets a class's rows are all alike, so one will do."""
    empty, classes = bare(block), model.class_count
    if not 0 < classes < len(block.target) or model.shares or block.offset is not None:
        return empty
    weight = target_sums(block.target, block.weight, classes)
    return Block(take(empty.rows, slice(classes)), np.arange(float(classes)), weight)


def with_predictions(block: Block, model: Model) -> Block:
    """The targets and weights of the rows, beside their linear predictions."""
    z = linear_predictor(block.rows, model.coef, model.intercept, block.offset)
    return Block(z, block.target, block.weight, block.offset)


@dataclass
class Evaluation:
    """The scores of a fit: on its `parts`, which are `train` and `test`, and on each fold's held-out rows."""

    parts: dict[str, Scored] = field(default_factory=dict)
    folds: Sequence[Scored] = ()

    @property
    def held_out(self) -> Metrics | None:
        """The scores on rows that played no part in the fit, if there are any."""
        if "test" in self.parts:
            return self.parts["test"].own
        return _over_folds([fold.own for fold in self.folds], statistics.fmean) if self.folds else None

    def as_json(self) -> dict[str, Any]:
        own, baseline = [fold.own for fold in self.folds], [fold.baseline for fold in self.folds]
        return {
            "metrics": {name: part.own for name, part in self.parts.items()},
            "baseline": {name: part.baseline for name, part in self.parts.items()},
            "cv": _summary(own) | {"baseline": _summary(baseline)} if self.folds else None,
        }

    def table(self, held_out_first: bool = False) -> list[list[str]]:
        """A row for each score, under a header."""
        columns: list[tuple[str, Metrics, int]] = []
        for name, part in self.parts.items():
            columns += [(name, part.own, DIGITS), (NO_COLUMNS, part.baseline, DIGITS)]
        if cv := self.as_json()["cv"]:
            columns += [("cv mean", cv["mean"], DIGITS), ("cv sd", cv["sd"], SD_DIGITS)]
            columns.append((NO_COLUMNS, cv["baseline"]["mean"], DIGITS))
        if held_out_first:
            columns = columns[2:] + columns[:2]
        return score_table(columns)


def score_table(columns: Sequence[tuple[str, Metrics, int]]) -> list[list[str]]:
    """Scores side by side. Each column has a heading, the scores, and the digits to show."""
    rows = [["", *(heading for heading, _, _ in columns)]]
    for name in dict.fromkeys(name for _, metrics, _ in columns for name in metrics):
        rows.append([name, *(_cell(name, metrics.get(name), digits) for _, metrics, digits in columns)])
    return rows


def _cell(name: str, value: float | None, digits: int) -> str:
    if value is None:
        return "-"
    value = _without_rounding_error(value) if name == "r2" else value
    return f"{float(f'{value:.{digits}g}'):.{DIGITS}g}"


def _without_rounding_error(share: float) -> float:
    """An R² of 1e-16 or −0 is 0."""
    return round(share, SHARE_DECIMALS) + 0.0


def _summary(folds: list[Metrics]) -> dict[str, Any]:
    return {
        "mean": _over_folds(folds, statistics.fmean),
        "sd": _over_folds(folds, statistics.stdev),
        "folds": folds,
    }


def _over_folds(folds: list[Metrics], statistic: Any) -> Metrics:
    """The statistic of each score that is defined in every fold."""
    values = {name: [fold[name] for fold in folds] for name in folds[0]}
    return {name: None if None in each else statistic(each) for name, each in values.items()}
