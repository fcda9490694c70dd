"""`converged` is said at a minimum and nowhere else, in any units, with or without a gradient."""

import numpy as np
import pytest
from benchmark_problems import is_solved, mgh_cases
from scipy import optimize
from scipy.special import expit

import thalweg as tw

UNITS = np.array([1e-7, 1e5, 1e-3])


def runs(text, start, bounds=None):
    """Each run with its result in the formula's units: as written, by differences, and in other units."""
    names, units = "xyz"[: len(start)], UNITS[: len(start)]
    f = eval(
        f"lambda {', '.join(names)}: {text.replace('^', '**')}", {**vars(np), "max": max, "sigmoid": expit}
    )
    for run in (
        tw.minimize(text, dict(zip(names, start, strict=True)), bounds=bounds),
        tw.minimize(lambda v: f(*v), start, bounds=bounds),
    ):
        yield run, run.x
    run = tw.minimize(
        lambda v: 1e15 * f(*v / units), start * units, bounds=bounds and bounds * units[:, None]
    )
    yield run, run.x / units


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("x^3", [1]),
        ("x^5 + y^2", [1, 1]),
        ("x + sin(x)", [np.pi]),
        ("x^3 - 3*x*y^2", [0, 0]),
        ("x*y*z", [0, 0, 0]),
        ("x^2 - y^4", [1, 0]),
        ("x^2 - 1e-12*y^2", [1, 0]),
        ("(y - x^2)*(y - 2*x^2)", [0, 0]),
        ("(y - x^2)^2 - x^7", [0, 1]),
        ("exp(-x) + y^2", [0, 1]),
        ("1/(1 + x^2)", [0]),
        ("sigmoid(x)", [0]),
        ("tanh(x) + tanh(y)", [1, 2]),
        ("(x - y)^2 + exp(-x - y)", [1, 0]),
        ("(x - y)^2 + 1e-9*(x + y)", [1, 0]),
        ("x^2 + 1e-20*y", [1, 1]),
        ("log(x^2 + y^2)", [1, 2]),
        ("-1/abs(x - 1)", [3]),
        ("-log(log(x))", [5]),
        ("100*abs(x - y) + 0.01*(x + y)", [1, 0]),
        ("hypot(x - 1, y - 2) + 1.05*x", [1, 2]),
        ("floor(x) + y^2", [3.5, 1]),
    ],
)
def test_where_there_is_no_minimum_none_is_claimed(text, start):
    verdicts = [run.verdict for run, _ in runs(text, start)]
    assert verdicts[:2] == ["unbounded"] * 2 and verdicts[2] != "converged"


@pytest.mark.parametrize(
    ("text", "start", "bounds", "expected", "within"),
    [
        ("(x - 1)^3*(x + 2)", [3], None, [-1.25], 1e-6),
        ("(x - 1)^4 + (y - x)^2", [3, 0], None, [1, 1], 1e-3),
        ("(x - 2)^10", [3], None, [2], 1e-3),
        ("-exp(-(x - y)^2 - (x + y - 20)^2)", [0, 0], None, [10, 10], 1e-6),
        ("1e12*(x - 1)^2 + 1e-6*(y - 5)^2", [0, 0], None, [1, 5], 1e-6),
        ("-exp(-(x - 1.7e9 - 2)^2)", [1.7e9], None, [1.7e9 + 2], 1e-11),
        ("(log(x) + 30)^2", [1], None, [np.exp(-30)], 1e-5),
        ("(1e-9/x)^12 - (1e-9/x)^6", [3e-9], None, [2 ** (1 / 6) * 1e-9], 1e-6),
        ("abs(x - 1) + abs(y + 2)", [0, 0], None, [1, -2], 1e-5),
        ("10*abs(x - y) + abs(x + y - 2)", [3, 0], None, [1, 1], 1e-5),
        ("abs(1 - x) + 10*abs(y - x^2)", [-1.2, 1], None, [1, 1], 1e-4),
        ("max(abs(x - 1), abs(y - 2), abs(z - 3))", [3, 0, 1], None, [1, 2, 3], 1e-5),
        ("1000 - x^3", [0], [(0, 2)], [2], 1e-12),
        ("-x*y*z", [0, 0, 0], [(0, 1)] * 3, [1, 1, 1], 1e-12),
        ("x^2 + y^2 + z^2 + 3*x*y + 3*x*z - 2.1*y*z", [0, 0, 0], [(0, 1)] * 3, [0, 1, 1], 1e-12),
        ("sqrt(x) + (y - 1)^2", [1, 0], [(0, np.inf)] * 2, [0, 1], 1e-6),
    ],
)
def test_an_awkward_minimum_is_found_and_confirmed(text, start, bounds, expected, within):
    for run, x in runs(text, start, bounds):
        assert run.success and x == pytest.approx(expected, rel=within, abs=0), run.message


