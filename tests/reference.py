"""Slow, obvious NumPy versions of the mathematics, to test the product against."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax, xlogy

from thalweg.blocks.memory import InMemory
from thalweg.blocks.rows import Block, Coded, as_rows, code_type
from thalweg.firstorder.settings import Settings
from thalweg.glm.fit import fit_linear
from thalweg.glm.options import Options


def fit(X, y, weight=None, offset=None, threads=1, start=None, **settings):
    """The product, below its faces."""
    descent = {name: settings.pop(name) for name in list(settings) if name in Settings.__dataclass_fields__}
    options = Options(**settings, descent=Settings(**descent))
    classes = int(max(y)) + 1 if options.loss in ("logistic", "hinge") else 0
    blocks = InMemory(Block(as_rows(X), np.asarray(y, float), weight, offset), threads)
    return fit_linear(blocks, options, classes, start)


def coded(X, numbers):
    """X, whose columns after the first `numbers` are the levels of one category."""
    codes = np.where(X[:, numbers:].any(axis=1), numbers + X[:, numbers:].argmax(axis=1), -1)
    return Coded(X[:, :numbers].copy(), codes[:, None].astype(code_type(X.shape[1])), X.shape[1])


STORAGES = {"dense": np.asarray, "csr": sp.csr_array, "fortran": np.asfortranarray}


def loss_and_slope(loss, y, z, shape):
    """Of each row. `z` is rows by outputs."""
    if z.shape[1] > 1:
        y = np.eye(z.shape[1])[y.astype(int)]
        if loss == "logistic":
            return logsumexp(z, axis=1) - (y * z).sum(axis=1), softmax(z, axis=1) - y
    else:
        y = y[:, None]
    sign, miss = 2 * y - 1, z - y
    if loss == "squared":
        value, slope = miss**2 / 2, miss
    elif loss == "huber":
        slope = np.clip(miss, -shape, shape)
        value = slope * (miss - slope / 2)
    elif loss == "quantile":
        value, slope = np.maximum(-shape * miss, (1 - shape) * miss), (miss > 0) - shape
    elif loss == "logistic":
        value, slope = np.logaddexp(0, -sign * z), expit(z) - y
    elif loss == "hinge":
        value, slope = np.maximum(0, 1 - sign * z), -sign * (sign * z < 1)
    elif loss == "poisson":
        value, slope = xlogy(y, y) - y * z - y + np.exp(z), np.exp(z) - y
    elif loss == "gamma":
        value, slope = z - np.log(y) + y * np.exp(-z) - 1, 1 - y * np.exp(-z)
    else:
        mean, a, b = np.exp(z), 1 - shape, 2 - shape
        value, slope = y**b / (a * b) - y * mean**a / a + mean**b / b, mean**b - y * mean**a
    return value.sum(axis=1), slope


def objective(
    X, y, coef, intercept, loss="squared", shape=0.0, alpha=0.0, l1_ratio=0.0, weight=None, offset=None
):
    z = X @ np.atleast_2d(coef).T + intercept + (0 if offset is None else offset[:, None])
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * np.square(coef).sum()
    return (
        np.average(loss_and_slope(loss, np.asarray(y, float), z, shape)[0], weights=weight) + alpha * penalty
    )


def iterates(
    X, y, method, rate, schedule, batch, passes, loss, alpha=0.0, l1_ratio=0.0, weight=None, shape=0.0
):
    """Every iterate of a rule, as outputs by columns with the intercept last."""
    X = np.column_stack([X, np.ones(len(y))])
    weight = np.ones(len(y)) if weight is None else weight / weight.mean()
    outputs = int(y.max()) + 1 if loss in ("logistic", "hinge") and y.max() > 1 else 1
    theta, v, s = np.zeros((3, outputs, X.shape[1]))
    strength = alpha * np.append(np.ones(X.shape[1] - 1), 0)
    batches = [slice(first, first + batch) for first in range(0, len(y), batch)] * passes
    path = []
    for t, rows in enumerate(batches):
        cosine = (1 + np.cos(np.pi * t / len(batches))) / 2
        eta = gain = rate * {"constant": 1, "inverse_sqrt": (t + 1) ** -0.5, "cosine": cosine}[schedule]
        at = theta + 0.9 * v if method == "nesterov" else theta
        slopes = loss_and_slope(loss, y[rows], X[rows] @ at.T, shape)[1] * weight[rows, None]
        g = slopes.T @ X[rows] / len(slopes) + (1 - l1_ratio) * strength * at
        if method in ("gd", "sgd"):
            theta = theta - eta * g
        elif method in ("momentum", "nesterov"):
            v = 0.9 * v - eta * g
            theta, gain = theta + v, eta / 0.1
        elif method == "adagrad":
            s = s + g**2
            gain = np.divide(eta, np.sqrt(s), out=np.zeros(s.shape), where=s > 0)
            theta = theta - gain * g
        elif method == "rmsprop":
            s = 0.9 * s + 0.1 * g**2
            gain = eta / (np.sqrt(s) + 1e-8)
            theta = theta - gain * g
        else:
            v, s = 0.9 * v + 0.1 * g, 0.999 * s + 0.001 * g**2
            gain = eta / (np.sqrt(s / (1 - 0.999 ** (t + 1))) + 1e-8)
            theta = theta - gain * v / (1 - 0.9 ** (t + 1))
        theta = np.sign(theta) * np.maximum(np.abs(theta) - gain * l1_ratio * strength, 0)
        path.append(theta)
    return np.array(path)


def target_for(loss, z, rng, classes=2):
    """A target that suits the loss, with `z` as its signal."""
    if loss in ("logistic", "hinge"):
        noisy = z + rng.logistic(size=len(z))
        return np.digitize(noisy, np.quantile(noisy, np.arange(1, classes) / classes)).astype(float)
    if loss == "gamma":
        return rng.gamma(3, np.exp(z / 2))
    if loss in ("poisson", "tweedie"):
        return rng.poisson(3 * np.exp(z / 2)).astype(float)
    return z + rng.standard_t(3, len(z))
