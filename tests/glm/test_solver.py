"""`auto` on linear models, against other solvers' optima."""

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from optima import Problem, random_problem
from reference import coded, fit, target_for
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.metrics import log_loss

from thalweg import Classifier
from thalweg.blocks.disk import OnDisk
from thalweg.blocks.rows import Block, as_rows
from thalweg.blocks.scratch import Scratch
from thalweg.errors import InputError
from thalweg.glm.coordinate_descent import minimise_quadratic
from thalweg.glm.fit import fit_linear
from thalweg.glm.options import Options
from thalweg.kernels import elementary, losses  # noqa: F401 (compiles exp and log)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_optimal(problem, result):
    tol = 1e-4 if problem.loss in ("hinge", "quantile") else 1e-6
    reached, rounding = problem.objective(result.coef, result.intercept), 1e-12 * result.run.history.loss[0]
    assert result.run.verdict == "converged", result.run.message
    assert reached <= problem.optimum() * (1 + tol) + rounding
    assert result.run.fun == pytest.approx(reached, rel=1e-7, abs=rounding)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("loss", losses.LOSSES)
def test_random_problems_reach_the_optimum(loss, seed):
    problem = random_problem([seed, *loss.encode()], [loss], largest=150)
    result = problem.fit(sp.csr_array if seed % 2 else np.asarray)
    if result.run.verdict == "unbounded":
        # Only a loss that fades away can lack a minimum, and a ridge gives it one.
        assert not problem.alpha and loss in ("logistic", "poisson", "tweedie")
        problem = problem._replace(alpha=0.01)
        result = problem.fit()
    assert_optimal(problem, result)


def shaped(loss, rows, width, filled=1.0, classes=2, **penalty):
    rng = np.random.default_rng(rows + width)
    X = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1)) / 2) * (
        rng.random((rows, width)) < filled
    )
    X /= (width * filled) ** 0.5
    return Problem(X, target_for(loss, 2 * X @ rng.normal(size=width), rng, classes), loss, **penalty)


@pytest.mark.parametrize(
    ("way", "problem"),
    [
        ("sample of the rows", lambda: shaped("logistic", 80_000, 60, alpha=1e-5)),
        ("sample of the rows", lambda: shaped("poisson", 80_000, 60)),
        ("dual coordinate ascent", lambda: shaped("logistic", 5000, 4000, 0.01, alpha=1 / 3000)),
        ("dual coordinate ascent", lambda: shaped("logistic", 2000, 1500, 0.01, classes=3, alpha=1 / 1000)),
        ("dual coordinate ascent", lambda: shaped("hinge", 1200, 900, 0.3, alpha=1 / 1200)),
        ("sketch", lambda: shaped("logistic", 2000, 1200, 0.05, alpha=1 / 2000)),
        ("each class's curvature|sketch", lambda: shaped("logistic", 1500, 80, classes=12, alpha=1e-4)),
        ("span of the rows", lambda: shaped("squared", 40, 500, alpha=1e-3)),
        ("span of the rows", lambda: shaped("logistic", 40, 500, classes=3, alpha=1e-3)),
        ("working set", lambda: shaped("squared", 150, 600, alpha=2e-3, l1_ratio=1)),
        ("working set", lambda: shaped("logistic", 300, 40, classes=3, alpha=2e-3, l1_ratio=0.5)),
    ],
)
def test_each_way_down_reaches_the_optimum(way, problem):
    problem = problem()
    result = problem.fit(sp.csr_array if (problem.X == 0).any() else np.asarray)
    assert any(name in result.run.method for name in way.split("|")), result.run.method
    assert_optimal(problem, result)


