"""The cases of the regression corpus, which corpus.py runs. They use only thalweg's public names.

A case is a name, `family.group/case`, and a function from a random generator to a `Run` or a fitted
estimator. The generator is seeded by the name, so adding a case changes no other.
"""

import os
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from mgh import PROBLEMS, Counted, mgh_cases
from nist import nist_problems
from scipy import sparse

import thalweg as tw

LOSSES = ("squared", "huber", "quantile", "poisson", "gamma", "tweedie", "logistic", "hinge")
RULES = ("gd", "sgd", "adagrad", "momentum", "nesterov", "rmsprop", "adam")
PENALTIES = {
    "none": {"alpha": 0},
    "ridge": {"alpha": 0.01},
    "l1": {"alpha": 0.01, "l1_ratio": 1},
    "elastic": {"alpha": 0.01, "l1_ratio": 0.5},
}


# Models. Each maker of rows returns X, and a matrix of numbers from which the target is drawn.


def dense(random, rows=300, columns=8, dtype=float, order="C"):
    """Correlated columns, each with its own unit and origin."""
    plain = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    X = (plain + random.normal(size=columns)) * 10 ** random.uniform(-1, 1, columns)
    return X.astype(dtype, order=order), plain


def csr(random, rows=500, columns=40, per_row=6):
    """Like words: a few columns are common, and most are rare."""
    row = np.repeat(np.arange(rows), per_row)
    column = (columns * random.random(row.size) ** 2).astype(int)
    values = random.uniform(0.5, 1.5, row.size) / np.sqrt(per_row)
    X = sparse.csr_matrix((values, (row, column)), shape=(rows, columns))
    return X, X * np.sqrt(columns)


def frame(random, rows=400, levels=12):
    """Two categories, a flag, and two numbers, of which one has gaps."""
    numbers = random.normal(size=(rows, 2))
    shop, colour = random.integers(levels, size=rows), random.integers(3, size=rows)
    columns = {
        "size": 100 + 20 * numbers[:, 0],
        "age": pl.Series(np.where(random.random(rows) < 0.05, np.nan, numbers[:, 1]), nan_to_null=True),
        "shop": pl.Series([f"shop {each}" for each in shop], dtype=pl.Categorical),
        "colour": np.array(["red", "green", "blue"])[colour],
        "new": random.random(rows) < 0.3,
    }
    return pl.DataFrame(columns), np.c_[numbers, random.normal(size=levels)[shop], colour - 1]


def lazy_frame(random):
    X, plain = frame(random)
    return X.lazy(), plain


def dependent(random, gap, rows=300, columns=8):
    """The last column is within `gap` of the sum of two others, and one column is constant."""
    X, plain = dense(random, rows, columns)
    X[:, -1] = X[:, 0] + X[:, 1] + gap * random.normal(size=rows)
    X[:, 2] = 3.0
    return X, plain


def draw_target(random, plain, loss, classes=2, noise=1.0):
    rows, columns = plain.shape
    scores = plain @ random.normal(size=(columns, classes)) / np.sqrt(columns)
    if loss in ("logistic", "hinge"):
        return np.argmax(scores + noise * random.gumbel(size=scores.shape), axis=1)
    z = scores[:, 0]
    mean = np.exp(0.5 * np.clip(z, -5, 5))
    if loss == "poisson":
        return random.poisson(mean)
    if loss == "gamma":
        return random.gamma(3, mean / 3)
    if loss == "tweedie":
        return random.poisson(mean) * random.gamma(3, 1 / 3, rows)
    return 2 + z + noise * random.standard_t(4, rows)


def estimator(loss, **settings):
    kind = tw.Classifier if loss in ("logistic", "hinge") else tw.Regressor
    return kind(loss=loss, **{"n_jobs": 1} | settings)


def fit(make_rows, loss, *, classes=2, noise=1.0, weights=False, offset=False, **settings):
    def case(random):
        X, plain = make_rows(random)
        y, extras = draw_target(random, plain, loss, classes, noise), {}
        if weights:
            extras["sample_weight"] = random.integers(4, size=len(y)) * random.uniform(0.5, 2, len(y))
        if offset:
            extras["offset"] = 0.3 * random.normal(size=len(y))
        if isinstance(X, pl.LazyFrame):
            X, y = X.with_columns(target=y), "target"
        return estimator(loss, **settings).fit(X, y, **extras)

    return case


