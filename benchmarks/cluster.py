"""Logistic regression on a local Dask cluster, against dask-glm on the same workers and partitions.

python benchmarks/cluster.py

Each dask-glm solver is timed at the fewest iterations, in steps of about a third, that come within
1e-6 of the optimum.
"""

import sys
import warnings

import dask.array as da
import numpy as np
from common import Ratios, best_time
from dask_glm import algorithms
from dask_glm.families import Logistic
from distributed import wait

import thalweg as tw
from thalweg.blocks.connection import connect

PROBLEMS = {"tall": (2_000_000, 20, 0.5), "correlated": (400_000, 100, 0.9)}
PATIENCE = 6  # seconds, after which a solver that is not there yet is given up


def problem(rows, width, correlation):
    random = np.random.default_rng(0)
    X = random.normal(size=(width, rows))
    for column in range(1, width):
        X[column] = correlation * X[column - 1] + np.sqrt(1 - correlation**2) * X[column]
    X = np.ascontiguousarray(X.T)
    return X, (X @ random.normal(size=width) / np.sqrt(width) > random.logistic(size=rows)).astype(float)


def fastest_peer(rows, labels, arrived):
    times = {}
    for name, iterations in (("newton", 3), ("lbfgs", 6)):
        seconds = 0
        while seconds < min([PATIENCE, *times.values()]):

            def solve(name=name, iterations=iterations):
                return getattr(algorithms, name)(
                    rows, labels, max_iter=iterations, tol=1e-12, family=Logistic
                )

            seconds, coef = best_time(solve, repeats=1)
            if arrived(coef):
                times[name] = min(seconds, best_time(solve, repeats=1)[0])
                break
            iterations += max(1, iterations // 3)
    return min(times.items(), key=lambda item: item[1])


def race(client, ratios, name):
    X, y = problem(*PROBLEMS[name])
    model = tw.Classifier(alpha=0, fit_intercept=False)  # dask-glm's Newton has no penalty
    best = tw.Classifier(alpha=0, fit_intercept=False, tol=1e-12).fit(X, y).run_.fun

    def arrived(coef):
        return np.logaddexp(0, (1 - 2 * y) * (X @ np.ravel(coef))).mean() <= best * (1 + 1e-6)

    size = len(X) // 4
    rows, labels = client.persist([da.from_array(X, chunks=(size, -1)), da.from_array(y, chunks=size)])
    wait([rows, labels])
    client.rebalance()
    ours, _ = best_time(lambda: model.fit(rows, labels), repeats=3, patience=30)
    assert arrived(model.coef_)
    peer, theirs = fastest_peer(rows, labels, arrived)
    ratios.add(f"{len(X):,} x {X.shape[1]}", ours, f"dask-glm {peer}", theirs, f"{model.n_iter_} steps")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with connect("local") as client:
        table = Ratios()
        for name in sys.argv[1:] or PROBLEMS:
            race(client, table, name)
        table.finish()
