"""Exactly uniform integers, as in numpy/integers.py."""

from typing import Any

import numpy as np

from workbench.backends.constants import MAX_ATTEMPTS
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.arrays import load
from workbench.backends.numba.engine.compile import Number, helper, step
from workbench.backends.numba.engine.llvm import list_flagged, scratch
from workbench.backends.numba.engine.words import encode, gather
from workbench.backends.numba.philox import write_indices, write_substream
from workbench.backends.protocol import Array, Parameter, Stream

_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


@helper
def _product(a: Number, b: Number) -> tuple[Number, Number]:
    """Its high and low 64 bits. Vector instructions multiply only halves."""
    lowest = (a & _LOW) * (b & _LOW)
    middle = (a >> _HALF) * (b & _LOW) + (lowest >> _HALF)
    other = (a & _LOW) * (b >> _HALF) + (middle & _LOW)
    high = (a >> _HALF) * (b >> _HALF) + (middle >> _HALF) + (other >> _HALF)
    return high, (other << _HALF) | (lowest & _LOW)


@helper
def _surplus(span: Number) -> Number:
    """2**64 mod span."""
    return (np.uint64(0) - span) % max(span, np.uint64(1))


@step
def _replace_surplus(stream: Any, first: int, words: Array, span: Parameter, flags: Array) -> None:
    waiting, indices, wanted = scratch(np.int64), scratch(np.int64), scratch(np.int64)
    fresh, retry = scratch(np.uint64), scratch(np.uint64)
    write_indices(stream, first, indices[: words.size])
    count = list_flagged(flags, words.size, waiting)
    for attempt in range(1, MAX_ATTEMPTS):
        left = 0
        for k in range(count):
            i = waiting[k]
            waiting[left], wanted[left] = i, indices[i]
            left += words[i] * load(span, i) < _surplus(load(span, i))
        if not (count := left):
            break
        write_substream(stream, attempt, retry)
        gather(retry, wanted[:count], fresh)
        for k in range(count):
            words[waiting[k]] = fresh[k]


@helper
def _scale(words: Array, out: Array, low: Parameter, span: Parameter, flags: Array) -> Number:
    """Fill `out`, and flag the words that may be surplus: to be sure would take a division."""
    doubts = np.uint8(0)
    for i in range(out.size):
        own = load(span, i)
        whole, fraction = _product(words[i], own)
        out[i] = load(low, i) + (whole if own else words[i])
        flags[i] = doubt = np.uint8(fraction < min(own, np.uint64(0) - own))
        doubts |= doubt
    return doubts


@elementwise(np.uint64)
def integer_loop(
    words: Array, first: int, out: Array, low: Parameter, span: Parameter, whole: Any
) -> None:
    flags = scratch(np.uint8)
    if _scale(words, out, low, span, flags):
        _replace_surplus(whole[0], first, words[: out.size], span, flags)
        _scale(words, out, low, span, flags)


def integers(stream: Stream, low: Parameter, span: Parameter, out: Array) -> None:
    draw(integer_loop, stream, out, low, span, (encode(stream),))
