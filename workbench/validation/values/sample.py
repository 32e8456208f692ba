"""The data under test, as sorted distinct values and how often each occurred.

The tests of distribution need no more than that. This module also names the array types that the
whole validator uses, and lists the spans over which several searches look.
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
    """The lowest or highest value of the data, and how many times it occurred."""

    value: float
    times: int


@dataclass(frozen=True)
class Sample:
    """A summary of data without its order, from which any range of values is quickly counted.

    `values` are finite, distinct and ascending, and `ranks[i]` counts the data below `values[i]`.

    >>> sample = Sample.of(np.array([5.0, 2.0, 5.0, 7.0]))
    >>> sample.values.tolist(), sample.ranks.tolist(), sample.counts.tolist()
    ([2.0, 5.0, 7.0], [0, 1, 3, 4], [1, 2, 1])
    """

    values: Floats
    #: This is one longer than `values`, so that it ends with n.
    ranks: Counts
    #: The true lowest and highest values, if each of `values` only stands for a range of them.
    extremes: tuple[Extreme, Extreme] | None = None

    @classmethod
    def of(cls, data: Floats, counts: Counts | None = None) -> Self:
        """Summarise the finite part of `data`. `counts` says how often each entry occurred."""
        finite = np.isfinite(data)
        if counts is None:
            ordered = np.sort(data if finite.all() else data[finite])
            return cls._merged(ordered, np.arange(ordered.size + 1))
        present = np.flatnonzero(finite & (counts > 0))
        order = present[np.argsort(data[present])]
        return cls._merged(data[order], np.append(0, np.cumsum(counts[order])))

    @classmethod
    def _merged(cls, ordered: Floats, ranks: Counts) -> Self:
        """Make a sample from sorted values and their ranks, by merging equal neighbours."""
        starts = np.ones(ranks.size, bool)
        starts[1:-1] = ordered[1:] != ordered[:-1]
        return cls(ordered, ranks) if starts.all() else cls(ordered[starts[:-1]], ranks[starts])

    def mapped(self, function: Callable[[Floats], Floats]) -> Self:
        """Return the sample after a function that never decreases, such as a rounding."""
        values = function(self.values)
        return self if values is self.values else self._merged(values, self.ranks)

    def where(self, kept: NDArray[np.bool_]) -> Self:
        """Return the part of the sample whose distinct values are marked in `kept`."""
        if kept.all():
            return self
        return type(self)(self.values[kept], np.append(0, np.cumsum(self.counts[kept])))

    @classmethod
    def joined(cls, samples: Sequence["Sample"]) -> Self:
        """Return one sample that holds the data of all these."""
        values = np.concatenate([sample.values for sample in samples])
        return cls.of(values, np.concatenate([sample.counts for sample in samples]))

    @property
    def lowest(self) -> Extreme:
        if self.extremes:
            return self.extremes[0]
        return Extreme(float(self.values[0]), int(self.ranks[1]))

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
    """Return the starts and stops of spans of 1, 2, 4 and more of `count` things in a row.

    A search cannot afford all of the roughly count**2 / 2 spans. These few stand for them: spans
    of one length overlap by half, so any span is mostly covered by one that is not much longer.

    >>> overlapping_spans(4).T.tolist()
    [[0, 1], [1, 2], [2, 3], [3, 4], [0, 2], [1, 3], [2, 4]]
    """
    starts = []
    stops = []
    for power in range((count - 1).bit_length()):
        length = 2**power
        starts.append(np.arange(0, count - length // 2, max(length // 2, 1)))
        stops.append(np.minimum(starts[-1] + length, count))
    return np.array([np.concatenate(starts), np.concatenate(stops)])
