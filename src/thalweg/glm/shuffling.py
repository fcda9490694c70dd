"""The order of rows in a stochastic pass."""

import numpy as np

from thalweg.blocks.rows import Block, stored
from thalweg.kernels.shuffle import shuffle

STRATA = 32  # parts of the file that consecutive steps are drawn from
RUN_BYTES = 2048  # about what the processor's prefetcher brings along with one row
MOST_RUN_ROWS = 16  # longer runs would leave too little of the shuffle
CACHED_BYTES = 1 << 24  # data this small stays in the last-level cache, so any order is fast


def row_order(block: Block, shuffler: np.random.Generator | None) -> np.ndarray:
    """The rows that take steps, in turn. A weight of 0 equals no row."""
    count, row_bytes = len(block.target), 8 * stored(block.rows) // max(len(block.target), 1)
    if block.weight is None:
        return np.arange(count) if shuffler is None else shuffled(count, row_bytes, shuffler)
    rows = np.flatnonzero(block.weight)
    return rows if shuffler is None else rows[shuffled(len(rows), row_bytes, shuffler)]


def shuffled(rows: int, row_bytes: int, shuffler: np.random.Generator) -> np.ndarray:
    """A permutation. For more rows than the cache holds, it keeps runs of neighbours close in time.

    Fetching a run costs little more than fetching a row. Neighbours in a sorted file are alike, so the
    steps take turns among runs from every part of the file.
    """
    run = min(MOST_RUN_ROWS, RUN_BYTES // max(row_bytes, 1))
    if run < 2 or rows * row_bytes < CACHED_BYTES:
        order = np.arange(rows)
        shuffle(order, shuffler.bit_generator.random_raw() >> 1)
        return order
    runs, spare = rows // run // STRATA, rows % (run * STRATA)
    starts = shuffler.permuted(np.arange(STRATA * runs).reshape(STRATA, runs), axis=1)
    skipped = int(shuffler.integers(spare + 1))
    starts = shuffler.permuted(starts.T, axis=1) * run + skipped
    order = np.empty(rows, np.int64)
    order[:spare] = shuffler.permutation(np.r_[:skipped, rows - spare + skipped : rows])
    np.add(starts[:, None, :], np.arange(run)[:, None], out=order[spare:].reshape(runs, run, STRATA))
    return order
