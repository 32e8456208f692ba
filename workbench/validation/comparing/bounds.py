"""P-values, given the pooled draws.

Once the draws of both samples are pooled, all that chance still decides is which n of them are
a's. The number that a holds of any set of draws is then hypergeometric, which gives an exact
p-value. A sum of scores has no such handy law, so it gets Chernoff's bound.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.exact import hypergeometric
from workbench.validation.comparing.pool import Pool
from workbench.validation.values.sample import Counts, Floats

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
