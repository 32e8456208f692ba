"""Witnesses for a program's failed cases, in that program's own language.

A request holds the generator's state, so a case's last call can be written out as it was. That is
the witness of a plain fault, and a first one for a wrong law. When the audit ends, the first few
wrong laws get a better one, which counts draws, if `exact/drawn_witness.py` can find it.
"""

import math
import time
from dataclasses import replace
from functools import partial

from workbench.validation.auditing.cases import NOT_REPLAYED, recording_of
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.calling.sampler import SamplerUnderTest, patience
from workbench.validation.exact.drawn_witness import SECONDS_TO_SEARCH, from_real_draws
from workbench.validation.programs.protocol import Request
from workbench.validation.programs.signature import GRAD, SIZE
from workbench.validation.reports.findings import Finding
from workbench.validation.reports.report import Report

#: One fault often fails many cases, so a witness is sought for only the first few.
_MOST_SEARCHES = 3
_DRAWS_THAT_SHOW_A_LAW = 500
#: The detail that marks a row for that search.
_HAS_WRONG_LAW = "has_wrong_law"


def _draws_asked_for(request: Request) -> int:
    """Give a call's size, or else its number of rows, as for a batch of logits."""
    if SIZE in request.arguments:
        return int(request.arguments[SIZE])
    arrays = [each for each in request.arguments.values() if not isinstance(each, int)]
    return max((len(array) for array in arrays if array.ndim > 1), default=1)


def with_last_call_as_witness(
    row: Finding, sampler: SamplerUnderTest, text: str, aspect: str | None
) -> Finding:
    """Make a program's last call the witness of this failure, if that call can show it.

    `text` says what failed. A statistical failure has an `aspect`, and a plain one has None.
    """
    request = sampler.last_request
    if not (sampler.program and request):
        return row
    # Each of these may rest on more calls than one.
    if aspect == "independence" or row.code == NOT_REPLAYED or GRAD in request.arguments:
        return row
    if aspect is not None:
        row = replace(row, details=row.details | {_HAS_WRONG_LAW: True})
        if _draws_asked_for(request) < _DRAWS_THAT_SHOW_A_LAW:
            return row
        text = f"These are among the draws that failed. {text}"
    witness = sampler.program.source_writer.repeating(request, text)
    return replace(row, witness=witness or row.witness)


def with_witnesses_from_draws(
    report: Report, request: AuditRequest, sampler: SamplerUnderTest
) -> Report:
    """Give the first wrong laws a witness that counts draws, if the sampler is a program."""
    if not sampler.program:
        return report
    sampler.patience = patience(request.seconds)
    deadline = math.inf if request.draws else time.monotonic() + SECONDS_TO_SEARCH
    searches = 0

    def witnessed(row: Finding) -> Finding:
        nonlocal searches
        if not row.details.get(_HAS_WRONG_LAW) or searches == _MOST_SEARCHES:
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
