"""Bringing two samples onto one scale, so that a difference of dtype is no difference of law."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.comparing.sides import Side, blocks
from workbench.validation.judging.resolution import holds
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid, Recording, dithered
from workbench.validation.values.sample import Floats

_PROBED_VALUES, _LEAST_DIFFERENT = 4096, 64


def _nearest(grid: Grid, x: Floats) -> Floats:
    return np.where(np.isfinite(x), grid.snap(x), x)


def _down(grid: Grid, x: Floats) -> Floats:
    nearest = _nearest(grid, x)
    return np.where(nearest > x, nearest - grid.gap(nearest, -1), nearest)


@dataclass(frozen=True)
class Scale:
    """Both samples are held in `dtype`, and rounded to `grid` if there is one."""

    dtype: np.dtype[Any] = FLOAT64.dtype
    grid: Grid | None = None
    down: bool = False

    @property
    def how(self) -> str:
        if self.grid is None:
            return ""
        return f", both rounded {'down to' if self.down else 'to'} {self.grid}"

    def round(self, values: Floats, given: np.dtype[Any], noise: np.random.Generator) -> None:
        """Round, in place, values that came in the dtype `given`.

        Rounding twice would send every tie to an even neighbour, so noise settles the ties.
        """
        grid = self.grid
        if grid is None:
            return
        own = Recording(given).own_floats
        for block in blocks(len(values), values[:1].size):
            x = values[block]
            if not isinstance(grid, FloatGrid):
                x = x + 1e-6 * grid.gap(np.nan_to_num(x), 1) * (noise.random(x.shape) - 0.5)
            elif own != grid and own.dtype.itemsize == 2:
                x = np.where(np.isfinite(x), dithered(x, own, noise), x)
            values[block] = (_down if self.down else _nearest)(grid, x)


def _is_whole(values: NDArray[Any]) -> bool:
    """Floats beyond their last whole step are whole through rounding, and not by their law."""
    if values.dtype.kind in "biu":
        return True
    if any((values[own] % 1 != 0).any() for own in blocks(len(values), values[:1].size)):
        return False
    largest = np.array([max(-float(values.min()), float(values.max()))])
    return bool(Recording(values.dtype).own_floats.gap(largest, 1)[0] <= 1)


def _whole_dtype(a: Side, b: Side) -> np.dtype[Any] | None:
    """A dtype that holds all values exactly, if they are all whole."""
    if not (_is_whole(a.values) and _is_whole(b.values)):
        return None
    low = min(int(a.values.min()), int(b.values.min()))
    high = max(int(a.values.max()), int(b.values.max()))
    ranges = (np.iinfo(np.int64), np.iinfo(np.uint64))
    return next((np.dtype(own.dtype) for own in ranges if own.min <= low and high <= own.max), None)


def narrowed(side: Side) -> Side:
    """The sample in the narrowest float dtype that holds it, as a list or a text file names none.

    A few outcomes such as 0.5 and 1.25 fit every dtype without having been rounded to it, and whole
    numbers must keep every digit, so those stay as they are.
    """
    values = side.values
    if values.dtype.kind != "f" or not values.size:
        return side
    probe = values.flat[:: max(values.size // _PROBED_VALUES, 1)]
    if np.unique(probe).size < _LEAST_DIFFERENT or _is_whole(probe):
        return side
    for own in sorted(FORMATS.values(), key=lambda own: -own.epsilon):
        if own.bits < 8 * values.itemsize and holds(own.dtype, probe) and holds(own.dtype, values):
            return side._replace(values=values.astype(own.dtype))
    return side


def scales(a: Side, b: Side, stated: Grid | None) -> list[Scale]:
    """Sound samplers may round down to a narrow dtype, so there can be more than one."""
    if stated and a.labels is not None:
        raise ValueError("rounding= is for numbers, but these values are labels")
    if not stated and (dtype := _whole_dtype(a, b)) is not None:
        return [Scale(dtype)]
    own = {Recording(side.values.dtype).own_floats for side in (a, b)}
    if not stated and len(own) == 1:
        return [Scale()]
    grid = stated or max(own, key=lambda each: each.gap(np.ones(1), 1)[0])
    if isinstance(grid, FloatGrid):
        return [Scale(grid=grid), Scale(grid=grid, down=True)]
    return [Scale(grid=grid)]
