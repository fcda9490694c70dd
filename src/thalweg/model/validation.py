"""Check a model that was read from a file, so that no fault shows later as a traceback or a wrong prediction.

The checksum finds damage, but not a file that another program wrote wrongly. Each fault is a `ValueError`.
"""

from dataclasses import fields
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin

import numpy as np

from thalweg.errors import is_number
from thalweg.kernels.losses import LOSSES
from thalweg.model.model import Model

if TYPE_CHECKING:
    from thalweg.tables.encode.features import Feature
    from thalweg.tables.reading import Reading

JSON_TYPES: dict[type, set[type]] = {each: {each} for each in (str, bool, int, type(None))}
JSON_TYPES[float] = {int, float}
TEXT_SETTINGS = ("formula", "loss", "cov_type")
READING_CHOICES = {
    "decimal": (".", ","),
    "thousands": (".", ","),
    "bare": ("unit", "plain"),
    "clock": ("h:mm", "m:ss"),
    "order": ("dmy", "mdy", "ymd"),
    "first_year": range(-10_000, 10_000),
}


def check_model(model: Model) -> None:
    _check_types(model)
    _check_numbers(model)
    _require(all(isinstance(model.settings.get(name, ""), str) for name in TEXT_SETTINGS), "its settings")
    _require(model.settings.get("fit_intercept", True) in (True, False), "its settings")
    _require(model.response is None or model.response.name == model.target, "its target")
    layout = model.reading
    _require(_has_type(layout.get("header"), bool | None), "its header")
    _require(_has_type(layout.get("separator"), str | None), "its separator")
    if layout.get("columns", {}) != {}:
        from thalweg.tables.reading import Reading  # a matrix's model must not wait for the tables

        for reading in layout["columns"].values():
            _check_reading(Reading.from_json(reading))
    if model.encoder is not None:
        features = model.encoder.features
        _require(len({each.column for each in features}) == len(features), "its columns' names")
        for note in model.encoder.notes.values():
            _check_types(note)
        for feature in features:
            _check_feature(feature)
    if model.inference is not None:
        from thalweg.model.inference.contrasts import Contrasts

        _check_types(model.inference)
        _require(model.inference.cov_type in ("nonrobust", "HC1", "cluster"), "its kind of errors")
        rows = Contrasts(model).positions.shape
        _require(model.inference.estimates.shape == rows, "its estimates, which don't match its terms")
        _require(all(0 <= row < rows[0] for row in model.inference.aliased), "its aliased terms")


def _check_numbers(model: Model) -> None:
    classes, outputs = model.class_count, model.outputs
    if model.loss not in LOSSES or LOSSES[model.loss].classifies != (classes > 1):
        raise ValueError(f"the loss {model.loss!r} doesn't suit {classes} classes")
    if model.classes is not None:
        _require(model.classes.ndim == 1 and len(set(model.classes.tolist())) == classes > 1, "its classes")
    _require(model.coef.ndim == 2, "its coefficients")
    width = model.coef.shape[1] if model.encoder is None else model.encoder.width
    if model.coef.shape != (outputs, width) or model.intercept.shape != (outputs,):
        raise ValueError("its coefficients don't match its columns and classes")
    if not (np.isfinite(model.coef).all() and np.isfinite(model.intercept).all()):
        raise ValueError("a coefficient is not finite")
    _require(all(0 <= base < width for base in model.bases), "its base levels")
    _require(model.baseline is None or model.baseline.shape == (outputs,), "its baseline")
    _require(model.spread is None or model.spread.shape == (width,), "its spreads")


def _check_feature(feature: "Feature") -> None:
    from thalweg.tables.encode.features import Category, Number, Sparse

    _check_types(feature)
    _check_reading(feature.reading)
    where = f"the column {feature.column!r}"
    if isinstance(feature, Number):
        _require(is_number(feature.fill) and feature.reading.type != "text", where)
    elif isinstance(feature, Category):
        _require(len(set(feature.levels)) == len(feature.levels), f"the levels of {where}")
    elif isinstance(feature, Sparse):
        indices = np.array(feature.indices, np.int64)
        _require(len(indices) > 0 and bool((np.diff(indices, prepend=-1) > 0).all()), "its indices")


def _check_reading(reading: "Reading") -> None:
    from thalweg.tables import clocks

    _check_types(reading)
    for name, choices in READING_CHOICES.items():
        _require(getattr(reading, name) is None or getattr(reading, name) in choices, f"a reading's {name}")
    _require(reading.type != "time" or reading.unit in ("", *clocks.SECONDS_IN), "a time's unit")


def _check_types(record: Any) -> None:
    """Each field of a dataclass must have the type that it is annotated with."""
    for field in fields(record):
        _require(_has_type(getattr(record, field.name), field.type), f"the type of {field.name!r}")


def _has_type(value: Any, annotation: Any) -> bool:
    """Only JSON's own types are judged: a value of any other was built while the file was read."""
    if isinstance(annotation, UnionType):
        return any(_has_type(value, each) for each in get_args(annotation))
    if get_origin(annotation) is dict:
        return isinstance(value, dict)
    if items := get_args(annotation):
        return isinstance(value, list | tuple) and set(map(type, value)) <= JSON_TYPES[items[0]]
    if annotation is float and type(value) is int:
        float(value)  # it may overflow
    return annotation not in JSON_TYPES or type(value) in JSON_TYPES[annotation]


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"there is a fault in {what}")
