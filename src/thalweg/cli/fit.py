"""Fit a linear model to a table, and print the verdict, the coefficients and the scores."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg.cli import interrupts, process
from thalweg.cli.options import (
    COLUMNS,
    DESCENT,
    ERRORS,
    MODEL,
    READING,
    declare_options,
    given,
)
from thalweg.cli.output import check_outputs, exit_status, note, say_json
from thalweg.cli.reporting import declare_report, write_report
from thalweg.core.progress import Bar
from thalweg.core.writing import atomic_write
from thalweg.errors import InputError, require

if TYPE_CHECKING:
    from thalweg.ingest.files.source import TrainingFiles
    from thalweg.model.dataset import Dataset

MOST_FOLDS = 1000  # each is a whole fit
EXAMPLES = """examples:
  thalweg fit houses.csv --target price --holdout 0.2 --model houses.json
  thalweg fit sales.xlsx --target churned --drop name,email --alpha cv
  thalweg fit claims.csv.gz --target count --exposure years --report fit.html
  thalweg fit visits.csv --target bought --cv 5 --groups customer --class-weight balanced
  thalweg fit wages.csv --formula "log(wage) ~ bs(age) + C(grade) | firm"
"""


def declare(parser: ArgumentParser) -> None:
    parser.usage, parser.epilog = "%(prog)s FILE... --target COLUMN [options]", EXAMPLES
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="CSV or other text, .xlsx, Parquet or LIBSVM; - for stdin")
    add("--model", metavar="FILE", help="save the model, for `thalweg predict` and for Python")
    add("--test", metavar="FILE", action="append", help="score the model on this file too")
    add("--holdout", metavar="FRACTION", type=float, help="set this share of the rows aside, to score on")
    add("--cv", metavar="FOLDS", type=int, help="score it by cross-validation too, over this many folds")
    add("--coefficients", metavar="FILE.csv", help="write every coefficient to this file, in full")
    add("--json", action="store_true", help="print one JSON object instead of the summary")
    declare_report(parser)
    large = declare_table(parser)
    large.add_argument("--cluster", metavar="ADDRESS", help="fit on a Dask cluster; `local` starts one here")
    large.add_argument("--resume", action="store_true", help="go on from --model, or from its checkpoint")
    declare_options(parser, "the model", MODEL)
    declare_options(parser, "standard errors", ERRORS)
    declare_options(parser, "the descent", DESCENT)


def declare_table(parser: ArgumentParser) -> Any:
    """Declare the options that `load_table` reads, and return the group of those for large data."""
    declare_options(parser, "columns (by name, or by position from 1, or first or last)", COLUMNS)
    declare_options(parser, "reading (found from the file unless given)", READING)
    large = parser.add_argument_group("large data")
    large.add_argument(
        "--memory",
        metavar="SIZE",
        help="stream what doesn't fit in this, such as 2GB (default: half of the RAM)",
    )
    return large


@contextmanager
def load_table(
    args: Namespace,
    files: Sequence[str],
    bar: Bar | None = None,
    on_fold: Callable[["Dataset"], None] | None = None,
) -> Iterator["Dataset"]:
    job = _job(args, files)
    from thalweg.ingest.files.source import load_files

    interrupts.take_back_from_polars()
    process.defer_numpys_tools()
    with ExitStack() as opened:
        # Numba loads while Polars reads. It must finish first: two threads that import it can break it.
        with ThreadPoolExecutor(1) as thread:
            loading = thread.submit(import_module, "thalweg.glm.fit")
            if "text(" not in (job.options.formula or ""):  # words are seldom solved by a factorisation
                loading = thread.submit(import_module, "scipy.linalg")

            def once_loaded(fold: "Dataset") -> None:
                loading.result()
                assert on_fold is not None
                on_fold(fold)

            data = opened.enter_context(load_files(job, bar or (lambda *progress: None), once_loaded))
        yield data


def _job(args: Namespace, files: Sequence[str]) -> "TrainingFiles":
    from thalweg.blocks.threads import thread_count
    from thalweg.firstorder.settings import Settings
    from thalweg.glm.options import Options
    from thalweg.kernels.losses import LOSSES
    from thalweg.model.formula import under_formula

    settings = given(args, MODEL | ERRORS)
    threads = thread_count(settings.pop("n_jobs", None))
    chosen = LOSSES.get(settings.get("loss", ""))
    for name, loss in LOSSES.items():
        if loss.setting in settings and loss.setting != (chosen and chosen.setting):
            raise InputError(f"--{loss.setting} has no effect without --loss {name}")
    options = under_formula(Options(**settings, descent=Settings(**given(args, DESCENT))))
    from thalweg.blocks.sizes import default_memory, parse_size
    from thalweg.ingest.files.roles import ColumnRoles
    from thalweg.ingest.files.source import TrainingFiles
    from thalweg.tables.read.options import ReadOptions

    memory = default_memory() if args.memory is None else parse_size(args.memory)
    roles, reading = (
        ColumnRoles(**given(args, COLUMNS)),
        ReadOptions(**given(args, READING), known_column=args.target),
    )
    test, holdout = getattr(args, "test", None) or (), getattr(args, "holdout", None)
    folds = getattr(args, "cv", None) or 0  # `compare` has none of the three
    return TrainingFiles(
        files, roles, reading, options, "loss" in settings, memory, threads, test, holdout, folds
    )


def run(args: Namespace) -> int:
    _check(args)
    with ExitStack() as opened:
        with Bar() as bar:
            client = None
            if args.cluster:
                from thalweg.blocks.connection import connect

                client = opened.enter_context(connect(args.cluster, args.n_jobs))
            folds: list[Any] = []

            def on_fold(fold: "Dataset") -> None:
                from thalweg.model.evaluation import PLOTTED_PREDICTIONS
                from thalweg.model.training import validate

                bar(f"fitting fold {len(folds) + 1} of {args.cv}", 0, None)
                folds.append(validate(fold, client, PLOTTED_PREDICTIONS // args.cv if args.report else 0))

            data = opened.enter_context(load_table(args, args.files, bar, on_fold=on_fold))
            from thalweg.cli.summary import FitSummary
            from thalweg.model.training import train

            result = train(
                data, args.model, args.resume, client, bar if bar.shown else None, bool(args.report)
            )
        summary = FitSummary(data, result, folds)
        if args.coefficients:
            from thalweg.tables.writing import as_csv

            with atomic_write(args.coefficients) as file:
                file.write(as_csv(summary.coefficients()).encode())
        write_report(
            args, result.run, f"Fit of {result.model.target}", account=args.report and summary.account()
        )
    for skipped in data.skipped:
        note(str(skipped))
    if args.json:
        say_json(summary.as_json())
    else:
        summary.say()
    if result.saved_in:
        resume = ". Add --resume to go on from it" if result.run.verdict == "stopped" else ""
        note(f"saved the model in {result.saved_in}{resume}")
    return exit_status(result.run, args.tol)


def _check(args: Namespace) -> None:
    require(args.holdout is None or 0 < args.holdout < 1, "--holdout", "between 0 and 1", args.holdout)
    require(args.cv is None or 2 <= args.cv <= MOST_FOLDS, "--cv", f"from 2 to {MOST_FOLDS:,}", args.cv)
    if args.split_by and not (args.holdout or args.cv or args.alpha == "cv"):
        raise InputError("--split-by needs something to split for: add --holdout 0.2, --cv 5 or --alpha cv")
    if args.test and args.holdout:
        raise InputError("--test contradicts --holdout: give one of them")
    # In `--test a.csv b.csv`, the parser takes the second file for one more to train on.
    words = args.command_line
    for option, test, word in zip(words, words[1:], words[2:], strict=False):
        if option == "--test" and word in args.files[1:] and words.index(args.files[0]) < words.index(option):
            raise InputError(
                f"{word} would be trained on. Give each its own option: --test {test} --test {word}"
            )
    if args.resume and not args.model:
        raise InputError("--resume needs --model, to know what to go on from")
    from thalweg.model.checkpoint import SUFFIX

    checkpoint = args.model and args.model + SUFFIX
    check_outputs([*args.files, *(args.test or ())], [args.model, checkpoint, args.coefficients, args.report])
