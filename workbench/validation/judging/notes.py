"""What a reader should know beside the findings: above all, what a pass has seen."""

from workbench.validation.data.arrangement import MOST_KEPT, Arrangement
from workbench.validation.data.marginals import Marginal
from workbench.validation.judging import power
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.reports.findings import Finding, Reach, note
from workbench.validation.values.grids import Recording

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
    gap = min(power.cdf_gap_caught(n, alpha, POWER) + hidden, 1)
    reach = Reach(gap, gap if outcomes == "labels" else power.tail_mass_caught(n, alpha))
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
    if arrangement is not None:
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
    if n < (least := power.least_values(alpha)):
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
