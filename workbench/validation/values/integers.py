"""64-bit integers, of which float64 holds only the first 53 bits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.values.sample import Floats

EXACT_IN_FLOATS = 2**53


def fit_floats(x: NDArray[Any]) -> bool:
    return max(int(x.max(initial=0)), -int(x.min(initial=0))) <= EXACT_IN_FLOATS


def less(x: NDArray[Any], origin: int, *, signed: bool) -> NDArray[Any]:
    """x - origin, wrapping around at 64 bits."""
    wrapped = x.astype(np.uint64) - np.uint64(origin % 2**64)
    return wrapped.view(np.int64) if signed else wrapped


def _leading_bits(size: NDArray[np.uint64]) -> Floats:
    """Cut and not rounded, so that every float stands for equally many integers."""
    spare = np.frexp((size >> np.uint64(53)).astype(np.float64))[1].astype(np.uint64)
    return (size >> spare << spare).astype(np.float64)


def as_floats(x: NDArray[Any], origin: int, last: float) -> Floats:
    """x - origin. Integers above `last` stay above it."""
    if not origin and fit_floats(x):
        return np.ascontiguousarray(x, dtype=np.float64)
    distance, is_below = less(x, origin, signed=False), x < origin
    result = np.where(is_below, -1.0, 1.0) * _leading_bits(np.where(is_below, -distance, distance))
    if math.isfinite(last):
        beyond = np.ceil(np.nextafter(float(int(last) - origin), np.inf))
        result = np.where(x > int(last), np.maximum(result, beyond), result)
    return np.ascontiguousarray(result)