def fit_in_chunks(make_rows, loss, classes=2, **settings):
    def case(random):
        X, plain = make_rows(random)
        y, model = draw_target(random, plain, loss, classes), estimator(loss, **settings)
        extras = {"classes": np.arange(classes)} if isinstance(model, tw.Classifier) else {}
        for first in range(0, len(y), 100):
            model.partial_fit(X[first : first + 100], y[first : first + 100], **extras)
        return model

    return case


def fit_twice(loss, **settings):
    def case(random):
        X, plain = dense(random)
        y = draw_target(random, plain, loss)
        return estimator(loss, warm_start=True, **settings).fit(X[:200], y[:200]).fit(X, y)

    return case


def small_models():
    for loss, (penalty, settings), rows in product(LOSSES, PENALTIES.items(), (dense, csr)):
        yield f"model.{rows.__name__}/{loss}-{penalty}", fit(rows, loss, **settings)
    for loss in LOSSES:
        yield f"model.frame/{loss}", fit(frame, loss)
        yield f"model.options/{loss}-weights-offset", fit(dense, loss, weights=True, offset=True)
        yield f"model.options/{loss}-no-intercept", fit(dense, loss, fit_intercept=False)
    for loss in ("squared", "logistic"):
        yield f"model.frame/{loss}-l1", fit(frame, loss, weights=True, **PENALTIES["l1"])
        yield f"model.frame/{loss}-lazy", fit(lazy_frame, loss)
        yield f"model.options/{loss}-float32", fit(partial(dense, dtype=np.float32), loss)
        yield f"model.options/{loss}-fortran", fit(partial(dense, order="F"), loss)
        yield f"model.options/{loss}-warm", fit_twice(loss)
        yield f"model.options/{loss}-loose", fit(dense, loss, tol=1e-2)
    yield "model.options/quantile-0.9", fit(dense, "quantile", quantile=0.9)
    yield "model.options/huber-delta", fit(dense, "huber", delta=0.1)
    yield "model.options/tweedie-power", fit(dense, "tweedie", power=1.1)
    yield "model.options/two-steps", fit(dense, "logistic", max_iter=2)
    yield "model.options/callback", fit(dense, "poisson", callback=lambda progress: progress.nit >= 2)
    for loss, l1_ratio in product(("squared", "huber", "poisson", "logistic"), (0, 1)):
        yield f"model.cv/{loss}-{l1_ratio}", fit(dense, loss, alpha="cv", l1_ratio=l1_ratio)
    yield "model.cv/csr-elastic", fit(csr, "squared", alpha="cv", l1_ratio=0.5, weights=True)
    yield "model.cv/frame-classes", fit(frame, "logistic", classes=3, alpha="cv")
    yield "model.cv/hinge", fit(dense, "hinge", alpha="cv")


def hard_models():
    for loss, gap in product(("squared", "logistic", "poisson", "quantile"), (0, 1e-5, 1e-10)):
        yield f"model.dependent/{loss}-{gap:g}", fit(partial(dependent, gap=gap), loss, alpha=0)
    yield "model.dependent/l1", fit(partial(dependent, gap=1e-8), "squared", **PENALTIES["l1"])
    for loss, alpha, classes in product(("logistic", "hinge"), (0, "auto"), (2, 3)):
        case = fit(dense, loss, classes=classes, noise=0, alpha=alpha)
        yield f"model.separable/{loss}-{alpha}-{classes}", case
    for loss in ("squared", "huber", "quantile"):
        yield f"model.separable/{loss}-exact", fit(dense, loss, noise=0)
    for loss, (penalty, settings) in product(("logistic", "hinge"), PENALTIES.items()):
        yield f"model.classes/{loss}-4-{penalty}", fit(dense, loss, classes=4, **settings)
    yield "model.classes/dense-20", fit(partial(dense, rows=2000, columns=50), "logistic", classes=20)
    yield "model.classes/csr-8", fit(partial(csr, rows=2000, columns=3000), "logistic", classes=8)
    yield "model.classes/tall-3", fit(partial(dense, rows=60_000), "logistic", classes=3)


