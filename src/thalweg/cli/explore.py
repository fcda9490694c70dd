"""Explore gradient descent in your browser: on ready-made functions, on a formula, or on a table of yours."""

import os
import socket
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Container
from importlib.util import find_spec
from typing import TYPE_CHECKING

from thalweg.cli.minimize import read_start, read_table
from thalweg.cli.options import READING, declare_options
from thalweg.cli.output import note, say
from thalweg.errors import InputError, require

if TYPE_CHECKING:
    import numpy as np

    from thalweg.tables.numbers import Numbers
    from thalweg.views.explorer.examples import Menu

EXTRA = ("starlette", "uvicorn", "plotly")
LOOPBACK = "127.0.0.1"
EXAMPLES = """examples:
  thalweg explore
  thalweg explore "sin(3*x) + x^2 + 5*y^2" --start x=2,y=1
  thalweg explore houses.csv --target price --columns area
  thalweg explore --lesson momentum"""


def declare(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [FORMULA --start x=1,y=2 | FILE --target COLUMN | --lesson NAME] [options]"
    parser.epilog = EXAMPLES
    add = parser.add_argument
    add("problem", nargs="?", metavar="FORMULA|FILE", help="what to open with (default: a ravine)")
    add("--start", action="append", metavar="x=1,y=2", help="each parameter's starting value (default: 1)")
    add("--data", metavar="FILE", help="a table whose columns the formula uses")
    add("--target", metavar="COLUMN", help="the column of FILE to fit a line to")
    add("--columns", metavar="A,B", help="the line's inputs (default: the one that correlates best)")
    add("--lesson", metavar="NAME", help="open this lesson of `thalweg demo`")
    add("--port", type=int, default=0, metavar="N", help="listen on this port (default: any that is free)")
    add("--no-browser", action="store_true", help="only print the address")
    declare_options(parser, "reading (found from the file unless given)", READING)


def run(args: Namespace) -> int:
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise InputError(f'the explorer needs {", ".join(missing)}. Run: pip install "thalweg[explore]"')
    require(0 <= args.port < 1 << 16, "--port", "from 0 to 65535", args.port)
    menu = _menu(args)
    try:
        listener = socket.create_server((LOOPBACK, args.port))
    except OSError as error:
        raise InputError(f"can't listen on port {args.port}: {error.strerror}. Leave out --port") from None
    with listener:
        # Connections inherit this. Without it, an answer's body can wait 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        address += f"#lesson={args.lesson}" if args.lesson else ""
        say(address)
        sys.stdout.flush()
        note("the explorer runs until you press Ctrl-C")
        if not args.no_browser:
            import webbrowser

            # A browser in the terminal would block, and the page could then never be served.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        from thalweg.views.explorer.server import serve

        serve(menu, listener)
    return 0


def _menu(args: Namespace) -> "Menu":
    """The user's problem first, if there is one. Its mistakes are reported here, before a page opens."""
    from thalweg.formula.parser import parse
    from thalweg.views.explorer.examples import Menu
    from thalweg.views.explorer.problem import Problem
    from thalweg.views.explorer.state import Choice, read_state
    from thalweg.views.lessons import lesson

    _check(args)
    menu, table, inputs = Menu(), "", args.columns.split(",") if args.columns else []
    if args.lesson:
        lesson(args.lesson)
    if path := args.problem if args.target else args.data:
        table = os.path.basename(path)
        needed = [args.target, *inputs] if args.target else parse(args.problem).places
        menu.add_table(table, *_usable(read_table(args, [path]), needed))
    if args.target:
        menu.add_line(table, args.target, inputs)
    elif args.problem:
        menu.add_formula(args.problem, read_start(args.start), table)
    if args.problem:
        state = read_state(menu.entries[0]["state"])
        problem = Problem.of(state, menu.tables)
        if unused := [name for name in state.start if name not in problem.start]:
            raise InputError(f"--start names {unused[0]!r}, which is no parameter of the formula")
        problem.run(Choice(method="auto"), max_iter=1)
    menu.add_examples()
    menu.add_lessons()
    return menu


def _usable(table: "Numbers", needed: Container[str]) -> "tuple[dict[str, np.ndarray], dict[str, list[str]]]":
    """The columns of numbers and, as 0 and 1, those of two words; and the latter's words in that order."""
    columns, classes = {}, {}
    for name in table:
        try:
            columns[name] = table[name]
        except InputError:
            words = table.words(name)
            if len(words) == 2:
                columns[name] = (table.labels(name) == words[1]).cast(float).to_numpy()
                classes[name] = words
            elif name in needed and words:
                raise InputError(
                    f"the explorer needs numbers or two classes, but the column {name!r} holds text with "
                    f"{len(words):,} different values. `thalweg fit` takes any number of classes"
                ) from None
            elif name in needed:
                raise
    return columns, classes


def _check(args: Namespace) -> None:
    """Refuse an option that would have no effect."""
    for name, is_usable, needs in (
        ("target", args.problem, "a FILE"),
        ("columns", args.target, "--target"),
        ("start", args.problem and not args.target, "a FORMULA"),
        ("data", args.problem and not args.target, "a FORMULA"),
        ("lesson", not args.problem, "no FORMULA or FILE"),
    ):
        if getattr(args, name) and not is_usable:
            raise InputError(f"--{name} goes with {needs}. See `thalweg explore --help`")
    if args.problem and not (args.target or args.start) and os.path.isfile(args.problem):
        raise InputError(f"name the column of {args.problem} to fit, with --target")
