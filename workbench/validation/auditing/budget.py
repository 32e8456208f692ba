"""Sharing an audit's seconds between its cases, and a case's between its calls.

The size of a case's next call, from what its calls have cost so far.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.calling.sampler import Raised, SamplerUnderTest, Skip

#: Few, since some libraries compile for each size; odd, to reach the remainder of a vector loop.
SIZES = (1, 9, 65, 513, 4097, 32_769, 262_145, 1_048_577)
#: A draw that takes less than this for each class cannot be visiting every class.
_SECONDS_FOR_A_CLASS = 1e-10
_LEAST_SECONDS_TO_COMPILE = 0.03


class Demand(NamedTuple):
    """A case wants `draws`, and can use `plenty` if they come cheaply.

    `scale` is what a draw's cost may grow with: a binomial's n, or the number of classes. Calls
    stay within `most`, for memory's sake, until they are seen to cost less than that. With
    fewer draws than `least`, if it is given, the case would miss the faults that it is there for.
    """

    draws: int
    plenty: int = 0
    scale: float = 1
    most: int = 2**30
    least: int = 0


def rung_for(draws: float) -> int:
    return sum(size <= draws for size in SIZES[1:])


class CallSizer:
    """Calls climb SIZES one rung at a time while they are quick, unless `steady` names one."""

    def __init__(self, demand: Demand, *, timed: bool, steady: int | None) -> None:
        self._demand, self._steady, self._rung = demand, steady, steady or 0
        self._most, self._may_outgrow = demand.most, bool(demand.plenty)
        self._seconds: dict[int, list[float]] = defaultdict(list)  # by size
        self.target = max(demand.draws, demand.plenty) if timed else demand.draws

    @property
    def size(self) -> int:
        return min(SIZES[self._rung], self._most)

    @property
    def seconds_a_draw(self) -> float:
        """This case's own best, since the cost may depend on the parameters in any way."""
        return min(min(times) / size for size, times in self._seconds.items())

    @property
    def compiles(self) -> bool:
        """Whether the first call of some size took far longer than the second."""
        twice = (times for times in self._seconds.values() if len(times) > 1)
        return any(5 * t[1] + _LEAST_SECONDS_TO_COMPILE < t[0] < math.inf for t in twice)

    def _is_cheap(self, size: int) -> bool:
        if size < SIZES[2] or not (few := self._seconds.get(SIZES[1], self._seconds.get(1))):
            return False
        extra = min(self._seconds[size]) - min(few)
        return extra < _SECONDS_FOR_A_CLASS * size * self._demand.scale

    def record(self, seconds: float, time_for_a_call: float) -> None:
        """The warm-up takes infinite `seconds`, and so says nothing."""
        size, demand = self.size, self._demand
        self._seconds[size].append(seconds)
        if self._may_outgrow and self._is_cheap(size):
            self._most, self.target = max(self._most, 9 * size), max(demand.draws, demand.plenty)
        if self._steady is None:
            quick = time_for_a_call / max(self.seconds_a_draw, 1e-12) or SIZES[1]
            self._rung = min(self._rung + 1, rung_for(min(quick, max(self.target / 2, SIZES[2]))))

    def fall_back(self) -> bool:
        """After an error, whether the call had outgrown `most`, which it will not do again."""
        has_outgrown = self.size > self._demand.most
        self._most, self._may_outgrow = self._demand.most, False
        return has_outgrown


LEAST_DRAWS = 75
#: With fewer in a core case, a rate could be off by a tenth unseen.
LEAST_CORE_DRAWS = 5000
#: With no time limit, this still keeps a very slow sampler from taking hours.
_MOST_SECONDS_FOR_A_CASE = 20.0
_SHARE_FOR_DRAWING = 0.6  # the rest of a case's time is for judging


