"""Fit a linear model's coefficients to blocks of rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.auto.linear import LinearDescent
from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.blocks.source import Blocks
from thalweg.blocks.threads import serial_blas
from thalweg.descent.driver import drive
from thalweg.descent.history import History
from thalweg.descent.named import descend_by_rule
from thalweg.descent.run import Run, Verdict
from thalweg.descent.terrain import Walker
from thalweg.errors import InputError
from thalweg.model import problem
from thalweg.model.cross_validation import choose_alpha
from thalweg.model.options import Options
from thalweg.model.robust import with_delta, with_swell
from thalweg.model.terrain import LinearTerrain
from thalweg.objectives.linear import LinearObjective
from thalweg.objectives.linear_landscape import LinearLandscape
from thalweg.objectives.scaling import for_rules
from thalweg.objectives.summary import Summary

Start = tuple[np.ndarray, np.ndarray]  # coef and intercept, shaped as in LinearFit


@dataclass
class LinearFit:
    coef: np.ndarray
    """Outputs by columns. There is one output, or one per class above two classes."""
    intercept: np.ndarray
    alpha: float
    """The penalty that was used, also where it was chosen."""
    shape: float
    """The loss's own setting as it was used: `delta`, `quantile` or `power`."""
    run: Run
    """Its `x` is the rows of `coef`, one after another, and then the intercepts, if they are fitted."""


def fit_linear(
    blocks: Blocks,
    options: Options,
    classes: int = 0,
    start: Start | None = None,
    names: Sequence[str] | None = None,
) -> LinearFit:
    """`classes` is 0 for regression. Otherwise the target holds each row's position among them."""
    with _quietly():
        summary, plotted = problem.survey(blocks, options, classes, names)
        problem.check_fittable(summary, options)
        alpha = problem.default_alpha(summary, options)
        objective = problem.objective_of(blocks, summary, options, classes, alpha)
        coefficients, theta = _stacked(start, objective), None
        if objective.kind.link == "identity" and not objective.kind.quadratic:
            objective = with_swell(objective)
        if objective.shape == np.inf:
            objective, theta = with_delta(objective)
        if options.alpha == "cv":
            alpha, theta = choose_alpha(objective, options)
            objective = replace(objective, user_penalty=problem.penalty_of(alpha, summary, options))
        if options.descent.rule is None:
            theta = theta if coefficients is None else objective.scaling.theta(coefficients)
            watched = options.descent.callback is not None
            run = drive(LinearDescent(objective, options.descent.tol, theta, watched), options.descent)
        else:
            objective = replace(objective, scaling=for_rules(summary, options.fit_intercept, options.scale))
            run = descend_by_rule(LinearTerrain(objective, options, coefficients), options.descent)
    return _finished(run, objective, alpha, plotted, names)


@dataclass
class PassState:
    """What `partial_fit_linear` carries from one chunk to the next."""

    summary: Summary
    """Of all the rows so far."""
    walker: Walker
    shuffler: np.random.Generator
    fit: LinearFit


def partial_fit_linear(
    block: Block, options: Options, classes: int, state: PassState | None, start: Start | None = None
) -> tuple[LinearFit, PassState | None]:
    """One pass over a chunk. The scaling and the default penalty follow all the rows so far."""
    if options.alpha == "cv":
        raise InputError("alpha='cv' needs all the rows at once, so it can't be used with partial_fit")
    settings = options.descent
    method = "adagrad" if settings.rule is None else settings.method
    shuffler = state.shuffler if state else np.random.default_rng(settings.random_state)
    settings = replace(settings, method=method, max_iter=1, tol=0, random_state=shuffler)
    options, blocks = replace(options, descent=settings), InMemory(block)
    assert settings.rule is not None
    with _quietly():
        chunk, plotted = problem.survey(blocks, replace(options, alpha="auto"), classes, None)
        if not chunk.rows and state:
            return state.fit, state
        seen = state.summary + chunk if state else chunk
        if not chunk.rows:
            return _untouched(blocks, options, classes, start), None
        alpha = problem.default_alpha(seen, options)
        objective = replace(
            problem.objective_of(blocks, seen, options, classes, alpha), summary=chunk, weight=chunk.weight
        )
        if objective.shape == np.inf:
            objective = (
                replace(objective, shape=state.fit.shape) if state else with_delta(objective, refit=False)[0]
            )
        objective = replace(objective, scaling=for_rules(seen, options.fit_intercept, options.scale))
        coefficients = _stacked((state.fit.coef, state.fit.intercept) if state else start, objective)
        terrain = LinearTerrain(objective, options, coefficients, seen.weight / seen.rows)
        walker = Walker.at(settings.rule, terrain.start())
        if state and type(state.walker.rule) is type(settings.rule):
            old = state.walker
            walker = replace(walker, velocity=old.velocity.copy(), squares=old.squares.copy(), t=old.t)
        fit = _finished(descend_by_rule(terrain, settings, walker), objective, alpha, plotted, None)
    return fit, PassState(seen, walker, shuffler, fit)


def _untouched(blocks: InMemory, options: Options, classes: int, start: Start | None) -> LinearFit:
    """The model before any row counts."""
    outputs = classes if classes > 2 else 1
    coef, intercept = start or (np.zeros((outputs, blocks.width)), np.zeros(outputs))
    x = np.append(coef, intercept if options.fit_intercept else [])
    message = "stopped before the first step: every row so far has a weight of 0"
    history = History(np.zeros(1, int), np.zeros(1), x[None])
    return LinearFit(coef, intercept, 0.0, 0.0, Run(x, 0.0, 0, 0, Verdict.STOPPED, message, history, "none"))


@contextmanager
def _quietly() -> Iterator[None]:
    """Trial steps may overflow, which the descent handles itself."""
    with np.errstate(all="ignore"), serial_blas():
        yield


def _stacked(start: Start | None, objective: LinearObjective) -> np.ndarray | None:
    if start is None:
        return None
    coefficients = np.vstack([start[0].T, start[1] * objective.intercept]).astype(float)
    if objective.softmax and not objective.penalty.l1.size:
        coefficients -= coefficients.mean(axis=1, keepdims=True)
    return coefficients


def _finished(
    run: Run, objective: LinearObjective, alpha: float, plotted: Block | None, names: Sequence[str] | None
) -> LinearFit:
    run.names = ParameterNames(names, objective.blocks.width, objective.outputs, len(run.x))
    run.landscape = plotted and LinearLandscape(objective, plotted, names)
    coefficients = objective.unflat(run.x)
    return LinearFit(
        np.ascontiguousarray(coefficients[:-1].T), coefficients[-1].copy(), alpha, objective.shape, run
    )


@dataclass
class ParameterNames(Sequence[str]):
    """Made on demand, since a model may have millions."""

    columns: Sequence[str] | None
    width: int
    outputs: int
    size: int
    classes: Sequence[Any] | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        at = range(self.size)[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        if at >= self.width * self.outputs:
            output, name = at - self.width * self.outputs, "intercept"
        else:
            output, column = divmod(at, self.width)
            name = self.columns[column] if self.columns else f"x{column}"
        return (
            name if self.outputs == 1 else f"class {self.classes[output] if self.classes else output}: {name}"
        )
