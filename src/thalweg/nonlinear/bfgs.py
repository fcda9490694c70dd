"""BFGS and L-BFGS with bounds: steps along -H·∇f, where H estimates the inverse Hessian.

H is learnt from secant pairs: a step s, and the change y in the gradient over it. A variable that is
pressed against a bound is held, and the line search projects the others onto their bounds.
"""

import numpy as np

from thalweg.nonlinear.box import scaled_max_norm
from thalweg.nonlinear.line_search import wolfe_search
from thalweg.nonlinear.oracle import Evaluation, Oracle
from thalweg.nonlinear.quadratic_model import QuadraticModel
from thalweg.numerics.lbfgs import LbfgsMemory

MAX_DENSE_VARIABLES = 100  # with more, nothing is done whose time or memory grows with their square
QUASI_NEWTON_C2 = 0.9  # Wolfe's usual c₂: loose, so that the full step is mostly accepted
FIRST_STEP_C2 = 0.1  # the first step sets the size of H, so its search is more exact
FIRST_STEP = 0.5  # of a variable's scale, so that the first trial takes none of them to zero
MAX_RELATIVE_STEP = 10  # times a variable's magnitude: a poor H must not send the user's function far away
RADIUS_GROWTH = 2.0  # a first trial is at most so many times as long as the last step, or `FIRST_STEP`
MAX_SPREAD = 10.0  # a start that is further below the others is taken to be small by chance
MIN_KEPT_CURVATURE = 1e-4  # the share of a diagonal entry that survives an update, so that it stays positive


class Bfgs:
    """The BFGS method with a Wolfe line search (Nocedal and Wright, algorithms 6.1 and 7.5).

    Until there is a secant pair, the direction is steepest descent in the variables x / `scale`.
    """

    def __init__(self, oracle: Oracle, scale: np.ndarray, limit: float = MAX_DENSE_VARIABLES) -> None:
        self.oracle, self.scale = oracle, scale
        is_dense = len(scale) <= limit
        self.estimate = _DenseInverseHessian(scale) if is_dense else _LimitedMemoryInverseHessian(scale)
        self.name, self._last_step = self.estimate.name, (scale, 0 * scale)  # its origin, and the step
        self._is_blocked = False  # whether the last line search ended on a steep slope, as it does at a jump
        # A function with no gradient may hide a solver, which a rate of the wrong sign would hang.
        is_opaque = oracle.differences is not None
        self._least = np.clip(oracle.box.typical, scale / MAX_SPREAD, scale) if is_opaque else scale

    def next_iterate(self, at: Evaluation, min_step: float) -> Evaluation | None:
        """The next point. None if the step is relatively shorter than `min_step`, or finds nothing lower."""
        box = self.oracle.box
        if self._is_blocked:
            return None
        free = box.free(at.x, at.g)
        if self.estimate.has_curvature:
            direction, c2 = self.estimate.direction(at.g, free), QUASI_NEWTON_C2
            if not box.exceeds(at.x, direction, min_step):
                return None
        else:
            scaled_gradient, c2 = at.g * self.scale * free, FIRST_STEP_C2
            if not scaled_gradient.any():
                return None
            direction = -FIRST_STEP * self.scale * (scaled_gradient / np.abs(scaled_gradient).max())
        if (length := self._length(at.x, direction)) > FIRST_STEP:
            radius = np.clip(RADIUS_GROWTH * self._length(*self._last_step), FIRST_STEP, MAX_RELATIVE_STEP)
            direction *= min(1.0, radius / length)
        better = wolfe_search(self.oracle, at, direction, c2)
        if better is not None:
            s, y = better.x - at.x, better.g - at.g
            self._last_step = at.x, s
            if self.oracle.differences is not None:  # with such costly gradients, creeping on is dear
                self._is_blocked = better.g * box.free(better.x, -s) @ s < QUASI_NEWTON_C2 * (at.g @ s)
            if box.bounded:
                y = y * (s != 0)  # the pair describes only the variables that moved
            if 0 < s @ y < np.inf:  # the curvature condition, which keeps H positive definite
                self.estimate.update(s, y)
        return better

    def _length(self, x: np.ndarray, step: np.ndarray) -> float:
        """The largest change that `step` makes to a variable, over that variable's magnitude."""
        magnitudes = np.abs(x)
        return scaled_max_norm(step, np.maximum(magnitudes, self._least, out=magnitudes))

    def restart(self, model: QuadraticModel | None) -> None:
        """Drop what was learnt. A dense H starts again from the measured `model`, if there is one."""
        self.estimate.restart(model)
        self._is_blocked = False

    @classmethod
    def on_subspace(cls, oracle: Oracle, model: QuadraticModel) -> "Bfgs":
        """BFGS that moves only in the span of the model's axes. No update leads out of it."""
        descent = cls(oracle, model.scale, limit=np.inf)
        descent.restart(model._replace(free=np.ones_like(model.free)))
        return descent

    def inverse_diagonal(self) -> np.ndarray | None:
        """The diagonal of L-BFGS's initial matrix, to precondition with. None where H is dense."""
        return self.estimate.diagonal if isinstance(self.estimate, _LimitedMemoryInverseHessian) else None


