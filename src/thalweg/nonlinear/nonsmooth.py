"""Tests for points where f isn't smooth: kinks, jumps and poles."""

from itertools import pairwise

import numpy as np

from thalweg.core.wording import functions as wording
from thalweg.nonlinear.box import RESOLUTION, generic_direction
from thalweg.nonlinear.gradient_sampling import examine_kink
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.oracle import SIGNIFICANT_CHANGE, Evaluation, Oracle

# f rises as distanceᵖ, with p = 0 at a jump, 1 at a kink and 2 where it is smooth. A measured p is inexact.
MAX_JUMP_ORDER, MIN_KINK_ORDER, MIN_SMOOTH_ORDER = 0.2, 0.8, 1.7
LADDER = 30  # the factor between the distances at which p is measured
ORDER_DISTANCES = RESOLUTION / LADDER ** np.arange(4)

POLE_DISTANCES = np.logspace(-3, -7, 5)
POLE_STEADINESS = 0.9  # towards a pole, no gain falls below this share of the one before

RADIUS_FACTOR = 10  # gradients are sampled within this many times `tol`, and then within this part of it


def growth_order(oracle: Oracle, at: Evaluation) -> float:
    """The least p with which the second difference grows as distanceᵖ, where it stands clear of the noise.

    It is NaN if f is undefined nearby.
    """
    direction = oracle.box.probe_scale(at.x) * generic_direction(len(at.x), phase=2.0, frequency=3)
    sizes = [oracle.second_difference(at, distance * direction) for distance in ORDER_DISTANCES]
    clear = SIGNIFICANT_CHANGE * oracle.noise(at.f)
    orders = [np.log(far / near) / np.log(LADDER) for far, near in pairwise(sizes) if near > clear < far]
    return min(orders, default=2.0) if np.isfinite(sizes).all() else np.nan


def classify_nonsmooth_point(
    oracle: Oracle, at: Evaluation, order: float, tol: float
) -> wording.Cause | None:
    """A jump, or a kink that can't be crossed. None where f is smooth, or its kink is stationary."""
    if order < MAX_JUMP_ORDER:
        return wording.Jump()
    if not order < MIN_SMOOTH_ORDER or len(at.x) == 1:
        return None
    # The wider sample gives the verdict, and long steps along the kink. The narrower adds the last digits.
    wide = examine_kink(oracle, at, tol * RADIUS_FACTOR, tol, 0.0)
    narrow = examine_kink(oracle, at, tol / RADIUS_FACTOR, tol, tol * tol * (oracle.start_value - at.f))
    return (narrow and wide) if order > MIN_KINK_ORDER else wording.Kink()


def is_pole(oracle: Oracle, at: Evaluation) -> bool:
    """Whether f falls without limit towards `at`, as log|x| and -1/|x| do towards 0.

    Then each tenfold approach lowers f by as much as the one before, or by a steady factor more.
    """
    box = oracle.box
    if isinstance(oracle, LeastSquaresOracle):  # which can't fall below zero
        return False
    back = box.uncapped_scale(at.x) * np.sign(box.start - at.x)
    gains = -np.diff([oracle.value(box.clip(at.x + distance * back)) for distance in POLE_DISTANCES])
    factors = gains[1:] / gains[:-1]
    return bool(gains[0] > 0 and factors.min() > POLE_STEADINESS * max(1.0, factors.max()))
