"""Rows against a structured law: each projection is judged as single numbers, under one alpha."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import support
from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.data.sums import Sums
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.laws.structured.base import Structure
from workbench.validation.reports.findings import SUSPICIOUS_BELOW, Finding
from workbench.validation.reports.report import Report

_SEVERITY = ("fail", "suspicious", "pass")
_MOST_POOLED = 2**53


@dataclass(frozen=True)
class _Rows:
    n: int
    impossible: int
    example: list[float]  # the start of the first impossible row

    def __add__(self, later: "_Rows") -> "_Rows":
        example = self.example or later.example
        return _Rows(self.n + later.n, self.impossible + later.impossible, example)


class RowCheck:
    def __init__(self, law: Structure, terms: Terms) -> None:
        self._law, self._alpha, self._share = law, terms.alpha, 1 / len(law.projections)
        each = replace(terms, rounding=None, alpha=terms.alpha * self._share)
        self._checks = []
        for view in law.projections:
            n, ordered = max(terms.n * (view.pooled or 1), 1), terms.ordered and view.pooled is None
            if n <= _MOST_POOLED:
                self._checks.append(
                    (view, NumberCheck(view.law, replace(each, n=n, ordered=ordered)))
                )

    def summarise(self, chunk: NDArray[Any]) -> Sums:
        width, noun = self._law.width, self._law.noun
        if chunk.shape[-1:] != (width,):
            raise ValueError(
                f"source must hold rows of {width} {noun}, but has shape {chunk.shape}"
            )
        rows = chunk.reshape(-1, width).astype(np.float64)
        possible = self._law.possible(rows)
        example = [] if possible.all() else rows[possible.argmin(), :12].tolist()
        rows, views = rows[possible], Sums()
        for view, check in self._checks:
            seen = view.of(rows)
            views[view.name] = (
                check.summarise(seen)
                if view.pooled is None
                else check.summarise(np.arange(seen.size), seen.astype(np.int64))
            )
        return Sums(rows=_Rows(possible.size, possible.size - len(rows), example), views=views)

    def _support(self, rows: _Rows) -> Finding:
        found = Finding("support", "pass", "Every row can occur under the law.", 0.0, 1.0)
        if rows.impossible:
            example = ", ".join(f"{x:.13g}" for x in rows.example)
            text = f"{rows.impossible:,} of {rows.n:,} rows cannot occur, such as [{example}]."
            found = Finding("support", "fail", f"{text} {self._law.rule}", rows.impossible, 0.0)
        code = support.IMPOSSIBLE if rows.impossible else CONSISTENT
        return replace(found, aspect="distribution", code=code)

    def _for_the_whole(self, name: str, finding: Finding) -> Finding:
        pvalue = combined([finding.pvalue or 0], self._share)
        is_calm = finding.status == "suspicious" and pvalue >= SUSPICIOUS_BELOW
        finding = replace(finding, status="pass", code=CONSISTENT, cause="") if is_calm else finding
        return replace(finding, message=f"For {name}: {finding.message}", pvalue=pvalue)

    def report(self, total: Sums) -> Report:
        """Each test's row shows its worst projection."""
        reports = {view.name: own.report(total["views"][view.name]) for view, own in self._checks}
        found = [(name, f) for name, report in reports.items() for f in report.findings]
        found = [(name, finding) for name, finding in found if finding.status in _SEVERITY]
        found.sort(key=lambda each: (_SEVERITY.index(each[1].status), each[1].pvalue))
        rows: _Rows = total["rows"]
        worst = {"support": self._support(rows)}
        for name, finding in found:
            shown = worst.get(finding.name)
            if shown is None or (finding.status == "fail" and shown.status != "fail"):
                worst[finding.name] = self._for_the_whole(name, finding)

        # A few rows of many trials can still be judged by their totals.
        basis = next((r for r in reports.values() if r.conclusive), list(reports.values())[-1])
        pvalue = combined([report.pvalue for report in reports.values()], self._share)
        return Report(
            subject=f"{rows.n:,} rows of {self._law.width:,} {self._law.noun}",
            against=f"{self._law.description}, each row judged in {len(reports)} ways",
            n=rows.n,
            alpha=self._alpha,
            pvalue=0.0 if rows.impossible else pvalue,
            conclusive=basis.conclusive,
            findings=list(worst.values()),
            notes=[] if any(f.status == "fail" for f in worst.values()) else basis.notes[-1:],
        )
