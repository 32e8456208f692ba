"""The tests of two samples' distributions. They mirror those of `check`, under the same names."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery import digits as patterns
from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import combined, independence_pvalue
from workbench.validation.comparing.pool import Pool, chernoff, sum_of_scores, worst_set
from workbench.validation.data.summaries import LEAST_EXPECTED, pooled_edges
from workbench.validation.values.sample import Counts, Floats, overlapping_spans

TAIL_GROWTH = 1.25
_MOST_BANDS, _LEAST_IN_A_BAND = 8192, 16
_MOST_CELLS, _MOST_CLASSES, _MOST_PLOTTED = 1024, 4096, 200
#: Sound samplers of floats differ in how often they return a value rarer than this.
_GRAIN = 2.0**-20
_MOST_SCATTERED, _SCATTER_CAP = 4096, 16


def cdf_cuts(pool: Pool) -> NDArray[np.intp]:
    count = math.ceil(4 * math.sqrt(pool.worth))
    return pool.cuts_at(pool.total * np.arange(1, count) / count)


def tail_cuts(pool: Pool) -> NDArray[np.intp]:
    depths = np.ceil(TAIL_GROWTH ** np.arange(math.log(pool.total / 4 + 1, TAIL_GROWTH)))
    return pool.cuts_at(np.append(depths, pool.total - depths))


def _worst_cut(pool: Pool, cuts: NDArray[np.intp]) -> tuple[int, float]:
    if not cuts.size:
        raise CannotRun("All values are equal.")
    worst, pvalue = worst_set(pool, *pool.ranks(cuts))
    return int(cuts[worst]), pvalue


def _gaps(pool: Pool, indices: NDArray[np.intp]) -> Floats:
    """How far a's CDF lies above b's at these values."""
    n, m = pool.sizes
    in_a, in_both = pool.ranks(indices)
    return in_a / n - (in_both - in_a) / m


def _widest_gap(pool: Pool, indices: NDArray[np.intp]) -> int:
    return int(indices[abs(_gaps(pool, indices)).argmax()])


def kolmogorov_smirnov(pool: Pool) -> Result:
    cut, pvalue = _worst_cut(pool, cdf_cuts(pool))
    of_blocks = [_widest_gap(pool, indices) for indices, _, _ in pool.tallies()]
    widest = np.array([_widest_gap(pool, np.array(of_blocks))])
    largest = abs(_gaps(pool, widest).item())
    counted = pool.counted(*map(int, pool.ranks(cut)))
    text = f"The CDFs are up to {largest:.2g} apart: {counted} lie at or below {pool.name(cut)}."
    shown = np.union1d(pool.cuts_at(np.linspace(0, pool.total, _MOST_PLOTTED)), widest)
    pooled_cdf = pool.ranks(shown)[1] / pool.total
    curve = {"law_cdf": pooled_cdf.tolist(), "gap": _gaps(pool, shown).tolist()}
    details = curve | {"n": max(pool.worth, 1), "samples": 2}
    pass_message = f"The two CDFs stay within {largest:.2g} of each other."
    textbook = float(stats.kstwobign.sf(largest * math.sqrt(pool.worth)))
    return Result(largest, pvalue, pass_message, Alarm("cdf-gap", text), textbook, details)


def tails(pool: Pool) -> Result:
    cuts = tail_cuts(pool)
    cut, pvalue = _worst_cut(pool, cuts)
    a_below, both_below = pool.ranks(cuts)
    is_lower = 2 * both_below < pool.total
    in_a = np.where(is_lower, a_below, pool.n - a_below)
    in_both = np.where(is_lower, both_below, pool.total - both_below)
    due, worst = in_both * (pool.n / pool.total), int(np.searchsorted(cuts, cut))
    # A tail that one sample lacks altogether says more, if it is nearly as surprising.
    if (empty := np.flatnonzero((in_a == 0) | (in_a == in_both))).size:
        deepest, own = _worst_cut(pool, cuts[empty])
        if own < math.sqrt(pvalue):
            cut, worst = deepest, int(np.searchsorted(cuts, deepest))
    where = "at or below" if is_lower[worst] else "above"
    counted = f"{pool.counted(in_a[worst], in_both[worst])} lie {where} {pool.name(cut)}."
    light, is_cut = "ab"[int(in_a[worst] > due[worst])], in_a[worst] in (0, in_both[worst])
    alarm = Alarm("tail-light", f"A tail of {light} is lighter: {counted}")
    if is_cut:
        alarm = Alarm("tail-cut", f"A tail of {light} is cut: {counted}", priority=48)
    drawn = [
        {"side": "below" if lower else "above", "observed": int(count), "expected": float(mean)}
        for lower, count, mean in zip(is_lower, in_a, due, strict=True)
    ]
    ends = np.nan_to_num(pool.values([0, pool.distinct - 1]).astype(np.float64)).tolist()
    details = {"tails": drawn[:: 1 + len(drawn) // 40], "lowest": ends[0], "highest": ends[1]}
    pass_message = f"Both tails agree. The most unusual: {counted}"
    return Result(float(in_a[worst]), pvalue, pass_message, alarm, None, details | {"samples": 2})


def gaps(pool: Pool) -> Result:
    """Narrow bands of values, in which one sample may have a hole that wider cells would hide."""
    count = min(pool.total // _LEAST_IN_A_BAND, _MOST_BANDS)
    cuts = np.r_[-1, pool.cuts_at(pool.total * np.arange(1, count) / count), pool.distinct - 1]
    if cuts.size < 3:
        raise CannotRun("It needs more different values.")
    starts, stops = overlapping_spans(cuts.size - 1)
    in_a, in_both = (ranks[stops] - ranks[starts] for ranks in pool.ranks(cuts))
    worst, pvalue = worst_set(pool, in_a, in_both)
    text = (
        f"A band of values is rarer in one sample: {pool.counted(in_a[worst], in_both[worst])} lie "
        f"from {pool.name(cuts[starts[worst]] + 1)} to {pool.name(cuts[stops[worst]])}."
    )
    pass_message = "No band of values is rarer in one sample."
    return Result(float(in_a[worst]), pvalue, pass_message, Alarm("gap", text))


def chi_square(pool: Pool) -> Result:
    least = min(pool.sizes)
    if pool.is_discrete and pool.distinct - 1 <= _MOST_CLASSES:
        cuts = np.arange(pool.distinct - 1)
    else:
        count = min(round(2 * (2 * pool.worth) ** 0.4), _MOST_CELLS)
        cuts = pool.cuts_at(pool.total * np.arange(1, count) / count)
    cuts = cuts[pooled_edges(pool.ranks(cuts)[1] / pool.total * least, least)]
    if not cuts.size:
        raise CannotRun(f"It needs two cells that each expect {LEAST_EXPECTED} values a sample.")
    (in_a, in_both), share = pool.cells(cuts), pool.n / pool.total
    terms = (in_a - share * in_both) ** 2 / (in_both * share * (1 - share))
    worst, statistic = int(terms.argmax()), float(terms.sum())
    first, last = np.append(0, cuts + 1)[worst], np.append(cuts, pool.distinct - 1)[worst]
    where = f"lie from {pool.name(first)} to" if first < last else "equal"
    text = (
        f"The counts in {in_a.size:,} cells differ. Most of all, "
        f"{pool.counted(in_a[worst], in_both[worst])} {where} {pool.name(last)}."
    )
    pass_message = f"The counts in {in_a.size:,} cells are as alike as chance allows."
    pvalue = independence_pvalue(np.array([in_a, in_both - in_a]))
    textbook = float(stats.chi2.sf(statistic, cuts.size))
    return Result(statistic, pvalue, pass_message, Alarm("counts-off", text), textbook)


def _mean_score(pool: Pool, power: int) -> tuple[float, float, float]:
    """How far a's mean score lies above b's; that as a z; and its p-value."""
    even = pool.cuts_at(pool.total * np.arange(1, _MOST_CELLS) / _MOST_CELLS)
    in_a, in_both = pool.cells(np.union1d(even, tail_cuts(pool)))
    scores = special.ndtri((np.cumsum(in_both) - in_both / 2) / pool.total) ** power
    if in_a.size <= power or np.ptp(scores) < 1e-9:
        raise CannotRun("There are too few different values for this test.")
    excess, z, pvalue = sum_of_scores(scores, in_a, in_both)
    return excess / pool.worth, z, pvalue


def location(pool: Pool) -> Result:
    shift, z, pvalue = _mean_score(pool, 1)
    side = "high" if z > 0 else "low"
    text = f"a's values sit {side}er than b's, by about {abs(shift):.2g} standard deviations."
    pass_message, textbook = "Neither sample sits higher.", float(2 * stats.norm.sf(abs(z)))
    return Result(z, pvalue, pass_message, Alarm(f"too-{side}", text), textbook)


def spread(pool: Pool) -> Result:
    _, z, pvalue = _mean_score(pool, 2)
    code, how = ("too-wide", "more") if z > 0 else ("too-narrow", "less")
    alarm = Alarm(code, f"a's values are {how} spread out than b's.")
    return Result(z, pvalue, "Neither is more spread out.", alarm, float(2 * stats.norm.sf(abs(z))))


def single_values(pool: Pool) -> Result:
    """Each value's share of alpha is its share of the pooled values."""
    least = max(0 if pool.is_discrete else _GRAIN * pool.total, 1)
    suspects = []
    ties = 0
    for indices, in_a, in_both in pool.tallies():
        if (tied := np.flatnonzero(in_both > least)).size:
            worst, pvalue = worst_set(pool, in_a[tied], in_both[tied], in_both[tied] / pool.total)
            at = tied[worst]
            suspects.append((pvalue, int(indices[at]), int(in_a[at]), int(in_both[at])))
            ties += tied.size
    pass_message = "No single value is commoner in one sample."
    if not suspects:
        return Result(0.0, 1.0, pass_message, Alarm("", ""))
    pvalue, index, of_a, of_both = min(suspects)
    how = "often" if of_a / of_both > pool.n / pool.total else "seldom"
    text = f"{pool.counted(of_a, of_both)} equal {pool.name(index)}."
    if ties > 10 and not pool.is_discrete:
        text += " If one sample was rounded more than the other, pass rounding=."
    return Result(float(of_a), pvalue, pass_message, Alarm(f"value-too-{how}", text))


