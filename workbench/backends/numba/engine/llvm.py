"""What LLVM can do and Numba has no name for.

A hint to LLVM's vectoriser, for loops whose steps depend on each other, as a polynomial's do.

Asking for memory while Philox runs, so that the loop after it does not wait on its arrays.

Listing the few elements of a tile that need more work, without a branch for each element.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from workbench.backends.numba.engine.compile import Number, by_type, helper, intrinsic, step
from workbench.backends.protocol import Array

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


def _interleave(_: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module = builder.module
        hint = module.add_metadata(
            ["llvm.loop.interleave.count", ir.IntType(32)(count.literal_value)]
        )
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)  # LLVM asks that it name itself
        for block in builder.function.blocks:  # only the branch that closes a loop is read
            if isinstance(block.terminator, ir.Branch):
                block.terminator.set_metadata("llvm.loop", loop)
        return context.get_dummy_value()

    return types.void(count), emit


#: Give each loop above, in this function, `count` vectors to work on at once. Left to itself, LLVM
#: takes one, and the core waits for each step. Loops then need lengths of 8 * `count` to profit.
interleave_loops_above: Callable[[int], None] = extending.intrinsic(prefer_literal=True)(
    _interleave
)


#: Two addresses, and how many bytes from each belong to one block.
Upcoming = tuple[Number, Number, int]
NOTHING = (0, 0, 0)
_CACHE_LINE = 64


@intrinsic
def _prefetch_line(_: Any, address: Any) -> Any:
    """Only a hint, so any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading, keep_close, data = flag(0), flag(3), flag(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), reading, keep_close, data])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@by_type
def upcoming(words: Any, out: Any, operands: Any) -> Callable[..., Any]:
    """`out`, and with it the first operand if that is an array of the same type, as dropout's."""
    both = len(operands) > 0 and getattr(operands[0], "dtype", None) == out.dtype

    def out_twice(words: Array, out: Array, operands: Any) -> Upcoming:
        address = np.int64(out.ctypes.data)
        return address, address, 16 // words.itemsize * out.itemsize

    def with_operand(words: Array, out: Array, operands: Any) -> Upcoming:
        first, second = np.int64(out.ctypes.data), np.int64(operands[0].ctypes.data)
        return first, second, 16 // words.itemsize * out.itemsize

    return with_operand if both else out_twice


@helper
def prefetch(arrays: Upcoming, first_block: int, blocks: int) -> None:
    first, second, size = arrays
    for offset in range(first_block * size, (first_block + blocks) * size, _CACHE_LINE):
        _prefetch_line(first + offset)
        _prefetch_line(second + offset)


_GROUP = 64


@intrinsic
def _group_as_bits(_: Any, flags: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        group = ir.VectorType(ir.IntType(8), _GROUP)
        start = builder.gep(
            context.make_array(flags)(context, builder, arguments[0]).data, arguments[1:]
        )
        loaded = builder.load(builder.bitcast(start, group.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, group(0)), ir.IntType(_GROUP))

    return types.uint64(flags, types.int64), emit


@intrinsic
def _place_of_lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


@step
def list_flagged(flags: Array, count: int, places: Array) -> int:
    """List and count the set bytes among the first `count`. `flags` has a multiple of 64."""
    found = np.uint64(0)
    for start in range(0, count, _GROUP):
        bits = _group_as_bits(flags, start)
        if count - start < _GROUP:
            bits &= np.uint64((1 << (count - start)) - 1)
        while bits:
            places[found] = start + _place_of_lowest_bit(bits)
            found += np.uint64(1)
            bits &= bits - np.uint64(1)
    return int(np.int64(found))
