"""The cost model: what a pass and each estimate of the Hessian cost, in rough nanoseconds of one core.

The figures come from the problem's shape and never from a clock, so the same input takes the same path.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.glm.hessian import Layout
from thalweg.glm.objective import LinearObjective
from thalweg.kernels.losses import Loss
from thalweg.kernels.storage import is_readable


class Cost:
    """The table of costs, as measured on one core of a server."""

    DENSE_ENTRY, SPARSE_ENTRY = 0.5, 1.6  # in a pass with one output
    ROUNDED_ENTRY = 0.2  # the same in a 16-bit copy
    FURTHER_OUTPUT = 0.25  # of that: the outputs share the reading of an entry
    POLYNOMIAL_LOSS, EXPONENTIAL_LOSS = 3, 15  # for a row and an output
    PARAMETER = 20  # the vector arithmetic of a step
    STEP = 5e4  # its Python
    FETCHED_PASS = 3  # times the pass itself, where blocks come from a disk
    BLAS = 0.03  # a multiplication and an addition in a product of matrices
    CACHED_PAIR, UNCACHED_PAIR, SPARSE_PAIR = 1, 2.5, 8  # the same by `add_pairs`, and in a sparse product
    ELIMINATED_PAIR = 2  # the same in a Schur complement, whose rows are long
    PAIRED_ENTRY = 3  # in pairs: finding an entry's place
    GRAM_ENTRY = 1.5  # reading an entry for the Hessian
    JOINT_PARAMETER = 4  # spreading a row over softmax's parameters
    SAMPLED_ROW = 20  # picking a row and copying it
    TAIL_ENTRY = 10  # scaling and dividing an entry of an arrowhead's tail
    NYSTROM_PARAMETER = 100  # setting up that preconditioner
    CHOLESKY_CUBE, CHOLESKY_SQUARE, CHOLESKY_CALL = 1 / 60, 15, 1e5
    SPARSE_ENTRY_COPY, SPARSE_ROUND = 40, 1e6  # in a round of sparse elimination: each entry, and the Python


LARGEST_DENSE = 5000  # parameters in one factorised matrix
LARGEST_ARROWHEAD = 1 << 24  # entries
CACHED_PRODUCTS = 1e5  # entries of a Hessian that fit the second-level cache
CHEAP_PASS = 3e5  # a pass this cheap is repeated to full precision
LEAST_STRUCTURED = 300  # columns. With fewer, a dense matrix costs too little to look for structure
SPARSE_SHARE = 1 / 3  # of the entries, at most, where that is worth a look
SHARE_ROUNDING = 1e-9
EFFECTIVE_RIDGE = 1e-10  # a weaker one, in the scaled variables, leaves the duality gap too large to use
RARE = 0.02  # of the rows, at most, are in a column that elimination can take

# The sample of rows that a Hessian is measured on.
ROWS_PER_PARAMETER, ROWS_PER_JOINT_PARAMETER = 30, 12  # the estimate's error falls with the root of this
ROWS_PER_ROUNDED_PARAMETER = 10  # where passes are cheap, a few more of them cost less than more rows
ROWS_PER_RARE_COLUMN = 8  # so that none is missed by chance
HELD_BY_RIDGE = 20  # a column that fills less than this many times its ridge needs no rows
FREE_SAMPLE = 2e6  # a smaller sample would save nothing that shows
LARGEST_SHARE, LARGEST_SAMPLE = 0.3, 1 << 23  # a larger share, or more entries, is not worth copying

# A rounded copy of the rows.
LEAST_ROUNDED_WIDTH = 150  # with fewer columns Hessians are cheap, so the passes are too few to repay it
LEAST_ROUNDED, MOST_ROUNDED = 1 << 21, 1 << 25  # entries: fewer stay in cache, and more would take over 64 MB

# The Nyström preconditioner.
NYSTROM_COLUMNS, NYSTROM_FILLED = 16, 0.5  # it has so many columns exactly, of those that fill this share
HEAD_ROWS, TAIL_ROWS = 2000, 100  # to see of each column. The tail gives little more than a diagonal
LEAST_STRIDE = 3  # copying more than one row in so many saves nothing


class Shape(NamedTuple):
    """All that the choice of a method depends on."""

    rows: int
    width: int
    stored: int
    outputs: int
    family: Loss
    live: np.ndarray
    """The parameters that are fitted, the intercept last."""
    filled: np.ndarray
    """The share of the weight on each column's non-zero entries, and 1 for the intercept."""
    ridge: np.ndarray
    l1: bool
    condition: Callable[[], float]
    """A typical row's ridge leverage times ℓ″. It is worked out on demand, since few plans ask for it."""
    category: slice
    """The longest run of columns of which no row has two, if it could hold most of them."""
    in_memory: bool
    readable: bool
    """Whether kernels can read any row where it lies."""
    costly: bool
    remote: bool
    balance: float = 1.0
    """For two classes, 4p(1 − p): the logistic loss's ℓ″ at the null model, over the most that it can be."""
    roundable: bool = False
    """Whether the rows are a float64 array in C order, and the solver could start from a copy."""

    @classmethod
    def of(cls, objective: LinearObjective, null_loss: float | None = None, cold: bool = False) -> "Shape":
        """Without `null_loss`, ℓ″ is taken as 1. `cold` says that a whole fit begins at the null model."""
        blocks, (ridge, l1) = objective.blocks, objective.penalty
        live, filled = (
            objective.scaling.factor.nonzero()[0],
            np.concatenate([objective.statistics.share, [1.0]]),
        )
        category = slice(0, 0)
        if not l1.size and _may_be_one_category(filled[live[:-1]]):
            last = int((np.arange(blocks.width) - objective.barriers).argmax())
            category = slice(min(int(objective.barriers[last]), last) + 1, last + 1)
        curvature = 1.0 if null_loss is None else objective.typical_curvature(null_loss)
        rows = blocks.block.rows if isinstance(blocks, InMemory) else None
        shares = objective.statistics.target_sums / objective.statistics.weight
        return cls(
            *(blocks.rows, blocks.width, blocks.stored, objective.outputs, objective.family, live, filled),
            *(ridge, bool(l1.size), lambda: objective.ridge_leverage * curvature, category),
            in_memory=isinstance(blocks, InMemory),
            readable=rows is not None and is_readable(rows),
            costly=blocks.costly,
            remote=blocks.remote,
            balance=float(4 * shares.prod()) if len(shares) == 2 else 1.0,
            roundable=cold and isinstance(rows, np.ndarray) and rows.dtype == float and is_readable(rows),
        )

    @property
    def softmax(self) -> bool:
        return self.outputs > 1 and self.family.link == "logit"


