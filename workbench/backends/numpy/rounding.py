"""Rounding float64 values to a narrower dtype, in a chosen direction."""

from typing import Any

import numpy as np

from workbench.backends.protocol import Array


# nextafter warns at the ends of a dtype's range, also in the branch that is not chosen.
@np.errstate(over="ignore", under="ignore")
def round_down(x: Array, dtype: np.dtype[Any]) -> Array:
    """Return the largest value of the dtype that does not exceed x."""
    nearest = x.astype(dtype)
    return np.where(nearest > x, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


def round_up(x: Array, dtype: np.dtype[Any]) -> Array:
    return -round_down(-x, dtype)


@np.errstate(under="ignore")
def round_to_nearest(x: Array, dtype: np.dtype[Any]) -> Array:
    """Return the value of the dtype that is nearest to x.

    A 16-bit value is rounded through float32, where it could land exactly on a tie of the second
    rounding. So if the first rounding loses bits, we set the last bit, which no tie has.
    """
    if dtype.itemsize == 2:
        below = round_down(np.abs(x), np.dtype(np.float32))
        odd = below.view(np.uint32) | (below != np.abs(x))
        x = np.copysign(odd.view(np.float32), x)
    return x.astype(dtype)
