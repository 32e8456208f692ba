"""Data that lies on a coarser grid than its dtype.

The dtype that values are judged as, which must not depend on what holds them.

A law is rounded as its data is, so the dtype matters. But a list and a text file have none, and
hand over float16 values or whole numbers as float64. So we go by the values themselves: they are
judged as the coarsest dtype that holds them all exactly.

That must not excuse a sampler which has stopped varying. Zeros fit every dtype, and a narrow law
that is rounded to whole numbers gives only zeros. So a dtype is ruled out if rounding to it would
put much of the law on one value.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.plumbing.formats import FORMATS
from workbench.validation.battery.single_values import LEAST_VALUES
from workbench.validation.judging.notes import MOST_BLUR
from workbench.validation.laws.base import Law
from workbench.validation.laws.continuous import ContinuousLaw
from workbench.validation.laws.families import is_continuous
from workbench.validation.laws.reading import is_normal_family, is_unfrozen
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.arguments import is_numeric
from workbench.validation.values.grids import DigitsGrid, FloatGrid, Grid, Recording, StepGrid
from workbench.validation.values.sample import Floats

_RESOLUTION_PROBED_VALUES = 4096


class Resolution(NamedTuple):
    """The data's grids that are coarser than the law's, and a note on the likeliest of them."""

    grids: tuple[Grid, ...]
    note: Finding


class _FoundGrid(NamedTuple):
    grid: Grid
    where: str
    rounding: str = ""


def _are_multiples(x: Floats, step: float, error: float) -> bool:
    return error < 0.01 * step and bool((abs(x - np.round(x / step) * step) <= error).all())


def _decimal_step(x: Floats, error: float) -> float | None:
    top = math.ceil(math.log10(np.ptp(x)))
    powers = range(top, top - 12, -1)
    steps = (float(f"{lead}e{power}") for power in powers for lead in (5, 2.5, 2, 1))
    return next((step for step in steps if _are_multiples(x, step, error)), None)


def _binary_step(x: Floats, grid: FloatGrid, epsilon: float) -> int | None:
    """The exponent of a power of two that divides every value, if a sound sampler's is finer."""
    mantissas, exponents = np.frexp(x[x != 0])
    whole = np.ldexp(abs(mantissas), 53).astype(np.int64)
    power = int((exponents - 53 + np.log2(whole & -whole)).min())
    own_gap = grid.gap(abs(x).max(keepdims=True), -1)[0]
    return power if 2.0**power >= max(2 * own_gap, 0.75 * epsilon * np.ptp(x)) else None


def _any_step(x: Floats, error: float) -> float | None:
    """That of values which were rounded, and then scaled or shifted."""
    gaps = np.diff(x)
    steps = np.round(gaps / gaps.min())
    step = float(np.ptp(x) / steps.sum())
    return step if x.size >= LEAST_VALUES and _are_multiples(x - x[0], step, 2 * error) else None


def _grids(x: Floats, own: FloatGrid) -> Iterator[_FoundGrid]:
    epsilon = FORMATS[own.dtype.name].epsilon
    error = 4 * epsilon * abs(x).max()
    if step := _decimal_step(x, error):
        yield _FoundGrid(StepGrid(step), f"are multiples of {step:g}", f"{step:g}")
    for narrower in FORMATS.values():
        if narrower.bits < 8 * own.dtype.itemsize and (x.astype(narrower.dtype) == x).all():
            yield _FoundGrid(
                FloatGrid(narrower.dtype), f"fit in {narrower.name}", repr(narrower.name)
            )
    if x.size >= 30 and (power := _binary_step(x, own, epsilon)) is not None:
        yield _FoundGrid(StepGrid(2.0**power), f"are multiples of 2**{power}", f"2**{power}")
    for grid in map(DigitsGrid, range(1, min(int(-math.log10(epsilon)) - 1, 13))):
        if (abs(grid.snap(x) - x) <= 4 * epsilon * abs(x)).all():
            yield _FoundGrid(grid, f"have {grid}", repr(f"%.{grid.digits}g"))
            break
    if step := _any_step(x, error):
        yield _FoundGrid(StepGrid(step), f"lie whole steps of {step:.6g} apart")


