"""The oracle: all that the solvers and the plots know of a function is what they can ask it here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.run import Observations
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.budget import Budget
from thalweg.nonlinear.differences import (
    EPSILON,
    SINGLE_EPSILON,
    AlignedDifferences,
    FiniteDifferences,
    magnitude,
)
from thalweg.nonlinear.noise import measure_noise, scatter
from thalweg.nonlinear.quadratic_model import QuadraticModel

MAX_DERIVATIVE = 1e150  # stands for an infinite one, as of sqrt(x) at 0; its square is still finite
MIN_NOISE = 1e-320  # a few of the smallest floats, so that even a value of 0 has some noise
MIN_STEP = 1e-15  # relatively: a few units in the last place
MIN_STEP_FORWARD_DIFFERENCES = 1e-9  # their own step is about 1e-8, and they can't resolve much less
NOISE_MARGIN = 4  # times the noise: one value counts as lower than another only beyond this
SIGNIFICANT_CHANGE = 10  # times the noise: a smaller difference of two values gives no usable slope
ROUNDING_STEP = 1e-12  # a relative step this short is rounding, and no progress
NOTABLE_NOISE = 1e-12  # of the fall so far: more than float64's rounding explains
GRADIENT_STEP = 4  # times the root of a gradient's relative error: the step over which it is differenced
MAX_GRADIENT_ERROR = 1e-6  # noise in f is taken to spoil an exact gradient by no more than this


class Evaluation(NamedTuple):
    """A point `x`, with the function's value `f` and its gradient `g` there."""

    x: np.ndarray
    f: float
    g: np.ndarray


Gradient = Callable[[np.ndarray], np.ndarray]


