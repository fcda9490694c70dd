"""What `partial_fit` knows of a stream so far, and how that makes a chunk ready for its pass."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Csr
from thalweg.blocks.source import sample_of
from thalweg.firstorder.problem import OptimizerState
from thalweg.firstorder.rules import AdaGrad, Rule
from thalweg.glm import formulation
from thalweg.glm.first_order import row_length
from thalweg.glm.fit import LinearFit, Start, starting_coefficients
from thalweg.glm.huber import with_delta
from thalweg.glm.labels import outputs_for
from thalweg.glm.objective import LinearObjective
from thalweg.glm.options import Options
from thalweg.glm.parameters import to_rule_vector
from thalweg.glm.penalty import Penalty
from thalweg.glm.scaling import Scaling, for_rules
from thalweg.glm.statistics import Statistics
from thalweg.kernels import passes
from thalweg.kernels.ranges import is_within
from thalweg.kernels.storage import NOTHING, tiles

DEFAULT_RULE = AdaGrad()
TOLERATED_WIDENING = 1.2  # a column's scale may grow this much by chance, before its coefficient is shrunk
RANGE_SLACK = (TOLERATED_WIDENING - 1) / 2  # likewise its range, at either end
SCALING_REFRESH = 1.1  # a chunk within the ranges is measured only once the rows have grown by this factor
PENALTY_REFRESH = 1.5  # the penalty's units matter less, and cost a look at every column
RECENT_ROWS = 50  # the loss that sets the rate is a mean over about so many: one row's says little
PRESUMED_ENTRIES = 1000  # in each column, behind a model whose file doesn't describe its rows
_BY_COLUMN = ("filled", "nonzero_mean", "nonzero_squares", "low", "high", "at_low", "at_high")


class MeasuredPenalty(NamedTuple):
    """The penalty as it was after so many `rows`, at this `alpha`."""

    penalty: Penalty
    alpha: float
    rows: int

    def at(self, alpha: float) -> Penalty:
        if alpha == self.alpha:
            return self.penalty
        return Penalty._make(each * (alpha / self.alpha) if each.size else each for each in self.penalty)


@dataclass
class PassState:
    """What `partial_fit_linear` carries from one chunk to the next. It holds no rows."""

    options: Options
    rows: int
    weight: float
    statistics: Statistics
    """Of the chunks that were measured."""
    scaling: Scaling
    scaled_rows: int
    """The rows so far when `scaling` was made, or 0 if only its centres and factors still hold."""
    penalty: MeasuredPenalty
    loss_parameter: float
    optimizer: OptimizerState
    clock: np.ndarray
    """The step at which each column's penalty was last charged, where that is deferred."""
    shuffler: np.random.Generator
    recent_loss: float = 0.0
    """The mean loss of the latest rows, each as it was before its chunk's pass."""
    fit: LinearFit | None = None

    def keeps_penalty(self, options: Options, more_rows: int) -> bool:
        is_recent = self.rows + more_rows < PENALTY_REFRESH * self.penalty.rows
        return is_recent and (options is self.options or options == self.options)

    def covers(self, block: Block, options: Options) -> bool:
        """Whether the chunk is so like the earlier ones that it needs neither measuring nor checking."""
        count = len(block.target)
        if not count or self.rows + count >= SCALING_REFRESH * self.scaled_rows:
            return False
        if block.weight is not None or block.offset is not None or not self.keeps_penalty(options, count):
            return False
        if isinstance(block.rows, Csr) and self.scaling.shift.size:  # which needs an entry in every row
            return False
        ranges = *self.statistics.range, RANGE_SLACK, *self.statistics.target_range
        return all(is_within(tile, *ranges) for tile in tiles(block))

    def part(self, columns: np.ndarray) -> "PassState":
        """A copy for some columns, of which the last is the intercept."""
        inputs, old, (penalty, alpha, rows) = columns[:-1], self.optimizer, self.penalty
        figures = {name: getattr(self.statistics, name)[inputs] for name in _BY_COLUMN}
        velocity, squares = (each.take(columns, 1).ravel() for each in self._moments())
        penalty = Penalty._make(each[columns] if each.size else each for each in penalty)
        return replace(
            self,
            statistics=replace(self.statistics, **figures),
            scaling=Scaling(self.scaling.centre[inputs], self.scaling.factor[columns], NOTHING, NOTHING),
            penalty=MeasuredPenalty(penalty, alpha, rows),
            optimizer=OptimizerState(old.rule, NOTHING, velocity, squares, old.t),
            clock=self.clock[inputs],
        )

    def take_back(self, columns: np.ndarray, part: "PassState") -> None:
        """Write the later state of a `part` into this one."""
        inputs, figures = columns[:-1], {name: getattr(self.statistics, name) for name in _BY_COLUMN}
        for name, array in figures.items():
            array[inputs] = getattr(part.statistics, name)
        for whole, moment in zip(self._moments(), part._moments(), strict=True):
            whole[:, columns] = moment
        self.scaling.centre[inputs], self.scaling.factor[columns] = part.scaling[:2]
        self.clock[inputs], self.optimizer.t = part.clock, part.optimizer.t
        self.statistics = replace(part.statistics, **figures)
        self.rows, self.weight, self.scaled_rows = part.rows, part.weight, 0
        self.recent_loss = part.recent_loss

    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The rule's state, as outputs by columns."""
        size = len(self.scaling.factor)
        return self.optimizer.velocity.reshape(-1, size), self.optimizer.squares.reshape(-1, size)


