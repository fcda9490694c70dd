"""Four learning rates, and one that decays."""

from functools import partial
from typing import Any

import thalweg as tw
from thalweg.views.lessons import only, steps_to
from thalweg.views.runs import Picture


def experiment() -> dict[str, tw.Run]:
    bowl, start = "x^2 + 10*y^2", {"x": -4, "y": 1}
    runs = dict(tw.compare(bowl, start, methods="gd"))
    runs["η/√(t+1)"] = tw.minimize(
        bowl, start, method="gd", learning_rate=runs["diverging"].learning_rate, schedule="inverse_sqrt"
    )
    return runs


def explain(runs: dict[str, tw.Run]) -> list[str]:
    small, right, bouncing, diverging, decaying = runs.values()
    return [
        "The steepest curvature λ of x² + 10y² is 20, across the valley. Each step multiplies y by 1 − ηλ, "
        f"so descent is stable only while the rate η is below 2/λ = {diverging.rate_limit:.3g}.",
        f"At {right.learning_rate:.3g} the loss falls from {right.history.loss[0]:.3g} to below 0.001 in "
        f"{steps_to(right, 0.001)} steps. At {small.learning_rate:.3g} it is still {small.fun:.3g} after "
        f"{small.nit}. At the limit itself it bounces from wall to wall, and is still "
        f"{bouncing.fun:.3g} after {bouncing.nit}. At {diverging.learning_rate:.3g} each bounce is wider "
        f"than the last: by step {diverging.nit} the loss is {diverging.history.loss[-1]:,.0f}.",
        "A rate that decays as η/√(t+1) forgives too large a start. From that same "
        f"{decaying.learning_rate:.3g} it converges, though it takes {steps_to(decaying, 0.001):,} steps to "
        "get below 0.001, because the late ones are so short.",
    ]


def pictures(runs: dict[str, tw.Run]) -> list[Picture]:
    contour = partial(tw.plot.contour, xlim=(-4.5, 1), ylim=(-2.5, 2.5))
    four = only(runs, "small", "right", "bouncing", "diverging")
    return [
        Picture("Four rates", partial(contour, four)),
        Picture("Their first steps", partial(_first_steps, four)),
        Picture(
            "The diverging rate, and the same rate decaying", partial(contour, only(runs, "diverging", "√"))
        ),
        Picture("The whole of each run", partial(tw.plot.loss, runs)),
    ]


def _first_steps(runs: dict[str, tw.Run], ax: Any) -> None:
    tw.plot.loss(runs, scale="linear", ax=ax).set(xscale="linear", xlim=(0, 40), ylim=(-1, 50))
