"""The rows of files, with their targets, as blocks that a saved model can be scored on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from thalweg.blocks.source import Blocks
from thalweg.blocks.store import BlockStore
from thalweg.core.wording import Note
from thalweg.core.wording.predictions import Novelties, novelty_notes
from thalweg.core.wording.tables import DropCause, DroppedRows
from thalweg.errors import InputError
from thalweg.ingest.files.predicting import align_positions, encoder_for, refuse_gaps
from thalweg.model.model import Model
from thalweg.tables.chunk import Chunk
from thalweg.tables.encode.features import Category, numeric_feature
from thalweg.tables.encode.outcome import Outcome
from thalweg.tables.encode.response import fits_rate
from thalweg.tables.read.files import Table
from thalweg.tables.read.libsvm import LABEL
from thalweg.tables.read.options import Request
from thalweg.tables.reading import Reading, saved_reading


def rows_to_score(
    model: Model,
    table: Table,
    store: BlockStore,
    target: str | None,
    weight: str | None,
    labels: Sequence[Sequence[str]],
) -> tuple[Blocks, list[Note]]:
    """The rows that have a target, kept in `store`, and notes on them.

    `target` replaces the column that the model names, and `labels` are pairs of a label and its class.
    """
    align_positions(model, table)
    model = model.with_hints(table.options)
    outcome = _outcome(model, table, target, weight and table.find(weight))
    outcome.renamed = {old.strip(): new for old, new in labels}
    encoder = encoder_for(model, table, outcome.columns)
    readings = {name: outcome.readings[name] for name in outcome.columns} | encoder.readings
    dropped, new = Counter[DropCause](), Novelties()
    for whole in table.chunks(Request(list(readings), readings=readings)):
        chunk, values = outcome.labelled(whole, dropped)
        if not len(values):
            continue
        outcome.check_domain(chunk, values, model.loss)
        if model.encoder is None and not table.sparse:
            refuse_gaps(Chunk(chunk.frame, chunk.origin), encoder.readings)
        amounts = outcome.amounts(chunk).plus_offset(encoder.offset(chunk.frame, chunk.origin))
        rows = encoder.encode(chunk.frame, chunk.origin, new)
        store.append(amounts.as_block(rows, values, fits_rate(model.loss, model.loss_parameter)))
    if not store.rows:
        raise InputError(f"{table.origin} has no row with a {outcome.target!r}")
    left_out = [DroppedRows(count, cause) for cause, count in dropped.items() if count]
    return store.blocks(), [*table.notes, *left_out, *novelty_notes(new, store.rows)]


def _outcome(model: Model, table: Table, named: str | None, weight: str | None) -> Outcome:
    """The outcome as the model was fitted to it."""
    target = LABEL if table.sparse else table.find(named) if named else model.target
    if target is None:
        raise InputError("the model doesn't know its target's name. Name the column with --target")
    response = None if named else model.response
    outcome = Outcome(
        target, weight, model.exposure, offset=model.offset, shares=model.shares, response=response
    )
    outcome.readings = {name: saved_reading(model.reading, name) for name in outcome.columns}
    reading, classes = (
        saved_reading(model.reading, model.target or target),
        None if model.shares else model.classes,
    )
    if classes is not None and classes.dtype.kind == "O":
        classes = np.array(classes.tolist())
    if classes is not None and classes.dtype.kind not in "biuf":
        outcome.reader = Category(target, list(map(str, classes)))
    else:
        truths = classes is not None and classes.dtype.kind == "b"
        outcome.reader = numeric_feature(target, Reading("boolean") if truths else reading)
    outcome.readings[target], outcome.classes = outcome.reader.reading, classes
    return outcome
