"""One whole run on batches: the descent, another if an automatic rate blew up, and the result."""

import time

import numpy as np

from thalweg.core.driver import drive
from thalweg.core.progress import Bar
from thalweg.core.run import Run, Verdict
from thalweg.core.wording import training as wording
from thalweg.firstorder.diagnosis import two_digits
from thalweg.nonlinear.budget import Budget
from thalweg.nonlinear.results import active_bounds
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.training.diagnosis import SAFE_CUT, explain
from thalweg.training.oracle import ModelOracle
from thalweg.training.results import LearningCurve, TrainingRun
from thalweg.training.rows import Subset
from thalweg.training.solver import BatchSolver
from thalweg.training.steps import Stepper

MAX_RETRIES = 2  # each at a rate that is `SAFE_CUT` times lower
DRAWN_ROWS = 1000  # a map takes hundreds of losses, so it takes them on a sample


def train(stepper: Stepper, held: Subset | None, settings: FunctionSettings, seed: int) -> TrainingRun:
    """Run the rule, and leave the result in the model."""
    began, model = time.perf_counter(), stepper.model
    budget = stepper.budget = Budget(settings.max_evaluations, settings.max_time)
    with np.errstate(all="ignore"), Bar() as bar:
        solver = BatchSolver(stepper, held, settings, seed, explain, bar)
        run = drive(solver, settings)
        for _ in range(MAX_RETRIES):
            if not solver.is_automatic or not _failed_by_its_rate(run) or solver.rate is None:
                break
            model.restore(solver.first.snapshot)
            solver.rate, stepper.budget = two_digits(solver.rate / SAFE_CUT), budget
            run = drive(solver, settings)

    blew_up = isinstance(run.ending, wording.BlewUp)
    is_whole = solver.last.passes == solver.passes and not blew_up
    result = solver.last if settings.tol == 0 and is_whole else solver.best
    model.install(result.theta)
    model.restore(result.snapshot)
    run.x, run.fun, run.learning_rate = model.to_numpy(result.theta), result.loss, solver.rate
    run.names, run.landscape = stepper.box.names, _landscape(stepper, seed)
    run.fixed_length = is_whole and settings.tol == 0
    if solver.trace:
        run.history = solver.trace.history(run.history.step[-1])
    if solver.is_automatic and solver.rate is not None:
        run.ending = wording.WithChoice(run.ending, solver.repeating_settings())
    run.seconds = time.perf_counter() - began
    steps, losses, held_out = (np.array(column) for column in zip(*solver.curve, strict=True))
    return TrainingRun(
        **vars(run),
        njev=stepper.gradients,
        active_bounds=active_bounds(stepper.box, run.x),
        learning_curve=LearningCurve(steps, losses, None if held is None else held_out),
        holdout_loss=None if held is None else result.holdout_loss,
        holdout_rows=held.positions if held is not None and held.arrays is stepper.rows.arrays else None,
        settings=solver.repeating_settings(),
        arrays=dict(zip(model.structure.names, model.structure.shapes, strict=True)),
    )


def _failed_by_its_rate(run: Run) -> bool:
    if isinstance(run.ending, wording.NoProgress):
        return run.ending.loss > run.ending.start_loss
    return run.verdict == Verdict.DIVERGED and bool(run.remedy)


def _landscape(stepper: Stepper, seed: int) -> ModelOracle:
    oracle = ModelOracle(stepper.model, stepper.rows, stepper.chunk, stepper.box)
    oracle.draw_from(stepper.rows.sample(DRAWN_ROWS, np.random.default_rng(seed)))
    return oracle
