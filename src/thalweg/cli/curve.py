"""Fit a curve such as 'y ~ a*exp(-k*t) + c' to a table. A name that is no column is a parameter."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from thalweg.cli.estimates import Account, declare_uncertainty
from thalweg.cli.minimize import complete_rows, declare_parameters, read_parameters, read_table
from thalweg.cli.options import DESCENT, READING, declare_options, given
from thalweg.cli.output import (
    check_outputs,
    exit_status,
    message_of,
    note,
    say,
    say_json,
    say_table,
    say_tables,
)
from thalweg.cli.reporting import declare_report, write_report
from thalweg.core.progress import Bar
from thalweg.core.writing import atomic_write
from thalweg.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from thalweg.formula.parser import Formula
    from thalweg.nonlinear.least_squares.curve_fits import CurveFits
    from thalweg.nonlinear.results import CurveRun
    from thalweg.tables.numbers import Numbers

EXAMPLES = """examples:
  thalweg curve "y ~ a*exp(-k*t) + c" decay.csv --derive "log(2)/k" --report fit.html
  thalweg curve "rate ~ vmax*s/(km + s)" assay.xlsx --sigma error --bounds km=0: --profile
  thalweg curve "y ~ a*exp(-k*t) + c" plate.csv --by sample --shared k --table fits.csv"""
BUDGET = {
    name: DESCENT[name] for name in DESCENT if name.startswith("max_") or name in ("tol", "random_state")
}
MIN_RESEMBLANCE = 0.7  # of a parameter's name to an unused column's, from which a misspelling is suggested
MOST_UNUSED = 8  # columns that are named as unused


def declare(parser: ArgumentParser) -> None:
    parser.usage, parser.epilog = "%(prog)s FORMULA FILE... [options]", EXAMPLES
    add = parser.add_argument
    add("formula", metavar="FORMULA", help="response ~ model; quote a column's odd name in `backticks`")
    add("files", nargs="+", metavar="FILE", help="CSV or other text, .xlsx or Parquet; - for stdin")
    declare_parameters(parser)
    add("--by", action="append", metavar="COLUMN", help="fit a separate curve for each value of this column")
    add(
        "--shared",
        action="append",
        metavar="k,c",
        help="with --by, parameters that all groups have in common",
    )
    add("--n-jobs", type=int, metavar="N", help="threads for --by (default: every core)")
    add("--loss", default="linear", metavar="NAME", help="resist outliers: huber, soft_l1, cauchy or arctan")
    add(
        "--f-scale",
        type=float,
        default=1.0,
        metavar="X",
        help="with --loss, the residual at which outliers begin (default: 1)",
    )
    add(
        "--search",
        action=BooleanOptionalAction,
        help="search for every start, or for none (default: missing ones)",
    )
    add("--restarts", type=int, default=0, metavar="N", help="try this many other starts too")
    declare_uncertainty(parser)
    add("--output", metavar="FILE.csv", help="write each row with its fitted value, residual and band")
    add(
        "--table", metavar="FILE.csv", help="write the parameters and errors; with --by, a row for each curve"
    )
    add("--json", action="store_true", help="print one JSON object instead of the summary")
    declare_report(parser)
    declare_options(parser, "the descent", BUDGET)
    declare_options(parser, "reading (found from the file unless given)", READING)


def run(args: Namespace) -> int:
    from thalweg.curves import curve_fit
    from thalweg.formula.parser import parse
    from thalweg.nonlinear.least_squares.engine import expect_few_fits

    expect_few_fits()
    formula = parse(args.formula)
    if formula.response is None:
        raise InputError("write the curve as response ~ model, such as 'y ~ a*exp(-k*t) + c'")
    for text in args.derive:
        parse(text)
    if args.shared and not args.by:
        raise InputError("--shared needs --by, to say what the groups are")
    if args.by and args.profile:
        raise InputError("--profile is for one curve, so it can't go with --by")
    check_outputs(args.files, [args.output, args.table, args.report])
    start, options = read_parameters(args)
    options |= {"p0": start, "restarts": args.restarts, **given(args, BUDGET)}
    options |= {"loss": args.loss, "f_scale": args.f_scale, "search": args.search}
    with Bar(unit="curves" if args.by else "steps") as bar:
        table = read_table(args, args.files, args.by or ())
        _require_columns(formula, options["sigma"], list(table))
        data = complete_rows(table, [*formula.places, args.sigma], drops=not args.by)
        if args.by:
            options |= _grouping(args, table, bar)
        elif bar.shown:
            options["callback"] = lambda at: bar("fitting", at.nit, None, at.loss)
        fit = curve_fit(args.formula, data=data, **options)
    parameters, by = (fit.names, fit.by) if args.by else (list(fit.parameters), [])
    columns = [name for name in data if data[name] is not None]
    unused = [name for name in data if data[name] is None and name not in by]
    _note_resemblances(parameters, unused)
    names = {"parameters": parameters, "columns": columns, "groups by": by, "unused columns": unused}
    return (_tell_of_groups if args.by else _tell)(args, fit, names)


def _grouping(args: Namespace, table: "Numbers", bar: Bar) -> dict[str, Any]:
    """The arguments of `curve_fit` for `--by`. A group that is all gaps stays, as an invalid one."""
    import polars as pl

    return {
        "by": pl.DataFrame([table.labels(name) for name in dict.fromkeys(map(table.find, args.by))]),
        "shared": [name.strip().strip("`") for text in args.shared or () for name in text.split(",")],
        "n_jobs": args.n_jobs,
        "nan_policy": "omit",
        "progress": lambda done, total: bar("fitting", done, done / total),
    }


def _require_columns(formula: "Formula", sigma: Any, columns: list[str]) -> None:
    """The response must use a column. Else it is misspelt, and would be fitted as a parameter."""
    from thalweg.core.wording.tables import listed
    from thalweg.errors import unknown
    from thalweg.formula.parser import NAME
    from thalweg.formula.tape import dependencies

    assert formula.response is not None
    left = (formula.nodes[index] for index in dependencies(formula, formula.response))
    names = [str(node.leaf) for node in left if node.code == NAME] or list(formula.places)
    if not names:
        raise InputError(f"the formula uses no column of the data, which has: {listed(columns)}")
    if set(names).isdisjoint(columns):
        raise unknown("column", names[0], columns)
    if isinstance(sigma, str) and sigma not in columns:
        raise unknown("column", sigma, columns)


def _note_resemblances(parameters: Sequence[str], unused: Sequence[str]) -> None:
    from difflib import get_close_matches

    columns = {name.casefold(): name for name in unused}
    for name in parameters:
        for near in get_close_matches(name.casefold(), columns, n=1, cutoff=MIN_RESEMBLANCE):
            note(f"{name!r} is no column, so it was fitted as a parameter. Did you mean {columns[near]!r}?")


def _tell(args: Namespace, fit: "CurveRun", names: dict[str, list[str]]) -> int:
    """Write and print the account of one curve."""
    account = Account(fit, args)
    tables = account.tables()
    if args.output:
        _write_csv(fit.residual_table(args.level), args.output)
    if args.table:
        _write_csv(fit.parameter_table(args.level, derive=args.derive, profiles=account.profiles), args.table)
    if args.report:
        from thalweg.views.curve_page import curve_sections

        write_report(args, fit, args.formula, sections=curve_sections(fit, tables, args.level))
    if args.json:
        about = {"formula": args.formula, "columns": names["columns"], "rows": len(fit.residuals)}
        say_json(about | account.as_json())
    else:
        say(message_of(fit))
        _say_names(f"Fitted {args.formula}", names)
        say_tables(tables)
    return exit_status(fit, args.tol)


def _tell_of_groups(args: Namespace, fits: "CurveFits", names: dict[str, list[str]]) -> int:
    """Write and print the account of many curves."""
    from thalweg.nonlinear.least_squares.curve_fits import MOST_SHOWN
    from thalweg.nonlinear.least_squares.group_statistics import summary_tables

    table = fits.parameter_table(args.derive)
    if args.output:
        _write_csv(fits.residual_table(), args.output)
    if args.table:
        _write_csv(table, args.table)
    if args.report:
        from thalweg.views.curve_groups import groups_sections

        write_report(args, fits, args.formula, sections=groups_sections(fits, args.derive))
    if args.json:
        about = {"formula": args.formula, "columns": names["columns"], "parameters": fits.names}
        failures = [{"group": key, "message": message} for key, message in fits.failures.items()]
        outcome = {"success": fits.success, "message": fits.message, "by": fits.by, "shared": fits.shared}
        say_json(about | outcome | {"table": table.to_dicts(), "failures": failures})
    else:
        say(fits.message)
        _say_names(f"Fitted {args.formula}", names)
        say_tables(summary_tables(fits, args.derive, MOST_SHOWN))
        if len(fits) > MOST_SHOWN and not args.table:
            say("\n--table FILE.csv writes every group's fit")
    return 0 if fits.success else 1


def _say_names(headline: str, names: dict[str, list[str]]) -> None:
    """What each of the formula's names was taken for, so that a misspelt column shows."""
    from thalweg.core.text import printable

    say(f"\n{printable(headline)}")
    rows = []
    for kind, listed in names.items():
        if kind == "unused columns" and len(listed) > MOST_UNUSED:
            listed = [*listed[: MOST_UNUSED - 1], f"and {len(listed) - MOST_UNUSED + 1:,} more"]
        rows += [[kind, ", ".join(listed)]] if listed else []
    say_table(rows)


def _write_csv(frame: "pl.DataFrame", path: str) -> None:
    from thalweg.tables.writing import as_csv

    with atomic_write(path) as file:
        file.write(as_csv(frame.fill_nan(None)).encode())
    note(f"wrote {frame.height:,} rows to {path}")
