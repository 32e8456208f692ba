"""Summaries of the values, which the tests read in place of the values themselves.

The problem. A stream may hold more values than memory does, and its *chunks* may be drawn on many
workers. So each chunk is summarised apart, and the summaries are added up, earlier plus later.

The invariant. A summary holds whole numbers and extreme values, and no float sums. So the total is
the same however the additions are bracketed, and a report does not depend on the workers.

The tests of distribution ignore the order. For them a chunk passes through these stages:

    Values       the chunk as it came, as the law reads it, and sorted
    Screened     those values, split into the ones that the law allows and the ones it rules out
    CellCounts   for a stream, the counts at points that `Cells` fixes before any data is seen
    Marginal     all the data against one law: every value, or else the sum of a stream's counts

The tests of independence need the order. They get each `Chunk` as it came, and a `Grouping` that
reduces every value to its quartile. `arrangement.py` keeps more of the order for the searches.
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

#: A report names up to this many impossible values.
_EXAMPLES = 3
#: Neighbouring cells are pooled until each expects this many values.
LEAST_EXPECTED = 5
_MOST_COARSE_EDGES = 1024
#: A cell with less probability would be lost in the rounding of the CDF.
_LIGHTEST_COARSE_CELL = 1e-14

_QUARTILES = np.array([0.25, 0.5, 0.75])
_TAIL_SHARES = 2.0 ** -np.arange(8, 21)
#: The shares of the data at which the grades end: 128 equal slices, and halvings of each tail.
_GRADE_ENDS = np.concatenate([_TAIL_SHARES, np.arange(1, 128) / 128, 1 - _TAIL_SHARES])


class Sums(dict[Any, Any]):
    """Summaries by name. `earlier + later` adds the entries that both have, and keeps the rest."""

    def __add__(self, later: "Sums") -> "Sums":
        return Sums(self | {key: self[key] + x if key in self else x for key, x in later.items()})


# Screening a chunk against a law.


class Values(NamedTuple):
    """A chunk in three forms: as it came, as a law has read it into floats, and sorted."""

    raw: NDArray[Any]
    read: Floats
    #: How often each entry occurs, or None if each occurs once.
    counts: Counts | None
    sample: Sample

    @classmethod
    def of(cls, raw: NDArray[Any], read: Floats, counts: Counts | None) -> "Values":
        return cls(raw, read, counts, Sample.of(read.ravel(), counts))

    @property
    def n(self) -> int:
        """The number of values, including those that are not finite, which `sample` leaves out."""
        return self.read.size if self.counts is None else int(self.counts.sum())


@dataclass(frozen=True)
class Support:
    """The range of the data, and counts of the values that the law rules out. Two add up."""

    n: int = 0
    not_finite: int = 0
    #: How many finite values the law cannot give, and how many reach an end that it must not reach.
    outside: int = 0
    at_open_end: int = 0
    #: The names of the first few values that are outside.
    examples: tuple[str, ...] = ()
    lowest: float = math.inf
    highest: float = -math.inf

    def __add__(self, later: "Support") -> "Support":
        return Support(
            n=self.n + later.n,
            not_finite=self.not_finite + later.not_finite,
            outside=self.outside + later.outside,
            at_open_end=self.at_open_end + later.at_open_end,
            examples=tuple(dict.fromkeys(self.examples + later.examples))[:_EXAMPLES],
            lowest=min(self.lowest, later.lowest),
            highest=max(self.highest, later.highest),
        )


def possible_part(sample: Sample, law: Law) -> Sample:
    """Return the values that the law allows, as the law records them."""
    return sample.where(law.possible(sample.values)).mapped(law.recorded)


class Screened:
    """A chunk's values, split into those that a law allows and those that it rules out."""

    def __init__(self, values: Values, law: Law) -> None:
        self.values = values
        self.law = law
        self._allowed = law.possible(values.sample.values)

    @cached_property
    def possible(self) -> Sample:
        """The values that the law allows, as the law records them."""
        return self.values.sample.where(self._allowed).mapped(self.law.recorded)

    @property
    def judged(self) -> Sample:
        """The values that the tests of distribution count.

        Under a continuous law those are all the finite values. Under a discrete law the impossible
        ones are left out, since each would count as its neighbour.
        """
        if isinstance(self.law, DiscreteLaw) or self._allowed.all():
            return self.possible
        return self.values.sample.mapped(self.law.recorded)

    @cached_property
    def support(self) -> Support:
        raw, read, _, sample = self.values
        law = self.law
        n = self.values.n
        if not sample.n:
            return Support(n, not_finite=n)
        impossible = np.flatnonzero(~self._allowed)
        examples = sample.values[impossible[:_EXAMPLES]]
        end = np.searchsorted(sample.values, math.inf if law.open_end is None else law.open_end)
        return Support(
            n=n,
            not_finite=n - sample.n,
            outside=int((sample.ranks[impossible + 1] - sample.ranks[impossible]).sum()),
            at_open_end=int(np.diff(sample.ranks[end:]) @ self._allowed[end:]),
            examples=tuple(law.name_in(raw, read, x) for x in examples),
            lowest=sample.lowest.value,
            highest=sample.highest.value,
        )


