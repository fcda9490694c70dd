"""Minimise a formula, or fit a curve such as 'y ~ a*exp(-k*t)' to --data, and print the verdict."""

import math
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from thalweg.cli import interrupts
from thalweg.cli.estimates import Account, declare_uncertainty
from thalweg.cli.options import DESCENT, READING, as_option, declare_options, given, number_or_word
from thalweg.cli.output import check_outputs, exit_status, message_of, note, say, say_json, say_tables
from thalweg.cli.reporting import declare_report, write_report
from thalweg.core.text import counted
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.tables.numbers import Numbers


BUDGETS = {
    "max_evaluations": {"type": number_or_word, "metavar": "N", "help": "most evaluations of the formula"},
    "max_time": {"type": number_or_word, "metavar": "SECONDS", "help": "most seconds for the descent"},
}
EXAMPLES = """examples:
  thalweg minimize "(1-x)^2 + 100*(y-x^2)^2" --start x=-1.2,y=1
  thalweg minimize "x^2 + 10*y^2" --start x=3,y=1 --method momentum:gamma=0.5 --learning-rate 0.05
  thalweg minimize "y ~ a*exp(-k*t) + c" --start a=1,k=1 --fixed c=0 --data decay.csv --report fit.html"""


def declare(parser: ArgumentParser) -> None:
    parser.usage, parser.epilog = "%(prog)s FORMULA --start x=1,y=2 [options]", EXAMPLES
    add = parser.add_argument
    add("formula", metavar="FORMULA", help="such as '(x-3)^2'; with --data, a curve or the loss of one row")
    declare_problem(parser)
    add("--restarts", type=int, default=0, metavar="N", help="try this many other starts too")
    add("--likelihood", action="store_true", help="the formula is a negative log-likelihood: give errors")
    declare_uncertainty(parser)
    add("--json", action="store_true", help="print one JSON object")
    declare_report(parser)
    declare_options(parser, "the descent (--method newton is allowed too)", DESCENT | BUDGETS)
    declare_options(parser, "reading --data (found from the file unless given)", READING)


def declare_problem(parser: ArgumentParser) -> None:
    """Declare the options that `read_problem` reads, but for those of READING."""
    parser.add_argument(
        "--data", action="append", metavar="FILE", help="a table whose columns the formula uses"
    )
    declare_parameters(parser)


def declare_parameters(parser: ArgumentParser) -> None:
    """Declare the options that `read_parameters` reads."""
    add = parser.add_argument
    add("--start", action="append", metavar="x=1,y=2", help="each parameter's starting value")
    add("--bounds", action="append", metavar="x=0:1,y=0:", help="the lowest and highest values allowed")
    add("--fixed", action="append", metavar="c=0", help="hold a parameter at this value, or at its start")
    add("--sigma", metavar="COLUMN", help="each row's standard deviation: a column, or one number")
    add("--absolute-sigma", action="store_true", help="don't scale the standard errors to the residuals")


def read_problem(args: Namespace, formula: str) -> dict[str, Any]:
    """The arguments of `minimize` that say what is to be minimised."""
    from thalweg.formula.parser import CONSTANTS, parse
    from thalweg.nonlinear.least_squares.engine import expect_few_fits

    expect_few_fits()
    names = list(parse(formula).places)
    start, shared = read_parameters(args)
    problem = {"f": formula, "x0": start, **shared}
    if args.data:
        problem["data"] = complete_rows(read_table(args, args.data), [*names, args.sigma])
        names = [name for name in names if name not in problem["data"]]
    if not start and not problem["fixed"]:
        example = ",".join(f"{name}=1" for name in names[:10] if name not in CONSTANTS) or "x=1"
        raise InputError(f"give each parameter a starting value, as in --start {example}")
    return problem


