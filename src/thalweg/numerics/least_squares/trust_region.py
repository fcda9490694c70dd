"""The step: minimise ‖J·p + r‖ subject to ‖D·p‖ ≤ radius and the bounds (Moré, 1978).

D is zero for the linear parameters, so they are always solved for exactly. That makes the step Kaufman's
(1975) for variable projection.
"""

import math
from typing import Any

from thalweg.numerics.least_squares.qr import (
    back_substitute,
    forward_substitute,
    magnitude,
    squares,
    triangularize,
)

SCALE_DECAY = 0.5  # the most that a column's scale falls in a step, so that a fading parameter can't run off
FIRST_STEP = 0.5  # the share of its size by which the first step may change a parameter that isn't linear
# Rates and widths have poles at zero, and another model beyond. So no step leaps across it from afar.
MAX_SHRINKAGE, AIMED_SHRINKAGE = 0.9, 0.7
SIGNIFICANCE = 3.0  # standard errors, within which a value can't be told from zero
CLEAR_SIGN = 0.25  # a start's sign is kept only against a solved value below this share of it
RADIUS_SLACK = 1.1  # a step this much longer than the radius is near enough
MAX_DAMPING_ROUNDS = 20  # Newton's method for the damping usually needs two
POOR_RATIO, GOOD_RATIO = 0.25, 0.75  # of the actual to the predicted fall
RADIUS_CUT, RADIUS_GROWTH = 0.35, 2.0  # times the step, after a poor one and after a good one


def update_scales(state: Any) -> None:
    """Follow the length of each column, less the part that the linear parameters can make up for."""
    for column in range(state.free_linear, state.free):
        index = state.order[column]
        length = math.sqrt(squares(state.ordered, column, state.free_linear, column + 1))
        state.scales[index] = max(SCALE_DECAY * state.scales[index], length)


def update_radius(state: Any, ratio: float) -> None:
    """Shrink or widen the region by how well the last step's fall was predicted."""
    if state.step_length == 0:  # only linear parameters moved
        return
    if not ratio > POOR_RATIO:
        state.radius = RADIUS_CUT * min(state.radius, state.step_length)
    elif ratio > GOOD_RATIO:
        state.radius = RADIUS_GROWTH * state.step_length


def find_step(state: Any) -> None:
    """Set `step` to the best one within the trust region and the bounds."""
    unexplained = math.sqrt(squares(state.ordered, state.size, state.free_linear, state.size + 1))
    if state.radius == 0:
        state.radius = unexplained
    for column in range(state.free):
        index = state.order[column]
        # A faint column must not let its parameter leap.
        least = unexplained / (FIRST_STEP * magnitude(state, state.x, index))
        state.weights[column] = max(state.scales[index], least) if column >= state.free_linear else 0.0
        state.step[column], state.pinned[column] = -state.ordered[state.size, column], False
    back_substitute(state.ordered, state.free, state.step)
    damping = _fit_to_radius(state, 0.0)
    for _ in range(MAX_DAMPING_ROUNDS):
        shrinkage = _greatest_shrinkage(state)
        if not shrinkage > MAX_SHRINKAGE:
            break
        state.radius = _weighted_length(state) * AIMED_SHRINKAGE / shrinkage
        damping = _fit_to_radius(state, damping)
    while _pin_first_breakpoint(state):
        _solve_damped(state, damping)
    state.step_length = _weighted_length(state)


def _weighted_length(state: Any) -> float:
    """‖D·step‖."""
    total = 0.0
    for column in range(state.free):
        total += (state.weights[column] * state.step[column]) ** 2
    return math.sqrt(total)


def _greatest_shrinkage(state: Any) -> float:
    """The largest share of its magnitude by which the step takes a nonlinear parameter towards zero."""
    greatest = 0.0
    for column in range(state.free_linear, state.free):
        index = state.order[column]
        if state.step[column] * state.x[index] < 0:
            greatest = max(greatest, abs(state.step[column]) / magnitude(state, state.x, index))
    return greatest


