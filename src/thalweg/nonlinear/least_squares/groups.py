"""`by=`: fit each group of rows. The kernel confirms the clear fits, and the others are fitted one by one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from thalweg.blocks.threads import serial_blas
from thalweg.core.run import Ending
from thalweg.core.wording.driver import Interrupted
from thalweg.errors import InputError, unknown
from thalweg.formula.parser import Formula
from thalweg.nonlinear.binding import bind
from thalweg.nonlinear.box import Box
from thalweg.nonlinear.least_squares import batch, engine
from thalweg.nonlinear.least_squares.curve_fits import CurveFits, Outcomes
from thalweg.nonlinear.least_squares.formula_curve import FormulaCurve
from thalweg.nonlinear.least_squares.global_fit import GlobalFit
from thalweg.nonlinear.least_squares.grouping import Groups
from thalweg.nonlinear.least_squares.oracle import POOR_FIT
from thalweg.nonlinear.least_squares.run_off import NOTABLY_LOWER
from thalweg.nonlinear.least_squares.stacked_fit import fit_stacked, parameter_places
from thalweg.nonlinear.results import CurveRun
from thalweg.nonlinear.settings import FunctionSettings
from thalweg.nonlinear.solver import TOLERANCE

PILOTS = 5  # groups that find their own starts, where some are missing, and lend them to the others
MAX_SEARCHED_GROUPS = 50  # up to here every group finds its own
SUSPECT_VARIANCE = 3.0  # times the pilots': a fit from lent starts with more may be a poor local minimum
MAX_GLOBAL_ROUNDS = 3  # a global fit goes on if a group's careful test finds it a lower point

FitRows = Callable[[np.ndarray, dict[str, float] | None, dict[str, float]], CurveRun]
"""Fits the given rows alone: from the given starts or else the user's, and with further parameters fixed."""


