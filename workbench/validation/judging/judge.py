"""From summaries to a report: which tests run, their shares of alpha, and the notes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from workbench.validation.battery import TESTS
from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.data.groups import Grouping
from workbench.validation.data.marginals import Marginal
from workbench.validation.data.sums import Sums
from workbench.validation.judging import power
from workbench.validation.laws.tables import LabelLaw
from workbench.validation.reports.findings import SUSPICIOUS_BELOW, Finding, Reach, note, status_of
from workbench.validation.reports.report import Report

_POWER = 0.99
_USUAL_ALPHA = "Measured data is usually judged at alpha=0.05."
_UNORDERED = Finding("serial-dependence", "skipped", "The values have no order.", code="unordered")


def _notes(findings: list[Finding], marginal: Marginal, alpha: float) -> Iterable[Finding]:
    n, statuses = marginal.sample.n, {finding.status for finding in findings}
    if "fail" in statuses:
        return
    if "suspicious" in statuses:
        text = "A p-value this small is unusual, but not below alpha. Draw more values if you can."
        yield note("suspicious", f"{text} {_USUAL_ALPHA}")
    if marginal.support.highest == marginal.cells.law.open_end:
        text = "Some values equal the upper bound, as float64 rounding allows on so narrow a range."
        yield note("upper-bound", text)
    if n < (least := power.least_values(alpha)):
        text = f"{n:,} values are too few to judge; at this alpha it takes {least}."
        yield note("too-few", f"{text} {_USUAL_ALPHA}")
        return
    reach = Reach(power.cdf_gap_caught(n, alpha, _POWER), power.tail_mass_caught(n, alpha))
    text = (
        f"With {_POWER:.0%} certainty, this many values would have shown a rate or a CDF that is "
        f"off by {reach.cdf_gap:.2g}, or a missing tail of probability {reach.tail_mass:.2g}. "
        "Smaller faults may remain."
    )
    yield note("reach", text, details=reach._asdict(), reach=reach)


@dataclass
class Judge:
    """`counted` holds, by name, what each test of independence has counted."""

    alpha: float
    fitted: bool
    resolution: Finding | None
    grouping: Grouping | None
    counted: Sums
    _of_order: dict[str, Result | CannotRun] = field(default_factory=dict)

    def _results(self, marginal: Marginal) -> Iterable[tuple[Test, Result | CannotRun]]:
        shared = Evidence(marginal, self.alpha, self.fitted, self.grouping)
        for name, test in TESTS.items():
            evidence = replace(shared, counted=self.counted.get(name))
            if test.aspect == "independence" and self.grouping is None:
                continue
            if not test.applies(evidence):
                continue
            try:
                result = self._of_order.get(name) or test.run(evidence)
            except CannotRun as reason:
                result = reason
            if test.aspect == "independence":  # the same for every law that the data may follow
                self._of_order[name] = result
            yield test, result

    def _finding(self, test: Test, result: Result, share: float) -> Finding:
        status = status_of(result.pvalue, self.alpha, share)
        if status == "pass" and result.pvalue < SUSPICIOUS_BELOW:
            status = "suspicious"
        code, message, cause = Alarm(CONSISTENT, result.calm) if status == "pass" else result.alarm
        message += f" This is typical of {cause}." if cause else ""
        if self.resolution and status != "pass" and test.aspect == "distribution" and test.weight:
            message += " Rounding may be the cause: see the resolution row."
        numbers = (result.statistic, result.pvalue, result.textbook_pvalue)
        return Finding(
            test.name, status, message, *numbers, result.details, test.aspect, code, cause
        )

    def report(self, marginal: Marginal) -> Report:
        results = list(self._results(marginal))
        total = sum(test.weight for test, _ in results)
        ran = [(test, own, test.weight / total) for test, own in results if isinstance(own, Result)]
        findings = [self._finding(*each) for each in ran]
        skipped = [
            Finding(test.name, "skipped", str(reason), code="cannot-run")
            for test, reason in results
            if isinstance(reason, CannotRun)
        ]
        law, support, grid = (
            marginal.cells.law,
            marginal.support,
            [*filter(None, [self.resolution])],
        )
        subject = f"{support.n:,} values"
        if marginal.sample.n and not isinstance(law, LabelLaw):
            subject += f" from {law.name(support.lowest)} to {law.name(support.highest)}"
        return Report(
            subject=subject,
            against=law.description,
            n=support.n,
            alpha=self.alpha,
            pvalue=combined([own.pvalue for _, own, _ in ran], [share for *_, share in ran]),
            conclusive=marginal.sample.n >= power.least_values(self.alpha),
            findings=findings + grid,
            notes=[*grid, *_notes(findings, marginal, self.alpha)],
            skipped=skipped if self.grouping else [*skipped, _UNORDERED],
        )

    def best_report(self, marginals: Iterable[Marginal]) -> Report:
        """A sound sampler follows one of the laws, so taking the best fit adds no false alarms."""
        reports = []
        for marginal in marginals:
            reports.append(self.report(marginal))
            if all(f.status == "pass" for f in reports[-1].findings if f.aspect == "distribution"):
                break
        return max(reports, key=lambda report: (-len(report.failures), report.pvalue))
