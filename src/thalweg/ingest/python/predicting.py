"""Predictions and scores for a Python caller's rows: a matrix or a frame, in memory or lazy."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.partitions import map_delayed
from thalweg.blocks.rows import Csr
from thalweg.blocks.threads import thread_count
from thalweg.core import forks
from thalweg.core.checks import is_instance
from thalweg.core.wording import Note
from thalweg.core.wording.predictions import Novelties, novelty_notes
from thalweg.core.wording.python import as_warning, dropped_rows
from thalweg.core.wording.tables import DropCause
from thalweg.errors import InputError
from thalweg.ingest import arrays
from thalweg.ingest.pipeline import encode_inputs
from thalweg.ingest.python import lazy
from thalweg.ingest.python.arguments import Arguments
from thalweg.model.model import Model
from thalweg.model.predict import predict_frame, predict_rows
from thalweg.model.scores import estimator_score
from thalweg.tables.encode.response import Amounts, fits_rate

Output = Callable[[Model, np.ndarray], np.ndarray]
"""Turns linear predictions into what was asked for, as `Model.probabilities` does."""


def predict_arguments(
    model: Model, output: Output, X: Any, offset: Any, exposure: Any, n_jobs: int | None
) -> tuple[Any, Sequence[Note]]:
    """The `output` for each row of `X`, and notes on what in the rows is new to the model.

    Dask input gives a lazy Dask array, whose partitions warn of their own notes as they are computed.
    """
    forgotten = model.forgotten_offsets(offset, exposure) if model.unnamed_offsets else []
    plain = type(X) is np.ndarray and (offset is None or type(offset) is np.ndarray) and exposure is None
    # The general route takes longer than a small product.
    if plain and model.offset is None and model.exposure is None:
        rows = encode_inputs(X, model)
        offset = None if offset is None else arrays.finite_column(offset, "offset", len(X))
        return output(model, predict_rows(model, rows, offset)), forgotten
    arguments = with_offsets_of(model, Arguments(X, offset=offset, exposure=exposure))
    if not lazy.is_lazy(X):
        result, new = _predict_partition(lazy.in_memory(arguments), model, output, thread_count(n_jobs))
        return result, forgotten + novelty_notes(new, len(result))
    no_rows = output(model, np.empty((0, len(model.coef))))  # has the result's type and width
    if arrays.is_dask(X):
        return _predict_lazily(arguments, model, output, no_rows), forgotten
    results = list(lazy.lazy_frame_partitions(arguments).map(_predict_partition, model, output))
    result = np.concatenate([no_rows, *(each for each, _ in results)])
    return result, forgotten + novelty_notes(sum((new for _, new in results), Novelties()), len(result))


def score_arguments(model: Model, arguments: Arguments, n_jobs: int | None) -> tuple[float, list[Note]]:
    """The estimator's score on the rows, and notes on them. A lazy query is run once, for both X and y."""
    if arguments.y is None:
        if model.target is None or "formula" not in model.settings:
            raise InputError("score needs y, unless the model has a formula")
        arguments = arguments._replace(y=model.target)
    forgotten = model.forgotten_offsets(arguments.offset, arguments.exposure)
    arguments = with_offsets_of(model, arguments)
    if lazy.is_lazy(arguments.X):
        parts = list(lazy.partitions(arguments).map(_score_partition, model))
    else:
        parts = [_score_partition(lazy.in_memory(arguments), model, thread_count(n_jobs))]
    filled = [part.columns for part in parts if len(part.columns[0])]
    if not filled:
        raise InputError("there is no row to score: none has a target and a weight")
    score = estimator_score(model, *map(np.concatenate, zip(*filled, strict=True)))
    new, rows = sum((part.new for part in parts), Novelties()), sum(part.rows for part in parts)
    return score, [*forgotten, *dropped_rows(part.dropped for part in parts), *novelty_notes(new, rows)]


def with_offsets_of(model: Model, arguments: Arguments) -> Arguments:
    """The arguments with the model's own offset and exposure, unless they give others."""
    offsets = model.offsets_for(arguments.offset, arguments.exposure)
    for role, name in offsets.items():
        if getattr(arguments, role) is None:
            offsets[role] = _find_column(arguments.X, name, role)
    return arguments._replace(**offsets)


def _find_column(X: Any, name: str, role: str) -> str:
    from thalweg.tables.names import Names

    found = Names(lazy.column_names(X)).get(name)
    if found is None:
        raise InputError(
            f"the model needs the {role}: pass a frame with the column {name!r}, or give {role}="
        )
    return found


