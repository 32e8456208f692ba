"""The integer weights of a row of categorical parameters, and the summary that its checks need.

As in numpy/categorical.py, a row's weights are multiplied by a power of two, the row's *scale*,
which puts the largest just under 2**weight_bits. They are then truncated to integers. Integer sums
are the same in any order, so LLVM may vectorise them, as it may not a sum of floats. For logits,
the weights are exp(logit - maximum).

Before any draw, the checks in samplers/categorical.py need each row's maximum, minimum and sum.
`summarise` finds them in one pass over memory. For a few draws from long rows, that pass is most of
the cost. So where it can, the pass also sums the integer weights of each *segment* of 1,024
classes, and a draw then needs to read only one segment again.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.elementary import exp, power_of_two
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import SMALL_CHUNK, read_only
from workbench.backends.numba.engine.compile import (
    Number,
    by_type,
    helper,
    in_any_order,
    kernel,
    step,
)
from workbench.backends.numba.engine.llvm import interleave_loops_above, reinterpret
from workbench.backends.numpy.categorical import summarise as summarise_with_numpy
from workbench.backends.protocol import Array, Summary, weight_bits_for

#: A row's scale is held as two factors, since a row of subnormals needs more than a float64 holds.
Scale = tuple[float, float]
#: `whole_sum` is exact for weights of up to this many bits.
SUMMED_BITS = 52
#: A segment has this many classes, so that their weights fit in a scratch array.
SEGMENT = 1024


@step
def _exponentials(row: Array, maximum: Number, out: Array) -> None:
    for k in range(row.size):
        out[k] = exp(row[k] - maximum)
    interleave_loops_above(4)


@helper
def weights_of(row: Array, maximum: Number, logits: bool, room: Array) -> Array:
    """Return a row's float weights: the row itself, or for logits their exponentials, in `room`."""
    if not logits:
        return row
    _exponentials(row, maximum, room)
    return room[: row.size]


@helper
def scale_of(maximum: Number, logits: bool, weight_bits: int) -> Scale:
    """Return the scale of a row with this maximum. For logits, the largest weight is 1."""
    shift = weight_bits - (1 if logits else math.frexp(np.float64(maximum))[1])
    return power_of_two(float(shift >> 1)), power_of_two(float(shift - (shift >> 1)))


@by_type
def scaled(weight: Any, scale: Any) -> Callable[..., Any]:
    """Return a weight times its row's scale, in float64."""
    if weight == types.float32:  # For a float32 row, the factors' product always fits.
        return lambda weight, scale: weight * (scale[0] * scale[1])
    return lambda weight, scale: weight * scale[0] * scale[1]


@helper
def biased_whole(weight: Number, scale: Scale) -> Number:
    """Return a weight's integer weight plus a constant, the bits of the float 2**52.

    AVX2 cannot convert floats to 64-bit integers. But for a whole x below 2**52, the low bits of
    the float 2**52 + x are x. The constant is taken off a whole sum at once, by `without_bias`.
    """
    return reinterpret(np.floor(scaled(weight, scale)) + 2.0**SUMMED_BITS)


@helper
def without_bias(total: Number, count: int) -> Number:
    """Return the sum of `count` integer weights, given the sum of their `biased_whole` values."""
    return np.uint64(total) - np.uint64(count) * np.uint64(reinterpret(2.0**SUMMED_BITS))


@step
def whole_sum(weights: Array, scale: Scale) -> Number:
    """Return the sum of the integer weights, each of which must be below 2**SUMMED_BITS."""
    total = 0
    for k in range(weights.size):
        total += biased_whole(weights[k], scale)
    return without_bias(total, weights.size)


@helper
def row_total(weights: Array, scale: Scale, weight_bits: int) -> Number:
    """Return the sum of the scaled weights with their fractions, as log-probabilities need it.

    Whole parts and fractions are summed as two integers, so the order of the sum cannot matter.
    """
    unit = power_of_two(float(weight_bits))
    wholes = 0
    fractions = 0
    for k in range(weights.size):
        weight = scaled(weights[k], scale)
        whole = np.floor(weight)
        wholes += int(whole)
        fractions += int((weight - whole) * unit)
    return float(wholes) + float(fractions) / unit


#: Truncating up to this many integer weights loses under 2**-28 of their sum. So up to this length,
#: a row's integer sum can stand in for its float sum.
_MOST_WEIGHED = 2**17
#: If such a sum is this near 1, in float32 and in float64, the true sum passes the check of probs.
_SURELY_ONE = (1e-4, 2.0**-28)


