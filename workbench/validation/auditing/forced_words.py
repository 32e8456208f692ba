"""The last part of an audit with `rng_library`: look for faults that are too rare to draw.

This module chooses the parameters to try and the time to spend. `exact/probing.py` does the work,
and `exact/__init__.py` explains the method.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from workbench.validation.auditing.cases import Case, recording_of
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.calling.sampler import ForcedOnlyInput, SamplerUnderTest
from workbench.validation.exact.findings import EXTREME_WORDS
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.probing import (
    ProbePlan,
    ProbeTarget,
    cannot_force_text,
    no_fault_row,
    probe,
)
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.reports.findings import Finding

#: Counted from the start of this part, the search stops after so many seconds.
_SECONDS = 3.0
_FIXED_PLAN_SECONDS = 20.0
#: Seeds for witnesses are sought until this time, which keeps the whole part within about 5 s.
_SECONDS_WITH_WITNESSES = 4.3


def force_words(
    request: AuditRequest, subject: SamplerUnderTest, cases: list[Case]
) -> list[Finding]:
    """Return this part's findings, notes and skips. `cases` are those that the sampler accepts."""
    assert request.library is not None
    start = time.monotonic()
    waiting = deque(_inputs_to_try(request, cases))
    if not waiting:
        return []
    deadline = start + (_FIXED_PLAN_SECONDS if request.seconds is None else _SECONDS)
    seed_deadline = start + _SECONDS_WITH_WITNESSES
    if request.draws:  # The report must not depend on a clock, so every input is tried.
        deadline = seed_deadline = math.inf
    plan = ProbePlan(
        mixtures=24,
        monotone_sample=32,
        deadline=deadline,
        seed_deadline=lambda: seed_deadline,
        shares_time=True,
        has_our_parameters=True,
        repeat=request.source(EXTREME_WORDS, []),
    )
    try:
        with request.library.prepared():
            result = probe(_targets(subject, request.library, waiting), plan)
    except CannotForce as reason:
        return [Finding(EXTREME_WORDS, "skipped", cannot_force_text(reason), code="cannot-force")]

    rows = result.fault_rows + result.rate_rows
    if not result.has_failing_fault:
        rows.append(no_fault_row(f"through {result.targets_tried} inputs"))
        if waiting:
            text = f"There was no time to force words through {len(waiting)} more inputs."
            rows.append(Finding(f"more {EXTREME_WORDS}", "skipped", text, code="no-time"))
    # An audit's other rows mix both aspects, so its report must not call either one untested.
    return [replace(row, aspect="") for row in rows + result.unmeasured_rows]


def _inputs_to_try(request: AuditRequest, cases: list[Case]) -> list[tuple[ForcedOnlyInput, bool]]:
    """List the sampler's inputs in the order to try them, each with whether to measure its rates.

    The inputs that the kind has made for forcing come first, and get their rates. The cases' inputs
    follow. If the kind has made none, the first case's input gets its rates.
    """
    of_cases = [
        ForcedOnlyInput(case.name, case.draw) for case in cases if case.draw and case.draw.source
    ]
    rated = list(request.kind.edges(request.inputs)) if request.kind.edges else of_cases[:1]
    # Each name is tried once. Where both lists have it, the rated input keeps its place.
    by_name = {each.name: each for each in [*rated, *of_cases, *rated]}
    return [(each, index < len(rated)) for index, each in enumerate(by_name.values())]


def _targets(
    sampler: SamplerUnderTest,
    library: ForcingLibrary,
    waiting: deque[tuple[ForcedOnlyInput, bool]],
) -> Iterator[ProbeTarget]:
    """Take inputs from `waiting` one at a time, so that it is left with those never reached.

    The first input decides whether the sampler can be forced at all. If a later one cannot be,
    the sampler is taken to refuse that input, which is passed over.
    """
    is_first = True
    while waiting:
        given, with_rates = waiting.popleft()
        try:
            call = ForcedCall(sampler, library, given.draw, partial(recording_of, sampler.inputs))
        except CannotForce:
            if is_first:
                raise
            continue
        if is_first:
            call.require_more_than_a_seed()
        is_first = False
        yield ProbeTarget(
            call=call,
            name=given.name,
            row_name=f"{EXTREME_WORDS}, {given.name}",
            bisection_size=call.size if with_rates else None,
            event=given.event,
        )