def test_a_working_set_too_large_for_a_matrix(monkeypatch):
    monkeypatch.setattr("thalweg.glm.proximal_newton.LARGEST_DENSE", 10)
    problem = shaped("logistic", 400, 100, 0.2, classes=3, alpha=1e-3, l1_ratio=1)
    result = problem.fit(sp.csr_array)
    assert "signs" in result.run.method
    assert_optimal(problem, result)


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_l1_zeroes_the_same_coefficients_as_a_peer(l1_ratio):
    problem = shaped("squared", 80, 120, alpha=0.02, l1_ratio=l1_ratio)
    expected = (
        ElasticNet(0.02, l1_ratio=l1_ratio, tol=1e-12, max_iter=100_000).fit(problem.X, problem.y).coef_
    )
    (coef,) = problem.fit().coef
    assert np.array_equal(coef == 0, expected == 0) and 10 < np.count_nonzero(coef) < 110
    np.testing.assert_allclose(coef, expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_singular_quadratic_with_l1_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    root = (rng.normal(size=(30, 50)) + 5 * rng.normal(size=(30, 1))) * rng.lognormal(0, 2, (30, 1))
    hessian, gradient, l1 = root.T @ root, root.T @ rng.normal(size=30), np.full(50, 0.01)
    x = minimise_quadratic(hessian, gradient, np.zeros(50), l1, 1e-16)
    slope = gradient + hessian @ x
    np.testing.assert_allclose(slope[x != 0], -0.01 * np.sign(x[x != 0]), atol=1e-5)
    assert np.abs(slope[x == 0]).max() <= 0.01 + 1e-5


def test_many_exact_dependencies_beside_a_large_category_give_small_coefficients():
    """Rounding in the sums over many rows once passed for curvature, and gave coefficients of 1e13."""
    rng = np.random.default_rng(0)
    hour, minute, plane = (
        rng.integers(24, size=150_000),
        rng.integers(60, size=150_000),
        rng.integers(1500, size=150_000),
    )
    levels = [
        sp.eye_array(1500, format="csr")[codes, : codes.max() + 1] for codes in (hour, plane % 16, plane)
    ]
    X = sp.hstack([np.column_stack([hour, minute, 100 * hour + minute]).astype(float), *levels], format="csr")
    result = fit(X, hour + minute / 10 + plane % 7 + rng.normal(size=150_000))
    assert result.run.success and result.run.fun == pytest.approx(0.5, rel=0.03)
    assert np.abs(result.coef).max() < 10


def test_a_large_category_is_eliminated_exactly():
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.normal(size=(3000, 3)) * [1, 100, 0.01], np.eye(400)[rng.integers(400, size=3000)]]
    )
    y = X @ rng.normal(size=403) + rng.normal(size=3000)
    expected = Ridge(alpha=3.0).fit(X, y)
    np.testing.assert_allclose(fit(coded(X, 3), y, alpha=1e-3).coef[0], expected.coef_, rtol=1e-6, atol=1e-9)


def test_threads_give_the_same_result_every_time():
    problem = shaped("logistic", 60_000, 12, alpha=1e-5)
    first, second, alone = (problem.fit(threads=threads) for threads in (2, 2, 1))
    assert np.array_equal(first.coef, second.coef)
    assert first.run.fun == pytest.approx(alone.run.fun, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(
    ("loss", "rows"), [("squared", 100), ("squared", 40), ("logistic", 150), ("poisson", 100)]
)
def test_cross_validation_chooses_a_penalty_that_predicts_about_best(loss, rows, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 60))
    y = target_for(loss, X[:, :5].sum(axis=1) * 0.7, rng)
    fresh = Problem(X[rows:], y[rows:], loss)
    results = [
        fit(X[:rows], y[:rows], loss=loss, alpha=alpha, l1_ratio=l1_ratio)
        for alpha in ["cv", *np.geomspace(1e-4, 10, 11)]
    ]
    chosen, *tried = (fresh.objective(result.coef, result.intercept) for result in results)
    assert results[0].run.success
    assert chosen < 1.15 * min(tried) < tried[0]


def test_the_automatic_delta_follows_the_noise_and_not_the_outliers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    y = X @ [100, 0, -50] + 2 * rng.normal(size=5000)
    assert fit(X, y, loss="huber").loss_parameter == pytest.approx(1.345 * 2, rel=0.25)
    y[:250] += 1e6
    result = fit(X, y, loss="huber")
    assert result.loss_parameter == pytest.approx(1.345 * 2, rel=0.35)
    np.testing.assert_allclose(result.coef[0], [100, 0, -50], atol=0.2)


def test_classes_that_separate_on_some_rows_have_no_finite_optimum():
    for seed in range(5):
        problem = shaped("logistic", 200 + seed, 5, classes=2 + seed % 3)
        X = np.column_stack([problem.X, (problem.y == 1) & (np.arange(len(problem.y)) < 20)])
        run = problem._replace(X=X).fit().run
        assert run.verdict == "unbounded"
        assert fit(X, problem.y, loss="logistic", **run.remedy).run.success


