"""The choice of method, as a pure function of the problem's shape. `costs.py` has the figures."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from thalweg.glm.costs import (
    LARGEST_ARROWHEAD,
    LARGEST_DENSE,
    Cost,
    CostModel,
    HessianPlan,
    Shape,
    factorising,
    is_wide_and_sparse,
)
from thalweg.glm.hessian import Layout

# Under a ridge, L-BFGS on a preconditioner usually takes about so many passes, and so long to set up.
PRECONDITIONED_PASSES, PRECONDITIONER_OVERHEAD = 30, 3e6
# Dense measurements are often better conditioned. If not, those passes still shorten Newton's way.
DENSE_PASSES, DENSE_SHARE = 12, 0.9
ROUNDED_PASSES = 1  # over a rounded copy they are so cheap that a trial of them is nearly always worth it
MOST_COPIED_SHARE = 0.25  # of an array's entries: a sparse copy is then a quarter of its size
# With no penalty it takes far more, as Newton's equation must be solved to rounding. So a factorisation comes
# first unless it costs over twice these, on columns that are about equally filled.
UNPENALISED_PASSES, UNPENALISED_OVERHEAD = 100, 5e7
LARGEST_HEAD_SHARE = 0.7  # of the columns. With more outside its tail, an arrowhead saves little

# A sparse Hessian must fit in memory: each row has few entries in rare columns, or all rows make few pairs.
MOST_RARE_ENTRIES, MOST_SPARSE_PAIRS = 8, 1 << 24

# SDCA's number of epochs grows with `Shape.condition`. Up to these it beats its rivals.
SMOOTH_CONDITION, NONSMOOTH_CONDITION, UNFACTORISED_NONSMOOTH_CONDITION = 1.5, 5, 1000
# Where Newton's early Hessians cost so many passes each, SDCA's first epochs are a cheaper way to get near.
COSTLY_HESSIAN, START_CONDITION = 5, 0.5
SDCA_SPARSITY, SDCA_ENTRIES_PER_COLUMN = 0.25, 60  # with more, L-BFGS's vector arithmetic hardly shows
SDCA_CACHED_ENTRIES = 1 << 21  # so few stay in cache, where SDCA's random order costs nothing

# Chunking. Noisy labels put a share of all the rows in the support, and then it soon gives up.
SUPPORT_PER_COLUMN = 3  # separable classes have at most one support row for each column
LEAST_SUPPORT = 300  # rows. Where fewer are affordable, Newton's steps are cheap

# The row space.
WIDE, LEAST_WIDE = 1.2, 200  # columns a row, and in all
MOST_DENSIFIED = 1 << 24  # entries
SMOOTH_SOLVES, NONSMOOTH_SOLVES = 8, 30  # the Newton steps that it usually takes
CHEAP_ROW_SPACE = 40  # passes: Newton's method is unlikely to finish in fewer
ROW_SPACE_ENTRY = 2  # the cost of centring and scaling one


class Plan(NamedTuple):
    """How to solve a problem."""

    solver: Literal["newton", "row_space", "one_vs_rest", "sdca", "chunking"]
    """Newton's method finishes what any other leaves."""
    patience: int
    """The Newton steps to try before another solver."""
    hessians: Callable[[], list[HessianPlan]]
    """Lists Newton's estimates of the Hessian, in the order to try them. Other solvers seldom ask."""
    polishes: bool
    """Whether to go on past the certificate, to full precision."""
    tol: float | None
    """The user's."""
    costs: CostModel

    @property
    def copy(self) -> Literal["rounded", "sparse"] | None:
        """The small copy of a dense array on which Newton's method finds its start; see `rounded.py`."""
        costs, shape = self.costs, self.costs.shape
        if costs.rounds:
            return "rounded"
        many_passes = shape.softmax and costs.may_copy and self.hessians()[0].kind == "nystrom"
        return "sparse" if many_passes and shape.filled.mean() < MOST_COPIED_SHARE else None


def plan(shape: Shape, warm: bool = False, tol: float | None = None, exact_first: bool = False) -> Plan:
    """Choose the solver, and the estimates of the Hessian.

    `warm` says that a good start is given, and `tol` is the user's. With `exact_first`, no
    preconditioner is tried where a factorisation fits in memory.
    """
    costs = CostModel(shape)
    polishes = tol == 0 or (tol is None and costs.small)
    on_demand = partial(_hessians, costs, exact_first)
    if (patience := steps_before_row_space(costs)) is not None:
        return Plan("row_space", patience, on_demand, polishes, tol, costs)
    if shape.outputs > 1 and not shape.softmax and shape.in_memory:
        return Plan("one_vs_rest", 0, on_demand, polishes, tol, costs)
    hessians = on_demand()
    cold = not warm or shape.family.nonsmooth  # dual steps can't begin at a given point
    if cold and not polishes and hessians and _suits_sdca(costs, hessians[0]):
        return Plan("sdca", 0, hessians.copy, polishes, tol, costs)
    if not polishes and most_support_rows(costs, hessians):
        return Plan("chunking", 0, hessians.copy, polishes, tol, costs)
    return Plan("newton", 0, hessians.copy, polishes, tol, costs)


def most_support_rows(costs: CostModel, hessians: list[HessianPlan]) -> int:
    """How many rows chunking may take before it gives way to Newton's method; 0 if it isn't worth a try.

    Their factorisation may cost as much as one of Newton's Hessians, of which it needs several times as many.
    """
    shape = costs.shape
    if not (shape.family.link == "margin" and shape.in_memory and costs.ridged and hessians):
        return 0
    affordable = (hessians[-1].cost / Cost.CHOLESKY_CUBE) ** (1 / 3)
    most = min(affordable, SUPPORT_PER_COLUMN * len(shape.live), MOST_DENSIFIED / shape.width)
    return int(most) if most >= LEAST_SUPPORT else 0


