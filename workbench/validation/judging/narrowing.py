"""The dtype that values are judged as, which must not depend on what holds them.

A law is rounded as its data is, so the dtype matters. But a list and a text file have none, and
hand over float16 values or whole numbers as float64. So we go by the values themselves: they are
judged as the coarsest dtype that holds them all exactly.

That must not excuse a sampler which has stopped varying. Zeros fit every dtype, and a narrow law
that is rounded to whole numbers gives only zeros. So a dtype is ruled out if rounding to it would
put much of the law on one value.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.formats import FORMATS
from workbench.validation.judging.notes import MOST_BLUR
from workbench.validation.laws.families import is_continuous
from workbench.validation.laws.reading import is_normal_family, is_unfrozen
from workbench.validation.laws.structured.base import RowLaw
from workbench.validation.values.grids import Grid, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.sources import is_numeric

_PROBED_VALUES = 4096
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
    probe = values.flat[:: max(values.size // _PROBED_VALUES, 1)].astype(np.float64)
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
