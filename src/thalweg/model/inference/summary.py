"""A model's table as text, for the terminal and for `summary()`."""

import math
from typing import Any

import numpy as np

from thalweg.core.run import Run
from thalweg.core.text import align_decimal_points, aligned, printable, shortened
from thalweg.core.wording import Note, Spelling, as_keyword
from thalweg.core.wording.inference import Aliased, NoRowsToSpare, Separated
from thalweg.glm.parameters import from_run_vector
from thalweg.model.inference.contrasts import Contrasts
from thalweg.model.inference.table import LEVEL, CoefficientTable
from thalweg.model.model import Model
from thalweg.tables.encode.outcome import spelled_classes

STRONGEST_ROWS = 30  # a longer table is cut down to the terms that move the predictions most
MOST_CHOSEN_ROWS = 100  # the terms that a formula chose are all shown, up to so many
MOST_CLASSES = 6  # whose columns fit across a terminal
CLASS_WIDTH = 18  # of a class's name over its column
NEGLIGIBLE_EFFECT = 1e-13  # of the largest effect: a smaller one is rounding error, and is shown as 0
REFINED_ERROR = 1e-7  # of a standard error: about what is left after the last Newton step
LEAST_P_VALUE = 1e-16  # a smaller one depends on tails that no data follow so far
INTERVAL = f"{LEVEL:.0%} interval"
RATIOS = {"log": "relativity", "logit": "odds ratio"}
KINDS_OF_ERRORS = {"nonrobust": "classical", "HC1": "robust (HC1)", "cluster": "clustered"}


def inference_notes(model: Model) -> list[Note]:
    """Why the model has no standard errors, or else which of its terms the data can't identify."""
    inference = model.inference
    if inference is None:
        return [model.no_errors]
    lacking = np.flatnonzero(np.isnan(inference.estimates)).tolist()
    aliased = set(inference.aliased)
    notes: list[Note] = []
    for kind, is_aliased in ((Aliased, True), (Separated, False)):
        if rows := [row for row in lacking if (row in aliased) == is_aliased]:
            contrasts = Contrasts(model)
            places = np.unique(np.array(rows) % len(contrasts.columns))
            notes.append(kind(contrasts.names(contrasts.columns[places])))
    if inference.df_residual <= 0 and np.isnan(inference.covariance).all():
        notes.append(NoRowsToSpare())
    return notes


def summary_text(model: Model, run: Run, spell: Spelling = as_keyword) -> str:
    """The table under its heading, then the statistics of the fit and the notes."""
    table = _Printout(model, run)
    lines = [*table.remarks(), *_statistics(model), *(note.words(spell) for note in inference_notes(model))]
    parts = [printable(table.heading()), aligned(table.cells(), "<" + ">" * MOST_CLASSES, "  ")]
    return "\n".join([*filter(None, parts), *(f"  {printable(line)}" for line in lines)])


def summary_table(model: Model, run: Run) -> tuple[str, list[list[str]], list[str]]:
    """For a page: the table's heading, its cells under a header, and the lines below it."""
    table = _Printout(model, run)
    cells = [[cell.strip() for cell in row] for row in table.cells() if any(row)]
    if cells and model.outputs == 1 and len(cells[0]) == 2:  # a lone column has no header
        cells.insert(0, ["", "estimate"])
    return table.heading(), cells, [*table.remarks(), *_statistics(model)]


