"""Maximum likelihood: standard errors from the Hessian of a negative log-likelihood at its minimum."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from thalweg.core.run import Verdict
from thalweg.core.wording.functions import WithUndetermined
from thalweg.errors import InputError
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.differences import EPSILON
from thalweg.nonlinear.estimates import Estimates, Table
from thalweg.nonlinear.oracle import Oracle
from thalweg.nonlinear.propagation import CovarianceRoot, root_of
from thalweg.nonlinear.results import FunctionRun

MAX_PARAMETERS = 2000  # the Hessian is dense, and its eigenvectors take a few seconds at this size
WEAK_CURVATURE = 1e-4  # an eigenvalue of the unit-diagonal Hessian below this may be mostly its error
PROBE_LENGTH = 0.1  # standard errors: near enough for f to be quadratic, and far above its rounding
MAX_PROBE_MISMATCH = 2.0  # the factor by which f may rise more, or less, than the Hessian predicts
NO_MINIMUM = (Verdict.DIVERGED, Verdict.UNBOUNDED, Verdict.SADDLE, Verdict.STOPPED)


@dataclass(repr=False, eq=False)
class LikelihoodRun(Estimates, FunctionRun):
    """The result of `minimize(..., likelihood=True)`.

    Attributes:
        covariance: The inverse of the observed information, the Hessian of the negative log-likelihood.
        undetermined: The parameters that the likelihood can't determine. Their standard errors are infinite.
        rows: How many rows `fun` is the mean of, or 0 where there is no data.
    """

    covariance: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    undetermined: Sequence[str] = ()
    rows: int = 0
    _root: CovarianceRoot | None = None

    @property
    def log_likelihood(self) -> float:
        """Minus the function's value; with data, minus its sum over the rows."""
        return -self.fun * max(self.rows, 1)

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2·k − 2·log L, for the k directions that the data determine."""
        return 2 * len(self._covariance_root().axes) - 2 * self.log_likelihood

    def _covariance_root(self) -> CovarianceRoot:
        return self._root or root_of(self.covariance)

    def _deviance_unit(self) -> float:
        return 0.5 / max(self.rows, 1)

    def _measures(self) -> Table:
        rows = [["rows", f"{self.rows:,}"]] if self.rows else []
        return [*rows, ["log-likelihood", f"{self.log_likelihood:.3f}"], ["AIC", f"{self.aic:.2f}"]]

    def tables(self) -> dict[str, Table]:
        return super().tables() | self.summary_tables()


def check_size(box: Box) -> None:
    """Refuse, before the descent, a likelihood whose Hessian would be too large."""
    if len(box.start) > MAX_PARAMETERS:
        raise InputError(
            f"likelihood takes up to {MAX_PARAMETERS:,} parameters, but there are {len(box.start):,}"
        )


def with_likelihood(run: FunctionRun) -> LikelihoodRun:
    """Add the covariance (Efron and Hinkley, 1978). With data, f is a mean, so its Hessian is scaled up.

    A parameter that a bound holds back has no standard error, since the likelihood doesn't peak there. The
    errors of the others take it as fixed.
    """
    oracle = run.landscape
    assert isinstance(oracle, Oracle)
    box, root, free = oracle.box, None, np.zeros(len(run.x), dtype=bool)
    covariance = np.zeros((len(run.x), len(run.x)))
    if run.verdict not in NO_MINIMUM:
        before = oracle.evaluations, oracle.gradients
        with np.errstate(all="ignore"):
            at = oracle.with_central_differences(oracle.evaluate(run.x.copy()))
            free = box.free(at.x, at.g)
            hessian = oracle.hessian(at, free) if free.any() else np.empty((0, 0))
            if np.isfinite(hessian).all():
                root = _inverse_root(oracle, at.x, at.f, hessian, free)
                covariance = root.covariance()
        run.nfev, run.njev = (
            run.nfev + oracle.evaluations - before[0],
            run.njev + oracle.gradients - before[1],
        )
    unknown = np.flatnonzero((box.lower < box.upper) & ~(free & (root is not None)))
    covariance[unknown, unknown] = np.nan
    undetermined = [box.name(index) for index in np.flatnonzero(np.isinf(covariance.diagonal())).tolist()]
    if isinstance(run.ending, WithUndetermined):  # a loss that is a square was first judged as a curve
        run.ending = run.ending.ending
    if undetermined:
        run.ending = WithUndetermined(run.ending, tuple(undetermined))
    plain = {each.name: getattr(run, each.name) for each in fields(FunctionRun)}
    return LikelihoodRun(
        **plain, covariance=covariance, undetermined=undetermined, rows=oracle.rows, _root=root
    )


def _inverse_root(
    oracle: Oracle, x: np.ndarray, f: float, hessian: np.ndarray, free: np.ndarray
) -> CovarianceRoot:
    """The root of the inverse information, from the eigenvectors of the Hessian scaled to a unit diagonal.

    A weak direction counts only if f itself rises along it as its eigenvalue predicts.
    """
    rows, curvatures = max(oracle.rows, 1), hessian.diagonal()
    scale = np.zeros(len(x))
    scale[free] = np.where(curvatures > 0, 1 / np.sqrt(rows * curvatures), oracle.box.probe_scale(x)[free])
    values, vectors = np.linalg.eigh(rows * hessian * scale[free] * scale[free, None])
    directions = np.zeros((len(values), len(x)))
    directions[:, free] = vectors.T
    is_curved = values > len(values) * EPSILON
    axes = directions * scale / np.sqrt(values)[:, None]
    for index in np.flatnonzero(is_curved & (values < WEAK_CURVATURE)):
        step = PROBE_LENGTH * axes[index]
        rise = rows * (oracle.losses(np.array([x + step, x - step])).mean() - f)
        is_curved[index] = 1 / MAX_PROBE_MISMATCH < rise / (PROBE_LENGTH**2 / 2) < MAX_PROBE_MISMATCH
    return CovarianceRoot(axes[is_curved], directions[~is_curved], scale)
