"""Whether a value tells anything about one further on."""

from dataclasses import dataclass, replace

from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.pairs import CHART, LEAST_PAIRS, dependence, pair_table
from workbench.validation.data.groups import Chunk
from workbench.validation.data.sums import Sums
from workbench.validation.values.sample import Floats

#: Neighbours, and the widths of vectors, warps and blocks.
LAGS = (1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, 1024)
_VALUES_FOR_LONG_LAGS = 2**18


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
    for lag in LAGS:
        used = groups if lag <= 2 else groups[:_VALUES_FOR_LONG_LAGS]
        for start in (0, lag) if lag <= 2 else (0,):
            runs = max(used.size - start, 0) // (2 * lag)
            if runs * lag >= LEAST_PAIRS:
                pairs = used[start : start + runs * 2 * lag].reshape(runs, 2, lag)
                tables[lag, start] = pair_table(pairs[:, 0], pairs[:, 1], chunk)
    ends = (*values[:1].tolist(), *values[-1:].tolist())
    return _Serial(tables, _never_falls(values), _never_falls(values[::-1]), ends)


def serial_dependence(evidence: Evidence) -> Result:
    seen: _Serial = evidence.counted
    longest = max((lag for lag, _ in seen.tables), default=0)
    calm = f"No dependence shows between neighbours, or at the lags tried up to {longest}."
    result = dependence(evidence, seen.tables, "dependent-at-a-lag", "Values {} apart", calm)
    if seen.rising or seen.falling:
        text = "The values are sorted. If their order means nothing, pass ordered=False."
        return replace(result, alarm=Alarm("sorted", text, telling=85))
    return result


TEST = Test(
    "serial-dependence",
    "independence",
    0.7,
    serial_dependence,
    count=_count,
    chart=CHART,
    telling=70,
)
