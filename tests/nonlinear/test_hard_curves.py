"""Curves that are nearly dependent, bounded, noisy or at a saddle, and fits that units must not change."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from scipy.integrate import solve_ivp

import thalweg as tw
from thalweg.core.wording.curves import ConvergedWithinNoise
from thalweg.nonlinear.least_squares import oracle

U = np.linspace(0, 1, 60)
STAMPS = 1.7e9 + 60 * np.arange(60.0)
NOISE = np.random.default_rng(0).normal(size=60)


@pytest.fixture(params=["plain", "compiled"])
def engine(request, monkeypatch):
    monkeypatch.setattr(oracle, "is_worth_compiling", lambda rows, size: request.param == "compiled")


def each_way(formula, model, x, y, **options):
    """As a formula, as a Python model that may be read as one, and as a model that can only be called."""
    yield tw.curve_fit(f"y ~ {formula}", data={"x": x, "y": y}, **options)
    yield tw.curve_fit(model, x, y, **options)
    yield tw.curve_fit(partial(model), x, y, **options)


def test_a_parabola_on_timestamps(engine):
    y = 20 + 3 * U + 8 * U**2 + 0.3 * NOISE
    coefficients, covariance = np.polyfit(U, y, 2, cov=True)
    for run in each_way("a + b*x + c*x^2", lambda x, a, b, c: a + b * x + c * x**2, STAMPS, y, p0=[1, 1, 1]):
        assert run.success and not run.undetermined and run.rss == pytest.approx(4.20, abs=0.01)
        assert run.parameters["c"] * 3540**2 == pytest.approx(coefficients[0], rel=1e-3)
        assert run.standard_errors["c"] * 3540**2 == pytest.approx(covariance[0, 0] ** 0.5, rel=1e-2)


def test_a_line_on_timestamps_has_polyfits_errors(engine):
    y = 20 + 3 * U + 0.3 * NOISE
    coefficients, covariance = np.polyfit(STAMPS, y, 1, cov=True)
    for run in each_way("b*x + a", lambda x, b, a: a + b * x, STAMPS, y):
        assert run.success and run.x == pytest.approx(coefficients, rel=1e-6)
        assert run.covariance == pytest.approx(covariance, rel=1e-3)


def peak(x, a, m, w, c):
    return a * np.exp(-(((x - m) / w) ** 2)) + c


PEAK = "a*exp(-((x - m)/w)^2) + c"


def test_a_width_at_its_bound_says_so(engine):
    x = np.linspace(-30, 30, 60)
    y, bounds = (
        peak(x, 5, 0, 8, 0) + 0.1 * NOISE,
        ([-np.inf, -np.inf, 1, -np.inf], [np.inf, np.inf, 6, np.inf]),
    )
    expected = optimize.curve_fit(peak, x, y, [4, 1, 3, 0], bounds=bounds, ftol=1e-14, xtol=1e-14)[0]
    for run in each_way(PEAK, peak, x, y, p0=[4, 1, 3, 0], bounds={"w": (1, 6)}):
        assert run.success and run.active_bounds == {"w": "upper"} and "w is at its upper bound" in str(run)
        assert run.x == pytest.approx(expected, abs=1e-5)
    assert "(at its lower bound)" in str(tw.minimize("x + y^2", {"x": 1, "y": 1}, bounds={"x": (0, 2)}))


@pytest.mark.parametrize("seed", range(8))
def test_bounded_linear_fits_equal_scipys_active_set_method(seed):
    random = np.random.default_rng(seed)
    powers, y = np.vander(1 + U, 4).T, random.normal(size=60) + 3 * np.sin(4 * U)
    lows, highs = -random.uniform(0, 30, 4), random.uniform(0, 30, 4)
    best = optimize.lsq_linear(powers.T, y, (lows, highs), method="bvls", tol=1e-14)
    options = {"p0": lows, "bounds": (lows, highs)}
    for run in each_way("a*x^3 + b*x^2 + c*x + d", lambda x, *p: np.polyval(p, x), 1 + U, y, **options):
        assert run.success and run.rss == pytest.approx(2 * best.cost, rel=1e-8)


def test_a_start_on_a_saddle_is_left(engine):
    x = np.linspace(-6, 6, 61)
    y = peak(x, 1, -2, 1, 0) + peak(x, 1, 2, 1, 0)
    for run in each_way(PEAK, peak, x, y, p0=[1, 0, 1, 0], fixed=["w", "c"]):
        assert run.success and abs(run.parameters["m"]) == pytest.approx(2, abs=0.01)


def test_a_fit_that_only_tends_to_a_line_has_not_converged(engine):
    for run in each_way("a*exp(-k*x) + c", lambda x, a, k, c: a * np.exp(-k * x) + c, U, 1 + U, p0=[1, 1, 1]):
        assert run.verdict == "plateau"


def test_a_wild_trial_does_not_end_the_descent(engine):
    x = np.arange(50.0, 130, 5)
    y = 0.0056 * np.exp(6181 / (x + 345)) + NOISE[:16]
    for run in each_way(
        "a*exp(b/(x + c))", lambda x, a, b, c: a * np.exp(b / (x + c)), x, y, p0=[2, 4e5, 2.5e4]
    ):
        assert run.success and run.nit < 200 and run.parameters["b"] == pytest.approx(6181, rel=0.01)


@pytest.mark.parametrize(
    ("truth", "p0"), [([3, 0.5, 0.04, 1], [1, 0.41, 0.04, 1]), ([3, 0.72, 0.17, 1], [2, 0.45, 0.25, 0])]
)
def test_a_misplaced_peak_does_not_become_a_dip(engine, truth, p0):
    y = peak(U, *truth) + 0.1 * NOISE
    for run in each_way(PEAK, peak, U, y, p0=p0):
        assert run.success and abs(run.x) == pytest.approx(truth, rel=0.05)
    table = {"x": np.tile(U, 250), "y": np.tile(y, 250), "g": np.arange(250).repeat(60)}
    fits = tw.curve_fit(f"y ~ {PEAK}", data=table, p0=p0, by="g")
    assert fits.table["m"].to_numpy() == pytest.approx(truth[1], rel=0.05)


@pytest.mark.parametrize("p0", [None, [1, 1, 1, 1]])
def test_fewer_rows_than_parameters_are_refused(p0):
    for model in (f"y ~ {PEAK}", {"x": U[:3], "y": NOISE[:3]}), (peak, U[:3], NOISE[:3]):
        with pytest.raises(tw.InputError, match=r"fewer rows \(3\) than parameters \(4\)"):
            tw.curve_fit(*model, p0=p0)
        assert tw.curve_fit(*model, p0=p0, fixed=["m", "w"]).degrees_of_freedom == 1


def test_a_runtime_error_of_the_users_own_generator_stays_one():
    def model(x, a):
        return a * x if a == 1 else tuple(next(iter(())) for _ in x)

    with pytest.raises(RuntimeError):
        tw.curve_fit(model, U, 2 * U, [1])


def test_a_wrong_jacobian_is_not_confirmed():
    y = 2 * np.exp(-3 * U) + 0.2 * U + 0.05 * NOISE
    run = tw.curve_fit(
        lambda x, a, k: a * np.exp(-k * x),
        U,
        y,
        [1, 1],
        jac=lambda x, a, k: np.c_[np.exp(-k * x), -a * x * np.exp(-x)],
    )
    assert not run.success


def test_a_sum_of_many_rows_is_factorised_in_blocks(engine):
    x = np.linspace(0.1, 4, 1301)
    y = 4 * x / (0.5 + x) + np.sqrt(x) ** 1.5 + np.random.default_rng(0).normal(0, 0.05, x.size)
    model = lambda x, v, k, p: v * x / (k + x) + np.sqrt(x) ** p  # noqa: E731
    expected, covariance = optimize.curve_fit(model, x, y, xtol=1e-14, ftol=1e-14)
    run = tw.curve_fit("y ~ v*x/(k + x) + sqrt(x)^p", data={"x": x, "y": y}, p0=[1, 1, 1])
    assert run.x == pytest.approx(expected, rel=1e-6) and run.covariance == pytest.approx(
        covariance, rel=1e-4
    )


powers_of_ten = st.integers(-9, 9).map(lambda power: 10.0**power)
offsets = st.sampled_from([0, 1, -30, 1e3, -1e5])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(powers_of_ten, offsets, powers_of_ten, offsets, powers_of_ten, st.integers(0, 100))
def test_shifts_and_units_change_neither_the_verdict_nor_the_fit(
    x_unit, x_shift, y_unit, y_shift, w_unit, seed
):
    y = peak(U, 3, 0.45, 0.15, 1) + np.random.default_rng(seed).normal(0, 0.1, 60)
    start = np.array([2, 0.5, 0.2, 0.5])
    plain = tw.curve_fit(peak, U, y, start)
    units, shifts = np.array([y_unit, x_unit, x_unit / w_unit, y_unit]), np.array([0, x_shift, 0, y_shift])
    errors = plain.covariance.diagonal() ** 0.5
    formula, model = (
        f"a*exp(-((x - m)/(w*{w_unit}))^2) + c",
        lambda x, a, m, w, c: peak(x, a, m, w * w_unit, c),
    )
    for run in each_way(
        formula, model, (U + x_shift) * x_unit, (y + y_shift) * y_unit, p0=(start + shifts) * units
    ):
        assert run.verdict == plain.verdict == "converged"
        assert (np.abs(run.x / units - shifts - plain.x) < 1e-3 * errors).all()
        assert run.covariance.diagonal() ** 0.5 / units == pytest.approx(errors, rel=1e-3)


@pytest.mark.parametrize("seed", [1, 7, 20, 24])
def test_a_solver_inside_the_model(seed):
    times, truth, calls = np.linspace(0, 20, 40), np.array([1.1, 0.4, 0.4, 0.1]), []

    def populations(t, a, b, c, d, **tolerances):
        calls.append((a, b, c, d))
        rates = lambda _, z: [a * z[0] - b * z[0] * z[1], d * z[0] * z[1] - c * z[1]]  # noqa: E731
        return solve_ivp(rates, (0, 20), [10, 5], t_eval=t, **tolerances).y.ravel()

    random = np.random.default_rng(seed)
    y = populations(times, *truth, rtol=1e-8, atol=1e-8) + random.normal(0, 0.3, 80)
    run = tw.curve_fit(
        populations, times, y, truth * (1 + random.choice([-1, 1], 4) * random.uniform(0.1, 0.2, 4))
    )
    assert run.success and isinstance(run.ending.cause, ConvergedWithinNoise) and "rtol" in run.message
    assert len(calls) < 300 and (np.abs(np.log(calls / truth)) < np.log(2)).all()
    assert (np.abs(run.x - truth) < 2 * run.covariance.diagonal() ** 0.5).all()
