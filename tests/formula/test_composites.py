"""Comparisons, `where`, `voigt` and `lgamma`, in both interpreters, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

import thalweg as tw
from thalweg.formula.curvature import hessian_products
from thalweg.formula.parser import parse
from thalweg.formula.tape import Interpreter, build_tape
from thalweg.kernels.least_squares import descend_on_tape, load_residual
from thalweg.numerics.least_squares.state import record_states

X = np.array([-40.5, -2.25, -0.3, 0.0, 0.4, 1.0, 2.5, 17.0, 3000.0])
POINT = np.array([0.7, 1.3])
CASES = {
    "a*(x < 1) + b*(x <= 1)": lambda a, b: a * (X < 1) + b * (X <= 1),
    "a*(x > 1) + b*(x ≥ 1)": lambda a, b: a * (X > 1) + b * (X >= 1),
    "a*(x == 1) + b*(x != 0)": lambda a, b: a * (X == 1) + b * (X != 0),
    "a*(-1 < x + 1 <= 2*b)": lambda a, b: a * ((X > -2) & (2 * b >= X + 1)),
    "where(x < a, b*x, a^2)": lambda a, b: np.where(a > X, b * X, a**2),
    "where(x > 0, a*log(b*x), b)": lambda a, b: np.where(X > 0, a * np.log(b * X), b),
    "where(x, sin(a*x/99)/x, b)": lambda a, b: np.where(X, np.sin(a * X / 99) / X, b),
    "lgamma(a*x + b)": lambda a, b: special.gammaln(a * X + b),
    "voigt(x - a, a, b)": lambda a, b: special.voigt_profile(X - a, a, b),
    "voigt(x, -a, -b/1000)": lambda a, b: special.voigt_profile(X, a, b / 1000),
    "a*voigt(x, 0, b)": lambda a, b: a * special.voigt_profile(X, 0, b),
    "a*voigt(x, b, 0)": lambda a, b: a * special.voigt_profile(X, b, 0),
}


def tape_of(text, x=X):
    formula = parse(text)
    return build_tape(formula, formula.root, ["a", "b"], {"x": x}, len(x))


def differences(f, step=1e-6):
    return np.array([(f(*(POINT + move)) - f(*(POINT - move))) / (2 * step) for move in step * np.eye(2)])


@pytest.mark.parametrize("text", CASES)
@np.errstate(all="ignore")
def test_values_and_slopes_in_numpy(text):
    tape = tape_of(text)
    assert Interpreter(tape).values(POINT, tape.columns) == pytest.approx(CASES[text](*POINT), 1e-12, 1e-15)
    slopes = Interpreter(tape).derivatives(POINT, tape.columns)
    assert slopes == pytest.approx(differences(CASES[text]), 1e-6, 1e-9)


@pytest.mark.parametrize("text", CASES)
@np.errstate(all="ignore")
def test_the_kernel_agrees(text):
    tape, states = tape_of(text), record_states(2)
    states[0]["size"], states[0]["trial"][:2] = 2, POINT
    states[0]["rows"] = tape.columns.shape[1]
    descend_on_tape(states, 0, np.empty((1, 4)), *load_residual(tape, 2, tape.columns.shape[1]))
    factor, interpreter = states[0]["trial_factor"][:3, :3], Interpreter(tape)
    block = np.vstack([interpreter.derivatives(POINT, tape.columns), CASES[text](*POINT)])
    assert factor @ factor.T == pytest.approx(block @ block.T, 1e-11, 1e-14)


@pytest.mark.parametrize("text", CASES)
@np.errstate(all="ignore")
def test_second_derivatives(text):
    interpreter = Interpreter(tape := tape_of(text))
    expected = differences(lambda *x: interpreter.derivatives(np.array(x), tape.columns).mean(axis=1))
    assert hessian_products(interpreter, POINT, np.eye(2)) == pytest.approx(expected, 1e-6, 1e-7)


def test_a_gap_stays_a_gap():
    tape = tape_of("where(x < a, 1, b)", np.array([np.nan, 0.0]))
    np.testing.assert_equal(Interpreter(tape).values(POINT, tape.columns), [np.nan, 1.0])


def test_where_counts_its_arguments():
    with pytest.raises(tw.InputError, match="takes 3 arguments, not 2"):
        parse("where(x < 1, 2)")
