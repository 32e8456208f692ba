"""Listing the few elements of a tile that need more work, without a branch for each element."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from workbench.backends.numba.jit import intrinsic, step
from workbench.backends.protocol import Array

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
