"""A sampler's true CDF as a staircase, and the largest gap between that staircase and the law.

A sampler has finitely many inputs, so its CDF rises in *steps*, one at each value that it can
give. Sort the inputs by their values. If those from rank `start` up to `stop` give the value x,
then of `total` inputs

    P(value < x) = start / total        the foot of the step
    P(value <= x) = stop / total        the top of the step

Between two steps the staircase is flat while the law's CDF rises. So the staircase is furthest
above the law at the top of some step, and furthest below it at the foot of one, and only those
places need to be compared. The law is rounded as the values are, so that a sampler is not blamed
for what its dtype cannot hold.

In the example, `2 + rng.random(size, np.float32)`, the law, rounded down to float32, gives each
value 4 of the 2**24 inputs. The sampler rounds to nearest, which moves each step by up to 2 inputs.
So the largest gap is 2 / 2**24, or 1.2e-7, which is small enough to pass. The value 3 fails as an
impossible value, and not as a gap.

A table gives every step, and so the exact gap. Bisection gives only a sample of the steps, and a
law whose CDF is slow is compared at only a sample. The gap is then a lower bound: one that is
reported is real, but a larger one may lie between the samples.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.exact.bisection import MonotoneSampler
from workbench.validation.laws.base import Law
from workbench.validation.reports.report import best_of_laws

#: Every sampler's CDF is a staircase. One that lies further than this from its law fails.
MOST_GAP = 1e-6
#: The chart of a tail shows this many steps.
_TAIL_STEPS = 40
#: The `count` for the sample of points at which a monotone sampler is compared with its law.
_SAMPLE_SIZE = 2**14
#: The law's CDF is computed for this many steps at a time, after it was timed on fewer.
_STEPS_PER_PART = 2**17
_STEPS_TIMED = 2**12
#: A CDF that would take longer than this at every step is computed at evenly spread steps.
_SECONDS_FOR_CDF = 12.0
#: Threads help because SciPy's CDFs let go of the interpreter's lock.
_THREADS = 2


class OutermostSteps(NamedTuple):
    """One tail's values from the outside inwards, each with the chance of it or one further out."""

    values: list[float]
    chances: list[float]


class SamplerSteps(NamedTuple):
    """A staircase. The inputs of rank `starts[i]` up to `stops[i]`, of `total`, give `values[i]`.

    The values are finite, and ascend. Inputs that give -inf rank first, and inf and NaN last.
    """

    values: NDArray[Any]
    starts: NDArray[Any]
    stops: NDArray[Any]
    total: int
    lower_tail: OutermostSteps
    upper_tail: OutermostSteps


def steps_of_table(ordered: NDArray[Any], *, total: int, below: int) -> SamplerSteps:
    """Make every step from a table's sorted finite values. `below` counts the values of -inf."""
    # The flag at index i says that a step ends just before rank i, or begins at it.
    is_boundary = np.ones(ordered.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_boundary[1:-1])
    ranks = np.flatnonzero(is_boundary).astype(np.int32)
    values = ordered[ranks[:-1]]
    ranks += below
    starts, stops = ranks[:-1], ranks[1:]
    lowest = slice(_TAIL_STEPS)
    highest = slice(None, -_TAIL_STEPS - 1, -1)
    lower = OutermostSteps(values[lowest].astype(float).tolist(), (stops[lowest] / total).tolist())
    upper = OutermostSteps(
        values[highest].astype(float).tolist(), (1 - starts[highest] / total).tolist()
    )
    return SamplerSteps(values, starts, stops, total, lower, upper)


def steps_of_monotone(monotone: MonotoneSampler) -> SamplerSteps | None:
    """Make a sample of the steps, and both tails exactly. Return None if they cannot be trusted.

    A point is its own rank, and each sampled point stands as a step that is one input high. The
    true step reaches at least as low and as high, so the gap is never overstated.
    """
    points = monotone.sample_of_points(_SAMPLE_SIZE)
    if not monotone.rises_at(points):
        return None
    values = monotone.values(points)
    finite = np.isfinite(values)
    # One value at every point that was tried is no evidence that the sampler is monotone.
    if np.unique(values[finite]).size < 2:
        return None
    lower = _lower_tail(monotone)
    upper = _upper_tail(monotone)
    if not (lower.values and upper.values):
        return None
    starts = points[finite].astype(np.float64)
    return SamplerSteps(values[finite], starts, starts + 1, monotone.point_count, lower, upper)


