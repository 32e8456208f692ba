"""The integer weights of a row of categorical parameters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.elementary import exp, power_of_two
from workbench.backends.numba.interleave import interleave_loops_above
from workbench.backends.numba.intrinsics import reinterpret
from workbench.backends.numba.jit import Number, by_type, helper, step
from workbench.backends.protocol import Array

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
