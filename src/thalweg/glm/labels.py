"""Class labels of any type as positions in the sorted list of classes."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.errors import InputError

MOST_CLASSES = 10_000  # more is nearly always a number or an identifier, and each class costs a column
MOST_TABULATED = 1 << 16  # whole numbers below this are counted in a table that fits the cache


class Labels(NamedTuple):
    distinct: np.ndarray
    """In order."""
    positions: np.ndarray
    """Each row's among them, as float64."""


def outputs_for(classes: int) -> int:
    """One, or one per class above two classes."""
    return classes if classes > 2 else 1


def encode_labels(labels: np.ndarray) -> Labels:
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    if labels.dtype.kind in "biuf" and len(labels):
        ends = labels.take((labels.argmin(), labels.argmax()))  # a NaN comes first in both
        if np.count_nonzero(np.isfinite(ends)) < 2:
            raise _gap(labels, int(np.isfinite(labels).argmin()))
        if ends[0] < ends[1] and (found := _encode_few_numbers(labels, ends)):
            return found
    elif labels.dtype.kind in "Mm" and np.isnat(labels).any():
        raise _gap(labels, int(np.isnat(labels).argmax()))
    classes = np.unique(labels)
    return Labels(classes, np.searchsorted(classes, labels).astype(float))


def _encode_few_numbers(labels: np.ndarray, ends: np.ndarray) -> Labels | None:
    """Two values, or small whole numbers, need no sort."""
    second = labels == ends[1]
    if np.count_nonzero(second) + np.count_nonzero(labels == ends[0]) == len(labels):
        return Labels(ends, second.astype(float))
    low, high = ends.tolist()
    if max(-low, high) >= MOST_TABULATED:
        return None
    whole = labels.astype(np.intp, copy=False)
    if labels.dtype.kind == "f" and not np.array_equal(whole, labels):
        return None
    low = min(int(low), 0)
    whole = whole - low if low else whole
    present = np.bincount(whole) > 0
    return Labels(
        (np.flatnonzero(present) + low).astype(labels.dtype), (np.cumsum(present) - 1.0).take(whole)
    )


def _encode_objects(labels: np.ndarray) -> Labels:
    values = labels.tolist()
    try:
        distinct = set(values)
        if any(map(_is_gap, distinct)):
            raise _gap(labels, list(map(_is_gap, values)).index(True))
        order = {label: float(position) for position, label in enumerate(sorted(distinct))}
    except TypeError:
        kinds = ", ".join(sorted({type(value).__name__ for value in values}))
        raise InputError(f"Unknown label type: y must hold only text or only numbers, not {kinds}") from None
    return Labels(np.fromiter(order, object), np.fromiter(map(order.__getitem__, values), float, len(values)))


def _is_gap(label: Any) -> bool:
    """None, NaN, or pandas' NA, which is not equal to itself either."""
    same = label == label
    return label is None or not (same is True or same is np.True_)


def _gap(labels: np.ndarray, row: int) -> InputError:
    return InputError(f"y is {labels[row]} at row {row}, which is no class. Drop the rows without a label")


def classes_with_weight(labels: Labels, weight: np.ndarray | None) -> np.ndarray:
    """The classes that have any weight, since a weight of 0 equals no row."""
    classes, positions = labels
    if weight is None or weight.all():
        return classes
    return classes[np.bincount(positions.astype(np.intp), weight, len(classes)) > 0]


def reposition(labels: Labels, classes: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each row's position among `classes`."""
    own, positions = labels
    if own is classes or np.array_equal(own, classes):
        return positions
    order = {label: position for position, label in enumerate(classes)}
    for label in classes_with_weight(labels, weight):
        if label not in order:
            raise InputError(
                f"y has the label {_listed([label])}, which is none of the classes {_listed(classes)}"
            )
    return np.array([order.get(label, 0) for label in own], float).take(positions.astype(np.intp))


def are_shares(values: np.ndarray) -> bool:
    """Whether these different values, in order, lie from 0 to 1 and are too many to be two classes."""
    return bool(values.dtype.kind == "f" and len(values) > 2 and values[0] >= 0 and values[-1] <= 1)


def check_classes(classes: np.ndarray) -> None:
    if not len(classes):
        raise InputError("every weight is zero, so no row counts")
    if len(classes) < 2:
        raise InputError(f"y has only one class that counts, {_listed(classes)}. A classifier needs two")
    if len(classes) > 2 and classes.dtype.kind == "f" and (classes % 1).any():
        raise InputError(
            f"y is continuous ({_listed(classes)}), not classes. Use Regressor to predict a number"
            + ". Shares need the logistic loss, and their trials as sample_weight" * are_shares(classes)
        )
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, above the limit of {MOST_CLASSES:,}. Is it a number?"
        )


def _listed(labels: Any) -> str:
    shown = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels[:8]]
    return ", ".join(shown + ["..."] * (len(labels) > 8))
