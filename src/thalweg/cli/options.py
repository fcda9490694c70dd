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


def _value(metavar: str, help: str) -> dict[str, Any]:
    return {"type": number_or_word, "metavar": metavar, "help": help}


def _off(flag: str, help: str) -> dict[str, Any]:
    return {"flag": flag, "action": "store_const", "const": False, "help": help}


DESCENT = {
    "method": _value(
        "NAME", "auto (default), gd, sgd, adagrad, momentum, nesterov, rmsprop, adam; or momentum:gamma=0.5"
    ),
    "learning_rate": _value("RATE", "a named method's rate (default: from the curvature)"),
    "schedule": _value("NAME", "constant, inverse_sqrt or cosine"),
    "batch_size": _value("ROWS", "rows per step: a number, or all"),
    "shuffle": _off("--no-shuffle", "take the rows in their order"),
    "max_iter": _value("N", "most passes over the data; most steps where there is none"),
    "tol": _value("TOL", "how near the optimum is near enough; 0 runs exactly --max-iter"),
    "random_state": _value("SEED", "the seed (default: 0)"),
}
MODEL = {
    "loss": _value(
        "NAME", "squared, huber, quantile, poisson, gamma, tweedie; for classes, logistic or hinge"
    ),
    "alpha": _value("ALPHA", "the penalty: a number, cv to cross-validate, or auto (default)"),
    "l1_ratio": _value("SHARE", "the penalty's L1 share, from 0 (default) to 1"),
    "fit_intercept": _off("--no-fit-intercept", "fit no intercept"),
    "scale": _off("--no-scale", "descend in the columns' own units"),
    "quantile": _value("Q", "the quantile loss's level (default: 0.5)"),
    "power": _value("P", "the Tweedie loss's power (default: 1.5)"),
    "delta": _value("D", "where the Huber loss turns linear (default: from the data)"),
    "n_jobs": _value("N", "threads (default: every core, where that pays)"),
}
Declared = dict[str, dict[str, Any]]


def declare_options(
    parser: ArgumentParser, title: str, options: Declared, without: Container[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, declared in options.items():
        if name not in without:
            settings = dict(declared)
            group.add_argument(settings.pop("flag", "--" + name.replace("_", "-")), dest=name, **settings)


def given(args: Namespace, options: Declared) -> dict[str, Any]:
    """Those of `options` that the user gave, as the keyword arguments that they are in Python."""
    return {name: getattr(args, name) for name in options if getattr(args, name, None) is not None}
