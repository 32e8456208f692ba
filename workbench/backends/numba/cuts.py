"""Where top-k and top-p cut a row, found by a radix selection in place of a sort.

Floats are read as integers that order as they do. A histogram of their leading bits shows which bin
holds the cut, and only that bin's members go on to the next round.
"""

import math

import numpy as np

from workbench.backends.numba.flags import list_flagged
from workbench.backends.numba.intrinsics import reinterpret, scratch
from workbench.backends.numba.jit import Number, helper, step
from workbench.backends.numba.weights import extremes, flip_negative
from workbench.backends.protocol import Array

_MOST_BIN_BITS = 10  # the bins fit in `scratch`
_TILE = 1024


@helper
def _key(value: Number) -> Number:
    return flip_negative(reinterpret(value))


@helper
def _distance(top: Number, value: Number) -> Number:
    """Unsigned, since the keys of two doubles may differ by more than 2**63."""
    return np.uint64(np.int64(top)) - np.uint64(np.int64(_key(value)))


@step
def _fill_bins(
    values: Array, weights: Array, unit: float, top: Number, shift: Number, bins: Array
) -> None:
    places, masses = scratch(np.uint16), scratch(np.int64)
    for start in range(0, values.size, _TILE):
        part, own = values[start : start + _TILE], weights[start : start + _TILE]
        for i in range(part.size):
            places[i] = _distance(top, part[i]) >> shift
        for i in range(part.size):
            masses[i] = int(own[i] * unit) if unit else 1
        for i in range(part.size):
            bins[places[i]] += masses[i]


@step
def _members(
    values: Array, weights: Array, top: Number, shift: Number, wanted: Number, spare: Array
) -> int:
    """Copy one bin's values and weights to the two rows of `spare`, which they may come from."""
    flags, places, count = scratch(np.uint8), scratch(np.uint16), 0
    for start in range(0, values.size, _TILE):
        part = values[start : start + _TILE]
        for i in range(part.size):
            flags[i] = _distance(top, part[i]) >> shift == wanted
        for j in range(list_flagged(flags, part.size, places)):
            spare[0, count], spare[1, count] = part[places[j]], weights[start + places[j]]
            count += 1
    return count


@step
def cut_holding(values: Array, weights: Array, unit: float, needed: int, spare: Array) -> Number:
    """The largest value such that it and those above it have a mass of `needed`, which all have.

    A value's mass is its weight times `unit`, rounded down. With a unit of 0, each counts as 1.
    """
    bins = scratch(np.int64)
    while True:
        highest, lowest = extremes(values)
        if highest == lowest:
            return highest
        top = _key(highest)
        span, most_bins = _distance(top, lowest), min(2 * values.size, 1 << _MOST_BIN_BITS)
        shift = np.uint64(math.frexp(span // np.uint64(most_bins))[1])
        bins[:most_bins] = 0
        _fill_bins(values, weights, unit, top, shift, bins)
        crossing = 0
        while bins[crossing] < needed:
            needed -= bins[crossing]
            crossing += 1
        count = _members(values, weights, top, shift, np.uint64(crossing), spare)
        values, weights = spare[0, :count], spare[1, :count]
