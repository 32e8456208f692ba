"""A sampler that rises or falls with one number, so that bisection gives its exact law."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.exact.lanes import Lanes, random_words
from workbench.validation.forcing.tape import Words, as_words


@dataclass(frozen=True)
class Line:
    """Its values rise with a number of so many `bits`, whose parts fill these `columns`."""

    lanes: Lanes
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


def line_of(lanes: Lanes, probes: int) -> Line | None:
    """The number is one word, or two that a library joins for a float64."""
    width = lanes.rig.library.traits.width
    if lanes.width * width > 64:
        return None
    masks = lanes.bits_that_matter(lanes.ends)
    for columns in [(0,)] if lanes.width == 1 else [(0, 1), (1, 0)]:
        top = (masks[columns[-1]].bit_length() or 64) - (64 - width)
        line = Line(lanes, columns, top + width * (lanes.width - 1))
        for own in (line, replace(line, falls=True)):
            if own.rises(own.probes(probes)):
                return own
    return None
