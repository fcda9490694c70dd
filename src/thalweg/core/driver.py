"""The one loop that every descent runs in: budget, history, callback, Ctrl-C and the result."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from thalweg.core.history import History, Recorder
from thalweg.core.run import Ending, Progress, Run, Verdict
from thalweg.core.wording.driver import Interrupted, StoppedByCallback

# These verdicts describe the last point. After the others, the best point is the result.
_VERDICTS_ON_LAST_POINT = (Verdict.CONVERGED, Verdict.SADDLE, Verdict.PLATEAU, Verdict.UNBOUNDED)


class Burst(NamedTuple):
    """The updates that a method made since it last reported. All of them are finite."""

    records: History
    nit: np.ndarray
    """For each record, the iteration that it belongs to."""

    @classmethod
    def single(cls, nit: int, loss: float, x: np.ndarray) -> "Burst":
        """One record, of a method whose every iteration is one step."""
        count = np.array([nit])
        return cls(History(count, np.array([loss]), x[None]), count)


class Method(Protocol):
    """A solver, as the driver sees it. It reports many updates at once, to spare Python's overhead."""

    budget: int
    """The iterations to allow where `max_iter` is not given."""

    @property
    def name(self) -> str: ...

    @property
    def evaluations(self) -> int: ...

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        """Yield the start, then updates of at most `budget` iterations in all, then the ending."""


class Stopping(Protocol):
    """The settings that can end a run."""

    @property
    def max_iter(self) -> int | None: ...

    @property
    def tol(self) -> float | None: ...

    @property
    def callback(self) -> Callable[[Progress], Any] | None: ...


def drive(method: Method, settings: Stopping) -> Run:
    """Run `method` to its end, or until the callback or Ctrl-C stops it."""
    began = time.perf_counter()
    budget = settings.max_iter or method.budget
    recorder = Recorder()
    best = last = None
    ending = None
    try:
        for report in method.descend(budget):
            if isinstance(report, Ending):
                ending = report
                break
            if settings.callback is not None and last is not None:
                report, ending = _call_back(report, settings.callback)
            recorder.add(report.records)
            last = _progress_at(report, -1)
            lowest = _progress_at(report, int(report.records.loss.argmin())) if len(report.nit) > 1 else last
            if best is None or lowest.loss <= best.loss:
                best = lowest
            if ending is not None:
                break
    except KeyboardInterrupt:
        if last is None:
            raise
        ending = Interrupted(last.step, last.loss)
    assert ending is not None and best is not None and last is not None

    cut_short = ending.verdict == Verdict.STOPPED or (
        ending.verdict == Verdict.DIVERGED and last.nit < budget
    )
    fixed_length = settings.tol == 0 and not cut_short  # exactly `budget` iterations were asked for
    result = last if fixed_length or ending.verdict in _VERDICTS_ON_LAST_POINT else best
    # A method that has come to rest would only repeat its last point for the rest of the budget.
    at_rest = fixed_length and ending.verdict in (Verdict.CONVERGED, Verdict.STALLED)
    return Run(
        x=result.x.copy(),
        fun=result.loss,
        nit=budget if at_rest else last.nit,
        nfev=method.evaluations,
        ending=ending,
        history=recorder.history(),
        method=method.name,
        seconds=time.perf_counter() - began,
        fixed_length=fixed_length,
    )


def _progress_at(burst: Burst, index: int) -> Progress:
    step, loss, x = burst.records
    return Progress(int(burst.nit[index]), int(step[index]), float(loss[index]), x[index])


def _call_back(burst: Burst, callback: Callable[[Progress], Any]) -> tuple[Burst, Ending | None]:
    """Show each iteration's last record to the callback, and cut the burst where that asks to stop."""
    iteration_ends = np.flatnonzero(np.diff(burst.nit, append=-1))
    for index in iteration_ends:
        progress = _progress_at(burst, int(index))
        try:
            answer = callback(progress._replace(x=progress.x.copy()))
        except StopIteration:
            answer = True
        if answer is True or answer is np.True_:
            records = History(*(column[: index + 1] for column in burst.records))
            return Burst(records, burst.nit[: index + 1]), StoppedByCallback(progress.step, progress.loss)
    return burst, None
