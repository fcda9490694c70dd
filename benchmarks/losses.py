"""The other losses, and alpha="cv", against the nearest thing in scikit-learn or glum.

    python benchmarks/losses.py [NAME ...]

A peer is timed at the loosest tolerance that brings its objective within thalweg's promise (1e-6, or 1e-4
for a loss with a corner) of the lowest that anyone reaches.
"""

import sys
import warnings
from functools import cache

import glum
import numpy as np
import problems
from common import Ratios, best_time
from sklearn import linear_model as sk
from sklearn.metrics import get_scorer, mean_pinball_loss, mean_tweedie_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVC

import thalweg as tw

TOLERANCES = [10.0**-power for power in range(1, 9)]
motor, california = cache(problems.motor), cache(problems.california)


def race(ours, peers, X, y, objective, tol):
    """Our time, the fastest peer that gets there (or else the one that gets nearest), and its time."""
    ours.fit(X, y)
    seconds, _ = best_time(lambda: ours.fit(X, y))
    assert ours.run_.success, ours.run_.message
    reached, results = objective(ours), []
    for name, make in peers.items():
        gap = np.inf
        for peer_tol in TOLERANCES:
            taken, model = best_time(lambda: make(peer_tol).fit(X, y), patience=1)  # noqa: B023
            last, gap = gap, objective(model) / reached - 1
            assert gap > -tol, f"{name} is lower by {-gap:.1e}"
            stuck = taken > 1 and gap > last / 2  # as LinearSVC is by the penalty on its intercept
            if gap < tol or stuck or taken > 20 * seconds + 1:
                break
        results.append((gap >= tol, taken, name, f"the peer stopped {gap:.0e} short" * bool(gap >= tol)))
    _, taken, name, note = min(results)
    return seconds, name, taken, note


def tweedie(power, X, y):
    alpha = 1 / len(y)
    peers = {
        solver: lambda tol, solver=solver: sk.TweedieRegressor(
            power=power, alpha=alpha, solver=solver, tol=tol
        )
        for solver in ("newton-cholesky",)
    }
    family = glum.TweedieDistribution(power)
    peers["glum"] = lambda tol: glum.GeneralizedLinearRegressor(family=family, alpha=alpha, gradient_tol=tol)

    def objective(model):
        return (
            mean_tweedie_deviance(y, model.predict(X), power=power) / 2
            + alpha * model.coef_ @ model.coef_ / 2
        )

    return race(tw.Regressor("tweedie", power=power, alpha=alpha), peers, X, y, objective, 1e-6)


def huber(X, y):
    """The peer chooses its own scale, so we are held to the `delta` that it ends with."""
    peer = make_pipeline(StandardScaler(), sk.HuberRegressor(alpha=0, max_iter=1000))
    theirs, _ = best_time(lambda: peer.fit(X, y))
    delta = 1.35 * peer[-1].scale_
    misses = [abs(model.predict(X) - y) for model in (tw.Regressor("huber", delta=delta).fit(X, y), peer)]
    losses = [np.mean(np.minimum(miss, delta) * (miss - np.minimum(miss, delta) / 2)) for miss in misses]
    assert losses[0] <= losses[1] * (1 + 1e-6)
    return best_time(lambda: tw.Regressor("huber").fit(X, y))[0], "HuberRegressor, scaled", theirs, ""


def quantile(X, y, alpha=0.0):
    peers = {
        f"QuantileRegressor {solver}": lambda tol, solver=solver: sk.QuantileRegressor(
            quantile=0.9, alpha=alpha, solver=solver
        )
        for solver in ("highs-ds", "highs-ipm")
    }

    def objective(model):
        return mean_pinball_loss(y, model.predict(X), alpha=0.9) + alpha * abs(model.coef_).sum()

    return race(tw.Regressor("quantile", quantile=0.9, alpha=alpha, l1_ratio=1), peers, X, y, objective, 1e-4)