@pytest.mark.parametrize(
    ("model", "times", "truth"),
    [
        ("a*t + b", 1, [6.6e-34, 1e-33]),
        ("a*t + b", 1e14, [6.6e-34, -3e-19]),
        ("a*t/(b + t)", 1e-9, [1e-6, 1e-9]),
        ("a*log(t/b)", 1e-9, [2, 1e-12]),
        ("a*(exp(t/b) - 1)", 0.125, [1e-14, 0.026]),
        ("a*exp(-b*t)", 1, [1e12, 0.7]),
    ],
)
def test_parameters_far_from_a_start_of_1_get_their_own_digits(model, times, truth):
    f, t = eval(f"lambda t, a, b: {model}", dict(vars(np))), times * np.linspace(0.1, 5, 40)
    y = f(t, *truth) * (1 + 0.01 * np.random.default_rng(0).normal(size=40))
    shares = optimize.least_squares(
        lambda s: (f(t, *s * truth) - y) / y.max(), [1, 1], ftol=1e-15, gtol=None
    ).x
    as_formula = tw.minimize(f"y ~ {model}", {"a": 1, "b": 1}, data={"t": t, "y": y})
    for run in (as_formula, tw.curve_fit(f, t, y), tw.curve_fit(f, t, y, p0=[1, 1])):
        assert run.success and run.x / truth == pytest.approx(shares, rel=1e-4), run.message


def with_one_odd_direction(size, odd):
    """A rotated quadratic whose first axis follows `odd`, a value and a slope; and a start across it."""
    random = np.random.default_rng(size)
    turn, centre = np.linalg.qr(random.normal(size=(size, size)))[0], random.normal(size=size)
    stiffness = np.logspace(0, 2, size - 1)

    def f(x):
        first, rest = np.split(turn @ (x - centre), [1])
        value, slope = odd(first[0])
        return value + stiffness @ rest**2 / 2, np.r_[slope, stiffness * rest] @ turn

    return f, centre + turn[1:].sum(axis=0)


@pytest.mark.parametrize("size", [20, 200])
@pytest.mark.parametrize(
    ("odd", "verdict"),
    [
        (lambda u: (1e-4 * (u * u - 1) ** 2, 4e-4 * u * (u * u - 1)), "converged"),
        (lambda u: ((u**4 - 1) ** 2, 8 * u**3 * (u**4 - 1)), "converged"),
        (lambda u: (1 - np.exp(-((u - 6) ** 2)), 2 * (u - 6) * np.exp(-((u - 6) ** 2))), "converged"),
        (lambda u: (0, 0), "converged"),
        (lambda u: (u**3, 3 * u * u), "unbounded"),
        (lambda u: (1e-6 * u, 1e-6), "unbounded"),
        (lambda u: (np.exp(u), np.exp(u)), "unbounded"),
    ],
)
def test_one_odd_direction_among_many(size, odd, verdict):
    run = tw.minimize(*with_one_odd_direction(size, odd), jac=True)
    assert run.verdict == verdict and run.fun < 1e-12, run.message


@pytest.mark.parametrize("size", [2, 20, 150])
def test_a_logistic_loss_on_separable_classes_is_unbounded(size):
    rows = np.random.default_rng(size).normal(size=(3 * size, size))
    rows *= np.sign(rows.sum(axis=1))[:, None]
    run = tw.minimize(
        lambda w: (np.logaddexp(0, -rows @ w).sum(), -expit(-rows @ w) @ rows), np.zeros(size), jac=True
    )
    assert run.verdict == "unbounded", run.message


@pytest.mark.parametrize(("scaling", "exact"), [("nothing", False), ("both", True)])
def test_the_problems_of_more_garbow_and_hillstrom(scaling, exact):
    for name, problem, start, minima in mgh_cases(scaling):
        run = tw.minimize(problem.both if exact else problem.value, start, jac=exact)
        assert is_solved(problem.plain(run.x), problem.plain(start), minima), name
        # In that one problem, two variables have no effect at all.
        assert run.verdict == ("plateau" if name == "linear_rank_1_with_zeros" else "converged"), name


@pytest.mark.parametrize("shape", [lambda u: u / (1 + u), lambda u: -np.expm1(-u), np.log1p, np.tanh])
def test_a_saturating_curve_that_only_tends_to_a_line_has_not_converged(shape):
    t = np.linspace(0.1, 2, 25)
    run = tw.minimize(lambda p: np.sum((p[0] * shape(t / p[1]) - 3 * t - 0.1 * t * t) ** 2), [1, 1])
    assert not run.success, run.message


