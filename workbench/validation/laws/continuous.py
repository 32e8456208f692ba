"""Continuous laws, rounded as the data is.

Each value of a grid stands for an interval: the real numbers that round to it. So the chance that a
recorded value is at most x is the ideal CDF at the upper *edge* of x's interval, and the chance
that it is below x is the CDF at the lower edge. On a grid of whole numbers, P(Y <= 2) is cdf(2.5)
and P(Y < 2) is cdf(1.5). In float64 the intervals are usually too narrow to matter, and both edges
are taken to be x.

Rounding alone does not explain what sound samplers do at a finite end of the support. A float32
exponential made as -log(1 - u) is exactly 0 once in 2**24 draws, although the interval that rounds
to 0 has a mass below 1e-45. So all values within a sliver of a finite end are *merged*: the law and
the data both count them as one value.

Sound samplers differ most on the uniform law, which comes last. These allowances are our own, and
docs/validator.md states them for users. Lesson 01 explains the float grid.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: Sound samplers start from uniforms on a grid of 2**-24, or of 2**-53 in float64. The mass of
#: sixteen such steps is merged into one value at each finite end of the support.
END_MASS = 2.0**-20
END_MASS_IN_FLOAT64 = 2.0**-49
#: Sound samplers start from uniforms of 23 bits or more, so any one value may have this much more
#: chance than the law gives it.
GRAIN = 2.0**-22
#: Where one float has more chance than this, millions of draws can show how a sampler rounds.
HEAVY_FLOAT = 1e-5
#: The search for heavy floats at an end goes 2 to this power floats far.
_MOST_DOUBLINGS = 14


class Cdf(Protocol):
    """The methods of a frozen continuous SciPy law that `ContinuousLaw` needs."""

    def support(self) -> tuple[float, float]: ...
    def cdf(self, x: Any) -> Floats: ...
    def sf(self, x: Any) -> Floats: ...
    def ppf(self, mass: Any) -> Floats: ...
    def isf(self, mass: Any) -> Floats: ...


class ContinuousLaw(Law):
    """The law of `loc` plus a draw from `centred`, rounded to `grid`.

    `loc` is kept apart because an edge between two neighbouring float64 values is no float64
    itself, while its distance from `loc` often is. `scale` is the factor by which a sampler
    multiplies last, and is already part of `centred`. With `down`, values are rounded down and not
    to nearest.
    """

    #: The extra chance that any one value may have, because a sampler's uniforms lie on a grid.
    grain = GRAIN
    #: How many floats at a finite end count as one, since some samplers keep off the end itself.
    _floats_at_an_end = 2

    def __init__(
        self,
        centred: Cdf,
        loc: float,
        name: str,
        grid: Grid,
        *,
        scale: float = 1,
        down: bool = False,
    ) -> None:
        self.grid = grid
        self._centred = centred
        self._loc = loc
        self._support = centred.support()
        quartiles = centred.ppf([0.25, 0.75])
        # Rounding to float64 matters only if the law is very narrow for its distance from 0.
        self._rounded = grid != FLOAT64 or (
            np.spacing(abs(loc) + abs(quartiles).max()) > 1e-11 * np.ptp(quartiles)
        )
        #: The shares of the gaps below and above a grid value that round to that value.
        self._shares = (0.0, 1.0) if down else (0.5, 0.5)
        self._ends = self._merged_ends(END_MASS_IN_FLOAT64 if grid == FLOAT64 else END_MASS, scale)

        low, high = (end + loc for end in self._support)
        left = "[" if np.isfinite(low) else "("
        right = "]" if np.isfinite(high) and self.open_end is None else ")"
        self.description = f"{name}, on {left}{number(low)}, {number(high)}{right}"
        if self._rounded:
            self.description += f", rounded {'down ' if down else ''}to {grid}"

    def _margin(self, end: float, inward: int, scale: float) -> float:
        """Return the distance from a finite end within which a sampler's arithmetic decides a
        value.

        `inward` is 1 at the lower end and -1 at the upper. A margin that would be a large part of
        the law's scale is given up.
        """
        if not isinstance(self.grid, FloatGrid):
            return 0.0
        if not end:  # Near 0, values underflow, are flushed, or stop at the least normal float.
            least = FORMATS[self.grid.dtype.name].least_normal * max(scale, 1)
            return 2 * least if least < 1e-3 * scale else 0.0
        floats = self._floats_at_an_end if self._rounded else 64
        margin = floats * float(self.grid.gap(self.grid.snap(np.array([end])), inward)[0])
        gap = margin / floats if floats else 0.0
        if gap and self.grid.dtype.itemsize > 2:
            margin = max(margin, gap * self._heavy_floats(end, inward * gap))
        return margin if margin < scale / 32 else 0.0

    def _heavy_floats(self, end: float, step: float) -> float:
        """Count the floats next to an end that are heavy because the density soars there.

        Under beta(1, 0.01), the tenth float64 below 1 has a chance of 1 in 1,400. A sound sampler's
        last bit may be off, as that of x / (x + y) is, and would move such masses about.
        """
        law = self._centred
        tail, quantile = (law.cdf, law.ppf) if step > 0 else (law.sf, law.isf)
        # Most laws end here, which spares asking them for a CDF that may fail so near an end.
        if not abs(quantile(HEAVY_FLOAT) + self._loc - end) <= 2 * abs(step):
            return 0.0
        floats = 2.0 ** np.arange(_MOST_DOUBLINGS + 1)
        mass_of_each = np.diff(tail(end - self._loc + step * floats)) / np.diff(floats)
        if not mass_of_each[0] > 2 * mass_of_each[-1]:
            return 0.0
        return float(floats[1:][mass_of_each > HEAVY_FLOAT].max(initial=0))

    def _merged_ends(self, mass: float, scale: float) -> tuple[float, float]:
        """Return the two grid values at or beyond which all data counts as one value.

        At a finite end of the support, the last `mass` of the law is merged, or the `_margin` if
        that reaches further. An infinite end stays infinite.
        """
        low, high = (end + self._loc for end in self._support)
        if np.isfinite(low):
            inner = self._centred.ppf(mass) + self._loc
            low = self._snap(np.fmax(inner, low + self._margin(low, 1, scale)))
        if np.isfinite(high):
            inner = self._centred.isf(mass) + self._loc
            high = self._snap(np.fmin(inner, high - self._margin(high, -1, scale)))
            if self.open_end is not None and high >= self.open_end:
                high -= self.grid.gap(np.array([high]), -1)[0]
        return min(low, high), high

    def _snap(self, x: float | Floats) -> float:
        return float(self.grid.snap(np.array([x]))[0])

    def _edge(self, x: Floats, direction: int) -> Floats:
        """Return the upper (1) or lower (-1) edge of the interval that rounds to x, minus `loc`."""
        if not self._rounded:
            return x - self._loc
        share = self._shares[direction > 0]
        return (x - self._loc) + (direction * share * self.grid.gap(x, direction) if share else 0)

    def _lower_edge(self, x: Floats) -> Floats:
        """Return x's lower edge, minus `loc`. A merged end takes in all that lies beyond it."""
        return np.where(x <= self._ends[0], -np.inf, self._edge(x, -1))

    def _upper_edge(self, x: Floats) -> Floats:
        """Return x's upper edge, minus `loc`. A merged end takes in all that lies beyond it."""
        return np.where(x >= self._ends[1], np.inf, self._edge(x, 1))

    def below(self, x: Floats) -> Floats:
        return self._centred.cdf(self._lower_edge(x))

    def at_most(self, x: Floats) -> Floats:
        return self._centred.cdf(self._upper_edge(x))

    def above(self, x: Floats) -> Floats:
        return self._centred.sf(self._upper_edge(x))

    def at_least(self, x: Floats) -> Floats:
        return self._centred.sf(self._lower_edge(x))

    def mass_around(self, x: Floats, down: Floats, up: Floats) -> Floats:
        """Return the probability from x - down to x + up, plus any merged end that this reaches."""
        lower = np.where(x - down <= self._ends[0], -np.inf, (x - self._loc) - down)
        upper = np.where(x + up >= self._ends[1], np.inf, (x - self._loc) + up)
        return self._centred.cdf(upper) - self._centred.cdf(lower)

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.ppf(mass) + self._loc)

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.isf(mass) + self._loc)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        ends = np.array(self._support)
        # An end that is a sum, such as loc + scale, is known only to the sum's rounding.
        is_sum = np.isfinite(ends) & (ends != 0) & bool(self._loc) & (not self._rounded)
        slack = np.where(is_sum, 2 * np.spacing(np.maximum(abs(ends), abs(self._loc))), 0)
        inside = (x >= ends[0] + self._loc - slack[0]) & (x <= ends[1] + self._loc + slack[1])
        if self._rounded:  # A value outside is possible if some number inside rounds to it.
            rest = self.grid.snap(x[~inside])
            inside[~inside] = (self._edge(rest, 1) > ends[0]) & (self._edge(rest, -1) <= ends[1])
        return np.asarray(inside)

    def recorded(self, x: Floats) -> Floats:
        x = self.grid.snap(x) if self._rounded else x
        return np.clip(x, *self._ends) if np.isfinite(self._ends).any() else x

    def may_be_fitted_bound(self, x: float) -> bool:
        low, high = (end + self._loc for end in self._support)
        return bool((low and x <= self._ends[0]) or (high and x >= self._ends[1]))

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        low, high = (end + self._loc for end in self._support)
        on_bound = np.array([x for x, end in ((lowest, low), (highest, high)) if end and x == end])
        gap = self.grid.gap(on_bound, 1)
        # A value on the bound deserves a note only if chance would seldom have put one there.
        if not (n * self.mass_around(on_bound, gap, gap) < 1e-3).any():
            return {}
        text = (
            "A value lies exactly on the law's bound, as when the law was fitted to these values. "
            "A fit makes a pass easier, so check fresh values if you can."
        )
        return {"on-the-bound": text}

    def blur(self, edges: Floats) -> float:
        merged = edges if self._rounded else edges[np.isin(edges, self._ends)]
        return float((self.at_most(merged) - self.below(merged)).max(initial=0))

    def collision_chance(self, n: int) -> float:
        return super().collision_chance(10**9)  # So many draws get the finest cells.


