"""The measured curvature at a point, and the proof that it holds a minimum."""

from typing import NamedTuple

import numpy as np

from thalweg.objectives.function import Function, Point

RESOLUTION = 3e-3  # noise may blur a minimum by this share of each variable's scale, and no more


class Bowl(NamedTuple):
    free: np.ndarray
    curvatures: np.ndarray
    """From the least, each against the largest."""
    axes: np.ndarray
    """A row for each, so long that the function changes by a half along it."""

    @classmethod
    def of(cls, hessian: np.ndarray, free: np.ndarray, scale: np.ndarray) -> "Bowl":
        scaled = hessian * scale * scale[:, None]
        curvatures, directions = np.linalg.eigh(np.nan_to_num(scaled, posinf=0.0, neginf=0.0))
        largest = max(np.abs(curvatures).max(), 1e-280)
        axes = np.zeros((len(curvatures), len(free)))
        axes[:, free] = (
            directions.T * scale / np.sqrt(np.maximum(np.abs(curvatures), 1e-16 * largest))[:, None]
        )
        return cls(free, curvatures / largest, axes)

    def step(self, gradient: np.ndarray) -> np.ndarray:
        """Newton's, but downhill also where the function curves down."""
        return -(self.axes @ gradient) @ self.axes

    def stiffer_than(self, curvature: float) -> "Bowl":
        kept = self.curvatures > max(100 * abs(curvature), 1e-12)
        return Bowl(self.free, self.curvatures[kept], self.axes[kept])


def settle(function: Function, at: Point, bowl: Bowl, aim: float) -> Point:
    """Take Newton's steps with the one curvature, for as long as each is much shorter than the last."""
    for _ in range(8):
        step = bowl.step(at.g)
        if not aim < function.box.relative(at.x, step) < 1:
            break
        trial = function.point(function.box.clip(at.x + step))
        before, after = (np.linalg.norm(bowl.axes @ point.g) for point in (at, trial))
        if not (after < before / 4 and trial.f <= at.f + 2 * function.noise(at.f)):
            break
        at = trial
    return at


def holds_minimum(function: Function, at: Point, bowl: Bowl, tol: float) -> bool:
    """Whether the step is negligible, and the curvature is positive and steady far beyond that step.

    An inflection, a flat bottom or a kink can show any curvature at one point, but not a steady one.
    """
    box, slopes, noise = function.box, bowl.axes @ at.g, function.noise(at.f)
    if not bowl.curvatures[0] > 1e-15 or (box.free(at.x, at.g) & ~bowl.free).any():
        return False
    negligible = box.relative(at.x, bowl.step(at.g)) <= tol
    signs = np.cos(1.0 + 2 * np.arange(len(slopes)))
    mixture = np.sign(signs) * (1 + np.abs(signs)) / 2
    level = max(1e-5 / box.relative(at.x, mixture @ bowl.axes), 10 * np.abs(slopes).max())
    if function.differences is not None:
        doubt = np.abs(bowl.axes) @ np.where(bowl.free, noise / np.abs(function.differences.steps), 0.0)
        if not (np.abs(bowl.axes.T) @ doubt <= RESOLUTION * box.span(at.x)).all():
            return False
        negligible = negligible or bool((np.abs(slopes) <= 2 * doubt).all())
        level = max(level, 10 * doubt.max())
    shift = box.inward(at.x, level * mixture @ bowl.axes)
    if not negligible or not (np.abs(shift) <= 0.1 * box.span(at.x)).all():
        return False
    probe = function.point(box.clip(at.x + shift))
    expected = np.linalg.lstsq(
        bowl.axes[:, bowl.free].T / box.size(at.x)[bowl.free, None],
        (shift / box.size(at.x))[bowl.free],
        rcond=1e-30,
    )[0]
    steady = np.abs(bowl.axes @ probe.g - slopes - expected).max() <= level / 5
    rise = (at.g + probe.g) @ (probe.x - at.x) / 2
    return bool(steady and abs(probe.f - at.f - rise) <= abs(rise) / 2 + 4 * noise)
