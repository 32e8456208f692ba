"""A stream's blocks, a tile at a time. A tile stays in the first-level cache until it is used.

Philox on two vectors of blocks at once, written as LLVM vector instructions.

Left to itself, LLVM puts four blocks in flight, and the core then waits on each round's multiply.
Two vectors of 512 bits keep it busy. The code is not tied to any processor: without AVX-512, LLVM
splits each vector, and that still beats vectors of 256 bits.

The words of a shard, whose elements are scattered through the whole array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from workbench.backends.constants import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS
from workbench.backends.numba.engine.compile import (
    allocating_step,
    by_type,
    helper,
    intrinsic,
    step,
)
from workbench.backends.numba.engine.llvm import NOTHING, Upcoming, prefetch, scratch
from workbench.backends.protocol import Array, Stream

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


TILE = 1024  # words
LONG_TILE = TILE // 2  # 64-bit words

#: The entries of an encoded stream. The last two are the forced block, as 64-bit words.
SEED, CALL, IS_FORCED, FORCED_FIRST, FORCED_SECOND = range(5)


def encode(stream: Stream) -> Any:
    """A stream as kernels take it. Forcing is a flag, so forced words run the same machine code.

    A part adds a second array, so that only sharded calls compile the gathering. It holds the
    first index, then each axis's length and step, innermost first.
    """
    encoded = np.zeros(5, np.uint64)
    encoded[SEED], encoded[CALL] = stream.seed, stream.call
    if stream.fixed_block is not None:
        w0, w1, w2, w3 = stream.fixed_block
        encoded[IS_FORCED:] = True, w0 | w1 << 32, w2 | w3 << 32
    if (part := stream.part) is None:
        return encoded
    return encoded, np.array([part.first, *(n for axis in part.axes for n in axis)], np.int64)


def encode_rows(stream: Stream) -> Array:
    """An encoded stream for each row, or a single one that all rows share."""
    encoded: Array = encode(stream)[None]
    if stream.by_row is not None:
        encoded = encoded.repeat(len(stream.by_row), axis=0)
        encoded[:, [SEED, CALL]] = stream.by_row
    return encoded


@helper
def _force(tile: Array, stream: Array, count: int) -> None:
    if stream[IS_FORCED]:
        for i in range(2 * count):
            tile[i] = stream[FORCED_FIRST + (i & 1)]


@step
def fill_tile(tile: Array, stream: Array, first_block: int, count: int, ahead: Upcoming) -> None:
    """Write consecutive blocks as 64-bit words, and up to LANES - 1 of no use after them."""
    seed, call, done = stream[SEED], stream[CALL], 0
    while done < count:
        high, low = (first_block + done) & -(2**32), (first_block + done) & (2**32 - 1)
        run = min(count - done, 2**32 - low)
        for i in range(0, run, LANES):
            block = np.uint64(high | ((low + i) & (2**32 - 1)))
            prefetch(ahead, done + i, LANES)
            write_blocks(tile, 2 * (done + i), seed, call, block)
        done += run
    _force(tile, stream, count)


@step
def fill_listed(tile: Array, stream: Array, blocks: Array, count: int) -> None:
    """`fill_tile` for the blocks with these numbers."""
    for i in range(0, count, LANES):
        write_blocks(tile, 2 * i, stream[SEED], stream[CALL], blocks[i:])
    _force(tile, stream, count)


@step
def locate(part: Array, first: int, indices: Array) -> None:
    """Write the global indices of the part's elements from number `first` on."""
    length, gap = part[1], part[2]
    run, along = first // length, first % length
    done = 0
    while done < indices.size:
        index, rest = part[0] + along * gap, run
        for axis in range(3, part.size - 2, 2):
            index += rest % part[axis] * part[axis + 1]
            rest //= part[axis]
        index += rest * part[-1]  # the outermost axis needs no division
        here = indices[done : done + min(length - along, indices.size - done)]
        for i in range(here.size):
            here[i] = index + i * gap
        done, run, along = done + here.size, run + 1, 0


@step
def _list_blocks(indices: Array, shift: int, blocks: Array) -> int:
    """List the blocks that hold these words, and turn each index into a place among them."""
    count, last = 0, -1
    for i in range(indices.size):
        block = indices[i] >> shift
        count += block != last
        blocks[count - 1] = last = block
        indices[i] -= (block - (count - 1)) << shift
    return count


@allocating_step
def gather(stream: Array, indices: Array, words: Array) -> None:
    """Write the 32-bit or 64-bit words with these indices, a tile at most, which are used up."""
    shift = 2 if words.itemsize == 4 else 1
    first_block = indices[0] >> shift  # the indices ascend, block by block
    span = (indices[-1] >> shift) - first_block + 1
    spare = np.empty(2 * (indices.size + 2 * LANES), np.uint64)
    source, blocks, count = spare.view(words.dtype), scratch(np.int64), indices.size
    if span <= count:  # so close together that no block is worth skipping
        fill_tile(spare, stream, first_block, span, NOTHING)
        for i in range(count):
            words[i] = source[np.uint64(indices[i] - (first_block << shift))]
    elif count > 2 and indices[2] - indices[0] >= 2 << shift:  # none is likely to serve twice
        for i in range(count):
            blocks[i] = indices[i] >> shift
        fill_listed(spare, stream, blocks, count)
        for i in range(count):
            words[i] = source[np.uint64((i << shift) + (indices[i] & ((1 << shift) - 1)))]
    else:
        fill_listed(spare, stream, blocks, _list_blocks(indices, shift, blocks))
        for i in range(count):
            words[i] = source[np.uint64(indices[i])]


@step
def gather_pairs(stream: Array, pairs: Array, words: Array) -> None:
    """Write words 2j and 2j + 1 for each j in `pairs`, half a tile at most, which are used up."""
    if words.itemsize == 4:
        gather(stream, pairs, words.view(np.uint64))
    else:
        fill_listed(words.view(np.uint64), stream, pairs, pairs.size)


@by_type
def next_words(words: Any, stream: Any, first: Any, count: Any, ahead: Any) -> Callable[..., Any]:
    """Write the 32-bit or 64-bit words of `count` elements from `first`, a multiple of 4."""
    shift = 2 if words.dtype == types.uint32 else 1

    def of_whole(words: Array, stream: Array, first: int, count: int, ahead: Upcoming) -> None:
        fill_tile(words.view(np.uint64), stream, first >> shift, ((count - 1) >> shift) + 1, ahead)

    def of_part(words: Array, stream: Any, first: int, count: int, ahead: Upcoming) -> None:
        whole, part = stream
        if part.size == 3 and part[2] == 1 and part[0] % 4 == 0:  # `Part.is_whole_blocks`
            next_words(words, whole, part[0] + first, count, ahead)
        else:
            indices = scratch(np.int64)[:count]
            locate(part, first, indices)
            gather(whole, indices, words)

    return of_whole if isinstance(stream, types.Array) else of_part
