"""Filling a tile with the random words of some elements.

Block b of a call is Philox of the counter (b, call number) under the seed. A block holds four
32-bit words, or two of 64 bits. So 32-bit word i lies in block i >> 2, and 64-bit word i in block
i >> 1. The code calls that 2 or 1 the `shift`. Whatever their width, tiles are written as 64-bit
words, two to a block. On a little-endian machine the same bytes are the 32-bit words in order.

`next_words` is the way in, and it has two cases.

- For a whole array, neighbouring elements take neighbouring words, and `fill_tile` makes one run of
  blocks.
- A shard's elements are scattered through the whole array, and each must get the word that it would
  get there. `locate` finds the elements' indices in the whole array, and `gather` fetches the words
  with those indices. Columns 1 and 2 of a 3 × 4 array, for example, take words 1, 2, 5, 6, 9 and
  10.

Rejection samplers use `gather` and `fill_listed` too, for the few elements that need another try.

The invariant is that the words are those of the reference's `numpy/philox.py`, by whichever route
they are made. That includes *forced* words: a test may ask for every block to hold the same four
chosen words, in order to reach events that would take years to draw.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.engine.compile import allocating_step, by_type, helper, step
from workbench.backends.numba.engine.llvm import NO_PREFETCH, PrefetchPlan, prefetch, scratch
from workbench.backends.numba.engine.vector_philox import BLOCKS_AT_ONCE, write_blocks
from workbench.backends.protocol import Array, Stream

#: A tile holds this many 32-bit words, or half as many "long" words of 64 bits.
TILE = 1024
LONG_TILE = TILE // 2

#: The entries of an encoded stream. The last two are the forced block, as 64-bit words.
SEED, CALL, IS_FORCED, FORCED_FIRST, FORCED_SECOND = range(5)


def encode(stream: Stream) -> Any:
    """Pack a stream into the array of five uint64 that kernels take.

    Forcing is a flag in the array, so forced words run through the same machine code as random
    ones.

    For a shard, the result is a pair of arrays. The second is the encoded part: the index of the
    first element, and then each axis's length and step, innermost axis first. A pair is another
    type to Numba, so only calls with a shard compile the code that gathers words.
    """
    encoded = np.zeros(5, np.uint64)
    encoded[SEED] = stream.seed
    encoded[CALL] = stream.call
    if stream.fixed_block is not None:
        w0, w1, w2, w3 = stream.fixed_block
        encoded[IS_FORCED:] = True, w0 | w1 << 32, w2 | w3 << 32
    part = stream.part
    if part is None:
        return encoded
    lengths_and_steps = [number for axis in part.axes for number in axis]
    return encoded, np.array([part.first, *lengths_and_steps], np.int64)


def encode_rows(stream: Stream) -> Array:
    """Return a matrix with an encoded stream for each row, or with one that all rows share."""
    encoded: Array = encode(stream)[None]
    if stream.by_row is not None:
        encoded = encoded.repeat(len(stream.by_row), axis=0)
        encoded[:, [SEED, CALL]] = stream.by_row
    return encoded


@helper
def _force(tile: Array, stream: Array, count: int) -> None:
    """If the stream is forced, overwrite the tile's first `count` blocks with the forced block."""
    if stream[IS_FORCED]:
        for i in range(2 * count):
            tile[i] = stream[FORCED_FIRST + (i & 1)]


@step
def fill_tile(
    tile: Array, stream: Array, first_block: int, count: int, ahead: PrefetchPlan
) -> None:
    """Write `count` consecutive blocks, from `first_block` on, to a tile of 64-bit words.

    Blocks are made BLOCKS_AT_ONCE at a time, so the tile needs room for up to BLOCKS_AT_ONCE - 1
    useless ones at the end. Meanwhile the memory that `ahead` names is brought into the cache.
    """
    seed = stream[SEED]
    call = stream[CALL]
    done = 0
    # `write_blocks` cannot count past a multiple of 2**32, so a tile that does is made in two runs.
    while done < count:
        # These are the high and the low 32 bits of the run's first block number.
        high, low = (first_block + done) & -(2**32), (first_block + done) & (2**32 - 1)
        run = min(count - done, 2**32 - low)
        for i in range(0, run, BLOCKS_AT_ONCE):
            block = np.uint64(high | ((low + i) & (2**32 - 1)))
            prefetch(ahead, done + i, BLOCKS_AT_ONCE)
            write_blocks(tile, 2 * (done + i), seed, call, block)
        done += run
    _force(tile, stream, count)


@step
def fill_listed(tile: Array, stream: Array, blocks: Array, count: int) -> None:
    """Write the blocks whose numbers are blocks[:count] to a tile of 64-bit words.

    As in `fill_tile`, the count is rounded up, so both `tile` and `blocks` need room beyond it.
    """
    for i in range(0, count, BLOCKS_AT_ONCE):
        write_blocks(tile, 2 * i, stream[SEED], stream[CALL], blocks[i:])
    _force(tile, stream, count)


