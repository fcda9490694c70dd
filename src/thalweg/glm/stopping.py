"""The stopping rules of the Newton loop. Each looks at an iterate and its step, and says what comes next."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

import numpy as np

from thalweg.glm.certificate import EXACT_FIT, Certificate
from thalweg.glm.directions import Step
from thalweg.glm.duality import penalty_gap
from thalweg.glm.objective import Iterate, LinearObjective

LANDING_ROUNDING = 1e-4  # of the allowed gap: a quadratic's predicted minimum may be off by this much

# A step makes progress if it lowers the objective by more than rounding, or halves the decrement.
LEAST_FALL = 1e-12
LEAST_KEPT = 0.01  # of the decrement. Steps that gain less between them only creep along the rounding
IDLE_STEPS, IDLE_POLISHING_STEPS = 50, 2  # in a row, before and after the certificate holds
IDLE_LANDINGS = 20  # Newton's step lands on a quadratic's optimum, so another only draws the rounding anew

# Polishing: steps past the certificate, for the last digits.
POLISHING_STEPS, EXACT_FIT_STEPS = 60, 3  # at most, for a small problem and for a large one's exact fit
UNSEEN_GAIN, FINAL_DECREMENT = 1e-14, 1e-22  # relative: too little to change the loss, and to change θ
UNSEEN_ERROR = 1e-11  # relative: an exact step that gains less lands where it predicts, to rounding
POLISHED_SMOOTHING_GAP = 1e-10  # relative


class Next(Enum):
    """What a stopping rule says to do."""

    STEP = auto()
    MEASURE = auto()
    """Get a direction from a fresh Hessian."""
    SHARPEN = auto()
    """Reduce the smoothing."""
    LAST_STEP = auto()
    """Take the whole step, which needs no line search, and stop."""
    STOP = auto()


class StoppingRule(Protocol):
    def __call__(self, objective: LinearObjective, point: Iterate, step: Step) -> Next: ...

    def needs_direction(self, objective: LinearObjective, point: Iterate) -> bool:
        """False if the iterate alone shows that it is the last."""

    def scale(self, point: Iterate) -> float:
        """The size of the objective, against which a gain counts as rounding."""


class UntilNear:
    """Stop once the decrement and the smoothing's gap are below `tol`, relatively. That certifies nothing."""

    def __init__(self, tol: float, null_loss: float, outlier_inflation: float) -> None:
        self._tol, self._null_loss, self._inflation = tol, null_loss, outlier_inflation

    def __call__(self, objective: LinearObjective, point: Iterate, step: Step) -> Next:
        enough = self._tol * self.scale(point)
        if point.smoothing_gap > max(enough, -step.slope):
            return Next.SHARPEN
        return Next.LAST_STEP if -step.slope < enough else Next.STEP

    def needs_direction(self, objective: LinearObjective, point: Iterate) -> bool:
        """Under L1 a direction is dear, and the penalty's gap usually shows that none is needed."""
        if not objective.penalty.l1.size:
            return True
        gap = penalty_gap(objective, point.theta, objective.centred(point.gradient))
        in_intercepts = np.abs(point.gradient[-1]).sum() * objective.typical_residual(point.loss)
        left = point.loss - gap.lower_bound(point.loss) + point.smoothing_gap + in_intercepts
        return not left < self._tol * self.scale(point)

    def scale(self, point: Iterate) -> float:
        return max(point.value, EXACT_FIT * self._null_loss) / self._inflation


