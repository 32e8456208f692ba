"""Philox4x32-10 on 32 blocks at once, written as LLVM vector instructions.

**The problem.** One block is ten rounds, and each round needs the products of the round before.
Given the plain loop of `../philox.py`, LLVM keeps four blocks in flight, and the core mostly waits
for a multiplication to end.

**The idea.** Blocks do not depend on each other, so many can go through the rounds together. A
*group* is 16 blocks, held as four vectors of 512 bits. The first vector has word 0 of every block,
the second has word 1, and so on. A round is then the scalar formula, with vectors for numbers. Two
groups take turns, so that one has work for the core while the other waits for a product.

The code is tied to no processor. Without AVX-512, LLVM splits each vector into narrower ones, and
that is still faster than asking for vectors of 256 bits.

**The order of the lanes.** A *lane* is one of a vector's 16 places, and a *quarter* is four
neighbouring lanes, or 128 bits. Moving words between lanes is a *shuffle*, which is cheapest inside
a quarter. Vector multiplication makes 64-bit products, so even and odd lanes are multiplied apart,
and a shuffle collects the halves of the products:

    a quarter of words             a     b     c     d
    products of its even lanes     low a, high a, low c, high c
    products of its odd lanes      low b, high b, low d, high d
    high halves, by one shuffle    a     c     b     d

The middle two lanes come out swapped, and we do not pay to swap them back. In a round, word 0's
product goes to words 2 and 3, and word 2's product goes to words 0 and 1. So this invariant holds
by itself: words 0 and 1 are in the order a b c d, and words 2 and 3 in the order a c b d. It holds
at the start too, when words 2 and 3 are the call's number, which is the same in every lane. Only
at the end are the words sorted into whole blocks.

The arrangement is this project's own. Philox itself is in `backends/numpy/philox.py`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from workbench.backends.constants import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS
from workbench.backends.numba.engine.compile import intrinsic

_WIDTH = 16  # A vector has this many lanes, and so a group has this many blocks.
_GROUPS = 2
BLOCKS_AT_ONCE = _GROUPS * _WIDTH

_I32, _I64 = ir.IntType(32), ir.IntType(64)
#: The same 512 bits can be read as 16 words or as 8 long words.
_WORDS = ir.VectorType(_I32, _WIDTH)
_LONG_WORDS = ir.VectorType(_I64, _WIDTH // 2)
#: Each vector of results takes one block from each quarter. For those blocks to be consecutive,
#: the first quarter works on blocks 0, 4, 8 and 12, the second on 1, 5, 9 and 13, and so on.
_BLOCK_OF_LANE = [lane % 4 * 4 + lane // 4 for lane in range(_WIDTH)]


class _PhiloxEmitter:
    """Writes Philox's instructions through an LLVM builder.

    The methods run once, while a kernel compiles. Their arguments stand for values that will exist
    only at run time, and their Python loops leave straight code with no loop in it.
    """

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def shuffle(self, a: Any, b: Any, picks: list[int]) -> Any:
        """Make a vector of the lanes `picks`, which count through a's lanes and then b's."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(picks))(picks))

    def shuffle_quarters(self, a: Any, b: Any, picks: list[int]) -> Any:
        """Make the same shuffle in each quarter. `picks` count through a's quarter and then b's."""
        per_quarter = len(picks)
        total = a.type.count
        in_first = [pick if pick < per_quarter else pick - per_quarter + total for pick in picks]
        in_all = [start + pick for start in range(0, total, per_quarter) for pick in in_first]
        return self.shuffle(a, b, in_all)

    def halves_in_every_lane(self, number: Any) -> list[Any]:
        """Make two vectors, filled with the low half and the high half of a 64-bit number."""
        builder = self.builder
        blank = _WORDS(ir.Undefined)
        halves = (builder.trunc(half, _I32) for half in (number, builder.lshr(number, _I64(32))))
        firsts = (builder.insert_element(blank, half, _I32(0)) for half in halves)
        return [self.shuffle(first, first, [0] * _WIDTH) for first in firsts]

    def consecutive_numbers(self, first: Any, group: int) -> list[Any]:
        """Make words 0 and 1 of a group's counters, for blocks that count up from `first`."""
        low, high = self.halves_in_every_lane(first)
        offsets = _WORDS([_WIDTH * group + block for block in _BLOCK_OF_LANE])
        return [self.builder.add(low, offsets), high]

    def listed_numbers(self, numbers: Any, group: int) -> list[Any]:
        """Make words 0 and 1 of a group's counters, for the 64-bit block numbers at `numbers`."""
        builder = self.builder
        all_halves = ir.VectorType(_I32, 2 * _WIDTH)
        address = builder.gep(numbers, [_I64(_WIDTH * group)])
        loaded = builder.load(builder.bitcast(address, all_halves.as_pointer()), align=8)
        return [
            self.shuffle(loaded, loaded, [2 * block + half for block in _BLOCK_OF_LANE])
            for half in (0, 1)
        ]

    def multiply(self, words: Any, multiplier: int) -> tuple[Any, Any]:
        """Return the products' high and low halves, with each quarter's middle lanes swapped."""
        builder = self.builder
        pairs = builder.bitcast(words, _LONG_WORDS)
        even_words = builder.and_(pairs, _LONG_WORDS(0xFFFFFFFF))
        odd_words = builder.lshr(pairs, _LONG_WORDS(32))
        even = builder.bitcast(builder.mul(even_words, _LONG_WORDS(multiplier)), _WORDS)
        odd = builder.bitcast(builder.mul(odd_words, _LONG_WORDS(multiplier)), _WORDS)
        high = self.shuffle_quarters(even, odd, [1, 3, 5, 7])
        low = self.shuffle_quarters(even, odd, [0, 2, 4, 6])
        return high, low

    def rounds(self, seed: Any, groups: list[list[Any]]) -> None:
        """Turn each group's four vectors from counters into random words, in place."""
        xor = self.builder.xor
        key = self.halves_in_every_lane(seed)
        key_steps = list(map(_WORDS, PHILOX_KEY_STEPS))
        for _ in range(PHILOX_ROUNDS):
            for words in groups:
                left_high, left_low = self.multiply(words[0], PHILOX_MULTIPLIERS[0])
                right_high, right_low = self.multiply(words[2], PHILOX_MULTIPLIERS[1])
                word_0 = xor(right_high, xor(words[1], key[0]))
                word_2 = xor(left_high, xor(words[3], key[1]))
                words[:] = word_0, right_low, word_2, left_low
            key = list(map(self.builder.add, key, key_steps))

    def in_stream_order(self, words: list[Any]) -> list[Any]:
        """Rearrange a group into four vectors that each hold four whole, consecutive blocks."""
        mix = self.shuffle_quarters
        # Words 0 and 1 join into a block's front half, and words 2 and 3 into its back half. The
        # letters say which of a quarter's four blocks the halves belong to.
        front_ab, front_cd, back_ac, back_bd = (
            self.builder.bitcast(mix(words[first], words[first + 1], picks), _LONG_WORDS)
            for first in (0, 2)
            for picks in ([0, 4, 1, 5], [2, 6, 3, 7])
        )
        return [
            mix(front_ab, back_ac, [0, 2]),
            mix(front_ab, back_bd, [1, 2]),
            mix(front_cd, back_ac, [0, 3]),
            mix(front_cd, back_bd, [1, 3]),
        ]

    def store(self, groups: list[list[Any]], start: Any) -> None:
        """Write all the groups' blocks, in order, to the 64-bit words at `start`."""
        builder = self.builder
        vectors = (vector for words in groups for vector in self.in_stream_order(words))
        for i, vector in enumerate(vectors):
            address = builder.gep(start, [_I64(_WIDTH // 2 * i)])
            builder.store(vector, builder.bitcast(address, _LONG_WORDS.as_pointer()), align=8)


@intrinsic
def write_blocks(_: Any, tile: Any, at: Any, seed: Any, call: Any, which: Any) -> Any:
    """Write BLOCKS_AT_ONCE blocks of a stream to tile[at:], as 64-bit words.

    `which` is either an array of the blocks' numbers, or the number of the first of consecutive
    blocks. Consecutive blocks all take the high half of their number from the first, which makes
    part of the first rounds constant. So any that lie past a multiple of 2**32 come out wrong, and
    the caller must make those again.
    """
    is_listed = isinstance(which, types.Array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, key, call_number, chosen = arguments
        emitter = _PhiloxEmitter(builder)
        if is_listed:
            chosen = context.make_array(which)(context, builder, chosen).data
        block_words = emitter.listed_numbers if is_listed else emitter.consecutive_numbers
        call_words = emitter.halves_in_every_lane(call_number)
        groups = [[*block_words(chosen, group), *call_words] for group in range(_GROUPS)]
        emitter.rounds(key, groups)
        data = context.make_array(tile)(context, builder, array).data
        emitter.store(groups, builder.gep(data, [offset]))
        return context.get_dummy_value()

    which_type = which if is_listed else types.uint64
    return types.void(tile, types.int64, types.uint64, types.uint64, which_type), emit
