"""A sampler in which each value has words of its own, so that one call tries many inputs.

A sampler that rises or falls with one number, so that bisection gives its exact law.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.exact.forced_call import ForcedCall, are_equal
from workbench.validation.exact.rare_values import Forced
from workbench.validation.forcing.tape import ONES, Tape, Words, as_words

_MOST_WORDS = 8


class ValuesShareWords(Exception):
    """Its values have no words of their own. The message says why, in a clause."""


def random_words(noise: np.random.Generator, *shape: int) -> Words:
    return noise.integers(2**64, size=shape, dtype=np.uint64)


class IndependentValues:
    """In a call of this size, value i depends on the words at `addresses[i]`, and no others."""

    def __init__(self, rig: ForcedCall, size: int) -> None:
        self.rig, self.size = rig, size
        plain = rig.run(Tape(), size)
        if plain.values.shape != (size,):
            raise ValuesShareWords("a draw is not one number")
        self._read, self.width = plain.read, plain.read.size // size
        if plain.read.size % size:
            raise ValuesShareWords("its values share words, or it rejects some and draws again")
        if not 0 < self.width <= _MOST_WORDS or plain.read[-1] >= rig.library.traits.reach:
            raise ValuesShareWords(f"each value takes {self.width:,} words")
        noise = np.random.default_rng(0)
        words, order = random_words(noise, size, self.width), noise.permutation(size)
        words[::4], words[1::4] = 0, ONES
        for self._by_value in (True, False):
            if are_equal(self.values(words)[order], self.values(words[order])).all():
                return
        raise ValuesShareWords("its values share words")

    def _laid_out(self, words: Words) -> Words:
        if len(words) < self.size:
            words = np.resize(words, (self.size, self.width))
        return words.ravel("C" if self._by_value else "F")

    def forced(self, words: Words) -> Forced:
        return dict(zip(self._read.tolist(), self._laid_out(words).tolist(), strict=True))

    def values(self, words: Words) -> NDArray[Any]:
        """The value for each row of words."""
        parts = []
        for start in range(0, len(words), self.size):
            tape = Tape(self._read, self._laid_out(words[start : start + self.size]))
            seen = self.rig.run(tape, self.size)
            if seen.ending:
                raise ValuesShareWords(f"for some words it {seen.ending[1]}")
            if seen.read.size != self._read.size:
                raise ValuesShareWords("it rejects some words and draws again")
            parts.append(seen.values)
        return np.concatenate(parts)[: len(words)]

    def bits_that_matter(self, points: Words) -> list[int]:
        """For each of a value's words, the bits whose flip changes the value at some point."""
        bits = as_words([1 << i for i in range(64 - self.rig.library.traits.width, 64)])
        usual, masks = self.values(points), []
        for column in range(self.width):
            flipped = np.tile(points, (bits.size, 1, 1))
            flipped[..., column] ^= bits[:, None]
            found = self.values(flipped.reshape(-1, self.width)).reshape(bits.size, -1)
            masks.append(int(bits[~are_equal(found, usual).all(axis=1)].sum()))
        return masks

    @property
    def ends(self) -> Words:
        return as_words([[0] * self.width, [ONES] * self.width])


@dataclass(frozen=True)
class MonotoneSampler:
    """Its values rise with a number of so many `bits`, whose parts fill these `columns`."""

    lanes: IndependentValues
    columns: tuple[int, ...]  # the lowest part first
    bits: int
    falls: bool = False

    @property
    def length(self) -> int:
        return 1 << self.bits

    def words(self, points: Sequence[int] | Words) -> Words:
        x, width = as_words(points), self.lanes.rig.library.traits.width
        x = np.uint64(self.length - 1) - x if self.falls else x
        words = np.zeros((x.size, self.lanes.width), np.uint64)
        for place, column in enumerate(self.columns):
            words[:, column] = x >> (width * place) << (64 - width)
        return words

    def values(self, points: Sequence[int] | Words) -> NDArray[Any]:
        return self.lanes.values(self.words(points))

    def probes(self, count: int) -> Words:
        """Random points, each with a near neighbour, and ever closer ones at both ends."""
        noise = np.random.default_rng(0)
        spread = random_words(noise, 3, count) >> (64 - self.bits)
        near = spread[1:] >> noise.integers(self.bits, size=(2, count), dtype=np.uint64)
        deep = np.append(near[1], as_words([0, *(1 << bit for bit in range(self.bits))]))
        parts = [spread[0], spread[0] ^ near[0], deep, np.uint64(self.length - 1) - deep]
        return np.unique(np.concatenate(parts))

    def rises(self, points: Words) -> bool:
        values = self.values(points)
        values = values[values == values]
        return bool((values[1:] >= values[:-1]).all())

    def first(self, tests: Sequence[Callable[[Any], Any]]) -> list[int]:
        """For each test of values, which holds from some point on, that point."""
        low, high = [0] * len(tests), [self.length] * len(tests)
        cuts = max(min(self.lanes.size // len(tests), 63), 1)
        while low != high:
            tried = [
                [min(a + (b - a) * (i + 1) // (cuts + 1), self.length - 1) for i in range(cuts)]
                for a, b in zip(low, high, strict=True)
            ]
            found = self.values([x for own in tried for x in own]).reshape(len(tests), cuts)
            for k, (test, own) in enumerate(zip(tests, tried, strict=True)):
                for x, holds in zip(own, test(found[k]), strict=True):
                    if low[k] <= x < high[k]:
                        low[k], high[k] = (low[k], x) if holds else (x + 1, high[k])
        return low

    def counts_up_to(self, limits: NDArray[np.float64]) -> list[int] | None:
        """How many points give at most each limit. None if points between them disagree."""
        counts = self.first([partial(np.less, limit) for limit in limits])
        noise = np.random.default_rng(0)
        inside = [
            a + int(share * (b - a))
            for a, b in pairwise([0, *counts, self.length])
            for share in noise.random(16)
            if a < b
        ]
        return counts if self.rises(np.unique(as_words(inside))) else None


def line_of(lanes: IndependentValues, probes: int) -> MonotoneSampler | None:
    """The number is one word, or two that a library joins for a float64."""
    width = lanes.rig.library.traits.width
    if lanes.width * width > 64:
        return None
    masks = lanes.bits_that_matter(lanes.ends)
    for columns in [(0,)] if lanes.width == 1 else [(0, 1), (1, 0)]:
        top = (masks[columns[-1]].bit_length() or 64) - (64 - width)
        line = MonotoneSampler(lanes, columns, top + width * (lanes.width - 1))
        for own in (line, replace(line, falls=True)):
            if own.rises(own.probes(probes)):
                return own
    return None
