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
from thalweg.views import curves
from thalweg.views.animation import stops
from thalweg.views.canvas import colour
from thalweg.views.grid import MapOptions, checked_options
from thalweg.views.outcomes import outcome_table, ran_as_asked, status, steps_needed, winner_text
from thalweg.views.page import rasterise, render
from thalweg.views.run_page import usual_sections
from thalweg.views.runs import Runs, are_groups, best, labelled, names_of, thinned
from thalweg.views.sections import Picture, Section, Table

if TYPE_CHECKING:
    from thalweg.views.model_page import Account

MOST_STOPS = 500  # of the slider: about one for each of its pixels
MOST_READ_OUT = 3  # parameters that fit beside the slider


def report(
    runs: Runs,
    path: str | PathLike[str],
    *,
    title: str = "",
    command: str = "",
    code: str = "",
    tables: Mapping[str, Table] | None = None,
    paragraphs: Sequence[str] = (),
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
    if sections is None:
        if is_instance(runs, "thalweg.estimators", "_Linear"):
            from thalweg.views.model_page import account_of

            account = account_of(runs)
        if account is not None:
            title = title or f"Fit of {account.model.target or 'y'}"
        lead, descent = usual_sections(shown, account, tables or {}, paragraphs, options)
        sections = [*lead, *descent]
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


def notebook_card(runs: Runs) -> str:
    """How runs show in a notebook: their verdicts and their loss curve."""
    shown = labelled(runs)
    figure = rasterise(Picture("The loss", partial(curves.loss, shown)), shown.values())
    lead = winner_text(shown) if len(shown) > 1 else best(shown).message
    return render(
        "card.html", lead=lead, runs=shown, rows=outcome_table(shown, timed=len(shown) > 1), figure=figure
    )


def _drawn(runs: dict[str, Run], figures: list[dict[str, Any]]) -> list[tuple[int, str, str]]:
    """The position, label and colour of each run that moves in one of `figures`."""
    return [
        (index, label, colour(index))
        for index, (label, run) in enumerate(runs.items())
        if any(run in figure["runs"] for figure in figures)
    ]


def _readout(run: Run, steps: np.ndarray) -> list[list[str]]:
    """What the step control says of a run at each of its stops."""
    history = thinned(run.history)
    records = np.searchsorted(history.step, steps, side="right") - 1
    shown = range(len(run.x) if len(run.x) <= MOST_READ_OUT else 0)
    names = ["loss", *names_of(run, shown)]
    rows = np.column_stack([history.loss, history.x[:, shown]])[records]
    return [[f"{name} {value:.5g}" for name, value in zip(names, row, strict=True)] for row in rows]
