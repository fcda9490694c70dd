"""Coordinate descent on a copy of the working set's columns, against the optimality conditions in NumPy."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp

from thalweg.blocks import memory
from thalweg.glm import column_model, proximal_newton, working_columns
from thalweg.glm.objective import LinearObjective


@pytest.fixture
def only_sweeps(monkeypatch):
    monkeypatch.setattr(proximal_newton._WorkingHessian, "plan", lambda *arguments, **options: None)
    monkeypatch.setattr(memory, "ENTRIES_PER_THREAD", 100)


def table(rng, rows=300):
    """Numbers of many sizes, one far from 0, one constant, and a category."""
    numbers = rng.normal(size=(rows, 6)) * (rng.random((rows, 6)) < [1, 1, 1, 0.3, 0.3, 0])
    levels = np.eye(30)[rng.integers(30, size=rows)]
    z = numbers @ [0.5, -0.5, 0.3, 1, 0, 0] + levels @ rng.normal(size=30) / 2
    return np.hstack([numbers * [1, 30, 1, 0.5, 1, 0] + [0, 0, 1e6, 0, 0, 7], levels]), z


STORAGES = reference.STORAGES | {"coded": lambda X: reference.coded(X, 6)}


@pytest.mark.parametrize("storage", [*STORAGES, "gram"])
@pytest.mark.parametrize("loss, l1_ratio", [("squared", 1), ("logistic", 1), ("poisson", 0.5), ("huber", 1)])
def test_sweeps_meet_the_optimality_conditions(loss, l1_ratio, storage, only_sweeps, monkeypatch):
    monkeypatch.setattr(
        column_model, "dense_costs", lambda *shape: (1e4, 1e3 if storage == "gram" else np.inf)
    )
    rng = np.random.default_rng(0)
    X, z = table(rng)
    y, alpha = reference.target_for(loss, z, rng), 0.004
    weight, offset = rng.integers(0, 4, len(y)).astype(float), rng.normal(size=len(y)) / 5
    X[weight == 0, 0] = 1e100
    settings = {"loss": loss, "alpha": alpha, "l1_ratio": l1_ratio, "delta": 1.0}
    fit = reference.fit(STORAGES.get(storage, np.array)(X), y, weight, offset, threads=3, **settings)
    assert fit.run.success and "coordinate descent" in fit.run.method

    (coef,), kept = fit.coef, weight > 0
    z = (X @ coef + fit.intercept + offset)[kept, None]
    slopes = reference.loss_and_slope(loss, y[kept], z, 1.0)[1][:, 0] * weight[kept] / weight.sum()
    gradient = slopes @ (X[kept] - X[kept].mean(axis=0)) + alpha * (1 - l1_ratio) * coef
    l1, zero = alpha * l1_ratio, coef == 0
    assert 2 < zero.sum() < 33
    assert np.abs(gradient[zero]).max() <= l1
    assert gradient[~zero] == pytest.approx(-l1 * np.sign(coef[~zero]), rel=1e-4)
    assert slopes.sum() == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_wide_lasso_is_the_peers(fit_intercept):
    from sklearn.linear_model import Lasso

    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2000))
    y = X[:, :100] @ rng.normal(size=100) + rng.normal(size=400) + 1
    fit = reference.fit(X, y, alpha=0.3, l1_ratio=1, fit_intercept=fit_intercept)
    peer = Lasso(0.3, fit_intercept=fit_intercept, tol=1e-12).fit(X, y)
    assert fit.run.success and "coordinate descent" in fit.run.method
    assert fit.coef[0] == pytest.approx(peer.coef_, abs=1e-4)
    assert np.array_equal(fit.coef[0] == 0, peer.coef_ == 0)


def test_two_large_categories_take_few_passes():
    rng = np.random.default_rng(0)
    codes = rng.integers(1500, size=(30_000, 2)) + [0, 1500]
    X = sp.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 2)))
    y = reference.target_for("logistic", X @ rng.normal(size=3000), rng)
    run = reference.fit(X, y, loss="logistic", alpha=2e-5, l1_ratio=1).run
    assert run.success and run.nfev <= 8


def test_the_hessian_takes_over_where_sweeps_crawl():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 150)) + rng.normal(size=(3000, 150)) / 300
    run = reference.fit(X, X[:, 0] + rng.normal(size=3000), alpha=1e-6, l1_ratio=1).run
    assert run.success and run.nit < 15 and "Newton" in run.method


def test_a_hessian_of_any_cost_takes_over_where_sweeps_fail(monkeypatch):
    for name in ("AFFORDABLE_COST", "AFFORDABLE_CONSTANT_PASSES", "PASSES_SAVED"):
        monkeypatch.setattr(proximal_newton, name, 0)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    run = reference.fit(X + 1e3, X[:, :9].sum(axis=1), alpha=0.01, l1_ratio=1, fit_intercept=False).run
    assert run.success and run.nit < 15 and "Newton" in run.method


@pytest.mark.parametrize("loss, size", [("squared", 1e-100), ("squared", 1e100), ("poisson", 1e60)])
def test_float32_does_not_limit_the_units(loss, size, only_sweeps):
    rng = np.random.default_rng(0)
    X, z = table(rng)
    y = reference.target_for(loss, z, rng)
    plain = reference.fit(X, y, loss=loss, alpha=0.004, l1_ratio=1)
    scaled = reference.fit(X, y * size, np.full(len(y), 1e50), loss=loss, alpha=0.004 * size, l1_ratio=1)
    assert scaled.run.success and "coordinate descent" in scaled.run.method
    assert scaled.run.fun == pytest.approx(plain.run.fun * size ** (1 + (loss == "squared")), rel=2e-6, abs=0)


def test_a_tall_logistic_fit_starts_from_a_sample(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 30))
    y = reference.target_for("logistic", X[:, :20] @ rng.normal(size=20), rng)
    monkeypatch.setattr(working_columns.WorkingColumns, "budget", lambda *arguments: None)
    cold = reference.fit(X, y, loss="logistic", alpha=0.003, l1_ratio=1).run
    monkeypatch.setattr(proximal_newton, "COSTLY_PASS", 0)
    warm = reference.fit(X, y, loss="logistic", alpha=0.003, l1_ratio=1).run
    assert warm.success and warm.nfev < cold.nfev and warm.fun == pytest.approx(cold.fun, rel=1e-6)


@pytest.mark.parametrize("seed, l1_ratio", [(0, 0.1), (1, 0.1), (2, 0.5), (3, 1)])
def test_a_quantile_fit_does_not_creep_where_the_hessian_lacks_digits(seed, l1_ratio):
    """With more columns than rows and a faint penalty, the rows' curvature dwarfs the penalty's."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(1.5, size=(20, 120))
    y = X[:, :60] @ rng.normal(size=60) + rng.normal(size=20)
    run = reference.fit(X, y, loss="quantile", quantile=0.9, alpha=1e-6, l1_ratio=l1_ratio).run
    assert run.success and run.nit < 200


