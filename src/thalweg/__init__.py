"""Gradient descent that needs no tuning, runs at memory speed, and tells you what happened."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from thalweg.core import forks as _forks  # noqa: F401  (it must see a fork that comes before any fit)

if TYPE_CHECKING:
    from thalweg import plot as plot
    from thalweg.core.run import Run as Run
    from thalweg.core.run import Verdict as Verdict
    from thalweg.curves import curve_fit as curve_fit
    from thalweg.errors import DataWarning as DataWarning
    from thalweg.errors import InputError as InputError
    from thalweg.estimators import Classifier as Classifier
    from thalweg.estimators import Regressor as Regressor
    from thalweg.estimators import load as load
    from thalweg.firstorder.rules import AdaGrad as AdaGrad
    from thalweg.firstorder.rules import Adam as Adam
    from thalweg.firstorder.rules import Momentum as Momentum
    from thalweg.firstorder.rules import Nesterov as Nesterov
    from thalweg.firstorder.rules import Plain as Plain
    from thalweg.firstorder.rules import RMSProp as RMSProp
    from thalweg.firstorder.rules import Rule as Rule
    from thalweg.minimizer import minimize as minimize
    from thalweg.views.comparison import compare as compare
    from thalweg.views.report import report as report

__version__ = "0.2.0"

# Each name is imported on first use, so that a program pays only for the libraries that it needs.
_HOMES = {
    "AdaGrad": "firstorder.rules",
    "Adam": "firstorder.rules",
    "Classifier": "estimators",
    "DataWarning": "errors",
    "InputError": "errors",
    "Momentum": "firstorder.rules",
    "Nesterov": "firstorder.rules",
    "Plain": "firstorder.rules",
    "RMSProp": "firstorder.rules",
    "Regressor": "estimators",
    "Rule": "firstorder.rules",
    "Run": "core.run",
    "Verdict": "core.run",
    "compare": "views.comparison",
    "load": "estimators",
    "curve_fit": "curves",
    "minimize": "minimizer",
    "report": "views.report",
}
__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("thalweg.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'thalweg' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"thalweg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
