"""Two tests of the sorted values: the distance between two CDFs, and bands that are too empty.

Both rest on one fact. A continuous law's CDF carries its values to uniforms on [0, 1], so what is
true of n sorted uniforms is true for every such law. A law with jumps can be had by rounding those
uniforms, which can only shrink the distances and the bands measured here. For such a law the same
p-values are therefore upper bounds.

`kolmogorov-smirnov` takes the largest *distance* D between the data's CDF and the law's. (Reports
give that fault the code "cdf-gap", so the names in the code say `gap` for a distance. The second
test, `gaps`, has nothing to do with D.) The p-value of D is:

- the tail of D's law for n uniforms, from SciPy, as a rule. For n above 140, SciPy may approximate
  that tail by Pelz and Good's series, but only where the p-value is above about 0.02;
- the Dvoretzky-Kiefer-Wolfowitz bound with Massart's constant, P(D >= d) <= 2 exp(-2 n d**2), where
  n is above 100,000 and n d**2 is above 2. That holds for any n and any law;
- Kolmogorov's limit for a very close fit of over 1,000 values. That is an approximation, but it is
  used only where the p-value is about 0.99 or more;
- simulated, for a normal law that was fitted to the data (Lilliefors's test). Over 400 values are
  compared with simulated samples of 400, after both distances are rescaled to allow for n. That is
  an approximation too.

A stream's CDF is known only at the edges of its cells. The largest distance at those edges is at
most D, so treating that distance as D can only raise the p-value.

`gaps` seeks a narrow *band* of values that seldom or never comes, which wider cells would average
away. Among n sorted uniforms, the distance from one to the m-th after it follows the law
Beta(m, n - m + 1). So take the band between two of the sorted values, with m - 1 values inside. The
chance that the law gives such a band as much probability as this one has is an exact beta tail. We
try two kinds of band: those between about a thousand *marks*, which are evenly spaced in rank, and
the widest empty ones between neighbours. Each kind has half of the test's alpha, and its tail is
multiplied by the number of bands of that kind that might have been the worst.

Sources. Lesson 07 derives the first test (section 2) and tries it on a die (section 5). Marsaglia,
Tsang and Wang, "Evaluating Kolmogorov's distribution", Journal of Statistical Software 8(18), 2003.
Massart, "The tight constant in the Dvoretzky-Kiefer-Wolfowitz inequality", Annals of Probability
18(3), 1990. The search for bands is our own.
"""

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special, stats