def is_wide_and_sparse(filled: np.ndarray) -> bool:
    return len(filled) >= LEAST_STRUCTURED and bool(filled.mean() < SPARSE_SHARE)


def _may_be_one_category(filled: np.ndarray) -> bool:
    """An arrowhead's tail holds all but a few columns, and fills at most one entry a row."""
    if not is_wide_and_sparse(filled):
        return False
    total, edge = filled.cumsum(), LARGEST_ARROWHEAD // len(filled)
    return 2 * edge >= len(filled) or bool(total[-edge - 1] - total[edge] < 1 + SHARE_ROUNDING)


class HessianPlan(NamedTuple):
    """A way to estimate the Hessian. `hessian_estimate.py` describes the kinds."""

    kind: Literal["joint", "separate", "sparse", "nystrom"]
    layout: Layout
    share: float
    """Of the rows."""
    cost: float


def factorising(size: int) -> float:
    """The cost of a Cholesky factorisation."""
    return Cost.CHOLESKY_CUBE * size**3 + Cost.CHOLESKY_SQUARE * size**2 + Cost.CHOLESKY_CALL


class CostModel:
    """The costs on one shape. It chooses nothing but the cheapest way to carry out each estimate."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.per_row = shape, shape.stored / shape.rows
        entry = Cost.DENSE_ENTRY if shape.stored == shape.rows * shape.width else Cost.SPARSE_ENTRY
        entry = Cost.ROUNDED_ENTRY if self.rounds else entry
        loss = Cost.POLYNOMIAL_LOSS if shape.family.link == "identity" else Cost.EXPONENTIAL_LOSS
        self._loss = shape.outputs * loss
        row = self.per_row * entry * (1 + Cost.FURTHER_OUTPUT * (shape.outputs - 1)) + self._loss
        row *= Cost.FETCHED_PASS if shape.costly and not shape.remote else 1
        self.one_pass = shape.rows * row + Cost.PARAMETER * len(shape.live) * shape.outputs + Cost.STEP
        self.small = self.one_pass < CHEAP_PASS and not shape.costly
        self.largest_dense = LARGEST_DENSE // 2 if shape.costly else LARGEST_DENSE

    @cached_property
    def ridged(self) -> bool:
        """Whether the ridge on most columns is strong enough to certify the optimum by itself."""
        ridge = self.shape.ridge
        return (
            bool(ridge.size)
            and 2 * int(np.count_nonzero(ridge > EFFECTIVE_RIDGE)) >= len(self.shape.live) - 1
        )

    @cached_property
    def may_copy(self) -> bool:
        """Whether the passes of a smooth, ridged fit could go over a smaller copy of the rows."""
        shape, family = self.shape, self.shape.family
        suits = shape.roundable and not (shape.l1 or family.piecewise or family.quadratic)
        large = shape.width >= LEAST_ROUNDED_WIDTH and LEAST_ROUNDED < shape.stored <= MOST_ROUNDED
        return suits and large and self.ridged

    @cached_property
    def rounds(self) -> bool:
        """Whether that copy is in 16 bits. With several outputs, a pass doesn't wait for memory."""
        return self.may_copy and self.shape.outputs == 1

    @cached_property
    def rare_per_row(self) -> float:
        """How many of a row's entries are in rare columns."""
        return float(self.shape.filled.sum(where=self.shape.filled < RARE))

    def joint(self, columns: np.ndarray, parameters: int) -> HessianPlan:
        row = Cost.BLAS / 2 * parameters**2 + Cost.JOINT_PARAMETER * parameters + self.per_row
        share, cost = self._sampled(columns, row, ROWS_PER_JOINT_PARAMETER * parameters)
        return HessianPlan(
            "joint", Layout(columns, len(columns), False), share, cost + factorising(parameters)
        )

    def separate(self, layout: Layout) -> HessianPlan:
        head, size = layout.head, len(layout.columns)
        fixed = factorising(head) + (size - head) * head * (Cost.BLAS * head + Cost.TAIL_ENTRY)
        least = (ROWS_PER_ROUNDED_PARAMETER if self.rounds else ROWS_PER_PARAMETER) * size
        share, cost = self._sampled(layout.columns, self._gram(layout)[0], least)
        return HessianPlan("separate", layout, share, cost + self.shape.outputs * fixed)

    def sparse(self) -> HessianPlan:
        shape = self.shape
        filled = shape.filled[shape.live]
        # Unless a category is known, guess that half as many columns go as if the rare ones were categories.
        guess = int(np.count_nonzero(filled < RARE) / max(self.rare_per_row, 1) / 2)
        gone = max(shape.category.stop - shape.category.start, guess, 1)
        core, entries = min(len(filled) - gone, LARGEST_DENSE), float(filled.sum())
        row = Cost.SPARSE_PAIR * entries**2 + self.per_row + self._loss
        neighbours = min(shape.rows * max(self.rare_per_row - 1, 0) / gone, core)  # of a column that goes
        elimination = Cost.ELIMINATED_PAIR * gone * neighbours**2 + Cost.SPARSE_ROUND
        elimination += Cost.SPARSE_ENTRY_COPY * min(gone * neighbours**2, core**2)
        cost = shape.rows * row + elimination + factorising(core)
        return HessianPlan("sparse", Layout(shape.live, 0, True), 1.0, cost)

    def nystrom(self) -> HessianPlan:
        shape, live, filled = self.shape, self.shape.live, self.shape.filled
        common = live[filled[live] > NYSTROM_FILLED][::-1]  # the intercept first
        head = common[np.argsort(-filled[common], kind="stable")][
            : NYSTROM_COLUMNS if shape.outputs == 1 else 1
        ]
        head = head if len(head) else live[:1]
        layout = self.layout(head, np.delete(live, np.searchsorted(live, head)))
        stride = int(shape.rows * min(filled[head].min() / HEAD_ROWS, self._rarest(live) / TAIL_ROWS))
        layout = layout._replace(every=1 if shape.family.nonsmooth or stride < LEAST_STRIDE else stride)
        cost = shape.rows * (self._gram(layout)[0] + self._loss) / layout.every
        return HessianPlan("nystrom", layout, 1.0, cost + Cost.NYSTROM_PARAMETER * len(live) * shape.outputs)

    def layout(self, head: np.ndarray, tail: np.ndarray | None = None) -> Layout:
        columns = head if tail is None else np.concatenate([head, tail])
        return Layout(columns, len(head), self._gram(Layout(columns, len(head), False))[1])

    def _gram(self, layout: Layout) -> tuple[float, bool]:
        """The cost of one row's outer products, and whether going by pairs is the cheaper way."""
        head, size = layout.head, len(layout.columns)
        filled = self.shape.filled[layout.columns]
        in_head = float(filled[:head].sum())
        dense = self.per_row == self.shape.width  # the tail's zeros are then stored, and paired too
        in_all = in_head + (size - head if dense or head == size else float(filled[head:].sum()))
        pairs = in_head * (in_all - in_head / 2 + Cost.PAIRED_ENTRY)
        pairs *= Cost.CACHED_PAIR if head * size < CACHED_PRODUCTS else Cost.UNCACHED_PAIR
        blas = Cost.BLAS * head * (size - head / 2) + size
        # Pairs are found among all of a row's entries, but an array's other columns needn't be read for BLAS.
        unread = Cost.GRAM_ENTRY * max(self.per_row - size, 0) * dense
        return self.shape.outputs * (min(pairs, blas) + Cost.GRAM_ENTRY * self.per_row), pairs + unread < blas

    def _rarest(self, columns: np.ndarray) -> float:
        """The least share of the rows in any column that the ridge alone doesn't hold in place."""
        filled, ridge = self.shape.filled[columns], self.shape.ridge
        free = np.where(filled > HELD_BY_RIDGE * ridge[columns], filled, 1) if ridge.size else filled
        return float(free.min(initial=1))

    def _sampled(self, columns: np.ndarray, row: float, least: int) -> tuple[float, float]:
        """The share of the rows to measure, and its cost: `least`, and more up to the cost of half a pass."""
        shape = self.shape
        row += self.per_row + self._loss + Cost.SAMPLED_ROW
        share = max(least, self.one_pass / 2 / row, FREE_SAMPLE / row) / shape.rows
        if share <= LARGEST_SHARE:
            share = max(share, ROWS_PER_RARE_COLUMN / (self._rarest(columns) * shape.rows))
        too_large = share > LARGEST_SHARE or (share * shape.stored > LARGEST_SAMPLE and not shape.remote)
        if too_large or shape.family.nonsmooth:  # only the few rows near a kink have any curvature
            share = 1.0
        return share, share * shape.rows * row
