"""Cut a Polars LazyFrame or a Dask collection into partitions, each with its share of the other arguments."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from thalweg.blocks.connection import running_client
from thalweg.blocks.partitions import LocalPartitions, Located, Partitions, RemotePartitions, in_partition
from thalweg.core import forks
from thalweg.core.checks import as_array, is_instance
from thalweg.ingest import arrays
from thalweg.ingest.arrays import is_dask
from thalweg.ingest.python import order
from thalweg.ingest.python.arguments import KEYWORDS, Arguments


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask collection or a Polars LazyFrame."""
    return is_dask(value) or is_instance(value, "polars", "LazyFrame")


def column_names(X: Any) -> list[str]:
    """The columns of a frame, lazy or not. A matrix has none."""
    names = X.collect_schema() if is_instance(X, "polars", "LazyFrame") else getattr(X, "columns", ())
    return list(map(str, names))


def in_memory(arguments: Arguments) -> Arguments:
    """The arguments beside an X that is in memory, with any that are lazy computed."""
    for role, column in arguments.beside_X.items():
        if column is not None and is_lazy(column):
            arguments = arguments._replace(**{role: _computed(arguments.X, column, role)})
    return arguments


def partitions(arguments: Arguments) -> Partitions:
    """Lazy arguments as partitions: on the workers if X is Dask's and a client is running, and else here."""
    if not is_dask(arguments.X):
        return lazy_frame_partitions(arguments)
    delayed = delayed_partitions(arguments)
    if client := running_client():
        return RemotePartitions(client, client.compute(delayed))
    return LocalPartitions(lambda: ((each.compute(), in_partition(at)) for at, each in enumerate(delayed)))


def lazy_frame_partitions(arguments: Arguments) -> LocalPartitions:
    """A LazyFrame's batches, each with its share of the columns that were passed beside it."""
    forks.check_polars_threads()
    beside = {role: _computed(arguments.X, column, role) for role, column in arguments.beside_X.items()}
    return LocalPartitions(lambda: _batches(arguments.X, beside))


def _batches(query: Any, beside: dict[str, Any]) -> Iterator[Located]:
    first = 0
    for batch in query.collect_batches():
        rows = slice(first, first + len(batch))
        shares = [column if _same_for_all(column) else column[rows] for column in beside.values()]
        yield Arguments(batch, *shares), f"counting from row {first:,}: " if first else ""
        first = rows.stop
    for role, column in beside.items():
        if not _same_for_all(column):
            arrays.one_per_row(column, KEYWORDS[role], first)


def _computed(X: Any, column: Any, role: str) -> Any:
    """An argument in memory, to be paired with the rows of `X` by position."""
    if _same_for_all(column):
        return column
    order.check_in_step(X, column, KEYWORDS[role])
    if is_lazy(column):
        column = column.compute() if is_dask(column) else column.collect()
    return as_array(column, KEYWORDS[role])


def delayed_partitions(arguments: Arguments) -> list[Any]:
    """One delayed `Arguments` for each run of rows of a Dask collection.

    Where another argument is Dask's too, neither is optimised by itself. The two then keep the tasks that
    they share, so that a partition is read or shuffled once and gives the rows of both.
    """
    import dask

    X = arguments.X
    if _is_dask_array(X):
        arrays.check_two_dimensions(X)
        if X.numblocks[1] > 1:
            X = X.rechunk({1: -1})
    pieces = _to_delayed(X, optimise=not any(map(is_dask, arguments.beside_X.values())))
    beside = [_cut_like(X, pieces, column, role) for role, column in arguments.beside_X.items()]
    return [dask.delayed(_as_arguments)(*each) for each in zip(pieces, *beside, strict=True)]


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    """The rows in each partition, where Dask knows them without computing."""
    known = _is_dask_array(collection) and not np.isnan(collection.chunks[0]).any()
    return collection.chunks[0] if known else None


def _as_arguments(*columns: Any) -> Arguments:
    return Arguments(*columns)  # Dask would look into a named tuple that it is given


def _cut_like(X: Any, pieces: list[Any], column: Any, role: str) -> list[Any]:
    """A column cut as `X` is cut into `pieces`. Partitions of unknown length must match if as many."""
    import dask.array

    if _same_for_all(column):
        return [column] * len(pieces)
    if not is_dask(column):
        column = dask.array.from_array(_computed(X, column, role), chunks=-1, name=False)
    else:
        order.check_in_step(X, column, KEYWORDS[role])
        own = _to_delayed(column)
        if len(own) == len(pieces) and not (known_lengths(column) and known_lengths(X)):
            return own
        if order.dask_shuffles(X):  # to cut it anew would take a run of its own
            raise order.out_of_step(KEYWORDS[role])
    if not _is_dask_array(column):
        column = column.to_dask_array()
    if not known_lengths(column):
        column = column.copy().compute_chunk_sizes()
    lengths = known_lengths(X) or dask.compute(*(piece.shape[0] for piece in pieces))
    column = arrays.one_per_row(column, KEYWORDS[role], sum(lengths))
    return _to_delayed(column.rechunk((lengths,)))


def _to_delayed(collection: Any, optimise: bool = False) -> list[Any]:
    pieces = collection.to_delayed(optimize_graph=optimise)
    return pieces.ravel().tolist() if _is_dask_array(collection) else pieces


def _same_for_all(column: Any) -> bool:
    """Whether it is nothing, a column's name or one number."""
    return column is None or np.isscalar(column)


def _is_dask_array(collection: Any) -> bool:
    return is_instance(collection, "dask.array", "Array")
