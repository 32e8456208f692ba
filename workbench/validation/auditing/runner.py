"""Running an audit, in stages that go from breadth to depth. Start at `run`, at the bottom.

1. The *cheap pass* takes a short look at every listed case. However slow the sampler or busy the
   machine, no case waits for another's millions of draws.
2. Cases that failed by statistics, or that got too few draws to pass, get their full look.
3. The search goes through the parameters' ranges; see `search/__init__.py`.
4. The other cases get their full look.
5. The cases that look most suspicious get several times the draws, and again if they still do.

So a case has one cheap look, one full look and up to two more, each with its own share of alpha.
All of them start from the beginning of the case's stream, which lets a witness repeat any of them
from its sizes alone. The report shows a look that failed, or else the one with the most draws.

Below, a case's *scale* is what the cost of a draw may grow with, such as a binomial's n, and its
*work* is draws × scale. `budget.py` explains how an `Allowance` limits them.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from workbench.plumbing.formats import FORMATS
from workbench.validation.auditing.array_types import require_accepted
from workbench.validation.auditing.budget import Allowance
from workbench.validation.auditing.cases import Case, with_replay
from workbench.validation.auditing.conclusion import least_effort, report_of, stopped_report
from workbench.validation.auditing.effort import Effort
from workbench.validation.auditing.forced_words import force_words
from workbench.validation.auditing.looks import SAME_FAULT, Examiner, Look
from workbench.validation.auditing.program_witnesses import with_witnesses_from_draws
from workbench.validation.auditing.ranges import SEARCH
from workbench.validation.auditing.request import USUAL_SECONDS, AuditRequest
from workbench.validation.auditing.search.rounds import MOST_CONFIRMATIONS, Search
from workbench.validation.auditing.waivers import require_known, unless_accepted
from workbench.validation.calling.sampler import (
    Hung,
    Raised,
    SamplerUnderTest,
    Skip,
    WrongAnswer,
    patience,
)
from workbench.validation.exact.findings import EXTREME_WORDS
from workbench.validation.programs.reporting import with_program_facts
from workbench.validation.reports.findings import ACCEPTED, Finding
from workbench.validation.reports.report import Report, stamped
from workbench.validation.values.wording import function_name

#: The cheap pass gives a case at most so many draws. It needs fewer where no clock can cancel the
#: full look, and then keeps draws × scale small too.
_CHEAP_DRAWS_IF_TIMED = 25_000
_CHEAP_DRAWS = 1000
_CHEAP_WORK = 2**19
#: The cheap pass has this share of the effort.
_CHEAP_SHARE = 0.6
#: So many of the suspicious cases get more looks, with these multiples of their draws.
_MOST_SUSPICIOUS_CASES = 2
_LAST_LOOK_FACTORS = (6, 36)
_LOOKS_AT_A_CASE = 2 + len(_LAST_LOOK_FACTORS)
#: With `draws=`, a listed case whose cost grows with its scale keeps draws × scale within this.
_MOST_WORK_IN_A_LOOK = 2**28


def _look_that_counts(earlier: Look, later: Look) -> Look:
    """Choose which of two looks at a case to report. A failure is never replaced by a pass."""
    if later.row.status == "fail":
        return later
    if earlier.row.status == "fail":
        return earlier
    if later.row.status == "skipped":
        return later if later.row.code == SAME_FAULT else earlier
    if later.row.status == "note":
        return later
    # A waived failure is not replaced by a pass either, or its waiver would seem needless.
    return later if later.made >= earlier.made and earlier.row.code != ACCEPTED else earlier


@dataclass
class _Stages:
    """Takes the chosen cases through the stages that the module's docstring lists."""

    examiner: Examiner
    search: Search
    #: The kind's whole plan, and the cases that are to run.
    plan: list[Case]
    cases: list[Case]
    on_call: Callable[[str], None]
    #: The look that counts so far, for each of `cases`.
    looks: list[Look] = field(default_factory=list)

    @property
    def _effort(self) -> Effort:
        return self.examiner.effort

    def _first_looks(self, allowance: Allowance, time_share: float) -> None:
        sampler = self._effort.sampler
        for index, case in enumerate(self.cases):
            share = time_share / (len(self.cases) - index)
            self.looks.append(self.examiner.look(case, self._effort.timed(allowance, share)))
            if index == 0 and sampler.last_error is not None and not sampler.has_returned:
                require_accepted(self.examiner.request, self.plan[0], self.on_call)

    def _look_again(self, chosen: list[int], allowance: Allowance, later: list[int]) -> None:
        """Look again at the cases with these indices, and leave time for the `later` ones."""
        weights = [self.cases[index].weight for index in chosen + later]
        for place, index in enumerate(chosen):
            share = weights[place] / sum(weights[place:])
            again = self.examiner.look(self.cases[index], self._effort.timed(allowance, share))
            self.looks[index] = _look_that_counts(self.looks[index], again)

    def _pursue_suspicion(self, factor: float) -> None:
        """Give the most suspicious cases this multiple of their usual draws, in overtime."""
        suspicious = [
            index
            for index, look in enumerate(self.looks)
            if look.row.status == "suspicious" and look.needed
        ]
        suspicious.sort(key=lambda index: self.looks[index].trial.pvalue)
        for index in suspicious[:_MOST_SUSPICIOUS_CASES]:
            with self._effort.overtime() as end:
                allowance = self._effort.timed(self._full_allowance(factor), 1 / 2, end)
                again = self.examiner.look(self.cases[index], allowance)
            self.looks[index] = _look_that_counts(self.looks[index], again)

    def _locate_failures(self) -> None:
        self.looks = [self.search.with_region(look) for look in self.looks]

    def _effort_factor(self) -> float:
        """Give the multiple of the usual draws that makes the total about what `draws=` asks."""
        if not self._effort.draws:
            return 1
        left = self._effort.draws - sum(look.made for look in self.looks)
        usual = sum(look.wanted for look in self.looks) + self.search.usual_draws
        return max(left, 1) / max(usual, 1)

    def _full_allowance(self, factor: float) -> Allowance:
        draws = self._effort.draws
        if not draws:
            return Allowance(factor)
        insists = draws >= least_effort(self.looks)
        return Allowance(factor, most_work=_MOST_WORK_IN_A_LOOK * max(factor, 1), insists=insists)

    def _cheap_allowance(self) -> Allowance:
        if self._effort.seconds:
            return Allowance(most_draws=_CHEAP_DRAWS_IF_TIMED, insists=False)
        cheap = Allowance(most_draws=_CHEAP_DRAWS, usual_work=_CHEAP_WORK, insists=False)
        if not self._effort.draws:
            return cheap
        share = int(self._effort.draws * _CHEAP_SHARE / len(self.cases))
        return cheap._replace(most_draws=min(_CHEAP_DRAWS, share), most_work=_MOST_WORK_IN_A_LOOK)

    def replay(self) -> None:
        """Take the one look whose sizes were recorded."""
        self._first_looks(Allowance(), time_share=1)

    def run(self, *, searches: bool) -> None:
        """Run all the stages, or all but the search."""
        effort = self._effort
        if searches:
            self.search.choose_inputs()
        if effort.draws or (searches and effort.seconds is None):
            effort.measure_growth(self.plan + self.search.cases)
        self._first_looks(self._cheap_allowance(), _CHEAP_SHARE)

        factor = self._effort_factor()
        full = self._full_allowance(factor)
        unfinished = [index for index, look in enumerate(self.looks) if look.can_deepen(factor)]
        # A failure is looked at in full before the search, since few draws seldom name its cause.
        urgent = [
            index
            for index in unfinished
            if self.looks[index].lacks_draws or self.looks[index].row.status == "fail"
        ]
        others = [index for index in unfinished if index not in urgent]
        self._look_again(urgent, full, later=others)
        self._locate_failures()
        if searches:
            spare_time = max((effort.seconds or 0) / USUAL_SECONDS, 1)
            with effort.searching() as end_of_round:
                self.search.run(factor * spare_time, end_of_round)
        self._look_again(others, full, later=[])

        for multiple in _LAST_LOOK_FACTORS:
            self._pursue_suspicion(factor * multiple)
        self._locate_failures()


