"""Rows that come again in an array whose elements all follow one law.

A row of 50 fair bits is too short for `repeated_blocks.py`, which must allow for a copy that starts
anywhere. Whole rows make far fewer pairs, and several copies add up. So they are judged as the rows
of a structured law are, by `repeated_rows.py`, with a row's chance the product of its values'.

If the data has some value far more often than the law does, its rows will repeat too. That is a
fault of distribution, which other tests report. So each value is given the larger of its chance
under the law and its share of the data, which can only raise the p-value.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import CannotRun, Evidence, Result, Test
from workbench.validation.battery.repeated_rows import SeenRows, repeated_rows
from workbench.validation.data.groups import Chunk
from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats

#: So many values are judged: of an array, and of a long stream, which has less memory to spare.
_MOST_OF_AN_ARRAY, _MOST_OF_A_STREAM = 2**22, 2**20
#: A sound sampler starts from uniforms on a grid, so any one value may have this much extra mass.
_GRID_MASS = 2.0**-20


def _first_rows(chunk: Chunk) -> list[Floats]:
    values = chunk.values
    if values.ndim < 2 or not values.size or (chunk.is_whole and not chunk.grouping.has_ties):
        return []
    most = _MOST_OF_AN_ARRAY if chunk.is_whole else _MOST_OF_A_STREAM
    rows = (most - chunk.start) // math.prod(values.shape[1:])
    return [values[:rows]] if rows > 0 else []


def _log_chances(law: Law, values: Floats, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
    """Bound the log of the chance of each chosen row. `values` is all the data."""
    distinct, times = np.unique(values, return_counts=True)
    needed, which = np.unique(np.searchsorted(distinct, rows[chosen]), return_inverse=True)
    by_law = law.at_most(distinct[needed]) - law.below(distinct[needed]) + _GRID_MASS
    chances = np.fmax(by_law, times[needed] / values.size).clip(max=1)
    return np.asarray(np.log(chances)[which].reshape(chosen.size, -1).sum(axis=1))


def _row_name(leading_shape: tuple[int, ...], ndim: int, number: int) -> str:
    if ndim == 2:
        return f"row {number:,}"
    index = [*map(str, np.unravel_index(number, leading_shape)), *":" * (ndim - len(leading_shape))]
    return f"slice [{', '.join(index)}]"


def _in_slices(values: Floats, law: Law, leading_axes: int) -> Result:
    """Judge the slices that are numbered by the first `leading_axes` axes."""
    leading_shape = values.shape[:leading_axes]
    rows = values.reshape(math.prod(leading_shape), -1)
    chances = partial(_log_chances, law, values)
    seen = SeenRows.of(rows, np.arange(len(rows)), len(rows), chances, whole=True)
    name = partial(_row_name, leading_shape, values.ndim)
    return repeated_rows(seen, len(rows), "rows" if values.ndim == 2 else "slices", name)


def copied_rows(evidence: Evidence) -> Result:
    parts: list[Floats] = evidence.counted
    if len({part.shape[1:] for part in parts}) > 1:
        raise CannotRun("The rows have different shapes.")
    results, unseen = [], ""
    if parts:
        values = np.concatenate(parts)
        cuts = (axis for axis in range(1, values.ndim) if math.prod(values.shape[axis:]) > 1)
        results = [_in_slices(values, evidence.law, leading_axes) for leading_axes in cuts]
        if values.size < evidence.marginal.support.n:
            unseen = f"short rows that repeat, after the first {values.size:,} values"
    # Data in which no two values are equal has no rows to compare, and passes.
    results = results or [repeated_rows(SeenRows(), 0, "rows", str)]
    worst = min(results, key=lambda result: result.pvalue)
    return replace(worst, pvalue=combined(result.pvalue for result in results), unseen=unseen)


def _has_rows(evidence: Evidence) -> bool:
    return evidence.arrangement is not None and bool(evidence.arrangement.long_axes)


TEST = Test("repeated-rows", "independence", 0.1, copied_rows, _has_rows, _first_rows, telling=55)
