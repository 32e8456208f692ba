"""Two samples as one list of distinct values, with how often each sample holds each.

The list itself is never stored, since it could be as long as both samples together. A pool keeps
each sample sorted, and for every distinct value two *ranks*: how many values of a, and of both, lie
at or below it. A value's *index* is its place in the list, and a *cut* is the index of the last
value on its lower side.

P-values, given the pooled draws.

Once the draws of both samples are pooled, all that chance still decides is which n of them are
a's. The number that a holds of any set of draws is then hypergeometric, which gives an exact
p-value. A sum of scores has no such handy law, so it gets Chernoff's bound.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.exact import hypergeometric
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import BLOCK, MAX_VALUES, Side, blocks
from workbench.validation.laws.tables import label_name
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import number


class Sorted(NamedTuple):
    """One sample's values in ascending order, without NaN."""

    values: NDArray[Any]
    #: If the values came with counts, the running total of those, from 0.
    totals: Counts | None = None

    @classmethod
    def of(cls, side: Side, scale: Scale, noise: np.random.Generator) -> Self:
        if scale.grid and side.n <= MAX_VALUES:  # each draw needs its own noise
            side = side.written_out()
        values = side.values.astype(scale.dtype)
        if side.counts is not None:
            scale.round(values, side.values.dtype, noise)
            kept = np.flatnonzero((values == values) & (side.counts > 0))
            kept = kept[values[kept].argsort()]
            return cls(values[kept], np.append(0, side.counts[kept].cumsum()))
        values.sort()
        if scale.grid:  # only now, so that the order of the draws does not choose their noise
            scale.round(values, side.values.dtype, noise)
            values.sort()
        return cls(values[: np.count_nonzero(values == values)])

    @property
    def n(self) -> int:
        return self.values.size if self.totals is None else int(self.totals[-1])

    def ranks_of(self, values: NDArray[Any]) -> Counts:
        """How many of the sample lie at or below each of these ascending values."""
        first, last = self.values.searchsorted(values[[0, -1]], "right")
        places = first + self.values[first:last].searchsorted(values, "right")
        return np.asarray(places if self.totals is None else self.totals[places])

    def at_ranks(self, ranks: Counts) -> NDArray[Any]:
        places = ranks if self.totals is None else self.totals.searchsorted(ranks)
        return self.values[np.maximum(places - 1, 0)]