def resolution(
    values: Floats, law: Law, recording: Recording, *, advises: bool
) -> Resolution | None:
    """The grids on which a few thousand of the values lie. `advises` names `check`'s option."""
    grid = recording.grid
    if not isinstance(law, ContinuousLaw) or not (
        isinstance(grid, FloatGrid) or not recording.stated
    ):
        return None
    probe = values.ravel()[:: max(values.size // _RESOLUTION_PROBED_VALUES, 1)]
    probe = grid.snap(probe[np.isfinite(probe)])
    x, own = np.unique(probe), grid if isinstance(grid, FloatGrid) else recording.own_floats
    if probe.size < LEAST_VALUES or x.size < 3 or not 1e-280 < np.ptp(x) < 1e280:
        return None
    # The grid with the widest gaps is the one on which these values are likeliest.
    sizes = np.maximum(abs(x), abs(x[x != 0]).min())

    def coarseness(grid: Grid) -> float:
        return round(float(np.log2(grid.gap(sizes, 1)).mean()), 3)

    found = [each for each in _grids(x, own) if coarseness(each.grid) > coarseness(grid)]
    if not found:
        return None
    _, where, rounding = max(found, key=lambda each: coarseness(each.grid))
    advice = f"pass rounding={rounding}" if rounding else "check them as they were then"
    message = (
        f"The values {where}, a coarser grid than {own if grid == own else recording.dtype} offers."
    )
    if recording.fitting is not None:
        message += f" They were judged as rounded to {recording.of(recording.dtype).grid}."
    if advises:
        message += (
            f" If they were rounded on purpose, {advice}; if not, the sampler wastes precision."
        )
    judged_on = coarseness(recording.of(recording.dtype).grid)
    coarser = tuple(each.grid for each in found if coarseness(each.grid) > judged_on)
    return Resolution(coarser, note("resolution", message))


_NARROWING_PROBED_VALUES = 4096
_WHOLE = np.dtype(np.int64)


def _continuous_law(law: Any, probe: Floats) -> Any:
    """The SciPy law of each value, if that is continuous, and else None."""
    if is_normal_family(law):
        return stats.norm(probe.mean(), probe.std())
    if isinstance(law, RowLaw):
        return getattr(law, "marginals", None)
    law = law() if is_unfrozen(law) and not law.shapes else law
    return law if is_continuous(law) else None


def holds(dtype: np.dtype[Any], values: NDArray[Any]) -> bool:
    """Whether the dtype holds all these values exactly."""
    return bool((values.astype(dtype).astype(values.dtype) == values).all())


def _blur(law: Any, grid: Grid) -> float:
    """The most probability that rounding to the grid would put on the value at a median."""
    median = grid.snap(np.atleast_1d(law.ppf(0.5)).astype(np.float64))
    below, above = median - grid.gap(median, -1) / 2, median + grid.gap(median, 1) / 2
    return float(np.max(law.cdf(above) - law.cdf(below)))


@np.errstate(all="ignore")
def narrowed(recording: Recording, values: NDArray[Any], law: Any) -> Recording:
    """The recording, with the coarsest dtype that these values fit, unless one was stated."""
    if recording.stated or not is_numeric(values) or not values.size or values.dtype == bool:
        return recording
    probe = values.flat[:: max(values.size // _NARROWING_PROBED_VALUES, 1)].astype(np.float64)
    if not np.isfinite(probe).all() or not probe.any():
        return recording
    continuous = _continuous_law(law, probe)
    candidates = [_WHOLE, *(own.dtype for own in FORMATS.values())]
    if continuous is None:
        # The whole numbers of a discrete law must keep every digit, or digits could be lost unseen.
        candidates = [] if (probe == np.floor(probe)).all() else candidates[1:]

    def coarseness(dtype: np.dtype[Any]) -> float:
        grid = Recording(dtype).grid
        return float(np.log2(grid.gap(grid.snap(abs(probe[probe != 0])), 1)).mean())

    fitting = [dtype for dtype in candidates if holds(dtype, probe)]
    for dtype in sorted(fitting, key=coarseness, reverse=True):
        if coarseness(dtype) <= coarseness(values.dtype):
            break
        is_fine = continuous is None or _blur(continuous, Recording(dtype).grid) <= MOST_BLUR
        if is_fine and holds(dtype, values):
            return replace(recording, fitting=dtype)
    return recording
