"""Keep a long fit's best point beside its model file, and go on from there."""

import os
import time
from contextlib import suppress

import numpy as np

from thalweg.core.run import Progress, Verdict
from thalweg.core.writing import is_stream
from thalweg.errors import InputError
from thalweg.glm.options import Options
from thalweg.kernels.losses import LOSSES
from thalweg.model.model import Model, Schema
from thalweg.model.saving import load, save

SUFFIX = ".checkpoint"
MIN_INTERVAL = 2.0  # seconds between checkpoints, so that a short fit writes none
INTERVAL_PER_SAVING_TIME = 30  # saving a large model then takes at most 3% of the time


class Checkpoint:
    """The file beside `model_path` from which a fit of this schema and these options can resume."""

    def __init__(self, model_path: str, schema: Schema, options: Options) -> None:
        self.model_path, self.path = model_path, model_path + SUFFIX
        self._schema, self._options = schema, options
        self._best: Progress | None = None
        self._due = time.monotonic() + MIN_INTERVAL

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and intercept to resume from."""
        path = self.path if os.path.exists(self.path) else self.model_path
        if not os.path.exists(path):
            raise InputError(f"there is nothing to resume: neither {self.model_path} nor {self.path} exists")
        saved, schema = load(path), self._schema
        for what, same in {
            "loss": saved.loss == self._options.loss,
            "target": saved.target == schema.target,
            "offset or exposure": saved.offset_columns == schema.offset_columns,
            "columns": saved.names == schema.names,
            "classes": np.asarray(saved.classes).tolist() == np.asarray(schema.classes).tolist(),
        }.items():
            if not same:
                raise InputError(f"can't resume from {path}: this fit differs from it in its {what}")
        return saved.coef, saved.intercept

    def update(self, progress: Progress) -> None:
        """Remember the best point, and save it when that is due."""
        if self._best is None or progress.loss <= self._best.loss:
            self._best = progress
        if (began := time.monotonic()) >= self._due and not is_stream(self.model_path):
            save(self._model_at(self._best), self.path, like=self.model_path)
            self._due = time.monotonic() + max(
                MIN_INTERVAL, INTERVAL_PER_SAVING_TIME * (time.monotonic() - began)
            )

    def _model_at(self, point: Progress) -> Model:
        outputs, options = self._schema.outputs, self._options
        x = point.x if options.fit_intercept else np.append(point.x, np.zeros(outputs))
        setting = vars(options).get(LOSSES[options.loss].setting or "")
        return Model(
            options.loss,
            0.0 if setting in (None, "auto") else setting,
            coef=x[:-outputs].reshape(outputs, -1),
            intercept=x[-outputs:],
            alpha=0.0,
            verdict=Verdict.STOPPED,
            message=f"a checkpoint at step {point.step:,}, with a loss of {point.loss:.7g}",
            method="",
            objective=point.loss,
            passes=point.nit,
            settings=dict(options.as_json),
            **self._schema.schema_fields(),
        )

    def finish(self, model: Model) -> str:
        """Save the model, and return where. One that was stopped never takes a finished one's place."""
        if model.verdict == Verdict.STOPPED and self._would_replace_finished():
            save(model, self.path, like=self.model_path)
            return self.path
        save(model, self.model_path)
        with suppress(FileNotFoundError):
            os.remove(self.path)
        return self.model_path

    def _would_replace_finished(self) -> bool:
        if is_stream(self.model_path) or not os.path.exists(self.model_path):
            return False
        try:
            return load(self.model_path).verdict != Verdict.STOPPED
        except InputError:  # it may be a newer version's
            return True
