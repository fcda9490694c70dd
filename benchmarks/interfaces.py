"""What the Python face costs: importing it, each storage in `fit`, and `predict`.

python benchmarks/interfaces.py
"""

import subprocess
import sys
import timeit
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from common import Ratios, best_time
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import thalweg as tw

random = np.random.default_rng(0)


def per_call(job):
    """Short jobs are timed many at a time."""
    number = max(1, int(0.02 / best_time(job, repeats=2)[0]))
    return best_time(lambda: timeit.timeit(job, number=number), patience=0.7)[0] / number


def race(ratios, problem, ours, peers, note=""):
    mine = per_call(ours)
    theirs, peer = min((per_call(job), name) for name, job in peers.items())
    ratios.add(problem, mine, peer, theirs, note)


def imports(ratios):
    def run(code):
        return partial(subprocess.run, [sys.executable, "-c", code], check=True)

    race(ratios, "import thalweg", run("import thalweg"), {"import numpy": run("import numpy")})
    fit = ".fit([[0.], [1.], [3.]], [1, 3, 7])"
    peer = run(f"import sklearn.linear_model as m; m.LinearRegression(){fit}")
    race(
        ratios,
        "a process that fits 3 rows",
        run(f"import thalweg as tw; tw.Regressor(){fit}"),
        {"LinearRegression": peer},
    )


def fits(ratios):
    X = random.normal(size=(20_000, 13))
    y = X.sum(axis=1) + random.normal(size=len(X))
    race(ratios, "fit 20,000 x 13", lambda: tw.Regressor().fit(X, y), {"Ridge": lambda: Ridge().fit(X, y)})

    X = random.normal(size=(200_000, 30)) + random.normal(size=(200_000, 1))
    labels = X @ random.normal(size=30) / 4 > random.logistic(size=len(X))
    names = [f"x{column}" for column in range(30)]
    stores = {
        "C order": X,
        "Fortran order": np.asfortranarray(X),
        "float32": X.astype(np.float32),
        "CSC": scipy.sparse.csc_array(X * (random.random(X.shape) < 0.2)),
        "pandas": pd.DataFrame(X, columns=names),
        "Polars": pl.DataFrame(X, schema=names),
    }
    for name, rows in stores.items():
        peers = {
            solver: partial(LogisticRegression(solver=solver).fit, rows, labels)
            for solver in ("lbfgs", "newton-cholesky")
        }
        race(
            ratios,
            f"logistic fit 200,000 x 30, {name}",
            partial(tw.Classifier(alpha=1 / len(X)).fit, rows, labels),
            peers,
        )


def predictions(ratios):
    X = random.normal(size=(1_000_000, 13))
    y = X.sum(axis=1) + random.normal(size=len(X))
    names = [f"x{column}" for column in range(13)]
    stores = {
        "array": X,
        "CSR": scipy.sparse.csr_array(X * (X > 1)),
        "pandas": pd.DataFrame(X, columns=names),
    }
    stores["Polars"] = pl.DataFrame(X, schema=names)
    for name, rows in stores.items():
        ours, theirs = (kind().fit(rows[:1000], y[:1000]) for kind in (tw.Regressor, LinearRegression))
        for size, part in (("one row", rows[:1]), ("a million rows", rows)):
            bare = partial(np.matmul, part, ours.coef_)
            note = f"X @ w alone: {per_call(bare):.2g} s" if name == "array" else ""
            peer = {"LinearRegression": partial(theirs.predict, part)}
            race(ratios, f"predict {size}, {name}", partial(ours.predict, part), peer, note)
    table = (
        stores["pandas"]
        .iloc[:, :5]
        .assign(
            **{
                f"c{column}": pd.Series(random.integers(300, size=len(X))).map("level {}".format)
                for column in range(3)
            }
        )
    )
    one_hot = make_column_transformer((OneHotEncoder(), ["c0", "c1", "c2"]), remainder="passthrough")
    ours, theirs = (
        each.fit(table[:20_000], y[:20_000]) for each in (tw.Regressor(), make_pipeline(one_hot, Ridge()))
    )
    for size, part in (("one row", table[:1]), ("a million rows", table)):
        peer = {"OneHotEncoder, Ridge": partial(theirs.predict, part)}
        race(ratios, f"predict {size}, pandas with text", partial(ours.predict, part), peer)
    ours, theirs = (kind().fit(X[:1000], y[:1000] > 0) for kind in (tw.Classifier, LogisticRegression))
    for size, part in (("one row", X[:1]), ("a million rows", X)):
        peer = {"LogisticRegression": partial(theirs.predict_proba, part)}
        race(ratios, f"predict_proba {size}", partial(ours.predict_proba, part), peer)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = Ratios()
    for section in (imports, fits, predictions):
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            section(table)
    table.finish()
