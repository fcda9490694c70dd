"""Each rule's iterates on a model equal the formulas, whatever the storage."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from reference import coded, fit, iterates, objective, target_for

import thalweg as tw
from thalweg.glm import sgd
from thalweg.glm.shuffling import shuffled
from thalweg.glm.steps import Stepper
from thalweg.kernels.losses import LOSSES
from thalweg.kernels.sgd import LazyUpdate

METHODS = ["sgd", "adagrad", "momentum", "nesterov", "rmsprop", "adam"]
PENALTIES = [(0.0, 0.0), (0.1, 0.0), (0.02, 0.5), (0.01, 1.0)]
EXACT = {"learning_rate": 0.05, "shuffle": False, "tol": 0, "max_iter": 3}


def sparse_problem(loss="squared", classes=2):
    """So few entries that the columns which a batch leaves out have to catch up."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23, 60)) * (rng.random((23, 60)) < 0.05)
    return X, target_for(loss, X.sum(axis=1), rng, classes), rng.uniform(0.5, 3, 23)


def thetas(result):
    outputs = len(result.intercept)
    x = result.run.history.x[1:]
    return np.dstack([x[:, :-outputs].reshape(len(x), outputs, -1), x[:, -outputs:]])


@pytest.fixture(params=["every update", "each pass"])
def recording(request, monkeypatch):
    if request.param == "each pass":
        monkeypatch.setattr(sgd, "EVERY_UPDATE_WORK", 0)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("method", METHODS)
def test_iterates_equal_the_formulas(method, storage, recording):
    X, y, weight = sparse_problem()
    for schedule, batch, (alpha, l1_ratio) in product(
        ["constant", "inverse_sqrt", "cosine"], [1, 4, 23], PENALTIES
    ):
        penalty = {"alpha": alpha, "l1_ratio": l1_ratio}
        result = fit(
            storage(X),
            y,
            weight,
            method=method,
            schedule=schedule,
            batch_size=batch,
            scale=False,
            **penalty,
            **EXACT,
        )
        expected = iterates(X, y, method, 0.05, schedule, batch, 3, "squared", weight=weight, **penalty)
        expected = expected[result.run.history.step[1:] - 1]
        np.testing.assert_allclose(
            thetas(result), expected, atol=1e-9, err_msg=str((schedule, batch, penalty))
        )
        assert result.run.history.step[-1] == 3 * -(-23 // batch)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    ("loss", "classes"), [*((loss, 2) for loss in LOSSES), ("logistic", 3), ("hinge", 3)]
)
def test_every_loss_works_with_the_rules(loss, classes, storage):
    X, y, _ = sparse_problem(loss, classes)
    shape = {"huber": 0.7, "quantile": 0.3, "tweedie": 1.3}.get(loss, 0.0)
    settings = {"loss": loss, "delta": 0.7, "quantile": 0.3, "power": 1.3, "alpha": 0.1, "scale": False}
    for method, batch in product(["sgd", "nesterov"], [1, 5]):
        result = fit(
            storage(X), y, method=method, batch_size=batch, **settings, **EXACT | {"learning_rate": 0.005}
        )
        expected = iterates(X, y, method, 0.005, "constant", batch, 3, loss, alpha=0.1, shape=shape)
        np.testing.assert_allclose(thetas(result), expected, rtol=1e-7, atol=1e-9)
        assert result.run.fun == pytest.approx(
            objective(X, y, result.coef, result.intercept, loss, shape, 0.1)
        )


@pytest.mark.parametrize("method", ["sgd", "adagrad", "momentum"])
def test_scaling_gives_every_storage_the_same_iterates(method, recording):
    rng = np.random.default_rng(1)
    levels = np.eye(91)[np.where(rng.random(50) < 0.6, 0, rng.integers(0, 91, 50))][:, :90]
    X = np.column_stack([rng.normal(1e6, 3, 50), rng.integers(0, 4, 50), rng.random(50) < 0.1, levels])
    y = X[:, 1] + rng.normal(size=50)
    for batch, schedule, (alpha, l1_ratio) in product([1, 3], ["constant", "inverse_sqrt"], PENALTIES):
        settings = {
            "method": method,
            "batch_size": batch,
            "schedule": schedule,
            "alpha": alpha,
            "l1_ratio": l1_ratio,
        }
        dense, *others = (fit(rows, y, **settings, **EXACT) for rows in (X, sp.csr_array(X), coded(X, 3)))
        for other in others:
            np.testing.assert_allclose(other.coef, dense.coef, atol=1e-8, err_msg=str(settings))


