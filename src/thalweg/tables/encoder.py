"""The encoder: turns a table's rows into the numbers and codes that a linear model reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from thalweg.blocks.rows import Coded, Csr, Rows
from thalweg.errors import InputError
from thalweg.tables.chunk import Chunk, Names
from thalweg.tables.features import KINDS, Category, Feature, Ignored, Sparse
from thalweg.tables.layout import MOST_COLUMNS
from thalweg.tables.survey import Passes, Survey, Wishes


class Encoder:
    def __init__(self, features: Sequence[Feature], notes: dict[str, str]) -> None:
        self.features = list(features)
        self.notes = notes
        """What was done with each column, also those that were left out."""
        self.inputs = [feature.column for feature in features if not isinstance(feature, Ignored)]
        self.categories = [feature.column for feature in features if isinstance(feature, Category)]

    @classmethod
    def from_passes(cls, passes: Passes, columns: Sequence[str], wishes: Wishes) -> "Encoder":
        """The encoder for some columns of a table that comes in chunks."""
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"the table has {len(columns):,} columns, and the limit is {MOST_COLUMNS:,}")
        survey = Survey(passes, columns, wishes)
        choices = {column.name: survey.choose(column) for column in survey.columns}
        features = [feature for feature, _ in choices.values() if feature is not None]
        notes = {name: note for name, (_, note) in choices.items() if note}
        if not features:
            reasons = "; ".join(f"{name!r} was {note}" for name, note in list(notes.items())[:10])
            raise InputError(f"there is no column to learn from. {reasons}".strip())
        return cls(features, notes)

    @cached_property
    def names(self) -> list[str]:
        """One for each coefficient: the numbers in the table's order, then the levels."""
        numbers = [name for feature in self.features for name in feature.numbers()]
        names = numbers + [name for feature in self.features for group in feature.groups() for name in group]
        if len(set(names)) < len(names):  # as with a column named `city=Oslo` beside the column `city`
            seen: Counter[str] = Counter()
            for position, name in enumerate(names):
                seen[name] += 1
                names[position] = f"{name} ({seen[name]})" if seen[name] > 1 else name
        return names

    @cached_property
    def _layout(self) -> list[tuple[int, list[int]]]:
        """For each feature, how many numbers it has, and the first coefficient of each of its groups."""
        layout, start = [], sum(len(feature.numbers()) for feature in self.features)
        for feature in self.features:
            starts = np.cumsum([start, *map(len, feature.groups())]).tolist()
            layout.append((len(feature.numbers()), starts[:-1]))
            start = starts[-1]
        return layout

    def encode(self, frame: pl.DataFrame, origin: str = "") -> Rows:
        """The rows of a frame whose columns are found by name. `origin` names it in messages."""
        found = Names(frame.columns).find_all(self.inputs, origin)
        renamed = {own: name for name, own in found.items() if own != name}
        chunk = Chunk(frame.rename(renamed) if renamed else frame, origin)
        if isinstance(self.features[0], Sparse):
            return Csr(*self.features[0].encode(chunk), len(self.names))  # type: ignore[call-arg, arg-type]
        numbers, codes = [], []
        for feature, (count, starts) in zip(self.features, self._layout, strict=True):
            encoded = feature.encode(chunk)
            numbers += encoded[:count]
            for positions, start in zip(encoded[count:], starts, strict=True):
                codes.append(np.where(positions < 0, positions, positions + start))
        matrix = _side_by_side(numbers, frame.height, np.float64)
        return (
            Coded(matrix, _side_by_side(codes, frame.height, np.int32), len(self.names)) if codes else matrix
        )

    def unseen(self, rows: Rows) -> Counter[str]:
        """How many of these encoded rows have a level with no coefficient, by column."""
        if not isinstance(rows, Coded):
            return Counter()
        owners = [
            feature for feature, (_, starts) in zip(self.features, self._layout, strict=True) for _ in starts
        ]
        counts = zip(owners, (rows.codes < 0).sum(axis=0).tolist(), strict=True)
        return +Counter({feature.column: count for feature, count in counts if isinstance(feature, Category)})

    def to_json(self) -> dict[str, Any]:
        features = [{"kind": feature.kind} | _fields(feature) for feature in self.features]
        return {"features": features, "notes": self.notes}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Encoder":
        features = [
            KINDS[saved["kind"]](**{key: value for key, value in saved.items() if key != "kind"})
            for saved in data["features"]
        ]
        return cls(features, dict(data["notes"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder.from_json, (self.to_json(),)


def _fields(feature: Feature) -> dict[str, Any]:
    return {field.name: getattr(feature, field.name) for field in fields(feature)}


def _side_by_side(columns: list[np.ndarray], rows: int, dtype: type) -> np.ndarray:
    """The columns as one array in C order, turned a cache's worth of rows at a time."""
    matrix: np.ndarray = np.empty((rows, len(columns)), dtype)
    step = max(1024, (1 << 16) // max(1, len(columns)))
    for first in range(0, rows if columns else 0, step):
        matrix[first : first + step] = np.array([column[first : first + step] for column in columns]).T
    return matrix
