"""Four learning rates, and one that decays."""

from functools import partial
from typing import Any

import thalweg as tw
from thalweg.views.lessons import Scenes, only
from thalweg.views.outcomes import steps_needed
from thalweg.views.sections import Picture, Section

MAP: dict[str, Any] = {"xlim": (-4.5, 1), "ylim": (-2.5, 2.5)}


def experiment() -> dict[str, tw.Run]:
    valley = partial(tw.minimize, "x^2 + 10*y^2", {"x": -4, "y": 1}, method="gd")
    return {
        "too small": valley(learning_rate=0.0005, max_iter=300),
        "right": valley(learning_rate=0.05),
        "bouncing": valley(learning_rate=0.1, max_iter=300),
        "diverging": valley(learning_rate=0.11),
        "decaying": valley(learning_rate=0.11, schedule="inverse_sqrt"),
    }


def scenes() -> Scenes:
    runs = {
        "too small": {"method": "gd", "learning_rate": 0.0005, "max_iter": 300},
        "right": {"method": "gd", "learning_rate": 0.05},
        "bouncing": {"method": "gd", "learning_rate": 0.1, "max_iter": 300},
        "diverging": {"method": "gd", "learning_rate": 0.11},
        "decaying": {"method": "gd", "learning_rate": 0.11, "schedule": "inverse_sqrt"},
    }
    return {"Five rates": {"formula": "x^2 + 10*y^2", "start": {"x": -4, "y": 1}, "runs": runs} | MAP}


def sections(runs: dict[str, tw.Run]) -> list[Section]:
    small, right, bouncing, diverging, decaying = runs.values()
    four, two = only(runs, "small", "right", "bouncing", "diverging"), only(runs, "diverging", "decaying")
    return [
        Section(
            "Four rates in one valley",
            [
                "The valley x² + 10y² curves most steeply along y, where its second derivative λ is 20. A "
                "step at the learning rate η multiplies y by 1 − ηλ. So y shrinks only while the rate is "
                f"below 2/λ = {diverging.rate_limit:.3g}.",
                f"At a rate of {right.learning_rate:.3g}, the run reaches the minimum in "
                f"{steps_needed(right)} steps. At {small.learning_rate:.3g} it creeps, and the loss is still "
                f"{small.fun:.3g} after {small.nit} steps. At the limit itself it bounces from wall to wall, "
                f"and the loss is still {bouncing.fun:.3g} after {bouncing.nit} steps. At "
                f"{diverging.learning_rate:.3g} each bounce is wider than the last, and by step "
                f"{diverging.nit} the loss is {diverging.history.loss[-1]:.4g}. The run is given up at "
                f"step {steps_needed(diverging)}.",
            ],
            [
                Picture("The paths", partial(tw.plot.contour, four, **MAP)),
                Picture("The loss over the first 40 steps", partial(_first_steps, four)),
            ],
        ),
        Section(
            "A rate that decays",
            [
                "A rate that falls as η/√(t+1), where t counts the steps, forgives a start that is too "
                f"large. From that same {decaying.learning_rate:.3g}, the run now converges. The price is "
                f"that its late steps are very short, so it needs {steps_needed(decaying):,} steps."
            ],
            [
                Picture("The same rate, constant and decaying", partial(tw.plot.contour, two, **MAP)),
                Picture("The loss over the whole of each run", partial(tw.plot.loss, runs)),
            ],
        ),
    ]


def _first_steps(runs: dict[str, tw.Run], ax: Any) -> None:
    tw.plot.loss(runs, scale="linear", ax=ax).set(xscale="linear", xlim=(0, 40), ylim=(-1, 50))
