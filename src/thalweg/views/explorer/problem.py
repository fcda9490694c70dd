"""A state's formula bound to its table, and the runs on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.core.run import Run
from thalweg.errors import InputError, unknown
from thalweg.firstorder.rules import RULES
from thalweg.formula.parser import CONSTANTS, parse
from thalweg.minimizer import minimize
from thalweg.nonlinear.rule_steps import KERNEL_IS_LOADED
from thalweg.views.explorer.examples import NumericTable
from thalweg.views.explorer.state import MOST_PARAMETERS, MOST_STEPS, Choice, State

MOST_WORK = 2e8  # of all the runs together, in passes times rows times the formula's nodes: under a second
MOST_SECONDS = 2.0  # of one run, for the formulas whose verdict costs more than their steps
MOST_AUTO_STEPS = 300  # the automatic method runs in Python, and needs far fewer than this
NEW_START = 1.0  # for a name that was just typed; at 0, logarithms and quotients would be undefined

_loaded_rules: set[str] = set()


def load_kernels() -> None:
    """Load or compile each rule's kernel. Until that is done for a rule, its short runs are in Python."""
    KERNEL_IS_LOADED.set(True)
    for method in RULES:
        minimize("x^2", {"x": 1}, method=method, learning_rate=0.1, max_iter=1, tol=0)
        _loaded_rules.add(method)


@dataclass
class Problem:
    """The arguments of `minimize` that say what is to be minimised."""

    formula: str
    start: dict[str, float]
    columns: dict[str, np.ndarray]
    """Those that the formula uses, on the rows where none has a gap."""
    scaled: list[str]
    """The columns to standardise."""
    work: int
    """Of one evaluation of the loss: the rows times the formula's nodes."""
    most_steps: int
    notes: list[str]

    @classmethod
    def of(cls, state: State, tables: Mapping[str, NumericTable]) -> "Problem":
        if state.table and state.table not in tables:
            raise unknown("table", state.table, tables)
        formula, table = parse(state.formula), tables.get(state.table, NumericTable({}))
        columns = {name: table.columns[name] for name in formula.places if name in table.columns}
        names = [name for name in formula.places if name not in columns]
        start = {name: state.start[name] for name in state.start if name in names}
        start |= {name: NEW_START for name in names if name not in start and name not in CONSTANTS}
        if not start:
            cause = "its names are all columns of the table" if columns else "try x^2 + y^2"
            raise InputError(f"the formula has nothing to vary: {cause}")
        if len(start) > MOST_PARAMETERS:
            raise InputError(f"the formula has {len(start)} parameters, and the limit is {MOST_PARAMETERS}")

        complete = np.atleast_1d(np.isfinite(list(columns.values())).all(axis=0))
        if not complete.any():
            raise InputError(f"every row has a gap in one of the columns {', '.join(columns)}")
        columns = {name: values[complete] for name, values in columns.items()}
        notes = [table.note] if columns else []
        for name, (zero, one) in table.classes.items():
            if name in columns:
                notes.append(f"In {name}, {one!r} is 1 and {zero!r} is 0.")
        if not complete.all():
            notes.append(f"Left out for gaps: {(~complete).sum():,} of {len(complete):,} rows.")
        # A column of 0 and 1 may be a class, which a loss needs as it is.
        scaled = [
            name
            for name, values in columns.items()
            if state.scale and np.ptp(values) and not np.isin(values, (0, 1)).all()
        ]
        if scaled:
            notes.append(f"Scaled to mean 0 and standard deviation 1: {', '.join(scaled)}.")
        work = len(formula.nodes) * int(complete.sum())
        most_steps = min(MOST_STEPS, int(MOST_WORK / (work * max(1, len(state.runs)))))
        return cls(state.formula, start, columns, scaled, work, most_steps, notes)

    @property
    def rows(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    @property
    def data(self) -> dict[str, np.ndarray]:
        scaled = {name: self.columns[name] for name in self.scaled}
        return self.columns | {
            name: (values - values.mean()) / values.std() for name, values in scaled.items()
        }

    def settings(self, choice: Choice) -> dict[str, Any]:
        """The keywords of `minimize` for a run, less those that would contradict its method."""
        if choice.method == "auto":
            return {"method": "auto", "max_iter": min(MOST_AUTO_STEPS, self.most_steps)}
        settings: dict[str, Any] = {"method": choice.rule_name, "learning_rate": choice.learning_rate}
        if choice.schedule != "auto":
            settings["schedule"] = choice.schedule
        if choice.takes_batches(self.rows) and choice.batch_size != "auto":
            settings["batch_size"] = choice.batch_size
        if choice.tol == 0 and choice.max_iter:
            settings["tol"] = 0
        return settings | {"max_iter": min(choice.max_iter or MOST_STEPS, self.most_steps), "trace": True}

    def run(self, choice: Choice, **others: Any) -> Run:
        settings = self.settings(choice) | others
        is_loaded = choice.method in _loaded_rules
        if is_loaded:  # until then, the time may go on compiling
            settings["max_time"] = MOST_SECONDS
        token = KERNEL_IS_LOADED.set(is_loaded)
        try:
            return minimize(self.formula, self.start, data=self.data or None, **settings)
        finally:
            KERNEL_IS_LOADED.reset(token)

    def rate_limit(self, choice: Choice) -> float | None:
        """The largest stable rate at the start. A run at the automatic rate measures it before it steps."""
        if choice.method == "auto" or RULES[choice.method].adaptive:
            return None
        limit = self.run(choice, learning_rate="auto", max_iter=1, callback=lambda _: True).rate_limit
        return limit if limit and np.isfinite(limit) else None
