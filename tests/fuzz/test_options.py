"""Any value of any option, and any state of the explorer's page, gets a result or a clear error."""

import json
from argparse import ArgumentParser
from importlib import import_module

import numpy as np
import pytest
from commands import fitted, in_empty_folder, run, write  # noqa: F401
from fuzzing import change_in, changed, fuzz, garbled

from thalweg.blocks.sizes import parse_size
from thalweg.cli.minimize import read_start
from thalweg.views.explorer.answer import Explorer
from thalweg.views.explorer.examples import Menu, NumericTable

AT = np.arange(24)
TABLE = {
    "x": AT / 4,
    "g": ["a", "b", "c"] * 8,
    "n": 1 + AT % 2,
    "y": (3 * np.exp(-AT / 9) + AT % 5 / 50).round(3),
}
COMMANDS = {
    "fit": "table.csv --target y",
    "fit --method sgd": "table.csv --target g --max-iter 2",
    "predict": "model.json table.csv",
    "score": "model.json table.csv",
    "curve": "y~a*exp(-k*x) table.csv --start a=3,k=1",
    "curve --by g": "y~a*exp(-k*x) table.csv --start a=3,k=1",
    "minimize": "(a-1)^2+k^2 --start a=3,k=1",
    "compare": "(a-1)^2+k^2 --start a=3,k=1 --max-iter 5",
}
LEFT_OUT = {"-h", "--cluster", "--report", "--model", "--output", "--table", "--coefficients"}
"""They name an address, or a file to write."""
ODD = [
    "",
    " ",
    "0",
    "-1",
    "1",
    "2",
    "0.5",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "9" * 30,
    "9" * 400,
    "²",
    "\udc80",
]
ODD += [",", "=", "x", "y", "g", "auto", "hex", "idna", "\x1b[2J"]
USUAL = [
    "a=1,k=2",
    "a=0:4,k=:pi",
    "x,n",
    "1.5MB",
    "a=5,b=1",
    "momentum:gamma=0.5",
    "scaled:2",
    "x=-200",
    "a/k",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_any_value_of_any_option(command):
    fitted(write(TABLE), "--target", "y", "--model", "model.json")
    import_module(f"thalweg.cli.{command.split()[0]}").declare(parser := ArgumentParser())
    options = [each for each in parser._actions if each.option_strings]
    options = [each for each in options if each.option_strings[0] not in LEFT_OUT and each.nargs is None]

    def make(random):
        value = garbled(random, random.choice(USUAL), [*",=:`-.e9 ()", "inf"])
        return f"{random.choice(options).option_strings[0]}={random.choice([*ODD, *[value] * 9])}"

    def check(option):
        ran = run(*command.split(), *COMMANDS[command].split(), option)
        assert ran.status < 2 or (ran.err.startswith("thalweg: ") and "\x1b" not in ran.err)

    fuzz(25, make, check)


def test_starts_and_sizes_come_back():
    def make(random):
        names = ["".join(random.choices("ab ,=:é", k=4)).strip() + str(at) for at in range(3)]
        return {name: random.uniform(-1, 1) * 10.0 ** random.randint(-300, 300) for name in names}

    def check(start):
        assert read_start([", ".join(f"`{name}` = {value!r}" for name, value in start.items())]) == start

    assert fuzz(100, make, check) >= 100
    for power, unit in enumerate("KMGT", 1):
        for spelling in (f"96.5{unit}", f"96.5 {unit}iB", f" 96.50{unit.lower()}b"):
            assert parse_size(spelling) == 96.5 * 1024**power


def test_any_state_of_the_explorer():
    explorer = Explorer(Menu(tables={"decay": NumericTable({"x": TABLE["x"], "y": TABLE["y"]})}))
    each = {
        "label": "a",
        "learning_rate": 0.01,
        "gamma": 0.5,
        "schedule": "cosine",
        "batch_size": 4,
        "tol": 0,
    }
    runs = [each | {"method": method, "max_iter": 9} for method in ("momentum", "adam")]
    state = {
        "start": {"a": 1, "k": 0.5},
        "table": "decay",
        "scale": True,
        "view": [[0, 4], [0, 1]],
        "runs": runs,
    }
    formulas = ["y ~ a*exp(-k*x)", "a^2 + sin(k)/a", "abs(a)"]

    def make(random):
        asked = state | {"formula": random.choice(formulas), "view": random.choice([None, state["view"]])}
        if random.random() < 0.3:
            return asked | {"formula": garbled(random, asked["formula"], [*"+-*/^~0xyab", "1e300", "log"])}
        path, value = change_in(random, asked)
        return changed(asked, path, random.choice([value, value, 1e99, -1e99, 1e-320, 1e-16]))

    assert fuzz(60, make, lambda asked: json.dumps(explorer.answer(asked), allow_nan=False))
