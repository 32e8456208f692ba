"""Sharing an audit's seconds between its cases, and a case's between its calls."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.endings import Skip
from workbench.validation.auditing.subject import Subject

#: Few, since some libraries compile for each size; odd, to reach the remainder of a vector loop.
SIZES = (1, 9, 65, 513, 4097, 32_769, 262_145, 1_048_577)
LEAST_DRAWS = 75
#: With no time limit, this still keeps a very slow sampler from taking hours.
_MOST_SECONDS_FOR_A_CASE = 20.0
_SHARE_FOR_DRAWING = 0.6  # the rest of a case's time is for judging


class Budget:
    """A case draws until its soft end if it has enough by then, and else until the hard end.

    `scale` is what a draw's cost may grow with: a binomial's n, or the number of classes.
    """

    def __init__(self, seconds: float | None, subject: Subject) -> None:
        self._seconds, self._subject = seconds, subject
        self._soft_end = self._hard_end = math.inf
        self._longest_call = 1.0 if seconds is None else 0.25
        self._seconds_a_draw: dict[float, float] = {}  # by scale

    def start_case(self, share_of_rest: float) -> None:
        now = self._subject.elapsed()
        if self._seconds is None:
            self._soft_end = now + _MOST_SECONDS_FOR_A_CASE
            self._hard_end = now + 1.5 * _MOST_SECONDS_FOR_A_CASE
        else:
            self._soft_end = now + (self._seconds - now) * share_of_rest * _SHARE_FOR_DRAWING
            self._hard_end = self._seconds
        if not self._has_time(0):
            raise Skip("no-time", "There was no time left.")

    def _has_time(self, draws: int) -> bool:
        end = self._soft_end if draws >= LEAST_DRAWS else self._hard_end
        return self._subject.elapsed() <= end

    def largest_call(self, scale: float = 1) -> float:
        """How many draws one call has time for."""
        seconds = min(self._longest_call, max(self._soft_end - self._subject.elapsed(), 0.02))
        return seconds / max(self._seconds_a_draw.get(scale, 0), 1e-12)

    def _refuse_if_too_slow(self, scale: float) -> None:
        """Assume the worst: that a draw's cost grows in proportion to the scale."""
        if nearest := max((known for known in self._seconds_a_draw if known <= scale), default=0):
            seconds = self._seconds_a_draw[nearest] * scale / nearest * LEAST_DRAWS
            if scale > 1000 and seconds > (self._hard_end - self._subject.elapsed()) / 2:
                raise Skip("no-time", "Judging by smaller cases, this one would take too long.")

    def grow(
        self, call: Callable[[int], NDArray[Any]], target: int, scale: float = 1, most: int = 2**30
    ) -> NDArray[Any]:
        """About `target` draws, from calls that climb SIZES one rung at a time while quick."""
        self._refuse_if_too_slow(scale)
        parts, draws, rung, cost = [], 0, 0, math.inf
        while draws < target and self._has_time(draws):
            size = min(SIZES[rung], most)
            parts.append(call(size))
            draws += size
            # This case's own best, since the cost may depend on the parameters in other ways too.
            cost = min(cost, self._subject.last_seconds / size or math.inf)
            self._seconds_a_draw[scale] = cost
            affordable = self.largest_call(scale) if cost < math.inf else SIZES[1]
            allowed = min(affordable, max(target / 2, SIZES[2]))
            rung = min(rung + 1, sum(size <= allowed for size in SIZES[1:]))
        if draws < LEAST_DRAWS:
            raise Skip("no-time", f"There was time for only {draws} draws.")
        return np.concatenate(parts)

    def repeat(self, call: Callable[[], NDArray[Any]], times: int) -> NDArray[Any]:
        """Up to `times` calls, one in each row."""
        calls: list[NDArray[Any]] = []
        while len(calls) < times and self._has_time(len(calls)):
            calls.append(call())
        if len(calls) < LEAST_DRAWS:
            raise Skip("no-time", f"There was time for only {len(calls)} calls.")
        return np.stack(calls)
