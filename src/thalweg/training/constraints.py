"""`bounds` and `fixed` that are given in the start's structure, or by the names of its arrays."""

from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from thalweg.core.checks import as_floats
from thalweg.errors import InputError, unknown
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.inputs import make_box
from thalweg.training.structure import EntryNames, Structure, children, is_jax_node


def structured_box(structure: Structure, start: np.ndarray, bounds: Any, fixed: Any) -> Box:
    """The box of a structured start. What is given for a branch holds for every array in it."""
    start, names = start.copy(), EntryNames(structure)
    lower, upper = np.full(len(start), -np.inf), np.full(len(start), np.inf)
    for index, pair in _assigned(structure, bounds, is_pair):
        if not is_pair(pair):  # so a list of pairs can't pass for two lists of limits
            raise InputError(
                f"the bounds of {structure.names[index]!r} must be a pair (low, high), "
                "each a number, an array or None"
            )
        for side, limit in zip((lower, upper), pair, strict=True):
            if limit is not None:
                side[structure.slices[index]] = _spread(structure, index, limit, "a bound")

    if isinstance(fixed, str):
        fixed = [fixed]
    if isinstance(fixed, list | tuple | set) and all(isinstance(name, str) for name in fixed):
        fixed = dict.fromkeys(fixed, True)
    for index, given in _assigned(structure, fixed, _is_array):
        part, values = structure.slices[index], _spread(structure, index, given, "fixed")
        is_mask = np.asarray(given).dtype == bool
        held = np.arange(part.start, part.stop)[values != 0 if is_mask else slice(None)]
        if not is_mask:
            start[part] = values
        if not ((lower[held] <= start[held]) & (start[held] <= upper[held])).all():
            raise InputError(f"{structure.names[index]!r} is fixed outside its bounds")
        lower[held] = upper[held] = start[held]
    return make_box(start, SimpleNamespace(lb=lower, ub=upper), None, names)


def is_pair(given: Any) -> bool:
    """Whether `given` is one (low, high), and not a sequence of such pairs."""
    return isinstance(given, list | tuple) and len(given) == 2 and all(map(_is_array, given))


def has_masks(fixed: Any) -> bool:
    """Whether `fixed` says True or False of some variables, and so doesn't list positions or values."""
    if isinstance(fixed, Mapping):
        fixed = list(fixed.values())
    given = fixed if isinstance(fixed, list | tuple) else [fixed]
    return any(np.asarray(each).dtype == bool for each in given)


def _is_array(given: Any) -> bool:
    return not isinstance(given, Mapping | list | tuple) and not is_jax_node(given)


def _assigned(
    structure: Structure, given: Any, is_value: Callable[[Any], bool], prefix: str = ""
) -> Iterator[tuple[int, Any]]:
    """The position of each array that the tree `given` covers, with what it gives that array."""
    if given is None:
        return
    names = structure.names
    if not (covered := structure.branches.get(prefix)):
        raise unknown("array", prefix, names)
    at_an_array = any(names[at] == prefix for at in covered) or structure.paths == [()]
    if not isinstance(given, Mapping) and (at_an_array or is_value(given) or _is_array(given)):
        yield from ((at, given) for at in covered)
        return
    for key, child in children(given):
        yield from _assigned(structure, child, is_value, f"{prefix}.{key}" if prefix else str(key))


def _spread(structure: Structure, index: int, values: Any, what: str) -> np.ndarray:
    """`values` for each entry of one array."""
    name, shape = structure.names[index], structure.shapes[index]
    array = as_floats(values, f"{what} of {name!r}")
    try:
        return np.broadcast_to(array, shape).ravel()
    except ValueError:
        raise InputError(f"{what} has the shape {array.shape}, but {name!r} has {shape}") from None
