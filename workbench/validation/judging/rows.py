"""Rows against a structured law: each projection is judged as single numbers, under one alpha."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import support
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.data.sums import Sums
from workbench.validation.judging.numbers import NumberCheck, Terms
from workbench.validation.laws.structured.base import Structure
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report
from workbench.validation.values.grids import Recording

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
        each = replace(terms, recording=Recording(), share=self._share)
        self._checks = []
        for view in law.projections:
            n, ordered = max(terms.n * (view.pooled or 1), 1), terms.ordered and view.pooled is None
            if n <= _MOST_POOLED:
                self._checks.append(
                    (view, NumberCheck(view.law, replace(each, n=n, ordered=ordered)))
                )

    def summarise(self, chunk: NDArray[Any], start: int) -> Sums:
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
                check.summarise(seen, start)
                if view.pooled is None
                else check.summarise(np.arange(seen.size), start, seen.astype(np.int64))
            )
        return Sums(rows=_Rows(possible.size, possible.size - len(rows), example), views=views)

    def _support(self, rows: _Rows) -> Finding:
        found = Finding("support", "pass", "Every row can occur under the law.", 0.0, 1.0)
        if rows.impossible:
            example = ", ".join(f"{x:.13g}" for x in rows.example)
            text = f"{rows.impossible:,} of {rows.n:,} rows cannot occur, such as [{example}]."
            found = Finding("support", "fail", f"{text} {self._law.rule}", rows.impossible, 0.0)
        code = support.IMPOSSIBLE if rows.impossible else CONSISTENT
        return replace(found, aspect="distribution", code=code, threshold=0.0)

    def report(self, total: Sums) -> Report:
        """Each test's row shows its worst projection."""
        reports = {view.name: own.report(total["views"][view.name]) for view, own in self._checks}
        found = [
            (_SEVERITY.index(f.status), place * (f.status == "fail"), f.pvalue, name, f)
            for name, report in reports.items()
            for place, f in enumerate(report.findings)
            if f.status in _SEVERITY and (f.name != "support" or f.status == "fail")
        ]
        rows: _Rows = total["rows"]
        worst = {"support": self._support(rows)}
        for *_, name, finding in sorted(found, key=lambda each: each[:3]):
            if finding.name not in worst or (finding.name == "support" and not rows.impossible):
                worst[finding.name] = replace(finding, message=f"For {name}: {finding.message}")

        # A few rows of many trials can still be judged by their totals.
        basis = next((r for r in reports.values() if r.conclusive), list(reports.values())[-1])
        pvalue = min(report.pvalue for report in reports.values())
        return Report(
            subject=f"{rows.n:,} rows of {self._law.width:,} {self._law.noun}",
            against=f"{self._law.description}, each row judged in {len(reports)} ways",
            n=rows.n,
            alpha=self._alpha,
            pvalue=0.0 if rows.impossible else pvalue,
            conclusive=basis.conclusive,
            findings=sorted(worst.values(), key=lambda finding: finding.status != "fail"),
            notes=[] if any(f.status == "fail" for f in worst.values()) else basis.notes[-1:],
        )
