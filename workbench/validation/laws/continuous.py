"""Continuous laws, rounded."""

import numpy as np
from numpy.typing import NDArray

from workbench.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.laws.cdfs import Cdf
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number


class ContinuousLaw(Law):
    """`loc` plus `centred`, rounded to a grid. A sampler multiplies by `scale` last.

    `loc` is kept apart so that the edges between neighbouring float64 values can be expressed.
    """

    #: Sound samplers start from uniforms of 23 bits or more, so any value may have this chance.
    grain = 2.0**-22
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
        self._centred, self._loc, self.grid = centred, loc, grid
        self._support = centred.support()
        quartiles = centred.ppf([0.25, 0.75])
        self._rounded = grid != FLOAT64 or (
            np.spacing(abs(loc) + abs(quartiles).max()) > 1e-11 * np.ptp(quartiles)
        )
        #: The shares of the gaps below and above a grid value that round to it.
        self._shares = (0.0, 1.0) if down else (0.5, 0.5)
        self._ends = self._merged_ends(2.0**-49 if grid == FLOAT64 else 2.0**-20, scale)

        low, high = (end + loc for end in self._support)
        left = "[" if np.isfinite(low) else "("
        right = "]" if np.isfinite(high) and self.open_end is None else ")"
        self.description = f"{name}, on {left}{number(low)}, {number(high)}{right}"
        if self._rounded:
            self.description += f", rounded {'down ' if down else ''}to {grid}"

    def _margin(self, end: float, inward: int, scale: float) -> float:
        """How near to a finite end arithmetic, and not the law, decides a value."""
        if not isinstance(self.grid, FloatGrid):
            return 0.0
        if not end:  # values underflow, are flushed to 0, or are held at the least normal float
            least = FORMATS[self.grid.dtype.name].least_normal * max(scale, 1)
            return 2 * least if least < 1e-3 * scale else 0.0
        floats = self._floats_at_an_end if self._rounded else 64
        margin = floats * float(self.grid.gap(self.grid.snap(np.array([end])), inward)[0])
        return margin if margin < scale / 32 else 0.0

    def _merged_ends(self, mass: float, scale: float) -> tuple[float, float]:
        """The grid values beyond which data counts as one value, at finite ends of the support.

        Sound samplers start from uniforms on a grid of 2**-24 or 2**-53, so they return an end
        itself far more often than rounding explains. Sixteen such steps are merged.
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
        """The end, less loc, of the interval that rounds to x: upper (1) or lower (-1)."""
        if not self._rounded:
            return x - self._loc
        share = self._shares[direction > 0]
        return (x - self._loc) + (direction * share * self.grid.gap(x, direction) if share else 0)

    def _lower(self, x: Floats) -> Floats:
        return np.where(x <= self._ends[0], -np.inf, self._edge(x, -1))

    def _upper(self, x: Floats) -> Floats:
        return np.where(x >= self._ends[1], np.inf, self._edge(x, 1))

    def below(self, x: Floats) -> Floats:
        return self._centred.cdf(self._lower(x))

    def at_most(self, x: Floats) -> Floats:
        return self._centred.cdf(self._upper(x))

    def above(self, x: Floats) -> Floats:
        return self._centred.sf(self._upper(x))

    def at_least(self, x: Floats) -> Floats:
        return self._centred.sf(self._lower(x))

    def mass_around(self, x: Floats, down: Floats, up: Floats) -> Floats:
        """The probability from x - down to x + up, with a merged end that this reaches."""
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
        if self._rounded:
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
        return super().collision_chance(10**9)  # the finest cells
