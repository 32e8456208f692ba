"""Running an audit: each case in turn, a row for how each ended, and a report of the rows.

Start at `run`, at the bottom. A case that passes returns, and any other raises:

    exception     what happened                        its row
    Departure     a statistical test failed            a failure, with the test's p-value
    WrongAnswer   one result is plainly wrong          a failure, with a p-value of 0
    Raised        the sampler raised                   a failure; a note if the input is extreme
    Hung          a call did not return                a failure; a skip if the input is extreme
    Remark        the sampler has a convention         a note
    Skip          the case could not be judged         a skip

One fault often ends many cases with the same wrong answer or exception. The first of those cases
reports it, and the others are listed as skipped, so that the report counts faults and not cases.
"""

import contextlib
import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.array_types import require_accepted
from workbench.validation.auditing.budget import Budget, RecordedBudget
from workbench.validation.auditing.cases import Case, Trial, with_replay
from workbench.validation.auditing.forced_words import force_words
from workbench.validation.auditing.kinds.tokens.judge import FILTER_ORDER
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
from workbench.validation.exact.findings import EXTREME_WORDS
from workbench.validation.reports.findings import Finding, Status, note, status_of
from workbench.validation.reports.report import Report, build_report, stamped
from workbench.validation.values.wording import function_name

#: A call on an extreme input gets this many seconds, even if the audit has fewer left.
_LEAST_EXTREME_PATIENCE = 3
#: In advising more time, we leave out cases that took less than this, as a skipped one does.
_NEGLIGIBLE_SECONDS = 1e-3
#: A case that got no draws has an infinite shortfall, which counts as this one.
_LARGEST_SHORTFALL = 100


def _row_with_call(
    name: str, code: str, text: str, call: str, *, pvalue: float | None, tests: Sequence[str] = ()
) -> Finding:
    """Make a failure, or a note if there is no p-value, that ends with the call that shows it."""
    status: Status = "note" if pvalue is None else "fail"
    message = f"{text} To reproduce: {call}."
    details = {"call": call, "tests": list(tests)}
    return Finding(name, status, message, pvalue=pvalue, details=details, code=code)


def _noted_row(case: Case, trial: Trial, code: str, text: str) -> Finding:
    return _row_with_call(case.name, code, text, trial.sampler.last_call, pvalue=None)


def _passed_row(case: Case, trial: Trial) -> Finding:
    """Make the row of a case that did not fail. It says what the keenest check would have shown."""
    reach, draws = min(((reach, n) for n, reach in trial.checks if reach), default=(None, 0))
    text = "As it should be."
    if reach:
        text = (
            f"{draws:,} draws would have shown a rate or a CDF that is off by {reach.cdf_gap:.2g}."
        )
    status = status_of(trial.pvalue, trial.alpha)
    code = CONSISTENT
    if status != "pass":
        code = "unusual"
        text = f"Unusual, but not below its share of alpha. {text}"
    return Finding(
        case.name, status, text, pvalue=trial.pvalue, code=code, reach=reach, threshold=trial.alpha
    )


@dataclass
class Outcomes:
    """Runs cases and words how each ended, remembering which faults have been reported already."""

    request: AuditRequest
    _first_row_of_fault: dict[Hashable, Finding] = field(default_factory=dict)

    def run(self, case: Case, trial: Trial, time_share: float) -> Finding:
        """Run one case with this share of the time that is left, and give its row."""
        is_extreme = case.level == "extreme"
        try:
            trial.budget.start_case(time_share, core=case.level == "core")
            with trial.sampler.stream(case.name):
                case.run(trial)
        except Departure as departure:
            return self._failed_row(
                case,
                trial,
                departure.code,
                str(departure),
                cause=departure.cause,
                tests=departure.tests,
                statistical=True,
            )
        except WrongAnswer as wrong:
            text = f"{wrong} Likely cause: {wrong.cause}." if wrong.cause else str(wrong)
            row = self._failed_row(
                case, trial, wrong.code, text, cause=wrong.cause, tests=["exact values"]
            )
            return self._unless_reported((wrong.code, wrong.cause), row)
        except Raised as error:
            if is_extreme:
                row = _noted_row(case, trial, "refused", f"It refuses this input, with {error}.")
            else:
                text = f"It raised {error}."
                row = self._failed_row(case, trial, "raised", text, tests=["exception"])
                row = replace(row, details=row.details | {"traceback": error.traceback})
            return self._unless_reported(error.origin, row)
        except Hung:
            text = f"A call did not return within {trial.sampler.patience:g} s."
            if is_extreme:
                return Finding(case.name, "skipped", text, code="hang")
            return self._failed_row(case, trial, "hang", text, tests=["hang"])
        except Remark as remark:
            return _noted_row(case, trial, remark.code, str(remark))
        except Skip as reason:
            return Finding(case.name, "skipped", str(reason), code=reason.code)
        return _passed_row(case, trial)

    def _failed_row(
        self,
        case: Case,
        trial: Trial,
        code: str,
        text: str,
        *,
        tests: Sequence[str],
        cause: str = "",
        statistical: bool = False,
    ) -> Finding:
        """Make a failure's row, with the way to reproduce it.

        The last call alone shows a plain fault. But a `statistical` failure rests on all the case's
        calls, and a sampler that takes a generator needs that generator's state. Those two are
        reproduced by the witness, which is the audit of this one case.
        """
        sizes = trial.budget.sizes
        last_call = trial.sampler.last_call
        witness = self.request.source(case.name, sizes)
        if statistical and len(sizes) > 1:
            call = f"{witness}, which pools {len(sizes):,} calls, the last being {last_call}"
        elif statistical:
            call = f"{witness}, which calls {last_call}"
        elif self.request.library:
            call = f"{witness}, which ends with {last_call}"
        else:
            call = last_call
        pvalue = trial.pvalue if statistical else 0.0
        row = _row_with_call(case.name, code, text, call, pvalue=pvalue, tests=tests)
        details = row.details | {"call": last_call, "sizes": sizes}
        return replace(row, details=details, cause=cause, threshold=trial.alpha, witness=witness)

    def _unless_reported(self, fault: Hashable, row: Finding) -> Finding:
        """Give `row`, or a skip if an earlier row has this fault. A note never hides a failure."""
        first = self._first_row_of_fault.get(fault)
        if first is None or (first.status == "note" and row.status == "fail"):
            self._first_row_of_fault[fault] = row
            return row
        return Finding(row.name, "skipped", f"It ends as {first.name!r} does.", code="same-fault")