def _narrow_inputs(sampler: SamplerUnderTest, probe: tuple[float, ...]) -> None:
    """Make one call, and if its result has a narrower dtype than the inputs, use that for them.

    Parameters must be exact in the results' dtype too. An error is left for the first case to
    report.
    """
    with contextlib.suppress(Raised, Skip, WrongAnswer), sampler.stream("probe"):
        dtype = sampler.sample(probe, 1).dtype
        if dtype.name in FORMATS and dtype.itemsize < sampler.inputs.grid.dtype.itemsize:
            sampler.inputs.use(dtype.name)


def chosen_cases(request: AuditRequest, plan: list[Case]) -> list[Case]:
    """Pick the cases that `case=` asks for: all, one, or none if it names a later stage."""
    if not plan:
        raise ValueError("the kind has no cases")
    names = [case.name for case in plan]
    require_known(request.accepted, names, groups=(SEARCH, EXTREME_WORDS))
    name = request.options.case
    if name is None:
        return plan
    if name in names:
        return [plan[names.index(name)]]
    if request.library and name == EXTREME_WORDS:
        return []
    searched = request.kind.searched_case(name, request.inputs)
    if searched is None:
        examples = [
            repr(space.name_of(tuple(each.high for each in space.ranges)))
            for space in request.kind.search_spaces(request.inputs)
        ]
        or_an_input = f", or an input such as {examples[0]}" if examples else ""
        raise ValueError(f"case must be one of {names}{or_an_input}, but is {name!r}")
    return [searched]


