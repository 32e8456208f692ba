"""Runs a kind's cases within the budget, and sums them up."""

import contextlib
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from workbench.formats import FORMATS
from workbench.validation.auditing.budget import Budget
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Hung, Raised, Skip
from workbench.validation.auditing.inputs import Inputs
from workbench.validation.auditing.kind import Kind
from workbench.validation.auditing.kinds import KINDS
from workbench.validation.auditing.outcomes import outcome, repeatable
from workbench.validation.auditing.subject import Subject
from workbench.validation.auditing.trial import Trial
from workbench.validation.battery.alpha import combined, read_alpha
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report
from workbench.validation.values.sources import to_numpy


def stopped_report(kind: str, alpha: float, call: str, code: str, message: str) -> Report:
    """For an audit that a hang or a crash has ended."""
    finding = repeatable("returns", code, message, call, pvalue=0.0, tests=[code])
    subject, against = "an audit that was cut short", f"a correct {kind} sampler"
    return Report(subject, against, 0, alpha, 0.0, True, [finding])


@dataclass
class Audit:
    """The arguments of `audit`, checked."""

    kind: Kind
    fn: Callable[..., Any]
    inputs: Inputs
    alpha: float
    seconds: float | None

    @classmethod
    def read(
        cls,
        kind: str | Kind,
        fn: Any,
        dtype: Any,
        arrays: str,
        device: Any,
        mode: str,
        inplace: bool,
        alpha: float,
        seconds: Any,
    ) -> Self:
        if not isinstance(kind, Kind) and kind not in list(KINDS):
            raise ValueError(f"kind must be one of {', '.join(KINDS)}, or a Kind, but is {kind!r}")
        if not callable(fn):
            raise TypeError(f"fn must be a function, but is {fn!r}")
        is_positive = isinstance(seconds, numbers.Real) and 0 < float(seconds) < math.inf
        if seconds is not None and not is_positive:
            raise ValueError(f"seconds must be a positive number or None, but is {seconds!r}")
        kind = kind if isinstance(kind, Kind) else KINDS[kind]
        inputs = Inputs(arrays, dtype, device, mode, inplace)
        return cls(kind, fn, inputs, read_alpha(alpha), seconds and float(seconds))

    def _narrow_inputs(self, subject: Subject, probe: tuple[float, ...]) -> None:
        """Parameters must be exact in the results' dtype too. The first case reports any error."""
        with contextlib.suppress(Raised, Skip, TypeError, ValueError):
            given = to_numpy("", subject.call(f"fn{(*probe, 1)}", lambda: self.fn(*probe, 1))).dtype
            if given.name in FORMATS and given.itemsize < self.inputs.grid.dtype.itemsize:
                self.inputs.use(given.name)

    def run(self, on_call: Callable[[str], None] = lambda _: None) -> Report:
        with Subject(self.fn, self.inputs, self.seconds, on_call) as subject:
            try:
                if self.kind.probe:
                    self._narrow_inputs(subject, self.kind.probe)
            except Hung:
                text = "The first call did not return."
                return stopped_report(self.kind.name, self.alpha, subject.last_call, "hang", text)
            plan, budget = list(self.kind.plan(self.inputs)), Budget(self.seconds, subject)
            if not plan:
                raise ValueError(f"the kind {self.kind.name!r} has no cases")
            trials = [Trial(subject, budget, self.alpha / len(plan)) for _ in plan]
            rows: list[Finding] = []
            for index, (case, trial) in enumerate(zip(plan, trials, strict=True)):
                time_share = case.weight / sum(later.weight for later in plan[index:])
                rows.append(outcome(case, trial, self.alpha, time_share, rows))
        return self._report(plan, trials, rows)

    def _report(self, plan: list[Case], trials: list[Trial], rows: list[Finding]) -> Report:
        draws = sum(max((report.n for report in trial.reports), default=0) for trial in trials)
        remarks: dict[str, Finding] = {}
        for note in (note for t in trials for report in t.reports for note in report.notes):
            if note.code in ("resolution", "upper-bound"):
                remarks.setdefault(note.code, note)
        findings = [row for row in rows if row.pvalue is not None]
        core = [row for row, case in zip(rows, plan, strict=True) if case.level == "core"]
        given = f"{self.inputs.library} {self.inputs.name}"
        return Report(
            subject=f"{draws:,} draws in {len(findings)} of {len(plan)} cases",
            against=f"a correct {self.kind.name} sampler, on {given} inputs",
            n=draws,
            alpha=self.alpha,
            pvalue=combined([row.pvalue or 0 for row in findings], 1 / len(plan)),
            conclusive=bool(findings) and all(row.status != "skipped" for row in core),
            findings=findings,
            notes=[row for row in rows if row.status == "note"] + list(remarks.values()),
            skipped=[row for row in rows if row.status == "skipped"],
        )