class _FinishedCase(NamedTuple):
    """A case that has been run, with its row and the time that it took."""

    case: Case
    trial: Trial
    row: Finding
    seconds: float
    #: The number of draws that the case needed, over the number that it got.
    shortfall: float

    @property
    def draws(self) -> int:
        """The draws of the largest check. A case's checks mostly look at the same draws."""
        return max((draws for draws, _ in self.trial.checks), default=0)

    @property
    def lacks_time(self) -> bool:
        return self.case.level != "extreme" and self.shortfall > 1


def _too_little_time(finished: list[_FinishedCase], seconds: float | None) -> Finding:
    """Make the note that some cases got too few draws, with a value of `seconds` that would do."""
    short = sum(each.lacks_time for each in finished)
    text = f"{short} of {len(finished)} cases got too few draws to judge the sampler."
    if seconds is None:
        return note("too-little-time", f"{text} It is too slow even for the fixed plan.")
    needs = [
        each.seconds * min(each.shortfall, _LARGEST_SHORTFALL)
        for each in finished
        if each.seconds > _NEGLIGIBLE_SECONDS
    ]
    # Cases that have enough go on drawing, and so take about two thirds of any budget.
    enough = max(3 * statistics.fmean(needs or [seconds]) * len(finished), 2 * seconds)
    # The advice is rounded up to one significant digit.
    step = 10 ** math.floor(math.log10(enough))
    enough = math.ceil(enough / step) * step
    text += f" At the speed that was measured, seconds={enough:g} would do."
    return note("too-little-time", text, details={"seconds": enough})


def _notes_of_trials(finished: list[_FinishedCase]) -> list[Finding]:
    """Keep the first note with each code.

    Of the notes on a token sampler's order of filters we keep the last, since each case learns
    more.
    """
    by_code: dict[str, Finding] = {}
    for each in finished:
        for finding in each.trial.notes:
            if finding.code == FILTER_ORDER or finding.code not in by_code:
                by_code[finding.code] = finding
    return list(by_code.values())


def _place_in_report(row: Finding) -> tuple[bool, bool]:
    """Sort failures first, led by the impossible values whose chance has been worked out."""
    is_rare_value = row.chance is not None and row.code != "rate-off"
    return row.status != "fail", not is_rare_value


def _report(
    request: AuditRequest, finished: list[_FinishedCase], planned: int, forced: list[Finding]
) -> Report:
    """Gather the cases' rows and those from forced words. The whole plan has `planned` cases."""
    rows = [each.row for each in finished] + forced
    findings = sorted((row for row in rows if row.pvalue is not None), key=_place_in_report)
    notes = [row for row in rows if row.status == "note"] + _notes_of_trials(finished)
    lacks_time = any(each.lacks_time for each in finished)
    if lacks_time and not any(row.status == "fail" for row in rows):
        notes.append(_too_little_time(finished, request.seconds))
    lacks_core = any(
        each.case.level == "core" and each.row.status == "skipped" for each in finished
    )
    judged = sum(each.row.pvalue is not None for each in finished)
    draws = sum(each.draws for each in finished)
    inputs = request.inputs
    return build_report(
        findings,
        subject=f"{draws:,} draws in {judged} of {planned} cases",
        against=f"a correct {request.kind.name} sampler, on {inputs.library} {inputs.name} inputs",
        n=draws,
        alpha=request.alpha,
        notes=notes,
        skipped=[row for row in rows if row.status == "skipped"],
        pvalue=combined([row.pvalue or 0 for row in findings], 1 / planned),
        conclusive=bool(findings) and not lacks_time and not lacks_core,
        function=function_name(request.fn),
        seed=request.seed,
    )


