"""A start from a rounded copy of dense rows, which is at most a quarter of their size.

The copy's optimum is usually within `tol` of the true one, so that the rows themselves are needed only for
the certificate. If it isn't, the descent goes on over them, with the curvature that it has learnt.
"""

from dataclasses import replace

import numpy as np

from thalweg.blocks.memory import InMemory, split
from thalweg.blocks.rows import Block, Csr
from thalweg.blocks.threads import in_threads
from thalweg.glm.directions import Step
from thalweg.glm.duality import penalty_gap
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.scaling import Scaling
from thalweg.glm.stopping import Next
from thalweg.kernels.gram import compress
from thalweg.kernels.rounding import LARGEST, round_rows
from thalweg.kernels.storage import NOTHING, Rounded, readable

GAP_SHARE = 0.4  # of `tol`. The rest is left for what the rounding adds
LEAST_DECREMENT = 1e-12  # relative: well below how far the rounding moves the optimum


def on_rounded_rows(objective: LinearObjective) -> LinearObjective:
    """The objective in the same variables, with each column rounded to 65,535 steps across its range.

    It is good for `evaluate` alone.
    """
    assert isinstance(objective.blocks, InMemory)
    block, (low, high) = objective.blocks.block, objective.statistics.range
    middle, step = (low + high) / 2, np.where(high > low, (high - low) / (2 * LARGEST), 1)
    rounded = np.empty((objective.blocks.rows, objective.blocks.width), np.int16)

    def fill(part: Block) -> None:
        round_rows(readable(part.rows), middle, 1 / step, part.target)

    in_threads(fill, split(Block(block.rows, rounded), objective.blocks.threads))
    centre, unit = (objective.scaling.centre - middle) / step, np.append(step, 1)
    return replace(
        objective.on(block._replace(rows=rounded.view(Rounded)), objective.weight),
        scaling=Scaling(centre, objective.scaling.factor * unit, NOTHING, centre),
        user_penalty=objective.user_penalty.scaled(1 / unit),
    )


def on_sparse_rows(objective: LinearObjective) -> LinearObjective:
    """The objective with the rows' non-zero entries alone, rounded to float32."""
    assert isinstance(objective.blocks, InMemory)
    block, count, width = objective.blocks.block, objective.blocks.rows, objective.blocks.width
    room = np.count_nonzero(readable(block.rows)) + 1
    rows = Csr(np.empty(room, np.float32), np.empty(room, np.int32), np.empty(count + 1, np.int32), width)
    place = np.append(np.arange(width), -1).astype(np.int32)
    compress(readable(block.rows), np.ones(count), NOTHING, place, rows.values, rows.columns, rows.starts)
    return objective.on(block._replace(rows=rows), objective.weight)


class UntilProvable:
    """Stop once the ridge's gap promises a certificate, or steps gain less than the rounding loses."""

    def __init__(self, tol: float) -> None:
        self._tol = tol

    def needs_direction(self, objective: LinearObjective, point: Iterate) -> bool:
        gap = penalty_gap(objective, point.theta, objective.centred(point.gradient))
        return not gap.size <= GAP_SHARE * self._tol * point.value

    def __call__(self, objective: LinearObjective, point: Iterate, step: Step) -> Next:
        return Next.STEP if -step.slope > LEAST_DECREMENT * point.value else Next.STOP

    def scale(self, point: Iterate) -> float:
        return point.value