def large_models():
    """Each shape is just large enough for `auto` to take another way down."""
    shapes = {
        "tall": partial(dense, rows=120_000, columns=20),
        "category": partial(frame, rows=6000, levels=500),
        "wide": partial(dense, rows=60, columns=400),
        "columns": partial(csr, rows=4000, columns=1500, per_row=20),
        "words": partial(csr, rows=6000, columns=8000, per_row=12),
    }
    for (shape, rows), loss in product(shapes.items(), ("squared", "logistic", "poisson", "hinge")):
        yield f"model.{shape}/{loss}-ridge", fit(rows, loss, alpha=1e-3)
    for shape, rows in shapes.items():
        alpha = 0.05 if shape == "wide" else 1e-3
        yield f"model.{shape}/squared-none", fit(rows, "squared", max_iter=200)
        yield f"model.{shape}/squared-l1", fit(rows, "squared", alpha=alpha, l1_ratio=1)
        yield f"model.{shape}/logistic-elastic", fit(rows, "logistic", alpha=alpha, l1_ratio=0.5)
        yield f"model.{shape}/logistic-default", fit(rows, "logistic", weights=True)
        yield f"model.{shape}/quantile-ridge", fit(rows, "quantile", alpha=1e-2)
    yield "model.tall/huber", fit(shapes["tall"], "huber")
    yield "model.tall/two-threads", fit(shapes["tall"], "logistic", n_jobs=2)
    yield "model.tall/dependent", fit(partial(dependent, gap=1e-7, rows=120_000), "logistic", alpha=0)
    yield "model.columns/weak-ridge", fit(shapes["columns"], "logistic", alpha=1e-6)
    yield "model.columns/dense", fit(partial(dense, rows=1500, columns=700), "logistic")


def named_rule_models():
    for rule in RULES:
        ruled = partial(fit, method=rule, max_iter=40)
        batch = "all" if rule == "gd" else 32
        yield f"model.rules/{rule}-squared", fit(dense, "squared", method=rule, max_iter=300)
        yield f"model.rules/{rule}-logistic-csr", ruled(csr, "logistic")
        yield f"model.rules/{rule}-numeric", ruled(dense, "squared", learning_rate=0.01, batch_size=batch)
        yield f"model.rules/{rule}-elastic", ruled(csr, "squared", learning_rate=0.02, **PENALTIES["elastic"])
        yield f"model.rules/{rule}-too-fast", ruled(dense, "squared", learning_rate=5.0, scale=False)
        yield f"model.partial/{rule}", fit_in_chunks(dense, "squared", method=rule)
    for schedule in ("constant", "inverse_sqrt", "cosine"):
        case = fit(csr, "logistic", method="sgd", schedule=schedule, shuffle=False, max_iter=10, tol=0)
        yield f"model.rules/sgd-{schedule}", case
    for loss in LOSSES:
        yield f"model.rules/sgd-loss-{loss}", fit(dense, loss, method="sgd", weights=True, max_iter=20)
    yield "model.rules/adam-classes", fit(dense, "logistic", classes=3, method="adam", max_iter=20)
    yield "model.rules/adam-idle", fit(partial(csr, columns=2000), "logistic", method="adam", max_iter=10)
    yield "model.rules/object", fit(dense, "squared", method=tw.Momentum(gamma=0.5), batch_size="all")
    for rows in (dense, csr, frame):
        yield f"model.partial/auto-{rows.__name__}", fit_in_chunks(rows, "logistic")
    yield "model.partial/auto-classes", fit_in_chunks(dense, "logistic", classes=3)


# Functions


def minimize(*arguments, **settings):
    return lambda random: tw.minimize(*arguments, **settings)


