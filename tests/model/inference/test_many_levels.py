"""Robust errors of short rows, which are summed as they are stored, are those of the textbook's formula."""

import numpy as np
import polars as pl
import pytest

import thalweg as tw
from thalweg.glm import hessian
from thalweg.model.inference import sandwich

ROWS, LEVELS = 900, 150


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("apart", [1, 1e-6], ids=["plain", "nearly dependent"])
@pytest.mark.parametrize("weighted", [False, True])
def test_robust_errors_with_a_large_category(loss, apart, weighted, monkeypatch):
    monkeypatch.setattr(hessian, "SPARSE_TILE_ENTRIES", 500)
    random, level = np.random.default_rng(0), np.arange(ROWS) % LEVELS
    x, z = random.normal(size=(2, ROWS))
    y, weight = 1.0 + random.poisson(np.exp(x / 2)), random.integers(4, size=ROWS) + (np.arange(ROWS) < 300)
    weight = weight if weighted else np.ones(ROWS)
    table = pl.DataFrame({"y": y, "x": 1e4 + x, "z": x + apart * z, "c": level})
    dense, calls = sandwich._products_in_basis, []
    monkeypatch.setattr(sandwich, "_products_in_basis", lambda *given: calls.append(1) or dense(*given))
    model = tw.Regressor(loss, formula="y ~ x + z + C(c, base=0)", cov_type="HC1")
    mean = model.fit(table, sample_weight=weight if weighted else None).predict(table)

    X = np.column_stack([np.ones(ROWS), x, z, np.eye(LEVELS)[level, 1:]])
    bread = np.linalg.inv(X.T * weight * (mean if loss == "poisson" else 1) @ X)
    variances = np.diag(bread @ (X.T * weight * (y - mean) ** 2 @ X) @ bread)
    variances = variances * (weight.sum() / (weight.sum() - X.shape[1]) if loss == "squared" else 1)
    errors = model.coef_table_["std_error"].to_numpy()
    np.testing.assert_allclose(
        errors[2:] * np.r_[apart, np.ones(LEVELS - 1)], variances[2:] ** 0.5, rtol=1e-6
    )
    assert bool(calls) == (apart < 1)
