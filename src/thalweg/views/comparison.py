"""Several rules or learning rates on one problem."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import thalweg
from thalweg.core.run import Run
from thalweg.core.text import printable
from thalweg.core.wording.driver import Interrupted
from thalweg.errors import InputError, is_count, require, unknown
from thalweg.firstorder.rules import RULES, Rule
from thalweg.firstorder.settings import Settings
from thalweg.training.structure import is_module
from thalweg.views.outcomes import outcome_text, winner_text, winners
from thalweg.views.rates import four_rates, four_rates_on_batches

Descend = Callable[..., Run]
Methods = str | Rule | Iterable[str | Rule] | None
Rates = float | str | Iterable[float | str] | None
# By method, the settings that it refuses.
CONTRADICTIONS = {"auto": ("learning_rate", "schedule", "batch_size"), "gd": ("batch_size",)}


class Comparison(list[Run]):
    """The runs in order. It can be indexed by label too, prints as a table, and goes to any plot."""

    def __init__(self, runs: Mapping[str, Run]) -> None:
        super().__init__(runs.values())
        self._labels = list(runs)

    def keys(self) -> list[str]:
        """The runs' labels, in order."""
        return list(self._labels)

    def items(self) -> Iterator[tuple[str, Run]]:
        """Each label with its run."""
        return zip(self._labels, self, strict=True)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._labels:
            raise unknown("run", key, self._labels)
        return super().__getitem__(self._labels.index(key) if isinstance(key, str) else key)

    @property
    def winner(self) -> str:
        """The label of the run that reached the lowest minimum soonest, or else of the lowest run."""
        return winners(dict(self))[0]

    def __repr__(self) -> str:
        return f"{outcome_text(dict(self))}\n\n{printable(winner_text(dict(self)))}"

    def _repr_html_(self) -> str:
        from thalweg.views.report import notebook_card

        return notebook_card(self)


def compare(
    problem: Any, *given: Any, methods: Methods = None, learning_rates: Rates = None, **settings: Any
) -> Comparison:
    """Run several methods or learning rates on one problem, and return the runs as a `Comparison`.

    Args:
        problem: A function or a formula, as for `minimize`, or an estimator.
        given: What follows it: the start of a function or a formula, or an estimator's X and y.
        methods: A method's name or a `Rule`, or a list of them. The default is every method.
        learning_rates: The rates at which each rule runs. The default is its automatic rate. But a single
            rule then runs at four: too small, right, bouncing across the valley, and diverging.
        settings: Other arguments of `minimize` or of the estimator, which apply to every run.
    """
    if not hasattr(problem, "get_params"):
        descend, has_rows = partial(_minimize_a_copy, problem, *given), settings.get("data") is not None
        return race(descend, methods, learning_rates, settings, has_rows, is_python=callable(problem))
    ours = isinstance(problem, thalweg.Regressor | thalweg.Classifier)
    require(ours, "the estimator", "a thalweg Regressor or Classifier", type(problem).__name__)
    inherited = ["schedule", "batch_size", "max_iter", "tol"]
    if methods is None:
        inherited.append("method")
    if learning_rates is None:
        inherited.append("learning_rate")
    own = {name: value for name in inherited if (value := getattr(problem, name)) not in ("auto", None)}
    return race(partial(_fit, problem, given), methods, learning_rates, own | settings, rows=True)


def _minimize_a_copy(f: Any, *given: Any, **settings: Any) -> Run:
    """A module is trained in place, so each run gets its own copy, and the user's stays as it is."""
    if given and is_module(given[0]):
        given = deepcopy(given[0]), *given[1:]
    return thalweg.minimize(f, *given, **settings)


def _fit(estimator: Any, data: tuple[Any, ...], **settings: Any) -> Run:
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    own = {"learning_rate": "auto", "schedule": "auto", "batch_size": "auto"}
    own |= {name: settings.pop(name) for name in estimator.get_params() if name in settings}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the table has the verdicts
        return clone(estimator).set_params(**own).fit(*data, **settings).run_