def mgh_functions():
    for name, (residuals, start, _) in PROBLEMS.items():
        problem = Counted(residuals, 1.0, np.ones(len(start)))
        yield f"function.mgh/{name}-gradient", minimize(problem.both, start, jac=True)
        yield f"function.mgh/{name}-values", minimize(problem.value, start)
    for name, problem, start, _ in mgh_cases("both"):
        yield f"function.mgh/{name}-rescaled", minimize(problem.both, start, jac=True)


ROSENBROCK = "(1-x)^2 + 100*(y-x^2)^2"
HIMMELBLAU = "(x^2 + y - 11)^2 + (x + y^2 - 7)^2"
FORMULAS = {
    "rosenbrock": (ROSENBROCK, {"x": -1.2, "y": 1}),
    "himmelblau": (HIMMELBLAU, {"x": 0, "y": 0}),
    "at-minimum": ("x^2 + y^2", {"x": 0, "y": 0}),
    "far": ("(x - 1e9)^2 + (y - 1e-9)^2", {"x": 0, "y": 0}),
    "raised": ("1e9 + (x - 1)^2 + (y + 2)^2", {"x": 5, "y": 5}),
    "flat-minimum": ("x^4 + (y - 1)^6", {"x": 1, "y": 3}),
    "valley": ("(x + y - 1)^2", {"x": 3, "y": 1}),
    "ring": ("(x^2 + y^2 - 1)^2", {"x": 2, "y": 1}),
    "domain": ("x*log(x) + y - sqrt(y)", {"x": 5, "y": 4}),
    "domain-edge": ("sqrt(x) + y^2", {"x": 1, "y": 1}),
    "undefined-start": ("log(x)", {"x": -1}),
    "kink": ("abs(x - 1) + 2*abs(y + 2)", {"x": 4, "y": 3}),
    "kink-max": ("max(x^2 + y^2, (x - 2)^2 + y^2)", {"x": 4, "y": 3}),
    "kink-valley": ("abs(1 - x) + 10*abs(y - x^2)", {"x": -1.2, "y": 1}),
    "cusp": ("sqrt(abs(x - 1))", {"x": 3}),
    "saddle": ("x^2 - y^2 + y^4", {"x": 1, "y": 0}),
    "saddle-monkey": ("x^3 - 3*x*y^2 + (x^2 + y^2)^2", {"x": 0, "y": 0}),
    "maximum": ("cos(x) + cos(y)", {"x": 0, "y": 0}),
    "plateau": ("-exp(-(x - 30)^2 - y^2)", {"x": 1, "y": 1}),
    "plateau-sigmoid": ("(sigmoid(x) - 0.3)^2", {"x": 45}),
    "stairs": ("floor(x)^2", {"x": 5.5}),
    "asymptote": ("exp(-x) + y^2", {"x": 0, "y": 1}),
    "unbounded-line": ("x + y^2", {"x": 0, "y": 1}),
    "unbounded-saddle": ("x^2 - y^2", {"x": 1, "y": 0}),
    "unbounded-cubic": ("x^3", {"x": 1}),
    "unbounded-log": ("log(x)", {"x": 1}),
}


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def awkward_functions():
    for name, (formula, start) in FORMULAS.items():
        yield f"function.formula/{name}", minimize(formula, start)
    functions = {
        "float32": lambda x: np.float32(rosenbrock(x)),
        "float32-inside": lambda x: rosenbrock(x.astype(np.float32)),
        "rounded": lambda x: round(rosenbrock(x), 6),
        "kinks": lambda x: np.abs(x - np.arange(3)).sum(),
        "kink-max": lambda x: np.abs(x - 0.3).max(),
        "saddle": lambda x: x[0] ** 2 + (x[1] - 1) ** 2 - x[2] ** 2 + x[2] ** 4,
        "constant": lambda x: 1.0,
        "plateau": lambda x: -np.exp(-np.sum((x - 8) ** 2)),
        "unbounded": lambda x: -np.sum(x**2),
        "nan-wall": lambda x: np.sum((x - 3) ** 2) if x[0] < 2 else np.nan,
    }
    for name, function in functions.items():
        yield f"function.awkward/{name}", minimize(function, [-1.2, 1, 0])
    for level in (1e-12, 1e-8, 1e-4, 1e-1):
        yield f"function.awkward/noise-{level:g}", partial(noisy_bowl, level=level)
    yield "function.awkward/wrong-gradient", minimize(lambda x: x @ x, [1.0, 2], jac=lambda x: 1 - x)
    valley = partial(minimize, ROSENBROCK, {"x": -1.2, "y": 1})
    yield "function.awkward/five-steps", valley(max_iter=5)
    yield "function.awkward/callback", valley(callback=lambda progress: progress.nit >= 3)
    yield "function.bounds/active", valley(bounds={"x": (-2, 0.5)})
    yield "function.bounds/inactive", valley(bounds=[(-5, 5)] * 2)
    yield "function.bounds/fixed", valley(fixed={"y": 2})
    yield "function.bounds/corner", minimize("x - y", {"x": 0.5, "y": 0.5}, bounds=[(0, 1)] * 2)
    yield "function.bounds/values", minimize(rosenbrock, np.zeros(5), bounds=[(0, 0.8)] * 5)
    yield "function.bounds/restarts", minimize(*FORMULAS["himmelblau"], bounds=[(-5, 5)] * 2, restarts=8)


