"""Fit, save and score a model on a loaded table."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.descent.run import Progress, Run, Verdict
from thalweg.model.checkpoint import Checkpoint
from thalweg.model.dataset import Dataset
from thalweg.model.fit import LinearFit, fit_linear
from thalweg.model.model import Model
from thalweg.model.scores import score_block


class Trained(NamedTuple):
    model: Model
    run: Run
    metrics: dict[str, dict[str, float | None]]
    saved_in: str | None


def train(
    data: Dataset,
    model_path: str | None = None,
    resume: bool = False,
    cluster: str | None = None,
    n_jobs: int | None = None,
    watch: Callable[[str, int, None, float | None], None] | None = None,
) -> Trained:
    """`watch` is told the phase, the rows visited so far, None for the share that is done, and the loss."""
    checkpoint = Checkpoint(model_path, _blank(data)) if model_path else None
    start = checkpoint.start() if checkpoint and resume else None

    def see(progress: Progress) -> None:
        if checkpoint:
            checkpoint.see(progress)
        if watch:
            watch("fitting", progress.nit * data.blocks.rows, None, progress.loss)

    if watch:
        watch("fitting", 0, None, None)
    options = replace(
        data.options, descent=replace(data.options.descent, callback=see if checkpoint or watch else None)
    )
    with ExitStack() as connected:
        blocks = data.blocks
        if cluster is not None:
            from thalweg.blocks.cluster import OnCluster, connect

            blocks = OnCluster.of(connected.enter_context(connect(cluster, n_jobs)), blocks)
        fit = fit_linear(blocks, options, len(data.classes or ()), start, data.names)
        model = Model.of(fit, options, **data.table)
        saved_in = checkpoint.finish(model) if checkpoint else None
        # After Ctrl-C, one more pass over a large table would keep the user waiting.
        hurried = fit.run.verdict == Verdict.STOPPED and (blocks.costly or blocks.stored > 1 << 26)
        parts = {} if hurried else {"train": blocks, "test": data.test}
        metrics = {name: part.total(score_block, model).metrics() for name, part in parts.items() if part}
    if fit.run.landscape is not None:
        landscape: Any = fit.run.landscape
        landscape.target_name, landscape.classes = model.target, data.classes
    return Trained(model, fit.run, metrics, saved_in)


def _blank(data: Dataset) -> Model:
    """The model before the fit."""
    classes, options = len(data.classes or ()), data.options
    coef = np.zeros((classes if classes > 2 else 1, len(data.names)))
    shape = {"quantile": options.quantile, "tweedie": options.power}.get(options.loss, 0.0)
    run = Run(coef, 0.0, 0, 0, Verdict.STOPPED, "", None, "")  # type: ignore[arg-type]
    return Model.of(LinearFit(coef, np.zeros(len(coef)), 0.0, shape, run), options, **data.table)
