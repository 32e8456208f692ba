"""Shuffles, as in numpy/permutation.py: the items are sorted by random keys.

An *entry* is a uint64 with an item's first word in its high half, and the item's number in its low
half. Sorting the entries sorts the items by their words. It all happens in the result's memory.

One sort of a huge array would miss the cache and use one thread. So the entries are first *dealt*
into *buckets* by the top bits of their words. Each bucket is small enough for the cache, and is
sorted alone, by any thread. Dealing takes two passes over the words: one counts each bucket's
items, and one puts them in place. A thread deals a *stretch* of neighbouring items, and each
stretch has its own room in every bucket, so threads never write to the same place.

Items whose words are equal are then ordered by their words in later substreams. Equal words share a
bucket, so the result is the reference's, whatever the number of buckets.
"""

import math
from functools import partial

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import SMALL_CHUNK
from workbench.backends.numba.engine.compile import Number, allocating_step, as_step, kernel, step
from workbench.backends.numba.engine.llvm import NO_PREFETCH, scratch
from workbench.backends.numba.engine.words import TILE, encode, next_words
from workbench.backends.numba.philox import HALF_BITS, LOW_HALF, one_block, write_substream
from workbench.backends.protocol import Array, Stream

#: A bucket is to hold up to about 2**14 entries, which stay in the cache while they are sorted.
_BUCKET_LENGTH_BITS = 14
#: There are at most 2**12 buckets. Beyond that, the buckets grow longer.
_MOST_BUCKET_BITS = 12
#: A thread deals at least this many items at a time.
_STRETCH = 2**18
#: Dealing into no entries only counts the items of each bucket.
_ONLY_COUNT = np.empty(0, np.uint64)


@kernel
def _deal(
    stream: Array, bucket_bits: int, first: int, stop: int, places: Array, entries: Array
) -> None:
    """Put each item from `first` to `stop` at places[bucket], which then moves on by one.

    With an empty `entries`, nothing is written, and `places` only counts.
    """
    words = scratch(np.uint32)
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        next_words(words, stream, start, count, NO_PREFETCH)
        for i in range(count):
            word = np.uint64(words[i])
            bucket = word >> np.uint64(32 - bucket_bits)
            if entries.size:
                entries[places[bucket]] = word << HALF_BITS | np.uint64(start + i)
            places[bucket] += np.uint64(1)


@step
def _word_of(stream: Array, entry: Number) -> Number:
    """Return the 32-bit word that an entry's item has in `stream`."""
    item = np.int64(entry & LOW_HALF)
    first, second = one_block(stream, item >> 2)
    return (second if item & 2 else first) >> np.uint64(32 * (item & 1)) & LOW_HALF


@step
def _wins_tie(stream: Array, a: Number, b: Number) -> bool:
    """Return whether entry `a` goes before `b`, by the first substream in which they differ."""
    substream = scratch(np.uint64)
    for attempt in range(1, MAX_ATTEMPTS):
        write_substream(stream, attempt, substream)
        word_of_a = _word_of(substream, a)
        word_of_b = _word_of(substream, b)
        if word_of_a != word_of_b:
            return bool(word_of_a < word_of_b)
    return False


@kernel
def _settle(stream: Array, entries: Array) -> None:
    """Break the ties among sorted entries, and leave only the items' numbers."""
    for i in range(1, entries.size):
        at = i
        entry = entries[i]
        # Two entries tie if they differ only in their low halves.
        while (
            at and entries[at - 1] ^ entry <= LOW_HALF and _wins_tie(stream, entry, entries[at - 1])
        ):
            entries[at], entries[at - 1] = entries[at - 1], entry
            at -= 1
    for i in range(entries.size):
        entries[i] &= LOW_HALF


_deal_step = as_step(_deal)
_settle_step = as_step(_settle)


@allocating_step
def shuffle_few(stream: Array, entries: Array) -> None:
    """Make the whole shuffle of a small call in compiled code.

    There are more buckets than items, so few entries are out of order once they are dealt, and an
    insertion sort has little to do.
    """
    bucket_bits = math.frexp(np.float64(entries.size))[1] + 1
    first = np.int64(0)
    places = np.zeros((1 << bucket_bits) + 1, np.uint64)
    _deal_step(stream, bucket_bits, first, entries.size, places[1:], entries[:0])
    total = np.uint64(0)
    for bucket in range(places.size):
        places[bucket] = total = total + places[bucket]
    _deal_step(stream, bucket_bits, first, entries.size, places, entries)
    for i in range(1, entries.size):
        at = i
        entry = entries[i]
        while at and entry < entries[at - 1]:
            entries[at] = entries[at - 1]
            at -= 1
        entries[at] = entry
    _settle_step(stream, entries)


def _sort(stream: Array, entries: Array, edges: list[int], first: int, stop: int) -> None:
    """Sort and settle the buckets `first` to `stop`. Bucket b starts at entry edges[b]."""
    for bucket in range(first, stop):
        members = entries[edges[bucket] : edges[bucket + 1]]
        members.sort()
        _settle(stream, members)


def permutation(stream: Stream, out: Array) -> None:
    encoded = encode(stream)
    entries = out.view(np.uint64)
    size = out.size
    if size <= SMALL_CHUNK:  # One bucket holds everything.
        _deal(encoded, 0, 0, size, np.zeros(1, np.uint64), entries)
        _sort(encoded, entries, [0, size], 0, 1)
        return
    bucket_bits = min((size - 1).bit_length() - _BUCKET_LENGTH_BITS, _MOST_BUCKET_BITS)
    # There are about 256 stretches at most. Each starts on a block, at a multiple of 4.
    stretch = max(_STRETCH, size >> 8 & -4)
    # `places` has a row for each stretch, and a column for each bucket.
    places = np.zeros((-(-size // stretch), 1 << bucket_bits), np.uint64)

    def deal(target: Array, start: int, stop: int) -> None:
        _deal(encoded, bucket_bits, start, stop, places[start // stretch], target)

    host.for_each_chunk(size, stretch, partial(deal, _ONLY_COUNT), most_units=1)
    # The counts become starting places: all of bucket 0, stretch by stretch, then bucket 1, and on.
    places[...] = places.T.cumsum().reshape(places.T.shape).T - places
    edges = [*places[0].tolist(), size]
    host.for_each_chunk(size, stretch, partial(deal, entries), most_units=1)
    host.for_each_chunk(1 << bucket_bits, 1, partial(_sort, encoded, entries, edges))
