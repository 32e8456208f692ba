"""From two samples of single values to the findings on their distributions."""

from dataclasses import replace
from typing import NamedTuple

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.comparing import reach
from workbench.validation.comparing.differences import DIFFERENCES, IN_SORTED_ORDER, shares_of_alpha
from workbench.validation.comparing.pool import Pool
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side
from workbench.validation.judging.judge import finding_of
from workbench.validation.reports.findings import Finding

#: The code of notes that each hold a phrase. A pass gathers them into one note.
NOT_EXAMINED = "not-examined"


class Outcome(NamedTuple):
    """What the tests of distribution found on one scale. `notes` hold only if nothing fails."""

    findings: list[Finding]
    skipped: list[Finding]
    notes: list[Finding]
    scale: Scale


def _as_one(results: dict[str, Result], alphas: dict[str, float]) -> tuple[Result, float]:
    """Make one result of the tests that need an order, which fails exactly when one of them does.

    Labels get those tests too, so that naming the classes does not change a verdict. Five rows on
    the tails and the spread of words would only puzzle a reader.
    """
    alpha = sum(alphas[name] for name in results)
    worst = min(results, key=lambda name: results[name].pvalue / alphas[name])
    result = results[worst]
    pvalue = combined([result.pvalue], alphas[worst] / alpha)
    alarm = Alarm("counts-off", IN_SORTED_ORDER + result.alarm.text)
    calm = "No stretch of the labels, in sorted order, is commoner in one sample."
    return Result(result.statistic, pvalue, calm, alarm), alpha


def compare_values(a: Side, b: Side, scale: Scale, alpha: float) -> Outcome:
    """`alpha` is what all these tests may spend together."""
    pool = Pool.of_sides(a, b, scale)
    if not min(pool.sizes):  # a sample is all NaN
        return Outcome([], [], [], scale)
    alphas = {name: alpha * share for name, share in shares_of_alpha(pool).items()}
    results: dict[str, Result] = {}
    of_sorted_labels: dict[str, Result] = {}
    skipped = []
    for name in alphas:
        test = DIFFERENCES[name]
        is_folded = test.needs_order and pool.labels is not None
        try:
            result = test.run(pool)
        except CannotRun as reason:
            if not is_folded:
                skipped.append(Finding(name, "skipped", str(reason), code="cannot-run"))
            continue
        alarm = result.alarm._replace(telling=result.alarm.telling or test.telling)
        (of_sorted_labels if is_folded else results)[name] = replace(result, alarm=alarm)
    if of_sorted_labels:
        results["sorted-labels"], alphas["sorted-labels"] = _as_one(of_sorted_labels, alphas)

    def place(row: Finding) -> int:
        """The most telling failure comes first."""
        return -1 - (results[row.name].alarm.telling or 0) if row.status == "fail" else 0

    findings = [
        finding_of(name, "distribution", result, result.pvalue, alphas[name])
        for name, result in results.items()
    ]
    return Outcome(sorted(findings, key=place), skipped, [reach.of_values(pool, alphas)], scale)
