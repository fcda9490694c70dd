"""The one route from rows, however they arrive, to what a fit needs: describe, survey, encode, store."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.blocks.cluster import OnCluster
from thalweg.blocks.memory import InMemory
from thalweg.blocks.partitions import Partitions, RemotePartitions
from thalweg.blocks.rows import Block, Rows
from thalweg.blocks.scratch import Scratch
from thalweg.blocks.source import Blocks
from thalweg.blocks.store import BlockStore
from thalweg.core.wording.predictions import Novelties
from thalweg.errors import InputError
from thalweg.glm.options import Options
from thalweg.ingest import arrays
from thalweg.model.dataset import Dataset
from thalweg.model.model import Schema
from thalweg.tables.encode.response import Amounts, fits_rate

if TYPE_CHECKING:
    from thalweg.tables.encode.encoder import Encoder
    from thalweg.tables.encode.survey import ColumnOptions

BYTES_PER_COEFFICIENT = 160  # a solver holds about 20 copies: iterates, gradients, L-BFGS pairs, the history
LEAST_SOLVER_MEMORY = 1 << 30  # allowed however small `--memory` is, since that is first of all for the rows
DESIGN_COPIES = 2  # a design's rows, and as much again for the terms' entries on their way into them
NARROW_ROW = 1 << 10  # bytes. Any partition of such rows fits, so a stream is spared the pass that checks
MAX_COLUMNS_LISTED = 20  # in an error, which should fit on a few lines


class Description(NamedTuple):
    """What a source knows before its input columns are surveyed."""

    schema: Schema
    """All of it but the encoder."""
    inputs: Sequence[str] = ()
    """The columns of a table to learn from."""
    column_options: "ColumnOptions | None" = None
    """None for a matrix, which needs no encoder."""
    width: int = 0
    """The columns of a matrix."""


class Part(NamedTuple):
    """A run of rows that lacks only the encoding of its inputs to be a `Block`."""

    inputs: Any
    """A Polars frame, or the rows of a matrix."""
    target: np.ndarray
    amounts: Amounts
    origin: str = ""
    """The file that the rows are from, for messages."""
    held_out: bool = False


class Source(ABC):
    """Rows as they arrive. `build_dataset` calls its methods in the order in which they stand here."""

    options: Options
    """`describe` may choose the loss."""
    threads: int
    memory: int | None
    """The bytes that the blocks may take. None where the rows are one part that is already in memory."""

    @abstractmethod
    def describe(self) -> Description:
        """The target, its classes, and the columns to learn from."""

    @abstractmethod
    def chunks(self, schema: Schema) -> Partitions:
        """The training rows of a table as `Chunk`s, for the survey. None has a weight of 0."""

    @abstractmethod
    def check_size(self, model: str, needed: int) -> None:
        """Refuse a large `model`, as a message names it, if its solver can't have the bytes `needed`."""

    @abstractmethod
    def parts(self, schema: Schema) -> Sequence[Partitions]:
        """All the rows as `Part`s, to be gone over once: the training data, then any separate test data."""


def build_dataset(source: Source, scratch: Scratch) -> Dataset:
    """The source's rows as blocks, and their schema. Blocks that don't fit in memory go to `scratch`."""
    schema = learn_schema(source)
    train, test = _encode_and_store(source, schema, scratch)
    return Dataset(train, test, source.options, schema)


def learn_schema(source: Source) -> Schema:
    """The source's description, with the encoder that a survey of a table's training rows chooses."""
    schema, inputs, column_options, width = source.describe()
    if column_options is not None:
        from thalweg.tables.encode.encoder import Encoder  # a matrix must not wait for Polars to load

        column_options = replace(
            column_options, keep_constants=not source.options.fit_intercept, threads=source.threads
        )
        if column_options.formula is not None:
            schema.encoder = _learn_formula(source, schema, column_options)
        else:
            schema.encoder = Encoder.learn(source.chunks(schema), inputs, column_options)
            if column_options.keep_numbers:
                schema.encoder = _unmistakable(schema.encoder, inputs)
        width = schema.encoder.width
    _check_width(source, schema, width)
    return schema


