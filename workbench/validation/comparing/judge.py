"""From two samples to a report."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from workbench.validation.battery import support
from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.comparing import differences
from workbench.validation.comparing.differences import DIFFERENCES
from workbench.validation.comparing.order import independence
from workbench.validation.comparing.pool import Pool, Side, pools
from workbench.validation.judging.judge import finding_of
from workbench.validation.judging.notes import POWER, if_suspicious
from workbench.validation.reports.findings import Finding, Reach, note, worst_by_name
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Grid

#: The part of alpha for each sample's independence.
_ORDER_SHARE = 0.08
#: Samples whose CDFs could be further apart than this, and not fail, are too small.
_MOST_GAP_TO_FAIL = 0.6


def _support(pool: Pool) -> Finding:
    infinite = [side.how_many(np.isinf(side.values)) for side in pool.sides]
    problems = [
        f"{count:,} of {side.name}'s {side.n:,} values are {what}."
        for side, endless in zip(pool.sides, infinite, strict=True)
        for count, what in (
            (side.how_many(np.isnan(side.values)), "NaN"),
            (endless * (not all(infinite)), "infinite, and none of the other's"),
        )
        if count
    ]
    calm = "No value is NaN, or infinite in one sample only."
    alarm = Alarm(support.NOT_FINITE, " ".join(problems))
    result = Result(len(problems), float(not problems), calm, alarm)
    return finding_of("support", "distribution", result, result.pvalue, 0.0)


def _tail_mass(pool: Pool, alpha: float) -> float:
    """A tail that only one sample has must hold more of its values than luck explains."""
    each = alpha / (2 * max(differences.tail_cuts(pool).size, 1))
    needed = np.log(each) / np.log(np.divide(pool.sizes, pool.total)) * differences.TAIL_GROWTH + 2
    return min(float((stats.gamma.ppf(POWER, needed) / pool.sizes).max()), 1)


def _closing(pool: Pool, alphas: dict[str, float]) -> Finding:
    """By Serfling's inequality for the test, and Hoeffding's for the samples."""
    unit = 1 / math.sqrt(2 * pool.worth)
    if pool.labels is None:
        alpha = alphas["kolmogorov-smirnov"] / max(differences.cdf_cuts(pool).size, 1)
        between_cuts = 0.5 / math.sqrt(pool.worth)
    else:  # a label that is off by a gap holds a part of the pooled values, and so of alpha
        alpha, between_cuts = alphas["single-values"] * unit * min(pool.sizes) / pool.total, 0
    to_fail = unit * math.sqrt(math.log(2 / alpha) * (1 + 1 / max(pool.sizes)))
    if to_fail > _MOST_GAP_TO_FAIL:
        text = (
            f"{pool.sizes[0]:,} and {pool.sizes[1]:,} values are too few to compare at this alpha."
        )
        return note("too-few", f"{text} Measured data is usually judged at alpha=0.05.")
    gap = min(to_fail + between_cuts + unit * math.sqrt(-math.log1p(-POWER)), 1)
    reach, fault = Reach(gap, gap), f"an outcome whose probabilities differ by {gap:.2g}"
    if pool.labels is None:
        reach = Reach(gap, _tail_mass(pool, alphas["tails"]))
        fault = (
            f"CDFs that differ by {gap:.2g}, or a tail of probability {reach.tail_mass:.2g} that "
            "one sample lacks"
        )
    text = f"With {POWER:.0%} certainty, this many values would have shown {fault}."
    text += " Smaller differences may remain, and so may a fault that both share."
    return note("reach", text, details=reach._asdict(), reach=reach)


def _remarks(pool: Pool) -> Iterator[Finding]:
    if pool.values.size > 100 and np.array_equal(pool.sides[0].values, pool.sides[1].values):
        yield note("identical", "The samples are identical, value for value.")


def _distributions(pool: Pool, alpha: float, share: float) -> Report:
    own = {name: test for name, test in DIFFERENCES.items() if test.applies(pool)}
    total, rows, skipped = sum(test.weight for test in own.values()), [(90, _support(pool))], []
    alphas = {name: alpha * share * test.weight / total for name, test in own.items()}
    for name, test in own.items() if min(pool.sizes) else ():
        try:
            result = test.run(pool)
        except CannotRun as reason:
            skipped.append(Finding(name, "skipped", str(reason), code="cannot-run"))
            continue
        row = finding_of(name, "distribution", result, result.pvalue, alphas[name])
        rows.append((result.alarm.telling or test.telling, row))
    rows.sort(key=lambda row: -row[0] - 1 if row[1].status == "fail" else 0)
    findings = [row for _, row in rows]
    shares = [(row.threshold or alpha) / alpha for row in findings]
    closing = [] if findings[0].status == "fail" else [_closing(pool, alphas)]
    a, b = pool.sides
    return Report(
        subject=f"{a.n:,} values in a, and {b.n:,} in b",
        against=f"any, if it is the same for both{pool.how}",
        n=a.n + b.n,
        alpha=alpha,
        pvalue=combined([row.pvalue or 0 for row in findings], shares),
        conclusive=all(own.reach for own in closing),
        findings=findings,
        notes=[*_remarks(pool), *closing],
        skipped=skipped,
    )


def _place(row: Finding) -> tuple[bool, bool]:
    """Failures first, and first among them those that void the other tests."""
    is_off = row.status == "fail"
    return not is_off, is_off and row.name in DIFFERENCES


@np.errstate(all="ignore")
def judge_samples(a: Side, b: Side, grid: Grid | None, alpha: float, *, ordered: bool) -> Report:
    tested = [i for i, side in enumerate((a, b)) if ordered and side.counts is None]
    tried = []
    for pool in pools(a, b, grid):
        tried.append((pool, _distributions(pool, alpha, 1 - _ORDER_SHARE * len(tested))))
        if all(row.status == "pass" for row in tried[-1][1].findings):
            break
    pool, report = max(tried, key=lambda each: (-len(each[1].failures), each[1].pvalue))
    each = [independence(pool, pool.sides[i], alpha, _ORDER_SHARE) for i in tested if pool.total]
    of_order = worst_by_name((0, row) for _, rows in each for row in rows)
    findings = sorted(report.findings + of_order, key=_place)
    notes = [] if findings[0].status == "fail" else if_suspicious(findings) + report.notes
    pvalue = min([report.pvalue, *(pvalue for pvalue, _ in each)])
    return replace(report, findings=findings, pvalue=pvalue, notes=notes)
