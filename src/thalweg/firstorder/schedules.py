"""Learning-rate schedules: the factor on the learning rate at step t of `total`.

`inverse_sqrt` is 1 / √(t + 1), the classical decay for SGD on a convex loss (Zinkevich, 2003). `cosine` is
cosine annealing, (1 + cos(π·t / total)) / 2 (Loshchilov and Hutter, 2017), without restarts. `warmup_cosine`
multiplies that by a ramp from 0 to 1 over the first fifth of the steps, which lets a network bear a higher
rate (Goyal and others, 2017).
"""

from collections.abc import Callable

import numpy as np

from thalweg.errors import is_number, require

WARMUP_SHARE = 0.2  # of the steps: long enough to matter even in a trial of a few dozen


def _cosine(t: np.ndarray, total: int) -> np.ndarray:
    return (1 + np.cos(np.pi * t / total)) / 2


SCHEDULES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "constant": lambda t, total: np.ones(len(t)),
    "inverse_sqrt": lambda t, total: 1 / np.sqrt(t + 1),
    "cosine": _cosine,
    "warmup_cosine": lambda t, total: np.minimum(1, (t + 1) / (WARMUP_SHARE * total)) * _cosine(t, total),
}


def schedule_factors(schedule: str | Callable[[int], float], t: int, count: int, total: int) -> np.ndarray:
    """The factors for `count` steps from step `t` on, by name or from a user's own `schedule(t)`."""
    if schedule == "constant":
        return np.ones(count)
    if isinstance(schedule, str):
        return SCHEDULES[schedule](np.arange(t, t + count), total)
    values = [schedule(step) for step in range(t, t + count)]
    for step, value in enumerate(values, t):
        require(is_number(value) and value >= 0, f"schedule({step})", "a number from 0 up", value)
    return np.array(values, dtype=float)
