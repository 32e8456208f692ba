"""Timing several calls fairly against each other.

A shared machine's speed drifts from second to second, so timing one call a hundred times and then
its rival a hundred times would compare two machines. Instead the calls take turns. In a *round*,
each is timed once, and each round starts with a different call, so that none always inherits the
same neighbour's caches. The caller then compares medians over the rounds.

A GPU's work goes on after the call that queued it has returned, so it has a clock of its own.
"""

import gc
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Call = Callable[[], Any]
#: clock(call, repeats) gives the seconds that the repeats take, with all their work finished.
Clock = Callable[[Call, int], float]

#: OpenMP's threads spin for a while after a call, on the cores that the next contender needs.
_SETTLE_SECONDS = 0.004
#: A call shorter than this is warmed up again after each pause.
_SHORT_SECONDS = 0.005


class Effort(NamedTuple):
    """How long a race goes on."""

    least_rounds: int
    most_rounds: int
    #: Once the least rounds are done, no new round starts after this long.
    seconds: float
    #: A clock cannot time a very short call, so it is repeated until it fills this long.
    sample_seconds: float


FULL = Effort(least_rounds=7, most_rounds=31, seconds=1.5, sample_seconds=0.003)
QUICK = Effort(least_rounds=3, most_rounds=5, seconds=0.1, sample_seconds=0.001)


def wall_clock(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()  # Freeing the result is part of the cost.
    return time.perf_counter() - start


def event_clock(cupy: Any) -> Clock:
    """Make a clock that reads CUDA events on the default stream, which CuPy and PyTorch use."""
    start, end = cupy.cuda.Event(), cupy.cuda.Event()

    def clock(call: Call, repeats: int) -> float:
        cupy.cuda.runtime.deviceSynchronize()
        start.record()
        wall_clock(call, repeats)
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1000

    return clock


def race(calls: Sequence[Call], clock: Clock, effort: Effort) -> list[list[float]]:
    """Return, for each of the calls, its seconds in every round. The calls must be warmed up."""
    once = [max(clock(call, 1), 1e-6) for call in calls]
    repeats = [math.ceil(effort.sample_seconds / seconds) for seconds in once]
    samples: list[list[float]] = [[] for _ in calls]
    deadline = time.monotonic() + effort.seconds
    was_collecting = gc.isenabled()
    gc.disable()  # A collection would be charged to whichever call happened to set it off.
    try:
        for round_ in range(effort.most_rounds):
            if round_ >= effort.least_rounds and time.monotonic() > deadline:
                break
            for turn in range(len(calls)):
                i = (round_ + turn) % len(calls)
                time.sleep(_SETTLE_SECONDS)
                if once[i] < _SHORT_SECONDS:
                    calls[i]()  # The pause has left the cores asleep and the caches cold.
                samples[i].append(clock(calls[i], repeats[i]) / repeats[i])
    finally:
        if was_collecting:
            gc.enable()
    return samples
