"""The words that a forced generator hands out.

How the libraries' generators differ.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Words: TypeAlias = NDArray[np.uint64]
ONES = 2**64 - 1


class CannotForce(Exception):
    """The message says why this generator's words cannot be chosen."""


def as_words(numbers: Any) -> Words:
    return np.array(numbers, np.uint64)


def scrambled(x: Any) -> Any:
    """SplitMix64's output number x, of an array or, under Numba, of one uint64."""
    x = (x + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@lru_cache(2)
def _first_random(count: int) -> Words:
    return as_words(scrambled(np.arange(count, dtype=np.uint64)))


@dataclass
class Tape:
    """A 64-bit word at every address: `words` at these `addresses`, and random ones elsewhere.

    Each request takes one word, and a narrower request its top bits. Since random words follow
    the forced ones, a rejection sampler always ends.
    """

    addresses: Words = field(default_factory=lambda: as_words([]))
    words: Words = field(default_factory=lambda: as_words([]))
    #: What a call has asked for, as runs of addresses.
    runs: list[Words] = field(default_factory=list)

    @classmethod
    def of(cls, words: Mapping[int, int]) -> Self:
        return cls(as_words(list(words)), as_words(list(words.values())))

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.addresses, kind="stable")

    def at(self, addresses: Words) -> Words:
        if np.array_equal(addresses, self.addresses):
            return self.words
        words: Words = scrambled(addresses)
        if self.addresses.size:
            places = np.searchsorted(self.addresses, addresses, sorter=self._order)
            places = self._order.take(places, mode="clip")
            np.copyto(words, self.words[places], where=self.addresses[places] == addresses)
        return words

    def take(self, addresses: Words) -> Words:
        self.runs.append(addresses.ravel())
        return self.at(addresses.ravel()).reshape(addresses.shape)

    def first(self, count: int) -> Words:
        """For a generator that hands out the addresses 0, 1, 2, ... in turn."""
        words, within = _first_random(count).copy(), self.addresses < count
        words[self.addresses[within]] = self.words[within]
        return words

    def took_first(self, count: int) -> None:
        self.runs.append(np.arange(count, dtype=np.uint64))

    @property
    def read(self) -> Words:
        """In an order that does not depend on which of JAX's threads asked first."""
        runs = {int(run[0]): run for run in sorted(self.runs, key=len) if run.size}
        return np.concatenate([as_words([]), *(runs[start] for start in sorted(runs))])


class Traits(NamedTuple):
    #: The usual generator for a seed, and the source that makes it.
    from_seed: Callable[[int], Any]
    source: str
    #: The top bits of a word that a sampler can see.
    width: int = 64
    #: The addresses from here on cannot be forced.
    reach: int = 2**64
    #: How many words one call may have forced at extremes, and how many in a sweep.
    most_extreme: int = 2**14
    most_swept: int = 2**16
    #: Where the top bit of a uniform lies in a word, for each dtype.
    top_bits: tuple[int, ...] = (63,)
