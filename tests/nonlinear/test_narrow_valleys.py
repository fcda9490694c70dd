"""Valleys that a Hessian in the coordinates can't resolve, and other points that are hard to judge."""

import numpy as np
import pytest
from scipy import optimize

import thalweg as tw
from thalweg.numerics.lbfgs import LbfgsMemory

U = np.linspace(0, 1, 60)
Y = 20 + 3 * U + 8 * U**2 + np.random.default_rng(0).normal(0, 0.3, 60)
LOSSES = {
    "R*R": (lambda r: r * r, lambda r: 2 * r),
    "sqrt(1 + R^2)": (lambda r: np.sqrt(1 + r * r), lambda r: r / np.sqrt(1 + r * r)),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("face", ["formula", "newton", "gradient", "values"])
@pytest.mark.parametrize("t", [1e4 + U, 1.7e9 + 1e5 * U], ids=["offset", "timestamps"])
def test_a_parabola_far_from_zero_reaches_the_minimum_of_the_centred_one(t, face, loss):
    (value, slope), powers, centred = LOSSES[loss], np.vander(t, 3, True), np.vander(U, 3)
    best = optimize.minimize(lambda p: value(centred @ p - Y).mean(), np.polyfit(U, Y, 2)).fun
    if face in ("formula", "newton"):
        formula, method = loss.replace("R", "(y - a - b*t - c*t^2)"), face.replace("formula", "auto")
        run = tw.minimize(formula, {"a": 1, "b": 1, "c": 1}, data={"t": t, "y": Y}, method=method)
    else:
        jac = (lambda p: slope(powers @ p - Y) @ powers / len(t)) if face == "gradient" else None
        run = tw.minimize(lambda p: value(powers @ p - Y).mean(), [1, 1, 1], jac=jac)
    assert run.fun == pytest.approx(best, rel=1e-3) and run.verdict in ("converged", "stalled"), run.message


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize(("degree", "offset"), [(2, 5e5), (2, 1e6), (2, 1e9), (3, 1e3), (3, 3e4), (4, 1e3)])
def test_at_the_limit_of_rounding_a_robust_polynomial_gets_no_false_verdict(degree, offset, start):
    (value, slope), y = LOSSES["sqrt(1 + R^2)"], Y + 5 * np.sin(5 * U)
    powers, centred = np.vander(offset + U, degree + 1), np.vander(U - 0.5, degree + 1)
    best = optimize.minimize(lambda p: value(centred @ p - y).mean(), np.polyfit(U - 0.5, y, degree)).fun

    def both(p):
        return value(powers @ p - y).mean(), slope(powers @ p - y) @ powers / len(y)

    run = tw.minimize(both, np.full(degree + 1, start), jac=True, max_evaluations=2000)
    assert run.verdict != "unbounded" and (not run.success or run.fun < 1.002 * best), run.message


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_parabola_on_an_hour_of_timestamps_is_found_and_not_denied(method):
    t = 1.7e9 + 60 * np.arange(60.0)
    best = np.sum((np.polyval(np.polyfit(U, Y, 2), U) - Y) ** 2)
    run = tw.minimize(lambda p: np.sum((p[0] + p[1] * t + p[2] * t * t - Y) ** 2), [1, 1, 1], method=method)
    assert run.fun == pytest.approx(best, rel=5e-3) and run.verdict in ("converged", "stalled"), run.message


@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_wave_that_tends_to_a_parabola_has_not_converged(method):
    t = np.linspace(0.1, 2, 25)
    table = {"t": t, "y": 2 + 3 * t + np.random.default_rng(0).normal(0, 0.02, 25)}
    start = np.exp(np.random.default_rng(0).normal(size=4))
    run = tw.curve_fit("y ~ a*sin(b*t + c) + d", data=table, p0=start, method=method, max_evaluations=3000)
    assert not run.success, run.message


def test_an_exact_fit_has_converged_though_a_parameter_has_no_effect():
    formula = tw.curve_fit("y ~ a*exp(-k*t) + c", data={"t": U, "y": 0 * U + 3}, p0=[1, 1, 1])
    python = tw.curve_fit(lambda t, a, k, c: a * np.exp(-k * t) + c, U, 0 * U + 3, p0=[1, 1, 1])
    for run in (formula, python):
        assert run.success and run.undetermined == ["k"] and run.parameters["c"] == pytest.approx(3)


def test_a_small_variable_keeps_its_sign_on_the_way_to_a_minimum_nearby():
    rates, calls = np.array([1.1, 0.4, 0.4, 0.1]), []
    run = tw.minimize(lambda p: calls.append(p) or np.sum((p / rates - 1) ** 2), 1.2 * rates)
    assert run.success and np.min(calls) > 0


def test_the_remedy_for_a_spent_budget_is_in_the_message():
    run = tw.minimize(optimize.rosen, [-1.2, 1], max_evaluations=20)
    assert run.message.endswith("Try max_evaluations=None")
    assert tw.minimize(optimize.rosen, [-1.2, 1], **run.remedy).success


def test_the_limited_memory_direction_is_that_of_the_dense_updates():
    random, memory, pairs = np.random.default_rng(0), LbfgsMemory(30), []
    for _ in range(25):
        step = random.normal(size=30)
        pairs.append((step, step * random.uniform(1, 9, 30)))
        memory.add(*pairs[-1])
    inverse, gradient = np.eye(30), random.normal(size=30)
    for s, y in pairs[-len(memory) :]:
        left = np.eye(30) - np.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + np.outer(s, s) / (s @ y)
    assert len(memory) < len(pairs)
    assert memory.direction(gradient, lambda vector: vector, False) == pytest.approx(-inverse @ gradient)