def _predict_lazily(arguments: Arguments, model: Model, output: Output, no_rows: np.ndarray) -> Any:
    import dask.array

    delayed = map_delayed(lazy.delayed_partitions(arguments), _predict_and_warn, model, output)
    lengths = lazy.known_lengths(arguments.X) or [np.nan] * len(delayed)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(result, (length, *no_rows.shape[1:]), meta=no_rows)
            for result, length in zip(delayed, lengths, strict=True)
        ]
    )


def _predict_and_warn(partition: Arguments, model: Model, output: Output) -> np.ndarray:
    result, new = _predict_partition(partition, model, output)
    if warning := as_warning(novelty_notes(new, len(result))):
        warnings.warn(warning, stacklevel=1)
    return result


def _predict_partition(
    partition: Arguments, model: Model, output: Output, threads: int = 1
) -> tuple[np.ndarray, Novelties]:
    _check_fork(partition, model)
    X, offset = _unchecked_csr(partition.X), None
    if partition.offset is not None or partition.exposure is not None:
        inputs, offset = partition._replace(X=X).with_total_offset(model.reading)
        X = X if model.encoder else inputs  # an encoder finds its columns by name, and may need those too
    z, new = _linear_predictions(model, X, offset, threads)
    return output(model, z), new


class _Scored(NamedTuple):
    """One partition's share of a score."""

    columns: tuple[np.ndarray, ...]
    """The target, linear prediction, weight and offset of each row that counts."""
    rows: int
    dropped: Counter[DropCause]
    new: Novelties


def _score_partition(partition: Arguments, model: Model, threads: int = 1) -> _Scored:
    _check_fork(partition, model)
    encoder = model.encoder
    if encoder is not None and "formula" in model.settings:
        from thalweg.ingest.python.formula import with_formula_columns

        partition = with_formula_columns(partition, encoder.inputs, model.response, model.reading)
    by_name = encoder is not None  # so it needs no column taken out, and a formula may use one that is named
    X, y, amounts, dropped = partition.checked(model.classes is not None, model.reading, by_name)
    target = y if model.classes is None else y.positions
    _, target, weight, offset, *_ = amounts.as_block(X, target, fits_rate(model.loss, model.loss_parameter))
    z, new = _linear_predictions(model, X, offset, threads, weight)
    if encoder is not None:  # the model without columns has a formula's offset too
        offset = Amounts(offset=offset).plus_offset(encoder.offset(X, weight=weight)).offset
    counted = slice(None) if weight is None else weight > 0
    target = target[counted] if model.classes is None else y.distinct[target[counted].astype(np.intp)]
    weight = np.ones(len(target)) if weight is None else weight[counted]
    offset = np.zeros(len(target)) if offset is None else offset[counted]
    return _Scored((target, z[counted], weight, offset), len(z), dropped, new)


def _linear_predictions(
    model: Model, X: Any, offset: np.ndarray | None = None, threads: int = 1, weight: np.ndarray | None = None
) -> tuple[np.ndarray, Novelties]:
    """Rows by outputs, for an `X` in memory; and what in a frame is new to the model."""
    if model.encoder is None or not arrays.is_frame(X):
        return predict_rows(model, encode_inputs(X, model), offset, threads), Novelties()
    from thalweg.tables.read.frames import as_polars

    return predict_frame(model, model.encoder, as_polars(X), offset, weight=weight)


def _check_fork(arguments: Arguments, model: Model) -> None:
    """After a fork, refuse a frame unless Polars can read it without its threads."""
    if forks.polars_lost_its_threads() and arrays.is_frame(arguments.X) and _needs_threads(arguments, model):
        forks.check_polars_threads()


def _needs_threads(arguments: Arguments, model: Model) -> bool:
    """Only numbers and truth values that are taken as they are stored need none."""
    from thalweg.tables.read.frames import as_polars
    from thalweg.tables.reading import saved_reading, type_of

    if model.encoder is None:  # NumPy converts a pandas frame without Polars
        return bool(arguments.named) or not is_instance(arguments.X, "pandas", "DataFrame")
    types = {column.name: type_of(column) for column in as_polars(arguments.X)}
    named = {name: saved_reading(model.reading, name) for name in arguments.named.values()}
    return any(
        reading.type not in ("number", "boolean")
        or reading.type != types.get(name)
        or reading.na
        or reading.unit
        for name, reading in (named | model.encoder.readings).items()
    )


def _unchecked_csr(X: Any) -> Any:
    """CSR as it is stored. A product doesn't mind duplicate entries, and a search would double its cost."""
    if arrays.is_sparse(X) and X.format == "csr" and X.ndim == 2 and X.dtype in (np.float32, np.float64):
        return Csr(X.data, X.indices, X.indptr, X.shape[1])
    return X
