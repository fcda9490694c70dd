"""Share the work on one chunk among threads. NumPy, Polars and the kernels release the GIL."""

from collections.abc import Callable, Iterable
from typing import Any

from thalweg.blocks.threads import Result, in_order

MIN_ROWS_PER_THREAD = 20_000  # with fewer, threads would mostly wait for the GIL


def _threads_for(rows: int, threads: int) -> int:
    return max(1, min(threads, rows // MIN_ROWS_PER_THREAD))


def shared(function: Callable[[Any], Result], items: Iterable[Any], rows: int, threads: int) -> list[Result]:
    """`function` of each item, such as a column, of a chunk of so many `rows`. The first error is raised."""
    count = _threads_for(rows, threads)
    return list(in_order(function, items, count) if count > 1 else map(function, items))


def over_tiles(function: Callable[[slice], None], rows: int, step: int, threads: int) -> None:
    """Call `function` for each run of `step` of the `rows`. Each thread takes neighbouring ones."""
    tiles = [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
    count = _threads_for(rows, threads)
    stretches = [tiles[at * len(tiles) // count : (at + 1) * len(tiles) // count] for at in range(count)]
    shared(lambda stretch: list(map(function, stretch)), stretches, rows, threads)