from workbench.validation.battery import exact
from workbench.validation.battery.base import (
    CONSISTENT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.discrete import DiscreteLaw
from workbench.validation.values.sample import Counts, Floats, Sample, overlapping_spans
from workbench.validation.values.wording import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTTED_POINTS = 200
#: Beyond this n SciPy's tail sum takes seconds, and Massart's bound is almost equal to that sum.
_LARGEST_EXACT_N = 100_000
#: A larger sample is compared with simulated ones of this size, through `_scaled_gap`.
_LARGEST_SIMULATED_N = 400
_RUNS_AT_ONCE = 2000

#: About this many marks are set, and they stand at least `_LEAST_STEP` distinct values apart.
_MARKS = 1024
_LEAST_STEP = 32
_MOST_EMPTY_BANDS = 8


# The Kolmogorov-Smirnov test.


def _gaps_at(sample: Sample, law: Law, index: Counts) -> tuple[Floats, Floats, Floats]:
    """Return the law's CDF just before and at the indexed values, and each signed distance.

    The data's CDF jumps at each value, so there are two distances, and the larger one is returned.
    """
    x = sample.values[index]
    below = law.below(x)
    at_most = law.at_most(x)
    before = sample.ranks[index] / sample.n - below
    after = sample.ranks[index + 1] / sample.n - at_most
    return below, at_most, np.where(abs(before) > abs(after), before, after)


def _largest_gap(sample: Sample, law: Law) -> tuple[float, int]:
    """Return the signed distance that is largest, and the index of the value at which it lies.

    The law's CDF may be slow, so we avoid working it out at every value. Both CDFs rise, so their
    heights at the ends of a range of values bound every distance inside the range. Halving only the
    ranges that could beat the record finds the largest distance exactly.
    """
    # Range j holds the indices first[j] to last[j]. There the law's CDF is floor[j] to ceiling[j].
    first, last = np.array([0]), np.array([sample.values.size - 1])
    floor, ceiling = np.zeros(1), np.ones(1)
    record, place = 0.0, 0
    while first.size:
        middle = (first + last) // 2
        below, at_most, gaps = _gaps_at(sample, law, middle)
        best = abs(gaps).argmax()
        if abs(gaps[best]) > abs(record):
            record, place = float(gaps[best]), int(middle[best])
        first, last = np.append(first, middle + 1), np.append(middle - 1, last)
        floor, ceiling = np.append(floor, at_most), np.append(below, ceiling)
        bound = np.maximum(
            sample.ranks[last + 1] / sample.n - floor, ceiling - sample.ranks[first] / sample.n
        )
        could_win = (first <= last) & (bound > abs(record))
        first, last = first[could_win], last[could_win]
        floor, ceiling = floor[could_win], ceiling[could_win]
    return record, place


def _scaled_gap(gap: Any, n: int) -> Any:
    """Put a distance, or an array of them, in a form whose distribution hardly depends on n."""
    return math.sqrt(n) * gap + 1 / (6 * math.sqrt(n))


def _gap_pvalue(gap: float, n: int) -> float:
    """Return the chance that n values of a continuous law show a distance at least this large."""
    if n > _LARGEST_EXACT_N and n * gap**2 > 2:
        return 2 * math.exp(-2 * n * gap**2)
    # For some very close fits SciPy's matrix power overflows, and it answers 0 where 1 is right.
    if n > 1000 and n * gap**2 < 0.2:
        return float(stats.kstwobign.sf(_scaled_gap(gap, n)))
    return float(np.clip(stats.kstwo.sf(gap, n), 0, 1))


def _gap_result(
    gap: float, where: str, n: int, *, law_cdf: Floats, plotted_gaps: Floats, aside: str = ""
) -> Result:
    """Judge the signed distance at the value named `where`. The arrays are for the chart."""
    text = (
        f"The data's CDF strays from the law's: the share of values up to about {where} is "
        f"{abs(gap):.2g} too {'large' if gap > 0 else 'small'}.{aside}"
    )
    pvalue = _gap_pvalue(abs(gap), n)
    return Result(
        statistic=abs(gap),
        pvalue=pvalue,
        pass_message=f"The data's CDF stays within {abs(gap):.2g} of the law's.{aside}",
        alarm=Alarm("cdf-gap", text),
        textbook_pvalue=pvalue,
        details={"law_cdf": law_cdf.tolist(), "gap": plotted_gaps.tolist(), "n": n},
    )


def _plotted_indices(count: int, worst: int) -> Counts:
    return np.union1d(np.linspace(0, count - 1, _PLOTTED_POINTS).astype(np.int64), worst)


def _judge_at_values(sample: Sample, law: Law) -> Result:
    """Judge data of which every value is at hand."""
    gap, place = _largest_gap(sample, law)
    _, law_cdf, gaps = _gaps_at(sample, law, _plotted_indices(sample.values.size, place))
    where = law.name(sample.values[place])
    return _gap_result(gap, where, sample.n, law_cdf=law_cdf, plotted_gaps=gaps)


def _judge_at_edges(sample: Sample, law: Law, edges: Floats) -> Result:
    """Judge a stream, whose CDF is known only at the edges of its cells."""
    law_cdf = law.at_most(edges)
    gaps = sample.count_at_most(edges) / sample.n - law_cdf
    place = int(abs(gaps).argmax())
    plotted = _plotted_indices(edges.size, place)
    return _gap_result(
        float(gaps[place]),
        law.name(edges[place]),
        sample.n,
        law_cdf=law_cdf[plotted],
        plotted_gaps=gaps[plotted],
        aside=f" This is a lower bound, taken over {edges.size:,} cell edges.",
    )


@functools.lru_cache(maxsize=8)
def _simulated_fitted_gaps(n: int) -> Floats:
    """Return the scaled distances of many normal samples of size n from their own fitted laws."""
    rng = exact.simulation_generator()
    steps = np.arange(n) / n
    gaps = []
    for _ in range(exact.SIMULATED_RUNS // _RUNS_AT_ONCE):
        z = np.sort(rng.standard_normal((_RUNS_AT_ONCE, n)), axis=1)
        cdf = special.ndtr(stats.zscore(z, axis=1, ddof=1))
        gaps.append(np.maximum(cdf - steps, steps + 1 / n - cdf).max(axis=1))
    return np.asarray(_scaled_gap(np.concatenate(gaps), n))


def _lilliefors(sample: Sample, law: Law) -> Result:
    """Judge data against a normal law whose mean and deviation came from that data.

    Fitting shrinks the distance, so the plain p-value would be too large. The distance's law is the
    same for every true mean and deviation, so we simulate it with standard normals. Beyond the
    simulation's reach the plain p-value stands in, as the cautious one.
    """
    plain = _judge_at_values(sample, law)
    if sample.n < 3:
        return plain
    simulated = _simulated_fitted_gaps(min(sample.n, _LARGEST_SIMULATED_N))
    scaled = _scaled_gap(plain.statistic, sample.n)
    pvalue = exact.simulated_pvalue(scaled, simulated, bound=plain.pvalue)
    return dataclasses.replace(plain, pvalue=pvalue, textbook_pvalue=pvalue)


def kolmogorov_smirnov(evidence: Evidence) -> Result:
    """Judge the largest distance between the data's CDF and the law's."""
    if not evidence.marginal.whole:
        return _judge_at_edges(evidence.sample, evidence.law, evidence.marginal.cells.points)
    if evidence.fitted:
        return _lilliefors(evidence.sample, evidence.law)
    return _judge_at_values(evidence.sample, evidence.law)


def _draw(details: dict[str, Any], code: str, ax: "Axes") -> str:
    from workbench.plots import evidence

    evidence.cdf_gap(details["law_cdf"], details["gap"], details["n"], ax)
    if details.get("samples") == 2:
        ax.set(xlabel="both samples' CDF", ylabel="a's CDF − b's CDF")
        return f"The two CDFs {'agree' if code == CONSISTENT else 'differ'}"
    return f"The data's CDF {'follows' if code == CONSISTENT else 'leaves'} the law's"


KOLMOGOROV_SMIRNOV = Test(
    "kolmogorov-smirnov", "distribution", weight=2, run=kolmogorov_smirnov, chart=_draw
)


# The test for bands that are too empty.


def _widest_empty_bands(values: Floats, step: int) -> Counts:
    """Return the indices of the values after which the next value is unusually far off.

    The distances between neighbours are taken in runs of `step`, and a distance is unusual if it
    takes up much of its run. That needs no value of the law's CDF.
    """
    runs = np.diff(values[: (values.size - 1) // step * step + 1]).reshape(-1, step)
    chosen = np.argsort(-runs.max(axis=1) / runs.sum(axis=1))[:_MOST_EMPTY_BANDS]
    return np.asarray(chosen * step + runs[chosen].argmax(axis=1), np.int64)


def gaps(evidence: Evidence) -> Result:
    """Judge the band that holds the fewest values for the probability that the law gives it."""
    sample = evidence.singles
    law = evidence.law
    values, n = sample.values, sample.n
    if values.size < 4:
        raise CannotRun("It needs four different values.")
    if evidence.resolution:
        raise CannotRun("Values on a coarser grid than the law's have gaps by their nature.")
    step = min(max(values.size // _MARKS, _LEAST_STEP), values.size - 1)
    marks = np.arange(0, values.size, step)
    starts, stops = overlapping_spans(max(marks.size - 1, 2)).clip(max=marks.size - 1)
    empty = _widest_empty_bands(values, step)

    # Band j lies strictly between values[low[j]] and values[high[j]]. The empty bands come last.
    low = np.append(marks[starts], empty)
    high = np.append(marks[stops], empty + 1)
    masses = np.append(
        law.below(values[marks])[stops] - law.at_most(values[marks])[starts],
        law.below(values[empty + 1]) - law.at_most(values[empty]),
    )
    # A sound sampler's own grid may take a little from each end of a band.
    masses = (masses - (2 * law.grain if isinstance(law, ContinuousLaw) else 0)).clip(0, 1)
    inside = np.maximum(sample.ranks[high] - sample.ranks[low + 1], 0)

    # An empty band might have followed any of the n values. Without ties, the marks stand at fixed
    # ranks. With ties the data decides at which ranks a band ends, so any two ranks are paid for.
    candidates = np.full(low.size, float(n))
    candidates[: starts.size] = starts.size if values.size == n else n * n / 2
    # This is the chance that Beta(inside + 1, n - inside) reaches the band's mass.
    beta_tails = special.betainc(n - inside, inside + 1, 1 - masses)
    pvalues = 2 * candidates * beta_tails
    worst = int(np.lexsort((inside, pvalues))[0])
    text = (
        f"A band of values is too rare: {inside[worst]:,} of {n:,} lie between "
        f"{law.name(values[low[worst]])} and {law.name(values[high[worst]])}, where about "
        f"{amount(n * masses[worst])} should."
    )
    return Result(
        statistic=float(inside[worst]),
        pvalue=min(float(pvalues[worst]), 1),
        pass_message="No band of values is missing.",
        alarm=Alarm("gap", text),
    )


def _has_many_ordered_values(evidence: Evidence) -> bool:
    """Say whether bands need a test. Where a law has few values, chi-square gives each a cell."""
    law = evidence.law
    return law.has_order and (not isinstance(law, DiscreteLaw) or law.is_wide)


GAPS = Test(
    "gaps", "distribution", weight=0.1, run=gaps, applies=_has_many_ordered_values, priority=5
)
