"""The Run: what a descent found, how it got there, and why it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from thalweg.core.history import History
from thalweg.core.text import counted
from thalweg.core.wording import Remedy, Wording


class Verdict(StrEnum):
    """How a descent ended, in one word."""

    CONVERGED = "converged"
    DIVERGED = "diverged"
    OSCILLATING = "oscillating"
    TOO_SLOW = "too_slow"
    PLATEAU = "plateau"
    SADDLE = "saddle"
    UNBOUNDED = "unbounded"
    STALLED = "stalled"
    STOPPED = "stopped"

    def __repr__(self) -> str:
        return repr(self.value)


class Ending(Wording):
    """Why a descent ended. Each cause is a subclass in `core/wording/`, which explains how to write one."""

    verdict: Verdict

    def remedy(self) -> Remedy:
        """The settings that the message proposes."""
        return {}

    @property
    def original(self) -> "Ending":
        """The ending as the solver gave it, before anything extended it."""
        return self


@dataclass(frozen=True)
class Extended(Ending):
    """Another ending, with more to say. The verdict stays the same, and by default so does the remedy."""

    ending: Ending

    @property
    def verdict(self) -> Verdict:  # type: ignore[override]
        return self.ending.verdict

    @property
    def original(self) -> Ending:
        return self.ending.original

    def remedy(self) -> Remedy:
        return self.ending.remedy()


class Progress(NamedTuple):
    """What a callback sees after each pass, or each step where there is no data.

    `nit` counts the iterations so far and `step` the updates. `loss` is the loss at the parameters `x`.
    """

    nit: int
    step: int
    loss: float
    x: np.ndarray


class Observations(NamedTuple):
    """The rows that a model or a curve was fitted to, or a sample of them."""

    inputs: np.ndarray
    """One column per input. It has no columns where they are too many to draw."""
    input_names: Sequence[str]
    target: np.ndarray
    target_name: str
    fitted: np.ndarray
    classes: Sequence[Any] | None = None
    """A classifier's. `target` and `fitted` are positions in this list; `predict` scores each class."""
    weight: np.ndarray | None = None


class Landscape(Protocol):
    """What plots need from the thing that was minimised, in the user's units."""

    note: str
    """Empty, or what a picture must admit, such as that its losses come from a sample of the rows."""

    def losses(self, points: np.ndarray) -> np.ndarray:
        """The objective at each row of `points`; NaN where it is undefined."""

    def observations(self, x: np.ndarray) -> Observations | None:
        """The data beside its fit at parameters `x`, or None where nothing is fitted."""

    def predict(self, x: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The fit at parameters `x`, on rows laid out as `Observations.inputs`."""


@dataclass(repr=False, eq=False)
class Run:
    """The result of a descent. `verdict`, `message` and `remedy` say how it ended.

    Attributes:
        x: The point that was found, as a flat array. `parameters` has it by name.
        fun: The loss at `x`.
        nit, nfev: The numbers of iterations and of evaluations.
        ending: Why the run ended, as data. `verdict`, `message` and `remedy` come from it.
        history: The path of the descent.
        method: The rule's name, or the kind of descent that `auto` picked.
        seconds: The time that the descent took.
        learning_rate: The rate that a named rule started with.
        rate_limit: The largest stable rate for a named rule, where the curvature was measured.
        names: A name for each entry of `x`, where there are any.
        landscape: The function or the rows that were minimised, for the plots. Pickling leaves it behind.
        x_error: For a model that converged, about how far each entry of `x` is from the optimum's.
        fixed_length: Whether it made exactly the iterations that were asked for, by `max_iter` with `tol=0`.
        structured: `x` in the structure of a start that was more than a plain vector.
    """

    x: np.ndarray
    fun: float
    nit: int
    nfev: int
    ending: Ending
    history: History
    method: str
    seconds: float = 0.0
    learning_rate: float | None = None
    rate_limit: float | None = None
    names: Sequence[str] | None = None
    landscape: Landscape | None = None
    x_error: np.ndarray | None = None
    fixed_length: bool = False
    structured: Any = None

    @property
    def verdict(self) -> Verdict:
        """How the run ended, in one word. It compares equal to text such as "converged"."""
        return self.ending.verdict

    @property
    def message(self) -> str:
        """The verdict, its cause and what to try, in words."""
        return str(self.ending)

    @property
    def remedy(self) -> Remedy:
        """The settings that the message proposes, ready to pass back in."""
        return self.ending.remedy()

    @property
    def method_name(self) -> str:
        """`method` without the kind of descent that `auto` picked: "auto" for "auto: BFGS"."""
        return self.method.partition(": ")[0]

    @property
    def success(self) -> bool:
        """Whether the verdict is "converged"."""
        return self.verdict == Verdict.CONVERGED

    @property
    def parameters(self) -> Any:
        """`x` by name, or in the start's structure where that had one."""
        return self.entries if self.structured is None else self.structured

    @property
    def entries(self) -> dict[str, float]:
        """Each number of `x` by name."""
        names = self.names or [f"x[{index}]" for index in range(len(self.x))]
        return dict(zip(names, self.x.tolist(), strict=True))

    def __repr__(self) -> str:
        return (
            f"{self.message}\n"
            f"  method: {self.method}\n"
            f"  loss:   {self.fun:.7g} after {counted(self.nit, 'iteration')}, in {self.seconds:.2g} s"
        )

    def _repr_html_(self) -> str:
        from thalweg.views.report import notebook_card  # only a notebook asks, so nothing else loads views

        return notebook_card(self)

    def __getstate__(self) -> dict[str, Any]:
        # The landscape holds the user's rows or function, which must not travel with a pickled model.
        return {**vars(self), "landscape": None}