def frequency_bands(pool: Pool) -> Counts:
    """For k from 0 up, take the values that come at most 2**k times in both samples together.

    The three rows say how many such values there are, how often a holds one, and how often both do.
    """
    sums = np.zeros((3, 64))
    for _, in_a, in_both in pool.tallies():
        bands = np.frexp(in_both - 1)[1]
        sums += [np.bincount(bands, weights, 64) for weights in (None, in_a, in_both)]
    return sums.cumsum(axis=1).astype(np.int64)


def rare_classes(pool: Pool) -> Result:
    classes, in_a, in_both = frequency_bands(pool)
    kept = np.flatnonzero((in_both < pool.total) & (np.diff(in_both, prepend=0) > 0))
    if not kept.size:
        raise CannotRun("No values are much rarer than others.")
    worst, pvalue = worst_set(pool, in_a[kept], in_both[kept])
    band = kept[worst]
    counted = (
        f"{pool.counted(int(in_a[band]), int(in_both[band]))} are among the "
        f"{classes[band]:,} that come at most {2**band:,} times in all."
    )
    pass_message = f"Rare values are as common in both. The most unusual group: {counted}"
    telling = 25 if in_both[band] < 0.05 * pool.total else 5
    alarm = Alarm("rare-classes-off", f"Rare values differ: {counted}", priority=telling)
    return Result(float(in_a[band]), pvalue, pass_message, alarm)


