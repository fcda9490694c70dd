"""Curve fits against SciPy's `curve_fit`: `python benchmarks/curves.py [one] [many]`."""

import sys
from functools import partial
from types import CellType, FunctionType

import numpy as np
import polars as pl
from common import Ratios, best_time
from scipy import optimize

import thalweg as tw

# Each has its formula, the same in Python, the true parameters, and the start.
CURVES = {
    "decay": ("a*exp(-k*t) + c", lambda t, a, k, c: a * np.exp(-k * t) + c, (2.5, 1.3, 0.5), (1, 1, 1)),
    "peak": (
        "a*exp(-((t - m)/w)^2) + c",
        lambda t, a, m, w, c: a * np.exp(-(((t - m) / w) ** 2)) + c,
        (3, 2, 0.7, 1),
        (2, 1.8, 1, 0),
    ),
    "saturation": ("v*t/(k + t)", lambda t, v, k: v * t / (k + t), (4, 0.5), (1, 1)),
    "power": ("a*t^n + c", lambda t, a, n, c: a * t**n + c, (2, 1.5, 1), (1, 1, 0)),
    "wave": ("a*sin(w*t + p)", lambda t, a, w, p: a * np.sin(w * t + p), (2, 3, 0.5), (1, 2.8, 0.3)),
}
NOISE = 0.05


def opaque(model):
    """The same function, with a name that holds a list, so that it can't be read as a formula."""
    return FunctionType(model.__code__.replace(co_freevars=("log",)), globals(), closure=(CellType([]),))


def one():
    """One warm fit, from the same start. SciPy's time has no test of its minimum in it."""
    ratios = Ratios()
    for name, (formula, model, truth, start) in CURVES.items():
        for rows in (30, 1000, 10_000, 1_000_000):
            t = np.linspace(0, 4, rows)
            y = model(t, *truth) + NOISE * np.random.default_rng(0).normal(size=rows)
            repeats = 2 if rows > 100_000 else 100
            theirs, (expected, _) = best_time(partial(optimize.curve_fit, model, t, y, start), repeats)
            for label, job in (
                ("formula", partial(tw.curve_fit, f"y ~ {formula}", data={"t": t, "y": y}, p0=start)),
                ("Python", partial(tw.curve_fit, model, t, y, start)),
                ("opaque Python", partial(tw.curve_fit, opaque(model), t, y, start)),
            ):
                ours, run = best_time(job, repeats)
                assert run.success and np.allclose(run.x, expected, rtol=1e-4)
                ratios.add(
                    f"{name}, {label}, {rows:,} rows", ours, "SciPy", theirs, f"{run.nfev} evaluations"
                )
    ratios.finish()


def many(count=20_000, rows=30):
    """`by=` against a loop of SciPy's fits, whose data are split beforehand."""
    ratios, t, random = Ratios(), np.linspace(0, 4, rows), np.random.default_rng(0)
    for name, (formula, model, truth, start) in CURVES.items():
        if name == "wave":  # from one start, SciPy fails on some of these
            continue
        truths = truth * np.exp(0.1 * random.normal(size=(count, len(truth))))
        y = model(t, *truths.T[:, :, None]) + NOISE * random.normal(size=(count, rows))
        table = pl.DataFrame(
            {"sample": np.arange(count).repeat(rows), "t": np.tile(t, count), "y": y.ravel()}
        )
        ours, fits = best_time(partial(tw.curve_fit, f"y ~ {formula}", data=table, p0=start, by="sample"))
        loop = partial(map, partial(optimize.curve_fit, model, t, p0=start), y)
        theirs, expected = best_time(lambda loop=loop: list(loop()), repeats=1)
        values = np.array([popt for popt, _ in expected])
        errors = np.sqrt([pcov.diagonal() for _, pcov in expected])
        # A width may come out with either sign, so sizes are compared.
        apart = np.abs((np.abs(fits.table[fits.names].to_numpy()) - np.abs(values)) / errors).max()
        unlike = np.abs(fits.table[[f"{each}_error" for each in fits.names]].to_numpy() / errors - 1).max()
        note = f"{fits.message}; values within {apart:.0e} errors, errors within {unlike:.0e}"
        ratios.add(f"{count:,} curves, {name}", ours, "SciPy in a loop", theirs, note)
    ratios.finish()


if __name__ == "__main__":
    for part in (one, many):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
