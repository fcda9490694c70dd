"""Predict with a saved model. Writes CSV: a row for each input row, with a `prediction` column."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from thalweg.cli import interrupts
from thalweg.cli.options import READING, declare_options, given
from thalweg.cli.output import check_outputs, note, say
from thalweg.core.progress import Bar
from thalweg.core.wording import Note
from thalweg.core.wording.formulas import ScaleOfPredictions
from thalweg.core.wording.predictions import Novelties, novelty_notes
from thalweg.core.writing import atomic_write

if TYPE_CHECKING:
    from thalweg.model.model import Model
    from thalweg.tables.read.options import ReadOptions


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL FILE... [options]"
    parser.epilog = "example:\n  thalweg predict houses.json new.csv --keep id --output prices.csv"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model that `thalweg fit` or Python saved")
    add("files", nargs="+", metavar="FILE", help="the rows, in any format that `fit` reads; - for stdin")
    add("--output", metavar="FILE", help="write here, not to standard output")
    add(
        "--keep", metavar="A,B", action="append", default=[], help="copy these columns, such as an identifier"
    )
    declare_new_rows(parser)


def declare_new_rows(parser: ArgumentParser) -> None:
    """Declare the options that `load_model` reads."""
    add = parser.add_argument
    add(
        "--threshold", type=float, metavar="P", help="choose the second of two classes above this probability"
    )
    add("--exposure", metavar="COLUMN", help="the exposure, in place of the column that the model names")
    add("--offset", metavar="COLUMN", help="the offset, in place of the column that the model names")
    add("--first-index", type=int, metavar="0|1", help="where LIBSVM indices start, for a model of a matrix")
    add("--memory", metavar="SIZE", help="read in pieces small enough for this, such as 200MB")
    declare_options(parser, "reading (found from the file unless given)", READING)


def load_model(args: Namespace, path: str) -> tuple["Model", "ReadOptions", list[Note]]:
    """A saved model as the options change it, how to read new rows for it, and notes on what it lacks."""
    from thalweg.blocks.sizes import parse_size
    from thalweg.ingest.files.predicting import read_options_for
    from thalweg.model.saving import load
    from thalweg.tables.read.options import ReadOptions

    interrupts.take_back_from_polars()
    model = load(path).with_threshold(args.threshold)
    forgotten = model.forgotten_offsets(args.offset, args.exposure)
    named = model.offsets_for(args.offset, args.exposure)
    model = replace(model, offset=named.get("offset"), exposure=named.get("exposure"))
    reading = read_options_for(ReadOptions(**given(args, READING), first_index=args.first_index), model)
    return model, reading.within(parse_size(args.memory)) if args.memory else reading, forgotten


def run(args: Namespace) -> int:
    output = None if args.output == "-" else args.output
    check_outputs([args.model, *args.files], [output])
    from thalweg.ingest.files.predicting import predict_table
    from thalweg.tables.read.files import Table
    from thalweg.tables.writing import as_csv

    model, reading, forgotten = load_model(args, args.model)
    unseen = Novelties()
    on_screen, rows = output is None and sys.stdout.isatty(), 0
    with (
        Table(args.files, reading) as table,
        Bar(not on_screen) as bar,
        atomic_write(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        for position, frame in enumerate(predict_table(model, table, args.keep, unseen)):
            text, rows = as_csv(frame, header=not position), rows + frame.height
            if on_screen:
                say(text.removesuffix("\n"))
            else:
                file.write(text.encode())
            bar("predicting", rows, table.share_read)
    scale = [ScaleOfPredictions(model.response.name)] if model.response and model.classes is None else []
    for each in [*table.notes, *forgotten, *scale, *novelty_notes(unseen, rows)]:
        note(str(each))
    return 0
