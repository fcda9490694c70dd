"""Arrays and records as bare addresses, as C has them.

Numba passes an array as seven numbers, builds them anew for each field of a record, and allows for a negative
index at every access. In a method of many small loops that is most of the code, to compile and to run.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from thalweg.kernels.numba_internals import AttributeTemplate

PLACE = types.UniTuple(types.intp, 2)


class _Matrix(types.Type):
    """`matrix[i, j]` is an entry, and `matrix[i]` the address of a row."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"matrix({dtype})")


class _Struct(types.Type):
    """A record whose array fields are addresses and matrices."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"struct({record.size})")

    @property
    def key(self) -> Any:
        return self.record


register_model(_Struct)(lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.voidptr_t))
register_model(_Matrix)(
    lambda manager, kind: models.TupleModel(manager, types.Tuple([types.CPointer(kind.dtype), types.intp]))
)


def _bare_type(array: Any) -> Any:
    if isinstance(array.dtype, types.Record):
        return _Struct(array.dtype)
    return types.CPointer(array.dtype) if array.ndim == 1 else _Matrix(array.dtype)


def _bare_value(context: Any, builder: Any, kind: Any, address: Any, row_length: Any) -> Any:
    if not isinstance(kind, _Matrix):
        return builder.bitcast(address, context.get_value_type(kind))
    first = builder.bitcast(address, context.get_value_type(kind.dtype).as_pointer())
    return cgutils.make_anonymous_struct(builder, [first, row_length])


@intrinsic
def bare(typing: Any, array: Any) -> Any:
    """A vector or a matrix in C order, or the first of some records, with no length and no negative index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = context.make_array(array)(context, builder, arguments[0])
        row_length = builder.extract_value(parts.shape, array.ndim - 1)
        return _bare_value(context, builder, signature.return_type, parts.data, row_length)

    return (_bare_type(array)(array), generate) if array.layout == "C" and array.ndim <= 2 else None


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address`, which returns nothing, with a tuple of `arguments`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), parts)

    return types.void(types.intp, arguments), generate


# A matrix's entries and rows.


@type_callable(operator.getitem)
def _type_of_get(context: Any) -> Any:
    def signature(matrix: Any, index: Any) -> Any:
        if not isinstance(matrix, _Matrix):
            return None
        is_row = isinstance(index, types.Integer)
        return types.CPointer(matrix.dtype)(matrix, types.intp) if is_row else matrix.dtype(matrix, PLACE)

    return signature


@type_callable(operator.setitem)
def _type_of_set(context: Any) -> Any:
    def signature(matrix: Any, index: Any, value: Any) -> Any:
        return types.none(matrix, PLACE, matrix.dtype) if isinstance(matrix, _Matrix) else None

    return signature


def _row(builder: Any, matrix: Any, index: Any) -> Any:
    first, row_length = cgutils.unpack_tuple(builder, matrix, 2)
    return builder.gep(first, [builder.mul(index, row_length, flags=["nsw"])], inbounds=True)


def _entry(builder: Any, matrix: Any, place: Any) -> Any:
    row, column = cgutils.unpack_tuple(builder, place, 2)
    return builder.gep(_row(builder, matrix, row), [column], inbounds=True)


@lower_builtin(operator.getitem, _Matrix, types.intp)
def _get_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _row(builder, *arguments)


@lower_builtin(operator.getitem, _Matrix, PLACE)
def _get_entry(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_entry(builder, *arguments))


@lower_builtin(operator.setitem, _Matrix, PLACE, types.Any)
def _set_entry(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _entry(builder, *arguments[:2]))


# A struct's fields.


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Struct

    def generic_resolve(self, struct: Any, name: str) -> Any:
        field = struct.record.typeof(name)
        return _bare_type(field) if isinstance(field, types.NestedArray) else field


def _field(context: Any, builder: Any, kind: Any, struct: Any, name: str) -> Any:
    field = kind.record.typeof(name)
    stored = context.get_data_type(field.dtype if isinstance(field, types.NestedArray) else field)
    address = builder.gep(struct, [cgutils.intp_t(kind.record.offset(name))], inbounds=True)
    return builder.bitcast(address, stored.as_pointer())


@lower_getattr_generic(_Struct)
def _get_field(context: Any, builder: Any, kind: Any, struct: Any, name: str) -> Any:
    field, address = kind.record.typeof(name), _field(context, builder, kind, struct, name)
    if isinstance(field, types.NestedArray):
        return _bare_value(context, builder, _bare_type(field), address, cgutils.intp_t(field.shape[-1]))
    return context.unpack_value(builder, field, address)


@lower_setattr_generic(_Struct)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, given = signature.args
    field, address = kind.record.typeof(name), _field(context, builder, kind, arguments[0], name)
    context.pack_value(builder, field, context.cast(builder, arguments[1], given, field), address)
