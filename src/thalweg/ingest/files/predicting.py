"""Apply a saved model to the rows of files, a chunk at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.core.wording.predictions import Novelties
from thalweg.errors import InputError
from thalweg.model.model import Model
from thalweg.model.predict import predict_frame
from thalweg.tables.chunk import KEPT, Chunk
from thalweg.tables.encode.encoder import Encoder
from thalweg.tables.encode.features import Number, Sparse
from thalweg.tables.encode.outcome import read_amounts, refusing, spelled_classes
from thalweg.tables.names import is_unnamed
from thalweg.tables.read.files import Table
from thalweg.tables.read.libsvm import FEATURES
from thalweg.tables.read.options import ReadOptions, Request
from thalweg.tables.reading import Reading, saved_reading

MAX_CELLS = 1 << 21  # predictions at once, or 16 MB, however many classes there are


def read_options_for(reading: ReadOptions, model: Model) -> ReadOptions:
    """The options for a file to predict: it has a header if the training file had one."""
    header = model.reading.get("header") if reading.header is None else reading.header
    name = model.encoder.inputs[0] if model.encoder and model.encoder.inputs else None
    return replace(
        reading, header=header, known_column=name, training_separator=model.reading.get("separator")
    )


def predict_table(
    model: Model, table: Table, keep: Sequence[str], unseen: Novelties
) -> Iterator[pl.DataFrame]:
    """The output's rows, in one chunk or more. `unseen` counts what is new to the model."""
    align_positions(model, table)
    model = model.with_hints(table.options)
    encoder = encoder_for(model, table)
    kept = list(table.find_listed(keep))
    output = no_rows = _output(model, pl.DataFrame(schema=dict.fromkeys(kept, pl.String)), model.coef.T[:0])
    readings = encoder.readings | {
        name: saved_reading(model.reading, name) for name in model.offset_columns.values()
    }
    for chunk in table.chunks(Request(list(readings), keep=kept, every_row=True, readings=readings)):
        for frame in chunk.frame.iter_slices(max(1, MAX_CELLS // len(model.coef))):
            part = Chunk(frame, chunk.origin)
            amounts = read_amounts(part, model.offset_columns, readings.__getitem__)
            amounts.check(refusing(part, model.offset_columns))
            z, new = predict_frame(model, encoder, frame, amounts.total_offset(), chunk.origin)
            if model.encoder is None and not table.sparse and np.isnan(z).any():
                refuse_gaps(part, encoder.readings)
            unseen += new
            output = _output(model, pl.DataFrame({name: frame[KEPT + name] for name in kept}), z)
            yield output
    if output is no_rows:  # the header is still due
        yield no_rows


def refuse_gaps(chunk: Chunk, readings: dict[str, Reading]) -> None:
    """A model of a matrix has no means to fill a gap with."""
    for name, reading in readings.items():
        chunk.refuse(name, np.isnan(reading.read(chunk, name)), "can't be filled by a model of a matrix")


def _output(model: Model, kept: pl.DataFrame, z: np.ndarray) -> pl.DataFrame:
    if model.classes is None:
        with np.errstate(over="ignore"):
            columns = {"prediction": pl.Series(model.predictions(z))}
    else:
        labels = spelled_classes(model.classes)
        columns = {"prediction": pl.Series(labels).gather(model.chosen(z))}
        if model.link == "logit":
            for label, probability in zip(labels, model.probabilities(z).T, strict=True):
                columns[f"probability_{label}"] = pl.Series(probability)
    if clash := [name for name in kept.columns if name in columns]:
        raise InputError(f"--keep can't copy {clash[0]!r}: the output has a column of that name")
    return pl.DataFrame([*kept, *(column.alias(name) for name, column in columns.items())])


def align_positions(model: Model, table: Table) -> None:
    """Without a header, new rows may lack the target's column, which moves those after it."""
    if model.reading.get("header", True) or table.headed:
        return
    trained, own = (
        [name for name in names if not is_unnamed(name)] for names in (model.columns or [], table.names)
    )
    if len(own) == len(trained) - 1:
        without = [name for name in trained if name != model.target]
        table.rename(dict(zip(own, without, strict=True)))
    elif len(own) != len(trained):
        raise InputError(
            f"{table.origin} has {len(own)} columns, but the model's table had {len(trained)}. Without a "
            "header they go by position, and only the target may be left out"
        )


def encoder_for(model: Model, table: Table, others: Sequence[str] = ()) -> Encoder:
    """The model's encoder, or one that takes a matrix's columns by position, without the `others`."""
    width = model.coef.shape[1]
    if model.encoder is not None:
        if table.sparse != any(isinstance(feature, Sparse) for feature in model.encoder.features):
            raise InputError(f"only one of the model's data and {table.origin} is in the LIBSVM format")
        return model.encoder
    if table.sparse:
        first = _first_index(table, width)
        return Encoder([Sparse(FEATURES, list(range(first, first + width)))], {})
    names = [name for name in table.names if name not in (*model.offset_columns.values(), *others)]
    if len(names) != width:
        raise InputError(
            f"the model was fitted to a matrix of {width:,} columns, which go by position, but "
            f"{table.origin} has {len(names):,}"
        )
    unknown = Reading(decimal=None).with_hints(table.options)
    return Encoder([Number(name, fill=np.nan, reading=unknown) for name in names], {})


def _first_index(table: Table, width: int) -> int:
    """The index by which a LIBSVM file calls the first of a matrix's `width` columns."""
    if table.options.first_index is not None:
        return table.options.first_index
    beyond = False
    for chunk in table.chunks(Request([FEATURES])):
        indices = chunk.frame[FEATURES].explode(empty_as_null=False).struct.field("index")
        if (indices == 0).any():
            return 0
        beyond |= (indices == width).any()
    if not beyond:
        raise InputError(
            f"the model was fitted to a matrix, and the indices in {table.origin} could count its columns "
            "from 0 or from 1. Say which with --first-index 0 or --first-index 1"
        )
    return 1
