"""What a run on a function adds to a Run: the minima of several starts, and a curve's uncertainty."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.run import Run, Verdict
from thalweg.core.wording.curves import AtBounds
from thalweg.errors import InputError
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.python_curve import PythonCurve
from thalweg.nonlinear.least_squares.statistics import CurveStatistics
from thalweg.nonlinear.oracle import Oracle

MAX_SHOWN_PARAMETERS = 12  # so that a printed run fits a screen
Table = list[list[str]]


class Minimum(NamedTuple):
    """A local minimum: its place `x`, its value `fun`, and how many `starts` converged to it."""

    x: np.ndarray
    fun: float
    starts: int


@dataclass(repr=False, eq=False)
class FunctionRun(Run):
    """The result of `minimize`: a `Run` that can also be read as SciPy's `OptimizeResult` is.

    Attributes:
        njev: The number of gradients that were computed.
        minima: The distinct minima that were confirmed, from the lowest.
        active_bounds: The variables that ended on a bound, each with "lower" or "upper". Fixed ones don't
            count.
    """

    njev: int = 0
    minima: Sequence[Minimum] = ()
    active_bounds: Mapping[str, str] = field(default_factory=dict)

    @property
    def jac(self) -> np.ndarray:
        """The gradient at `x`. It is computed when it is asked for."""
        if not isinstance(self.landscape, Oracle):
            raise AttributeError("this run was pickled, which leaves its function behind, so it has no jac")
        with np.errstate(all="ignore"):
            return self.landscape.gradient(self.x.copy())

    @property
    def status(self) -> int:
        """As in SciPy: 0 if it converged, 1 if the budget ended first, and else 2."""
        return 0 if self.success else 1 if self.verdict == Verdict.TOO_SLOW else 2

    def __getitem__(self, name: str) -> Any:
        """SciPy's results are also read as `result["x"]`."""
        if name not in self:
            raise KeyError(name)
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in self.keys() or hasattr(self, name)

    def keys(self) -> list[str]:
        """The names that SciPy's results have too, so that `dict(run)` works."""
        gradient = ["jac"] if isinstance(self.landscape, Oracle) else []
        return ["message", "success", "status", "fun", "x", "nit", *gradient, "nfev", "njev"]

    def items(self) -> list[tuple[str, Any]]:
        """Each of `keys()` with its value."""
        return list(dict(self).items())

    def get(self, name: str, default: Any = None) -> Any:
        """The attribute with this `name`, or `default` if there is none."""
        return getattr(self, name, default)

    def tables(self) -> dict[str, Table]:
        """The result as text, in rows under a header, by title."""
        tables = {"Parameters": self._parameter_rows()}
        if len(self.minima) > 1:
            names = list(self.entries)[:MAX_SHOWN_PARAMETERS]
            tables["Minima"] = [["value", "starts", *names]] + [
                [f"{fun:.7g}", str(starts), *map(_digits, x[:MAX_SHOWN_PARAMETERS])]
                for x, fun, starts in self.minima
            ]
        return tables

    def _parameter_rows(self) -> Table:
        notes = {name: f" (at its {side} bound)" for name, side in self.active_bounds.items()}
        rows = ([name, _digits(value) + notes.get(name, "")] for name, value in self.entries.items())
        return [["name", "value"], *rows]

    def parameter_lines(self) -> list[str]:
        """A line for each parameter, such as `x = 1.5`."""
        return [f"{name} = {value}" for name, value in self._parameter_rows()[1:]]

    def __repr__(self) -> str:
        if not self.names:
            shown = np.array2string(self.x, precision=7, threshold=MAX_SHOWN_PARAMETERS)
            bounds = f"\n  bounds: {AtBounds(self.active_bounds)}" if self.active_bounds else ""
            return f"{super().__repr__()}\n  x:      {shown}{bounds}"
        lines = self.parameter_lines()
        if len(lines) > MAX_SHOWN_PARAMETERS:
            lines[MAX_SHOWN_PARAMETERS:] = ["..."]
        return "\n  ".join([super().__repr__(), *lines])


def active_bounds(box: Box, x: np.ndarray) -> dict[str, str]:
    """The variables that lie on a bound and aren't fixed, each with its side."""
    if not box.bounded:
        return {}
    is_low = x <= box.lower
    on_one = np.flatnonzero(is_low != (x >= box.upper)).tolist()
    return {box.name(index): "lower" if is_low[index] else "upper" for index in on_one}


def _digits(value: float) -> str:
    """Seven significant digits. Adding 0.0 turns -0 into 0."""
    return f"{value + 0.0:.7g}"


@dataclass(repr=False, eq=False)
class CurveRun(CurveStatistics, FunctionRun):
    """The result of fitting a curve. `fun` is the mean of the squared residuals, each over its `sigma`.

    Attributes:
        covariance: The covariance of the parameters in the linearised model, in the order of `x`.
        residuals: The data less the fit.
        degrees_of_freedom: The number of rows less `rank`.
        undetermined: The parameters that the data can't determine. Their standard errors are infinite.
        rank: How many parameters, or combinations of them, the data determine.
        absolute_sigma: Whether `sigma` was taken as it is, and not scaled to the residuals.
        shared: In a global fit, what this group shares. `degrees_of_freedom` and `rank` are then the whole
            fit's.
        pooled_rss: In a global fit, the sum of every group's `rss`.
    """

    covariance: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    residuals: np.ndarray = field(default_factory=lambda: np.empty(0))
    degrees_of_freedom: int = 0
    undetermined: Sequence[str] = ()
    rank: int = 0
    absolute_sigma: bool = False
    shared: Sequence[str] = ()
    pooled_rss: float | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        """For SciPy's `popt, pcov = curve_fit(...)`. They show no verdict, so a failure is an error here."""
        if not self.success:
            raise RuntimeError(f"Optimal parameters not found: {self.message}")
        if not np.isfinite(self.covariance).all():
            from scipy.optimize import OptimizeWarning

            text = f"Covariance of the parameters could not be estimated: {self.message}"
            warnings.warn(text, OptimizeWarning, stacklevel=2)
        return iter((self.x, self.covariance))

    def __getitem__(self, name: str | int | slice) -> Any:
        """By name, or by position in SciPy's `(popt, pcov)`."""
        return super().__getitem__(name) if isinstance(name, str) else tuple(self)[name]

    def full_output(self) -> tuple[np.ndarray, np.ndarray, dict[str, Any], str, int]:
        """What SciPy returns with `full_output=True`: popt, pcov, infodict, mesg and ier."""
        assert isinstance(self.landscape, FormulaCurve | PythonCurve)
        popt, pcov = self
        return popt, pcov, {"nfev": self.nfev, "fvec": -self.landscape.residuals(popt)}, self.message, 1

    def predict(self, data: Any) -> np.ndarray:
        """The fitted curve on new `data`: a table for a formula, or `xdata` for a Python model."""
        if not isinstance(self.landscape, FormulaCurve | PythonCurve):
            raise InputError("this run was pickled, which leaves its model behind. Use its parameters")
        return self.landscape.curve(self.x, data)

    def tables(self) -> dict[str, Table]:
        return super().tables() | self.summary_tables()