def escapes():
    """Problems that go wrong without one of the optimality test's rarer steps, by group."""
    t = np.linspace(0.1, 2, 25)
    x, unit_box = np.arange(600.0), {"bounds": [(0, 2)] * 2}

    def values(text, start, **settings):
        names = "xyz"[: len(start)]
        f = eval(f"lambda {', '.join(names)}: {text.replace('^', '**')}", dict(vars(np)))
        return minimize(lambda v: f(*v), start, **settings)

    def formula(text, start, **settings):
        return minimize(text, dict(zip("xyz", start, strict=False)), **settings)

    def fit(model, truth, start):
        return lambda random: tw.curve_fit(model, x, model(x, *truth), start)

    def scalar_fit(model, y, start):
        return minimize(lambda p: np.sum((model(*p) - y) ** 2), start)

    def tilted(floor, start):
        def f(v):
            return np.float32(1 + (v[1] - floor(v[0])) ** 2 - 1e-4 * v[0])

        return minimize(f, start, max_iter=10)

    def threshold(x, at, low, high):
        return np.where(x < at, low, high)

    groups = {
        "pole": {
            "logarithm": formula("log(x^2 + y^2)", [1, 2]),
            "coulomb": formula("-1/abs(x - 1)", [3]),
            "gravity": values("-1/hypot(x - 1, y - 2)", [3, 1]),
        },
        "underflow": {
            f"{loss}-{size}": partial(separable, size=size, loss=loss)
            for loss, size in product(("logistic", "exponential"), (2, 5))
        },
        "perturbations": {
            "rank-one": formula("(x*x*y - 1)^2", [0, 0]),
            "cubic-anisotropy": formula("x^4 + y^4 - 3*x^2*y^2 + (x^2 + y^2)^3", [0, 0]),
            "square-product": formula("(x^2*y^2 - 1)^2", [0, 0]),
            "landau": formula("x^4 + y^4 + z^4 - 5*x^2*y*z + (x^2 + y^2 + z^2)^3", [0, 0, 0]),
        },
        "sections": {
            "threshold": fit(threshold, (170, 2, 9), [500, 0, 0]),
            "cusp": formula("sqrt(max(x*y, 0)) + x^2 + y^2", [0, 2], bounds=[(-2, 2)] * 2),
            "ratio": values("(x + 3)^2 + maximum(x/y, 0) + y^2", [-1, 0]),
        },
        "stairs": {
            "floor": formula("floor(x)^2 + y^2", [700.5, 1]),
            "late": fit(threshold, (450, 5, 1), [550, 4, 0]),
            "kick": fit(lambda x, at, a: a * np.exp(-x / 300) * (x > at), (150, 3), [420, 1]),
            "threshold": fit(threshold, (370, 1, 4), [100, 0, 0]),
            "pulse": fit(lambda x, on, size: size * (np.abs(x - on) < 100), (300, 2), [350, 1]),
            "switch": fit(lambda x, at, rate: rate * x * (x >= at), (200, 0.1), [400, 1]),
        },
        "free-by-value": {
            "cubic": values("1000 - x^3 + y", [0, 1], **unit_box),
            "quartic": values("(x^4 - 1)^2 + y", [0, 1], **unit_box),
            "hill": values("(x^3/(1 + x^3) - 0.5)^2 + y", [0, 1], **unit_box),
        },
        "near-zero": {
            "planck": values("(x/6.6e-34 - 1)^2", [1]),
            "charge": values("(x/1.6e-19 - 1)^2 + (y - 2)^2", [1, 1]),
            "electron": scalar_fit(lambda m, c: m * 1e30 * t + c, 0.9 * t + 1 + 0.01 * np.cos(9 * t), [1, 1]),
        },
        "multiplicity": {
            "quartic": formula("(x - 1)^4 + (y - 2)^4", [3, 0]),
            "sextic": formula("(x - 1)^6 + (y + x)^2", [3, 1]),
            "cosine": formula("(1 - cos(x))^2 + y^2", [1, 1]),
        },
        "levelling": {
            "saturation": scalar_fit(lambda a, k: a * t / (k + t), 3 * t + 0.1 * t * t, [1, 1]),
            "charging": scalar_fit(lambda a, k: a * -np.expm1(-t / k), 3 * t + 0.1 * t * t, [1, 1]),
            "logarithm": scalar_fit(lambda a, k: a * np.log1p(t / k), 3 * t + 0.1 * t * t, [1, 1]),
            "arctangent": scalar_fit(lambda a, k: a * np.arctan(t / k), 3 * t + 0.1 * t * t, [1, 1]),
            "tanh": scalar_fit(lambda a, k: a * np.tanh(t / k), 3 * t + 0.1 * t * t, [1, 1]),
            "langmuir": scalar_fit(lambda a, k: a * t * t / (k + t * t), t**2.2, [1, 1]),
            "hyperbola": formula("1 + (x - y)^2 + 1/(x + y)", [1, 2]),
        },
        "corrector": {
            "wave": tilted(np.sin, [4.75, -1]),
            "parabola": tilted(lambda x: (x - 5) ** 2, [5, 0]),
            "catenary": tilted(lambda x: np.cosh(x - 8), [8, 1]),
        },
        "magnitudes": {
            f"{degree}-{step}": partial(timestamps, degree=degree, step=step)
            for degree, step in ((2, 60), (2, 600), (3, 86400))
        },
        "cancellation": {
            f"{degree}-{offset:g}": partial(offset_polynomial, degree=degree, offset=offset)
            for degree, offset in ((2, 5e5), (2, 1e8), (3, 1e3), (3, 3e4))
        },
    }
    for group, cases in groups.items():
        for name, case in cases.items():
            yield f"function.escapes/{group}-{name}", case