class UniformLaw(ContinuousLaw):
    """The uniform law from `low` to `low + width`, which leaves out its top unless `closed`."""

    _floats_at_an_end = 0

    def __init__(
        self, low: float, width: float, name: str, grid: FloatGrid, *, down: bool, closed: bool
    ) -> None:
        self._width = width
        self.open_end = None if closed else low + width
        super().__init__(stats.uniform(scale=width), low, name, grid, scale=width, down=down)
        # Many samplers give evenly spaced values, with only as many bits as the dtype's fraction.
        self.grain = max(self.grain, FORMATS[grid.dtype.name].epsilon)

    def may_reach_open_end(self, n: int, lowest: float, times: int) -> bool:
        """Excuse values on the upper bound in two cases.

        Most libraries reach the bound in float64 on a very narrow interval. And a law that was
        fitted to the data has the data's lowest and highest values as its bounds.
        """
        if self.grid == FLOAT64 and self._rounded:
            return True
        gap = self.grid.gap(np.array([abs(self._loc) + self._width]), 1)[0]
        return bool(times == 1 and lowest == self._loc != 0 and n * gap < 1e-3 * self._width)

    def remarks(self, n: int, lowest: float, highest: float) -> dict[str, str]:
        if highest != self.open_end or not (self.grid == FLOAT64 and self._rounded):
            return super().remarks(n, lowest, highest)
        text = "Some values equal the upper bound, as float64 rounding allows on so narrow a range."
        return {"upper-bound": text}


def uniform_laws(low: float, width: float, name: str, grid: FloatGrid, closed: bool) -> list[Law]:
    """Return the laws that a sound sampler of this uniform may follow.

    A sampler may round its bounds to the grid or not, and may round its values down or to nearest.
    """
    start, end = grid.snap(np.array([low, low + width]))
    return [
        UniformLaw(loc, scale, name, grid, down=down, closed=closed)
        for loc, scale in dict.fromkeys([(start, end - start), (low, width)])
        for down in ((False, True) if closed else (True, False))
        if scale > 0
    ]
