"""Ridge with far more columns than rows, against linear algebra in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import reference

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block
from thalweg.glm import cross_validation, formulation, plan, row_space
from thalweg.glm.folds import splits
from thalweg.glm.options import Options


def wide(rank, rows=140, width=900):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, width)) / rank**0.5
        + rng.normal(size=width) * 9
    )
    return X, X[:, :5].sum(axis=1) + rng.normal(size=rows), rng


def ridge(X, y, weight, strength, intercept=True):
    """The coefficients and the intercept, by the singular values."""
    means = np.average(np.column_stack([X, y]), axis=0, weights=weight) * intercept
    left, values, right = np.linalg.svd((X - means[:-1]) * weight[:, None] ** 0.5, full_matrices=False)
    coef = values / (values**2 + strength * weight.sum()) * ((y - means[-1]) * weight**0.5 @ left) @ right
    return coef, means[-1] - means[:-1] @ coef


@pytest.fixture
def formed(monkeypatch):
    """The precision of each matrix of the rows' products that is formed."""
    found, build = [], row_space.RowSpace.__init__

    def recording(self, *arguments, **options):
        build(self, *arguments, **options)
        found.append(self._precision.name)

    monkeypatch.setattr(row_space.RowSpace, "__init__", recording)
    return found


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rank, alpha, tol", [(900, 1e-2, None), (900, 1e-2, 1e-11), (20, 1e-4, None)])
def test_products_in_float32_still_reach_the_optimum(rank, alpha, tol, intercept, formed):
    X, y, rng = wide(rank)
    weight = rng.integers(0, 30, len(y)) * 1.0
    fit = reference.fit(X, y, weight, alpha=alpha, tol=tol, fit_intercept=intercept, threads=2)
    best = reference.objective(X, y, *ridge(X, y, weight, alpha, intercept), alpha=alpha, weight=weight)
    assert fit.run.success
    assert reference.objective(X, y, fit.coef, fit.intercept, alpha=alpha, weight=weight) <= best * (
        1 + (tol or 1e-6)
    )
    assert formed == ["float32"] or rank < len(y) or not intercept


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("most_copies", [1, 7])
def test_held_out_losses_equal_those_of_refitting(most_copies, intercept):
    X, y, rng = wide(900, rows=40)
    weight = rng.integers(0, most_copies + 1, len(y)) * 1.0
    blocks, options = InMemory(Block(X, y, weight)), Options(alpha="cv", fit_intercept=intercept)
    statistics, _ = formulation.first_pass(blocks, options, 0, None)
    objective = formulation.objective_of(blocks, statistics, replace(options, alpha=0), 0, 0.0)
    folds = cross_validation._RowSpaceFolds(objective, row_space.RowSpace(objective))
    scaled = X * objective.scaling.factor[:-1]
    for alpha in (1e-5, 1.0):
        expected = 0.0
        for train, test in splits(objective):
            coef, constant = ridge(scaled, y, train.blocks.block.weight, alpha, intercept)
            expected += test.blocks.block.weight @ (scaled @ coef + constant - y) ** 2 / 2
        assert folds.held_out_loss(alpha) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("loss, classes", [("squared", 0), ("logistic", 2), ("logistic", 3)])
def test_cross_validation_forms_the_rows_products_once(loss, classes, formed):
    X, y, rng = wide(900, rows=60)
    y = reference.target_for(loss, y - y.mean(), rng, classes)
    fit = reference.fit(X, y, loss=loss, alpha="cv")
    assert fit.run.success and formed == ["float64"]
    plain = reference.fit(X / X.std(axis=0), y, loss=loss, alpha=fit.alpha * 60 / 59)
    assert fit.run.fun == pytest.approx(plain.run.fun, rel=1e-6)


@pytest.mark.parametrize("rank, expected", [(900, ["float32"]), (20, ["float32", "float64"])])
def test_cross_validation_in_float32_chooses_as_in_float64(rank, expected, formed, monkeypatch):
    X, y, _ = wide(rank, rows=141)
    fit = reference.fit(X, y, alpha="cv")
    assert fit.run.success and formed == expected
    monkeypatch.setattr(row_space, "LEAST_FLOAT32_PRODUCTS", np.inf)
    precise = reference.fit(X, y, alpha="cv")
    assert fit.alpha == precise.alpha and fit.coef == pytest.approx(precise.coef, abs=1e-7)


@pytest.mark.parametrize("loss, classes", [("squared", 0), ("logistic", 2), ("logistic", 3)])
@pytest.mark.parametrize("size", [1e8, 1e16])
def test_timestamps_leave_the_other_columns_their_digits(loss, classes, size, monkeypatch):
    X, y, rng = wide(900, rows=60, width=400)
    y = reference.target_for(loss, y - y.mean(), rng, classes) if classes else y
    units = np.append([size, size / 100], np.ones(398))
    fit = reference.fit(X * units, y, loss=loss, alpha=0.1)
    assert fit.run.success and fit.run.method.endswith("span of the rows")
    # From a million up, the ridge on these two columns is as good as none.
    moderate = X * np.minimum(units, 1e6)
    if not classes:
        best = reference.objective(moderate, y, *ridge(moderate, y, np.ones(60), 0.1), alpha=0.1)
        assert fit.run.fun == pytest.approx(best, rel=1e-6)
    reached = reference.objective(X * units, y, fit.coef, fit.intercept, loss=loss, alpha=0.1)
    monkeypatch.setattr(plan, "LEAST_WIDE", np.inf)
    by_columns = reference.fit(moderate, y, loss=loss, alpha=0.1, tol=1e-8).run
    assert reached == pytest.approx(by_columns.fun, rel=1e-6)
