"""Single numbers against one law: from chunks to summaries, and from their sum to a report.

From summaries to a report: which tests run, their shares of alpha, and their order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import TESTS
from workbench.validation.battery.base import CONSISTENT, Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.exact import ORDER_SHARE, combined
from workbench.validation.data.arrangement import Arrangement, pieces_of
from workbench.validation.data.summaries import (
    Cells,
    Chunk,
    Grouping,
    Marginal,
    Screened,
    Sums,
    Values,
    possible_part,
)
from workbench.validation.judging import notes
from workbench.validation.judging.resolution import Resolution, resolution
from workbench.validation.laws.reading import (
    fitted_normal,
    is_normal_family,
    is_unfrozen,
    sound_laws,
)
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, status_of
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Counts, Sample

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
    #: Whether findings may name the options of `check`, and likely causes.
    advises: bool
    explains: bool


def _place(test: Test, result: Result, finding: Finding) -> tuple[float, ...]:
    """Failures come first, and first among them the one that says most about the cause."""
    telling = test.priority if result.alarm.priority is None else result.alarm.priority
    return (0, -telling, -result.strength, result.pvalue) if finding.status == "fail" else (1,)


def _shares(tests: list[Test]) -> dict[str, float]:
    """Each test's part of alpha: its aspect's part, by its weight among that aspect's tests."""
    weights = {"distribution": 0.0, "independence": 0.0}
    for test in tests:
        weights[test.aspect] += test.weight
    for_order = ORDER_SHARE if weights["distribution"] else 1
    parts = {"distribution": 1 - for_order, "independence": for_order}
    return {
        test.name: parts[test.aspect] * test.weight / (weights[test.aspect] or 1) for test in tests
    }


def finding_of(name: str, aspect: str, result: Result, pvalue: float, threshold: float) -> Finding:
    status = status_of(pvalue, threshold)
    alarm = Alarm(CONSISTENT, result.pass_message) if status == "pass" else result.alarm
    code, message = alarm.code, alarm.text
    cause = alarm.cause if status == "fail" else ""
    message += f" This is typical of {cause}." if cause else ""
    numbers = (result.statistic, pvalue, result.textbook_pvalue, result.details)
    return Finding(name, status, message, *numbers, aspect, code, cause, threshold=threshold)


@dataclass
class Judge:
    """`counted` holds, by name, what each test has counted."""

    setting: Setting
    counted: Sums
    arrangement: Arrangement | None
    _by_count: dict[str, Result | CannotRun] = field(default_factory=dict)

    def _results(self, marginal: Marginal) -> Iterable[tuple[Test, Result | CannotRun]]:
        given = self.setting
        shared = Evidence(
            marginal,
            given.alpha * given.share,
            given.fitted,
            resolution=given.resolution.grids if given.resolution else (),
            grouping=given.grouping,
            arrangement=self.arrangement,
        )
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
            # These are the same for every law that the data may follow.
            if test.searches or test.count is not Test.count:
                self._by_count[name] = result
            yield test, result

    def _finding(self, test: Test, result: Result, share: float) -> Finding:
        given = self.setting
        pvalue, threshold = combined([result.pvalue], given.share), given.alpha * share
        alarm = result.alarm if given.explains else result.alarm._replace(cause="")
        if given.advises and alarm.advice:
            alarm = alarm._replace(text=f"{alarm.text} {alarm.advice}")
        row = finding_of(test.name, test.aspect, replace(result, alarm=alarm), pvalue, threshold)
        is_off = row.status != "pass" and test.aspect == "distribution" and test.weight
        if given.resolution and given.resolution.grids and is_off:
            hint = "Rounding may be the cause: see the resolution row."
            return replace(row, message=f"{row.message} {hint}")
        return row

    def report(self, marginal: Marginal) -> Report:
        given, results = self.setting, list(self._results(marginal))
        share_of = _shares([test for test, _ in results])
        ran = [(test, own) for test, own in results if isinstance(own, Result)]
        rows = [(test, own, self._finding(test, own, share_of[test.name])) for test, own in ran]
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
        if closing and closing[-1].reach:
            unseen = [own.unseen for _, own in ran if own.unseen]
            closing.insert(-1, notes.not_examined(self.arrangement, unseen))
        shares = [given.share * share_of[test.name] for test, _ in ran]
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


#: Of a stream, the chunks that begin among so many values are kept, to see which values repeat.
_KEPT_VALUES = 2**20
#: Beside what each test has counted, under its name, stand the pieces that the searches keep.
_PIECES = "pieces"


