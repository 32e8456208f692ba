"""Judging whole rows, such as shuffles or vectors of counts, against a structured law.

The problem. There are far too many possible rows to count how often each occurs.

The idea. A law of rows describes itself as a `Structure`, which offers *ways* to judge it:

- A *projection* turns rows into single numbers whose law is known exactly. In a shuffle of 52
  cards, the first card is uniform on 52 classes. Each projection gets a `NumberCheck` of its own.
- A *total* is a set of sums over the rows, each with a known law.
- A *search* looks through more places than could be listed, and pays for them in its p-value.
- A *survey* is a search that is made once, in what all the chunks have added up to.
- A law that can bound the chance of any one row also lets us ask whether rows repeat too often.

Before any of those, a row that breaks the law's rule fails the test `support`, and is set aside.
A chunk of rows is reduced to summaries that add up, so arrays and streams take the same path.

The invariant. The ways share alpha equally. Each p-value is multiplied by their number before it is
shown, so the report's p-value is simply the least. docs/laws.md lists the ways of each law.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import TESTS, TESTS_OF_ORDER, single_values
from workbench.validation.battery.base import CONSISTENT, Alarm, Result
from workbench.validation.battery.exact import combined
from workbench.validation.battery.repeated_rows import MOST_ROWS, RememberedRows, repeated_rows
from workbench.validation.battery.totals import judge_totals
from workbench.validation.data.summaries import Sums
from workbench.validation.judging import widening
from workbench.validation.judging.notes import doubt_about_integer_rows, if_suspicious
from workbench.validation.judging.numbers import CheckSettings, NumberCheck, finding_of
from workbench.validation.laws.structured.base import Projection, RowLaw, Structure, Suspect
from workbench.validation.reports.findings import Finding, note, worst_by_name
from workbench.validation.reports.report import Report, best_of_laws, build_report, misfit_of_report
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.wording import listing, number

#: A projection of more draws than this is left out, since float64 cannot count them exactly.
_MOST_POOLED = 2**53
#: Failures are shown in this order, and then those of projections, whose places count from 0.
_SUPPORT, _PLAIN_REPEAT, _TOTAL, _SEARCH = range(-4, 0)
_AFTER_PROJECTIONS = len(TESTS)


@dataclass(frozen=True)
class _RowSummary:
    """How many rows there were, and how many of them the law rules out."""

    n: int
    impossible: int
    #: The first impossible row, and what is wrong with it.
    example: str

    def __add__(self, later: "_RowSummary") -> "_RowSummary":
        example = self.example or later.example
        return _RowSummary(self.n + later.n, self.impossible + later.impossible, example)


@dataclass(frozen=True)
class _WorstSuspect:
    """A search's worst suspect in so many chunks, which share the search's alpha equally."""

    suspect: Suspect
    chunks: int = 1

    def __add__(self, later: "_WorstSuspect") -> "_WorstSuspect":
        worst = later.suspect if later.suspect.pvalue < self.suspect.pvalue else self.suspect
        left_out = self.suspect.left_out or later.suspect.left_out
        return _WorstSuspect(worst._replace(left_out=left_out), self.chunks + later.chunks)


class _DrawLayout(NamedTuple):
    """How the user's array, of this shape, holds the draws of a law. A stream has no last row.

    The check works on a plain matrix, with one draw in each row. The user's array may have more
    axes, or hold its draws along other ones, and a finding must speak of the array as the user
    knows it.
    """

    law: RowLaw
    shape: tuple[int, ...]

    def like_the_data(
        self, numbers: NDArray[Any], shape: tuple[int, ...], *, has_rows: bool
    ) -> NDArray[Any]:
        """Lay out numbers that were computed from a chunk of this shape.

        The tests of order name the axes of what they are given, so an axis is kept only if it is
        one of the data's. One number for each value takes the data's shape. With `has_rows`, the
        numbers come from only the first rows, and keep that shape as far as they fill whole slices
        of it. Any other numbers become one sequence.
        """
        if numbers.size == math.prod(shape):
            return self.law.restored(numbers, shape)
        axes = self.law.draw_axes(len(shape))
        if has_rows and axes:
            slice_size = math.prod(shape) // shape[axes[0]]
            slices = numbers.size // slice_size
            if slices:
                shorter = (*shape[: axes[0]], slices, *shape[axes[0] + 1 :])
                return self.law.restored(numbers.ravel()[: slices * slice_size], shorter)
        return numbers.ravel()

    def name_draw(self, index: int) -> str:
        """Name a draw as the user would find it, such as "row 7" or "the draw at [2, 1, :]"."""
        axes = self.law.draw_axes(len(self.shape))
        if not axes:
            return "the only row"
        places = [":"] * len(self.shape)
        for axis in reversed(axes[1:]):
            index, place = divmod(index, self.shape[axis])
            places[axis] = str(place)
        places[axes[0]] = str(index)
        if len(axes) == 1 and len(places) <= 2:
            noun = "value" if len(places) == 1 else ("row", "column")[axes[0]]
            return f"{noun} {index:,}"
        return f"the draw at [{', '.join(places)}]"


def _support(rows: _RowSummary, noun: str) -> Finding:
    """Report the impossible rows. One of them is proof, so this test spends no alpha."""
    if rows.impossible:
        text = f"{rows.impossible:,} of {rows.n:,} {noun} cannot occur, such as {rows.example}"
        code = single_values.IMPOSSIBLE
        row = Finding("support", "fail", text, statistic=rows.impossible, pvalue=0.0, code=code)
    else:
        text = f"All {noun} can occur under the law."
        row = Finding("support", "pass", text, statistic=0.0, pvalue=1.0, code=CONSISTENT)
    return replace(row, aspect="distribution", threshold=0.0)


def _about(projection_name: str, finding: Finding) -> Finding:
    return replace(finding, message=f"For {projection_name}: {finding.message}")


def _first_note(reports: dict[str, Report], code: str) -> list[Finding]:
    """Return the first note with this code in any projection's report, or an empty list."""
    for name, report in reports.items():
        for remark in report.notes:
            if remark.code == code:
                return [_about(name, remark)]
    return []