def test_a_far_outlier_is_no_separation():
    problem = shaped("logistic", 200, 3)
    problem.X[np.flatnonzero(problem.y)[0]] = 1e8 * problem.fit().coef[0]
    result = problem.fit()
    rest = problem._replace(weight=1.0 * (np.abs(problem.X).max(axis=1) < 1e3))
    assert result.run.success
    np.testing.assert_allclose(result.coef, rest.fit().coef, rtol=1e-4)


def test_the_kernels_exp_and_log_are_right_to_rounding():
    both = numba.njit(lambda x: (losses.exp(x), losses.log(x)), error_model="numpy")
    x = np.concatenate([np.random.default_rng(0).uniform(-700, 700, 2000), np.geomspace(1e-300, 1e300, 500)])
    x = np.append(x, [0, 1, 1 + 1e-12, -1e4, np.inf, -np.inf, np.nan])
    exps, logs = np.transpose([both(each) for each in x])
    ordinary = (x > 0) & np.isfinite(x)
    with np.errstate(all="ignore"):
        # Rounding x itself already changes exp(x) by 1e-16 times x.
        assert np.isclose(exps, np.exp(x), 1e-16 * np.fmin(4 + abs(x), 700), 0, equal_nan=True).all()
        np.testing.assert_allclose(logs[ordinary], np.log(x[ordinary]), rtol=1e-15)


