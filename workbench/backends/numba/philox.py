"""Philox4x32-10 one block at a time, the `bits` sampler, and substreams.

Most words are made a tile at a time, by engine/words.py. The scalar Philox here serves the places
that need a single block, such as one draw from a long row.

A rejection sampler may need any number of words for one element, and the element must get the same
ones however the call is cut up. So each further attempt has a *substream*: a stream with a derived
seed, in which the element finds its words by the same index as before. docs/stream.md defines it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.constants import (
    PHILOX_KEY_STEPS,
    PHILOX_MULTIPLIERS,
    PHILOX_ROUNDS,
    SUBSTREAM_BIT,
)
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.compile import Number, by_type, helper, step
from workbench.backends.numba.engine.words import (
    CALL,
    FORCED_FIRST,
    FORCED_SECOND,
    IS_FORCED,
    SEED,
    locate,
)
from workbench.backends.protocol import Array, Stream

#: `x & LOW_HALF` and `x >> HALF_BITS` are the halves of a 64-bit word. Both constants are uint64,
#: because Numba's arithmetic on a mix of signed and unsigned 64-bit integers is not unsigned.
LOW_HALF = np.uint64(0xFFFFFFFF)
HALF_BITS = np.uint64(32)
_M0, _M1 = map(np.uint64, PHILOX_MULTIPLIERS)
_STEP0, _STEP1 = map(np.uint64, PHILOX_KEY_STEPS)
_SUBSTREAM_BLOCKS = np.uint64(2**SUBSTREAM_BIT)


@helper
def philox(seed: Number, call: Number, block: Number) -> tuple[Number, Number]:
    """Return one block, as two 64-bit words.

    Each of c0 to c3, k0 and k1 is a 32-bit word in a uint64. What gathers above bit 31 is masked
    off only where it would matter: before a multiplication, and at the end.
    """
    c0, c1, c2, c3 = block & LOW_HALF, block >> HALF_BITS, call & LOW_HALF, call >> HALF_BITS
    k0, k1 = seed & LOW_HALF, seed >> HALF_BITS
    for _ in range(PHILOX_ROUNDS):
        left, right = (c0 & LOW_HALF) * _M0, (c2 & LOW_HALF) * _M1
        c0, c1, c2, c3 = (right >> HALF_BITS) ^ c1 ^ k0, right, (left >> HALF_BITS) ^ c3 ^ k1, left
        k0, k1 = k0 + _STEP0, k1 + _STEP1
    return (c0 & LOW_HALF) | (c1 << HALF_BITS), (c2 & LOW_HALF) | (c3 << HALF_BITS)


@helper
def one_block(stream: Array, block: Number) -> tuple[Number, Number]:
    """Return one block of an encoded stream, forced or not, as two 64-bit words."""
    if stream[IS_FORCED]:
        return stream[FORCED_FIRST], stream[FORCED_SECOND]
    return philox(stream[SEED], stream[CALL], np.uint64(block))


@elementwise(np.uint32)
def word_loop(words: Array, first: int, out: Array) -> None:
    for i in range(out.size):
        out[i] = words[i]


def bits(stream: Stream, out: Array) -> None:
    draw(word_loop, stream, out)


@step
def _derive_substream(stream: Array, number: int, result: Array) -> None:
    """Copy an encoded stream to `result`, with the seed of substream `number`."""
    for entry in range(FORCED_SECOND + 1):
        result[entry] = stream[entry]
    if number:
        result[SEED], _ = philox(stream[SEED], stream[CALL], _SUBSTREAM_BLOCKS + np.uint64(number))


@by_type
def write_substream(stream: Any, number: Any, result: Any) -> Callable[..., Any]:
    """Write the encoded substream `number` of `stream` to `result`.

    A shard's part is left out, since the caller finds words by their indices: see `write_indices`.
    """
    if isinstance(stream, types.Array):
        return lambda stream, number, result: _derive_substream(stream, number, result)
    return lambda stream, number, result: _derive_substream(stream[0], number, result)


@by_type
def write_indices(stream: Any, first: Any, indices: Any) -> Callable[..., Any]:
    """Fill `indices` with the indices in the whole array of the elements from `first` on."""

    def of_whole(stream: Array, first: int, indices: Array) -> None:
        for i in range(indices.size):
            indices[i] = first + i

    if isinstance(stream, types.Array):
        return of_whole
    return lambda stream, first, indices: locate(stream[1], first, indices)
