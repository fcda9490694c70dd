"""What a run on batches adds to a Run: the held-out loss, the loss after every pass, and what was chosen."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thalweg.nonlinear.results import FunctionRun, Table


class LearningCurve(NamedTuple):
    """The losses at the start and after each pass. Unlike `history`, it is never thinned.

    `step` counts the updates, `loss` is that of the training rows, and `holdout_loss` that of any held out.
    """

    step: np.ndarray
    loss: np.ndarray
    holdout_loss: np.ndarray | None


@dataclass(repr=False, eq=False)
class TrainingRun(FunctionRun):
    """The result of `minimize` on batches. `fun` is the mean loss of all the rows that were trained on.

    Attributes:
        learning_curve: The losses at the start and after each pass.
        holdout_loss: The loss of the held-out rows at `x`.
        holdout_rows: The positions in `data` of the rows that were held out, where `holdout` was a share.
        settings: The rule, rate, schedule, batch size and passes that repeat this run.
        arrays: The name and shape of each array, in the order of `x`.
    """

    learning_curve: LearningCurve = field(kw_only=True)
    holdout_loss: float | None = None
    holdout_rows: np.ndarray | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def array_table(self) -> Table:
        """Each array's shape, its root mean square, and that of its move from the start."""
        rows, first = [["array", "shape", "typical size", "typical move"]], 0
        for name, shape in self.arrays.items():
            part = slice(first, first := first + int(np.prod(shape)))
            values = self.x[part], self.x[part] - self.history.x[0, part]
            sizes = (f"{np.linalg.norm(each) / np.sqrt(max(1, len(each))):.3g}" for each in values)
            rows.append([name, " × ".join(map(str, shape)) or "1", *sizes])
        return rows

    def tables(self) -> dict[str, Table]:
        return super().tables() if self.structured is None else {"Parameters": self.array_table()}

    def __repr__(self) -> str:
        held = "" if self.holdout_loss is None else f", held out {self.holdout_loss:.7g},"
        return (
            f"{self.message}\n"
            f"  method: {self.method}\n"
            f"  loss:   {self.fun:.7g}{held} after {self.nit:,} passes, in {self.seconds:.2g} s\n"
            f"  x:      {np.array2string(self.x, precision=4, threshold=8)}"
        )
