"""What a reader should know beside the findings: above all, what a pass has seen.

How small a fault a number of draws can show, and the reverse.
"""

import math
import numbers
from typing import Any

from workbench.validation.battery import TESTS
from workbench.validation.battery.exact import ORDER_SHARE, read_alpha
from workbench.validation.battery.tails import smallest_cut_caught
from workbench.validation.data.arrangement import MOST_KEPT, Arrangement
from workbench.validation.data.summaries import Marginal
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.reports.findings import Finding, Reach, note
from workbench.validation.values.grids import Recording


def _least_alpha(test: str, alpha: float) -> float:
    """The share of a test of distribution, when all tests apply."""
    weights = sum(each.weight for each in TESTS.values() if each.aspect == "distribution")
    return alpha * (1 - ORDER_SHARE) * TESTS[test].weight / weights


def least_values(alpha: float) -> int:
    """The n at which KS is sure to refuse data that lies wholly on one side of the median."""
    return math.ceil(2 * math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))


def cdf_gap_caught(n: int, alpha: float, power: float) -> float:
    """By the Dvoretzky-Kiefer-Wolfowitz and Hoeffding inequalities."""
    to_fail = math.sqrt(math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))
    return (to_fail + math.sqrt(-math.log1p(-power))) / math.sqrt(2 * n)


def tail_mass_caught(n: int, alpha: float) -> float:
    return smallest_cut_caught(n, _least_alpha("tails", alpha))


def _divergence(a: float, b: float) -> float:
    return a * math.log(a / b) + (1 - a) * (math.log1p(-a) - math.log1p(-b))


def _draws_for_rate(rate: float, wrong: float, alpha: float, power: float) -> float:
    """Chernoff's bounds on both errors, at the threshold between the rates that suits them best."""
    alarm, miss = math.log(2 / _least_alpha("location", alpha)), -math.log1p(-power)
    if not 0 < wrong < 1:
        return alarm / -math.log(rate if wrong >= 1 else 1 - rate)
    thresholds = (rate + (wrong - rate) * step / 200 for step in range(1, 200))
    return min(max(alarm / _divergence(t, rate), miss / _divergence(t, wrong)) for t in thresholds)


def _fraction(name: str, value: Any, lowest: float = 1e-100) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    if not lowest <= float(value) < 1:
        raise ValueError(f"{name} must be at least {lowest:.3g} and below 1, but is {value}")
    return float(value)


def draws_needed(
    *,
    cdf_gap: float | None = None,
    tail_mass: float | None = None,
    rate: float | None = None,
    rate_error: float | None = None,
    alpha: float = 1e-6,
    power: float = 0.99,
) -> int:
    """How many draws `check` needs to fail, with probability `power`, on a fault this small.

    The fault is a gap between CDFs, a missing tail's probability, or a rate that is off by
    `rate_error` in either direction. Given several, it is the draws for all of them. The answer
    comes from bounds, so it errs on the side of more.

    >>> draws_needed(cdf_gap=0.01)
    189772
    """
    alpha, power, needed = read_alpha(alpha), _fraction("power", power), []
    if cdf_gap is not None:
        needed.append((cdf_gap_caught(1, alpha, power) / _fraction("cdf_gap", cdf_gap)) ** 2)
    if tail_mass is not None:
        mass, n = _fraction("tail_mass", tail_mass), 1
        while (caught := tail_mass_caught(n, alpha)) > mass:  # more draws add depths to share with
            n = max(math.ceil(n * math.log1p(-caught) / math.log1p(-mass)), n + 1)
        needed.append(n)
    if (rate is None) != (rate_error is None):
        raise TypeError("rate and rate_error go together")
    if rate is not None:
        rate = _fraction("rate", rate)
        error = _fraction("rate_error", rate_error, 1e-6 * min(rate, 1 - rate))
        possible = [wrong for wrong in (rate - error, rate + error) if 0 <= wrong <= 1]
        if not possible:
            raise ValueError(f"rate_error {error} takes rate {rate} out of [0, 1] on both sides")
        needed += [_draws_for_rate(rate, wrong, alpha, power) for wrong in possible]
    if not needed:
        raise TypeError("pass cdf_gap, tail_mass, or rate with rate_error")
    return max(math.ceil(max(needed)), least_values(alpha))


