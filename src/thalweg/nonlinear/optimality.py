"""The stopping test for functions: a second-order optimality test, run whenever the steps become short."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.core.run import Verdict
from thalweg.core.wording import functions as wording
from thalweg.nonlinear.bfgs import MAX_DENSE_VARIABLES
from thalweg.nonlinear.box import RESOLUTION, generic_direction
from thalweg.nonlinear.curvature import MAX_MATRIX_VARIABLES, KrylovCurvature, dense_models, free_variables
from thalweg.nonlinear.degenerate import classify_degenerate_point
from thalweg.nonlinear.gradient_check import gradient_fault
from thalweg.nonlinear.least_squares.oracle import LeastSquaresOracle
from thalweg.nonlinear.narrow_valleys import NarrowValley, may_hide_valley
from thalweg.nonlinear.nonsmooth import (
    MIN_KINK_ORDER,
    MIN_SMOOTH_ORDER,
    classify_nonsmooth_point,
    growth_order,
    is_pole,
)
from thalweg.nonlinear.oracle import NOISE_MARGIN, Evaluation, Oracle
from thalweg.nonlinear.profiles import FoundLower, extrapolate
from thalweg.nonlinear.quadratic_model import MODEL_TOLERANCE, QuadraticModel
from thalweg.nonlinear.rough import Roughness
from thalweg.nonlinear.scales import fit_scales
from thalweg.nonlinear.trust_region import INITIAL_RADIUS, TrustRegion

MAX_STALLS = 2  # after so many checks in a row with f not clearly lower, steps that f can't see are given up
BASE_CHECKS, CHECKS_PER_VARIABLE = 200, 20  # a descent that needs more restarts than this only creeps
REVIEW_CHECKS = 4  # a run that needs so many checks may be slow because its scales or `hess` are wrong
STEP_MARGIN = 10  # steps go on to this factor below `tol`
STIFF_SHARES = (1e-12, 1e-8, 1e-4, 1e-2)  # of the largest curvature: where to part stiff from doubtful axes

# The chord method.
POLISH, CHEAP_POLISH = 1e-2, 1e-8  # times `tol`: it goes on to these steps, so that printed digits are right
MAX_CHORD_STEPS = 8
CONTRACTION = 0.2  # each step must cut the Newton decrement to this; a flat minimum gives 0.25 or more
OWN_DIGITS = 1e-6  # a variable that ends far below its start must still settle to this share of itself
CANCELLED = 1e-4  # of a step: what is left of a variable below this is the step's own error

# The model is validated at a shift that is long against Newton's step and against any difference step.
VALIDATION_MULTIPLE, DIFFERENCE_MULTIPLE = 10, 4
MIN_VALIDATION, MAX_VALIDATION = 1e-5, 0.1  # relatively: clear of rounding, and still local


class Finding(NamedTuple):
    """The result of an optimality test. `model` is the Hessian that it measured, for BFGS to restart from."""

    at: Evaluation
    cause: wording.Cause | None = None
    """Why the run should end here, or None where `at` is a better point to go on from."""
    model: QuadraticModel | None = None


class OptimalityTest:
    """Decide whether a point is a local minimum, or find a better one. There are four stages.

    Before them, a kink that was met earlier is followed by gradient sampling, and a function that has no
    gradient is searched for jumps: see `Roughness`.

    1. Newton: measure the Hessian in the free variables. Confirm the minimum, or take a trust-region step.
    2. If neither works, the derivatives may be at fault. Check the user's gradient, fit the scales, measure
       the noise, take differences along the Hessian's own axes, and try Newton again.
    3. Where the Hessian's errors could hide a way down, measure it in a basis of its own: `NarrowValley`.
    4. What is still doubtful is decided from values of f, by `classify_degenerate_point`.
    """

    def __init__(self, oracle: Oracle, tol: float) -> None:
        self.oracle, self.box, self.tol = oracle, oracle.box, tol
        self.region = TrustRegion(oracle)
        self._checks = self._stalls = 0
        self._last_value = math.inf
        self._needs_matrix = self._is_kinked = False
        # A curve's own solver allows for such noise, as it sees the residuals.
        may_be_rough = oracle.differences is not None and not isinstance(oracle, LeastSquaresOracle)
        is_few = len(self.box.start) <= MAX_DENSE_VARIABLES
        self._roughness = Roughness(oracle) if may_be_rough and is_few else None

    def check(self, at: Evaluation, preconditioner: np.ndarray | None) -> Finding:
        """A verdict at `at` or very near it, or a point to go on from.

        Where the variables are too many for a matrix, `preconditioner` estimates the diagonal of H⁻¹.
        """
        oracle = self.oracle
        self._stalls = self._stalls + 1 if at.f > self._last_value - NOISE_MARGIN * oracle.noise(at.f) else 0
        self._last_value, self._checks = at.f, self._checks + 1
        if self._checks > BASE_CHECKS + CHECKS_PER_VARIABLE * len(at.x):
            return Finding(at, wording.Creeping())

        is_review, is_stationary = self._checks % REVIEW_CHECKS == 0, False
        # A smooth but narrow valley looks like a kink too, so each review still tries the Hessian.
        if self._is_kinked and not is_review:
            try:
                order = self._growth_order(at)
                is_stationary = self._is_kinked and not classify_nonsmooth_point(oracle, at, order, self.tol)
            except FoundLower as found:
                return self._go_on(at, found.x)
        if self._roughness is not None:
            lower, cause = self._roughness.descend(at)
            if cause is not None or lower is not at:
                return Finding(lower, cause)
        if is_review:
            fit_scales(oracle, at)
            oracle.distrust_hessian()
            self._growth_order(at)
        at = oracle.with_central_differences(at)
        if isinstance(model := self._newton(at, preconditioner), Finding):
            return model
        if oracle.has_users_gradient and (fault := gradient_fault(oracle, at.x)):
            return Finding(at, fault)
        has_new_scales = fit_scales(oracle, at)
        if has_new_scales or oracle.is_inexact(at.f) or not model.is_resolved:
            oracle.distrust_hessian()
            oracle.align_differences(None if has_new_scales else model, at)
            at = oracle.with_central_differences(at)
            if isinstance(model := self._newton(at, preconditioner), Finding):
                return model

        if not is_stationary and isinstance(model := self._in_moving_basis(at, model), Finding):
            return model
        return self._degenerate(at, model)

    def _growth_order(self, at: Evaluation) -> float:
        """`growth_order`. If it shows a kink, later checks begin by sampling gradients."""
        order = growth_order(self.oracle, at)
        self._is_kinked = MIN_KINK_ORDER < order < MIN_SMOOTH_ORDER
        return order

    def _go_on(self, at: Evaluation, lower: np.ndarray) -> Finding:
        """The finding where a probe has met a lower point."""
        if self._is_kinked:  # the shortest differences are the least likely to straddle it
            self.oracle.use_forward_differences()
        return Finding(extrapolate(self.oracle, at.x, lower))

    def _in_moving_basis(self, at: Evaluation, model: QuadraticModel) -> Finding | QuadraticModel:
        """Where `model` may mislead, what `NarrowValley` finds. Else the best model that there is."""
        oracle, noise = self.oracle, self.oracle.measured_noise
        is_blurred = oracle.differences is not None and oracle.is_noisy(at.f)
        is_cramped = (self.box.on_bound(at.x) & model.free).any()  # its differences go to both sides
        if is_cramped or not (is_blurred or may_hide_valley(at, model)):
            return model
        valley = NarrowValley(oracle, at, model)
        has_moved = valley.descend()
        if (bowl := valley.verdict()) or has_moved:
            return Finding(valley.at, bowl)
        oracle.measured_noise = min(noise, oracle.measured_noise)  # a kink on a line looks like noise
        return valley.model() if is_blurred or valley.is_beyond_rounding() else model

    def _degenerate(self, at: Evaluation, model: QuadraticModel) -> Finding:
        """The finding where no Hessian settles it."""
        oracle = self.oracle
        at, stiff = self._confirmed_part(at, model)
        try:
            cause = classify_degenerate_point(oracle, at, model, stiff, self._growth_order(at), self.tol)
        except FoundLower as found:
            return self._go_on(at, found.x)
        if cause.verdict == Verdict.STALLED and is_pole(oracle, at):
            cause = wording.Pole()
        elif oracle.has_users_gradient and cause.verdict != Verdict.CONVERGED:
            cause = gradient_fault(oracle, self.box.start) or cause  # f may be too flat here to show it
        return Finding(at, cause)

    def _newton(self, at: Evaluation, preconditioner: np.ndarray | None) -> Finding | QuadraticModel:
        """A confirmed minimum, or a better point, or else the model that gave neither."""
        oracle, free = self.oracle, free_variables(self.oracle, at)
        if not free.any():
            return Finding(at, wording.HeldByBounds())
        if preconditioner is not None and not self._needs_matrix:
            if (found := self._newton_by_products(at, free, preconditioner)) is not None:
                return found
            self._needs_matrix = True
        model, balanced = dense_models(oracle, at, free)
        if oracle.is_aligned:
            oracle.align_differences(model, at)
        may_creep = self._checks % REVIEW_CHECKS == 0 and model.is_beyond_rounding
        if may_creep and isinstance(found := self._in_moving_basis(at, model), Finding):
            return found
        polished = self._chord(at, balanced) if balanced.curvatures[0] > 0 else at
        if self._confirms(polished, balanced):
            return Finding(polished, wording.ConfirmedMinimum())
        has_moved = not oracle.is_negligible(at, polished.x - at.x, self.tol)
        if has_moved and self._stalls <= MAX_STALLS:
            return Finding(polished, model=balanced)
        better = self.region.step(at, model, self.tol / STEP_MARGIN)
        return model if better is None else Finding(better, model=balanced)

    def _newton_by_products(
        self, at: Evaluation, free: np.ndarray, preconditioner: np.ndarray
    ) -> Finding | QuadraticModel | None:
        """`_newton` on a Krylov subspace. None if the whole Hessian is affordable and would say more."""
        krylov = KrylovCurvature(self.oracle, at, free, preconditioner)
        is_near = self.oracle.is_negligible(at, krylov.add_newton_step(), self.tol)
        if not is_near and (better := self.region.step(at, krylov.model(), self.tol / STEP_MARGIN)):
            return Finding(better)
        krylov.add_weakest_direction()
        if not krylov.has_converged and len(free) <= MAX_MATRIX_VARIABLES:
            return None
        model = krylov.model()
        if krylov.has_converged and self._confirms(at, model):
            return Finding(at, wording.ConfirmedMinimum())
        better = self.region.step(at, model, self.tol / STEP_MARGIN)
        return model if better is None else Finding(better)

    def _confirmed_part(self, at: Evaluation, model: QuadraticModel) -> tuple[Evaluation, QuadraticModel]:
        """The most axes, from the stiffest on, along which the minimum is confirmed, and its point."""
        tried = {0, len(model.axes)}
        for share in STIFF_SHARES:
            stiff = model.stiffer_than(share)
            if len(stiff.axes) not in tried and self._confirms(polished := self._chord(at, stiff), stiff):
                return polished, stiff
            tried.add(len(stiff.axes))
        return at, model.stiffer_than(math.inf)

    def _chord(self, at: Evaluation, model: QuadraticModel) -> Evaluation:
        """The chord method: Newton's steps that all use one Hessian (Kelley, 1995, section 5.4).

        It goes by the gradient, so it still works where noise hides the decrease in f.
        """
        oracle, box, axes = self.oracle, self.box, model.whitened_axes
        target = self.tol * (CHEAP_POLISH if oracle.is_cheap else POLISH)
        for _ in range(MAX_CHORD_STEPS):
            step, noise = model.newton_step(at.g), oracle.noise(at.f)
            gain, enough = -at.g @ step, OWN_DIGITS**2 * (oracle.start_value - at.f)
            is_settled = gain <= noise or (gain <= enough and (abs(step) <= OWN_DIGITS * abs(at.x)).all())
            if is_settled and oracle.is_negligible(at, step, target):
                break
            longest = np.minimum(
                (1 + CANCELLED) * box.step_scale(at.x), INITIAL_RADIUS * box.probe_scale(at.x)
            )
            if not (np.abs(step) <= longest).all():
                break
            x = at.x + step
            trial = oracle.evaluate(box.clip(np.where(np.abs(x) < CANCELLED * np.abs(step), 0.0, x)))
            contracts = np.linalg.norm(axes @ trial.g) < CONTRACTION * np.linalg.norm(axes @ at.g)
            if not (contracts and trial.f <= at.f + NOISE_MARGIN * noise):
                break
            at = trial
        return at

    def _confirms(self, at: Evaluation, model: QuadraticModel) -> bool:
        """The second-order sufficient conditions (Nocedal and Wright, theorem 2.4), tested numerically.

        The Hessian must be positive definite, and Newton's step negligible. The step may also be as long as
        `RESOLUTION` if noise hides its gain. Since an inflection, a flat bottom or a kink can show any
        curvature at one point, the model must then hold well beyond that step. This is evidence, no proof.
        """
        oracle, box = self.oracle, self.box
        if len(model.stiffer_than(0).axes) < len(model.axes) or (box.free(at.x, at.g) & ~model.free).any():
            return False
        axes, step, scale = model.whitened_axes, model.newton_step(at.g), box.probe_scale(at.x)
        errors = oracle.slope_errors(at, axes)
        blur = np.abs(step) + errors @ np.abs(axes)
        is_hidden = -at.g @ step <= oracle.noise(at.f)
        if not (
            (blur <= RESOLUTION * scale).all() and (is_hidden or oracle.is_negligible(at, step, self.tol))
        ):
            return False

        # Every axis has about the same part in this direction, as measured by the rise in f.
        signs = generic_direction(len(axes), frequency=2)
        direction = (np.sign(signs) + signs) / 2 @ axes
        distance = max(MIN_VALIDATION, DIFFERENCE_MULTIPLE * oracle.difference_length(at.x))
        multiple = max(
            VALIDATION_MULTIPLE * (np.abs(axes @ at.g) + errors).max(),
            distance / box.relative_length(at.x, direction),
        )
        shifts = [multiple * direction]
        if oracle.differences is not None:
            # That hardly moves a stiff variable, whose differences may have taken a jump for curvature.
            beyond = DIFFERENCE_MULTIPLE * oracle.differences.reach() * np.sign(generic_direction(len(scale)))
            shifts.append(model.coordinates(beyond) @ model.axes)
        return all(self._predicts(at, model, box.inward(at.x, shift)) for shift in shifts)

    def _predicts(self, at: Evaluation, model: QuadraticModel, shift: np.ndarray) -> bool:
        """Whether the model predicts the gradient at x + `shift`, and f there fits the two gradients."""
        if not (np.abs(shift) <= MAX_VALIDATION * self.box.probe_scale(at.x)).all():
            return False
        probe = self.oracle.evaluate(self.box.clip(at.x + shift))
        shift = probe.x - at.x
        expected = np.sqrt(model.stiffness) * model.coordinates(shift)
        miss = model.whitened_axes @ (probe.g - at.g) - expected
        rise = (at.g + probe.g) @ shift / 2  # the trapezoid rule
        return bool(
            np.abs(miss).max() < MODEL_TOLERANCE * np.abs(expected).max()
            and abs(probe.f - at.f - rise)
            <= MODEL_TOLERANCE * abs(rise) + NOISE_MARGIN * self.oracle.noise(at.f)
        )