@pytest.mark.parametrize("classes", [2, 3])
def test_large_categories_take_few_steps(classes):
    rng, rows, levels = np.random.default_rng(0), 60_000, 1200
    codes = rng.integers(levels, size=(rows, 3)) + levels * np.arange(3)
    one_hot = sp.csr_array((np.ones(codes.size), codes.ravel(), np.arange(rows + 1) * 3))
    # The two flags add up to one a row on average, but they overlap, so they are no category.
    flags = np.column_stack([np.arange(rows) % 2, np.arange(rows) // 2 % 2])
    X = sp.hstack([flags, 2.5 * one_hot], format="csr")
    y = target_for("logistic", X @ rng.normal(0, 0.2, X.shape[1]), rng, classes)
    with Scratch() as scratch:
        disk = OnDisk(scratch, 1 << 30)
        disk.append(Block(as_rows(X), y))
        result = fit_linear(disk, Options("logistic", alpha=1 / rows), classes)
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    reached = log_loss(y, peer.predict_proba(X)) + (peer.coef_**2).sum() / (2 * rows)
    assert result.run.success and result.run.fun == pytest.approx(reached, rel=1e-6)
    assert "sketch" in result.run.method and result.run.nit <= 15


def test_the_default_penalty_is_the_documented_one():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(400, 6)) * (rng.random((400, 6)) < [1, 0.7, 0.3, 0.1, 0.02, 0.1])
    X[:, 5] = X[:, 5] > 0
    y = target_for("logistic", X.sum(axis=1), rng)
    off = np.minimum((X.min(axis=0) < X).mean(axis=0), (X.max(axis=0) > X).mean(axis=0))
    squares, words = X.var(axis=0) / off, off[2:5]
    squares[2:5] *= np.sqrt(words) * np.sqrt(words).sum() / words.sum()
    peer = LogisticRegression(C=1, solver="newton-cholesky", tol=1e-12).fit(X / np.sqrt(squares), y)
    np.testing.assert_allclose(fit(X, y, loss="logistic").coef, peer.coef_ / np.sqrt(squares), rtol=1e-6)


@pytest.mark.parametrize("rows", [300, 30_000])
@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_the_size_of_an_outlier_does_not_matter_to_a_robust_loss(loss, rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    y, wild = X @ [1, -0.5, 0, 2] + rng.normal(size=rows), np.arange(rows) % 60 == 0
    expected = fit(X, y + 100 * wild, loss=loss).coef
    for size in (1e5, 1e9, 1e12):
        result = fit(X, y + size * wild, loss=loss)
        assert result.run.success, result.run.message
        np.testing.assert_allclose(result.coef, expected, atol=0.02)


@pytest.mark.parametrize("loss", ["squared", "poisson", "logistic"])
def test_cross_validation_ignores_the_columns_units_signs_and_order_of_rows(loss):
    X, y, *_ = shaped(loss, 120, 8, classes=3)
    other = (X * np.geomspace(1e-3, 1e3, 8) * (-1) ** np.arange(8) + 7)[::-1]
    first, second = (fit(*data, loss=loss, alpha="cv", l1_ratio=0.5) for data in ((X, y), (other, y[::-1])))
    assert (first.alpha, first.run.fun) == pytest.approx((second.alpha, second.run.fun), rel=1e-6)


def test_a_constant_offset_only_moves_the_intercept():
    problem = shaped("poisson", 100, 3)
    plain, moved = problem.fit(), problem._replace(offset=np.full(100, 800.0)).fit()
    assert moved.run.success
    np.testing.assert_allclose(
        [*moved.coef[0], *moved.intercept + 800], [*plain.coef[0], *plain.intercept], rtol=1e-6
    )


@pytest.mark.parametrize(("size", "word"), [(1e-200, "small"), (1e200, "large")])
def test_values_whose_squares_leave_the_range_of_floats_are_refused(size, word):
    X, y, *_ = shaped("squared", 20, 2)
    with pytest.raises(InputError, match=f"column 1 has values too {word}"):
        fit(X * [1, size], y)
    with pytest.raises(InputError, match=f"target has values too {word}"):
        fit(X, y * size)


@pytest.mark.parametrize("nearness", [0, 1e-3, 1e-8])
def test_many_columns_reach_the_optimum_along_a_near_dependence(nearness):
    rng = np.random.default_rng(0)
    numbers, hidden = rng.normal(size=(8000, 20)), rng.normal(size=8000)
    sparse = sp.random_array((8000, 2500), density=0.005, rng=rng)
    y = numbers[:, 0] + sparse @ rng.normal(size=2500) + hidden * bool(nearness) + rng.normal(size=8000)
    result = fit(sp.hstack([numbers, numbers[:, :1] + nearness * hidden[:, None], sparse], format="csr"), y)
    X = sp.hstack([numbers, hidden[:, None] * bool(nearness), sparse, np.ones((8000, 1))], format="csr")
    least = sp.linalg.lsqr(X, y, atol=1e-12, btol=1e-12)[3] ** 2 / 16_000
    assert result.run.success and not result.run.ending.estimated
    assert result.run.fun == pytest.approx(least, rel=1e-6)
    assert nearness or result.coef[0, 0] == pytest.approx(result.coef[0, 20], rel=1e-6)


@pytest.mark.parametrize("settings", [{"loss": "poisson"}, {"loss": "squared", "method": "nesterov"}])
def test_a_fit_knows_how_far_its_coefficients_are_from_the_optimum(settings):
    X, y, *_ = shaped("poisson", 40_000, 10)
    run, best = fit(X, y, **settings).run, fit(X, y, loss=settings["loss"], tol=1e-14).run
    assert (abs(run.x - best.x) <= run.x_error + run.x_error.max() / 10 + 1e-12).all()
    assert run.x_error.max() < 5e-3


def test_a_large_exact_fit_has_all_its_digits():
    X = np.column_stack([np.arange(200_000.0), np.eye(3)[np.arange(200_000) % 3]])
    np.testing.assert_allclose(fit(X, 2 * X[:, 0]).coef[0], [2, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize(("loss", "classes"), [("poisson", 0), ("logistic", 2), ("logistic", 3)])
def test_wide_rows_in_fortran_order_give_the_same_fit(loss, classes):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(9000, 40)) + 1e6 * (np.arange(40) == 5), np.arange(9000) % 3.0
    y, offset = target_for(loss, X[:, 0] / 2, rng, classes), None if classes else X[:, 1] / 9
    ours, theirs = (fit(rows, y, weight, offset, 2, loss=loss) for rows in (np.asfortranarray(X), X))
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-8)


@pytest.mark.parametrize(("classes", "constants"), [(2, 0), (2, 1), (27, 0), (11, 1)])
def test_dual_ascent_on_two_threads_repeats_itself_and_agrees_with_one(classes, constants, monkeypatch):
    monkeypatch.setattr("thalweg.glm.sdca.WORK_PER_COPY", 1000)
    monkeypatch.setattr("thalweg.blocks.memory.ENTRIES_PER_THREAD", 1000)
    rng = np.random.default_rng(0)
    X = sp.random_array((5000, 4000), density=0.005, rng=rng, format="csr") / 3
    y = np.sort(target_for("logistic", X @ rng.normal(size=4000), rng, classes))
    X = sp.hstack([X, np.ones((5000, constants))], format="csr")  # they have no coefficient to move
    one, two, again = (Classifier(alpha=1e-3, n_jobs=jobs).fit(X, y).run_ for jobs in (1, 2, 2))
    assert two.success and np.array_equal(two.x, again.x) and two.fun == pytest.approx(one.fun, rel=1e-6)
    assert two.method == "auto: dual coordinate ascent"
