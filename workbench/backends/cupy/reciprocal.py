"""Multiplying in place of dividing, where that changes no bit. A card divides in ten steps."""

import functools
from typing import Any

import numpy as np


@functools.lru_cache(256)
@np.errstate(all="ignore")
def exact_factor(divisor: float, dtype: np.dtype[Any]) -> float:
    """A float32 that gives every value of a 16-bit dtype the bits of its quotient, or else 0."""
    if dtype.itemsize != 2:
        return 0.0
    finite = np.arange(int(np.array(np.inf, dtype).view(np.uint16)), dtype=np.uint16)
    x, nearest = finite.view(dtype).astype(np.float32), np.float32(1) / np.float32(divisor)
    quotients = (x / np.float32(divisor)).astype(dtype).tobytes()
    for factor in (nearest, np.nextafter(nearest, 0), np.nextafter(nearest, np.inf)):
        if (x * factor).astype(dtype).tobytes() == quotients:
            return float(factor)
    return 0.0
