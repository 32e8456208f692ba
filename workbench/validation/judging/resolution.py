"""Finding the grid that values lie on, which may be coarser than their dtype.

The problem. A law is rounded as its data is: float16 values are judged against the law of a
correct draw that was then rounded to float16. So the dtype matters. But a list and a text file
have none, and hand over float16 values or whole numbers as float64. The same values must get the
same verdict, whatever holds them.

The idea. We go by the values themselves, in two ways. A *grid* is the set of values that some
rounding can give, such as all float16 numbers or all multiples of 0.01.

- `with_coarsest_dtype` has the values judged as the coarsest dtype that holds them all exactly.
- `find_resolution` looks for other grids too, such as two decimals. The law is not rounded to
  those. The report gets a note, which names the `rounding=` that the user may have meant.

The invariant. A coarser dtype must not excuse a sampler that has stopped varying. Zeros fit every
dtype, and a narrow law that is rounded to whole numbers gives only zeros. So a dtype is ruled out
if rounding to it would put much of the law on one value. The method is our own, and
docs/validator.md states it for users.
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

#: A grid is first sought in a *probe* of about so many evenly spaced values.
_PROBED_VALUES = 4096
#: A power of two could divide fewer different values than this by luck.
_LEAST_FOR_BINARY_STEP = 30
#: Decimal steps are tried down so many powers of ten, and so are numbers of significant digits.
_MOST_DIGITS = 12
_WHOLE_NUMBERS = np.dtype(np.int64)


class Resolution(NamedTuple):
    """The data's grids that are coarser than the law's, and a note on the likeliest of them."""

    grids: tuple[Grid, ...]
    note: Finding


class _FoundGrid(NamedTuple):
    """A grid on which all the probed values lie."""

    grid: Grid
    #: Words that complete "The values", such as "are multiples of 0.1".
    description: str
    #: What to pass as `rounding=` for this grid, if that option can name it.
    rounding: str = ""


def _are_multiples(x: Floats, step: float, error: float) -> bool:
    """Whether all values are within `error` of a multiple of a step that is far above `error`."""
    return error < 0.01 * step and bool((abs(x - np.round(x / step) * step) <= error).all())


def _decimal_step(x: Floats, error: float) -> float | None:
    """Return the widest round step, such as 0.25 or 0.01, of which all values are multiples."""
    top = math.ceil(math.log10(np.ptp(x)))
    powers = range(top, top - _MOST_DIGITS, -1)
    steps = (float(f"{lead}e{power}") for power in powers for lead in (5, 2.5, 2, 1))
    return next((step for step in steps if _are_multiples(x, step, error)), None)


def _binary_step(x: Floats, grid: FloatGrid, epsilon: float) -> int | None:
    """Return the exponent of the largest power of two that divides every value.

    The result is None if that step is so fine that a sound sampler of this dtype could have it.
    """
    mantissas, exponents = np.frexp(x[x != 0])
    whole = np.ldexp(abs(mantissas), 53).astype(np.int64)
    lowest_set_bits = whole & -whole
    power = int((exponents - 53 + np.log2(lowest_set_bits)).min())
    widest_gap = grid.gap(abs(x).max(keepdims=True), -1)[0]
    return power if 2.0**power >= max(2 * widest_gap, 0.75 * epsilon * np.ptp(x)) else None


def _any_step(x: Floats, error: float) -> float | None:
    """Return the step of sorted values that were rounded, and then scaled or shifted."""
    gaps = np.diff(x)
    steps = np.round(gaps / gaps.min())
    step = float(np.ptp(x) / steps.sum())
    return step if x.size >= LEAST_VALUES and _are_multiples(x - x[0], step, 2 * error) else None


def _grids_holding(x: Floats, floats: FloatGrid) -> Iterator[_FoundGrid]:
    """Yield grids of several kinds that hold x, which are different values of these floats."""
    epsilon = FORMATS[floats.dtype.name].epsilon
    error = 4 * epsilon * abs(x).max()
    step = _decimal_step(x, error)
    if step:
        yield _FoundGrid(StepGrid(step), f"are multiples of {step:g}", f"{step:g}")
    for narrower in FORMATS.values():
        if narrower.bits < 8 * floats.dtype.itemsize and (x.astype(narrower.dtype) == x).all():
            name = narrower.name
            yield _FoundGrid(FloatGrid(narrower.dtype), f"fit in {name}", repr(name))
    power = _binary_step(x, floats, epsilon) if x.size >= _LEAST_FOR_BINARY_STEP else None
    if power is not None:
        yield _FoundGrid(StepGrid(2.0**power), f"are multiples of 2**{power}", f"2**{power}")
    most_digits = min(int(-math.log10(epsilon)) - 2, _MOST_DIGITS)
    for grid in map(DigitsGrid, range(1, most_digits + 1)):
        if (abs(grid.snap(x) - x) <= 4 * epsilon * abs(x)).all():
            yield _FoundGrid(grid, f"have {grid}", repr(f"%.{grid.digits}g"))
            break
    step = _any_step(x, error)
    if step:
        yield _FoundGrid(StepGrid(step), f"lie whole steps of {step:.6g} apart")


def find_resolution(
    values: Floats, law: Law, recording: Recording, *, advises: bool
) -> Resolution | None:
    """Find the coarser grids, if any, on which a probe of a continuous law's values lies.

    With `advises`, the note names the option of `check` that would allow for the likeliest grid.
    """
    grid = recording.grid
    is_float_grid = isinstance(grid, FloatGrid)
    if not isinstance(law, ContinuousLaw) or (recording.stated and not is_float_grid):
        return None
    probe = values.ravel()[:: max(values.size // _PROBED_VALUES, 1)]
    probe = grid.snap(probe[np.isfinite(probe)])
    x = np.unique(probe)
    # The bounds on the range keep the arithmetic on steps from overflowing or underflowing.
    if probe.size < LEAST_VALUES or x.size < 3 or not 1e-280 < np.ptp(x) < 1e280:
        return None
    floats = grid if isinstance(grid, FloatGrid) else recording.dtype_grid
    magnitudes = np.maximum(abs(x), abs(x[x != 0]).min())

    def coarseness(candidate: Grid) -> float:
        return round(float(np.log2(candidate.gap(magnitudes, 1)).mean()), 3)

    found = [each for each in _grids_holding(x, floats) if coarseness(each.grid) > coarseness(grid)]
    if not found:
        return None
    # The grid with the widest gaps is the one on which these values are likeliest.
    _, description, rounding = max(found, key=lambda each: coarseness(each.grid))
    holder = floats if grid == floats else recording.dtype
    judged_on = recording.of(recording.dtype).grid
    message = f"The values {description}, a coarser grid than {holder} offers."
    if recording.fitting is not None:
        message += f" They were judged as rounded to {judged_on}."
    if advises:
        advice = f"pass rounding={rounding}" if rounding else "check them as they were then"
        message += (
            f" If they were rounded on purpose, {advice}; if not, the sampler wastes precision."
        )
    coarser = tuple(each.grid for each in found if coarseness(each.grid) > coarseness(judged_on))
    return Resolution(coarser, note("resolution", message))


def _continuous_law(law: Any, probe: Floats) -> Any:
    """Return the SciPy law of each value, if that is continuous, and else None."""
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
    """Return the most probability that rounding to the grid would put on a median of the law."""
    median = grid.snap(np.atleast_1d(law.ppf(0.5)).astype(np.float64))
    below = median - grid.gap(median, -1) / 2
    above = median + grid.gap(median, 1) / 2
    return float(np.max(law.cdf(above) - law.cdf(below)))


@np.errstate(all="ignore")
def with_coarsest_dtype(recording: Recording, values: NDArray[Any], law: Any) -> Recording:
    """Add to the recording the coarsest dtype that the values fit, unless a grid was stated."""
    if recording.stated or not is_numeric(values) or not values.size or values.dtype == bool:
        return recording
    probe = values.flat[:: max(values.size // _PROBED_VALUES, 1)].astype(np.float64)
    if not np.isfinite(probe).all() or not probe.any():
        return recording
    continuous = _continuous_law(law, probe)
    float_dtypes = [each.dtype for each in FORMATS.values()]
    if continuous is not None:
        candidates = [_WHOLE_NUMBERS, *float_dtypes]
    elif (probe == np.floor(probe)).all():
        # The whole numbers of a discrete law must keep every digit, or digits could be lost unseen.
        candidates = []
    else:
        candidates = float_dtypes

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
