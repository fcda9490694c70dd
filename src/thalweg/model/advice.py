"""What a person might miss in a fit. It is judged from the few rows that a Run keeps for its plots."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from thalweg.blocks.rows import Block, shape
from thalweg.core.run import Run
from thalweg.core.wording import Note
from thalweg.core.wording.scores import (
    ChosenPenalty,
    FewRows,
    GivesTargetAway,
    LookLikeCodes,
    WorseOnHeldOutRows,
)
from thalweg.glm.landscape import LinearLandscape
from thalweg.glm.predictor import linear_predictor
from thalweg.model.evaluation import Evaluation
from thalweg.model.model import Model
from thalweg.model.scores import loss_score_name

if TYPE_CHECKING:
    from thalweg.tables.terms.description import TermDescription

ROWS_PER_COEFFICIENT = 10  # the usual rule of thumb: with fewer, a fit learns the noise
FEW_COEFFICIENTS = 5  # fewer than this get no warning of overfitting, however few the rows
OVERFIT_RATIO = 1.25  # of the held-out error to the training error, from which a penalty is suggested
LEAST_ROWS = 30  # with fewer, a column may match the target by chance
SUSPECTS = 3  # a column that gives the target away has one of the largest effects
UNEXPLAINED = 0.01  # of the target's variation. Honest columns rarely leave less
EXACT = 1e-10  # of its variance: what is left is rounding
MOST_EXAMINED = 200  # columns of numbers, so that a wide table doesn't wait
MOST_CODES, ROWS_PER_CODE = 60, 5  # beyond these, only a name can tell that numbers are codes
LEAST_LONG_CODE = 100  # codes such as 101 and 4711 have three digits or more, and large gaps between them
LEAST_CODE_GAP = 3  # between such codes, on average
ROUND_AMOUNT = 5  # multiples of this are more likely prices or sizes
LEAST_CODES = 3  # one slope fits two values as well as two levels do
SIGNIFICANCE = 5  # standard deviations, so that hundreds of honest columns give no false alarm
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|zipcode|postcode|postal|code|cd|id|type|category|class|region|district|store|dept|"
    r"department|branch|season|weekday|month)$)|[a-z](Code|Id|ID|Type|Class)$"
)


def advice(model: Model, run: Run, rows: int, evaluation: Evaluation | None = None) -> list[Note]:
    """The notes on a model that was fitted to so many `rows`."""
    notes: list[Note] = [ChosenPenalty(model.alpha)] if model.settings.get("alpha") == "cv" else []
    if model.encoder is not None and isinstance(run.landscape, LinearLandscape):
        from thalweg.model.terms import terms_of

        sample, terms = run.landscape.sample, terms_of(model)
        counted = np.arange(len(sample.target)) if sample.weight is None else np.flatnonzero(sample.weight)
        sample = sample.part(np.random.default_rng(0).permutation(counted))  # a file may be sorted by target
        if len(counted) >= LEAST_ROWS and np.ptp(sample.target):
            with np.errstate(all="ignore"):
                leaks, codes = _leaks(model, terms, sample, rows), _codes(model, terms, sample)
            notes += [GivesTargetAway(leaks)] * bool(leaks)
            notes += [LookLikeCodes(codes, "formula" in model.settings)] * bool(codes)
    return notes + _overfitting(model, rows, evaluation)


def _overfitting(model: Model, rows: int, evaluation: Evaluation | None) -> list[Note]:
    if ROWS_PER_COEFFICIENT * np.count_nonzero(model.coef) < rows or model.coef.shape[1] < FEW_COEFFICIENTS:
        return []
    if evaluation is None or (held_out := evaluation.held_out) is None:
        return [FewRows()]
    if "train" not in evaluation.parts or model.settings.get("alpha") != "auto":
        return []
    name = "rmse" if "rmse" in held_out else loss_score_name(model)
    trained = evaluation.parts["train"].own[name] or 0
    return [WorseOnHeldOutRows()] if (held_out[name] or 0) > OVERFIT_RATIO * trained > 0 else []


def by_strength(model: Model, terms: Sequence["TermDescription"]) -> list["TermDescription"]:
    """The terms, from the one whose coefficients move the predictions most."""
    moves = np.square(model.coef * (1 if model.spread is None else model.spread)).sum(axis=0)
    return sorted(terms, key=lambda term: -moves[term.positions.start : term.positions.stop].sum())


def _leaks(model: Model, terms: Sequence["TermDescription"], sample: Block, rows: int) -> list[str]:
    """The one column that nearly determines the target, or the few of which it is an exact combination."""
    inputs = len({column for term in terms for column in term.columns})
    narrow = [
        term for term in terms if term.kind != "text" and ROWS_PER_COEFFICIENT * len(term.positions) <= rows
    ]
    columns: dict[str, None] = {}
    left = sample.target if sample.offset is None else sample.target - sample.offset
    variance = left.var()
    for term in by_strength(model, narrow)[:SUSPECTS]:
        own = model.coef[:, term.positions.start : term.positions.stop]
        effect = _product(sample, term, own[np.square(own).sum(axis=1).argmax()])
        if len(term.columns) < inputs and _unexplained(effect, sample.target, model) < UNEXPLAINED:
            return list(term.columns)
        columns, left = columns | dict.fromkeys(term.columns), left - effect
        if model.link == "identity" and len(columns) < inputs and left.var() < EXACT * variance:
            return list(columns)
    return []


def _unexplained(effect: np.ndarray, target: np.ndarray, model: Model) -> float:
    """How unlike the targets of neighbours are, in the order of `effect`, against those of any two rows.

    It is 0 where the target is a function of the effect, and 1 where they are independent (von Neumann's
    ratio, 1941, on ranks or classes).
    """
    _, levels, counts = np.unique(
        target[np.argsort(effect, kind="stable")], return_inverse=True, return_counts=True
    )
    if model.classes is None:
        ranks = (counts.cumsum() - counts / 2)[levels]
        return float(np.square(np.diff(ranks)).mean() / (2 * ranks.var()))
    by_chance = len(target) - np.square(counts).sum() / len(target)
    changes = np.count_nonzero(np.diff(levels)) - (len(counts) - 1)
    return changes / by_chance if by_chance >= LEAST_ROWS / 2 else 1.0


def _codes(model: Model, terms: Sequence["TermDescription"], sample: Block) -> list[str]:
    """The columns of whole numbers whose name, spacing or residuals are those of codes."""
    z = linear_predictor(sample.rows, model.coef, model.intercept, sample.offset)
    if model.classes is None:
        residuals = sample.target - model.predictions(z)
    else:
        watched = int(sample.target[0])
        expected = model.probabilities(z)[:, watched] if model.link == "logit" else model.chosen(z) == watched
        residuals = 1.0 * (sample.target == watched) - expected
    weight = np.ones(len(z)) if sample.weight is None else sample.weight
    residuals = weight * (residuals - np.average(residuals, weights=weight))
    informative = residuals.var() > EXACT * (weight * sample.target).var()
    found = []
    plain_numbers = [each for each in terms if each.kind == "number" and [each.name] == each.columns]
    for term in plain_numbers[:MOST_EXAMINED]:
        values, feature = _product(sample, term, np.ones(1)), term.features[term.name]
        known = values != feature.fill if getattr(feature, "gaps", False) else slice(None)  # type: ignore[attr-defined]
        codes, levels = np.unique(values[known], return_inverse=True)
        if len(codes) < LEAST_CODES or (codes % 1).any() or codes[0] < 0:
            continue
        few = len(codes) <= min(MOST_CODES, len(levels) / ROWS_PER_CODE)
        has_large_gaps = codes[0] >= LEAST_LONG_CODE and np.ptp(codes) > LEAST_CODE_GAP * len(codes)
        scattered = has_large_gaps and (codes % ROUND_AMOUNT).any()
        uneven = informative and _differ_by_level(residuals[known], levels)
        if _CODE_NAME.search(term.name) or (few and (scattered or uneven)):
            found.append(term.name)
    return found


def _differ_by_level(residuals: np.ndarray, levels: np.ndarray) -> bool:
    """A robust score test of a coefficient for each level. √(2χ²) is about normal, as Fisher found."""
    sums, squares = np.bincount(levels, residuals), np.bincount(levels, residuals**2)
    # A level in which no rare event happened has tiny residuals of one sign, which are no evidence.
    statistic = np.sum(sums**2 / np.maximum(squares, np.bincount(levels) * residuals.var()))
    return bool(math.sqrt(2 * statistic) - math.sqrt(2 * len(sums) - 1) > SIGNIFICANCE)


def _product(sample: Block, term: "TermDescription", coefficients: np.ndarray) -> np.ndarray:
    """The term's columns times these coefficients."""
    coef = np.zeros((1, shape(sample.rows)[1]))
    coef[0, term.positions.start : term.positions.stop] = coefficients
    return linear_predictor(sample.rows, coef, np.zeros(1))[:, 0]
