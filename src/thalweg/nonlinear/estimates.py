"""Parameters with a covariance: their errors, intervals and summary. Curves and likelihoods share this."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thalweg.core.run import Run
from thalweg.core.text import Summary, printable, titled, to_its_error
from thalweg.errors import InputError, require, unknown
from thalweg.formula.parser import CONSTANTS, Formula, parse
from thalweg.nonlinear.inputs import position_of
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.propagation import CovarianceRoot, critical_value, linearize, root_of

if TYPE_CHECKING:
    import polars as pl

Table = list[list[str]]
Intervals = dict[str, tuple[float, float]]
MIN_SHOWN_CORRELATION = 0.1  # a weaker one changes no error by as much as a hundredth
MAX_SHOWN_CORRELATIONS = 15  # all the pairs of six parameters


class Estimate(NamedTuple):
    """A parameter, or a function of the parameters, with its standard error and its interval."""

    name: str
    value: float
    error: float
    lower: float
    upper: float

    def cells(self) -> list[str]:
        """As text, with all its numbers down to the same place."""
        name, value, error, lower, upper = self
        width = error if 0 < error < math.inf else upper - lower
        interval = f"{to_its_error(lower, width)} to {to_its_error(upper, width)}"
        has_interval = lower < upper and (math.isfinite(lower) or math.isfinite(upper))
        shown_error = to_its_error(error, error) if error > 0 else ""
        return [name, to_its_error(value, error), shown_error, interval if has_interval else ""]


class Estimates(Run):
    """A run whose `x` has a `covariance`."""

    covariance: np.ndarray
    undetermined: Sequence[str]
    shared: Sequence[str] = ()

    @property
    def standard_errors(self) -> dict[str, float]:
        """The square roots of the covariance's diagonal, by parameter."""
        return dict(zip(self.entries, np.sqrt(self.covariance.diagonal()).tolist(), strict=True))

    @property
    def correlation(self) -> np.ndarray:
        """The matrix of correlations. It has NaN for a parameter that is fixed or undetermined."""
        errors = np.sqrt(self.covariance.diagonal())
        with np.errstate(all="ignore"):
            return (self.covariance / errors / errors[:, None]).clip(-1, 1)

    def critical_value(self, level: float = 0.95) -> float:
        """How many standard errors an interval at this `level` reaches to each side."""
        return critical_value(level, self._error_degrees_of_freedom())

    def intervals(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """Each parameter's Wald interval at this `level`: its value ± `critical_value` standard errors."""
        reach = self.critical_value(level) * np.sqrt(self.covariance.diagonal())
        ends = zip((self.x - reach).tolist(), (self.x + reach).tolist(), strict=True)
        return dict(zip(self.entries, ends, strict=True))

    def derive(self, formula: str) -> tuple[float, float]:
        """The value and the standard error of a `formula` of the parameters, such as "log(2)/k"."""
        names = list(self.entries)
        parsed, constants = parse_derived(formula, names)
        value, gradient = linearize(parsed, parsed.root, names, self.x, constants, rows=1)
        return float(value[0]), float(self._covariance_root().errors(gradient)[0])

    def profile(self, name: str | int, level: float = 0.95) -> tuple[float, float]:
        """The profile-likelihood interval, at this `level`, of the parameter with this `name` or position.

        The others are fitted again at each of its values, so the interval follows the model's curvature and
        needn't be symmetric. An end that the data don't set is the parameter's bound, or infinite.
        """
        from thalweg.nonlinear.profile_likelihood import Profile  # it refits, and so imports this module

        index = position_of(name, len(self.x), list(self.entries))
        critical, unit, oracle = self.critical_value(level), self._deviance_unit(), self._oracle()
        if self.shared:
            raise InputError("a profile needs a fit of its own, and this one shares parameters with others")
        if not unit > 0 or math.isnan(critical):  # a perfect fit, or one with no rows to spare
            return self.intervals(level)[oracle.box.name(index)]
        profile = Profile(self, oracle, index, unit, self.covariance[index])
        ends = profile.end(-1, critical), profile.end(1, critical)
        profile.warn_if_lower()
        return ends

    def parameter_table(
        self, level: float = 0.95, derive: Sequence[str] = (), profiles: Intervals | None = None
    ) -> "pl.DataFrame":
        """A row for each parameter: `parameter`, `estimate`, `std_error`, `ci_lower` and `ci_upper`.

        `level` is that of the intervals. Each formula in `derive` gets a row too. `profiles`, by parameter,
        replace the Wald intervals.
        """
        import polars as pl

        rows = [*self._parameter_estimates(level, profiles), *self._derived_estimates(level, derive)]
        return pl.DataFrame(
            rows, ["parameter", "estimate", "std_error", "ci_lower", "ci_upper"], orient="row"
        )

    def summary(self, level: float = 0.95, *, derive: Sequence[str] = (), profile: bool = False) -> str:
        """The verdict, the parameters with errors and intervals, their correlations, and how good the fit is.

        `level` is that of the intervals, which are profiles if `profile` is set. `derive` has formulas of the
        parameters to show as well.
        """
        intervals = {name: self.profile(name, level) for name in self.entries} if profile else None
        tables = self.summary_tables(level, derive, intervals)
        return Summary("\n\n".join([printable(self.message), *map(titled, tables, tables.values())]))

    def summary_tables(
        self, level: float = 0.95, derive: Sequence[str] = (), profiles: Intervals | None = None
    ) -> dict[str, Table]:
        """The summary's tables by title, as rows under a header.

        `level`, `derive` and `profiles` are as in `parameter_table`.
        """
        percent, remarks = f"{100 * level:.6g}%", self._remarks()
        rows = [["name", "value", "standard error", f"{percent} {'profile' if profiles else 'interval'}"]]
        rows += [each.cells() for each in self._parameter_estimates(level, profiles)]
        if remarks:
            rows = [[*rows[0], "remark"], *([*row, remarks.get(row[0], "")] for row in rows[1:])]
        tables = {"Parameters": rows}
        if derive:
            tables["Derived"] = [["formula", "value", "standard error", f"{percent} interval"]]
            tables["Derived"] += [each.cells() for each in self._derived_estimates(level, derive)]
        tables["Fit"] = [["measure", "value"], *self._measures()]
        if correlations := self._strongest_correlations():
            tables["Strongest correlations"] = [["parameters", "correlation"], *correlations]
        return tables

    def parameter_lines(self) -> list[str]:
        """A line for each parameter, such as `k = 0.5031 ± 0.0124`."""
        lines, remarks = [], self._remarks()
        for (name, value), error in zip(self.entries.items(), self.standard_errors.values(), strict=True):
            plus_minus = f" ± {to_its_error(error, error)}" if 0 < error < math.inf else ""
            remark = f" ({remarks[name]})" if name in remarks else ""
            lines.append(f"{name} = {to_its_error(value, error)}{plus_minus}{remark}")
        return lines

    def _parameter_estimates(self, level: float, profiles: Intervals | None) -> list[Estimate]:
        errors, intervals = self.standard_errors, profiles or self.intervals(level)
        return [Estimate(name, value, errors[name], *intervals[name]) for name, value in self.entries.items()]

    def _derived_estimates(self, level: float, formulas: Sequence[str]) -> list[Estimate]:
        critical, formulas = self.critical_value(level), as_list(formulas)
        return [
            Estimate(formula, value, error, value - critical * error, value + critical * error)
            for formula, (value, error) in zip(formulas, map(self.derive, formulas), strict=True)
        ]

    def _strongest_correlations(self) -> Table:
        names, matrix = list(self.entries), self.correlation
        pairs = [at for at in combinations(range(len(names)), 2) if abs(matrix[at]) >= MIN_SHOWN_CORRELATION]
        pairs.sort(key=lambda at: -abs(matrix[at]))
        return [[f"{names[i]}, {names[j]}", f"{matrix[i, j]:.4f}"] for i, j in pairs[:MAX_SHOWN_CORRELATIONS]]

    def _remarks(self) -> dict[str, str]:
        """Why a parameter has no error, or one that can't be taken at its word."""
        remarks = dict.fromkeys(self.undetermined, "undetermined")
        if isinstance(self.landscape, Oracle):
            box = self.landscape.box
            for name, value, lower, upper in zip(self.entries, self.x, box.lower, box.upper, strict=True):
                if value in (lower, upper):
                    side = "lower" if value == lower else "upper"
                    remarks[name] = "fixed" if lower == upper else f"at its {side} bound"
        return remarks | dict.fromkeys(self.shared, "shared")

    def _oracle(self) -> Oracle:
        if not isinstance(self.landscape, Oracle):
            raise InputError("this run was pickled, which leaves its model behind. Use its parameters")
        return self.landscape

    def _covariance_root(self) -> CovarianceRoot:
        return root_of(self.covariance)

    def _error_degrees_of_freedom(self) -> float:
        """Those of the estimate of the noise: infinite where the noise is known."""
        return math.inf

    def _deviance_unit(self) -> float:
        """By how much `fun` rises at one standard error from the minimum."""
        raise NotImplementedError

    def _measures(self) -> Table:
        """How good the fit is: rows of a name and a number."""
        raise NotImplementedError


def as_list(formulas: Sequence[str]) -> list[str]:
    """One formula may stand for a list of one."""
    return [formulas] if isinstance(formulas, str) else list(formulas)


def parse_derived(text: str, names: Sequence[str]) -> tuple[Formula, dict[str, float]]:
    """A formula of the parameters with these `names`, and the constants that it may use."""
    require(isinstance(text, str), "what is derived", "a formula such as 'log(2)/k'", text)
    formula = parse(text)
    if formula.response is not None:
        raise InputError("what is derived is a formula of the parameters, such as log(2)/k, with no ~")
    # In a fit, `tau` is far more likely a misremembered parameter than 2π.
    constants = {name: value for name, value in CONSTANTS.items() if name not in [*names, "tau"]}
    for name in formula.places:
        if name not in names and name not in constants:
            raise unknown("parameter", name, names)
    return formula, constants