def hinge(problem):
    X, y, alpha = problem.X, problem.y, problem.alpha
    peers = {
        f"LinearSVC, intercept_scaling={size}": lambda tol, size=size: LinearSVC(
            loss="hinge", tol=3 * tol, intercept_scaling=size, max_iter=100_000, random_state=0
        )
        for size in (1, 5)
    }

    sign = 2 * (y if problem.outputs == 1 else y[:, None] == np.arange(problem.outputs)) - 1

    def objective(model):
        losses = np.maximum(0, 1 - sign * model.decision_function(X))
        return losses.sum() / len(y) + alpha * (model.coef_**2).sum() / 2

    return race(tw.Classifier("hinge", alpha=alpha), peers, X, y, objective, 1e-4)


def chosen(problem, peer, **settings):
    """Both choose a penalty on three quarters of the rows, and are scored on the rest."""
    held = np.arange(len(problem.y)) % 4 == 0
    X, y = problem.X[~held], problem.y[~held]
    ours = (tw.Classifier if problem.loss == "logistic" else tw.Regressor)(
        problem.loss, alpha="cv", **settings
    )
    scaled = make_pipeline(StandardScaler() if isinstance(X, np.ndarray) else MaxAbsScaler(), peer)
    times = [best_time(lambda model=model: model.fit(X, y))[0] for model in (ours, scaled)]
    score = get_scorer("neg_log_loss" if problem.loss == "logistic" else "r2")
    scores = [score(model, problem.X[held], problem.y[held]) for model in (ours, scaled)]
    return times[0], type(peer).__name__, times[1], "held-out score {:.4f}, against {:.4f}".format(*scores)


def claims():
    return motor().X[:200_000], motor().y[:200_000]


def houses(rows=None):
    return california().X[:rows], california().y[:rows]


def regression(rows, columns):
    problem = problems.lasso(rows, columns)
    return problem.X, problem.y


CASES = {
    "gamma, california": lambda: tweedie(2, *houses()),
    "tweedie, motor": lambda: tweedie(1.5, *claims()),
    "huber, california": lambda: huber(*houses()),
    "huber, 100,000 × 100": lambda: huber(*regression(100_000, 100)),
    "quantile, 300 houses": lambda: quantile(*houses(300)),
    "quantile, 5,000 houses": lambda: quantile(*houses(5000)),
    "quantile with L1, 1,000 × 200": lambda: quantile(*regression(1000, 200), alpha=0.005),
    "hinge, a9a": lambda: hinge(problems.RACE["a9a"]()),
    "hinge, w8a": lambda: hinge(problems.RACE["w8a"]()),
    "hinge, 50,000 × 20,000 text": lambda: hinge(problems.text(50_000, 20_000)),
    "hinge, 20,000 × 50": lambda: hinge(problems.dense(20_000, 50, 0.5)),
    "hinge, mnist": lambda: hinge(problems.mnist()),
    "cv ridge, california": lambda: chosen(california(), sk.RidgeCV(np.geomspace(1e-3, 1e5, 17))),
    "cv ridge, 600 × 8,000": lambda: chosen(problems.wide(), sk.RidgeCV(np.geomspace(1e-3, 1e5, 17))),
    "cv lasso, 100,000 × 300": lambda: chosen(problems.lasso(100_000, 300), sk.LassoCV(), l1_ratio=1),
    "cv lasso, 1,000 × 2,000": lambda: chosen(problems.lasso(1000, 2000), sk.LassoCV(), l1_ratio=1),
    "cv logistic, a9a": lambda: chosen(
        problems.RACE["a9a"](), sk.LogisticRegressionCV(scoring="neg_log_loss")
    ),
    "cv logistic, 50,000 × 20,000 text": lambda: chosen(
        problems.text(50_000, 20_000), sk.LogisticRegressionCV(scoring="neg_log_loss")
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = Ratios()
    for name, case in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            table.add(name, *case())
    table.finish()
