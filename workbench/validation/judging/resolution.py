"""Data that lies on a coarser grid than its dtype."""

import math

import numpy as np

from workbench.formats import FORMATS
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.grids import FloatGrid, Grid
from workbench.validation.values.sample import Floats

_LEAST_VALUES, _PROBED_VALUES = 8, 4096


def _decimal_step(x: Floats, epsilon: float) -> float | None:
    largest, top = abs(x).max(), math.ceil(math.log10(np.ptp(x)))
    for step in (
        float(f"{lead}e{power}") for power in range(top, top - 12, -1) for lead in (5, 2.5, 2, 1)
    ):
        tolerance = 4 * epsilon * largest / step
        if tolerance < 0.01 and (abs(x / step - np.round(x / step)) <= tolerance).all():
            return step
    return None


def _binary_step(x: Floats, grid: FloatGrid, epsilon: float) -> int | None:
    """The exponent of a power of two that divides every value, if a sound sampler's is finer."""
    mantissas, exponents = np.frexp(x[x != 0])
    whole = np.ldexp(abs(mantissas), 53).astype(np.int64)
    power = int((exponents - 53 + np.log2(whole & -whole)).min())
    own_gap = grid.gap(abs(x).max(keepdims=True), -1)[0]
    return power if 2.0**power >= max(2 * own_gap, 0.75 * epsilon * np.ptp(x)) else None


def resolution(values: Floats, law: Law, grid: Grid) -> Finding | None:
    """A note that names the grid on which a few thousand of the values lie."""
    if not isinstance(law, ContinuousLaw) or not isinstance(grid, FloatGrid):
        return None
    probe = values.ravel()[:: max(values.size // _PROBED_VALUES, 1)]
    probe = grid.snap(probe[np.isfinite(probe)])
    x, epsilon = np.unique(probe), FORMATS[grid.dtype.name].epsilon
    if probe.size < _LEAST_VALUES or x.size < 3 or not 1e-280 < np.ptp(x) < 1e280:
        return None
    narrower = (own for own in FORMATS.values() if own.bits < 8 * grid.dtype.itemsize)
    if step := _decimal_step(x, epsilon):
        where, rounding = f"are multiples of {step:g}", f"{step:g}"
    elif name := next((own.name for own in narrower if (x.astype(own.dtype) == x).all()), None):
        where, rounding = f"fit in {name}", repr(name)
    elif x.size >= 30 and (power := _binary_step(x, grid, epsilon)) is not None:
        where, rounding = f"are multiples of 2**{power}", f"2**{power}"
    else:
        return None
    message = (
        f"The values {where}, a coarser grid than {grid} offers. If they were rounded on purpose, "
        f"pass rounding={rounding}; if not, the sampler wastes precision."
    )
    return note("resolution", message)
