"""SciPy's discrete laws."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.base import Law
from workbench.validation.values.grids import FloatGrid
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

_MOST_UNIT_CELLS = 4096


class LatticeLaw(Law):
    """A discrete SciPy law: `loc` plus the whole numbers that `centred` gives.

    `grid` is the data's float dtype, where that is too narrow to hold them all.
    """

    def __init__(self, centred: Any, loc: float, name: str, grid: FloatGrid | None) -> None:
        self._centred, self._loc, self._grid = centred, loc, grid
        low, high = (number(end + loc) for end in centred.support())
        self.description = f"{name}, in steps of 1 from {low} to {high}"

    def _last_step(self, x: Floats, *, inclusive: bool) -> Floats:
        """The last whole number that is recorded below x, or at it."""
        if self._grid is None:
            return np.floor(x - self._loc) if inclusive else np.ceil(x - self._loc) - 1
        direction = 1 if inclusive else -1
        step = np.floor(x + direction * self._grid.gap(x, direction) / 2 - self._loc)
        recorded = self._grid.snap(step + self._loc)  # settles a tie
        return np.asarray(step - (recorded > x if inclusive else recorded >= x))

    def below(self, x: Floats) -> Floats:
        return np.asarray(self._centred.cdf(self._last_step(x, inclusive=False)))

    def at_most(self, x: Floats) -> Floats:
        return np.asarray(self._centred.cdf(self._last_step(x, inclusive=True)))

    def above(self, x: Floats) -> Floats:
        return np.asarray(self._centred.sf(self._last_step(x, inclusive=True)))

    def at_least(self, x: Floats) -> Floats:
        return np.asarray(self._centred.sf(self._last_step(x, inclusive=False)))

    def lower_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.ppf(mass) + self._loc)

    def upper_quantile(self, mass: Floats) -> Floats:
        return self.recorded(self._centred.isf(mass) + self._loc)

    def recorded(self, x: Floats) -> Floats:
        return x if self._grid is None else self._grid.snap(x)

    def possible(self, x: Floats) -> NDArray[np.bool_]:
        if self._grid is not None:
            low, high = self._grid.snap(np.add(self._centred.support(), self._loc))
            return np.asarray((x >= low) & (x <= high) & ((x - self._loc) % 1 == 0))
        return np.asarray(self._centred.logpmf(x - self._loc) > -np.inf)

    def cell_edges(self, n: int) -> Floats:
        rare = np.array([0.5 / n])
        low, high = self.lower_quantile(rare)[0], self.upper_quantile(rare)[0]
        if not np.isfinite(high - low):
            raise ValueError(
                f"law is too large for SciPy to find its quantiles: {self.description}"
            )
        if high - low > _MOST_UNIT_CELLS:
            return super().cell_edges(n)
        return np.unique(self.recorded(np.arange(low, high)))
