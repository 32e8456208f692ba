"""Many sums over rows, each against its own law. They share alpha equally."""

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
    return np.asarray(special.kl_div(count, np.maximum(mean, 1e-300)))


def _trials_exponent(count: Floats, mean: Floats, variance: Floats) -> Floats:
    """The better of Chernoff's bound and Bennett's, for a sum of independent trials."""
    distance = np.maximum(abs(count - mean) - 1e-9 * mean, 0)
    bennett = _poisson_exponent(variance + distance, variance)
    return np.maximum(_poisson_exponent(count, mean), bennett)


def _largest(exponent: Floats) -> NDArray[np.intp]:
    """Return the places of the largest exponents, the largest first."""
    places = np.arange(exponent.size)
    if exponent.size > _MOST_JUDGED:
        places = np.sort(np.argpartition(-exponent, _MOST_JUDGED)[:_MOST_JUDGED])
    return places[np.argsort(-exponent[places], kind="stable")]


def judge_totals(totals: Totals, sums: Floats, n: int) -> Result:
    due = n * totals.each
    if totals.law in ("normal", "squares"):
        shown, right = sums / due, np.full(due.size, float(totals.law == "squares"))
        exponent = due * (shown - 1 - np.log(shown) if totals.law == "squares" else shown**2) / 2
    else:
        variance = totals.each * (1 - totals.each) if totals.variance is None else totals.variance
        shown, right, exponent = sums, due, _trials_exponent(sums, due, n * variance)
    worst = _largest(exponent)
    found, due = sums[worst], due[worst]
    match totals.law:
        case "binomial":
            pvalues = binomial_pvalues(found.astype(np.int64), n, totals.each[worst])
        case "trials":
            pvalues = 2 * np.exp(-exponent[worst])
        case "normal":
            pvalues = 2 * special.ndtr(-abs(found) / np.sqrt(due))
        case "squares":
            pvalues = 2 * np.minimum(stats.chi2.cdf(found, due), stats.chi2.sf(found, due))
    index = int(worst[pvalues.argmin()])
    value = f"{shown[index]:,.0f}" if shown is sums else f"{shown[index]:.4g}"
    text = f"{totals.subject(index)} is {value}, where about {amount(right[index])} is due."
    pass_message = f"The most unusual of {sums.size:,}: {text}" if sums.size > 1 else text
    pvalue = combined([pvalues.min()], 1 / max(int((totals.each > 0).sum()), 1))
    return Result(float(shown[index]), pvalue, pass_message, Alarm("total-off", text, totals.cause))
