"""Separated data, on which an unpenalised objective has no minimum (Albert and Anderson, 1984).

Some rows' losses then fade away as the coefficients grow, and no other row's loss changes.
"""

from collections.abc import Sequence

import numpy as np

from thalweg.blocks.rows import Block
from thalweg.core.run import Ending
from thalweg.core.wording.models import Culprits, SeparatedClasses, SeparatedZeros
from thalweg.glm.hessian import Layout, hessian_diagonal
from thalweg.glm.objective import LinearObjective
from thalweg.glm.predictor import column_label
from thalweg.kernels import passes
from thalweg.kernels.storage import NOTHING, tiles

LEAST_MISCLASSIFIED_LOSS = 0.1  # a row on the wrong side costs log 2 or more
FADED = 1e-14  # of the null loss: all that is left is rounding
FAR_STEPS = 1000  # each Newton step along a tail divides its loss by e, so this many leave nothing
NAMED_COLUMNS = 5  # a message names this many, and counts the rest


def may_be_unbounded(objective: LinearObjective) -> bool:
    """Whether some row's loss only tends to its least value, with no penalty to hold the coefficients."""
    link, lowest_target = objective.family.link, objective.statistics.target_range[0]
    return objective.penalty.absent and (link == "logit" or (link == "log" and lowest_target == 0))


def is_separated(objective: LinearObjective, loss: float, null_loss: float) -> bool:
    """Whether the loss alone shows it."""
    return _classifies_every_row(objective, loss) or loss < FADED * null_loss


def gain_at_infinity(objective: LinearObjective, theta: np.ndarray, direction: np.ndarray) -> float:
    """What the other rows could still gain by one parameter, g²/H, once the rows that recede have faded.

    On separated data that is nothing. But a row with one huge value recedes in the same way, and its
    curvature hides all that the other rows want of that column.
    """
    far, live = theta + FAR_STEPS * direction, np.flatnonzero(objective.scaling.factor)[::-1]
    diagonal = hessian_diagonal(objective, far, Layout(live, head=1, by_pairs=True))[live]
    gradient = objective.evaluate(far).gradient[live]
    return float(np.max(gradient**2 / np.maximum(diagonal, np.finfo(float).tiny)))


def one_sided_columns(objective: LinearObjective) -> np.ndarray:
    """The columns of one sign whose rows all have a target of 0, or all lack some class.

    Each is a proof: moving its coefficient alone lowers those rows' losses for ever.
    """
    low, high = objective.statistics.range
    seen = sums_by_outcome(objective)[:-1]
    one_signed = ((low >= 0) | (high <= 0)) & (objective.scaling.factor[:-1] > 0)
    return np.flatnonzero(one_signed & (seen == 0).any(axis=1))


def sums_by_outcome(objective: LinearObjective) -> np.ndarray:
    """Each column's sum over the rows of each class, or with a target above 0; then their count."""
    classes = len(objective.statistics.target_sums) * objective.family.classifies
    return objective.blocks.total(_sums_by_outcome, objective.blocks.width, classes)


def unbounded(
    objective: LinearObjective,
    loss: float,
    columns: np.ndarray,
    names: Sequence[str] | None,
    auto_is_ridge: bool = True,
) -> Ending:
    """The ending, which names the `one_sided_columns`. `auto_is_ridge` is whether it is so for classes."""
    ridge = float(f"{1 / objective.weight:.1g}")
    culprits = Culprits(tuple(column_label(j, names) for j in columns[:NAMED_COLUMNS].tolist()), len(columns))
    if objective.family.classifies:
        alpha = "auto" if auto_is_ridge else ridge
        return SeparatedClasses(loss, alpha, culprits, complete=_classifies_every_row(objective, loss))
    return SeparatedZeros(loss, ridge, culprits)


def _classifies_every_row(objective: LinearObjective, loss: float) -> bool:
    most = LEAST_MISCLASSIFIED_LOSS * objective.statistics.least_weight
    return objective.family.classifies and loss * objective.weight < most


def _sums_by_outcome(block: Block, width: int, classes: int) -> np.ndarray:
    total = np.zeros((width + 1, classes or 1))
    for tile in tiles(block, passes.tile_rows(block, classes or 1)):
        outcomes = tile.target[:, None] == np.arange(classes) if classes else tile.target[:, None] > 0
        counted = tile.weight[:, None] > 0 if tile.weight.size else True
        passes.add_transposed(tile.rows, 1.0 * (outcomes & counted), NOTHING, total)
    return total
