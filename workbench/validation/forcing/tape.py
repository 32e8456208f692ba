"""The words that a forced generator hands out, and how the libraries' generators differ.

A real generator answers each request with fresh random bits. A forced one reads them from a *tape*,
which holds a 64-bit *word* at every *address*. A few words are chosen by us, or *forced*. Every
other word is a fixed scramble of its address, so it looks random but is the same in every run.

>>> tape = Tape.of({1: 0})
>>> [hex(word) for word in tape.first(3)]
['0xe220a8397b1dcdaf', '0x0', '0x6c45d188009454f']

Each request takes one word, and a request for fewer bits takes the word's top ones. So all zeros
and all ones are the two ends of any request. Since random words follow the forced ones, a sampler
that rejects a forced word and draws again still comes to an end.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: An array of words, or of their addresses.
Words: TypeAlias = NDArray[np.uint64]
#: The word to force at each of some addresses.
ForcedWords: TypeAlias = dict[int, int]
#: The word of all ones.
ONES = 2**64 - 1


class CannotForce(Exception):
    """The generator's words cannot be chosen, or do not decide the values. The message says why."""


def as_words(numbers: Any) -> Words:
    return np.array(numbers, np.uint64)


def scrambled(x: Any) -> Any:
    """Return output number x of the generator SplitMix64, for an array or, in Numba, one uint64."""
    x = (x + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@lru_cache(2)
def _first_unforced(count: int) -> Words:
    """Return the unforced words at the first addresses. A sweep asks for them in every call."""
    return as_words(scrambled(np.arange(count, dtype=np.uint64)))


@dataclass
class Tape:
    """A word at every address: `words` at these `addresses`, and random-looking ones elsewhere.

    A tape also records which addresses were read, so each tape serves one call. A generator that
    jumps to any address uses `take`, which records as it reads. One that counts up from 0 reads
    ahead with `first` or `at`, and afterwards tells `took_first` how far the sampler got.
    """

    addresses: Words = field(default_factory=lambda: as_words([]))
    words: Words = field(default_factory=lambda: as_words([]))
    #: The addresses that were read, in one array for each time that they were recorded.
    _reads: list[Words] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, words: Mapping[int, int]) -> Self:
        """Make a tape that forces these words, which are given by their addresses."""
        return cls(as_words(list(words)), as_words(list(words.values())))

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.addresses, kind="stable")

    def at(self, addresses: Words) -> Words:
        """Return the words at these addresses, without recording them as read."""
        if np.array_equal(addresses, self.addresses):  # A sweep forces just what a call reads.
            return self.words
        words: Words = scrambled(addresses)
        if self.addresses.size:
            ranks = np.searchsorted(self.addresses, addresses, sorter=self._order)
            candidates = self._order.take(ranks, mode="clip")
            is_forced = self.addresses[candidates] == addresses
            np.copyto(words, self.words[candidates], where=is_forced)
        return words

    def take(self, addresses: Words) -> Words:
        """Return the words at these addresses, in the same shape, and record them as read."""
        self._reads.append(addresses.ravel())
        return self.at(addresses.ravel()).reshape(addresses.shape)

    def first(self, count: int) -> Words:
        """Return the words at the addresses 0 to count - 1, without recording them as read."""
        words = _first_unforced(count).copy()
        within = self.addresses < count
        words[self.addresses[within]] = self.words[within]
        return words

    def took_first(self, count: int) -> None:
        """Record the addresses 0 to count - 1 as read."""
        self._reads.append(np.arange(count, dtype=np.uint64))

    @property
    def addresses_read(self) -> Words:
        """The addresses read, in an order that does not depend on which JAX thread asked first.

        The reads are sorted by their first addresses. Of those that start at the same address, as
        when a key is used twice, only the longest is kept.
        """
        by_start = {int(read[0]): read for read in sorted(self._reads, key=len) if read.size}
        return np.concatenate([as_words([]), *(by_start[start] for start in sorted(by_start))])


class Traits(NamedTuple):
    """What the exact methods must know about one library's generator."""

    #: Makes the library's ordinary generator from a seed.
    from_seed: Callable[[int], Any]
    #: Python source that does the same, with {} in place of the seed.
    source: str
    #: A sampler sees only this many of a word's top bits.
    visible_bits: int = 64
    #: The addresses from this one on cannot be forced.
    address_limit: int = 2**64
    #: The most words that one call may have forced in the search for extremes, and in a sweep.
    most_extreme_words: int = 2**14
    most_swept_words: int = 2**16
    #: The places in a word at which the top bit of a uniform may lie, depending on its dtype.
    top_places: tuple[int, ...] = (63,)

    @property
    def visible_places(self) -> range:
        """The places of the bits that a sampler sees, where place 0 is a word's lowest bit."""
        return range(64 - self.visible_bits, 64)
