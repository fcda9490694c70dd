"""Turn a formula into terms, and learn their state from the training rows: levels, knots and words."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from thalweg.blocks.partitions import Partitions
from thalweg.core.wording.formulas import AbsorbsTerm, ReadAsWords
from thalweg.core.wording.tables import listed
from thalweg.errors import InputError
from thalweg.formula.expression import Expression
from thalweg.formula.model_parser import Interaction, ModelFormula, Variable
from thalweg.tables.chunk import Chunk
from thalweg.tables.encode.features import Category, Feature, Number
from thalweg.tables.encode.survey import ColumnOptions
from thalweg.tables.terms.columns import Columns, survey_columns
from thalweg.tables.terms.contrasts import codings
from thalweg.tables.terms.encoder import FormulaEncoder
from thalweg.tables.terms.factors import (
    TIE,
    Categorical,
    Factor,
    Gap,
    NumbersAsLevels,
    Numeric,
    Spline,
    levels_of,
)
from thalweg.tables.terms.inputs import Inputs
from thalweg.tables.terms.quantiles import QuantileSearch
from thalweg.tables.terms.splines import ORDER
from thalweg.tables.terms.term import MAX_CELLS, Term, flat_cells, width_of_cell
from thalweg.tables.terms.words import Vocabulary

DEFAULT_DF = 5  # a spline's coefficients: two inner knots, enough for a rise, a dip and a second rise


class Learner(Protocol):
    """Adds up what a factor needs to know, in one pass or more. It is pickled, to travel to the rows."""

    def add(self, inputs: Inputs) -> None: ...

    def end_pass(self) -> bool:
        """Whether it has seen enough."""


Key = TypeVar("Key")
Own = TypeVar("Own", bound=Learner)


class Knots(QuantileSearch):
    """The ends of an expression's range, and the quantiles between them that give a spline `df` columns."""

    def __init__(self, expression: Expression, df: int, features: Mapping[str, Feature]) -> None:
        feature = features.get(expression.name) if expression.is_plain else None
        known = (feature.low, feature.high) if isinstance(feature, Number) else ()
        super().__init__(np.linspace(0, 1, df - ORDER + 3), *known)
        self.expression = expression

    def add(self, inputs: Inputs) -> None:
        self.add_values(*inputs.sample(self.expression))


class Tally:
    """The different values of an expression, or the cells of some categories, and the weight of each."""

    def __init__(self, of: Expression | list[Categorical]) -> None:
        self._of = of
        self.values: np.ndarray = np.empty(0, np.int64)
        self.weights: np.ndarray = np.empty(0)

    def add(self, inputs: Inputs) -> None:
        if isinstance(self._of, Expression):
            values, weight = inputs.sample(self._of)
        else:
            shape = [len(category.levels) for category in self._of]
            values = flat_cells([category.positions(inputs) for category in self._of], shape)
            weight = inputs.chunk.weight
        weights = np.concatenate([self.weights, np.ones(len(values)) if weight is None else weight])
        self.values, positions = np.unique(np.concatenate([self.values, values]), return_inverse=True)
        self.weights = np.bincount(positions, weights)

    def end_pass(self) -> bool:
        return True


def learn_terms(
    formula: ModelFormula,
    chunks: Partitions,
    options: ColumnOptions,
    intercept: bool,
    check_width: Callable[[int], None],
) -> FormulaEncoder:
    """The encoder for a formula, from a few passes over the training `chunks`.

    `check_width` is given the number of coefficients before they are listed, and may refuse it.
    """
    columns = survey_columns(formula, chunks, options)
    fixed = [tuple(_categorical(each) for each in term) for term in formula.fixed_effects]
    ordinary = [tuple(_settled(each, columns) for each in term) for term in formula.terms]
    chosen = _without_repeats([term for term in fixed + ordinary if _has_features(term, columns)])
    factors = _learn_factors(formula, [each for term in fixed + ordinary for each in term], chunks, columns)
    products = [list(dict.fromkeys(factors[_identity(each)] for each in term)) for term in chosen]
    absorbed = set(map(_factors_of, fixed))
    is_fixed = [_factors_of(term) in absorbed for term in chosen]
    coded = codings(products, intercept)
    # A fixed effect of several categories has the cells that occur, which may be few of those that could.
    tallies = {
        at: Tally(each.categories) for at, each in enumerate(coded) if is_fixed[at] and len(products[at]) > 1
    }
    for at, coding in enumerate(coded):
        if math.prod(len(each.levels) for each in coding.categories) > MAX_CELLS:
            formula.refuse("this interaction has too many combinations of levels", chosen[at][0])
    tallies = _learned(tallies, chunks, columns.features)
    counts = [len(tallies[at].values) if at in tallies else each.size for at, each in enumerate(coded)]
    check_width(sum(count * width_of_cell(own) for count, own in zip(counts, products, strict=True)))
    terms = [
        _occurring(own, tallies[at], intercept or at > 0)
        if at in tallies
        else Term(own, coded[at].cells(), is_fixed[at])
        for at, own in enumerate(products)
    ]
    terms = [term for term in terms + _gap_terms(products, columns) if term.width]
    if not (terms or intercept):
        raise InputError("the formula has nothing to fit: no term, and no intercept")
    features = [columns.features[name] for name in formula.columns if name in columns.features]
    notes = {name: columns.notes[name] for name in formula.columns if name in columns.notes}
    for term in ordinary:
        if _factors_of(term) in absorbed and (column := term[0].expression.columns[0]) in notes:
            notes[column] = AbsorbsTerm(notes[column], ":".join(each.name for each in term))
    terms.sort(key=lambda term: term.fixed_effect)
    return FormulaEncoder(features, notes, terms, [each.expression for each in formula.offsets])


