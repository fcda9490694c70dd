"""A function's ending is data: its cause can be asked for, and its settings are spelt by the caller."""

import pickle
import re

import numpy as np
import pytest

import thalweg as tw
from thalweg.core.wording import functions as wording

ROSENBROCK = "(1-x)^2 + 100*(y-x^2)^2", {"x": -1.2, "y": 1}


@pytest.mark.parametrize(
    ("f", "start", "settings", "cause"),
    [
        (*ROSENBROCK, {}, wording.ConfirmedMinimum),
        ("x", {"x": 1}, {"bounds": [(0, 2)]}, wording.HeldByBounds),
        ("x", {"x": 1}, {}, wording.KeepsFalling),
        ("x^2 - y^2 + y^4", {"x": 1, "y": 0}, {"method": "gd"}, wording.RuleAtSaddle),
        (lambda x: x @ x, [1.0, 2.0], {"jac": lambda x: -2 * x}, wording.WrongGradient),
    ],
)
def test_the_cause_is_known_without_reading_the_message(f, start, settings, cause):
    run = tw.minimize(f, start, **settings)
    assert isinstance(run.ending.cause, cause)
    assert pickle.loads(pickle.dumps(run)).message == run.message


def test_an_added_sentence_keeps_the_verdict_the_remedy_and_the_spelling():
    run = tw.minimize(*ROSENBROCK, max_iter=2, restarts=1)
    assert (run.verdict, run.remedy) == ("too_slow", {"max_iter": 5400})
    assert "Try max_iter:5400. This is the best of 2 starts" in run.ending.words("{}:{}".format)


def test_undetermined_parameters_are_part_of_the_ending():
    t = np.arange(1.0, 9.0)
    run = tw.minimize("y ~ a*b*t", {"a": 1, "b": 1}, data={"t": t, "y": 3 * t + np.cos(t)})
    assert run.ending.names == ("a", "b")


@pytest.mark.parametrize(("start", "steps"), [((-1.5, 2), 50), ((-1.5, 2), 5000), ((-1.2, 1), 1000)])
def test_the_steps_still_needed_are_of_the_right_size_in_a_curved_valley(start, steps):
    descend = {"x0": dict(zip("xy", start, strict=True)), "method": "gd", "learning_rate": 1e-3}
    needed = tw.minimize("(1-x)^2 + 100*(y-x^2)^2", **descend).nit - steps
    message = tw.minimize("(1-x)^2 + 100*(y-x^2)^2", **descend, max_iter=steps).message
    assert needed / 10 < int(re.search(r"about ([\d,]+) more", message)[1].replace(",", "")) < needed * 10


def test_no_count_is_given_on_a_flat_bottom():
    run = tw.minimize("x^4", {"x": 1}, method="gd", learning_rate=0.05, max_iter=5000)
    assert run.verdict == "too_slow" and "more slowly the longer it runs" in run.message
