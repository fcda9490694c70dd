"""What `thalweg fit` says about a fit: for a person, as JSON, and as a table of coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from thalweg.cli.output import say, say_table
from thalweg.descent.run import Run
from thalweg.model.dataset import Dataset
from thalweg.model.model import Model
from thalweg.tables.chunk import listed
from thalweg.tables.outcome import spelled_classes
from thalweg.views.text import printable

MOST_LINES = 30
MOST_CLASSES = 6
WIDEST_NAME = 44


@dataclass
class Summary:
    data: Dataset
    model: Model
    run: Run
    metrics: dict[str, dict[str, float | None]]

    @property
    def labels(self) -> list[str]:
        return [] if self.model.classes is None else spelled_classes(self.model.classes)

    def as_json(self) -> dict[str, Any]:
        model, test = self.model, self.data.test

        def by_class(values: list[float]) -> Any:
            return values[0] if len(values) == 1 else dict(zip(self.labels, values, strict=True))

        return {
            "verdict": model.verdict,
            "message": model.message,
            "method": self.run.method,
            "iterations": self.run.nit,
            "objective": self.run.fun,
            "loss": model.loss,
            "alpha": model.alpha,
            "target": model.target,
            "classes": model.classes,
            "rows": self.data.blocks.rows,
            "test_rows": test.rows if test else 0,
            "columns": self.data.encoder.notes,
            "notes": self.data.notes,
            "intercept": by_class(model.intercept.tolist()),
            "coefficients": dict(zip(self.data.names, map(by_class, model.coef.T.tolist()), strict=True)),
            "metrics": self.metrics,
        }

    def coefficients(self) -> pl.DataFrame:
        values = np.column_stack([self.model.intercept, self.model.coef])
        heads = ["coefficient"] if len(values) == 1 else [f"coefficient_{label}" for label in self.labels]
        return pl.DataFrame(
            {"name": ["(intercept)", *self.data.names], **dict(zip(heads, values, strict=True))}
        )

    def scores(self) -> list[list[str]]:
        rows = [["", *self.metrics]]
        for name in self.metrics.get("train", ()):
            values = [scores[name] for scores in self.metrics.values()]
            rows.append([name, *("-" if value is None else f"{value:.6g}" for value in values)])
        return rows

    def say(self) -> None:
        say(f"{self.model.message}\n\n{printable(self._headline())}")
        for note in self.data.notes:
            say(f"  {printable(note)}")
        say("\nColumns")
        say_table(self._columns())
        self._say_coefficients()
        if self.metrics:
            say("\nScores")
            say_table(self.scores(), "<>>")

    def _headline(self) -> str:
        model, data = self.model, self.data
        classes = f" (classes {listed(self.labels, 8)})" if self.labels else ""
        exposure = f" per {model.exposure}" if model.exposure else ""
        weight = f", weighted by {data.outcome.weight}" if data.outcome.weight else ""
        penalty = f" and alpha {model.alpha:.3g}" if model.alpha else ""
        tested = f"; tested on {data.test.rows:,}" if data.test else ""
        streamed = "; streamed, not held in memory" if data.blocks.costly else ""
        return (
            f"Fitted {model.target}{exposure}{classes} with the {model.loss} loss{penalty}, "
            f"on {data.blocks.rows:,} rows{weight}{tested}{streamed}"
        )

    def _columns(self) -> list[list[str]]:
        """One line for each thing that was done, with the columns that it was done to."""
        groups: dict[str, list[str]] = {}
        for name, note in self.data.encoder.notes.items():
            groups.setdefault(note, []).append(name)
        rows = []
        for note, names in groups.items():
            lines = [_short(names[0])]
            for position, name in enumerate(names[1:], 1):
                if len(lines[-1]) + len(name) < WIDEST_NAME:
                    lines[-1] += f", {name}"
                elif len(lines) < 10:
                    lines[-1:] = [lines[-1] + ",", _short(name)]
                else:
                    lines.append(f"and {len(names) - position:,} more")
                    break
            rows += [[line, note if line is lines[0] else ""] for line in lines]
        return rows[: 4 * MOST_LINES] + [["...", "--json lists every column"]] * (len(rows) > 4 * MOST_LINES)

    def _shown(self) -> list[int]:
        """The coefficients that fit on the screen: the numbers first, then the largest of the levels."""
        numbers = sum(len(feature.numbers()) for feature in self.data.encoder.features)
        size = np.abs(self.model.coef).max(axis=0)
        if numbers <= MOST_LINES:  # their sizes depend on their units, and mean nothing
            size[:numbers] = np.inf
        return sorted(np.argsort(-size, kind="stable")[:MOST_LINES].tolist())

    def _say_coefficients(self) -> None:
        model, names, labels = self.model, self.data.names, self.labels
        coef, intercept = model.coef[:MOST_CLASSES], model.intercept[:MOST_CLASSES]
        shown = self._shown()
        rows = [["", *map(_short, labels[:MOST_CLASSES])]] if len(model.coef) > 1 else []
        for name, values in [("(intercept)", intercept), *((names[at], coef[:, at]) for at in shown)]:
            rows.append([_short(name), *(f"{value + 0.0:.6g}" for value in values)])
        scale = {"log": " (on the log scale)"}.get(
            model.link, f" (towards {labels[1]!r})" if len(labels) == 2 else ""
        )
        say(f"\nCoefficients{scale}")
        say_table(rows, "<" + ">" * MOST_CLASSES)
        if hidden := model.coef.size - len(shown) * len(coef):
            say(f"  ... and {hidden:,} more; --coefficients FILE.csv writes them all")


def _short(name: str) -> str:
    return name if len(name) <= 60 else name[:57] + "..."
