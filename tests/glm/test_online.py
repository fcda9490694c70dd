"""`partial_fit` over long streams, whose later chunks take shorter routes than the first."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from reference import objective

import thalweg as tw
from thalweg.glm import online, stream


def dense_stream(rows=6000):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 50, -3], [1, 20, 0.01], (rows, 3))
    return X, X @ [1, 0.1, 100] + rng.normal(size=rows)


def wide_stream(classes):
    rng = np.random.default_rng(1)
    X = sp.random_array((1500, 1200), density=0.01, format="csr", rng=rng)
    z = X @ rng.normal(size=(1200, max(classes, 1)))
    return X, z.argmax(axis=1) if classes else z[:, 0]


def streamed(model, X, y, size, **more):
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], **more)
    return model


def test_the_plain_pass_takes_the_drivers_steps():
    X, y = dense_stream(400)
    plain, watched = (streamed(tw.Regressor(callback=each), X, y, 100) for each in (None, lambda _: None))
    np.testing.assert_allclose(plain.run_.history.loss, watched.run_.history.loss, rtol=0.05)
    plain, watched = (
        streamed(tw.Regressor(callback=each, shuffle=False), X, y, 100) for each in (None, lambda _: None)
    )
    np.testing.assert_allclose(plain.run_.x, watched.run_.x, rtol=1e-9)
    assert plain.run_.message == watched.run_.message


def test_a_long_stream_nears_the_optimum_though_few_chunks_are_measured():
    X, y = dense_stream()
    model = streamed(tw.Classifier(), X, y > y.mean(), 20, classes=[False, True])
    assert model._state.statistics.rows < len(y) / 2 and model.alpha_ == pytest.approx(1 / len(y))
    assert model.score(X, y > y.mean()) > tw.Classifier().fit(X, y > y.mean()).score(X, y > y.mean()) - 0.01
    model = streamed(tw.Regressor(), X, y, 20)
    assert model.score(X, y) > tw.Regressor().fit(X, y).score(X, y) - 0.02
    assert model.run_.fun == pytest.approx(np.mean((model.predict(X[-20:]) - y[-20:]) ** 2) / 2)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 3, column 1"), (1e200, "column 1 .* large")])
def test_a_late_chunk_is_checked_too(value, message):
    X, y = dense_stream()
    model, bad = streamed(tw.Regressor(), X, y, 20), X[:5].copy()
    twin, bad[3, 1] = pickle.loads(pickle.dumps(model)), value
    with pytest.raises(tw.InputError, match=message):
        model.partial_fit(bad, y[:5])
    np.testing.assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)


def test_a_column_that_wakes_late_is_learnt():
    X, y = dense_stream()
    late = np.random.default_rng(2).normal(size=len(y)) * (np.arange(len(y)) >= 5500) * 1e4
    model = streamed(tw.Regressor(), np.column_stack([X, late]), y + 3e-4 * late, 20)
    assert model.coef_[-1] == pytest.approx(3e-4, rel=0.3)


@pytest.mark.parametrize(("classes", "alpha", "intercept"), [(0, 0, True), (0, 1e-3, False), (3, 1e-3, True)])
def test_a_sparse_chunks_own_columns_take_the_steps_of_the_whole(classes, alpha, intercept, monkeypatch):
    X, y = wide_stream(classes)
    kind, more = (tw.Classifier, {"classes": range(classes)}) if classes else (tw.Regressor, {})
    narrow = streamed(kind(alpha=alpha, fit_intercept=intercept, shuffle=False), X, y, 30, **more)
    monkeypatch.setattr(online, "_pass_over_stored_columns", lambda *given: None)
    monkeypatch.setattr(stream, "SCALING_REFRESH", 1)
    whole = streamed(kind(alpha=alpha, fit_intercept=intercept, shuffle=False), X, y, 30, **more)
    assert narrow.run_.landscape is None and whole.run_.landscape is not None
    np.testing.assert_allclose(narrow.predict(X), whole.predict(X), atol=1e-8)
    coef, loss = np.atleast_2d(narrow.coef_), "logistic" if classes else "squared"
    exact = objective(X[-30:].toarray(), y[-30:], coef, np.atleast_1d(narrow.intercept_), loss, 0, alpha)
    assert narrow.run_.fun == pytest.approx(exact)
    bad = X[:30].copy()
    bad.data[0] = np.inf
    monkeypatch.undo()
    with pytest.raises(tw.InputError, match=f"row 0, column {bad.indices[0]}"):
        narrow.partial_fit(bad, y[:30])


def test_a_chunk_leaves_what_a_fit_learnt_of_the_columns_that_it_lacks():
    X, y = dense_stream(200)
    X = np.column_stack([X, np.arange(200) >= 150])
    model = tw.Regressor().fit(X, y + 5 * X[:, -1])
    learnt = model.coef_[-1]
    assert learnt > 4 and model.partial_fit(X[:50], y[:50]).coef_[-1] == pytest.approx(learnt)


def test_a_pickled_stream_holds_no_rows():
    X, y = dense_stream()
    assert len(pickle.dumps(tw.Regressor().partial_fit(X, y))) < X.nbytes / 10


@pytest.mark.parametrize("level", [-2, 0, 4])
def test_counts_are_learnt_one_row_at_a_time(level):
    X, y = dense_stream(400)
    counts = np.random.default_rng(3).poisson(np.exp(level + (y - y.mean()) / 4))
    model, best = streamed(tw.Regressor("poisson"), X, counts, 1), tw.Regressor("poisson").fit(X, counts)
    assert model.score(X, counts) > best.score(X, counts) - 0.05


def test_first_steps_on_rare_columns_do_not_overshoot():
    X, y = wide_stream(0)
    assert streamed(tw.Regressor(), X[:1200], y[:1200], 30).score(X[1200:], y[1200:]) > 0.25


@pytest.mark.parametrize("saved", [False, True])
def test_a_small_chunk_does_not_undo_a_fit(saved, tmp_path):
    X, y = dense_stream(1000)
    model = tw.Classifier().fit(X, y > y.mean())
    before = model.predict_proba(X)
    if saved:
        model.save(tmp_path / "model.json")
        model = tw.load(tmp_path / "model.json")
    assert np.abs(model.partial_fit(X[:20], y[:20] > y.mean()).predict_proba(X) - before).mean() < 0.02


@pytest.mark.parametrize("classes", [0, 3])
def test_a_stream_goes_on_through_its_file(classes, tmp_path):
    X, y = wide_stream(classes)
    kind, more = (tw.Classifier, {"classes": range(classes)}) if classes else (tw.Regressor, {})
    model, unbroken = kind(), streamed(kind(), X, y, 100, **more)
    for first in range(0, len(y), 100):
        model.partial_fit(X[first : first + 100], y[first : first + 100], **more).save(
            tmp_path / "model.json"
        )
        model = tw.load(tmp_path / "model.json")
    assert model.alpha_ == pytest.approx(unbroken.alpha_)
    assert model.score(X, y) == pytest.approx(unbroken.score(X, y), abs=0.05)


def test_a_chunk_without_weight_keeps_the_delta_of_a_fit(tmp_path):
    X, y = dense_stream(300)
    model = tw.Regressor("huber").fit(X, y)
    delta, score = model._model.loss_parameter, model.score(X, y)
    model.partial_fit(X[:1], y[:1], [0]).save(tmp_path / "model.json")
    model = tw.load(tmp_path / "model.json").partial_fit(X[:9], y[:9])
    assert model._model.loss_parameter == delta and model.score(X, y) > score - 0.01