def _distinct(a: NDArray[Any], b: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """The distinct values of two sorted arrays, in ascending blocks."""
    edges = np.union1d(a[BLOCK::BLOCK], b[BLOCK::BLOCK])
    spans = [pairwise([0, *x.searchsorted(edges), x.size]) for x in (a, b)]
    for of_a, of_b in zip(*spans, strict=True):
        parts = [a[slice(*of_a)], b[slice(*of_b)]]
        parts = [x[np.append(True, x[1:] != x[:-1])] for x in parts if x.size]
        if parts:
            merged = np.sort(np.concatenate(parts))
            yield merged[np.append(True, merged[1:] != merged[:-1])]


@dataclass(frozen=True)
class Pool:
    """With `labels`, the values are places in that list. `noun` is what messages call a draw."""

    samples: tuple[Sorted, Sorted]
    #: The ranks in a and in both. Each starts with a 0, so index i has its rank at i + 1.
    _ranks: NDArray[Any]
    labels: Any = None
    noun: str = "values"

    @classmethod
    def of(cls, a: Sorted, b: Sorted, labels: Any = None, noun: str = "values") -> Self:
        dtype = np.int32 if a.n + b.n < 2**31 else np.int64
        ranks = np.zeros((2, a.values.size + b.values.size + 1), dtype)
        filled = 1
        for values in _distinct(a.values, b.values):
            in_a = a.ranks_of(values)
            ranks[0, filled : filled + values.size] = in_a
            ranks[1, filled : filled + values.size] = in_a + b.ranks_of(values)
            filled += values.size
        return cls((a, b), ranks[:, :filled], labels, noun)

    @classmethod
    def of_sides(cls, a: Side, b: Side, scale: Scale) -> Self:
        noise = np.random.default_rng(NOISE_SEED)
        return cls.of(Sorted.of(a, scale, noise), Sorted.of(b, scale, noise), a.labels)

    @classmethod
    def of_rows(cls, values: NDArray[Any], n: int, labels: Any = None) -> Self:
        """Pool one number from each row. The first `n` rows are a's."""
        return cls.of(Sorted(np.sort(values[:n])), Sorted(np.sort(values[n:])), labels, "rows")

    @property
    def n(self) -> int:
        return self.samples[0].n

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n, self.samples[1].n

    @property
    def total(self) -> int:
        return sum(self.sizes)

    @property
    def distinct(self) -> int:
        return int(self._ranks.shape[1]) - 1

    @property
    def worth(self) -> float:
        """One sample of this size tells as much about a known law."""
        return self.n * (self.total - self.n) / max(self.total, 1)

    @property
    def is_discrete(self) -> bool:
        return self.samples[0].values.dtype.kind in "iu"

    def ranks(self, indices: Any) -> tuple[Counts, Counts]:
        """How many values of a, and of both, lie at or below the values with these indices."""
        in_a, in_both = self._ranks[:, np.asarray(indices) + 1].astype(np.int64)
        return in_a, in_both

    def tallies(self) -> Iterator[tuple[NDArray[np.intp], Counts, Counts]]:
        """Block by block: the indices, and how often a, and both, hold each value."""
        for block in blocks(self.distinct):
            in_a, in_both = np.diff(self._ranks[:, block.start : block.stop + 1].astype(np.int64))
            yield np.arange(block.start, block.stop), in_a, in_both

    def values(self, indices: Any) -> NDArray[Any]:
        a, b = self.samples
        in_a, in_both = self.ranks(indices)
        if not (a.n and b.n):
            return (a if a.n else b).at_ranks(in_both)
        is_in_a = in_a > self.ranks(np.asarray(indices) - 1)[0]
        return np.where(is_in_a, a.at_ranks(in_a), b.at_ranks(in_both - in_a))

    def name(self, index: int) -> str:
        value = self.values([index]).item()
        return number(value) if self.labels is None else label_name(self.labels[value])

    def counted(self, in_a: int, in_both: int) -> str:
        n, m = self.sizes
        return f"{in_a:,} of a's {n:,} {self.noun} and {in_both - in_a:,} of b's {m:,}"

    def cuts_at(self, ranks: NDArray[Any]) -> NDArray[np.intp]:
        """Places after which to cut, on both sides of the values of these pooled ranks."""
        wanted = np.ceil(ranks).astype(self._ranks.dtype)
        places = np.minimum(self._ranks[1, 1:].searchsorted(wanted), self.distinct - 1)
        is_tied = self.ranks(places)[1] - self.ranks(places - 1)[1] > 1
        cuts = np.union1d(places, places[is_tied] - 1)
        return np.asarray(cuts[(cuts >= 0) & (cuts < self.distinct - 1)])

    def cells(self, cuts: NDArray[np.intp]) -> tuple[Counts, Counts]:
        """How many values of a, and of both, lie between neighbouring cuts."""
        in_a, in_both = self.ranks(np.r_[-1, cuts, self.distinct - 1])
        return np.diff(in_a), np.diff(in_both)


#: Only the sets that look worst get a p-value. Leaving out others cannot raise a false alarm.
_MOST_JUDGED = 8


def _count_pvalue(in_a: int, in_both: int, n: int, total: int) -> float:
    below, at, above = hypergeometric(in_a, in_both, total - in_both, n)
    return float(2 * (min(below, above) + at))


def worst_set(
    pool: Pool, in_a: Counts, in_both: Counts, shares: Floats | None = None
) -> tuple[int, float]:
    """Of sets of values that share alpha, the one that a holds most unevenly, and the p-value."""
    if not in_a.size:
        return 0, 1.0
    n, total = pool.n, pool.total
    shares = np.full(in_a.size, 1 / in_a.size) if shares is None else shares
    found = [in_a, in_both - in_a, n - in_a, total - n - in_both + in_a]
    due = [own * (size / total) for own in (in_both, total - in_both) for size in pool.sizes]
    surprise = sum(map(special.kl_div, found, due)) + np.log(shares)
    judged = np.argsort(-surprise, kind="stable")[:_MOST_JUDGED]
    pvalues = [_count_pvalue(int(in_a[i]), int(in_both[i]), n, total) / shares[i] for i in judged]
    return int(judged[np.argmin(pvalues)]), float(min(*pvalues, 1.0))


def chernoff(n: int, total: int, exponent: Callable[[float], float], tilt: float) -> float:
    """Chernoff's bound, from tilts around this one, for draws that each go to a by a coin's toss.

    Given that n of them do, that is the true law, so dividing by the chance of n makes it hold.
    """
    least = np.nanmin([0, *(exponent(own) for own in tilt * np.geomspace(1 / 16, 4, 40))])
    return math.exp(min(least - stats.binom.logpmf(n, total, n / total), 0))


def sum_of_scores(scores: Floats, in_a: Counts, in_both: Counts) -> tuple[float, float, float]:
    """How far a's sum of scores lies above its due; that as a z; and its two-sided p-value.

    Each score belongs to a cell, of which a holds `in_a` draws, and both together `in_both`.
    """
    n, total = int(in_a.sum()), int(in_both.sum())
    share = n / total
    scores = scores - scores @ in_both / total
    found = float(scores @ in_a)
    variance = share * (1 - share) * float(scores**2 @ in_both)
    if variance < 1e-12:
        return 0.0, 0.0, 1.0

    def exponent(tilt: float) -> float:
        return float(np.log1p(share * np.expm1(tilt * scores)) @ in_both - tilt * found)

    pvalue = min(2 * chernoff(n, total, exponent, found / variance), 1)
    return found, found / math.sqrt(variance), pvalue


def mean_pvalue(values: NDArray[Any], n: int) -> tuple[float, float]:
    """Whether the first `n` values have the mean of the rest: a z, and the p-value.

    The values are first rounded to 4,096 steps, which is quicker and treats all draws alike.
    """
    low, high = float(values.min()), float(values.max())
    if not 0 < high - low < math.inf or not 0 < n < values.size:
        return 0.0, 1.0
    steps = np.rint((values.astype(np.float64) - low) * (4096 / (high - low))).astype(np.intp)
    in_both = np.bincount(steps)
    used = np.flatnonzero(in_both)
    in_a = np.bincount(steps[:n], minlength=in_both.size)
    _, z, pvalue = sum_of_scores(used / 4096, in_a[used], in_both[used])
    if used.size == 2:
        pvalue = min(_count_pvalue(int(in_a[0]), int(in_both[0]), n, values.size), 1)
    return z, pvalue
