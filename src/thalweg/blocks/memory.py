"""Rows that are in memory, or mapped into it, shared out among threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from thalweg.blocks.rows import Block, Csr, shape, stored
from thalweg.blocks.source import Blocks, Derived, Result
from thalweg.blocks.threads import in_threads

ENTRIES_PER_THREAD = 300_000  # below this, waking a thread costs more than it saves
ENTRIES_PER_LOSS = 8  # a row's loss takes about as long as reading so many entries
ENTRIES_PER_BLOCK = 1 << 25  # a kernel can't be interrupted, so each call's work is bounded


class InMemory(Blocks):
    """One `block`, which a pass splits among at most `threads`."""

    def __init__(self, block: Block, threads: int = 1) -> None:
        self.block, self.most_threads = block, threads
        self.rows, self.width = shape(block.rows)
        self.stored = stored(block.rows)
        self.threads = max(
            1, min(threads, (self.stored + ENTRIES_PER_LOSS * self.rows) // ENTRIES_PER_THREAD)
        )
        rounds = 1 + self.stored // (ENTRIES_PER_BLOCK * self.threads)
        self._parts = split(block, rounds * self.threads)

    def map(self, function: Callable[..., Result], *arguments: Any) -> Iterable[Result]:
        for first in range(0, len(self._parts), self.threads):
            parts = self._parts[first : first + self.threads]
            yield from in_threads(lambda part: function(part, *arguments), parts)

    def total(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if len(self._parts) == 1:  # a small fit makes dozens of passes, each shorter than sharing it out
            return function(self.block, *arguments)
        return super().total(function, *arguments)

    def visit(self, shuffler: "np.random.Generator | None" = None) -> Iterator[Block]:
        yield self.block


def changed(blocks: Blocks, change: Callable[..., Block], *arguments: Any) -> Blocks:
    """The blocks after `change(block, *arguments)`: once if they are in memory, and else at each pass."""
    if isinstance(blocks, InMemory):
        return InMemory(change(blocks.block, *arguments), blocks.most_threads)
    return Derived(blocks, change, *arguments)


def split(block: Block, count: int) -> list[Block]:
    """At most `count` runs of rows, with about as many entries in each."""
    rows = block.rows
    if count == 1 or len(block.target) == 0:
        return [block]
    cuts = np.arange(count + 1) * len(block.target) // count
    if isinstance(rows, Csr):
        cuts[1:-1] = np.searchsorted(
            rows.starts,
            np.linspace(rows.starts[0], rows.starts[-1], count + 1, dtype=rows.starts.dtype)[1:-1],
        )
    return [block.part(slice(first, last)) for first, last in pairwise(cuts.tolist()) if last > first]