# Counts in cells, for the tests of distribution.


def tail_masses(n: int) -> Floats:
    """Return 0.1, 0.01 and so on, down to the first tail that expects less than one of n values."""
    return np.array([10.0**-depth for depth in range(1, len(str(n)) + 1)])


def _further(first: Extreme, second: Extreme, sign: int) -> Extreme:
    """Return the higher of two extremes (for a sign of 1) or the lower (-1). Equal ones add up."""
    if first.value == second.value:
        return Extreme(first.value, first.times + second.times)
    return max(first, second, key=lambda extreme: sign * extreme.value)


@dataclass(frozen=True)
class CellCounts:
    """What is kept of a stream's chunk for the tests of distribution. Two add up."""

    support: Support
    #: For each of `Cells.points`, the counts below it and at most at it; then the count of all.
    ranks: Counts
    #: The lowest and the highest value, if there are any values.
    ends: tuple[Extreme, Extreme] | None

    def __add__(self, other: "CellCounts") -> "CellCounts":
        ends = self.ends or other.ends
        if self.ends and other.ends:
            lowest = _further(self.ends[0], other.ends[0], sign=-1)
            highest = _further(self.ends[1], other.ends[1], sign=1)
            ends = (lowest, highest)
        return CellCounts(self.support + other.support, self.ranks + other.ranks, ends)


class Cells:
    """The places at which the tests count values.

    They depend only on the law and on n, and never on the data. That is what makes a sound
    sampler's counts binomial, and what lets every worker count at the same places.
    """

    def __init__(self, law: Law, n: int) -> None:
        self.law = law
        edges = law.cell_edges(max(n, 1))
        #: The upper ends of the cells, before any pooling. The last cell has no end.
        self.edges = edges[np.isfinite(edges)]
        masses = tail_masses(n)
        low = np.unique(law.lower_quantile(masses))
        high = np.unique(law.upper_quantile(masses))
        #: Where the lower tails end, and where the upper ones start.
        self.low_tails = low[np.isfinite(low)]
        self.high_tails = high[np.isfinite(high)]

    @cached_property
    def coarse_edges(self) -> Floats:
        """At most about a thousand of the edges, together with the ends of the tails."""
        edges = self.edges
        if edges.size > _MOST_COARSE_EDGES:
            wanted = np.arange(1, _MOST_COARSE_EDGES) / _MOST_COARSE_EDGES
            edges = edges.take(np.searchsorted(self.law.at_most(edges), wanted), mode="clip")
        edges = np.unique(np.concatenate([edges, self.low_tails, self.high_tails]))
        cdf = self.law.at_most(edges)
        is_heavy_enough = np.diff(cdf, prepend=0) > _LIGHTEST_COARSE_CELL
        return edges[is_heavy_enough & (cdf < 1 - _LIGHTEST_COARSE_CELL)]

    @cached_property
    def points(self) -> Floats:
        """Every place that a test may ask about, and so every place at which a stream counts."""
        classes = self.law.values if isinstance(self.law, TableLaw) else np.empty(0)
        return np.unique(np.concatenate([self.edges, self.low_tails, self.high_tails, classes]))

    def count(self, chunk: Screened) -> CellCounts:
        """Count one chunk of a stream at all the points."""
        sample = chunk.judged
        ranks = np.zeros(2 * self.points.size + 1, np.int64)
        if not sample.n:
            return CellCounts(chunk.support, ranks, ends=None)
        ranks[0:-1:2] = sample.count_below(self.points)
        ranks[1::2] = sample.count_at_most(self.points)
        ranks[-1] = sample.n
        return CellCounts(chunk.support, ranks, ends=(sample.lowest, sample.highest))

    @property
    def unseen(self) -> float:
        """The most probability between two neighbouring points, where a stream's CDF is unknown."""
        ends = np.append(self.law.below(self.points), 1)
        starts = np.append(0, self.law.at_most(self.points))
        return float((ends - starts).max())


class Pooled(NamedTuple):
    """Cells that each expect enough values: their upper edges, counts and probabilities.

    The last cell has no edge.
    """

    edges: Floats
    observed: Counts
    probs: Floats

    @property
    def terms(self) -> Floats:
        """Each cell's term of Pearson's statistic."""
        expected = self.observed.sum() * self.probs
        return np.asarray((self.observed - expected) ** 2 / expected)


def pooled_edges(expected_so_far: Floats, n: int) -> list[int]:
    """Choose the edges to keep so that every cell expects enough of the n values.

    `expected_so_far` is the count expected up to each edge. A sparse cell joins the next one, and
    sparse cells at the end join the one before them.
    """
    enough = LEAST_EXPECTED - 1e-6  # Rounding must not pool a cell that expects just 5.
    kept = []
    in_kept_cells = 0.0
    for edge, total in enumerate(expected_so_far.tolist()):
        if total - in_kept_cells >= enough and n - total >= enough:
            kept.append(edge)
            in_kept_cells = total
    return kept


