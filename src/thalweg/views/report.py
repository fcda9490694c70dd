"""One self-contained page on a descent: the verdict, the pictures, the numbers and the command."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from thalweg.core.checks import is_instance
from thalweg.core.run import Run
from thalweg.core.wording import Spelling, as_keyword, spell_all
from thalweg.core.writing import atomic_write
from thalweg.errors import InputError
from thalweg.nonlinear.estimates import Estimates
from thalweg.views import bars, contours, curves, fits, surfaces
from thalweg.views.animation import stops
from thalweg.views.canvas import colour
from thalweg.views.curve_page import curve_section
from thalweg.views.curve_plot import is_curve
from thalweg.views.grid import MapOptions, checked_options, measure_grid
from thalweg.views.lettering import FONT_NOTE, lacks_font
from thalweg.views.outcomes import STEPS_NOTE, outcome_table, ran_as_asked, status, steps_needed, winner_text
from thalweg.views.page import rasterise, render
from thalweg.views.runs import (
    Picture,
    Runs,
    Section,
    Table,
    are_groups,
    best,
    by_effect,
    labelled,
    names_of,
    thinned,
)

if TYPE_CHECKING:
    from thalweg.views.model_page import Account

MOST_PARAMETERS = 200
MOST_STOPS = 500


def report(
    runs: Runs,
    path: str | PathLike[str],
    *,
    title: str = "",
    command: str = "",
    code: str = "",
    tables: Mapping[str, Table] | None = None,
    paragraphs: Sequence[str] = (),
    pictures: Sequence[Picture] | None = None,
    sections: Sequence[Section] | None = None,
    account: "Account | None" = None,
    spell: Spelling = as_keyword,
    **options: Unpack[MapOptions],
) -> None:
    """Write a page that needs no network, in which a reader can drag through the steps.

    The page of a fitted estimator opens with the model.

    Args:
        runs: A run, a fitted estimator, a list of them, a comparison, or a dictionary from labels to runs.
        path: The HTML file to write.
        title: The page's heading.
        command, code: The command line and the Python that repeat the run.
        tables: Tables to follow the pictures, by title. Each is a list of rows under a header.
        paragraphs: Text that introduces the pictures.
        pictures: Pictures in place of the usual ones.
        sections: The page's whole body, in place of the usual one.
        account: The model that a run fitted, with its scores, for the page to open with.
        spell: Is called as `spell(name, value)` to write a setting that a verdict proposes.
        options: `pair`, `xlim`, `ylim`, `levels`, `marks` and `resolution`, as in `plot.contour`.
    """
    checked_options(options)
    if are_groups(runs):
        from thalweg.views.curve_groups import groups_sections

        sections = sections or groups_sections(runs)
    shown = {} if are_groups(runs) else labelled(runs)  # groups may be thousands, and have no steps to show
    usual, lead = sections is None, list[Section]()
    if usual and is_instance(runs, "thalweg.estimators", "_Linear"):
        from thalweg.views.model_page import account_of

        account = account_of(runs)
    if sections is None:
        notes: list[str] = []
        pictures = pictures or usual_pictures(shown, notes, **options)
        if lacks_font(_words(shown)):
            notes.append(FONT_NOTE)
        if len(shown) == 1 and not tables and isinstance(estimated := best(shown), Estimates):
            tables = estimated.summary_tables()
        sections = [Section("", paragraphs, pictures, notes=notes), *usual_numbers(shown, tables or {})]
        if account is not None:
            from thalweg.views.model_page import model_sections

            title = title or f"Fit of {account.model.target or 'y'}"
            lead = model_sections(account, best(shown)) + [
                Section(name, table=rows) for name, rows in (tables or {}).items()
            ]
            moving = [each for each in pictures if each.title not in _said_by_the_model(best(shown))]
            sections = [
                *lead,
                Section("The descent", paragraphs, moving, notes=notes, thirds=True),
                outcome_section(shown, timed=False),
            ]
        elif len(shown) == 1 and is_curve(run := best(shown)):
            lead = [curve_section(run, tables if tables and "Parameters" in tables else run.summary_tables())]
            later = (part for part in sections[1:] if part.title not in lead[0].beside)
            sections = [*lead, sections[0]._replace(title="The descent"), *later]
    if repeat := [text for text in (command, code) if text]:
        sections = [*sections, Section("To repeat it", code=repeat)]
    steps = stops((thinned(run.history).step for run in shown.values()), MOST_STOPS) if shown else np.zeros(1)
    figures = [[rasterise(each, shown.values(), steps) for each in part.pictures] for part in sections]
    page = render(
        "report.html",
        title=title or ("A fitted curve" if lead else "A descent" if shown else "Fitted curves"),
        lead=winner_text(shown) if usual and len(shown) > 1 else "",
        opening_verdicts=shown if usual and len(shown) == 1 else None,
        sections=[(part, own, _drawn(shown, own)) for part, own in zip(sections, figures, strict=True)],
        control_before=len(lead) if any(each["trails"] or each["fits"] for each in chain(*figures)) else None,
        script_data={
            "trails": [each["trails"] for each in chain(*figures)],
            "fits": [[fit["shapes"] for fit in each["fits"]] for each in chain(*figures)],
            "stops": steps.tolist(),
            "readouts": [_readout(run, steps) for run in shown.values()],
        },
        spell=spell,
        spell_all=spell_all,
        status=status,
        ran_as_asked=ran_as_asked,
        steps_needed=steps_needed,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def outcome_section(runs: dict[str, Run], timed: bool = True) -> Section:
    """The table of how the runs ended."""
    notes = [STEPS_NOTE] if any(run.success for run in runs.values()) else []
    return Section("The run" + "s" * (len(runs) > 1), table=outcome_table(runs, timed), notes=notes)


def usual_numbers(runs: dict[str, Run], tables: Mapping[str, Table]) -> list[Section]:
    """What follows the pictures: the outcomes, the caller's `tables` and the parameters."""
    sections = [outcome_section(runs, timed=len(runs) > 1)]  # a lone run's time may include compiling
    if len(runs) > 1:
        sections.append(Section("How each run ended", verdicts=runs))
    parameters = {title: rows for title, rows in _parameters(runs).items() if title not in tables}
    return sections + [Section(title, table=rows) for title, rows in {**tables, **parameters}.items()]


