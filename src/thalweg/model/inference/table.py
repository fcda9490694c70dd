"""The table of coefficients, and the interval of a term's effect."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from thalweg.glm.parameters import as_matrix
from thalweg.model.inference.contrasts import Contrasts
from thalweg.model.model import Model
from thalweg.tables.encode.outcome import spelled_classes
from thalweg.tables.terms.description import TermDescription

LEVEL = 0.95  # of the table's intervals
ROUNDING = 1e-14  # of the largest term's spread: residuals below it are what its arithmetic leaves


class Effect(NamedTuple):
    """On the scale of the link. NaN where the data can't identify it, and no bounds without errors."""

    estimate: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None


class CoefficientTable:
    """The table's numbers. Each of `values` is the outputs by the columns of `contrasts`, NaN for a null."""

    def __init__(self, model: Model) -> None:
        self.model, self.contrasts, inference = model, Contrasts(model), model.inference
        shape = len(self.contrasts.outputs), len(self.contrasts.columns)
        estimate = _estimates(model, self.contrasts).reshape(shape)
        error = statistic = p_value = lower = upper = np.broadcast_to(np.nan, shape)
        with np.errstate(all="ignore"):
            if inference is not None:
                error = np.sqrt(inference.covariance.diagonal().clip(0)).reshape(shape)
                statistic, margin = estimate / error, error * _critical_value(inference.t_df)
                if _fits_exactly(model):
                    statistic = np.full(shape, np.nan)
                p_value = _p_values(statistic, inference.t_df)
                lower, upper = estimate - margin, estimate + margin
            self.values = {"estimate": estimate, "std_error": error, "statistic": statistic}
            self.values |= {"p_value": p_value, "ci_lower": lower, "ci_upper": upper}
            if model.link in ("log", "logit"):
                self.values["exp_estimate"] = np.exp(estimate)

    @cached_property
    def effects(self) -> np.ndarray:
        """Each estimate's size times its column's spread, which doesn't depend on the column's unit."""
        spread = np.ones(self.model.coef.shape[1]) if self.model.spread is None else self.model.spread
        return np.nan_to_num(np.abs(self.values["estimate"])) * np.append(spread, 0)[self.contrasts.columns]

    def strongest(self, count: int) -> np.ndarray:
        """The places of the intercept and of the `count` columns with the largest effects, largest first."""
        first = int(self.contrasts.intercept)
        order = np.argsort(-self.effects.max(axis=0)[first:], kind="stable")
        return np.append(np.arange(first), first + order[:count])

    def frame(self, places: np.ndarray | slice = slice(None)) -> pl.DataFrame:
        """A row for each output and each column, or only for the columns at some `places`."""
        outputs, columns = self.contrasts.outputs, self.contrasts.columns[places]
        labels = {
            "term": pl.concat([pl.Series(self.contrasts.names(columns), dtype=pl.String)] * len(outputs))
        }
        if self.model.classes is not None and self.model.outputs > 1:
            labels["class"] = pl.Series(spelled_classes(self.model.classes)).gather(
                outputs.repeat(len(columns))
            )
        numbers = {
            name: pl.Series(each[:, places].ravel(), nan_to_null=True) for name, each in self.values.items()
        }
        return pl.DataFrame(labels | numbers)


def coefficient_table(model: Model) -> pl.DataFrame:
    """A row for each estimate, with Wald's test and interval. They are null where there are no errors."""
    return CoefficientTable(model).frame()


def term_effect(model: Model, term: TermDescription, rows: np.ndarray, output: int = 0) -> Effect:
    """`rows` times the term's estimates, with its interval. `rows` has a column for each of them.

    Levels count against their base, and under softmax the class `output` against the first class.
    """
    contrasts, inference = Contrasts(model), model.inference
    if inference is None or term.fixed_effect:
        coefficients = contrasts.against_bases(as_matrix(model.coef, model.intercept))
        return Effect(rows @ coefficients[term.positions, output])
    _, used, found = np.intersect1d(
        np.array(term.positions) * model.outputs + output, contrasts.positions, return_indices=True
    )
    rows = rows[:, used]
    estimates, covariance = inference.estimates[found], inference.covariance[found][:, found]
    estimate = rows @ np.nan_to_num(estimates)
    error = np.sqrt(np.einsum("ij,ij->i", rows @ np.nan_to_num(covariance), rows).clip(0))
    estimate[rows[:, np.isnan(estimates)].any(axis=1)] = np.nan
    error[rows[:, np.isnan(covariance.diagonal())].any(axis=1)] = np.nan
    margin = error * _critical_value(inference.t_df)
    return Effect(estimate, estimate - margin, estimate + margin)


def _estimates(model: Model, contrasts: Contrasts) -> np.ndarray:
    if model.inference is not None:
        return model.inference.estimates
    return contrasts.in_table_order(contrasts.against_bases(as_matrix(model.coef, model.intercept)))


def _fits_exactly(model: Model) -> bool:
    """Whether the residuals are only rounding error. A test against them would call noise significant."""
    assert model.inference is not None
    if model.inference.dispersion is None or model.spread is None:
        return False
    largest = np.abs(model.coef * model.spread).max(initial=0)
    return bool(model.inference.dispersion**0.5 < ROUNDING * largest)


def _critical_value(t_df: float | None) -> float:
    from scipy.special import ndtri, stdtrit

    return float(ndtri((1 + LEVEL) / 2) if t_df is None else stdtrit(t_df, (1 + LEVEL) / 2))


def _p_values(statistic: np.ndarray, t_df: float | None) -> np.ndarray:
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistic)) if t_df is None else stdtr(t_df, -np.abs(statistic)))
