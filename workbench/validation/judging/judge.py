"""From summaries to a report: which tests run, their shares of alpha, and their order."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from workbench.validation.battery import TESTS
from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.data.groups import Grouping
from workbench.validation.data.marginals import Marginal
from workbench.validation.data.sums import Sums
from workbench.validation.judging import notes
from workbench.validation.judging.resolution import Resolution
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, status_of
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording

_UNORDERED = Finding("serial-dependence", "skipped", "The values have no order.", code="unordered")


@dataclass(frozen=True)
class Setting:
    """What is known once the first chunk is seen. `fitted` and `unfrozen` say how the law came."""

    alpha: float
    share: float
    recording: Recording
    fitted: bool
    unfrozen: bool
    resolution: Resolution | None
    grouping: Grouping | None
    tests: list[str]


def _place(test: Test, result: Result, finding: Finding) -> tuple[float, ...]:
    """Failures come first, and first among them the one that says most about the cause."""
    telling = test.telling if result.alarm.telling is None else result.alarm.telling
    return (0, -telling, result.pvalue) if finding.status == "fail" else (1,)


def finding_of(name: str, aspect: str, result: Result, pvalue: float, threshold: float) -> Finding:
    status = status_of(pvalue, threshold)
    code, message, cause, _ = Alarm(CONSISTENT, result.calm) if status == "pass" else result.alarm
    cause = cause if status == "fail" else ""
    message += f" This is typical of {cause}." if cause else ""
    numbers = (result.statistic, pvalue, result.textbook_pvalue, result.details)
    return Finding(name, status, message, *numbers, aspect, code, cause, threshold=threshold)


@dataclass
class Judge:
    """`counted` holds, by name, what each test has counted."""

    setting: Setting
    counted: Sums
    _by_count: dict[str, Result | CannotRun] = field(default_factory=dict)

    def _results(self, marginal: Marginal) -> Iterable[tuple[Test, Result | CannotRun]]:
        given = self.setting
        shared = Evidence(marginal, given.alpha * given.share, given.fitted, (), given.grouping)
        if found := given.resolution:
            shared = replace(shared, resolution=found.grids, grain=found.grain)
        for name in given.tests:
            test, evidence = TESTS[name], replace(shared, counted=self.counted.get(name))
            if test.aspect == "independence" and given.grouping is None:
                continue
            if not test.applies(evidence):
                continue
            try:
                result = self._by_count.get(name) or test.run(evidence)
            except CannotRun as reason:
                result = reason
            if test.count is not Test.count:  # the same for every law that the data may follow
                self._by_count[name] = result
            yield test, result

    def _finding(self, test: Test, result: Result, share: float) -> Finding:
        given = self.setting
        pvalue, threshold = combined([result.pvalue], given.share), given.alpha * share
        row = finding_of(test.name, test.aspect, result, pvalue, threshold)
        is_off = row.status != "pass" and test.aspect == "distribution" and test.weight
        if given.resolution and is_off:
            hint = "Rounding may be the cause: see the resolution row."
            return replace(row, message=f"{row.message} {hint}")
        return row

    def report(self, marginal: Marginal) -> Report:
        given, results = self.setting, list(self._results(marginal))
        total = sum(test.weight for test, _ in results)
        ran = [(test, own) for test, own in results if isinstance(own, Result)]
        rows = [(test, own, self._finding(test, own, test.weight / total)) for test, own in ran]
        findings = [finding for *_, finding in sorted(rows, key=lambda row: _place(*row))]
        skipped = [
            Finding(test.name, "skipped", str(reason), code="cannot-run")
            for test, reason in results
            if isinstance(reason, CannotRun)
        ]
        law, support = marginal.cells.law, marginal.support
        subject = f"{support.n:,} values"
        if support.n > support.not_finite and law.outcomes != "labels":
            subject += f" from {law.name(support.lowest)} to {law.name(support.highest)}"
        grid = [given.resolution.note] if given.resolution else []
        remarks = notes.on_the_law(marginal, unfrozen=given.unfrozen)
        alpha = given.alpha * given.share
        closing = notes.on_the_evidence(findings, marginal, alpha, given.recording)
        shares = [given.share * test.weight / total for test, _ in ran]
        return Report(
            subject=subject,
            against=law.description,
            n=support.n,
            alpha=given.alpha,
            pvalue=combined([own.pvalue for _, own in ran], shares),
            conclusive=not any(note.code in INCONCLUSIVE for note in closing),
            findings=findings + grid,
            notes=[*grid, *remarks, *closing],
            skipped=skipped if given.grouping else [*skipped, _UNORDERED],
        )

    def best_report(self, marginals: Iterable[Marginal]) -> Report:
        """A sound sampler follows one of the laws, so taking the best fit adds no false alarms."""
        reports = []
        for marginal in marginals:
            reports.append(self.report(marginal))
            if all(f.status == "pass" for f in reports[-1].findings if f.aspect == "distribution"):
                break
        return max(reports, key=lambda report: (-len(report.failures), report.pvalue))
