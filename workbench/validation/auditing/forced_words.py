"""The last part of an audit with `rng_library`: extreme words through each input."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from workbench.validation.auditing.cases import Case, recording_of
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.battery.base import CONSISTENT
from workbench.validation.battery.single_values import AT_UPPER_BOUND
from workbench.validation.calling.sampler import ForcedOnlyInput, SamplerUnderTest
from workbench.validation.exact import findings
from workbench.validation.exact.exact_law import IndependentValues, ValuesShareWords, line_of
from workbench.validation.exact.findings import LEAST_CHANCE_TO_FAIL, TELLING_NAME
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.rare_values import (
    FIRST_WAIT,
    ExtremeWordSearch,
    RareFault,
    Signature,
    signature,
)
from workbench.validation.forcing import ForcingLibrary
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.reports.findings import Finding

#: Forcing stops after the first, or in a fixed plan the last. Seeds are sought until the second.
_SECONDS, _SECONDS_WITH_WITNESSES, _FIXED_PLAN_SECONDS = 3.0, 4.3, 20.0
_MIXTURES, _PROBES = 24, 32


class _FoundFaults(NamedTuple):
    name: str
    rig: ForcedCall
    fault: RareFault


@dataclass
class _Forcing:
    subject: SamplerUnderTest
    library: ForcingLibrary
    deadline: float
    found: dict[Signature, _FoundFaults] = field(default_factory=dict)
    measured: list[findings.Rates] = field(default_factory=list)
    tried: int = 0
    is_monotone: bool = True
    unmeasured: bool = False

    def _measure_rates(self, edge: ForcedOnlyInput, search: ExtremeWordSearch) -> None:
        if not (self.is_monotone and findings.has_few_classes(search.rig.rule.laws)):
            return
        with contextlib.suppress(ValuesShareWords), search.rig.waiting(FIRST_WAIT):
            line = line_of(IndependentValues(search.rig, search.rig.size), _PROBES)
            if own := line and findings.rates_of(edge, line):
                self.measured.append(own)
                search.examine(own.forced_steps())
        self.is_monotone = bool(self.measured)

    def _keep(self, edge: ForcedOnlyInput, search: ExtremeWordSearch) -> None:
        rig, self.unmeasured = search.rig, self.unmeasured or search.unmeasured
        for fault in search.faults:
            # We chose so narrow an interval, and float64 may reach its end, as in `check`.
            if fault.code == AT_UPPER_BOUND and rig.rule.laws[0].may_reach_open_end(1, 0, 0):
                continue
            key = signature(fault.code, fault.words)
            if key not in self.found or fault.chance > self.found[key].fault.chance:
                self.found[key] = _FoundFaults(f"{TELLING_NAME}, {edge.name}", rig, fault)

    @property
    def failing(self) -> set[Signature]:
        return {key for key, own in self.found.items() if own.fault.chance >= LEAST_CHANCE_TO_FAIL}

    def force(self, edge: ForcedOnlyInput, *, with_rates: bool) -> bool:
        """Whether to go on."""
        try:
            rig = ForcedCall(
                self.subject, self.library, edge.draw, partial(recording_of, self.subject.inputs)
            )
        except CannotForce:
            if not self.tried:
                raise
            return True  # it refuses this input
        if not self.tried:
            rig.require_own_words()
        search = ExtremeWordSearch(rig, self.deadline, self.failing)
        is_done = search.run(_MIXTURES)
        if is_done and with_rates:
            self._measure_rates(edge, search)
        self._keep(edge, search)
        self.tried += 1
        return is_done and time.monotonic() < self.deadline

    def faults(self, deadline: float) -> Iterator[Finding]:
        where = {own.fault: own for own in self.found.values()}
        for fault in findings.worth_telling(where):
            name, rig, _ = where[fault]
            yield findings.of_fault(rig, name, fault, deadline)


def _summary(forcing: _Forcing, planned: int) -> Iterator[Finding]:
    if not forcing.failing:
        text = (
            f"Extreme words at each position, through {forcing.tried} inputs, give no impossible "
            f"value with a chance of {LEAST_CHANCE_TO_FAIL:g} or more."
        )
        yield Finding(TELLING_NAME, "pass", text, pvalue=1.0, code=CONSISTENT)
        if planned:
            text = f"There was no time to force words through {planned} more inputs."
            yield Finding(f"more {TELLING_NAME}", "skipped", text, code="no-time")
    yield from findings.if_unmeasured(forcing.unmeasured)


def force_words(
    request: AuditRequest, subject: SamplerUnderTest, cases: list[Case]
) -> list[Finding]:
    """Findings, notes and skips. `cases` are those that the sampler can be called on."""
    assert request.library is not None
    kind, start = request.kind, time.monotonic()
    own = [
        ForcedOnlyInput(case.name, case.draw) for case in cases if case.draw and case.draw.source
    ]
    rated = list(kind.edges(request.inputs)) if kind.edges else own[:1]
    if not (edges := list({edge.name: edge for edge in [*rated, *own, *rated]}.values())):
        return []
    seconds = _FIXED_PLAN_SECONDS if request.seconds is None else _SECONDS
    forcing, left = _Forcing(subject, request.library, start + seconds), len(edges)
    try:
        with request.library.prepared():
            for index, edge in enumerate(edges):
                left -= 1
                if not forcing.force(edge, with_rates=index < len(rated)):
                    break
            rows = list(forcing.faults(start + _SECONDS_WITH_WITNESSES))
    except CannotForce as reason:
        text = f"No words were forced, so only its draws are judged. {reason}"
        return [Finding(TELLING_NAME, "skipped", text, code="cannot-force")]
    if forcing.measured:
        rows += findings.findings(forcing.measured, request.source(TELLING_NAME, []))
    # An audit's other rows mix both aspects, so its report must not call either one untested.
    return [replace(row, aspect="") for row in [*rows, *_summary(forcing, left)]]
