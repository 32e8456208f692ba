"""The size of a case's next call, from what its calls have cost so far."""

import math
from collections import defaultdict
from typing import NamedTuple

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


class Pace:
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
