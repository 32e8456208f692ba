"""Dropout: an element is kept when its word reaches a threshold.

The *threshold* is rate * 2**32, rounded up, so a uniform 32-bit word falls below it with chance
`rate`, to within 2**-32. No float takes part in the decision, so it is the same in every dtype. A
kept value is divided by the *divisor*, usually 1 - rate, which leaves its expectation as it was.
The decisions are the *mask*, which is stored at one bit each. Lesson 02 derives all this.
"""

import math

import numpy as np

from workbench.backends.numpy.philox import words
from workbench.backends.protocol import Array, Shape, Stream


def _widened(x: Array) -> Array:
    """A 16-bit float is computed in float32, and rounded once when it is stored."""
    return x.astype(np.float32) if x.itemsize == 2 else x


def draw_mask(stream: Stream, threshold: int, count: int, mask: Array) -> None:
    # In 64 bits, since rate 1 has the threshold 2**32.
    kept = words(stream, count) >= np.uint64(threshold)
    mask[...] = np.packbits(kept, bitorder="little")


@np.errstate(all="ignore")
def apply_mask(mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
    kept = np.unpackbits(mask, count=math.prod(noise), bitorder="little").reshape(noise)
    # Selecting, unlike multiplying by the mask, turns a dropped NaN or infinity into 0.
    out[...] = np.where(kept, _widened(x) / divisor, 0)


def dropout(
    stream: Stream, threshold: int, x: Array, divisor: float, out: Array, mask: Array | None
) -> None:
    if mask is None:
        mask = np.empty(-(-x.size // 8), np.uint8)
    draw_mask(stream, threshold, x.size, mask)
    apply_mask(mask, x.shape, x, divisor, out)


@np.errstate(all="ignore")
def multiply(x: Array, factor: float, out: Array) -> None:
    out[...] = _widened(x) * factor
