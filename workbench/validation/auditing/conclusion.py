"""An audit's report: its rows in order, its verdict, and what to do if there is no verdict."""

import math
import statistics

from workbench.plumbing.printing import counted
from workbench.validation.auditing.kinds.tokens.judge import FILTER_ORDER
from workbench.validation.auditing.looks import Look, row_with_call
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.auditing.search.rounds import Search
from workbench.validation.auditing.waivers import unused_notes
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.reports.findings import INCONCLUSIVE, Finding, note
from workbench.validation.reports.report import Report, build_report

#: In advising more time, we leave out cases that took less than this, as a skipped one does.
_NEGLIGIBLE_SECONDS = 1e-3
#: A case that got no draws has an infinite shortfall, which counts as this one.
_LARGEST_SHORTFALL = 100


def least_effort(looks: list[Look]) -> int:
    """Give the least `draws=` at which every case is sure to get enough of them."""
    # A case may be looked at twice: in the cheap pass, and then in full.
    return 2 * sum(look.needed for look in looks)


def _rounded_up(x: float) -> float:
    """Round up to one significant digit."""
    step: float = 10 ** math.floor(math.log10(x))
    return math.ceil(x / step) * step


def _too_little_effort(looks: list[Look], request: AuditRequest) -> Finding:
    """Make the note that some cases got too few draws, with the effort that would do."""
    short = sum(look.lacks_draws for look in looks)
    text = f"{short} of {len(looks)} cases got too few draws to judge the sampler."
    if request.draws:
        enough = _rounded_up(max(least_effort(looks), 2 * request.draws))
        return note(
            "too-little-time", f"{text} draws={enough:_} would do.", details={"draws": enough}
        )
    seconds = request.seconds
    if seconds is None:
        return note("too-little-time", f"{text} It is too slow even for the fixed plan.")
    needs = [
        look.seconds * min(look.shortfall, _LARGEST_SHORTFALL)
        for look in looks
        if look.seconds > _NEGLIGIBLE_SECONDS
    ]
    # Cases that have enough go on drawing, and so take about two thirds of any budget.
    enough = _rounded_up(max(3 * statistics.fmean(needs or [seconds]) * len(looks), 2 * seconds))
    text += f" At the speed that was measured, seconds={enough:g} would do."
    return note("too-little-time", text, details={"seconds": enough})


def _notes_of_trials(looks: list[Look]) -> list[Finding]:
    """Keep the first note with each code.

    Of the notes on a token sampler's order of filters we keep the last, since each case learns
    more.
    """
    by_code: dict[str, Finding] = {}
    for each in looks:
        for finding in each.trial.notes:
            if finding.code == FILTER_ORDER or finding.code not in by_code:
                by_code[finding.code] = finding
    return list(by_code.values())


def _place_in_report(row: Finding) -> tuple[bool, bool]:
    """Sort failures first, led by the impossible values whose chance has been worked out."""
    is_rare_value = row.chance is not None and row.code != "rate-off"
    return row.status != "fail", not is_rare_value


def report_of(
    request: AuditRequest, looks: list[Look], planned: int, search: Search, forced: list[Finding]
) -> Report:
    """Gather the rows of the cases, the search and the forced words.

    `looks` has the look that counts for each case that ran. The whole plan has `planned` cases.
    """
    rows = [look.row for look in looks] + search.rows + search.summary() + forced
    findings = sorted((row for row in rows if row.pvalue is not None), key=_place_in_report)
    notes = [row for row in rows if row.status == "note"] + _notes_of_trials(looks)
    if request.options.case is None:
        notes += unused_notes(rows, request.accepted)
    has_failed = any(row.status == "fail" for row in rows)
    if has_failed:  # A failure stands, whatever else was left in doubt.
        notes = [row for row in notes if row.code not in INCONCLUSIVE]
    elif any(look.lacks_draws for look in looks):
        notes.append(_too_little_effort(looks, request))
    is_in_doubt = any(row.code in INCONCLUSIVE for row in notes) or any(
        look.lacks_draws or (look.case.level == "core" and look.row.status == "skipped")
        for look in looks
    )
    judged = sum(look.row.pvalue is not None for look in looks)
    draws = sum(look.draws for look in looks) + search.draws
    subject = f"{draws:,} draws in {judged} of {planned} cases"
    if search.inputs_judged:
        verb = "was" if search.inputs_judged == 1 else "were"
        subject += f", and at {counted(search.inputs_judged, 'input')} that {verb} searched"
    inputs = request.inputs
    library = "" if isinstance(request.fn, ProgramSampler) else f"{inputs.library} "
    return build_report(
        findings,
        subject=subject,
        against=f"a correct {request.kind.name} sampler, on {library}{inputs.name} inputs",
        n=draws,
        alpha=request.alpha,
        notes=notes,
        skipped=[row for row in rows if row.status == "skipped"],
        conclusive=bool(findings) and not is_in_doubt,
        seed=request.seed,
    )


def stopped_report(
    kind: str, function: str, alpha: float, call: str, code: str, message: str
) -> Report:
    """Make the report of an audit that was ended by a hang or a crash in this `call`."""
    return build_report(
        [row_with_call("returns", code, message, call, pvalue=0.0, tests=[code])],
        subject="an audit that was cut short",
        against=f"a correct {kind} sampler",
        n=0,
        alpha=alpha,
        pvalue=0.0,
        conclusive=True,
        function=function,
    )
