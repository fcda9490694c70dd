"""A source of blocks. A pass is "map a function over the blocks and add the results"."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from thalweg.blocks.rows import Block, stored

Result = TypeVar("Result")
ROUND_UP = 0.49  # added before rounding, so that a small block gives a row unless its share is nearly none
GOLDEN_FRACTION = 0x9E3779B9  # the fractional part of the golden ratio, times 2³²


class Blocks(ABC):
    """Rows in a fixed order, cut into blocks that can be visited again and again."""

    rows: int
    width: int
    stored: int
    """The entries that one pass reads."""
    costly: bool = False
    """Whether fetching the blocks costs more than arithmetic on them, so that passes should be few."""
    remote: bool = False
    """Whether the rows are on other machines, where they stay, and so do samples of them."""
    threads: int = 1
    """How many a plain pass uses."""
    most_threads: int = 1
    """How many a costlier pass over rows in memory may use."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterable[Result]:
        """`function(block, *arguments)` for each block, in their order, computed where the block is.

        `function` is defined at a module's top level, and its arguments and result can be pickled.
        """

    @abstractmethod
    def visit(self, shuffler: "np.random.Generator | None" = None) -> Iterator[Block]:
        """Each block in turn, in this process, for a stochastic pass. `shuffler` mixes their order."""

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The results of `map` added up in order, so that the same input gives the same sum."""
        return reduce(add, self.map(function, *arguments))


class Derived(Blocks):
    """Another source's blocks, each put through `change(block, *arguments)` where it lies, at each pass."""

    def __init__(self, whole: Blocks, change: Callable[..., Block], *arguments: Any) -> None:
        self._whole, self._change = whole, partial(_changed, change, arguments)
        self.rows, self.width, self.stored = whole.rows, whole.width, whole.stored
        self.costly, self.remote, self.threads = whole.costly, whole.remote, whole.threads

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterable[Result]:
        return self._whole.map(_on_changed, self._change, function, *arguments)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._whole.total(_on_changed, self._change, function, *arguments)

    def visit(self, shuffler: "np.random.Generator | None" = None) -> Iterator[Block]:
        return map(self._change, self._whole.visit(shuffler))


def _changed(change: Callable[..., Block], arguments: tuple[Any, ...], block: Block) -> Block:
    return change(block, *arguments)


def _on_changed(
    block: Block, change: Callable[..., Block], function: Callable[..., Any], *arguments: Any
) -> Any:
    return function(change(block), *arguments)


def size_of(block: Block) -> tuple[int, int, float]:
    """The number of rows, the number of stored entries and the total weight."""
    rows = len(block.target)
    return rows, stored(block.rows), float(rows if block.weight is None else block.weight.sum())


def sample_of(block: Block, share: float) -> list[Block]:
    """One row from each stretch of 1 / `share`, as a copy, so that a sorted file is sampled evenly."""
    count = min(len(block.target), round(len(block.target) * share + ROUND_UP))
    if count == len(block.target):
        if isinstance(block.rows, np.ndarray):
            return [Block._make([each if each is None else np.array(each, order="C") for each in block])]
        return [block.part(np.arange(count))]
    stretch = len(block.target) // max(count, 1)
    picked = np.arange(count, dtype=np.uint64)
    # Multiples of the golden ratio, as 32-bit fractions, fall in step with no period that the rows may have.
    within = (picked * GOLDEN_FRACTION & 0xFFFFFFFF) * stretch >> 32
    picked *= len(block.target)
    picked //= max(count, 1)
    picked += within
    return [block.part(picked.view(np.int64))]


def add(total: Any, more: Any) -> Any:
    """The sum of two results. Plain tuples add item by item; the rest by `+=`."""
    if type(total) is tuple:
        return tuple(map(add, total, more))
    total += more
    return total
