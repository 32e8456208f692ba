"""Uniform and Bernoulli values from words, as in numpy/uniform.py.

A *narrow* loop serves float32 and the 16-bit formats, with a 32-bit word for each value. A *wide*
loop serves float64, with a 64-bit word. Each has a *unit* form for [0, 1), which needs no scaling
and no rounding.
"""

import numpy as np

from workbench.backends.numba.elementary import round_down
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.arrays import load, store
from workbench.backends.numba.engine.compile import Number, helper
from workbench.backends.numba.engine.llvm import reinterpret
from workbench.backends.protocol import Array, Parameter, Stream


@helper
def unit_float32(word: Number) -> Number:
    """Map a word's top 24 bits to one of the 2**24 evenly spaced floats in [0, 1)."""
    return np.float32(np.int32(word >> 8)) * np.float32(2.0**-24)


@helper
def _one_to_two(long_word: Number) -> Number:
    """Return 1 plus the word's top 52 bits as a fraction.

    AVX2 cannot convert 64-bit integers to floats. So the bits are placed under the exponent of 1.0.
    """
    return reinterpret(np.int64(long_word >> np.uint64(12)) | (1023 << 52))


@helper
def unit_float64(long_word: Number) -> Number:
    """Map a word's top 53 bits to one of the 2**53 evenly spaced floats in [0, 1).

    The 53rd bit does not fit in a float from 1 to 2. It comes in through the 1 that is subtracted.
    """
    return _one_to_two(long_word) - (1 - 2.0**-53 if long_word & np.uint64(1 << 11) else 1.0)


@helper
def open_unit_float64(long_word: Number) -> Number:
    """Map a word to the midpoint of one of 2**52 equal cells of (0, 1), so never to 0 or 1."""
    return _one_to_two(long_word) - (1 - 2.0**-53)


@helper
def _float64_below(x: Number) -> Number:
    """Return the next float64 below x. Neighbouring floats have neighbouring bit patterns."""
    bits = reinterpret(x if x != 0 else -0.0)
    return reinterpret(bits + (1 if bits < 0 else -1))


@helper
def _between(u: Number, low: Number, high: Number) -> Number:
    """Return low + u (high - low), with the sum rounded down and held below `high`.

    The first test is Knuth's two-sum. It finds the addition's exact error, which is negative if the
    sum was rounded up.
    """
    offset = u * (high - low)
    x = low + offset
    offset_share = x - low
    if (low - (x - offset_share)) + (offset - offset_share) < 0:
        x = _float64_below(x)
    return x if x < high else _float64_below(high)


@elementwise(np.uint32)
def narrow_unit_loop(words: Array, first: int, out: Array) -> None:
    for i in range(out.size):
        out[i] = unit_float32(words[i])


@elementwise(np.uint64)
def wide_unit_loop(words: Array, first: int, out: Array) -> None:
    for i in range(out.size):
        out[i] = unit_float64(words[i])


@elementwise(np.uint32)
def narrow_loop(words: Array, first: int, out: Array, low: Parameter, high: Parameter) -> None:
    for i in range(out.size):
        width = load(high, i) - load(low, i)
        store(out, i, round_down(out, load(low, i) + unit_float32(words[i]) * width))


@elementwise(np.uint64)
def wide_loop(words: Array, first: int, out: Array, low: Parameter, high: Parameter) -> None:
    for i in range(out.size):
        out[i] = _between(unit_float64(words[i]), load(low, i), load(high, i))


def uniform(stream: Stream, low: Parameter, high: Parameter, out: Array) -> None:
    is_unit = isinstance(low, float) and isinstance(high, float) and (low, high) == (0, 1)
    if is_unit and out.itemsize > 2:
        draw(wide_unit_loop if out.itemsize == 8 else narrow_unit_loop, stream, out)
    else:
        draw(wide_loop if out.itemsize == 8 else narrow_loop, stream, out, low, high)


@elementwise(np.uint64)
def bernoulli_loop(words: Array, first: int, out: Array, p: Parameter) -> None:
    for i in range(out.size):
        out[i] = unit_float64(words[i]) < load(p, i)


def bernoulli(stream: Stream, p: Parameter, out: Array) -> None:
    draw(bernoulli_loop, stream, out, p)
