"""The three layouts of rows that kernels read, and a block of rows with what belongs to them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Csr(NamedTuple):
    """Compressed sparse rows. No row names a column twice."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    """Row i is `values[starts[i]:starts[i + 1]]`; the first need not be 0."""
    width: int


class Coded(NamedTuple):
    """A table: numbers in the first columns, then one-hot categories held as the column of their 1."""

    numbers: np.ndarray
    """float64, rows by numeric columns, in C order."""
    codes: np.ndarray
    """Of `code_type`, rows by categories, in C order: a column from `numbers.shape[1]` up, or -1 for none."""
    width: int


Rows = np.ndarray | Csr | Coded


class Block(NamedTuple):
    rows: Rows
    target: np.ndarray
    """float64. For a classifier, the position of each row's class."""
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None
    groups: np.ndarray | None = None
    """float64. Rows with the same key belong together, also across blocks. Keys have no order or range."""
    frequency: np.ndarray | None = None
    """How many observations each row is, where `weight` has a further factor, such as an exposure."""
    time: np.ndarray | None = None
    """float64. Where it is given, a model is validated on rows that are later than those it learnt from."""

    def counted(self) -> "Block":
        """Without the rows of weight 0."""
        return self if self.weight is None else self.part(np.flatnonzero(self.weight))

    def part(self, which: slice | np.ndarray) -> "Block":
        """A run of rows, as views, or the rows at some positions, as a copy."""
        return Block(take(self.rows, which), *(None if each is None else each[which] for each in self[1:]))  # type: ignore[arg-type]


def as_rows(matrix: Any) -> Rows:
    """A 2-D array or SciPy sparse matrix as rows, with no copy of an array or of tidy CSR."""
    if isinstance(matrix, np.ndarray | Csr | Coded):
        return matrix
    matrix = matrix.tocsr()
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(np.float64)
    # A wrapper of our own, because asking about the format writes to the matrix.
    matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Csr(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])


def code_type(width: int) -> type[np.signedinteger]:
    """The type of the codes in so many columns. Short ones take less to store, and to read in each pass."""
    return np.int16 if width <= np.iinfo(np.int16).max else np.int32


def shape(rows: Rows) -> tuple[int, int]:
    if isinstance(rows, Csr):
        return len(rows.starts) - 1, rows.width
    if isinstance(rows, Coded):
        return len(rows.numbers), rows.width
    return rows.shape[0], rows.shape[1]


def stored(rows: Rows) -> int:
    """How many entries a pass over the rows reads."""
    if isinstance(rows, Csr):
        return int(rows.starts[-1] - rows.starts[0])
    if isinstance(rows, Coded):
        return rows.numbers.size + rows.codes.size
    return rows.size


def take(rows: Rows, which: slice | np.ndarray) -> Rows:
    if isinstance(rows, Coded):
        return Coded(_rows_at(rows.numbers, which), _rows_at(rows.codes, which), rows.width)
    if not isinstance(rows, Csr):
        return _rows_at(rows, which)
    if isinstance(which, slice):
        first, last, _ = which.indices(len(rows.starts) - 1)
        return rows._replace(starts=rows.starts[first : last + 1])
    lengths = rows.starts[which + 1] - rows.starts[which]
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(rows.starts.dtype)
    entries = np.repeat(rows.starts[which] - starts[:-1], lengths) + np.arange(starts[-1])
    return Csr(rows.values[entries], rows.columns[entries], starts, rows.width)


def _rows_at(array: np.ndarray, which: slice | np.ndarray) -> np.ndarray:
    """`take` is several times faster than indexing, but would first copy an array that is not in C order."""
    if isinstance(which, np.ndarray) and which.dtype != bool and array.flags.c_contiguous:
        return array.take(which, axis=0)
    return array[which]


def emptied(rows: Rows) -> Rows:
    """As many rows in the same layout, with no columns."""
    if isinstance(rows, Csr):
        return rows._replace(starts=np.zeros(len(rows.starts), rows.starts.dtype), width=0)
    if isinstance(rows, Coded):
        return Coded(rows.numbers[:, :0], rows.codes[:, :0], 0)
    return rows[:, :0]


def densify(rows: Rows) -> np.ndarray:
    """A few rows as a new float64 array."""
    if isinstance(rows, np.ndarray):
        return np.array(rows, np.float64)
    dense = np.zeros(shape(rows))
    if isinstance(rows, Coded):
        dense[:, : rows.numbers.shape[1]] = rows.numbers
        dense[np.nonzero(rows.codes >= 0)[0], rows.codes[rows.codes >= 0]] = 1
    else:
        held = slice(rows.starts[0], rows.starts[-1])
        dense[np.repeat(np.arange(len(dense)), np.diff(rows.starts)), rows.columns[held]] = rows.values[held]
    return dense


def first_not_finite(rows: Rows) -> tuple[int, int, float] | None:
    """The row, column and value of the first NaN or infinity."""
    if isinstance(rows, Csr):
        found = np.flatnonzero(~np.isfinite(rows.values[rows.starts[0] : rows.starts[-1]]))
        if not len(found):
            return None
        at = found[0] + rows.starts[0]
        return (
            int(np.searchsorted(rows.starts, at, "right")) - 1,
            int(rows.columns[at]),
            float(rows.values[at]),
        )
    numbers = rows.numbers if isinstance(rows, Coded) else rows
    bad = ~np.isfinite(numbers)
    if not bad.any():
        return None
    row, column = np.unravel_index(bad.argmax(), bad.shape)
    return int(row), int(column), float(numbers[row, column])


def join(blocks: Sequence[Block]) -> Block:
    """Blocks of one layout as one block."""
    if len(blocks) == 1:
        return blocks[0]
    parts: list[Any] = [block.rows for block in blocks]
    rows: Rows
    if isinstance(parts[0], Csr):
        held = [slice(part.starts[0], part.starts[-1]) for part in parts]
        rows = Csr(
            np.concatenate([part.values[run] for part, run in zip(parts, held, strict=True)]),
            np.concatenate([part.columns[run] for part, run in zip(parts, held, strict=True)]),
            np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum(
                dtype=parts[0].starts.dtype
            ),
            parts[0].width,
        )
    elif isinstance(parts[0], Coded):
        numbers, codes, widths = zip(*parts, strict=True)
        rows = Coded(np.concatenate(numbers), np.concatenate(codes), widths[0])
    else:
        rows = np.concatenate(parts)
    columns: list[Any] = list(zip(*blocks, strict=True))[1:]
    rest: list[Any] = [None if column[0] is None else np.concatenate(column) for column in columns]
    return Block(rows, *rest)