class UntilCertified:
    """Stop once the certificate holds, the objective shows itself unbounded, or steps make no progress.

    The smoothing is reduced whenever its gap is too large and exceeds what further steps could gain. With
    `polishes`, steps go on past the certificate until they no longer change θ. `patience` says how many steps
    to wait before the certificate gets a fresh Hessian.
    """

    def __init__(
        self, certificate: Certificate, null_loss: float, polishes: bool, patience: Callable[[], int]
    ) -> None:
        self._certificate, self._null_loss, self._patience = certificate, null_loss, patience
        self._polishes, self._polishing_steps, self._waited = polishes, 0, 0
        self._lowest = self._least_decrement = self._last_decrement = np.inf
        self._idle_steps = 0
        self._seen: tuple[Iterate, float] | None = None

    def __call__(self, objective: LinearObjective, point: Iterate, step: Step) -> Next:
        certificate, decrement = self._certificate, -step.slope
        if step.rounding < LANDING_ROUNDING * certificate.allowed_gap(landed := point.loss - decrement / 2):
            certificate.offer(
                point.theta, landed, landed - step.rounding
            )  # a quadratic's gap is known exactly
            return Next.LAST_STEP
        wants_hessian = certificate.examine(objective, point, step)
        self._record(point, decrement)
        if certificate.settled(point.loss):
            return self._polish(objective, point, decrement, step.exact)
        lands = objective.family.quadratic and step.correction is not None and not objective.penalty.l1.size
        if certificate.is_unbounded(point.loss) or self._idle_steps > (
            IDLE_LANDINGS if lands else IDLE_STEPS
        ):
            return Next.STOP
        if point.smoothing_gap > decrement and point.smoothing_gap > certificate.allowed_gap(point.loss) / 2:
            return self._sharpen()
        self._waited += wants_hessian
        if wants_hessian and (objective.family.piecewise or self._waited > self._patience()):
            return Next.MEASURE
        return Next.STEP

    def needs_direction(self, objective: LinearObjective, point: Iterate) -> bool:
        if self._polishes or not objective.penalty.l1.size:  # only under L1 does one cost more than a look
            return True
        self._certificate.examine_point(objective, point)
        return not self._certificate.settled(point.loss)

    def scale(self, point: Iterate) -> float:
        return max(point.value, EXACT_FIT * self._null_loss) / self._certificate.inflation

    def _polish(self, objective: LinearObjective, point: Iterate, decrement: float, exact: bool) -> Next:
        exact_fit = self._certificate.is_exact_fit(point.loss)
        most = POLISHING_STEPS if self._polishes else EXACT_FIT_STEPS * exact_fit
        self._polishing_steps += 1
        if self._polishing_steps > most:
            return Next.STOP
        scale = self.scale(point)
        if objective.smoothing:
            if (
                point.smoothing_gap + decrement < POLISHED_SMOOTHING_GAP * scale
                or self._idle_steps > IDLE_STEPS
            ):
                return Next.STOP
            return self._sharpen() if decrement < point.smoothing_gap else Next.STEP
        # Convergence is at least linear, so the next decrement is at most the same share of this one. Under
        # exact steps it is quadratic, and the predicted gain is right to the order of its power 1.5.
        share = min(1, decrement / self._last_decrement) if 0 < self._last_decrement < np.inf else 1
        following, unseen = (
            (decrement * share**2, UNSEEN_ERROR) if exact else (decrement * share, UNSEEN_GAIN)
        )
        if decrement < unseen * point.value and following < FINAL_DECREMENT * point.value:
            return Next.LAST_STEP
        return Next.STOP if self._idle_steps >= IDLE_POLISHING_STEPS else Next.STEP

    def _record(self, point: Iterate, decrement: float) -> None:
        """Count the steps without progress. A second direction from the same point is no step."""
        if self._seen is not None and self._seen[0] is point:
            return
        self._last_decrement = np.inf if self._seen is None else self._seen[1]
        self._seen = point, decrement
        self._idle_steps += 1
        promised = min(abs(decrement), abs(self._least_decrement), point.value)
        enough = self._lowest * (1 - LEAST_FALL) - LEAST_KEPT * promised
        if point.value < enough or decrement < self._least_decrement / 2:
            self._lowest = min(self._lowest, point.value)
            self._least_decrement = min(self._least_decrement, decrement)
            self._idle_steps = 0

    def _sharpen(self) -> Next:
        self._lowest = self._least_decrement = np.inf
        return Next.SHARPEN