def whole_plan(request: AuditRequest) -> list[Case]:
    """List the kind's cases, with the case of replaying if the sampler takes a generator."""
    plan = list(request.kind.plan(request.inputs))
    return with_replay(plan) if request.library else plan


def _forced_rows(
    request: AuditRequest, sampler: SamplerUnderTest, plan: list[Case], looks: list[Look]
) -> list[Finding]:
    """Force extreme words through the sampler, if it takes a generator and `case=` allows."""
    if not request.library or request.options.case not in (None, EXTREME_WORDS):
        return []
    sampler.patience = patience(request.seconds)
    if sampler.program:
        sampler.program.close()  # A spare value from an earlier call would not come from the tape.
    if request.options.case is None:
        taken = [look.case for look in looks if look.trial.checks]
    else:  # No case has run, so we rely on the inputs that a sampler may not refuse.
        taken = [case for case in plan if case.level != "extreme"]
    return [unless_accepted(row, request.accepted) for row in force_words(request, sampler, taken)]


def run(request: AuditRequest, on_call: Callable[[str], None] = lambda _: None) -> Report:
    """Run the audit. `on_call` gets the text of each call of the sampler, just before it is made.

    Raises `WrongArrays`, a TypeError, if the sampler wants another type of array.
    """
    kind = request.kind
    libraries = [request.inputs.library, request.options.rng_library]
    with SamplerUnderTest(
        request.fn, request.inputs, request.seconds, on_call, request.library, request.seed
    ) as sampler:
        try:
            if kind.probe:
                _narrow_inputs(sampler, kind.probe)
        except Hung as hung:
            last_words = hung.failure.last_words if hung.failure else ""
            stopped = stopped_report(
                kind.name,
                function_name(request.fn),
                request.alpha,
                call=sampler.last_input,
                code="hang",
                message=f"The first call did not return.{last_words}",
            )
            return stamped(stopped, request.fn, libraries=libraries)
        plan = whole_plan(request)
        # A case that is run alone keeps the share of alpha that it has in the whole audit.
        shares = _LOOKS_AT_A_CASE * len(plan) + MOST_CONFIRMATIONS
        examiner = Examiner(request, Effort(request, sampler), alpha=request.alpha / shares)
        search = Search(examiner, kind.search_spaces(request.inputs))
        stages = _Stages(examiner, search, plan, chosen_cases(request, plan), on_call)
        if request.options.sizes:
            stages.replay()
        elif stages.cases:
            stages.run(searches=request.options.case is None)
        forced = _forced_rows(request, sampler, plan, stages.looks)
        report = report_of(request, stages.looks, len(plan), search, forced)
        report = with_witnesses_from_draws(report, request, sampler)
    return with_program_facts(stamped(report, request.fn, libraries=libraries), request.fn)
