"""Rows against a structured law: its projections and its totals share one alpha equally."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import support
from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.totals import judge_totals
from workbench.validation.data.sums import Sums
from workbench.validation.judging.judge import finding_of
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.laws.structured.base import Projection, RowLaw, Structure
from workbench.validation.reports.findings import Finding, note, worst_by_name
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import NOISE_SEED, Recording
from workbench.validation.values.wording import listing, number

_MOST_POOLED = 2**53


@dataclass(frozen=True)
class _Rows:
    n: int
    impossible: int
    example: str  # the first impossible row, and what is wrong with it

    def __add__(self, later: "_Rows") -> "_Rows":
        example = self.example or later.example
        return _Rows(self.n + later.n, self.impossible + later.impossible, example)


def _support(rows: _Rows, noun: str) -> Finding:
    found = Finding("support", "pass", f"All {noun} can occur under the law.", 0.0, 1.0)
    if rows.impossible:
        text = f"{rows.impossible:,} of {rows.n:,} {noun} cannot occur, such as {rows.example}"
        found = Finding("support", "fail", text, rows.impossible, 0.0)
    code = support.IMPOSSIBLE if rows.impossible else CONSISTENT
    return replace(found, aspect="distribution", code=code, threshold=0.0)


def _about(name: str, finding: Finding) -> Finding:
    return replace(finding, message=f"For {name}: {finding.message}")


class _StructureCheck:
    def __init__(self, law: Structure, terms: Terms) -> None:
        self._law, self._alpha = law, terms.alpha
        self._share = 1 / (len(law.projections) + len(law.totals))
        own = {view.name: self._terms(view, terms) for view in law.projections}
        self._checks = [
            (view, NumberCheck(view.law, own[view.name]))
            for view in law.projections
            if own[view.name].n <= _MOST_POOLED
        ]

    def _terms(self, view: Projection, terms: Terms) -> Terms:
        """Numbers that were computed from the data lie on no grid that we know."""
        return replace(
            terms,
            n=max(math.ceil(terms.n * (view.pooled or view.per_row)), 1),
            ordered=terms.ordered and view.ordered and view.pooled is None,
            recording=terms.recording if view.raw else Recording(),
            share=self._share,
            without=frozenset() if view.raw else frozenset({"atoms"}),
        )

    def _example(self, row: NDArray[Any]) -> str:
        rule, values = self._law.rule, listing(map(number, row[:7].tolist()))
        values = f"[{values}]" if row.size > 1 else values
        return f"{values}. {rule if isinstance(rule, str) else rule(row)}"

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        law, raw = self._law, chunk.reshape(-1, self._law.width)
        possible = law.possible(rows := law.read(raw))
        example = "" if possible.all() else self._example(rows[possible.argmin()])
        if example:
            raw, rows = raw[possible], rows[possible]
        prepared, views = law.prepare(rows, np.random.default_rng([NOISE_SEED, start])), Sums()
        for view, check in self._checks:
            seen, first = view.of(raw if view.raw else prepared), int(start * view.per_row)
            if view.pooled is not None:
                summary = check.summarise(np.arange(seen.size), start, seen.astype(np.int64))
            else:  # one number for each keeps the data's axes, to be tested along them
                is_each = seen.size == chunk.size
                summary = check.summarise(seen.reshape(chunk.shape) if is_each else seen, first)
            views[view.name] = summary
        totals = Sums(enumerate(own.of(prepared) for own in law.totals))
        counted = _Rows(possible.size, possible.size - len(rows), example)
        return Sums(rows=counted, views=views, totals=totals)

    def _totals(self, sums: Sums, n: int) -> Iterator[Finding]:
        for own, found in zip(self._law.totals, sums.values(), strict=True) if n else ():
            result = judge_totals(own, np.asarray(found, np.float64), n)
            pvalue = combined([result.pvalue], self._share)
            yield finding_of(own.name, own.aspect, result, pvalue, self._alpha)

    def _closing(self, reports: dict[str, Report]) -> tuple[bool, Finding]:
        """A few long rows can still be judged, by a projection that takes much from each."""
        if self._law.doubt:
            return False, note("too-coarse", self._law.doubt)
        fullest = max(reports, key=lambda name: reports[name].n)
        name = next((name for name, report in reports.items() if report.conclusive), fullest)
        return reports[name].conclusive, _about(name, reports[name].notes[-1])

    def report(self, total: Sums) -> Report:
        """Each test's row shows its worst projection."""
        law, rows = self._law, total["rows"]
        reports = {view.name: own.report(total["views"][view.name]) for view, own in self._checks}
        totals = list(self._totals(total["totals"], rows.n - rows.impossible))
        possible = _support(rows, "rows" if law.width > 1 else law.noun)
        found = [(-1, finding) for finding in totals] + [
            (place, _about(name, row))
            for name, report in reports.items()
            for place, row in enumerate(report.findings)
            if row.pvalue is not None and (row.name != "support" or row.status == "fail")
        ]
        findings = worst_by_name([(-2, possible), *found])
        conclusive, notes = True, []
        if findings[0].status != "fail":
            conclusive, closing = self._closing(reports)
            notes = [closing]
        pvalues = [own.pvalue for own in reports.values()] + [
            own.pvalue for own in (*totals, possible)
        ]
        return Report(
            subject=f"{rows.n:,} {f'rows of {law.width:,} ' * (law.width > 1)}{law.noun}",
            against=f"{law.description}, judged in {len(reports) + len(law.totals)} ways",
            n=rows.n,
            alpha=self._alpha,
            pvalue=min(pvalue or 0.0 for pvalue in pvalues),
            conclusive=conclusive,
            findings=findings,
            notes=notes,
        )


class RowCheck:
    """The first chunk settles the structures, since its dtype decides how the law is rounded."""

    def __init__(self, law: RowLaw, terms: Terms) -> None:
        self._law, self._terms = law, terms
        self._checks: list[_StructureCheck] = []

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
        """`start` and the terms' n count along a stream's first axis, which may hold more rows."""
        rows = self._law.arranged(chunk)
        each = max(rows.size // math.prod(self._law.shape) // max(len(chunk), 1), 1)
        if not self._checks:
            recording = self._terms.recording.of(rows.dtype)
            terms = replace(self._terms, n=self._terms.n * each, recording=recording)
            laws = self._law.structures(recording, terms.n)
            self._checks = [_StructureCheck(law, terms) for law in laws]
        return Sums(enumerate(check.summarise(rows, start * each) for check in self._checks))

    def report(self, total: Sums) -> Report:
        reports = map(_StructureCheck.report, self._checks, total.values())
        return max(reports, key=lambda report: (-len(report.failures), report.pvalue))