def _learn_formula(source: Source, schema: Schema, column_options: "ColumnOptions") -> "Encoder":
    """A short formula can ask for a huge design, which is refused before any of it is made."""
    from thalweg.tables.terms.learning import learn_terms

    formula, chunks = column_options.formula, source.chunks(schema)
    assert formula is not None
    check_width = partial(_check_width, source, schema)
    encoder = learn_terms(formula, chunks, column_options, source.options.fit_intercept, check_width)
    if source.memory is None or encoder.layout.bytes_per_row > NARROW_ROW:
        rows = max(chunks.map(_height))
        if (needed := DESIGN_COPIES * rows * encoder.layout.bytes_per_row) > LEAST_SOLVER_MEMORY:
            source.check_size(f"{encoder.width:,} columns to {rows:,} rows at a time", needed)
    return encoder


def _height(chunk: Any) -> int:
    return chunk.frame.height


def solver_memory(schema: Schema, width: int) -> int:
    """About the bytes that a solver takes for so many columns."""
    return schema.outputs * width * BYTES_PER_COEFFICIENT


def _check_width(source: Source, schema: Schema, width: int) -> None:
    if (needed := solver_memory(schema, width)) > LEAST_SOLVER_MEMORY:
        classes = f"{schema.outputs:,} classes by " if schema.outputs > 1 else ""
        source.check_size(f"{classes}{width:,} columns and levels", needed)


def _unmistakable(encoder: "Encoder", columns: Sequence[str]) -> "Encoder":
    """An encoder that has as many coefficients as there are `columns` only if they match one to one.

    scikit-learn's selectors pair `coef_` with a frame's columns by position, and check only the count. Where
    a category's levels happen to make up for the columns that were left out, those keep a coefficient of 0.
    """
    from thalweg.tables.encode.encoder import Encoder
    from thalweg.tables.encode.features import Ignored

    if len(encoder.names) != len(columns) or encoder.names == list(columns):
        return encoder
    used = {feature.column: feature for feature in encoder.features}
    return Encoder([used.get(name) or Ignored(name) for name in columns], encoder.notes)


def encode_part(
    part: Part, schema: Schema, as_rate: bool, new: Novelties | None = None, threads: int = 1
) -> Block:
    """The part as the solver reads it. `as_rate` is for `Amounts.as_block`, `new` for `Encoder.encode`."""
    amounts = part.amounts
    rows = encode_inputs(part.inputs, schema, part.origin, new, amounts.weight, threads)
    if schema.encoder is not None:
        amounts = amounts.plus_offset(schema.encoder.offset(part.inputs, part.origin, amounts.weight))
    return amounts.as_block(rows, part.target, as_rate)


def encode_inputs(
    inputs: Any,
    schema: Schema,
    origin: str = "",
    new: Novelties | None = None,
    weight: np.ndarray | None = None,
    threads: int = 1,
) -> Rows:
    """Rows as the schema reads them: a frame's columns by name, and a matrix's by position."""
    encoder = schema.encoder
    if encoder is None:
        return arrays.matrix_rows(inputs)
    if arrays.is_frame(inputs):
        from thalweg.tables.read.frames import as_polars

        return encoder.encode(as_polars(inputs), origin, new, weight, threads)
    if encoder.names != schema.columns:
        raise InputError(
            "this model encodes a table's columns, so X must be a pandas or Polars frame with the columns "
            + ", ".join(map(repr, encoder.inputs[:MAX_COLUMNS_LISTED]))
        )
    return arrays.matrix_rows(inputs)


def _encode_and_store(source: Source, schema: Schema, scratch: Scratch) -> tuple[Blocks, Blocks | None]:
    """The training and the test blocks: on the workers that hold the rows, or else in memory or on disk."""
    streams = source.parts(schema)
    training, as_rate = streams[0], fits_rate(source.options.loss, source.options.power)
    if isinstance(training, RemotePartitions):
        return OnCluster(training.client, training.map(encode_part, schema, as_rate).futures), None
    if source.memory is None:
        (part,) = training
        return InMemory(encode_part(part, schema, as_rate, threads=source.threads), source.threads), None
    train = BlockStore(scratch, source.memory, source.threads)
    test = BlockStore(scratch, source.memory // 2, source.threads)
    encoded = (stream.map(_encode_with_side, schema, as_rate) for stream in streams)
    for block, held_out in chain.from_iterable(encoded):
        (test if held_out else train).append(block)
    return train.blocks(), test.blocks() if test.rows else None


def _encode_with_side(part: Part, schema: Schema, as_rate: bool) -> tuple[Block, bool]:
    return encode_part(part, schema, as_rate), part.held_out
