"""Runs a kind's cases within the budget, and sums them up.

Running a case, and wording how it ended.
"""

import contextlib
import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.array_types import require_accepted
from workbench.validation.auditing.budget import Budget, Replay
from workbench.validation.auditing.cases import Case, Trial, with_replay
from workbench.validation.auditing.forced_words import force_words
from workbench.validation.auditing.kinds.tokens.judge import ORDER
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.exact import combined
from workbench.validation.calling.sampler import (
    Departure,
    Hung,
    Raised,
    Remark,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
    patience,
)
from workbench.validation.exact.findings import TELLING_NAME as FORCED
from workbench.validation.reports.findings import Finding, Status, note, status_of
from workbench.validation.reports.report import Report
from workbench.validation.values.wording import function_name


def repeatable(
    name: str, code: str, text: str, call: str, *, pvalue: float | None, tests: Sequence[str] = ()
) -> Finding:
    """A failure, or with no p-value a note, and the call that shows it."""
    status: Status = "note" if pvalue is None else "fail"
    message, details = f"{text} To reproduce: {call}.", {"call": call, "tests": list(tests)}
    return Finding(name, status, message, pvalue=pvalue, details=details, code=code)


def _passed(case: Case, trial: Trial) -> Finding:
    seen = [(reach, draws) for draws, reach in trial.checks if reach]
    reach, draws = min(seen, default=(None, 0))
    text = "As it should be."
    if reach:
        text = (
            f"{draws:,} draws would have shown a rate or a CDF that is off by {reach.cdf_gap:.2g}."
        )
    status, code = status_of(trial.pvalue, trial.alpha), CONSISTENT
    if status != "pass":
        code, text = "unusual", f"Unusual, but not below its share of alpha. {text}"
    return Finding(
        case.name, status, text, pvalue=trial.pvalue, code=code, reach=reach, threshold=trial.alpha
    )


@dataclass
class Outcomes:
    """The rows so far, which tell a new fault from one that an earlier case has shown."""

    request: AuditRequest
    rows: list[Finding] = field(default_factory=list)
    _first_seen: dict[Hashable, Finding] = field(default_factory=dict)

    def _failed(
        self,
        case: Case,
        trial: Trial,
        code: str,
        text: str,
        cause: str,
        tests: Sequence[str],
        *,
        pooled: bool = False,
    ) -> Finding:
        sizes, call = trial.budget.sizes, trial.subject.last_call
        witness = self.request.source(case.name, sizes)
        if pooled or self.request.library:
            calls = f"pools {len(sizes):,} calls, the last being" if sizes[1:] else "calls"
            calls = calls if pooled else "ends with"
            call = f"{witness}, which {calls} {call}"
        row = repeatable(case.name, code, text, call, pvalue=trial.pvalue * pooled, tests=tests)
        details = row.details | {"call": trial.subject.last_call, "sizes": sizes}
        return replace(row, details=details, cause=cause, threshold=trial.alpha, witness=witness)

    def _once(self, fault: Hashable, row: Finding) -> Finding:
        first = self._first_seen.get(fault)
        if first is None or (first.status, row.status) == ("note", "fail"):
            self._first_seen[fault] = row
            return row
        return Finding(row.name, "skipped", f"It ends as {first.name!r} does.", code="same-fault")

    def _ending(self, case: Case, trial: Trial, time_share: float) -> Finding:
        def failed(code: str, text: str, cause: str, tests: Sequence[str]) -> Finding:
            text += f" Likely cause: {cause}." if cause else ""
            return self._failed(case, trial, code, text, cause, tests)

        def noted(code: str, text: str) -> Finding:
            return repeatable(case.name, code, text, trial.subject.last_call, pvalue=None)

        try:
            trial.budget.start_case(time_share, core=case.level == "core")
            with trial.subject.stream(case.name):
                case.run(trial)
        except Departure as found:
            return self._failed(
                case, trial, found.code, str(found), found.cause, found.tests, pooled=True
            )
        except WrongAnswer as wrong:
            row = failed(wrong.code, str(wrong), wrong.cause, ["exact values"])
            return self._once((wrong.code, wrong.cause), row)
        except Raised as error:
            if case.level == "extreme":
                return self._once(
                    error.origin, noted("refused", f"It refuses this input, with {error}.")
                )
            row = failed("raised", f"It raised {error}.", "", ["exception"])
            details = row.details | {"traceback": error.traceback}
            return self._once(error.origin, replace(row, details=details))
        except Hung:
            text = f"A call did not return within {trial.subject.patience:g} s."
            if case.level == "extreme":
                return Finding(case.name, "skipped", text, code="hang")
            return failed("hang", text, "", ["hang"])
        except Remark as remark:
            return noted(remark.code, str(remark))
        except Skip as reason:
            return Finding(case.name, "skipped", str(reason), code=reason.code)
        return _passed(case, trial)

    def run(self, case: Case, trial: Trial, time_share: float) -> Finding:
        self.rows.append(self._ending(case, trial, time_share))
        return self.rows[-1]


class _Done(NamedTuple):
    case: Case
    trial: Trial
    row: Finding
    seconds: float
    #: The draws that it needed, over those that it got.
    shortfall: float

    @property
    def draws(self) -> int:
        return max((draws for draws, _ in self.trial.checks), default=0)

    @property
    def lacks_time(self) -> bool:
        return self.case.level != "extreme" and self.shortfall > 1