def race(
    descend: Descend,
    methods: Methods,
    rates: Rates,
    given: dict[str, Any],
    rows: bool,
    is_python: bool = False,
) -> Comparison:
    """Compare through `descend(**settings)`. `rows` says whether the problem has data to take batches of.

    `is_python` says that it is a Python function, whose `auto` takes batches too.
    """
    settings = dict(given)
    listed_rates = _listed("learning_rate", rates, settings)
    on_batches = is_python and rows and is_count(settings.get("batch_size"))
    unsuited = "gd" if on_batches else None if rows else "sgd"
    everything = ["auto", *(name for name in RULES if name != unsuited)]
    plain = "sgd" if on_batches else "gd"
    listed = _listed("method", methods, settings) or ([plain] if listed_rates else everything)
    rules = [None if method == "newton" else Settings(method=method).rule for method in listed]
    for rate in listed_rates:  # a mistake shouldn't wait for the runs before it
        Settings(method="gd", learning_rate=rate)
    descend = partial(_with_kernels_loaded, descend, set() if rows and not is_python else None)
    compares_rates = len(listed) == 1 and rules[0] is not None and not listed_rates
    if compares_rates and on_batches:
        entries = four_rates_on_batches(partial(descend, method=listed[0], **settings))
    elif compares_rates:
        entries = four_rates(partial(descend, method=listed[0], **settings), settings.get("max_iter"))
    else:
        entries = _each(descend, listed, listed_rates, settings, on_batches)
    runs = {}
    for label, run in entries:
        runs[label] = run
        if _interrupted(run):
            break
    return Comparison(runs)


def _with_kernels_loaded(descend: Descend, warm: set[str] | None, **settings: Any) -> Run:
    """Keep the loading of kernels out of a run's time. `warm` holds the methods that have had a pass."""
    if warm is not None and (method := repr(settings["method"])) not in warm:
        warm.add(method)
        if _interrupted(first := descend(**settings | {"max_iter": 1, "callback": None})):
            return first
    with _kernel_loads() as loads:  # some kernels are loaded only once a run proves long
        run = descend(**settings)
    if loads and not settings.get("callback") and not _interrupted(run):
        return descend(**settings)
    return run


@contextmanager
def _kernel_loads() -> Iterator[list[object]]:
    """Gives a list that is not empty afterwards if Numba was imported, or compiled or loaded a kernel."""
    loads: list[object] = []
    if "numba" in sys.modules:
        from numba.core.event import install_timer

        with install_timer("numba:compiler_lock", loads.append):  # held to compile and to read the cache
            yield loads
    else:
        yield loads
        if "numba" in sys.modules:
            loads.append("numba")


def _interrupted(run: Run) -> bool:
    return isinstance(run.ending.original, Interrupted)


def _each(
    descend: Descend, methods: list[Any], rates: list[Any], settings: dict[str, Any], on_batches: bool
) -> Iterator[tuple[str, Run]]:
    for method in methods:
        name = method if isinstance(method, str) else repr(method).removesuffix("()")
        # What would contradict one method of several is meant for the others.
        spared = CONTRADICTIONS.get(name, ()) if len(methods) > 1 else ()
        own = {key: value for key, value in settings.items() if key not in spared}
        if on_batches and name == "auto":
            own["batch_size"] = settings["batch_size"]
        for rate in rates if rates and "learning_rate" not in spared else ["auto"]:
            label = f"{name}, rate {rate}" if len(rates) > 1 and name != "auto" else name
            yield label, descend(method=method, learning_rate=rate, **own)


def _listed(setting: str, several: Any, settings: dict[str, Any]) -> list[Any]:
    """The values to compare, from either the plural argument or the single setting."""
    if setting in settings and several is not None:
        raise InputError(f"give {setting} or {setting}s, not both")
    values = settings.pop(setting, several)
    if values is None:
        return []
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    require(bool(listed), f"{setting}s", "one or more", values)
    return listed
