"""log, exp, sine and cosine, and directed rounding, for one number at a time.

These are the twins of numpy/elementary.py and numpy/rounding.py, which explain the formulas. The
float operations are the same and in the same order, so the bits are too. Where the reference calls
`frexp`, `ldexp` or `nextafter`, the twin works on the float's bits, because a call to a library
would keep the loop around it from vectorising.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.constants import DOUBLE, SINGLE
from workbench.backends.numba.engine.arrays import NARROWINGS, WIDENINGS
from workbench.backends.numba.engine.compile import Number, by_type, helper
from workbench.backends.numba.engine.llvm import reinterpret
from workbench.backends.protocol import Array


@by_type
def precision_of(x: Any) -> Callable[..., Any]:
    """Return the constants for the precision of x, float32 or float64."""
    constants = SINGLE if x == types.float32 else DOUBLE
    return lambda x: constants


@by_type
def split(x: Any) -> Callable[..., Any]:
    """Return f and e with x = (1 + f) * 2**e and 1 + f in [sqrt(1/2), sqrt(2)).

    x must be positive and normal. The bits of positive floats ascend as the floats do, and doubling
    adds 1 to the exponent's field. So subtracting the bits of sqrt(1/2) leaves e in that field.
    """
    float_type: Any = np.float32 if x == types.float32 else np.float64
    int_type: Any = np.int32 if x == types.float32 else np.int64
    fraction_bits = np.finfo(float_type).nmant
    sqrt_half_bits = (SINGLE if x == types.float32 else DOUBLE).sqrt_half.view(int_type)

    def body(x: Number) -> tuple[Number, Number]:
        bits = reinterpret(x)
        e = np.int32(int_type(bits - sqrt_half_bits) >> fraction_bits)
        return reinterpret(int_type(bits - (e << fraction_bits))) - float_type(1), float_type(e)

    return body


@by_type
def power_of_two(k: Any) -> Callable[..., Any]:
    """Return 2**k, for a float k that is a whole number, by writing k into the exponent's field."""
    if k == types.float32:
        return lambda k: reinterpret(np.int32((np.int32(k) + 127) << 23))
    return lambda k: reinterpret(np.int64((np.int32(k) + 1023) << 52))


# Small constants are float32. A float64 constant would widen float32 arithmetic, while these widen
# to float64 exactly where that is the working precision.
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)


@helper
def polynomial(x: Number, coefficients: tuple[Number, ...]) -> Number:
    """Evaluate a polynomial by Horner's rule. The highest power's coefficient comes first."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@helper
def log_of_parts(f: Number, e: Number) -> Number:
    """Return log((1 + f) * 2**e), for f and e as `split` gives them."""
    constants = precision_of(f)
    s = f / (_TWO + f)
    z = s * s
    return e * constants.ln2 + (f - s * (f - z * polynomial(z, constants.log)))


@helper
def log(x: Number) -> Number:
    f, e = split(x)
    return log_of_parts(f, e)


@helper
def log1p(x: Number) -> Number:
    rounded = _ONE + x
    return log(rounded) + (x - (rounded - _ONE)) / rounded


@helper
def exp(x: Number) -> Number:
    """Return exp(x) for x <= 0. Below -80, the result is exp(-80)."""
    constants = precision_of(x)
    x = x if x > constants.exp_floor else constants.exp_floor
    k = np.floor(x * constants.log2_e + _HALF)
    r = (x - k * constants.ln2_head) - k * constants.ln2_tail
    return (_ONE + (r + r * r * polynomial(r, constants.exp))) * power_of_two(k)


@helper
def on_circle(radius: Number, quarters: Number, t: Number) -> tuple[Number, Number]:
    """Return `radius` times the cosine and the sine of (quarters + t) quarter turns.

    This is the reference's `cos_sin`, scaled. A change of sign is exact, so it may go where it
    costs least without changing a bit.
    """
    constants = precision_of(t)
    z = t * t
    cos = _ONE + z * polynomial(z, constants.cos)
    sin = t * polynomial(z, constants.sin)
    if quarters & 1:
        cos, sin = -sin, cos
    if quarters & 2:
        radius = -radius
    return radius * cos, radius * sin


@helper
def _down_to_float32(x: Number) -> Number:
    """Return the largest float32 that does not exceed x."""
    nearest = np.float32(x)
    bits = reinterpret(nearest)
    return reinterpret(np.int32(bits + (1 if bits < 0 else -1))) if nearest > x else nearest


@by_type
def round_down(out: Any, x: Any) -> Callable[..., Any]:
    """Return the largest value in the format of `out` that does not exceed x.

    For a 16-bit format the value is held in a float32, which is how `store` takes it.
    """
    if out.dtype == types.float64:
        return lambda out, x: x
    if out.dtype == types.float32:
        return lambda out, x: _down_to_float32(x)
    (name,) = out.dtype.fields
    widen, narrow = WIDENINGS[name], NARROWINGS[name]

    def in_16_bits(out: Array, x: Number) -> Number:
        single = _down_to_float32(x)
        bits = narrow(single)
        return widen(np.uint16(bits + (1 if single < 0 else -1)) if widen(bits) > single else bits)

    return in_16_bits


@by_type
def for_one_rounding(out: Any, x: Any) -> Callable[..., Any]:
    """Prepare a float64 so that `store` will write the value of the format that is nearest to it.

    A 16-bit value is rounded through float32, and that first rounding could land exactly on a tie
    of the second. So it *rounds to odd*: if bits are lost, the last bit is set, which no tie has.
    """
    if not isinstance(out.dtype, types.Record):
        return lambda out, x: x

    def to_odd(out: Array, x: Number) -> Number:
        below = _down_to_float32(abs(x))
        return np.copysign(
            reinterpret(np.int32(reinterpret(below) | (below != abs(x)))), np.float32(x)
        )

    return to_odd
