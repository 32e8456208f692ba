"""What discrete laws share, and the CDF of a law of whole numbers.

A discrete law may have far too many values to list: `randint(0, 2**64)`, or `zipf(1.1)`. So
`DiscreteLaw` describes its values in *stretches*, runs of values that are nearly equally likely.

The tests also need precise tails. SciPy's discrete CDFs stall on heavy tails, and are far off in
the tails of a large Poisson law. So `Staircase` sums the pmf itself, by a method of our own:

- Lay *knots* at distances 1, 2, 4 and so on from the start of the support. The whole numbers from
  one knot up to the next are a *span*.
- Look at the log of the pmf on each span. Its *rise* is the change from one end to the other, and
  its *bend* is the height of the middle above the straight line between the ends.
- Halve each span that bends, or rises steeply, unless the span's mass is negligible.
- Where the log of the pmf is a straight line, the probabilities are a geometric series, whose sum
  has a closed form. A CDF is the sum of some whole spans and a part of one more.

That takes a few thousand spans, however wide the law is. Three points cannot show that a pmf is
smooth, so the first values are summed one by one, and a law is refused unless its sum is near 1.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats

#: A stretch counts as level if its probabilities differ by no more than this share.
LEVEL_TOLERANCE = 0.01
#: Up to this many values, chi-square's cells leave no finer structure to find.
_FEW_VALUES = 64

#: The most that the log of the pmf may bend on a span.
_MOST_BEND = 1e-5
#: The most error that a pmf may show, in its log or in its sum, before it is refused.
_MOST_NOISE = 1e-3
#: A span of less mass than this is never halved.
_LOG_NEGLIGIBLE = math.log(1e-30)
#: A span of less mass than this need not be level, only straight.
_LOG_RARE = math.log(1e-12)
#: Halving stops when more spans than this still need it, since rounding errors look like bends.
_MOST_OPEN_SPANS = 2**18
#: The last knot of a tail that never becomes negligible.
_FARTHEST = 2.0**1000
#: So many of a law's first values are summed one by one. A pmf that a user wrote need not be
#: smooth, so it gets more.
_SINGLY = 2**12
_SINGLY_FOR_USERS = 2**20
#: Above this mean, `_large_poisson` replaces SciPy's pmf.
_LARGE_MEAN = 1e4
#: The largest parameter that a discrete family may have, and the two exceptions.
MOST_PARAMETER = 10**15
_MOST_PARAMETER_BY_FAMILY = {"poisson": 2**63, "randint": 2**64}

LogPmf = Callable[[Floats], Floats]


class Stretches(NamedTuple):
    """Runs of nearly equally likely values, in ascending order. They may leave out far tails.

    Stretch i has `size[i]` values from `start[i]` up. They lie `step[i]` apart, and have a chance
    of about `each[i]` apiece. A fair die is one stretch, with start 1, size 6, step 1 and each 1/6.
    """

    start: Floats
    size: Floats
    step: Floats
    each: Floats

    @classmethod
    def of_single(cls, values: Floats, probs: Floats) -> "Stretches":
        """Make a stretch of each single value."""
        ones = np.broadcast_to(1.0, values.shape)
        return cls(values, ones, ones, probs)

    def holding(self, x: Floats) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Mark the values that lie in a stretch, and give the stretch's index for each of those."""
        index = np.searchsorted(self.start, x, "right") - 1
        inside = (index >= 0) & (x - self.start[index] <= (self.size[index] - 1) * self.step[index])
        return inside, index[inside]


class DiscreteLaw(Law):
    """A law of separate values, each of which has a probability of its own."""

    #: Whether the values are whole numbers that rounding has not merged, so their digits count.
    is_whole: bool

    @abstractmethod
    def mass(self, x: Floats) -> Floats:
        """Return P(Y = x), for values x that are possible."""

    @property
    @abstractmethod
    def stretches(self) -> Stretches:
        """The law's values, in runs of nearly equal probability."""

    @property
    def is_wide(self) -> bool:
        """Whether the law has so many values that a fault could hide inside chi-square's cells."""
        return bool(self.stretches.size.sum() > _FEW_VALUES)

    def whole_numbers(self, chunk: NDArray[Any]) -> NDArray[Any] | None:
        """Return what `read` gives as exact 64-bit integers, or None if `read` drops no digits."""
        return None


