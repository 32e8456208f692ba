"""Whether a value tells anything about one further on, at any lag."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from workbench.validation.battery import lags
from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.copies import copies
from workbench.validation.battery.pairs import CHART, LEAST_PAIRS, dependence
from workbench.validation.data.arrangement import counts_of
from workbench.validation.data.groups import Chunk
from workbench.validation.data.sums import Sums
from workbench.validation.values.sample import Floats

#: These lags are counted over all the values. The others are searched for.
_NEIGHBOURS = (1, 2)


@dataclass(frozen=True)
class _Serial:
    tables: Sums
    rising: bool
    falling: bool
    ends: tuple[float, ...]  # the first and last values, if there are any

    def __add__(self, later: "_Serial") -> "_Serial":
        gap = later.ends[0] - self.ends[-1] if self.ends and later.ends else 0
        ends = self.ends + later.ends
        rising = self.rising and later.rising and gap >= 0
        falling = self.falling and later.falling and gap <= 0
        return _Serial(self.tables + later.tables, rising, falling, ends[:1] + ends[-1:])


def _never_falls(values: Floats) -> bool:
    # The short look nearly always decides.
    return all(bool((part[1:] >= part[:-1]).all()) for part in (values[:100], values))


def _count(chunk: Chunk) -> _Serial:
    values, groups, tables = chunk.values.ravel(), chunk.groups.ravel(), Sums()
    for lag in _NEIGHBOURS:
        codes = groups[:-lag] * chunk.grouping.shares.size + groups[lag:]
        for start in (0, lag):
            # Taking the first half of every run of 2 * lag pairs uses no value twice.
            disjoint = np.concatenate([codes[start + at :: 2 * lag] for at in range(lag)])
            if disjoint.size >= LEAST_PAIRS:
                size = chunk.grouping.shares.size
                tables[lag, start] = counts_of(disjoint, size * size).reshape(size, size)
    ends = (*values[:1].tolist(), *values[-1:].tolist())
    return _Serial(tables, _never_falls(values), _never_falls(values[::-1]), ends)


def serial_dependence(evidence: Evidence) -> Result:
    seen: _Serial = evidence.counted
    data = evidence.varied(2 * LEAST_PAIRS)
    searched = chain(lags.correlations(data), copies(data))
    calm = "No dependence shows at any lag, in any stretch."
    result = dependence(
        evidence, seen.tables, searched, "dependent-at-a-lag", "Values {} apart", calm
    )
    if seen.rising or seen.falling:
        advice = "If their order means nothing, pass ordered=False."
        alarm = Alarm("sorted", "The values are sorted.", telling=85, advice=advice)
        return replace(result, alarm=alarm)
    unseen = "any link between two distant values that is neither a correlation nor a copy"
    return replace(result, unseen=unseen)


TEST = Test(
    "serial-dependence",
    "independence",
    0.7,
    serial_dependence,
    count=_count,
    chart=CHART,
    searches=True,
    telling=70,
)
