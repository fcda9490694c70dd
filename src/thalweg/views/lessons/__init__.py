"""Short lessons. Each is a module with three functions:

`experiment()` makes the runs through the public interface, and its source is what the reader is shown;
`sections(runs)` says what they show, in their own numbers, beside the pictures that show it;
`scenes()` gives the same problems and settings as plain data, for the explorer.
"""

import inspect
import re
import textwrap
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from thalweg.core.run import Run
from thalweg.errors import unknown

Scenes = dict[str, dict[str, Any]]
"""By title: a `formula`, its `start` and any `data`, `xlim` and `ylim`, and the `runs`' settings by label."""

LESSONS = {
    "line": "AdaGrad fits a line to ten points",
    "step": "Why a step goes against the gradient",
    "learning-rate": "Too small, right, bouncing and diverging",
    "scaling": "Why columns are scaled",
    "sgd": "One row at a time, and what its noise is good for",
    "batch-size": "How many rows a step should read",
    "momentum": "Momentum and Nesterov in a ravine",
    "adagrad": "A rate for each parameter",
    "adam": "Adam: momentum, with a rate for each parameter",
    "traps": "A plateau, a saddle and a local minimum",
}


def lesson(name: str) -> ModuleType:
    if name not in LESSONS:
        raise unknown("lesson", name, LESSONS)
    return import_module(f"{__name__}.{name.replace('-', '_')}")


def prose(paragraph: str) -> str:
    """With true minus signs, and with spaces in formulas at which no line breaks."""
    return re.sub(r" ([=+−←]) ", "\xa0\\1\xa0", re.sub(r"(?<= )-(?=\d)", "−", paragraph))


def code(lesson: ModuleType) -> str:
    """A script that repeats the lesson: the very lines that ran."""
    body = textwrap.dedent(inspect.getsource(lesson.experiment).split("\n", 1)[1])
    body = re.sub(r"  # (fmt|type):.*", "", body).replace("\nreturn ", "\nruns = ")
    if hasattr(lesson, "rows"):  # the lesson's data, which its scenes share
        body = re.sub(r" -> .*:", ":", inspect.getsource(lesson.rows), count=1) + f"\n{body}"
    imports = "from functools import partial\n\n" * ("partial(" in body)
    imports += "import numpy as np\n" * ("np." in body) + "import thalweg as tw\n"
    printing = "for label, run in runs.items():\n    print(label, run.x, run.message)"
    return f"{imports}\n{body}{printing}"


def only(runs: Mapping[str, Run], *words: str) -> dict[str, Run]:
    """The runs whose labels hold one of `words`."""
    return {label: run for label, run in runs.items() if any(word in label for word in words)}
