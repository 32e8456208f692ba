"""What laws of separate values share, however many those are.

The CDF of a law of whole numbers, summed from its pmf.

SciPy's own discrete CDFs stall on heavy tails, and are far off in the tails of a large Poisson
law. Here the range is halved until the log of the pmf is a straight line on each stretch, whose
sum is then a geometric series. That takes a few thousand stretches, however wide the law is.

From SciPy's discrete families to staircases.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats

#: Within a stretch, probabilities differ by no more than this share.
LEVEL = 0.01
#: Up to this many values, chi-square's cells leave no finer structure to find.
_FEW_VALUES = 64


class Stretches(NamedTuple):
    """Runs of nearly equal probability: `size` values, `step` apart, each of chance `each`.

    They ascend, and may leave out far tails.
    """

    start: Floats
    size: Floats
    step: Floats
    each: Floats

    @classmethod
    def of_single(cls, values: Floats, probs: Floats) -> "Stretches":
        ones = np.broadcast_to(1.0, values.shape)
        return cls(values, ones, ones, probs)

    def holding(self, x: Floats) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
        """Which of these values lie in a stretch, and for those, in which."""
        index = np.searchsorted(self.start, x, "right") - 1
        inside = (index >= 0) & (x - self.start[index] <= (self.size[index] - 1) * self.step[index])
        return inside, index[inside]


class DiscreteLaw(Law):
    #: Whether it gives whole numbers, and all the digits of each.
    is_whole: bool

    @abstractmethod
    def mass(self, x: Floats) -> Floats:
        """P(Y = x), for possible values."""

    @property
    @abstractmethod
    def stretches(self) -> Stretches: ...

    @property
    def is_wide(self) -> bool:
        return bool(self.stretches.size.sum() > _FEW_VALUES)

    def whole_numbers(self, chunk: NDArray[Any]) -> NDArray[Any] | None:
        """What `read` gives, as 64-bit integers, if it has had to drop digits."""
        return None


#: The most that the log of the pmf may bend on a stretch, and the most noise that it may have.
_BEND, _NOISE = 1e-5, 1e-3
_LOG_NEGLIGIBLE, _LOG_RARE = math.log(1e-30), math.log(1e-12)
_MOST_OPEN_STRETCHES = 2**18
_FARTHEST = 2.0**1000

LogPmf = Callable[[Floats], Floats]


def _ladder(log_pmf: LogPmf, start: float, end: float) -> Floats:
    """Points ever further from `start`, up to `end` or to where nothing is left."""
    rungs = start + math.copysign(1, end - start) * 2.0 ** np.arange(1001)
    if math.isfinite(end):
        return np.append(rungs[abs(rungs - start) < abs(end - start)], end)
    for last in range(8, rungs.size, 8):
        before, here = log_pmf(rungs[last - 1 : last + 1])
        if here <= before and here + last * math.log(2) < _LOG_NEGLIGIBLE:
            return rungs[: last + 1]
    return rungs


def _bends(log_pmf: LogPmf, start: Floats, stop: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For stretches: the middle, the rise, the bend, and a bound on the log of the mass."""
    middle, width = np.floor(start / 2 + stop / 2), stop - start
    first, mid, last = log_pmf(np.concatenate([start, middle, stop])).reshape(3, -1)
    bend = mid - first - (last - first) * (middle - start) / width
    hump = 2 * abs(np.nan_to_num(bend, posinf=0, neginf=0))  # a concave curve rises no further
    return middle, last - first, bend, np.max([first, mid, last], axis=0) + hump + np.log(width)


def _refined(log_pmf: LogPmf, knots: Floats) -> Floats:
    found, start, stop = [knots], knots[:-1], knots[1:]
    while (wide := stop - start > np.maximum(np.spacing(abs(start)), 1)).any():
        start, stop = start[wide], stop[wide]
        middle, rise, bend, log_mass = _bends(log_pmf, start, stop)
        steep = ~(abs(rise) <= LEVEL) & (log_mass > _LOG_RARE) & (abs(start) < 2.0**64)
        split = (steep | ~(abs(bend) <= _BEND)) & (log_mass > _LOG_NEGLIGIBLE)
        if split.sum() > _MOST_OPEN_STRETCHES:
            if not np.quantile(abs(bend[split]), 0.99) < _NOISE:
                raise ArithmeticError("its probabilities are too irregular or too imprecise")
            break
        found.append(middle[split])
        start, stop = np.append(start[split], found[-1]), np.append(found[-1], stop[split])
    return np.unique(np.concatenate(found))


