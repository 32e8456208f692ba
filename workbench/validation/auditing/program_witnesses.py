"""The last step in auditing a program: witnesses in its own language for statistical failures."""

import math
import time
from dataclasses import replace
from functools import partial

from workbench.validation.auditing.cases import recording_of
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.calling.sampler import SamplerUnderTest, patience
from workbench.validation.exact.drawn_witness import SECONDS_TO_SEARCH, from_real_draws
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report

#: One fault often fails many cases, so a witness is sought for only the first few.
_MOST_SEARCHES = 3


def with_witnesses_from_draws(
    report: Report, request: AuditRequest, sampler: SamplerUnderTest
) -> Report:
    """Give the first failures by statistics such a witness, if the sampler is a program."""
    if not sampler.program:
        return report
    sampler.patience = patience(request.seconds)
    deadline = math.inf if request.draws else time.monotonic() + SECONDS_TO_SEARCH
    searches = 0

    def witnessed(row: Finding) -> Finding:
        nonlocal searches
        is_statistical = row.status == "fail" and row.details.get("is_statistical")
        if not is_statistical or searches == _MOST_SEARCHES:
            return row
        case = request.kind.case_named(row.name, request.inputs)
        if not (case and case.draw and row.details["sizes"]):
            return row
        searches += 1
        source = from_real_draws(
            sampler,
            case.draw,
            partial(recording_of, request.inputs),
            size=max(row.details["sizes"]),
            failed_draws=sum(row.details["sizes"]),
            deadline=deadline,
        )
        return replace(row, witness=source or row.witness)

    return replace(report, findings=[witnessed(row) for row in report.findings])
