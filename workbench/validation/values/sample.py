"""The data under test, as sorted distinct values and how often each occurred.

A few spans that stand for all: any span is mostly covered by one that is not much longer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Counts: TypeAlias = NDArray[np.int64]


class Extreme(NamedTuple):
    value: float
    times: int


@dataclass(frozen=True)
class Sample:
    """`values` are finite, distinct and ascending; `ranks[i]` counts the data below values[i]."""

    values: Floats
    ranks: Counts  # one longer than `values`, so that it ends with n
    #: The true lowest and highest values, where `values` only stand for cells.
    extremes: tuple[Extreme, Extreme] | None = None

    @classmethod
    def of(cls, data: Floats, counts: Counts | None = None) -> Self:
        """Summarise the finite part of `data`."""
        finite = np.isfinite(data)
        if counts is None:
            ordered = np.sort(data if finite.all() else data[finite])
            return cls._merged(ordered, np.arange(ordered.size + 1))
        present = np.flatnonzero(finite & (counts > 0))
        order = present[np.argsort(data[present])]
        return cls._merged(data[order], np.append(0, np.cumsum(counts[order])))

    @classmethod
    def _merged(cls, ordered: Floats, ranks: Counts) -> Self:
        starts = np.ones(ranks.size, bool)
        starts[1:-1] = ordered[1:] != ordered[:-1]
        return cls(ordered, ranks) if starts.all() else cls(ordered[starts[:-1]], ranks[starts])

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        """The sample after a function that keeps the order."""
        values = function(self.values)
        return self if values is self.values else self._merged(values, self.ranks)

    def where(self, kept: NDArray[np.bool_]) -> Self:
        if kept.all():
            return self
        return type(self)(self.values[kept], np.append(0, np.cumsum(self.counts[kept])))

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> Self:
        values = np.concatenate([sample.values for sample in samples])
        return cls.of(values, np.concatenate([sample.counts for sample in samples]))

    @property
    def lowest(self) -> Extreme:
        return (
            self.extremes[0]
            if self.extremes
            else Extreme(float(self.values[0]), int(self.ranks[1]))
        )

    @property
    def highest(self) -> Extreme:
        if self.extremes:
            return self.extremes[1]
        return Extreme(float(self.values[-1]), self.n - int(self.ranks[-2]))

    @property
    def n(self) -> int:
        return int(self.ranks[-1])

    @cached_property
    def counts(self) -> Counts:
        return np.diff(self.ranks)

    def count_below(self, x: Floats) -> Counts:
        return self.ranks[np.searchsorted(self.values, x, side="left")]

    def count_at_most(self, x: Floats) -> Counts:
        return self.ranks[np.searchsorted(self.values, x, side="right")]


def overlapping_spans(count: int) -> Counts:
    """The starts and stops of spans of 1, 2, 4 and more of so many things, overlapping by half."""
    lengths = [2**power for power in range((count - 1).bit_length())]
    starts = [np.arange(0, count - length // 2, max(length // 2, 1)) for length in lengths]
    stops = [np.minimum(own + length, count) for own, length in zip(starts, lengths, strict=True)]
    return np.array([np.concatenate(starts), np.concatenate(stops)])
