"""Correct steps that the faulty samplers share, so that each is wrong in one place only."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def stretch(u: Array, low: float, high: float) -> Array:
    """Map float32 values in [0, 1) to float32 values in [low, high), rounding down."""
    low, high = float(np.float32(low)), float(np.float32(high))
    exact = low + (high - low) * u.astype(np.float64)
    values = exact.astype(np.float32)
    np.nextafter(values, np.float32(low), out=values, where=values > exact)
    return values


def inverse_cdf(weights: Array, u: Array) -> Array:
    """Find the class into whose share of [0, 1) each u falls."""
    cdf = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(cdf / cdf[-1], u, side="right")


def share_out(rng: np.random.Generator, n: int, weights: Array, size: int) -> Array:
    """Draw multinomial counts in proportion to the weights. A weight of 0 gets nothing."""
    possible = weights > 0
    shares = weights[possible].astype(np.float64)
    counts = np.zeros((size, len(weights)), np.int64)
    counts[:, possible] = rng.multinomial(n, shares / shares.sum(), size)
    return counts


def apply_mask(x: Array, kept: Array, rate: float) -> Array:
    """Give x / (1 − rate) where an element is kept, and 0 elsewhere."""
    with np.errstate(all="ignore"):  # at rate 1 none of the quotients is selected
        return np.where(kept, x / (1 - float(rate)), 0)
