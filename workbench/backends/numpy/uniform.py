"""Uniform and Bernoulli values from words.

Dividing a word by 2**32 looks right, but a float holds fewer bits than the word, so the largest
words round up to exactly 1. We keep only as many of a word's top bits as the float can hold, which
makes u exact. Scaling u to low + u (high - low) rounds once more, and we round that down.

So no value ever equals `high`, and each float stands for the stretch of real numbers just above
it. Lesson 01 derives this.
"""

import numpy as np

from workbench.backends.numpy.philox import long_words, words
from workbench.backends.numpy.rounding import round_down
from workbench.backends.protocol import Array, Parameter, Stream


def unit_float32(words: Array) -> Array:
    """Map words to the 2**24 evenly spaced floats in [0, 1).

    The low 8 bits are left out: float32 cannot hold them, and rounding them would reach 1.0.
    """
    return (words >> 8).astype(np.float32) * np.float32(2**-24)


def unit_float64(long_words: Array) -> Array:
    """Map 64-bit words to the 2**53 evenly spaced floats in [0, 1)."""
    return (long_words >> 11).astype(np.float64) * 2.0**-53


def open_unit_float64(long_words: Array) -> Array:
    """Map 64-bit words to the midpoints of 2**52 equal cells, so never to 0 or 1."""
    return ((long_words >> 12).astype(np.float64) + 0.5) * 2.0**-52


def add_rounding_down(a: Parameter, b: Array) -> Array:
    """a + b in float64, rounded down. Knuth's two-sum recovers the addition's exact error."""
    total = a + b
    b_share = total - a
    error = (a - (total - b_share)) + (b - b_share)
    return np.asarray(np.where(error < 0, np.nextafter(total, -np.inf), total))


# nextafter warns at the ends of a dtype's range, also in the branch that is not chosen.
@np.errstate(over="ignore", under="ignore")
def uniform(stream: Stream, low: Parameter, high: Parameter, out: Array) -> None:
    if out.dtype == np.float64:
        u = unit_float64(long_words(stream, out.size)).reshape(out.shape)
        x = add_rounding_down(low, u * (high - low))
        # The width and the product are rounded to nearest, which can still carry x to `high`.
        out[...] = np.where(x < high, x, np.nextafter(high, -np.inf))
    else:
        u = unit_float32(words(stream, out.size)).reshape(out.shape)
        out[...] = round_down(low + u.astype(np.float64) * (high - low), out.dtype)


def bernoulli(stream: Stream, p: Parameter, out: Array) -> None:
    out[...] = unit_float64(long_words(stream, out.size)).reshape(out.shape) < p