@dataclass
class GroupFitter:
    """The fits of one model to every group."""

    groups: Groups
    box: Box
    missing: np.ndarray
    """A mask of the parameters that were given no start."""
    fit_rows: FitRows
    settings: FunctionSettings
    absolute_sigma: bool
    threads: int
    progress: Callable[[int, int], Any] | None

    def __post_init__(self) -> None:
        self.names, self.count = list(self.box.names or ()), len(self.groups.keys)
        self.outcomes = Outcomes(self.count, len(self.names))
        self._runs: dict[int, CurveRun] = {}
        self._errors: dict[int, Exception] = {}
        columns = [
            *self.groups.keys.columns,
            *self.names,
            *(f"{name}_error" for name in self.names),
            "rss",
            "verdict",
        ]
        for name in columns:
            if columns.count(name) > 1:
                raise InputError(f"the table of fits would have two columns named {name!r}. Rename one")

    def fit_singly(self) -> CurveFits:
        """Fit the groups one by one, as a Python model and a named method need."""
        self._fit_each(range(self.count))
        return self._result()

    def fit_formula(self, formula: Formula, columns: dict[str, np.ndarray], sigma: Any) -> CurveFits:
        """Fit a formula to each group. `sigma` is None, or has a value for each row."""
        if engine.can_stay_plain(self.count, int(self.groups.edges[-1]), len(self.names)):
            return self.fit_singly()
        with serial_blas, np.errstate(all="ignore"):
            self._fit_together(*self._bind(formula, columns, sigma, np.ones(self.count, dtype=bool)))
        return self._result()

    def _report(self, done: int) -> None:
        if self.progress is not None:
            self.progress(done, self.count)

    def _fit_each(self, chosen: Sequence[int], start: np.ndarray | None = None, fixed: Any = None) -> None:
        """Fit each chosen group by itself, from its row of `start` or else from the user's."""
        for place, group in enumerate(chosen):
            try:
                p0 = None if start is None else dict(zip(self.names, start[group].tolist(), strict=True))
                run = self._runs[group] = self.fit_rows(self.groups.rows_of(group), p0, fixed or {})
            except Exception as error:  # one bad curve must not stop the rest
                self._errors[group] = error
                self.outcomes.refuse(group, error)
            else:
                if isinstance(run.ending, Interrupted):
                    raise KeyboardInterrupt
                self.outcomes.record(group, run)
            self._report(self.count - len(chosen) + place + 1)

    def _bind(
        self, formula: Formula, columns: dict[str, np.ndarray], sigma: Any, kept: np.ndarray
    ) -> tuple[FormulaCurve, np.ndarray, np.ndarray]:
        """The formula on those `kept` groups that have no gap, with their numbers and their edges."""
        order, edges = self.groups.order, self.groups.edges
        columns = {name: column[order] for name, column in columns.items()}
        sigma = None if sigma is None else sigma[order]
        is_whole = np.isfinite(sigma) & (sigma > 0) if sigma is not None else True
        for column in columns.values():
            is_whole = np.isfinite(column) & is_whole
        if not (kept.all() and np.all(is_whole)):
            kept = kept & np.logical_and.reduceat(is_whole, edges[:-1])
            if not kept.any():
                self.fit_rows(self.groups.rows_of(0), None, {})  # which raises the first group's error
            rows = np.repeat(kept, np.diff(edges))
            columns, sigma = (
                {name: column[rows] for name, column in columns.items()},
                None if sigma is None else sigma[rows],
            )
            edges = np.append(0, np.diff(edges)[kept].cumsum())
        curve = bind(formula, self.box, columns, sigma)
        assert isinstance(curve, FormulaCurve)
        return curve, np.flatnonzero(kept), edges

    def _fit_together(self, curve: FormulaCurve, members: np.ndarray, edges: np.ndarray) -> None:
        """Fit the `members` in the kernel, and then every other group and every unclear one by itself."""
        freedom = np.diff(edges) - np.count_nonzero(self.box.lower < self.box.upper)
        starts, max_variance = [self.box.start], np.inf
        if (self.missing & ~curve.linear).any():
            if self.count <= MAX_SEARCHED_GROUPS:
                return self._fit_each(range(self.count))
            starts, max_variance = self._pilot_starts(members)
        best = self._fit_from(starts[0], curve, edges, reports=len(starts) == 1)
        for start in starts[1:]:
            other = self._fit_from(start, curve, edges, reports=False)
            is_better = (other.rss < NOTABLY_LOWER * best.rss) | (
                ~best.converged & (other.rss <= best.rss / NOTABLY_LOWER)
            )
            for kept, found in zip(best, other, strict=True):
                kept[is_better] = found[is_better]
        variance = best.rss / freedom
        is_clear = (
            best.converged
            & (freedom > 0)
            & (variance <= max_variance)
            & np.isfinite(np.einsum("gii->g", best.covariance))
        )
        # A group that its given start may have led astray is fitted alone, which retries or says so.
        if (~self.missing & ~curve.linear & (self.box.lower < self.box.upper)).any():
            is_clear &= best.rss < POOR_FIT * _squared_spreads(curve, edges)
        covariance = best.covariance if self.absolute_sigma else best.covariance * variance[:, None, None]
        outcomes, places = self.outcomes, members if len(members) < self.count else slice(None)
        outcomes.x[places], outcomes.rss[places], outcomes.covariance[places] = best.x, best.rss, covariance
        is_done = np.zeros(self.count, dtype=bool)
        is_done[places] = is_clear
        self._fit_each(np.flatnonzero(~is_done).tolist())
        self._report(self.count)
        return None

    def _fit_from(
        self, start: np.ndarray, curve: FormulaCurve, edges: np.ndarray, reports: bool
    ) -> batch.Fits:
        return batch.fit_many(
            curve,
            np.tile(start, (len(edges) - 1, 1)),
            edges,
            max_steps=min(self.settings.max_iter or batch.MAX_STEPS, batch.MAX_STEPS),
            tol=self.settings.tol or TOLERANCE,
            threads=self.threads,
            progress=(lambda done: self._report(done - 1)) if reports else None,
        )

    def _pilot_starts(self, members: np.ndarray) -> tuple[list[np.ndarray], float]:
        """The results of a few groups, as starts for all, and the variance beyond which a fit is suspect."""
        starts, variances = [], []
        for group in members[np.linspace(0, len(members) - 1, PILOTS).astype(int)].tolist():
            with suppress(InputError):
                run = self.fit_rows(self.groups.rows_of(group), None, {})
                if run.success and run.degrees_of_freedom > 0:
                    starts.append(np.where(self.missing, run.x, self.box.start))
                    variances.append(run.rss / run.degrees_of_freedom)
        if not starts:
            return [self.box.start], 0.0
        return starts, SUSPECT_VARIANCE * float(np.median(variances))

    def fit_shared(
        self, formula: Formula, columns: dict[str, np.ndarray], sigma: Any, shared: Sequence[str]
    ) -> CurveFits:
        """A global fit, in which the parameters that are `shared` have one value for all groups."""
        is_shared = self._mask_of(shared)
        curve, members, edges = self._bind(formula, columns, sigma, np.ones(self.count, dtype=bool))
        alone = partial(GroupFitter._fit_together, curve=curve, members=members, edges=edges)
        x = self._global_start(alone if (self.missing & ~curve.linear).any() else None, is_shared)
        is_defined = np.zeros(self.count, dtype=bool)
        is_defined[members] = batch.fit_many(curve, x[members], edges, max_steps=0).rss < np.inf
        own = np.count_nonzero(self.box.lower < self.box.upper) - np.count_nonzero(is_shared)
        is_defined &= np.diff(self.groups.edges) >= own
        self._fit_each(np.flatnonzero(~is_defined).tolist(), x)  # for their errors
        if not is_defined[members].all():
            curve, members, edges = self._bind(formula, columns, sigma, is_defined)
        for _ in range(MAX_GLOBAL_ROUNDS):
            fit = GlobalFit(curve, edges, x[members], is_shared, self.settings, self.threads)
            x[members] = fit.groups.x
            fixed = self._named(fit.groups.x[0], is_shared)
            self.outcomes.failures = {group: self.outcomes.failures[group] for group in self._errors}
            unclear = ~fit.groups.converged
            self._fit_each(members[unclear].tolist(), x, fixed)
            is_lower = unclear & (self.outcomes.rss[members] < NOTABLY_LOWER * fit.groups.rss - fit.rss_error)
            if not is_lower.any():
                break
            x[members[is_lower]] = self.outcomes.x[members[is_lower]]
        outcomes = self.outcomes
        outcomes.x[members], outcomes.rss[members] = fit.groups.x, fit.groups.rss
        outcomes.covariance[members] = fit.covariance(self.absolute_sigma)
        ending = fit.ending(is_settled=not is_lower.any())
        return self._global_result(shared, members, ending, curve.rows, fit.degrees_of_freedom)

    def fit_shared_function(self, shared: Sequence[str]) -> CurveFits:
        """The same for a Python model. Each group is first fitted with the shared parameters held."""
        is_shared, outcomes = self._mask_of(shared), self.outcomes
        parameter_places(self.count, is_shared)  # which refuses too many before any work is done
        alone = partial(GroupFitter._fit_each, chosen=range(self.count))
        x = self._global_start(alone if self.missing.any() else None, is_shared)
        self._fit_each(range(self.count), x, self._named(x[0], is_shared))
        if not self._runs:
            raise self._errors[0]
        members, places = np.array(list(self._runs)), parameter_places(len(self._runs), is_shared)
        whole, rss = fit_stacked(
            list(self._runs.values()), self.box, places, self.settings, self.absolute_sigma
        )
        if isinstance(whole.ending, Interrupted):
            raise KeyboardInterrupt
        outcomes.failures = {group: outcomes.failures[group] for group in self._errors}
        outcomes.x[members], outcomes.rss[members] = whole.x[places], rss
        outcomes.covariance[members] = whole.covariance[places[:, :, None], places[:, None]]
        ending = None if whole.success else whole.ending
        return self._global_result(shared, members, ending, len(whole.residuals), whole.degrees_of_freedom)

    def _mask_of(self, shared: Sequence[str]) -> np.ndarray:
        """The parameters that are shared and not fixed."""
        for name in set(shared) - set(self.names):
            raise unknown("parameter", name, self.names)
        return np.isin(self.names, shared) & (self.box.lower < self.box.upper)

    def _named(self, x: np.ndarray, mask: np.ndarray) -> dict[str, float]:
        return {self.names[index]: float(x[index]) for index in np.flatnonzero(mask)}

    def _global_result(
        self, shared: Sequence[str], members: np.ndarray, failure: Ending | None, rows: int, freedom: int
    ) -> CurveFits:
        """The result, once `outcomes` has the values of the `members`, whose `rows` were fitted together."""
        outcomes, fixed = self.outcomes, self._named(self.outcomes.x[members[0]], self._mask_of(shared))
        if failure is not None:
            outcomes.failures |= dict.fromkeys(members.tolist(), (str(failure.verdict), str(failure)))
        outcomes.explains_little.clear()  # a group's own fit says nothing of the global one
        self._runs.clear()
        self._report(self.count)

        def run_of(group: int) -> CurveRun:
            run, covariance = self._run_of(group, fixed), outcomes.covariance[group]
            run = replace(
                run, shared=list(fixed), pooled_rss=outcomes.rss[members].sum(), rank=rows - freedom
            )
            return replace(
                run, covariance=covariance, degrees_of_freedom=freedom, ending=failure or run.ending
            )

        fits = CurveFits(self.groups.keys, self.box, outcomes, run_of)
        fits.shared = list(shared)
        return fits

    def _global_start(
        self, fit: Callable[["GroupFitter"], object] | None, is_shared: np.ndarray
    ) -> np.ndarray:
        """A start for each group. Missing ones come from separate fits, whose median starts a shared one."""
        x = np.tile(self.box.start, (self.count, 1))
        if fit is not None:
            fit(separate := replace(self, progress=None))
            found = np.delete(np.arange(self.count), list(separate.outcomes.failures))
            if found.size:
                x[:] = np.where(self.missing, np.median(separate.outcomes.x[found], axis=0), x)
                own = np.ix_(found, self.missing & ~is_shared)
                x[own] = separate.outcomes.x[own]
        return x

    def _run_of(self, group: int, fixed: dict[str, float] | None = None) -> CurveRun:
        if group in self._errors:
            raise self._errors[group]
        if group in self._runs:
            return self._runs[group]
        start = dict(zip(self.names, self.outcomes.x[group].tolist(), strict=True))
        return self.fit_rows(self.groups.rows_of(group), start, fixed or {})

    def _result(self) -> CurveFits:
        if len(self._errors) == self.count:  # the fault is the model's or the call's, and no one group's
            raise self._errors[0]
        return CurveFits(self.groups.keys, self.box, self.outcomes, self._run_of)


def _squared_spreads(curve: FormulaCurve, edges: np.ndarray) -> np.ndarray:
    """Each group's sum of squares about its best constant, less what rounding may have added to it."""
    response, firsts = curve.weighted_response(), edges[:-1]
    if np.ndim(curve.scale):
        sums, weights = (np.add.reduceat(each * curve.scale, firsts) for each in (response, curve.scale))
    else:
        sums, weights = np.add.reduceat(response, firsts), np.diff(edges)
    squares = np.add.reduceat(np.square(response), firsts)
    return squares * (1 - curve.precision * np.diff(edges)) - sums * sums / weights
