"""Each verdict, provoked on functions and on models, and each remedy followed to convergence."""

import re
import warnings
from functools import partial

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from sklearn.exceptions import ConvergenceWarning

import thalweg as tw

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3)) + RANDOM.normal(size=(60, 1))
Y = X @ [1, -2, 0.5] + 3 + 0.3 * RANDOM.normal(size=60)
LABELS = X[:, 0] + RANDOM.normal(size=60) > 0
COUNTS = RANDOM.poisson(np.exp(0.4 * X[:, 0] + 1))


def formula(text, **start):
    return partial(tw.minimize, text, start)


def function(f, *start):
    return partial(tw.minimize, f, start)


def model(kind, inputs, target, **fixed):
    def fit(**settings):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            run = kind(**fixed | settings).fit(inputs, target).run_
        said = [str(each.message) for each in caught if each.category is ConvergenceWarning]
        assert said == ([] if run.success else [run.message])
        return run

    return fit


PROBLEMS = {
    "bowl": formula("50*(x-1)^2 + (y-2)^2", x=0, y=0),
    "python bowl": function(lambda v: 50 * (v[0] - 1) ** 2 + (v[1] - 2) ** 2, 0, 0),
    "narrow": formula("1e9*(x-1)^2 + (y-2)^2", x=0, y=0),
    "rosenbrock": formula("(1-x)^2 + 100*(y-x^2)^2", x=-1.2, y=1),
    "cosh": formula("cosh(x - 1)", x=5),
    "entropy": formula("x*log(x)", x=2),
    "hyperbola": formula("sqrt(1 + (x-1)^2)", x=4),
    "rows": partial(formula("(y - a*t - b)^2", a=0, b=0), data={"t": X[:, 0], "y": Y}),
    "well": formula("-exp(-(x-6)^2)", x=0),
    "python well": function(lambda v: -np.exp(-((v[0] - 5) ** 2) - (v[1] - 2) ** 2), 0, 0),
    "saturated": formula("(sigmoid(x) - 0.3)^2", x=25),
    "saddle": formula("x^2 + (y^2 - 1)^2", x=1, y=0),
    "summit": formula("cos(x) + cos(y)", x=0, y=0),
    "tilted saddle": function(lambda v: (v[0] * v[1] - 1) ** 2 + 0.1 * (v @ v), 1, -1),
    "squared": model(tw.Regressor, X, Y),
    "raw": model(tw.Regressor, X, Y, scale=False),
    "unscaled": model(tw.Regressor, X * [1, 1e3, 1e-2], Y, scale=False),
    "poisson": model(tw.Regressor, X, COUNTS, loss="poisson"),
    "logistic": model(tw.Classifier, X, LABELS),
}

