"""The first pass, against NumPy."""

import numpy as np
import pytest
import reference

from thalweg.blocks.rows import Block, as_rows
from thalweg.glm.statistics import gather_statistics


@pytest.mark.parametrize("storage", reference.STORAGES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rows, width", [(7, 3), (5003, 3), (301, 63), (70, 1300)])
def test_short_and_long_rows_give_numpys_figures(rows, width, weighted, storage):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, (rows, width)) * rng.integers(1, 3, width) * 1.0
    X[:, 0] += 1e9
    weight = rng.integers(1, 4, rows) * 1.0 if weighted else None
    block = Block(as_rows(reference.STORAGES[storage](X)), np.zeros(rows), weight)
    found, weight = gather_statistics(block, width, 0, True), weight if weighted else np.ones(rows)
    mean = np.average(X, axis=0, weights=weight)
    assert found.mean == pytest.approx(mean, rel=1e-13, abs=1e-13)
    assert found.variance == pytest.approx(np.average((X - mean) ** 2, axis=0, weights=weight))
    assert np.array_equal(found.range, (X.min(axis=0), X.max(axis=0)))
    assert np.array_equal(found.at_low, weight @ (found.low == X))
    assert np.array_equal(found.at_high, weight @ (found.high == X))


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, lambda X: X[::-1, ::2]])
def test_rows_of_no_weight_are_not_seen_in_any_layout(layout):
    rng = np.random.default_rng(1)
    X, weight = layout(rng.integers(-3, 4, (30_003, 10)) * 1.0), rng.integers(0, 3, 30_003) * 1.0
    X[weight == 0], X[:, 1] = np.nan, 0
    found = gather_statistics(Block(X, weight, weight), X.shape[1], 0, True)
    X, weight = X[weight > 0], weight[weight > 0]
    assert found.mean == pytest.approx(np.average(X, axis=0, weights=weight))
    assert np.array_equal(found.filled, weight @ (X != 0))
    assert np.array_equal(found.at_low, weight @ (found.low == X))
    assert found.low[:2].tolist() == [-3, np.inf]
