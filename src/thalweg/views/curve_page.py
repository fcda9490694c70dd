"""The sections of a page on a fitted curve."""

from collections.abc import Mapping
from functools import partial

from thalweg.nonlinear.least_squares.statistics import CurveStatistics
from thalweg.views.curve_plot import LEVEL, with_residuals
from thalweg.views.sections import Picture, Section, Table

FIT_SIZE = (4.4, 4.3)  # inches: as wide as other pictures, with room for the residuals


def curve_section(run: CurveStatistics, tables: Mapping[str, Table], level: float = LEVEL) -> Section:
    """The data and the fit, with the summary's `tables` beside them."""
    picture = Picture("The data and the fit", partial(with_residuals, run, level=level), size=FIT_SIZE)
    return Section(pictures=[picture], beside=tables)


def curve_sections(run: CurveStatistics, tables: Mapping[str, Table], level: float) -> list[Section]:
    """A whole page without the descent. A bad verdict comes before the fit, and a good one after it."""
    fit, verdict = curve_section(run, tables, level), Section(verdicts={"fit": run})
    return [fit, verdict] if run.success else [verdict, fit]
