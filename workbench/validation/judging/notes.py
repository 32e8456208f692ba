"""What a reader should know beside the findings: above all, what a pass has seen.

The problem. A pass says only that no fault was found, and a hundred draws find very little. So a
pass states its *reach*: the smallest fault that would have failed with a chance of `POWER`.
`draws_needed` answers the reverse question, of how many draws a given fault needs.

The idea. Suppose that a sampler's CDF is off by a gap g at some point. By the
Dvoretzky-Kiefer-Wolfowitz inequality, the Kolmogorov-Smirnov test at level a fails any sample of n
values whose CDF is off by sqrt(log(2 / a) / 2n). By Hoeffding's inequality, luck takes more than
sqrt(log(1 / b) / 2n) from the gap at that point with a chance of at most b. So a gap of the two
together is caught with a chance of at least 1 - b. Lesson 07 gives the first inequality, and cites
Massart's proof of its constant.

The invariant. Every figure comes from a bound, and from the least share of alpha that its test can
get. So the true reach is at least as good as the one that is stated.
"""

import math
import numbers
from typing import Any

import numpy as np

from workbench.validation.battery import TESTS
from workbench.validation.battery.exact import ORDER_SHARE, read_alpha
from workbench.validation.battery.tails import smallest_cut_caught
from workbench.validation.data.arrangement import MOST_KEPT, Arrangement
from workbench.validation.data.summaries import Marginal
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.findings import Finding, Reach, note
from workbench.validation.values.grids import Recording

#: A fault counts as within reach if it would have failed with at least this chance.
POWER = 0.99
USUAL_ALPHA = "Measured data is usually judged at alpha=0.05."
#: The *blur* of a rounded law is the most probability that rounding puts on one value. With more
#: blur than this, the rounded values say little about the law.
MOST_BLUR = 0.45
#: So many thresholds between two rates are tried, to find the one that needs the fewest draws.
_THRESHOLDS = 200


def _least_alpha(test: str, alpha: float) -> float:
    """Return the least alpha that a test of distribution gets, which is when all tests apply."""
    weights = sum(each.weight for each in TESTS.values() if each.aspect == "distribution")
    return alpha * (1 - ORDER_SHARE) * TESTS[test].weight / weights


def least_values(alpha: float) -> int:
    """Return the fewest values that may pass.

    With so many, the Kolmogorov-Smirnov test is sure to refuse data that lies wholly on one side of
    the median, and so has a gap of one half.
    """
    return math.ceil(2 * math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))


def cdf_gap_caught(n: int, alpha: float, power: float) -> float:
    """Return a gap between CDFs that fails n values with a chance of at least `power`."""
    to_fail = math.sqrt(math.log(2 / _least_alpha("kolmogorov-smirnov", alpha)))
    luck = math.sqrt(-math.log1p(-power))
    return (to_fail + luck) / math.sqrt(2 * n)


def tail_mass_caught(n: int, alpha: float) -> float:
    """Return the probability of a tail whose absence from n values is certain to fail."""
    return smallest_cut_caught(n, _least_alpha("tails", alpha))


def _divergence(a: float, b: float) -> float:
    """Return the Kullback-Leibler divergence of a coin with rate a from one with rate b."""
    return a * math.log(a / b) + (1 - a) * (math.log1p(-a) - math.log1p(-b))


def _draws_for_rate(rate: float, wrong: float, alpha: float, power: float) -> float:
    """Return the draws that it takes to tell a coin of the `wrong` rate from one of `rate`.

    Say that we fail when the observed rate passes a threshold t between the two. By Chernoff's
    bound, n tosses of a coin with rate p get as far as t with a chance of at most
    exp(-n * divergence(t, p)). That must be small enough for both coins, and we take the best t.
    """
    alarm_nats = math.log(2 / _least_alpha("location", alpha))
    miss_nats = -math.log1p(-power)
    if not 0 < wrong < 1:  # The wrong coin always falls the same way, so it cannot be missed.
        return alarm_nats / -math.log(rate if wrong >= 1 else 1 - rate)
    thresholds = (rate + (wrong - rate) * step / _THRESHOLDS for step in range(1, _THRESHOLDS))
    return min(
        max(alarm_nats / _divergence(t, rate), miss_nats / _divergence(t, wrong))
        for t in thresholds
    )


def _draws_for_tail(mass: float, alpha: float) -> int:
    """Return the draws at which a missing tail of this probability is certain to fail."""
    n = 1
    # More draws let the test look at more depths, which share its alpha. So n is raised in turns.
    while True:
        caught = tail_mass_caught(n, alpha)
        if caught <= mass:
            return n
        n = max(math.ceil(n * math.log1p(-caught) / math.log1p(-mass)), n + 1)