def separable(random, size, loss):
    """A classifier's loss on classes that a plane separates, which has no minimum."""
    rows = random.normal(size=(4 * size, size))
    rows *= np.sign(rows.sum(axis=1))[:, None]

    def both(w):
        terms = np.exp(-rows @ w)
        if loss == "logistic":
            return np.log1p(terms).sum(), -terms / (1 + terms) @ rows
        return terms.sum(), -terms @ rows

    return tw.minimize(both, np.zeros(size), jac=True)


def timestamps(random, degree, step):
    """A polynomial on Unix times, as a plain function. Its highest coefficient ends far below its start."""
    u = np.linspace(0, 1, 60)
    powers = np.vander(1.7e9 + step * np.arange(60), degree + 1)
    y = 20 + 3 * u + 8 * u**degree + random.normal(0, 0.3, 60)
    return tw.minimize(lambda p: np.sum((powers @ p - y) ** 2), np.ones(degree + 1), max_evaluations=5000)


def offset_polynomial(random, degree, offset):
    """A robust fit of powers that are dependent to within rounding, or nearly."""
    u = np.linspace(0, 1, 40)
    table = {"t": offset + u, "y": 20 + 3 * u + 8 * u**2 + 5 * np.sin(5 * u) + random.normal(0, 0.3, 40)}
    terms = " - ".join(f"p{power}*t^{power}" for power in range(degree + 1))
    start = {f"p{power}": 0 for power in range(degree + 1)}
    return tw.minimize(f"sqrt(1 + (y - {terms})^2)", start, data=table, max_evaluations=3000)


