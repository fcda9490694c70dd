"""Where the strides end: confirm a minimum, find a way on, or say why there is neither."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.auto.functions import products
from thalweg.auto.functions.bowl import RESOLUTION, Bowl, holds_minimum, settle
from thalweg.auto.functions.kinks import cross_kink, order_of_rise
from thalweg.auto.functions.line_search import search
from thalweg.auto.functions.probes import GLANCE, SURVEY, Side, has_sharp_edge, look
from thalweg.auto.functions.quasi_newton import QuasiNewton
from thalweg.descent.run import Verdict
from thalweg.objectives.function import Function, Point, Squares

VALLEY = 0.1  # flat for this share of the span, to both sides
Ray = tuple[np.ndarray, Bowl | None]  # a direction, and the curvature across it


class Finding(NamedTuple):
    at: Point
    verdict: Verdict | None = None
    """None where `at` is a better point to go on from."""
    cause: str = ""
    bowl: Bowl | None = None


class Inspector:
    def __init__(self, function: Function, tol: float) -> None:
        self.function, self.box, self.tol = function, function.box, tol
        self.aim = tol * (1e-8 if function.is_cheap else 1e-2)
        self._idle = 0  # inspections in a row after which the function was not clearly lower
        self._last_value = math.inf

    def inspect(self, at: Point, diagonal: np.ndarray | None, effort: int) -> Finding:
        """`diagonal` estimates the inverse Hessian's, where the variables are too many for all of it."""
        function = self.function
        self._idle = self._idle + 1 if at.f > self._last_value - 3 * function.noise(at.f) else 0
        self._last_value = at.f
        for listened in (False, True):
            at = function.sharpened(at)
            free = self.box.free(at.x, at.g)
            if not free.any():
                return Finding(at, Verdict.CONVERGED, "every variable is held by a bound")
            if diagonal is None:
                finding, rays = self._by_matrix(at, free)
            else:
                finding, rays = self._by_products(at, diagonal * free, effort)
            if finding.verdict or finding.at is not at:
                return finding
            if not listened:
                noise = function.noise(at.f)
                function.listen(at.x)
                if function.differences is None and function.noise(at.f) < 4 * noise:
                    break
        return self._by_probes(at, rays)

    def _by_matrix(self, at: Point, free: np.ndarray) -> tuple[Finding, list[Ray]]:
        function, span = self.function, self.box.span(at.x)[free]
        hessian = function.hessian(at, free)
        diagonal = hessian.diagonal()
        bowl = Bowl.of(hessian, free, 1 / np.sqrt(diagonal) if (diagonal > 0).all() else span)
        settled = settle(function, at, bowl, self.aim)
        if holds_minimum(function, settled, bowl, self.tol):
            cause = "the remaining step is negligible, and every direction curves up"
            return Finding(settled, Verdict.CONVERGED, cause), []
        better = self._along(at, bowl.step(at.g)) or (settled if settled.f < at.f and not self._idle else at)
        return Finding(better, bowl=bowl), self._doubtful(
            at, Bowl.of(hessian, free, span)
        ) if better is at else []

    def _doubtful(self, at: Point, bowl: Bowl) -> list[Ray]:
        """The directions whose curvature proves nothing."""
        stiff = bowl.stiffer_than(1e-6)
        proven = (
            len(stiff.axes) if len(stiff.axes) and holds_minimum(self.function, at, stiff, self.tol) else 0
        )
        rays: list[Ray] = [
            (bowl.axes[index], bowl.stiffer_than(bowl.curvatures[index]))
            for index in range(len(bowl.axes) - proven)
        ]
        return rays

    def _by_products(self, at: Point, diagonal: np.ndarray, effort: int) -> tuple[Finding, list[Ray]]:
        step, down = products.solve(self.function, at, -at.g, diagonal, effort, 1e-4)
        if better := self._along(at, step):
            return Finding(better), []
        shake = np.random.default_rng(0).standard_normal(len(step)) * (diagonal > 0)
        target = shake / np.sqrt(diagonal + (diagonal == 0))
        weakest, other = products.solve(
            self.function, at, target, diagonal, effort, 0.03 / np.sqrt(len(step))
        )
        directions = (down, other, step, weakest)
        return Finding(at), [
            (each, None) for each in directions if each is not None and 0 < np.abs(each).max() < np.inf
        ]

    def _along(self, at: Point, step: np.ndarray) -> Point | None:
        length = self.box.relative(at.x, step)
        if self._idle > 2 or not self.tol / 10 < length < math.inf:
            return None
        return search(self.function, at, step / max(1.0, np.abs(step / self.box.span(at.x)).max()), 0.2)

    def _by_probes(self, at: Point, rays: list[Ray]) -> Finding:
        function, pairs = self.function, []
        lowest = (at.f, at.x)
        for direction, stiff in rays:
            pair = [look(function, at, sign * direction, stiff, GLANCE) for sign in (1, -1)]
            if (
                not any(side.lowest for side in pair)
                and max(side.wall for side in pair) > RESOLUTION
                and not self._is_valley(at, pair)
            ):
                pair = [look(function, at, sign * direction, stiff, SURVEY) for sign in (1, -1)]
            pairs.append(pair)
            lowest = min(
                [lowest, *(side.lowest for side in pairs[-1] if side.lowest)], key=lambda each: each[0]
            )
            if self.box.relative(at.x, lowest[1] - at.x) > self.tol:
                return self._moved(at, lowest[1])
        if any(side.undefined and side.wall < 1e-6 for pair in pairs for side in pair):
            return Finding(
                at,
                Verdict.STALLED,
                "f still falls, but is undefined just beyond this point. Give bounds that keep it defined",
            )
        if sum(pair[0].degenerate for pair in pairs) > 1 and (x := self._shaken(at)) is not None:
            return self._moved(at, x)
        order = order_of_rise(function, at)
        if order < 0.2:
            return Finding(
                at,
                Verdict.STALLED,
                "f jumps here, so its slope says nothing. Smooth it, or bound the variables away from the jump",
            )
        if order < 1.7:
            crossed = cross_kink(function, at, self.tol)
            if isinstance(crossed, np.ndarray):
                return self._moved(at, crossed)
            if not crossed:
                return Finding(
                    at,
                    Verdict.STALLED,
                    "f has a kink here, and a minimum can't be confirmed. Smooth it, as with sqrt(x^2 + 1e-12) for abs(x)",
                )
        verdict, cause = self._read(at, pairs)
        return Finding(at if lowest[1] is at.x else function.point(lowest[1]), verdict, cause)

    def _moved(self, at: Point, x: np.ndarray) -> Finding:
        better = self.function.point(x)
        return Finding(better._replace(g=np.nan_to_num(better.g)))

    def _shaken(self, at: Point) -> np.ndarray | None:
        """A way down that lies between the directions probed, as on a monkey saddle: descend from nearby."""
        function, span = self.function, self.box.span(at.x)
        shift = 1e-2 * span * np.random.default_rng(0).uniform(-1, 1, len(span))
        for sign in (1, -1):
            point: Point | None = function.point(self.box.clip(at.x + sign * shift))
            strider = QuasiNewton(function, 1e-2 * span)
            for _ in range(20):
                if (
                    point is None
                    or not np.isfinite(point.g).all()
                    or (np.abs(point.x - at.x) < 1e-3 * span).all()
                ):
                    break
                if point.f < at.f - 3 * function.noise(at.f):
                    return point.x
                point = strider.advance(point, self.tol)
        return None

    def _read(self, at: Point, pairs: list[list[Side]]) -> tuple[Verdict, str]:
        """The verdict where nothing nearby is lower."""
        cause = "no direction leads down"
        for pair in pairs:
            near, far = sorted(pair, key=lambda side: side.wall)
            name = self.box.leader(at.x, far.direction)
            if far.wall <= RESOLUTION or (far.wall < math.inf and self._slopes_up(at, pair)):
                continue
            if self._is_valley(at, pair) or (near.wall < math.inf and self._is_floor(at, pair)):
                cause = f"no direction leads down, but other values of {name} are as good"
            elif far.wall == math.inf:
                return self._flat(at, near, far, name)
            else:
                blur = np.abs(far.direction * far.wall)[
                    np.argmax(np.abs(far.direction) / self.box.span(at.x))
                ]
                return Verdict.STALLED, (
                    f"rounding or noise of about {self.function.noise(at.f):.1g} in f hides any change within "
                    f"{blur:.1g} of this {name}, so a minimum can't be confirmed. Compute f more precisely, "
                    "without any large constant, or give its gradient as jac"
                )
        return Verdict.CONVERGED, cause

    def _slopes_up(self, at: Point, pair: list[Side]) -> bool:
        """Whether an exact gradient shows the walls that rounding hides in the values."""
        if self.function.differences is not None:
            return False
        slopes = [
            [
                (self.function.gradient(self.box.clip(at.x + t * side.direction)) @ side.direction)
                for t in (1e-4, 1e-3)
            ]
            for side in pair
        ]
        return all(0 < 5 * near < far for near, far in slopes)

    def _is_valley(self, at: Point, pair: list[Side]) -> bool:
        """Whether variables trade off exactly, as a and b do in a*b. One that has lost its effect doesn't."""
        flat, span = min(1e3, max(side.wall for side in pair)), self.box.span(at.x)
        if flat < VALLEY or self.box.growth(at.x) > 1e4:
            return False
        axis = span * np.eye(1, len(span), int(np.argmax(np.abs(pair[0].direction) / span)))[0]
        across = [self.function.value(self.box.clip(at.x + sign * 1e-2 * axis)) for sign in (1, -1)]
        return all(value - at.f > 1e4 * self.function.noise(at.f) for value in across)

    def _is_floor(self, at: Point, pair: list[Side]) -> bool:
        walled = [side for side in pair if 0 < side.wall < math.inf]
        return bool(walled) and all(has_sharp_edge(self.function, at, side) for side in walled)

    def _flat(self, at: Point, near: Side, far: Side, name: str) -> tuple[Verdict, str]:
        came = (at.x - self.box.start) @ (far.direction / self.box.span(at.x) ** 2)
        if near.wall < math.inf and came > 0.1 and not isinstance(self.function, Squares):
            return (
                Verdict.UNBOUNDED,
                f"f falls for ever as {name} runs off, and only levels out at {at.f:.7g}. Bound {name}, or start elsewhere",
            )
        return (
            Verdict.PLATEAU,
            f"f doesn't change with {name} here, so nothing shows the way to a minimum. Start {name} where it has an effect, or set restarts",
        )