def _read_fraction(name: str, value: Any, lowest: float = 1e-100) -> float:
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
    alpha = read_alpha(alpha)
    power = _read_fraction("power", power)
    needed: list[float] = []
    if cdf_gap is not None:
        # The gap that is caught shrinks as one over the square root of n.
        needed.append((cdf_gap_caught(1, alpha, power) / _read_fraction("cdf_gap", cdf_gap)) ** 2)
    if tail_mass is not None:
        needed.append(_draws_for_tail(_read_fraction("tail_mass", tail_mass), alpha))
    if (rate is None) != (rate_error is None):
        raise TypeError("rate and rate_error go together")
    if rate is not None:
        rate = _read_fraction("rate", rate)
        error = _read_fraction("rate_error", rate_error, lowest=1e-6 * min(rate, 1 - rate))
        possible = [wrong for wrong in (rate - error, rate + error) if 0 <= wrong <= 1]
        if not possible:
            raise ValueError(f"rate_error {error} takes rate {rate} out of [0, 1] on both sides")
        needed += [_draws_for_rate(rate, wrong, alpha, power) for wrong in possible]
    if not needed:
        raise TypeError("pass cdf_gap, tail_mass, or rate with rate_error")
    return max(math.ceil(max(needed)), least_values(alpha))


def on_the_law(marginal: Marginal, *, unfrozen: bool) -> list[Finding]:
    """Return the notes on how the law was taken. `unfrozen` means that it had no parameters."""
    support = marginal.support
    remarks = marginal.cells.law.remarks(support.n, support.lowest, support.highest)
    if unfrozen:
        remarks["unfrozen"] = (
            "The law came without parameters, so it was taken with loc 0 and scale 1, and not "
            "fitted. For another, give them, as in stats.expon(scale=2)."
        )
    return [note(code, text) for code, text in remarks.items()]


def _reach(marginal: Marginal, alpha: float, blur: float) -> Finding:
    """Make the note that says how small a fault these values would have shown."""
    n = marginal.sample.n
    outcomes = marginal.cells.law.outcomes
    # A gap can hide within what rounding merges, and between the points where a stream is counted.
    hidden = blur + (0 if marginal.whole else marginal.cells.unseen)
    gap = min(cdf_gap_caught(n, alpha, POWER) + hidden, 1)
    reach = Reach(gap, gap if outcomes == "labels" else tail_mass_caught(n, alpha))
    if outcomes == "numbers":
        fault = (
            f"a rate or a CDF that is off by {gap:.2g}, or a missing tail of probability "
            f"{reach.tail_mass:.2g}"
        )
    elif outcomes == "classes":
        fault = (
            f"a class's probability that is off by {gap:.2g}, or the loss of the first or last "
            f"classes with a joint probability of {reach.tail_mass:.2g}"
        )
    else:
        fault = f"an outcome's probability that is off by {gap:.2g}"
    text = f"With {POWER:.0%} certainty, this many values would have shown {fault}."
    return note("reach", f"{text} Smaller faults may remain.", details=reach._asdict(), reach=reach)


def not_examined(arrangement: Arrangement | None, unseen: list[str]) -> Finding:
    """Say what a pass did not look at. `unseen` holds each test's words for what it left out."""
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
    """Return a note on what "suspicious" means if any finding is so, and else an empty list."""
    if not any(finding.status == "suspicious" for finding in findings):
        return []
    text = "A p-value this small is unusual, but not below alpha. Draw more values if you can."
    return [note("suspicious", f"{text} {USUAL_ALPHA}")]


def _are_unexplained_integers(recording: Recording) -> bool:
    """Whether the values are integers, and the user has not said that they were rounded."""
    return recording.dtype.kind in "iu" and not recording.stated


def _too_coarse(how_much: str) -> str:
    return (
        "The values are integers, and the law is continuous. Rounded to integers, it puts "
        f"{how_much} on one of them, so they say little about it. If they were rounded on "
        "purpose, pass rounding=1; if not, give a discrete law."
    )


def doubt_about_integer_rows(law: RowLaw, recording: Recording) -> str:
    """Say why rows of integers cannot pass, if rounding hides most of a continuous law of rows.

    The text is empty if there is no such doubt. Only the quartiles need be tried, since a value
    that holds over a quarter of a law is one of its quartiles.
    """
    if law.marginals is None or not _are_unexplained_integers(recording):
        return ""
    quartiles = (np.round(law.marginals.ppf(share)) for share in (0.25, 0.5, 0.75))
    masses = [law.marginals.cdf(x + 0.5) - law.marginals.cdf(x - 0.5) for x in quartiles]
    blur = float(np.nanmax(masses))
    return "" if blur <= MOST_BLUR else _too_coarse(f"up to {blur:.0%}")


def on_the_evidence(
    findings: list[Finding], marginal: Marginal, alpha: float, recording: Recording
) -> list[Finding]:
    """Return the closing notes of a check in which nothing fails.

    The last note gives the reach, or else the reason why the values are not enough for a pass.
    """
    if any(finding.status == "fail" for finding in findings):
        return []
    notes = if_suspicious(findings)
    n = marginal.sample.n
    least = least_values(alpha)
    if n < least:
        text = f"{n:,} values are too few to judge; at this alpha it takes {least}."
        return [*notes, note("too-few", f"{text} {USUAL_ALPHA}")]
    law = marginal.cells.law
    blur = law.blur(marginal.cells.edges)
    if isinstance(law, ContinuousLaw) and _are_unexplained_integers(recording) and blur > MOST_BLUR:
        return [*notes, note("too-coarse", _too_coarse(f"{blur:.0%}"))]
    return [*notes, _reach(marginal, alpha, blur)]
