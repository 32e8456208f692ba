"""Running a case, and wording how it ended."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.validation.auditing.cases import Case
from workbench.validation.auditing.endings import Departure, Hung, Raised, Remark, Skip, WrongAnswer
from workbench.validation.auditing.trial import Trial
from workbench.validation.battery import support
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.reports.findings import Finding, Status, status_of

_DEPENDENCE = "a reused seed, one random number serving several values, or stratified draws"


def repeatable(
    name: str,
    code: str,
    text: str,
    call: str,
    *,
    pvalue: float | None,
    cause: str = "",
    tests: Sequence[str] = (),
) -> Finding:
    """A failure, or with no p-value a note, and the call that shows it."""
    status: Status = "note" if pvalue is None else "fail"
    message, details = f"{text} To reproduce: {call}.", {"call": call, "tests": list(tests)}
    return Finding(name, status, message, pvalue=pvalue, details=details, code=code, cause=cause)


def _likely_cause(case: Case, departure: Departure, earlier: list[Finding]) -> str:
    if departure.code == support.NOT_FINITE:
        return "log 0, 0 / 0 or an overflow"
    if departure.aspect == "independence":
        return _DEPENDENCE
    is_general = earlier and earlier[0].status == "fail"
    return "the fault that the first failure shows" if is_general else case.cause


def _passed(case: Case, trial: Trial, alpha: float) -> Finding:
    reach = min((report.reach for report in trial.reports if report.reach), default=None)
    draws = max((report.n for report in trial.reports), default=0)
    text = f"{draws:,} draws would have shown a gap of {reach.cdf_gap:.2g}." if reach else ""
    status = status_of(trial.pvalue, alpha, trial.alpha / alpha)
    code, doubt = (
        (CONSISTENT, "") if status == "pass" else ("unusual", "Unusual, but not below alpha. ")
    )
    message = doubt + (text or "As it should be.")
    return Finding(case.name, status, message, pvalue=trial.pvalue, code=code, reach=reach)


def outcome(
    case: Case, trial: Trial, alpha: float, time_share: float, earlier: list[Finding]
) -> Finding:
    """The `earlier` cases tell a fault of this input from a general one."""

    def failed(
        code: str, text: str, cause: str, tests: Sequence[str], pvalue: float = 0
    ) -> Finding:
        text += f" Likely cause: {cause}." if cause else ""
        call = trial.subject.last_call
        return repeatable(case.name, code, text, call, pvalue=pvalue, cause=cause, tests=tests)

    def noted(code: str, text: str) -> Finding:
        return repeatable(case.name, code, text, trial.subject.last_call, pvalue=None)

    try:
        trial.budget.start_case(time_share)
        case.run(trial)
    except Departure as found:
        guess = "" if found.cause else _likely_cause(case, found, earlier)
        finding = failed(found.code, str(found), guess, found.tests, trial.pvalue)
        return replace(finding, cause=found.cause or guess)
    except WrongAnswer as wrong:
        return failed(wrong.code, str(wrong), wrong.cause, ["exact values"])
    except Raised as error:
        if case.level == "extreme":
            return noted("refused", f"It refuses this input, with {error}.")
        cause = case.cause if any(row.status == "pass" for row in earlier) else ""
        return failed("raised", f"It raised {error}.", cause, ["exception"])
    except Hung:
        text = f"A call did not return within {trial.subject.patience:g} s."
        if case.level == "extreme":
            return Finding(case.name, "skipped", text, code="hang")
        return failed("hang", text, "", ["hang"])
    except Remark as remark:
        return noted(remark.code, str(remark))
    except Skip as reason:
        return Finding(case.name, "skipped", str(reason), code=reason.code)
    return _passed(case, trial, alpha)
