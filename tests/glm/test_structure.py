"""Large categories and slopes by level, which are eliminated, and the plan that chooses to."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import fit, target_for

from thalweg.blocks.disk import OnDisk
from thalweg.blocks.rows import Block, Coded, as_rows
from thalweg.blocks.scratch import Scratch
from thalweg.glm.costs import Shape
from thalweg.glm.fit import fit_linear
from thalweg.glm.options import Options
from thalweg.glm.plan import plan
from thalweg.kernels.losses import LOSSES


def by_level(level, values=1.0):
    return sp.csr_array((np.broadcast_to(values, len(level)), level, np.arange(len(level) + 1)))


@pytest.mark.parametrize(("loss", "span"), [("squared", 3600), ("squared", 10), ("gamma", 3600)])
def test_a_slope_by_level_on_a_timestamp(loss, span):
    rng, sensor = np.random.default_rng(0), np.arange(30_000) // 10
    time = 1.7e9 + span * rng.random(30_000)
    y = target_for(loss, 3 * rng.normal(size=3000)[sensor] * (time - 1.7e9) / span, rng)
    raw, centred = (
        fit(sp.hstack([by_level(sensor), by_level(sensor, t)], format="csr"), y, loss=loss).run
        for t in (time, time - 1.7e9)
    )
    assert raw.success and "sparse" in raw.method and raw.fun == pytest.approx(centred.fun, rel=1e-6)


@pytest.mark.parametrize("alpha", [0, 1e-12])
def test_levels_with_too_few_rows_for_their_slopes_get_the_answer_of_least_norm(alpha):
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(200), rng.integers(1, 7, 200))
    X = sp.hstack([by_level(level, t) for t in (1.0, *rng.normal(size=(2, len(level))))], format="csr")
    X, y = X[:, rng.permutation(600)], rng.normal(size=len(level))
    result, dense = fit(X, y, alpha=alpha), X.toarray()
    unit = np.ones(600) if alpha else np.sqrt(dense.var(axis=0) / np.minimum(
        (dense > dense.min(axis=0)).mean(axis=0), (dense < dense.max(axis=0)).mean(axis=0)
    ))  # fmt: skip
    least = np.linalg.pinv((dense - dense.mean(axis=0)) / unit, 1e-10) @ y / unit
    assert result.run.success and "sparse" in result.run.method
    np.testing.assert_allclose(result.coef[0], least, atol=1e-3 * np.abs(least).max())


@pytest.mark.parametrize("storage", ["coded", "csr", "disk"])
def test_two_large_weakly_connected_categories(storage):
    rng, rows = np.random.default_rng(0), 100_000
    worker, year = rng.integers(9000, size=rows), rng.integers(10, size=rows)
    firm = (worker // 9 + rng.integers(-3, 4, rows) * (rng.random(rows) < 0.1)).clip(0, 999)
    y = rng.normal(size=9000)[worker] + firm / 100 + year / 10 + rng.normal(size=rows)
    X = sp.hstack([by_level(each) for each in (worker, firm, year)], format="csr")
    if storage == "disk":
        with Scratch() as scratch:
            disk = OnDisk(scratch, 1 << 20)
            disk.append(Block(as_rows(X), y))
            result = fit_linear(disk, Options())
    else:
        coded = Coded(np.empty((rows, 0)), X.indices.reshape(-1, 3).astype(np.int32), X.shape[1])
        result = fit(coded if storage == "coded" else X, y)
    assert result.run.success and result.run.nit <= 2 and not result.run.ending.estimated
    assert np.abs(X.T @ (X @ result.coef[0] + result.intercept - y)).max() < 1e-7


def test_a_hessian_that_fills_in_is_left_to_the_preconditioner(monkeypatch):
    for module in ("costs", "hessian_estimate"):
        monkeypatch.setattr(f"thalweg.glm.{module}.LARGEST_DENSE", 50)
    monkeypatch.setattr("thalweg.glm.plan.LARGEST_ARROWHEAD", 100)
    rng = np.random.default_rng(0)
    X = sp.hstack([by_level(rng.integers(300, size=20_000)) for _ in range(3)], format="csr")
    y = X @ rng.normal(size=900) + rng.normal(size=20_000)
    run = fit(X, y).run
    assert run.success and "sketch" in run.method and run.ending.estimated
    assert run.fun == pytest.approx(sp.linalg.lsqr(X, y, atol=1e-12)[3] ** 2 / 40_000, rel=1e-9)


@pytest.mark.parametrize(
    ("rows", "width", "per_row", "ridge", "solver", "kinds"),
    [
        (10**6, 20, 20, 0, "newton", ["separate"]),
        (10**6, 90_000, 3, 0, "newton", ["sparse"]),
        (10**6, 90_000, 3, 1e-6, "newton", ["nystrom", "sparse"]),
        (10**6, 50_000, 100, 0, "newton", ["nystrom"]),
        (100, 5000, 5000, 1e-2, "row_space", ["nystrom"]),
    ],
)
def test_the_plan_needs_only_the_shape(rows, width, per_row, ridge, solver, kinds):
    filled, ridges = np.append(np.full(width, per_row / width), 1), np.full(bool(ridge) * (width + 1), ridge)
    shape = Shape(
        *(rows, width, rows * per_row, 1, LOSSES["logistic"], np.arange(width + 1), filled, ridges),
        l1=False, condition=lambda: 10, category=slice(0, 0),
        in_memory=True, readable=True, costly=False, remote=False,
    )  # fmt: skip
    chosen = plan(shape)
    assert (chosen.solver, [each.kind for each in chosen.hessians()]) == (solver, kinds)
