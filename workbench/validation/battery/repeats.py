"""What the tests of scatter and evenness share: how much the counts of single values vary.

A value that is due m times and comes N times scores ((N - m)**2 - N) / (1 + m), whose mean is 0.
Where values are rare, the sum counts equal pairs; where they are common, it is Pearson's statistic.
Independent Poisson counts, given that they sum to n, are the multinomial ones. So Chernoff's bound
for them holds once it is divided by the chance of that sum (Poissonisation). Scores are capped, or
their generating function would be infinite.

Whether some of a wide law's values are favoured over their neighbours, all along its range.

Values that are spread more evenly than independent draws could be.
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
    so_close_pvalue,
    too_close_pvalue,
    too_mirrored_pvalue,
)
from workbench.validation.laws.discrete import LEVEL, DiscreteLaw, Stretches
from workbench.validation.values.sample import Floats, Sample
from workbench.validation.values.wording import amount

#: The generating function is interpolated between means, and is level beyond these.
_LEAST_MEAN, _MOST_MEAN, _NODES_IN_AN_OCTAVE = 2.0**-30, 2.0**10, 32
_TILTS = np.geomspace(1e-4, 12, 48)
#: Nearer than this to the mean, the bound is above 0.1, so 1 is reported without computing it.
_PLAIN_Z = 3


def _scores(count: Floats, mean: Floats | float) -> Floats:
    small = count * (count - 1) + mean * (mean - 2 * count)  # the same, without cancellation
    return np.where(mean < 1, small, (count - mean) ** 2 - count) / (1 + mean)


def _capped(count: Floats, mean: Floats | float) -> Floats:
    return np.asarray(np.minimum(_scores(count, mean), 2 + 14 * mean / (1 + mean)))


def _log_generating_function(means: Floats, sizes: Floats, tilts: Floats) -> Floats:
    place = np.log2(np.clip(means, _LEAST_MEAN, _MOST_MEAN) / _LEAST_MEAN) * _NODES_IN_AN_OCTAVE
    node, weights = place.astype(np.intp), sizes * (means / (1 + means)) ** 2
    shares = np.append(weights * (1 - place + node), weights * (place - node))
    at_nodes, total = np.bincount(np.append(node, node + 1), shares), np.zeros(tilts.size)
    for index in np.flatnonzero(at_nodes):
        mean = _LEAST_MEAN * 2 ** (index / _NODES_IN_AN_OCTAVE)
        reach = 10 * math.sqrt(mean) + 12
        count = np.arange(max(mean - reach, 0) // 1, mean + reach)
        pmf = np.exp(count * math.log(mean) - mean - special.gammaln(count + 1))
        own = np.log1p(np.expm1(np.outer(tilts, _capped(count, mean))) @ pmf)
        total += at_nodes[index] * own * (1 + 1 / mean) ** 2
    return total


@dataclass(frozen=True)
class Repeats:
    """`counts` are of the values seen in the stretches `index`, whose values are due `means`."""

    n: int
    counts: Floats
    index: NDArray[np.intp]
    means: Floats
    sizes: Floats

    @classmethod
    def of(cls, sample: Sample, stretches: Stretches) -> Self:
        inside, index = stretches.holding(sample.values)
        counts = sample.counts[inside].astype(np.float64)
        return cls(sample.n, counts, index, sample.n * stretches.each, stretches.size)

    def _total(self, *, capped: bool) -> float:
        score = _capped if capped else _scores
        absent = self.sizes - np.bincount(self.index, minlength=self.sizes.size)
        of_absent = absent @ score(np.zeros(1), self.means)
        return float(score(self.counts, self.means[self.index]).sum() + of_absent)

    @property
    def z(self) -> float:
        variance = 2 * self.sizes @ (self.means / (1 + self.means)) ** 2
        return self._total(capped=False) / math.sqrt(variance)

    def pvalue(self, side: int) -> float:
        """Of counts that vary this much (1), or this little (-1)."""
        if side * self.z < _PLAIN_Z:
            return 1.0
        total, tilts = self._total(capped=True), side * _TILTS
        if side > 0:  # a stretch is only nearly level
            excess = self.sizes * (LEVEL / 2 * self.means) ** 2 / (1 + self.means)
            total -= float(excess[self.sizes > 1].sum())
        exponent = np.nanmin(
            _log_generating_function(self.means, self.sizes, tilts) - tilts * total
        )
        return math.exp(min(exponent + math.log(math.e * math.sqrt(self.n)), 0))

    def __str__(self) -> str:
        distinct, expected = self.counts.size, self.sizes @ -np.expm1(-self.means)
        repeated, due = (
            self.counts.sum() - distinct,
            self.sizes @ (self.means + np.expm1(-self.means)),
        )
        if due < expected:
            counted = f"{repeated:,.0f} of {self.n:,} equal an earlier one"
            return f"{counted}, where about {amount(float(due))} should"
        if abs(distinct - expected) > 0.02 * expected + 3 * math.sqrt(expected):
            return (
                f"{distinct:,} different ones occur, where about {amount(float(expected))} should"
            )
        ratio = 1 + self._total(capped=False) / (self.sizes @ (self.means / (1 + self.means)))
        return f"their counts vary {max(ratio, 0):.3g} times as much as chance would make them"


def scatter(evidence: Evidence) -> Result:
    assert isinstance(evidence.law, DiscreteLaw)
    repeats = Repeats.of(evidence.singles, evidence.law.stretches)
    alarm = Alarm("lumpy", f"Single values stray from the law: {repeats}.", priority=SIDE_EFFECT)
    if evidence.marginal.bulk_fits:
        text = f"Some values are favoured over their neighbours: {repeats}."
        alarm = Alarm("lumpy", text, priority=OWN_FAULT)
    return Result(repeats.z, repeats.pvalue(1), "Values repeat no more than chance allows.", alarm)


def is_wide(evidence: Evidence) -> bool:
    return isinstance(evidence.law, DiscreteLaw) and evidence.law.is_wide


SCATTER = Test("scatter", "distribution", 0.15, scatter, is_wide)


_EXAMPLES = "A shuffle, stratified draws or a law taken from these very values would do this."
_ADVICE = "If that is meant, pass ordered=False."


def evenness(evidence: Evidence) -> Result:
    sample, law, pooled = evidence.singles, evidence.law, evidence.marginal.pooled
    freedom, pearson = pooled.edges.size - 2 * evidence.fitted, float(pooled.terms.sum())
    if freedom < 1:
        raise CannotRun("It needs more cells than so few values fill.")
    textbook = float(stats.chi2.cdf(pearson, freedom))
    pvalues = [too_close_pvalue(pooled.observed, pooled.probs, freedom) if textbook < 0.1 else 1.0]
    if not evidence.fitted:
        pvalues.append(so_close_pvalue(pearson, evidence.sample.n, pooled.probs))
    ratio = f"{round(pearson / freedom, 6):.2g} times as much as chance would make them"
    how = f"their counts in {pooled.probs.size:,} cells vary {ratio}"
    if isinstance(law, DiscreteLaw) and law.is_wide:
        repeats = Repeats.of(sample, law.stretches)
        pvalues.append(repeats.pvalue(-1))
        how = str(repeats) if pvalues[-1] == min(pvalues) else how
    first, mirror = pooled.observed, pooled.observed[::-1]
    if not evidence.fitted:
        # The exact test is slow, and only a sample that is nearly its own mirror image can fail it.
        is_near = ((first - mirror) ** 2).sum() < 0.5 * (first + mirror).sum()
        pvalues.append(too_mirrored_pvalue(first, pooled.probs) if is_near else 1.0)
        if pvalues[-1] < min(pvalues[:-1]):
            how = "the lower half mirrors the upper, as antithetic pairs do"
    text = f"The values are too even to be independent: {how}. {_EXAMPLES}"
    alarm = Alarm("too-even", text, advice=_ADVICE)
    pass_message = "The values are as uneven as independent draws are."
    return Result(pearson, combined(pvalues), pass_message, alarm, textbook)


EVENNESS = Test("evenness", "independence", 0.1, evenness, priority=55)
