"""The objective of a linear model: a mean loss over blocks of rows, plus a penalty."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, emptied, join
from thalweg.blocks.source import Blocks, Derived, sample_of, size_of
from thalweg.glm import parameters
from thalweg.glm.penalty import Penalty
from thalweg.glm.scaling import Scaling
from thalweg.glm.statistics import Statistics, target_sums
from thalweg.glm.sweeps import Sweeps, can_sweep
from thalweg.kernels import passes
from thalweg.kernels.columns import mark_neighbours
from thalweg.kernels.losses import LOSSES, Loss
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import NOTHING, tiles
from thalweg.kernels.terms import LossCode

LEAST_CLASS_SHARE = 1e-30  # keeps the log of an absent class's share finite
LEAST_RIDGE = 1e-300  # stands in for that of a fixed coefficient, whose gradient is 0
LOG_LINK_ROUNDING = 1e-14  # of the target: the deviance is a difference of terms of that size


class Iterate(NamedTuple):
    """A point in the scaled variables, with the objective and its gradient there."""

    theta: np.ndarray
    loss: float
    """The objective itself."""
    value: float
    """The smoothed objective, which is what `gradient` belongs to."""
    smoothing_gap: float
    """How far `loss` could be above its optimum, if this were the smoothed objective's."""
    gradient: np.ndarray
    """Of all but the L1 penalty."""


