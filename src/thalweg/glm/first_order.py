"""A linear model as a `FirstOrderProblem`, which the named rules descend."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from thalweg.core.history import History
from thalweg.core.run import Ending, Verdict
from thalweg.firstorder.problem import Epochs, OptimizerState
from thalweg.glm.hessian import largest_eigenvalue, largest_row_curvature
from thalweg.glm.objective import Iterate, LinearObjective
from thalweg.glm.options import Options
from thalweg.glm.parameters import to_rule_vector
from thalweg.glm.penalty import Penalty
from thalweg.glm.scaling import for_auto
from thalweg.glm.sgd import CALL_WORK, Sgd
from thalweg.glm.solver import Incumbent, LinearSolver
from thalweg.kernels.storage import NOTHING

BURST_WORK = CALL_WORK / 5  # between two looks at the progress
BUDGET_WORK = 3e8  # the default budget is about a second's work
LEAST_EPOCHS, MOST_EPOCHS = 1000, 100_000  # that this may come to
DEFAULT_BATCH = 64  # rows: enough to spread a step's cost over the columns
REFERENCE_PRECISION = 100  # the reference optimum is this many times more precise than `tol`
NEAR_INFIMUM = 0.01  # of the null loss: a rule this near an unattained infimum gets the verdict `unbounded`
ROUNDING_OF_LOSS, ROUNDING_OF_NULL_LOSS = 1e-14, 1e-24  # a gap below these shares is rounding
FAST_CONTRACTION = 4  # a small run goes on past `tol` while each burst divides its gap by this
BAD_SCALE_RATIO = 10  # columns' sizes that differ by this multiply the condition number by 100
SAMPLED_ENTRIES, SAMPLED_PER_COLUMN = 1e6, 5  # enough to estimate the largest eigenvalue
MOST_SAMPLED_SHARE = 0.3  # copying a larger sample would cost more than it saves


class LinearProblem:
    """What `firstorder/` asks of a problem: epochs, curvature for the rate, and a test of optimality."""

    def __init__(
        self,
        objective: LinearObjective,
        options: Options,
        start: np.ndarray | None,
        mean_weight: float | None = None,
        distance: float | None = None,
    ) -> None:
        """`mean_weight` and `distance` are given for a chunk of a stream, whose own optimum means nothing."""
        self._objective, self._options, self._start = objective, options, start
        self._distance = distance
        self._is_chunk, settings = mean_weight is not None, options.descent
        self.rows, self.evaluations = objective.statistics.rows, 0
        passes = settings.max_iter or MOST_EPOCHS
        self._sgd = Sgd(
            objective,
            mean_weight or objective.weight / self.rows,
            exact=settings.learning_rate != "auto",
            watched=settings.tol != 0 or settings.callback is not None,
            detailed=settings.trace or not self._is_chunk,
            passes=passes,
        )
        self._small = self._sgd.small
        self.max_burst_epochs = max(1, int(BURST_WORK / self._sgd.pass_work))
        if self._sgd.is_brief:  # which tells the solver that a diagnosis isn't cheap
            self.max_burst_epochs = min(self.max_burst_epochs, passes)
        self.budget = min(max(int(BUDGET_WORK / self._sgd.pass_work), LEAST_EPOCHS), MOST_EPOCHS)
        self._tol = settings.tol or objective.family.tolerance
        self._last: Iterate | None = None
        self._gap = np.inf

    def start(self) -> np.ndarray:
        if self._start is None:
            return np.zeros(len(self._objective.scaling.factor) * self._objective.outputs)
        return to_rule_vector(self._objective.scaling.theta(self._start))

    def in_user_units(self, thetas: np.ndarray) -> np.ndarray:
        objective, size = self._objective, len(self._objective.scaling.factor)
        coefficients = objective.scaling.coefficients(thetas.reshape(-1, size).T)  # these are only views
        return objective.to_run_vector(coefficients.reshape(size, len(thetas), objective.outputs))

    def loss(self, theta: np.ndarray) -> float:
        if not theta.any():
            return self._objective.constant_loss(np.zeros(self._objective.outputs))
        return self._at(theta).loss

    def default_batch_size(self, stochastic: bool, given_rate: bool) -> int:
        # One row at a time is the only batch that doesn't depend on how a stream is cut into chunks.
        if stochastic or given_rate or self._is_chunk:
            return 1
        return self.rows if self._small else DEFAULT_BATCH

    def max_curvature(self, theta: np.ndarray, batch: int) -> float:
        """The expected smoothness of a batch of b out of n rows (Gower et al., ICML 2019).

            L(b) = (1 − ν)·L + ν·L_row, where ν = (n − b) / (b·(n − 1)).

        L is the Hessian's largest eigenvalue, and L_row the largest curvature of any one row.
        """
        objective, columns, loss_curvature = self._objective, self._sgd.as_matrix(theta), 1.0
        if objective.family.link == "log":
            whole, row = _curvatures(objective, columns, batch)
        else:
            whole, row = self._gram_curvatures if batch < self.rows else (self._gram_curvatures[0], 0.0)
            loss_curvature = self._loss_curvature(theta)
        noise = (self.rows - batch) / (batch * (self.rows - 1)) if batch < self.rows else 0.0
        return max(
            loss_curvature * (whole * (1 - noise) + row * noise) + objective.penalty.ridge.max(initial=0),
            1e-300,
        )

    def distance_estimate(self, theta: np.ndarray) -> float:
        if self._distance is not None:
            return self._distance
        # All of a row's columns move its prediction together, but the intercept may have far to go alone.
        objective = self._objective
        alone = 0.0 if objective.family.classifies else abs(objective.null_model().item(-1) - theta.item(-1))
        length = row_length(objective) if self._options.scale else 1.0
        return max(objective.typical_residual(self.loss(theta)) / length, alone)

    def run_epochs(self, optimizer: OptimizerState, epochs: Epochs) -> History:
        self.evaluations += epochs.passes
        with np.errstate(all="ignore"):  # a blow-up is for the caller to report
            return self._sgd.run_epochs(optimizer, epochs)

    def test_optimality(self, theta: np.ndarray, loss: float, last_chance: bool) -> Ending | None:
        """Solve the problem once with `auto`, and hold the rule's loss against its certificate."""
        if not self._is_worth_solving(theta):
            return None
        solver, best, ending = self._optimum
        if ending.verdict == Verdict.UNBOUNDED:
            return ending if last_chance or loss - best.loss < NEAR_INFIMUM * solver.null_loss else None
        if not solver.certificate.certifies(loss := self.loss(theta) if last_chance else loss, self._tol):
            return None
        gap, self._gap = self._gap, loss - best.loss
        rounding = ROUNDING_OF_LOSS * best.loss + ROUNDING_OF_NULL_LOSS * solver.null_loss
        still_gaining = rounding < self._gap < gap / FAST_CONTRACTION
        if still_gaining and self._small and self._options.descent.tol is None and not last_chance:
            return None
        return solver.certificate.converged(loss, tol=self._tol)

    def optimal_loss(self, theta: np.ndarray) -> float | None:
        return self._optimum[1].loss if self._is_worth_solving(theta) else None

    def minimum_ahead(self, theta: np.ndarray) -> np.ndarray:
        return theta  # the curvature at another point would cost further passes over the rows

    def best_coefficients(self) -> np.ndarray:
        objective = self._objective
        return for_auto(objective.statistics, objective.intercept).coefficients(self._optimum[1].theta)

    def scale_ratio(self) -> float | None:
        statistics = self._objective.statistics
        live = statistics.variance > 0
        sizes = np.append(np.hypot(statistics.unit, statistics.mean)[live], [1.0] * self._objective.intercept)
        if self._options.scale or not live.any():
            return None
        spread = sizes.max() / min(sizes.min(), statistics.unit[live].min())
        return None if spread < BAD_SCALE_RATIO else float(spread)

    def _at(self, theta: np.ndarray) -> Iterate:
        columns = self._sgd.as_matrix(theta)
        if self._last is None or not np.array_equal(self._last.theta, columns):
            with np.errstate(all="ignore"):
                self._last = self._objective.evaluate(columns.copy())
        return self._last

    def _is_worth_solving(self, theta: np.ndarray) -> bool:
        """With `tol=0`, a large or brief run pays for a verdict only if its gradient says that it is near."""
        if self._is_chunk or (self._small and not self._sgd.is_brief) or self._options.descent.tol != 0:
            return not self._is_chunk
        objective, point = self._objective, self._at(theta)
        gradient = point.gradient
        if objective.penalty.l1.size:
            gradient = np.maximum(np.abs(gradient) - objective.penalty.l1[:, None], 0)
        loss_curvature = self._loss_curvature(theta)
        diagonal = (
            loss_curvature * np.append(_scaled_squares(objective), 1)
            + objective.penalty.ridge.max(initial=0)
            + 1e-300
        )[:, None]
        # Moving any one coefficient alone would gain at least this much.
        return bool((gradient**2 / diagonal).max() / 2 <= self._tol * point.loss)

    @cached_property
    def _optimum(self) -> tuple[LinearSolver, Incumbent, Ending]:
        objective = self._objective
        objective = replace(objective, scaling=for_auto(objective.statistics, objective.intercept))
        solver = LinearSolver(objective, self._tol / REFERENCE_PRECISION)
        return solver, *solver.solve()

    @cached_property
    def _gram_curvatures(self) -> tuple[float, float]:
        squared = replace(self._objective, loss="squared", outputs=1)
        return _curvatures(squared, np.zeros((len(squared.scaling.factor), 1)), 1)

    def _loss_curvature(self, theta: np.ndarray) -> float:
        return self._objective.typical_curvature(self.loss(theta) if self._objective.family.setting else 0.0)


def row_length(objective: LinearObjective) -> float:
    """The root mean square length of a scaled row, with its intercept."""
    return math.sqrt(1 + np.add.reduce(_scaled_squares(objective)))


def _scaled_squares(objective: LinearObjective) -> np.ndarray:
    return objective.mean_squares() * objective.scaling.factor[:-1] ** 2


def _curvatures(objective: LinearObjective, theta: np.ndarray, batch: int) -> tuple[float, float]:
    """The largest eigenvalue of the mean loss's Hessian, and the largest of any one row's."""
    objective = replace(objective, user_penalty=Penalty(NOTHING, NOTHING))
    share = max(SAMPLED_ENTRIES, SAMPLED_PER_COLUMN * objective.blocks.width) / max(
        objective.blocks.stored, 1
    )
    sample = objective.sampled(share) if share < MOST_SAMPLED_SHARE else objective
    whole = largest_eigenvalue(sample if sample.weight else objective, theta)
    return whole, largest_row_curvature(objective, theta) if batch < objective.statistics.rows else 0.0
