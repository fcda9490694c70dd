"""The options that several commands share. One that isn't given keeps the library's default."""

from argparse import ArgumentParser, Namespace
from collections.abc import Container
from contextlib import suppress
from typing import Any


def number_or_word(text: str) -> int | float | str:
    """The settings check their own values, so that a mistake reads the same here as in Python."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _number_or_default(text: str) -> int | float | str | None:
    """`auto` takes back an earlier value, as None does in Python, so that a remedy can be pasted."""
    return None if text == "auto" else number_or_word(text)


def _class_weights(text: str) -> str | dict[str, int | float | str]:
    """A word such as `balanced`, or pairs such as `yes=5,no=1`. A class may itself have an equals sign."""
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    return {name.strip(): number_or_word(weight) for name, _, weight in pairs} if "=" in text else text


def _value(metavar: str, help: str) -> dict[str, Any]:
    return {"type": number_or_word, "metavar": metavar, "help": help}


def _text(metavar: str, help: str) -> dict[str, Any]:
    return {"metavar": metavar, "help": help}


def _several(metavar: str, help: str) -> dict[str, Any]:
    return {"action": "append", "metavar": metavar, "help": help}


def _off(flag: str, help: str) -> dict[str, Any]:
    return {"flag": flag, "action": "store_const", "const": False, "help": help}


def _on(help: str, off: dict[str, Any]) -> dict[str, Any]:
    return {"action": "store_const", "const": True, "help": help, "off": off}


DESCENT = {
    "method": _value(
        "NAME",
        "auto (default), or a rule: gd, sgd, adagrad, momentum, nesterov, rmsprop or adam. "
        "A rule's settings follow its name, as in momentum:gamma=0.5",
    ),
    "learning_rate": _value("RATE", "a named rule's rate (default: from the curvature)"),
    "schedule": _value("NAME", "how the rate changes: constant, inverse_sqrt, cosine or warmup_cosine"),
    "batch_size": _value("ROWS", "rows per step: a number, or all"),
    "shuffle": _off("--no-shuffle", "take the rows in their order"),
    "max_iter": _value("N", "the limit on steps, or on a named rule's passes over the rows (default: auto)")
    | {"type": _number_or_default},
    "tol": _value("TOL", "the relative accuracy; 0 runs exactly --max-iter (default: auto)")
    | {"type": _number_or_default},
    "random_state": _value("SEED", "the seed (default: 0)"),
}
MODEL = {
    "formula": _text(
        "FORMULA", 'the target and the terms, as in "y ~ bs(age) + C(zone)*fuel + text(note) | firm"'
    ),
    "loss": _value(
        "NAME",
        "squared (default), huber, quantile, poisson, gamma, tweedie; for classes, logistic or hinge",
    ),
    "alpha": _value(
        "ALPHA", "the penalty: a number, or cv to cross-validate (default: none; a weak one for classes)"
    ),
    "class_weight": _text("WEIGHTS", "balanced, or factors on the classes' weights, such as yes=5,no=1")
    | {"type": _class_weights},
    "l1_ratio": _value("SHARE", "the penalty's L1 share, from 0 (default) to 1"),
    "fit_intercept": _off("--no-fit-intercept", "fit no intercept"),
    "scale": _on(
        "a named rule steps in scaled columns (default)",
        _off("--no-scale", "it steps in the columns' own units"),
    ),
    "quantile": _value("Q", "the quantile that --loss quantile predicts (default: 0.5)"),
    "power": _value("P", "the Tweedie loss's power (default: 1.5)"),
    "delta": _value("D", "the residual at which the Huber loss turns linear (default: from the data)"),
    "n_jobs": _value("N", "threads (default: every core, where that pays)"),
}
ERRORS = {
    "cov_type": _text(
        "KIND",
        "nonrobust (classical; the default), HC1 (robust), cluster (by --groups) or none. "
        "A fit with a penalty has none",
    ),
}
COLUMNS = {
    "target": _text("COLUMN", "the column to predict (a LIBSVM file needs none)"),
    "classify": _on(
        "take the target as classes (default for text, booleans and two values)",
        _off("--regress", "take the target as an amount"),
    ),
    "columns": _several("A,B", "learn only from these"),
    "drop": _several("A,B", "leave these out"),
    "categorical": _several("A,B", "take these as categories, even if they hold numbers"),
    "numeric": _several("A,B", "take these as numbers"),
    "date": _several("A,B", "take these as dates, such as 20240304"),
    "weight": _text("COLUMN", "how many rows each row counts for"),
    "exposure": _text("COLUMN", "what each count was collected over, such as years insured; fits a rate"),
    "offset": _text("COLUMN", "a term whose coefficient is 1, on the scale of the coefficients"),
    "groups": _text("COLUMN", "labels the rows that belong together, such as those of one customer"),
    "split_by": _text("COLUMN", "hold out the latest rows by this column, in --holdout, --cv and --alpha cv"),
    "label": _several("", "read LABEL in the target as CLASS, where a file spells it differently")
    | {"nargs": 2, "metavar": ("LABEL", "CLASS")},
}
READING = {
    "na": _several("VALUE", "read this as a missing value, such as -200; or COLUMN=VALUE for one column"),
    "encoding": _text("NAME", "the text's encoding, such as cp1252 or gbk (default: utf-8)"),
    "separator": _text("MARK", "what stands between cells: a character, tab or space"),
    "decimal": _text("MARK", "the decimal mark: . or ,"),
    "dates": _text("ORDER", "dmy, mdy or ymd, for dates such as 01/02/24"),
    "first_year": _value("YEAR", "the earliest year that two digits stand for, such as 1930"),
    "clock": _text("FORM", "h:mm or m:ss, for times such as 12:30"),
    "bare_numbers": _text("HOW", "how to read 40 among percentages: unit (as 40%%) or plain (as 40)"),
    "header": _on("the first row names the columns", _off("--no-header", "the first row is data")),
    "skip": _value("LINES", "how many lines stand above the header"),
    "sheet": _text("NAME", "a workbook's sheet (default: the first with a table)"),
}
Declared = dict[str, dict[str, Any]]


def declare_options(
    parser: ArgumentParser, title: str, options: Declared, without: Container[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, declared in options.items():
        if name in without:
            continue
        for switch in filter(None, [declared, declared.get("off")]):
            settings = {key: value for key, value in switch.items() if key not in ("flag", "off")}
            group.add_argument(switch.get("flag", "--" + name.replace("_", "-")), dest=name, **settings)


def as_option(name: str, value: Any) -> str:
    """The command line's spelling of a setting: `max_iter=100` is `--max-iter 100`."""
    option = name.replace("_", "-")
    if value is False:
        return f"--no-{option}"
    if value is True:
        return f"--{option}"
    return f"--{option} {'auto' if value is None else value}"


def given(args: Namespace, options: Declared) -> dict[str, Any]:
    """Those of `options` that the user gave, as the keyword arguments that they are in Python."""
    return {name: getattr(args, name) for name in options if getattr(args, name, None) is not None}
