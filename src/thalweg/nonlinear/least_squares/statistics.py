"""What a paper reports of a fitted curve: measures of the fit, bands, and the rows with their residuals."""

import math
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from thalweg.core.run import Observations
from thalweg.errors import InputError, unknown
from thalweg.nonlinear.estimates import Estimates, Table
from thalweg.nonlinear.inputs import uncertainties
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.gradients import inputs_of, linearize_curve
from thalweg.nonlinear.least_squares.python_curve import PythonCurve
from thalweg.nonlinear.propagation import CovarianceRoot

if TYPE_CHECKING:
    import polars as pl

BANDS = ("confidence", "prediction")
MIN_CORRELATION_EIGENVALUE = 1e-9  # below it, rounding in the covariance matrix would show in a band


class CurveStatistics(Estimates):
    """The statistics of a least-squares fit. χ² is `rss`, n the rows and k the determined parameters."""

    residuals: np.ndarray
    degrees_of_freedom: int
    absolute_sigma: bool
    rank: int
    pooled_rss: float | None

    @property
    def rss(self) -> float:
        """The sum of the squared residuals, each divided by its `sigma`: chi-squared."""
        return self.fun * len(self.residuals)

    @property
    def reduced_chi_squared(self) -> float:
        """χ² over the degrees of freedom. It is near 1 if `sigma` is right and the model fits."""
        return self._whole_rss() / self.degrees_of_freedom if self.degrees_of_freedom > 0 else math.nan

    @property
    def r_squared(self) -> float:
        """1 − χ² / χ₀², where χ₀² is that of the best constant, under the same weights."""
        curve = self._curve()
        if (seen := curve.observations(self.x)) is None or np.ptp(seen.target) == 0:
            return math.nan
        # Centred first, so that a large offset costs no digits. Complex data have a constant for each part.
        parts = seen.target.reshape(len(curve.parts), -1)
        response = curve.whiten((parts - parts.mean(axis=1, keepdims=True)).ravel())
        for part in np.eye(len(parts)):
            ones = curve.whiten(np.repeat(part, parts.shape[1]))
            response = response - ones * (ones @ response / (ones @ ones))
        if not response.any():
            return math.nan
        rss = self.rss if curve.robust is None else float(np.square(curve.whiten(self.residuals)).sum())
        return 1 - rss / float(response @ response)

    @property
    def aic(self) -> float:
        """Akaike's criterion, less a constant: n·ln(χ²/n) + 2·k, or χ² + 2·k with `absolute_sigma`."""
        return self._deviance() + 2 * self.rank

    @property
    def bic(self) -> float:
        """Schwarz's criterion: as `aic`, with ln(n)·k in place of 2·k."""
        return self._deviance() + math.log(self.degrees_of_freedom + self.rank) * self.rank

    def band(
        self, data: Any = None, level: float = 0.95, kind: str = "confidence", *, sigma: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and the upper edge of a pointwise band round the curve, by the delta method.

        `data` is as for `predict`; the default is the fitted rows. A band of the `kind` "confidence" holds
        the true curve with the probability `level`, and a "prediction" band holds a new measurement. `sigma`
        is that measurement's; by default it is interpolated between those of the fitted rows.
        """
        if kind not in BANDS:
            raise unknown("kind of band", kind, BANDS)
        if sigma is not None and kind != "prediction":
            raise InputError("sigma is that of a new measurement, so it needs kind='prediction'")
        critical, root = self.critical_value(level), self._covariance_root()
        values, gradients = linearize_curve(self._curve(), self.x, data, np.sqrt(self.covariance.diagonal()))
        with np.errstate(all="ignore"):
            errors = root.errors(gradients)
            if kind == "prediction":
                spread = self._sigma_at(data) if sigma is None else uncertainties(sigma, len(errors))
                errors = np.hypot(errors, spread * math.sqrt(self._variance()))
            reach = critical * errors.reshape(values.shape)
            return values - reach, values + reach

    def residual_table(self, level: float = 0.95) -> "pl.DataFrame":
        """The fitted rows: inputs, response, `sigma` if any, `fitted`, `residual`, `ci_lower` and `ci_upper`.

        The last two are the confidence band at `level`. If the data have a column with one of these names,
        ours ends in an underscore.
        """
        import polars as pl

        curve, seen = self._curve(), self._seen()
        columns = dict(zip(seen.input_names, seen.inputs.T, strict=True)) | {seen.target_name: seen.target}
        added: dict[str, Any] = {} if curve.sigma is None else {"sigma": curve.sigma}
        if len(curve.parts) > 1:
            added["part"] = np.repeat(curve.parts, curve.rows // len(curve.parts))
        added |= {"fitted": seen.fitted, "residual": self.residuals}
        added["ci_lower"], added["ci_upper"] = (edge.ravel() for edge in self.band(level=level))
        return pl.DataFrame(joined(columns, added))

    def _sigma_at(self, data: Any) -> Any:
        """The standard deviation that a measurement at each row of `data` is taken to have."""
        curve = self._curve()
        if (sigma := curve.sigma) is None:
            return 1 / curve.whiten(np.ones(1))
        if data is None:
            return sigma
        if np.ptp(sigma) == 0:
            return sigma[0]
        if (fitted := self._seen().inputs).shape[1] != 1:
            raise InputError("the rows differ in sigma, so give the band the sigma of the new measurements")
        known, wanted = fitted[: curve.rows // len(curve.parts), 0], inputs_of(curve, data)
        return np.concatenate(
            [_interpolated(wanted, known, part) for part in np.split(sigma, len(curve.parts))]
        )

    def _seen(self) -> Observations:
        if (seen := self._curve().observations(self.x)) is None:
            raise InputError("this loss has no model to predict with. Write the curve as y ~ model")
        return seen

    def _curve(self) -> FormulaCurve | PythonCurve:
        return cast(FormulaCurve | PythonCurve, self._oracle())

    def _variance(self) -> float:
        """That of a residual over its `sigma`."""
        return 1.0 if self.absolute_sigma else self.reduced_chi_squared

    def _deviance(self) -> float:
        rows, rss = self.degrees_of_freedom + self.rank, self._whole_rss()
        if self.absolute_sigma:
            return rss
        return rows * math.log(rss / rows) if rss > 0 else -math.inf

    def _whole_rss(self) -> float:
        return self.rss if self.pooled_rss is None else float(self.pooled_rss)

    def _covariance_root(self) -> CovarianceRoot:
        """From the matrix where that holds enough, and else from the Jacobian."""
        from thalweg.nonlinear.least_squares.covariance import jacobian_root  # it imports this module

        root = super()._covariance_root()
        eigenvalues = ((root.axes / np.where(root.scale > 0, root.scale, 1)) ** 2).sum(axis=1)
        is_enough = not len(root.null) and eigenvalues.min(initial=1) > MIN_CORRELATION_EIGENVALUE
        if is_enough or self.landscape is None or self.shared:
            return root
        root = jacobian_root(self._curve(), self.x.copy())
        return root._replace(axes=root.axes * math.sqrt(self._variance() + self._curve().model_noise ** 2))

    def _error_degrees_of_freedom(self) -> float:
        return math.inf if self.absolute_sigma else self.degrees_of_freedom

    def _deviance_unit(self) -> float:
        return self._variance() / len(self.residuals)

    def _measures(self) -> Table:
        r_squared = math.nan if self.landscape is None else self.r_squared
        measures = [
            ("rows", len(self.residuals), ","),
            ("degrees of freedom", self.degrees_of_freedom, ","),
            ("sum of squares (χ²)", self.rss, ".7g"),
            ("reduced χ²", self.reduced_chi_squared, ".5g"),
            ("R²", r_squared, f".{_places_of_share(r_squared)}f"),
            ("AIC", self.aic, ".2f"),
            ("BIC", self.bic, ".2f"),
        ]
        rows = [[name, format(value, form)] for name, value, form in measures if math.isfinite(value)]
        return [*rows, ["errors' scale from", "sigma" if self.absolute_sigma else "residuals"]]


def _interpolated(wanted: np.ndarray, known: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The `known` inputs' `sigma` at the `wanted` ones. Repeats share their mean variance."""
    has_weight = np.isfinite(sigma)
    places, place = np.unique(known[has_weight], return_inverse=True)
    variances = np.bincount(place, sigma[has_weight] ** 2) / np.bincount(place)
    return np.interp(wanted, places, np.sqrt(variances))


def joined(columns: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    """Both sets of columns. An added one whose name is taken gets an underscore."""
    columns = dict(columns)
    for name, values in added.items():
        while name in columns:
            name += "_"
        columns[name] = values
    return columns


def _places_of_share(share: float) -> int:
    """Four, or as many as show two digits of what a share lacks of 1."""
    return min(max(4, 1 - math.floor(math.log10(1 - share))), 15) if share < 1 else 4
