"""The losses. Each is one plain function of a row's target y and linear predictor z.

It returns the value, and the first and second derivatives in z. `parameter` is the loss's own setting.
Where `smoothing` μ is above 0, a nonsmooth loss has |r| replaced by √(r² + μ²), so that Newton's method can
work on it. A `Loss` declares the properties that the solvers need to know.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

Terms = tuple[float, float, float]
HUBER_TAIL_CURVATURE = 1e-3  # the linear tails have none, and this trace keeps Newton's step finite
# Below this, three terms of its series give log(1 + x) more digits than adding 1 does.
LOG1P_SERIES_LIMIT = 1e-4
EXP_SERIES_LIMIT = 1e-2  # below this, five terms of its series give eˣ − 1 − x to 13 digits
SMOOTH_TOLERANCE = 1e-6  # far below what any held-out rows could tell from the optimum
NONSMOOTH_TOLERANCE = 1e-4  # each further digit costs more stages of smoothing


def exp(x: float) -> float:
    """In a kernel, `elementary` stands in for this and for `log`."""
    return math.exp(x)


def log(x: float) -> float:
    return math.log(x)


def above_tangent(x: float) -> float:
    """eˣ − 1 − x near 0, where subtracting would lose its digits. A close fit under a log link needs them."""
    return x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720)))))


def squared(y: float, z: float, parameter: float, smoothing: float) -> Terms:
    """½(z − y)²."""
    return 0.5 * (z - y) ** 2, z - y, 1.0


def huber(y: float, z: float, delta: float, smoothing: float) -> Terms:
    """½r² for |r| ≤ δ, and δ(|r| − δ/2) beyond (Huber, 1964). Smoothing widens the quadratic part."""
    distance, width = abs(z - y), delta + smoothing
    if distance <= width:
        return 0.5 * distance * distance * delta / width, (z - y) * delta / width, delta / width
    curvature = HUBER_TAIL_CURVATURE * delta * width / (distance * distance)
    return (
        delta * (distance - 0.5 * width),
        math.copysign(delta, z - y),
        curvature,
    )


def quantile(y: float, z: float, level: float, smoothing: float) -> Terms:
    """The pinball loss, ½|r| + (½ − level)·r with r = z − y (Koenker and Bassett, 1978)."""
    distance = math.sqrt((z - y) ** 2 + smoothing * smoothing)
    if distance == 0:
        return 0.0, 0.0, 0.0
    tilt = 0.5 - level
    return (
        0.5 * distance + tilt * (z - y),
        0.5 * (z - y) / distance + tilt,
        0.5 * (smoothing / distance) ** 2 / distance,
    )


def poisson(y: float, z: float, parameter: float, smoothing: float) -> Terms:
    """Half the Poisson deviance, m − y + y·log(y/m), with the mean m = exp(z)."""
    mean = exp(z)
    excess = z - log(y) if y > 0 else math.inf
    if abs(excess) < EXP_SERIES_LIMIT:
        return y * above_tangent(excess), mean - y, mean
    return mean - y - (y * excess if y > 0 else 0.0), mean - y, mean


def gamma(y: float, z: float, parameter: float, smoothing: float) -> Terms:
    """Half the gamma deviance, y/m − 1 − log(y/m), with the mean m = exp(z)."""
    excess = log(y) - z
    ratio = exp(excess)
    value = above_tangent(excess) if abs(excess) < EXP_SERIES_LIMIT else ratio - 1 - excess
    return value, 1 - ratio, ratio


def tweedie(y: float, z: float, power: float, smoothing: float) -> Terms:
    """Half the Tweedie deviance for a power strictly between 1 and 2 (Jørgensen, 1987)."""
    up, down = 2 - power, 1 - power
    rising = exp(up * z)
    if y == 0:
        return rising / up, rising, up * rising
    falling = y * exp(down * z)
    excess, size = z - log(y), exp(up * log(y))
    if abs(excess) < EXP_SERIES_LIMIT:
        value = size * (above_tangent(up * excess) / up - above_tangent(down * excess) / down)
    else:
        value = rising / up - falling / down + size / (up * down)
    return value, rising - falling, up * rising - down * falling


def logistic(y: float, z: float, parameter: float, smoothing: float) -> Terms:
    """log(1 + exp(−s·z)), where s = 2y − 1, in a form that can't overflow."""
    sign = 2 * y - 1
    odds = exp(-abs(z))
    larger_probability = 1 / (1 + odds)
    wrong = larger_probability * (odds if sign * z > 0 else 1.0)
    excess = log(1 + odds) if odds > LOG1P_SERIES_LIMIT else odds * (1 - odds * (1 / 2 - odds / 3))
    return max(-sign * z, 0.0) + excess, -sign * wrong, odds * larger_probability * larger_probability


def hinge(y: float, z: float, parameter: float, smoothing: float) -> Terms:
    """max(0, u) = ½(|u| + u), where u = 1 − s·z and s = 2y − 1."""
    sign = 2 * y - 1
    shortfall = 1 - sign * z
    size = math.sqrt(shortfall * shortfall + smoothing * smoothing)
    if size == 0:
        return 0.0, 0.0, 0.0
    return (
        0.5 * (size + shortfall),
        -0.5 * sign * (1 + shortfall / size),
        0.5 * (smoothing / size) ** 2 / size,
    )


class Loss(NamedTuple):
    """A loss function and its properties. Solvers ask for a property, never for a loss by name."""

    terms: Callable[[float, float, float, float], Terms]
    link: str = "identity"
    """How z becomes a prediction: `identity`, `log`, or for classes `logit` or `margin`."""
    setting: str | None = None
    """The estimator's setting that `parameter` stands for."""
    nonsmooth: bool = False
    """Whether the slope jumps."""
    quadratic: bool = False
    """Whether the curvature is 1 everywhere."""
    linear_tails: bool = False
    """Whether it is quadratic for residuals up to `parameter`, and linear beyond, as Huber's is."""
    positive_target: bool = False
    """Whether a target of 0 is outside its domain. Every log link rules out a negative one."""
    limits: tuple[tuple[float, str], ...] = ()
    """The values of `parameter` at which the formula is only a limit, each with the loss that it tends to."""
    variance_power: float | None = None
    """Under a log link, the variance grows as this power of the mean. None where `parameter` says."""
    concordance: float = 1.0
    """The least M with |ℓ‴| ≤ M·ℓ″ (Bach, 2010), on which a smooth loss's certificate rests."""

    @property
    def piecewise(self) -> bool:
        """Whether it has straight pieces. Its conjugate is then known, and `concordance` is not needed."""
        return self.nonsmooth or self.linear_tails

    @property
    def tolerance(self) -> float:
        """The default `tol`."""
        return NONSMOOTH_TOLERANCE if self.nonsmooth else SMOOTH_TOLERANCE

    @property
    def classifies(self) -> bool:
        return self.link in ("logit", "margin")


LOSSES = {
    "squared": Loss(squared, quadratic=True),
    "logistic": Loss(logistic, link="logit"),
    "huber": Loss(huber, setting="delta", linear_tails=True),
    "quantile": Loss(quantile, setting="quantile", nonsmooth=True),
    "poisson": Loss(poisson, link="log", variance_power=1.0),
    "gamma": Loss(gamma, link="log", positive_target=True, variance_power=2.0),
    "tweedie": Loss(tweedie, link="log", setting="power", limits=((1.0, "poisson"), (2.0, "gamma"))),
    "hinge": Loss(hinge, link="margin", nonsmooth=True),
}
