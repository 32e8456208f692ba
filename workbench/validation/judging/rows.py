"""Rows against a structured law.

A structure offers projections, totals and searches, and may ask that no row repeat. Each of these
is one way to judge it, and all the ways share one alpha equally. A chunk of rows is reduced to
summaries that add up, so arrays and streams take the same path.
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
from workbench.validation.battery.repeated_rows import MOST_ROWS, SeenRows, repeated_rows
from workbench.validation.battery.totals import judge_totals
from workbench.validation.data.summaries import Sums
from workbench.validation.judging.notes import MOST_BLUR, if_suspicious
from workbench.validation.judging.numbers import NumberCheck, Terms, finding_of
from workbench.validation.laws.structured.base import Projection, RowLaw, Structure, Suspect
from workbench.validation.reports.findings import Finding, note, worst_by_name
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.wording import listing, number

_MOST_POOLED = 2**53
#: Failures are shown in this order, and then those of projections, whose places count from 0.
_SUPPORT, _PLAIN_REPEAT, _TOTAL, _SEARCH = range(-4, 0)
_LAST = len(TESTS)


@dataclass(frozen=True)
class _RowSummary:
    n: int
    impossible: int
    example: str  # the first impossible row, and what is wrong with it

    def __add__(self, later: "_RowSummary") -> "_RowSummary":
        example = self.example or later.example
        return _RowSummary(self.n + later.n, self.impossible + later.impossible, example)


@dataclass(frozen=True)
class _Searched:
    """A search's worst suspect in so many chunks, which share its alpha equally."""

    suspect: Suspect
    chunks: int = 1

    def __add__(self, later: "_Searched") -> "_Searched":
        worst = later.suspect if later.suspect.pvalue < self.suspect.pvalue else self.suspect
        left_out = self.suspect.left_out or later.suspect.left_out
        return _Searched(worst._replace(left_out=left_out), self.chunks + later.chunks)


class _Layout(NamedTuple):
    """How the user's array holds the draws of a law. A stream's first axis has no end."""

    law: RowLaw
    shape: tuple[int, ...]

    def like_the_data(
        self, numbers: NDArray[Any], shape: tuple[int, ...], *, has_rows: bool
    ) -> NDArray[Any]:
        """Lay out a projection of a chunk of this shape, so that no axis of it is misnamed.

        One number for each value takes the data's shape. So do the first rows of such numbers, as
        far as they fill whole slices. Any other numbers become one sequence.
        """
        if numbers.size == math.prod(shape):
            return self.law.restored(numbers, shape)
        axes = self.law.draw_axes(len(shape))
        if has_rows and axes:
            slice_size = math.prod(shape) // shape[axes[0]]
            if slices := numbers.size // slice_size:
                shorter = (*shape[: axes[0]], slices, *shape[axes[0] + 1 :])
                return self.law.restored(numbers.ravel()[: slices * slice_size], shorter)
        return numbers.ravel()

    def draw(self, index: int) -> str:
        """Name a draw as the user would find it."""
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
    found = Finding("support", "pass", f"All {noun} can occur under the law.", 0.0, 1.0)
    if rows.impossible:
        text = f"{rows.impossible:,} of {rows.n:,} {noun} cannot occur, such as {rows.example}"
        found = Finding("support", "fail", text, rows.impossible, 0.0)
    code = single_values.IMPOSSIBLE if rows.impossible else CONSISTENT
    return replace(found, aspect="distribution", code=code, threshold=0.0)


def _about(name: str, finding: Finding) -> Finding:
    return replace(finding, message=f"For {name}: {finding.message}")


def _first_note(reports: dict[str, Report], code: str) -> list[Finding]:
    notes = ((name, own) for name, report in reports.items() for own in report.notes)
    return [_about(name, own) for name, own in notes if own.code == code][:1]


