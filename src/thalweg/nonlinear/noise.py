"""Measure a function's noise near a point, from the scatter of its values along a short line."""

import numpy as np

from thalweg.nonlinear.box import Box, generic_direction
from thalweg.nonlinear.differences import Evaluator

# Unevenly spaced, so that rounding can't line up with them, and to one side of a kink at the point itself.
_OFFSETS = np.array([1.0, 1.83, 3.11, 3.97, 5.29, 6.07, 7.41, 8.13, 9.37])
_CUBICS = np.linalg.qr(np.vander(_OFFSETS - _OFFSETS.mean(), 4))[
    0
]  # an orthonormal basis of the cubics on them
_DEGREES_OF_FREEDOM = len(_OFFSETS) - _CUBICS.shape[1]
LINE_SPAN = 10  # in the offsets' units
MIN_CHANGES = 6  # of the 8 pairs of neighbours: with fewer, the line is too short to show the rounding
NOISE_DEVIATIONS = 4  # the largest error, in standard deviations
NOISE_LINE_LENGTHS = (1e-11, 1e-8, 1e-6, 1e-4, 1e-2)  # relative, from near rounding to barely local
MIN_LINE_LENGTH = 1e-13  # of a variable: on a shorter line, rounding makes the points coincide
SHORTER_LINE = 300  # the points on the shortest line are then some ten units in the last place apart


def scatter(function: Evaluator, box: Box, x: np.ndarray, line: np.ndarray) -> tuple[float, bool]:
    """About the largest error round a cubic between `x` and `x + line`, and whether most values differ."""
    step = box.inward(x, line) / LINE_SPAN
    values = np.array([function(x + offset * step) for offset in _OFFSETS])
    values = (values - values[0]).reshape(len(values), -1)
    rest = values - _CUBICS @ (_CUBICS.T @ values)
    deviation = np.nan_to_num(np.sqrt((rest * rest).sum() / _DEGREES_OF_FREEDOM), posinf=0.0)
    changes = np.count_nonzero(np.diff(values, axis=0).any(axis=1))
    return NOISE_DEVIATIONS * float(deviation), bool(changes >= MIN_CHANGES)


def _resolves_start(function: Evaluator, box: Box) -> bool:
    """Whether the function changes over the shortest of the lines at the start."""
    step = box.inward(box.start, NOISE_LINE_LENGTHS[0] * box.typical * generic_direction(len(box.start)))
    return bool(np.any(function(box.start + step) != function(box.start)))


def measure_noise(function: Evaluator, box: Box, x: np.ndarray, usual: float) -> float:
    """About the largest error in the function near `x`: the scatter round a cubic along a short line.

    The idea is that of Moré and Wild (2011), with a fitted polynomial in place of their table of differences.
    `usual` is the noise that rounding alone would explain.
    """
    direction = box.probe_scale(x) * generic_direction(len(x))

    def along(length: float) -> tuple[float, bool]:
        return scatter(function, box, x, length * direction)

    # The shortest line on which the values differ tells noise from the function's own fine features.
    shortest = MIN_LINE_LENGTH * np.abs(x / box.probe_scale(x)).max()  # a scale can be far below its variable
    for length in (each for each in NOISE_LINE_LENGTHS if each > shortest):
        noise, varies = along(length)
        if varies:
            break
        if length == NOISE_LINE_LENGTHS[0] and _resolves_start(function, box):
            return 0.0  # f isn't rounded coarsely but truly level here, and a longer line would meet a hinge
    if noise <= usual:
        return noise
    # A kink or a sharp bend on the line looks like noise too, but not on a shorter line to the other side.
    again, varies = along(-length / SHORTER_LINE)
    if not varies:
        again = along(-length)[0]
    elif usual < again < noise / SHORTER_LINE:  # it falls as f's own shape does, so it may still be that
        again = along(length / SHORTER_LINE**2)[0] or again
    return min(noise, max(usual, again))