def digits(pool: Pool) -> Result:
    sums = np.zeros((2, len(patterns.PATTERNS)))
    for indices, *counts in pool.tallies():
        values = pool.values(indices)
        sums += [patterns.matches(values, own)[:-1] for own in counts]
    in_a, in_both = sums.astype(np.int64)
    kept = np.flatnonzero((in_both > 0) & (in_both < pool.total))
    if not kept.size:
        raise CannotRun("There are no values whose digits could differ.")
    worst, pvalue = worst_set(pool, in_a[kept], in_both[kept])
    index = kept[worst]
    text = f"{pool.counted(in_a[index], in_both[index])} {patterns.PATTERNS[index].name}."
    pass_message = "Each bit, and each remainder by a small number, is as common in both."
    return Result(
        float(in_a[index]), pvalue, pass_message, Alarm("digits-off", f"The digits differ: {text}")
    )


def _scatter_scores(in_a: Counts, times: Any, share: float) -> Floats:
    squares = (in_a - share * times) ** 2 / (times * share * (1 - share))
    return np.asarray(np.minimum(squares, _SCATTER_CAP))


def scatter(pool: Pool) -> Result:
    """Pearson's statistic over values too rare for cells of their own."""
    share = pool.n / pool.total
    pass_message = "The samples share their values as evenly as chance allows."
    found = 0.0
    by_times = np.zeros(_MOST_SCATTERED + 1, np.int64)
    for _, in_a, in_both in pool.tallies():
        kept = (in_both > 1) & (in_both <= _MOST_SCATTERED)
        found += float(_scatter_scores(in_a[kept], in_both[kept], share).sum())
        by_times += np.bincount(in_both[kept], minlength=by_times.size)
    times = np.flatnonzero(by_times)
    sizes = by_times[times]
    reach = np.minimum(times, (10 * np.sqrt(times) + 10).astype(int))
    group = np.repeat(np.arange(times.size), 2 * reach + 1)
    offsets = np.arange(group.size) - (np.cumsum(2 * reach + 1) - reach - 1)[group]
    counts = (share * times).astype(int)[group] + offsets
    pmf, scores = (
        stats.binom.pmf(counts, times[group], share),
        _scatter_scores(counts, times[group], share),
    )
    mean = float(np.bincount(group, pmf * scores, times.size) @ sizes)
    if found <= mean:
        return Result(found, 1.0, pass_message, Alarm("", ""))

    def exponent(tilt: float) -> float:
        return float(
            np.log1p(np.bincount(group, pmf * np.expm1(tilt * scores))) @ sizes - tilt * found
        )

    text = (
        f"Some values are commoner in a, and others in b: the counts of {sizes.sum():,} differ "
        f"{found / mean:.3g} times as much as chance would make them."
    )
    pvalue = chernoff(pool.n, pool.total, exponent, 1 - mean / found)
    return Result(found, pvalue, pass_message, Alarm("lumpy", text))