@dataclass(frozen=True)
class Marginal:
    """All the data against one law, without its order."""

    cells: Cells
    support: Support
    #: The values as the law records them, if `whole`. Otherwise it holds stand-ins, which give the
    #: true counts at `cells.points` and the true extremes, and nothing more.
    sample: Sample
    whole: bool
    #: True values, for the tests of repeats: all that are possible, or the first of a stream.
    singles: Sample

    @classmethod
    def of_all(cls, data: Screened) -> Self:
        """Make the marginal of data that came in one chunk."""
        cells = Cells(data.law, data.support.n)
        return cls(cells, data.support, data.judged, whole=True, singles=data.possible)

    @classmethod
    def of_counts(cls, cells: Cells, total: CellCounts, first: Sample | None) -> Self:
        """Make the marginal of a stream, from its counts and any `first` values that were kept.

        The float just below a point stands for all the values between that point and the one
        before, and the float just above the last point for all beyond.
        """
        values = np.append(np.repeat(cells.points, 2), np.nextafter(cells.points[-1], np.inf))
        values[0:-1:2] = np.nextafter(cells.points, -np.inf)
        present = np.diff(total.ranks, prepend=0) > 0
        sample = Sample(values[present], np.append(0, total.ranks[present]), total.ends)
        return cls(cells, total.support, sample, whole=False, singles=first or sample)

    @cached_property
    def pooled(self) -> Pooled:
        n = self.sample.n
        cdf = self.cells.law.at_most(self.cells.edges)
        kept = pooled_edges(n * cdf, n)
        edges = self.cells.edges[kept]
        observed = np.diff(self.sample.count_at_most(edges), prepend=0, append=n)
        return Pooled(edges, observed, probs=np.diff(cdf[kept], prepend=0, append=1))

    @cached_property
    def bulk_fits(self) -> bool:
        """Whether the data's CDF is nearly right over the middle 80% of the law.

        If so, a cut tail or a favoured value is the fault itself, and no side effect of a wrong
        law. This affects only the words and the order of findings, and never a p-value.
        """
        n = self.sample.n
        _, observed, probs = self.pooled
        is_middle = abs(np.cumsum(probs) - 0.5) < 0.4
        gaps = np.cumsum(observed / n - probs)
        return bool((abs(gaps[is_middle]) < 0.01 + 2 / np.sqrt(n)).all())


# Groups, for the tests of independence.


def _cuts_near(shares: Floats, cdf: Floats) -> NDArray[np.intp]:
    """Return the indices at which an ascending CDF, while below 1, is nearest to these shares."""
    count = np.searchsorted(cdf, 1 - 1e-12)
    wanted = shares if count else shares[:0]
    after = np.minimum(np.searchsorted(cdf, wanted), count - 1)
    before = np.maximum(after - 1, 0)
    return np.unique(np.where(wanted - cdf[before] < cdf[after] - wanted, before, after))


def _group_names(law: Law, cuts: Floats) -> list[str]:
    """Name the groups between these cuts, as in "up to 2", "in (2, 4]" and "above 4"."""
    ends = [law.name(cut) for cut in cuts]
    middle = [f"in ({low}, {high}]" for low, high in pairwise(ends)]
    names = [f"up to {ends[0]}", *middle, f"above {ends[-1]}"] if ends else []
    mass_before = np.append(0, law.at_most(cuts))[:-1]
    for group in np.flatnonzero(np.isclose(law.below(cuts), mass_before)):
        names[group] = f"equal to {ends[group]}"
    return names


class Grouping:
    """How the tests of independence reduce a value: to one of up to four *groups*, or to a grade.

    The cuts are chosen among `values`, at which the CDF is `cdf`. For an array those are the data's
    own values and CDF, and for a stream they are the law's. Neither depends on the data's order.
    `first` holds the first chunk's values, and n is the size of all the data.
    """

    def __init__(self, law: Law, values: Floats, cdf: Floats, first: Sample, n: int) -> None:
        self.law = law
        self.n = n
        chosen = _cuts_near(_QUARTILES, cdf)
        #: The upper ends of all groups but the last, as near to the quartiles as ties allow.
        self.cuts = values[chosen]
        self.shares = np.diff(cdf[chosen], prepend=0, append=1)
        self.names = _group_names(law, self.cuts)
        are_few = values.size <= _GRADE_ENDS.size
        #: The finer cuts of the grades, which include `cuts`. A few values each get a grade.
        self.grade_cuts = values if are_few else values[_cuts_near(_GRADE_ENDS, cdf)]

        self.has_ties = first.values.size < first.n
        rate_of_ties = 0.0
        if self.has_ties:
            rate_of_ties = float((first.counts / first.n) @ ((first.counts - 1) / (first.n - 1)))
        #: A bound on the chance that two values are equal. It allows for data with more ties than
        #: the law has, since that is a fault of distribution, and not of order.
        self.collision = max(law.collision_chance(max(n, 1)), rate_of_ties)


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
        """The number of each value's group, from 0 for the lowest."""
        groups = np.zeros(self.values.shape, np.uint8)
        for cut in self.grouping.cuts:
            groups += self.values > cut
        return groups