def _categorical(variable: Variable) -> Variable:
    return Variable("C", variable.expression, variable.setting, variable.name, variable.place)


def _settled(variable: Variable, columns: Columns) -> Variable:
    """A bare column that turns out to hold levels is the same as `C` of it."""
    plain = not variable.function and variable.expression.is_plain
    holds_levels = plain and isinstance(columns.features.get(variable.expression.name), Category)
    return _categorical(variable) if holds_levels else variable


def _identity(variable: Variable) -> Variable:
    """A category is one factor, whichever of its mentions names the base."""
    return Variable("C", variable.expression) if variable.function == "C" else variable


def _factors_of(term: Interaction) -> frozenset[Variable]:
    return frozenset(map(_identity, term))


def _has_features(term: Interaction, columns: Columns) -> bool:
    return all(name in columns.features for variable in term for name in variable.expression.columns)


def _without_repeats(terms: list[Interaction]) -> list[Interaction]:
    first: dict[frozenset[Variable], Interaction] = {}
    for term in terms:
        first.setdefault(_factors_of(term), term)
    return list(first.values())


def _learn_factors(
    formula: ModelFormula, mentions: Sequence[Variable], chunks: Partitions, columns: Columns
) -> dict[Variable, Factor]:
    """The factor of each variable, by its identity."""
    variables: dict[Variable, Variable] = {}
    for variable in (each for each in mentions if _has_features((each,), columns)):
        earlier = variables.setdefault(_identity(variable), variable)
        if earlier.setting is None:
            variables[_identity(variable)] = variable
        elif variable.setting not in (None, earlier.setting):
            formula.refuse(f"{variable.expression.name!r} already has the base {earlier.setting!r}", variable)
    learners = {key: _learner(variable, columns) for key, variable in variables.items()}
    learned = _learned({key: each for key, each in learners.items() if each}, chunks, columns.features)
    return {key: _factor(formula, each, learned.get(key), columns) for key, each in variables.items()}


def _learner(variable: Variable, columns: Columns) -> Learner | None:
    expression = variable.expression
    if variable.function == "bs":
        return Knots(expression, int(variable.setting or DEFAULT_DF), columns.features)
    if variable.function == "text":
        return Vocabulary(expression.name, int(variable.setting or 1))
    if variable.function == "C" and isinstance(columns.features[expression.columns[0]], Number):
        return Tally(expression)
    return None


def _learned(learners: dict[Key, Own], chunks: Partitions, features: Mapping[str, Feature]) -> dict[Key, Own]:
    """The learners after as many passes as each needs. Those that come back from a cluster are copies."""
    finished: dict[Key, Own] = {}
    while learners:
        passed = chunks.fold(partial(_add_chunk, features), list(learners.values()))
        finished |= zip(learners, passed, strict=True)
        learners = {key: finished[key] for key in learners if not finished[key].end_pass()}
    return finished


def _add_chunk(features: Mapping[str, Feature], learners: list[Learner], chunk: Chunk) -> list[Learner]:
    inputs = Inputs(chunk, features)
    for learner in learners:
        learner.add(inputs)
    return learners


def _factor(formula: ModelFormula, variable: Variable, learner: Learner | None, columns: Columns) -> Factor:
    expression = variable.expression
    if isinstance(learner, Knots):
        knots = np.unique(learner.quantiles())  # knots that coincide would let the curve break there
        if len(knots) < 2:
            formula.refuse(f"a spline needs values that vary, and {expression.name!r} is constant", variable)
        return Spline(variable.name, expression, knots.tolist())
    if isinstance(learner, Vocabulary):
        text = learner.factor(variable.name, expression)
        if not text.words:
            formula.refuse(f"the column {expression.name!r} has no words to learn from", variable)
        columns.notes[expression.name] = ReadAsWords(len(text.words))
        return text
    if isinstance(learner, Tally):
        levels = [repr(value + 0.0).removesuffix(".0") for value in learner.values.tolist()]
        if not levels:
            formula.refuse(f"{expression.name} has a gap in every row", variable)
        base = _base(formula, variable, Category(expression.name, levels), learner.weights)
        return NumbersAsLevels(expression.name, expression, levels, base)
    if variable.function and isinstance(feature := columns.features[expression.name], Category):
        base = _base(formula, variable, feature, columns.level_weights[expression.name])
        return Categorical(expression.name, expression, levels_of(feature), base)
    return Numeric(expression.name, expression)


def _base(formula: ModelFormula, variable: Variable, category: Category, weights: np.ndarray) -> int:
    """The position of the level that the formula names, or else of the one with the most weight."""
    if variable.setting is None:
        return _heaviest(weights)
    position = int(category.positions(pl.Series([variable.setting]))[0])
    if position < 0:
        problem = f"{category.column!r} has no level {variable.setting!r}. It has: {listed(category.levels)}"
        formula.refuse(problem, variable)
    return position


def _heaviest(weights: np.ndarray) -> int:
    """The first of those that tie."""
    return int((weights * TIE >= weights.max()).argmax())


def _occurring(factors: list[Factor], tally: Tally, without_base: bool) -> Term:
    """The fixed effect of the cells that occur."""
    heaviest = _heaviest(tally.weights)
    cells = np.delete(tally.values, heaviest) if without_base else tally.values
    return Term(factors, cells, True, int(tally.values[heaviest]))


def _gap_terms(products: list[list[Factor]], columns: Columns) -> list[Term]:
    """A coefficient for the gaps of each column of numbers, however many terms use the column."""
    used = dict.fromkeys(name for own in products for factor in own for name in factor.expression.columns)
    gapped = [name for name in used if isinstance(feature := columns.features[name], Number) and feature.gaps]
    return [Term([Gap.of(name)], np.zeros(1, np.int64)) for name in gapped]
