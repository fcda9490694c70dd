"""Losses of absolute values, judged by linear programming."""

import numpy as np
import pytest
from scipy.optimize import linprog

import thalweg as tw


def least_quantile_loss(columns, y, quantile=0.5):
    rows, size = columns.shape
    costs = np.r_[np.zeros(size), np.full(rows, quantile), np.full(rows, 1 - quantile)]
    bounds = [(None, None)] * size + [(0, None)] * 2 * rows
    return linprog(costs, A_eq=np.c_[columns, np.eye(rows), -np.eye(rows)], b_eq=y, bounds=bounds).fun


def quantile_fit(columns, y, quantile=0.5, exact=True):
    def loss(p):
        errors = y - columns @ p
        return np.maximum(quantile * errors, (quantile - 1) * errors).sum()

    def gradient(p):
        return columns.T @ ((y < columns @ p) - quantile)

    return tw.minimize(
        loss, np.zeros(columns.shape[1]), jac=gradient if exact else None, max_evaluations=6000
    )


def trend(seed):
    random = np.random.default_rng(seed)
    u = np.sort(random.random(41))
    return u, 20 + 3 * u + 8 * u * u + random.normal(0, 0.3, 41)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("first", "span", "terms"), [(2000, 30, 2), (2000, 30, 3), (1e6, 1e3, 2)])
def test_a_trend_far_from_zero_reaches_the_minimum_of_the_centred_one(first, span, terms, seed):
    u, y = trend(seed)
    run = quantile_fit(np.vander(first + span * u, terms), y)
    assert run.success, run.message
    assert run.fun == pytest.approx(least_quantile_loss(np.vander(u, terms), y), rel=1e-5)


@pytest.mark.parametrize("formula", ["abs(y - a - b*t)", "abs(y - a - b*t - c*t^2)"])
def test_a_trend_on_timestamps_has_converged_only_at_its_minimum(formula):
    (u, y), names = trend(0), "abc" if "c" in formula else "ab"
    run = tw.minimize(formula, dict.fromkeys(names, 1), data={"t": 1.7e9 + 3600 * u, "y": y}, max_iter=300)
    best = 2 * least_quantile_loss(np.vander(u, len(names)), y) / len(y)
    assert not run.success or run.fun == pytest.approx(best, rel=1e-5), run.message


@pytest.mark.parametrize("exact", [True, False])
def test_a_quantile_regression_is_confirmed(exact):
    random = np.random.default_rng(3)
    columns = np.c_[np.ones(40), random.normal(size=(40, 2)) * [10, 0.1]]
    y = columns @ [1, 0.3, -4] + random.standard_t(2, 40)
    run = quantile_fit(columns, y, 0.9, exact)
    assert run.success and run.fun == pytest.approx(least_quantile_loss(columns, y, 0.9)), run.message


def test_the_median_of_timestamps_is_confirmed():
    t = 1.7e9 + 3600 * trend(0)[0]
    run = tw.minimize(lambda p: np.abs(t - p[0]).sum(), [t[0]])
    assert run.success and run.x[0] == pytest.approx(np.median(t), abs=0.01, rel=0), run.message


def test_a_straight_piece_does_not_send_the_search_for_a_scale_far_away():
    u, y = trend(1)

    def loss(p):
        assert np.abs(p).max() < 1e3
        return np.abs(y - p[0] * np.exp(p[1] * u) - p[2]).sum()

    tw.minimize(loss, [1, 1, 0], max_evaluations=100)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("quantile", [0.5, 0.8])
@pytest.mark.parametrize("rows", [30, 31])  # an even number gives the valley a wide floor
@pytest.mark.parametrize(("first", "spacing"), [(1.7e9, 1), (1.7e12, 1), (1.7e12, 1e3), (1.7e15, 1e3)])
def test_a_valley_that_falls_too_faintly_to_be_seen_is_no_minimum(first, spacing, rows, quantile, exact):
    counts = np.arange(rows)
    y = 3 + 0.5 * counts + np.random.default_rng(0).laplace(size=rows)
    run = quantile_fit(np.vander(first + spacing * counts, 2), y, quantile, exact)
    best = least_quantile_loss(np.vander(counts, 2), y, quantile)
    assert not run.success or run.fun == pytest.approx(best, rel=1e-5), run.message


def test_a_kinked_valley_that_is_truly_level_is_a_minimum():
    assert tw.minimize(lambda p: abs(p[0] + 2 * p[1] - 1), [3, 1]).success
    assert tw.minimize("abs(x + 2*y - 1) + 1", {"x": 3, "y": 1}).success