class Chunk(NamedTuple):
    """A chunk that is ready for its pass."""

    block: Block
    objective: LinearObjective
    alpha: float
    coefficients: np.ndarray
    """Where the pass starts."""
    plotted: Block | None
    state: PassState
    """A new one, with the chunk's rows counted in. A pass must copy the arrays that it changes."""
    loss: float
    """The mean where the pass starts, without the penalty."""
    distance: float
    """About how far a variable has yet to move."""


def resumed(figures: dict[str, Any], options: Options, loss_parameter: float, loss: float) -> PassState:
    """A state for a model that has learnt from rows whose `Statistics` had these fields."""
    seen, width = Statistics(**figures), len(figures["filled"])
    if not seen.at_low.size:
        seen = replace(seen, at_low=np.zeros(width), at_high=np.zeros(width))
    with np.errstate(all="ignore"):
        scaling = for_rules(seen, options.fit_intercept, options.scale)
    unmeasured, unstarted = (
        MeasuredPenalty(Penalty(NOTHING, NOTHING), 0.0, 0),
        OptimizerState.at(Rule(), NOTHING),
    )
    known = seen.rows, seen.weight, seen, scaling, 0, unmeasured, loss_parameter, unstarted, np.zeros(width)
    return PassState(options, *known, np.random.default_rng(options.descent.random_state), loss)


def prepare(
    blocks: InMemory,
    options: Options,
    classes: int,
    state: PassState | None,
    start: Start | None,
    measure: bool,
) -> Chunk | None:
    """Bring the scaling and the penalty up to date. None if no row has any weight.

    Without `measure`, which `state.covers` must allow, the stream's statistics stand in for the chunk's.
    """
    settings, (rows, weight) = options.descent, (state.rows, state.weight) if state else (0, 0.0)
    if measure or not state:
        own, plotted = formulation.first_pass(blocks, options, classes, None, ties=True)
        if not own.rows:
            return None
        seen, own_weight, rows = state.statistics + own if state else own, own.weight, rows + own.rows
        scaling, scaled_rows = for_rules(seen, options.fit_intercept, options.scale), rows
    else:
        (plotted,) = sample_of(blocks.block, formulation.plotted_share(blocks))
        own, own_weight, rows = state.statistics, float(blocks.rows), rows + blocks.rows
        seen, scaling, scaled_rows = own, state.scaling, state.scaled_rows
    weight += own_weight
    alpha = options.scaled_alpha or formulation.default_alpha(seen, options)
    if options.alpha == "auto":  # 1 over the observations, measured or not
        alpha *= seen.count / max(rows, weight)

    if state and state.keeps_penalty(options, blocks.rows):
        penalty, family = state.penalty, (formulation.loss_name(options), state.loss_parameter)
        objective = LinearObjective(
            blocks, own, *family, outputs_for(classes), scaling, penalty.at(alpha), own_weight
        )
    else:
        objective = formulation.objective_of(blocks, seen, options, classes, alpha, scaling)
        objective = replace(objective, statistics=own, weight=own_weight)
        penalty = MeasuredPenalty(objective.user_penalty, alpha, rows)
    if objective.loss_parameter == np.inf and state and state.loss_parameter:
        objective = replace(objective, loss_parameter=state.loss_parameter)
    elif objective.loss_parameter == np.inf:
        objective = with_delta(objective, refit=False)[0]

    coefficients, automatic = starting_coefficients(start, objective), settings.learning_rate == "auto"
    if coefficients is None:
        coefficients = _first_coefficients(objective, automatic)
    elif automatic and measure and state:
        _shrink(coefficients, state.scaling, scaling)
    objective = _keeping_learnt(objective, coefficients)
    rule, theta = settings.rule or DEFAULT_RULE, to_rule_vector(objective.scaling.theta(coefficients))
    loss = recent = mean_loss(objective, coefficients)
    if state and loss + state.recent_loss < np.inf:
        recent += (state.recent_loss - loss) * max(1 - blocks.rows / min(rows, RECENT_ROWS), 0)
    length = row_length(objective) if options.scale else 1.0
    distance = objective.typical_residual(recent) / length
    learnt: np.ndarray | int = 0
    if state and type((old := state.optimizer).rule) is type(rule):
        optimizer, clock = OptimizerState(rule, theta, old.velocity, old.squares, old.t), state.clock
    else:
        optimizer, clock = OptimizerState.at(rule, theta), np.zeros(blocks.width)
        learnt = _entries(state.statistics) if state else PRESUMED_ENTRIES * (start is not None)
    if measure and automatic and options.scale and isinstance(rule, AdaGrad) and loss < np.inf:
        least = _floor_of_squares(objective, seen, recent, distance * length**2, learnt)
        optimizer.squares = np.maximum(optimizer.squares.reshape(-1, len(least)), least).ravel()
    shuffler = state.shuffler if state else np.random.default_rng(settings.random_state)
    known = rows, weight, seen, scaling, scaled_rows, penalty, objective.loss_parameter
    later = PassState(options, *known, optimizer, clock, shuffler, recent)
    return Chunk(blocks.block, objective, alpha, coefficients, plotted, later, loss, distance)