class Difference(NamedTuple):
    weight: float
    run: Callable[[Pool], Result]
    applies: Callable[[Pool], bool] = lambda _: True
    #: When several fail, the highest says most, and comes first.
    priority: int = 0
    #: Whether it needs values that have an order. Labels are then taken in sorted order.
    needs_order: bool = False


def _has_many_values(pool: Pool) -> bool:
    return pool.distinct > 64


def _is_wide(pool: Pool) -> bool:
    return pool.is_discrete and _has_many_values(pool)


DIFFERENCES = {
    "chi-square": Difference(2.5, chi_square, priority=10),
    "gaps": Difference(0.1, gaps, _has_many_values, priority=5, needs_order=True),
    "kolmogorov-smirnov": Difference(2, kolmogorov_smirnov, needs_order=True),
    "tails": Difference(1, tails, priority=20, needs_order=True),
    "location": Difference(1, location, priority=40, needs_order=True),
    "spread": Difference(0.5, spread, priority=30, needs_order=True),
    "single-values": Difference(0.5, single_values, priority=45),
    "rare-classes": Difference(0.3, rare_classes, lambda pool: pool.is_discrete),
    "digits": Difference(0.15, digits, _is_wide, priority=15, needs_order=True),
    "scatter": Difference(0.15, scatter, _is_wide, priority=12),
}
#: What a message says first, where a test that needs an order was given labels.
IN_SORTED_ORDER = "With the labels sorted, and numbered from 0: "


def shares_of_alpha(pool: Pool) -> dict[str, float]:
    """The tests that apply, each with its share. Only the pooled values decide this."""
    weights = {name: test.weight for name, test in DIFFERENCES.items() if test.applies(pool)}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def worst_difference(pool: Pool) -> Result:
    """All the tests as one, whose p-value pays for them all. It words the most telling alarm."""
    results = []
    for name, share in shares_of_alpha(pool).items():
        test = DIFFERENCES[name]
        with suppress(CannotRun):
            result = test.run(pool)
            alarm = result.alarm._replace(priority=result.alarm.priority or test.priority)
            if test.needs_order and pool.labels is not None:
                alarm = alarm._replace(text=IN_SORTED_ORDER + alarm.text, priority=-1)
            results.append(replace(result, pvalue=combined([result.pvalue], share), alarm=alarm))
    least = min(result.pvalue for result in results)
    nearly_least = [result for result in results if result.pvalue <= max(least**0.5, 1e-30)]
    chosen = max(nearly_least, key=lambda result: result.alarm.priority or 0)
    return Result(chosen.statistic, least, "", chosen.alarm)
