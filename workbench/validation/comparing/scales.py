"""Bringing two samples onto one scale, so that a difference of dtype is no difference of law.

The problem. Sound float16 normals are easily told from sound float64 ones, since the first sample
keeps repeating its values, and the second does not. That is not the difference that a user means.

The idea. Both samples are rounded to the coarser of their two grids, or to the one that the user
names. A *scale* is such a rounding, together with the dtype in which the values are then held.
Whole numbers are not rounded, and are held as integers so that they keep every digit. A sampler may
reach a narrow dtype by rounding down or to nearest, so both scales are tried.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.plumbing.formats import FORMATS
from workbench.validation.comparing.sides import Side, blocks
from workbench.validation.judging.resolution import holds
from workbench.validation.values.grids import FLOAT64, FloatGrid, Grid, Recording, dithered
from workbench.validation.values.sample import Floats

#: A narrower dtype is first tried on about so many evenly spaced values.
_PROBED_VALUES = 4096
#: Fewer different values than this may fit a narrow dtype without having been rounded to it.
_LEAST_DIFFERENT = 64
#: Before rounding to a step, noise of this width in steps moves a value that lies just halfway.
_TIE_NOISE = 1e-6


def _round_to_nearest(grid: Grid, x: Floats) -> Floats:
    return np.where(np.isfinite(x), grid.snap(x), x)


def _round_down(grid: Grid, x: Floats) -> Floats:
    nearest = _round_to_nearest(grid, x)
    return np.where(nearest > x, nearest - grid.gap(nearest, -1), nearest)


@dataclass(frozen=True)
class Scale:
    """Both samples are held in `dtype`, and rounded to `grid` if any: `down`, or to nearest."""

    dtype: np.dtype[Any] = FLOAT64.dtype
    grid: Grid | None = None
    down: bool = False

    @property
    def description(self) -> str:
        """Words to append to the report's line on the law; empty if nothing is rounded."""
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
        given_floats = Recording(given).dtype_grid
        for block in blocks(len(values), values[:1].size):
            x = values[block]
            if not isinstance(grid, FloatGrid):
                x = x + _TIE_NOISE * grid.gap(np.nan_to_num(x), 1) * (noise.random(x.shape) - 0.5)
            elif given_floats != grid and given_floats.dtype.itemsize == 2:
                x = np.where(np.isfinite(x), dithered(x, given_floats, noise), x)
            values[block] = (_round_down if self.down else _round_to_nearest)(grid, x)


def _is_whole(values: NDArray[Any]) -> bool:
    """Whether all values are whole numbers by their law.

    Floats so large that their gaps exceed 1 are whole through rounding, and do not count.
    """
    if values.dtype.kind in "biu":
        return True
    if any((values[block] % 1 != 0).any() for block in blocks(len(values), values[:1].size)):
        return False
    largest = np.array([max(-float(values.min()), float(values.max()))])
    return bool(Recording(values.dtype).dtype_grid.gap(largest, 1)[0] <= 1)


def _whole_dtype(a: Side, b: Side) -> np.dtype[Any] | None:
    """Return an integer dtype that holds all values of both samples exactly, if there is one."""
    if not (_is_whole(a.values) and _is_whole(b.values)):
        return None
    low = min(int(a.values.min()), int(b.values.min()))
    high = max(int(a.values.max()), int(b.values.max()))
    for limits in (np.iinfo(np.int64), np.iinfo(np.uint64)):
        if limits.min <= low and high <= limits.max:
            return np.dtype(limits.dtype)
    return None


def narrowed(side: Side) -> Side:
    """Return the sample in the coarsest float dtype that holds it exactly.

    A list or a text file names no dtype, so the values must show it. A few outcomes such as 0.5 and
    1.25 fit every dtype without having been rounded to it, and whole numbers must keep every digit,
    so those stay as they are.
    """
    values = side.values
    if values.dtype.kind != "f" or not values.size:
        return side
    probe = values.flat[:: max(values.size // _PROBED_VALUES, 1)]
    if np.unique(probe).size < _LEAST_DIFFERENT or _is_whole(probe):
        return side
    for narrower in sorted(FORMATS.values(), key=lambda each: -each.epsilon):
        dtype = narrower.dtype
        if narrower.bits < 8 * values.itemsize and holds(dtype, probe) and holds(dtype, values):
            return side._replace(values=values.astype(dtype))
    return side


def scales(a: Side, b: Side, stated: Grid | None) -> list[Scale]:
    """List the scales, on one of which two sound samplers agree. `stated` is the user's grid."""
    if stated and a.labels is not None:
        raise ValueError("rounding= is for numbers, but these values are labels")
    whole_dtype = None if stated else _whole_dtype(a, b)
    if whole_dtype is not None:
        return [Scale(whole_dtype)]
    float_grids = {Recording(side.values.dtype).dtype_grid for side in (a, b)}
    if not stated and len(float_grids) == 1:
        return [Scale()]
    grid = stated or max(float_grids, key=lambda each: each.gap(np.ones(1), 1)[0])
    if isinstance(grid, FloatGrid):
        return [Scale(grid=grid), Scale(grid=grid, down=True)]
    return [Scale(grid=grid)]