class Oracle(ABC):
    """A function's values and derivatives, with a count of them and an estimate of their noise.

    A subclass implements `_compute`. If it is `exact` it also implements `_differentiate`, and else finite
    differences stand in. If it `has_hessian` it implements `_multiply`. The latest value is cached.
    Points are never changed in place, so the cache recognises one by its identity.
    """

    rows = 0
    """How many rows f is the mean over, or 0 where there is no data."""
    note = ""
    """What a picture must admit, as `Landscape.note`."""
    start_value = math.nan
    rebuild: "Callable[[Box], Oracle] | None" = None
    """Makes the oracle of the same function for another box, as a profile needs."""
    has_users_gradient = False
    """Whether the gradient is the user's own, and so may be wrong."""
    has_hessian = has_users_hessian = False
    min_noise = 0.0
    """Noise that is known to be there, even if `estimate_noise` doesn't meet it."""
    is_cheap = False
    """Whether an evaluation costs so little that the last digits are worth a few more."""

    def __init__(self, box: Box, exact: bool) -> None:
        self.box = box
        self.differences = None if exact else FiniteDifferences(self._compute_counted, box)
        self.evaluations = self.gradients = 0
        self.budget = Budget()
        self.precision, self.measured_noise = EPSILON, 0.0
        self._cached: tuple[Any, Any] = (None, None)
        self._may_be_single = True
        self.is_aligned = False
        """Whether differences follow the axes of the latest Hessian, in place of the coordinates."""
        self._coordinate_differences = self.differences
        self._shifts: np.ndarray | None = None  # those of an exact gradient's differences, if aligned

    @abstractmethod
    def _compute(self, x: np.ndarray) -> Any:
        """The value, or for a sum of squares the residuals."""

    def _differentiate(self, x: np.ndarray) -> np.ndarray:
        """The exact derivative of `_compute` by each variable, where there is one."""
        raise NotImplementedError

    def _multiply(self, x: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The exact H·d for each row d of `directions`, where there is a Hessian H."""
        raise NotImplementedError

    def _compute_counted(self, x: np.ndarray) -> Any:
        self.budget.spend(1)
        self.evaluations += 1
        return self._compute(x)

    def _compute_cached(self, x: np.ndarray) -> Any:
        if x is not self._cached[0]:
            self._cached = (x, self._compute_counted(x))
        return self._cached[1]

    def _derivative(self, x: np.ndarray) -> np.ndarray:
        """The gradient, or the residuals' Jacobian: exact if possible, counted, and never infinite."""
        self.gradients += 1
        if self.differences is None:
            slopes = self._differentiate(x)
        else:
            value = self._compute_cached(x)
            slopes = self.differences.derivatives(x, value, self._noise_of(value), self.precision)
            if self.differences is not self._coordinate_differences and not np.isfinite(slopes).all():
                self.differences = self._coordinate_differences  # an axis can't turn away from a bound
                return self._derivative(x)
        return slopes if np.isfinite(slopes.sum()) else np.clip(slopes, -MAX_DERIVATIVE, MAX_DERIVATIVE)

    def _noise_of(self, computed: Any) -> float:
        """The error in a result of `_compute`: as measured, and at least its rounding."""
        return max(self.measured_noise, self.precision * magnitude(computed))

    def detect_precision(self, value: float) -> None:
        """Set `precision` to float32's for as long as every value fits float32 exactly."""
        if self._may_be_single:
            significand = math.frexp(value)[0] * 2.0**24  # a whole number if it fits float32's 24 bits
            self._may_be_single = not significand % 1 > 0
            if significand % 256 > 0:  # a round number such as 2.5 leaves the last 8 empty, and shows nothing
                self.precision = SINGLE_EPSILON if self._may_be_single else EPSILON

    def value(self, x: np.ndarray) -> float:
        return self._compute_cached(x)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self._derivative(x)

    def evaluate(self, x: np.ndarray) -> Evaluation:
        """The value and the gradient. Where the value isn't finite, the gradient is NaN and costs nothing."""
        f = self.value(x)
        return Evaluation(x, f, self.gradient(x) if np.isfinite(f) else np.full(len(x), np.nan))

    def second_difference(self, at: Evaluation, step: np.ndarray) -> float:
        """|f(x - step) - 2·f(x) + f(x + step)|. Next to a bound the three points are shifted inside."""
        box = self.box
        shift = box.clip(at.x + step) + box.clip(at.x - step) - 2 * at.x if box.bounded else 0.0 * step
        centre = self.value(box.clip(at.x + shift)) if shift.any() else at.f
        left, right = (self.value(box.clip(at.x + shift + side * step)) for side in (-1, 1))
        return abs((left - centre) + (right - centre))

    def noise(self, f: float) -> float:
        """About the largest error in a value near `f`."""
        return max(self.measured_noise, 2 * self.precision * abs(f), MIN_NOISE)

    def is_noisy(self, f: float) -> bool:
        """Whether the noise is notable against the fall so far."""
        return self.noise(f) > NOTABLE_NOISE * (self.start_value - f)

    def is_inexact(self, f: float) -> bool:
        """Whether the Hessian may be much further off than differences of an exact gradient would be."""
        return self.differences is not None or self.has_users_hessian or self.is_noisy(f)

    def is_negligible(self, at: Evaluation, step: np.ndarray, tol: float) -> bool:
        """Whether `step` is within `tol` of the variables, and its predicted gain of the fall so far.

        The second test is for variables that are large by a mere offset.
        """
        length, enough = self.box.relative_length(at.x, step), tol * (self.start_value - at.f)
        return length <= tol and (length <= ROUNDING_STEP or -at.g @ step <= max(enough, self.noise(at.f)))

    def slope_errors(self, at: Evaluation, directions: np.ndarray) -> np.ndarray:
        """About the error of the gradient along each row of `directions`, where noise in f causes one."""
        if self.differences is None:
            return np.zeros(len(directions))
        return self.differences.errors(directions, self.noise(at.f))

    def difference_length(self, x: np.ndarray) -> float:
        """The relative length of the steps over which the curvature is measured."""
        if self.differences is not None:
            return self.box.relative_length(x, self.differences.reach())
        return GRADIENT_STEP * math.sqrt(self.precision)

    def min_relative_step(self) -> float:
        """The shortest relative step that the gradient is accurate enough to guide."""
        is_forward = self.differences is not None and not self.differences.central
        return MIN_STEP_FORWARD_DIFFERENCES if is_forward else MIN_STEP

    def estimate_noise(self, x: np.ndarray, expected: float = 0.0) -> None:
        """Measure the noise near `x`. From now on, finite differences are central and check their steps.

        Noise that is well above the `expected` is measured twice.
        """
        rounding = NOISE_MARGIN * max(expected, self._noise_of(self._compute_cached(x)))
        self.measured_noise = max(measure_noise(self._compute_counted, self.box, x, rounding), self.min_noise)
        if self.differences is not None:
            self.differences.start_checking_steps()

    def estimate_noise_along(self, x: np.ndarray, line: np.ndarray) -> None:
        """Measure the noise between `x` and `x + line`, over which f's own shape must be about a cubic."""
        self.measured_noise = max(scatter(self._compute_counted, self.box, x, line)[0], self.min_noise)

    def distrust_hessian(self) -> None:
        """Go on without the user's Hessian, which has confirmed no minimum and so may be wrong."""
        if self.has_users_hessian:
            self.has_hessian = self.has_users_hessian = False

    def align_differences(self, model: QuadraticModel | None, at: Evaluation) -> None:
        """Take differences along the model's axes from now on. With None, go back to the coordinates."""
        box = self.box
        self.differences, self._shifts, self.is_aligned = self._coordinate_differences, None, False
        if model is None or len(model.axes) < model.free.sum():
            return
        self.is_aligned = True
        if self.differences is not None:
            held = np.diag(model.scale)[~model.free & (box.lower < box.upper)]
            self.differences = AlignedDifferences(self._compute_counted, box, np.vstack([model.axes, held]))
            return
        # Each step raises f equally, but none is longer than suits a curved valley.
        largest = model.stiffness.max()
        error = max(self.precision, min(self.noise(at.f) / largest, MAX_GRADIENT_ERROR))
        lengths = np.minimum(GRADIENT_STEP * np.sqrt(error * largest / model.stiffness), np.cbrt(error))
        self._shifts = (lengths[:, None] * model.axes)[np.argsort(lengths)]

    def use_forward_differences(self) -> None:
        """Go back to the cheap differences with which a descent begins."""
        self.differences, self._shifts, self.is_aligned = self._coordinate_differences, None, False
        if self.differences is not None:
            self.differences.central = self.differences.checked = False

    def with_central_differences(self, at: Evaluation) -> Evaluation:
        """`at`, with its gradient taken again by central differences if it came from forward ones."""
        if self.differences is None or self.differences.are_central_at(at.x):
            return at
        self.differences.central = True
        return at._replace(g=self.gradient(at.x))

    def significant_gradient(self, at: Evaluation) -> np.ndarray:
        """The gradient, with zero wherever it may be noise alone. Call `with_central_differences` first."""
        if self.differences is None:
            return at.g
        return at.g * (np.abs(at.g * self.differences.reach()) > SIGNIFICANT_CHANGE * self.noise(at.f))

    def hessian(self, at: Evaluation, free: np.ndarray) -> np.ndarray:
        """The Hessian in the free variables. Call `with_central_differences` first."""
        if self.has_hessian:
            hessian = self._multiply(at.x, np.eye(len(free))[free])[:, free]
            if np.isfinite(hessian).all():  # it isn't at the tip of abs(x)^1.5, where differences are
                return (hessian + hessian.T) / 2
        return self._differenced_hessian(at, free)

    def _differenced_hessian(self, at: Evaluation, free: np.ndarray) -> np.ndarray:
        if self.differences is not None:
            return self.differences.hessian(at.x, at.f, free)
        return self._difference_gradients(at.x, at.g, free, self.gradient)

    def _difference_gradients(
        self, x: np.ndarray, gradient: np.ndarray, free: np.ndarray, gradient_at: Gradient
    ) -> np.ndarray:
        """H from H·s ≈ g(x + s) - g(x), for a basis of shifts s (Nocedal and Wright, section 8.1)."""
        scale, shifts = self.box.step_scale(x), self._shifts
        if shifts is None or not np.array_equal(shifts.any(axis=0), free):
            shifts = np.diag(self.box.inward(x, GRADIENT_STEP * math.sqrt(self.precision) * scale))[free]
        shifts = (x + shifts) - x  # as rounding leaves them
        changes = np.array([self._gradient_change(x, gradient, shift, gradient_at) for shift in shifts])
        # Of the two estimates of sᵢᵀH·sⱼ, that from the shorter shift has the smaller truncation error.
        products = np.triu(changes[:, free] @ shifts[:, free].T)
        inverse = np.linalg.pinv(shifts[:, free] / scale[free]) / scale[free, None]
        return inverse @ (products + np.triu(products, 1).T) @ inverse.T

    def _gradient_change(
        self, x: np.ndarray, gradient: np.ndarray, shift: np.ndarray, gradient_at: Gradient
    ) -> np.ndarray:
        """g(x + shift) - g(x). Variables that have no room ahead go backwards, in a second difference."""
        moved = x + shift
        if not self.box.bounded or (fits := self.box.clip(moved) == moved).all():
            return gradient_at(moved) - gradient
        return gradient_at(np.where(fits, moved, x)) - gradient_at(self.box.clip(x - shift * ~fits))

    def hessian_operator(self, at: Evaluation) -> Gradient:
        """d ↦ H·d: exact if possible, and else (∇f(x + h·d) - ∇f(x)) / h (Nocedal and Wright, eq. 8.20).

        h is about the root of the gradient's relative error, so it is longer for a differenced gradient.
        """
        root = math.sqrt(self.precision)
        steps = (
            GRADIENT_STEP * root if self.differences is None else math.sqrt(root)
        ) * self.box.probe_scale(at.x)

        def times(direction: np.ndarray) -> np.ndarray:
            if self.has_hessian and np.isfinite(exact := self._multiply(at.x, direction[None])[0]).all():
                return exact
            shift = direction / steps
            size = max(shift.max(), -shift.min())
            change = self._gradient_change(at.x, at.g, np.divide(direction, size, out=shift), self.gradient)
            return np.multiply(change, size, out=change)

        return times

    def row_gradients(self, x: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The gradient of each row's loss: variables by rows."""
        raise NotImplementedError

    def losses(self, points: np.ndarray) -> np.ndarray:
        """The value at each row of `points`, for a picture. NaN outside the bounds or the domain."""
        points = np.asarray(points, dtype=float)
        inside = ((points >= self.box.lower) & (points <= self.box.upper)).all(axis=1)
        losses = np.full(len(points), np.nan)
        with np.errstate(all="ignore"):
            losses[inside] = self._losses(points[inside])
        return np.where(np.isfinite(losses), losses, np.nan)

    def _losses(self, points: np.ndarray) -> np.ndarray:
        losses = np.full(len(points), np.nan)
        for index, point in enumerate(points):
            with suppress(ValueError, ArithmeticError):  # a picture reaches beyond the function's domain
                losses[index] = self.value(point)
        return losses

    def observations(self, x: np.ndarray) -> Observations | None:
        return None

    def predict(self, x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError
