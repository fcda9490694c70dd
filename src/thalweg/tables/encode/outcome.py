"""The columns that are not inputs: the target, the weight, the offset, the exposure and the groups."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.core.wording.tables import DropCause, listed
from thalweg.errors import InputError
from thalweg.formula.expression import Expression
from thalweg.kernels.losses import LOSSES
from thalweg.tables import cells
from thalweg.tables.chunk import Chunk, Chunks
from thalweg.tables.encode import kinds
from thalweg.tables.encode.features import Boolean, Category, Number, numeric_feature
from thalweg.tables.encode.groups import group_keys
from thalweg.tables.encode.inference import (
    Evidence,
    number_reading,
    text_reading,
    time_reading,
    typed_reading,
)
from thalweg.tables.encode.response import Amounts, Refuse
from thalweg.tables.encode.summaries import MAX_COMPARED_VALUES, MAX_LEVELS, LevelCounts
from thalweg.tables.reading import Reading, type_of
from thalweg.tables.terms.response import with_response


class Labelled(NamedTuple):
    """Rows that count, with their weights, and their targets: for classes, as positions."""

    chunk: Chunk
    target: np.ndarray

    def where(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.chunk.where(chosen), self.target[chosen])


@dataclass
class Outcome:
    """The names of a file's target, weight, exposure and offset, and how the target is read."""

    target: str
    weight: str | None = None
    exposure: str | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Labels to read as others."""
    categorical: bool = False
    """Whether the target holds labels, even if most look like numbers."""
    offset: str | None = None
    groups: str | None = None
    split_by: str | None = None
    """The column that puts the rows in order of time. Unlike the others, it is an input too."""
    shares: bool = False
    """Whether the target is the share of each row's weight that has the second of two classes."""
    response: Expression | None = None
    """The left side of a formula, where it is computed. `target` is then its name."""
    reader: Number | Category = field(init=False)
    readings: dict[str, Reading] = field(default_factory=dict)
    """One for each of `columns` but the groups, whose labels are only compared."""
    classes: np.ndarray | None = None

    @property
    def columns(self) -> list[str]:
        targets = [self.target] if self.response is None else self.response.columns
        return list(dict.fromkeys([*targets, *self.amount_columns.values()]))

    @property
    def amount_columns(self) -> dict[str, str]:
        """The columns beside the target, by their role."""
        named = {
            "weight": self.weight,
            "offset": self.offset,
            "exposure": self.exposure,
            "groups": self.groups,
            "split_by": self.split_by,
        }
        return {role: name for role, name in named.items() if name is not None}

    def find_readings(self, chunks: Chunks, classify: bool | None, evidence: Evidence) -> None:
        """Settle how each column is read, and so whether the target holds numbers, truth values or words."""
        numeric = [name for role, name in self.amount_columns.items() if role not in ("groups", "split_by")]
        numeric += self.response.columns if self.response else []
        self.readings = {name: number_reading(chunks, name, evidence) for name in numeric}
        if self.split_by is not None and self.split_by not in numeric:
            self.readings[self.split_by] = time_reading(chunks, self.split_by, evidence)
        counts, typed = LevelCounts(), typed_reading(pl.Float64(), evidence)
        for chunk in chunks:
            column = self._relabelled(chunk).frame[self.target]
            if type_of(column) in ("text", "date"):
                counts.add(column, None)
            else:
                typed = typed_reading(column.dtype, evidence)
        words = counts.examples()
        reading = None if self.categorical else text_reading(words, evidence)
        dated = reading is not None and reading.type == "date"
        if dated and not classify:
            raise InputError(
                f"the target {self.target!r} holds dates. Add --classify to take them as classes"
            )
        if words.is_empty():
            self.reader = numeric_feature(self.target, typed)
        elif reading is not None and not dated:
            self.reader = numeric_feature(self.target, reading)
        elif classify is False:
            self.reader = numeric_feature(self.target, text_reading(words, evidence, "number") or typed)
        elif counts.overflowed:
            raise InputError(
                f"the target {self.target!r} has over {MAX_LEVELS:,} classes, which is past the limit"
            )
        else:
            na = ["NA"] if self._na_is_a_class(counts, evidence) else []
            self.reader = Category(self.target, sorted(kinds.merged_levels(words) + na))
        self.readings[self.target] = self.reader.reading

    def _na_is_a_class(self, counts: LevelCounts, evidence: Evidence) -> bool:
        if "NA" not in counts.gap_spellings or not kinds.na_is_a_code(counts.table()):
            return False
        if evidence.na_among_numbers and not self.categorical:
            as_gap, as_class = shlex.quote(f"{self.target}=NA"), shlex.quote(self.target)
            raise InputError(
                f"in the target {self.target!r}, 'NA' could be a class, or a gap as it is among the numbers. "
                f"Say which with --categorical {as_class} or --na {as_gap}"
            )
        return True

    def set_classes(self, values: np.ndarray) -> None:
        """Classify from now on. `values` are the targets as they have been read so far."""
        if isinstance(self.reader, Category):
            self.reader = Category(self.target, [self.reader.levels[int(value)] for value in values])
            self.classes = np.array(self.reader.levels)
        elif isinstance(self.reader, Boolean):
            self.classes = values.astype(bool)
        else:
            whole = (values == np.rint(values)).all() and np.abs(values).max() < 2**53
            self.classes = values.astype(np.int64) if whole else values

    def labelled(self, chunk: Chunk, dropped: Counter[DropCause]) -> Labelled:
        """The rows that have a target and a weight. `dropped` counts the others, by cause."""
        chunk = self._relabelled(chunk)
        if self.classes is None and isinstance(self.reader, Number):
            target = self.reader.read(chunk)
            present = ~np.isnan(target)
        else:
            target, present = self._positions(chunk)
        dropped[DropCause.NO_TARGET] += len(present) - int(np.count_nonzero(present))
        chunk, target = chunk.where(present), target[present]
        if self.amount_columns:
            amounts, refuse = self.amounts(chunk), refusing(chunk, self.amount_columns)
            counted = amounts.counted(target, np.ones(len(target), bool), refuse, dropped)
            chunk, target = chunk._replace(weight=amounts.weight).where(counted), target[counted]
        if self.classes is not None and (target < 0).any():
            raise self._unknown_labels(chunk, target < 0)
        return Labelled(chunk, target)

    def check_domain(self, chunk: Chunk, target: np.ndarray, loss: str) -> None:
        """Refuse the first row whose target the `loss` is not defined for."""
        if self.shares:
            chunk.refuse(self.target, (target < 0) | (target > 1), "is no share, which lies from 0 to 1")
        if LOSSES[loss].link == "log":
            outside = target <= 0 if LOSSES[loss].positive_target else target < 0
            least = "above 0" if LOSSES[loss].positive_target else "from 0 up"
            chunk.refuse(self.target, outside, f"doesn't suit the {loss} loss, which needs targets {least}")

    def amounts(self, chunk: Chunk) -> Amounts:
        """The chunk's weights, offsets and exposures. A test file may lack the weights and the groups."""
        present = {role: name for role, name in self.amount_columns.items() if name in chunk.frame}
        return read_amounts(chunk, present, self.readings.__getitem__)

    def _relabelled(self, chunk: Chunk) -> Chunk:
        if self.response is not None:
            weighted = chunk._replace(weight=self.amounts(chunk).weight)
            return chunk._replace(frame=with_response(weighted, self.response, self.readings.__getitem__))
        if not self.renamed:
            return chunk
        labels = (
            cells.as_written(cells.spelled(chunk.frame[self.target])).str.strip_chars().replace(self.renamed)
        )
        return chunk._replace(frame=chunk.frame.with_columns(labels))

    def _positions(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, or -1; and whether it has a label at all."""
        column = chunk.frame[self.target]
        if isinstance(self.reader, Category):
            text, rows = cells.distinct(column)
            found = self.reader.positions(text)
            present = (found >= 0) | cells.levels(text).is_not_null().to_numpy()
            return found[rows].astype(float), present[rows]
        if cells.is_text(column):
            text, rows = cells.distinct(column)
            text = cells.filled(text)
            values = self.reader.reading.parse(text).ask(chunk, self.target, rows).to_numpy()[rows]
            present = text.is_not_null().to_numpy()[rows]
        else:
            values = self.reader.read(chunk)
            present = ~np.isnan(values)
        assert self.classes is not None
        return _positions_among(self.classes, values), present

    def _unknown_labels(self, chunk: Chunk, unknown: np.ndarray) -> InputError:
        assert self.classes is not None
        labels = sorted(cells.spelled(chunk.frame[self.target].filter(unknown)).str.strip_chars().unique())
        classes = spelled_classes(self.classes)
        pairs = ((label, [*get_close_matches(label, classes, n=1), "CLASS"][0]) for label in labels[:5])
        return InputError(
            f"{chunk.origin} has the labels {listed(labels)}, which match none of the classes "
            f"{listed(classes)}. Map each to its class: "
            + " ".join(shlex.join(["--label", *pair]) for pair in pairs)
        )


def _positions_among(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's position among the sorted `classes`, as a float, or -1."""
    if len(classes) > MAX_COMPARED_VALUES:
        found = np.searchsorted(classes, values).clip(max=len(classes) - 1)
        return np.where(classes[found] == values, found, -1.0)
    positions = np.full(len(values), -1, np.int8)
    for position, label in enumerate(classes):
        positions += (values == label) * np.int8(position + 1)
    return positions.astype(float)


def read_amounts(chunk: Chunk, columns: Mapping[str, str], reading_of: Callable[[str], Reading]) -> Amounts:
    """The amounts in `columns`, which are given by role. They aren't checked yet."""

    def read(role: str, name: str) -> np.ndarray:
        return group_keys(chunk.frame[name]) if role == "groups" else reading_of(name).read(chunk, name)

    return Amounts(**{role: read(role, name) for role, name in columns.items()})


def refusing(chunk: Chunk, columns: Mapping[str, str]) -> Refuse:
    """Refuses a value by its row and by its column, which `columns` gives for each role."""
    return lambda role, bad, complaint: chunk.refuse(columns[role], bad, complaint)


def spelled_classes(classes: np.ndarray) -> list[str]:
    """The classes as they stand in a file."""
    return [str(label).lower() if isinstance(label, bool) else str(label) for label in classes.tolist()]