def stopped_report(
    kind: str, function: str, alpha: float, call: str, code: str, message: str
) -> Report:
    """Make the report of an audit that was ended by a hang or a crash in this `call`."""
    return build_report(
        [_row_with_call("returns", code, message, call, pvalue=0.0, tests=[code])],
        subject="an audit that was cut short",
        against=f"a correct {kind} sampler",
        n=0,
        alpha=alpha,
        pvalue=0.0,
        conclusive=True,
        function=function,
    )


def _narrow_inputs(sampler: SamplerUnderTest, probe: tuple[float, ...]) -> None:
    """Make one call, and if its result has a narrower dtype than the inputs, use that for them.

    Parameters must be exact in the results' dtype too. An error is left for the first case to
    report.
    """
    with contextlib.suppress(Raised, Skip, WrongAnswer), sampler.stream("probe"):
        dtype = sampler.sample(probe, 1).dtype
        if dtype.name in FORMATS and dtype.itemsize < sampler.inputs.grid.dtype.itemsize:
            sampler.inputs.use(dtype.name)


def _chosen_cases(plan: list[Case], name: str | None, *, can_force: bool) -> list[Case]:
    """Pick the cases that `case=name` asks for: all, one, or none if it names the forced words."""
    if not plan:
        raise ValueError("the kind has no cases")
    chosen = [case for case in plan if name in (None, case.name)]
    if not chosen and not (can_force and name == EXTREME_WORDS):
        raise ValueError(f"case must be one of {[case.name for case in plan]}, but is {name!r}")
    return chosen


def _run_cases(
    request: AuditRequest,
    sampler: SamplerUnderTest,
    plan: list[Case],
    on_call: Callable[[str], None],
) -> list[_FinishedCase]:
    """Run the chosen cases in order. Each gets the share of alpha that it has in the whole plan."""
    cases = _chosen_cases(plan, request.options.case, can_force=bool(request.library))
    sizes = request.options.sizes
    budget = RecordedBudget(sizes, sampler) if sizes else Budget(request.seconds, sampler)
    outcomes = Outcomes(request)
    finished = []
    for index, case in enumerate(cases):
        sampler.patience = patience(request.seconds)
        if case.level == "extreme":
            # A hang is no fault here, so waiting for one must not double the audit's time.
            seconds_left = max(budget.seconds_left, _LEAST_EXTREME_PATIENCE)
            sampler.patience = round(min(sampler.patience, seconds_left))
        trial = Trial(sampler, budget, alpha=request.alpha / len(plan))
        time_share = case.weight / sum(remaining.weight for remaining in cases[index:])
        start = sampler.elapsed()
        row = outcomes.run(case, trial, time_share)
        seconds = sampler.elapsed() - start
        finished.append(_FinishedCase(case, trial, row, seconds, budget.shortfall))
        if index == 0 and sampler.last_error is not None and not sampler.has_returned:
            require_accepted(request, plan[0], on_call)
    return finished


def run(request: AuditRequest, on_call: Callable[[str], None] = lambda _: None) -> Report:
    """Run the audit. `on_call` gets the text of each call of the sampler, just before it is made.

    Raises `WrongArrays`, a TypeError, if the sampler wants another type of array.
    """
    kind = request.kind
    with SamplerUnderTest(
        request.fn, request.inputs, request.seconds, on_call, request.library, request.seed
    ) as sampler:
        try:
            if kind.probe:
                _narrow_inputs(sampler, kind.probe)
        except Hung:
            return stopped_report(
                kind.name,
                function_name(request.fn),
                request.alpha,
                call=sampler.last_call,
                code="hang",
                message="The first call did not return.",
            )
        plan = list(kind.plan(request.inputs))
        if request.library:
            plan = with_replay(plan)
        finished = _run_cases(request, sampler, plan, on_call)

        forced = []
        if request.library and request.options.case in (None, EXTREME_WORDS):
            sampler.patience = patience(request.seconds)
            if request.options.case is None:
                accepted = [each.case for each in finished if each.trial.checks]
            else:  # No case has run, so we rely on the inputs that a sampler may not refuse.
                accepted = [case for case in plan if case.level != "extreme"]
            forced = force_words(request, sampler, accepted)
    report = _report(request, finished, len(plan), forced)
    return stamped(
        report, request.fn, libraries=[request.inputs.library, request.options.rng_library]
    )
