"""Choosing the sizes of a case's calls, within the time and the draws that it is allowed.

One sampler makes a draw in a nanosecond, and another needs a millisecond, or compiles for a second
at each new size. The audit does not know which it has, cannot stop a call that is inside compiled
code, and must still end on time. So a case starts with a call of size 1 and times it, and its calls
grow only while they stay quick. A fast sampler is called with sizes 1, 9, 65, 513 and so on, and a
slow one stops climbing early and gets fewer draws. With `draws=` no call is timed, and every
sampler climbs alike. The scheme is our own.

Terms
-----
* The *warm-up* is the audit's first call. It may load a library, so the clock starts after it.
* A case states its `Demand`, and `effort.py` gives each look at the case an `Allowance`.
* A *rung* is an index into `SIZES`, the ladder of sizes that calls climb.
* A case has *enough* draws when a pass would mean something. It usually wants many more.
* A case that has enough stops at its *soft end*, when its share of the time is used up. One that
  lacks enough goes on to the *hard end*, which in a timed audit is the end of the whole audit.
* A case's *shortfall* is the number of draws that would be enough over the number that it got, and
  at least 1. Above 1 it makes the audit inconclusive, unless the case is an extreme one.

A budget never looks at the values that are drawn, so it cannot stop a case when they look good or
bad. It records the size of every call, and `RecordedBudget` makes the same calls again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.calling.sampler import Raised, SamplerUnderTest, Skip

#: The sizes are few, since some libraries compile for each. They are odd, so that each call
#: reaches the code for the remainder of a vectorised loop.
SIZES = (1, 9, 65, 513, 4097, 32_769, 262_145, 1_048_577)
#: No size is more than this many times the size before it.
_MOST_GROWTH = 9
#: A case with fewer draws than this is skipped, unless it asked for fewer.
LEAST_DRAWS = 75
#: With fewer draws than this in a core case, a rate could be off by a tenth unseen.
LEAST_CORE_DRAWS = 5000

#: A draw that takes less than this for each class cannot be visiting every class.
_SECONDS_FOR_A_CLASS = 1e-10
#: No draw is taken to cost less than this, so that we can divide by a cost.
_LEAST_SECONDS_PER_DRAW = 1e-12
#: A first call has compiled if it took this many times as long as the second, and this much more.
_COMPILING_RATIO = 5
_LEAST_SECONDS_TO_COMPILE = 0.03
#: Calls are sized to take no longer than these.
_LONGEST_TIMED_CALL = 0.25
_LONGEST_FIXED_PLAN_CALL = 1.0
#: A call may take this long however little time is left, so that the last calls are not tiny.
_LEAST_SECONDS_FOR_A_CALL = 0.02
#: Without a clock, a call whose cost grows with the scale keeps size × scale within this.
_MOST_WORK_IN_A_CALL = 2**24
#: However much effort is asked for, a look holds no more draws than this, unless its case asks.
_MOST_DRAWS_IN_A_LOOK = 2**24
#: Only a case of a larger scale than this may be skipped before it has made a call.
_LARGE_SCALE = 1000

#: Takes a size, and gives that many draws along the first axis.
SizedCall = Callable[[int], NDArray[Any]]


class Demand(NamedTuple):
    """How many draws a case asks for, and what they may cost."""

    #: The case wants this many draws.
    draws: int
    #: It can use this many, if a timed audit has time to spare or the draws prove cheap.
    plenty: int = 0
    #: What a draw's cost may grow with: a binomial's n, or the number of classes.
    scale: float = 1
    #: Calls stay within this size, since one may hold size × scale values in memory. A case that
    #: gives `plenty` may outgrow it, once its calls prove too quick to be doing that.
    largest_call: int = 2**30
    #: With fewer draws the case would miss the faults that it is there for. 0 means the usual
    #: least.
    least: int = 0


class Allowance(NamedTuple):
    """What one look at a case may spend. The default is all that the case asks for."""

    #: The case gets this many times the draws that it wants, but no more than `most_draws`.
    factor: float = 1
    most_draws: float = math.inf
    #: Where a draw's cost grows with the scale, draws × scale stays within the first of these. A
    #: case may go beyond it to get enough draws, but is skipped if it would go beyond the second.
    usual_work: float = math.inf
    most_work: float = math.inf
    #: These two are times on the sampler's clock.
    soft_end: float = math.inf
    hard_end: float = math.inf
    #: Whether the case gets enough draws even where the limits above would give it fewer. If not,
    #: it is only sure of `LEAST_DRAWS`.
    insists: bool = True


def _rung_for(draws: float) -> int:
    """Find the highest rung whose size is at most `draws`, or else the lowest rung."""
    return sum(size <= draws for size in SIZES[1:])


def _useful_size(target: float, made: int) -> float:
    """Bound the next call, so that a case overshoots its target by a sixteenth at most."""
    return max(min(target / 2, target - made), target / 16, SIZES[2])


class CallSizer:
    """Chooses the size of a case's next call, from what its calls have cost so far.

    Calls climb `SIZES` one rung at a time while they are quick. With a `fixed_rung` they stay on
    it.
    """

    def __init__(self, demand: Demand, *, timed: bool, fixed_rung: int | None) -> None:
        self._demand = demand
        self._climbs = fixed_rung is None
        self._rung = fixed_rung or 0
        self._largest_call = demand.largest_call
        self._may_outgrow = bool(demand.plenty)
        self._seconds_by_size: dict[int, list[float]] = defaultdict(list)
        #: The case stops when it has this many draws.
        self.target = max(demand.draws, demand.plenty) if timed else demand.draws

    @property
    def size(self) -> int:
        """The size of the next call."""
        return min(SIZES[self._rung], self._largest_call)

    @property
    def seconds_per_draw(self) -> float:
        """The lowest cost of a draw in this case.

        Other cases are not consulted, since the cost may depend on the parameters in any way.
        """
        return min(min(seconds) / size for size, seconds in self._seconds_by_size.items())

    @property
    def sampler_compiles(self) -> bool:
        """Whether the first call of some size took far longer than the second."""
        pairs = (seconds[:2] for seconds in self._seconds_by_size.values() if len(seconds) > 1)
        return any(
            _COMPILING_RATIO * second + _LEAST_SECONDS_TO_COMPILE < first < math.inf
            for first, second in pairs
        )

    def _is_cheap(self, size: int) -> bool:
        """Say whether calls of this size are too quick to do size × scale steps of work.

        A tiny call's time is subtracted, since it is mostly work that is done once for each call.
        """
        timings = self._seconds_by_size
        tiny_calls = timings.get(SIZES[1], timings.get(SIZES[0]))
        if size < SIZES[2] or not tiny_calls:
            return False
        extra = min(timings[size]) - min(tiny_calls)
        return extra < _SECONDS_FOR_A_CLASS * size * self._demand.scale

    def record(self, seconds: float, made: int, time_for_next_call: float) -> None:
        """Take in the time of the call that brought the draws to `made`, and choose the next size.

        The warm-up counts as infinitely slow, and so tells nothing about the cost of a draw.
        """
        size = self.size
        self._seconds_by_size[size].append(seconds)
        if self._may_outgrow and self._is_cheap(size):
            self._largest_call = max(self._largest_call, _MOST_GROWTH * size)
            self.target = max(self._demand.draws, self._demand.plenty)
        if self._climbs:
            affordable = time_for_next_call / max(self.seconds_per_draw, _LEAST_SECONDS_PER_DRAW)
            if not affordable:  # Only the warm-up has been timed, so we try the next size.
                affordable = SIZES[1]
            useful = _useful_size(self.target, made)
            self._rung = min(self._rung + 1, _rung_for(min(affordable, useful)))

    def fall_back(self) -> bool:
        """After an error, keep all later calls within the demand's `largest_call`.

        Returns whether the failed call was larger than that, so that a smaller one may succeed.
        """
        had_outgrown = self.size > self._demand.largest_call
        self._largest_call = self._demand.largest_call
        self._may_outgrow = False
        return had_outgrown


class Budget:
    """Makes a case's calls by the clock. A case uses `gather`, `repeat` or `largest_affordable`.

    `seconds` is None in the fixed plan, where the clock only guards against a very slow sampler.
    """

    def __init__(self, seconds: float | None, sampler: SamplerUnderTest) -> None:
        self._seconds = seconds
        self._sampler = sampler
        self._longest_call = _LONGEST_FIXED_PLAN_CALL if seconds is None else _LONGEST_TIMED_CALL
        # The next three hold what has been learnt of the sampler.
        self._seconds_per_draw_by_scale: dict[float, float] = {}
        self._sampler_compiles = False
        #: Whether a draw's cost grows with its case's scale. Until that is measured we fear
        #: so, except in a timed audit, whose clock protects it.
        self.cost_grows = seconds is None
        self._begin(Allowance(), core=False)

    def _begin(self, allowance: Allowance, *, core: bool) -> None:
        self._allowance = allowance
        self._is_core = core
        #: The sizes of the look's calls, which are all that is needed to make them again.
        self.sizes: list[int] = []
        self.shortfall = 1.0
        #: The draws that the case has asked for, that would be enough, and that it has got.
        self.wanted = 0
        self.needed = 0
        self.made = 0

    def start_look(self, allowance: Allowance, *, core: bool) -> None:
        """Begin a look at a case, or raise `Skip` if no time is left for it."""
        self._begin(allowance, core=core)
        if not self._has_time(has_enough=False):
            self.shortfall = math.inf
            raise Skip("no-time", "There was no time left.")

    def _time_to_end(self, *, has_enough: bool) -> float:
        end = self._allowance.soft_end if has_enough else self._allowance.hard_end
        return end - self._sampler.elapsed()

    def _has_time(self, *, has_enough: bool) -> bool:
        return self._time_to_end(has_enough=has_enough) >= 0

    def _time_for_a_call(self, *, has_enough: bool) -> float:
        left = self._time_to_end(has_enough=has_enough)
        return min(self._longest_call, max(left, _LEAST_SECONDS_FOR_A_CALL))

    def _expected_cost(self, scale: float) -> float:
        """Bound the seconds for one draw at this scale, from the cases that have been timed.

        We assume the worst: that the cost grows in proportion to the scale, and never falls with
        it. Each timed case then gives a bound, and the least of them is taken.
        """
        bounds = [
            cost * max(scale / timed_scale, 1)
            for timed_scale, cost in self._seconds_per_draw_by_scale.items()
        ]
        return max(min(bounds, default=0), _LEAST_SECONDS_PER_DRAW)

    def _affordable_size(self, scale: float) -> float:
        return self._time_for_a_call(has_enough=True) / self._expected_cost(scale)

    def _skip_if_too_slow(self, demand: Demand, enough: int) -> None:
        """Raise `Skip` if even a large case's first few draws may take half of the time left."""
        seconds = self._expected_cost(demand.scale) * min(enough, LEAST_DRAWS)
        if demand.scale > _LARGE_SCALE and seconds > self._time_to_end(has_enough=False) / 2:
            # Such a skip counts as a lack of time only if the case has stated the least it needs.
            self.shortfall = math.inf if demand.least else 1.0
            raise Skip("no-time", "Judging by smaller cases, this one would take too long.")

    def _sizer_for(self, demand: Demand) -> CallSizer:
        fixed_rung = None
        if self._sampler_compiles:
            # Where each new size is compiled, one size is all that a case has time for.
            fixed_rung = _rung_for(min(self._affordable_size(demand.scale), demand.draws, SIZES[5]))
        return CallSizer(demand, timed=bool(self._seconds), fixed_rung=fixed_rung)

    def _granted(self, demand: Demand, enough: int) -> Demand:
        """Cut or raise a demand to what the allowance gives. Raise `Skip` if that is too little."""
        allowance = self._allowance
        scale = demand.scale if self.cost_grows else 0
        if scale * min(enough, LEAST_DRAWS) > allowance.most_work and not demand.least:
            raise Skip("no-time", "Its cost grows with its size, so this one would take too long.")
        affordable = min(allowance.usual_work, allowance.most_work) / scale if scale else math.inf
        most = min(allowance.most_draws, affordable, max(_MOST_DRAWS_IN_A_LOOK, demand.draws))

        def granted(draws: int) -> int:
            return int(max(min(draws * allowance.factor, most), enough))

        return demand._replace(
            draws=granted(demand.draws), plenty=demand.plenty and granted(demand.plenty)
        )

    def _results(self, call: SizedCall, demand: Demand, enough: int) -> Iterator[NDArray[Any]]:
        """Yield each call's draws, until the case has all that it wants or its time is up."""
        self._skip_if_too_slow(demand, enough)
        sizer = self._sizer_for(self._granted(demand, enough))
        made = 0
        while made < sizer.target and self._has_time(has_enough=made >= enough):
            start = self._sampler.elapsed()
            self.sizes.append(sizer.size)
            try:
                yield call(sizer.size)
            except (Raised, Skip):
                # An outsized call may only have run out of memory, as on a card.
                if not sizer.fall_back():
                    raise
                continue
            made += sizer.size
            was_warm_up = start == 0
            seconds = math.inf if was_warm_up else self._sampler.elapsed() - start
            sizer.record(seconds, made, self._time_for_a_call(has_enough=made >= enough))
            if self._seconds and sizer.sampler_compiles:
                self._sampler_compiles = True
            if sizer.seconds_per_draw < math.inf:
                self._seconds_per_draw_by_scale[demand.scale] = sizer.seconds_per_draw

    def _draws_wanted(self, demand: Demand) -> int:
        """Give the draws that a case is due from a whole allowance."""
        return max(demand.draws, demand.plenty) if self._seconds else demand.draws

    def gather(self, call: SizedCall, demand: Demand) -> NDArray[Any]:
        """Make calls of growing size, and join their draws. Raises `Skip` if they are too few."""
        usual_least = LEAST_CORE_DRAWS if self._is_core else LEAST_DRAWS
        enough = min(demand.least or usual_least, demand.draws)
        least = min(LEAST_DRAWS, enough)
        self.wanted += self._draws_wanted(demand)
        self.needed += enough
        results = list(self._results(call, demand, enough if self._allowance.insists else least))
        made = sum(map(len, results))
        self.made += made
        self.shortfall = max(enough / max(made, 1), self.shortfall)
        if made < least:
            raise Skip("no-time", f"There was time for only {made} draws.")
        return np.concatenate(results)

    def repeat(self, call: Callable[[], NDArray[Any]], times: int) -> NDArray[Any]:
        """Make the same call up to `times` times, and give the results with one in each row."""
        calls: list[NDArray[Any]] = []
        while len(calls) < times and self._has_time(has_enough=len(calls) >= LEAST_DRAWS):
            self.sizes.append(1)
            calls.append(call())
        self.wanted += times
        self.made += len(calls)
        if len(calls) < min(LEAST_DRAWS, times):
            self.shortfall = LEAST_DRAWS / max(len(calls), 1)
            raise Skip("no-time", f"There was time for only {len(calls)} calls.")
        return np.stack(calls)

    def largest_affordable(self, sizes: Sequence[int]) -> int:
        """Choose the largest of these ascending sizes that one call can afford, or the first."""
        allowance = self._allowance
        limit = min(self._affordable_size(scale=1), allowance.most_draws)
        limit = min(limit, allowance.factor * sizes[-1])
        chosen = max((size for size in sizes if size <= limit), default=sizes[0])
        self.sizes.append(chosen)
        self.wanted += sizes[-1]
        self.made += chosen
        return chosen


