"""How many steps `max_evaluations` and `max_time` leave room for, so that an automatic run can fit them."""

import math
import time

from thalweg.training.steps import Stepper

OVERHEAD = 2.0  # a step's whole time over its bare time: losses are measured, and parameters recorded
DESCENT_SHARE = 2 / 3  # of what is left, since the trials usually cost half as much as the descent
MOST_FOR_TRIALS = 0.5  # of what is left, where a search needs more trials than usual


class RemainingBudget:
    """What is left of a run's limits now. `began` is the `time.monotonic()` at the run's start."""

    def __init__(self, stepper: Stepper, began: float) -> None:
        self._stepper, budget = stepper, stepper.budget
        step_seconds = OVERHEAD * stepper.seconds_per_step() if budget.max_time else 1.0
        self._gradients_before, self._time_before = stepper.gradients, time.monotonic()
        self._gradients = (budget.max_evaluations or math.inf) - stepper.gradients
        self._seconds = began + (budget.max_time or math.inf) - self._time_before
        steps = {"max_evaluations": self._gradients, "max_time": self._seconds / step_seconds}
        self.setting = min(steps, key=steps.__getitem__)
        """The tighter limit."""
        self.descent_steps = max(1.0, DESCENT_SHARE * steps[self.setting])

    def allows_a_trial(self) -> bool:
        return (
            self._stepper.gradients - self._gradients_before < MOST_FOR_TRIALS * self._gradients
            and time.monotonic() - self._time_before < MOST_FOR_TRIALS * self._seconds
        )
