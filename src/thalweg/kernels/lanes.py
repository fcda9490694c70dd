"""Eight numbers as one value, for the loops whose sums the compiler won't keep in vector registers by itself.

LLVM lowers them to the widest vectors that the processor has. Positions are flat, in a float64 array in C
order; `load` takes float32 and int16 too. Only the first `count` lanes touch memory, so a row's last lanes
need no padding.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)
_ALIGNMENT = cgutils.int32_t(2)  # bytes: that of the shortest number
_FUSED = ("contract",)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _address_and_mask(context: Any, builder: Any, kind: Any, array: Any, position: Any, count: Any) -> Any:
    if kind.layout != "C" or not isinstance(kind.dtype, types.Float | types.Integer):
        raise TypeError(f"lanes need numbers in C order, not {kind}")
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [position])
    mask = builder.icmp_unsigned("<", _INTEGERS(list(range(LANES))), _broadcast(builder, count, _INTEGERS))
    return builder.bitcast(
        address, ir.VectorType(context.get_value_type(kind.dtype), LANES).as_pointer()
    ), mask


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}"), arguments)


@intrinsic
def zeros(typing: Any) -> Any:
    return _LANES(), lambda *arguments: _VECTOR(None)


@intrinsic
def load(typing: Any, array: Any, position: Any, count: Any) -> Any:
    """The `count` numbers from `position` on, and zeros in the other lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _address_and_mask(context, builder, array, *arguments)
        stored, bits = ir.VectorType(context.get_value_type(array.dtype), LANES), array.dtype.bitwidth
        whole = isinstance(array.dtype, types.Integer)
        name = f"masked.load.v{LANES}{'i' if whole else 'f'}{bits}.p0"
        lanes = _call(builder, name, stored, address, _ALIGNMENT, mask, stored(None))
        if whole:
            return builder.sitofp(lanes, _VECTOR)
        return lanes if stored == _VECTOR else builder.fpext(lanes, _VECTOR)

    return _LANES(array, types.uint64, types.uint64), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, count: Any, lanes: Any) -> Any:
    """Write the first `count` lanes from `position` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, mask = _address_and_mask(context, builder, array, *arguments[:3])
        _call(builder, f"masked.store.v{LANES}f64.p0", ir.VoidType(), arguments[3], address, _ALIGNMENT, mask)

    return types.void(array, types.uint64, types.uint64, _LANES), generate


@intrinsic
def add_multiple(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor·lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(_broadcast(builder, arguments[1], _VECTOR), arguments[2], flags=_FUSED)
        return builder.fadd(arguments[0], product, flags=_FUSED)

    return _LANES(_LANES, types.float64, _LANES), generate


@intrinsic
def add_product(typing: Any, total: Any, first: Any, second: Any) -> Any:
    """total + first·second, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(*arguments[1:], flags=_FUSED), flags=_FUSED)

    return _LANES(_LANES, _LANES, _LANES), generate


@intrinsic
def lane_sum(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes, in any order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = ir.DoubleType()
        total = _call(builder, f"vector.reduce.fadd.v{LANES}f64", number, number(-0.0), arguments[0])
        total.fastmath.add("reassoc")
        return total

    return types.float64(_LANES), generate