CASES = [
    ("diverged", "bowl", "gd", 0.5, {}),
    ("diverged", "bowl", "gd", 0.0201, {"max_iter": 100}),
    ("diverged", "python bowl", "momentum", 0.04, {}),
    ("diverged", "bowl", "nesterov", 0.014, {}),
    ("diverged", "rosenbrock", "gd", 0.01, {}),
    ("diverged", "cosh", "gd", 1.0, {}),
    ("diverged", "entropy", "adam", 5.0, {}),
    ("diverged", "rows", "sgd", 2.0, {}),
    ("diverged", "squared", "gd", 3.0, {}),
    ("diverged", "raw", "sgd", 1.0, {}),
    ("diverged", "poisson", "momentum", 5.0, {}),
    ("oscillating", "bowl", "gd", 0.02, {}),
    ("oscillating", "python bowl", "gd", 0.02, {"max_iter": 500}),
    ("oscillating", "hyperbola", "gd", 3.0, {}),
    ("oscillating", "rows", "rmsprop", 0.1, {"batch_size": 10, "max_iter": 200}),
    ("oscillating", "rows", "sgd", 0.05, {"max_iter": 200}),
    ("oscillating", "squared", "sgd", 0.05, {"max_iter": 200}),
    ("oscillating", "logistic", "adam", 0.3, {"max_iter": 200}),
    ("oscillating", "logistic", "gd", 30.0, {"max_iter": 200}),
    ("too_slow", "bowl", "gd", 1e-6, {"max_iter": 1000}),
    ("too_slow", "python bowl", "gd", 0.01, {"max_iter": 50}),
    ("too_slow", "bowl", "adagrad", 1e-3, {"max_iter": 1000}),
    ("too_slow", "bowl", "adam", 1e-4, {"max_iter": 100}),
    ("too_slow", "narrow", "gd", "auto", {}),
    ("too_slow", "rosenbrock", "momentum", 1e-5, {"max_iter": 100}),
    ("too_slow", "rosenbrock", "auto", "auto", {"max_iter": 5}),
    ("too_slow", "rows", "sgd", 1e-6, {"max_iter": 20}),
    ("too_slow", "squared", "gd", 1e-4, {"max_iter": 100}),
    ("too_slow", "unscaled", "gd", "auto", {"max_iter": 300}),
    ("too_slow", "logistic", "nesterov", "auto", {"max_iter": 5}),
    ("too_slow", "poisson", "auto", "auto", {"max_iter": 1}),
    ("plateau", "well", "gd", 0.1, {}),
    ("plateau", "well", "momentum", 0.1, {"max_iter": 100}),
    ("plateau", "python well", "gd", 0.1, {"max_iter": 100}),
    ("plateau", "saturated", "gd", 0.5, {"max_iter": 1000}),
    ("saddle", "saddle", "gd", 0.1, {}),
    ("saddle", "saddle", "momentum", "auto", {}),
    ("saddle", "saddle", "adam", 0.05, {}),
    ("saddle", "summit", "adagrad", 0.1, {}),
    ("saddle", "tilted saddle", "gd", 0.05, {"jac": lambda v: 2 * (v[0] * v[1] - 1) * v[::-1] + 0.2 * v}),
]


@pytest.mark.parametrize(("verdict", "name", "method", "rate", "more"), CASES)
def test_the_verdict_is_given_and_its_remedy_works(verdict, name, method, rate, more):
    settings = {"method": method, "learning_rate": rate, **more}
    run = PROBLEMS[name](**settings)
    assert run.verdict == verdict and run.message.startswith(verdict) and not run.success, run.message
    assert np.isfinite([run.fun, *run.x]).all() and run.fun <= run.history.loss[0]
    assert re.search(r"\d", run.message) and "Try " in run.message
    proposed = run.message.rpartition("Try ")[2]
    assert any(
        f"{value:g}" in proposed if isinstance(value, float) else key in proposed
        for key, value in run.remedy.items()
    )
    again = PROBLEMS[name](**settings | run.remedy)
    assert again.success, f"{run.message}\n{again.message}"


@pytest.mark.parametrize(("method", "limit"), [("gd", 2), ("momentum", 2 * 1.9), ("nesterov", 2 * 1.9 / 2.8)])
def test_the_limit_in_a_message_is_the_rules_limit_of_stability(method, limit):
    ones = np.c_[X, np.ones(60)]
    for name, steepest in (("bowl", 100), ("raw", np.linalg.eigvalsh(ones.T @ ones / 60)[-1])):
        run = partial(PROBLEMS[name], method=method, batch_size="all")
        assert run(learning_rate=0.97 * limit / steepest).success
        above = run(learning_rate=1.03 * limit / steepest)
        assert above.verdict == "diverged"
        told = re.search(r"above (\S+), .*\((\S+)\)", above.message).groups()
        assert list(map(float, told)) == pytest.approx([limit / steepest, steepest], rel=0.01)


def test_too_slow_says_what_is_to_blame_and_how_many_more_steps_it_needs():
    slow = partial(PROBLEMS["bowl"], method="gd", learning_rate=1e-3)
    message = slow(max_iter=500).message
    more = int(re.search(r"about ([\d,]+) more steps", message)[1].replace(",", ""))
    assert "rate is to blame" in message and slow().nit / 2 < 500 + more < 2 * slow().nit
    assert "scaling is to blame" in PROBLEMS["narrow"](method="gd").message
    assert "scale=True" in PROBLEMS["unscaled"](method="gd", max_iter=300).message