class CountedBudget(Budget):
    """Makes the calls of an audit with `draws=`. Their sizes never depend on a clock."""

    def __init__(self, sampler: SamplerUnderTest) -> None:
        super().__init__(None, sampler)

    def _affordable_size(self, scale: float) -> float:
        return math.inf

    def _draws_wanted(self, demand: Demand) -> int:
        return demand.draws if self.cost_grows else max(demand.draws, demand.plenty)

    def _results(self, call: SizedCall, demand: Demand, enough: int) -> Iterator[NDArray[Any]]:
        demand = self._granted(demand, enough)
        target = self._draws_wanted(demand)
        largest = demand.largest_call
        if self.cost_grows:
            largest = min(largest, max(int(_MOST_WORK_IN_A_CALL / demand.scale), 1))
        made = 0
        rung = 0
        while made < target:
            size = min(SIZES[rung], largest)
            self.sizes.append(size)
            start = self._sampler.elapsed()
            yield call(size)
            if start:
                # A slow call is not made smaller, so the next must not be taken for a hang.
                expected = _MOST_GROWTH * (self._sampler.elapsed() - start)
                self._sampler.patience = max(self._sampler.patience, math.ceil(3 * expected))
            made += size
            rung = min(rung + 1, _rung_for(_useful_size(target, made)))


class RecordedBudget(Budget):
    """Makes the calls of an earlier run of one case again, whatever the clock says."""

    def __init__(self, sizes: Sequence[int], sampler: SamplerUnderTest) -> None:
        super().__init__(None, sampler)
        self._recorded = sizes

    def _recorded_sizes(self) -> Iterator[int]:
        for size in self._recorded:
            self.sizes.append(size)
            yield size

    def _results(self, call: SizedCall, demand: Demand, enough: int) -> Iterator[NDArray[Any]]:
        for size in self._recorded_sizes():
            try:
                yield call(size)
            except (Raised, Skip):
                # If more calls were recorded, the earlier run went on after this error too.
                if len(self.sizes) == len(self._recorded):
                    raise

    def repeat(self, call: Callable[[], NDArray[Any]], times: int) -> NDArray[Any]:
        return np.stack([call() for _ in self._recorded_sizes()])

    def largest_affordable(self, sizes: Sequence[int]) -> int:
        size = next(self._recorded_sizes())
        if size not in sizes:
            raise ValueError(f"this case's size must be one of {list(sizes)}, but is {size}")
        return size
