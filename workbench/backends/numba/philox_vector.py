"""Philox on two vectors of blocks at once, written as LLVM vector instructions.

Left to itself, LLVM puts four blocks in flight, and the core then waits on each round's multiply.
Two vectors of 512 bits keep it busy. The code is not tied to any processor: without AVX-512, LLVM
splits each vector, and that still beats vectors of 256 bits.
"""

from typing import Any

from llvmlite import ir
from numba import types

from workbench.backends.constants import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS
from workbench.backends.numba.jit import intrinsic

WIDTH = 16  # words in a vector
LANES = 2 * WIDTH

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _PRODUCTS = ir.VectorType(_I32, WIDTH), ir.VectorType(_I64, WIDTH // 2)
# So that a vector of results takes one block from each quarter.
_BLOCK_OF_LANE = [lane % 4 * 4 + lane // 4 for lane in range(WIDTH)]


class _Emitter:
    """Every shuffle in the rounds stays inside a quarter, of 128 bits, where it is cheapest.

    Words 2 and 3 have the middle two of a quarter's four lanes swapped, which is just what the
    cheapest shuffle of a product does. So the rounds need no other.
    """

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def shuffle(self, a: Any, b: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(picks))

    def mix(self, a: Any, b: Any, picks: list[int]) -> Any:
        """The same shuffle in each quarter. `picks` counts through a's quarter, and then b's."""
        n, total = len(picks), a.type.count
        own = [pick if pick < n else pick - n + total for pick in picks]
        return self.shuffle(a, b, [start + pick for start in range(0, total, n) for pick in own])

    def halves_in_every_lane(self, number: Any) -> list[Any]:
        builder, blank = self.builder, _WORDS(ir.Undefined)
        halves = (builder.trunc(half, _I32) for half in (number, builder.lshr(number, _I64(32))))
        firsts = (builder.insert_element(blank, half, _I32(0)) for half in halves)
        return [self.shuffle(first, first, [0] * WIDTH) for first in firsts]

    def multiply(self, words: Any, multiplier: int) -> tuple[Any, Any]:
        """The high and the low halves of the products."""
        builder = self.builder
        pairs = builder.bitcast(words, _PRODUCTS)
        parts = builder.and_(pairs, _PRODUCTS(0xFFFFFFFF)), builder.lshr(pairs, _PRODUCTS(32))
        even, odd = (builder.bitcast(builder.mul(p, _PRODUCTS(multiplier)), _WORDS) for p in parts)
        return self.mix(even, odd, [1, 3, 5, 7]), self.mix(even, odd, [0, 2, 4, 6])

    def rounds(self, seed: Any, counters: list[list[Any]]) -> None:
        xor, key = self.builder.xor, self.halves_in_every_lane(seed)
        steps = list(map(_WORDS, PHILOX_KEY_STEPS))
        for _ in range(PHILOX_ROUNDS):
            for c in counters:
                left_high, left_low = self.multiply(c[0], PHILOX_MULTIPLIERS[0])
                right_high, right_low = self.multiply(c[2], PHILOX_MULTIPLIERS[1])
                mixed = xor(right_high, xor(c[1], key[0])), xor(left_high, xor(c[3], key[1]))
                c[:] = mixed[0], right_low, mixed[1], left_low
            key = list(map(self.builder.add, key, steps))

    def in_stream_order(self, words: list[Any]) -> list[Any]:
        a, b, c, d = (
            self.builder.bitcast(self.mix(words[first], words[first + 1], picks), _PRODUCTS)
            for first in (0, 2)
            for picks in ([0, 4, 1, 5], [2, 6, 3, 7])
        )
        mix = self.mix
        return [mix(a, c, [0, 2]), mix(a, d, [1, 2]), mix(b, c, [0, 3]), mix(b, d, [1, 3])]

    def consecutive(self, first: Any, group: int) -> list[Any]:
        low, high = self.halves_in_every_lane(first)
        offsets = _WORDS([WIDTH * group + block for block in _BLOCK_OF_LANE])
        return [self.builder.add(low, offsets), high]

    def listed(self, numbers: Any, group: int) -> list[Any]:
        builder, halves = self.builder, ir.VectorType(_I32, 2 * WIDTH)
        address = builder.gep(numbers, [_I64(WIDTH * group)])
        both = builder.load(builder.bitcast(address, halves.as_pointer()), align=8)
        return [self.shuffle(both, both, [2 * b + h for b in _BLOCK_OF_LANE]) for h in (0, 1)]

    def store(self, counters: list[list[Any]], start: Any) -> None:
        for i, vector in enumerate(v for c in counters for v in self.in_stream_order(c)):
            address = self.builder.gep(start, [_I64(WIDTH // 2 * i)])
            self.builder.store(vector, self.builder.bitcast(address, _PRODUCTS.as_pointer()), 8)


@intrinsic
def write_blocks(_: Any, tile: Any, at: Any, seed: Any, call: Any, which: Any) -> Any:
    """Put LANES blocks in uint64 tile[at:].

    `which` is an array of their numbers, or the number of the first. Then all share its high
    half, which makes part of the first rounds constant, and those past a multiple of 2**32 are
    wrong.
    """
    listed = isinstance(which, types.Array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, key, call_number, chosen = arguments
        emitter = _Emitter(builder)
        if listed:
            chosen = context.make_array(which)(context, builder, chosen).data
        blocks = emitter.listed if listed else emitter.consecutive
        calls = emitter.halves_in_every_lane(call_number)
        counters = [blocks(chosen, group) + calls for group in range(2)]
        emitter.rounds(key, counters)
        data = context.make_array(tile)(context, builder, array).data
        emitter.store(counters, builder.gep(data, [offset]))
        return context.get_dummy_value()

    last = which if listed else types.uint64
    return types.void(tile, types.int64, types.uint64, types.uint64, last), emit
