"""The path of a descent, thinned once it would grow large."""

from typing import NamedTuple

import numpy as np

MOST_RECORDS = 1 << 18  # far more than a plot can show
MOST_NUMBERS = 1 << 22  # parameters in all the records together: 32 MB
FEWEST_RECORDS = 8  # kept however many parameters there are, so that there is still a path
EVERY_UPDATE_WORK = 1e8  # the arithmetic that a run may spend on recording the loss after each update


class History(NamedTuple):
    """The path of a descent, with one entry for each recorded update from the start on.

    `step` counts the updates from 0, `loss` is the loss after each, and `x` has a row of parameters for each,
    in the user's units.
    """

    step: np.ndarray
    loss: np.ndarray
    x: np.ndarray

    def __getattr__(self, name: str) -> np.ndarray:
        hint = ". Run a named rule with trace=True" if name in TracedHistory.__annotations__ else ""
        raise AttributeError(f"this history has no {name!r}{hint}")


class TracedHistory(History):
    """A history that also has the update which led to each record. It unpacks as any other does.

    These are in the variables that the rule moves, which for a model are those of the scaled columns. No
    update led to the first record, so there they are NaN.

    Attributes:
        gradient: The gradient as the rule saw it: on the step's batch, and at any look-ahead.
        velocity, squares: The rule's state after the step.
        move: What the rule added to the parameters, before any bound or L1 penalty cut it short.
        rate: The learning rate, after its schedule.
    """

    gradient: np.ndarray
    velocity: np.ndarray
    squares: np.ndarray
    move: np.ndarray
    rate: np.ndarray


class Recorder:
    """Keeps every `stride`-th record and the latest, and doubles the stride when it is full."""

    def __init__(self) -> None:
        self._pieces: list[History] = []
        self._kept = self._seen = 0
        self._stride = 1
        self._latest: History | None = None

    def add(self, records: History) -> None:
        first = -self._seen % self._stride  # the first record whose overall position the stride divides
        self._seen += len(records.step)
        self._latest = records
        if first < len(records.step):
            is_thinned = self._stride > 1
            kept = _take(records, slice(first, None, self._stride), copy=True) if is_thinned else records
            self._pieces.append(kept)
            self._kept += len(self._pieces[-1].step)
        capacity = max(FEWEST_RECORDS, min(MOST_RECORDS, MOST_NUMBERS // max(1, records.x.shape[1])))
        while self._kept > capacity:
            self._halve()

    def _halve(self) -> None:
        """Keep the records at even positions, counted across all the pieces."""
        pieces, position = [], 0
        for piece in self._pieces:
            if position % 2 < len(piece.step):
                pieces.append(_take(piece, slice(position % 2, None, 2), copy=len(piece.step) > 1))
            position += len(piece.step)
        self._pieces, self._kept, self._stride = pieces, (position + 1) // 2, 2 * self._stride

    def history(self, until: int | None = None) -> History:
        """The kept records and the last one, which is that of the step `until` if that is given."""
        assert self._latest is not None
        pieces, latest = self._pieces, self._latest
        if until is not None:
            pieces = [_take(piece, piece.step <= until) for piece in pieces if piece.step[0] <= until]
            latest = _take(latest, latest.step <= until)
        if latest.step.size and latest.step[-1] != pieces[-1].step[-1]:
            pieces = [*pieces, _take(latest, slice(-1, None))]
        if len(pieces) == 1:
            return History(*map(np.array, pieces[0]))
        return History(*(np.concatenate(column) for column in zip(*pieces, strict=True)))


def _take(records: History, which: slice | np.ndarray, copy: bool = False) -> History:
    """Some of the records. A copy lets the memory of the others go."""
    return History(
        *(column[which].copy() if copy and len(column) > 1 else column[which] for column in records)
    )
