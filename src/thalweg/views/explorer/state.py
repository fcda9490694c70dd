"""What the page asks for. Anybody can write an address, so every part of it is checked and bounded."""

from base64 import b64encode
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thalweg.errors import is_count, is_number, require, unknown
from thalweg.firstorder.rules import RULES, Momentum
from thalweg.firstorder.schedules import SCHEDULES

METHODS = ("gd", "momentum", "nesterov", "adam", "adagrad", "auto", "rmsprop", "sgd")  # in colours' order
WITH_GAMMA = ("momentum", "nesterov")
MOST_RUNS = len(METHODS)  # one for each colour
MOST_PARAMETERS = 8  # each has a column in the table of a step
MOST_STEPS = 200_000  # the default budget of a rule on a formula
MOST_ROWS = 1000  # of a table: the map's grid visits each one thousands of times
LONGEST_FORMULA, LONGEST_LABEL = 500, 80  # characters
LARGEST = 1e100  # of a start, a rate or a map's edge, so that sums and squares of them stay finite


@dataclass(frozen=True)
class Choice:
    """One run's label and settings, under their names in `minimize`. No `max_iter` runs to the end."""

    label: str = ""
    method: str = "gd"
    learning_rate: float | str = "auto"
    gamma: float = Momentum.gamma
    schedule: str = "auto"
    batch_size: int | str = "auto"
    max_iter: int | None = None
    tol: int | None = None
    """0 for a run that is cut short at `max_iter` on purpose, as some lessons' are."""

    def __post_init__(self) -> None:
        for name, words in (("method", METHODS), ("schedule", ("auto", *SCHEDULES))):
            if getattr(self, name) not in words:
                raise unknown(name, getattr(self, name), words)
        rate: Any = self.learning_rate
        batch, steps = self.batch_size, self.max_iter
        for name, holds, expected in (
            ("label", _is_text(self.label, LONGEST_LABEL), f"text of at most {LONGEST_LABEL} characters"),
            ("learning_rate", rate == "auto" or (_is_modest(rate) and rate > 0), "'auto' or above 0"),
            ("gamma", _is_modest(self.gamma) and 0 <= self.gamma < 1, "at least 0 and below 1"),
            ("batch_size", batch in ("auto", "all") or is_count(batch), "'auto', 'all' or a count from 1"),
            ("max_iter", steps is None or (is_count(steps) and steps <= MOST_STEPS), f"1 to {MOST_STEPS:,}"),
            ("tol", self.tol in (None, 0), "0 or null"),
        ):
            require(holds, name, expected, getattr(self, name))

    @property
    def rule_name(self) -> str:
        """The method with its option, as `minimize` takes it."""
        return f"{self.method}:gamma={self.gamma}" if self.method in WITH_GAMMA else self.method

    def takes_batches(self, rows: int) -> bool:
        return bool(rows) and self.method in RULES and self.method != "gd"

    def updated(self, settings: dict[str, Any]) -> "Choice":
        """With those of `minimize`'s settings that the page has a control for, such as a remedy's."""
        own = {field.name: settings[field.name] for field in fields(self) if field.name in settings}
        if "method" in own:
            own["method"], _, gamma = own["method"].partition(":gamma=")  # the inverse of `rule_name`
            own |= {"gamma": float(gamma)} if gamma else {}
        if own.get("max_iter"):
            own["max_iter"] = min(own["max_iter"], MOST_STEPS)
        return replace(self, **own)


@dataclass(frozen=True)
class State:
    """A problem, the runs on it, and the part of the map to show."""

    formula: str
    start: dict[str, float]
    runs: list[Choice]
    table: str = ""
    """The name of one of the server's tables, and never a path."""
    scale: bool = False
    view: list[list[float]] | None = None
    """The lowest and highest value along each side of the map, or None to choose them from the paths."""


def read_state(given: Any) -> State:
    """The state in a request's JSON. What only the page uses, such as the chosen step, is ignored."""
    require(isinstance(given, dict), "the state", "an object", type(given).__name__)
    formula, start, runs = given.get("formula"), given.get("start", {}), given.get("runs", [])
    table, scale, view = given.get("table", ""), given.get("scale", False), given.get("view")
    require(isinstance(formula, str), "the formula", "text", formula)
    length = len(formula)
    require(length <= LONGEST_FORMULA, "the formula's length", f"at most {LONGEST_FORMULA}", length)
    valid = isinstance(start, dict) and all(map(_is_modest, start.values()))
    require(valid, "the start", f"a number below {LARGEST:g} for each name", start)
    require(isinstance(runs, list) and all(isinstance(run, dict) for run in runs), "runs", "a list", runs)
    require(len(runs) <= MOST_RUNS, "the number of runs", f"at most {MOST_RUNS}", len(runs))
    require(isinstance(table, str), "the table", "a name", table)
    require(isinstance(scale, bool), "scale", "true or false", scale)
    valid = view is None or (isinstance(view, list) and len(view) in (1, 2) and all(map(_is_range, view)))
    require(valid, "the view", "one or two ranges, each with its lower end first", view)
    names = [field.name for field in fields(Choice)]
    choices = [Choice(**{name: run[name] for name in names if name in run}) for run in runs]
    return State(formula, start, choices, table, scale, view)


def _is_text(value: Any, longest: int) -> bool:
    return isinstance(value, str) and len(value) <= longest


def _is_modest(value: Any) -> bool:
    return isinstance(value, int | float) and abs(value) < LARGEST and is_number(value)


def _is_range(ends: Any) -> bool:
    return isinstance(ends, list) and len(ends) == 2 and all(map(_is_modest, ends)) and ends[0] < ends[1]


def packed(numbers: ArrayLike) -> str:
    """Numbers for the page, as doubles in Base64. That is far quicker than JSON, and has NaN."""
    return b64encode(np.ascontiguousarray(numbers, dtype="<f8").tobytes()).decode()
