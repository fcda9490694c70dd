"""Survey the columns that a formula names, and check that each suits its use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.blocks.partitions import Partitions
from thalweg.core.wording.tables import ColumnNote, LeftOut, LeftOutCause, ReadAsNumber
from thalweg.formula.model_parser import ModelFormula
from thalweg.formula.parser import MAX_QUOTED
from thalweg.tables.encode.column import ColumnSummary
from thalweg.tables.encode.features import Category, Date, Feature, FreeText, Number
from thalweg.tables.encode.survey import ColumnOptions, Survey
from thalweg.tables.names import Names
from thalweg.tables.reading import Reading


class Columns(NamedTuple):
    """What the survey found. A column that `.` brought in may have been left out, and has no feature."""

    features: dict[str, Feature]
    notes: dict[str, ColumnNote]
    level_weights: dict[str, np.ndarray]
    """For each category, the weight of each level but that for gaps."""


def survey_columns(formula: ModelFormula, chunks: Partitions, options: ColumnOptions) -> Columns:
    """A feature for each column of the formula's right side."""
    texts = {each.expression.name: each for each in formula.variables if each.function == "text"}
    for variable in formula.variables:
        if variable.function != "text" and texts.keys() & variable.expression.columns:
            formula.refuse("a column in text() can't be in another term too", variable)
    na = Names(formula.columns).assign(options.evidence.hints.na)
    found = Columns(
        {name: FreeText(name, reading=Reading("text", na=na.get(name, []))) for name in texts}, {}, {}
    )
    named = {
        name: each for each in formula.variables if not each.from_dot for name in each.expression.columns
    }
    kinds = {**options.kinds, **dict.fromkeys(formula.columns_read_as_text, "category")}
    options = replace(
        options, kinds=kinds, chosen={*options.chosen, *named}, keep_numbers=False, keep_constants=True
    )
    others = [name for name in formula.columns if name not in texts]
    if not others:
        return found
    survey = Survey(chunks, others, options)
    for column in survey.columns:
        feature, note = survey.choose(column)
        if column.name in named and not isinstance(feature, Number | Category):
            cause = note.details() if note else "empty"
            formula.refuse(f"the column {column.name!r} can't be used: it is {cause}", named[column.name])
        if column.name not in named and formula.intercept and _is_constant(feature):
            feature, note = None, LeftOut(LeftOutCause.CONSTANT)
        if isinstance(feature, Date) and isinstance(note, ReadAsNumber):  # a formula gets only what it names
            feature, note = replace(feature, cycles=[]), replace(note, cycles=[])
        if isinstance(feature, Category):
            found.level_weights[column.name] = _level_weights(feature, column)
        if feature is not None:
            found.features[column.name] = feature
        if note is not None:
            found.notes[column.name] = note
    _check_numbers(formula, found)
    return found


def _is_constant(feature: Feature | None) -> bool:
    if isinstance(feature, Number):
        return feature.low == feature.high and not feature.gaps
    return isinstance(feature, Category) and len(feature.levels) + feature.gaps == 1


def _level_weights(feature: Category, column: ColumnSummary) -> np.ndarray:
    values, weights = column.counts.table()
    count = len(feature.levels)
    totals = np.bincount(feature.positions(values) + 1, weights, count + 1)  # the first is of no level
    return totals[1 : count + 1]


def _check_numbers(formula: ModelFormula, found: Columns) -> None:
    for variable in formula.variables:
        if variable.function in ("bs", "offset") or not variable.expression.is_plain:
            for name in variable.expression.columns:
                if isinstance(feature := found.features[name], Category):
                    problem = f"{variable.name} needs numbers, but {name!r} is a category"
                    formula.refuse(
                        f"{problem}, with levels such as {feature.levels[-1][:MAX_QUOTED]!r}", variable
                    )
