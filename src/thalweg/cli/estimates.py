"""What `minimize` and `curve` say of one run: its tables and its JSON, with the intervals asked for."""

import warnings
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from thalweg.cli.output import message_of, note
from thalweg.core.progress import Bar
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.nonlinear.results import FunctionRun, Table

MEASURES = [
    "standard_errors", "covariance", "correlation", "undetermined", "rss", "degrees_of_freedom",
    "reduced_chi_squared", "r_squared", "log_likelihood", "aic", "bic",
]  # fmt: skip


def declare_uncertainty(parser: ArgumentParser) -> None:
    """Declare the options that `Account` reads."""
    add = parser.add_argument
    add(
        "--derive",
        action="append",
        default=[],
        metavar="FORMULA",
        help="also show, say, 'log(2)/k' with its error",
    )
    add(
        "--level",
        type=_level,
        default=0.95,
        metavar="P",
        help="the confidence level of the intervals and the band (default: 0.95)",
    )
    add(
        "--profile", action="store_true", help="give profile-likelihood intervals, which needn't be symmetric"
    )


def _level(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
        raise ArgumentTypeError(f"it must be between 0 and 1, such as 0.95, but is {text!r}")
    return float(text)


class Account:
    """One run, for a person and as JSON. Profiles are costly, so they are found once, here."""

    def __init__(self, run: "FunctionRun", args: Namespace) -> None:
        from thalweg.nonlinear.estimates import Estimates

        self.run, self.level, self.derive = run, args.level, args.derive
        self.estimates = run if isinstance(run, Estimates) else None
        if self.estimates is None and (args.derive or args.profile):
            raise InputError("--derive and --profile need standard errors: fit a curve, or add --likelihood")
        self.profiles = self._profiles() if args.profile else None

    def _profiles(self) -> dict[str, tuple[float, float]]:
        assert self.estimates is not None
        profiles: dict[str, tuple[float, float]] = {}
        with Bar(unit="parameters") as bar, warnings.catch_warnings(record=True) as caught:
            for name in self.run.parameters:
                bar("profiling", len(profiles), len(profiles) / len(self.run.x))
                profiles[name] = self.estimates.profile(name, self.level)
        for warning in caught:
            note(str(warning.message))
        return profiles

    def tables(self) -> dict[str, "Table"]:
        if self.estimates is None:
            return self.run.tables()
        minima = {title: rows for title, rows in self.run.tables().items() if title == "Minima"}
        return self.estimates.summary_tables(self.level, self.derive, self.profiles) | minima

    def as_json(self) -> dict[str, Any]:
        run = self.run
        return {
            "verdict": run.verdict,
            "message": message_of(run),
            "remedy": run.remedy,
            "parameters": run.parameters,
            "active_bounds": run.active_bounds,
            "value": run.fun,
            "method": run.method,
            "iterations": run.nit,
            "evaluations": run.nfev,
            "minima": [
                {"parameters": dict(zip(run.parameters, x, strict=True)), "value": value, "starts": starts}
                for x, value, starts in run.minima
            ],
            **{name: getattr(run, name) for name in MEASURES if hasattr(run, name)},
            **self._intervals(),
        }

    def _intervals(self) -> dict[str, Any]:
        if self.estimates is None:
            return {}
        derived = zip(self.derive, map(self.estimates.derive, self.derive), strict=True)
        return {
            "level": self.level,
            "intervals": self.estimates.intervals(self.level),
            **({"profiles": self.profiles} if self.profiles else {}),
            "derived": {text: {"value": value, "standard_error": error} for text, (value, error) in derived},
        }