def steps_before_row_space(costs: CostModel) -> int | None:
    """How many Newton steps to try before the row-space solver; None for never."""
    shape = costs.shape
    rows, family = shape.rows, shape.family
    if len(shape.live) - 1 < max(WIDE * rows, LEAST_WIDE) or rows > LARGEST_DENSE or shape.l1:
        return None
    if not shape.in_memory or rows * (len(shape.live) - 1) > max(shape.stored, MOST_DENSIFIED):
        return None
    solves = 1 if family.quadratic else NONSMOOTH_SOLVES if family.nonsmooth else SMOOTH_SOLVES
    products = (Cost.BLAS * rows / 2 + ROW_SPACE_ENTRY) * rows * shape.width
    passes = (products + solves * shape.outputs * factorising(rows)) / costs.one_pass
    return 0 if passes < CHEAP_ROW_SPACE or not costs.ridged else int(passes / 2)


def _hessians(costs: CostModel, exact_first: bool) -> list[HessianPlan]:
    """From the roughest to the best. There are none under L1, which plans each step."""
    if costs.shape.l1:
        return []
    shape, plans = costs.shape, []
    limit = np.inf if exact_first else _most_to_pay_at_once(costs)
    if shape.softmax and (parameters := len(shape.live) * shape.outputs) <= costs.largest_dense:
        plans.append(costs.joint(shape.live, parameters))
    # With no ridge, each class's own curvature would lose the answer of least norm.
    if (not plans or plans[0].cost > limit) and (costs.ridged or not shape.softmax):
        plans[:0] = _cheapest_factorisation(costs)
    if not plans or plans[0].cost > limit:
        plans.insert(0, costs.nystrom())
    return plans


def _most_to_pay_at_once(costs: CostModel) -> float:
    """The cost of a factorisation above which a preconditioner is tried before it."""
    shape = costs.shape
    if costs.rounds:
        return ROUNDED_PASSES * costs.one_pass
    if costs.ridged:
        smooth = not (shape.family.quadratic or shape.family.piecewise)
        dense = smooth and shape.outputs == 1 and shape.filled.mean() > DENSE_SHARE
        return (DENSE_PASSES if dense else PRECONDITIONED_PASSES) * costs.one_pass + PRECONDITIONER_OVERHEAD
    if shape.ridge.size or shape.outputs > 1 or shape.family.piecewise or len(shape.live) < 2:
        return np.inf
    # The preconditioner's diagonal is then one constant, so rare columns raise the condition number.
    filled = shape.filled[shape.live[:-1]]
    passes = UNPENALISED_PASSES * float(filled.mean() / filled.min()) ** 0.5
    return 2 * passes * costs.one_pass + UNPENALISED_OVERHEAD


def _cheapest_factorisation(costs: CostModel) -> list[HessianPlan]:
    """Of one output's Hessian, if any fits in memory."""
    shape, found = costs.shape, []
    if layout := _arrowhead_layout(costs):
        found.append(costs.separate(layout))
    if shape.outputs == 1 and is_wide_and_sparse(shape.filled[shape.live]):
        rare = costs.rare_per_row
        if rare <= MOST_RARE_ENTRIES or shape.rows * rare**2 <= MOST_SPARSE_PAIRS:
            found.append(costs.sparse())
    return sorted(found, key=lambda each: each.cost)[:1]


def _arrowhead_layout(costs: CostModel) -> Layout | None:
    """All columns in the head, or, where that is much cheaper, one large category in the tail."""
    live, category, outputs = costs.shape.live, costs.shape.category, costs.shape.outputs
    if category.stop:
        in_tail = (live >= category.start) & (live < category.stop)
        in_tail[0] &= not in_tail.all()
        head = len(live) - np.count_nonzero(in_tail)
        if head < LARGEST_HEAD_SHARE * len(live) and head * len(live) * outputs <= LARGEST_ARROWHEAD:
            return costs.layout(live[~in_tail], live[in_tail])
    fits = len(live) <= costs.largest_dense and len(live) ** 2 * outputs <= 2 * LARGEST_ARROWHEAD
    return costs.layout(live) if fits else None


def _suits_sdca(costs: CostModel, hessian: HessianPlan) -> bool:
    """`hessian` is what Newton's method would start with."""
    shape, preconditioned = costs.shape, hessian.kind == "nystrom"
    family, sparse = shape.family, costs.per_row < SDCA_SPARSITY * shape.width
    if not shape.readable or not (family.piecewise or family.quadratic or family.classifies):
        return False
    if family.nonsmooth:
        most = UNFACTORISED_NONSMOOTH_CONDITION if preconditioned else NONSMOOTH_CONDITION
        # Beside a rare class most rows soon need no step, and on sparse rows the rest are cheap.
        return not costs.small and shape.condition() * (shape.balance if sparse else 1) < most
    if preconditioned:
        wide = shape.stored < SDCA_ENTRIES_PER_COLUMN * shape.width * shape.outputs
        cached = family.classifies and shape.stored < SDCA_CACHED_ENTRIES
        return sparse and (wide or cached) and shape.condition() < SMOOTH_CONDITION
    costly = hessian.share == 1 and hessian.cost > COSTLY_HESSIAN * costs.one_pass
    binary = family.classifies and shape.outputs == 1
    return sparse and costly and binary and shape.condition() * shape.balance < START_CONDITION
