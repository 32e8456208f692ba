"""What LLVM can do and Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from workbench.backends.numba.jit import intrinsic

#: A tile of 1,024, and what whole vectors write past its end. The odd length also keeps
#: neighbouring arrays from competing for the same cache sets.
_SCRATCH_LENGTH = 1024 + 192
_SAME_WIDTH = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


@intrinsic
def reinterpret(_: Any, source: Any) -> Any:
    """A float's bits as a signed integer of the same width, or the reverse."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return _SAME_WIDTH[source](source), emit


@intrinsic
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """floor(a * b / 2**64)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def either(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`. LLVM would move a load into a branch, and then not vectorise it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return a(types.boolean, a, a), emit


def _array_over(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    stride = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    array = context.make_array(kind)(context, builder)
    return populate_array(array, data, [length], [stride], stride, meminfo=None)._getvalue()


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """A vector over memory that the caller keeps alive."""
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.inttoptr(arguments[0], context.get_data_type(result.dtype).as_pointer())
        return _array_over(context, builder, result, data, arguments[1])

    return result(types.int64, types.int64, dtype), emit


@intrinsic
def scratch(_: Any, dtype: Any) -> Any:
    """Room for a tile's values on the stack. It is free, and gone when its function returns."""
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(result.dtype), _SCRATCH_LENGTH)
        data.align = 64
        return _array_over(context, builder, result, data, cgutils.intp_t(_SCRATCH_LENGTH))

    return result(dtype), emit
