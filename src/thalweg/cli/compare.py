"""Compare descent rules or learning rates on a formula (with --start) or on a table (with --target)."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from thalweg.cli.fit import declare_table, load_table
from thalweg.cli.minimize import declare_problem, read_problem
from thalweg.cli.options import COLUMNS, DESCENT, MODEL, declare_options, given, number_or_word
from thalweg.cli.output import check_outputs, exit_status, message_of, say, say_json
from thalweg.cli.reporting import declare_report, write_report
from thalweg.core.progress import Bar
from thalweg.core.text import printable
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.core.run import Run
    from thalweg.views.comparison import Descend

FOR_A_FORMULA = ("start", "bounds", "fixed", "data", "sigma", "absolute_sigma")
FOR_A_TABLE = (*COLUMNS, *MODEL, "memory")
MOST_PARAMETERS = 10_000  # of each run, in JSON
EXAMPLES = """examples:
  thalweg compare "x^2 + 10*y^2" --start x=-4,y=1 --methods gd --report rates.html
  thalweg compare houses.csv --target price --methods gd,momentum,adam"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (FORMULA --start x=1,y=2 | FILE... --target COLUMN) [options]"
    parser.epilog = EXAMPLES
    add = parser.add_argument
    add("problem", nargs="+", metavar="FORMULA|FILE", help="as for `thalweg minimize`, or for `thalweg fit`")
    several = partial(add, action="append", metavar="A,B")
    several("--methods", "--method", help="the rules to run, such as gd,momentum:gamma=0.5 (default: all)")
    several(
        "--learning-rates",
        "--learning-rate",
        help="the rates to run each rule at (default: its automatic rate; a single rule gets four)",
    )
    add("--json", action="store_true", help="print one JSON object")
    declare_report(parser)
    declare_options(parser, "every descent", DESCENT, without=("method", "learning_rate"))
    declare_problem(parser)
    declare_table(parser)
    declare_options(parser, "the model", MODEL)


def run(args: Namespace) -> int:
    from thalweg.views.comparison import race
    from thalweg.views.outcomes import outcome_text, ran_as_asked, winner_text

    # A comma also parts one rule's options, as in adam:beta1=0.8,beta2=0.9.
    methods = args.methods and re.split(r",(?![^,:]*=)", ",".join(args.methods).replace(" ", ""))
    rates = args.learning_rates and map(number_or_word, ",".join(args.learning_rates).split(","))
    is_table = _is_table(args)
    check_outputs(args.problem if is_table else args.data or (), [args.report])
    with (_table if is_table else _formula)(args) as descend:
        runs = dict(race(descend, methods, rates, given(args, DESCENT), rows=bool(is_table or args.data)))
        subject = ", ".join(map(os.path.basename, args.problem)) if is_table else args.problem[0]
        write_report(args, runs, f"A comparison on {subject}")
    if args.json:
        say_json(_as_json(runs))
    else:
        say(f"{outcome_text(runs)}\n\n{printable(winner_text(runs))}")
        for label, each in runs.items():
            if not each.success and not ran_as_asked(each):  # on one line, so that its remedy can be pasted
                say(f"\n{printable(label)}: {printable(message_of(each))}")
    return min(exit_status(each, args.tol) for each in runs.values())


def _is_table(args: Namespace) -> bool:
    first = args.problem[0]
    like_a_file = first == "-" or os.path.isfile(first) or re.search(r"\.[a-z]{2}\w*$", first)
    return not (args.start or args.fixed) and bool(args.target or like_a_file)


@contextmanager
def _formula(args: Namespace) -> Iterator["Descend"]:
    from thalweg.minimizer import minimize

    _refuse(args, FOR_A_TABLE, "a formula")
    if len(args.problem) > 1:
        raise InputError(f"expected one formula, in quotes, but got {len(args.problem)} words")
    yield partial(minimize, **read_problem(args, args.problem[0]))


@contextmanager
def _table(args: Namespace) -> Iterator["Descend"]:
    _refuse(args, FOR_A_FORMULA, "a table")
    # Each run has settings of its own, so the table is read without any.
    plain = Namespace(**vars(args) | dict.fromkeys(DESCENT))
    with load_table(plain, args.problem) as data:
        from thalweg.firstorder.settings import Settings
        from thalweg.model.fit import fit_model

        def descend(**settings: Any) -> "Run":
            with Bar() as bar:
                bar(str(settings["method"]), 0, None)
                options = replace(data.options, descent=Settings(**settings), cov_type="none")
                _, run = fit_model(data.blocks, data.schema, options)
            return run

        yield descend


def _refuse(args: Namespace, options: Iterable[str], kind: str) -> None:
    for name in options:
        if getattr(args, name) is not (False if name == "absolute_sigma" else None):
            advice = "Give a formula with --start, or a file with --target"
            raise InputError(f"--{name.replace('_', '-')} is not for {kind}. {advice}")


def _as_json(runs: dict[str, "Run"]) -> dict[str, Any]:
    from thalweg.views.outcomes import steps_needed, winners

    best = winners(runs)[0]
    winner = runs[best]
    described = [
        {
            "label": label,
            "method": run.method,
            "learning_rate": run.learning_rate,
            "verdict": run.verdict,
            "message": message_of(run),
            "remedy": run.remedy,
            "steps": steps_needed(run),
            "iterations": run.nit,
            "seconds": run.seconds,
            "loss": run.fun,
            "parameters": run.parameters if len(run.x) <= MOST_PARAMETERS else None,
        }
        for label, run in runs.items()
    ]
    return {
        "verdict": winner.verdict,
        "message": message_of(winner),
        "best": best,
        "runs": described,
    }
