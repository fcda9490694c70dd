"""How runs ended, side by side: the steps that each needed, the winner, and the table of them."""

from collections.abc import Mapping
from operator import attrgetter

import numpy as np

from thalweg.core.run import Run, Verdict
from thalweg.core.text import aligned
from thalweg.core.wording.rules import Diverged
from thalweg.views.runs import held_out_loss

ARRIVED = 1e-3  # of a parameter's size: about what the eye can tell on a map
# Converged runs share a minimum if their losses agree to this share of the loss, or of the whole fall.
SAME_LOSS, SAME_FALL = 1e-4, 1e-8
STEPS_NOTE = (
    f"A converged run's steps are those it needed to bring every parameter within {ARRIVED:.1%} of its "
    "final value. It then went on until the minimum was confirmed."
)


def ran_as_asked(run: Run) -> bool:
    """Whether the run was cut short on purpose, so that it is no fault that it didn't arrive."""
    return run.fixed_length and run.verdict in (Verdict.TOO_SLOW, Verdict.OSCILLATING)


def status(run: Run) -> str:
    """What a table or a badge says of the run."""
    return "ran as asked" if ran_as_asked(run) else run.verdict


def steps_needed(run: Run) -> int:
    """The step from which a converged run stays at its result; for any other run, its last step.

    A rule is tested for convergence only now and then, so its last step says little about its speed.
    """
    steps, _, path = run.history
    if not run.success:
        return _last_step(run)
    # A parameter that starts and ends at zero has only its swing for a size.
    sizes = np.max([np.abs(path[0]), np.abs(path[-1]), ARRIVED * np.ptp(path, axis=0)], axis=0)
    away = np.flatnonzero((np.abs(path - path[-1]) > ARRIVED * sizes).any(axis=1))
    return int(steps[away[-1] + 1 if len(away) else 0])


def _last_step(run: Run) -> int:
    """As the run's message has it. The step at which a rule blows up is not kept in the history."""
    ending = run.ending.original
    return ending.step if isinstance(ending, Diverged) else int(run.history.step[-1])


def _passes_needed(run: Run) -> int:
    """`steps_needed` in passes over the rows, by which batches of different sizes can be compared."""
    steps_per_pass = max(1, int(run.history.step[-1]) // max(1, run.nit))
    return -(-steps_needed(run) // steps_per_pass)


def winners(runs: Mapping[str, Run]) -> list[str]:
    """The labels of the converged runs that reach the lowest minimum soonest, or else of the lowest run."""
    converged = {label: run for label, run in runs.items() if run.success}
    if _all_hold_out(runs) or not converged:
        loss = held_out_loss if _all_hold_out(runs) else attrgetter("fun")
        return [min(runs, key=lambda label: (runs[label].verdict == Verdict.DIVERGED, loss(runs[label])))]
    lowest = min(run.fun for run in converged.values())
    fall = max(run.history.loss[0] for run in converged.values()) - lowest
    ceiling = lowest + max(SAME_LOSS * abs(lowest), SAME_FALL * fall)
    needed = {label: _passes_needed(run) for label, run in converged.items() if run.fun <= ceiling}
    return [label for label, passes in needed.items() if passes == min(needed.values())]


def _all_hold_out(runs: Mapping[str, Run]) -> bool:
    return all(held_out_loss(run) is not None for run in runs.values())


def winner_text(runs: Mapping[str, Run]) -> str:
    """A sentence that names the winner of a comparison, and says why it won."""
    labels = winners(runs)
    run, names = runs[labels[0]], " and ".join(f"“{label}”" for label in labels)
    if run.verdict == Verdict.DIVERGED:
        return "There is no winner, because every run diverged."
    if _all_hold_out(runs):
        return f"The winner is {names}, with the lowest held-out loss, {held_out_loss(run):.7g}."
    if not run.success:
        return f"No run converged. The lowest loss, {run.fun:.7g}, belongs to {names}."
    count = _passes_needed(run)
    on_batches = any(other.history.step[-1] > other.nit for other in runs.values())
    one, many = ("pass over the rows", "passes over the rows") if on_batches else ("step", "steps")
    effort = f"{count:,} {one if count == 1 else many}"
    if len(labels) > 1:
        return f"The winners are {names}, which each reach the minimum in {effort}."
    return f"The winner is {names}, which reaches the minimum in {effort}."


def outcome_table(runs: Mapping[str, Run], timed: bool = True) -> list[list[str]]:
    """A table of how each run ended, under its header. Unless `timed`, it has no column of seconds."""
    rows = [["run", "verdict", "rate", "steps", *["seconds"] * timed, "loss"]]
    for label, run in runs.items():
        rate = f"{run.learning_rate:.6g}" if run.learning_rate else ""
        seconds = [f"{run.seconds:.3f}"] * timed
        rows.append([label, status(run), rate, f"{steps_needed(run):,}", *seconds, _loss(run)])
    if _all_hold_out(runs):
        column = ["held out", *(f"{held_out_loss(run):.7g}" for run in runs.values())]
        rows = [[*row, cell] for row, cell in zip(rows, column, strict=True)]
    return rows


def _loss(run: Run) -> str:
    """The result's loss. Where a run failed and rose from its best point, both losses are named."""
    best, last = f"{run.history.loss.min():.4g}", f"{run.history.loss[-1]:.4g}"
    if run.success or ran_as_asked(run) or best == last:
        return f"{run.fun:.7g}"
    recorded = run.history.step[-1]
    return f"best {best}, last {last}" + (f" at step {recorded:,}" if recorded < _last_step(run) else "")


def outcome_text(runs: Mapping[str, Run], indent: str = "", timed: bool = True) -> str:
    """`outcome_table` for a terminal."""
    rows = outcome_table(runs, timed)
    return aligned(rows, "<<".ljust(len(rows[0]), ">"), indent)
