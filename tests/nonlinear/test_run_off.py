"""Curves that tend to a simpler one as a parameter grows, and valleys of true minima that look alike."""

from functools import partial

import numpy as np
import pytest

import thalweg as tw

X = np.linspace(0, 5, 30)
NOISE = 0.01 * np.random.default_rng(10).normal(size=30)
CONVEX = 2 * X + 0.05 * X**2
CUBIC = 1 + 2 * X + 0.02 * (X - 2.5) ** 3
# `partial` hides a model's formula, so that it is differenced.
BOTH_WAYS = pytest.mark.parametrize("wrap", [lambda model: model, partial], ids=["exact", "differenced"])


def wave(x, a, b, c, d):
    return a * np.sin(b * x + c) + d


def logistic(x, a, k, m):
    return a / (1 + np.exp(-k * (x - m)))


def saturation(x, a, k):
    return a * (1 - np.exp(-k * k * x))


@BOTH_WAYS
@pytest.mark.parametrize(
    ("model", "y", "start"),
    [
        (wave, CUBIC, [2e8, 1e-8, 0, 1]),
        (wave, CUBIC, [1.3e6, 2.2e-6, 0.78, -9e5]),
        (wave, CUBIC, [2.8e8, 1e-8, 0.78, -2e8]),
        (lambda x, a, k: a * x / (k + x), CONVEX, [2e16, 1e16]),
        (logistic, np.exp(0.5 * X + 0.02 * X**2), [1e16, 0.6, 61]),
        (logistic, np.exp(0.5 * X + 0.02 * X**2), None),
        (saturation, CONVEX, [7, 0.045]),
        (saturation, CONVEX, None),
    ],
)
def test_a_curve_that_has_run_off_is_not_converged(model, y, start, wrap):
    fit = tw.curve_fit(wrap(model), X, y + NOISE, start, max_iter=300)
    assert not fit.success


def test_the_parameter_that_ran_off_is_named():
    fit = tw.curve_fit("y ~ a*x/(k + x)", data={"x": X, "y": CONVEX}, p0=[0.0736746, 0.10107972])
    assert fit.verdict == "plateau" and "a runs off" in fit.message
    assert fit.rss == pytest.approx(np.linalg.lstsq(X[:, None], CONVEX)[1][0])  # the line that it tends to


@BOTH_WAYS
@pytest.mark.parametrize(
    ("model", "start"),
    [
        (lambda x, a, b: a * b * x, [1e5, 3]),
        (lambda x, a, b: a / b * x, [1e12, 1e7]),
        (lambda x, a, b: a * np.exp(b) * x, [1e5, 0.5]),
        (lambda x, a, b: a * np.sin(b) * x, [1e6, 0.3]),
        (lambda x, a, b: (a + b) * x, [1e9, -1e9]),
        (lambda x, a, b, c: a * b * c * x, [1e5, 1e4, 1e-4]),
    ],
)
def test_a_valley_of_large_values_is_a_minimum(model, start, wrap):
    y = 2e5 * (X + NOISE)
    fit = tw.curve_fit(wrap(model), X, y, start)
    assert fit.success and fit.rss == pytest.approx(np.linalg.lstsq(X[:, None], y)[1][0])


@BOTH_WAYS
def test_a_minimum_far_out_is_one(wrap):
    y = 1e4 * np.expm1(2e-4 * X) + 1e-4 * NOISE
    fit = tw.curve_fit(wrap(lambda x, a, k, c: a * np.exp(k * x) + c), X, y, [1e3, 2e-3, -1e3])
    assert fit.success and fit.x[1] == pytest.approx(2e-4, rel=0.01)


@pytest.mark.parametrize("sigma", [1e308, 1e-200])
@pytest.mark.parametrize("by", [None, np.arange(30) // 15])
def test_data_whose_squares_floats_cannot_hold_are_refused(sigma, by):
    with pytest.raises(tw.InputError, match="use other units"):
        tw.curve_fit("y ~ a*exp(k*x)", data={"x": X, "y": CONVEX}, p0=[1, 1], sigma=sigma, by=by)
