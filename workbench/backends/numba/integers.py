"""Exactly uniform integers, by Lemire's method, as in numpy/integers.py.

A word times the `span`, which is high - low, has 128 bits. The high half is the result's offset
from `low`. A word is *surplus*, and must be replaced, if the low half is below 2**64 mod span.

To know that for sure takes a division, and for most spans it almost never happens. So the vector
loop only flags the words that might be surplus. A tile with no flag is finished. In any other, the
surplus words are replaced from substreams, and the vector loop runs again.
"""

from typing import Any

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.arrays import load
from workbench.backends.numba.engine.compile import Number, helper, step
from workbench.backends.numba.engine.llvm import list_flagged, scratch
from workbench.backends.numba.engine.words import encode, gather
from workbench.backends.numba.philox import HALF_BITS, LOW_HALF, write_indices, write_substream
from workbench.backends.protocol import Array, Parameter, Stream


@helper
def _product(a: Number, b: Number) -> tuple[Number, Number]:
    """Return the high and the low 64 bits of a * b.

    It is long multiplication, since vector instructions multiply only 32-bit halves.
    """
    lowest = (a & LOW_HALF) * (b & LOW_HALF)
    middle = (a >> HALF_BITS) * (b & LOW_HALF) + (lowest >> HALF_BITS)
    other = (a & LOW_HALF) * (b >> HALF_BITS) + (middle & LOW_HALF)
    high = (a >> HALF_BITS) * (b >> HALF_BITS) + (middle >> HALF_BITS) + (other >> HALF_BITS)
    return high, (other << HALF_BITS) | (lowest & LOW_HALF)


@helper
def _surplus(span: Number) -> Number:
    """Return 2**64 mod span, the number of surplus words. A span of 0 stands for 2**64."""
    return (np.uint64(0) - span) % max(span, np.uint64(1))


@step
def _replace_surplus(stream: Any, first: int, words: Array, span: Parameter, flags: Array) -> None:
    """Replace each flagged word that is surplus by its element's first that is not.

    Attempt k takes the element's word from substream k. `waiting` lists the places in the tile that
    are still in doubt, and `wanted` their indices in the whole array.
    """
    waiting = scratch(np.int64)
    indices = scratch(np.int64)
    wanted = scratch(np.int64)
    fresh = scratch(np.uint64)
    substream = scratch(np.uint64)
    write_indices(stream, first, indices[: words.size])
    count = list_flagged(flags, words.size, waiting)
    for attempt in range(1, MAX_ATTEMPTS):
        left = 0
        # Each element is copied to the front, and stays there only if `left` then moves on.
        for k in range(count):
            i = waiting[k]
            waiting[left] = i
            wanted[left] = indices[i]
            left += words[i] * load(span, i) < _surplus(load(span, i))
        count = left
        if not count:
            break
        write_substream(stream, attempt, substream)
        gather(substream, wanted[:count], fresh)
        for k in range(count):
            words[waiting[k]] = fresh[k]


@helper
def _scale(words: Array, out: Array, low: Parameter, span: Parameter, flags: Array) -> Number:
    """Fill `out` from the words, flag those that may be surplus, and return whether any is flagged.

    2**64 mod span is at most the smaller of span and 2**64 - span, so the flags miss no surplus
    word.
    """
    doubts = np.uint8(0)
    for i in range(out.size):
        this_span = load(span, i)
        offset, fraction = _product(words[i], this_span)
        out[i] = load(low, i) + (offset if this_span else words[i])
        flags[i] = doubt = np.uint8(fraction < min(this_span, np.uint64(0) - this_span))
        doubts |= doubt
    return doubts


@elementwise(np.uint64)
def integer_loop(
    words: Array, first: int, out: Array, low: Parameter, span: Parameter, unsliced: Any
) -> None:
    """Fill a tile. `unsliced` holds the encoded stream, from which replacements are drawn."""
    flags = scratch(np.uint8)
    if _scale(words, out, low, span, flags):
        _replace_surplus(unsliced[0], first, words[: out.size], span, flags)
        _scale(words, out, low, span, flags)


def integers(stream: Stream, low: Parameter, span: Parameter, out: Array) -> None:
    draw(integer_loop, stream, out, low, span, (encode(stream),))
