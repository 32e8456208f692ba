"""The values against one law, without their order: all of them, or a stream's counts in cells.

A stream's chunks are summarised apart, on any worker. The summaries hold whole numbers, so their
sum is the same however it is bracketed.

A chunk's values, sorted into those that the law allows and those that it rules out.

The values in their order, each reduced to its quartile, for the tests of independence.

Summaries made of other summaries.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.laws.discrete import DiscreteLaw
from workbench.validation.laws.tables import TableLaw
from workbench.validation.values.sample import Counts, Extreme, Floats, Sample

_EXAMPLES = 3


@dataclass(frozen=True)
class Support:
    """The range of the data, and what in it the law rules out. Two of these add up."""

    n: int = 0
    not_finite: int = 0
    outside: int = 0
    at_open_end: int = 0
    examples: tuple[str, ...] = ()
    lowest: float = math.inf
    highest: float = -math.inf

    def __add__(self, later: "Support") -> "Support":
        return Support(
            self.n + later.n,
            self.not_finite + later.not_finite,
            self.outside + later.outside,
            self.at_open_end + later.at_open_end,
            tuple(dict.fromkeys(self.examples + later.examples))[:_EXAMPLES],
            min(self.lowest, later.lowest),
            max(self.highest, later.highest),
        )


class Values(NamedTuple):
    """A chunk as it came, as a law has read it, and sorted. `counts` says how often each occurs."""

    raw: NDArray[Any]
    read: Floats
    counts: Counts | None
    sample: Sample

    @classmethod
    def of(cls, raw: NDArray[Any], read: Floats, counts: Counts | None) -> "Values":
        return cls(raw, read, counts, Sample.of(read.ravel(), counts))

    @property
    def n(self) -> int:
        """With those that are not finite, which `sample` leaves out."""
        return self.read.size if self.counts is None else int(self.counts.sum())


def possible_part(sample: Sample, law: Law) -> Sample:
    return sample.where(law.possible(sample.values)).mapped(law.recorded)


class Screened:
    def __init__(self, values: Values, law: Law) -> None:
        self.values, self.law = values, law
        self._allowed = law.possible(values.sample.values)

    @cached_property
    def possible(self) -> Sample:
        return self.values.sample.where(self._allowed).mapped(self.law.recorded)

    @property
    def judged(self) -> Sample:
        """An impossible value must not count as its neighbour in a discrete law."""
        if isinstance(self.law, DiscreteLaw) or self._allowed.all():
            return self.possible
        return self.values.sample.mapped(self.law.recorded)

    @cached_property
    def support(self) -> Support:
        (raw, read, _, sample), law, n = self.values, self.law, self.values.n
        if not sample.n:
            return Support(n, n)
        impossible = np.flatnonzero(~self._allowed)
        outside = int((sample.ranks[impossible + 1] - sample.ranks[impossible]).sum())
        examples = tuple(law.name_in(raw, read, x) for x in sample.values[impossible[:_EXAMPLES]])
        end = np.searchsorted(sample.values, math.inf if law.open_end is None else law.open_end)
        at_end = int(np.diff(sample.ranks[end:]) @ self._allowed[end:])
        ends = sample.lowest.value, sample.highest.value
        return Support(n, n - sample.n, outside, at_end, examples, *ends)


LEAST_EXPECTED = 5
_MOST_COARSE_EDGES = 1024
_LIGHTEST_COARSE_CELL = 1e-14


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
        edges = law.cell_edges(max(n, 1))
        self.law, self.edges = law, edges[np.isfinite(edges)]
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

    def count(self, seen: Screened) -> CellCounts:
        ranks, sample = np.zeros(2 * self.points.size + 1, np.int64), seen.judged
        if not sample.n:
            return CellCounts(seen.support, ranks, None)
        ranks[0:-1:2] = sample.count_below(self.points)
        ranks[1::2] = sample.count_at_most(self.points)
        ranks[-1] = sample.n
        return CellCounts(seen.support, ranks, (sample.lowest, sample.highest))

    @property
    def unseen(self) -> float:
        """The most probability between two points, where a stream's CDF is not known."""
        ends = np.append(self.law.below(self.points), 1)
        return float((ends - np.append(0, self.law.at_most(self.points))).max())


class Pooled(NamedTuple):
    """Cells that each expect enough values. The last has no edge."""

    edges: Floats
    observed: Counts
    probs: Floats

    @property
    def terms(self) -> Floats:
        """Those of Pearson's statistic."""
        expected = self.observed.sum() * self.probs
        return np.asarray((self.observed - expected) ** 2 / expected)


def pooled_edges(expected_so_far: Floats, n: int) -> list[int]:
    """Which edges to keep so that every cell expects enough. Sparse cells join the next."""
    enough = LEAST_EXPECTED - 1e-6  # so that rounding does not pool a cell that expects just 5
    kept, closed = [], 0.0
    for edge, total in enumerate(expected_so_far.tolist()):
        if total - closed >= enough and n - total >= enough:
            kept.append(edge)
            closed = total
    return kept


