"""The named rules on any terrain: models and functions alike."""

import math
from collections.abc import Generator, Iterator
from copy import deepcopy

import numpy as np

from thalweg.descent import diagnosis
from thalweg.descent.driver import Burst, drive
from thalweg.descent.history import History
from thalweg.descent.pace import ROUNDING, Pace, Stretch
from thalweg.descent.run import Ending, Run, Verdict
from thalweg.descent.settings import Settings
from thalweg.descent.terrain import Leg, Terrain, Walker
from thalweg.errors import InputError

BLOWN_UP = 1e6  # times the starting loss, or the first step's change to it
MOST_RETREATS = 40
CHEAP_LEG = 16  # where one leg may hold this many passes, a few more for a message go unnoticed


def descend_by_rule(terrain: Terrain, settings: Settings, walker: Walker | None = None) -> Run:
    """Run the rule that `settings` names. A given `walker` is used, and left at the last iterate."""
    method = _ByRule(terrain, settings, walker)
    run = drive(method, settings)
    run.fun = method.exact_loss(run.fun)
    run.nfev = terrain.evaluations
    run.learning_rate, run.rate_limit = method.first_rate, method.pace.limit
    return run


def batch_size(terrain: Terrain, settings: Settings) -> int:
    """The rows per step, or 0 where there are none."""
    given, whole = settings.batch_size, settings.method == "gd"
    if isinstance(given, str):
        if given == "all" or whole or not terrain.rows:
            return terrain.rows
        return min(terrain.rows, terrain.batch(settings.method == "sgd", settings.learning_rate != "auto"))
    if not terrain.rows:
        raise InputError(f"batch_size={given} needs rows of data, and there are none. Leave it out")
    if whole and given < terrain.rows:
        raise InputError(
            f"batch_size={given} contradicts method='gd', which takes all {terrain.rows:,} rows at each "
            "step. Use method='sgd', or leave batch_size out"
        )
    return min(terrain.rows, int(given))