class Staircase:
    """The first `singly` numbers are summed one by one. `cut` allows a part of a law."""

    @np.errstate(all="ignore")
    def __init__(
        self, log_pmf: LogPmf, low: float, high: float, singly: int, *, cut: bool = False
    ) -> None:
        self.log_pmf, self.low, self.high, self._singly = log_pmf, low, high, singly
        start = low if math.isfinite(low) else min(high, 0)
        points = np.concatenate([_ladder(log_pmf, start, end) for end in (low, high)])
        # Beyond 2**53 floats thin out, and no stretch may span two of their spacings.
        binades = np.outer([-1, 1], 2.0 ** np.arange(53, 65)).ravel()
        extra = np.append(start + np.arange(singly), binades)
        extra = extra[(extra > points.min()) & (extra < points.max())]
        knots = _refined(log_pmf, np.unique(np.concatenate([points, extra])))
        self.knots = knots = np.unique(np.append(knots, knots[-1] + 1))

        self.widths = widths = np.diff(knots)
        masses, wide = np.exp(log_pmf(knots[:-1])), widths > 1
        self.rises = np.zeros(widths.size)
        _, rise, bend, log_mass = _bends(log_pmf, knots[:-1][wide], knots[1:][wide])
        counts = (log_mass > _LOG_NEGLIGIBLE) & np.isfinite(bend)
        self.rises[wide] = rise = np.where(counts, rise, 0)
        terms = np.where(rise, np.expm1(rise) / np.expm1(rise / widths[wide]), widths[wide])
        masses[wide] *= np.where(counts, terms * np.exp(2 / 3 * bend), 0)  # Simpson's rule

        beyond = max(1 - masses.sum(), 0) if knots[-1] >= _FARTHEST else 0
        self.total = total = masses.sum() + beyond
        if not (0 < total < 1 + _NOISE and (cut or total > 1 - _NOISE)):
            raise ArithmeticError(f"its probabilities sum to {total:.6g}")
        self.masses = masses / total
        self._heads = np.minimum(np.append(0, np.cumsum(self.masses)), 1)
        tails = np.append(np.cumsum(self.masses[::-1])[::-1], 0) + beyond / total
        self._tails = np.minimum(tails, 1)

    def up_to(self, high: float) -> "Staircase":
        """The law, given that it does not exceed `high`."""
        return Staircase(self.log_pmf, self.low, high, self._singly, cut=True)

    def is_single(self, k: Floats) -> NDArray[np.bool_]:
        """Whether these numbers were summed one by one."""
        return np.asarray(
            self.widths.take(np.searchsorted(self.knots, k, "right") - 1, mode="clip") == 1
        )

    def _split(self, k: Floats) -> tuple[Floats, Floats]:
        """P(K < k) and P(K >= k)"""
        i = np.clip(np.searchsorted(self.knots, k, "right") - 1, 0, self.widths.size - 1)
        along, rise = np.clip((k - self.knots[i]) / self.widths[i], 0, 1), self.rises[i]
        with np.errstate(all="ignore"):
            share = np.where(rise, np.expm1(rise * along) / np.expm1(rise), along)
        below = self._heads[i] + self.masses[i] * share
        return np.minimum(below, 1), np.minimum(
            self._tails[i + 1] + self.masses[i] * (1 - share), 1
        )

    def cdf(self, k: Floats) -> Floats:
        return self._split(k + 1)[0]

    def sf(self, k: Floats) -> Floats:
        return self._split(k + 1)[1]

    def pmf(self, k: Floats) -> Floats:
        return np.asarray(np.exp(self.log_pmf(k)) / self.total)

    def _first_reaching(self, totals: Floats, wanted: Floats) -> Floats:
        i = np.minimum(np.searchsorted(totals[1:], wanted), self.widths.size - 1)
        along = np.clip((wanted - totals[i]) / np.maximum(self.masses[i], 1e-300), 0, 1)
        return np.asarray(self.knots[i] + np.maximum(np.ceil(along * self.widths[i]) - 1, 0))

    def ppf(self, mass: Floats) -> Floats:
        return self._first_reaching(self._heads, mass)

    def isf(self, mass: Floats) -> Floats:
        return self._first_reaching(-self._tails, -mass)


#: A user's own pmf need not be smooth, so more of it is summed one by one.
_SINGLY, _SINGLY_FOR_OWN = 2**12, 2**20
_LARGE_MEAN = 1e4
_MOST_PARAMETER = {"poisson": 2**63, "randint": 2**64}
MOST_PARAMETER = 10**15


def most_parameter(family: str) -> int:
    return _MOST_PARAMETER.get(family, MOST_PARAMETER)


def _constant(log_p: float, k: Floats) -> Floats:
    return np.full(k.shape, log_p)


@np.errstate(all="ignore")
def _large_poisson(mean: float, k: Floats) -> Floats:
    """By Stirling's series. SciPy subtracts numbers of the size of the mean, and loses the rest."""
    d = (k - mean) / mean
    series = d * d * (1 / 2 - d * (1 / 6 - d * (1 / 12 - d * (1 / 20 - d / 30))))
    deviance = mean * np.where(abs(d) < 1e-3, series, k / mean * np.log(k / mean) - d)
    return np.where(k > 0, -deviance - np.log(2 * math.pi * k) / 2 - 1 / (12 * k), -mean)


@np.errstate(all="ignore")
def scipy_log_pmf(frozen: Any, k: Floats) -> Floats:
    """Its pmf is the more precise, and its logpmf does not underflow."""
    result = np.log(np.asarray(frozen.pmf(k), np.float64))
    if (tiny := ~(result > -700)).any():
        result[tiny] = frozen.logpmf(k[tiny])
    return np.where(np.isnan(result), -np.inf, result)


def even_staircase(values: int) -> Staircase:
    return Staircase(partial(_constant, -math.log(values)), 0, float(values - 1), _SINGLY)


def _of_frozen(frozen: Any, singly: int) -> Staircase:
    low, high = map(float, frozen.support())
    return Staircase(partial(scipy_log_pmf, frozen), low, high, singly)


@functools.lru_cache(maxsize=64)
def _of_scipy(family: str, *shapes: Any) -> Staircase:
    if family == "poisson" and shapes[0] > _LARGE_MEAN:
        return Staircase(partial(_large_poisson, float(shapes[0])), 0, math.inf, 0)
    return _of_frozen(getattr(stats, family)(*shapes), _SINGLY)


def own_staircase(frozen: Any) -> Staircase:
    return _of_frozen(frozen, _SINGLY_FOR_OWN)


def staircase_of(family: Any, shapes: list[Any]) -> Staircase:
    name: str = family.name
    if type(getattr(stats, name, None)) is type(family):
        return _of_scipy(name, *shapes)
    return own_staircase(family(*shapes))