@dataclass(frozen=True)
class Marginal:
    """`sample` holds the values as the law records them, if `whole`, or else stand-ins."""

    cells: Cells
    support: Support
    sample: Sample
    whole: bool
    #: Possible values, each as it is: all of them, or the first of a stream.
    singles: Sample

    @classmethod
    def of_all(cls, seen: Screened) -> Self:
        return cls(Cells(seen.law, seen.support.n), seen.support, seen.judged, True, seen.possible)

    @classmethod
    def of_counts(cls, cells: Cells, total: CellCounts, first: Sample | None) -> Self:
        """A point's neighbouring float stands for the gap beside it."""
        values = np.append(np.repeat(cells.points, 2), np.nextafter(cells.points[-1], np.inf))
        values[0:-1:2] = np.nextafter(cells.points, -np.inf)
        present = np.diff(total.ranks, prepend=0) > 0
        sample = Sample(values[present], np.append(0, total.ranks[present]), total.ends)
        return cls(cells, total.support, sample, False, first or sample)

    @cached_property
    def pooled(self) -> Pooled:
        n, cumulative = self.sample.n, self.cells.law.at_most(self.cells.edges)
        kept = pooled_edges(n * cumulative, n)
        edges = self.cells.edges[kept]
        observed = np.diff(self.sample.count_at_most(edges), prepend=0, append=n)
        return Pooled(edges, observed, np.diff(cumulative[kept], prepend=0, append=1))

    @cached_property
    def bulk_fits(self) -> bool:
        """Whether the law's middle is nearly right, so that a fault elsewhere is one of its own."""
        n, (_, observed, probs) = self.sample.n, self.pooled
        cdf, gaps = np.cumsum(probs), np.cumsum(observed / n - probs)
        return bool((abs(gaps[abs(cdf - 0.5) < 0.4]) < 0.01 + 2 / np.sqrt(n)).all())


_QUARTILES = np.array([0.25, 0.5, 0.75])
_TAILS = 2.0 ** -np.arange(8, 21)
#: The shares of the data at which the finer grades end: 128 equal slices, and halvings of a tail.
_GRADE_ENDS = np.concatenate([_TAILS, np.arange(1, 128) / 128, 1 - _TAILS])


def _cuts_near(shares: Floats, cdf: Floats) -> NDArray[np.intp]:
    """Where an ascending CDF is nearest to each of these shares, and below 1."""
    count = np.searchsorted(cdf, 1 - 1e-12)
    wanted = shares if count else shares[:0]
    after = np.minimum(np.searchsorted(cdf, wanted), count - 1)
    before = np.maximum(after - 1, 0)
    return np.unique(np.where(wanted - cdf[before] < cdf[after] - wanted, before, after))


class Grouping:
    """Up to four groups, cut at some of `values`, whose CDF is `cdf`. `first` is the first data."""

    def __init__(self, law: Law, values: Floats, cdf: Floats, first: Sample, n: int) -> None:
        chosen = _cuts_near(_QUARTILES, cdf)
        self.law, self.n, self.cuts = law, n, values[chosen]
        self.shares = np.diff(cdf[chosen], prepend=0, append=1)
        #: Finer cuts, which include those. Where the values are few, each is a grade of its own.
        are_few = values.size <= _GRADE_ENDS.size
        self.grade_cuts = values if are_few else values[_cuts_near(_GRADE_ENDS, cdf)]

        # Data with more ties than the law has is a fault of distribution, and not of order.
        tied = first.values.size < first.n
        ties = float((first.counts / first.n) @ ((first.counts - 1) / (first.n - 1))) if tied else 0
        self.has_ties = tied
        #: At least the chance that two values are equal.
        self.collision = max(law.collision_chance(max(n, 1)), ties)

        ends = [law.name(cut) for cut in self.cuts]
        middle = [f"in ({low}, {high}]" for low, high in pairwise(ends)]
        self.names = [f"up to {ends[0]}", *middle, f"above {ends[-1]}"] if ends else []
        starts = np.append(0, law.at_most(self.cuts))[:-1]
        for i in np.flatnonzero(np.isclose(law.below(self.cuts), starts)):
            self.names[i] = f"equal to {ends[i]}"


@dataclass(frozen=True)
class Chunk:
    """Finite values that came one after another, in their own shape if all were finite."""

    values: Floats
    #: How many values came before.
    start: int
    grouping: Grouping
    alpha: float
    #: Whether this is all of the data.
    is_whole: bool

    @cached_property
    def groups(self) -> NDArray[np.uint8]:
        groups = np.zeros(self.values.shape, np.uint8)
        for cut in self.grouping.cuts:
            groups += self.values > cut
        return groups


class Sums(dict[Any, Any]):
    """`earlier + later` adds the entries that both have, and keeps the others."""

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(self | {key: self[key] + x if key in self else x for key, x in later.items()})