def _ladder(log_pmf: LogPmf, start: float, end: float) -> Floats:
    """Return the first knots: 1, 2, 4 and so on away from `start`, as far as `end`.

    If `end` is infinite, they stop once the pmf is falling and a span's mass is negligible.
    """
    rungs = start + math.copysign(1, end - start) * 2.0 ** np.arange(1001)
    if math.isfinite(end):
        return np.append(rungs[abs(rungs - start) < abs(end - start)], end)
    for last in range(8, rungs.size, 8):
        before, here = log_pmf(rungs[last - 1 : last + 1])
        if here <= before and here + last * math.log(2) < _LOG_NEGLIGIBLE:
            return rungs[: last + 1]
    return rungs


def _shape_of_spans(
    log_pmf: LogPmf, start: Floats, stop: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each span's middle, its rise, its bend, and a generous estimate of its log mass."""
    middle = np.floor(start / 2 + stop / 2)
    width = stop - start
    first, mid, last = log_pmf(np.concatenate([start, middle, stop])).reshape(3, -1)
    bend = mid - first - (last - first) * (middle - start) / width
    # A concave curve rises no further than this above the highest of the three points.
    hump = 2 * abs(np.nan_to_num(bend, posinf=0, neginf=0))
    return middle, last - first, bend, np.max([first, mid, last], axis=0) + hump + np.log(width)


def _refined(log_pmf: LogPmf, knots: Floats, most_bend: float = _MOST_BEND) -> Floats:
    """Add knots, by halving spans, until the log of the pmf is straight and level on each."""
    found = [knots]
    start, stop = knots[:-1], knots[1:]
    while True:
        can_be_halved = stop - start > np.maximum(np.spacing(abs(start)), 1)
        if not can_be_halved.any():
            break
        start, stop = start[can_be_halved], stop[can_be_halved]
        middle, rise, bend, log_mass = _shape_of_spans(log_pmf, start, stop)
        # The comparisons are negated so that a NaN counts as steep, or as bent.
        steep = ~(abs(rise) <= LEVEL_TOLERANCE) & (log_mass > _LOG_RARE) & (abs(start) < 2.0**64)
        split = (steep | ~(abs(bend) <= most_bend)) & (log_mass > _LOG_NEGLIGIBLE)
        if split.sum() > _MOST_OPEN_SPANS:
            if not np.quantile(abs(bend[split]), 0.99) < _MOST_NOISE:
                raise ArithmeticError("its probabilities are too irregular or too imprecise")
            break
        new_knots = middle[split]
        found.append(new_knots)
        start, stop = np.append(start[split], new_knots), np.append(new_knots, stop[split])
    return np.unique(np.concatenate(found))


@np.errstate(all="ignore")
def level_spans(log_pmf: LogPmf, knots: Floats) -> tuple[Floats, Floats]:
    """Add knots until each span that matters is level. Return the knots and the spans' rises."""
    binades = np.outer([-1, 1], 2.0 ** np.arange(53, 65)).ravel()
    knots = np.union1d(knots, binades[(binades > knots[0]) & (binades < knots[-1])])
    knots = _refined(log_pmf, knots, most_bend=LEVEL_TOLERANCE)
    is_wide = np.diff(knots) > 1
    rises = np.zeros(is_wide.size)
    rises[is_wide] = log_pmf(knots[1:][is_wide] - 1) - log_pmf(knots[:-1][is_wide])
    return knots, rises


class Staircase:
    """The CDF of a law of the whole numbers from `low` to `high`, summed from its pmf.

    The first `singly` numbers are summed one by one. With `cut`, the range may hold only a part of
    the pmf's mass, which is then scaled to 1. Span i begins at `knots[i]`, and has `widths[i]`
    numbers, the rise `rises[i]` and the probability `masses[i]`. The methods are named as SciPy's.
    """

    #: The relative error by which to widen the tests.
    error = 0.0

    @np.errstate(all="ignore")
    def __init__(
        self, log_pmf: LogPmf, low: float, high: float, singly: int, *, cut: bool = False
    ) -> None:
        self.log_pmf = log_pmf
        self.low, self.high = low, high
        self._singly = singly
        start = low if math.isfinite(low) else min(high, 0)
        points = np.concatenate([_ladder(log_pmf, start, end) for end in (low, high)])
        # Beyond 2**53 floats thin out, and no span may hold floats of two different spacings.
        binades = np.outer([-1, 1], 2.0 ** np.arange(53, 65)).ravel()
        extra = np.append(start + np.arange(singly), binades)
        extra = extra[(extra > points.min()) & (extra < points.max())]
        knots = _refined(log_pmf, np.unique(np.concatenate([points, extra])))
        self.knots = knots = np.unique(np.append(knots, knots[-1] + 1))

        self.widths = widths = np.diff(knots)
        masses = np.exp(log_pmf(knots[:-1]))
        wide = widths > 1
        self.rises = np.zeros(widths.size)
        _, rise, bend, log_mass = _shape_of_spans(log_pmf, knots[:-1][wide], knots[1:][wide])
        matters = (log_mass > _LOG_NEGLIGIBLE) & np.isfinite(bend)
        self.rises[wide] = rise = np.where(matters, rise, 0)
        # A span's mass is its first probability times 1 + r + r**2 + ..., with log(r) the rise for
        # one step. By Simpson's rule, a slight bend adds on average 2/3 of its height to the log.
        series = np.where(rise, np.expm1(rise) / np.expm1(rise / widths[wide]), widths[wide])
        masses[wide] *= np.where(matters, series * np.exp(2 / 3 * bend), 0)

        # A very heavy tail has mass beyond the last knot, which is whatever the spans leave.
        beyond = max(1 - masses.sum(), 0) if knots[-1] >= _FARTHEST else 0
        self.total = total = masses.sum() + beyond
        if not (0 < total < 1 + _MOST_NOISE and (cut or total > 1 - _MOST_NOISE)):
            raise ArithmeticError(f"its probabilities sum to {total:.6g}")
        self.masses = masses / total
        # `_heads[i]` is the mass before knot i, and `_tails[i]` is the mass from knot i on.
        self._heads = np.minimum(np.append(0, np.cumsum(self.masses)), 1)
        tails = np.append(np.cumsum(self.masses[::-1])[::-1], 0) + beyond / total
        self._tails = np.minimum(tails, 1)

    def up_to(self, high: float) -> "Staircase":
        """Return the law of a draw, given that the draw does not exceed `high`."""
        return Staircase(self.log_pmf, self.low, high, self._singly, cut=True)

    def has_mass(self, k: Floats) -> NDArray[np.bool_]:
        """Mark the numbers that can occur, among these from `low` to `high`."""
        # Only a pmf that is summed one by one can have gaps; further out, it may underflow.
        widths = self.widths.take(np.searchsorted(self.knots, k, "right") - 1, mode="clip")
        is_single = (widths == 1) & (k < self.knots[-1])
        result = np.ones(k.shape, bool)
        result[is_single] = self.log_pmf(k[is_single]) > -np.inf
        return result

    def _sides_of(self, k: Floats) -> tuple[Floats, Floats]:
        """Return P(K < k) and P(K >= k), each summed from its own end."""
        span = np.clip(np.searchsorted(self.knots, k, "right") - 1, 0, self.widths.size - 1)
        along = np.clip((k - self.knots[span]) / self.widths[span], 0, 1)
        rise = self.rises[span]
        with np.errstate(all="ignore"):
            share_below = np.where(rise, np.expm1(rise * along) / np.expm1(rise), along)
        below = self._heads[span] + self.masses[span] * share_below
        at_least = self._tails[span + 1] + self.masses[span] * (1 - share_below)
        return np.minimum(below, 1), np.minimum(at_least, 1)

    def cdf(self, k: Floats) -> Floats:
        return self._sides_of(k + 1)[0]

    def sf(self, k: Floats) -> Floats:
        return self._sides_of(k + 1)[1]

    def pmf(self, k: Floats) -> Floats:
        return np.asarray(np.exp(self.log_pmf(k)) / self.total)

    def _first_reaching(self, totals: Floats, wanted: Floats) -> Floats:
        """Return about the first number at which the knots' rising `totals` reach `wanted`."""
        i = np.minimum(np.searchsorted(totals[1:], wanted), self.widths.size - 1)
        along = np.clip((wanted - totals[i]) / np.maximum(self.masses[i], 1e-300), 0, 1)
        return np.asarray(self.knots[i] + np.maximum(np.ceil(along * self.widths[i]) - 1, 0))

    def ppf(self, mass: Floats) -> Floats:
        return self._first_reaching(self._heads, mass)

    def isf(self, mass: Floats) -> Floats:
        return self._first_reaching(-self._tails, -mass)


def most_parameter(family: str) -> int:
    """Return the largest parameter that the discrete SciPy family of this name may have."""
    return _MOST_PARAMETER_BY_FAMILY.get(family, MOST_PARAMETER)


def _constant(log_p: float, k: Floats) -> Floats:
    return np.full(k.shape, log_p)


@np.errstate(all="ignore")
def _large_poisson(mean: float, k: Floats) -> Floats:
    """Return the log of the Poisson pmf for a large mean, by Stirling's series.

    SciPy subtracts numbers as large as the mean, and loses the digits that matter. With d = (k -
    mean) / mean, those numbers cancel to mean * ((1 + d) log(1 + d) - d), which has a power series
    for small d.
    """
    d = (k - mean) / mean
    series = d * d * (1 / 2 - d * (1 / 6 - d * (1 / 12 - d * (1 / 20 - d / 30))))
    deviance = mean * np.where(abs(d) < 1e-3, series, k / mean * np.log(k / mean) - d)
    return np.where(k > 0, -deviance - np.log(2 * math.pi * k) / 2 - 1 / (12 * k), -mean)


@np.errstate(all="ignore")
def scipy_log_pmf(frozen: Any, k: Floats) -> Floats:
    """Return the log of SciPy's pmf, which is more precise than its logpmf until it underflows."""
    result = np.log(np.asarray(frozen.pmf(k), np.float64))
    tiny = ~(result > -700)
    if tiny.any():
        result[tiny] = frozen.logpmf(k[tiny])
    return np.where(np.isnan(result), -np.inf, result)


def even_staircase(values: int) -> Staircase:
    """Return the staircase of the equally likely numbers from 0 to `values` - 1."""
    return Staircase(partial(_constant, -math.log(values)), 0, float(values - 1), _SINGLY)


def _of_frozen(frozen: Any, singly: int) -> Staircase:
    low, high = map(float, frozen.support())
    return Staircase(partial(scipy_log_pmf, frozen), low, high, singly)


@lru_cache(maxsize=64)
def _of_scipy(family: str, *shapes: Any) -> Staircase:
    """Return the staircase of one of SciPy's built-in families, whose name makes a cache key."""
    if family == "poisson" and shapes[0] > _LARGE_MEAN:
        return Staircase(partial(_large_poisson, float(shapes[0])), 0, math.inf, 0)
    return _of_frozen(getattr(stats, family)(*shapes), _SINGLY)


def user_staircase(frozen: Any) -> Staircase:
    """Return the staircase of a distribution that a user may have written."""
    return _of_frozen(frozen, _SINGLY_FOR_USERS)


def staircase_of(family: Any, shapes: list[Any]) -> Staircase:
    """Return the staircase of a discrete family with these parameters, and a `loc` of 0."""
    name: str = family.name
    if type(getattr(stats, name, None)) is type(family):
        return _of_scipy(name, *shapes)
    return user_staircase(family(*shapes))
