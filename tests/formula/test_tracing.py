"""Python models that are read as formulas, and those that must not be."""

import math
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from numpy import tanh
from scipy import optimize, special

import thalweg as tw
from thalweg.formula.tape import fold_constants
from thalweg.formula.tracing import INPUT, trace

X = np.linspace(0.1, 4, 30)
NOISE = 0.05 * np.random.default_rng(0).normal(size=30)
OFFSET, CALLS, COUNT = 0.25, [], 0


def bell(x, width, height=2):
    return height * np.exp(-(x**2) / (2 * width**2)) / math.sqrt(2 * np.pi)


def in_steps(x, a, k):
    y = a * x
    for power in (1, 2):
        y += k * x**power
    return y


def changes_its_input(x, a, k):
    x -= k
    return a * x


def changes_an_alias(x, a, k):
    y = z = a * x
    y += k
    return z


def counts(x, a, k):
    global COUNT
    COUNT += 1
    return a * x + k


def catches(x, a, k):
    try:
        return float(a) * x
    except Exception:
        return k * x


def recurses(x, a, k):
    return recurses(x, a, k)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, k: a * np.exp(-k * x) + OFFSET,
        lambda x, a, k: 2**-a / (1 + x) ** k - abs(tanh(x - k)),
        lambda x, a, k: np.maximum(a * x, 1) * special.erf(k * x) + np.log10(x),
        lambda x, a, k: bell(x - a, k) + bell(x, k, height=a),
        in_steps,
    ],
)
def test_the_formula_has_the_models_values(model):
    formula = trace(model, ["a", "k"])
    values = fold_constants(formula, formula.root, {INPUT: X, "a": 0.7, "k": 1.3})
    assert values[formula.root] == pytest.approx(model(X, 0.7, 1.3), rel=1e-14)


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, k: a * x if k else x,
        lambda x, a, k: a * x if k > 0 else x,
        lambda x, a, k: a * np.cumsum(x) + k,
        lambda x, a, k: a * x + k * X,
        lambda x, a, k: a * x + k * np.random.default_rng().normal(),
        lambda x, a, k: a * x[0] + math.exp(k),
        lambda x, a, k: a * x + 1j * k,
        lambda x, a, k: CALLS.append(a) or a * x + k,
        lambda x, a, k: print(a) or a * x + k,
        partial(decay, c=1),
        changes_its_input,
        changes_an_alias,
        counts,
        catches,
        recurses,
    ],
)
def test_anything_else_has_no_formula_and_no_effect(model, capsys):
    assert trace(model, ["a", "k"]) is None
    assert not CALLS and not COUNT and not capsys.readouterr().out


def test_a_changed_variable_is_seen():
    def line(x, a):
        return a * x + offset

    for offset in (0.0, 3.0, np.full(30, 5.0)):
        assert tw.curve_fit(line, X, 2 * X + offset, [1]).x == pytest.approx([2])


@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": list(1 + X)}, {"loss": "soft_l1", "f_scale": 0.05}, {"bounds": (0, [9, 1, 9])}],
)
def test_the_fit_is_that_of_differences_in_fewer_evaluations(options):
    y = decay(X, 2.5, 1.3, 0.5) + NOISE
    traced, called = (
        tw.curve_fit(f, pd.Series(X), y, [1, 0.9, 1], **options) for f in (decay, partial(decay))
    )
    assert traced.success and traced.x == pytest.approx(called.x, rel=1e-5) and traced.nfev < called.nfev / 2
    errors = np.sqrt(called.covariance.diagonal())  # an entry near 0 has no digits of its own
    assert (np.abs(traced.covariance - called.covariance) < 1e-4 * np.outer(errors, errors)).all()


def test_a_model_that_differs_from_its_formula_is_fitted_as_it_is():
    def model(x, a, c):
        return a * x**3 + c  # the cubes overflow as integers, and not in the formula

    x = pd.Series(np.arange(10, 40, dtype=np.int8))
    y = model(x, 0.01, 1.0) + NOISE
    assert tw.curve_fit(model, x, y, [1, 1]).x == pytest.approx(np.polyfit(x**3, y, 1), rel=1e-6)


def test_groups_are_fitted_together():
    ys = [decay(X, 2 + group / 100, 1.3, 0.5) + np.roll(NOISE, group) for group in range(250)]
    fits = tw.curve_fit(decay, np.tile(X, 250), np.concatenate(ys), [1, 1, 1], by=np.arange(250).repeat(30))
    for group in (0, 249):
        values, covariance = optimize.curve_fit(decay, X, ys[group])
        assert fits.table["a", "k", "c"].row(group) == pytest.approx(values, rel=1e-5)
        assert fits.table["k_error"][group] == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-4)


def test_a_name_that_hides_a_builtin_is_not_taken_for_it(monkeypatch):
    def model(x, a, k):
        return a * pow(x, k)

    assert trace(model, ["a", "k"]) is not None
    monkeypatch.setitem(globals(), "pow", partial(lambda base, exponent: base ** (2 * exponent)))
    assert trace(model, ["a", "k"]) is None


def test_a_groups_result_agrees_with_the_table_after_a_variable_has_changed():
    def model(x, a, k):
        return a * np.exp(-k * x) + offset

    @wraps(model)
    def decorated(*values):
        return model(*values)

    offset, y = 0.5, decay(X, 2.5, 1.3, 0.5) + NOISE
    fits = tw.curve_fit(decorated, np.tile(X, 250), np.tile(y, 250), [1, 1], by=np.arange(250).repeat(30))
    offset = 0.0
    assert fits[3].parameters == pytest.approx(fits.table["a", "k"].row(3, named=True))
    assert (fits.residual_table()["residual"] ** 2).sum() == pytest.approx(fits.table["rss"].sum())


@pytest.mark.parametrize("wrap", [lambda model: model, partial])
@pytest.mark.parametrize("shared", [[], ["k"]])
def test_a_default_beyond_the_starts_is_not_fitted_in_groups(wrap, shared):
    def model(x, a, k, c=0.3):
        return decay(x, a, k, c)

    y = decay(X, 2.5, 1.3, 0.5) + NOISE
    fits = tw.curve_fit(
        wrap(model), np.tile(X, 2), np.tile(y, 2), [1, 1], by=np.arange(60) // 30, shared=shared
    )
    assert fits[1].x == pytest.approx(optimize.curve_fit(model, X, y, [1, 1])[0], rel=1e-5)
