"""Rows, columns or slices that come again, in an array whose elements all follow one law.

A row of 50 fair bits is too short for `repeated_blocks.py`, which must allow for a copy that starts
anywhere. Whole rows make far fewer pairs, and several copies add up. So they are judged as the rows
of a structured law are, by `repeated_rows.py`, with a row's chance the product of its values'.

If the data has some value far more often than the law does, its rows will repeat too. That is a
fault of distribution, which other tests report. So each value is given the larger of its chance
under the law and its share of the data, which can only raise the p-value.
"""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.alpha import combined
from workbench.validation.battery.base import Alarm, CannotRun, Evidence, Result, Test
from workbench.validation.battery.repeated_rows import SeenRows, repeated_rows
from workbench.validation.data.arrangement import ways_to_slice
from workbench.validation.data.groups import Chunk
from workbench.validation.laws.base import Law
from workbench.validation.values.sample import Floats

#: So many values are judged: of an array, and of a long stream, which has less memory to spare.
_MOST_OF_AN_ARRAY, _MOST_OF_A_STREAM = 2**22, 2**20
#: A sound sampler starts from uniforms on a grid, so any one value may have this much extra mass.
_GRID_MASS = 2.0**-20


def _corner(values: Floats, most: int) -> Floats:
    """Up to `most` of the first values, as an array with the same axes."""
    slices = most // math.prod(values.shape[1:])
    return values[:slices] if slices else _corner(values[0], most)[None]


def _first_rows(chunk: Chunk) -> list[Floats]:
    values = chunk.values
    if values.ndim < 2 or not values.size or (chunk.is_whole and not chunk.grouping.has_ties):
        return []
    room = (_MOST_OF_AN_ARRAY if chunk.is_whole else _MOST_OF_A_STREAM) - chunk.start
    # A later chunk must keep the shape of the first one's slices.
    if chunk.start and room < math.prod(values.shape[1:]):
        return []
    return [_corner(values, room)]


class _Chances:
    """Bounds on the chances of rows of these values."""

    def __init__(self, law: Law, values: Floats) -> None:
        self._law, self._values = law, values

    @cached_property
    def _distinct(self) -> tuple[Floats, Floats]:
        """The distinct values, and the share of the data that each may be taken to have.

        A value of a copied row occurs twice because of the copy, so its share may be less than its
        count suggests, by up to 2. Within that range we go by how often any two values are equal.
        """
        distinct, times = np.unique(self._values, return_counts=True)
        n = self._values.size
        rate_of_ties = (times / n) @ ((times - 1) / (n - 1))
        return distinct, np.clip(rate_of_ties, (times - 2) / n, times / n)

    def logs(self, rows: Floats, chosen: NDArray[np.intp]) -> Floats:
        distinct, shares = self._distinct
        needed, which = np.unique(np.searchsorted(distinct, rows[chosen]), return_inverse=True)
        by_law = self._law.at_most(distinct[needed]) - self._law.below(distinct[needed])
        chances = np.fmax(by_law + _GRID_MASS, shares[needed]).clip(max=1)
        return np.asarray(np.log(chances)[which].reshape(chosen.size, -1).sum(axis=1))


def _slice_name(shape: tuple[int, ...], axes: tuple[int, ...], number: int) -> str:
    if len(shape) == 2:
        return f"{('row', 'column')[axes[0]]} {number:,}"
    index = dict(zip(axes, np.unravel_index(number, [shape[axis] for axis in axes]), strict=True))
    shown = (str(index.get(axis, ":")) for axis in range(len(shape)))
    return f"slice [{', '.join(shown)}]"


def _in_slices(values: Floats, axes: tuple[int, ...], chances: _Chances) -> Result:
    """Judge the slices that these axes number."""
    count = math.prod(values.shape[axis] for axis in axes)
    rows = np.moveaxis(values, axes, range(len(axes))).reshape(count, -1)
    seen = SeenRows.of(rows, np.arange(count), count, chances.logs, whole=True)
    noun = ("rows", "columns")[axes[0]] if values.ndim == 2 else "slices"
    return repeated_rows(seen, count, noun, partial(_slice_name, values.shape, axes))


def copied_rows(evidence: Evidence) -> Result:
    parts: list[Floats] = evidence.counted
    if len({part.shape[1:] for part in parts}) > 1:
        raise CannotRun("The rows have different shapes.")
    calm = "No rows, columns or slices repeat more often than the law explains."
    if not parts:  # No two values are equal, so no two rows are.
        return Result(0.0, 1.0, calm, Alarm("", ""))
    values, unseen = np.concatenate(parts), ""
    if values.size < evidence.marginal.support.n:
        unseen = f"short rows that repeat, after the first {values.size:,} values"
    chances = _Chances(evidence.law, values)
    results = [_in_slices(values, axes, chances) for axes in ways_to_slice(values.shape)]
    if not results:
        raise CannotRun("The rows are too long to compare whole.")
    worst = min(results, key=lambda result: result.pvalue)
    pvalue = combined(result.pvalue for result in results)
    return replace(worst, pvalue=pvalue, calm=calm, unseen=unseen)


def _has_rows(evidence: Evidence) -> bool:
    return evidence.arrangement is not None and bool(evidence.arrangement.long_axes)


TEST = Test("repeated-rows", "independence", 0.1, copied_rows, _has_rows, _first_rows, telling=55)
