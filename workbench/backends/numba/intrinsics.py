"""What LLVM can do and Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from workbench.backends.numba.jit import intrinsic

#: A tile of 1,024, and what whole vectors write past its end. The odd length also keeps
#: neighbouring arrays from competing for the same cache sets.
_SCRATCH_LENGTH = 1024 + 64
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
def scratch(_: Any, dtype: Any) -> Any:
    """Room for a tile's values on the stack. It is free, and gone when its function returns."""
    result, size = types.Array(dtype.dtype, 1, "C"), dtype.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(result.dtype), _SCRATCH_LENGTH)
        data.align = 64
        length, stride = cgutils.intp_t(_SCRATCH_LENGTH), cgutils.intp_t(size)
        array = context.make_array(result)(context, builder)
        return populate_array(array, data, [length], [stride], stride, meminfo=None)._getvalue()

    return result(dtype), emit
