"""Small operations that LLVM has and Numba has no name for.

A reader of the kernels needs only what each one does. They fall into four groups.

- Single instructions: `reinterpret`, `multiply_high` and `either`.
- Arrays that need no allocation: `scratch` and `array_at`.
- Hints, which change the speed and never a value: `interleave_loops_above` and `prefetch`.
- `list_flagged`, which finds the few elements of a tile that need more work. A branch for each
  element would keep a loop from vectorising. So a sampler's first loop only sets a flag where, say,
  a proposal was rejected, and a second loop visits the listed places.

Most are *intrinsics*. Numba calls an intrinsic while it compiles, with a typing context, which we
ignore, and the *types* of the arguments. The intrinsic returns its signature and a function `emit`.
Numba calls `emit` to write LLVM instructions into the caller, through `builder`. So a kernel that
says `reinterpret(x)` runs none of the Python below, and only the instruction that it emitted.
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

#: A scratch array holds a tile of 1,024 elements, and what whole vectors write past the tile's end.
#: A length that is no power of two also keeps neighbouring arrays from competing for cache sets.
_SCRATCH_LENGTH = 1024 + 192
_SAME_WIDTH = {
    types.float32: types.int32,
    types.int32: types.float32,
    types.float64: types.int64,
    types.int64: types.float64,
}


@intrinsic
def reinterpret(_: Any, source: Any) -> Any:
    """Return a float's bits as a signed integer of the same width, or the reverse."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return _SAME_WIDTH[source](source), emit


@intrinsic
def multiply_high(_: Any, a: Any, b: Any) -> Any:
    """Return floor(a * b / 2**64), the high half of the product of two 64-bit integers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@intrinsic
def either(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Return `a if condition else b`, with both computed beforehand and no branch.

    Given the Python form, LLVM would move a load into the branch, and then not vectorise the loop.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return a(types.boolean, a, a), emit


def _array_over(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    """Emit a flat Numba array of type `kind` over the memory at `data`, which it does not own."""
    stride = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    array = context.make_array(kind)(context, builder)
    return populate_array(array, data, [length], [stride], stride, meminfo=None)._getvalue()


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """Return a flat array over the memory at `address`, which the caller must keep alive."""
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.inttoptr(arguments[0], context.get_data_type(result.dtype).as_pointer())
        return _array_over(context, builder, result, data, arguments[1])

    return result(types.int64, types.int64, dtype), emit


@intrinsic
def scratch(_: Any, dtype: Any) -> Any:
    """Return an uninitialised array on the stack, with room for a tile's values.

    It costs nothing to make, and is gone when the function that made it returns. Its `size` is
    always `_SCRATCH_LENGTH`, so the caller keeps count of the entries in use.
    """
    result = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(result.dtype), _SCRATCH_LENGTH)
        data.align = 64
        return _array_over(context, builder, result, data, cgutils.intp_t(_SCRATCH_LENGTH))

    return result(dtype), emit


def _interleave(_: Any, count: Any) -> Any:
    """Attach LLVM's hint to the loops emitted so far. See `interleave_loops_above`."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module = builder.module
        hint = module.add_metadata(
            ["llvm.loop.interleave.count", ir.IntType(32)(count.literal_value)]
        )
        loop = ir.MDValue(module, [], name=str(len(module.metadata)))
        loop.operands = (loop, hint)  # LLVM requires a loop's metadata to name itself first.
        # Every jump so far is marked. LLVM reads the mark only on a jump that closes a loop.
        for block in builder.function.blocks:
            if isinstance(block.terminator, ir.Branch):
                block.terminator.set_metadata("llvm.loop", loop)
        return context.get_dummy_value()

    return types.void(count), emit


#: interleave_loops_above(count) does nothing at run time. It asks LLVM to have each loop above it,
#: in the same function, work on `count` vectors at once. That helps where each operation needs the
#: one before, as in a polynomial: with a single vector, the core would wait for every result.
#: `count` must be a literal, and a loop needs a length of about 8 * `count` to profit.
interleave_loops_above: Callable[[int], None] = extending.intrinsic(prefer_literal=True)(
    _interleave
)


#: The memory that a tile's loop is about to touch: the addresses of two arrays, and how many bytes
#: of each array go with one Philox block.
PrefetchPlan = tuple[Number, Number, int]
NO_PREFETCH = (0, 0, 0)
_CACHE_LINE = 64  # bytes
_BLOCK_BYTES = 16


@intrinsic
def _prefetch_line(_: Any, address: Any) -> Any:
    """Ask the core to bring one line into its cache. It is only a hint, so any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        reading = flag(0)
        keep_close = flag(3)
        data = flag(1)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), reading, keep_close, data])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@by_type
def plan_prefetch(words: Any, out: Any, operands: Any) -> Callable[..., Any]:
    """Return the `PrefetchPlan` for the tile `out`.

    The plan names `out`, and the first operand if that is an array of the same dtype, as dropout's
    input is. Otherwise it names `out` twice, so that every plan has the same type.
    """
    reads_an_array = len(operands) > 0 and getattr(operands[0], "dtype", None) == out.dtype

    def out_twice(words: Array, out: Array, operands: Any) -> PrefetchPlan:
        address = np.int64(out.ctypes.data)
        return address, address, _BLOCK_BYTES // words.itemsize * out.itemsize

    def with_operand(words: Array, out: Array, operands: Any) -> PrefetchPlan:
        first = np.int64(out.ctypes.data)
        second = np.int64(operands[0].ctypes.data)
        return first, second, _BLOCK_BYTES // words.itemsize * out.itemsize

    return with_operand if reads_an_array else out_twice


@helper
def prefetch(plan: PrefetchPlan, first_block: int, blocks: int) -> None:
    """Ask for the memory of the elements that take their words from these blocks of a tile.

    Philox keeps the core busy and the memory idle. Asking while Philox runs means that the
    sampler's loop, which comes next, does not have to wait for its arrays.
    """
    first, second, bytes_per_block = plan
    for offset in range(
        first_block * bytes_per_block, (first_block + blocks) * bytes_per_block, _CACHE_LINE
    ):
        _prefetch_line(first + offset)
        _prefetch_line(second + offset)


#: This many flags are read at once, and become the bits of one integer.
_GROUP = 64


@intrinsic
def _group_as_bits(_: Any, flags: Any, at: Any) -> Any:
    """Return 64 bits, of which bit i is set if the byte flags[at + i] is not 0."""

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
    """Write to `places` each i below `count` whose flags[i] is set, and return how many there are.

    Flags 0, 1, 0, 0, 1 give the places 1 and 4. The flags are bytes and are read 64 at a time, so
    the array must reach to the next multiple of 64, as a scratch array does.
    """
    found = np.uint64(0)
    for start in range(0, count, _GROUP):
        bits = _group_as_bits(flags, start)
        if count - start < _GROUP:  # The flags beyond `count` hold anything.
            bits &= np.uint64((1 << (count - start)) - 1)
        while bits:
            places[found] = start + _place_of_lowest_bit(bits)
            found += np.uint64(1)
            bits &= bits - np.uint64(1)  # This clears the lowest set bit.
    return int(np.int64(found))
