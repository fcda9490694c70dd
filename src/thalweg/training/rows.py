"""The `data` of a Python function: arrays with one row for each example, and the rows that are held out."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.checks import as_array, is_instance, is_tensor
from thalweg.errors import InputError, is_number, require
from thalweg.nonlinear.inputs import column_names


class Subset(NamedTuple):
    """Some rows of the user's arrays. No array is copied to select them."""

    arrays: tuple[Any, ...]
    positions: np.ndarray

    def sample(self, count: int, random: np.random.Generator) -> "Subset":
        """At most `count` of the rows, at random."""
        if len(self.positions) <= count:
            return self
        return self._replace(positions=np.sort(random.choice(self.positions, count, replace=False)))


NO_ROWS = Subset((), np.arange(0))


def keys_of(data: Any) -> list[Any] | None:
    """The names of a frame's or a mapping's columns, or None for arrays that go by position."""
    if isinstance(data, Mapping):
        return list(data)
    return (column_names(data) or None) if hasattr(data, "columns") else None


def read_rows(data: Any, place: Callable[[Any], Any], setting: str = "data") -> Subset:
    """Check that the arrays have equally many rows. `place` gives an array to the model's framework."""
    if data is None:
        return NO_ROWS
    if is_instance(data, "torch.utils.data", "TensorDataset"):
        data = data.tensors
    keys = keys_of(data)
    given = [data[key] for key in keys] if keys else data if isinstance(data, tuple | list) else [data]
    names = [f"{setting}[{key!r}]" for key in keys or range(len(given))]
    arrays = [_indexable(each, name) for each, name in zip(given, names, strict=True)]
    if not arrays or not arrays[0].shape[0]:
        raise InputError(f"{setting} has no rows")
    count = arrays[0].shape[0]
    for name, array in zip(names, arrays, strict=True):
        if array.shape[0] != count:
            raise InputError(f"{name} has {array.shape[0]:,} rows, but {names[0]} has {count:,}")
    return Subset(tuple(map(place, arrays)), np.arange(count))


def _indexable(given: Any, name: str) -> Any:
    if is_instance(given, "scipy.sparse", "sparray") or is_instance(given, "scipy.sparse", "spmatrix"):
        return given.tocsr()
    if is_instance(given, "torch.utils.data", "Dataset"):
        raise InputError(
            f"a {type(given).__name__} gives its rows one by one. Stack them, and give data=(X, y)"
        )
    array = given if is_tensor(given) else as_array(given, name)
    if not array.ndim:
        raise InputError(
            f"{name} must be an array with a row for each example, not a {type(given).__name__}. "
            "Give data=(X, y), and anything else in args"
        )
    return array


def hold_out(
    rows: Subset,
    holdout: Any,
    keys: list[Any] | None,
    place: Callable[[Any], Any],
    random: np.random.Generator,
) -> tuple[Subset, Subset | None]:
    """The rows to train on, and those to watch: a random share of `rows`, or arrays of their own."""
    if holdout is None:
        return rows, None
    if np.isscalar(holdout):
        share: Any = holdout
        require(is_number(share) and 0 < share < 1, "holdout", "between 0 and 1, or arrays like data", share)
        count = max(1, round(share * len(rows.positions)))
        if count == len(rows.positions):
            raise InputError(f"holdout={share} leaves none of the {count:,} rows to train on")
        held = rows.sample(count, random)
        return rows._replace(positions=np.delete(rows.positions, held.positions)), held
    if keys and set(keys) <= set(keys_of(holdout) or ()):
        holdout = {key: holdout[key] for key in keys}
    held = read_rows(holdout, place, "holdout")
    shapes = [[tuple(array.shape[1:]) for array in each.arrays] for each in (rows, held)]
    if keys_of(holdout) != keys or shapes[0] != shapes[1]:
        raise InputError("holdout must have the same arrays as data, with rows of the same shapes")
    return rows, held
