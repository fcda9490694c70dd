"""Which coefficients a table shows, and against what.

A formula's base levels have no column. Without a formula every level has one, and the table takes each
level less its category's base, which the intercept gains. Softmax's classes are taken against the first.
"""

import numpy as np

from thalweg.model.model import Model
from thalweg.model.terms import terms_of
from thalweg.tables.terms.description import TermDescription

INTERCEPT = "(intercept)"
SHARE_ROUNDING = 1e-12  # levels whose shares of the weight add up to 1 within this cover every row


class Contrasts:
    """The rows of a model's table: for each of `outputs` in turn, each of `columns`."""

    def __init__(self, model: Model) -> None:
        self._model, self.terms = model, terms_of(model)
        self.fixed_effects = [term for term in self.terms if term.fixed_effect]
        self.shown = [term for term in self.terms if not term.fixed_effect]
        self.intercept = model.settings.get("fit_intercept", True) and not self.fixed_effects
        width, bases = model.coef.shape[1], set(model.bases)
        self.bases = {
            term.positions: at
            for term in self.shown
            if bases and term.kind == "category"
            for at in bases.intersection(term.positions)
        }
        """By a category's columns, the column of its base."""
        runs = [np.arange(term.positions.start, term.positions.stop) for term in self.shown]
        columns = np.concatenate([np.full(int(self.intercept), width), *runs])
        self.columns = columns[~np.isin(columns, model.bases)]
        """Positions in a matrix of coefficients, whose last row is the intercept."""
        self.has_base_class = model.outputs > 1 and model.link == "logit"
        self.outputs = np.arange(self.has_base_class, model.outputs)

    def names(self, columns: np.ndarray) -> list[str]:
        """The names of some `columns`."""
        names = self._model.names or [name for term in self.terms for name in term.names]
        return [names[at] if at < len(names) else INTERCEPT for at in columns.tolist()]

    def base_of(self, term: TermDescription) -> str | None:
        """The name of the level that a term's other levels are measured from, if it has one."""
        if term.positions not in self.bases:
            return term.base
        return term.names[self.bases[term.positions] - term.positions.start]

    @property
    def positions(self) -> np.ndarray:
        """Where the table's rows lie in the flattened matrix of coefficients."""
        return (self.columns * self._model.outputs + self.outputs[:, None]).ravel()

    def against_bases(self, coefficients: np.ndarray, sign: int = -1) -> np.ndarray:
        """Coefficients that predict the same, with 0 for each base. A `sign` of 1 adds up their errors."""
        result = coefficients + sign * coefficients[:, :1] * self.has_base_class
        for levels, base in self.bases.items():
            result[-1] += result[base]
            result[levels.start : levels.stop] += sign * result[base]
        return result

    def in_table_order(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.ravel()[self.positions]


def find_bases(model: Model, weights: np.ndarray) -> list[int]:
    """The heaviest level of each category that has a column for every level.

    `weights` has each column's share of the whole weight.
    """
    assert model.encoder is not None
    if not any(feature.groups() for feature in model.encoder.features):  # thousands of numbers, perhaps
        return []
    categories = [term.positions for term in terms_of(model) if term.kind == "category"]
    shares = [(levels.start, weights[levels.start : levels.stop]) for levels in categories]
    return [first + int(share.argmax()) for first, share in shares if abs(share.sum() - 1) <= SHARE_ROUNDING]
