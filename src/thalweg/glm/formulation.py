"""From rows and options to the objective: the checks, the scaling and the penalty."""

from collections.abc import Sequence

import numpy as np

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, join
from thalweg.blocks.source import Blocks, sample_of
from thalweg.errors import InputError
from thalweg.glm import scaling
from thalweg.glm.labels import outputs_for
from thalweg.glm.objective import LinearObjective
from thalweg.glm.options import Options
from thalweg.glm.penalty import Penalty
from thalweg.glm.predictor import column_label, refuse_found, search_block
from thalweg.glm.statistics import Statistics, gather_statistics
from thalweg.kernels.columns import find_unsquarable
from thalweg.kernels.losses import LOSSES

PLOTTED_ROWS, PLOTTED_ENTRIES = 2000, 1 << 17  # the most that a Run keeps for its plots
LEAST_PLOTTED_ROWS = 20  # however wide they are
LEAST_SHARED_ENTRIES = 20  # in an average column, for the first pass to use threads
LARGEST_TARGET, SMALLEST_SIZE = 1e150, 1e-140  # beyond these, sums of squares overflow or lose their digits
LARGEST_PENALTY = 1e300  # on a scaled column: beyond it, sums with it overflow
# A text's row has the length 1, so its words are scaled as one column. Scaled one by one, they would leave a
# long text so free that it learns the noise in the labels. This is scikit-learn's C = 2.
WORD_UNIT = 0.5**0.5


def first_pass(
    blocks: Blocks, options: Options, classes: int, names: Sequence[str] | None, ties: bool = False
) -> tuple[Statistics, Block | None]:
    """Gather the statistics and a few rows for plots, and refuse data that can't be fitted.

    `ties` has them counted even where these options don't need them.
    """
    if not blocks.rows:
        raise InputError("there are no rows to fit")
    if LOSSES[options.loss].classifies != bool(classes):
        raise InputError(
            f"the {options.loss} loss is for {'numbers' if classes else 'classes'}, and the target isn't"
        )
    # Ties set the scales that the default penalty and the least norm refer to. Nothing else needs them.
    ties = ties or isinstance(options.alpha, str) or not options.alpha
    share = plotted_share(blocks)
    # Each thread would keep its own figures of every column, and merging those can cost more than the pass.
    few_entries = blocks.threads > 1 and blocks.stored < LEAST_SHARED_ENTRIES * blocks.width
    source = InMemory(blocks.block) if isinstance(blocks, InMemory) and few_entries else blocks
    with np.errstate(all="ignore"):
        statistics, plotted = source.total(
            _first_pass, blocks.width, classes, ties, 0 if blocks.remote else share
        )
    huge, tiny = find_unsquarable(
        statistics.nonzero_mean, statistics.nonzero_squares, statistics.low, statistics.high, SMALLEST_SIZE
    )
    if huge >= 0 or statistics.rows < blocks.rows:
        refuse_found(blocks.map(search_block), names)
    for column, size in ((huge, "large"), (tiny, "small")):
        if column >= 0:
            raise InputError(
                f"column {column_label(column, names)} has values too {size} to square. Rescale it"
            )
    _check_target(statistics, options)
    return statistics, join(plotted) if plotted else None


def plotted_share(blocks: Blocks) -> float:
    """The share of the rows that a Run keeps for its plots."""
    return min(
        1,
        PLOTTED_ROWS / blocks.rows,
        max(PLOTTED_ENTRIES / max(blocks.stored, 1), LEAST_PLOTTED_ROWS / blocks.rows),
    )


def _first_pass(
    block: Block, width: int, classes: int, ties: bool, share: float
) -> tuple[Statistics, list[Block]]:
    return gather_statistics(block, width, classes, ties), sample_of(block, share) if share else []


def _check_target(statistics: Statistics, options: Options) -> None:
    low, high = statistics.target_range
    largest = max(-low, high)
    if largest > LARGEST_TARGET or 0 < largest < SMALLEST_SIZE:
        size = "large" if largest > LARGEST_TARGET else "small"
        raise InputError(f"the target has values too {size} to square, up to {largest:g}. Rescale it")
    if LOSSES[options.loss].link == "log":
        positive = LOSSES[loss_name(options)].positive_target
        if low < 0 or (positive and low == 0):
            need = "above 0" if positive else "of 0 or more"
            raise InputError(f"the {options.loss} loss needs a target {need}, but it has {low:g}")


def check_fittable(statistics: Statistics, options: Options) -> None:
    """What a whole data set needs, though one chunk of a stream may lack it."""
    if not statistics.rows:
        raise InputError("every weight is zero, so there is nothing to fit")
    family = LOSSES[options.loss]
    if family.classifies and np.count_nonzero(statistics.target_sums) < 2:
        raise InputError(
            "the target has only one class among the rows that count; a classifier needs at least two"
        )
    if family.link == "log" and statistics.target_range[1] == 0:
        raise InputError(f"the target is 0 in every row, which the {options.loss} loss can't fit")


def formula_name(loss: str, power: float) -> str:
    """The loss whose formula applies: Tweedie's is Poisson's at a power of 1, and gamma's at 2."""
    return dict(LOSSES[loss].limits).get(power, loss)


def loss_name(options: Options) -> str:
    return formula_name(options.loss, options.power)


def penalty_of(alpha: float, statistics: Statistics, options: Options) -> Penalty:
    """The penalty of strength `alpha`."""
    return Penalty.of(alpha, options.l1_ratio, penalty_units(statistics, options, alpha > 0))


def penalty_units(statistics: Statistics, options: Options, penalised: bool = True) -> np.ndarray:
    """Each column's unit. A numeric alpha applies to the user's columns, any other to scaled ones."""
    chosen = isinstance(options.alpha, str)
    unit = (
        scaling.natural_units(statistics, options.fit_intercept)
        if chosen
        else np.ones(len(statistics.filled))
    )
    if penalised and options.alpha == "auto":
        unit = unit * statistics.frequency_factor()
    if chosen and options.word_columns:
        unit = np.concatenate([unit[: -options.word_columns], np.full(options.word_columns, WORD_UNIT)])
    return unit


def default_alpha(statistics: Statistics, options: Options) -> float:
    """The given alpha, or the default: a ridge of 1 / observations for classes or text, and else none."""
    if not isinstance(options.alpha, str):
        return float(options.alpha)
    ridge = LOSSES[options.loss].classifies if options.default_ridge is None else options.default_ridge
    return 1 / statistics.count if ridge else 0.0


def objective_of(
    blocks: Blocks,
    statistics: Statistics,
    options: Options,
    classes: int,
    alpha: float,
    scaled: scaling.Scaling | None = None,
) -> LinearObjective:
    """In `auto`'s variables, unless it is `scaled` otherwise. A `delta` yet to be chosen is infinite."""
    setting = LOSSES[options.loss].setting
    parameter = getattr(options, setting) if setting else 0.0
    objective = LinearObjective(
        blocks,
        statistics,
        loss_name(options),
        np.inf if parameter == "auto" else float(parameter),
        outputs_for(classes),
        scaled or scaling.for_auto(statistics, options.fit_intercept),
        penalty_of(alpha, statistics, options),
        statistics.weight,
    )
    check_penalty(objective, alpha)
    return objective


def check_penalty(objective: LinearObjective, alpha: float) -> None:
    if any(each.size and not each.max() <= LARGEST_PENALTY for each in objective.penalty):
        raise InputError(
            f"alpha={alpha:g} is too large to compute with on these columns. "
            "A far smaller one already makes every coefficient 0"
        )
