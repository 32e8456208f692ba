"""The tests of scatter and evenness: do the counts of single values vary as much as they should?

The problem. A law may have far more values than a sample has draws, so that no value can be judged
alone. Yet a sampler that favours some values over their neighbours repeats itself too often, which
`scatter` catches. A shuffle repeats itself too seldom, which `evenness` catches.

The statistic. A value that is due m times and comes N times has the *score*
((N - m)**2 - N) / (1 + m). If N is a Poisson count, the score has a mean of 0 and a variance of
2 (m / (1 + m))**2. We add up the scores of all values, those that never came included. Where values
are rare, the sum in effect counts equal pairs. Where they are common, it is about Pearson's
statistic less its mean.

Why the p-value is valid. The real counts depend on each other, since they sum to n. But they have
exactly the law of independent Poisson counts, given that those happen to sum to n. That happens
with a chance of at least 1 / (e sqrt(n)). So any event is at most e sqrt(n) times as likely for the
real counts as for the Poisson ones (Poissonisation). For the Poisson counts, Chernoff's bound gives
P(sum >= s) <= exp(K(t) - t s) for every *tilt* t > 0, and the same for P(sum <= s) with t < 0. Here
K(t) adds up log E exp(t * score) over the values. The scores are capped, or K would be infinite for
t > 0. K is worked out numerically, by interpolating between means on a fine grid.

`evenness` also judges the cells of the chi-square test, for any law, by three bounds of `exact.py`:
two for counts that lie too close to their expected values, and one for a lower half that mirrors
the upper. Whichever of these four p-values apply share the test's alpha equally.

Chernoff's bound and Poissonisation are textbook tools. The score is our own choice.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.base import (
    OWN_FAULT,
    SIDE_EFFECT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import (
    combined,
    near_perfect_fit_pvalue,
    too_close_pvalue,
    too_mirrored_pvalue,
)
from workbench.validation.laws.discrete import LEVEL_TOLERANCE, DiscreteLaw, Stretches
from workbench.validation.values.sample import Floats, Sample
from workbench.validation.values.wording import amount

#: K is worked out at *nodes*, which are means from the least to the most, evenly spaced in the log.
_LEAST_MEAN = 2.0**-30
_MOST_MEAN = 2.0**10
_NODES_IN_AN_OCTAVE = 32
_TILTS = np.geomspace(1e-4, 12, 48)
#: Nearer than this to the mean, the bound is above 0.1, so 1 is reported without computing it.
_LEAST_Z = 3
#: These are the signs of the tilt, for counts that vary too much and too little.
_TOO_MUCH, _TOO_LITTLE = 1, -1


def _scores(count: Floats, mean: Floats | float) -> Floats:
    # For a small mean, this form of the numerator avoids subtracting two nearly equal numbers.
    for_small_mean = count * (count - 1) + mean * (mean - 2 * count)
    return np.where(mean < 1, for_small_mean, (count - mean) ** 2 - count) / (1 + mean)


def _capped_scores(count: Floats, mean: Floats | float) -> Floats:
    """Cap a rare value's score at that of one repeat, and a common one's near a z of 4."""
    return np.asarray(np.minimum(_scores(count, mean), 2 + 14 * mean / (1 + mean)))


def _log_generating_function(means: Floats, sizes: Floats, tilts: Floats) -> Floats:
    """Return K at each tilt, where sizes[i] values are each due means[i] times.

    One value's part of K, divided by (m / (1 + m))**2, changes slowly with its mean m, and levels
    off at both ends. So that ratio is worked out at the nodes, and each mean is split between the
    two nodes beside it.
    """
    place = np.log2(np.clip(means, _LEAST_MEAN, _MOST_MEAN) / _LEAST_MEAN) * _NODES_IN_AN_OCTAVE
    node = place.astype(np.intp)
    weights = sizes * (means / (1 + means)) ** 2
    split_weights = np.append(weights * (1 - place + node), weights * (place - node))
    node_weights = np.bincount(np.append(node, node + 1), split_weights)
    total = np.zeros(tilts.size)
    for index in np.flatnonzero(node_weights):
        mean = _LEAST_MEAN * 2 ** (index / _NODES_IN_AN_OCTAVE)
        half_width = 10 * math.sqrt(mean) + 12
        count = np.arange(max(mean - half_width, 0) // 1, mean + half_width)
        pmf = np.exp(count * math.log(mean) - mean - special.gammaln(count + 1))
        of_one_value = np.log1p(np.expm1(np.outer(tilts, _capped_scores(count, mean))) @ pmf)
        total += node_weights[index] * of_one_value * (1 + 1 / mean) ** 2
    return total


@dataclass(frozen=True)
class Repeats:
    """How often each value came, beside how often it was due.

    The law comes as *stretches*, which are runs of values of nearly equal probability. Stretch i
    has sizes[i] values, each of which is due means[i] times in n draws.
    """

    n: int
    #: The count of each value that came, and the index of that value's stretch.
    counts: Floats
    index: NDArray[np.intp]
    means: Floats
    sizes: Floats

    @classmethod
    def of(cls, sample: Sample, stretches: Stretches) -> Self:
        inside, index = stretches.holding(sample.values)
        counts = sample.counts[inside].astype(np.float64)
        return cls(sample.n, counts, index, means=sample.n * stretches.each, sizes=stretches.size)

    def _total_score(self, *, capped: bool) -> float:
        score = _capped_scores if capped else _scores
        absent = self.sizes - np.bincount(self.index, minlength=self.sizes.size)
        of_absent = absent @ score(np.zeros(1), self.means)
        return float(score(self.counts, self.means[self.index]).sum() + of_absent)

    @property
    def z(self) -> float:
        """The sum of the scores, in standard deviations of that sum for Poisson counts."""
        variance = 2 * self.sizes @ (self.means / (1 + self.means)) ** 2
        return self._total_score(capped=False) / math.sqrt(variance)

    def pvalue(self, side: int) -> float:
        """Bound the chance of counts that vary this much (`side` is 1) or this little (-1)."""
        if side * self.z < _LEAST_Z:
            return 1.0
        total = self._total_score(capped=True)
        if side == _TOO_MUCH:
            # A stretch is only nearly level, and the sum that its slope could add is excused.
            excused = self.sizes * (LEVEL_TOLERANCE / 2 * self.means) ** 2 / (1 + self.means)
            total -= float(excused[self.sizes > 1].sum())
        tilts = side * _TILTS
        exponents = _log_generating_function(self.means, self.sizes, tilts) - tilts * total
        poissonisation = math.log(math.e * math.sqrt(self.n))
        return math.exp(min(np.nanmin(exponents) + poissonisation, 0))

    def describe(self) -> str:
        """Give the fault's plainest sign: repeats, distinct values, or the counts' variance."""
        distinct = self.counts.size
        distinct_due = self.sizes @ -np.expm1(-self.means)
        repeats_due = self.sizes @ (self.means + np.expm1(-self.means))
        if repeats_due < distinct_due:
            counted = f"{self.counts.sum() - distinct:,.0f} of {self.n:,} equal an earlier one"
            return f"{counted}, where about {amount(float(repeats_due))} should"
        if abs(distinct - distinct_due) > 0.02 * distinct_due + 3 * math.sqrt(distinct_due):
            counted = f"{distinct:,} different ones occur"
            return f"{counted}, where about {amount(float(distinct_due))} should"
        ratio = 1 + self._total_score(capped=False) / (self.sizes @ (self.means / (1 + self.means)))
        return f"their counts vary {max(ratio, 0):.3g} times as much as chance would make them"


def scatter(evidence: Evidence) -> Result:
    """Judge whether some of a wide law's values are favoured over their neighbours."""
    assert isinstance(evidence.law, DiscreteLaw)
    repeats = Repeats.of(evidence.singles, evidence.law.stretches)
    if evidence.marginal.bulk_fits:
        text = f"Some values are favoured over their neighbours: {repeats.describe()}."
        alarm = Alarm("lumpy", text, priority=OWN_FAULT)
    else:
        text = f"Single values stray from the law: {repeats.describe()}."
        alarm = Alarm("lumpy", text, priority=SIDE_EFFECT)
    pass_message = "Values repeat no more than chance allows."
    return Result(repeats.z, repeats.pvalue(_TOO_MUCH), pass_message, alarm)


