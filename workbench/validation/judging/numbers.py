"""Judging single numbers against one law.

The problem. The data may be one array, or a stream too long to hold, whose chunks are read by
several workers. Two dozen tests must run on it, and a correct sampler must fail any of them with a
chance of at most alpha in all.

The idea. `NumberCheck.summarise` reduces a chunk to a summary, and summaries add up. From their
sum, `NumberCheck.report` runs every test that applies. An array is simply a stream of one chunk,
whose summary may keep all the values.

The invariant. Each test's *share* of alpha is fixed without looking at the values, and the shares
sum to at most 1. With alpha = 0.05, a test whose share is 0.2 fails at a p-value of 0.01 or less.
The report's p-value is the least p-value over its share, so it is at most alpha exactly when some
test fails. This is the weighted Bonferroni bound; each test in battery/ states its weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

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
from workbench.validation.judging import notes, widening
from workbench.validation.judging.resolution import Resolution, find_resolution
from workbench.validation.laws.base import Law
from workbench.validation.laws.reading import (
    fitted_normal,
    is_normal_family,
    is_unfrozen,
    sound_laws,
)
from workbench.validation.laws.tables import TableLaw
from workbench.validation.reports.findings import Finding, status_of
from workbench.validation.reports.report import Report, best_of_laws, build_report, misfit_of_report
from workbench.validation.values.grids import Recording
from workbench.validation.values.sample import Counts, Sample

#: Of a stream, the chunks that begin among so many values are kept, to see which values repeat.
_KEPT_VALUES = 2**20
#: A summary holds each test's counts under the test's name. Under this name beside them stand the
#: pieces of the data that are kept in order, for the searches.
_PIECES = "pieces"
_UNORDERED = Finding("serial-dependence", "skipped", "The values have no order.", code="unordered")

#: A test gives a result, or the reason why it could not run.
_Answer: TypeAlias = Result | CannotRun


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    """All that is settled about a check before its values are judged.

    `check` sets what the user asked for, and the pipeline adds the size of the data. A check of
    rows, or a comparison, derives the settings of the smaller checks that it is made of.
    """

    alpha: float
    #: The dtype and the rounding with which the values were recorded.
    recording: Recording = field(default_factory=Recording)
    #: Whether the order of the values means something, so that their independence can be tested.
    ordered: bool = True
    #: The pipeline hands on only every `thin`-th draw.
    thin: int = 1

    #: The number of draws that will be judged, in all chunks together.
    n: int = 1
    #: Whether the data comes as one chunk that may be kept. If not, memory must not grow with `n`.
    whole: bool = False

    #: This check's share of alpha, where it is one of several. Its p-values allow for the others.
    share: float = 1
    #: How far to widen the tests, where the numbers come from rows of an integrated law.
    slack: float = 0
    #: The names of tests to leave out.
    without: frozenset[str] = frozenset()
    #: Whether the values are rows in no order, of which only the columns are to be compared.
    only_columns: bool = False
    #: Whether findings may name the options of `check`, which an audit does not take.
    advises: bool = False
    #: Whether findings may name a likely cause. The usual ones do not hold for derived numbers.
    explains: bool = True

    @property
    def budget(self) -> float:
        """The part of alpha that this check may spend."""
        return self.alpha * self.share


def finding_of(name: str, aspect: str, result: Result, pvalue: float, threshold: float) -> Finding:
    """Turn a test's result into a row of a report, which fails if `pvalue` is at most `threshold`.

    `pvalue` is the result's own, or that p-value raised to allow for other checks.
    """
    status = status_of(pvalue, threshold)
    alarm = Alarm(CONSISTENT, result.pass_message) if status == "pass" else result.alarm
    cause = alarm.cause if status == "fail" else ""
    return Finding(
        name,
        status,
        f"{alarm.text} This is typical of {cause}." if cause else alarm.text,
        statistic=result.statistic,
        pvalue=pvalue,
        textbook_pvalue=result.textbook_pvalue,
        details=result.details,
        aspect=aspect,
        code=alarm.code,
        cause=cause,
        threshold=threshold,
    )


def skipped_finding(name: str, reason: CannotRun) -> Finding:
    """Make the row of a test that had nothing to work on."""
    return Finding(name, "skipped", str(reason), code="cannot-run")


def _shares(tests: list[Test]) -> dict[str, float]:
    """Divide alpha between the two aspects, and then by weight among the tests of each aspect."""
    weights = {"distribution": 0.0, "independence": 0.0}
    for test in tests:
        weights[test.aspect] += test.weight
    for_order = ORDER_SHARE if weights["distribution"] else 1
    parts = {"distribution": 1 - for_order, "independence": for_order}
    return {
        test.name: parts[test.aspect] * test.weight / (weights[test.aspect] or 1) for test in tests
    }


class _JudgedTest(NamedTuple):
    """A test that ran, with its result and the row of the report that was made from that."""

    test: Test
    result: Result
    finding: Finding

    def place(self) -> tuple[float, ...]:
        """Sort failures first, and first among them the one that says most about the cause."""
        if self.finding.status != "fail":
            return (1,)
        alarm = self.result.alarm
        priority = self.test.priority if alarm.priority is None else alarm.priority
        return (0, -priority, -self.result.strength, self.result.pvalue)


def _describe_data(marginal: Marginal) -> str:
    law = marginal.cells.law
    support = marginal.support
    text = f"{support.n:,} values"
    if support.n > support.not_finite and law.outcomes != "labels":
        text += f" from {law.name(support.lowest)} to {law.name(support.highest)}"
    return text


def _distribution_fits(report: Report) -> bool:
    return all(row.status == "pass" for row in report.findings if row.aspect == "distribution")


class NumberCheck:
    """One check of single numbers: summarise each chunk, add the summaries, and ask for a report.

    The first chunk settles what is counted, since its dtype decides how the law is rounded. After
    that chunk the check no longer changes, and copies of it can summarise chunks on other workers.
    """

    def __init__(self, law: Any, settings: CheckSettings) -> None:
        self._given_law = law
        self._settings = settings
        #: The laws that a sound sampler may follow, rounded as the data is.
        self._laws: list[Law] = []
        #: For a stream, the places at which each of those laws has the values counted.
        self._cells: list[Cells] = []
        self._grouping: Grouping | None = None
        self._resolution: Resolution | None = None

    @property
    def _tests(self) -> list[Test]:
        return [test for name, test in TESTS.items() if name not in self._settings.without]

    def _start(self, chunk: NDArray[Any], counts: Counts | None) -> Values:
        """Settle all that depends on the first chunk, and return that chunk's values."""
        recording = self._settings.recording.of(chunk.dtype)
        settings = self._settings = replace(self._settings, recording=recording)
        if is_normal_family(self._given_law):
            values = Values.of(chunk, np.ascontiguousarray(chunk, np.float64), counts)
            self._laws = [fitted_normal(values.sample, recording.grid)]
        else:
            self._laws = sound_laws(self._given_law, recording)
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        if not settings.whole:
            self._cells = [Cells(law, settings.n) for law in self._laws]
        if settings.ordered:
            self._grouping = self._grouping_of(values.sample)
        if "atoms" not in settings.without:
            as_given = replace(recording, dtype=chunk.dtype)
            self._resolution = find_resolution(
                values.read, self._laws[0], as_given, advises=settings.advises
            )
        return values

    def _grouping_of(self, first: Sample) -> Grouping:
        """Group by the data's quantiles if all the data is at hand, and else by the law's."""
        law = self._laws[0]
        if self._settings.whole:
            points = first.values
            cdf = first.ranks[1:] / max(first.n, 1)
        else:
            points = self._cells[0].points
            cdf = law.at_most(points)
        return Grouping(law, points, cdf, first, self._settings.n)

    def _count_for_tests(self, screened: Screened, start: int) -> Sums:
        """Let each test count what it needs from a chunk."""
        tests = self._tests
        counted = {test.name: test.tally(screened) for test in tests}
        if self._grouping:
            values = screened.values
            are_all_finite = values.sample.n == values.read.size
            in_order = Chunk(
                values.read if are_all_finite else values.read[np.isfinite(values.read)],
                start,
                self._grouping,
                self._settings.budget,
                is_whole=values.n == self._settings.n and not start,
            )
            counted[_PIECES] = pieces_of(in_order)
            for test in tests:
                if test.aspect == "independence":
                    counted[test.name] = test.count(in_order)
        return Sums(counted)

    def summarise(self, chunk: NDArray[Any], start: int = 0, counts: Counts | None = None) -> Sums:
        """Summarise a chunk that has `start` values before it.

        If `counts` is given, it says how often each of the chunk's values occurred.
        """
        if self._laws:
            values = Values.of(chunk, self._laws[0].read(chunk), counts)
        else:
            values = self._start(chunk, counts)
        screened = Screened(values, self._laws[0])
        summary = Sums(counted=self._count_for_tests(screened, start))
        if self._settings.whole:
            return summary + Sums(screened=screened)
        by_law = [screened, *(Screened(values, law) for law in self._laws[1:])]
        summary["cells"] = Sums(enumerate(map(Cells.count, self._cells, by_law)))
        # A table's cells count every single value already, so none need be kept.
        if start < _KEPT_VALUES and not isinstance(screened.law, TableLaw):
            summary["kept"] = [values.sample]
        return summary

    def _marginals(self, total: Sums) -> Iterator[Marginal]:
        """Yield the values without their order, set against each of the laws in turn."""
        if self._settings.whole:
            yield Marginal.of_all(total["screened"])
            for law in self._laws[1:]:
                yield Marginal.of_all(Screened(total["screened"].values, law))
            return
        kept = Sample.joined(total["kept"]) if "kept" in total else None
        for cells, counts in zip(self._cells, total["cells"].values(), strict=True):
            possible = None if kept is None else possible_part(kept, cells.law)
            yield Marginal.of_counts(cells, counts, possible)

    def _run_tests(
        self, shared: Evidence, counted: Sums, remembered: dict[str, _Answer]
    ) -> Iterator[tuple[Test, _Answer]]:
        """Run every test that applies.

        A test that reads only the order gives the same answer for every law, so its answer is kept
        in `remembered` for the next law.
        """
        for test in self._tests:
            if test.aspect == "independence" and self._grouping is None:
                continue
            evidence = replace(shared, counted=counted.get(test.name))
            if not test.applies(evidence):
                continue
            try:
                answer = remembered.get(test.name) or test.run(evidence)
            except CannotRun as reason:
                answer = reason
            counts_order = test.count is not Test.count
            if test.searches or counts_order:
                remembered[test.name] = answer
            yield test, answer

    def _finding(self, test: Test, result: Result, share: float) -> Finding:
        """Make a test's row, with as much cause and advice as the settings allow."""
        settings = self._settings
        alarm = result.alarm if settings.explains else result.alarm._replace(cause="")
        if settings.advises and alarm.advice:
            alarm = alarm._replace(text=f"{alarm.text} {alarm.advice}")
        row = finding_of(
            test.name,
            test.aspect,
            replace(result, alarm=alarm),
            pvalue=combined([result.pvalue], settings.share),
            threshold=settings.alpha * share,
        )
        is_off = row.status != "pass" and test.aspect == "distribution" and test.weight
        if is_off and self._resolution and self._resolution.grids:
            hint = "Rounding may be the cause: see the resolution row."
            return replace(row, message=f"{row.message} {hint}")
        return row

    def _report_for_law(self, evidence: Evidence, answers: list[tuple[Test, _Answer]]) -> Report:
        settings = self._settings
        marginal = evidence.marginal
        share_of = _shares([test for test, _ in answers])
        own_slack = widening.slack_of(evidence.law.error, marginal.support.n)
        slack = max(own_slack, settings.slack)
        judged = []
        skipped = []
        for test, answer in answers:
            if isinstance(answer, CannotRun):
                skipped.append(skipped_finding(test.name, answer))
            else:
                # A test without weight fails only on proof, which no integral affects.
                pvalue = widening.widened(answer.pvalue, slack if test.weight else 0)
                result = replace(answer, pvalue=pvalue)
                finding = self._finding(test, result, share_of[test.name])
                judged.append(_JudgedTest(test, result, finding))
        if not self._grouping:
            skipped.append(_UNORDERED)
        findings = [each.finding for each in sorted(judged, key=_JudgedTest.place)]

        on_the_grid = [self._resolution.note] if self._resolution else []
        on_the_law = notes.on_the_law(marginal, unfrozen=is_unfrozen(self._given_law))
        on_the_law += widening.notes_on(evidence.law.error, own_slack)
        budget = widening.narrowed(settings.budget, slack)
        closing = notes.on_the_evidence(findings, marginal, budget, settings.recording)
        if closing and closing[-1].reach:
            unseen = [each.result.unseen for each in judged if each.result.unseen]
            closing.insert(-1, notes.not_examined(evidence.arrangement, unseen))

        shares = [settings.share * share_of[each.test.name] for each in judged]
        return build_report(
            findings + on_the_grid,
            subject=_describe_data(marginal),
            against=evidence.law.description,
            n=marginal.support.n,
            alpha=settings.alpha,
            pvalue=combined([each.result.pvalue for each in judged], shares),
            notes=[*on_the_grid, *on_the_law, *closing],
            skipped=skipped,
        )

    def _reports(self, total: Sums) -> Iterator[Report]:
        """Yield a report for each of the laws that a sound sampler may follow."""
        counted = total["counted"]
        arrangement = None
        if self._grouping:
            arrangement = Arrangement.of(
                counted[_PIECES], self._grouping, only_columns=self._settings.only_columns
            )
        remembered: dict[str, _Answer] = {}
        for marginal in self._marginals(total):
            evidence = Evidence(
                marginal,
                alpha=self._settings.budget,
                fitted=is_normal_family(self._given_law),
                resolution=self._resolution.grids if self._resolution else (),
                grouping=self._grouping,
                arrangement=arrangement,
            )
            answers = list(self._run_tests(evidence, counted, remembered))
            yield self._report_for_law(evidence, answers)

    def report(self, total: Sums) -> Report:
        """Judge the sum of all chunks' summaries, against the law that fits it best."""
        return best_of_laws(
            self._reports(total), misfit=misfit_of_report, is_good_enough=_distribution_fits
        )
