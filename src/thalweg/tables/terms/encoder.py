"""The encoder of a model with a formula: the columns' features, and the terms that are made of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from thalweg.blocks.rows import Rows
from thalweg.core.wording.predictions import Novelties
from thalweg.core.wording.tables import ColumnNote
from thalweg.formula.expression import Expression
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import Feature
from thalweg.tables.hints import Hints
from thalweg.tables.terms import saved
from thalweg.tables.terms.inputs import Inputs, checked
from thalweg.tables.terms.layout import Layout
from thalweg.tables.terms.term import Term


class FormulaEncoder(Encoder):
    """Its coefficients are those of `terms`. The sum of `offsets` is added to the linear predictor."""

    def __init__(
        self,
        features: Sequence[Feature],
        notes: dict[str, ColumnNote],
        terms: Sequence[Term],
        offsets: Sequence[Expression],
    ) -> None:
        super().__init__(features, notes)
        self.terms, self.offsets, self.layout = list(terms), list(offsets), Layout(terms)
        self.word_columns = sum(term.width for term in self.layout.texts)
        self._by_column = {feature.column: feature for feature in features}

    def with_hints(self, hints: Hints) -> "FormulaEncoder":
        return FormulaEncoder(super().with_hints(hints).features, self.notes, self.terms, self.offsets)

    @property
    def width(self) -> int:
        return self.layout.width

    def _names(self) -> list[str]:
        return [name for term in self.layout.terms for name in term.names()]

    def in_table_order(self) -> list[int]:
        """The positions of the coefficients, in the order of the formula's terms."""
        starts = self.layout.starts
        return [at for term in self.terms for at in range(starts[term], starts[term] + term.width)]

    def encode(
        self,
        frame: pl.DataFrame,
        origin: str = "",
        new: Novelties | None = None,
        weight: np.ndarray | None = None,
        threads: int = 1,
    ) -> Rows:
        return self.layout.rows(self._inputs(frame, origin, new, weight), threads)

    def matmul(
        self, frame: pl.DataFrame, coef: np.ndarray, origin: str = "", weight: np.ndarray | None = None
    ) -> tuple[np.ndarray, Novelties]:
        """`encode(frame) @ coef.T` plus the offsets; and counts of what is new in the rows."""
        new, offset = Novelties(), self.offset(frame, origin, weight)
        if not frame.height:
            return np.zeros((0, len(coef))), new
        with np.errstate(over="ignore", invalid="ignore"):
            z = self.layout.product(self._inputs(frame, origin, new, weight), coef)
        return z if offset is None else z + offset[:, None], new

    def _inputs(
        self, frame: pl.DataFrame, origin: str, new: Novelties | None, weight: np.ndarray | None
    ) -> Inputs:
        return Inputs(self._chunk(frame, origin)._replace(weight=weight), self._by_column, new)

    def offset(
        self, frame: pl.DataFrame, origin: str = "", weight: np.ndarray | None = None
    ) -> np.ndarray | None:
        if not self.offsets:
            return None
        chunk, total = self._chunk(frame, origin)._replace(weight=weight), np.zeros(frame.height)
        for offset in self.offsets:  # a gap is not filled, since no coefficient could make up for it
            columns = {name: self.readings[name].read(chunk, name) for name in offset.columns}
            total += checked(offset, offset.evaluate(columns), chunk)
        return total

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | saved.terms_to_json(self.terms, self.offsets)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "FormulaEncoder":
        plain = Encoder.from_json(data)
        return cls(plain.features, plain.notes, *saved.terms_from_json(data, plain.features))

    def __reduce__(self) -> tuple[Any, ...]:
        return FormulaEncoder.from_json, (self.to_json(),)
