"""A linear model's objective as plots see it."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, densify
from thalweg.core.run import Observations
from thalweg.glm.objective import LinearObjective
from thalweg.glm.scaling import Scaling, for_rules
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import NOTHING

_ALL_BUT_ROWS = attrgetter(*(field.name for field in fields(LinearObjective)[1:]))


class LinearLandscape:
    """It keeps a copy of a few rows, so that a Run neither pins the user's data nor changes with it."""

    def __init__(self, objective: LinearObjective, rows: Block, names: Sequence[str] | None) -> None:
        self._all_but_rows, self._rows, self._names = _ALL_BUT_ROWS(objective), rows, names
        shown, count = len(rows.target), objective.blocks.rows
        self.note = f"drawn from {shown:,} of {count:,} rows" if shown < count else ""
        self.target_name = "y"
        self.has_probabilities = objective.family.link == "logit"
        self.classes: Sequence[Any] | None = (
            range(max(objective.outputs, 2)) if objective.family.classifies else None
        )

    @property
    def sample(self) -> Block:
        """The rows that it keeps."""
        return self._rows

    @cached_property
    def _objective(self) -> LinearObjective:
        return LinearObjective(InMemory(self._rows), *self._all_but_rows).on(self._rows)

    @cached_property
    def _in_users_units(self) -> LinearObjective:
        width = self._objective.blocks.width
        return replace(
            self._objective, scaling=Scaling(np.zeros(width), np.ones(width + 1), NOTHING, NOTHING)
        )

    def losses(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self._in_users_units.losses(self._objective.from_run_vector(points))

    @property
    def spreads(self) -> np.ndarray:
        """The standard deviation of each parameter's column, and 1 for an intercept."""
        spreads = np.append(np.sqrt(self._objective.statistics.variance), 1)
        return self._objective.to_run_vector(np.repeat(spreads[:, None], self._objective.outputs, axis=1))

    def scaled(self, points: np.ndarray) -> np.ndarray:
        """Parameters as they would be for scaled columns, where no column's unit or origin counts."""
        return self._changed(points, Scaling.theta)

    def unscaled(self, points: np.ndarray) -> np.ndarray:
        return self._changed(points, Scaling.coefficients)

    def _changed(self, points: np.ndarray, change: Callable[[Scaling, np.ndarray], np.ndarray]) -> np.ndarray:
        objective = self._objective
        scaling, columns = (
            for_rules(objective.statistics, objective.intercept, True),
            objective.from_run_vector(points),
        )
        return objective.to_run_vector(
            change(scaling, columns.reshape(len(columns), -1)).reshape(columns.shape)
        )

    def observations(self, x: np.ndarray) -> Observations:
        rows = self._rows.counted()
        width = self._objective.blocks.width
        drawable = width <= 2 and rows.offset is None  # with offsets, the fit is no curve of the inputs
        inputs = densify(rows.rows) if drawable else np.empty((len(rows.target), 0))
        names = self._names or [f"x{column}" for column in range(inputs.shape[1])]
        fitted = self._predictions(x, rows.rows, rows.offset)
        fitted = fitted.argmax(axis=1) if self._objective.family.classifies else fitted
        weight = rows.weight if rows.frequency is None else rows.frequency  # without the classes' weights
        return Observations(
            inputs, names[: inputs.shape[1]], rows.target, self.target_name, fitted, self.classes, weight
        )

    def predict(self, x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self._predictions(x, inputs, None)

    def _predictions(self, x: np.ndarray, rows: Any, offset: np.ndarray | None) -> np.ndarray:
        z = linear_map(rows, self._objective.from_run_vector(x), NOTHING) + (
            0 if offset is None else offset[:, None]
        )
        if self._objective.family.classifies:
            return z if z.shape[1] > 1 else np.hstack([np.zeros_like(z), z])
        return np.exp(z[:, 0]) if self._objective.family.link == "log" else z[:, 0]