def mean_loss(objective: LinearObjective, coefficients: np.ndarray) -> float:
    """Without the penalty."""
    weights = np.ascontiguousarray(coefficients)[:, None]
    return objective.blocks.total(passes.losses, objective.code, weights, NOTHING).item() / objective.weight


def _floor_of_squares(
    objective: LinearObjective, seen: Statistics, loss: float, reach: float, learnt: np.ndarray | int
) -> np.ndarray:
    """A floor under AdaGrad's s. From 0, its first steps overshoot on long rows, and undo what was learnt.

    The step size η/√s stays below 1/L, where L = ℓ″·|x|² is a row's curvature and `reach` is η·|x|². Each of
    the entries that a column has `learnt` from before the rule began adds a typical squared slope, 2·ℓ″·loss.
    """
    curvature = replace(objective, statistics=seen).typical_curvature(loss)
    floor = np.concatenate([objective.statistics.filled > 0, [True]]) * (reach * curvature) ** 2
    floor += 2 * curvature * loss * learnt
    return floor


def _entries(statistics: Statistics) -> np.ndarray:
    """About how many rows have an entry in each column, and in the intercept's."""
    return np.append(statistics.filled, statistics.weight) * (statistics.rows / statistics.weight)


def _first_coefficients(objective: LinearObjective, automatic_rate: bool) -> np.ndarray:
    """Zeros, or a regression's null model: automatic steps would carry the intercept too slowly."""
    null_model = objective.null_model()
    helps = automatic_rate and not objective.family.classifies and np.isfinite(null_model).all()
    return null_model if helps else np.zeros_like(null_model)


def _keeping_learnt(objective: LinearObjective, coefficients: np.ndarray) -> LinearObjective:
    """A column that hasn't varied yet has the factor 0, which would wipe out what an earlier `fit` learnt."""
    scaling = objective.scaling
    if np.count_nonzero(scaling.factor) == len(scaling.factor):
        return objective
    learnt = (scaling.factor == 0) & coefficients.any(axis=1)
    return (
        replace(objective, scaling=scaling._replace(factor=scaling.factor + learnt))
        if learnt.any()
        else objective
    )


def _shrink(coefficients: np.ndarray, before: Scaling, now: Scaling) -> None:
    """Shrink the coefficients of columns that have proved wider than they first seemed.

    Their steps so far were too long. This is the rescaling of Ross, Mineiro and Langford, "Normalized
    online learning" (UAI 2013). The intercept takes up what that changes at the columns' centre.
    """
    (wider,) = (before.factor[:-1] > TOLERATED_WIDENING * now.factor[:-1]).nonzero()
    if wider.size:
        kept = TOLERATED_WIDENING * now.factor[wider] / before.factor[wider]
        lost = coefficients[wider] * (1 - kept[:, None])
        coefficients[wider] -= lost
        coefficients[-1] += before.centre[wider] @ lost
