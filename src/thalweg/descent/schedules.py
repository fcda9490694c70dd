"""Schedules: the share of the learning rate that applies at step t of `total`."""

from collections.abc import Callable

import numpy as np

SCHEDULES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "constant": lambda t, total: np.ones(len(t)),
    "inverse_sqrt": lambda t, total: 1 / np.sqrt(t + 1),
    "cosine": lambda t, total: (1 + np.cos(np.pi * t / total)) / 2,
}