def _fit_to_radius(state: Any, damping: float) -> float:
    """Damp the step further until it fits the region, and return the damping λ.

    It is Newton's method on 1/‖D·p(λ)‖ = 1/radius (Nocedal and Wright, algorithm 4.3).
    """
    for _ in range(MAX_DAMPING_ROUNDS):
        length = _weighted_length(state)
        if not length > RADIUS_SLACK * state.radius:
            break
        for column in range(state.free):
            state.solution[column] = (
                state.weights[column] * state.step[column] / length * state.weights[column]
            )
        forward_substitute(state.damped if damping > 0 else state.ordered, state.free, state.solution)
        slope = 0.0
        for column in range(state.free):
            slope += state.solution[column] ** 2
        damping += (length / state.radius - 1) / slope
        _solve_damped(state, damping)
    return damping


def _solve_damped(state: Any, damping: float) -> None:
    """Minimise ‖R·p + q‖² + λ‖D·p‖² over the entries of the step that aren't pinned, by QR."""
    free, count = state.free, 0
    for column in range(free):
        if not state.pinned[column]:
            for row in range(free):
                state.block[count, row], state.block[count, free + row] = state.ordered[column, row], 0.0
            state.block[count, free + column] = math.sqrt(damping) * state.weights[column]
            state.moving[count] = column
            count += 1
    for row in range(free):
        state.block[count, row], state.block[count, free + row] = state.ordered[state.size, row], 0.0
        for column in range(row, free):
            if state.pinned[column]:
                state.block[count, row] += state.ordered[column, row] * state.step[column]
    triangularize(state.block, count + 1, 2 * free, state.damped)
    for place in range(count):
        state.solution[place] = -state.damped[count, place]
    back_substitute(state.damped, count, state.solution)
    for place in range(count):
        state.step[state.moving[place]] = state.solution[place]


def _pin_first_breakpoint(state: Any) -> bool:
    """Pin the parameter that the step takes out of bounds first to its bound. False if there is none."""
    first, first_share, first_room = -1, 1.0, 0.0
    for column in range(state.free):
        index, step = state.order[column], state.step[column]
        room = (state.upper[index] if step > 0 else state.lower[index]) - state.x[index]
        if not state.pinned[column] and abs(room) < first_share * abs(step):
            first, first_share, first_room = column, abs(room / step), room
    if first >= 0:
        state.step[first], state.pinned[first] = first_room, True
    return first >= 0


def find_linear_step(state: Any) -> None:
    """Set `step` to the exact solution for the linear parameters, with the others held."""
    for column in range(state.free):
        state.step[column] = -state.ordered[state.size, column] if column < state.free_linear else 0.0
    back_substitute(state.ordered, state.free_linear, state.step)


def keep_doubtful_signs(state: Any) -> bool:
    """Where a linear step would just carry a parameter past zero, stop as far short of it. True if any did.

    A start's sign says whether to look for a peak or a dip, and that decides which way the other parameters
    go. A solved value that the data can't tell from zero is no reason to overrule it.
    """
    variance = squares(state.ordered, state.size, state.free_linear, state.size + 1) / state.rows
    is_kept = False
    for column in range(state.free_linear if state.free_linear < state.free else 0):
        index = state.order[column]
        start, solved = state.x[index], state.x[index] + state.step[column]
        is_doubtful = (solved * state.norms[index]) ** 2 < SIGNIFICANCE**2 * variance
        if is_doubtful and -CLEAR_SIGN < solved / start < 0:
            state.step[column], is_kept = -solved - start, True
    return is_kept


def predicted_fall(state: Any) -> float:
    """‖r‖² − ‖J·step + r‖², without the cancellation of that difference."""
    fall = 0.0
    for row in range(state.free):
        change = 0.0
        for column in range(row, state.free):
            change += state.ordered[column, row] * state.step[column]
        fall -= change * (change + 2 * state.ordered[state.size, row])
    return fall


def take_step(state: Any, origin: Any) -> bool:
    """Set `trial` to `origin` + `step`, within the bounds. Returns whether a bound was reached."""
    reached = False
    for index in range(state.size):
        state.trial[index] = origin[index]
    for column in range(state.free):
        index, step = state.order[column], state.step[column]
        bound = state.upper[index] if step > 0 else state.lower[index]
        # Compared as distances, so that a pinned parameter lands exactly on its bound.
        if step != 0 and abs(step) >= abs(bound - origin[index]):
            state.trial[index], reached = bound, True
        else:
            state.trial[index] = min(max(origin[index] + step, state.lower[index]), state.upper[index])
    return reached