POWER = 0.99
_USUAL_ALPHA = "Measured data is usually judged at alpha=0.05."
#: Integers on which a continuous law leaves so much on one value say little about that law.
MOST_BLUR = 0.45


def on_the_law(marginal: Marginal, *, unfrozen: bool) -> list[Finding]:
    law, seen = marginal.cells.law, marginal.support
    remarks = law.remarks(seen.n, seen.lowest, seen.highest)
    if unfrozen:
        remarks["unfrozen"] = (
            "The law came without parameters, so it was taken with loc 0 and scale 1, and not "
            "fitted. For another, give them, as in stats.expon(scale=2)."
        )
    return [note(code, text) for code, text in remarks.items()]


def _reach(marginal: Marginal, alpha: float, blur: float) -> Finding:
    """A gap can hide within what rounding merges, and between the points that a stream counts."""
    n, outcomes = marginal.sample.n, marginal.cells.law.outcomes
    hidden = blur + (0 if marginal.whole else marginal.cells.unseen)
    gap = min(cdf_gap_caught(n, alpha, POWER) + hidden, 1)
    reach = Reach(gap, gap if outcomes == "labels" else tail_mass_caught(n, alpha))
    faults = {
        "numbers": f"a rate or a CDF that is off by {gap:.2g}, or a missing tail of probability",
        "classes": f"a class's probability that is off by {gap:.2g}, or the loss of the first or "
        "last classes with a joint probability of",
    }
    fault = (
        f"{faults[outcomes]} {reach.tail_mass:.2g}"
        if outcomes in faults
        else f"an outcome's probability that is off by {gap:.2g}"
    )
    text = f"With {POWER:.0%} certainty, this many values would have shown {fault}."
    return note("reach", f"{text} Smaller faults may remain.", details=reach._asdict(), reach=reach)


def not_examined(arrangement: Arrangement | None, unseen: list[str]) -> Finding:
    """What a pass did not look at. `unseen` holds the tests' own words for it."""
    text = "Not examined: the order of the values, and so whether they are independent."
    if arrangement is not None and not arrangement.only_columns:
        text = f"Not examined: {'; '.join(unseen or ['dependence among three or more values'])}."
        if arrangement.grouping.n > MOST_KEPT:
            text += (
                " Only neighbours, drift and long copies were judged on all the values. The other "
                f"searches of their order saw {arrangement.n:,}, in evenly spread stretches."
            )
    return note("not-examined", text)


def if_suspicious(findings: list[Finding]) -> list[Finding]:
    text = "A p-value this small is unusual, but not below alpha. Draw more values if you can."
    is_so = any(finding.status == "suspicious" for finding in findings)
    return [note("suspicious", f"{text} {_USUAL_ALPHA}")] if is_so else []


def on_the_evidence(
    findings: list[Finding], marginal: Marginal, alpha: float, recording: Recording
) -> list[Finding]:
    if any(finding.status == "fail" for finding in findings):
        return []
    n, law, notes = marginal.sample.n, marginal.cells.law, if_suspicious(findings)
    if n < (least := least_values(alpha)):
        text = f"{n:,} values are too few to judge; at this alpha it takes {least}."
        return [*notes, note("too-few", f"{text} {_USUAL_ALPHA}")]
    blur = law.blur(marginal.cells.edges)
    is_guess = isinstance(law, ContinuousLaw) and recording.dtype.kind in "iu"
    if is_guess and not recording.stated and blur > MOST_BLUR:
        text = (
            f"The values are integers, and the law is continuous. Rounded to integers, it puts "
            f"{blur:.0%} on one of them, so they say little about it. If they were rounded on "
            "purpose, pass rounding=1; if not, give a discrete law."
        )
        return [*notes, note("too-coarse", text)]
    return [*notes, _reach(marginal, alpha, blur)]
