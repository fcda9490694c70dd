"""The lower bound is a bound, and `converged` and `unbounded` mean what they say."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from optima import Problem, random_problem
from reference import fit, target_for
from scipy.optimize import linprog

import thalweg as tw
from thalweg.glm.certificate import Certificate
from thalweg.glm.duality import duality_gap, intercept_correction
from thalweg.glm.solver import LinearSolver
from thalweg.kernels.losses import LOSSES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def solvers(monkeypatch):
    """The solver of each fit. Every gap is worked out, however far from the optimum."""
    made = []
    monkeypatch.setattr(
        "thalweg.glm.fit.LinearSolver", lambda *given: made.append(LinearSolver(*given)) or made[-1]
    )
    monkeypatch.setattr("thalweg.glm.certificate.PROMISING_SLOPE", 1e6)
    return made


def awkward_problem(seed, loss):
    """A random problem that may be wide, with a near copy of a column and a wild target. Also its twin.

    The twin has the same optimum, or a higher one, in a form that another solver can reach.
    """
    rng = np.random.default_rng([seed, len(loss)])
    problem = random_problem([seed, 1, *loss.encode()], [loss], largest=100)
    X, y, rows = problem.X, problem.y.copy(), len(problem.y)
    if seed % 3 == 0:
        X = np.hstack([X, rng.normal(size=(rows, rows + 5)) * (rng.random((rows, rows + 5)) < 0.1)])
    if seed % 2 == 0 and not LOSSES[loss].classifies:
        y[rng.integers(rows)] = 1e6 if LOSSES[loss].piecewise else 1e3
    hidden = y / y.std() + rng.normal(size=rows)
    near = X[:, 0] + 10 ** rng.uniform(-8, -3) * np.abs(X[:, 0]).max() * hidden
    twin = hidden if not problem.alpha and X[:, 0].any() else near
    return tuple(problem._replace(X=np.column_stack([X, last]), y=y) for last in (near, twin))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", LOSSES)
def test_the_lower_bound_never_exceeds_another_solvers_optimum(loss, seed, solvers):
    problem, twin = awkward_problem(seed, loss)
    optimum = twin.optimum()
    for tol in (0.3, 1e-2, None):
        run = problem.fit(sp.csr_array if seed % 4 < 2 else np.asarray, tol=tol).run
        rounding = 1e-7 * optimum + 1e-12 * run.history.loss[0]
        assert solvers[-1].certificate.lower_bound <= optimum + rounding
        assert run.verdict == "converged" or (run.verdict == "unbounded" and not problem.alpha), run.message
        assert not run.success or run.fun <= optimum * (1 + (tol or LOSSES[loss].tolerance)) + rounding


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", [*LOSSES, "softmax"])
def test_the_gap_holds_where_only_the_intercept_is_wrong(loss, l1_ratio, solvers):
    rng = np.random.default_rng(0)
    X, name = rng.normal(size=(200, 3)) + 2, loss.replace("softmax", "logistic")
    y = target_for(name, X[:, 0] - 2, rng, 2 + (loss == "softmax"))
    Problem(X, y, name, 0.05, l1_ratio).fit()
    best = solvers[-1].solve()[0]
    objective = replace(solvers[-1]._objective, smoothing=0.05 * LOSSES[name].nonsmooth)
    for shift in (1e-3, 0.02, 0.3, 3):
        theta = best.theta.copy()
        theta[-1, 0] += shift
        point = objective.evaluate(theta)
        with np.errstate(all="ignore"):
            bound = duality_gap(objective, point, intercept_correction(objective, point)).lower_bound(
                point.loss
            )
        assert bound <= best.loss * (1 + 1e-12)
        assert shift > 1e-3 or LOSSES[name].nonsmooth or bound > 0.98 * best.loss


@pytest.mark.parametrize(
    ("loss", "classes"), [("logistic", 2), ("logistic", 3), ("hinge", 2), ("squared", 0)]
)
def test_every_bound_of_dual_coordinate_ascent_holds(loss, classes, monkeypatch):
    rng, bounds, offer = np.random.default_rng(0), [], Certificate.offer
    X = sp.random_array((5000, 4000), density=0.005, rng=rng, format="csr") / 3
    y = target_for(loss, 3 * X @ rng.normal(size=4000), rng, classes)
    y[:2000] = 1  # the intercept has far to go
    monkeypatch.setattr(
        Certificate, "offer", lambda self, *given: bounds.append(given[2]) or offer(self, *given)
    )
    runs = [fit(X, y, loss=loss, alpha=1e-3, tol=tol).run for tol in (0.3, 1e-2, 1e-4)]
    assert all(run.success and run.method == "auto: dual coordinate ascent" for run in runs)
    assert max(bounds) <= fit(X, y, loss=loss, alpha=1e-3, tol=1e-8).run.fun


def test_l1_on_powers_of_years():
    rng = np.random.default_rng(0)
    years = rng.uniform(1990, 2025, 200)
    u = (years - 2007) / 17
    y, X = 3 * u + 2 * u**2 + u**3 + 4 * u**4 + rng.normal(size=200), years[:, None] ** np.arange(1, 5)
    problem = Problem(X, y, "quantile", 1e-8, 1.0)
    # The same programme in the powers of u, which a linear solver can tell apart.
    to_years = np.array(
        [np.pad((np.poly1d([1, -2007]) ** k).c[::-1], (0, 4 - k)) / 17**k for k in range(5)]
    ).T
    rows, slack = u[:, None] ** np.arange(5), np.eye(204)
    sides = np.hstack([np.vstack([rows, 1e-8 * to_years[1:]]), slack, -slack])
    costs = np.r_[np.zeros(5), np.full(200, 0.3 / 200), np.ones(4), np.full(200, 0.7 / 200), np.ones(4)]
    optimum = linprog(
        costs, A_eq=sides, b_eq=np.r_[y, np.zeros(4)], bounds=[(None, None)] * 5 + [(0, None)] * 408
    ).fun
    run = problem.fit().run
    assert run.success and run.fun == pytest.approx(optimum, rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"alpha": 1e-3}, {"alpha": 1e-3, "l1_ratio": 1}], ids=str)
@pytest.mark.parametrize(("rows", "slope"), [(200, 2), (200, 1e6), (30_000, 2)])
@pytest.mark.parametrize("loss", ["quantile", "huber"])
def test_one_wild_target(loss, rows, slope, settings):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 1))
    y = 5 + slope * x[:, 0] + rng.normal(size=rows)
    found = []
    for wild in (1000 * slope, 1e13, 1e20, 1e100):
        y[7] = wild
        result = fit(x, y, loss=loss, delta=1.0, **settings)
        assert result.run.success, result.run.message
        found.append(result.coef.item())
    np.testing.assert_allclose(found, found[0], rtol=1e-8 + 1e-2 * (settings == {"alpha": 1e-3}), atol=5e-3)


def test_a_dropped_direction_is_reported():
    rng, years = np.random.default_rng(0), np.arange(1980.0, 2025)
    y = np.sin(years / 4) + rng.normal(size=45) / 10
    assert fit(years[:, None] ** np.arange(1, 7), y).run.ending.dependent
    assert "taken as dependent" in fit(years[:, None] ** np.arange(1, 9), y).run.message
    assert not fit(years[:, None] ** np.arange(1, 3), y).run.ending.dependent
    assert not fit(np.eye(5)[np.arange(45) % 5], y).run.ending.dependent


@pytest.mark.parametrize("nearness", [0, 1e-3, 1e-7])
def test_an_estimate_says_so_and_allows_for_a_near_copy_of_a_rare_column(nearness, monkeypatch):
    monkeypatch.setattr("thalweg.glm.costs.LARGEST_DENSE", 50)
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 250), density=0.01, rng=rng).toarray()
    hidden = rng.normal(size=6000) * (X[:, 100] != 0) * bool(nearness)
    y = X @ rng.normal(size=250) + 3 * hidden + rng.normal(size=6000)
    run = fit(sp.csr_array(np.column_stack([X, X[:, 100] + nearness * hidden])), y).run
    plain = np.column_stack([X, hidden, np.ones(6000)])
    least = np.mean((plain @ np.linalg.lstsq(plain, y)[0] - y) ** 2) / 2
    assert run.success or nearness == 1e-7
    assert not run.success or ("estimate" in run.message and run.fun == pytest.approx(least, rel=1e-6))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("levels", "empty"), [(60, 20), (4000, 2000)])
@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_levels_with_no_events(loss, levels, empty, seed):
    rng = np.random.default_rng(seed)
    level = np.arange(5 * levels) % levels
    x, colour = rng.normal(size=len(level)), rng.choice(["red", "green"], len(level))
    y = (rng.poisson(np.exp(x / 2)) + (np.arange(len(level)) < levels)) * (level >= empty)
    shop = pl.Series([f"s{each:04}" for each in level], dtype=pl.Categorical)
    table = pl.DataFrame({"x": x, "colour": colour, "shop": shop})
    model = tw.Regressor(loss).fit(table, y)
    assert model.run_.verdict == "unbounded" and model.run_.ending.culprits.count == empty
    assert "s0000" in model.run_.message
    rest = tw.Regressor(loss).fit(table.filter(level >= empty), y[level >= empty])
    assert (model.coef_[0], model.intercept_) == pytest.approx((rest.coef_[0], rest.intercept_), abs=1e-4)
    assert model.set_params(**model.run_.remedy).fit(table, y).run_.success


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("huge", [-1e13, -1e15])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_one_huge_value_is_no_separation(loss, huge, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = target_for(loss, X @ [1, -0.5, 0.3], rng, 2)
    X[0, 0], y[0] = huge, 0  # any positive coefficient fits this row perfectly
    result, rest = fit(storage(X), y, loss=loss, alpha=0), fit(X[1:], y[1:], loss=loss, alpha=0)
    assert result.run.verdict == "converged"
    np.testing.assert_allclose(result.coef, rest.coef, rtol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("on_other_rows", [0, 1])
def test_separation_by_the_difference_of_two_columns(on_other_rows, classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(classes, size=300)
    X[20:, 0] = X[20:, 1] = on_other_rows * X[20:, 1]
    y[:20] = X[:20, 0] > X[:20, 1]
    run = fit(X, y, loss="logistic", alpha=0).run
    assert run.verdict == "unbounded" and run.nit < 60


def test_a_base_level_with_no_events():
    level = np.arange(300) % 6
    y = np.random.default_rng(0).poisson(3, 300) * (level > 0)
    assert fit(np.eye(6)[level, 1:], y, loss="poisson").run.verdict == "unbounded"


@pytest.mark.parametrize("loss", ["quantile", "huber"])
@pytest.mark.parametrize("wild", ["a third of the rows", "one heavy row"])
def test_wild_targets_that_hold_much_of_the_weight(loss, wild):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(200, 1)), np.ones(200)
    y, rows = 5 + 2 * x[:, 0] + rng.normal(size=200), slice(66) if wild == "a third of the rows" else 7
    weight[7] = 90 if wild == "one heavy row" else 1
    found = []
    for size in (1e3, 1e20, 1e100):
        y[rows] = size
        found.append(fit(x, y, weight, loss=loss).coef.item())
    np.testing.assert_allclose(found, found[0], atol=0.02)  # `tol` leaves about a hundredth


@pytest.mark.parametrize("far", [-1, 1])
@pytest.mark.parametrize(
    ("loss", "distance"),
    [("huber", 1e13), ("quantile", 1e13), ("gamma", 80), ("poisson", 80), ("logistic", 80)],
)
def test_rows_that_have_lost_their_curvature_are_not_taken_as_fitted(loss, distance, far):
    rng, level = np.random.default_rng(0), np.arange(300) % 5
    X = np.column_stack([rng.normal(size=300), np.eye(5)[level, 1:]])
    y, settings = target_for(loss, X[:, 0] / 2, rng, 2), {"loss": loss, "alpha": 0, "delta": 1.0}
    run = fit(X, y, offset=far * distance * (level == 0), **settings).run  # the base level can take it back
    assert run.verdict == "stalled" or run.fun == pytest.approx(fit(X, y, **settings).run.fun, rel=1e-2)


@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_separation_with_more_columns_than_rows_leaves_usable_coefficients(loss):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(500)[(rng.random(400) ** 3 * 500).astype(int)] for _ in range(2)])
    X = np.vstack([X, X[:60]])
    result = fit(X, target_for(loss, np.zeros(460), rng, 2), loss=loss, alpha=0)
    assert result.run.verdict == "unbounded" and np.abs(result.coef).max() < 1e4


@pytest.mark.parametrize("nearness", [1, 1e-5, 1e-11, 0])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_conjugate_gradients_certify_unless_a_column_is_nearly_a_copy(loss, nearness, monkeypatch):
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 300), density=0.04, rng=rng, data_sampler=rng.standard_normal).toarray()
    hidden = rng.normal(size=6000) * (X[:, 100] != 0)
    y = target_for(loss, X @ rng.normal(size=300) / 9 + hidden, rng, 2)
    exact = fit(np.column_stack([X, hidden if nearness else X[:, 100]]), y, loss=loss, alpha=0, tol=1e-12)
    monkeypatch.setattr("thalweg.glm.plan._most_to_pay_at_once", lambda costs: 0)
    monkeypatch.setattr("thalweg.glm.directions.UNPENALISED_HASTE", 0)
    rows = sp.csr_array(np.column_stack([X, X[:, 100] + nearness * hidden]))
    result = fit(rows, y, loss=loss, alpha=0, tol=1e-6)
    assert result.run.success and "estimate" not in result.run.message
    assert result.run.fun == pytest.approx(exact.run.fun, rel=1e-6)
    assert ("L-BFGS" in result.run.method) == (nearness in (0, 1))
    assert nearness or np.abs(result.coef - exact.coef).max() < 0.02  # the answer of least norm


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_a_close_fit_of_large_counts_keeps_the_digits_of_its_loss(loss, power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = 1e8 + np.round(X @ [5, -2, 0] + 3 * rng.normal(size=200))
    # So near the mean, the deviance is the squared error over the variance 1e8 ** power.
    squares = np.linalg.lstsq(np.column_stack([X, np.ones(200)]), y - 1e8)[1].item()
    run = fit(X, y, loss=loss, alpha=0).run
    assert run.success and run.fun == pytest.approx(squares / 400 / 1e8**power, rel=1e-5, abs=0)
