"""A stream's blocks, a tile at a time. A tile stays in the first-level cache until it is used."""

from typing import Any

import numpy as np

from workbench.backends.numba.jit import helper, step
from workbench.backends.numba.philox_vector import LANES, write_blocks
from workbench.backends.numba.prefetch import Upcoming, prefetch
from workbench.backends.protocol import Array, Stream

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
