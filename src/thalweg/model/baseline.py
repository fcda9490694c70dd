"""The model with no columns, which every score is measured against. It has an intercept, and the offset."""

from dataclasses import replace

import numpy as np

from thalweg.blocks.memory import changed
from thalweg.blocks.rows import Block, emptied
from thalweg.blocks.source import Blocks, Derived
from thalweg.glm.fit import fit_linear
from thalweg.glm.objective import LEAST_CLASS_SHARE
from thalweg.glm.options import Options
from thalweg.kernels.losses import LOSSES
from thalweg.model.model import Model
from thalweg.model.weighting import as_trials, class_totals, weighted

POWERS = {"poisson": 1.0, "gamma": 2.0}  # as members of the Tweedie family


def without_columns(model: Model, intercept: np.ndarray) -> Model:
    """A model like this one, for rows that have been through `bare`."""
    return replace(model, coef=model.coef[:, :0], intercept=intercept)


def bare(block: Block) -> Block:
    """The rows with no columns."""
    return block._replace(rows=emptied(block.rows))


def best_intercept(blocks: Blocks, model: Model) -> np.ndarray:
    """The intercepts that minimise the model's loss on these rows, in closed form where there is one."""
    loss = LOSSES[model.loss]
    if loss.link == "log":
        sums = np.logaddexp.reduce(list(blocks.map(log_sums, POWERS.get(model.loss, model.loss_parameter))))
        return np.array([max(sums[0] - sums[1], np.log(np.finfo(float).tiny))])
    if loss.quadratic:
        total, weight = blocks.total(_residual_sums)
        return np.array([total / weight])
    if loss.classifies:
        totals, offsets = blocks.total(_class_sums, model.class_count, model.shares)
        if (loss.link == "logit" and not offsets) or np.count_nonzero(totals) < len(totals):
            odds = np.log(np.maximum(totals / totals.sum(), LEAST_CLASS_SHARE))
            return np.diff(odds) if model.outputs == 1 else odds - odds.mean()
    settings: dict = {loss.setting: model.loss_parameter or "auto"} if loss.setting else {}
    options, rows = Options(model.loss, alpha=0, **settings), changed(blocks, bare)
    if isinstance(rows, Derived):
        rows.width = rows.stored = 0
    return fit_linear(weighted(rows, model, options), options, model.class_count).intercept


def log_sums(block: Block, power: float) -> np.ndarray:
    """The logarithms of Σ w·y·e^((1−p)·o) and Σ w·e^((2−p)·o). They differ by Tweedie's intercept."""
    weight = np.ones(len(block.target)) if block.weight is None else block.weight
    logs = []
    for factor, exponent in ((weight * block.target, 1 - power), (weight, 2 - power)):
        top = 0.0
        if block.offset is not None and exponent:
            top = (exponent * block.offset).max(initial=-np.inf)
            factor = factor * np.exp(exponent * block.offset - top)
        with np.errstate(divide="ignore"):
            logs.append(top + np.log(factor.sum()))
    return np.array(logs)


def _residual_sums(block: Block) -> tuple[float, float]:
    residuals = block.target if block.offset is None else block.target - block.offset
    if block.weight is None:
        return float(residuals.sum()), len(residuals)
    return float((residuals * block.weight).sum()), float(block.weight.sum())


def _class_sums(block: Block, classes: int, shares: bool) -> tuple[np.ndarray, int]:
    """The weight of each class, and 1 if the rows have an offset."""
    return class_totals(as_trials(bare(block)) if shares else block, classes), int(block.offset is not None)