class _StructureCheck:
    """A check of rows against one structure, in all the ways that the structure offers."""

    def __init__(self, law: Structure, settings: CheckSettings, layout: _DrawLayout) -> None:
        self._law = law
        self._settings = settings
        self._layout = layout
        self._noun = law.draw_noun if law.width > 1 else law.noun
        projections = [each for each in law.projections if settings.ordered or not each.only_order]
        self._searches = [each for each in law.searches if settings.ordered or not each.needs_order]
        self._surveys = law.surveys if settings.ordered else ()
        self._other_ways = len(law.totals) + len(self._searches) + len(self._surveys)
        self._other_ways += int(law.log_chances is not None)
        self._share = 1 / max(len(projections) + self._other_ways, 1)
        self._checks: list[tuple[Projection, NumberCheck]] = []
        for projection in projections:
            its_settings = self._settings_of(projection)
            if its_settings.n <= _MOST_POOLED:
                self._checks.append((projection, NumberCheck(projection.law, its_settings)))

    def _compares_only_columns(self, projection: Projection) -> bool:
        """Even if the rows have no order, the numbers within one row must be independent."""
        has_columns = projection.pooled is None and projection.per_row > 1
        return not self._settings.ordered and projection.ordered and has_columns

    def _tests_left_out(self, projection: Projection) -> frozenset[str]:
        # Numbers that were computed from the data lie on no grid that we know.
        without = set() if projection.raw else {"atoms"}
        # A test of order that the law makes for itself is not made again on its projections.
        without |= {search.name for search in self._law.searches if search.needs_order}
        if self._law.log_chances is not None:
            without.add("repeated-rows")
        if projection.only_order:
            without |= {test.name for test in TESTS.values() if test.aspect == "distribution"}
        if self._compares_only_columns(projection):
            without |= TESTS_OF_ORDER - {"element-pairs"}
        return frozenset(without - {"support"})

    def _settings_of(self, projection: Projection) -> CheckSettings:
        settings = self._settings
        rows = min(settings.n, projection.first_rows or settings.n)
        only_columns = self._compares_only_columns(projection)
        has_order = settings.ordered and projection.ordered and projection.pooled is None
        return replace(
            settings,
            n=max(math.ceil(rows * (projection.pooled or projection.per_row)), 1),
            whole=False,
            ordered=only_columns or has_order,
            only_columns=only_columns,
            recording=settings.recording if projection.raw else Recording(),
            share=self._share,
            explains=settings.explains and projection.explains,
            without=self._tests_left_out(projection),
        )

    def _describe_impossible(self, row: NDArray[Any]) -> str:
        rule = self._law.rule
        values = listing(map(number, row[:7].tolist()))
        values = f"[{values}]" if row.size > 1 else values
        return f"{values}. {rule if isinstance(rule, str) else rule(row)}"

    def _project(self, raw: Any, prepared: Any, shape: tuple[int, ...], start: int) -> Sums:
        """Summarise each projection of a chunk, under the projection's name."""
        summaries = Sums()
        for projection, check in self._checks:
            first_rows = projection.first_rows
            if first_rows is not None and start >= first_rows:
                continue
            numbers = projection.of(raw if projection.raw else prepared)
            if projection.pooled is not None:
                counts = numbers.astype(np.int64)
                summaries[projection.name] = check.summarise(np.arange(counts.size), start, counts)
                continue
            if first_rows is not None:
                numbers = numbers[: first_rows - start]
            if self._compares_only_columns(projection):
                numbers = numbers.reshape(-1, int(projection.per_row))
            else:
                has_rows = first_rows is not None
                numbers = self._layout.like_the_data(numbers, shape, has_rows=has_rows)
            summaries[projection.name] = check.summarise(numbers, int(start * projection.per_row))
        return summaries

    def _search(self, prepared: Any, places: NDArray[np.int64]) -> Sums:
        """Run each search on a chunk. `places` gives each row's index in all the data."""
        found = Sums()
        if not places.size:
            return found
        for index, search in enumerate(self._searches):
            suspect = search.of(prepared)
            if suspect.rows:
                names = (self._layout.name_draw(int(places[row])) for row in suspect.rows)
                suspect = suspect._replace(text=suspect.text.format(*names))
            found[index] = _WorstSuspect(suspect)
        return found

    def _remember_rows(self, rows: NDArray[Any], places: NDArray[np.int64]) -> RememberedRows:
        """Keep what is needed to find rows that repeat, if the law allows that test."""
        law = self._law
        if law.log_chances is None or not places.size:
            return RememberedRows()
        keys = np.sort(rows, axis=1) if law.is_set else rows
        settings = self._settings
        return RememberedRows.of(keys, places, settings.n, law.log_chances, whole=settings.whole)

    def summarise(self, chunk: NDArray[Any], shape: tuple[int, ...], start: int) -> Sums:
        """Summarise a chunk that has `start` rows before it.

        The chunk has been arranged with a draw's axes last. It had this `shape` as it came.
        """
        law = self._law
        raw = chunk.reshape(-1, law.width)
        rows = law.read(raw)
        possible = law.possible(rows)
        example = ""
        if not possible.all():
            example = self._describe_impossible(rows[possible.argmin()])
            raw, rows = raw[possible], rows[possible]
        places = start + np.flatnonzero(possible)
        remembered = self._remember_rows(rows, places)
        noise = np.random.default_rng([NOISE_SEED, start])
        if not self._settings.ordered:
            # Sorted or counted rows are independent draws again once they are shuffled.
            order = noise.permutation(len(rows))
            raw, rows, places = raw[order], rows[order], places[order]
        prepared = law.prepare(rows, noise)
        return Sums(
            rows=_RowSummary(possible.size, possible.size - len(rows), example),
            projections=self._project(raw, prepared, shape, start),
            totals=Sums(enumerate(totals.of(prepared) for totals in law.totals)),
            searches=self._search(prepared, places),
            surveys=Sums(
                (each.name, each.surveyor.summarise(prepared, start)) for each in self._surveys
            ),
            remembered=remembered,
        )

    def _finding(self, name: str, aspect: str, result: Result) -> Finding:
        pvalue = combined([widening.widened(result.pvalue, self._settings.slack)], self._share)
        return finding_of(name, aspect, result, pvalue, self._settings.alpha)

    def _direct_findings(
        self, total: Sums, surveyed: list[Suspect]
    ) -> Iterator[tuple[int, Finding]]:
        """Judge all but the projections, and give each finding its place among the failures."""
        yield _SUPPORT, _support(total["rows"], self._noun)
        n = total["rows"].n - total["rows"].impossible
        if not n:
            return
        for totals, sums in zip(self._law.totals, total["totals"].values(), strict=True):
            result = judge_totals(totals, np.asarray(sums, np.float64), n)
            yield _TOTAL, self._finding(totals.name, totals.aspect, result)
        for search, worst in zip(self._searches, total["searches"].values(), strict=True):
            suspect = worst.suspect
            pvalue = combined([suspect.pvalue], 1 / worst.chunks)
            alarm = Alarm(search.code, suspect.text)
            result = Result(float(suspect.statistic), pvalue, search.pass_message, alarm)
            place = _SEARCH if search.leads else _AFTER_PROJECTIONS
            yield place, self._finding(search.name, search.aspect, result)
        for survey, suspect in zip(self._surveys, surveyed, strict=True):
            alarm = Alarm(survey.code, suspect.text)
            result = Result(float(suspect.statistic), suspect.pvalue, survey.pass_message, alarm)
            yield _AFTER_PROJECTIONS, self._finding(survey.name, "independence", result)
        if self._law.log_chances is not None:
            result = repeated_rows(total["remembered"], n, self._noun, self._layout.name_draw)
            # Many repeats, each of them plausible, may only be a side effect of another fault.
            is_plain = result.details.get("chance", 1) <= self._settings.alpha
            finding = self._finding("repeated-rows", "independence", result)
            yield (_PLAIN_REPEAT if is_plain else _SEARCH), finding

    def _not_examined(self, reports: dict[str, Report], suspects: list[Suspect]) -> Finding:
        """Join what the projections, the searches and the law itself have left out."""
        settings = self._settings
        projections = [projection for projection, _ in self._checks]
        # Only one projection's note is kept: that of the one which was tested most fully.
        fullest_first = sorted(projections, key=lambda each: (not each.ordered, -each.per_row))
        remarks = (remark for each in fullest_first for remark in reports[each.name].notes)
        parts = [remark.message for remark in remarks if remark.code == "not-examined"][:1]
        parts += [suspect.left_out for suspect in suspects]
        parts.append(self._law.unexamined)
        parts += [
            f"For {each.name}, only the first {each.first_rows:,} rows were judged."
            for each in projections
            if each.first_rows is not None and each.first_rows < settings.n
        ]
        if self._law.log_chances is None:
            parts.append("Rows that repeat were not sought.")
        elif not settings.whole and settings.n > MOST_ROWS:
            share = MOST_ROWS / settings.n
            parts.append(f"Repeats were sought among {100 * share:.2g}% of the {self._noun}.")
        if self._searches and not settings.whole:
            names = ", ".join(search.name for search in self._searches)
            parts.append(f"Some tests saw each chunk of the stream on its own: {names}.")
        return note("not-examined", " ".join(dict.fromkeys(filter(None, parts))))

    def _closing_notes(self, reports: dict[str, Report], suspects: list[Suspect]) -> list[Finding]:
        """Say what rows that did not fail have shown, or why they cannot pass.

        One conclusive projection is enough. So a few long rows can still pass, by a projection that
        takes many numbers from each.
        """
        if self._law.doubt:
            return [note("too-coarse", self._law.doubt)]
        names = [projection.name for projection, _ in self._checks if not projection.only_order]
        for name in names:
            if reports[name].conclusive:
                reach = _about(name, reports[name].notes[-1])
                return [self._not_examined(reports, suspects), reach]
        fullest = max(names, key=lambda name: reports[name].n)
        return [_about(fullest, reports[fullest].notes[-1])]

    def report(self, total: Sums) -> Report:
        """Judge the sum of all summaries. A test run on several projections shows its worst."""
        law = self._law
        reports = {
            projection.name: check.report(total["projections"][projection.name])
            for projection, check in self._checks
        }
        surveyed = [each.surveyor.judge(total["surveys"][each.name]) for each in self._surveys]
        direct = list(self._direct_findings(total, surveyed))
        projected = [
            (place, _about(name, row))
            for name, report in reports.items()
            for place, row in enumerate(report.findings)
            if row.pvalue is not None and (row.name != "support" or row.status == "fail")
        ]
        findings = worst_by_name(direct + projected)
        on_the_grid = _first_note(reports, "resolution")
        notes = on_the_grid + widening.notes_on(self._layout.law.error, self._settings.slack)
        if findings[0].status != "fail":
            searched = [worst.suspect for worst in total["searches"].values()]
            notes += if_suspicious(findings) + self._closing_notes(reports, searched + surveyed)

        pvalues = [report.pvalue for report in reports.values()] + [row.pvalue for _, row in direct]
        n = total["rows"].n
        what = f"{law.draw_noun} of {law.width:,} {law.noun}" if law.width > 1 else law.noun
        ways = len(reports) + self._other_ways
        return build_report(
            findings + on_the_grid,
            subject=f"{n:,} {what}",
            against=f"{law.description}, judged in {ways} {'way' if ways == 1 else 'ways'}",
            n=n,
            alpha=self._settings.alpha,
            pvalue=min(pvalue or 0.0 for pvalue in pvalues),
            notes=notes,
        )