@dataclass(frozen=True)
class LinearObjective:
    """F(θ) = weighted mean loss + penalty, in the scaled variables θ. `replace` makes a variant."""

    blocks: Blocks
    statistics: Statistics
    loss: str
    loss_parameter: float
    """The loss's own setting: `delta`, `quantile` or `power`."""
    outputs: int
    scaling: Scaling
    user_penalty: Penalty
    """On the coefficients in the user's units."""
    weight: float
    """The total of the rows in `blocks`, which may be a sample of those in `statistics`."""
    smoothing: float = 0.0
    """The distance over which a nonsmooth loss is rounded; see `kernels/losses.py`."""
    outlier_inflation: float = 1.0
    """How many times outliers inflate a robust loss at the null model."""
    median: float = 0.0
    """About the target's, less the offset. It is known only where outliers inflate the loss."""

    @cached_property
    def penalty(self) -> Penalty:
        return self.user_penalty.scaled(self.scaling.factor)

    @cached_property
    def code(self) -> LossCode:
        return LossCode.of(self.loss, self.loss_parameter, self.smoothing)

    @property
    def family(self) -> Loss:
        """The loss's declared properties."""
        return LOSSES[self.loss]

    @property
    def classes(self) -> int:
        """0 for a regression."""
        return max(self.outputs, 2) * self.family.classifies

    @property
    def softmax(self) -> bool:
        return self.outputs > 1 and self.family.link == "logit"

    @property
    def intercept(self) -> bool:
        return bool(self.scaling.factor[-1])

    def sweeps(self, hessian: bool) -> Sweeps:
        """Passes over a narrow array, whose weights are θ times the scaling's factor."""
        return Sweeps(self.blocks, self.scaling.centre, self.loss, self.loss_parameter, self.outputs, hessian)

    @cached_property
    def _softmax_sweeps(self) -> Sweeps | None:
        """They take a third of BLAS's time."""
        return self.sweeps(False) if self.softmax and can_sweep(self.blocks, self.outputs) else None

    def evaluate(self, theta: np.ndarray) -> Iterate:
        """The objective and its gradient, in one pass over the rows."""
        scaling = self.scaling
        if self._softmax_sweeps:
            sums = self._softmax_sweeps(theta * scaling.factor[:, None], False)
            gradient = np.multiply(
                sums[:-1, : len(theta)].T, scaling.factor[:, None] / self.weight, order="C"
            )
            value = sums.item(-1, 0) / self.weight + self.penalty.add_gradient(theta, gradient)
            return Iterate(theta, value, value, 0.0, gradient)
        sums, gradient = self.blocks.total(
            passes.loss_and_gradient, self.code, scaling.weights(theta), scaling.shift
        )
        gradient = scaling.gradient(gradient, self.weight)
        (value, unsmoothed, gap), penalty = sums.tolist(), self.penalty.add_gradient(theta, gradient)
        value = value / self.weight + penalty
        loss = unsmoothed / self.weight + penalty if self.smoothing else value
        return Iterate(theta, loss, value, gap / self.weight, gradient)

    def losses(self, thetas: np.ndarray) -> np.ndarray:
        """The objective at several points. `thetas` is columns by points by outputs."""
        weights = self.scaling.weights(thetas.reshape(len(thetas), -1)).reshape(thetas.shape)
        sums = self.blocks.total(
            passes.losses, self.code._replace(smoothing=0.0), weights, self.scaling.shift
        )
        return sums / self.weight + self.penalty.value(thetas)

    def null_model(self) -> np.ndarray:
        """The intercept-only model: at its optimum, or near it for a robust loss."""
        theta = np.zeros((len(self.scaling.factor), self.outputs))
        theta[-1] = self._null_intercepts
        return theta

    @cached_property
    def _null_intercepts(self) -> np.ndarray | float:
        family, statistics = self.family, self.statistics
        if not self.intercept or family.link == "margin":
            return 0.0
        if self.outlier_inflation > 1:
            return self.median
        if family.classifies:
            odds = np.log(np.maximum(statistics.target_sums / statistics.weight, LEAST_CLASS_SHARE))
            return odds[1] - odds[0] if self.outputs == 1 else odds - odds.mean()
        low, high = statistics.target_range
        mean = min(max(statistics.target_sums.item() / statistics.weight, low), high)
        if family.link != "log":
            return mean - self.blocks.total(_total_offset) / self.weight if statistics.offset else mean
        if not statistics.offset:
            return np.log(mean)
        power = family.variance_power or self.loss_parameter
        observed, expected = np.logaddexp.reduce(list(self.blocks.map(_log_totals, power)))
        return observed - expected

    @cached_property
    def barriers(self) -> np.ndarray:
        """Columns that never meet in a row, in a run that ends at j, start after `barriers[j]`."""
        return np.maximum.accumulate(reduce(np.maximum, self.blocks.map(_neighbours, self.blocks.width)))

    def typical_residual(self, loss: float) -> float:
        """About how far predictions are from their targets, where the mean loss is `loss`."""
        if self.family.link != "identity":
            return 1.0
        if self.family.nonsmooth:
            return 2 * loss
        return max((2 * loss) ** 0.5, loss / self.loss_parameter if self.family.linear_tails else 0)

    def typical_curvature(self, loss: float) -> float:
        """A typical ℓ″, where the mean loss is `loss`.

        For the logistic loss it is the upper bound: ¼, or ½ for softmax (Böhning, 1992). A kink counts as
        spread over the typical residual.
        """
        if self.family.link == "log":
            mean = float(self.statistics.target_sums[0]) / self.statistics.weight or 1.0
            return self.family.terms(mean, np.log(mean), self.loss_parameter, 0.0)[2]
        if self.family.classifies:
            return 0.5 if self.softmax else 0.25 if self.family.link == "logit" else 1.0
        residual = self.typical_residual(loss) or 1.0
        if self.family.nonsmooth:
            return 1 / residual
        return min(1.0, 2 * self.loss_parameter / residual) if self.family.linear_tails else 1.0

    @cached_property
    def inverse_ridge(self) -> np.ndarray:
        """1 / ridge for each coefficient, in the user's units, and 0 for one that is fixed.

        With no ridge it is the squared scale factor, which defines the norm of the least-norm answer.
        """
        factor, ridge = self.scaling.factor, self.user_penalty.ridge
        return (
            np.divide(1, ridge, out=np.zeros(len(ridge)), where=ridge * factor > 0)
            if ridge.size
            else factor**2
        )

    @cached_property
    def inverse_scaled_ridge(self) -> np.ndarray:
        """1 / ridge for each coefficient, in the scaled variables, as a column."""
        return (1 / np.maximum(self.penalty.ridge[:-1], LEAST_RIDGE))[:, None]

    @cached_property
    def ridge_leverage(self) -> float:
        """A typical row's Σⱼ xⱼ² / (n·ridgeⱼ): how far a unit of its slope moves its own prediction.

        Times ℓ″, it is the condition number per row that sets SDCA's number of epochs.
        """
        if not self.user_penalty.ridge.size:
            return np.inf
        return float(self.mean_squares() @ self.inverse_ridge[:-1]) / self.statistics.rows

    def mean_squares(self) -> np.ndarray:
        """Of each column, less its centre."""
        return self.statistics.variance + (self.statistics.mean - self.scaling.centre) ** 2

    def centred(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the coefficients, with the intercept following the columns' means."""
        return gradient[:-1] - self._means * gradient[-1]

    @cached_property
    def _means(self) -> np.ndarray:
        return ((self.statistics.mean - self.scaling.centre) * self.scaling.factor[:-1] * self.intercept)[
            :, None
        ]

    def rounding(self) -> float:
        """The loss that rounding alone leaves on a constant target."""
        low, high = self.statistics.target_range
        return LOG_LINK_ROUNDING * max(high, 1) if low == high and self.family.link == "log" else 0.0

    def constant_loss(self, intercepts: np.ndarray) -> float:
        """The loss with every coefficient at zero, which needs no look at the columns."""
        return (
            float(self.blocks.total(_constant_loss, self.code._replace(smoothing=0.0), intercepts))
            / self.weight
        )

    def largest_move(self, step: np.ndarray, enough: float) -> float:
        """The most that `step` changes a row's prediction, or any bound on that below `enough`."""
        if (bound := self.move_bound(step)) <= enough:
            return bound
        return max(self.blocks.map(_largest_move, self.scaling.weights(step), self.scaling.shift))

    def move_bound(self, step: np.ndarray) -> float:
        """A bound on `largest_move` from the columns' ranges."""
        return float(self._farthest.dot(np.abs(step)).max())

    @cached_property
    def _farthest(self) -> np.ndarray:
        """The largest size of each scaled column, and of the intercept's."""
        (low, high), centre = self.statistics.range, self.scaling.centre
        return np.concatenate([np.maximum(high - centre, centre - low), [1]]) * self.scaling.factor

    def sampled(self, share: float) -> "LinearObjective":
        """The same objective on about this share of the rows, in memory unless they are remote."""
        if not self.blocks.remote:
            return self.on(join(self.blocks.total(sample_of, share)))
        sample = Derived(self.blocks, _sample, share)
        sample.rows, sample.stored, weight = sample.total(size_of)
        return replace(self, blocks=sample, weight=weight)

    def on(self, block: Block, weight: float | None = None) -> "LinearObjective":
        """The same objective on other rows. Its sums are divided by their weight, unless another is given."""
        if weight is None:
            weight = len(block.target) if block.weight is None else block.weight.sum()
        return replace(
            self,
            blocks=InMemory(block, max(self.blocks.threads, self.blocks.most_threads)),
            weight=float(weight),
        )

    def to_run_vector(self, coefficients: np.ndarray) -> np.ndarray:
        return parameters.to_run_vector(coefficients, self.intercept)

    def from_run_vector(self, x: np.ndarray) -> np.ndarray:
        return parameters.from_run_vector(x, self.blocks.width, self.outputs, self.intercept)


def _sample(block: Block, share: float) -> Block:
    return sample_of(block, share)[0]


def _neighbours(block: Block, width: int) -> np.ndarray:
    before = np.full(width, -1)
    for tile in tiles(block):
        mark_neighbours(tile, NOTHING, before)
    return before


def _total_offset(block: Block) -> float:
    weight, _, offset = _counted(block)
    return float(weight @ offset)


def _log_totals(block: Block, power: float) -> tuple[float, float]:
    """Logs of Σ w·y·e^((1 − power)·offset) and Σ w·e^((2 − power)·offset), whose ratio is the rate."""
    weight, target, offset = _counted(block)
    return _log_sum(weight * target, (1 - power) * offset), _log_sum(weight, (2 - power) * offset)


def _log_sum(weight: np.ndarray, exponent: np.ndarray) -> float:
    top = exponent.max(initial=-np.inf)
    total = weight @ np.exp(exponent - top)
    return float(top + np.log(total)) if total else -np.inf


def _counted(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, targets and offsets of the rows that have any weight."""
    assert block.offset is not None
    if block.weight is None:
        return np.ones(len(block.offset)), block.target, block.offset
    kept = block.weight > 0
    return block.weight[kept], block.target[kept], block.offset[kept]


def without_columns(block: Block, classes: int) -> Block:
    """The rows as a model of intercepts alone sees them. Without offsets, a class's are all alike."""
    if classes and block.offset is None:
        weight = target_sums(block.target, block.weight, classes)
        return Block(np.empty((classes, 0)), np.arange(float(classes)), weight)
    return block._replace(rows=emptied(block.rows))


def _constant_loss(block: Block, loss: LossCode, intercepts: np.ndarray) -> float:
    # One output's rows keep their layout, whose kernel is compiled anyway.
    bare = without_columns(block, len(intercepts) if len(intercepts) > 1 else 0)
    return passes.losses(bare, loss, intercepts.reshape(1, 1, -1), NOTHING)[0]


def _largest_move(block: Block, weights: np.ndarray, shift: np.ndarray) -> float:
    largest = 0.0
    for tile in tiles(block, passes.tile_rows(block, weights.shape[1])):
        moves = np.abs(linear_map(tile.rows, weights, shift))
        largest = max(largest, (moves[tile.weight > 0] if tile.weight.size else moves).max(initial=0))
    return float(largest)
