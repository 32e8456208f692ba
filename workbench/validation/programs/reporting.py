"""What a report says that is particular to a program: its failures, witnesses and toolchain."""

from dataclasses import replace
from typing import Any

from workbench.validation.programs.failures import UNSUPPORTED, ProgramError, SamplerFailed
from workbench.validation.programs.protocol import Request
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.programs.source import ForeignSource
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report, build_report

#: A call that hung is taken to hang again once a new program has spent so long on it.
_SECONDS_TO_HANG_AGAIN = 5.0


def _fails_again(program: ProgramSampler, request: Request) -> bool:
    """Whether the request fails in a program that has just started, as a witness of it must."""
    program.close()
    program.patience = _SECONDS_TO_HANG_AGAIN
    try:
        program.send(request)
    except SamplerFailed:
        return True
    return False


def report_of_failure(failure: SamplerFailed, alpha: float, *samplers: Any) -> Report:
    """Make the report of a check, a comparison or a sweep of `samplers` that this failure ended."""
    if failure.code == UNSUPPORTED:
        raise ProgramError(str(failure))
    program = next(
        each
        for each in samplers
        if isinstance(each, ProgramSampler) and each.describe(failure.request) == failure.call
    )
    message = str(failure)
    witness = ""
    if _fails_again(program, failure.request):
        witness = program.source_writer.repeating(failure.request, f"It {failure.what}.")
    else:
        message += " A new program answers that call, so the failure needs the earlier calls too."
    row = Finding(
        "returns",
        "fail",
        message,
        pvalue=0.0,
        details=failure.details,
        code=failure.code,
        witness=witness,
    )
    return build_report(
        [row],
        subject="calls that were cut short",
        against="a sampler that returns its draws",
        n=0,
        alpha=alpha,
        pvalue=0.0,
    )


def _with_language(row: Finding) -> Finding:
    if not isinstance(row.witness, ForeignSource):
        return row
    details = row.details | {"language": row.witness.language}
    return replace(row, witness=str(row.witness), details=details)


def with_program_facts(report: Report, *samplers: Any) -> Report:
    """Record the language of each witness, and the toolchain of each sampler that is a program."""
    programs = [each for each in samplers if isinstance(each, ProgramSampler)]
    if not programs:
        return report
    toolchains: dict[str, list[str]] = {}
    for program in programs:
        title = program.source_writer.title
        toolchains.setdefault(title, []).append(program.greeting.toolchain)
    versions = {title: f"({'; '.join(dict.fromkeys(each))})" for title, each in toolchains.items()}
    return replace(
        report,
        findings=[*map(_with_language, report.findings)],
        notes=[*map(_with_language, report.notes)],
        versions=report.versions | versions,
    )
