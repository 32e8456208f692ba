"""Passes over whole rows of categorical parameters: their checks' inputs, and integer weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba import threads
from workbench.backends.numba.chunks import SMALL_CHUNK, read_only
from workbench.backends.numba.elementary import exp, power_of_two
from workbench.backends.numba.interleave import interleave_loops_above
from workbench.backends.numba.intrinsics import reinterpret
from workbench.backends.numba.jit import Number, by_type, helper, in_any_order, kernel, step
from workbench.backends.numpy.categorical import summarise as summarise_with_numpy
from workbench.backends.protocol import Array

#: A power of two in two factors, since a row of subnormals needs more than float64's largest.
Scale = tuple[float, float]
#: `whole_sum` is exact for weights of up to this many bits.
SUMMED_BITS = 52
_SEGMENT = 2048  # read twice, from the first-level cache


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
def _summarise(
    matrix: Array, with_sums: bool, maxima: Array, minima: Array, sums: Array, first: int, stop: int
) -> None:
    for i in range(first, stop):
        maxima[i], minima[i], sums[i] = -np.inf, np.inf, 0
        for start in range(0, matrix.shape[1], _SEGMENT):
            part = matrix[i, start : start + _SEGMENT]
            highest, lowest = extremes(part)
            maxima[i] = np.maximum(maxima[i], highest if lowest == lowest else lowest)
            minima[i] = min(minima[i], lowest)
            if with_sums:
                sums[i] += float_sum(part)


def summarise(matrix: Array, form: str) -> tuple[Array, Array, Array]:
    if matrix.size < SMALL_CHUNK:  # not worth compiling for
        return summarise_with_numpy(matrix, form)
    count, classes = matrix.shape
    results = np.empty(count, matrix.dtype), np.empty(count, matrix.dtype), np.empty(count)
    given = read_only(matrix), form == "probs"
    threads.for_each_chunk(
        count, -(-4 * SMALL_CHUNK // classes), lambda *span: _summarise(*given, *results, *span)
    )
    return results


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


@helper
def scaled(weight: Number, scale: Scale) -> Number:
    return weight * scale[0] * scale[1]


@step
def whole_sum(weights: Array, scale: Scale) -> Number:
    """Of the whole parts. AVX2 cannot convert them, but they are the low bits of 2**52 + x."""
    total = 0
    for k in range(weights.size):
        total += reinterpret(np.floor(scaled(weights[k], scale)) + 2.0**SUMMED_BITS)
    return np.uint64(total) - np.uint64(weights.size) * np.uint64(reinterpret(2.0**SUMMED_BITS))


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
