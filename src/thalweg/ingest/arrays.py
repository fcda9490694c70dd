"""A matrix and the columns that come beside it, checked without a copy or a scan of the matrix."""

from typing import Any

import numpy as np

from thalweg.blocks.rows import Csr, Rows, as_rows
from thalweg.core.checks import REAL_KINDS, as_array, as_numbers, is_instance
from thalweg.errors import InputError


def is_frame(value: Any) -> bool:
    """Whether it is a pandas or Polars frame in memory."""
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def is_dask(value: Any) -> bool:
    """Whether it is a Dask array, frame or series."""
    return hasattr(type(value), "__dask_graph__")


def is_sparse(value: Any) -> bool:
    """Whether it is a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(type(value), "tocsr")


def matrix_rows(X: Any) -> Rows:
    """An array, nested lists or a SciPy sparse matrix as rows. NaN is left for the first pass to find."""
    if (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in REAL_KINDS) or type(X) is Csr:
        return X
    if not is_sparse(X):
        X = as_numbers(X, "X", ". Pass a pandas or Polars frame to have categories and dates encoded")
    elif X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must hold real numbers")
    check_two_dimensions(X)
    return as_rows(X)


def check_two_dimensions(X: Any) -> None:
    """Refuse an X that is no matrix, in the words that scikit-learn's users know."""
    if X.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row"
        )


def one_per_row(array: np.ndarray, name: str, rows: int) -> np.ndarray:
    """The array as a vector with a value for each of X's `rows`. A matrix of one column will do."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} should be a 1d array, one value per row, but its shape is {array.shape}")
    if len(array) != rows:
        raise InputError(f"X has {rows:,} rows, but {name} has {len(array):,} values")
    return array


def float_column(values: Any, name: str, rows: int) -> np.ndarray:
    """Contiguous float64, one per row. One number stands for every row."""
    values = np.full(rows, values) if np.isscalar(values) else values
    return np.ascontiguousarray(one_per_row(as_numbers(values, name), name, rows), float)


def key_column(labels: Any, name: str, rows: int) -> np.ndarray:
    """The key of each row's group, whose label may be of any type."""
    import polars as pl

    from thalweg.tables.encode.groups import group_keys

    array = one_per_row(as_array(labels, name), name, rows)
    if array.dtype.kind == "O":  # of mixed types, perhaps
        array = np.array(["" if label is None else str(label) for label in array])
    return group_keys(pl.Series(array))


def time_column(values: Any, rows: int) -> np.ndarray:
    """Numbers in the order of `values`, which are numbers or dates. A date as text must have one meaning."""
    import polars as pl

    from thalweg.tables.chunk import Chunk
    from thalweg.tables.reading import Reading, type_of

    if not isinstance(values, pl.Series) or len(values) != rows:
        array = one_per_row(as_array(values, "split_by"), "split_by", rows)
        if array.dtype.kind == "M" and array.dtype != "datetime64[ns]":  # Polars has only some units
            array = array.astype("datetime64[us]")
        values = pl.Series("split_by", array.tolist() if array.dtype.kind == "O" else array, strict=False)
    if type_of(values) not in ("text", "date"):
        return values.to_physical().cast(pl.Float64).to_numpy()
    return Reading("date").read(Chunk(values.to_frame()), values.name)


def finite_column(values: Any, name: str, rows: int) -> np.ndarray:
    """Finite, contiguous float64, one per row."""
    array = np.ascontiguousarray(one_per_row(as_numbers(values, name), name, rows), float)
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < rows:  # quicker than `all` on a few
        row = int(finite.argmin())
        raise InputError(f"{name} is {'NaN' if np.isnan(array[row]) else array[row]} at row {row}")
    return array
