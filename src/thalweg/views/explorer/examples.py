"""The menu: ready-made functions, the lessons, and what the user named on the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.wording.scores import in_formula
from thalweg.errors import InputError, unknown
from thalweg.views.explorer.state import MOST_ROWS, Choice, State
from thalweg.views.lessons import LESSONS, lesson

POINTS = "twenty points"
OWN = "Yours"
LINE_RATE, S_CURVE_RATE = 0.05, 1.0  # on scaled columns; an S-curve's loss bends far less than a line's


class NumericTable(NamedTuple):
    """Columns of numbers, with NaN for a gap, and what a picture of them must admit."""

    columns: dict[str, np.ndarray]
    note: str = ""
    classes: Mapping[str, Sequence[str]] = {}
    """For a column that held two words, the one that became 0 and the one that became 1."""


@dataclass
class Menu:
    """The states that the page offers, and the only tables that a state can name."""

    entries: list[dict[str, Any]] = field(default_factory=list)
    tables: dict[str, NumericTable] = field(default_factory=dict)

    def add(self, group: str, title: str, state: State, lesson: str = "") -> None:
        self.entries.append({"group": group, "title": title, "lesson": lesson, "state": asdict(state)})

    def add_formula(self, formula: str, start: dict[str, float], table: str) -> None:
        self.add(OWN, formula, State(formula, start, _runs("gd momentum adam", "auto", 200), table))

    def add_table(
        self, name: str, columns: Mapping[str, np.ndarray], classes: Mapping[str, Sequence[str]] = {}
    ) -> None:
        """Keep the columns, on a sample of the rows if those are many. `classes` is as in `NumericTable`."""
        numbers = {column: np.asarray(values, dtype=float) for column, values in columns.items()}
        rows = max(map(len, numbers.values()), default=0)
        kept = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_ROWS])
        note = f"A sample of {MOST_ROWS:,} of the {rows:,} rows." if rows > MOST_ROWS else ""
        self.tables[name] = NumericTable(
            {column: values[kept] for column, values in numbers.items()}, note, classes
        )

    def add_line(self, table: str, target: str, inputs: Sequence[str]) -> None:
        """Offer a linear fit of `target` on `inputs`, or else on the column that correlates best with it.

        A target of 0 and 1 gets logistic regression, whose loss is log(1 + exp(∓z)) for the line's value z.
        The same S-curve is offered by least squares too, since only such a fit is drawn through the rows.
        """
        columns = self.tables[table].columns
        for name in (target, *inputs):
            if name not in columns:
                raise unknown("column of numbers", name, columns)
        inputs = inputs or [_most_correlated(columns, target)]
        stems = ["w"] if len(inputs) == 1 else [f"w{number}" for number in range(1, len(inputs) + 1)]
        *slopes, intercept = names = [_unused(stem, columns) for stem in (*stems, "b")]
        terms = [f"{slope}*{in_formula(name)}" for slope, name in zip(slopes, inputs, strict=True)]
        line, y = " + ".join([*terms, intercept]), in_formula(target)
        formulas, rate = {table: f"{y} ~ {line}"}, LINE_RATE
        if set(columns[target][np.isfinite(columns[target])]) == {0, 1}:
            rate = S_CURVE_RATE
            formulas = {
                f"{table}: logistic regression": f"softplus((1 - 2*{y})*({line}))",
                f"{table}: least squares": f"{y} ~ sigmoid({line})",
            }
        for title, formula in formulas.items():
            runs = _runs("gd momentum adam", rate, 400)
            self.add(OWN, title, State(formula, dict.fromkeys(names, -1.0), runs, table, scale=True))

    def add_examples(self) -> None:
        for title, state in EXAMPLES.items():
            self.add("Examples", title, state)
        x = np.linspace(0.5, 5, 20).round(2)
        noise = np.random.default_rng(0).normal(scale=0.8, size=len(x))
        self.add_table(POINTS, {"x": x, "y": (2 * x + 3 + noise).round(2)})

    def add_lessons(self) -> None:
        for name in LESSONS:
            for title, scene in lesson(name).scenes().items():
                table = f"{name}: {title}" if "data" in scene else ""
                if table:
                    self.add_table(table, scene["data"])
                runs = [Choice(label).updated(settings) for label, settings in scene["runs"].items()]
                ranges = [list(scene[side]) for side in ("xlim", "ylim") if side in scene]
                view = ranges if len(ranges) == min(2, len(scene["start"])) else None
                state = State(scene["formula"], scene["start"], runs, table, view=view)
                self.add("Lessons", f"{name}: {title}", state, lesson=name)


def _runs(methods: str, rate: float | str, steps: int, **others: Any) -> list[Choice]:
    return [Choice(method=method, learning_rate=rate, max_iter=steps, **others) for method in methods.split()]


def _most_correlated(columns: Mapping[str, np.ndarray], target: str) -> str:
    strengths = {}
    for name, values in columns.items():
        pair = np.array([values, columns[target]])
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        if name != target and "`" not in name and pair.size and np.ptp(pair, axis=1).all():
            strengths[name] = abs(np.corrcoef(pair)[0, 1])
    if not strengths:
        raise InputError(f"a line needs {target!r} and another column of numbers, both of which vary")
    return max(strengths, key=strengths.__getitem__)


def _unused(stem: str, taken: Mapping[str, Any]) -> str:
    return next(name for length in count() if (name := stem + "_" * length) not in taken)


EXAMPLES = {
    "A ravine": State(
        "x^2 + 20*y^2",
        {"x": -4, "y": 1},
        _runs("gd momentum adam", 0.045, 200, gamma=0.5),
        view=[[-4.6, 1.2], [-1.6, 1.6]],
    ),
    "A bowl": State(
        "x^2 + 2*y^2", {"x": -4, "y": 3}, _runs("gd momentum", 0.05, 400), view=[[-5, 5], [-4, 4]]
    ),
    "Rosenbrock's valley": State(
        "(1 - x)^2 + 100*(y - x^2)^2",
        {"x": -1.2, "y": 1.8},
        _runs("gd momentum nesterov", 0.0008, 5000),
        view=[[-2, 2], [-1, 3]],
    ),
    "A saddle": State(
        "x^2 + (y^2 - 1)^2",
        {"x": 1.2, "y": 0},
        _runs("gd momentum", 0.05, 200),
        view=[[-1.5, 1.5], [-1.6, 1.6]],
    ),
    "A plateau": State(
        "1 - exp(-x^2 - 2*y^2)",
        {"x": -2.6, "y": 1.2},
        _runs("gd momentum adam", 0.1, 300),
        view=[[-3, 2], [-2, 2]],
    ),
    "Several minima": State(
        "(x^2 + y - 11)^2 + (x + y^2 - 7)^2",
        {"x": -0.5, "y": -4.5},
        _runs("gd momentum nesterov", 0.005, 400),
        view=[[-5.5, 5.5], [-5.5, 5.5]],
    ),
    "A line through points": State(
        "y ~ w*x + b", {"w": -1, "b": -2}, _runs("gd momentum sgd", 0.02, 100), POINTS
    ),
}