def noisy_bowl(random, level):
    return tw.minimize(lambda x: np.sum((x - 1) ** 2) + level * random.normal(), [4.0, -3, 0])


def random_quadratic(random, size, decades, waves=0.0, gradient=True, bounded=False):
    """Its curvatures span `decades` powers of ten. With `waves` it has many local minima."""
    axes = np.linalg.qr(random.normal(size=(size, size)))[0]
    hessian = axes * np.logspace(0, decades, size) @ axes.T
    centre = random.normal(size=size)

    def value(x):
        return (x - centre) @ hessian @ (x - centre) / 2 + waves * np.cos(3 * x).sum()

    def slope(x):
        return hessian @ (x - centre) - 3 * waves * np.sin(3 * x)

    bounds = [(-1, 1)] * size if bounded else None
    return tw.minimize(value, random.uniform(-1, 1, size), jac=slope if gradient else None, bounds=bounds)


def random_formula(random):
    """A sum of random terms in a weak bowl, which gives most of them a minimum."""
    names = ["x", "y", "z", "w"][: random.integers(1, 5)]
    shapes = ["sin({})", "tanh({})", "abs({})", "softplus({})", "({})^2", "exp(-({})^2)", "hypot(1, {})"]

    def term(depth):
        if depth == 0:
            return f"{random.uniform(0.2, 2):.2f}*{random.choice(names)} - {random.uniform(0, 2):.2f}"
        inner = f"({term(depth - 1)}) {random.choice(['+', '-', '*'])} ({term(0)})"
        return random.choice(shapes).format(inner)

    terms = [term(random.integers(1, 3)) for _ in range(3)] + [f"0.1*{name}^2" for name in names]
    return tw.minimize(" + ".join(terms), {name: 2 * random.normal() for name in names})


def random_functions():
    for index in range(30):
        yield f"function.random/formula-{index}", random_formula
    for size, decades, waves in product((2, 6, 20), (1, 6), (0, 2)):
        name = f"function.random/{'waves' if waves else 'quadratic'}-{size}-1e{decades}"
        case = partial(random_quadratic, size=size, decades=decades, waves=waves)
        yield name, case
        yield f"{name}-values", partial(case, gradient=False)
        yield f"{name}-bounded", partial(case, bounded=True)
    for size, waves, bounded in product((120, 250), (0, 2), (False, True)):
        name = f"function.large/{'waves' if waves else 'quadratic'}-{size}{'-bounded' * bounded}"
        yield name, partial(random_quadratic, size=size, decades=2, waves=waves, bounded=bounded)
    yield "function.large/values", partial(random_quadratic, size=105, decades=1, gradient=False)
    wells = {"f": lambda x: np.sum((x**2 - 1) ** 2), "jac": lambda x: 4 * x * (x**2 - 1)}
    yield "function.large/saddle", minimize(**wells, x0=np.r_[np.zeros(3), np.linspace(0.5, 2, 200)])


def named_rule_functions():
    bowl = "x^2 + 10*y^2", {"x": 3, "y": 1}
    for rule in RULES:
        ruled = partial(minimize, method=rule, max_iter=400)
        yield f"function.rules/{rule}-auto", ruled(*bowl)
        yield f"function.rules/{rule}-rosenbrock", ruled(*FORMULAS["rosenbrock"])
        for rate in (1e-5, 0.02, 0.1, 1.5):  # for gd: too slow, right, oscillating and diverging
            yield f"function.rules/{rule}-{rate:g}", ruled(*bowl, learning_rate=rate)
    for name in ("saddle", "plateau", "kink", "unbounded-line", "domain-edge"):
        case = minimize(*FORMULAS[name], method="gd", learning_rate=0.1, max_iter=400)
        yield f"function.rules/gd-{name}", case
    yield "function.rules/python", minimize(rosenbrock, [0.0, 0], method="adam", max_iter=200)
    yield "function.rules/bounds", minimize(*bowl, method="momentum", bounds={"x": (1, 4)})
    yield "function.rules/cosine", minimize(*bowl, method="gd", schedule="cosine", max_iter=100)


