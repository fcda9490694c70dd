"""Passes of one-row steps on one thread, against scikit-learn's SGDClassifier at the same rate.

    python benchmarks/sgd.py [shapes] [rules] [chunks]

The whole `fit` is timed. `shapes` takes the plain rule, on data that fits the processor's cache and data that
doesn't. scikit-learn has only that rule, so `rules` holds the others against it too. `chunks` times a whole
stream through `partial_fit`, with both libraries' defaults.
"""

import sys
from functools import partial

import numpy as np
from common import Ratios, best_time
from problems import dense, text
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import log_loss

import thalweg as tw

PASSES = 5
RATE_FACTORS = {"sgd": 1, "adagrad": 10, "momentum": 0.1, "nesterov": 0.1, "rmsprop": 0.1, "adam": 0.1}
# Rows, columns, entries in a sparse row, and the plain rule's rate.
SHAPES = [
    (1_000_000, 20, None, 1e-3),
    (20_000, 33, None, 1e-3),
    (400_000, 33, None, 1e-3),
    (5000, 180, None, 1e-3),
    (80_000, 180, None, 1e-3),
    (20_000, 1000, None, 3e-4),
    (10_000, 20_000, 60, 3e-2),
    (300_000, 100_000, 30, 3e-2),
]
RULE_SHAPES = [SHAPES[1], *SHAPES[-2:]]
# Rows in a chunk, chunks, columns, and entries in a sparse row.
STREAMS = [(100, 1000, 13, None), (20_000, 20, 13, None), (100, 300, 50_000, 30), (20_000, 5, 50_000, 30)]


def make(rows, columns, per_row):
    problem = text(rows, columns, per_row) if per_row else dense(rows, columns, 0.5)
    return problem, f"{columns:,}" + ", sparse" * bool(per_row)


def fits(table, shapes, methods):
    for rows, columns, per_row, rate in shapes:
        problem, width = make(rows, columns, per_row)
        X, y = problem.X, problem.y
        settings = {"learning_rate": "constant", "eta0": rate, "max_iter": PASSES, "tol": None}
        peer = SGDClassifier("log_loss", alpha=problem.alpha, random_state=0, **settings)
        theirs, _ = best_time(partial(peer.fit, X, y), 5, patience=0.5)
        for method in methods:
            # Only the plain rule can catch up on a ridge exactly, at any rate and for any rule's state.
            model = tw.Classifier(
                method=method, alpha=problem.alpha * (method == "sgd"), scale=False, n_jobs=1
            )
            model.set_params(learning_rate=rate * RATE_FACTORS[method], batch_size=1, max_iter=PASSES, tol=0)
            if method == "adam" and per_row:  # it has no exact catch-up, which a given rate asks for
                model.set_params(learning_rate="auto")
            model.fit(X[:5000], y[:5000])
            ours, _ = best_time(partial(model.fit, X, y), 5, patience=0.5)
            losses = (log_loss(y[:20_000], each.predict_proba(X[:20_000])) for each in (model, peer))
            note = "log-loss {:.4f}, against {:.4f}".format(*losses)
            table.add(f"{method}, {rows:,} × {width}", ours, "SGDClassifier", theirs, note)


def stream(make_model, chunks, **settings):
    model = make_model()
    for X, y in chunks:
        model.partial_fit(X, y, **settings)
    return model


def streams(table):
    for rows, count, columns, per_row in STREAMS:
        problem, width = make(rows * count, columns, per_row)
        X, y = problem.X, problem.y
        chunks = [(X[first : first + rows], y[first : first + rows]) for first in range(0, len(y), rows)]
        for name, models, settings in (
            ("SGDRegressor", (tw.Regressor, SGDRegressor), {}),
            ("SGDClassifier", (tw.Classifier, partial(SGDClassifier, "log_loss")), {"classes": np.unique(y)}),
        ):
            (ours, model), (theirs, peer) = (
                best_time(partial(stream, each, chunks, **settings), 3, least=2, patience=0.5)
                for each in models
            )
            note = f"score {model.score(X, y):.3f}, against {peer.score(X, y):.3f}"
            table.add(f"{count:,} chunks of {rows:,} × {width}", ours, name, theirs, note)


PARTS = {
    "shapes": partial(fits, shapes=SHAPES, methods=["sgd"]),
    "rules": partial(fits, shapes=RULE_SHAPES, methods=list(RATE_FACTORS)[1:]),
    "chunks": streams,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        ratios = Ratios()
        PARTS[part](ratios)
        ratios.finish()
