"""How each feature's CPU time and peak memory grow when one dimension of its input grows ten times.

A job needs 10 times the work, or 100 and 1,000 times where it forms or factorises a matrix of that dimension.
The exit status is 1 if anything takes over twice that. Name features to run only those. It needs Linux.
"""

import os

os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"], "1")

import contextlib
import ctypes
import gc
import io
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import thalweg as tw
from thalweg.cli import main
from thalweg.views.explorer.answer import Explorer
from thalweg.views.explorer.examples import Menu, NumericTable

FACTOR, SLACK = 10, 2  # a larger input leaves the caches, and a sort takes n log n
LEAST_MEMORY = 10  # MB: less is the allocator's noise


def table(rows, columns=3, levels=10, groups=50, words=1000, length=0):
    """Numbers x0, x1, ..., the categories c and g, a text of so many words, and the targets y and label."""
    random = np.random.default_rng(0)
    X, c, g = random.normal(size=(columns, rows)), *random.integers([[levels], [groups]], size=(2, rows))
    y = X.mean(axis=0) + np.sin(c) + np.sin(g) + random.normal(size=rows)
    frame = pl.DataFrame({f"x{at}": x for at, x in enumerate(X)} | {"y": y, "label": y > 0})
    text = [" ".join(f"w{word}" for word in row) for row in random.integers(words, size=(rows, length))]
    return frame.with_columns(
        c="c" + pl.Series(c).cast(str), g="g" + pl.Series(g).cast(str), t=pl.Series(text)
    )


def model(formula, cov_type="none", kind=tw.Regressor, **options):
    """A fit, its table and its predictions. {x} is the sum of the numbers, and {df} a spline's size."""

    def prepare(df=5, **sizes):
        frame = table(**sizes)
        text = formula.format(x=" + ".join(name for name in frame.columns if name[0] == "x"), df=df)
        groups = "g" if cov_type == "cluster" else None

        def job():
            fit = kind(formula=text, cov_type=cov_type, n_jobs=1, **options).fit(frame, groups=groups)
            return fit.summary(), fit.predict(frame)

        return job

    return prepare


def command(*lines):
    """Commands on a CSV file, in which {folds} is a size too."""

    def prepare(folds=3, **sizes):
        table(**sizes).drop("t").write_csv("table.csv")

        def job():
            for line in lines:
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    contextlib.redirect_stderr(io.StringIO()) as err,
                ):
                    assert main(line.format(folds=folds).split()) < 2, err.getvalue()

        return job

    return prepare


def curves(use=lambda fit, frame: None, search=False, by=None, **options):
    """A fit to a decay and some waves, each with its own amplitude, and then some `use` of it."""

    def prepare(rows=30, groups=1, waves=1):
        t, g = np.tile(np.linspace(0, 9, rows), groups), np.arange(groups).repeat(rows)
        y = (3 + np.sin(g)) * np.exp(-t / 2) + np.random.default_rng(0).normal(0, 0.05, len(t))
        frame = pl.DataFrame({"t": t, "y": y, "g": g})
        formula = "y ~ a*exp(-k*t)" + "".join(f" + b{at}*sin({at + 2}*t)" for at in range(waves))
        start = None if search else {"a": 1, "k": 1} | {f"b{at}": 0.1 for at in range(waves)}
        grouped = {"by": by, "n_jobs": 1} if by else {}
        return lambda: use(tw.curve_fit(formula, data=frame, p0=start, **grouped, **options), frame)

    return prepare


def likelihood(rows, columns):
    frame, slopes = table(rows, columns).drop("c", "g", "t"), {f"b{at}": 0 for at in range(columns)}
    formula = f"(y - ({' + '.join(f'{name}*x{name[1:]}' for name in slopes)}))^2/(2*exp(2*s)) + s"
    return lambda: tw.minimize(formula, slopes | {"s": 0}, data=frame, likelihood=True).profile("s")


def training(rows, arrays, size):
    """Two passes of a linear model in NumPy, whose parameters lie in so many arrays of this size."""
    X = np.random.default_rng(0).normal(size=(rows, size))

    def loss(weights, X, y):
        residual = X @ sum(weights) - y
        return residual @ residual / len(y), [2 * residual @ X / len(y)] * arrays

    start = [np.zeros(size) for _ in range(arrays)]
    options = {"batch_size": 64, "max_iter": 2, "holdout": 0.1, "bounds": [(-9, 9)] * arrays}
    return lambda: tw.minimize(loss, start, jac=True, data=(X, X[:, 0]), **options)