def test_a_rate_applies_to_columns_of_mean_0_and_variance_1():
    rng = np.random.default_rng(2)
    X, y = rng.normal([5, -300], [0.1, 40], (30, 2)), rng.normal(size=30)
    result = fit(X, y, method="gd", **EXACT)
    expected = iterates((X - X.mean(0)) / X.std(0), y, "gd", 0.05, "constant", 30, 3, "squared")[-1, 0]
    np.testing.assert_allclose(result.coef[0] * X.std(0), expected[:-1])


@pytest.mark.parametrize(
    ("method", "batch"), [("sgd", 1), ("nesterov", 700), ("gd", "all"), ("nesterov", "all")]
)
def test_large_data_takes_the_same_steps(method, batch, monkeypatch):
    monkeypatch.setattr(sgd, "CALL_WORK", 3e5)
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(2000, 600)) / 30, rng.normal(size=2000)
    result = fit(
        X, y, threads=2, method=method, batch_size=batch, scale=False, alpha=1e-3, l1_ratio=0.1, **EXACT
    )
    expected = iterates(
        X, y, method, 0.05, "constant", 2000 if batch == "all" else batch, 3, "squared", 1e-3, 0.1
    )
    np.testing.assert_allclose(thetas(result)[-1], expected[-1], atol=1e-10)


@pytest.mark.parametrize(
    ("method", "alpha"), [("momentum", 0), ("nesterov", 0.01), ("rmsprop", 0), ("adagrad", 0)]
)
def test_a_column_catches_up_after_thousands_of_steps(method, alpha, monkeypatch):
    monkeypatch.setattr(sgd, "EVERY_UPDATE_WORK", 0)  # a record brings every column up to date
    rng = np.random.default_rng(4)
    X, y = np.zeros((2500, 12)), rng.normal(size=2500)
    X[np.arange(2500), rng.integers(0, 8, 2500)] = 1
    X[[3, 2400], 8] = X[[10, 1034], 9] = X[0, 10] = 2
    settings = EXACT | {"learning_rate": 0.002, "max_iter": 2}
    result = fit(sp.csr_array(X), y, method=method, batch_size=1, alpha=alpha, scale=False, **settings)
    expected = iterates(X, y, method, 0.002, "constant", 1, 2, "squared", alpha)
    np.testing.assert_allclose(thetas(result)[-1], expected[-1], atol=1e-10)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 16, 33])
def test_dense_rows_of_any_width_take_the_same_steps(width):
    rng = np.random.default_rng(width)
    X, y = rng.normal(size=(400, width)), rng.normal(size=400)
    result = fit(X, y, method="adam", batch_size=1, alpha=0.1, scale=False, **EXACT)
    expected = iterates(X, y, "adam", 0.05, "constant", 1, 3, "squared", 0.1)
    np.testing.assert_allclose(thetas(result)[-1], expected[-1], atol=1e-9)


def test_a_rule_of_ones_own_works_on_a_model():
    @dataclass(frozen=True)
    class Halved(tw.Rule):
        def step(self, gradient, velocity, squares, rate, t):
            return -rate / 2 * gradient, velocity, squares

    X, y, _ = sparse_problem()
    result = fit(X, y, method=Halved(), batch_size=4, scale=False, **EXACT)
    np.testing.assert_allclose(
        thetas(result)[-1], iterates(X, y, "sgd", 0.025, "constant", 4, 3, "squared")[-1]
    )


@pytest.mark.parametrize(
    ("method", "alpha", "l1_ratio", "schedule"),
    [
        *((method, 0, 0, "inverse_sqrt") for method in METHODS[:-1]),
        *((method, 0.1, 0, "constant") for method in ("sgd", "momentum", "nesterov")),
        ("sgd", 0.1, 0.5, "cosine"),
    ],
)
def test_sparse_steps_skip_idle_columns_wherever_that_is_exact(
    method, alpha, l1_ratio, schedule, monkeypatch
):
    chosen, real = [], Stepper.lazy_update
    monkeypatch.setattr(Stepper, "lazy_update", lambda *given: chosen.append(real(*given)) or chosen[-1])
    X, y, _ = sparse_problem()
    fit(
        sp.csr_array(X),
        y,
        method=method,
        alpha=alpha,
        l1_ratio=l1_ratio,
        schedule=schedule,
        scale=False,
        **EXACT,
    )
    assert chosen and not set(chosen) & {LazyUpdate.NONE, LazyUpdate.DEFER}


def test_a_large_shuffle_is_a_permutation_that_mixes_a_sorted_file():
    order = shuffled(300_007, 160, np.random.default_rng(0))
    assert np.array_equal(np.sort(order), np.arange(300_007))
    second_half = (order[-299_000:] > 150_000).reshape(-1, 200).mean(axis=1)
    assert second_half.min() > 0.4 and second_half.max() < 0.6