@step
def locate(part: Array, first: int, indices: Array) -> None:
    """Fill `indices` with the places in the whole array of a shard's elements from `first` on.

    `part` is an encoded part. A row here is one run along the shard's innermost axis. Dividing is
    slow, so only the first element in each row is found by division, and the others by adding the
    stride.
    """
    length = part[1]
    stride = part[2]
    row = first // length
    column = first % length
    done = 0
    while done < indices.size:
        index = part[0] + column * stride
        rest = row
        for axis in range(3, part.size - 2, 2):
            index += rest % part[axis] * part[axis + 1]
            rest //= part[axis]
        index += rest * part[-1]  # The outermost axis needs no division.
        in_this_row = indices[done : done + min(length - column, indices.size - done)]
        for i in range(in_this_row.size):
            in_this_row[i] = index + i * stride
        done += in_this_row.size
        row += 1
        column = 0


@step
def _list_blocks(indices: Array, shift: int, blocks: Array) -> int:
    """List in `blocks` the blocks that hold these words, and return how many there are.

    Each index is changed to its word's place in a tile of just those blocks. The 32-bit words 1, 2
    and 9, for example, give the blocks 0 and 2, and become the places 1, 2 and 5.
    """
    count = 0
    last = -1
    for i in range(indices.size):
        block = indices[i] >> shift
        count += block != last
        blocks[count - 1] = last = block
        indices[i] -= (block - (count - 1)) << shift
    return count


@allocating_step
def gather(stream: Array, indices: Array, words: Array) -> None:
    """Write the 32-bit or 64-bit words that have these indices to `words`.

    There is at most a tile of indices, and their blocks must not descend. `indices` may be
    overwritten. The three branches give the same words, and differ in how many blocks they make.
    """
    shift = 2 if words.itemsize == 4 else 1
    first_block = indices[0] >> shift
    span = (indices[-1] >> shift) - first_block + 1
    made = np.empty(2 * (indices.size + 2 * BLOCKS_AT_ONCE), np.uint64)
    made_words = made.view(words.dtype)
    blocks = scratch(np.int64)
    count = indices.size
    # The places below are unsigned, which spares Numba's test for a negative index.
    if span <= count:
        # The words lie so close together that no block between them is worth skipping.
        fill_tile(made, stream, first_block, span, NO_PREFETCH)
        for i in range(count):
            words[i] = made_words[np.uint64(indices[i] - (first_block << shift))]
    elif count > 2 and indices[2] - indices[0] >= 2 << shift:
        # The words lie so far apart that a block is unlikely to serve twice. Each word gets one.
        for i in range(count):
            blocks[i] = indices[i] >> shift
        fill_listed(made, stream, blocks, count)
        for i in range(count):
            words[i] = made_words[np.uint64((i << shift) + (indices[i] & ((1 << shift) - 1)))]
    else:
        # The words come in clusters. Each block that holds any of them is made once.
        fill_listed(made, stream, blocks, _list_blocks(indices, shift, blocks))
        for i in range(count):
            words[i] = made_words[np.uint64(indices[i])]


@step
def gather_pairs(stream: Array, pairs: Array, words: Array) -> None:
    """Write words 2j and 2j + 1 to `words`, for each j in `pairs`.

    Two 32-bit words are 64-bit word j, and two 64-bit words are block j. There is at most half a
    tile of pairs, and `pairs` may be overwritten.
    """
    if words.itemsize == 4:
        gather(stream, pairs, words.view(np.uint64))
    else:
        fill_listed(words.view(np.uint64), stream, pairs, pairs.size)


@by_type
def next_words(words: Any, stream: Any, first: Any, count: Any, ahead: Any) -> Callable[..., Any]:
    """Write to `words` the words of `count` elements, from the call's element `first` on.

    The dtype of `words` says whether they have 32 or 64 bits. `first` must be a multiple of 4, so
    that it starts a block. `stream` is as `encode` gives it, and `ahead` is a `PrefetchPlan`.
    """
    shift = 2 if words.dtype == types.uint32 else 1

    def of_whole(words: Array, stream: Array, first: int, count: int, ahead: PrefetchPlan) -> None:
        fill_tile(words.view(np.uint64), stream, first >> shift, ((count - 1) >> shift) + 1, ahead)

    def of_part(words: Array, stream: Any, first: int, count: int, ahead: PrefetchPlan) -> None:
        whole_stream, part = stream
        # This is `Part.is_whole_blocks`: the shard is one run of elements that starts on a block.
        if part.size == 3 and part[2] == 1 and part[0] % 4 == 0:
            next_words(words, whole_stream, part[0] + first, count, ahead)
        else:
            indices = scratch(np.int64)[:count]
            locate(part, first, indices)
            gather(whole_stream, indices, words)

    return of_whole if isinstance(stream, types.Array) else of_part
