"""Keep a long fit's best point beside its model file, and go on from there."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from thalweg.descent.run import Progress, Verdict
from thalweg.errors import InputError
from thalweg.model.model import Model
from thalweg.model.saving import load, save

SUFFIX = ".checkpoint"
SECONDS = 2.0


class Checkpoint:
    """`blank` is the model that is being fitted, with coefficients of the right shape."""

    def __init__(self, model_path: str, blank: Model) -> None:
        self.model_path, self.path, self.blank = model_path, model_path + SUFFIX, blank
        self._best: Progress | None = None
        self._due = time.monotonic() + SECONDS

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercept to resume from."""
        path = self.path if os.path.exists(self.path) else self.model_path
        if not os.path.exists(path):
            raise InputError(f"there is nothing to resume: neither {self.model_path} nor {self.path} exists")
        saved = load(path)
        facts: Callable[[Model], tuple[object, ...]] = lambda model: (  # noqa: E731
            model.loss,
            model.target,
            model.encoder and model.encoder.names,
            None if model.classes is None else model.classes.tolist(),
        )
        for what, old, new in zip(
            ("loss", "target", "columns", "classes"), facts(saved), facts(self.blank), strict=True
        ):
            if old != new:
                raise InputError(f"can't resume from {path}: this fit differs from it in its {what}")
        return saved.coef, saved.intercept

    def see(self, progress: Progress) -> None:
        if self._best is None or progress.loss <= self._best.loss:
            self._best = progress
        if (began := time.monotonic()) >= self._due and _is_plain_file(self.model_path):
            coef, intercept = np.split(self._best.x, [self.blank.coef.size])
            model = replace(
                self.blank,
                coef=coef.reshape(self.blank.coef.shape),
                intercept=intercept if len(intercept) else self.blank.intercept,
                message=f"a checkpoint at step {self._best.step:,}, with a loss of {self._best.loss:.7g}",
            )
            save(model, self.path)
            self._due = time.monotonic() + max(SECONDS, 30 * (time.monotonic() - began))

    def finish(self, model: Model) -> str:
        """Save the model, and return where. One that was stopped never takes a finished one's place."""
        if model.verdict == Verdict.STOPPED and self._would_replace_finished():
            save(model, self.path)
            return self.path
        save(model, self.model_path)
        with suppress(FileNotFoundError):
            os.remove(self.path)
        return self.model_path

    def _would_replace_finished(self) -> bool:
        try:
            return os.path.isfile(self.model_path) and load(self.model_path).verdict != Verdict.STOPPED
        except InputError:  # it may be a newer version's
            return True


def _is_plain_file(path: str) -> bool:
    return os.path.isfile(path) or not os.path.exists(path)
