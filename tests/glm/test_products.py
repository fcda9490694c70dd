"""Predictions for several outputs, and the Hessians, against NumPy."""

import numpy as np
import pytest
import reference
from scipy.special import softmax

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, as_rows
from thalweg.glm import formulation, hessian
from thalweg.glm.options import Options
from thalweg.kernels.product import linear_map
from thalweg.kernels.storage import NOTHING, readable


@pytest.mark.parametrize("storage", ["dense", "csr"])
@pytest.mark.parametrize("outputs", [2, 7, 8, 9, 21])
def test_predictions_for_any_number_of_outputs(outputs, storage):
    rng = np.random.default_rng(0)
    X, weights = (
        rng.normal(size=(1001, 500)) * (rng.random((1001, 500)) < 0.01),
        rng.normal(size=(501, outputs)),
    )
    rows = readable(as_rows(reference.STORAGES[storage](X)))
    assert np.allclose(linear_map(rows, weights, NOTHING), X @ weights[:-1] + weights[-1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("most_paired", [0, 100])
@pytest.mark.parametrize("storage", ["dense", "csr"])
def test_the_softmax_hessian(storage, most_paired, monkeypatch):
    monkeypatch.setattr(hessian, "MOST_PAIRED", most_paired)
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.7), rng.integers(0, 3, 300) * 1.0
    blocks = InMemory(Block(as_rows(reference.STORAGES[storage](X)), np.arange(300.0) % 5, weight))
    options = Options("logistic", alpha=0)
    objective = formulation.objective_of(
        blocks, formulation.first_pass(blocks, options, 5, None)[0], options, 5, 0
    )
    theta, scaled = rng.normal(size=(5, 5)), np.column_stack([X, np.ones(300)]) * objective.scaling.factor
    expected = sum(
        share * np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p))
        for share, x, p in zip(weight / weight.sum(), scaled, softmax(scaled @ theta, axis=1), strict=True)
    )
    assert hessian.softmax_hessian(objective, theta, np.arange(25)) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("columns", [[0], [20, 5, 3], range(21), [20, *range(3, 19)], range(17)])
def test_the_products_of_short_rows(columns):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(301, 20)) + 1e6 * (np.arange(20) == 0), rng.integers(0, 3, 301) * 1.0
    blocks, options = InMemory(Block(X, X[:, 1].copy(), weight)), Options()
    objective = formulation.objective_of(
        blocks, formulation.first_pass(blocks, options, 0, None)[0], options, 0, 0
    )
    scaling, layout = objective.scaling, hessian.Layout(np.array(columns), len(columns), False)
    scaled = (np.column_stack([X - scaling.centre, np.ones(301)]) * scaling.factor)[:, layout.columns]
    (found,) = hessian.arrowhead_hessians(objective, np.zeros((21, 1)), layout)
    assert found.products == pytest.approx(scaled.T * weight @ scaled / weight.sum(), abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [1, 7, 8, 9, 16, 23, 64, 65])
def test_the_loss_and_gradient_of_short_rows(width, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(601, width)) + 50 * (np.arange(width) % 3 == 0)).astype(dtype)
    y, offset, weight = rng.normal(size=601), rng.normal(size=601), rng.integers(0, 3, 601) * 1.0
    blocks, options = InMemory(Block(X, y, weight, offset)), Options()
    objective = formulation.objective_of(
        blocks, formulation.first_pass(blocks, options, 0, None)[0], options, 0, 0
    )
    scaled = np.column_stack([X - objective.scaling.centre, np.ones(601)]) * objective.scaling.factor
    theta, share = rng.normal(size=width + 1), weight / weight.sum()
    point, residual = objective.evaluate(theta[:, None]), scaled @ theta + offset - y
    assert point.loss == pytest.approx(share @ residual**2 / 2, rel=1e-12)
    assert point.gradient[:, 0] == pytest.approx(share * residual @ scaled, abs=1e-12)