class RowCheck:
    """One check of rows: summarise each chunk, add the summaries, and ask for a report.

    The first chunk settles the structures, since its dtype decides how the law is rounded. There
    are several structures where sound samplers differ, and the rows must fit one. If the settings
    say `whole`, the first chunk is all the data, and the settings' `n` is not read.
    """

    def __init__(self, law: RowLaw, settings: CheckSettings) -> None:
        self._law = law
        self._settings = settings
        self._checks: list[_StructureCheck] = []

    def _start(self, shape: tuple[int, ...], dtype: np.dtype[Any], n: int) -> None:
        recording = self._settings.recording.of(dtype)
        slack = widening.slack_of(self._law.error, n)
        settings = replace(self._settings, n=max(n, 1), recording=recording, slack=slack)
        doubt = doubt_about_integer_rows(self._law, recording)
        layout = _DrawLayout(self._law, shape)
        self._checks = [
            _StructureCheck(replace(structure, doubt=doubt or structure.doubt), settings, layout)
            for structure in self._law.structures(recording, settings.n)
        ]

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        """Summarise a chunk against every structure.

        `start` and the settings' `n` count slices along a stream's first axis, and one such slice
        may hold several rows.
        """
        rows = self._law.arranged(chunk)
        rows_in_chunk = rows.size // math.prod(self._law.shape)
        if self._settings.whole:
            rows_in_all = rows_in_chunk
        else:
            rows_in_a_slice = max(rows_in_chunk // max(len(chunk), 1), 1)
            rows_in_all = self._settings.n * rows_in_a_slice
            start *= rows_in_a_slice
        if not self._checks:
            self._start(chunk.shape, rows.dtype, rows_in_all)
        return Sums(enumerate(check.summarise(rows, chunk.shape, start) for check in self._checks))

    def report(self, total: Sums) -> Report:
        """Judge the sum of all chunks' summaries, against the structure that fits it best."""
        reports = map(_StructureCheck.report, self._checks, total.values())
        return best_of_laws(reports, misfit=misfit_of_report)
