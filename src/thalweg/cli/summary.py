"""What `thalweg fit` says about a fit: for a person, as JSON, and as a table of coefficients."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from thalweg.cli.options import as_option
from thalweg.cli.output import message_of, say, say_table
from thalweg.core.run import Verdict
from thalweg.core.text import align_decimal_points, printable, shortened
from thalweg.core.wording import Note
from thalweg.core.wording.scores import UnfinishedFolds
from thalweg.core.wording.tables import listed
from thalweg.model.advice import advice
from thalweg.model.dataset import Dataset
from thalweg.model.evaluation import Evaluation, Scored
from thalweg.model.inference.summary import inference_notes, summary_text
from thalweg.model.inference.table import CoefficientTable
from thalweg.model.training import TrainingResult
from thalweg.tables.encode.features import GAP, Number
from thalweg.tables.encode.outcome import spelled_classes
from thalweg.tables.encode.response import fits_rate

if TYPE_CHECKING:
    from thalweg.views.model_page import Account

GAP_REMARK = f"a gap counts as its column's mean, plus the coefficient COLUMN={GAP}"
MOST_JSON_ROWS = 2000  # of a table without errors
MOST_NAMED, FIRST_NAMED = 60, 5  # columns of one kind; of more, only the first few are named
MOST_CLASSES_NAMED = 12  # about a line
MOST_ADVICE, ADVISED_NAMED = 8, 3  # lines of advice on columns, and the columns that each line names
WIDTH = 66  # of a list of columns, so that with its heading it fits a terminal of 80
KINDS = {
    "number": "numbers",
    "category": "categories",
    "boolean": "booleans",
    "date": "dates",
    "text": "texts",
    "left out": "left out",
}


class FitSummary:
    """The account of one fit."""

    def __init__(
        self, data: Dataset, result: TrainingResult, folds: Sequence[tuple[Scored, Verdict]]
    ) -> None:
        model = result.model
        self.data, self.model, self.run = data, model, result.run
        self.evaluation = Evaluation(result.scores, [scored for scored, _ in folds])
        self.advice: list[Note] = advice(model, self.run, data.blocks.rows, self.evaluation)
        if unfinished := [str(verdict) for _, verdict in folds if verdict != Verdict.CONVERGED]:
            self.advice.append(UnfinishedFolds(unfinished, len(folds)))
        self.labels = [] if model.classes is None else spelled_classes(model.classes)

    def as_json(self) -> dict[str, Any]:
        model, test = self.model, self.data.test
        on_terms = [note.words(as_option) for note in inference_notes(model) if note.warns]

        def by_class(values: list[float]) -> Any:
            return values[0] if len(values) == 1 else dict(zip(self.labels, values, strict=True))

        return {
            "verdict": model.verdict,
            "message": message_of(self.run),
            "method": self.run.method,
            "iterations": self.run.nit,
            "objective": self.run.fun,
            "loss": model.loss,
            "alpha": model.alpha,
            "target": model.target,
            "classes": model.classes,
            "rows": self.data.blocks.rows,
            "test_rows": test.rows if test else 0,
            "columns": {name: str(note) for name, note in self.data.encoder.notes.items()},
            "notes": [str(note) for note in self.data.notes]
            + on_terms
            + [note.words(as_option) for note in self.advice],
            "intercept": by_class(model.intercept.tolist()),
            "coefficients": dict(zip(self.data.names, map(by_class, model.coef.T.tolist()), strict=True)),
            "table": self._table().to_dicts(),
            "inference": model.inference and model.inference.statistics(),
            "no_errors": None if model.inference else model.no_errors.words(as_option),
            **self.evaluation.as_json(),
        }

    def _table(self) -> pl.DataFrame:
        """Without errors a long table would only repeat `coefficients`, at eight times their length."""
        table = CoefficientTable(self.model)
        if self.model.inference is not None or table.values["estimate"].size <= MOST_JSON_ROWS:
            return table.frame()
        return table.frame(np.sort(table.strongest(MOST_JSON_ROWS // self.model.outputs)))

    def coefficients(self) -> pl.DataFrame:
        values = np.column_stack([self.model.intercept, self.model.coef])
        heads = ["coefficient"] if len(values) == 1 else [f"coefficient_{label}" for label in self.labels]
        return pl.DataFrame(
            {"name": ["(intercept)", *self.data.names], **dict(zip(heads, values, strict=True))}
        )

    def account(self) -> "Account":
        """What the page says: all that the terminal does."""
        from thalweg.views.model_page import Account

        data, columns = self.data, self.data.encoder.notes
        notes = [note.words(as_option) for note in (*self.advice, *data.skipped, *data.notes)]
        notes += [f"in {name!r}: {note.advice}" for name, note in columns.items() if note.advice]
        notes += [note.words(as_option) for note in inference_notes(self.model)]
        if self._has_gaps():
            notes.append(GAP_REMARK)
        if self.labels:
            notes.append(f"classes: {listed(self.labels, MOST_CLASSES_NAMED)}")
        became = {name: str(note) for name, note in columns.items()}
        return Account(self.model, self.headline(), notes, became, self.evaluation, self._scores_remark())

    def _has_gaps(self) -> bool:
        return any(isinstance(each, Number) and each.gaps for each in self.data.encoder.features)

    def _scores_remark(self) -> str:
        of_rate = self.model.exposure and fits_rate(self.model.loss, self.model.loss_parameter)
        return f" (of the rate, weighted by {self.model.exposure})" if of_rate else ""

    def say(self) -> None:
        say(f"{message_of(self.run)}\n\n{printable(self.headline())}")
        if self.labels:
            say(f"  classes: {listed(self.labels, MOST_CLASSES_NAMED)}")
        for note in self.data.notes:
            say(f"  {printable(str(note))}")
        self._say_columns()
        say("\n" + summary_text(self.model, self.run, as_option))
        if self.evaluation.parts:
            say("\nScores" + printable(self._scores_remark()))
            head, *rows = self.evaluation.table()
            say_table([head, *align_decimal_points(rows)], "<" + ">" * len(head))
        if self.advice:
            say("\nNotes")
        for note in self.advice:
            say(f"  {printable(note.words(as_option))}")

    def headline(self) -> str:
        """What was fitted, and to which rows."""
        model, data = self.model, self.data
        exposure = f" per {model.exposure}" if model.exposure else ""
        weight = f", weighted by {data.weight_column}" if data.weight_column else ""
        offset = f", with the offset {model.offset}" if model.offset else ""
        penalty = f" and alpha {model.alpha:.3g}" if model.alpha else ""
        weight += ", with class weights" if data.options.class_weight else ""
        tested = f"; tested on {data.test.rows:,}" if data.test else ""
        if folds := self.evaluation.folds:
            tested += f"; cross-validated over {len(folds)} folds"
        streamed = "; streamed, not held in memory" if data.blocks.costly else ""
        return (
            f"Fitted {model.target}{exposure} with the {model.loss} loss{penalty}, "
            f"on {data.blocks.rows:,} rows{weight}{offset}{tested}{streamed}"
        )

    def _say_columns(self) -> None:
        """The columns by kind, each with its details; then advice, with the columns that it is for."""
        kinds: dict[str, list[str]] = {kind: [] for kind in KINDS}
        advised: dict[str, list[str]] = {}
        for name, note in self.data.encoder.notes.items():
            details = note.details()
            kinds[note.kind].append(f"{shortened(name)} ({details})" if details else shortened(name))
            if note.advice is not None:
                advised.setdefault(str(note.advice), []).append(name)
        say("\nColumns" + ("" if self.model.reading["header"] else " (by position: the file has no header)"))
        lines = {KINDS[kind]: _wrapped(names) for kind, names in kinds.items()}
        say_table([["" if at else kind, line] for kind in lines for at, line in enumerate(lines[kind])])
        if self._has_gaps():
            say(f"  {GAP_REMARK}")
        for text, names in list(advised.items())[:MOST_ADVICE]:
            say(printable(f"  in {listed(names, ADVISED_NAMED)}: {text}"))


def _wrapped(items: list[str]) -> list[str]:
    """Lines of a list, of which no item is broken."""
    if len(items) > MOST_NAMED:
        items = [*items[:FIRST_NAMED], f"and {len(items) - FIRST_NAMED:,} more, which --json lists"]
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 < WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return [line + "," for line in lines[:-1]] + lines[-1:]
