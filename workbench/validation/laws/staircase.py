"""The CDF of a law of whole numbers, summed from its pmf.

SciPy's own discrete CDFs stall on heavy tails, and are far off in the tails of a large Poisson
law. Here the range is halved until the log of the pmf is a straight line on each stretch, whose
sum is then a geometric series. That takes a few thousand stretches, however wide the law is.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.discrete import LEVEL
from workbench.validation.values.sample import Floats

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
