"""Probe a sampler without a table: search with extreme words, bisect for rates, and report both.

An audit probes its sampler with many sets of parameters, each of which is a *target*. A sweep that
cannot run every input probes a single target. Both call `probe`, and differ only in their
`ProbePlan`. For each target in turn, `probe`

1. runs the search of `rare_values.py`;
2. measures each class's rate by `bisection.py`, if the law has few classes and the sampler is
   monotone;
3. hands the points on both sides of each step that it found back to the search, since a class of
   probability 0 may be drawn at just one of those.

One mistake in a sampler shows through many targets. So faults with the same code and the same
words count as one, and the target at which that fault is likeliest is the one reported.
"""

import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from workbench.validation.battery.single_values import AT_UPPER_BOUND
from workbench.validation.exact.bisection import as_monotone, class_rates, has_few_classes
from workbench.validation.exact.causes import Clues
from workbench.validation.exact.every_input import IndependentValues, ValuesShareWords
from workbench.validation.exact.findings import (
    EXTREME_WORDS,
    LEAST_CHANCE_TO_FAIL,
    NamedRates,
    fault_row,
    passing_row,
    rate_rows,
    worth_reporting,
)
from workbench.validation.exact.forced_call import ForcedCall
from workbench.validation.exact.rare_values import (
    SECONDS_TO_HANG,
    ExtremeWordSearch,
    RareFault,
    Signature,
)
from workbench.validation.exact.staircase import MOST_GAP
from workbench.validation.forcing.tape import CannotForce
from workbench.validation.reports.findings import Finding, note


@dataclass(frozen=True, kw_only=True)
class ProbeTarget:
    """A sampler with one set of parameters, and the names under which to report on it."""

    call: ForcedCall
    #: The parameters as a message names them, and the name of a row about a fault.
    name: str
    row_name: str
    #: The number of draws in each call of a bisection, or None if no rates are to be measured.
    bisection_size: int | None
    #: For a coin, the class whose rate to give and a phrase for it, as in (1, "p = 0.3 fires").
    event: tuple[int, str] | None = None


@dataclass(frozen=True, kw_only=True)
class ProbePlan:
    """How hard to probe. Its times are readings of `time.monotonic`."""

    #: The number of random mixtures of extreme words for each target.
    mixtures: int
    #: The size of the sample of points at which a sampler must be monotone.
    monotone_sample: int
    #: The search stops at this time, and no further target is begun.
    deadline: float
    #: It is called when the searches have ended, for the time until which to seek witnesses' seeds.
    seed_deadline: Callable[[], float]
    #: If the time is for many targets, a bisection needs a finished search and waits less on hangs.
    shares_time: bool
    #: Whether we chose the parameters. If so, float64 may reach the end of a very narrow interval.
    has_our_parameters: bool
    #: The call of the validator that is the witness of a wrong rate, if draws would take too long.
    repeat: str


@dataclass
class ProbeResult:
    """The rows that a probe gives, in groups for the caller to arrange, and what it covered."""

    fault_rows: list[Finding] = field(default_factory=list)
    rate_rows: list[Finding] = field(default_factory=list)
    #: A note, if some fault needed too many words to be measured.
    unmeasured_rows: list[Finding] = field(default_factory=list)
    targets_tried: int = 0
    tapes_tried: int = 0
    #: The values of each unforced call, and of each call of step 1 that gave any.
    values: list[NDArray[Any]] = field(default_factory=list)
    has_hung: bool = False

    @property
    def has_failing_fault(self) -> bool:
        return any(row.status == "fail" for row in self.fault_rows)


class _FaultAtTarget(NamedTuple):
    fault: RareFault
    target: ProbeTarget