class Budget:
    """A case draws until its soft end if it has enough by then, and else until the hard end."""

    def __init__(self, seconds: float | None, subject: SamplerUnderTest) -> None:
        self._seconds, self._subject = seconds, subject
        self._soft_end = self._hard_end = math.inf
        self._longest_call = 1.0 if seconds is None else 0.25
        self._seconds_a_draw: dict[float, float] = {}  # by scale
        self._compiles = self._is_core = False
        #: Of this case: its calls, which are all that a replay needs; and needed over made draws.
        self.sizes: list[int] = []
        self.shortfall = 1.0

    def start_case(self, share_of_rest: float, *, core: bool) -> None:
        now, self._is_core, self.sizes, self.shortfall = self._subject.elapsed(), core, [], 1.0
        if self._seconds is None:
            self._soft_end = now + _MOST_SECONDS_FOR_A_CASE
            self._hard_end = now + 1.5 * _MOST_SECONDS_FOR_A_CASE
        else:
            self._soft_end = now + (self._seconds - now) * share_of_rest * _SHARE_FOR_DRAWING
            self._hard_end = self._seconds
        if not self._has_time(has_enough=False):
            self.shortfall = math.inf
            raise Skip("no-time", "There was no time left.")

    @property
    def seconds_left(self) -> float:
        return math.inf if self._seconds is None else self._seconds - self._subject.elapsed()

    def _has_time(self, *, has_enough: bool) -> bool:
        return self._subject.elapsed() <= (self._soft_end if has_enough else self._hard_end)

    def _time_for_a_call(self, *, has_enough: bool = True) -> float:
        left = (self._soft_end if has_enough else self._hard_end) - self._subject.elapsed()
        return min(self._longest_call, max(left, 0.02))

    def _expected_cost(self, scale: float) -> float:
        """A draw's, assuming the worst: that it grows in proportion to the scale."""
        known = self._seconds_a_draw.items()
        return max(min((cost * max(scale / own, 1) for own, cost in known), default=0), 1e-12)

    def _affordable(self, scale: float) -> float:
        return self._time_for_a_call() / self._expected_cost(scale)

    def _refuse_if_too_slow(self, demand: Demand, draws: int) -> None:
        seconds = self._expected_cost(demand.scale) * min(draws, LEAST_DRAWS)
        if demand.scale > 1000 and seconds > (self._hard_end - self._subject.elapsed()) / 2:
            self.shortfall = math.inf if demand.least else 1.0
            raise Skip("no-time", "Judging by smaller cases, this one would take too long.")

    def _grown(
        self, call: Callable[[int], NDArray[Any]], demand: Demand, enough: int
    ) -> Iterator[NDArray[Any]]:
        self._refuse_if_too_slow(demand, enough)
        # Where each new size is compiled, one size is all that a case has time for.
        steady = rung_for(min(self._affordable(demand.scale), demand.draws, SIZES[5]))
        pace = CallSizer(
            demand, timed=bool(self._seconds), steady=steady if self._compiles else None
        )
        made = 0
        while made < pace.target and self._has_time(has_enough=made >= enough):
            start = self._subject.elapsed()
            self.sizes.append(pace.size)
            try:
                yield call(pace.size)
            except (Raised, Skip):
                if not pace.fall_back():  # as when a card's memory ran out
                    raise
                continue
            made, seconds = made + pace.size, self._subject.elapsed() - start if start else math.inf
            pace.record(seconds, self._time_for_a_call(has_enough=made >= enough))
            self._compiles = self._compiles or bool(self._seconds and pace.compiles)
            if pace.seconds_a_draw < math.inf:
                self._seconds_a_draw[demand.scale] = pace.seconds_a_draw

    def grow(self, call: Callable[[int], NDArray[Any]], demand: Demand) -> NDArray[Any]:
        usual = LEAST_CORE_DRAWS if self._is_core else LEAST_DRAWS
        enough = min(demand.least or usual, demand.draws)
        parts = list(self._grown(call, demand, enough))
        self.shortfall = max(enough / max(made := sum(map(len, parts)), 1), 1)
        if made < min(LEAST_DRAWS, enough):
            raise Skip("no-time", f"There was time for only {made} draws.")
        return np.concatenate(parts)

    def repeat(self, call: Callable[[], NDArray[Any]], times: int) -> NDArray[Any]:
        """Up to `times` calls, one in each row."""
        calls: list[NDArray[Any]] = []
        while len(calls) < times and self._has_time(has_enough=len(calls) >= LEAST_DRAWS):
            self.sizes.append(1)
            calls.append(call())
        if len(calls) < min(LEAST_DRAWS, times):
            self.shortfall = LEAST_DRAWS / max(len(calls), 1)
            raise Skip("no-time", f"There was time for only {len(calls)} calls.")
        return np.stack(calls)

    def largest_of(self, sizes: Sequence[int]) -> int:
        """The largest of these ascending sizes that one call has time for, or else the first."""
        self.sizes.append(max(sizes[0], *(size * (size <= self._affordable(1)) for size in sizes)))
        return self.sizes[-1]


class Replay(Budget):
    """The calls of an earlier run of one case, whatever the clock says."""

    def __init__(self, sizes: Sequence[int], subject: SamplerUnderTest) -> None:
        super().__init__(None, subject)
        self._given = sizes

    def _each(self) -> Iterator[int]:
        for size in self._given:
            self.sizes.append(size)
            yield size

    def _grown(
        self, call: Callable[[int], NDArray[Any]], demand: Demand, enough: int
    ) -> Iterator[NDArray[Any]]:
        for size in self._each():
            try:
                yield call(size)
            except (Raised, Skip):  # the first run went on too, if it made further calls
                if len(self.sizes) == len(self._given):
                    raise

    def repeat(self, call: Callable[[], NDArray[Any]], times: int) -> NDArray[Any]:
        return np.stack([call() for _ in self._each()])

    def largest_of(self, sizes: Sequence[int]) -> int:
        if (size := next(self._each())) not in sizes:
            raise ValueError(f"this case's size must be one of {list(sizes)}, but is {size}")
        return size
