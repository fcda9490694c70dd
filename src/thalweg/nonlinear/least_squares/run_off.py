"""Tell a minimum from a curve that tends to a simpler one as a parameter grows, as a wave can to a line.

Far out in such a valley the slope is below rounding, so no derivative can tell. The profile of the sum of
squares can: it doesn't rise further out, and rises gradually on the way back. A valley of true minima stays
level on the way back, or ends abruptly, and has no lower point.
"""

import math
from copy import copy

import numpy as np

from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares.engine import ROUNDING_MARGIN, Engine
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle

MAX_REFIT_STEPS = 200  # enough for a parameter to cross many powers of ten
NOTABLY_LOWER = 1 - 1e-6  # a sum of squares that is nearer to another may be the same minimum
MAX_WEAK_EFFECT = 1e-3  # a singular value of the Jacobian with unit columns: a valley's is far smaller
MIN_SHARE = 1e-3  # of a weak direction: a parameter with less has no part in it
MIN_GROWTH = 1e3  # a smaller parameter isn't far enough out for rounding to hide its slope
OUTWARDS, INWARDS = 2.0, 0.1  # the factors on the parameter from one point of its profile to the next
MAX_FIRST_RISE = 1e-2  # of the data's variation: a profile that leaves its level by more does so abruptly
MIN_RISE_GROWTH = 3.0  # from one point to the next. A rise as 1/parameter has 10


def refit(
    oracle: LeastSquaresOracle, x: np.ndarray, held: np.ndarray, steps: int, tol: float, quickly: bool = False
) -> Engine:
    """Levenberg-Marquardt from `x`, in the parameters that aren't `held`."""
    engine = oracle.new_engine(tol)
    engine.vector("lower")[held] = engine.vector("upper")[held] = x[held]
    jacobian = next(oracle.jacobians(engine)) if quickly else oracle.accurate_jacobian(engine)
    for _ in jacobian.descend(x, steps):
        pass
    return engine


def runaway_parameter(oracle: LeastSquaresOracle, x: np.ndarray, tol: float) -> int | None:
    """The parameter that has run off at `x`, if one has."""
    here = refit(oracle, x, np.zeros(len(x), bool), 0, tol)
    growths = _growths(oracle, x, here)
    index, box = int(growths.argmax()), oracle.box
    if growths[index] < MIN_GROWTH or not box.lower[index] < OUTWARDS * x[index] < box.upper[index]:
        return None
    held, level = np.arange(len(x)) == index, math.sqrt(oracle.value(x) * oracle.rows)
    size, rounding = abs(x[index]), oracle.model_noise or ROUNDING_MARGIN * float(here.state["error"])
    uncertainty = rounding + (1 - NOTABLY_LOWER) * level

    def profile(point: np.ndarray, factor: float) -> tuple[np.ndarray, float]:
        """The best point with the parameter multiplied by `factor`, and the rise in the residuals' length."""
        moved = copy(oracle)  # whose scales and rounding must be those of the new start
        moved.box = Box(np.where(held, factor * point, point), box.lower, box.upper, box.names)
        moved.measured_noise *= abs(moved.box.start[index]) / size
        try:
            engine = refit(moved, moved.box.start, held, MAX_REFIT_STEPS, tol)
        finally:
            oracle.evaluations, oracle.gradients = moved.evaluations, moved.gradients
        return engine.x.copy(), math.sqrt(engine.state["rss"]) - level

    if (outer_rise := profile(x, OUTWARDS)[1]) < -uncertainty:
        return index
    least_rise = math.inf  # of those that are beyond doubt. A refit that falls short overstates its own
    for _ in range(1 + math.ceil(math.log(growths[index], 1 / INWARDS))):
        x, rise = profile(x, INWARDS)
        if rise < -uncertainty or rise > MIN_RISE_GROWTH * least_rise:
            return index
        if not rise <= uncertainty:
            if not (outer_rise <= rounding and rise < MAX_FIRST_RISE * oracle.spread):
                return None
            least_rise = min(least_rise, rise)
    return None


def _growths(oracle: LeastSquaresOracle, x: np.ndarray, here: Engine) -> np.ndarray:
    """By what factor each parameter of a weak direction is beyond an ordinary size. The others get 0.

    The start may be far out itself, so that size is at most 1, and at most what makes a term as large as
    the data.
    """
    box, norms, growths = oracle.box, here.vector("norms"), np.zeros(len(x))
    varied = np.flatnonzero((box.lower < box.upper) & (norms > 0))
    if here.state["steps"] < 0 or not varied.size or not oracle.response_size:
        return growths
    _, effects, directions = np.linalg.svd(here.factor()[varied].T / norms[varied])
    weak = varied[(np.abs(directions[effects < MAX_WEAK_EFFECT]) > MIN_SHARE).any(axis=0)]
    ordinary = np.minimum(np.minimum(box.typical[weak], 1.0), oracle.response_size / norms[weak])
    growths[weak] = np.abs(x[weak]) / ordinary
    return growths
