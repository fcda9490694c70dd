"""A picture of each term's effect, with its interval where the model has errors."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from thalweg.core.text import numeral
from thalweg.model.advice import by_strength
from thalweg.model.inference.contrasts import Contrasts
from thalweg.model.inference.summary import RATIOS
from thalweg.model.inference.table import Effect, term_effect
from thalweg.model.model import Model
from thalweg.tables.encode.outcome import spelled_classes
from thalweg.tables.terms.description import Grid, TermDescription
from thalweg.views.canvas import GREY, colour, finish
from thalweg.views.lettering import name_ticks
from thalweg.views.sections import Picture

MOST_TERMS = 24  # each takes a sixth of a second to draw
CURVE_POINTS = 200  # of a term of one column, whose knots may crowd at one end
MOST_LEVELS, MOST_LINES = 20, 6  # that one picture can hold
WIDEST_LINEAR = np.log(8)  # ratios that span more go on a log axis
LARGEST_EXPONENT = 30  # beyond it, a ratio only says that the level is separated
WIDTH, HEIGHT, MARGINS, ROW_HEIGHT = 4.4, 2.9, 1.0, 0.2  # inches


def effect_pictures(model: Model) -> tuple[list[Picture], int]:
    """Pictures of the strongest terms, in the model's order, and how many terms have none."""
    contrasts = Contrasts(model)
    terms = [term for term in contrasts.shown if term.kind != "gap"]  # the table says as much of those
    strongest = {id(term) for term in by_strength(model, terms)[:MOST_TERMS]}
    pictures = [_picture(model, contrasts, term) for term in terms if id(term) in strongest]
    return pictures, len(terms) - len(pictures)


def _picture(model: Model, contrasts: Contrasts, term: TermDescription) -> Picture:
    outputs = contrasts.outputs[:MOST_LINES].tolist()
    numeric = term.term is not None and term.term.numerics and term.kind != "boolean"
    grid = (term.grid(CURVE_POINTS) if len(term.columns) == 1 else term.grid()) if numeric else None
    if grid is not None and grid.values.height > 1 and _along(grid) is not None:
        return Picture(
            term.name,
            partial(_curves, model, term, grid, outputs),
            size=None if model.outputs > 1 or grid.values.width > 1 else (WIDTH, HEIGHT),
        )
    height = MARGINS + ROW_HEIGHT * max(min(len(term.positions) + 1, MOST_LEVELS), 4)
    size = None if len(outputs) > 1 else (WIDTH, height)
    return Picture(term.name, partial(_levels, model, term, contrasts.base_of(term), outputs), size=size)


def _along(grid: Grid) -> str | None:
    """The grid's column of numbers or dates, if it has just one."""
    names = [name for name, dtype in grid.values.schema.items() if dtype.is_numeric() or dtype.is_temporal()]
    return names[0] if len(names) == 1 else None


def _curves(model: Model, term: TermDescription, grid: Grid, outputs: list[int], ax: Axes) -> Axes:
    """A line for each class and each level that the term has, against the column's mean."""
    name = _along(grid) or ""
    x, others = grid.values[name].to_numpy(), grid.values.drop(name)
    levels = np.array([", ".join(map(str, row)) for row in others.rows()] if others.width else [""] * len(x))
    mean = getattr(term.features[name], "fill", 0.0)
    days = x.astype("datetime64[s]").astype(float) / 86_400 if x.dtype.kind == "M" else x
    lines = [(output, level) for level in dict.fromkeys(levels.tolist()) for output in outputs]
    effects, places = [], []
    for output, level in lines[:MOST_LINES]:
        own = np.flatnonzero(levels == level)
        # Every basis function of the term, at the mean, by interpolation between the grid's points.
        centre = [np.interp(mean, days[own], column) for column in grid.rows[own].T]
        effects.append(term_effect(model, term, grid.rows[own] - centre, output))
        places.append(x[own])
    shown, label = _on_scale(model, effects, ax.yaxis)
    for at, ((output, level), along, effect) in enumerate(zip(lines, places, shown, strict=False)):
        legend = ", ".join(filter(None, [_class_name(model, output), level])) or None
        ax.plot(along, effect.estimate, color=colour(at + 1), label=legend)
        if effect.lower is not None and effect.upper is not None:
            ax.fill_between(along, effect.lower, effect.upper, color=colour(at + 1), alpha=0.18, linewidth=0)
    ax.axhline(float(model.link in RATIOS), color=GREY, linewidth=0.8)
    if x.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", nbins=5)
    return finish(ax, name, label, [f"{MOST_LINES} of {len(lines):,} lines"] * (len(lines) > MOST_LINES))


def _levels(model: Model, term: TermDescription, base: str | None, outputs: list[int], ax: Axes) -> Axes:
    """A dot for each coefficient; of many, for those that move the predictions most."""
    own = slice(term.positions.start, term.positions.stop)
    moves = np.abs(model.coef[:, own] * (1 if model.spread is None else model.spread[own])).max(axis=0)
    candidates = [at for at in np.argsort(-moves, kind="stable")[: MOST_LEVELS + 1] if term.names[at] != base]
    kept = sorted(candidates[: MOST_LEVELS - (base is not None)])
    count = len(term.positions) + (term.base is not None)
    if term.kind == "text" or count > MOST_LEVELS:
        kept.sort(key=lambda at: -model.coef[outputs[0], own][at])
    names = [*[base] * (base is not None), *(term.names[at] for at in kept)]
    rows = np.zeros((len(names), len(term.positions)))
    rows[np.arange(len(kept)) + (base is not None), kept] = 1
    effects, label = _on_scale(model, [term_effect(model, term, rows, each) for each in outputs], ax.xaxis)
    for at, (output, effect) in enumerate(zip(outputs, effects, strict=True)):
        y = np.arange(len(names)) + 0.7 * ((at + 0.5) / len(outputs) - 0.5)
        ax.plot(effect.estimate, y, "o", color=colour(at + 1), markersize=4, label=_class_name(model, output))
        if effect.lower is not None and effect.upper is not None:
            ax.hlines(y, effect.lower, effect.upper, color=colour(at + 1), linewidth=1.2)
    ax.axvline(float(model.link in RATIOS), color=GREY, linewidth=0.8)
    name_ticks(
        ax.yaxis, [str(name).removeprefix(f"{term.name}=") + " (base)" * (name == base) for name in names]
    )
    ax.set_ylim(len(names) - 0.4, -0.6)
    return finish(ax, label, "", [f"the strongest {len(names)} of {count:,}"] * (count > len(names)))


def _class_name(model: Model, output: int) -> str | None:
    return spelled_classes(model.classes)[output] if model.classes is not None and model.outputs > 1 else None


def _on_scale(model: Model, effects: Sequence[Effect], axis: Any) -> tuple[list[Effect], str]:
    """The effects as they are shown, which under a log or logit link is as ratios; and the axis's label."""
    axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    if model.link not in RATIOS:
        return list(effects), "effect"
    clipped = [
        [np.clip(each, -LARGEST_EXPONENT, LARGEST_EXPONENT) for each in effect if each is not None]
        for effect in effects
    ]
    span = np.ptp(np.nan_to_num(np.concatenate([[0.0], *(each for effect in clipped for each in effect)])))
    if span > WIDEST_LINEAR:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        decades = span / np.log(10)
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2 else (1,), numticks=5))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(lambda value, _: numeral(value, 3))
    return [Effect(*map(np.exp, effect)) for effect in clipped], RATIOS[model.link]