def probe(targets: Iterable[ProbeTarget], plan: ProbePlan) -> ProbeResult:
    """Probe the targets in turn, until a search is cut short or the time is up.

    No target is taken from `targets` before its turn, so a caller can count those that are left.
    """
    result = ProbeResult()
    likeliest: dict[Signature, _FaultAtTarget] = {}
    all_rates: list[NamedRates] = []
    may_be_monotone = True
    for target in targets:
        call = target.call
        # A fault that fails already is not measured again. A rarer one may be likelier here.
        failing = {
            key for key, (fault, _) in likeliest.items() if fault.chance >= LEAST_CHANCE_TO_FAIL
        }
        search = ExtremeWordSearch(call, plan.deadline, known=failing)
        is_finished = search.run(plan.mixtures)
        result.values += [
            each.values for each in (call.unforced, *search.results) if not each.breakdown
        ]
        result.has_hung |= search.has_hung

        may_bisect = is_finished if plan.shares_time else not search.has_hung
        has_rates = target.bisection_size and has_few_classes(call.support.laws)
        if may_bisect and has_rates and may_be_monotone:
            all_rates += _measure_rates(target, search, plan)
            # If the first target with few classes gave no rates, no time is spent on the others.
            may_be_monotone = bool(all_rates)

        _keep_likeliest(likeliest, search.faults, target, plan)
        if search.has_unmeasured_fault:
            result.unmeasured_rows = [_unmeasured_note()]
        result.targets_tried += 1
        result.tapes_tried += len(search.results)
        if not is_finished or time.monotonic() >= plan.deadline:
            break

    uniform_step = min((rates.measured.finest_step for rates in all_rates), default=1.0)
    result.fault_rows = _fault_rows(dict(likeliest.values()), plan.seed_deadline(), uniform_step)
    if all_rates:
        result.rate_rows = rate_rows(all_rates, plan.repeat)
    return result


def _measure_rates(
    target: ProbeTarget, search: ExtremeWordSearch, plan: ProbePlan
) -> list[NamedRates]:
    """Do steps 2 and 3. Return the target's rates in a list, which is empty if there are none."""
    assert target.bisection_size is not None
    call = target.call
    found = []
    waiting = call.waiting(SECONDS_TO_HANG) if plan.shares_time else contextlib.nullcontext()
    with contextlib.suppress(ValuesShareWords), waiting:
        sampler = IndependentValues(call, target.bisection_size)
        monotone = as_monotone(sampler, plan.monotone_sample)
        measured = class_rates(monotone) if monotone else None
        # One class at every point that was tried is too little evidence on which to fail a rate,
        # since such a sampler need not be monotone.
        if measured is None or (1 in measured.rates and measured.gap > MOST_GAP):
            return []
        found.append(NamedRates(measured, target.name, target.event))
        if sampler.size != call.size:  # The search makes calls of the usual size.
            sampler = IndependentValues(call, call.size)
        search.try_words(measured.monotone.words_around(measured.starts, sampler))
    return found


def _keep_likeliest(
    likeliest: dict[Signature, _FaultAtTarget],
    faults: list[RareFault],
    target: ProbeTarget,
    plan: ProbePlan,
) -> None:
    """Enter each fault in `likeliest`, unless the same fault was as likely at an earlier target."""
    for fault in faults:
        # On a very narrow interval, float64 reaches the upper bound in most libraries, and `check`
        # allows that. We do not blame a sampler for such an interval if we chose it.
        may_be_excused = plan.has_our_parameters and fault.code == AT_UPPER_BOUND
        if may_be_excused and target.call.support.laws[0].may_reach_open_end(1, 0, 0):
            continue
        earlier = likeliest.get(fault.signature)
        if earlier is None or fault.chance > earlier.fault.chance:
            likeliest[fault.signature] = _FaultAtTarget(fault, target)


def _fault_rows(
    target_of: dict[RareFault, ProbeTarget], seed_deadline: float, uniform_step: float
) -> list[Finding]:
    rows = []
    for fault in worth_reporting(target_of):
        clues = Clues(
            fault.share,
            single_word=next(iter(fault.words.items())) if len(fault.words) == 1 else None,
            uniform_step=uniform_step,
            has_companion=sum(other.code == fault.code for other in target_of) > 1,
        )
        target = target_of[fault]
        rows.append(fault_row(target.call, target.row_name, fault, clues, seed_deadline))
    return rows


def _unmeasured_note() -> Finding:
    text = "Many extreme words at once give an impossible value. Its chance was not measured."
    return note("unmeasured", text)


def no_fault_row(coverage: str) -> Finding:
    """Make the row for a probe in which no fault fails. `coverage` is such as "in 244 calls"."""
    text = (
        f"Extreme words at each position, {coverage}, give no impossible value with a chance of "
        f"{LEAST_CHANCE_TO_FAIL:g} or more."
    )
    return passing_row(EXTREME_WORDS, text, pvalue=1.0)


def cannot_force_text(reason: CannotForce) -> str:
    return f"No words were forced, so only its draws are judged. {reason}"
