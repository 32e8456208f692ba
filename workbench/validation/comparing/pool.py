"""The pooled values of two samples, and the p-values that hold given those values.

The terms. Think of one ascending list of the distinct values in both samples. A value's *index* is
its place in that list. Each value has two *ranks*: how many values of a, and of both samples, lie
at or below it. A *cut* divides the list in two, and is the index of the last value on its lower
side. A *cell* is what lies between two neighbouring cuts. With a = [1, 5, 5] and b = [5, 7]:

    index          0  1  2
    value          1  5  7
    rank in a      1  3  3
    rank in both   1  4  5

The list itself is never stored, since it could be as long as both samples together. A `Pool` keeps
the ranks, and finds a value in the sorted samples when a message needs it.

The p-values. Once the draws are pooled, all that chance still decides is which n of them are a's.
The number that a holds of any set of draws is then hypergeometric, which gives an exact p-value
(`worst_set`). A sum of scores has no such handy law, so it gets Chernoff's bound (`chernoff`).

The invariant. The sets and the scores must be chosen from the pooled values alone, with no regard
to which sample holds which.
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

#: Only so many sets, those that look worst, get a p-value. To leave out the others cannot raise a
#: false alarm.
_MOST_JUDGED = 8
#: Chernoff's bound is tried at these multiples of a guess at the best tilt.
_TILT_FACTORS = np.geomspace(1 / 16, 4, 40)
#: Before their means are compared, values are rounded to so many equal steps.
_MEAN_STEPS = 4096


class SortedSample(NamedTuple):
    """One sample's values in ascending order, without NaN."""

    values: NDArray[Any]
    #: If the values came with counts, the running total of those, from 0.
    totals: Counts | None = None

    @classmethod
    def of(cls, side: Side, scale: Scale, noise: np.random.Generator) -> Self:
        """Round a sample to the scale, and sort it. `noise` settles the ties of rounding."""
        if scale.grid and side.n <= MAX_VALUES:  # Each draw needs noise of its own.
            side = side.written_out()
        values = side.values.astype(scale.dtype)
        if side.counts is not None:
            scale.round(values, side.values.dtype, noise)
            kept = np.flatnonzero((values == values) & (side.counts > 0))
            kept = kept[values[kept].argsort()]
            return cls(values[kept], np.append(0, side.counts[kept].cumsum()))
        values.sort()
        if scale.grid:
            # Sorting comes first, so that the order of the draws does not choose their noise.
            scale.round(values, side.values.dtype, noise)
            values.sort()
        # NaN is the one value that differs from itself, and it is sorted last.
        return cls(values[: np.count_nonzero(values == values)])

    @property
    def n(self) -> int:
        return self.values.size if self.totals is None else int(self.totals[-1])

    def ranks_of(self, values: NDArray[Any]) -> Counts:
        """Count how many of the sample lie at or below each of these ascending values."""
        first, last = self.values.searchsorted(values[[0, -1]], "right")
        places = first + self.values[first:last].searchsorted(values, "right")
        return np.asarray(places if self.totals is None else self.totals[places])

    def at_ranks(self, ranks: Counts) -> NDArray[Any]:
        """Return the values of these ranks, where the least value has rank 1."""
        places = ranks if self.totals is None else self.totals.searchsorted(ranks)
        return self.values[np.maximum(places - 1, 0)]


