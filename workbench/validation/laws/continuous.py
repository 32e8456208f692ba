"""SciPy's continuous laws, rounded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.values.grids import FloatGrid, Grid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number


class ContinuousLaw(Law):
    """A continuous SciPy law, `loc` plus `centred`, rounded to a grid.

    `loc` is kept apart so that the edges between neighbouring float64 values can be expressed.
    """

    def __init__(
        self, centred: Any, loc: float, name: str, grid: Grid, *, down: bool = False
    ) -> None:
        self._centred, self._loc, self._grid = centred, loc, grid
        self._support = centred.support()
        is_float64 = grid == FloatGrid(np.dtype(np.float64))
        quartiles = centred.ppf([0.25, 0.75])
        self._rounded = not is_float64 or (
            np.spacing(abs(loc) + abs(quartiles).max()) > 1e-11 * np.ptp(quartiles)
        )
        #: The shares of the gaps below and above a grid value that round to it.
        self._shares = (0.0, 1.0) if down else (0.5, 0.5)

        low, high = (end + loc for end in self._support)
        half_open = centred.dist.name == "uniform" and isinstance(grid, FloatGrid)
        self.open_end = high if half_open else None
        # float64 arithmetic on a very narrow interval reaches its end in most libraries.
        self.may_reach_open_end = is_float64 and self._rounded
        self._ends = self._merged_ends(2.0**-49 if is_float64 else 2.0**-20)

        left = "[" if np.isfinite(low) else "("
        right = "]" if np.isfinite(high) and not half_open else ")"
        self.description = f"{name}, on {left}{number(low)}, {number(high)}{right}"
        if self._rounded:
            self.description += f", rounded {'down ' if down else ''}to {grid}"

    def _merged_ends(self, mass: float) -> tuple[float, float]:
        """The grid values beyond which data counts as one value, at finite ends of the support.

        Sound samplers start from uniforms on a grid of 2**-24 or 2**-53, so they return an end
        itself far more often than rounding explains. Sixteen such steps are merged.
        """
        low, high = -np.inf, np.inf
        ends = np.array(self._support) + self._loc
        # Without rounding, the last few floats must still hold all the mass that lies among them.
        margins = np.zeros(2) if self._rounded else 64 * np.spacing(abs(ends))
        if np.isfinite(ends[0]):
            low = self._snap(max(self._centred.ppf(mass) + self._loc, ends[0] + margins[0]))
        if np.isfinite(ends[1]):
            high = self._snap(min(self._centred.isf(mass) + self._loc, ends[1] - margins[1]))
            if self.open_end is not None and high >= self.open_end:
                high -= self._grid.gap(np.array([high]), -1)[0]
        return min(low, high), high

    def _snap(self, x: float) -> float:
        return float(self._grid.snap(np.array([x]))[0])

    def _edge(self, x: Floats, direction: int) -> Floats:
        """The end, less loc, of the interval that rounds to x: upper (1) or lower (-1)."""
        if not self._rounded:
            return x - self._loc
        share = self._shares[direction > 0]
        return (x - self._loc) + (direction * share * self._grid.gap(x, direction) if share else 0)

    def _lower(self, x: Floats) -> Floats:
        return np.where(x <= self._ends[0], -np.inf, self._edge(x, -1))

    def _upper(self, x: Floats) -> Floats:
        return np.where(x >= self._ends[1], np.inf, self._edge(x, 1))

    def below(self, x: Floats) -> Floats:
        return np.asarray(self._centred.cdf(self._lower(x)))

    def at_most(self, x: Floats) -> Floats:
        return np.asarray(self._centred.cdf(self._upper(x)))

    def above(self, x: Floats) -> Floats:
        return np.asarray(self._centred.sf(self._upper(x)))

    def at_least(self, x: Floats) -> Floats:
        return np.asarray(self._centred.sf(self._lower(x)))

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.ppf(mass) + self._loc)

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.isf(mass) + self._loc)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        low, high = self._support
        inside = (x >= low + self._loc) & (x <= high + self._loc)
        if self._rounded:
            rest = self._grid.snap(x[~inside])
            inside[~inside] = (self._edge(rest, 1) > low) & (self._edge(rest, -1) <= high)
        if self.open_end is not None and not self.may_reach_open_end:
            inside &= x < self.open_end
        return np.asarray(inside)

    def recorded(self, x: Floats) -> Floats:
        x = self._grid.snap(x) if self._rounded else x
        return np.clip(x, *self._ends) if np.isfinite(self._ends).any() else x

    def collision_chance(self, n: int) -> float:
        return super().collision_chance(10**9)  # the finest cells