def _doubt_about_integers(law: RowLaw, recording: Recording) -> str:
    """Say why integers cannot pass as draws of this law, if rounding would hide most of it.

    A value that holds over a quarter of a law is one of its quartiles.
    """
    if law.marginals is None or recording.stated or recording.dtype.kind not in "iu":
        return ""
    quartiles = (np.round(law.marginals.ppf(share)) for share in (0.25, 0.5, 0.75))
    masses = [law.marginals.cdf(x + 0.5) - law.marginals.cdf(x - 0.5) for x in quartiles]
    blur = float(np.nanmax(masses))
    if blur <= MOST_BLUR:
        return ""
    return (
        f"The values are integers, and the law is continuous. Rounded to integers, it puts up to "
        f"{blur:.0%} on one of them, so they say little about it. If they were rounded on purpose, "
        "pass rounding=1; if not, give a discrete law."
    )


class _StructureCheck:
    def __init__(self, law: Structure, terms: Terms, layout: _Layout) -> None:
        self._law = law
        self._terms = terms
        self._layout = layout
        self._noun = "rows" if law.width > 1 else law.noun
        views = [view for view in law.projections if terms.ordered or not view.only_order]
        self._searches = [own for own in law.searches if terms.ordered or not own.needs_order]
        self._other_ways = len(law.totals) + len(self._searches) + int(law.log_chances is not None)
        self._share = 1 / (len(views) + self._other_ways)
        self._checks = [
            (view, NumberCheck(view.law, own))
            for view in views
            if (own := self._terms_of(view)).n <= _MOST_POOLED
        ]

    def _compares_only_columns(self, view: Projection) -> bool:
        """Even rows in no order must have the law's own dependence between their elements."""
        return not self._terms.ordered and view.ordered and view.pooled is None and view.per_row > 1

    def _terms_of(self, view: Projection) -> Terms:
        """Numbers that were computed from the data lie on no grid that we know."""
        terms = self._terms
        without = set() if view.raw else {"atoms"}
        # A test of order that the law makes for itself is not made again on its projections.
        without |= {search.name for search in self._law.searches if search.needs_order}
        if self._law.log_chances is not None:
            without.add("repeated-rows")
        if view.only_order:
            without |= {test.name for test in TESTS.values() if test.aspect == "distribution"}
        only_columns = self._compares_only_columns(view)
        if only_columns:
            without |= TESTS_OF_ORDER - {"element-pairs"}
        return replace(
            terms,
            only_columns=only_columns,
            n=max(
                math.ceil(min(terms.n, view.first_rows or terms.n) * (view.pooled or view.per_row)),
                1,
            ),
            whole=False,
            ordered=only_columns or (terms.ordered and view.ordered and view.pooled is None),
            recording=terms.recording if view.raw else Recording(),
            share=self._share,
            explains=terms.explains and view.explains,
            without=frozenset(without - {"support"}),
        )

    def _example(self, row: NDArray[Any]) -> str:
        rule, values = self._law.rule, listing(map(number, row[:7].tolist()))
        values = f"[{values}]" if row.size > 1 else values
        return f"{values}. {rule if isinstance(rule, str) else rule(row)}"

    def _projected(self, raw: Any, prepared: Any, shape: tuple[int, ...], start: int) -> Sums:
        views = Sums()
        for view, check in self._checks:
            if view.first_rows is not None and start >= view.first_rows:
                continue
            seen = view.of(raw if view.raw else prepared)
            if view.pooled is not None:
                counts = seen.astype(np.int64)
                views[view.name] = check.summarise(np.arange(seen.size), start, counts)
                continue
            if view.first_rows is not None:
                seen = seen[: view.first_rows - start]
            if self._compares_only_columns(view):
                seen = seen.reshape(-1, int(view.per_row))
            else:
                seen = self._layout.like_the_data(seen, shape, has_rows=view.first_rows is not None)
            views[view.name] = check.summarise(seen, int(start * view.per_row))
        return views

    def _searched(self, prepared: Any, places: NDArray[np.int64]) -> Sums:
        found = Sums()
        for index, search in enumerate(self._searches) if places.size else ():
            suspect = search.of(prepared)
            if suspect.rows:
                names = (self._layout.draw(int(places[row])) for row in suspect.rows)
                suspect = suspect._replace(text=suspect.text.format(*names))
            found[index] = _Searched(suspect)
        return found

    def summarise(self, chunk: NDArray[Any], shape: tuple[int, ...], start: int) -> Sums:
        """The chunk is arranged, and had this `shape` as it came. `start` rows came before it."""
        law, raw = self._law, chunk.reshape(-1, self._law.width)
        possible = law.possible(rows := law.read(raw))
        example = "" if possible.all() else self._example(rows[possible.argmin()])
        if example:
            raw, rows = raw[possible], rows[possible]
        places = start + np.flatnonzero(possible)
        seen = SeenRows()
        if law.log_chances is not None and places.size:
            keys = np.sort(rows, axis=1) if law.is_set else rows
            n, whole = self._terms.n, self._terms.whole
            seen = SeenRows.of(keys, places, n, law.log_chances, whole=whole)
        noise = np.random.default_rng([NOISE_SEED, start])
        if not self._terms.ordered:
            # Sorted or counted rows are independent draws again once they are shuffled.
            order = noise.permutation(len(rows))
            raw, rows, places = raw[order], rows[order], places[order]
        prepared = law.prepare(rows, noise)
        return Sums(
            rows=_RowSummary(possible.size, possible.size - len(rows), example),
            views=self._projected(raw, prepared, shape, start),
            totals=Sums(enumerate(own.of(prepared) for own in law.totals)),
            searches=self._searched(prepared, places),
            seen=seen,
        )

    def _finding(self, name: str, aspect: str, result: Result) -> Finding:
        pvalue = combined([result.pvalue], self._share)
        return finding_of(name, aspect, result, pvalue, self._terms.alpha)

    def _own_findings(self, total: Sums, n: int) -> Iterator[tuple[int, Finding]]:
        """Judge all but the projections, and give each finding its place among the failures."""
        if not n:
            return
        for own, sums in zip(self._law.totals, total["totals"].values(), strict=True):
            result = judge_totals(own, np.asarray(sums, np.float64), n)
            yield _TOTAL, self._finding(own.name, own.aspect, result)
        for search, searched in zip(self._searches, total["searches"].values(), strict=True):
            suspect = searched.suspect
            pvalue = combined([suspect.pvalue], 1 / searched.chunks)
            alarm = Alarm(search.code, suspect.text)
            result = Result(float(suspect.statistic), pvalue, search.pass_message, alarm)
            place = _SEARCH if search.leads else _LAST
            yield place, self._finding(search.name, search.aspect, result)
        if self._law.log_chances is not None:
            result = repeated_rows(total["seen"], n, self._noun, self._layout.draw)
            # Many repeats, each of them plausible, may only be a side effect of another fault.
            is_plain = result.details.get("chance", 1) <= self._terms.alpha
            finding = self._finding("repeated-rows", "independence", result)
            yield (_PLAIN_REPEAT if is_plain else _SEARCH), finding

    def _not_examined(self, reports: dict[str, Report], total: Sums) -> Finding:
        """Join what the projections, the searches and the law itself have left out."""
        fullest_first = sorted(self._checks, key=lambda own: (not own[0].ordered, -own[0].per_row))
        notes = (own for view, _ in fullest_first for own in reports[view.name].notes)
        parts = [own.message for own in notes if own.code == "not-examined"][:1]
        parts += [searched.suspect.left_out for searched in total["searches"].values()]
        parts.append(self._law.unexamined)
        parts += [
            f"For {view.name}, only the first {view.first_rows:,} rows were judged."
            for view, _ in self._checks
            if view.first_rows is not None and view.first_rows < self._terms.n
        ]
        if self._law.log_chances is None:
            parts.append("Rows that repeat were not sought.")
        elif not self._terms.whole and self._terms.n > MOST_ROWS:
            share = MOST_ROWS / self._terms.n
            parts.append(f"Repeats were sought among {100 * share:.2g}% of the {self._noun}.")
        if self._searches and not self._terms.whole:
            names = ", ".join(search.name for search in self._searches)
            parts.append(f"Some tests saw each chunk of the stream on its own: {names}.")
        return note("not-examined", " ".join(dict.fromkeys(filter(None, parts))))

    def _closing(self, reports: dict[str, Report]) -> tuple[bool, Finding]:
        """A few long rows can still be judged, by a projection that takes much from each."""
        if self._law.doubt:
            return False, note("too-coarse", self._law.doubt)
        names = [view.name for view, _ in self._checks if not view.only_order]
        fullest = max(names, key=lambda name: reports[name].n)
        name = next((name for name in names if reports[name].conclusive), fullest)
        return reports[name].conclusive, _about(name, reports[name].notes[-1])

    def report(self, total: Sums) -> Report:
        """Each test's row shows its worst projection."""
        law, rows = self._law, total["rows"]
        reports = {view.name: own.report(total["views"][view.name]) for view, own in self._checks}
        own = [(_SUPPORT, _support(rows, self._noun))]
        own += self._own_findings(total, rows.n - rows.impossible)
        projected = [
            (place, _about(name, row))
            for name, report in reports.items()
            for place, row in enumerate(report.findings)
            if row.pvalue is not None and (row.name != "support" or row.status == "fail")
        ]
        findings = worst_by_name(own + projected)
        resolution = _first_note(reports, "resolution")
        notes = list(resolution)
        conclusive = True
        if findings[0].status != "fail":
            conclusive, closing = self._closing(reports)
            notes += if_suspicious(findings)
            notes += [self._not_examined(reports, total), closing] if conclusive else [closing]
        pvalues = [report.pvalue for report in reports.values()] + [row.pvalue for _, row in own]
        counted = f"rows of {law.width:,} {law.noun}" if law.width > 1 else law.noun
        return Report(
            subject=f"{rows.n:,} {counted}",
            against=f"{law.description}, judged in {len(reports) + self._other_ways} ways",
            n=rows.n,
            alpha=self._terms.alpha,
            pvalue=min(pvalue or 0.0 for pvalue in pvalues),
            conclusive=conclusive,
            findings=findings + resolution,
            notes=notes,
        )


