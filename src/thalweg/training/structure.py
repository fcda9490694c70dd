"""Nested dictionaries, lists, tuples and JAX's pytrees of arrays, and their layout as one flat vector."""

import math
import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from numbers import Number
from typing import Any

import numpy as np

from thalweg.core.checks import as_floats, is_instance
from thalweg.errors import InputError

Path = tuple[Any, ...]
"""The keys and positions that lead from the top of a tree to one of its arrays."""
FRAMEWORKS = ("jax", "torch")
MAX_DEPTH = 64  # far beyond any model's nesting; a start that contains itself ends here


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each array of `tree` with its path, in order. A list of plain numbers is one array."""
    if len(path) > MAX_DEPTH:
        raise InputError(f"the start is nested more than {MAX_DEPTH} levels deep")
    if _is_branch(tree):
        for key, child in children(tree):
            yield from leaves(child, (*path, key))
    elif not _is_constant(tree):
        yield path, tree


def children(branch: Any) -> Iterable[tuple[Any, Any]]:
    """The entries of a mapping or a sequence, each with its key, field name or position."""
    if isinstance(branch, Mapping):
        return branch.items()
    if is_jax_node(branch):
        return _open_jax_node(branch)[0]
    return zip(getattr(branch, "_fields", range(len(branch))), branch, strict=True)


def is_jax_node(node: Any) -> bool:
    """Whether `node` is of a class that was registered with JAX as a container, such as a dataclass."""
    if "jax" not in sys.modules or node is None or isinstance(node, Mapping | list | tuple):
        return False
    return not sys.modules["jax"].tree_util.all_leaves([node])


def _open_jax_node(node: Any) -> tuple[list[tuple[Any, Any]], Any]:
    """The node's own children, each with its name or position, and the definition that joins them again."""
    tree_util = sys.modules["jax"].tree_util
    found, definition = tree_util.tree_flatten_with_path(node, is_leaf=lambda each: each is not node)
    return [(tree_util.keystr(path, simple=True), child) for path, child in found], definition


def _is_constant(leaf: Any) -> bool:
    """Whether `leaf` is no parameter: None, or a function such as a layer's activation."""
    return leaf is None or (callable(leaf) and not is_module(leaf))


def _is_branch(node: Any) -> bool:
    is_named_tuple = isinstance(node, tuple) and hasattr(node, "_fields")
    if isinstance(node, Mapping) or is_jax_node(node) or is_named_tuple:
        return True
    return isinstance(node, list | tuple) and not _is_vector(node) and not _is_matrix(node)


def _is_vector(node: Any) -> bool:
    is_sequence = isinstance(node, list | tuple) and len(node) > 0
    return is_sequence and all(isinstance(each, Number | str) for each in node)


def _is_matrix(node: Sequence[Any]) -> bool:
    return all(isinstance(row, list) and _is_vector(row) for row in node) and len(set(map(len, node))) == 1


def _filled(template: Any, arrays: Iterator[Any]) -> Any:
    """A tree like `template`, with the next of `arrays` in place of each of its own."""
    if not _is_branch(template):
        return template if _is_constant(template) else next(arrays)
    filled = {key: _filled(child, arrays) for key, child in children(template)}
    if isinstance(template, Mapping):
        return filled
    if is_jax_node(template):
        return _open_jax_node(template)[1].unflatten(filled.values())
    return type(template)(**filled) if hasattr(template, "_fields") else type(template)(filled.values())


def is_plain(start: Any) -> bool:
    """Whether `start` is a number, a flat sequence of numbers, or a mapping of names to numbers."""
    if isinstance(start, Mapping):
        return all(_is_single(value) for value in start.values())
    if isinstance(start, list | tuple):
        return all(_is_single(value) for value in start)
    return getattr(start, "ndim", 0) <= 1 and not is_jax_node(start)


def is_module(start: Any) -> bool:
    return is_instance(start, "torch.nn", "Module")


