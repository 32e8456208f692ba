"""Shuffles, as in numpy/permutation.py. An entry holds an item's first word above its number.

Entries are dealt into buckets by their top bits. A bucket fits in the cache, where it is sorted.
"""

import math
from functools import partial

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import SMALL_CHUNK
from workbench.backends.numba.engine.compile import Number, allocating_step, as_step, kernel, step
from workbench.backends.numba.engine.llvm import NOTHING, scratch
from workbench.backends.numba.engine.words import TILE, encode, next_words
from workbench.backends.numba.philox import one_block, write_substream
from workbench.backends.protocol import Array, Stream

_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_BUCKET_BITS, _MOST_BITS = 14, 12  # of a bucket's usual length, and of the number of buckets
_STRETCH = 2**18  # items that a thread deals at a time
_NOWHERE = np.empty(0, np.uint64)


@kernel
def _deal(stream: Array, bits: int, first: int, stop: int, places: Array, entries: Array) -> None:
    """Put each item at its bucket's place, which moves on. With no `entries`, that only counts."""
    words = scratch(np.uint32)
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        next_words(words, stream, start, count, NOTHING)
        for i in range(count):
            word = np.uint64(words[i])
            bucket = word >> np.uint64(32 - bits)
            if entries.size:
                entries[places[bucket]] = word << _HALF | np.uint64(start + i)
            places[bucket] += np.uint64(1)


@step
def _word_of(stream: Array, entry: Number) -> Number:
    item = np.int64(entry & _LOW)
    first, second = one_block(stream, item >> 2)
    return (second if item & 2 else first) >> np.uint64(32 * (item & 1)) & _LOW


@step
def _wins_tie(stream: Array, a: Number, b: Number) -> bool:
    retry = scratch(np.uint64)
    for attempt in range(1, MAX_ATTEMPTS):
        write_substream(stream, attempt, retry)
        own, other = _word_of(retry, a), _word_of(retry, b)
        if own != other:
            return bool(own < other)
    return False


@kernel
def _settle(stream: Array, entries: Array) -> None:
    """Break the ties among sorted entries, and leave the items' numbers."""
    for i in range(1, entries.size):
        at, entry = i, entries[i]
        while at and entries[at - 1] ^ entry <= _LOW and _wins_tie(stream, entry, entries[at - 1]):
            entries[at], entries[at - 1] = entries[at - 1], entry
            at -= 1
    for i in range(entries.size):
        entries[i] &= _LOW


_deal_step, _settle_step = as_step(_deal), as_step(_settle)


@allocating_step
def shuffle_few(stream: Array, entries: Array) -> None:
    """With more buckets than items, few entries are out of order once they are dealt."""
    bits, first = math.frexp(np.float64(entries.size))[1] + 1, np.int64(0)
    places = np.zeros((1 << bits) + 1, np.uint64)
    _deal_step(stream, bits, first, entries.size, places[1:], entries[:0])
    total = np.uint64(0)
    for bucket in range(places.size):
        places[bucket] = total = total + places[bucket]
    _deal_step(stream, bits, first, entries.size, places, entries)
    for i in range(1, entries.size):
        at, entry = i, entries[i]
        while at and entry < entries[at - 1]:
            entries[at], at = entries[at - 1], at - 1
        entries[at] = entry
    _settle_step(stream, entries)


def _sort(stream: Array, entries: Array, edges: list[int], first: int, stop: int) -> None:
    for bucket in range(first, stop):
        own = entries[edges[bucket] : edges[bucket + 1]]
        own.sort()
        _settle(stream, own)


def permutation(stream: Stream, out: Array) -> None:
    encoded, entries, size = encode(stream), out.view(np.uint64), out.size
    if size <= SMALL_CHUNK:
        _deal(encoded, 0, 0, size, np.zeros(1, np.uint64), entries)
        _sort(encoded, entries, [0, size], 0, 1)
        return
    bits = min((size - 1).bit_length() - _BUCKET_BITS, _MOST_BITS)
    stretch = max(_STRETCH, size >> 8 & -4)
    places = np.zeros((-(-size // stretch), 1 << bits), np.uint64)  # by stretch and bucket

    def deal(target: Array, start: int, stop: int) -> None:
        _deal(encoded, bits, start, stop, places[start // stretch], target)

    host.for_each_chunk(size, stretch, partial(deal, _NOWHERE), 1)
    places[...] = places.T.cumsum().reshape(places.T.shape).T - places
    edges = [*places[0].tolist(), size]
    host.for_each_chunk(size, stretch, partial(deal, entries), 1)
    host.for_each_chunk(1 << bits, 1, partial(_sort, encoded, entries, edges))
