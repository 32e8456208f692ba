"""The scalar twins of numpy/elementary.py: the same operations in the same order.

The twins of numpy/rounding.py: float64 values in the format of an output.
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
    constants = SINGLE if x == types.float32 else DOUBLE
    return lambda x: constants


@by_type
def split(x: Any) -> Callable[..., Any]:
    """Return f and e with x = (1 + f) * 2**e and 1 + f in [sqrt(1/2), sqrt(2))."""
    real: Any = np.float32 if x == types.float32 else np.float64
    whole: Any = np.int32 if x == types.float32 else np.int64
    fraction_bits = np.finfo(real).nmant
    start = (SINGLE if x == types.float32 else DOUBLE).sqrt_half.view(whole)

    def body(x: Number) -> tuple[Number, Number]:
        bits = reinterpret(x)
        e = np.int32(whole(bits - start) >> fraction_bits)
        return reinterpret(whole(bits - (e << fraction_bits))) - real(1), real(e)

    return body


@by_type
def power_of_two(k: Any) -> Callable[..., Any]:
    """2**k, for a float k that is a whole number."""
    if k == types.float32:
        return lambda k: reinterpret(np.int32((np.int32(k) + 127) << 23))
    return lambda k: reinterpret(np.int64((np.int32(k) + 1023) << 52))


# Small constants are written as float32 below: float64 would widen float32 arithmetic, while
# these widen to float64 exactly.
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)


@helper
def polynomial(x: Number, coefficients: tuple[Number, ...]) -> Number:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@helper
def log_of_parts(f: Number, e: Number) -> Number:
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
    constants = precision_of(x)
    x = x if x > constants.exp_floor else constants.exp_floor
    k = np.floor(x * constants.log2_e + _HALF)
    r = (x - k * constants.ln2_head) - k * constants.ln2_tail
    return (_ONE + (r + r * r * polynomial(r, constants.exp))) * power_of_two(k)


@helper
def on_circle(radius: Number, quarters: Number, t: Number) -> tuple[Number, Number]:
    """radius times the reference's cos_sin. Signs are exact, so they go where they cost least."""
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
    nearest = np.float32(x)
    bits = reinterpret(nearest)
    return reinterpret(np.int32(bits + (1 if bits < 0 else -1))) if nearest > x else nearest


@by_type
def round_down(out: Any, x: Any) -> Callable[..., Any]:
    """The largest value of the format of `out` that does not exceed x, as `store` takes it."""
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
    """What `store` must be given, if it is to hold the value nearest to x."""
    if not isinstance(out.dtype, types.Record):
        return lambda out, x: x

    def to_odd(out: Array, x: Number) -> Number:
        below = _down_to_float32(abs(x))
        return np.copysign(
            reinterpret(np.int32(reinterpret(below) | (below != abs(x)))), np.float32(x)
        )

    return to_odd
