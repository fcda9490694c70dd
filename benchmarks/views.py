"""What a report adds to a run, and each plot beside the plain Matplotlib that a user would write instead."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
from common import Ratios, best_time
from matplotlib import animation, pyplot

import thalweg as tw

ROSENBROCK, START = "(1-x)^2 + 100*(y-x^2)^2", {"x": -1.2, "y": 1}
STEPS, ROWS, COLUMNS, SIDE = 100_000, 1_000_000, 20, 161
matplotlib.use("agg")


def reports(folder, X, y):
    table, page = folder / "table.parquet", folder / "page.html"
    pl.DataFrame(X).with_columns(y=y).write_parquet(table)
    long_run = f"--start x=-1.2,y=1 --method gd --learning-rate 0.001 --max-iter {STEPS} --tol 0"
    commands = {
        f"fit, {ROWS:,} rows of {COLUMNS} columns": ["fit", table, "--target", "y"],
        f"minimize, {STEPS:,} steps": ["minimize", ROSENBROCK, *long_run.split()],
    }

    def seconds(*words):
        command = [sys.executable, "-m", "thalweg", *words]
        return best_time(lambda: subprocess.run(command, capture_output=True, check=True), 3, 6)[0]

    print("| Whole command | Alone | With --report | Page |\n|---|---|---|---|")
    for name, words in commands.items():
        alone, reported = seconds(*words), seconds(*words, "--report", page)
        print(f"| {name} | {alone:.2f} s | {reported:.2f} s | {page.stat().st_size / 1e6:.2f} MB |")
    print()


def plain_axes(**kind):
    """Laid out as ours are, so that no label is cut off."""
    ax = pyplot.figure(figsize=(5.6, 4.6), layout="constrained").add_subplot(**kind)
    ax.set(xlabel="x", ylabel="y")
    return ax


def ground():
    x, y = np.meshgrid(np.linspace(-1.5, 1.5, SIDE), np.linspace(-0.3, 1.3, SIDE))
    return x, y, (1 - x) ** 2 + 100 * (y - x**2) ** 2


def plain_loss(run):
    ax = plain_axes()
    ax.semilogy(run.history.step, run.history.loss, label="gd")
    return ax.legend().axes


def plain_contour(run, ax=None):
    ax, (x, y, z) = ax or plain_axes(), ground()
    ax.figure.colorbar(ax.contourf(x, y, np.log1p(z), 14), label="loss")
    ax.contour(x, y, np.log1p(z), 14, colors="grey")
    ax.plot(*run.history.x.T, label="gd")
    return ax.legend().axes


def plain_surface(run):
    ax = plain_axes(projection="3d")
    ax.plot_surface(*ground(), rcount=41, ccount=41, cmap="Blues")
    ax.plot(*run.history.x.T, run.history.loss, label="gd")
    return ax.legend().axes


def plain_fit(model, X, y):
    ax = plain_axes()
    ax.plot(y, model.predict(X), ".", label="auto")
    return ax.legend(loc="upper left").axes


def plain_coefficients(model):
    ax = plain_axes()
    ax.bar_label(ax.barh([f"x{column}" for column in range(COLUMNS)], model.coef_))
    return ax


def plain_animation(run, path, frames):
    left, right = pyplot.subplots(1, 2, figsize=(11.2, 4.6), dpi=90, layout="tight")[1]
    trail, (curve,) = plain_contour(run, left).lines[0], right.semilogy(run.history.step, run.history.loss)

    def advance(end):
        trail.set_data(*run.history.x[:end].T)
        curve.set_data(run.history.step[:end], run.history.loss[:end])

    stops = np.geomspace(1, STEPS, frames).astype(int)
    animation.FuncAnimation(left.figure, advance, stops).save(path, writer="pillow")


def plots(folder, X, y):
    run = tw.minimize(ROSENBROCK, START, method="gd", learning_rate=0.001, max_iter=STEPS, tol=0)
    model, few = tw.Regressor().fit(X, y), tw.Regressor().fit(X[:500], y[:500])
    pairs = {
        f"loss, {STEPS:,} steps": (lambda: tw.plot.loss(run), lambda: plain_loss(run)),
        "contour": (lambda: tw.plot.contour(run), lambda: plain_contour(run)),
        "surface": (lambda: tw.plot.surface(run), lambda: plain_surface(run)),
        "fit, 500 rows": (
            lambda: tw.plot.fit(few, ax=plain_axes()),
            lambda: plain_fit(few, X[:500], y[:500]),
        ),
        f"fit, {ROWS:,} rows": (lambda: tw.plot.fit(model, ax=plain_axes()), lambda: plain_fit(model, X, y)),
        "coefficients": (lambda: tw.plot.coefficients(model), lambda: plain_coefficients(model)),
    }

    def seconds(draw):
        pyplot.close("all")
        return best_time(lambda: draw().figure.savefig(io.BytesIO(), format="png"), patience=1)[0]

    ratios = Ratios()
    for name, (ours, theirs) in pairs.items():
        ratios.add(name, seconds(ours), "Matplotlib", seconds(theirs), "drawn and saved as PNG")
    ours = best_time(lambda: tw.plot.animate(run, folder / "ours.gif", frames=30), 2)[0]
    theirs = best_time(lambda: plain_animation(run, folder / "theirs.gif", 30), 2)[0]
    ratios.add("animation", ours, "FuncAnimation", theirs, "30 frames")
    ratios.finish()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    y = X @ rng.normal(size=COLUMNS) + rng.normal(size=ROWS)
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or ["reports", "plots"]:
            {"reports": reports, "plots": plots}[part](Path(folder), X, y)
