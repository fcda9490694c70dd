"""Levenberg-Marquardt with variable projection and bounds, which ends with a second-order test.

Each trial point is linearised. Its linear parameters are solved for again if that matters (Golub and Pereyra,
1973), and it is accepted if it is lower. Once the Gauss-Newton step is a small part of a standard error, the
Hessian is probed, and Newton's steps finish. Whatever isn't clearly a strict minimum ends as `UNCLEAR`.
"""

import math
from typing import Any

from thalweg.numerics.least_squares import optimality, trust_region
from thalweg.numerics.least_squares.optimality import rss_error, variance
from thalweg.numerics.least_squares.qr import choose_free, squares
from thalweg.numerics.least_squares.state import CONVERGED, LINEARIZE, PROBE, UNCLEAR

FIRST_NEARNESS = 1e-2  # standard errors: from here one Newton step usually gives every digit
NEARNESS_CUT = 1e-3  # a strongly curved model may pass the test only from much nearer
LAST_NEARNESS = 1e-6  # so there are two tries
MAX_NEWTON_STEPS = 4  # with one Hessian: if they don't converge, it doesn't describe the point
WORTH_PROJECTING = 0.1  # of a step's whole gain: less is left for the next step to collect
MAX_PROJECTIONS = 4  # of one trial: an amplitude that must fall by many powers of ten needs refinement
PROJECTION_PAUSE = 8  # steps: a linear solve that failed may have met mere rounding, so it is tried again
MOSTLY_LINEAR = 0.9  # of a failed step's predicted gain: with more, the linear parameters are suspect


def begin(state: Any) -> None:
    """Start a descent from `state.trial`. The first request is to linearise there."""
    state.request, state.steps, state.newton_steps = LINEARIZE, -1, -1
    state.rss = state.acceptable = math.inf
    state.radius, state.nearness, state.uses_projection = 0.0, FIRST_NEARNESS, True
    state.wants_linear_step = True
    for index in range(state.size):
        state.x[index], state.scales[index] = state.trial[index], 0.0


def advance(state: Any) -> int:
    """Take in the answer to the last request, and return the next."""
    has_probed = state.request == PROBE
    request = -1 if has_probed else _judge_trial(state)
    state.request = _next_request(state, has_probed) if request < 0 else request
    if state.request == CONVERGED:
        optimality.set_covariance(state)
    return state.request


def _judge_trial(state: Any) -> int:
    """Accept or reject the trial point. Returns a request if that needs one, and else -1."""
    size, total = state.size, 0.0
    for column in range(size + 1):
        total += squares(state.trial_factor, column, 0, column + 1)
    rss = squares(state.trial_factor, size, 0, size + 1) if total < math.inf else math.inf
    if rss < math.inf:
        choose_free(state, state.trial, state.trial_factor)
        if state.steps >= 0 and _project(state):
            return LINEARIZE
    is_hopeless = False
    if state.steps >= 0:
        ratio = (state.rss - rss) / state.predicted
        trust_region.update_radius(state, ratio)
        is_hopeless = state.is_modest and not ratio > trust_region.POOR_RATIO
    if rss < state.acceptable:
        _accept(state, rss)
        if not state.uses_projection and state.steps % PROJECTION_PAUSE == 0:
            state.uses_projection = True
            choose_free(state, state.x, state.factor)
        return UNCLEAR if is_hopeless else -1
    if state.steps < 0:
        return UNCLEAR
    if state.predicted_linear > MOSTLY_LINEAR * state.predicted:
        # Try the linear parameters alone. If even that fails, they may not be linear after all.
        state.wants_linear_step = state.uses_projection = state.step_length > 0
    choose_free(state, state.x, state.factor)
    if state.newton_steps >= 0:
        state.newton_steps = MAX_NEWTON_STEPS
    return UNCLEAR if is_hopeless else -1