class RowCheck:
    """The first chunk settles the structures, since its dtype decides how the law is rounded.

    If the terms say `whole`, that chunk is all the data, and their n is not read.
    """

    def __init__(self, law: RowLaw, terms: Terms) -> None:
        self._law, self._terms = law, terms
        self._checks: list[_StructureCheck] = []

    def _start(self, chunk: NDArray[Any], dtype: np.dtype[Any], n: int) -> None:
        recording = self._terms.recording.of(dtype)
        terms = replace(self._terms, n=max(n, 1), recording=recording)
        doubt = _doubt_about_integers(self._law, recording)
        layout = _Layout(self._law, chunk.shape)
        self._checks = [
            _StructureCheck(replace(law, doubt=doubt or law.doubt), terms, layout)
            for law in self._law.structures(recording, terms.n)
        ]

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        """`start` and the terms' n count along a stream's first axis, which may hold more rows."""
        rows = self._law.arranged(chunk)
        count = rows.size // math.prod(self._law.shape)
        each = 1 if self._terms.whole else max(count // max(len(chunk), 1), 1)
        if not self._checks:
            self._start(chunk, rows.dtype, count if self._terms.whole else self._terms.n * each)
        summaries = (check.summarise(rows, chunk.shape, start * each) for check in self._checks)
        return Sums(enumerate(summaries))

    def report(self, total: Sums) -> Report:
        reports = map(_StructureCheck.report, self._checks, total.values())
        return max(reports, key=lambda report: (-len(report.failures), report.pvalue))
