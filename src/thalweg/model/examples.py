"""From the arguments of `fit` and `predict` to blocks of rows, for data that is in memory."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.rows import Block, Rows, shape
from thalweg.errors import InputError, unknown
from thalweg.model import arrays
from thalweg.model.labels import check_classes, encode_labels, reposition, weighty
from thalweg.model.model import Model, Schema
from thalweg.model.predictor import linear_predictor


class Examples(NamedTuple):
    """As the caller passes them. Where `X` is a frame, each of the others may name one of its columns."""

    X: Any
    y: Any = None
    weight: Any = None
    offset: Any = None

    def checked(self, classifies: bool) -> "Examples":
        """`X` as rows or a Polars frame, and the others as one checked value per row."""
        X, y, weight, offset = self._with_columns_taken_out() if arrays.is_frame(self.X) else self
        if not arrays.is_frame(X):
            X = arrays.matrix_rows(X)
        rows = Examples(X).shape[0]
        if y is not None and classifies:
            y = arrays.one_per_row(arrays.as_array(y, "y"), "y", rows)
        elif y is not None:
            y = arrays.column(y, "y", rows)
        return Examples(X, y, arrays.weights(weight, rows), arrays.optional_column(offset, "offset", rows))

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape if arrays.is_frame(self.X) else shape(self.X)

    def _with_columns_taken_out(self) -> "Examples":
        from thalweg.tables.frames import as_polars

        frame = as_polars(self.X)
        named = [each for each in self[1:] if isinstance(each, str)]
        for name in named:
            if name not in frame.columns:
                raise unknown("column", name, frame.columns)
        others = [frame[each].to_numpy() if isinstance(each, str) else each for each in self[1:]]
        return Examples(frame.drop(set(named)) if named else frame, *others)


def block_of(checked: Examples, schema: Schema) -> Block:
    X, y, weight, offset = checked
    if schema.classes is not None:
        y = reposition(*encode_labels(y), schema.classes, weight)
    return Block(rows_for(X, schema), y, weight, offset)


def learn(checked: Examples, classifies: bool, classes: np.ndarray | None = None) -> tuple[Block, Schema]:
    """The training rows as a block, and how to read other rows in the same way."""
    X, y, weight, offset = checked
    check_size(*checked.shape)
    if classifies:
        own, positions = encode_labels(y)
        classes = weighty(own, positions, weight) if classes is None else classes
        check_classes(classes)
        y = reposition(own, positions, classes, weight)
    schema = Schema(classes=classes)
    if arrays.is_frame(X):
        from thalweg.tables.encoder import Encoder

        encoder = Encoder.learn(X, weight, keep_numbers=True, target=y)
        schema, X = replace(schema, encoder=encoder, columns=X.columns), encoder.encode(X)
    return Block(X, y, weight, offset), schema


def check_size(rows: int, width: int) -> None:
    if not (rows and width):
        lacking = "feature(s)" if rows else "row(s)"
        raise InputError(f"X has 0 {lacking} (shape=({rows}, {width})) while a minimum of 1 is required.")


def linear_predictions(model: Model, X: Any, offset: Any, threads: int = 1) -> np.ndarray:
    """Rows by outputs. A model with an exposure takes it from the frame, unless an offset is given."""
    if offset is not None:
        X, _, _, offset = Examples(X, offset=offset).checked(False)
    elif model.exposure is not None:
        offset = _log_exposure(X, model.exposure)
    rows = rows_for(X, model)
    check_width(rows, model)
    return linear_predictor(rows, model.coef, model.intercept, offset, threads)


def _log_exposure(X: Any, name: str) -> np.ndarray:
    if not arrays.is_frame(X) or name not in X.columns:
        raise InputError(f"the model needs the exposure: pass a frame with the column {name!r}, or an offset")
    exposure = arrays.column(X[name].to_numpy(), name, len(X))
    if (exposure < 0).any():
        raise InputError(f"the exposure {name!r} is negative at row {exposure.argmin()}")
    with np.errstate(divide="ignore"):
        return np.log(exposure)


def check_width(rows: Rows, model: Model) -> None:
    if shape(rows)[1] != model.coef.shape[1]:
        raise InputError(
            f"X has {shape(rows)[1]} features, but {'Regressor' if model.classes is None else 'Classifier'} "
            f"is expecting {model.coef.shape[1]} features as input"
        )


def rows_for(X: Any, schema: Schema) -> Rows:
    """New rows as a fitted model reads them: a frame's columns by name, and a matrix's by position."""
    if (encoder := schema.encoder) is None:
        return arrays.matrix_rows(X)
    if arrays.is_frame(X):
        from thalweg.tables.frames import as_polars

        return encoder.encode(as_polars(X))
    if encoder.names != schema.columns:
        raise InputError(
            "this model encodes a table's columns, so X must be a pandas or Polars frame with the columns "
            + ", ".join(map(repr, encoder.inputs[:20]))
        )
    return arrays.matrix_rows(X)


def starting_point(
    schema: Schema, width: int, coef: Any, intercept: Any, earlier: Model | None
) -> tuple[np.ndarray, np.ndarray] | None:
    """The given coefficients and intercepts, or else those of an earlier model, or None to start afresh."""
    if coef is None and intercept is None and earlier is None:
        return None
    outputs = schema.outputs
    start = np.zeros((outputs, width)), np.zeros(outputs)
    if earlier is not None and coef is None:
        start = _carried_coef(earlier, schema, start[0].shape), earlier.intercept
    return (
        start[0] if coef is None else arrays.shaped(coef, "coef_init", (outputs, width)),
        start[1] if intercept is None else arrays.shaped(intercept, "intercept_init", (outputs,)),
    )


def _carried_coef(earlier: Model, schema: Schema, needed: tuple[int, ...]) -> np.ndarray:
    coef = earlier.coef
    if earlier.encoder is not None and schema.names is not None:  # new rows may bring new levels
        old = {name: position for position, name in enumerate(earlier.encoder.names)}
        coef = np.pad(coef, [(0, 0), (0, 1)])[:, [old.get(name, -1) for name in schema.names]]
    return arrays.shaped(coef, "the last fit's coef_, from which warm_start goes on,", needed)
