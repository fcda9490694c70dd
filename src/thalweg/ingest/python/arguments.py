"""The arguments of `fit`, `score` and `predict`, or one partition of them, as arrays.

A column that is named is read as a file's is, so a row without a target is dropped. In an array, which the
caller has prepared, a gap is an error.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.rows import shape
from thalweg.core.checks import as_array, is_instance
from thalweg.core.wording.tables import DropCause
from thalweg.errors import InputError, unknown
from thalweg.glm.labels import Labels, encode_labels
from thalweg.ingest import arrays
from thalweg.tables.encode.response import Amounts, Refuse

KEYWORDS = {
    "y": "y",
    "weight": "sample_weight",
    "offset": "offset",
    "exposure": "exposure",
    "groups": "groups",
    "split_by": "split_by",
}
"""What the caller calls each argument beside X, by its role."""


class Checked(NamedTuple):
    """Arguments that are ready to encode. A row that doesn't count keeps its place, with a weight of 0."""

    X: Any
    """Rows, or a Polars frame without the columns that the other arguments named."""
    y: Any
    """Floats, or `Labels`."""
    amounts: Amounts
    dropped: Counter[DropCause]


class Arguments(NamedTuple):
    """As the caller passes them. Where `X` is a frame, each of the others may name one of its columns."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None
    exposure: Any = None
    groups: Any = None
    split_by: Any = None

    @property
    def beside_X(self) -> dict[str, Any]:
        """The arguments that have a value for each row of `X`, by role."""
        return {role: getattr(self, role) for role in KEYWORDS}

    @property
    def named(self) -> dict[str, str]:
        """Those of them that name a column."""
        return {role: each for role in KEYWORDS if isinstance(each := getattr(self, role), str)}

    @property
    def reserved(self) -> set[str]:
        """The named columns that are no inputs. The one that tells the time stays an input."""
        return {name for role, name in self.named.items() if role != "split_by"}

    @property
    def target_name(self) -> str | None:
        """The column that `y` names, or the name of its series. A Dask array's name is only a key."""
        name = self.y if isinstance(self.y, str) else getattr(self.y, "name", None)
        if isinstance(name, str) and name and not is_instance(self.y, "dask.array", "Array"):
            return name
        return None

    def checked(self, classifies: bool, reading: Mapping[str, Any], keep_named: bool = False) -> Checked:
        """The rows to fit or to score. `classifies` says whether `y` holds labels.

        The columns that are named are read by `reading`, which is as a model saves it. They are taken
        out of X, unless `keep_named` says that a formula may use them too.
        """
        X = self._table()
        y, present = self._labels(X) if classifies else self._target(X, reading)
        amounts, refuse = self.amounts(X, reading)
        dropped: Counter[DropCause] = Counter()
        counted = amounts.counted(y.positions if classifies else y, present, refuse, dropped)
        if not counted.all():
            amounts = amounts.only(counted)
        return Checked(X if keep_named else self._inputs(X), y, amounts, dropped)

    def with_total_offset(self, reading: Mapping[str, Any]) -> tuple[Any, np.ndarray | None]:
        """The rows to predict, and what the offset and the exposure add to each."""
        X = self._table()
        amounts, refuse = self.amounts(X, reading)
        amounts.check(refuse)
        return self._inputs(X), amounts.total_offset()

    def _table(self) -> Any:
        """`X` as rows, or as a Polars frame that has every column that is named."""
        if not arrays.is_frame(self.X):
            for role, name in self.named.items():
                raise InputError(f"{KEYWORDS[role]}={name!r} names a column, but X is not a frame")
            return arrays.matrix_rows(self.X)
        from thalweg.tables.read.frames import as_polars

        frame = as_polars(self.X)
        for name in self.named.values():
            if name not in frame.columns:
                raise unknown("column", name, frame.columns)
        return frame

    def _inputs(self, X: Any) -> Any:
        inputs = X.clone() if self.named else X
        for name in self.reserved:  # `drop` would run a query, which is slow and hangs after a fork
            inputs.drop_in_place(name)
        return inputs

    def _target(self, X: Any, reading: Mapping[str, Any]) -> tuple[Any, np.ndarray]:
        """Each row's amount to predict, and whether it has one."""
        rows, _ = shape_of(X)
        if not isinstance(self.y, str):
            return arrays.finite_column(self.y, "y", rows), np.ones(rows, bool)
        from thalweg.tables.chunk import Chunk
        from thalweg.tables.reading import saved_reading

        target = saved_reading(reading, self.y).read(Chunk(X), self.y)
        present = ~np.isnan(target)
        # A gap takes another row's target, which suits the loss and the scale, and has no weight.
        return np.where(present, target, target[present.argmax()] if present.any() else 1.0), present

    def _labels(self, X: Any) -> tuple[Any, np.ndarray]:
        """The rows' `Labels`, and whether each has one."""
        rows, _ = shape_of(X)
        if not isinstance(self.y, str):
            return encode_labels(arrays.one_per_row(as_array(self.y, "y"), "y", rows)), np.ones(rows, bool)
        column = X[self.y]
        if X is not self.X and not column.dtype.is_temporal():  # pandas' own values keep their type
            column = self.X.iloc[:, X.get_column_index(self.y)]
            present, values = column.notna().to_numpy(), column.dropna().to_numpy()
        else:
            column = column.fill_nan(None) if column.dtype.is_float() else column
            present, values = column.is_not_null().to_numpy(), column.drop_nulls().to_numpy()
        distinct, found = encode_labels(values)
        positions = np.zeros(rows)
        positions[present] = found
        return Labels(distinct, positions), present

    def amounts(self, X: Any, reading: Mapping[str, Any]) -> tuple[Amounts, Refuse]:
        """The weights, offsets, exposures and groups, and the way to refuse one by its place."""
        rows, _ = shape_of(X)
        given = {role: getattr(self, role) for role in Amounts._fields if getattr(self, role) is not None}
        named = {role: each for role, each in given.items() if isinstance(each, str)}
        amounts, time = Amounts(), given.pop("split_by", None)
        if numeric := {role: name for role, name in named.items() if role in given}:
            from thalweg.tables.chunk import Chunk
            from thalweg.tables.encode.outcome import read_amounts
            from thalweg.tables.reading import saved_reading

            amounts = read_amounts(Chunk(X), numeric, partial(saved_reading, reading))
        for role in given.keys() - named.keys():
            read = arrays.key_column if role == "groups" else arrays.float_column
            amounts = amounts._replace(**{role: read(given[role], KEYWORDS[role], rows)})
        if time is not None:
            amounts = amounts._replace(
                split_by=arrays.time_column(X[time] if isinstance(time, str) else time, rows)
            )
        return amounts, partial(_refuse, amounts, named)


def _refuse(amounts: Amounts, named: dict[str, str], role: str, bad: np.ndarray, complaint: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        value = getattr(amounts, role)[row]
        place = f"the column {named[role]!r}" if role in named else KEYWORDS[role]
        fault = "NaN" if np.isnan(value) else "negative" if -np.inf < value < 0 else f"{value:g}"
        raise InputError(f"{place} is {fault} at row {row}, and that {complaint}")


def shape_of(X: Any) -> tuple[int, int]:
    """The rows and columns of a checked `X`."""
    return X.shape if arrays.is_frame(X) else shape(X)
