"""The tests of two samples' distributions. They mirror those of `check`, under the same names."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery import digits as patterns
from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import independence_pvalue
from workbench.validation.comparing.bounds import chernoff, worst_set
from workbench.validation.comparing.pool import Pool
from workbench.validation.data.marginals import LEAST_EXPECTED, pooled_edges
from workbench.validation.values.sample import Counts, Floats

TAIL_GROWTH = 1.25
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
    worst, pvalue = worst_set(pool, pool.ranks[0][cuts], pool.ranks[1][cuts])
    return int(cuts[worst]), pvalue


def kolmogorov_smirnov(pool: Pool) -> Result:
    (n, m), (in_a, in_both) = pool.sizes, pool.ranks
    (cut, pvalue), gaps = _worst_cut(pool, cdf_cuts(pool)), in_a / n - (in_both - in_a) / m
    largest = float(abs(gaps).max())
    text = (
        f"The CDFs are up to {largest:.2g} apart: {pool.counted(in_a[cut], in_both[cut])} lie at "
        f"or below {pool.name(cut)}."
    )
    shown = np.union1d(pool.cuts_at(np.linspace(0, pool.total, _MOST_PLOTTED)), abs(gaps).argmax())
    curve = {"law_cdf": (in_both[shown] / pool.total).tolist(), "gap": gaps[shown].tolist()}
    details = curve | {"n": max(pool.worth, 1), "samples": 2}
    calm = f"The two CDFs stay within {largest:.2g} of each other."
    textbook = float(stats.kstwobign.sf(largest * math.sqrt(pool.worth)))
    return Result(largest, pvalue, calm, Alarm("cdf-gap", text), textbook, details)


def tails(pool: Pool) -> Result:
    cuts = tail_cuts(pool)
    (cut, pvalue), is_lower = _worst_cut(pool, cuts), 2 * pool.ranks[1][cuts] < pool.total
    in_a, in_both = (np.where(is_lower, own[cuts], own[-1] - own[cuts]) for own in pool.ranks)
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
        alarm = Alarm("tail-cut", f"A tail of {light} is cut: {counted}", telling=48)
    drawn = [
        {"side": "below" if lower else "above", "observed": int(count), "expected": float(mean)}
        for lower, count, mean in zip(is_lower, in_a, due, strict=True)
    ]
    ends = np.nan_to_num(pool.values[[0, -1]].astype(np.float64)).tolist()
    details = {"tails": drawn[:: 1 + len(drawn) // 40], "lowest": ends[0], "highest": ends[1]}
    calm = f"Both tails agree. The most unusual: {counted}"
    return Result(float(in_a[worst]), pvalue, calm, alarm, None, details | {"samples": 2})


def chi_square(pool: Pool) -> Result:
    least, cuts = min(pool.sizes), np.arange(pool.values.size - 1)
    if not pool.is_discrete or cuts.size > _MOST_CLASSES:
        count = min(round(2 * (2 * pool.worth) ** 0.4), _MOST_CELLS)
        cuts = pool.cuts_at(pool.total * np.arange(1, count) / count)
    cuts = cuts[pooled_edges(pool.ranks[1][cuts] / pool.total * least, least)]
    if not cuts.size:
        raise CannotRun(f"It needs two cells that each expect {LEAST_EXPECTED} values a sample.")
    (in_a, in_both), share = pool.cells(cuts), pool.n / pool.total
    terms = (in_a - share * in_both) ** 2 / (in_both * share * (1 - share))
    worst, statistic = int(terms.argmax()), float(terms.sum())
    first, last = np.append(0, cuts + 1)[worst], np.append(cuts, pool.values.size - 1)[worst]
    where = f"lie from {pool.name(first)} to" if first < last else "equal"
    text = (
        f"The counts in {in_a.size:,} cells differ. Most of all, "
        f"{pool.counted(in_a[worst], in_both[worst])} {where} {pool.name(last)}."
    )
    calm = f"The counts in {in_a.size:,} cells are as alike as chance allows."
    pvalue = independence_pvalue(np.array([in_a, in_both - in_a]))
    textbook = float(stats.chi2.sf(statistic, cuts.size))
    return Result(statistic, pvalue, calm, Alarm("counts-off", text), textbook)


def _mean_score(pool: Pool, power: int) -> tuple[float, float, float]:
    """How far a's mean score lies above b's; that as a z; and its p-value."""
    even = pool.cuts_at(pool.total * np.arange(1, _MOST_CELLS) / _MOST_CELLS)
    (in_a, in_both), share = pool.cells(np.union1d(even, tail_cuts(pool))), pool.n / pool.total
    scores = special.ndtri((np.cumsum(in_both) - in_both / 2) / pool.total) ** power
    scores -= scores @ in_both / pool.total
    found, variance = float(scores @ in_a), share * (1 - share) * float(scores**2 @ in_both)
    if in_a.size <= power or variance < 1e-12:
        raise CannotRun("There are too few different values for this test.")

    def exponent(tilt: float) -> float:
        return float(np.log1p(share * np.expm1(tilt * scores)) @ in_both - tilt * found)

    pvalue = min(2 * chernoff(pool, exponent, found / variance), 1)
    return found / pool.worth, found / math.sqrt(variance), pvalue


def location(pool: Pool) -> Result:
    shift, z, pvalue = _mean_score(pool, 1)
    side = "high" if z > 0 else "low"
    text = f"a's values sit {side}er than b's, by about {abs(shift):.2g} standard deviations."
    calm, textbook = "Neither sample sits higher.", float(2 * stats.norm.sf(abs(z)))
    return Result(z, pvalue, calm, Alarm(f"too-{side}", text), textbook)


def spread(pool: Pool) -> Result:
    _, z, pvalue = _mean_score(pool, 2)
    code, how = ("too-wide", "more") if z > 0 else ("too-narrow", "less")
    alarm = Alarm(code, f"a's values are {how} spread out than b's.")
    return Result(z, pvalue, "Neither is more spread out.", alarm, float(2 * stats.norm.sf(abs(z))))


def single_values(pool: Pool) -> Result:
    """Each value's share of alpha is its share of the pooled values."""
    tied = np.flatnonzero(pool.in_both > max(0 if pool.is_discrete else _GRAIN * pool.total, 1))
    calm = "No single value is commoner in one sample."
    if not tied.size:
        return Result(0.0, 1.0, calm, Alarm("", ""))
    in_a, in_both = pool.in_a[tied], pool.in_both[tied]
    worst, pvalue = worst_set(pool, in_a, in_both, in_both / pool.total)
    how = "often" if in_a[worst] / in_both[worst] > pool.n / pool.total else "seldom"
    text = f"{pool.counted(in_a[worst], in_both[worst])} equal {pool.name(tied[worst])}."
    if tied.size > 10 and not (pool.is_discrete or pool.how):
        text += " If one sample was rounded, pass rounding=."
    return Result(float(in_a[worst]), pvalue, calm, Alarm(f"value-too-{how}", text))


