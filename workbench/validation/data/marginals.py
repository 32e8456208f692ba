"""The values against one law, without their order: all of them, or a stream's counts in cells.

A stream's chunks are summarised apart, on any worker. The summaries hold whole numbers, so their
sum is the same however it is bracketed.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Counts, Extreme, Floats, Sample

_EXAMPLES = 3
_MOST_COARSE_EDGES = 1024
_LIGHTEST_COARSE_CELL = 1e-14


@dataclass(frozen=True)
class Support:
    """The range of the data, and what in it the law rules out. Two of these add up."""

    n: int = 0
    not_finite: int = 0
    outside: int = 0
    at_open_end: int = 0
    examples: tuple[float, ...] = ()
    lowest: float = math.inf
    highest: float = -math.inf

    @classmethod
    def of(cls, sample: Sample, n: int, law: Law) -> Self:
        """`n` includes the values that `sample` leaves out for not being finite."""
        if not sample.n:
            return cls(n, n)
        impossible = np.flatnonzero(~law.possible(sample.values))
        values = sample.values[impossible]
        counts = sample.ranks[impossible + 1] - sample.ranks[impossible]
        at_end = values == law.open_end
        tallies = (n - sample.n, int(counts[~at_end].sum()), int(counts[at_end].sum()))
        examples = tuple(values[~at_end][:_EXAMPLES].tolist())
        return cls(n, *tallies, examples, sample.lowest.value, sample.highest.value)

    def __add__(self, other: "Support") -> "Support":
        return Support(
            self.n + other.n,
            self.not_finite + other.not_finite,
            self.outside + other.outside,
            self.at_open_end + other.at_open_end,
            tuple(sorted({*self.examples, *other.examples})[:_EXAMPLES]),
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )


def tail_masses(n: int) -> Floats:
    """0.1, 0.01 and so on, down to the first tail that expects less than one value."""
    return np.array([10.0**-depth for depth in range(1, len(str(n)) + 1)])


def _further(first: Extreme, second: Extreme, sign: int) -> Extreme:
    if first.value == second.value:
        return Extreme(first.value, first.times + second.times)
    return max(first, second, key=lambda extreme: sign * extreme.value)


@dataclass(frozen=True)
class CellCounts:
    """How many values lie below, and at most at, each of `Cells.points`."""

    support: Support
    ranks: Counts
    ends: tuple[Extreme, Extreme] | None

    def __add__(self, other: "CellCounts") -> "CellCounts":
        ends = self.ends or other.ends
        if self.ends and other.ends:
            lows, highs = zip(self.ends, other.ends, strict=True)
            ends = _further(lows[0], lows[1], -1), _further(highs[0], highs[1], 1)
        return CellCounts(self.support + other.support, self.ranks + other.ranks, ends)


class Cells:
    """Where the tests count. That depends only on the law and n, and never on the data."""

    def __init__(self, law: Law, n: int) -> None:
        self.law, self.edges = law, law.cell_edges(max(n, 1))
        masses = tail_masses(n)
        low, high = np.unique(law.lower_quantile(masses)), np.unique(law.upper_quantile(masses))
        #: Where the lower tails end, and where the upper ones start.
        self.low_tails, self.high_tails = low[np.isfinite(low)], high[np.isfinite(high)]

    @cached_property
    def coarse_edges(self) -> Floats:
        """At most about a thousand of the edges, and those of the tails."""
        edges = self.edges
        if edges.size > _MOST_COARSE_EDGES:
            wanted = np.arange(1, _MOST_COARSE_EDGES) / _MOST_COARSE_EDGES
            edges = edges.take(np.searchsorted(self.law.at_most(edges), wanted), mode="clip")
        edges = np.unique(np.concatenate([edges, self.low_tails, self.high_tails]))
        cdf, least = self.law.at_most(edges), _LIGHTEST_COARSE_CELL
        return edges[(np.diff(cdf, prepend=0) > least) & (cdf < 1 - least)]

    @cached_property
    def points(self) -> Floats:
        """All that a test may ask about, and so all that a stream must count at."""
        classes = self.law.values if isinstance(self.law, TableLaw) else np.empty(0)
        return np.unique(np.concatenate([self.edges, self.low_tails, self.high_tails, classes]))

    def count(self, sample: Sample, n: int) -> CellCounts:
        support = Support.of(sample, n, self.law)
        ranks = np.zeros(2 * self.points.size + 1, np.int64)
        if not sample.n:
            return CellCounts(support, ranks, None)
        recorded = sample.mapped(self.law.recorded)
        ranks[0:-1:2] = recorded.count_below(self.points)
        ranks[1::2] = recorded.count_at_most(self.points)
        ranks[-1] = recorded.n
        return CellCounts(support, ranks, (recorded.lowest, recorded.highest))


class Marginal(NamedTuple):
    """`sample` holds the finite values as the law records them, if `whole`, or else stand-ins."""

    cells: Cells
    support: Support
    sample: Sample
    whole: bool

    @classmethod
    def of_all(cls, law: Law, sample: Sample, n: int) -> Self:
        return cls(Cells(law, n), Support.of(sample, n, law), sample.mapped(law.recorded), True)

    @classmethod
    def of_counts(cls, cells: Cells, total: CellCounts) -> Self:
        """A point's neighbouring float stands for the gap beside it."""
        values = np.append(np.repeat(cells.points, 2), np.nextafter(cells.points[-1], np.inf))
        values[0:-1:2] = np.nextafter(cells.points, -np.inf)
        present = np.diff(total.ranks, prepend=0) > 0
        sample = Sample(values[present], np.append(0, total.ranks[present]), total.ends)
        return cls(cells, total.support, sample, False)