def _project(state: Any) -> bool:
    """Solve for the trial's linear parameters, if that makes a notably better point of it."""
    gain = squares(state.ordered, state.size, 0, state.free_linear)
    fall = state.rss - squares(state.ordered, state.size, state.free_linear, state.size + 1)
    if state.projections_left == 0 or not (
        fall > 0 and gain > max(WORTH_PROJECTING * fall, rss_error(state))
    ):
        return False
    trust_region.find_linear_step(state)
    trust_region.take_step(state, state.trial)
    state.projections_left -= 1
    return True


def _accept(state: Any, rss: float) -> None:
    state.steps, state.rss = state.steps + 1, rss
    for column in range(state.size + 1):
        for row in range(state.size + 1):
            state.factor[column, row] = state.trial_factor[column, row]
    for index in range(state.size):
        state.x[index] = state.trial[index]


def _next_request(state: Any, has_probed: bool) -> int:
    """Test the current point if it is near a minimum, and else propose a step from it."""
    if has_probed:
        state.newton_steps = 0 if optimality.factorize_hessian(state) else MAX_NEWTON_STEPS
    if state.newton_steps >= MAX_NEWTON_STEPS:
        state.newton_steps, state.nearness = -1, state.nearness * NEARNESS_CUT
        if state.nearness < LAST_NEARNESS:
            return UNCLEAR
    if state.newton_steps >= 0 and state.free == state.measured_free and not state.has_dependent:
        return _newton_step(state)
    state.newton_steps = -1
    remaining = squares(state.ordered, state.size, 0, state.free)
    nearness = LAST_NEARNESS if state.has_dependent else state.nearness
    if remaining > max(nearness * nearness * variance(state), rss_error(state)):
        return _gauss_newton_step(state)
    optimality.invert(state)
    if state.has_dependent or not state.blur <= state.max_blur or not optimality.place_probes(state):
        return UNCLEAR
    state.measured_free = state.free
    return PROBE


def _gauss_newton_step(state: Any) -> int:
    """Propose a step in the trust region. A start whose linear parameters are off first gets those right."""
    state.predicted_linear = squares(state.ordered, state.size, 0, state.free_linear)
    state.projections_left, is_linear_step = MAX_PROJECTIONS, False
    remaining = squares(state.ordered, state.size, 0, state.free)
    if state.wants_linear_step and state.predicted_linear > WORTH_PROJECTING * remaining:
        trust_region.find_linear_step(state)
        if state.steps == 0 and trust_region.keep_doubtful_signs(state):
            state.projections_left = 0
        is_linear_step = not trust_region.take_step(state, state.x)
        state.step_length = 0.0
    state.wants_linear_step = False
    if not is_linear_step:
        trust_region.update_scales(state)
        trust_region.find_step(state)
        trust_region.take_step(state, state.x)
    state.predicted, state.acceptable = trust_region.predicted_fall(state), state.rss
    state.is_modest = not state.predicted > max(rss_error(state), state.min_gain * variance(state))
    return LINEARIZE if state.predicted > 0 else UNCLEAR


def _newton_step(state: Any) -> int:
    """Propose Newton's step with the probed Hessian, or finish if it is negligible."""
    optimality.invert(state)
    length = optimality.find_newton_step(state)
    if length <= state.error or (state.is_rough and length * length <= rss_error(state)):
        return CONVERGED
    reaches_bound = trust_region.take_step(state, state.x)
    state.predicted = length * length
    if optimality.is_within_tolerance(state, length):
        # So short a step is safe to take unseen, and it gains several more digits.
        for index in range(state.size):
            state.x[index] = state.trial[index]
        state.rss = max(state.rss - trust_region.predicted_fall(state), 0.0)
        return CONVERGED
    state.newton_steps = MAX_NEWTON_STEPS if reaches_bound else state.newton_steps + 1
    # The gain may be too small for the sums of squares to show.
    state.acceptable = state.rss + rss_error(state)
    state.step_length, state.predicted_linear, state.projections_left = 0.0, 0.0, 0
    state.wants_linear_step = state.is_modest = False
    return LINEARIZE