def read_parameters(args: Namespace) -> tuple[dict[str, float], dict[str, Any]]:
    """The starts, and the arguments on parameters and `sigma` that `minimize` and `curve_fit` share."""
    start = read_start(args.start)
    fixed = _by_name(args.fixed, "--fixed", "c=0", lambda text: _number(text) if text else None)
    if unset := [name for name, value in fixed.items() if value is None and name not in start]:
        raise InputError(f"--fixed {unset[0]} needs a value, as in {unset[0]}=0")
    return start, {
        "fixed": {name: start[name] if value is None else value for name, value in fixed.items()},
        "bounds": _by_name(args.bounds, "--bounds", "x=0:1,y=0:", _range),
        "sigma": args.sigma and number_or_word(args.sigma),
        "absolute_sigma": args.absolute_sigma,
    }


def read_start(texts: Sequence[str] | None) -> dict[str, float]:
    return _by_name(texts, "--start", "x=1,y=2", _number)


def _by_name(
    texts: Sequence[str] | None, option: str, example: str, read: Callable[[str], Any]
) -> dict[str, Any]:
    values = {}
    for item in re.findall(r"(?:`[^`]*`|[^,])+", ",".join(texts or ())):
        name, _, text = item.rpartition("=") if "=" in item else (item, "", "")
        if (name := name.strip().strip("`")) in values:
            raise InputError(f"{option} names {name!r} twice")
        try:
            values[name] = read(text.strip())
        except ValueError:
            raise InputError(f"{option} must look like {example}, but has {item.strip()!r}") from None
    return values


def _number(text: str) -> float:
    """Such as -1.2, inf or pi/2."""
    from thalweg.formula.tape import constant

    return float(text) if text.lstrip("+-") == "inf" else constant(text)


def _range(text: str) -> tuple[float, float]:
    low, high = (side.strip() for side in text.split(":"))
    return _number(low) if low else -math.inf, _number(high) if high else math.inf


def read_table(args: Namespace, files: Sequence[str], text: Sequence[str] = ()) -> "Numbers":
    """The files as one table, by the options of READING. The columns in `text` are kept as text."""
    from thalweg.tables.numbers import read_numbers
    from thalweg.tables.read.options import ReadOptions

    interrupts.take_back_from_polars()
    table = read_numbers(files, ReadOptions(**given(args, READING)), text)
    for each in table.notes:
        note(each.words(as_option))
    return table


def complete_rows(table: "Numbers", wanted: Sequence[str], drops: bool = True) -> dict[str, Any]:
    """Every column by name. Those that are `wanted` are read, less the rows where one has a gap.

    Unless it `drops` them, those rows are only noted, for a caller that leaves them out itself.
    """
    import numpy as np

    from thalweg.core.wording.tables import IncompleteRowsLeftOut

    columns = {name: table[name] for name in wanted if name in table}
    gaps = np.isnan(list(columns.values())).any(axis=0)
    if columns and gaps.size and gaps.all():
        raise InputError(f"every row has a gap in one of the columns {', '.join(columns)}")
    if gaps.any():
        note(IncompleteRowsLeftOut(int(gaps.sum()), gaps.size).words(as_option))
    return dict.fromkeys(table) | {
        name: column[~gaps] if drops else column for name, column in columns.items()
    }


def run(args: Namespace) -> int:
    from thalweg.minimizer import minimize

    check_outputs(args.data or (), [args.report])
    problem = read_problem(args, args.formula) | given(args, DESCENT)
    problem |= {name: limit for name, limit in given(args, BUDGETS).items() if limit != "auto"}
    result = minimize(**problem, likelihood=args.likelihood, restarts=args.restarts)
    account = Account(result, args)
    tables = account.tables()
    write_report(args, result, args.formula, tables=tables)
    if args.json:
        say_json(account.as_json())
    else:
        say(message_of(result))
        say_tables(tables)
        say(f"\nThe value is {result.fun:.7g}, after {counted(result.nit, 'iteration')} of {result.method}")
    return exit_status(result, args.tol)
