"""A model with noise of its own, such as a solver's: measure the noise, and differentiate through it."""

import math
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from thalweg.nonlinear.box import generic_direction
from thalweg.nonlinear.least_squares.differences import CentralDifferences
from thalweg.nonlinear.least_squares.engine import Engine
from thalweg.numerics.least_squares.qr import DEPENDENCE_MARGIN
from thalweg.numerics.least_squares.state import CONVERGED

if TYPE_CHECKING:
    from thalweg.nonlinear.least_squares.python_curve import PythonCurve

MAX_AXIS_STEP = 0.1  # of any parameter's magnitude, in a difference along an axis
NOISE_DEVIATIONS = 3  # the largest error, in standard deviations
NOISE_SPACING = 0.5  # standard deviations of a residual: the effect on the fit between two samples
MAX_NOISE_SPACING = 1e-3  # of a parameter's magnitude, so that a smooth model's own curvature doesn't show
MAX_SPACING_ON_STEP = 5e-3  # the same along a step, which mostly follows a valley where little changes
MAX_OWN_EFFECT = 0.03  # of the data's variation, by one parameter's part of that spacing: valleys curve
NOTABLE_NOISE = 3e-3  # standard deviations of a residual: less can't change a printed digit of an error
NOISE_SAMPLES = 6  # on each side
ORDER = 5  # of the differences that measure it
MIN_LEVELLING = 0.1  # noise shows about the same variance at the next order, and a smooth curve far less
MIN_NOISY_ROWS = 0.25  # the share of the rows that noise reaches. A kink or a jump in the model reaches few

_direction = cache(generic_direction)


def measure_noise(oracle: "PythonCurve", x: np.ndarray, engine: Engine) -> float:
    """The length of the residuals' error within a few standard errors of `x`, or 0 if it is negligible.

    An adaptive solver's result is smooth over short distances, and jumps wherever it chooses other steps. So
    the samples are as far apart as matters to the fit, and if `engine` has stopped short at `x`, they follow
    the step that it couldn't take. Their differences of high order cancel the smooth part and leave the noise
    (Moré and Wild, 2011). A confirmed fit gets three samples, and more only if they show something.
    """
    box, state = oracle.box, engine.state
    deviation, is_confirmed = math.sqrt(state["rss"] / oracle.rows), state["request"] == CONVERGED
    effect, threshold = NOISE_SPACING * deviation, NOTABLE_NOISE * deviation
    magnitudes, norms = np.maximum(np.abs(x), box.typical), engine.vector("norms")
    shift = np.fmin(effect / norms, MAX_NOISE_SPACING * magnitudes) * _direction(len(x))
    if not is_confirmed and (step := engine.gauss_newton_direction()).any():
        longest = np.fmin(MAX_SPACING_ON_STEP * magnitudes, MAX_OWN_EFFECT * oracle.spread / norms)
        shift += step * np.fmin(effect, 1 / np.abs(step / longest).max())
    if box.bounded:
        shift = box.inward(x, NOISE_SAMPLES * shift) / NOISE_SAMPLES
    samples = [oracle.residuals(x)]
    samples += [oracle.residuals(box.clip(x + place * shift)) for place in (1, 2, 3)]
    third = samples[3] - samples[0] + 3 * (samples[1] - samples[2])
    # 20 is the sum of the squared coefficients.
    if is_confirmed and not third.dot(third) > 20 * threshold * threshold:
        return 0.0
    samples += [oracle.residuals(box.clip(x + place * shift)) for place in range(4, NOISE_SAMPLES + 1)]
    behind = [x - place * shift for place in range(NOISE_SAMPLES, 0, -1)]
    if np.array_equal(box.clip(behind[0]), behind[0]):
        samples = [*map(oracle.residuals, behind), *samples]
    variances, next_order = (_variances(samples, order) for order in (ORDER, ORDER + 1))
    noise = math.sqrt(variances.sum())
    if next_order.sum() < MIN_LEVELLING * noise * noise:
        return 0.0
    is_widespread = np.mean(variances > 1e-4 * variances.mean()) > MIN_NOISY_ROWS
    return NOISE_DEVIATIONS * noise if is_widespread and threshold < noise < math.inf else 0.0


def _variances(samples: list[np.ndarray], order: int) -> np.ndarray:
    """Each row's variance, if its differences of this order are noise alone."""
    return np.mean(np.diff(samples, order, axis=0) ** 2, axis=0) / math.comb(2 * order, order)


class NoisyDifferences(CentralDifferences):
    """Central differences along the axes of the last Jacobian, so that each has a like effect on the fit.

    Along single parameters, a combination of them with a faint effect would be the small difference of large,
    noisy columns. The errors would come out far too small. Only near a bound are such differences used.
    """

    max_blur, max_steps = 1.0, 40
    _axes: np.ndarray | None = None

    def _fill(self, x: np.ndarray, residuals: np.ndarray, wanted: list[int]) -> None:
        if not wanted:
            return
        if self._axes is None:
            super()._fill(x, residuals, wanted)
            self._find_axes(wanted)
        box, axes = self.oracle.box, self._axes
        assert axes is not None
        reach = np.abs(axes / np.maximum(np.abs(x), box.typical)).max(axis=1, keepdims=True)
        shifts = axes * np.minimum(self._effect, MAX_AXIS_STEP / reach)
        if all(np.array_equal(box.clip(points), points) for points in (x + shifts, x - shifts)):
            changes = (
                np.array(
                    [self.oracle.residuals(x + shift) - self.oracle.residuals(x - shift) for shift in shifts]
                )
                / 2
            )
            self._block[wanted] = np.linalg.solve(shifts[:, wanted], changes)
            # An axis whose effect is within the noise may have none.
            is_clear = np.linalg.norm(changes, axis=1).min() > self._error
        else:
            super()._fill(x, residuals, wanted)
            is_clear = True
        self._errors[:] = (
            self.oracle.precision**0.5 if is_clear else self._error / self._effect / DEPENDENCE_MARGIN
        )
        self._find_axes(wanted)

    def _find_axes(self, varied: list[int]) -> None:
        """Directions, as rows, that change the fit by orthogonal vectors of length 1."""
        columns = np.nan_to_num(self._block[varied])
        norms = np.maximum(np.linalg.norm(columns, axis=1), self._error)
        _, values, directions = np.linalg.svd(np.linalg.qr(columns.T / norms, mode="r"))
        values = np.pad(values, (0, len(varied) - len(values))) + self.oracle.precision
        self._axes = np.zeros((len(varied), self.engine.size))
        self._axes[:, varied] = directions / values[:, None] / norms
