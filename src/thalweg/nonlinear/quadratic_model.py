"""The quadratic model m(p) = gᵀp + ½·pᵀHp of the change in f, and the steps that it proposes."""

from typing import NamedTuple

import numpy as np

from thalweg.nonlinear.differences import EPSILON

MIN_CURVATURE = 1e-280  # stands in where H is zero, and leaves room before a step overflows
FAINT_CURVATURE = 1e-6  # of the largest: a fainter one may be the Hessian's own error
ROUNDED_CURVATURE = 1e-14  # of the largest: even an exact Hessian has errors of about this size
MODEL_TOLERANCE = 1 / 6  # the model must predict the change in the gradient, and in f, to this share
SECULAR_ITERATIONS = 30  # Newton's method on the secular equation needs a handful
RADIUS_SLACK = 1.01  # a step may exceed the radius by this factor


class QuadraticModel(NamedTuple):
    """A Hessian H on a subspace, as its eigendecomposition in the variables x / `scale`."""

    free: np.ndarray
    """Which variables may move."""
    scale: np.ndarray
    curvatures: np.ndarray
    """The eigenvalues aᵀHa, ascending."""
    axes: np.ndarray
    """The eigenvectors a as rows, in the units of x. Divided by `scale`, they are orthonormal."""
    diagonal: np.ndarray
    """That of H, in size. It says what an error in each variable costs."""

    @classmethod
    def from_hessian(cls, hessian: np.ndarray, free: np.ndarray, scale: np.ndarray) -> "QuadraticModel":
        """Decompose the Hessian of the `free` variables. Entries that aren't finite count as zero."""
        basis, diagonal = np.diag(scale)[free], np.zeros(len(free))
        scaled = np.nan_to_num(hessian * scale[free] * scale[free, None], posinf=0.0, neginf=0.0)
        diagonal[free] = np.abs(scaled.diagonal()) / scale[free] / scale[free]
        curvatures, mixtures = np.linalg.eigh(scaled)
        return cls(free, scale, curvatures, mixtures.T @ basis, diagonal)

    @property
    def stiffness(self) -> np.ndarray:
        """The eigenvalues of |H|: those of H in size, and none below the rounding of the largest."""
        sizes = np.abs(self.curvatures)
        return np.maximum(sizes, max(EPSILON * sizes.max(initial=0.0), MIN_CURVATURE))

    @property
    def is_resolved(self) -> bool:
        """Whether every curvature stands clear of the error that a differenced Hessian has."""
        stiffness = self.stiffness
        return bool(stiffness.min(initial=np.inf) > FAINT_CURVATURE * stiffness.max(initial=0.0))

    @property
    def is_beyond_rounding(self) -> bool:
        """Whether a curvature is so faint that it may be nothing but the rounding of the largest."""
        stiffness = self.stiffness
        return bool(stiffness.min() < ROUNDED_CURVATURE * stiffness.max())

    @property
    def whitened_axes(self) -> np.ndarray:
        """The axes A at the lengths for which AᵀA = |H|⁻¹. So ‖A·g‖ is the Newton decrement."""
        return self.axes / np.sqrt(self.stiffness)[:, None]

    def inverse_hessian(self) -> np.ndarray:
        """|H|⁻¹."""
        axes = self.whitened_axes
        return axes.T @ axes

    def newton_step(self, gradient: np.ndarray) -> np.ndarray:
        """-|H|⁻¹·g: Newton's step, modified to lead downhill (Nocedal and Wright, section 3.4)."""
        return -(self.axes @ gradient / self.stiffness) @ self.axes

    def coordinates(self, shift: np.ndarray) -> np.ndarray:
        """How far `shift` goes along each axis."""
        return self.axes @ (shift / self.scale / self.scale)

    def decrease(self, gradient: np.ndarray, step: np.ndarray) -> float:
        """-m(step), the predicted decrease."""
        return float(-gradient @ step - self.curvatures @ self.coordinates(step) ** 2 / 2)

    def stiffer_than(self, share: float) -> "QuadraticModel":
        """The model on the axes whose curvature exceeds this share of the largest."""
        kept = self.curvatures > max(share * np.abs(self.curvatures).max(initial=0.0), MIN_CURVATURE)
        return self._replace(curvatures=self.curvatures[kept], axes=self.axes[kept])

    def trust_region_step(self, gradient: np.ndarray, radius: float) -> np.ndarray:
        """The minimiser of m within ‖p / scale‖ ≤ `radius` (Nocedal and Wright, section 4.3).

        It is p(λ) = -(H + λI)⁻¹·g for the least λ ≥ 0 that makes H + λI positive semidefinite and p short
        enough. λ solves the secular equation 1/‖p(λ)‖ = 1/radius. If H has negative curvature and p still
        falls short, which is the hard case, the lowest eigenvector makes up the length.
        """
        largest = self.stiffness.max()
        slopes, curves_down = self.axes @ gradient, self.curvatures[0] < -FAINT_CURVATURE * largest
        shifted = np.maximum(np.abs(self.curvatures), MIN_CURVATURE)
        if curves_down:
            shifted = self.curvatures - self.curvatures[0] + EPSILON * largest
        # λ starts where no one component exceeds the radius. From below, Newton's iterates rise to the root.
        shifted = shifted + max(0.0, (np.abs(slopes) / radius - shifted).max())
        for _ in range(SECULAR_ITERATIONS):
            step = -slopes / shifted
            if not (length := np.linalg.norm(step)) > RADIUS_SLACK * radius:
                break
            shifted = shifted + (length / radius - 1) / ((step / length) ** 2 / shifted).sum()
        if curves_down and length < radius:
            step[0] = np.copysign(np.sqrt(radius**2 - step[1:] @ step[1:]), step[0])
        return step @ self.axes
