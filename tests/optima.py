"""Optima found by SciPy's general solvers, and random problems to hold `auto` against them."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from reference import fit, loss_and_slope, objective, target_for
from scipy.optimize import linprog, minimize
from sklearn.svm import SVC

SHAPES = {"huber": 0.7, "quantile": 0.3, "tweedie": 1.3}


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    loss: str
    alpha: float = 0.0
    l1_ratio: float = 0.0
    weight: np.ndarray | None = None
    offset: np.ndarray | None = None

    def fit(self, storage=np.asarray, **settings):
        settings |= {"loss": self.loss, "alpha": self.alpha, "l1_ratio": self.l1_ratio}
        return fit(
            storage(self.X), self.y, self.weight, self.offset, delta=0.7, quantile=0.3, power=1.3, **settings
        )

    def objective(self, coef, intercept):
        return objective(self.X, self.y, coef, intercept, self.loss, SHAPES.get(self.loss, 0), *self[3:])

    @property
    def outputs(self):
        return int(self.y.max()) + 1 if self.loss in ("logistic", "hinge") and self.y.max() > 1 else 1

    @property
    def shares(self):
        return (
            np.full(len(self.y), 1 / len(self.y)) if self.weight is None else self.weight / self.weight.sum()
        )

    def optimum(self):
        """The objective at a point that another solver found: the optimum is no higher."""
        if self.loss not in ("hinge", "quantile"):
            return self.objective(*_smooth(self))
        if self.alpha and not self.l1_ratio:
            return self.objective(*_by_libsvm(self))
        return self.objective(*_linear_program(self))


def _smooth(problem):
    """L-BFGS-B on standardised columns. Each coefficient is split by sign, which makes L1 smooth."""
    X, shares, outputs = problem.X, problem.shares, problem.outputs
    mean = shares @ X
    scale = np.sqrt(shares @ (X - mean) ** 2 + problem.alpha * (1 - problem.l1_ratio))[:, None]
    scale[scale < 1e-12 * np.abs(mean)[:, None] + 1e-100] = np.inf
    Z, offset = (X - mean) / scale.T, 0 if problem.offset is None else problem.offset[:, None]
    l1, ridge = problem.alpha * problem.l1_ratio / scale, problem.alpha * (1 - problem.l1_ratio) / scale**2

    def value_and_gradient(x):
        (up, down), intercept = x[outputs:].reshape(2, -1, outputs), x[:outputs]
        z = Z @ (up - down) + intercept + offset
        values, slopes = loss_and_slope(problem.loss, problem.y, z, SHAPES.get(problem.loss, 0))
        smooth = Z.T @ (slopes * shares[:, None]) + ridge * (up - down)
        value = shares @ values + (l1 * (up + down) + ridge * (up - down) ** 2 / 2).sum()
        return value, np.r_[shares @ slopes, (l1 + smooth).ravel(), (l1 - smooth).ravel()]

    count = 2 * X.shape[1] * outputs
    bounds = [(None, None)] * outputs + [(0, None)] * count
    options = {"ftol": 1e-13, "gtol": 0, "maxiter": 2000}
    with np.errstate(all="ignore"):
        x = minimize(
            value_and_gradient, np.zeros(outputs + count), jac=True, bounds=bounds, options=options
        ).x
    coef = np.subtract(*x[outputs:].reshape(2, -1, outputs)) / scale
    return coef.T, x[:outputs] - mean @ coef


def _targets(problem):
    return [problem.y] if problem.outputs == 1 else np.eye(problem.outputs)[problem.y.astype(int)].T


def _linear_program(problem):
    """The variables are the intercept, the coefficients by sign, and each row's miss on either side."""
    (rows, width), shares, found = problem.X.shape, problem.shares, []
    for y in _targets(problem):
        aim, under, over = (2 * y - 1, y, 1 - y) if problem.loss == "hinge" else (y, 0.3, 0.7)
        costs = np.r_[0, np.full(2 * width, problem.alpha), shares * under, shares * over]
        sides = sp.hstack([np.ones((rows, 1)), problem.X, -problem.X, sp.eye(rows), -sp.eye(rows)])
        aim = aim if problem.offset is None else aim - problem.offset
        found.append(
            linprog(costs, A_eq=sides, b_eq=aim, bounds=[(None, None)] + [(0, None)] * (len(costs) - 1)).x
        )
    x = np.array(found)
    return x[:, 1 : width + 1] - x[:, width + 1 : 2 * width + 1], x[:, 0]


def _by_libsvm(problem):
    assert problem.loss == "hinge" and problem.offset is None
    machine, found = SVC(kernel="linear", C=1 / problem.alpha, tol=1e-6, max_iter=1_000_000), []
    for y in _targets(problem):
        machine.fit(problem.X, y, problem.shares)
        found.append(np.append(machine.coef_, machine.intercept_))
    return np.array(found)[:, :-1], np.array(found)[:, -1]


def random_problem(seed, losses, largest=300):
    """Any shape, with columns that are correlated, rare, copied, constant, one-hot or in odd units."""
    rng = np.random.default_rng(seed)
    rows, width = int(largest ** rng.uniform(0.45, 1)), int((largest / 5) ** rng.random())
    X = rng.normal(size=(rows, width)) + rng.choice([0, 1, 5]) * rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.3, 0.05])
    z = X @ rng.normal(size=width)
    loss = str(rng.choice(losses))
    y = target_for(loss, z / (z.std() or 1) * rng.choice([0.3, 2]), rng, rng.choice([2, 2, 4]))
    extras = (
        X[:, :1] * 3,
        np.full((rows, 1), 2.0),
        np.eye(4)[rng.integers(4, size=rows)],
        2000 + X[:, -1:] ** 2,
    )
    X = np.hstack([X, *(extra for extra in extras if rng.random() < 0.3)])
    if rng.random() < 0.4 and loss != "hinge":  # libsvm would crawl
        X *= 10 ** rng.uniform(-3, 3, X.shape[1])
    alpha, l1_ratio = 10 ** rng.uniform(-5, -1), rng.choice([0, 0, 0.5, 1])
    if loss == "quantile" or (loss == "hinge" and l1_ratio):
        l1_ratio = 1
    if rng.random() < 0.3:
        alpha = l1_ratio = 0
    weight = rng.exponential(size=rows) if rng.random() < 0.4 else None
    offset = rng.normal(size=rows) / 3 if rng.random() < 0.3 and loss != "hinge" else None
    return Problem(X, y, loss, alpha, float(l1_ratio), weight, offset)