def _is_wide(evidence: Evidence) -> bool:
    return isinstance(evidence.law, DiscreteLaw) and evidence.law.is_wide


SCATTER = Test("scatter", "distribution", weight=0.15, run=scatter, applies=_is_wide)


def evenness(evidence: Evidence) -> Result:
    """Judge whether the values are spread more evenly than independent draws could be."""
    sample = evidence.singles
    law = evidence.law
    pooled = evidence.marginal.pooled
    observed, probs = pooled.observed, pooled.probs
    pearson = float(pooled.terms.sum())
    # Fitting a mean and a deviation brings the law closer to the data, by two degrees of freedom.
    freedom = pooled.edges.size - (2 if evidence.fitted else 0)
    if freedom < 1:
        raise CannotRun("It needs more cells than so few values fill.")
    textbook_pvalue = float(stats.chi2.cdf(pearson, freedom))

    # The bounds are slow, so a p-value of 1 stands in wherever a quick look shows nothing.
    pvalues = [too_close_pvalue(observed, probs, freedom) if textbook_pvalue < 0.1 else 1.0]
    ratio = f"{round(pearson / freedom, 6):.2g} times as much as chance would make them"
    how = f"their counts in {probs.size:,} cells vary {ratio}"
    if not evidence.fitted:
        pvalues.append(near_perfect_fit_pvalue(pearson, evidence.sample.n, probs))
    if isinstance(law, DiscreteLaw) and law.is_wide:
        repeats = Repeats.of(sample, law.stretches)
        pvalues.append(repeats.pvalue(_TOO_LITTLE))
        if pvalues[-1] == min(pvalues):
            how = repeats.describe()
    if not evidence.fitted:
        mirrored = observed[::-1]
        is_near_mirror = ((observed - mirrored) ** 2).sum() < 0.5 * (observed + mirrored).sum()
        pvalues.append(too_mirrored_pvalue(observed, probs) if is_near_mirror else 1.0)
        if pvalues[-1] < min(pvalues[:-1]):
            how = "the lower half mirrors the upper, as antithetic pairs do"

    text = (
        f"The values are too even to be independent: {how}. A shuffle, stratified draws or a law "
        "taken from these very values would do this."
    )
    return Result(
        statistic=pearson,
        pvalue=combined(pvalues),
        pass_message="The values are as uneven as independent draws are.",
        alarm=Alarm("too-even", text, advice="If that is meant, pass ordered=False."),
        textbook_pvalue=textbook_pvalue,
    )


EVENNESS = Test("evenness", "independence", weight=0.1, run=evenness, priority=55)
