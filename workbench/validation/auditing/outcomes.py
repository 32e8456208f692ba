"""Running a case, and wording how it ended."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Departure, Hung, Raised, Remark, Skip, WrongAnswer
from workbench.validation.auditing.request import Request
from workbench.validation.auditing.trial import Trial
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import Finding, Status, status_of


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

    request: Request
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