@pytest.mark.parametrize("method", ["auto", "gd", "adam"])
@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("x^3", {"x": -1}),
        ("x + y", {"x": 0, "y": 0}),
        ("y^2 - x^2", {"x": 0.1, "y": 1}),
        ("-log(x)", {"x": 1}),
    ],
)
def test_a_function_that_falls_for_ever_converges_once_it_has_bounds(text, start, method):
    run = tw.minimize(text, start, method=method)
    assert run.verdict == "unbounded" and "bound" in run.message.removeprefix("unbounded"), run.message
    assert np.isfinite([run.fun, *run.x]).all()
    assert tw.minimize(text, start, method=method, bounds=[(-9, 9)] * len(start)).success


@pytest.mark.parametrize("method", ["auto", "gd"])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 1, 2, 2]])
def test_classes_that_separate_converge_once_they_have_a_penalty(labels, method):
    fit = model(tw.Classifier, [[1], [2], [3], [4]], labels, method=method, alpha=0)
    run = fit()
    assert run.verdict == "unbounded" and "alpha" in run.message
    assert fit(**run.remedy).success


@pytest.mark.parametrize(
    "f",
    [
        lambda v: -np.exp(-1e6 * (v @ v)),
        lambda v: (v[0] - 1) ** 2 - np.exp(-((v[1] + 1e-3) ** 2) * 1e6),
        lambda v: min(v @ v, 1e-4),
    ],
)
def test_auto_says_plateau_where_nothing_shows_the_way(f):
    run = tw.minimize(f, [3, 1e3])
    assert run.verdict == "plateau" and "Start it elsewhere" in run.message, run.message
    assert tw.minimize(f, [1e-4, 1e-4]).success


@pytest.mark.parametrize(
    "spoil",
    [
        lambda f, v: f + 1e13,
        lambda f, v: f + 1e-2 * np.random.default_rng(v.view(np.uint64)).random(),
        lambda f, v: np.float32(f + 1e4),
    ],
)
def test_noise_that_hides_the_minimum_is_stalled_until_there_is_a_gradient(spoil):
    fit = function(lambda v: spoil(rosen(v), v), -1.2, 1)
    run = fit()
    assert run.verdict == "stalled" and re.search(r"noise of about \d.* jac", run.message), run.message
    again = fit(jac=rosen_der)
    assert again.success and again.x == pytest.approx([1, 1], abs=1e-5)


@pytest.mark.parametrize("method", ["adagrad", "rmsprop", "adam"])
@pytest.mark.parametrize("name", ["bowl", "cosh", "squared", "logistic"])
def test_an_automatic_rate_never_leaps_on_a_convex_problem(name, method):
    run = PROBLEMS[name](method=method)
    assert run.success and run.history.loss.max() <= 2 * run.history.loss[0]


@pytest.mark.parametrize(
    "spoil",
    [np.negative, np.flip, np.zeros_like, lambda g: g * [1, 0], lambda g: g + [0.1, 0], lambda g: g * np.nan],
)
def test_a_wrong_gradient_is_named(spoil):
    run = tw.minimize(rosen, [-1.2, 1], jac=lambda x: spoil(rosen_der(x)))
    assert run.verdict == "stalled" and "jac is not the gradient" in run.message, run.message


@pytest.mark.parametrize("method", ["gd", "momentum"])
def test_remedies_dont_go_round_in_a_circle(method):
    settings = {"method": method, "learning_rate": 10.0}
    for _ in range(4):
        run = tw.minimize("(x-3)^4", {"x": 0}, **settings)
        settings |= run.remedy
    assert run.success, run.message


@pytest.mark.parametrize("method", ["gd", "momentum"])
def test_a_rate_that_is_proposed_on_a_plateau_is_stable_in_the_well_beyond(method):
    problem = "1 - exp(-x^2 - y^2)", {"x": 2.6, "y": 1}
    settings = {"method": method, "learning_rate": 0.05, "max_iter": 200}
    run = tw.minimize(*problem, **settings)
    assert run.verdict == "too_slow"
    assert tw.minimize(*problem, **settings | run.remedy).success


def test_bounded_chaos_is_oscillation_wherever_it_is_cut_off():
    runs = [
        PROBLEMS["logistic"](method="gd", learning_rate=30.0, max_iter=steps) for steps in range(190, 211)
    ]
    assert [run.verdict for run in runs].count("oscillating") >= 19  # one may end on its highest loss
