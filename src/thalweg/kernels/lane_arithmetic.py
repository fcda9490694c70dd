"""Operators on lanes, so that code which was written for one column also runs on eight.

    j = stretch(first, count)
    theta[j] += -rate * gradient[j] / np.sqrt(squares[j])

A number beside lanes counts in each of them, and a comparison gives 1 or 0 in each.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable
from numpy import uint64

from thalweg.kernels.compiler import INLINED
from thalweg.kernels.lanes import _LANES, _VECTOR, LANES, _broadcast, _call, load, store

_FAST = ("contract", "reassoc")
_PAIR = ir.ArrayType(ir.IntType(64), 2)


class _Stretch(types.Type):
    pass


_STRETCH = _Stretch("stretch")
register_model(_Stretch)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PAIR))


@intrinsic
def stretch(typing: Any, first: Any, count: Any) -> Any:
    """An index for `count` neighbours from `first` on, along an array's last axis."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.pack_array(builder, arguments)

    return _STRETCH(types.uint64, types.uint64), generate


@intrinsic
def _first_and_count(typing: Any, index: Any) -> Any:
    return types.UniTuple(types.uint64, 2)(index), lambda context, builder, signature, arguments: arguments[0]


@overload(operator.getitem, jit_options=INLINED)
def _load_stretch(array: Any, index: Any) -> Any:
    def from_vector(array: Any, index: Any) -> Any:
        first, count = _first_and_count(index)
        return load(array, first, count)

    def from_row(array: Any, index: Any) -> Any:
        first, count = _first_and_count(index[1])
        return load(array, uint64(index[0]) * uint64(array.shape[1]) + first, count)

    return from_vector if index == _STRETCH else from_row if _is_in_row(index) else None


@overload(operator.setitem, jit_options=INLINED)
def _store_stretch(array: Any, index: Any, lanes: Any) -> Any:
    def to_row(array: Any, index: Any, lanes: Any) -> None:
        first, count = _first_and_count(index[1])
        store(array, uint64(index[0]) * uint64(array.shape[1]) + first, count, lanes)

    return to_row if _is_in_row(index) else None


def _is_in_row(index: Any) -> bool:
    return isinstance(index, types.Tuple) and index.types[1:] == (_STRETCH,)


def _define(function: Any, emit: Callable[..., Any], unary: bool = False) -> None:
    """Let `function` take lanes. `emit(builder, *vectors)` writes its instructions."""

    def result(*kinds: Any) -> Any:
        known = all(kind == _LANES or isinstance(kind, types.Number) for kind in kinds)
        return _LANES if known and _LANES in kinds else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == _LANES
            else _broadcast(builder, context.cast(builder, value, kind, types.float64), _VECTOR)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    type_callable(function)(lambda context: (lambda a: result(a)) if unary else lambda a, b: result(a, b))
    pairs = (_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)
    for kinds in [(_LANES,)] if unary else pairs:
        lower_builtin(function, *kinds)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: getattr(builder, name)(*vectors, flags=_FAST)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _VECTOR)


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


for _function, _emit in {
    operator.add: _arithmetic("fadd"),
    operator.iadd: _arithmetic("fadd"),
    operator.sub: _arithmetic("fsub"),
    operator.mul: _arithmetic("fmul"),
    operator.truediv: _arithmetic("fdiv"),
    operator.eq: _comparison("=="),
    operator.gt: _comparison(">"),
    min: _extreme("<"),
    max: _extreme(">"),
}.items():
    _define(_function, _emit)
_define(operator.neg, _arithmetic("fneg"), unary=True)
_define(np.sqrt, lambda builder, a: _call(builder, f"sqrt.v{LANES}f64", _VECTOR, a), unary=True)
