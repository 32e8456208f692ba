"""The integer weights of a row of categorical parameters.

What the checks need to know of each row of categorical parameters, from one pass over memory.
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

#: A power of two in two factors, since a row of subnormals needs more than float64's largest.
Scale = tuple[float, float]
#: `whole_sum` is exact for weights of up to this many bits.
SUMMED_BITS = 52
SEGMENT = 1024  # classes, which fit in `scratch`


@step
def _exponentials(row: Array, maximum: Number, out: Array) -> None:
    for k in range(row.size):
        out[k] = exp(row[k] - maximum)
    interleave_loops_above(4)


@helper
def weights_of(row: Array, maximum: Number, logits: bool, scratch: Array) -> Array:
    if not logits:
        return row
    _exponentials(row, maximum, scratch)
    return scratch[: row.size]


@helper
def scale_of(maximum: Number, logits: bool, weight_bits: int) -> Scale:
    shift = weight_bits - (1 if logits else math.frexp(np.float64(maximum))[1])
    return power_of_two(float(shift >> 1)), power_of_two(float(shift - (shift >> 1)))


@by_type
def scaled(weight: Any, scale: Any) -> Callable[..., Any]:
    if weight == types.float32:  # whose two factors always fit in one
        return lambda weight, scale: weight * (scale[0] * scale[1])
    return lambda weight, scale: weight * scale[0] * scale[1]


@helper
def biased_whole(weight: Number, scale: Scale) -> Number:
    """AVX2 cannot convert a whole part, but it is the low bits of 2**52 + x."""
    return reinterpret(np.floor(scaled(weight, scale)) + 2.0**SUMMED_BITS)


@helper
def without_bias(total: Number, count: int) -> Number:
    return np.uint64(total) - np.uint64(count) * np.uint64(reinterpret(2.0**SUMMED_BITS))


@step
def whole_sum(weights: Array, scale: Scale) -> Number:
    total = 0
    for k in range(weights.size):
        total += biased_whole(weights[k], scale)
    return without_bias(total, weights.size)


@helper
def row_total(weights: Array, scale: Scale, weight_bits: int) -> Number:
    unit = power_of_two(float(weight_bits))
    wholes, fractions = 0, 0
    for k in range(weights.size):
        weight = scaled(weights[k], scale)
        whole = np.floor(weight)
        wholes += int(whole)
        fractions += int((weight - whole) * unit)
    return float(wholes) + float(fractions) / unit


#: Truncating this many integer weights loses under 2**-28 of their sum.
_MOST_WEIGHED = 2**17
#: For float32 and float64: a sum of those that is this near 1 is within the checks' tolerance.
_SURELY_ONE = (1e-4, 2.0**-28)


@by_type
def _flip_negative(bits: Any) -> Callable[..., Any]:
    """Turns a float's bits into an integer that sorts as the float does, and back again."""
    whole: Any = np.int32 if bits == types.int32 else np.int64
    top, magnitude = bits.bitwidth - 1, np.iinfo(whole).max
    return lambda bits: whole(bits ^ ((bits >> top) & magnitude))


@step
def extremes(row: Array) -> tuple[Number, Number]:
    """Through integers, since a float's maximum does not vectorise. A NaN lies beyond infinity."""
    highest = lowest = _flip_negative(reinterpret(row[0]))
    for k in range(row.size):
        key = _flip_negative(reinterpret(row[k]))
        highest, lowest = max(highest, key), min(lowest, key)
    return reinterpret(_flip_negative(highest)), reinterpret(_flip_negative(lowest))


@in_any_order
def float_sum(row: Array) -> float:
    total = 0.0
    for k in range(row.size):
        total += row[k]
    return total


@kernel
def _summarise(matrix: Array, with_sums: bool, results: Any, first: int, stop: int) -> None:
    maxima, minima, sums = results
    for i in range(first, stop):
        highest, minima[i] = extremes(matrix[i])
        maxima[i] = highest if minima[i] == minima[i] else minima[i]
        sums[i] = float_sum(matrix[i]) if with_sums else 0


@step
def _weigh(row: Array, scale: Scale, before: Array, following: Array) -> tuple[Number, Number]:
    """Sum a cached row's segments, and meanwhile wait on memory for the next row's `extremes`."""
    highest = lowest = _flip_negative(reinterpret(following[0]))
    for segment in range(before.size - 1):
        part, ahead = (
            row[segment * SEGMENT : (segment + 1) * SEGMENT],
            following[segment * SEGMENT :],
        )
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
    maxima, minima, sums, before = results
    highest, lowest = extremes(matrix[first])
    for i in range(first, stop):
        maxima[i], minima[i] = highest if lowest == lowest else lowest, lowest
        scale = scale_of(highest, False, weight_bits)
        highest, lowest = _weigh(matrix[i], scale, before[i], matrix[min(i + 1, stop - 1)])
        sums[i] = before[i, -1] / scale[0] / scale[1]
        if with_sums and not abs(sums[i] - 1) < _SURELY_ONE[matrix.itemsize // 8]:
            sums[i] = float_sum(matrix[i])


def summarise(matrix: Array, form: str) -> Summary:
    """For long rows of weights, the by-product is their integer sum before each segment."""
    if matrix.size < SMALL_CHUNK:  # not worth compiling for
        return summarise_with_numpy(matrix, form)
    count, classes = matrix.shape
    weight_bits = weight_bits_for(classes)
    results: Summary = np.empty(count, matrix.dtype), np.empty(count, matrix.dtype), np.empty(count)
    given = read_only(matrix), form == "probs"
    if form != "logits" and weight_bits <= SUMMED_BITS and classes <= _MOST_WEIGHED:
        results = (*results, np.zeros((count, -(-classes // SEGMENT) + 1), np.uint64))
        task = partial(_summarise_and_weigh, *given, weight_bits, results)
    else:
        task = partial(_summarise, *given, results)
    host.for_each_chunk(count, -(-4 * SMALL_CHUNK // classes), task)
    return results
