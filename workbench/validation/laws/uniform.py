"""The uniform law on a float grid, where sound samplers differ most."""

import numpy as np
from scipy import stats

from workbench.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.values.grids import FLOAT64, FloatGrid


class UniformLaw(ContinuousLaw):
    _floats_at_an_end = 0

    def __init__(
        self, low: float, width: float, name: str, grid: FloatGrid, *, down: bool, closed: bool
    ) -> None:
        self._width, self.open_end = width, None if closed else low + width
        super().__init__(stats.uniform(scale=width), low, name, grid, scale=width, down=down)
        # Many are evenly spaced, with as many bits as the dtype's fraction.
        self.grain = max(self.grain, FORMATS[grid.dtype.name].epsilon)

    def may_reach_open_end(self, n: int, lowest: float, times: int) -> bool:
        """float64 on a very narrow interval does so in most libraries, and so does a fit."""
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
    """Sound samplers differ: in rounding their bounds, and in rounding down or not."""
    start, end = grid.snap(np.array([low, low + width]))
    return [
        UniformLaw(loc, scale, name, grid, down=down, closed=closed)
        for loc, scale in dict.fromkeys([(start, end - start), (low, width)])
        for down in ((False, True) if closed else (True, False))
        if scale > 0
    ]
