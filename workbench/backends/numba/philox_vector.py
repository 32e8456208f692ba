"""Philox on sixteen blocks at once, written as LLVM vector instructions.

Left to itself, LLVM puts four blocks in flight, and the core then waits on each round's multiply.
Sixteen keep it busy and still fit in AVX2's registers. The code is not tied to any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types

from workbench.backends.constants import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS
from workbench.backends.numba.jit import intrinsic

LANES = 16

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _PRODUCTS = ir.VectorType(_I32, 8), ir.VectorType(_I64, 4)
# The block in each lane of words 0 and 1. Words 2 and 3 have the middle two of every four lanes
# swapped, which is just what the cheapest shuffle of a product does. So the rounds need no other,
# and storing needs no slow shuffle across a register's halves.
_BLOCK_OF_LANE = [0, 2, 4, 6, 1, 3, 5, 7]


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(picks))


def _halves_in_every_lane(builder: Any, number: Any) -> list[Any]:
    halves = (builder.trunc(half, _I32) for half in (number, builder.lshr(number, _I64(32))))
    firsts = (builder.insert_element(_WORDS(ir.Undefined), half, _I32(0)) for half in halves)
    return [_shuffle(builder, first, first, [0] * 8) for first in firsts]


def _multiply(builder: Any, words: Any, multiplier: int) -> tuple[Any, Any]:
    """The high and the low halves of eight products."""
    pairs = builder.bitcast(words, _PRODUCTS)
    even, odd = (
        builder.bitcast(builder.mul(part, _PRODUCTS(multiplier)), _WORDS)
        for part in (builder.and_(pairs, _PRODUCTS(0xFFFFFFFF)), builder.lshr(pairs, _PRODUCTS(32)))
    )
    low = [0, 2, 8, 10, 4, 6, 12, 14]
    return _shuffle(builder, even, odd, [i + 1 for i in low]), _shuffle(builder, even, odd, low)


def _rounds(builder: Any, seed: Any, counters: list[list[Any]]) -> None:
    xor, key = builder.xor, _halves_in_every_lane(builder, seed)
    for _ in range(PHILOX_ROUNDS):
        for c in counters:
            left_high, left_low = _multiply(builder, c[0], PHILOX_MULTIPLIERS[0])
            right_high, right_low = _multiply(builder, c[2], PHILOX_MULTIPLIERS[1])
            mixed = xor(right_high, xor(c[1], key[0])), xor(left_high, xor(c[3], key[1]))
            c[:] = mixed[0], right_low, mixed[1], left_low
        key = [builder.add(k, _WORDS(by)) for k, by in zip(key, PHILOX_KEY_STEPS, strict=True)]


def _in_stream_order(builder: Any, words: list[Any]) -> list[Any]:
    """Eight blocks, two to a vector."""
    a, b, c, d = (
        builder.bitcast(_shuffle(builder, words[first], words[first + 1], picks), _PRODUCTS)
        for first in (0, 2)
        for picks in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    )
    return [
        _shuffle(builder, a, c, [0, 4, 2, 6]),
        _shuffle(builder, a, d, [1, 4, 3, 6]),
        _shuffle(builder, b, c, [0, 5, 2, 7]),
        _shuffle(builder, b, d, [1, 5, 3, 7]),
    ]


def _consecutive(builder: Any, first: Any, group: int) -> list[Any]:
    low, high = _halves_in_every_lane(builder, first)
    return [builder.add(low, _WORDS([8 * group + block for block in _BLOCK_OF_LANE])), high]


def _listed(builder: Any, numbers: Any, group: int) -> list[Any]:
    address = builder.gep(numbers, [_I64(8 * group)])
    both = builder.load(builder.bitcast(address, ir.VectorType(_I32, 16).as_pointer()), align=8)
    return [
        _shuffle(builder, both, both, [2 * b + half for b in _BLOCK_OF_LANE]) for half in (0, 1)
    ]


@intrinsic
def write_blocks(_: Any, tile: Any, at: Any, seed: Any, call: Any, which: Any) -> Any:
    """Put LANES blocks in uint64 tile[at:].

    `which` is an array of their numbers, or the number of the first. Then all share its high half,
    which makes part of the first rounds constant, and those past a multiple of 2**32 are wrong.
    """
    listed = isinstance(which, types.Array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, key, call_number, chosen = arguments
        if listed:
            chosen = context.make_array(which)(context, builder, chosen).data
        blocks = _listed if listed else _consecutive
        calls = _halves_in_every_lane(builder, call_number)
        counters = [blocks(builder, chosen, group) + calls for group in range(LANES // 8)]
        _rounds(builder, key, counters)
        start = builder.gep(context.make_array(tile)(context, builder, array).data, [offset])
        for i, vector in enumerate(v for c in counters for v in _in_stream_order(builder, c)):
            address = builder.bitcast(builder.gep(start, [_I64(4 * i)]), _PRODUCTS.as_pointer())
            builder.store(vector, address, align=8)
        return context.get_dummy_value()

    last = which if listed else types.uint64
    return types.void(tile, types.int64, types.uint64, types.uint64, last), emit
