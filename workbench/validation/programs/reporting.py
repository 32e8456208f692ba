"""What a report says that is particular to a program: its failures, witnesses and toolchain."""

from dataclasses import replace
from typing import Any

from workbench.validation.programs.failures import UNSUPPORTED, ProgramError, SamplerFailed
from workbench.validation.programs.sampler import ProgramSampler
from workbench.validation.programs.source import ForeignSource, SourceWriter
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report, build_report


def report_of_failure(failure: SamplerFailed, alpha: float) -> Report:
    """Make the report of a check, a comparison or a sweep that this failure has ended."""
    if failure.code == UNSUPPORTED:
        raise ProgramError(str(failure))
    row = Finding(
        "returns",
        "fail",
        str(failure),
        pvalue=0.0,
        details=failure.details,
        code=failure.code,
        witness=SourceWriter(failure.language).repeating(failure.request, f"It {failure.what}."),
    )
    return build_report(
        [row], subject="calls that were cut short", against="any law", n=0, alpha=alpha, pvalue=0.0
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
