"""Scaling, as a change of variables that leaves the user's data alone."""

from typing import NamedTuple

import numpy as np

from thalweg.glm.statistics import Statistics
from thalweg.kernels.columns import split_scaling
from thalweg.kernels.storage import NOTHING, frozen

LEAST_CENTRED_SHARE = 0.5  # of non-zero entries. Centring a sparser column would spoil its lazy updates


class Scaling(NamedTuple):
    """A scaled column is (x − centre) · factor. Parameters are columns by outputs, intercepts last."""

    centre: np.ndarray
    factor: np.ndarray
    """One more than the columns. It is 0 for a constant column, and for an intercept that isn't fitted."""
    shift: np.ndarray
    """The part of the centre that kernels take off each stored entry, or empty."""
    rest: np.ndarray
    """The other part, which is charged to the intercept, or empty."""

    @classmethod
    def of(cls, statistics: Statistics, centre: np.ndarray, scale: np.ndarray, intercept: bool) -> "Scaling":
        factor, shift, rest = np.empty(len(scale) + 1), np.zeros(len(scale)), np.zeros(len(scale))
        factor[-1] = intercept
        shifts, rests = split_scaling(centre, scale, statistics.large_mean, factor, shift, rest)
        return cls(centre, factor, frozen(shift) if shifts else NOTHING, rest if rests else NOTHING)

    def weights(self, theta: np.ndarray) -> np.ndarray:
        """The parameters as kernels take them."""
        return _unscale(theta, self.factor, self.rest)

    def coefficients(self, theta: np.ndarray) -> np.ndarray:
        """The parameters in the user's units."""
        return _unscale(theta, self.factor, self.centre if self.shift.size else self.rest)

    def theta(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of `coefficients`."""
        theta = coefficients / np.where(self.factor > 0, self.factor, np.inf)[:, None]
        theta[-1] += self.centre @ coefficients[:-1]
        return theta

    def gradient(self, sums: np.ndarray, weight: float) -> np.ndarray:
        """The mean gradient in the parameters, from kernels' sums, which it overwrites."""
        if self.rest.size:
            sums[:-1] -= self.rest[:, None] * sums[-1]
        sums *= (self.factor / weight)[:, None]
        return sums


def natural_units(statistics: Statistics, intercept: bool) -> np.ndarray:
    """The scale of each column that the default penalty and the least norm refer to."""
    if intercept:
        return statistics.unit
    return np.sqrt(
        (statistics.variance + statistics.mean**2) / np.where(statistics.share > 0, statistics.share, 1)
    )


def for_auto(statistics: Statistics, intercept: bool) -> Scaling:
    """The scaling for `auto`. Its Hessian accounts for the means, so it centres only to keep digits."""
    centre = statistics.large_mean if intercept else np.zeros(len(statistics.filled))
    return Scaling.of(statistics, centre, natural_units(statistics, intercept), intercept)


def for_rules(statistics: Statistics, intercept: bool, scale: bool) -> Scaling:
    """Standardise to mean 0 and variance 1. A column of mostly zeros is only divided by its entries' size."""
    width = len(statistics.share)
    if not scale:
        return Scaling.of(statistics, np.zeros(width), np.ones(width), intercept)
    centred = (statistics.share >= LEAST_CENTRED_SHARE) & intercept
    size = np.where(centred, np.sqrt(statistics.variance), natural_units(statistics, intercept=False))
    return Scaling.of(statistics, np.where(centred, statistics.mean, 0.0), size, intercept)


def _unscale(theta: np.ndarray, factor: np.ndarray, centre: np.ndarray) -> np.ndarray:
    unscaled = theta * factor[:, None]
    if centre.size:
        unscaled[-1] -= centre.dot(unscaled[:-1])
    return unscaled
