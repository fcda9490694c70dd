"""Run what a state asks for, and describe it for the page."""

from dataclasses import asdict
from typing import Any

import numpy as np

from thalweg.core.run import Run
from thalweg.core.wording import as_keyword, spell_all
from thalweg.views.canvas import colour
from thalweg.views.explorer.examples import Menu
from thalweg.views.explorer.ground import Ground, ground_key, measure_ground
from thalweg.views.explorer.problem import Problem
from thalweg.views.explorer.script import script
from thalweg.views.explorer.state import METHODS, MOST_STEPS, Choice, State, packed, read_state
from thalweg.views.explorer.working import working
from thalweg.views.outcomes import ARRIVED, ran_as_asked, status, steps_needed
from thalweg.views.runs import landscape_of, thinned

MOST_RECORDS = 2001  # of a run: each is a frame, with its step's numbers and its fitted curve
WIDE_RATIO = 30  # a loss that falls by this factor goes on a log scale, which reaches as far above the start
DEEPEST_FALL = 1e-12  # of the starting loss: what lies below is of no interest
LOG_NOTCH, LINEAR_NOTCH = 1 / 4, 1 / 8  # the loss axis moves in such steps: of a decade, and of the fall


class Explorer:
    """Answers the page's requests, one at a time. It keeps the latest ground, which most requests share."""

    def __init__(self, menu: Menu) -> None:
        self.menu = menu
        self._ground: Ground | None = None

    def answer(self, request: Any) -> dict[str, Any]:
        """The runs for a state, and the ground too unless the request's `ground` names it."""
        state = read_state(request)
        problem = Problem.of(state, self.menu.tables)
        with np.errstate(all="ignore"):  # a run that diverges is shown like any other
            runs = [problem.run(choice) for choice in state.runs]
            ground = self._ground_of(state, problem, runs)
            described = [
                _describe(problem, choice, run, ground) for choice, run in zip(state.runs, runs, strict=True)
            ]
            fresh = None if request.get("ground") == ground.key else ground.as_json()
        labels, view = _labels(state.runs), ground.grid.box.T.tolist()
        for each, label, shade in zip(described, labels, _colours(state.runs), strict=True):
            each |= {"label": label, "colour": shade}
        notes = list(problem.notes)
        if len(problem.start) > 2:
            notes.append("The map is a slice: the other parameters are held at their best values.")
        if problem.most_steps < MOST_STEPS and any(run.nit == problem.most_steps for run in runs):
            notes.append(f"On this problem a run is limited to {problem.most_steps:,} passes.")
        return {
            "start": list(problem.start.items()),
            "rows": problem.rows,
            "view": view,
            "ground": fresh,
            "runs": described,
            "loss": _loss_axis(runs),
            "notes": list(filter(None, notes)),
            "python": script(
                problem, dict(zip(labels, map(problem.settings, state.runs), strict=True)), view
            ),
        }

    def _ground_of(self, state: State, problem: Problem, runs: list[Run]) -> Ground:
        view = state.view if state.view and len(state.view) == min(2, len(problem.start)) else None
        if view is None or self._ground is None or self._ground.key != ground_key(state, problem, view):
            self._ground = measure_ground(state, problem, runs, view)
        return self._ground


def _describe(problem: Problem, choice: Choice, run: Run, ground: Ground) -> dict[str, Any]:
    """One run: its path on each picture, its steps' numbers, and its verdict."""
    grid, (steps, losses, x) = ground.grid, thinned(run.history, MOST_RECORDS)
    places = grid.drawable_places(x)
    inside = grid.contains(places)
    on_map = grid.plane.losses(places) if len(problem.start) > 2 else losses
    described = {
        "step": packed(steps),
        "loss": packed(losses),
        "x": packed(x.T),
        "places": packed([places[:, 0], places[:, 1] if places.shape[1] == 2 else losses]),
        "heights": packed(np.where(inside, grid.heights(on_map), np.nan)),
        # A path that has left for good is drawn no further: its swings would paint over the map.
        "drawn": int(np.flatnonzero(inside).max(initial=0)) + 2,
        "method": choice.method,
        "verdict": status(run),
        "message": _message(run),
        "remedy": _remedy(problem, choice, run),
        "rate": run.learning_rate,
        "limit": problem.rate_limit(choice),
    }
    if choice.method != "auto":
        described["working"] = working(choice, run.history, np.searchsorted(run.history.step, steps))
    if ground.seen:
        # A formula broadcasts, so one call gives the curve at every record.
        inputs = np.tile(ground.along, len(x))[:, None]
        described["curves"] = packed(landscape_of(run).predict(np.repeat(x.T, len(ground.along), 1), inputs))
    return described


def _message(run: Run) -> str:
    """The verdict in words. A rule is tested only now and then, so the steps that it needed come first."""
    if ran_as_asked(run):
        return f"ran as asked, and ended at step {steps_needed(run):,} with a loss of {run.fun:.7g}"
    if run.success:
        return f"was within {ARRIVED:.1%} of its result from step {steps_needed(run):,} on. It {run.message}"
    return run.message.replace(run.verdict, run.verdict.replace("_", " "), 1)


def _remedy(problem: Problem, choice: Choice, run: Run) -> dict[str, Any] | None:
    """The run's choices once its remedy is applied, and a button's words. None if that changes nothing."""
    mended = choice.updated(run.remedy)
    if ran_as_asked(run) or problem.settings(mended) == problem.settings(choice):
        return None
    if mended.method != choice.method:
        return {"run": asdict(mended) | {"label": ""}, "words": as_keyword("method", mended.method)}
    changes = {name: value for name, value in asdict(mended).items() if value != getattr(choice, name)}
    return {"run": asdict(mended), "words": spell_all(changes, as_keyword)}


def _loss_axis(runs: list[Run]) -> dict[str, Any]:
    """The loss curve's scale and range. A run that flies off leaves at the top, and squashes no other."""
    start = max((float(run.history.loss[0]) for run in runs), default=1.0)
    losses = np.concatenate([[start], *(run.history.loss for run in runs)])
    lowest, highest = max(float(losses.min()), -1e300), float(losses.max())
    if lowest >= 0 and start > WIDE_RATIO * lowest:
        low, high = max(lowest, start * DEEPEST_FALL), min(highest, start * WIDE_RATIO)
        return {"log": True, "range": _widened(np.log10(low), np.log10(high), LOG_NOTCH)}
    fall = start - lowest or abs(start) or 1.0
    notch = LINEAR_NOTCH * 2.0 ** np.floor(np.log2(fall))
    return {"log": False, "range": _widened(lowest, min(highest, start + fall), notch)}


def _widened(low: float, high: float, notch: float) -> list[float]:
    """A range with a margin, in whole notches. The page then seldom has to draw its axes again."""
    return [float(notch * np.floor(low / notch - 0.5)), float(notch * np.ceil(high / notch + 0.5))]


def _labels(choices: list[Choice]) -> list[str]:
    names = [choice.label or choice.method for choice in choices]
    return [f"{name} ({at})" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]


def _colours(choices: list[Choice]) -> list[str]:
    """A rule keeps its colour as others come and go, unless it runs twice."""
    indices = [METHODS.index(choice.method) for choice in choices]
    return [
        colour(index) for index in (indices if len(set(indices)) == len(indices) else range(len(indices)))
    ]