class _Printout:
    """What is shown of the table: each category's levels under its base, or only the strongest terms."""

    def __init__(self, model: Model, run: Run) -> None:
        table = CoefficientTable(model)
        self._model, self._contrasts, self._values = model, table.contrasts, table.values
        self._labels = [] if model.classes is None else spelled_classes(model.classes)
        contrasts, estimates = table.contrasts, table.values["estimate"]
        self._classes = range(min(len(estimates), MOST_CLASSES))
        self._errors = REFINED_ERROR * table.values["std_error"]
        if model.inference is None and run.x_error is not None:
            intercept = len(run.x) > model.coef.size
            errors = from_run_vector(run.x_error, model.coef.shape[1], model.outputs, intercept)
            errors = contrasts.against_bases(errors, sign=1)
            self._errors = contrasts.in_table_order(errors).reshape(estimates.shape)
        self._negligible = np.zeros(estimates.shape, bool)
        if model.spread is not None:
            least = NEGLIGIBLE_EFFECT * table.effects.max(initial=0)
            self._negligible = (table.effects > 0) & (table.effects < least)
        count = len(contrasts.columns)
        most = MOST_CHOSEN_ROWS if model.settings.get("formula") else STRONGEST_ROWS
        self._shortened = count - contrasts.intercept > most
        self._lines = self._by_term(table.strongest(STRONGEST_ROWS) if self._shortened else np.arange(count))

    def heading(self) -> str:
        model, labels, inference = self._model, self._labels, self._model.inference
        scale = {"log": "on the log scale", "logit": "log-odds"}.get(model.link)
        if len(labels) == 2:
            scale = f"{scale or 'the margin'} of {labels[1]!r}"
        elif self._contrasts.has_base_class:
            scale = f"{scale} against {labels[0]!r}"
        errors = f"{KINDS_OF_ERRORS[inference.cov_type]} standard errors" if inference else ""
        chosen = "the largest" if model.spread is None else "those that move the predictions most"
        remarks = "; ".join(filter(None, [scale, errors, chosen * self._shortened]))
        return f"Coefficients ({remarks})" if remarks else "Coefficients"

    def cells(self) -> list[list[str]]:
        """With errors, the classes stand one below the other, and without them side by side."""
        if not self._lines:
            return []
        if len(self._contrasts.outputs) == 1:
            return self._section(0, "")
        labels = [self._labels[output] for output in self._contrasts.outputs[:MOST_CLASSES]]
        if self._model.inference is None:
            rows = [[name, *(self._estimate(k, at) for k in self._classes)] for name, at in self._lines]
            return [["", *(shortened(label, CLASS_WIDTH) for label in labels)], *align_decimal_points(rows)]
        blank = [""] * (1 + len(self._head()))
        sections = [[blank, *self._section(k, f"class {shortened(labels[k])}")] for k in self._classes]
        return [row for section in sections for row in section][1:]

    def _section(self, k: int, title: str) -> list[list[str]]:
        """One class's lines, under a line of headings if there is more than the estimate."""
        head, rows = self._head(), [(name, self._row(k, at)) for name, at in self._lines]
        estimates = align_decimal_points([[name, row["estimate"]] for name, row in rows])
        cells = [
            [*left, *(row.get(each, "") for each in head[1:])]
            for left, (_, row) in zip(estimates, rows, strict=True)
        ]
        return [[title, *head], *cells] if len(head) > 1 else cells

    def remarks(self) -> list[str]:
        """The lines that say what the table leaves out."""
        shown = sum(at is not None for _, at in self._lines) * len(self._classes)
        hidden = self._values["estimate"].size - shown
        remarks = [f"... and {hidden:,} more, which coef_table_ and --json have"] * (hidden > 0)
        effects = [
            f"{shortened(term.name)} ({len(term.positions) + (term.base is not None):,} levels)"
            for term in self._contrasts.fixed_effects
        ]
        return remarks + [f"fixed effects: {', '.join(effects)}"] * bool(effects)

    def _by_term(self, places: np.ndarray) -> list[tuple[str, int | None]]:
        """Each line's name and place in the table. A term's lines follow its base, which has no place."""
        contrasts, columns = self._contrasts, self._contrasts.columns[places]
        terms = sorted(contrasts.shown, key=lambda term: (term.positions.start, term.positions.stop))
        owners = np.searchsorted([term.positions.stop for term in terms], columns, "right").tolist()
        lines: dict[int, list[tuple[str, int | None]]] = {}
        for owner, name, place in zip(owners, contrasts.names(columns), places.tolist(), strict=True):
            if owner not in lines:
                base = contrasts.base_of(terms[owner]) if owner < len(terms) else None
                lines[owner] = [] if base is None else [(shortened(base), None)]
            lines[owner].append((shortened(name), place))
        return [line for own in lines.values() for line in own]

    def _head(self) -> list[str]:
        inference, ratio = self._model.inference, RATIOS.get(self._model.link)
        if inference is None:
            return ["estimate", ratio] if ratio else ["estimate"]
        if ratio:
            return ["estimate", "std error", "p", ratio, INTERVAL]
        return ["estimate", "std error", "z" if inference.t_df is None else "t", "p", INTERVAL]

    def _estimate(self, k: int, at: int | None) -> str:
        if at is None:
            return "base"
        value, error = self._values["estimate"][k, at], self._errors[k, at]
        if np.isnan(value):
            return "-"
        if self._negligible[k, at]:
            return "0"
        if error > 0:  # six digits, or as many as the error leaves right
            value = round(value, -math.ceil(math.log10(error)))
        return _rounded(value, 6)

    def _row(self, k: int, at: int | None) -> dict[str, str]:
        """The cells that a line has, by their heading."""
        ratio, row = RATIOS.get(self._model.link, ""), {"estimate": self._estimate(k, at)}
        if at is None:
            return row | {ratio: "1"}
        own: dict[str, Any] = {name: values[k, at] for name, values in self._values.items()}
        if ratio and not np.isnan(own["estimate"]):
            row[ratio] = _rounded(own["exp_estimate"], 4)
        if not np.isnan(own["std_error"]):
            with np.errstate(over="ignore"):
                lower, upper = (np.exp(own[end]) if ratio else own[end] for end in ("ci_lower", "ci_upper"))
            row |= {"std error": _rounded(own["std_error"], 4), INTERVAL: _interval(lower, upper)}
        if not np.isnan(own["p_value"]):
            row["t"] = row["z"] = _rounded(own["statistic"], 3)
            row["p"] = f"{own['p_value']:.2g}" if own["p_value"] >= LEAST_P_VALUE else f"<{LEAST_P_VALUE:g}"
        return row


def _rounded(value: float, digits: int) -> str:
    """To so many digits, and without an exponent up to the millions: 111900, not 1.119e+05."""
    return f"{float(f'{value:.{digits}g}') + 0.0:.{max(digits, 7)}g}"


def _interval(lower: float, upper: float) -> str:
    """Four digits, or as many as show two of its width."""
    size, width = max(abs(lower), abs(upper)), upper - lower
    digits = min(max(4, math.ceil(math.log10(size / width)) + 2), 10) if 0 < width < math.inf else 4
    return f"{_rounded(lower, digits)} to {_rounded(upper, digits)}"


def _statistics(model: Model) -> list[str]:
    inference = model.inference
    if inference is None:
        return []
    facts = [f"deviance {inference.deviance:,.7g} on {inference.df_residual:,.10g} degrees of freedom"]
    if inference.dispersion is not None:
        facts.append(f"dispersion {inference.dispersion:.6g}")
    if inference.aic is not None:
        facts.append(f"AIC {inference.aic:,.1f}")
    clusters = f"errors clustered by {inference.groups}, in {inference.group_count or 0:,} groups"
    return ["; ".join(facts), *[clusters] * (inference.group_count is not None)]