def needs_a_model(start: Any, jac: Any, data: Any) -> bool:
    """Whether a Python function's call is more than a plain vector can express."""
    is_torch = is_module(start) or (jac is None and is_instance(start, "torch", "Tensor"))
    return jac in FRAMEWORKS or data is not None or is_torch or not is_plain(start)


def _is_single(value: Any) -> bool:
    is_container = isinstance(value, Mapping | list | tuple) or is_jax_node(value)
    return not is_container and getattr(value, "ndim", 0) == 0


class Structure:
    """Where each array of a tree lies in the flat vector. Arrays follow the tree's order, each row by row.

    An array's name is its path with dots, such as `layers.0.W`. A start that is a single array is `x`.
    """

    def __init__(self, tree: Any) -> None:
        found = list(leaves(tree))
        self.paths = [path for path, _ in found]
        self.names = [".".join(map(str, path)) or "x" for path in self.paths]
        self.shapes = [tuple(np.shape(array)) for _, array in found]
        self.offsets = [0, *accumulate(math.prod(shape) for shape in self.shapes)]
        self.slices = [slice(*ends) for ends in zip(self.offsets, self.offsets[1:], strict=False)]
        self.size = self.offsets[-1]
        self._template = _filled(tree, iter([...] * len(found)))  # holds none of the user's arrays
        if not self.size:
            raise InputError("the start is empty")

    @cached_property
    def branches(self) -> dict[str, list[int]]:
        """By the name of each array and each branch, the positions of its arrays. The whole is named ""."""
        found: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            for branch in dict.fromkeys(["", *accumulate(name.split("."), "{}.{}".format)]):
                found.setdefault(branch, []).append(at)
        return found

    def split(self, vector: Any) -> list[Any]:
        """Each array, as a view of `vector`, which may belong to any framework."""
        return [vector[part].reshape(shape) for part, shape in zip(self.slices, self.shapes, strict=True)]

    def tree(self, arrays: Iterable[Any]) -> Any:
        """The start's structure, filled with `arrays`."""
        return _filled(self._template, iter(arrays))

    def flatten(self, tree: Any, source: str) -> np.ndarray:
        """The vector for a tree that the user's `source`, such as "the gradient", returned."""
        if getattr(tree, "shape", None) == (self.size,):
            return np.array(tree)
        parts: list[np.ndarray] = []
        opened: dict[Path, Mapping[Any, Any]] = {}  # each branch is listed once, however many arrays it has
        for path, name, shape in zip(self.paths, self.names, self.shapes, strict=True):
            node = tree
            try:
                for depth, key in enumerate(path):
                    if (above := path[:depth]) not in opened:
                        opened[above] = node if isinstance(node, Mapping) else dict(children(node))
                    node = opened[above][key]
            except (KeyError, TypeError):
                raise InputError(f"{source} must have the start's structure, but has no {name!r}") from None
            part = node if isinstance(node, np.ndarray) else as_floats(node, source)
            if node is None or (part.shape != shape and (part.size, math.prod(shape)) != (1, 1)):
                found = None if node is None else part.shape
                raise InputError(f"{source} of {name!r} must have the shape {shape}, not {found}")
            parts.append(part.ravel())
        return np.concatenate(parts)

    def arrays_where(self, mask: np.ndarray) -> tuple[str, ...]:
        """The names of the arrays in which `mask` is true anywhere."""
        return tuple(name for name, part in zip(self.names, self.slices, strict=True) if mask[part].any())


class EntryNames(Sequence[str]):
    """A name such as `W[3, 0]` for each entry of the vector. There may be millions, so none is stored."""

    def __init__(self, structure: Structure) -> None:
        self._names, self._shapes, self._offsets = structure.names, structure.shapes, structure.offsets

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        array = bisect_right(self._offsets, index) - 1
        if not self._shapes[array]:
            return self._names[array]
        place = np.unravel_index(index - self._offsets[array], self._shapes[array])
        return f"{self._names[array]}[{', '.join(map(str, place))}]"
