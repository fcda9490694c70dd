"""The start from a 16-bit copy of dense rows changes the speed, and nothing that is claimed."""

import numpy as np
import pytest
from optima import Problem
from reference import target_for

from thalweg.glm.rounded import on_rounded_rows


@pytest.fixture(autouse=True)
def _round_small_arrays(monkeypatch):
    monkeypatch.setattr("thalweg.glm.costs.LEAST_ROUNDED", 0)
    monkeypatch.setattr("thalweg.glm.costs.LEAST_ROUNDED_WIDTH", 0)


def awkward(loss, seed, outlier=1.0):
    """Correlated columns in any units, with a constant, an indicator, and a wild row of no weight."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(2003, 131)) + rng.normal(size=(2003, 1))
    Z[:, 0], Z[:, 1] = 1, Z[:, 1] > 1
    y = target_for(loss, Z @ rng.normal(size=131) / 20, rng, 2)
    X, weight = (Z + 30 * (np.arange(131) % 7 == 3)) * 10 ** rng.uniform(-1, 1, 131), rng.uniform(0, 2, 2003)
    X[5, 4:], weight[5] = 0.0, 0.0
    X[6, 2] *= outlier
    return Problem(X, y, loss, 1e-3, weight=weight, offset=rng.normal(size=2003) / 5)


@pytest.mark.parametrize(("loss", "outlier"), [("logistic", 1), ("logistic", 1e7), ("poisson", 1)])
def test_the_optimum_is_that_of_the_true_rows(loss, outlier, monkeypatch):
    problem = awkward(loss, 0, outlier)
    result = problem.fit(threads=2)
    assert result.run.success and "rounded rows" in result.run.method
    assert result.run.fun == pytest.approx(problem.objective(result.coef, result.intercept), rel=1e-10)
    monkeypatch.setattr("thalweg.glm.costs.MOST_ROUNDED", 0)
    assert result.run.fun <= problem.fit(tol=1e-10).run.fun * (1 + 1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_copy_has_nearly_the_same_value_and_gradient(intercept):
    objective = awkward("logistic", 1).fit(fit_intercept=intercept, max_iter=1).objective
    theta = np.random.default_rng(0).normal(size=(132, 1)) / 30 * (objective.scaling.factor > 0)[:, None]
    exact, rough = objective.evaluate(theta), on_rounded_rows(objective).evaluate(theta)
    assert rough.value == pytest.approx(exact.value, rel=1e-6)
    np.testing.assert_allclose(rough.gradient, exact.gradient, atol=1e-5)


def test_several_classes_start_on_a_sparse_copy(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 700)) * (rng.random((2000, 700)) < 0.1)
    X[:, 0] += 100
    problem = Problem(
        X, target_for("logistic", X[:, 1:] @ rng.normal(size=699) / 3, rng, 6), "logistic", 3e-3
    )
    result = problem.fit()
    assert result.run.success and "rounded rows" in result.run.method
    monkeypatch.setattr("thalweg.glm.costs.MOST_ROUNDED", 0)
    assert result.run.fun == pytest.approx(problem.fit(tol=1e-10).run.fun, rel=1e-6)
