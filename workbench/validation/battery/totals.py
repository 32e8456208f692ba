"""Many sums over the rows of a structured law, each judged against the law of that sum.

A law of whole rows, such as a shuffle's, can ask for thousands of sums at once: how often each item
came at each place, for example. `Totals` in `laws/structured/base.py` says what one row adds to
each sum. The rows are independent, so each kind of sum has an exact tail or a bound:

    binomial    the exact binomial tail
    normal      the exact normal tail
    squares     the exact chi-square tail
    trials      the better of two bounds for a sum of independent trials with unequal chances

Write D(x, m) for x log(x / m) - x + m. Chernoff's bound says that a sum of trials with the mean m
gets as far out as x with a chance of at most exp(-D(x, m)). Bennett's inequality also uses the
variance v, and gives exp(-D(v + |x - m|, v)), which is sharper where the trials are nearly certain.
It needs each term to stay within 1 of its mean, as a trial does. Both hold on either side.

Each tail is doubled, since a sum may be too high or too low. The sums share alpha equally, so the
least p-value is multiplied by the number of sums to which a row can add anything.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.battery.exact import binomial_pvalues, combined
from workbench.validation.laws.structured.base import Totals
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

#: Only the sums that look worst get a p-value. Leaving out others cannot raise a false alarm.
_MOST_JUDGED = 256


def _poisson_exponent(count: Floats, mean: Floats) -> Floats:
    """Return D(count, mean), as the module's docstring defines it."""
    return np.asarray(special.kl_div(count, np.maximum(mean, 1e-300)))


def _trials_exponent(count: Floats, mean: Floats, variance: Floats) -> Floats:
    """Return the larger of Chernoff's exponent and Bennett's, for a sum of independent trials."""
    # Where the variance is 0, a rounding error in the mean must not count as a distance.
    distance = np.maximum(abs(count - mean) - 1e-9 * mean, 0)
    bennett = _poisson_exponent(variance + distance, variance)
    return np.maximum(_poisson_exponent(count, mean), bennett)


def _places_of_largest(exponents: Floats) -> NDArray[np.intp]:
    """Return the places of the largest exponents, the largest first."""
    places = np.arange(exponents.size)
    if exponents.size > _MOST_JUDGED:
        places = np.sort(np.argpartition(-exponents, _MOST_JUDGED)[:_MOST_JUDGED])
    return places[np.argsort(-exponents[places], kind="stable")]


def judge_totals(totals: Totals, sums: Floats, n: int) -> Result:
    """Judge the `sums` that n rows gave, and report the most unusual one."""
    # This is a count's mean, or else the number of normals that went into a sum.
    due = n * totals.each
    # A report shows a count as it is, and a sum of normals or of squares as a mean. An exponent is
    # roughly minus the log of a p-value, and is quick enough to rank all the sums.
    is_count = totals.law not in ("normal", "squares")
    if is_count:
        shown, expected = sums, due
        variance = totals.each * (1 - totals.each) if totals.variance is None else totals.variance
        exponents = _trials_exponent(sums, due, n * variance)
    elif totals.law == "squares":
        shown, expected = sums / due, np.ones(due.size)
        exponents = due * (shown - 1 - np.log(shown)) / 2
    else:
        shown, expected = sums / due, np.zeros(due.size)
        exponents = due * shown**2 / 2

    judged = _places_of_largest(exponents)
    found, due = sums[judged], due[judged]
    match totals.law:
        case "binomial":
            pvalues = binomial_pvalues(found.astype(np.int64), n, totals.each[judged])
        case "trials":
            pvalues = 2 * np.exp(-exponents[judged])
        case "normal":
            pvalues = 2 * special.ndtr(-abs(found) / np.sqrt(due))
        case "squares":
            pvalues = 2 * np.minimum(stats.chi2.cdf(found, due), stats.chi2.sf(found, due))
    worst = int(judged[pvalues.argmin()])
    value = f"{shown[worst]:,.0f}" if is_count else f"{shown[worst]:.4g}"
    text = f"{totals.name_total(worst)} is {value}, where about {amount(expected[worst])} is due."
    candidates = max(int((totals.each > 0).sum()), 1)
    return Result(
        statistic=float(shown[worst]),
        pvalue=combined([pvalues.min()], 1 / candidates),
        pass_message=f"The most unusual of {sums.size:,}: {text}" if sums.size > 1 else text,
        alarm=Alarm("total-off", text, totals.cause),
    )
