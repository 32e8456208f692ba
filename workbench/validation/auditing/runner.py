"""Runs a kind's cases within the budget, and sums them up."""

import contextlib
import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

from workbench.formats import FORMATS
from workbench.validation.auditing.array_types import require_accepted
from workbench.validation.auditing.budget import Budget, Replay
from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Hung, Raised, Skip, WrongAnswer
from workbench.validation.auditing.exact.telling import NAME as FORCED
from workbench.validation.auditing.forced_words import force_words
from workbench.validation.auditing.outcomes import Outcomes, repeatable
from workbench.validation.auditing.replay import with_replay
from workbench.validation.auditing.request import Request
from workbench.validation.auditing.subject import Subject, patience
from workbench.validation.auditing.tokens.judge import ORDER
from workbench.validation.auditing.trial import Trial
from workbench.validation.battery.alpha import combined
from workbench.validation.reports.findings import Finding, note
from workbench.validation.reports.report import Report
from workbench.validation.values.wording import function_name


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


def _narrow_inputs(subject: Subject, probe: tuple[float, ...]) -> None:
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


def _report(request: Request, done: list[_Done], planned: int, forced: list[Finding]) -> Report:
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


def run(request: Request, on_call: Callable[[str], None] = lambda _: None) -> Report:
    """Raises `WrongArrays`, a TypeError, if the sampler wants another type of array."""
    kind, sizes = request.kind, request.options.sizes
    seeding = request.library, request.seed
    with Subject(request.fn, request.inputs, request.seconds, on_call, *seeding) as subject:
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