@pytest.mark.parametrize("seed", [0, 1])
def test_a_factorisation_without_a_gradient_is_a_valley_of_minima(seed):
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(4, 3))
    run = tw.minimize(
        lambda x: np.sum((x[:8].reshape(4, 2) @ x[8:].reshape(2, 3) - matrix) ** 2), random.normal(size=14)
    )
    assert run.success and run.fun == pytest.approx(np.linalg.svd(matrix)[1][2] ** 2), run.message
    assert run.nfev < 15_000


def test_a_faint_saddle_among_many_variables():
    curvatures = np.r_[-1e-5, np.geomspace(1e-4, 1, 299)]
    run = tw.minimize(lambda x: curvatures @ x**2, np.zeros(300), jac=lambda x: 2 * curvatures * x)
    assert run.verdict == "unbounded"


def test_a_large_offset_is_not_taken_for_a_scale():
    run = tw.minimize(lambda x: optimize.rosen(x - 1e9), [1e9 - 1.2, 1e9 + 1])
    assert run.fun < 1e-6, run.message
    start = {"x": 1e9 + 5, "y": 1e9 + 5}
    for text, method in (("(x-1e9)^2 + 0.01*(y-1e9)^2", "gd"), ("abs(x-1e9) + 3*abs(y-x)", "auto")):
        run = tw.minimize(text, start, method=method)
        assert run.fun < 3e-3, run.message


def test_a_peak_at_a_unix_time_and_growth_by_the_year():
    t, noise = np.arange(100.0), 0.01 * np.random.default_rng(0).normal(size=100)

    def peak(t, a, m, s):
        return a * np.exp(-((t - m) ** 2) / 2 / s**2)

    y = peak(t, 1, 50, 5) + noise
    found, _ = tw.curve_fit(peak, t + 1.7e9, y, [1, 1.7e9 + 45, 3])
    assert found - [0, 1.7e9, 0] == pytest.approx(optimize.curve_fit(peak, t, y, [1, 45, 3])[0], rel=1e-4)
    data = {"t": t[:31] + 1990, "y": np.exp(0.05 * t[:31]) * (1 + noise[:31])}
    run = tw.minimize("y ~ a*exp(k*t)", {"a": 1, "k": 0.01}, data=data)
    expected = optimize.curve_fit(lambda t, a, k: a * np.exp(k * t), t[:31], data["y"], [1, 0.05])[0]
    assert run.success and run.x[1] == pytest.approx(expected[1], rel=1e-5), run.message


@pytest.mark.parametrize("flattest", [1e-8, 1e-10, 1e-12])
def test_several_flat_directions_are_not_taken_for_positive_curvature(flattest):
    random = np.random.default_rng(0)
    turn, centre = np.linalg.qr(random.normal(size=(5, 5)))[0], random.normal(size=5)
    run = tw.minimize(lambda x: 1 + np.geomspace(1, flattest, 5) @ (turn @ (x - centre)) ** 2, np.zeros(5))
    assert run.verdict == "stalled" or run.x == pytest.approx(centre, abs=3e-3), run.message


def test_a_cusp_or_a_pole_in_one_variable_hides_no_slope_in_another():
    run = tw.minimize("sqrt(max(x*y, 0)) + x^2 + y^2", {"x": 0, "y": 2}, bounds=[(-2, 2)] * 2)
    assert run.fun < 1e-6
    assert tw.minimize(lambda v: (v[0] + 3) ** 2 + max(v[0] / v[1], 0) + v[1] ** 2, [-1, 0]).fun < 1e-3


@pytest.mark.parametrize("size", [1e-18, 1e-25, -6.6e-34, 1e-60])
@pytest.mark.parametrize("others", [0, 2])
def test_a_minimum_far_below_the_start_is_not_taken_for_zero(size, others):
    run = tw.minimize(lambda x: (x[0] / size - 1) ** 2 + ((x[1:] - 2) ** 2).sum(), np.ones(1 + others))
    assert run.success and run.x == pytest.approx([size, *[2] * others], rel=1e-5, abs=0), run.message


@pytest.mark.parametrize("tilt", [1e-4, 1e-5])
@pytest.mark.parametrize("start", [[0, 0], [1.9, 0.3], [-0.4, 4.1], [-3.7, -2.2], [3, 0], [3, -2]])
def test_rounding_does_not_make_a_minimum_of_a_turn_in_a_tilted_valley(start, tilt):
    run = tw.minimize(lambda x: np.float32(1 + (x[1] - np.sin(x[0])) ** 2 - tilt * x[0]), start, max_iter=400)
    assert not run.success, run.message
