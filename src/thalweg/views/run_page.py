"""The sections of a page on any descent: its pictures, its outcome and its parameters."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from thalweg.core.run import Run
from thalweg.errors import InputError
from thalweg.nonlinear.estimates import Estimates
from thalweg.views import bars, contours, curves, fits, surfaces
from thalweg.views.curve_page import curve_section
from thalweg.views.curve_plot import is_curve
from thalweg.views.grid import MapOptions, measure_grid
from thalweg.views.lettering import FONT_NOTE, lacks_font
from thalweg.views.outcomes import STEPS_NOTE, outcome_table
from thalweg.views.runs import best, by_effect, names_of
from thalweg.views.sections import Picture, Section, Table

if TYPE_CHECKING:
    from thalweg.views.model_page import Account

MOST_PARAMETERS = 200  # in a page's table: nobody reads more


def usual_sections(
    runs: dict[str, Run],
    account: "Account | None",
    tables: Mapping[str, Table],
    paragraphs: Sequence[str],
    options: MapOptions,
) -> tuple[list[Section], list[Section]]:
    """The sections on a fitted model or curve, if there is one, and those on the descent.

    The arguments are those of `report`.
    """
    run = best(runs)
    pictures, notes = _pictures(runs, options, follows_a_model=account is not None)
    if lacks_font(_words(runs)):
        notes.append(FONT_NOTE)
    if len(runs) == 1 and not tables and isinstance(run, Estimates):
        tables = run.summary_tables()
    descent = Section("The descent", paragraphs, pictures, notes=notes)
    if account is not None:
        from thalweg.views.model_page import model_sections

        lead = model_sections(account, run) + [Section(name, table=rows) for name, rows in tables.items()]
        return lead, [descent._replace(thirds=True), outcome_section(runs, timed=False)]
    if len(runs) == 1 and is_curve(run):
        fit = curve_section(run, tables if "Parameters" in tables else run.summary_tables())
        return [fit], [descent, *(part for part in _numbers(runs, tables) if part.title not in fit.beside)]
    return [], [descent._replace(title=""), *_numbers(runs, tables)]


def outcome_section(runs: dict[str, Run], timed: bool) -> Section:
    """The table of how the runs ended."""
    notes = [STEPS_NOTE] if any(run.success for run in runs.values()) else []
    return Section("The run" + "s" * (len(runs) > 1), table=outcome_table(runs, timed), notes=notes)


def _numbers(runs: dict[str, Run], tables: Mapping[str, Table]) -> list[Section]:
    """What follows the pictures: the outcomes, the caller's `tables` and the parameters."""
    sections = [outcome_section(runs, timed=len(runs) > 1)]  # a lone run's time may include compiling
    if len(runs) > 1:
        sections.append(Section("How each run ended", verdicts=runs))
    parameters = {title: rows for title, rows in _parameters(runs).items() if title not in tables}
    return sections + [Section(title, table=rows) for title, rows in {**tables, **parameters}.items()]


def _pictures(
    runs: dict[str, Run], options: MapOptions, follows_a_model: bool
) -> tuple[list[Picture], list[str]]:
    """Every picture that suits these runs, and a note if the map can't be drawn."""
    pictures, notes = [Picture("The loss", partial(curves.loss, runs))], []
    try:
        grid = measure_grid(runs, **options)
    except InputError as error:
        if options:
            raise
        notes.append(f"There is no map: {error}.")
    else:
        pictures.insert(0, Picture("The path" + "s" * (len(runs) > 1), partial(contours.draw_contour, grid)))
        if grid.losses.ndim == 2:
            pictures.append(Picture("The surface", partial(surfaces.draw_surface, grid), "3d"))
    alike = all(run.landscape and len(run.x) == len(best(runs).x) for run in runs.values())
    if not alike or (seen := fits.observed(best(runs))) is None:
        return pictures, notes
    fit = Picture("The fit", partial(fits.fit, runs))
    if len(runs) > 1 or not fits.has_many_columns(seen):
        return [*pictures, fit], notes
    # With many columns these say more than a surface does. A model's own sections already show them.
    first = [] if follows_a_model else [fit, Picture("The coefficients", partial(bars.coefficients, runs))]
    return [*first, *pictures[:2]], notes


def _words(runs: dict[str, Run]) -> str:
    """The names that a plot may have had to show."""
    run = best(runs)
    seen = fits.observed(run) if run.landscape else None
    about_data = [seen.target_name, *seen.input_names, *(seen.classes or ())] if seen else []
    return "".join(map(str, [*runs, *names_of(run, by_effect(run)[:MOST_PARAMETERS]), *about_data]))


def _parameters(runs: dict[str, Run]) -> dict[str, Table]:
    """The results side by side, where the runs have the same parameters."""
    run = best(runs)
    if len(run.x) > MOST_PARAMETERS and hasattr(run, "array_table"):  # one weight of a network says nothing
        return {"Parameters" if len(runs) == 1 else "The parameters of the lowest run": run.array_table()}
    kept = np.sort(by_effect(run)[:MOST_PARAMETERS])
    names = names_of(run, kept)
    if any(len(other.x) != len(run.x) or names_of(other, kept) != names for other in runs.values()):
        return {}
    rows = [
        [name, *(f"{other.x[at]:.7g}" for other in runs.values())]
        for name, at in zip(names, kept, strict=True)
    ]
    title = "Parameters" if len(kept) == len(run.x) else f"The top {len(kept)} of {len(run.x):,} parameters"
    return {title: [["name", *(runs if len(runs) > 1 else ["value"])], *rows]}
