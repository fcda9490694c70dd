"""The fused pass over a narrow array, against the general passes and NumPy's solve."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from optima import Problem
from reference import target_for

import thalweg as tw
from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Coded, densify
from thalweg.blocks.source import sample_of
from thalweg.glm import formulation
from thalweg.glm.hessian import hessian_vector_products
from thalweg.glm.narrow import ExactNewton, SmallPivot
from thalweg.glm.options import Options
from thalweg.glm.scaling import for_rules


def objective_of(block, loss, classes=0, alpha=0.01, threads=1):
    blocks, options = InMemory(block, threads), Options(loss, alpha)
    statistics, _ = formulation.first_pass(blocks, options, classes, None)
    return formulation.objective_of(blocks, statistics, options, classes, alpha)


@pytest.mark.parametrize(
    ("loss", "classes"), [("squared", 0), ("poisson", 0), ("logistic", 2), ("logistic", 3), ("logistic", 4)]
)
@pytest.mark.parametrize(("rows", "width"), [(5, 1), (191, 7), (200, 8), (1003, 18), (30_001, 15)])
@pytest.mark.parametrize("weighted", [False, True])
def test_one_pass_gives_the_objective_and_newtons_direction(loss, classes, rows, width, weighted):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, width)) * rng.uniform(0.1, 10, width)
    X[:, 0] += 1e6
    X[:, 3:4] = 2.0
    weight, offset = (rng.integers(0, 3, rows) * 1.0, rng.normal(size=rows)) if weighted else (None, None)
    block = Block(X, np.arange(rows) % (classes or 5) * 1.0, weight, offset)
    objective = objective_of(block, loss, classes, threads=2)
    live = objective.scaling.factor[:, None] > 0
    theta = rng.normal(size=(width + 1, objective.outputs)) / width * live
    theta -= objective.softmax * theta.mean(axis=1, keepdims=True)
    newton, expected = ExactNewton.of(objective), objective.evaluate(theta)
    point = newton.evaluate(theta)
    step = newton.step(objective, point, False)
    assert point.loss == pytest.approx(expected.loss, rel=1e-12)
    assert point.gradient == pytest.approx(expected.gradient, abs=1e-11)
    curved = hessian_vector_products(objective, theta, step.direction[:, None])[:, 0]
    assert curved == pytest.approx(-point.gradient, abs=1e-10)
    assert step.slope == pytest.approx(np.vdot(step.direction, point.gradient))
    null = objective.null_model()
    assert newton.constant_loss(null, False) == pytest.approx(objective.constant_loss(null[-1]), rel=1e-12)


def test_a_dependence_that_only_pivoting_shows_is_left_to_the_general_route():
    rng = np.random.default_rng(0)
    one, other = rng.normal(size=(2, 100))
    X = np.column_stack([one, one + 1e-4 * other, other])
    objective = objective_of(Block(X, rng.normal(size=100)), "squared", alpha=0)
    newton = ExactNewton.of(objective)
    with pytest.raises(SmallPivot):
        newton.step(objective, newton.evaluate(objective.null_model()), False)


@pytest.mark.parametrize(("loss", "classes"), [("squared", 0), ("logistic", 3)])
@pytest.mark.parametrize("numbers", [0, 3])
def test_a_tables_codes_are_swept_as_their_columns(loss, classes, numbers):
    rng = np.random.default_rng(9)
    codes = np.column_stack([rng.random(301) < 0.8, rng.integers(2, 6, 301)]).astype(np.int32) + numbers
    codes[::7, 1] = -1
    table, y = Coded(rng.normal(5, 1, (301, numbers)), codes, numbers + 6), np.arange(301.0) % 3
    coded, dense = (objective_of(Block(rows, y), loss, classes) for rows in (table, densify(table)))
    scaling = for_rules(dense.statistics, intercept=True, scale=True)  # it centres a common level too
    theta = rng.normal(size=(numbers + 7, dense.outputs)) / 3
    found, expected = (ExactNewton.of(replace(each, scaling=scaling)) for each in (coded, dense))
    found, expected = (each.step(dense, each.evaluate(theta), False) for each in (found, expected))
    assert found.direction == pytest.approx(expected.direction, rel=1e-10)


def exact_least_squares(X, y, weight):
    """By Gauss-Jordan elimination of the normal equations, in fractions. The intercept comes last."""
    rows, weight = (np.vectorize(Fraction)(each) for each in (np.column_stack([X, X[:, 0] ** 0, y]), weight))
    system = (rows.T * weight)[:-1] @ rows
    for at in range(len(system)):
        pivot = system[at] / system[at, at]
        system -= np.outer(system[:, at], pivot)
        system[at] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_a_polynomial_of_high_degree_keeps_its_digits(storage, seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.uniform(-9, -3, 60), 1.0 * rng.integers(0, 3, 60)
    X, y = x[:, None] ** np.arange(1, 11), np.tanh(x + 6) + rng.normal(size=60) / 300
    model = tw.Regressor().fit(storage(X), y, weight)
    assert model.run_.success
    assert np.append(model.coef_, model.intercept_) == pytest.approx(
        exact_least_squares(X, y, weight), rel=1e-8
    )


def one_hot_table(rng, rows):
    """A number, two crossed categories with every level, one nested in the first, and a repeated level."""
    town, kind = rng.integers(0, 6, rows), rng.integers(0, 3, rows)
    levels = np.hstack([np.eye(6)[town], np.eye(3)[kind], np.eye(2)[town // 3], np.eye(3)[kind, :1]])
    return np.column_stack([rng.normal(size=rows), levels])


@pytest.mark.parametrize(
    ("loss", "classes"), [("squared", 2), ("poisson", 2), ("gamma", 2), ("logistic", 2), ("logistic", 3)]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [400, 30_000])
def test_every_level_of_a_category_needs_no_plan(loss, classes, intercept, rows, monkeypatch):
    rng = np.random.default_rng(5)
    X, weight = one_hot_table(rng, rows), rng.integers(0, 3, rows)
    y = target_for(loss, X @ rng.normal(size=13) / 4, rng, classes)
    model = (tw.Classifier if loss == "logistic" else tw.Regressor)(loss, alpha=0, fit_intercept=intercept)
    general = model.fit(sp.csr_array(X), y, weight).coef_
    monkeypatch.delattr("thalweg.glm.solver.plan")
    assert model.fit(X, y, weight).run_.success
    assert model.coef_ == pytest.approx(general, abs=1e-8 if rows < 1000 else 3e-3)


@pytest.mark.parametrize("alpha", [1e-7, 1e-12, 1e-200])
def test_a_faint_ridge_settles_dependent_levels_from_any_start(alpha):
    rng = np.random.default_rng(6)
    X, y = one_hot_table(rng, 300), rng.normal(size=300)
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    expected = right.T @ (left.T @ y * (values > 1e-9) * values / (values**2 + 300 * alpha))
    model = tw.Regressor(alpha=alpha, warm_start=True)
    assert model.fit(X, y).coef_ == pytest.approx(expected, abs=1e-12)
    model.fit(X[::-1] * rng.uniform(1, 2, X.shape), 1e3 * y)
    assert model.fit(X, y).coef_ == pytest.approx(expected, abs=1e-10)
    assert model.run_.fun == pytest.approx(
        np.mean((model.predict(X) - y) ** 2) / 2 + alpha * expected @ expected / 2, rel=1e-9
    )


@pytest.mark.parametrize("light", [1e-6, 1e-11, 1e-16])
def test_one_light_row_that_breaks_a_dependence_counts(light):
    rng = np.random.default_rng(7)
    X, y, weight = one_hot_table(rng, 300), rng.normal(size=300), np.ones(300)
    X[0, 1:7], y[0], weight[0] = 0, 10 / light**0.5, light
    model = tw.Regressor().fit(X, y, weight)
    assert model.run_.success and model.predict(X[:1]) == pytest.approx(y[0], rel=1e-3)


def test_a_level_with_no_events_leaves_the_other_levels_as_they_are():
    rng = np.random.default_rng(8)
    level = np.arange(200) % 4
    X, y = np.eye(4)[level], rng.poisson(3, 200) * (level > 0)
    with pytest.warns(Warning):
        dense, sparse = (tw.Regressor("poisson").fit(rows, y) for rows in (X, sp.csr_array(X)))
    assert dense.run_.verdict == "unbounded"
    assert dense.coef_[1:] == pytest.approx(sparse.coef_[1:], abs=1e-6)


@pytest.mark.parametrize(("loss", "classes"), [("poisson", 2), ("logistic", 2), ("logistic", 4)])
def test_a_start_from_a_sample_that_misses_a_rare_column(loss, classes):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(30_000, 12)) / 4
    X[:, 0] = np.arange(len(X)) < 3
    problem = Problem(X, target_for(loss, X @ rng.normal(size=12), rng, classes), loss, alpha=1e-5)
    found, general = problem.fit().run, problem.fit(sp.csr_array).run
    assert found.success and found.fun == pytest.approx(general.fun, rel=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_long_columns_in_fortran_order_are_read_where_they_lie(threads):
    rng = np.random.default_rng(2)
    X, y = rng.integers(-2, 3, (90_001, 5)) + [1e6, 0, 0, 0.5, 0], rng.normal(size=90_001)
    by_rows, by_columns = (
        objective_of(Block(each, y), "squared", alpha=0, threads=threads)
        for each in (X, np.asfortranarray(X))
    )
    for name in ("mean", "variance", "low", "high", "at_low", "at_high"):
        assert getattr(by_columns.statistics, name) == pytest.approx(getattr(by_rows.statistics, name))
    theta = rng.normal(size=(6, 1))
    assert ExactNewton.of(by_columns).evaluate(theta).gradient == pytest.approx(
        by_rows.evaluate(theta).gradient
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_of_no_weight_may_hold_huge_numbers(classes):
    rng = np.random.default_rng(3)
    X, y, weight = rng.normal(size=(300, 4)), np.arange(300) % classes, 1.0 * (np.arange(300) >= 20)
    X[:20] = 1.7e308
    expected = tw.Classifier().fit(X[20:], y[20:]).coef_
    assert tw.Classifier().fit(X, y, weight).coef_ == pytest.approx(expected, abs=1e-10)


def test_a_sample_of_no_weight_is_not_solved():
    rng = np.random.default_rng(4)
    X, y, weight = rng.normal(size=(40_000, 8)), np.arange(40_000) % 2, np.ones(40_000)
    objective = objective_of(Block(X, y * 1.0), "logistic", 2)
    (picked,) = sample_of(Block(X, np.arange(40_000)), ExactNewton.of(objective).share)
    weight[picked.target] = 0
    expected = tw.Classifier().fit(X[weight > 0], y[weight > 0]).run_.fun
    assert tw.Classifier().fit(X, y, weight).run_.fun == pytest.approx(expected, rel=1e-6)
