"""A source of blocks. A pass is "map a function over the blocks and add the results"."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from thalweg.blocks.rows import Block

Result = TypeVar("Result")


class Blocks(ABC):
    """Rows in a fixed order, cut into blocks that can be visited again and again."""

    rows: int
    width: int
    stored: int
    """The entries that one pass reads."""
    costly: bool = False
    """Whether fetching the blocks costs more than arithmetic on them, so that passes should be few."""

    @abstractmethod
    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterable[Result]:
        """`function(block, *arguments)` for each block, in their order, computed where the block is.

        `function` is defined at a module's top level, and its arguments and result can be pickled.
        """

    @abstractmethod
    def visit(self, shuffler: np.random.Generator | None = None) -> Iterator[Block]:
        """Each block in turn, in this process, for a stochastic pass. `shuffler` mixes their order."""

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The results of `map` added up in order, so that the same input gives the same sum."""
        return reduce(add, self.map(function, *arguments))


def add(total: Any, more: Any) -> Any:
    """The sum of two results. Plain tuples add item by item; the rest by `+=`."""
    if type(total) is tuple:
        return tuple(map(add, total, more))
    total += more
    return total
