"""`jac="jax"`, against optax and against derivatives by hand."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen_hess

import thalweg as tw

jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
jnp = jax.numpy
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(24, 3)), RANDOM.normal(size=24)
START = {"W": RANDOM.normal(size=(3, 2)), "v": RANDOM.normal(size=2)}


def loss(p, X, y):
    return jnp.mean((jnp.tanh(X @ p["W"]) @ p["v"] - y) ** 2)


@pytest.mark.parametrize(
    ("method", "schedule", "peer"),
    [
        ("sgd", "constant", lambda: optax.sgd(0.05)),
        ("momentum", "constant", lambda: optax.sgd(0.05, momentum=0.9)),
        ("adagrad", "constant", lambda: optax.adagrad(0.05, initial_accumulator_value=0, eps=0)),
        ("rmsprop", "constant", lambda: optax.rmsprop(0.05, eps_in_sqrt=False)),
        ("adam", "cosine", lambda: optax.adam(optax.cosine_decay_schedule(0.05, 9))),
    ],
)
def test_iterates_equal_those_of_optax(method, schedule, peer):
    settings = {"learning_rate": 0.05, "batch_size": 8, "max_iter": 3, "shuffle": False, "tol": 0}
    with jax.enable_x64():
        run = tw.minimize(loss, START, method=method, jac="jax", data=(X, Y), schedule=schedule, **settings)
        optimizer = peer()

        @jax.jit
        def step(p, state, X, y):
            updates, state = optimizer.update(jax.grad(loss)(p, X, y), state)
            return optax.apply_updates(p, updates), state

        p, state = START, optimizer.init(START)
        for first in [0, 8, 16] * 3:
            p, state = step(p, state, X[first : first + 8], Y[first : first + 8])
    for name in START:
        assert_allclose(run.parameters[name], p[name], rtol=1e-6)


def test_a_function_is_minimised_in_its_own_type_with_exact_curvature():
    def rosenbrock(p):
        assert p["x"].dtype == jnp.float32
        return (1 - p["x"]) ** 2 + 100 * (p["y"] - p["x"] ** 2) ** 2

    run = tw.minimize(rosenbrock, {"y": 1, "x": -1.2}, jac="jax")
    assert run.success and run.parameters["x"].dtype == jnp.float32
    assert_allclose(run.x, 1, atol=1e-3)
    product = run.landscape.hessian_operator(run.landscape.evaluate(np.array([2.0, 0.5])))
    assert_allclose(product(np.array([0.0, 1.0])), rosen_hess([0.5, 2.0])[0, ::-1], rtol=1e-6)


def test_a_function_that_branches_on_values_is_not_compiled():
    run = tw.minimize(lambda x: (x[0] - 2) ** 2 if x[0] > 0 else 4 - 4 * x[0], [-1.0], jac="jax")
    assert_allclose(run.parameters, [2], atol=1e-4)


def test_a_rule_of_ones_own_runs_on_batches_even_if_it_branches():
    class Signs(tw.Rule):
        def step(self, gradient, velocity, squares, rate, t):
            return -rate * np.sign(gradient) * (1 if t < 2 else 0.5), velocity, squares

    settings = {"method": Signs(), "learning_rate": 0.25, "batch_size": 8, "max_iter": 1, "tol": 0}
    run = tw.minimize(
        lambda x, y: x.sum(), [0.0, 0.0], jac="jax", data=Y, bounds=(np.array([-1, -0.3]), 1), **settings
    )
    assert_allclose(run.x, [-0.625, -0.3])


def test_a_nan_is_traced_to_its_array():
    def penalised(p, X, y):
        return loss(p, X, y) + jnp.linalg.norm(p["v"])

    run = tw.minimize(penalised, START | {"v": np.zeros(2)}, jac="jax", data=(X, Y), batch_size=8, max_iter=2)
    assert run.message.startswith("diverged at step 1: the gradient of 'v' became NaN")


def test_an_array_of_jax_without_the_adapter_suggests_it():
    with pytest.raises(tw.InputError, match='jac="jax"'):
        tw.minimize(lambda p: jnp.sum(p["W"] ** 2), START)
    with pytest.warns(UserWarning, match='jac="jax"'):
        tw.minimize(lambda x: jnp.asarray(x @ x), [1.0], max_iter=1)


@jax.tree_util.register_dataclass
@dataclass
class Layer:
    W: object
    activation: object


@jax.tree_util.register_pytree_node_class
class Network:
    def __init__(self, layer, v):
        self.layer, self.v = layer, v

    def tree_flatten(self):
        return (self.layer, self.v), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)

    def __call__(self, X):
        return self.layer.activation(X @ self.layer.W) @ self.v


def test_registered_classes_train_like_a_dictionary():
    settings = {"jac": "jax", "data": (X, Y), "batch_size": 8, "max_iter": 3}
    start = Network(Layer(START["W"], jnp.tanh), START["v"])
    limits = {"bounds": Network(Layer((-2, 1), None), None), "fixed": ["1"]}
    run = tw.minimize(lambda net, X, y: jnp.mean((net(X) - y) ** 2), start, **settings, **limits)
    plain = tw.minimize(loss, START, **settings, bounds={"W": (-2, 1)}, fixed=["v"])
    assert list(run.arrays) == ["0.W", "1"]
    assert_allclose(run.parameters.layer.W, plain.parameters["W"], rtol=1e-6)


@pytest.mark.parametrize("batches", [{}, {"batch_size": 8, "max_iter": 2}])
def test_integers_are_trained_only_as_the_whole_start_and_are_held_exactly(batches):
    def chosen(p, X, y):
        return jnp.mean((X[:, p["columns"]] @ p["w"] - y) ** 2)

    start = {"w": jnp.zeros(2), "columns": jnp.array([2, 0]), "seed": np.array([2**31 + 1], np.uint32)}
    with pytest.raises(tw.InputError, match="'columns' holds int32.*fixed='columns'"):
        tw.minimize(chosen, start, jac="jax", data=(X, Y), **batches)
    run = tw.minimize(chosen, start, jac="jax", data=(X, Y), fixed=["columns", "seed"], **batches)
    assert run.parameters["seed"].tolist() == [2**31 + 1] and run.parameters["columns"].dtype == jnp.int32
    if not batches:
        assert_allclose(run.parameters["w"], np.linalg.lstsq(X[:, [2, 0]], Y)[0], atol=1e-3)
        whole = tw.minimize(lambda x: jnp.sum((x - 0.5) ** 2), jnp.array([0, 2]), jac="jax")
        assert_allclose(whole.x, 0.5, atol=1e-3)
