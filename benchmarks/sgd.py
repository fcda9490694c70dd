"""Passes of one-row steps on one thread, against scikit-learn's SGDClassifier at the same rate.

    python benchmarks/sgd.py [METHOD ...]

The whole `fit` is timed, on data larger than the processor's cache. scikit-learn has only the plain rule,
so the other rules are held against that too, and take no part in the mean.
"""

import sys

from common import Ratios, best_time
from problems import dense, text
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import thalweg as tw

PASSES = 5
PROBLEMS = {
    "2,000,000 × 20": (lambda: dense(2_000_000, 20, 0.5), 1e-3),
    "40,000 × 1,000": (lambda: dense(40_000, 1000, 0.5), 3e-4),
    "500,000 × 100,000, sparse": (lambda: text(500_000, 100_000, 30), 3e-2),
}


def compare(name, problem, rate, methods, tables):
    X, y = problem.X, problem.y
    settings = {"learning_rate": "constant", "eta0": rate, "max_iter": PASSES, "tol": None, "random_state": 0}
    peer = SGDClassifier("log_loss", alpha=problem.alpha, **settings)
    theirs, _ = best_time(lambda: peer.fit(X, y), 3)
    for method in methods:
        # Only the plain rule can catch up on a ridge exactly, at any rate and for any rule's state.
        model = tw.Classifier(method=method, alpha=problem.alpha * (method == "sgd"), scale=False, n_jobs=1)
        model.set_params(learning_rate=rate * RATES[method], batch_size=1, max_iter=PASSES, tol=0)
        if method == "adam" and not hasattr(X, "flags"):
            model.set_params(learning_rate="auto")  # Adam has no exact catch-up, which a given rate asks for
        model.fit(X[:5000], y[:5000])
        ours, _ = best_time(lambda model=model: model.fit(X, y), 3)
        losses = (log_loss(y, each.predict_proba(X)) for each in (model, peer))
        note = "log-loss {:.5f}, against {:.5f}".format(*losses)
        tables[method != "sgd"].append((f"{method}, {name}", ours, "SGDClassifier", theirs, note))


RATES = {"sgd": 1, "adagrad": 10, "momentum": 0.1, "nesterov": 0.1, "rmsprop": 0.1, "adam": 0.1}

if __name__ == "__main__":
    tables = [], []
    for name, (make, rate) in PROBLEMS.items():
        compare(name, make(), rate, sys.argv[1:] or RATES, tables)
    for lines in filter(None, tables):
        table = Ratios()
        for line in lines:
            table.add(*line)
        table.finish()
