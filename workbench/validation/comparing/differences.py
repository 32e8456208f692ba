"""The tests of whether two samples of single values have one distribution.

They mirror the tests of `check`, under the same names, with the pooled values in the place of the
law. Most of them are one method: name some sets of pooled values, and ask `worst_set` whether a
holds too much or too little of any.

    kolmogorov_smirnov   the values below each of many evenly spread cuts
    tails                the values beyond cuts that crowd towards both ends
    gaps                 narrow bands of neighbouring values
    single_values        each value that occurs more than once
    rare_classes         all the values that occur at most once, twice, four times, ...
    digits               the values with a certain pattern of bits, or a certain remainder

The others add up a small difference over many cells: `chi_square` for counts in cells, `location`
and `spread` for scores that stand for ranks, and `scatter` for the counts of many rare values.

Every set, cell and score is chosen from the pooled values alone, which is why the p-values hold.
`pool.py` explains that, and defines *index*, *rank*, *cut* and *cell*.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.digits import PATTERNS, matches
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.comparing.pool import Pool, chernoff, sum_of_scores, worst_set
from workbench.validation.data.summaries import LEAST_EXPECTED, pooled_edges
from workbench.validation.values.sample import Counts, Floats, overlapping_spans

#: Each tail that is tested holds this many times the values of the one before.
TAIL_GROWTH = 1.25
#: `gaps` cuts the pool into at most so many bands, of at least about so many values each.
_MOST_BANDS = 8192
_LEAST_IN_A_BAND = 16
#: Values are put in about so many cells at most, unless they are so few classes that each gets one.
_MOST_CELLS = 1024
_MOST_CLASSES = 4096
#: A report keeps about so many points of the CDFs, and so many tails, for its charts.
_MOST_PLOTTED = 200
_MOST_PLOTTED_TAILS = 40
#: Sound samplers of floats differ in how often they return a value rarer than this.
_GRAIN = 2.0**-20
#: Floats with more repeated values than this have probably been rounded.
_MANY_TIES = 10
#: `scatter` takes the values that occur at most so many times, and caps what each may add.
_MOST_SCATTERED = 4096
_SCATTER_CAP = 16
#: A tail that is missing says more about the cause than any other alarm here.
_PRIORITY_OF_A_CUT_TAIL = 48


def nothing_found(pass_message: str = "", statistic: float = 0.0) -> Result:
    """Return a result with a p-value of 1, which needs no words for a failure."""
    return Result(statistic, 1.0, pass_message, Alarm("", ""))


def _even_cuts(pool: Pool, cells: int) -> NDArray[np.intp]:
    """Return cuts that make about so many equally full cells."""
    return pool.cuts_at(pool.total * np.arange(1, cells) / cells)


def cdf_cuts(pool: Pool) -> NDArray[np.intp]:
    """Return the cuts at which the CDFs are compared.

    Luck alone parts the CDFs by about 1 / sqrt(effective size), and a cell holds a quarter of that.
    More cuts would each take a share of alpha, and show little more.
    """
    return _even_cuts(pool, math.ceil(4 * math.sqrt(pool.effective_size)))


def tail_cuts(pool: Pool) -> NDArray[np.intp]:
    """Return the cuts that take off ever longer tails at both ends, up to a quarter of the pool."""
    depths = np.ceil(TAIL_GROWTH ** np.arange(math.log(pool.total / 4 + 1, TAIL_GROWTH)))
    return pool.cuts_at(np.append(depths, pool.total - depths))


def _worst_cut(pool: Pool, cuts: NDArray[np.intp]) -> tuple[int, float]:
    """Return the cut whose lower side is most unevenly split, and a p-value for all the cuts."""
    if not cuts.size:
        raise CannotRun("All values are equal.")
    worst, pvalue = worst_set(pool, *pool.ranks(cuts))
    return int(cuts[worst]), pvalue


def _cdf_gaps(pool: Pool, indices: NDArray[np.intp]) -> Floats:
    """Return how far a's CDF lies above b's at these values."""
    n, m = pool.sizes
    in_a, in_both = pool.ranks(indices)
    return in_a / n - (in_both - in_a) / m


def _widest_gap(pool: Pool, indices: NDArray[np.intp]) -> int:
    return int(indices[abs(_cdf_gaps(pool, indices)).argmax()])


def kolmogorov_smirnov(pool: Pool) -> Result:
    """Compare the two CDFs.

    The statistic is the classical one, the widest gap anywhere. The p-value comes from the exact
    counts below a fixed set of cuts, so it needs no correction for ties.
    """
    cut, pvalue = _worst_cut(pool, cdf_cuts(pool))
    of_blocks = [_widest_gap(pool, indices) for indices, _, _ in pool.tallies()]
    widest = np.array([_widest_gap(pool, np.array(of_blocks))])
    largest = abs(_cdf_gaps(pool, widest).item())
    counted = pool.describe_counts(*map(int, pool.ranks(cut)))
    text = f"The CDFs are up to {largest:.2g} apart: {counted} lie at or below {pool.name(cut)}."
    shown = np.union1d(pool.cuts_at(np.linspace(0, pool.total, _MOST_PLOTTED)), widest)
    pooled_cdf = pool.ranks(shown)[1] / pool.total
    curve = {"law_cdf": pooled_cdf.tolist(), "gap": _cdf_gaps(pool, shown).tolist()}
    details = curve | {"n": max(pool.effective_size, 1), "samples": 2}
    pass_message = f"The two CDFs stay within {largest:.2g} of each other."
    textbook = float(stats.kstwobign.sf(largest * math.sqrt(pool.effective_size)))
    alarm = Alarm("cdf-gap", text)
    return Result(largest, pvalue, pass_message, alarm, textbook_pvalue=textbook, details=details)


def tails(pool: Pool) -> Result:
    """Compare how many values each sample has in the tails of the pool."""
    cuts = tail_cuts(pool)
    cut, pvalue = _worst_cut(pool, cuts)
    a_below, both_below = pool.ranks(cuts)
    is_lower = 2 * both_below < pool.total
    in_a = np.where(is_lower, a_below, pool.n - a_below)
    in_both = np.where(is_lower, both_below, pool.total - both_below)
    due = in_both * (pool.n / pool.total)
    # A tail that one sample lacks altogether says more, if it is nearly as surprising.
    is_one_sided = (in_a == 0) | (in_a == in_both)
    if is_one_sided.any():
        one_sided_cut, one_sided_pvalue = _worst_cut(pool, cuts[is_one_sided])
        if one_sided_pvalue < math.sqrt(pvalue):
            cut = one_sided_cut
    worst = int(np.searchsorted(cuts, cut))

    where = "at or below" if is_lower[worst] else "above"
    counted = f"{pool.describe_counts(in_a[worst], in_both[worst])} lie {where} {pool.name(cut)}."
    lighter = "b" if in_a[worst] > due[worst] else "a"
    if is_one_sided[worst]:
        text = f"A tail of {lighter} is cut: {counted}"
        alarm = Alarm("tail-cut", text, priority=_PRIORITY_OF_A_CUT_TAIL)
    else:
        alarm = Alarm("tail-light", f"A tail of {lighter} is lighter: {counted}")
    plotted = [
        {"side": "below" if lower else "above", "observed": int(count), "expected": float(mean)}
        for lower, count, mean in zip(is_lower, in_a, due, strict=True)
    ]
    plotted = plotted[:: 1 + len(plotted) // _MOST_PLOTTED_TAILS]
    lowest, highest = np.nan_to_num(pool.values([0, pool.distinct - 1]).astype(np.float64)).tolist()
    details = {"tails": plotted, "lowest": lowest, "highest": highest, "samples": 2}
    pass_message = f"Both tails agree. The most unusual: {counted}"
    return Result(float(in_a[worst]), pvalue, pass_message, alarm, details=details)


def gaps(pool: Pool) -> Result:
    """Compare narrow bands of values, in which one sample may have a hole that wide cells hide."""
    count = min(pool.total // _LEAST_IN_A_BAND, _MOST_BANDS)
    cuts = np.r_[-1, _even_cuts(pool, count), pool.distinct - 1]
    if cuts.size < 3:
        raise CannotRun("It needs more different values.")
    starts, stops = overlapping_spans(cuts.size - 1)
    in_a, in_both = (ranks[stops] - ranks[starts] for ranks in pool.ranks(cuts))
    worst, pvalue = worst_set(pool, in_a, in_both)
    counted = pool.describe_counts(in_a[worst], in_both[worst])
    text = (
        f"A band of values is rarer in one sample: {counted} lie "
        f"from {pool.name(cuts[starts[worst]] + 1)} to {pool.name(cuts[stops[worst]])}."
    )
    pass_message = "No band of values is rarer in one sample."
    return Result(float(in_a[worst]), pvalue, pass_message, Alarm("gap", text))


def chi_square(pool: Pool) -> Result:
    """Compare the samples' counts in cells, by Pearson's statistic.

    Few whole numbers get a cell each, and other values get equally full cells. Cells are then
    joined until each expects enough values of the smaller sample.
    """
    least = min(pool.sizes)
    if pool.is_discrete and pool.distinct - 1 <= _MOST_CLASSES:
        cuts = np.arange(pool.distinct - 1)
    else:
        count = min(round(2 * (2 * pool.effective_size) ** 0.4), _MOST_CELLS)
        cuts = _even_cuts(pool, count)
    cuts = cuts[pooled_edges(pool.ranks(cuts)[1] / pool.total * least, least)]
    if not cuts.size:
        raise CannotRun(f"It needs two cells that each expect {LEAST_EXPECTED} values a sample.")
    in_a, in_both = pool.cells(cuts)
    share = pool.n / pool.total
    terms = (in_a - share * in_both) ** 2 / (in_both * share * (1 - share))
    statistic = float(terms.sum())
    worst = int(terms.argmax())
    first = np.append(0, cuts + 1)[worst]
    last = np.append(cuts, pool.distinct - 1)[worst]
    where = f"lie from {pool.name(first)} to" if first < last else "equal"
    text = (
        f"The counts in {in_a.size:,} cells differ. Most of all, "
        f"{pool.describe_counts(in_a[worst], in_both[worst])} {where} {pool.name(last)}."
    )
    pass_message = f"The counts in {in_a.size:,} cells are as alike as chance allows."
    pvalue = independence_pvalue(np.array([in_a, in_both - in_a]))
    textbook = float(stats.chi2.sf(statistic, cuts.size))
    return Result(
        statistic, pvalue, pass_message, Alarm("counts-off", text), textbook_pvalue=textbook
    )


def _mean_score(pool: Pool, power: int) -> tuple[float, float, float]:
    """Compare the samples' means of a power of the normal score.

    A value's normal score is the standard normal quantile of its cell's middle rank in the pool.
    The result is how far a's mean lies above b's, that gap as a z, and the p-value.
    """
    in_a, in_both = pool.cells(np.union1d(_even_cuts(pool, _MOST_CELLS), tail_cuts(pool)))
    scores = special.ndtri((np.cumsum(in_both) - in_both / 2) / pool.total) ** power
    if in_a.size <= power or np.ptp(scores) < 1e-9:
        raise CannotRun("There are too few different values for this test.")
    excess, z, pvalue = sum_of_scores(scores, in_a, in_both)
    return excess / pool.effective_size, z, pvalue


def location(pool: Pool) -> Result:
    """Compare the mean normal scores, which differ if one sample is shifted."""
    shift, z, pvalue = _mean_score(pool, power=1)
    code, how = ("too-high", "higher") if z > 0 else ("too-low", "lower")
    text = f"a's values sit {how} than b's, by about {abs(shift):.2g} standard deviations."
    pass_message = "Neither sample sits higher."
    textbook = float(2 * stats.norm.sf(abs(z)))
    return Result(z, pvalue, pass_message, Alarm(code, text), textbook_pvalue=textbook)


def spread(pool: Pool) -> Result:
    """Compare the mean squares of the normal scores, which differ if one sample is wider."""
    _, z, pvalue = _mean_score(pool, power=2)
    code, how = ("too-wide", "more") if z > 0 else ("too-narrow", "less")
    alarm = Alarm(code, f"a's values are {how} spread out than b's.")
    textbook = float(2 * stats.norm.sf(abs(z)))
    return Result(z, pvalue, "Neither is more spread out.", alarm, textbook_pvalue=textbook)


def single_values(pool: Pool) -> Result:
    """Compare the counts of each repeated value. Its share of alpha is its share of the pool."""
    too_few_times = max(0 if pool.is_discrete else _GRAIN * pool.total, 1)
    suspects = []
    ties = 0
    for indices, in_a, in_both in pool.tallies():
        tied = np.flatnonzero(in_both > too_few_times)
        if tied.size:
            worst, pvalue = worst_set(pool, in_a[tied], in_both[tied], in_both[tied] / pool.total)
            at = tied[worst]
            suspects.append((pvalue, int(indices[at]), int(in_a[at]), int(in_both[at])))
            ties += tied.size
    pass_message = "No single value is commoner in one sample."
    if not suspects:
        return nothing_found(pass_message)
    pvalue, index, of_a, of_both = min(suspects)
    how = "often" if of_a / of_both > pool.n / pool.total else "seldom"
    text = f"{pool.describe_counts(of_a, of_both)} equal {pool.name(index)}."
    if ties > _MANY_TIES and not pool.is_discrete:
        text += " If one sample was rounded more than the other, pass rounding=."
    return Result(float(of_a), pvalue, pass_message, Alarm(f"value-too-{how}", text))


def frequency_bands(pool: Pool) -> Counts:
    """Count the values that occur at most 2**k times in the pool, for each k from 0 up.

    The result has a column for each k. Its three rows say how many different such values there are,
    how many of a's draws are among them, and how many of both samples' draws are.
    """
    sums = np.zeros((3, 64))
    for _, in_a, in_both in pool.tallies():
        bands = np.frexp(in_both - 1)[1]  # This is the least k with in_both <= 2**k.
        sums += [np.bincount(bands, weights, 64) for weights in (None, in_a, in_both)]
    return sums.cumsum(axis=1).astype(np.int64)


def rare_classes(pool: Pool) -> Result:
    """Compare how much of each sample falls on values that are rare in the pool."""
    classes, in_a, in_both = frequency_bands(pool)
    kept = np.flatnonzero((in_both < pool.total) & (np.diff(in_both, prepend=0) > 0))
    if not kept.size:
        raise CannotRun("No values are much rarer than others.")
    worst, pvalue = worst_set(pool, in_a[kept], in_both[kept])
    band = kept[worst]
    counted = (
        f"{pool.describe_counts(int(in_a[band]), int(in_both[band]))} are among the "
        f"{classes[band]:,} that come at most {2**band:,} times in all."
    )
    pass_message = f"Rare values are as common in both. The most unusual group: {counted}"
    # A small group points to a fault of its own, while a large one differs under almost any fault.
    priority = 25 if in_both[band] < 0.05 * pool.total else 5
    alarm = Alarm("rare-classes-off", f"Rare values differ: {counted}", priority=priority)
    return Result(float(in_a[band]), pvalue, pass_message, alarm)


def digits(pool: Pool) -> Result:
    """Compare how often whole numbers have each pattern of bits, and each small remainder."""
    sums = np.zeros((2, len(PATTERNS)))
    for indices, *tallies in pool.tallies():
        values = pool.values(indices)
        sums += [matches(values, times)[:-1] for times in tallies]
    in_a, in_both = sums.astype(np.int64)
    kept = np.flatnonzero((in_both > 0) & (in_both < pool.total))
    if not kept.size:
        raise CannotRun("There are no values whose digits could differ.")
    worst, pvalue = worst_set(pool, in_a[kept], in_both[kept])
    index = kept[worst]
    text = f"{pool.describe_counts(in_a[index], in_both[index])} {PATTERNS[index].name}."
    pass_message = "Each bit, and each remainder by a small number, is as common in both."
    alarm = Alarm("digits-off", f"The digits differ: {text}")
    return Result(float(in_a[index]), pvalue, pass_message, alarm)


def _scatter_scores(in_a: Counts, times: Any, share: float) -> Floats:
    """Return Pearson's term, capped, for values that occur so many `times`, `in_a` of them in a."""
    squares = (in_a - share * times) ** 2 / (times * share * (1 - share))
    return np.asarray(np.minimum(squares, _SCATTER_CAP))