def _without_repeats(ascending: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(ascending[np.append(True, ascending[1:] != ascending[:-1])])


def _distinct(a: NDArray[Any], b: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield the distinct values of two sorted arrays, in ascending blocks of a modest size."""
    edges = np.union1d(a[BLOCK::BLOCK], b[BLOCK::BLOCK])
    spans = [pairwise([0, *x.searchsorted(edges), x.size]) for x in (a, b)]
    for of_a, of_b in zip(*spans, strict=True):
        parts = [_without_repeats(x) for x in (a[slice(*of_a)], b[slice(*of_b)]) if x.size]
        if parts:
            yield _without_repeats(np.sort(np.concatenate(parts)))


@dataclass(frozen=True)
class Pool:
    """Two sorted samples, with the ranks of every value that either holds."""

    samples: tuple[SortedSample, SortedSample]
    #: The ranks in a and in both. Each starts with a 0, so index i has its rank at i + 1.
    _ranks: NDArray[Any]
    #: If the values are codes, `labels[value]` is the label that a message shows for one.
    labels: Any = None
    #: What messages call the draws.
    noun: str = "values"

    @classmethod
    def of(cls, a: SortedSample, b: SortedSample, labels: Any = None, noun: str = "values") -> Self:
        """Pool two sorted samples."""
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
        """Pool two samples of single values, on one scale."""
        noise = np.random.default_rng(NOISE_SEED)
        return cls.of(SortedSample.of(a, scale, noise), SortedSample.of(b, scale, noise), a.labels)

    @classmethod
    def of_rows(cls, values: NDArray[Any], n: int, labels: Any = None) -> Self:
        """Pool one number from each row. The first `n` rows are a's."""
        return cls.of(
            SortedSample(np.sort(values[:n])), SortedSample(np.sort(values[n:])), labels, "rows"
        )

    @property
    def n(self) -> int:
        """The size of sample a."""
        return self.samples[0].n

    @property
    def sizes(self) -> tuple[int, int]:
        return self.n, self.samples[1].n

    @property
    def total(self) -> int:
        return sum(self.sizes)

    @property
    def distinct(self) -> int:
        """The number of different values."""
        return int(self._ranks.shape[1]) - 1

    @property
    def effective_size(self) -> float:
        """The size n * m / (n + m) of one sample that tells as much about a known law.

        The gap between two samples' means has the variance of the mean of so many draws.
        """
        return self.n * (self.total - self.n) / max(self.total, 1)

    @property
    def is_discrete(self) -> bool:
        return self.samples[0].values.dtype.kind in "iu"

    def ranks(self, indices: Any) -> tuple[Counts, Counts]:
        """Count the draws of a, and of both, at or below the values with these indices."""
        in_a, in_both = self._ranks[:, np.asarray(indices) + 1].astype(np.int64)
        return in_a, in_both

    def tallies(self) -> Iterator[tuple[NDArray[np.intp], Counts, Counts]]:
        """Yield, block by block, the indices, and how often a, and both, hold each value."""
        for block in blocks(self.distinct):
            in_a, in_both = np.diff(self._ranks[:, block.start : block.stop + 1].astype(np.int64))
            yield np.arange(block.start, block.stop), in_a, in_both

    def values(self, indices: Any) -> NDArray[Any]:
        """Return the values with these indices."""
        a, b = self.samples
        in_a, in_both = self.ranks(indices)
        if not (a.n and b.n):
            return (a if a.n else b).at_ranks(in_both)
        is_in_a = in_a > self.ranks(np.asarray(indices) - 1)[0]
        return np.where(is_in_a, a.at_ranks(in_a), b.at_ranks(in_both - in_a))

    def name(self, index: int) -> str:
        """Write the value with this index for a message."""
        value = self.values([index]).item()
        return number(value) if self.labels is None else label_name(self.labels[value])

    def describe_counts(self, in_a: int, in_both: int) -> str:
        """Write a set's counts as in "3 of a's 100 values and 40 of b's 100"."""
        n, m = self.sizes
        return f"{in_a:,} of a's {n:,} {self.noun} and {in_both - in_a:,} of b's {m:,}"

    def cuts_at(self, ranks: NDArray[Any]) -> NDArray[np.intp]:
        """Return a cut after the value at each of these pooled ranks.

        A value that occurs more than once gets a cut before it too, and so a cell of its own. No
        cut has all the values on one side.
        """
        wanted = np.ceil(ranks).astype(self._ranks.dtype)
        places = np.minimum(self._ranks[1, 1:].searchsorted(wanted), self.distinct - 1)
        is_tied = self.ranks(places)[1] - self.ranks(places - 1)[1] > 1
        cuts = np.union1d(places, places[is_tied] - 1)
        return np.asarray(cuts[(cuts >= 0) & (cuts < self.distinct - 1)])

    def cells(self, cuts: NDArray[np.intp]) -> tuple[Counts, Counts]:
        """Count the values of a, and of both, in each of the cells that these cuts make."""
        in_a, in_both = self.ranks(np.r_[-1, cuts, self.distinct - 1])
        return np.diff(in_a), np.diff(in_both)


def _count_pvalue(in_a: int, in_both: int, n: int, total: int) -> float:
    """Return twice the smaller exact tail, for a set of `in_both` draws of which a holds `in_a`."""
    below, at, above = hypergeometric(in_a, in_both, total - in_both, n)
    return float(2 * (min(below, above) + at))


def worst_set(
    pool: Pool, in_a: Counts, in_both: Counts, shares: Floats | None = None
) -> tuple[int, float]:
    """Find, among sets of pooled values, the one that is most unevenly split between the samples.

    Set i has in_both[i] values, of which a holds in_a[i]. The sets share alpha by `shares`, or else
    equally. The result is the worst set's place in the arrays, and a p-value that pays for all.
    """
    if not in_a.size:
        return 0, 1.0
    n, total = pool.n, pool.total
    shares = np.full(in_a.size, 1 / in_a.size) if shares is None else shares
    # An exact p-value is slow. So each set is first rated by its two-by-two table: in the set or
    # not, against in a or in b. The table's divergence from its due is roughly -log(p-value).
    found = [in_a, in_both - in_a, n - in_a, total - n - in_both + in_a]
    due = [count * (size / total) for count in (in_both, total - in_both) for size in pool.sizes]
    surprise = sum(map(special.kl_div, found, due)) + np.log(shares)
    judged = np.argsort(-surprise, kind="stable")[:_MOST_JUDGED]
    pvalues = [_count_pvalue(int(in_a[i]), int(in_both[i]), n, total) / shares[i] for i in judged]
    return int(judged[np.argmin(pvalues)]), float(min(*pvalues, 1.0))


def chernoff(n: int, total: int, exponent: Callable[[float], float], tilt: float) -> float:
    """Bound the chance that a statistic S is as far out as the value s that was found.

    Pretend that each of the `total` draws goes to a by the toss of a coin with rate n / total.
    The draws are then independent, so exponent(t) = log E exp(t * (S - s)) is easy to compute. By
    Markov's inequality, exp(exponent(t)) bounds the upper tail for every t > 0, and the lower tail
    for every t < 0. We take the best t near the guess `tilt`.

    In truth exactly n draws go to a. That is the coins' law, given that n of them come up heads.
    Since P(A given B) is at most P(A) / P(B), we divide the bound by the chance of n heads.
    """
    least = np.nanmin([0, *(exponent(t) for t in tilt * _TILT_FACTORS)])
    return math.exp(min(least - stats.binom.logpmf(n, total, n / total), 0))


def sum_of_scores(scores: Floats, in_a: Counts, in_both: Counts) -> tuple[float, float, float]:
    """Test whether a's draws have the same mean score as b's.

    Every draw in cell i has the score scores[i]. Of that cell, a holds in_a[i] draws, and both
    together hold in_both[i]. The result is how far a's sum of scores lies above its due, that
    excess in standard deviations, and its two-sided p-value.
    """
    n, total = int(in_a.sum()), int(in_both.sum())
    share = n / total
    scores = scores - scores @ in_both / total
    excess = float(scores @ in_a)
    variance = share * (1 - share) * float(scores**2 @ in_both)
    if variance < 1e-12:
        return 0.0, 0.0, 1.0

    def exponent(tilt: float) -> float:
        return float(np.log1p(share * np.expm1(tilt * scores)) @ in_both - tilt * excess)

    # This tilt would be the best if the sum were normal.
    pvalue = min(2 * chernoff(n, total, exponent, tilt=excess / variance), 1)
    return excess, excess / math.sqrt(variance), pvalue


def mean_pvalue(values: NDArray[Any], n: int) -> tuple[float, float]:
    """Test whether the first `n` values have the mean of the rest, and return a z and a p-value.

    The values are first rounded to equal steps, which is quicker and treats all draws alike. If
    only two steps are used, the sum is a count, and gets the exact p-value.
    """
    low, high = float(values.min()), float(values.max())
    if not 0 < high - low < math.inf or not 0 < n < values.size:
        return 0.0, 1.0
    scaled = (values.astype(np.float64) - low) * (_MEAN_STEPS / (high - low))
    steps = np.rint(scaled, out=scaled).astype(np.intp)
    in_both = np.bincount(steps)
    used = np.flatnonzero(in_both)
    in_a = np.bincount(steps[:n], minlength=in_both.size)
    _, z, pvalue = sum_of_scores(used / _MEAN_STEPS, in_a[used], in_both[used])
    if used.size == 2:
        pvalue = min(_count_pvalue(int(in_a[0]), int(in_both[0]), n, values.size), 1)
    return z, pvalue
