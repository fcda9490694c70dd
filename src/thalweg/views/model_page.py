"""The sections of a page on a fitted model: its scores, notes, columns, effects and predictions."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.rows import join
from thalweg.core.run import Run
from thalweg.core.wording import as_keyword
from thalweg.core.wording.python import OnColumn
from thalweg.model.evaluation import Evaluation, with_predictions
from thalweg.model.inference.summary import inference_notes, summary_table
from thalweg.model.inference.table import LEVEL
from thalweg.model.model import Model
from thalweg.model.terms import terms_of
from thalweg.tables.encode.outcome import spelled_classes
from thalweg.views import bars
from thalweg.views.diagnostics import diagnostic_pictures
from thalweg.views.effects import MOST_LINES, effect_pictures
from thalweg.views.runs import linear_landscape_of
from thalweg.views.sections import Picture, Section

MOST_COLUMNS = 500  # in a page's table, which a browser must still scroll with ease


class Account(NamedTuple):
    """A model, with what its interface says about it."""

    model: Model
    headline: str
    notes: Sequence[str]
    columns: Mapping[str, str]
    """By column, what was done with it."""
    evaluation: Evaluation
    scores_remark: str = ""


def account_of(estimator: Any) -> Account:
    """The account of a fitted estimator. It has no scores, since it keeps no rows to score on."""
    model: Model = estimator._fitted()
    own = {} if model.encoder is None else model.encoder.notes
    columns = {name: OnColumn(name, note).remark(as_keyword) for name, note in own.items()}
    # The table of columns has these, so the list of notes needn't.
    plain = {str(OnColumn(name, note)) for name, note in own.items() if note.advice is None}
    notes = dict.fromkeys([*estimator.notes_, *map(str, inference_notes(model))])
    headline = f"Fitted {model.target or 'y'} with the {model.loss} loss"
    return Account(model, headline, [note for note in notes if note not in plain], columns, Evaluation())


def model_sections(account: Account, run: Run) -> list[Section]:
    """All that comes before the descent."""
    model, formula = account.model, account.model.settings.get("formula")
    sections = [Section(paragraphs=[f"{account.headline}."], code=[formula] if formula else ())]
    if account.evaluation.parts:
        sections.append(_scores(account))
    if account.notes:
        sections.append(Section("Notes", points=account.notes))
    if account.columns:
        rows, more = list(islice(account.columns.items(), MOST_COLUMNS)), len(account.columns) - MOST_COLUMNS
        notes = [f"And {more:,} more."] * (more > 0)
        sections.append(Section("Columns", table=[["column", "remark"], *rows], notes=notes))
    if np.isfinite(model.coef).all():
        heading, cells, remarks = summary_table(model, run)
        sections += [
            *_effects(model, run),
            *_predictions(account, run),
            Section(heading, table=cells, notes=remarks),
        ]
    return sections


def _scores(account: Account) -> Section:
    evaluation, classes = account.evaluation, account.model.classes
    notes = [
        "Beside each score is that of a model with no columns, which was fitted to the same training rows."
    ]
    if classes is not None and len(classes) == 2:
        notes.append(f"Precision and recall are those of {spelled_classes(classes)[1]!r}.")
    if evaluation.held_out is None:
        notes.append("No row was held out. For scores on new rows, add --holdout 0.2 or --cv 5.")
    title = "Scores on the training rows" if evaluation.held_out is None else "Held-out scores"
    return Section(title + account.scores_remark, table=evaluation.table(held_out_first=True), notes=notes)


def _effects(model: Model, run: Run) -> list[Section]:
    if not model.coef.size:
        return []
    if model.encoder is None or terms_of(model)[0].kind == "sparse":
        return [Section("Effects", pictures=[Picture("The coefficients", partial(bars.coefficients, run))])]
    pictures, others = effect_pictures(model)
    text = (
        "Each term's effect with the others held fixed: a number against its mean, a level against its base."
    )
    if model.link == "identity":
        text += f" Effects are in the units of {model.target or 'y'}."
    if model.inference is not None:
        text += f" Bands and bars are {LEVEL:.0%} intervals."
    if model.classes is not None and (model.outputs == 1 or model.link == "logit"):
        first, second, *more = spelled_classes(model.classes)
        several = "each class" if len(more) < MOST_LINES else f"the next {MOST_LINES} classes"
        text += f" They are for {several if more else repr(second)} against {first!r}."
    notes = [f"{others:,} weaker terms have no picture."] * (others > 0)
    return [Section("Effects", [text], pictures, notes=notes, thirds=True)] if pictures else []


def _predictions(account: Account, run: Run) -> list[Section]:
    model, evaluation = account.model, account.evaluation
    where = "the held-out rows"
    scored = [evaluation.parts["test"]] if "test" in evaluation.parts else evaluation.folds
    if not scored:
        where, scored = "the training rows", list(evaluation.parts.values())
    samples = [block for each in scored for block in each.predicted]
    if not samples and (landscape := linear_landscape_of(run)):
        kept, where = landscape.sample, "the training rows" + f" ({landscape.note})" * bool(landscape.note)
        if model.classes is not None and kept.frequency is not None:  # without the classes' weights
            kept = kept._replace(weight=kept.frequency)
        samples = [with_predictions(kept, model)]
    if not samples or not len((predicted := join(samples).counted()).target):
        return []
    with np.errstate(all="ignore"):
        return [
            Section(f"Predictions on {where}", pictures=diagnostic_pictures(model, predicted), thirds=True)
        ]