def scatter(pool: Pool) -> Result:
    """Add up Pearson's terms over all repeated values that are too rare for cells of their own.

    This sees samples that each favour other values, though no one value occurs often enough to show
    it. The p-value is Chernoff's bound. Under the coins that `chernoff` pretends to toss, a's count
    of a value that occurs t times is binomial, so all values with the same t form one *group*,
    whose term has one law.
    """
    share = pool.n / pool.total
    pass_message = "The samples share their values as evenly as chance allows."
    found = 0.0
    by_times = np.zeros(_MOST_SCATTERED + 1, np.int64)
    for _, in_a, in_both in pool.tallies():
        kept = (in_both > 1) & (in_both <= _MOST_SCATTERED)
        found += float(_scatter_scores(in_a[kept], in_both[kept], share).sum())
        by_times += np.bincount(in_both[kept], minlength=by_times.size)
    times = np.flatnonzero(by_times)
    group_sizes = by_times[times]

    # One flat array lists, group after group, the counts that a could have. It goes at least twenty
    # standard deviations to each side of their mean, beyond which the chances are negligible.
    radius = np.minimum(times, (10 * np.sqrt(times) + 10).astype(int))
    group = np.repeat(np.arange(times.size), 2 * radius + 1)
    middles = np.cumsum(2 * radius + 1) - radius - 1
    counts = (share * times).astype(int)[group] + (np.arange(group.size) - middles[group])
    chances = stats.binom.pmf(counts, times[group], share)
    scores = _scatter_scores(counts, times[group], share)
    mean = float(np.bincount(group, chances * scores, times.size) @ group_sizes)
    if found <= mean:
        return nothing_found(pass_message, statistic=found)

    def exponent(tilt: float) -> float:
        of_one_value = np.log1p(np.bincount(group, chances * np.expm1(tilt * scores)))
        return float(of_one_value @ group_sizes - tilt * found)

    text = (
        f"Some values are commoner in a, and others in b: the counts of {group_sizes.sum():,} "
        f"differ {found / mean:.3g} times as much as chance would make them."
    )
    pvalue = chernoff(pool.n, pool.total, exponent, tilt=1 - mean / found)
    return Result(found, pvalue, pass_message, Alarm("lumpy", text))
