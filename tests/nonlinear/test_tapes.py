"""What a curve's fit reads from its tape, and computes with it."""

import numpy as np
import pytest

from thalweg.formula.parser import parse
from thalweg.formula.tape import build_tape
from thalweg.nonlinear.least_squares.engine import kernels
from thalweg.nonlinear.least_squares.linearity import linear_parameters


def tape_of(text, names, x):
    formula = parse(text)
    return build_tape(formula, formula.root, names, {"x": x}, len(x))


@pytest.mark.parametrize(
    ("text", "candidates", "linear"),
    [
        ("a*exp(-b*x) + c", "abc", "ac"),
        ("a*b*x + c", "abc", "ac"),
        ("a*b*x + c", "bc", "bc"),
        ("(a + b)*(c + x)", "abc", "ab"),
        ("(a + b)*(c + x)", "cab", "c"),
        ("a*(a + x) + b - c*x", "abc", "bc"),
        ("-(a + b*x)/(c + x)", "cab", "ab"),
        ("a^2 + b*sin(b) + c*a", "abc", "c"),
    ],
)
def test_linear_parameters(text, candidates, linear):
    mask = linear_parameters(tape_of(text, "abc", np.ones(2)), 3, map("abc".index, candidates))
    assert mask.tolist() == [name in linear for name in "abc"]


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_compiled_waves_err_by_no_more_than_the_rounding_of_the_angle(function):
    sizes = np.r_[np.linspace(0, 20, 999), np.logspace(-300, 300, 601), np.arange(9) * np.pi / 2]
    angles = np.r_[sizes, -sizes]
    values = np.empty(len(angles))
    program = kernels().load_residual(tape_of(f"{function.__name__}(a*x)", "a", angles), 1, len(angles))
    kernels().values_on_tape(np.ones(1), values, *program)
    allowed = 2 * np.spacing(np.minimum(abs(angles), 1e12)) + 2 * np.spacing(abs(values))
    assert (abs(values - function(angles)) <= allowed).all()
