"""Four learning rates for one rule: too small, right, bouncing across the valley, and diverging."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from thalweg.core.run import Run, Verdict

MOST_TRIES = 8  # runs in one search for a rate
FEWEST_STEPS = 50  # enough for a bounce or a divergence to show
TOO_SMALL = 100  # times below the right rate
TOO_LARGE = {"10 times as large": 10, "100 times as large": 100}  # where no limit of stability is known
JUST_STABLE = 1 - 1e-7  # of the limit: the bounces across the valley neither grow nor die away
UNSTABLE = 1.1  # of the limit: the run diverges, but slowly enough to be followed


def four_rates(descend: Callable[..., Run], max_iter: int | None) -> Iterator[tuple[str, Run]]:
    """Runs at four rates on either side of the limit of stability, each labelled by what it did."""
    probe = descend(max_iter=1, tol=None, callback=None)
    rate, limit = probe.learning_rate or 1.0, probe.rate_limit or math.inf
    right = descend(learning_rate=rate)
    if not right.success and right.verdict != Verdict.STOPPED:
        right = min(right, descend(), key=lambda run: run.fun)  # a rate may have to change on the way
    if right.verdict == Verdict.STOPPED:
        yield "right", right
        return
    budget = max_iter or max(FEWEST_STEPS, right.nit * (1 + right.success))

    def at(rate: float) -> Run:
        return descend(learning_rate=rate, max_iter=budget)

    yield "too small", at(rate / TOO_SMALL)
    yield "right", right
    if limit == math.inf:  # a rule that divides by the gradient's size has no limit
        yield from ((label, at(factor * rate)) for label, factor in TOO_LARGE.items())
        return
    bouncing = _search(at, Verdict.OSCILLATING, rate, limit * JUST_STABLE)
    yield "bouncing" if bouncing.verdict == Verdict.OSCILLATING else "near the limit", bouncing
    rate = max(bouncing.learning_rate or limit, limit)
    diverging = _search(at, Verdict.DIVERGED, rate, UNSTABLE * rate)
    yield "diverging" if diverging.verdict == Verdict.DIVERGED else "far too large", diverging


def four_rates_on_batches(descend: Callable[..., Run]) -> Iterator[tuple[str, Run]]:
    """On batches no limit of stability is known, so the rates are multiples of the one that trials find."""
    right: Any = descend()
    yield "right", right
    for label, factor in {"too small": 1 / TOO_SMALL, **TOO_LARGE}.items():
        yield label, descend(learning_rate=factor * right.learning_rate, schedule=right.settings["schedule"])


def _search(at: Callable[[float], Run], wanted: Verdict, stable: float, rate: float) -> Run:
    """A run that ends as `wanted`, found by geometric bisection from `rate`.

    The limit is only a first guess, because the curvature changes along a path.
    """
    unstable, runs = math.inf, []
    for _ in range(MOST_TRIES):
        runs.append(at(rate))
        if runs[-1].verdict in (wanted, Verdict.STOPPED):
            return runs[-1]
        stable, unstable = (stable, rate) if runs[-1].verdict == Verdict.DIVERGED else (rate, unstable)
        rate = min(2 * stable, math.sqrt(stable * unstable))
    if wanted == Verdict.OSCILLATING and unstable == math.inf:  # no rate is too large, so none bounces
        return runs[0]
    return next((run for run in reversed(runs) if run.verdict != Verdict.DIVERGED), runs[-1])