def stopped_report(
    kind: str, function: str, alpha: float, call: str, code: str, message: str
) -> Report:
    """For an audit that a hang or a crash has ended."""
    finding = repeatable("returns", code, message, call, pvalue=0.0, tests=[code])
    subject, against = "an audit that was cut short", f"a correct {kind} sampler"
    return Report(subject, against, 0, alpha, 0.0, True, [finding], function=function)


def _narrow_inputs(subject: SamplerUnderTest, probe: tuple[float, ...]) -> None:
    """Parameters must be exact in the results' dtype too. The first case reports any error."""
    with contextlib.suppress(Raised, Skip, WrongAnswer), subject.stream("probe"):
        given = subject.sample(probe, 1).dtype
        if given.name in FORMATS and given.itemsize < subject.inputs.grid.dtype.itemsize:
            subject.inputs.use(given.name)


def _too_little_time(done: list[_Done], seconds: float | None) -> Finding:
    short = sum(each.lacks_time for each in done)
    text = f"{short} of {len(done)} cases got too few draws to judge the sampler."
    if seconds is None:
        return note("too-little-time", f"{text} It is too slow even for the fixed plan.")
    needs = [each.seconds * min(each.shortfall, 100) for each in done if each.seconds > 1e-3]
    # Cases that have enough go on drawing, and so take about two thirds of any budget.
    enough = max(3 * statistics.fmean(needs or [seconds]) * len(done), 2 * seconds)
    step = 10 ** math.floor(math.log10(enough))
    enough = math.ceil(enough / step) * step
    text += f" At the speed that was measured, seconds={enough:g} would do."
    return note("too-little-time", text, details={"seconds": enough})


def _report(
    request: AuditRequest, done: list[_Done], planned: int, forced: list[Finding]
) -> Report:
    rows, remarks = [each.row for each in done], dict[str, Finding]()
    for own in (own for each in done for own in each.trial.remarks):
        if own.code == ORDER or own.code not in remarks:  # each case learns more of the order
            remarks[own.code] = own
    judged, rows = sum(row.pvalue is not None for row in rows), rows + forced
    findings = sorted(
        (row for row in rows if row.pvalue is not None),
        key=lambda row: (row.status != "fail", row.chance is None or row.code == "rate-off"),
    )
    notes = [row for row in rows if row.status == "note"] + list(remarks.values())
    lacks_time = any(each.lacks_time for each in done)
    if lacks_time and not any(row.status == "fail" for row in rows):
        notes.append(_too_little_time(done, request.seconds))
    lacks_core = any(each.case.level == "core" and each.row.status == "skipped" for each in done)
    draws, inputs = sum(each.draws for each in done), request.inputs
    return Report(
        subject=f"{draws:,} draws in {judged} of {planned} cases",
        against=f"a correct {request.kind.name} sampler, on {inputs.library} {inputs.name} inputs",
        n=draws,
        alpha=request.alpha,
        pvalue=combined([row.pvalue or 0 for row in findings], 1 / planned),
        conclusive=bool(findings) and not lacks_time and not lacks_core,
        findings=findings,
        notes=notes,
        skipped=[row for row in rows if row.status == "skipped"],
        function=function_name(request.fn),
        seed=request.seed,
    )


def _chosen(plan: list[Case], name: str | None, *, seeded: bool) -> list[Case]:
    if not plan:
        raise ValueError("the kind has no cases")
    chosen = [case for case in plan if name in (None, case.name)]
    if not chosen and not (seeded and name == FORCED):
        raise ValueError(f"case must be one of {[case.name for case in plan]}, but is {name!r}")
    return chosen


def run(request: AuditRequest, on_call: Callable[[str], None] = lambda _: None) -> Report:
    """Raises `WrongArrays`, a TypeError, if the sampler wants another type of array."""
    kind, sizes = request.kind, request.options.sizes
    seeding = request.library, request.seed
    with SamplerUnderTest(
        request.fn, request.inputs, request.seconds, on_call, *seeding
    ) as subject:
        try:
            if kind.probe:
                _narrow_inputs(subject, kind.probe)
        except Hung:
            name, text = function_name(request.fn), "The first call did not return."
            return stopped_report(kind.name, name, request.alpha, subject.last_call, "hang", text)
        plan = list(kind.plan(request.inputs))
        plan = with_replay(plan) if request.library else plan
        only, outcomes, done = request.options.case, Outcomes(request), list[_Done]()
        cases = _chosen(plan, only, seeded=bool(request.library))
        budget = Replay(sizes, subject) if sizes else Budget(request.seconds, subject)
        for index, case in enumerate(cases):
            subject.patience = patience(request.seconds)
            if case.level == "extreme":  # a hang is no fault there, and must not double the wait
                subject.patience = round(min(subject.patience, max(budget.seconds_left, 3)))
            trial, start = Trial(subject, budget, request.alpha / len(plan)), subject.elapsed()
            row = outcomes.run(case, trial, case.weight / sum(c.weight for c in cases[index:]))
            done.append(_Done(case, trial, row, subject.elapsed() - start, budget.shortfall))
            if index == 0 and subject.last_error is not None and not subject.has_returned:
                require_accepted(request, plan[0], on_call)
        forced = []
        if request.library and only in (None, FORCED):
            subject.patience = patience(request.seconds)
            ran = [each.case for each in done if each.trial.checks]
            plain = [case for case in plan if case.level != "extreme"]
            forced = force_words(request, subject, plain if only else ran)
    return _report(request, done, len(plan), forced)
