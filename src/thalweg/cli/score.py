"""Score saved models on rows whose target is known, beside a baseline that has only an intercept."""

from argparse import ArgumentParser, Namespace
from typing import Any

from thalweg.cli.options import COLUMNS, declare_options
from thalweg.cli.output import note, say, say_json, say_table
from thalweg.cli.predict import declare_new_rows, load_model
from thalweg.core.text import align_decimal_points, printable
from thalweg.core.wording.scores import BaselineOfScoredRows
from thalweg.errors import InputError


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL... FILE [options]"
    parser.epilog = "example:\n  thalweg score old.json new.json this-month.csv"
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="models that `thalweg fit` or Python saved")
    add("file", metavar="FILE", help="the rows, in any format that `fit` reads; - for stdin")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    add("--target", metavar="COLUMN", help="the target, in place of the column that the model names")
    declare_options(parser, "columns", {name: COLUMNS[name] for name in ("weight", "label")})
    declare_new_rows(parser)


def run(args: Namespace) -> int:
    if args.file == "-" and len(args.models) > 1:
        raise InputError("standard input can be read only once. To compare models, name a file")
    loaded = [load_model(args, path) for path in args.models]
    from thalweg.blocks.scratch import Scratch
    from thalweg.blocks.sizes import default_memory, parse_size
    from thalweg.blocks.store import BlockStore
    from thalweg.blocks.threads import thread_count
    from thalweg.ingest.files.scoring import rows_to_score
    from thalweg.model.evaluation import score
    from thalweg.tables.read.files import Table

    memory = default_memory() if args.memory is None else parse_size(args.memory)
    results: list[dict[str, Any]] = []
    for path, (model, reading, forgotten) in zip(args.models, loaded, strict=True):
        with Scratch() as scratch, Table([args.file], reading) as table:
            store = BlockStore(scratch, memory, thread_count(None))
            blocks, notes = rows_to_score(model, table, store, args.target, args.weight, args.label or ())
            scored = score(blocks, model)
        notes += forgotten
        if model.baseline is None:
            notes.append(BaselineOfScoredRows(path))
        about = {
            "model": path,
            "target": args.target or model.target,
            "loss": model.loss,
            "rows": blocks.rows,
        }
        results.append(
            about | {"metrics": scored.own, "baseline": scored.baseline, "notes": list(map(str, notes))}
        )
    for text in dict.fromkeys(text for result in results for text in result["notes"]):
        note(text)
    if args.json:
        say_json({"file": args.file, "models": results})
    else:
        _say(results)
    return 0


def _say(results: list[dict[str, Any]]) -> None:
    """Models of one target stand side by side. A baseline that they share is shown once."""
    from thalweg.model.evaluation import NO_COLUMNS, score_table

    for at, target in enumerate(dict.fromkeys(result["target"] for result in results)):
        alike = [result for result in results if result["target"] == target]
        columns = []
        for result, following in zip(alike, [*alike[1:], None], strict=True):
            own = score_table([("", result["baseline"], 6)])
            shared = following is not None and own == score_table([("", following["baseline"], 6)])
            columns.append((result["model"], result["metrics"], 6))
            if not shared:
                columns.append((NO_COLUMNS, result["baseline"], 6))
        if at:
            say()
        say(printable(f"Scores of {target or 'the target'} on {alike[0]['rows']:,} rows"))
        head, *rows = score_table(columns)
        say_table([head, *align_decimal_points(rows)], "<" + ">" * len(columns))
