"""The command line: one file per command, which parses, calls and prints.

A command's module has `declare(parser)` and `run(args)`, which returns the exit status. It imports its
libraries inside `run`, so that `--help` is quick.
"""

import os
import re
import sys
import textwrap
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from thalweg import __version__
from thalweg.cli import process
from thalweg.cli.options import as_option
from thalweg.cli.output import note
from thalweg.core.wording import SettingError
from thalweg.errors import InputError, unknown

COMMANDS = {
    "fit": "fit a linear model to a table",
    "predict": "predict with a saved model",
    "score": "score saved models on new rows, or compare them",
    "curve": "fit a curve to a table, with errors, bands and a page",
    "minimize": "minimise a formula or a negative log-likelihood",
    "compare": "compare descent rules or learning rates on a formula or a table",
    "demo": "run a short lesson on gradient descent",
    "explore": "explore a descent in your browser: drag its rate, click its start",
}
BAD_INPUT, INTERRUPTED, READER_LEFT = 2, 130, 141


class Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, formatter_class=RawDescriptionHelpFormatter, **settings)
        # Options have two dashes, which leaves one for values such as -1e3 and -exp(x).
        self._negative_number_matcher = re.compile("-[^-]")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`")

    def refuse_unknown_options(self, words: Sequence[str]) -> None:
        for word in words[: words.index("--") if "--" in words else None]:
            option = word.partition("=")[0]
            if re.fullmatch(r"--[\w-]+", option) and option not in self._option_string_actions:
                raise unknown("option", option, self._option_string_actions)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    if argv is None:
        process.tune()
    return _status_of(list(sys.argv[1:] if argv is None else argv))


def command() -> None:
    """The `thalweg` program: run the process's command line, and exit."""
    process.exit_with(main)


def _status_of(words: list[str]) -> int:
    try:
        status = _dispatch(words)
        sys.stdout.flush()
    except SystemExit as ended:  # how argparse ends after --help
        return int(ended.code or 0)
    except BrokenPipeError:
        # As with `| head`. Python would flush once more at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except KeyboardInterrupt:
        note("stopped by Ctrl-C")
        return INTERRUPTED
    except SettingError as error:
        note(error.cause.words(as_option))
        return BAD_INPUT
    except InputError as error:
        note(str(error))
        return BAD_INPUT
    except UnicodeEncodeError as error:  # as from a word that was typed in another encoding
        note(f"{error.object[max(0, error.start - 20) : error.end + 20]!a} is not {error.encoding} text")
        return BAD_INPUT
    except OSError as error:
        note(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return BAD_INPUT
    return status


def _dispatch(words: list[str]) -> int:
    if words == ["--version"]:
        print(f"thalweg {__version__}")
        return 0
    if not words or words[0] in ("-h", "--help"):
        print(_overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else BAD_INPUT
    name, *rest = words
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    module = import_module(f"thalweg.cli.{name}")
    parser = Parser(prog=f"thalweg {name}", description=textwrap.fill(module.__doc__ or "", 79))
    module.declare(parser)
    parser.refuse_unknown_options(rest)
    args = parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest)
    args.command_line = ["thalweg", *words]
    return module.run(args)


def _overview() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: thalweg COMMAND ...\n\n"
        "Gradient descent that needs no tuning, runs at memory speed, and tells you what happened.\n\n"
        f"commands:\n{commands}\n\n"
        "`thalweg COMMAND --help` lists a command's options, and `thalweg --version` the version.\n"
        "Exit status: 0 done, 1 the run did not converge, 2 bad input or usage."
    )