def test_a_growing_gram_matrix_gives_the_peers_lasso(only_sweeps, monkeypatch):
    from sklearn.linear_model import Lasso

    monkeypatch.setattr(column_model, "dense_costs", lambda *shape: (1e4, 1e3))
    monkeypatch.setattr(working_columns, "CHEAP_COPY", 0)
    monkeypatch.setattr(proximal_newton, "LEAST_WORKING_SET", 6)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 90)).cumsum(axis=1)
    y = X[:, ::2] @ rng.normal(size=45) + rng.normal(size=500)
    fit, peer = reference.fit(X, y, alpha=0.05, l1_ratio=1), Lasso(0.05, tol=1e-12, max_iter=10**5).fit(X, y)
    assert fit.run.success and 2 < fit.run.nit < 12 and "coordinate descent" in fit.run.method
    assert fit.coef[0] == pytest.approx(peer.coef_, abs=1e-5)


@pytest.mark.parametrize("seed, shape", list(enumerate([(2000, 20)] * 4 + [(300, 900)] * 2)))
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_timestamp_in_nanoseconds_is_certified(loss, seed, shape):
    """Its scaled L1 strength is below the gradient's rounding."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    y = reference.target_for(loss, X[:, :5].sum(axis=1), rng)
    in_seconds, in_nanoseconds = (
        reference.fit(
            np.column_stack([(55 + X[:, 0]) * year, X[:, 1:]]), y, loss=loss, alpha=0.01, l1_ratio=1
        ).run
        for year in (3e7, 3e16)
    )
    assert in_nanoseconds.success and in_nanoseconds.fun == pytest.approx(in_seconds.fun, rel=1e-6)


def test_a_sample_of_one_class_is_soon_given_up(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(12_000, 30)), np.zeros(12_000)
    y[[7, 6007]] = 1
    rows, evaluate = [], LinearObjective.evaluate
    monkeypatch.setattr(
        LinearObjective, "evaluate", lambda *given: rows.append(given[0].blocks.rows) or evaluate(*given)
    )
    monkeypatch.setattr(working_columns.WorkingColumns, "budget", lambda *arguments: None)
    monkeypatch.setattr(proximal_newton, "COSTLY_PASS", 0)
    assert reference.fit(X, y, loss="logistic", alpha=1e-5, l1_ratio=1).run.success
    assert 0 < sum(count < len(y) for count in rows) < 50


@pytest.mark.parametrize("storage", STORAGES)
def test_mostly_weightless_rows_cost_no_steps(storage):
    rng = np.random.default_rng(0)
    X, z = table(rng, 3000)
    y, kept = reference.target_for("logistic", z, rng), np.arange(3000) >= 2700
    settings = {"loss": "logistic", "alpha": 0.004, "l1_ratio": 1}
    weighted = reference.fit(STORAGES[storage](X), y, 1.0 * kept, **settings)
    alone = reference.fit(STORAGES[storage](X[kept]), y[kept], **settings)
    assert weighted.run.success and weighted.run.nfev <= alone.run.nfev + 1
    assert weighted.coef == pytest.approx(alone.coef, abs=1e-6)


def test_few_rows_keep_the_models_of_correlated_columns_small(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 2000)) + rng.normal(size=(60, 2000)) / 10
    y = reference.target_for("poisson", X[:, 0] / X[:, 0].std(), rng)
    sizes, minimise = [], column_model.ModelSolver.minimise

    def recording(solver, model, *limits):
        sizes.append(len(model.slots))
        return minimise(solver, model, *limits)

    monkeypatch.setattr(column_model.ModelSolver, "minimise", recording)
    fit = reference.fit(X, y, loss="poisson", alpha=0.002, l1_ratio=1)
    gradient = X.T @ (np.exp(X @ fit.coef[0] + fit.intercept) - y) / len(y)
    assert fit.run.success and np.abs(gradient).max() == pytest.approx(0.002, rel=1e-5)
    assert max(sizes) < 3 * len(y)
