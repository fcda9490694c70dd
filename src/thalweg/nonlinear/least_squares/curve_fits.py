"""The result of fitting a curve to each group of rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from thalweg.core.run import Verdict
from thalweg.core.text import Summary, printable, titled
from thalweg.core.wording.curves import EXPLAINS_LITTLE, AtBounds, ExplainsLittle, GroupsFitted
from thalweg.errors import InputError
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.estimates import as_list
from thalweg.nonlinear.least_squares import group_statistics as statistics
from thalweg.nonlinear.results import CurveRun, active_bounds

MOST_SHOWN = 30  # groups in a summary
INVALID = "invalid"  # in place of a verdict, for a group that couldn't be fitted at all


class Outcomes:
    """What has been found for each group so far. A group that is not among the `failures` has converged."""

    def __init__(self, count: int, size: int) -> None:
        self.x, self.rss = np.full((count, size), np.nan), np.full(count, np.nan)
        self.covariance = np.full((count, size, size), np.nan)
        self.failures: dict[int, tuple[str, str]] = {}
        """The verdict and the message, by group."""
        self.explains_little: set[int] = set()
        """The groups that a given start led to a fit hardly better than a constant."""

    def record(self, group: int, run: CurveRun) -> None:
        """Take a group's result from a fit of its own."""
        self.x[group], self.rss[group], self.covariance[group] = run.x, run.rss, run.covariance
        self.failures.pop(group, None)
        if isinstance(run.ending, ExplainsLittle):
            self.explains_little.add(group)
        if not run.success:
            self.failures[group] = str(run.verdict), run.message

    def refuse(self, group: int, error: Exception) -> None:
        """Note that fitting a group raised an error."""
        self.x[group] = self.rss[group] = self.covariance[group] = np.nan
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        self.failures[group] = INVALID, f"{INVALID}: {cause}"


def _notes(box: Box, outcomes: Outcomes) -> dict[int, str]:
    """What the message of a converged group's own fit would warn of, in a few words."""
    is_lost = np.isinf(outcomes.covariance.diagonal(axis1=1, axis2=2))
    is_odd = is_lost | ((outcomes.x <= box.lower) != (outcomes.x >= box.upper)) if box.bounded else is_lost
    odd = set((np.flatnonzero(is_odd) // len(box.start)).tolist()) | outcomes.explains_little
    notes = {}
    for group in sorted(odd - outcomes.failures.keys()):
        parts = [EXPLAINS_LITTLE] * (group in outcomes.explains_little)
        if lost := [box.name(index) for index in np.flatnonzero(is_lost[group]).tolist()]:
            parts.append(f"the data can't determine {', '.join(lost)}")
        if sides := active_bounds(box, outcomes.x[group]):
            parts.append(str(AtBounds(sides)))
        notes[group] = "; ".join(parts)
    return notes


class CurveFits(Mapping[Any, CurveRun]):
    """One fit for each group. `fits[key]` is one group's `CurveRun`.

    A key is a group's label, or a tuple of labels where `by` names several columns.

    Attributes:
        table: A Polars frame with a row for each group: its labels, each parameter and its standard error,
            `rss` and `verdict`. If any group has one of the `notes`, they follow in the column `note`.
        by, names: The columns that label the groups, and the names of the parameters.
        shared: The parameters that have one value for all groups.
        rows: The rows that were fitted.
    """

    rows: statistics.GroupRows

    def __init__(
        self, keys: pl.DataFrame, box: Box, outcomes: Outcomes, run_of: Callable[[int], CurveRun]
    ) -> None:
        self._keys, self._outcomes, self._run_of = keys, outcomes, run_of
        self.by, self.names = keys.columns, list(box.names or ())
        self._notes = _notes(box, outcomes)
        self.shared: list[str] = []
        self.table = self._table()

    def _table(self) -> pl.DataFrame:
        outcomes, columns = self._outcomes, self._keys.get_columns()
        errors = np.sqrt(outcomes.covariance.diagonal(axis1=1, axis2=2))
        for index, name in enumerate(self.names):
            columns.append(pl.Series(name, outcomes.x[:, index], nan_to_null=True))
            columns.append(pl.Series(f"{name}_error", errors[:, index], nan_to_null=True))
        verdicts = pl.repeat(str(Verdict.CONVERGED), len(self), eager=True).alias("verdict")
        if failed := sorted(outcomes.failures):
            verdicts = verdicts.scatter(failed, [outcomes.failures[group][0] for group in failed])
        columns += [pl.Series("rss", outcomes.rss, nan_to_null=True), verdicts]
        if self._notes:
            name = "note_" if "note" in (*self.by, *self.names) else "note"
            columns.append(pl.Series(name, [self._notes.get(group) for group in range(len(self))], pl.String))
        return pl.DataFrame(columns)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        keys = self._keys.rows() if len(self.by) > 1 else self._keys.to_series().to_list()
        return {key: group for group, key in enumerate(keys)}

    def __getitem__(self, key: Any) -> CurveRun:
        """A group's whole result, which is made when it is asked for. An invalid group raises its error."""
        return self._run_of(self._positions[key])

    def __contains__(self, key: Any) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def success(self) -> bool:
        """Whether every group converged."""
        return not self._outcomes.failures

    @property
    def failures(self) -> dict[Any, str]:
        """The message of each group that didn't converge, by key."""
        keys = list(self) if self._outcomes.failures else []
        return {keys[group]: message for group, (_, message) in sorted(self._outcomes.failures.items())}

    @property
    def notes(self) -> dict[Any, str]:
        """By key, why a group that converged still needs a look."""
        keys = list(self) if self._notes else []
        return {keys[group]: note for group, note in self._notes.items()}

    @property
    def message(self) -> str:
        """How many groups had each verdict."""
        verdicts = Counter(verdict for verdict, _ in self._outcomes.failures.values())
        return str(GroupsFitted(len(self), dict(verdicts), tuple(self.shared), len(self._notes)))

    def parameter_table(self, derive: Sequence[str] = ()) -> pl.DataFrame:
        """`table`, with a value and an error for each formula of the parameters in `derive`."""
        x, covariance = self._outcomes.x, self._outcomes.covariance
        texts = [text for text in dict.fromkeys(as_list(derive)) if text not in self.names]
        derived = [statistics.derived_columns(text, self.names, x, covariance) for text in texts]
        last = self.table.columns[self.table.columns.index("rss") :]
        return self.table.with_columns(*chain(*derived)).select(pl.exclude(last), *last)

    def derive(self, formula: str) -> tuple[np.ndarray, np.ndarray]:
        """Each group's value and standard error of a `formula` of the parameters, such as "log(2)/k"."""
        values, errors = statistics.derived_columns(
            formula, self.names, self._outcomes.x, self._outcomes.covariance
        )
        return values.to_numpy(), errors.to_numpy()

    def residual_table(self) -> pl.DataFrame:
        """The fitted rows: their labels, their columns, `sigma` if any, `fitted` and `residual`."""
        return statistics.residual_table(self.rows, self.names, self._outcomes.x)

    def summary(self, *, derive: Sequence[str] = ()) -> str:
        """The verdicts, the shared parameters, the first groups' fits with `derive`, and the failures."""
        tables = statistics.summary_tables(self, as_list(derive), MOST_SHOWN)
        return Summary("\n\n".join([printable(self.message), *map(titled, tables, tables.values())]))

    def __repr__(self) -> str:
        return f"{self.message}\n{self.table}"
