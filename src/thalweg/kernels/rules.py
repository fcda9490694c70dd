"""The rules of `firstorder.rules`, made callable from kernels."""

from collections import namedtuple
from dataclasses import fields
from functools import wraps
from typing import Any

from numba.core import types
from numba.extending import overload, overload_attribute, overload_method, register_jitable

from thalweg.firstorder.rules import RULES, Rule, bias_correction
from thalweg.kernels import elementary  # noqa: F401 (compiles exp and log)
from thalweg.kernels.compiler import INLINED
from thalweg.kernels.losses import exp, log

# Numba caches a kernel per named tuple type, provided that it can find the type again by its name here.
_TUPLE_TYPES: dict[type[Rule], Any] = {}
for _rule in set(RULES.values()):
    _fields = ["unused", *(field.name for field in fields(_rule))]
    _TUPLE_TYPES[_rule] = globals()[_rule.__name__] = namedtuple(_rule.__name__, _fields, module=__name__)
_RULE_OF = {tuple_type: rule for rule, tuple_type in _TUPLE_TYPES.items()}


def compiled_rule(rule: Rule) -> Any:
    """`rule` as kernels take it, with `step`, `gain` and `lookahead`; None for a user's own rule."""
    tuple_type = _TUPLE_TYPES.get(type(rule))
    return tuple_type and tuple_type(0.0, *(float(getattr(rule, name)) for name in tuple_type._fields[1:]))


def _overload_rule_method(method: str) -> None:
    @wraps(getattr(Rule, method))  # Numba wants the same signature here as in the method
    def find(self: Any, *arguments: Any) -> Any:
        rule = _RULE_OF.get(self.instance_class)
        return rule and getattr(rule, method)

    overload_method(types.BaseNamedTuple, method, strict=False, jit_options=INLINED)(find)


def _overload_rule_constant(name: str) -> None:
    @overload_attribute(types.BaseNamedTuple, name, jit_options=INLINED)
    def find(self):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        value = getattr(_RULE_OF.get(self.instance_class), name, None)
        return None if value is None else lambda self: value


for _constant in ("adaptive", "has_velocity"):
    _overload_rule_constant(_constant)
for _method in ("step", "gain", "lookahead"):
    _overload_rule_method(_method)


@register_jitable(**INLINED | {"fastmath": False})
def reciprocal(x: float) -> float:
    """1 / x. Under `fastmath` the compiler would turn each product with it back into a division."""
    return 1 / x


@overload(bias_correction, strict=False, jit_options=INLINED)
def _bias_correction(beta: Any, t: Any) -> Any:
    """The C library's `pow` would take longer than the rest of a step on a short row."""
    return lambda beta, t: reciprocal(1 - exp((t + 1.0) * log(beta)))
