"""The twins of numpy/rounding.py: float64 values in the format of an output."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.intrinsics import reinterpret
from workbench.backends.numba.jit import Number, by_type, helper
from workbench.backends.numba.operands import NARROWINGS, WIDENINGS
from workbench.backends.protocol import Array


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