def rare_classes(pool: Pool) -> Result:
    """Bands by how often a value comes in both samples together."""
    bands = np.frexp(pool.in_both - 1)[1]
    in_a, in_both = (np.bincount(bands, own).cumsum() for own in (pool.in_a, pool.in_both))
    kept = np.flatnonzero((in_both < pool.total) & (np.diff(in_both, prepend=0) > 0))
    if not kept.size:
        raise CannotRun("No values are much rarer than others.")
    worst, pvalue = worst_set(pool, in_a[kept].astype(int), in_both[kept].astype(int))
    band = kept[worst]
    counted = (
        f"{pool.counted(int(in_a[band]), int(in_both[band]))} are among the "
        f"{(bands <= band).sum():,} that come at most {2**band:,} times in all."
    )
    calm = f"Rare values are as common in both. The most unusual group: {counted}"
    telling = 25 if in_both[band] < 0.05 * pool.total else 5
    alarm = Alarm("rare-classes-off", f"Rare values differ: {counted}", telling=telling)
    return Result(float(in_a[band]), pvalue, calm, alarm)


def digits(pool: Pool) -> Result:
    in_a, in_both = (
        patterns.matches(pool.values, own)[:-1].astype(int) for own in (pool.in_a, pool.in_both)
    )
    kept = np.flatnonzero((in_both > 0) & (in_both < pool.total))
    if not kept.size:
        raise CannotRun("There are no values whose digits could differ.")
    worst, pvalue = worst_set(pool, in_a[kept], in_both[kept])
    index = kept[worst]
    text = f"{pool.counted(in_a[index], in_both[index])} {patterns.PATTERNS[index].name}."
    calm = "Each bit, and each remainder by a small number, is as common in both."
    return Result(
        float(in_a[index]), pvalue, calm, Alarm("digits-off", f"The digits differ: {text}")
    )


def _scatter_scores(in_a: Counts, times: Any, share: float) -> Floats:
    squares = (in_a - share * times) ** 2 / (times * share * (1 - share))
    return np.asarray(np.minimum(squares, _SCATTER_CAP))


def scatter(pool: Pool) -> Result:
    """Pearson's statistic over values too rare for cells of their own."""
    kept, share = (pool.in_both > 1) & (pool.in_both <= _MOST_SCATTERED), pool.n / pool.total
    calm = "The samples share their values as evenly as chance allows."
    found = float(_scatter_scores(pool.in_a[kept], pool.in_both[kept], share).sum())
    times, sizes = np.unique(pool.in_both[kept], return_counts=True)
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
        return Result(found, 1.0, calm, Alarm("", ""))

    def exponent(tilt: float) -> float:
        return float(
            np.log1p(np.bincount(group, pmf * np.expm1(tilt * scores))) @ sizes - tilt * found
        )

    text = (
        f"Some values are commoner in a, and others in b: the counts of {kept.sum():,} differ "
        f"{found / mean:.3g} times as much as chance would make them."
    )
    return Result(found, chernoff(pool, exponent, 1 - mean / found), calm, Alarm("lumpy", text))


class Difference(NamedTuple):
    weight: float
    run: Callable[[Pool], Result]
    applies: Callable[[Pool], bool] = lambda _: True
    #: When several fail, the highest says most, and comes first.
    telling: int = 0


def _are_numbers(pool: Pool) -> bool:
    return pool.labels is None


def _is_wide(pool: Pool) -> bool:
    return pool.is_discrete and pool.values.size > 64


DIFFERENCES = {
    "chi-square": Difference(2.6, chi_square, telling=10),
    "kolmogorov-smirnov": Difference(2, kolmogorov_smirnov, _are_numbers),
    "tails": Difference(1, tails, _are_numbers, 20),
    "location": Difference(1, location, _are_numbers, 40),
    "spread": Difference(0.5, spread, _are_numbers, 30),
    "single-values": Difference(0.5, single_values, telling=45),
    "rare-classes": Difference(0.3, rare_classes, lambda pool: pool.is_discrete),
    "digits": Difference(0.15, digits, lambda pool: _is_wide(pool) and _are_numbers(pool), 15),
    "scatter": Difference(0.15, scatter, _is_wide, 12),
}
