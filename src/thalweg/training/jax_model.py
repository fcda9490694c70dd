"""`jac="jax"`: gradients and Hessian-vector products by JAX, with whole bursts of steps compiled."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thalweg.core.checks import as_numbers
from thalweg.errors import InputError
from thalweg.firstorder.rules import Rule
from thalweg.nonlinear.box import Box
from thalweg.training.model import MAX_BURST, Function, Model, Vector, check_loss, take
from thalweg.training.structure import Structure, leaves
from thalweg.training.ufuncs import apply_to_foreign


class JaxModel(Model):
    """A function of JAX arrays. It is traced by `jax.jit` if it can be, and else called at every step."""

    xp = jnp

    def __init__(self, function: Function, start: Any) -> None:
        self.function, self.structure = function, Structure(start)
        given = [array for _, array in leaves(start)]
        arrays = [_floats(array, name) for array, name in zip(given, self.structure.names, strict=True)]
        is_tree = self.structure.paths != [()]  # a start that is one array is plainly meant to be trained
        self._whole = {at: array for at, array in enumerate(given) if is_tree and _holds_integers(array)}
        self._types = [
            jnp.float32 if at in self._whole else jax.dtypes.canonicalize_dtype(array.dtype)
            for at, array in enumerate(arrays)
        ]
        self._type = jnp.result_type(jnp.float32, *self._types)
        own = next((array for array in given if isinstance(array, jax.Array)), None)
        self._device = None if own is None else min(own.devices(), key=lambda device: device.id)
        trained = [each for at, each in enumerate(self._types) if at not in self._whole]
        self.precision = float(max(jnp.finfo(each).eps for each in trained or self._types))
        self.start = np.concatenate([np.array(array, dtype=float).ravel() for array in arrays])
        self._loss = _compiled(lambda theta, *rows: self._value(self._arrays(theta), *rows))
        self._loss_and_gradient = _compiled(self._differentiate)
        self._hessian_product = _compiled(self._forward_over_reverse)

    def hold(self, box: Box) -> None:
        """Integers may be indices, or a start such as `jnp.array(0)`, so the user must say which."""
        for at, array in self._whole.items():
            name, part = self.structure.names[at], self.structure.slices[at]
            if (box.lower[part] < box.upper[part]).any():
                raise InputError(
                    f"the start of {name!r} holds {array.dtype}, which has no gradient. "
                    f"Make it floats to train it, or hold it with fixed={name!r}"
                )
            self._whole[at] = jnp.asarray(box.start[part].reshape(array.shape).astype(array.dtype))

    def _tree(self, arrays: list[Any]) -> Any:
        return self.structure.tree(self._whole.get(at, array) for at, array in enumerate(arrays))

    def vector(self, x: np.ndarray) -> Vector:
        return jax.device_put(x.astype(self._type), self._device)

    def place(self, array: Any) -> Any:
        if not hasattr(array, "__array__") or np.dtype(array.dtype).kind in "OSU":
            raise InputError("with jac='jax', data must hold dense arrays of numbers")
        return jax.device_put(array, self._device)

    def parameters(self, theta: Vector) -> Any:
        # Cut on the host, since JAX would compile a slice for each array.
        arrays = self._arrays(np.array(theta))
        return self._tree([jax.device_put(array, self._device) for array in arrays])

    def _arrays(self, theta: Vector) -> list[Any]:
        return [
            array.astype(own) for array, own in zip(self.structure.split(theta), self._types, strict=True)
        ]

    def _value(self, parameters: list[Any], arrays: tuple[Any, ...], at: Any) -> Any:
        result = self.function.f(self._tree(parameters), *self.function.arguments(take(arrays, at)))
        check_loss(result, isinstance(result, jax.Array), "JAX")
        return result.reshape(())

    def _differentiate(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> tuple[Any, Vector]:
        value, gradients = jax.value_and_grad(self._value)(self._arrays(theta), arrays, at)
        return value, jnp.concatenate([each.ravel().astype(self._type) for each in gradients])

    def _forward_over_reverse(self, theta: Vector, direction: Vector, *rows: Any) -> Vector:
        """H·d as the gradient's derivative along d (Pearlmutter, 1994)."""
        return jax.jvp(lambda point: self._differentiate(point, *rows)[1], (theta,), (direction,))[1]

    def loss(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> Any:
        return self._loss(theta, arrays, at)

    def loss_and_gradient(self, theta: Vector, arrays: tuple[Any, ...], at: Any) -> tuple[Any, Vector]:
        return self._loss_and_gradient(theta, arrays, at)

    def hessian_product(self, theta: Vector, direction: Vector, arrays: tuple[Any, ...], at: Any) -> Vector:
        try:
            return self._hessian_product(theta, direction, arrays, at)
        except (TypeError, NotImplementedError):  # a `custom_vjp` has no forward mode, so differences step in
            return np.full(self.structure.size, np.nan)

    def repeated(self, step: Callable[..., Any]) -> Callable[..., tuple[Any, np.ndarray]]:
        """The loop is compiled too: once for each batch size, since its inputs are padded."""

        @jax.jit
        def compiled(state: Any, count: Any, rates: Any, batches: Any, arrays: Any, limits: Any) -> Any:
            def body(index: Any, carried: Any) -> Any:
                state, loss = step(carried[0], rates[index], arrays, batches[index], limits)
                return state, carried[1].at[index].set(loss.astype(self._type))

            return jax.lax.fori_loop(0, count, body, (state, jnp.zeros(MAX_BURST, self._type)))

        def loop(state: Any, plan: list[Any], arrays: tuple[Any, ...], limits: Any) -> tuple[Any, np.ndarray]:
            losses: list[float] = []
            for size, group in groupby(plan, key=lambda each: len(each[1])):
                steps = list(group)
                rates, batches = np.zeros(MAX_BURST, self._type), np.zeros((MAX_BURST, size), int)
                rates[: len(steps)], batches[: len(steps)] = zip(*steps, strict=True)
                after, padded = compiled(state, len(steps), rates, batches, arrays, limits)
                state = after._replace(t=state.t + len(steps))  # a count on the host
                losses.extend(np.asarray(padded)[: len(steps)])
            return state, np.array(losses, dtype=float)

        chosen: list[Callable[..., Any]] = []
        step_by_step = super().repeated(jax.jit(step))

        def best_loop(state: Any, plan: list[Any], arrays: tuple[Any, ...], limits: Any) -> Any:
            if not chosen:
                # Inside a compiled loop, XLA takes several times as long over a convolution on a CPU.
                program = str(jax.make_jaxpr(step)(state, plan[0][0], arrays, plan[0][1], limits))
                chosen.append(step_by_step if "conv_general_dilated" in program else loop)
            return chosen[0](state, plan, arrays, limits)

        return _with_fallback(best_loop, super().repeated(step))

    def apply(self, rule: Rule, *arguments: Any) -> tuple[Vector, ...]:
        results = apply_to_foreign(rule.step, arguments, lambda name, *given: getattr(jnp, name)(*given))
        return tuple(jnp.asarray(each, self._type) for each in results)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return _with_fallback(jax.jit(function), function)


def _with_fallback(traced: Callable[..., Any], plain: Callable[..., Any]) -> Callable[..., Any]:
    """`traced`, until it proves to branch on values, which only `plain` can do."""
    is_traceable = True

    def call(*arguments: Any) -> Any:
        nonlocal is_traceable
        if is_traceable:
            try:
                return traced(*arguments)
            except (jax.errors.ConcretizationTypeError, jax.errors.NonConcreteBooleanIndexError):
                is_traceable = False
        return plain(*arguments)

    return call


def _holds_integers(array: Any) -> bool:
    return isinstance(array, jax.Array | np.ndarray) and array.dtype.kind in "biu"


def _floats(array: Any, name: str) -> Any:
    """An array of the start, in a floating type."""
    if not isinstance(array, jax.Array) or jnp.iscomplexobj(array):
        array = as_numbers(array, f"the start of {name!r}")
    return array if jnp.issubdtype(array.dtype, jnp.floating) else np.array(array, dtype=float)
