"""SDCA, the specialised solver for wide, sparse rows under a strong ridge.

Its steps touch only stored entries, where an L-BFGS step works through every coefficient many times.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from thalweg.blocks.memory import InMemory, split
from thalweg.blocks.rows import Block
from thalweg.blocks.source import add
from thalweg.blocks.threads import in_threads
from thalweg.glm.duality import SLOPE_ROUNDING, Kinks, indicators
from thalweg.glm.objective import LinearObjective
from thalweg.glm.sgd import CALL_WORK
from thalweg.glm.shuffling import row_order
from thalweg.kernels.lanes import LANES
from thalweg.kernels.passes import add_transposed
from thalweg.kernels.sdca import (
    CONSTANT,
    GAP,
    SLOPES,
    InverseRidge,
    Steps,
    average,
    step_one_output,
    step_several_outputs,
)
from thalweg.kernels.shuffle import shuffle
from thalweg.kernels.storage import NOTHING, aligned_zeros, frozen, readable, tiles

STAGNATION = 5, 0.2  # so many epochs must leave at most this share of the gap, or Newton's method is faster
NONSMOOTH_STAGNATION = 100, 0.5  # here SDCA converges more slowly, but so does Newton's method
SLOW_EPOCH = 0.35  # once an epoch leaves more of the gap than this, each is followed by a revisit
UNSETTLED = 0.05  # of the mean gap: rows with less are not revisited
LEAST_REVISITS, MOST_REVISITS = 3, 50  # with fewer, a plain epoch does as well; more would gain nothing
REPORT_EVERY, LONG_REPORT_EVERY = 16, 4  # short epochs, and long ones. A report costs a pass for the loss
# The inverse strength of the intercept's proximal term: a share of a row's leverage, plus one of 1 / ℓ″.
INTERCEPT_LEVERAGE, INTERCEPT_FREEDOM = 0.04, 0.008
MOST_COPIES = 2  # each further one would cost more epochs, and the memory of another model
ROW_WORK, WORK_PER_COPY = 16, 250_000  # in entries: a row's own cost, and what repays waking a thread
SHARED_ENTRIES_PER_COLUMN = 4  # with fewer, averaging the copies costs what the threads save
GAP_LAG = 1.5  # an epoch ends at about the gap that the next will measure on its way, times this
BALANCE_ROUNDING = 1e-13  # of the sum of the slopes' sizes


class Sdca:
    """Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, JMLR 14, 2013).

    `kernels/sdca.py` has the step. The dual objective is the lower bound. SDCA needs a ridge on every
    parameter, so the intercept gets a proximal term, which is centred afresh after each epoch. The
    slopes therefore sum to 0 only in the limit, and are balanced before they give a bound.

    Threads step separate rows, each on its own copy of the weights, and the copies are then averaged. That is
    CoCoA+ (Ma et al., ICML 2015) with undamped steps. The rows are dealt out afresh in each epoch, so what
    one deal leaves unsettled the next one mends. No result depends on the threads' timing.
    """

    name = "dual coordinate ascent"

    def __init__(self, objective: LinearObjective, null_loss: float, watched: bool, factorised: bool) -> None:
        """`factorised` says that Newton's method would start with a factorised Hessian."""
        assert isinstance(objective.blocks, InMemory)
        self._objective, self._watched, self._null_loss = objective, watched, null_loss
        self._block, self._hasty = objective.blocks.block, factorised and not objective.family.nonsmooth
        (self._tile,) = tiles(self._block)
        rows, outputs = objective.blocks.rows, objective.outputs
        self._copies = aligned_zeros(_copies(objective), objective.blocks.width + 1, _padded(outputs))
        self._copies[:, -1, :outputs] = objective.null_model()[-1]
        self._weights = self._copies[0, :, :outputs]
        self._steps = Steps(
            objective.code,
            1.0 if objective.family.nonsmooth else 2.0,
            objective.scaling.shift,
            _inverse_ridge(objective, null_loss),
            len(self._copies),
        )
        self._row_weight = self._tile.weight if self._tile.weight.size else np.ones(rows)
        self._duals = aligned_zeros(rows, SLOPES + outputs)
        self._slopes, self._gaps = self._duals[:, SLOPES:], self._duals[:, GAP]

    def attempts(self, budget: int, tol: float) -> Iterator[tuple[int, np.ndarray, float]]:
        """Now and then, and whenever the end seems near: the epochs made, a point, and a lower bound.

        It gives up once the duality gap stops contracting over a window of epochs. If Newton's method
        would finish in a few steps, one slow epoch is enough for that.
        """
        objective, shuffler = self._objective, np.random.default_rng(0)
        gaps, work = [np.inf], objective.blocks.stored * objective.outputs
        report_every = LONG_REPORT_EVERY if work > CALL_WORK else REPORT_EVERY
        window, contraction = NONSMOOTH_STAGNATION if objective.family.nonsmooth else STAGNATION
        order, slow = row_order(self._block, None), False
        for passes in range(1, budget + 1):
            shuffle(order, shuffler.integers(1 << 63))
            self._epoch(order)
            gaps.append(float(self._gaps.sum()) / objective.weight)
            slow |= gaps[-1] > SLOW_EPOCH * gaps[-2]
            if slow:
                self._revisit(shuffler)
            imbalance = self._row_weight @ self._slopes
            expected = gaps[-1] * min(1, GAP_LAG * gaps[-1] / (gaps[-2] or 1))
            near = (
                passes > 1
                and expected < tol * self._null_loss
                and expected < tol * self._proximal_dual(imbalance)
            )
            stagnant = passes > window and not gaps[-1] < contraction * gaps[-1 - window]
            stagnant |= slow and self._hasty
            due = self._watched or passes == budget or not passes % report_every
            if near or stagnant or due:
                factor = objective.scaling.factor
                lower_bound = self._dual_objective() if near or stagnant else -np.inf
                yield passes, self._weights / np.where(factor > 0, factor, 1)[:, None], lower_bound
            if stagnant:
                return
            self._copies[:, -1, : objective.outputs] -= self._steps.inverse.intercept * imbalance

    def _epoch(self, order: np.ndarray) -> None:
        """Step the rows in `order`, in as many rounds as keep Ctrl-C prompt."""
        blocks, count = self._objective.blocks, len(self._copies)
        work = blocks.stored * self._objective.outputs * len(order) / blocks.rows
        step = len(order) // (count * (int(work / CALL_WORK) + 1)) + 1
        parts = [order[first : first + step] for first in range(0, len(order), step)]
        for first in range(0, len(parts), count):
            in_threads(self._step_rows, list(zip(parts[first:], self._copies, strict=False)))
            if count > 1:
                average(self._copies.reshape(count, -1))

    def _step_rows(self, task: tuple[np.ndarray, np.ndarray]) -> None:
        order, weights = task
        arguments = self._tile, self._steps, frozen(order), self._duals
        if weights.shape[1] == 1:
            step_one_output(*arguments, weights.ravel())
        else:
            step_several_outputs(*arguments, weights, aligned_zeros(3, weights.shape[1]))

    def _revisit(self, shuffler: np.random.Generator) -> None:
        """Spend about another epoch on the rows that hold most of the gap, where they are few."""
        gaps = self._gaps
        unsettled = np.flatnonzero(gaps > UNSETTLED * abs(gaps.mean()))
        repeats = min(2 * len(gaps) // (len(unsettled) + 1), MOST_REVISITS)
        if repeats > LEAST_REVISITS:
            self._epoch(shuffler.permuted(np.tile(unsettled, (repeats, 1)), axis=1).ravel())

    def _proximal_dual(self, imbalance: np.ndarray) -> float:
        """The dual objective with the intercepts held fixed. It is no bound, but costs no pass."""
        objective = self._objective
        lines = (
            self._row_weight @ self._duals[:, CONSTANT] + imbalance @ self._weights[-1]
        ) / objective.weight
        return float(lines - objective.user_penalty.value(self._weights))

    def _dual_objective(self) -> float:
        """−Σ wᵢ·ℓ*(uᵢ) − P*(−Xᵀwu), the lower bound of `duality.py`, at the balanced slopes u."""
        objective, tile, weight = self._objective, self._tile, self._row_weight
        if objective.family.link == "logit":
            own = indicators(tile.target, objective.outputs)
            shares = self._balanced_shares((self._slopes + own).clip(0, 1), own)
            slopes = shares - own
            heights = _entropy(shares) if objective.softmax else _entropy(shares) + _entropy(1 - shares)
        else:
            kinks = Kinks.of(objective.loss, objective.loss_parameter, tile.target, objective.outputs)
            slopes = self._balanced(self._slopes.clip(kinks.low, kinks.high), kinks.low, kinks.high)
            heights = -slopes * (kinks.at + kinks.rounded * slopes / 2)
            if not (
                np.abs(slopes - slopes.clip(kinks.low, kinks.high)) <= SLOPE_ROUNDING * np.abs(slopes)
            ).all():
                return -np.inf
        if tile.offset.size:
            heights += slopes * tile.offset[:, None]
        slopes *= weight[:, None]
        parts = split(self._block._replace(target=slopes), objective.blocks.threads)
        sums = reduce(add, in_threads(self._transposed_product, parts))
        if objective.intercept and not np.abs(sums[-1]).max() <= BALANCE_ROUNDING * np.abs(slopes).sum():
            return -np.inf
        conjugate = np.einsum("j,jk,jk", objective.inverse_ridge, sums, sums) / objective.weight / 2
        return float((weight @ heights).sum() - conjugate) / objective.weight

    def _transposed_product(self, part: Block) -> np.ndarray:
        """Xᵀ times the part's target."""
        sums = aligned_zeros(*self._weights.shape)
        add_transposed(readable(part.rows), part.target, self._objective.scaling.shift, sums)
        return sums

    def _balanced(self, slopes: np.ndarray, low: Any, high: Any) -> np.ndarray:
        """Slopes whose weighted sum is 0. Each moves in proportion to its room between `low` and `high`."""
        if not self._objective.intercept:
            return slopes
        room = (slopes - low) * (high - slopes)
        return slopes - room * ((self._row_weight @ slopes) / (self._row_weight @ room))

    def _balanced_shares(self, shares: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The same for the classes' probabilities q = u + y. For softmax the room is diag(q) − qqᵀ."""
        if not self._objective.softmax:
            return own + self._balanced(shares - own, -own, 1 - own)
        if not self._objective.intercept:
            return shares
        weight = self._row_weight
        room = np.diag(weight @ shares) - shares.T @ (shares * weight[:, None])
        shift = np.linalg.lstsq(room, weight @ (own - shares), BALANCE_ROUNDING)[0]
        return shares * (1 + shift - (shares @ shift)[:, None])


def _copies(objective: LinearObjective) -> int:
    """How many threads take steps. Only the logistic loss's are short enough to be blind to each other."""
    blocks = objective.blocks
    assert isinstance(blocks, InMemory)
    if objective.family.link != "logit" or blocks.stored < SHARED_ENTRIES_PER_COLUMN * blocks.width:
        return 1
    work = blocks.stored * objective.outputs + ROW_WORK * blocks.rows
    return max(1, min(blocks.most_threads, MOST_COPIES, work // WORK_PER_COPY))


def _padded(outputs: int) -> int:
    """Room for a column's weights, such that no vector of them straddles two cache lines."""
    return 1 << (outputs - 1).bit_length() if outputs < LANES else -(-outputs // LANES) * LANES


def _inverse_ridge(objective: LinearObjective, null_loss: float) -> InverseRidge:
    """For the summed loss. The intercept's is that of its proximal term."""
    leverage = INTERCEPT_LEVERAGE * objective.ridge_leverage
    leverage += INTERCEPT_FREEDOM / objective.typical_curvature(null_loss)
    intercept = float(objective.intercept * leverage * objective.statistics.rows / objective.weight)
    inverse = objective.inverse_ridge[:-1]
    largest = float(inverse.max())
    if ((inverse == largest) | (objective.statistics.filled == 0)).all():
        return InverseRidge(largest / objective.weight, NOTHING, intercept)
    return InverseRidge(1 / objective.weight, frozen(inverse), intercept)


def _entropy(shares: np.ndarray) -> np.ndarray:
    """−p·ln p, which is −∞ below 0. This is SciPy's `entr`, whose import would outlast many a fit."""
    return np.where(shares < 0, -np.inf, -shares * np.log(np.where(shares > 0, shares, 1)))