class _ByRule:
    """A `Method` that walks in stretches of growing length, and takes stock after each."""

    def __init__(self, terrain: Terrain, settings: Settings, walker: Walker | None) -> None:
        rule = walker.rule if walker else settings.rule
        assert rule is not None
        self.terrain, self.budget, self.evaluations = terrain, terrain.budget, 0
        self.name = settings.method if isinstance(settings.method, str) else repr(rule)
        self.walker = walker or Walker.at(rule, terrain.start())
        self.batch = batch_size(terrain, settings)
        self.steps_per_pass = -(-terrain.rows // self.batch) if terrain.rows else 1
        self.to_the_end = settings.tol == 0
        self.explains = not self.to_the_end or (walker is None and terrain.longest_leg >= CHEAP_LEG)
        self.shuffler = np.random.default_rng(settings.random_state) if settings.shuffle else None
        total = self.walker.t + self.steps_per_pass * (settings.max_iter or self.budget)
        self.pace = Pace(terrain, settings, rule, self.batch, total)
        self.first_rate: float | None = None
        self.done = 0
        self._ceiling = self._peak = math.inf
        self._inexact: dict[float, np.ndarray] = {}

    def descend(self, budget: int) -> Iterator[Burst | Ending]:
        theta, t = self.walker.theta.copy(), self.walker.t
        self.loss = self.terrain.loss(theta)
        self.trail = diagnosis.Trail(theta, self.loss, theta, self.loss, [(0, self.loss)], Stretch(t), t)
        yield self._burst(History(np.array([t]), np.array([self.loss]), theta[None]), np.array([0]))
        while True:
            before = self.walker.theta.copy()
            ending = yield from self._walk_stretch(self._stretch_length(budget), budget)
            if ending := ending or self._take_stock(before, self.done >= budget):
                yield diagnosis.with_room(ending) if budget < self.budget else ending
                return

    def _stretch_length(self, budget: int) -> int:
        left = budget - self.done
        if self.to_the_end and not self.pace.automatic:
            # Nothing is decided on the way: only the last quarter is looked at, for the verdict.
            return left if self.done or left < 8 else left - max(4, left // 8 * 2)
        length = max(2 if self.steps_per_pass > 1 else 4, self.done // 16 * 4)
        return left if left < 1.5 * length else length

    def _walk_stretch(self, passes: int, budget: int) -> Generator[Burst, None, Ending | None]:
        self.pace.measure(self.walker.theta, self.done)
        self.trail.stretch = Stretch(self.walker.t + passes // 2 * self.steps_per_pass)
        end = self.done + passes
        while self.done < end:
            count, t = min(end - self.done, self.terrain.longest_leg, max(16, 4 * self.done)), self.walker.t
            records, sound = self._walk_leg(count)
            self.first_rate = self.first_rate or self.pace.base * self.pace.share
            whole = sound == len(records.step)
            per_pass = (self.walker.t - t) / count if whole else self.steps_per_pass
            nit = self.done + np.ceil((records.step[:sound] - t) / per_pass).astype(int)
            if sound:
                kept = History(*(column[:sound] for column in records))
                self._note(kept, is_last=whole and self.done + count >= budget)
                yield self._burst(kept, nit)
            if not whole:
                self.trail.step = int(records.step[sound])
                return self._blown_up(float(records.loss[sound]))
            self.done += count
        return None

    def _walk_leg(self, passes: int) -> tuple[History, int]:
        """The records, and how many come before a blow-up. An automatic rate goes back and tries less."""
        leg = Leg(passes, self.batch, self.pace.rates, self.shuffler)
        saved = deepcopy(vars(self.walker) | {"rule": None}) if self.pace.automatic else {}
        for retreat in range(1, MOST_RETREATS + 1):
            records = self.terrain.walk(self.walker, leg)
            sound = self._count_sound(records)
            falls_for_ever = sound < len(records.step) and records.loss[sound] == -math.inf
            fine = sound == len(records.step) and not self._overshot(records.loss)
            if fine or falls_for_ever or not self.pace.automatic or retreat == MOST_RETREATS:
                break
            vars(self.walker).update(deepcopy(saved), rule=self.walker.rule)
            self.walker.velocity[:] = 0
            self.pace.back_off(retreat)
        return records, sound

    def _count_sound(self, records: History) -> int:
        start = self.trail.start_loss
        if not self.done and not self.to_the_end and not self.pace.rule.adaptive:
            self._ceiling = start + BLOWN_UP * max(abs(start), abs(records.loss[0] - start), 1e-300)
        sound = np.isfinite(records.loss) & (records.loss <= self._ceiling)
        if not np.isfinite(records.x[-1]).all():
            sound &= np.isfinite(records.x).all(axis=1)
        return len(sound) if sound.all() else int(sound.argmin())

    def _overshot(self, losses: np.ndarray) -> bool:
        start, best = self.trail.start_loss, self.trail.best_loss
        ceiling = max(start + abs(start) * (1.0 if self.pace.noisy else ROUNDING), self.loss)
        if not self.pace.rule.adaptive:
            return bool(losses[-1] > ceiling)
        # No limit of stability holds such a rule's rate down, and after a leap it comes back by itself.
        swing = 4 * (self._peak - best) + 1e-9 * (start - best) + ROUNDING * abs(best)
        return bool(losses.max() > min(ceiling, max(best + swing, self.loss)))

    def _note(self, records: History, is_last: bool) -> None:
        trail = self.trail
        if self.explains or self.pace.automatic:
            trail.stretch.add(records)
        if len(records.step) < records.step[-1] - trail.step:
            # Records of whole passes may carry running means. Keep those that could become the result.
            kept = {loss: theta for loss, theta in self._inexact.items() if loss == trail.best_loss}
            if is_last:
                records.loss[-1] = self.terrain.loss(records.x[-1])
            count = len(records.loss) - is_last
            self._inexact = kept | dict(zip(records.loss[:count].tolist(), records.x[:count], strict=True))
        lowest = int(records.loss.argmin())
        if records.loss[lowest] <= trail.best_loss:
            trail.best, trail.best_loss = records.x[lowest].copy(), float(records.loss[lowest])
        self.loss, trail.step = float(records.loss[-1]), int(records.step[-1])

    def exact_loss(self, recorded: float) -> float:
        return self.terrain.loss(self._inexact[recorded]) if recorded in self._inexact else recorded

    def _take_stock(self, before: np.ndarray, out_of_budget: bool) -> Ending | None:
        theta = self.walker.theta
        at_rest = not self.to_the_end and self.pace.schedule == "constant" and np.array_equal(theta, before)
        last_chance = out_of_budget or at_rest
        self.trail.marks.append((self.done, self.loss))
        self._peak = self.trail.stretch.peak
        judged = last_chance or not self.to_the_end
        if judged and (ending := self.terrain.judge(theta, self.exact_loss(self.loss), last_chance)):
            return ending
        if not last_chance:
            self.pace.respond(self.trail.stretch)
            return None
        if not self.explains:
            return diagnosis.ran_as_asked(self.terrain, self.trail)
        return diagnosis.unfinished(self.terrain, self.pace, self.trail, theta, at_rest)

    def _blown_up(self, loss: float) -> Ending:
        trail = self.trail
        if self.loss == trail.best_loss and (self.loss < trail.start_loss or loss == -math.inf):
            ending = self.terrain.judge(trail.best, trail.best_loss, True)
            if ending is not None and ending.verdict == Verdict.UNBOUNDED:
                return ending
        return diagnosis.diverged(self.terrain, self.pace, trail, loss)

    def _burst(self, records: History, nit: np.ndarray) -> Burst:
        return Burst(records._replace(x=self.terrain.in_user_units(records.x)), nit)
