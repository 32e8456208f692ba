"""Asking for memory while Philox runs, so that the loop after it does not wait on its arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from workbench.backends.numba.jit import Number, by_type, helper, intrinsic
from workbench.backends.protocol import Array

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