def usual_pictures(runs: dict[str, Run], notes: list[str], **options: Unpack[MapOptions]) -> list[Picture]:
    """Every picture that suits these runs. `notes` gains the reason where the map can't be drawn."""
    pictures = [Picture("The loss", partial(curves.loss, runs))]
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
        return pictures
    fit = Picture("The fit", partial(fits.fit, runs))
    if len(runs) == 1 and fits.has_many_columns(seen):  # these say more than a projection does
        return [fit, Picture("The coefficients", partial(bars.coefficients, runs)), *pictures[:2]]
    return [*pictures, fit]


def notebook_card(runs: Runs) -> str:
    """How runs show in a notebook: their verdicts and their loss curve."""
    shown = labelled(runs)
    figure = rasterise(Picture("The loss", partial(curves.loss, shown)), shown.values())
    lead = winner_text(shown) if len(shown) > 1 else best(shown).message
    return render(
        "card.html", lead=lead, runs=shown, rows=outcome_table(shown, timed=len(shown) > 1), figure=figure
    )


def _said_by_the_model(run: Run) -> tuple[str, ...]:
    """The titles of the usual pictures that a model's own sections replace."""
    seen = fits.observed(run) if run.landscape else None
    return ("The fit", "The coefficients") if seen is not None and fits.has_many_columns(seen) else ()


def _drawn(runs: dict[str, Run], figures: list[dict[str, Any]]) -> list[tuple[int, str, str]]:
    """The position, label and colour of each run that moves in one of `figures`."""
    return [
        (index, label, colour(index))
        for index, (label, run) in enumerate(runs.items())
        if any(run in figure["runs"] for figure in figures)
    ]


def _words(runs: dict[str, Run]) -> str:
    """The names that a plot may have had to show."""
    run = best(runs)
    seen = fits.observed(run) if run.landscape else None
    about_data = [seen.target_name, *seen.input_names, *(seen.classes or ())] if seen else []
    return "".join(map(str, [*runs, *names_of(run, by_effect(run)[:MOST_PARAMETERS]), *about_data]))


def _readout(run: Run, steps: np.ndarray) -> list[list[str]]:
    """What the step control says of a run at each of its stops."""
    history = thinned(run.history)
    records = np.searchsorted(history.step, steps, side="right") - 1
    shown = range(len(run.x) if len(run.x) <= 3 else 0)
    names = ["loss", *names_of(run, shown)]
    rows = np.column_stack([history.loss, history.x[:, shown]])[records]
    return [[f"{name} {value:.5g}" for name, value in zip(names, row, strict=True)] for row in rows]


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
