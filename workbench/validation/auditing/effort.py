"""Sharing an audit's effort between its stages, and a stage's effort between its cases.

The user states the effort in one of three ways.

    seconds=10     a *timed* audit     It ends on time, and a slow sampler gets fewer draws.
    draws=10**8    a *counted* audit   No deadline is set, so the machine's load changes nothing.
    seconds=None   the *fixed plan*    Each case gets what it asks for, unless that takes very long.

In a timed audit, a look's share is a part of the time that is left to its stage. So the time that
one look does not need goes to the later ones. Confirming a suspect and locating a fault are
*overtime*, which stops the audit's clock for a limited time. A sound sampler seldom needs any.

The default is a timed audit with no deadline, so it may do two things for the sake of depth. It
gives the search as many seconds again, since an input that is left out leaves a window unseen. And
it allows for the machine's load. Judging the draws is pure computing, so if that takes three times
as long as the processor spends on it, other programs have two thirds of the machine. The audit then
takes three times as long, and goes as deep as ever.

A counted audit cannot time a call, but must know whether a binomial with n = 10**9 will take a
nanosecond or a minute. One experiment settles that for the whole audit; see `measure_growth`.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator

from workbench.validation.auditing.budget import (
    SIZES,
    Allowance,
    Budget,
    CountedBudget,
    RecordedBudget,
)
from workbench.validation.auditing.cases import Case, Stopwatch
from workbench.validation.auditing.request import AuditRequest
from workbench.validation.calling.sampler import Draw, SamplerUnderTest, patience

#: On a busy machine, a default audit takes up to so many times as long.
_MOST_STRETCH = 6
#: In an audit with a deadline, the search has this share of the time that is left to it.
_SEARCH_SHARE = 2 / 3
#: Overtime may take these multiples of the audit's seconds.
_OVERTIME_WITH_A_DEADLINE = 0.5
_DEFAULT_OVERTIME = 2.0
#: A case draws for this share of its time. The rest is for judging the draws.
_SHARE_FOR_DRAWING = 0.6
#: In the fixed plan, these ends of a case keep a very slow sampler from taking hours.
_FIXED_PLAN_SOFT_SECONDS = 20.0
_FIXED_PLAN_HARD_SECONDS = 30.0
#: Each round of the fixed plan's search ends after this long, and so does its overtime.
_FIXED_PLAN_STAGE_SECONDS = 60.0
#: A call on an extreme input gets this many seconds, even if the audit has fewer left.
_LEAST_EXTREME_PATIENCE = 3

#: The experiment on growth makes calls of this size, at the smallest scale and at about this one.
_EXPERIMENT_SIZE = SIZES[4]
_EXPERIMENT_SCALE = 4096
#: Work in proportion to that scale takes some hundreds of times as long, and a search through a
#: table about twice as long. This is far from both, so noise in the timing changes nothing.
_GROWING_RATIO = 12


class Effort:
    """The audit's clock and its budget. It gives each look its `Allowance`."""

    def __init__(self, request: AuditRequest, sampler: SamplerUnderTest) -> None:
        self.sampler = sampler
        #: At most one of these two is set.
        self.seconds = request.seconds
        self.draws = request.draws
        if request.options.sizes:
            self.budget: Budget = RecordedBudget(request.options.sizes, sampler)
        elif self.draws:
            self.budget = CountedBudget(sampler)
        else:
            self.budget = Budget(self.seconds, sampler)
        self._may_stretch = not request.has_deadline
        self._overtime_used = 0.0
        #: The seconds that a default audit's search took, which are not counted against its cases.
        self._searching_used = 0.0
        self._judging = Stopwatch()

    def allow_for(self, judging: Stopwatch) -> None:
        """Take in how long one look's judging took, which shows how busy the machine is."""
        self._judging.seconds += judging.seconds
        self._judging.processor_seconds += judging.processor_seconds

    @property
    def _stretched_seconds(self) -> float:
        if self.seconds is None:
            return math.inf
        if not (self._may_stretch and self._judging.processor_seconds):
            return self.seconds
        slowdown = self._judging.seconds / self._judging.processor_seconds
        return self.seconds * min(max(slowdown, 1), _MOST_STRETCH)

    @property
    def _end(self) -> float:
        return self._stretched_seconds + self._overtime_used + self._searching_used

    @property
    def _untimed_stage_seconds(self) -> float:
        return math.inf if self.draws else _FIXED_PLAN_STAGE_SECONDS

    @contextlib.contextmanager
    def searching(self) -> Iterator[Callable[[float], float]]:
        """Run the search in this block, which is given a function for the ends of its rounds.

        That takes a round's share of the search's time that is left, and gives the round's end.
        """
        start = self.sampler.elapsed()
        overtime_before = self._overtime_used
        before_deadline = (self._end - start) * _SEARCH_SHARE

        def used() -> float:
            return self.sampler.elapsed() - start - (self._overtime_used - overtime_before)

        def end_of_round(share: float) -> float:
            if self.seconds is None:
                return self.sampler.elapsed() + self._untimed_stage_seconds
            granted = self._stretched_seconds if self._may_stretch else before_deadline
            return self.sampler.elapsed() + (granted - used()) * share

        yield end_of_round
        if self._may_stretch:
            self._searching_used = used()

    def is_past(self, end: float) -> bool:
        return self.sampler.elapsed() > end

    def timed(
        self, allowance: Allowance, share: float, stage_end: float | None = None
    ) -> Allowance:
        """Add the ends of a look that has this share of the time that is left to its stage.

        A look that lacks enough draws may go on to the stage's end. That is by default the audit's.
        """
        now = self.sampler.elapsed()
        if self.draws:
            return allowance
        if self.seconds is None:
            hard_end = min(now + _FIXED_PLAN_HARD_SECONDS, stage_end or math.inf)
            soft_end = min(now + _FIXED_PLAN_SOFT_SECONDS, hard_end)
        else:
            hard_end = stage_end or self._end
            soft_end = now + (hard_end - now) * share * _SHARE_FOR_DRAWING
        return allowance._replace(soft_end=soft_end, hard_end=hard_end)

    @contextlib.contextmanager
    def overtime(self) -> Iterator[float]:
        """Stop the audit's clock during the block, and give the time at which it must end."""
        start = self.sampler.elapsed()
        share = _DEFAULT_OVERTIME if self._may_stretch else _OVERTIME_WITH_A_DEADLINE
        most = self._stretched_seconds * share if self.seconds else self._untimed_stage_seconds
        left = max(most - self._overtime_used, 0)
        try:
            yield start + left
        finally:
            self._overtime_used += min(self.sampler.elapsed() - start, left)

    def patience_with(self, case: Case) -> float:
        """Give the seconds after which a call of this case counts as hung."""
        usual = patience(self.seconds)
        if case.level != "extreme":
            return usual
        # A hang is no fault here, so waiting for one must not double the audit's time.
        seconds_left = max(self._end - self.sampler.elapsed(), _LEAST_EXTREME_PATIENCE)
        return round(min(usual, seconds_left))

    def _processor_seconds(self, draw: Draw) -> float:
        """Time a call by this process's use of the processor, which other programs do not add to.

        The first of the two calls may compile, so the quicker one counts. A sampler in another
        program can be timed only by the wall clock, and gets more calls to make up for that.
        """
        clock, calls = (time.perf_counter, 8) if self.sampler.program else (time.process_time, 2)
        seconds = []
        for _ in range(calls):
            start = clock()
            draw.call(self.sampler, _EXPERIMENT_SIZE)
            seconds.append(clock() - start)
        return min(seconds)

    def measure_growth(self, cases: Iterable[Case]) -> None:
        """Find out whether a draw's cost grows with its scale, from one small and one large case.

        If it does, or if these cases cannot tell, large cases get fewer draws.
        """
        draws_by_scale = {
            case.demand.scale: case.draw
            for case in cases
            if case.demand and case.draw and case.draw.is_sized
        }
        fitting = [scale for scale in draws_by_scale if 1 / 4 < scale / _EXPERIMENT_SCALE < 4]
        if not fitting:
            return
        large_scale = min(fitting, key=lambda scale: abs(math.log(scale / _EXPERIMENT_SCALE)))
        small_scale = min(draws_by_scale)
        if small_scale * _GROWING_RATIO**2 > large_scale:
            return
        with self.sampler.aside(), self.sampler.stream("growth"):
            small = self._processor_seconds(draws_by_scale[small_scale])
            large = self._processor_seconds(draws_by_scale[large_scale])
            self.budget.cost_grows = large > _GROWING_RATIO * small
