"""Philox4x32-10: a pure function from a counter and a key to four random 32-bit words.

An ordinary generator makes each number from the one before, so its millionth needs all the others
first, and threads that share it get values that depend on who came first. Philox counts instead.
It scrambles a counter by ten rounds of multiplying and mixing, under a key, so any thread or card
can compute any word directly.

A *word* is 32 random bits, and a *block* is the four words of one counter. The key is the seed. The
counter holds the block's number and the number of the generator's call, and a call's blocks are
its *stream*. Element i of a call takes word i of that stream, or the 64-bit *long word* i.

So a value depends only on the seed, the call's number and the element's index.

The generator is from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"
(2011). Lesson 01 builds it.
"""

import numpy as np

from workbench.backends.constants import (
    PHILOX_KEY_STEPS,
    PHILOX_MULTIPLIERS,
    PHILOX_ROUNDS,
    SUBSTREAM_BIT,
)
from workbench.backends.protocol import Array, Part, Stream

LOW = 0xFFFFFFFF
_BATCH = 8192  # blocks at a time, so that ten rounds of temporaries stay in the cache


def philox(counter: tuple[Array, ...], key: tuple[int, int]) -> tuple[Array, ...]:
    """Scramble counters of four 32-bit words, each held in a uint64 so that products fit."""
    c0, c1, c2, c3 = counter
    k0, k1 = key
    for _ in range(PHILOX_ROUNDS):
        left, right = c0 * PHILOX_MULTIPLIERS[0], c2 * PHILOX_MULTIPLIERS[1]
        c0, c1, c2, c3 = (right >> 32) ^ c1 ^ k0, right & LOW, (left >> 32) ^ c3 ^ k1, left & LOW
        k0, k1 = (k0 + PHILOX_KEY_STEPS[0]) & LOW, (k1 + PHILOX_KEY_STEPS[1]) & LOW
    return c0, c1, c2, c3


def blocks(stream: Stream, numbers: Array) -> Array:
    """Return the blocks with the given uint64 numbers, as rows of four uint32 words."""
    if stream.source is not None:
        return stream.source(stream, numbers)
    result = np.empty((numbers.size, 4), np.uint32)
    if stream.fixed_block is not None:
        result[:] = stream.fixed_block
        return result
    call = np.array([stream.call], np.uint64)
    key = (stream.seed & LOW, stream.seed >> 32)
    for start in range(0, numbers.size, _BATCH):
        batch = numbers[start : start + _BATCH]
        scrambled = philox((batch & LOW, batch >> 32, call & LOW, call >> 32), key)
        result[start : start + _BATCH] = np.stack(scrambled, axis=1)
    return result


def global_indices(part: Part) -> Array:
    """Return the index that each element of a shard has in the whole array."""
    indices = np.array([part.first], np.uint64)
    for length, step in part.axes:
        indices = np.add.outer(np.arange(length, dtype=np.uint64) * step, indices).ravel()
    return indices


def indices_of(stream: Stream, count: int) -> Array:
    """Return the indices by which a call's `count` elements take their words."""
    return np.arange(count, dtype=np.uint64) if stream.part is None else global_indices(stream.part)


def substream(stream: Stream, number: int) -> Stream:
    """Return a stream with more words for every element of a call, as rejection needs.

    Substream 0 is the call's stream itself. Any other takes its seed from a block that no element
    uses.
    """
    if not number:
        return stream
    block = np.array([2**SUBSTREAM_BIT + number], np.uint64)
    seed = join(blocks(Stream(stream.seed, stream.call), block))[0, 0]
    return stream._replace(seed=int(seed))


def words_at(stream: Stream, indices: Array, *, long: bool) -> Array:
    """Return the 32-bit words, or the `long` 64-bit ones, that have these indices in a call."""
    block, place = np.divmod(indices, 2 if long else 4)
    found = blocks(stream, block)
    return np.asarray((join(found) if long else found)[np.arange(indices.size), place])


def words(stream: Stream, count: int) -> Array:
    """Return a word for each of a call's `count` elements."""
    if stream.part is not None:
        return words_at(stream, global_indices(stream.part), long=False)
    return blocks(stream, np.arange(-(-count // 4), dtype=np.uint64)).ravel()[:count]


def join(words: Array) -> Array:
    """Join neighbouring words into 64-bit words, low half first."""
    return np.asarray(words[..., 0::2] | (words[..., 1::2].astype(np.uint64) << 32))


def long_words(stream: Stream, count: int) -> Array:
    """Return a 64-bit word for each of a call's `count` elements."""
    if stream.part is not None:
        return words_at(stream, global_indices(stream.part), long=True)
    return join(words(stream, 2 * count))


def long_words_by_row(stream: Stream, rows: int, count: int) -> Array:
    """Return `count` 64-bit words for each row, from the row's seed and call if it has them."""
    if stream.by_row is None:
        return long_words(stream, rows * count).reshape(rows, count)
    row_streams = (Stream(seed, call, stream.fixed_block) for seed, call in stream.by_row.tolist())
    return np.array([long_words(each, count) for each in row_streams], np.uint64).reshape(
        rows, count
    )


def bits(stream: Stream, out: Array) -> None:
    out[...] = words(stream, out.size).reshape(out.shape)
