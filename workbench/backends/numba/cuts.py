"""Where top-k and top-p cut a row, found by histograms in place of a sort.

A histogram of the values' distances from the highest shows which bin holds the cut, and only that
bin's members go on to the next round. Rounding may move a bin's edge, but never out of order.
"""

import numpy as np

from workbench.backends.numba.flags import list_flagged
from workbench.backends.numba.intrinsics import scratch
from workbench.backends.numba.jit import Number, helper, step
from workbench.backends.numba.operands import working
from workbench.backends.numba.summaries import extremes
from workbench.backends.protocol import Array

_MOST_BINS = _TILE = 1024  # which fit in `scratch`
#: Logits further down share the first round's last bin, so that masks do not widen the others.
_FIRST_REACH = 32


@helper
def _bin(value: Number, highest: Number, reach: Number, last: Number) -> Number:
    return np.int32(min((highest - value) / reach * last, last))


@step
def _fill_bins(
    values: Array, weights: Array, unit: float, grid: tuple[Number, Number, Number], bins: Array
) -> None:
    places, masses = scratch(np.uint16), scratch(np.int64)
    for start in range(0, values.size, _TILE):
        part, own = values[start : start + _TILE], weights[start : start + _TILE]
        for i in range(part.size):
            places[i] = _bin(part[i], *grid)
        for i in range(part.size):
            masses[i] = int(own[i] * unit) if unit else 1
        for i in range(part.size):
            bins[places[i]] += masses[i]


@step
def _members(
    values: Array, weights: Array, grid: tuple[Number, Number, Number], wanted: Number, spare: Array
) -> int:
    """Copy one bin's values and weights to the two rows of `spare`, which they may come from."""
    flags, places, count = scratch(np.uint8), scratch(np.uint16), 0
    for start in range(0, values.size, _TILE):
        part = values[start : start + _TILE]
        for i in range(part.size):
            flags[i] = _bin(part[i], *grid) == wanted
        for j in range(list_flagged(flags, part.size, places)):
            spare[0, count], spare[1, count] = part[places[j]], weights[start + places[j]]
            count += 1
    return count


@step
def cut_holding(values: Array, weights: Array, unit: float, needed: int, spare: Array) -> Number:
    """The largest value such that it and those above it have a mass of `needed`, which all have.

    A value's mass is its weight times `unit`, rounded down. With a unit of 0, each counts as 1.
    """
    bins, most_reach = scratch(np.int64), working(values, _FIRST_REACH)
    while True:
        highest, lowest = extremes(values)
        if highest == lowest:
            return highest
        count = min(2 * values.size, _MOST_BINS)
        grid = highest, min(highest - lowest, most_reach), working(values, count - 1)
        bins[:count] = 0
        _fill_bins(values, weights, unit, grid, bins)
        crossing = 0
        while bins[crossing] < needed:
            needed -= bins[crossing]
            crossing += 1
        count = _members(values, weights, grid, np.int32(crossing), spare)
        values, weights = spare[0, :count], spare[1, :count]
        most_reach = np.finfo(values.dtype).max