def _lower_tail(monotone: MonotoneSampler) -> OutermostSteps:
    """Walk up from the least finite value, with one bisection for the top of each step."""
    tail = OutermostSteps([], [])
    [point] = monotone.first_points([partial(np.less, -np.inf)])
    while point < monotone.point_count and len(tail.values) < _TAIL_STEPS:
        [value] = monotone.values([point])
        [point] = monotone.first_points([partial(np.less, value)])
        tail.values.append(float(value))
        tail.chances.append(point / monotone.point_count)
    return tail


def _upper_tail(monotone: MonotoneSampler) -> OutermostSteps:
    """Walk down from the largest finite value, with one bisection for the foot of each step."""

    def first_point_reaching(limit: Any) -> int:
        # Written as "not below", the condition counts a NaN as beyond every limit.
        return monotone.first_points([lambda values: ~(values < limit)])[0]

    tail = OutermostSteps([], [])
    foot = first_point_reaching(np.inf)
    while foot > 0 and len(tail.values) < _TAIL_STEPS:
        [value] = monotone.values([foot - 1])
        foot = first_point_reaching(value)
        tail.values.append(float(value))
        tail.chances.append((monotone.point_count - foot) / monotone.point_count)
    return tail


class CdfGap(NamedTuple):
    """A place where the staircase and the law differ, by `size`. Gaps are ordered by their size.

    The event `value <comparison> cut`, such as `value <= 2.5`, has the chance `found` under the
    sampler and `due` under the law.
    """

    size: float
    comparison: str
    cut: float
    found: float
    due: float


class StaircaseFit(NamedTuple):
    """A law, and the largest gap that was found between that law and the staircase."""

    law: Law
    gap: CdfGap
    #: One step in this many was compared. It is above 1 only if the law's CDF is slow.
    stride: int


def as_recorded(law: Law, values: NDArray[np.generic]) -> NDArray[np.float64]:
    """Return a sampler's values as the numbers, on the law's grid, that the law's methods take."""
    return law.recorded(law.read(values))


def best_fit(steps: SamplerSteps, laws: list[Law]) -> StaircaseFit:
    """Fit the laws that sound samplers follow until one passes, and return the closest so far."""
    return best_of_laws(
        (_fit(steps, law) for law in laws),
        misfit=lambda fit: fit.gap.size,
        is_good_enough=lambda fit: fit.gap.size <= MOST_GAP,
    )


def _fit(steps: SamplerSteps, law: Law) -> StaircaseFit:
    count = steps.values.size
    rough_gap, seconds_per_step = _timed_gap(steps, law, _STEPS_TIMED)
    # Fixed costs make a quick CDF look slow on few steps, so it is timed again if that is cheap.
    if seconds_per_step * _STEPS_PER_PART < 1:
        _, seconds_per_step = _timed_gap(steps, law, _STEPS_PER_PART)
    stride = math.ceil(seconds_per_step * count / _SECONDS_FOR_CDF) or 1
    span = _STEPS_PER_PART * stride
    parts = [slice(start, start + span, stride) for start in range(0, count, span)]
    with ThreadPoolExecutor(_THREADS) as pool:
        gap = max(rough_gap, *pool.map(partial(_largest_gap, steps, law), parts))
    return StaircaseFit(law, gap, stride)


def _timed_gap(steps: SamplerSteps, law: Law, sample_size: int) -> tuple[CdfGap, float]:
    """Return the largest gap at about so many evenly spread steps, and the seconds for each."""
    count = steps.values.size
    start = time.monotonic()
    gap = _largest_gap(steps, law, slice(None, None, max(count // sample_size, 1)))
    return gap, (time.monotonic() - start) / min(count, sample_size)


@np.errstate(all="ignore")
def _largest_gap(steps: SamplerSteps, law: Law, part: slice) -> CdfGap:
    """Find how far these steps' tops rise above the law, or their feet sink below it."""
    values = steps.values[part]
    x = as_recorded(law, values)
    tops = "<=", steps.stops, law.at_most(x), 1
    feet = "<", steps.starts, law.below(x), -1
    gaps = []
    for comparison, ranks, due, sign in (tops, feet):
        if np.isnan(due).any():
            raise ValueError(f"SciPy gives no CDF at {x[np.isnan(due)][0]} for {law.description}")
        found = ranks[part] / float(steps.total)
        excess = sign * (found - due)
        i = int(excess.argmax())
        size = max(float(excess[i]), 0)
        gaps.append(CdfGap(size, comparison, float(values[i]), float(found[i]), float(due[i])))
    return max(gaps)
