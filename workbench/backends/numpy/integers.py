"""Exactly uniform integers, by Lemire's method, which lesson 13 derives.

Multiplying a 64-bit word by the *span* of the range, and keeping the top 64 bits of the product,
maps the words onto the range. Unless the span divides 2**64, some results then have one word more
than the others. Those *surplus* words show themselves by a small bottom half of the product, and an
element that gets one draws again. So every result is left with equally many words.
"""

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numpy.philox import LOW, indices_of, long_words, substream, words_at
from workbench.backends.protocol import Array, Parameter, Stream


def multiply_high(a: Array, b: Array) -> Array:
    """floor(a * b / 2**64), by long multiplication of 32-bit halves."""
    middle = (a >> 32) * (b & LOW) + ((a & LOW) * (b & LOW) >> 32)
    other_middle = (a & LOW) * (b >> 32) + (middle & LOW)
    return np.asarray((a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32))


def is_surplus(words: Array, span: Array) -> Array:
    """Return whether each word must be rejected.

    The 2**64 words cannot be shared equally among `span` results. Rejecting 2**64 mod span of them,
    one from each result that has one too many, leaves equal shares. Lesson 13 derives the test.
    """
    return np.asarray(words * span < -span % np.maximum(span, 1))


def integers(stream: Stream, low: Parameter, span: Parameter, out: Array) -> None:
    """Fill `out` with integers from `low` to low + span - 1.

    `low` and `span` are uint64, and are taken modulo 2**64, so a span of 0 stands for 2**64.
    """
    low, span = (np.broadcast_to(parameter, out.shape).ravel() for parameter in (low, span))
    words, index = long_words(stream, out.size), indices_of(stream, out.size)
    waiting = np.flatnonzero(is_surplus(words, span))
    for attempt in range(1, MAX_ATTEMPTS):
        if not waiting.size:
            break
        words[waiting] = words_at(substream(stream, attempt), index[waiting], long=True)
        waiting = waiting[is_surplus(words[waiting], span[waiting])]
    values = low + np.where(span == 0, words, multiply_high(words, span))
    out[...] = values.astype(out.dtype).reshape(out.shape)