def explorer(rows, steps):
    x = np.linspace(0, 1, rows)
    menu = Menu(tables={"line": NumericTable({"x": x, "y": 2 * x + np.sin(9 * x)})})
    runs = [{"method": name, "max_iter": steps, "tol": 0} for name in ("gd", "momentum", "adam")]
    return lambda: Explorer(menu).answer({"formula": "y ~ a*x + b", "table": "line", "runs": runs})


def page(fit, frame):
    tw.report(fit, "page.html")


FIT = "fit table.csv --target y --drop label --n-jobs 1"
# By feature: what prepares its job, and its usual sizes. A size in a pair needs that power of the growth.
FEATURES = {
    "spline": (model("y ~ bs(x0, df={df}) + bs(x1)"), {"rows": 20_000, "df": (8, 3)}),
    "interaction": (model("y ~ ({x})*c"), {"rows": 20_000, "columns": (3, 2), "levels": 50}),
    "terms": (model("y ~ {x} + ({x}):x0", alpha=1), {"rows": 200, "columns": (100, 2)}),
    "text": (
        model("label ~ text(t, ngrams=2)", kind=tw.Classifier),
        {"rows": 2000, "words": 500, "length": 8},
    ),
    "fixed effects": (model("y ~ {x} | c + g", "cluster"), {"rows": 50_000, "levels": 100, "groups": 1000}),
    "robust errors": (
        model("label ~ {x} + c", "HC1", tw.Classifier),
        {"rows": 20_000, "columns": (10, 2), "levels": (100, 2)},
    ),
    "clustered errors": (
        model("y ~ {x} + c", "cluster"),
        {"rows": 50_000, "columns": (10, 2), "groups": 2000},
    ),
    "score": (
        command("fit table.csv --target label --drop y --n-jobs 1 --model m.json", "score m.json table.csv"),
        {"rows": 20_000, "columns": (5, 2), "levels": (20, 3)},
    ),
    "--cv": (command(FIT + " --cv {folds} --groups g"), {"rows": 20_000, "folds": 3, "groups": 1000}),
    "--split-by": (command(FIT + " --cv {folds} --split-by x0"), {"rows": 20_000, "folds": 3}),
    "page of a model": (
        command(FIT + " --report page.html"),
        {"rows": 10_000, "columns": (4, 2), "levels": (20, 3)},
    ),
    "by": (curves(lambda fit, _: fit.table, by="g"), {"rows": 30, "groups": 1000, "waves": (1, 2)}),
    "shared": (
        curves(lambda fit, _: fit.table, by="g", shared=["k"]),
        {"rows": 30, "groups": 1000, "waves": (1, 2)},
    ),
    "start search": (curves(search=True), {"rows": 300, "waves": (2, 3)}),
    "start search, by": (curves(search=True, by="g"), {"rows": 30, "groups": 40}),
    "band": (curves(lambda fit, frame: fit.band(frame)), {"rows": 20_000, "waves": (3, 2)}),
    "profile": (curves(lambda fit, _: fit.profile("k")), {"rows": 2000, "waves": (3, 2)}),
    "page of a curve": (curves(page), {"rows": 5000, "waves": (2, 2)}),
    "page of curves": (curves(page, by="g"), {"groups": 100}),
    "likelihood": (likelihood, {"rows": 5000, "columns": (3, 2)}),
    "training": (training, {"rows": 2000, "arrays": 50, "size": 100}),
    "explorer": (explorer, {"rows": 100, "steps": 500}),
}


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job):
    """The CPU seconds, and the megabytes by which the process grew at its peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    memory, began = resident("VmRSS"), time.process_time()
    job()
    return time.process_time() - began, resident("VmHWM") - memory


def grows_as_needed(feature):
    """Print a feature's row of the table."""
    prepare, sizes = FEATURES[feature]
    sizes = {name: size if isinstance(size, tuple) else (size, 1) for name, size in sizes.items()}
    usual = {name: size for name, (size, _) in sizes.items()}
    job = prepare(**usual)
    seconds, memory = min(measure(job) for _ in range(3))
    cells, holds = [], True
    for name, (size, power) in sizes.items():
        job, most = prepare(**usual | {name: FACTOR * size}), SLACK * FACTOR**power
        longer, larger = min(measure(job) for _ in range(2))  # the first may compile a kernel
        fine = longer <= most * seconds and larger <= most * max(memory, LEAST_MEMORY)
        cells.append(
            f"{size:,} {name}: ×{longer / seconds:.1f}, {larger:.0f} MB" + " **too much**" * (not fine)
        )
        holds &= fine
    print(f"| {feature} | {1000 * seconds:.0f} ms, {memory:.0f} MB | {'; '.join(cells)} |", flush=True)
    return holds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Feature | At the usual sizes | With ten times one of them: time, and memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        sys.exit(not all(list(map(grows_as_needed, sys.argv[1:] or FEATURES))))