@dataclass(frozen=True)
class Terms:
    """With `whole`, the data comes in one chunk. Otherwise memory must not grow with `n`."""

    n: int
    whole: bool
    recording: Recording
    ordered: bool
    alpha: float
    #: This check's part of alpha, where it is one of several. Its p-values allow for the others.
    share: float = 1
    #: The names of tests to leave out.
    without: frozenset[str] = frozenset()
    #: Whether findings may name the options of `check`, which an audit does not take.
    advises: bool = False
    #: Whether findings may name a likely cause. The usual ones do not hold for derived numbers.
    explains: bool = True
    #: Whether the values are rows in no order, of which only the columns are to be compared.
    only_columns: bool = False


class NumberCheck:
    """The first chunk settles what to count, since its dtype decides how the law is rounded."""

    def __init__(self, law: Any, terms: Terms) -> None:
        self._law, self._terms, self._started = law, terms, False

    def _start(self, chunk: NDArray[Any], counts: Counts | None) -> Values:
        terms = self._terms
        recording = terms.recording.of(chunk.dtype)
        as_given = replace(recording, dtype=chunk.dtype)
        if fitted := is_normal_family(self._law):
            values = Values.of(chunk, np.ascontiguousarray(chunk, np.float64), counts)
            self._laws = [fitted_normal(values.sample, recording.grid)]
        else:
            self._laws = sound_laws(self._law, recording)
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        self._cells = [] if terms.whole else [Cells(law, terms.n) for law in self._laws]
        law, first, grouping, self._started = self._laws[0], values.sample, None, True
        if terms.ordered:
            points = first.values if terms.whole else self._cells[0].points
            cdf = first.ranks[1:] / max(first.n, 1) if terms.whole else law.at_most(points)
            grouping = Grouping(law, points, cdf, first, terms.n)
        judges_atoms = "atoms" not in terms.without
        found = None
        if judges_atoms:
            found = resolution(values.read, law, as_given, advises=terms.advises)
        tests = [name for name in TESTS if name not in terms.without]
        unfrozen = is_unfrozen(self._law)
        self._setting = Setting(
            terms.alpha,
            terms.share,
            recording,
            fitted,
            unfrozen,
            found,
            grouping,
            tests,
            advises=terms.advises,
            explains=terms.explains,
        )
        return values

    def _counted(self, seen: Screened, start: int) -> Sums:
        tests = [TESTS[name] for name in self._setting.tests]
        counted = {test.name: test.tally(seen) for test in tests}
        if grouping := self._setting.grouping:
            read = seen.values.read
            finite = read if seen.values.sample.n == read.size else read[np.isfinite(read)]
            alpha = self._terms.alpha * self._terms.share
            run = Chunk(
                finite,
                start,
                grouping,
                alpha,
                is_whole=seen.values.n == self._terms.n and not start,
            )
            counted[_PIECES] = pieces_of(run)
            of_order = (test for test in tests if test.aspect == "independence")
            counted |= {test.name: test.count(run) for test in of_order}
        return Sums(counted)

    def summarise(self, chunk: NDArray[Any], start: int = 0, counts: Counts | None = None) -> Sums:
        if self._started:
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        else:
            values = self._start(chunk, counts)
        first = Screened(values, self._laws[0])
        summary = Sums(counted=self._counted(first, start))
        if self._terms.whole:
            return summary + Sums(seen=first)
        each = [first, *(Screened(values, law) for law in self._laws[1:])]
        summary["cells"] = Sums(enumerate(map(Cells.count, self._cells, each)))
        if start < _KEPT_VALUES and not isinstance(first.law, TableLaw):  # whose cells tell all
            summary["kept"] = [values.sample]
        return summary

    def _marginals(self, total: Sums) -> Iterator[Marginal]:
        if self._terms.whole:
            yield Marginal.of_all(total["seen"])
            for law in self._laws[1:]:
                yield Marginal.of_all(Screened(total["seen"].values, law))
            return
        kept = Sample.joined(total["kept"]) if "kept" in total else None
        for cells, counts in zip(self._cells, total["cells"].values(), strict=True):
            yield Marginal.of_counts(cells, counts, kept and possible_part(kept, cells.law))

    def report(self, total: Sums) -> Report:
        counted, grouping = total["counted"], self._setting.grouping
        arrangement = None
        if grouping:
            only_columns = self._terms.only_columns
            arrangement = Arrangement.of(counted[_PIECES], grouping, only_columns=only_columns)
        return Judge(self._setting, counted, arrangement).best_report(self._marginals(total))
