"""All that users can import, or get back, explains itself and its parameters in `help()`."""

import ast
import inspect
import re
import textwrap
import typing

import pytest

import thalweg as tw
from thalweg.core.history import History, TracedHistory
from thalweg.core.run import Progress
from thalweg.nonlinear.least_squares.curve_fits import CurveFits
from thalweg.nonlinear.likelihood import LikelihoodRun
from thalweg.nonlinear.results import CurveRun, FunctionRun, Minimum
from thalweg.training.results import LearningCurve, TrainingRun
from thalweg.views.comparison import Comparison

EXPORTED = [getattr(module, name) for module in (tw, tw.plot) for name in module.__all__ if name != "plot"]
RUNS = [FunctionRun, CurveRun, LikelihoodRun, TrainingRun, CurveFits, Comparison]
PUBLIC = [*EXPORTED, *RUNS, History, TracedHistory, LearningCurve, Minimum, Progress]
CLASSES = [each for each in PUBLIC if inspect.isclass(each)]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("thalweg")


def undescribed(names, doc):
    """A name is described if it stands in backticks, or heads an entry such as `x, y: ...`."""
    entries = re.findall(r"^ +(\w+(?:, \w+)*): ", doc, re.MULTILINE)
    described = {*re.findall(r"`(\w+)`", doc), *", ".join(entries).split(", ")}
    return [name for name in names if name not in described and name != "self" and name[0] != "_"]


def members(cls):
    """Our own public methods and properties, each with the function behind it."""
    for name, member in inspect.getmembers_static(cls):
        wrapped = [getattr(member, key, None) for key in ("fget", "func", "__wrapped__")]
        function = next(filter(None, wrapped), member)
        if name[0] != "_" and inspect.isfunction(function) and is_ours(function):
            yield name, function


@pytest.mark.parametrize(
    "function", [each for each in PUBLIC if each not in CLASSES], ids=lambda each: each.__name__
)
def test_a_function_describes_its_parameters(function):
    assert undescribed(inspect.signature(function).parameters, function.__doc__) == []


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_class_describes_its_fields(cls):
    # A dataclass or a named tuple makes up a docstring where its source has none.
    assert ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0])
    if hasattr(cls, "get_params"):
        assert undescribed(inspect.signature(cls).parameters, cls.__doc__) == []
    else:
        family = "\n".join(base.__doc__ for base in cls.__mro__ if is_ours(base))
        names = [*inspect.get_annotations(cls)]
        assert [name for name in undescribed(names, family) if not is_class_variable(cls, name)] == []


def is_class_variable(cls, name):
    return "ClassVar" in str(inspect.get_annotations(cls)[name])


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_each_method_and_property_describes_its_parameters(cls):
    for name, function in members(cls):
        doc = inspect.getdoc(function)
        assert doc, name
        assert undescribed(inspect.signature(function).parameters, doc) == [], name


def test_methods_behind_a_decorator_are_checked_too():
    assert {"predict_proba", "coef_", "notes_", "fit"} <= dict(members(tw.Classifier)).keys()


def test_editors_are_offered_the_parameters_that_a_curve_fit_has():
    single_fit = inspect.signature(typing.get_overloads(tw.curve_fit)[0]).parameters
    for_groups = {"shared", "n_jobs", "progress"}
    assert list(single_fit) == [
        name for name in inspect.signature(tw.curve_fit).parameters if name not in for_groups
    ]
