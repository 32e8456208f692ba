"""P-values, given the pooled values."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special, stats

from workbench.validation.battery.exact import hypergeometric
from workbench.validation.comparing.pool import Pool
from workbench.validation.values.sample import Counts, Floats

#: Only the sets that look worst get a p-value. Leaving out others cannot raise a false alarm.
_MOST_JUDGED = 8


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
    judged, pvalues = np.argsort(-surprise, kind="stable")[:_MOST_JUDGED], []
    for i in judged:
        below, at, above = hypergeometric(int(in_a[i]), int(in_both[i]), total - int(in_both[i]), n)
        pvalues.append(2 * (min(below, above) + at) / shares[i])
    return int(judged[np.argmin(pvalues)]), min(*pvalues, 1.0)


def chernoff(pool: Pool, exponent: Callable[[float], float], tilt: float) -> float:
    """Chernoff's bound, from tilts around this one, for values that each go to a by a coin's toss.

    Given that n of them do, that is the true law, so dividing by the chance of n makes it hold.
    """
    least = np.nanmin([0, *(exponent(own) for own in tilt * np.geomspace(1 / 16, 4, 40))])
    return math.exp(min(least - stats.binom.logpmf(pool.n, pool.total, pool.n / pool.total), 0))