class _DenseInverseHessian:
    """H as a matrix, V·D·Vᵀ + L: all the updates so far, applied to a diagonal matrix D.

    Plain BFGS keeps its first guess of the curvature in every direction that it hasn't explored. Here, as in
    L-BFGS, each pair refines that guess, D. V is `unexplored`, and L is what was `learnt` in the rest.
    """

    name = "auto: BFGS"

    def __init__(self, scale: np.ndarray) -> None:
        self.diagonal = scale * scale
        self.restart(None)

    def direction(self, gradient: np.ndarray, free: np.ndarray) -> np.ndarray:
        """-H·g, or with some variables held, the quasi-Newton step in the free ones.

        The inverse of the free variables' Hessian is the Schur complement H_ff - H_fh·H_hh⁻¹·H_hf.
        """
        if free.all():
            return -self.inverse @ gradient
        direction, held = -self.inverse @ (gradient * free), ~free
        unit = np.sqrt(np.abs(self.inverse.diagonal()[held]))  # gives H_hh a unit diagonal
        held_block = np.nan_to_num(self.inverse[np.ix_(held, held)] / unit / unit[:, None])
        multipliers = np.linalg.lstsq(held_block, np.nan_to_num(direction[held] / unit))[0] / unit
        return (direction - self.inverse[:, held] @ multipliers) * free

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        """H ← (I - ρ·syᵀ)·H·(I - ρ·ysᵀ) + ρ·ssᵀ, with ρ = 1/sᵀy (Nocedal and Wright, eq. 6.17)."""
        rho_y = y / (s @ y)
        rho_ly = self.learnt @ rho_y
        half_update = np.outer((1 + y @ rho_ly) / (2 * s @ y) * s - rho_ly, s)
        self.learnt += half_update + half_update.T
        self.unexplored -= np.outer(s, rho_y @ self.unexplored)
        self._pairs += 1  # after one for each variable, a change of D would only disturb what was learnt
        if self._pairs <= len(s) and (diagonal := _updated_diagonal(self.diagonal, s, y)) is not None:
            self.diagonal = diagonal
        self._assemble(has_curvature=True)

    def restart(self, model: QuadraticModel | None) -> None:
        size, self._pairs = len(self.diagonal), 0
        self.learnt = np.zeros((size, size)) if model is None else model.inverse_hessian()
        self.unexplored = np.eye(size) if model is None else np.diag(1.0 - model.free)
        self._assemble(has_curvature=model is not None)

    def _assemble(self, has_curvature: bool) -> None:
        self.has_curvature = has_curvature
        self.inverse = self.unexplored * self.diagonal @ self.unexplored.T + self.learnt


class _LimitedMemoryInverseHessian:
    """H as the last few secant pairs, on top of a diagonal initial matrix that every pair refines."""

    name = "auto: limited-memory BFGS"

    def __init__(self, scale: np.ndarray) -> None:
        self.memory, self.diagonal, self.has_curvature = LbfgsMemory(len(scale)), scale * scale, False

    def direction(self, gradient: np.ndarray, free: np.ndarray) -> np.ndarray:
        """-H·g by the two-loop recursion, in the free variables."""
        if free.all():
            return self.memory.direction(gradient, self._apply_diagonal, rescale=False)
        return self.memory.direction(gradient * free, self._apply_diagonal, rescale=False) * free

    def _apply_diagonal(self, vector: np.ndarray) -> np.ndarray:
        return np.multiply(vector, self.diagonal, out=vector)

    def update(self, s: np.ndarray, y: np.ndarray) -> None:
        self.memory.add(s, y)
        if (diagonal := _updated_diagonal(self.diagonal, s, y)) is not None:
            self.diagonal, self.has_curvature = diagonal, True

    def restart(self, model: QuadraticModel | None) -> None:
        self.memory.forget()


def _updated_diagonal(diagonal: np.ndarray, s: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """The diagonal D of H after a BFGS update (Gilbert and Lemaréchal, 1989). None if it is out of range.

    With bᵢ = (yᵀDy / sᵀy) / Dᵢ, the new 1/Dᵢ is bᵢ·(1 - bᵢsᵢ² / Σⱼbⱼsⱼ²) + yᵢ² / sᵀy. The work is done in
    place, since the variables may be millions.
    """
    gained = y * (1 / (s @ y))  # before y is squared, which could underflow
    gained *= y
    curvature = (gained @ diagonal) / diagonal
    kept = s * s
    kept *= curvature
    kept *= -1 / kept.sum()
    kept += 1
    curvature *= np.maximum(kept, MIN_KEPT_CURVATURE, out=kept)
    curvature += gained
    is_in_range = 0 < curvature.min() <= curvature.max() < np.inf
    return np.reciprocal(curvature, out=curvature) if is_in_range else None