@by_type
def _flip_negative(bits: Any) -> Callable[..., Any]:
    """Turn a float's bits into an integer that sorts as the float does, or the reverse."""
    whole: Any = np.int32 if bits == types.int32 else np.int64
    top = bits.bitwidth - 1
    magnitude = np.iinfo(whole).max
    return lambda bits: whole(bits ^ ((bits >> top) & magnitude))


@step
def extremes(row: Array) -> tuple[Number, Number]:
    """Return a row's highest and lowest values.

    They are compared as integers, since a maximum of floats does not vectorise. In that order a NaN
    lies beyond the infinity of its sign, so a row with a NaN has one as its highest or its lowest.
    """
    highest = lowest = _flip_negative(reinterpret(row[0]))
    for k in range(row.size):
        key = _flip_negative(reinterpret(row[k]))
        highest, lowest = max(highest, key), min(lowest, key)
    return reinterpret(_flip_negative(highest)), reinterpret(_flip_negative(lowest))


@in_any_order
def float_sum(row: Array) -> float:
    """Return a row's sum, for checks only: its last bits depend on the processor."""
    total = 0.0
    for k in range(row.size):
        total += row[k]
    return total


@kernel
def _summarise(matrix: Array, with_sums: bool, results: Any, first: int, stop: int) -> None:
    """Summarise the rows `first` to `stop`. A row that holds a NaN gets it as its maximum."""
    maxima, minima, sums = results
    for i in range(first, stop):
        highest, minima[i] = extremes(matrix[i])
        maxima[i] = highest if minima[i] == minima[i] else minima[i]
        sums[i] = float_sum(matrix[i]) if with_sums else 0


@step
def _weigh_and_look_ahead(
    row: Array, scale: Scale, before: Array, following: Array
) -> tuple[Number, Number]:
    """Sum the segments of `row` into `before`, and return the `extremes` of the row `following`.

    before[s] becomes the sum of the integer weights before segment s. A row can be weighed only
    once its maximum is known, which takes two visits. Here the second visit to one row, which is in
    the cache, fills the time that the first visit to the next spends waiting for memory.
    """
    highest = lowest = _flip_negative(reinterpret(following[0]))
    for segment in range(before.size - 1):
        part = row[segment * SEGMENT : (segment + 1) * SEGMENT]
        ahead = following[segment * SEGMENT :]
        total = 0
        for k in range(part.size):
            total += biased_whole(part[k], scale)
            key = _flip_negative(reinterpret(ahead[k]))
            highest, lowest = max(highest, key), min(lowest, key)
        before[segment + 1] = before[segment] + without_bias(total, part.size)
    interleave_loops_above(4)
    return reinterpret(_flip_negative(highest)), reinterpret(_flip_negative(lowest))


@kernel
def _summarise_and_weigh(
    matrix: Array, with_sums: bool, weight_bits: int, results: Any, first: int, stop: int
) -> None:
    """Do as `_summarise` does, and also write each row's running sums by segment."""
    maxima, minima, sums, before = results
    highest, lowest = extremes(matrix[first])
    for i in range(first, stop):
        maxima[i], minima[i] = highest if lowest == lowest else lowest, lowest
        scale = scale_of(highest, False, weight_bits)
        highest, lowest = _weigh_and_look_ahead(
            matrix[i], scale, before[i], matrix[min(i + 1, stop - 1)]
        )
        sums[i] = before[i, -1] / scale[0] / scale[1]
        if with_sums and not abs(sums[i] - 1) < _SURELY_ONE[matrix.itemsize // 8]:
            sums[i] = float_sum(matrix[i])


def summarise(matrix: Array, form: str) -> Summary:
    """Return the rows' maxima, minima and sums: see `protocol.Summary`.

    For long rows of probs or weights there is a fourth entry, which becomes `Rows.by_product`. It
    holds each row's sum of integer weights before each segment, and then the row's total.
    """
    if matrix.size < SMALL_CHUNK:  # So little work is not worth a compilation.
        return summarise_with_numpy(matrix, form)
    count, classes = matrix.shape
    weight_bits = weight_bits_for(classes)
    results: Summary = np.empty(count, matrix.dtype), np.empty(count, matrix.dtype), np.empty(count)
    arguments = read_only(matrix), form == "probs"
    if form != "logits" and weight_bits <= SUMMED_BITS and classes <= _MOST_WEIGHED:
        results = (*results, np.zeros((count, -(-classes // SEGMENT) + 1), np.uint64))
        task = partial(_summarise_and_weigh, *arguments, weight_bits, results)
    else:
        task = partial(_summarise, *arguments, results)
    host.for_each_chunk(count, -(-4 * SMALL_CHUNK // classes), task)
    return results