# Curves. Each has its formula, the same in Python, and the true a, b and c.

CURVES = {
    "decay": ("a*exp(-b*t) + c", lambda t, a, b, c: a * np.exp(-b * t) + c, (2.5, 1.3, 0.5)),
    "power": ("a*t^b + c", lambda t, a, b, c: a * t**b + c, (2, 0.6, 1)),
    "logistic": ("a/(1 + exp(-b*(t - c)))", lambda t, a, b, c: a / (1 + np.exp(-b * (t - c))), (5, 2, 2)),
    "peak": ("a*exp(-((t - b)/c)^2)", lambda t, a, b, c: a * np.exp(-(((t - b) / c) ** 2)), (3, 2, 0.7)),
    "wave": ("a*sin(b*t + c)", lambda t, a, b, c: a * np.sin(b * t + c), (2, 3, 0.5)),
    "saturation": ("a*t/(b + t) + c*t", lambda t, a, b, c: a * t / (b + t) + c * t, (4, 0.5, 0.1)),
    "undetermined": ("a*b*t + c", lambda t, a, b, c: a * b * t + c, (2, 3, 1)),
    "corner": ("a*abs(t - b) + c", lambda t, a, b, c: a * np.abs(t - b) + c, (2, 1.7, 1)),
}


def fit_curve(random, curve, python, spread=0.3, noise=0.05, template="y ~ {}", **settings):
    """Each parameter starts off the truth by a random factor, whose logarithm has deviation `spread`."""
    formula, model, truth = CURVES[curve]
    t = np.sort(random.uniform(0.05, 4, 60))
    y = model(t, *truth) + noise * random.normal(size=t.size)
    start = dict(zip("abc", truth * np.exp(spread * random.normal(size=3)), strict=True))
    if python:
        return tw.curve_fit(model, t, y, start, **settings)
    return tw.minimize(template.format(formula), start, data={"t": t, "y": y}, **settings)


def curves():
    options = {
        "sigma": {"sigma": np.linspace(0.02, 0.2, 60), "absolute_sigma": True},
        "bounds": {"bounds": {"c": (0, 0.4)}, "spread": 0, "restarts": 2},
        "fixed": {"fixed": {"c": 0}},
        "two-steps": {"max_iter": 2},
        "adam": {"method": "adam", "max_iter": 100},
        "sgd": {"method": "sgd", "batch_size": 10, "max_iter": 30},
    }
    for group, python in (("curve.formula", False), ("curve.python", True)):
        for curve in CURVES:
            case = partial(fit_curve, curve=curve, python=python)
            yield f"{group}/{curve}", case
            yield f"{group}/{curve}-exact", partial(case, noise=0)
            yield f"{group}/{curve}-far", partial(case, spread=1.5, noise=0.3)
        for name, settings in options.items():
            yield f"{group}/decay-{name}", partial(fit_curve, curve="decay", python=python, **settings)
    row_losses = {"square": "(y - ({}))^2", "absolute": "abs(y - ({}))", "cauchy": "log1p((y - ({}))^2)"}
    for name, template in row_losses.items():
        yield f"curve.formula/loss-{name}", partial(fit_curve, curve="decay", python=False, template=template)


def nist_curves():
    if "THALWEG_DATA" not in os.environ:
        return
    for name, formula, data, starts, *_ in nist_problems():
        for number, start in enumerate(starts, 1):
            yield f"curve.nist/{name}-{number}", minimize(formula, start, data=data)


def all_cases():
    yield from small_models()
    yield from hard_models()
    yield from large_models()
    yield from named_rule_models()
    yield from mgh_functions()
    yield from awkward_functions()
    yield from escapes()
    yield from random_functions()
    yield from named_rule_functions()
    yield from curves()
    yield from nist_curves()
