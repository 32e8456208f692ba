"""Uniform and Bernoulli values from words."""

import numpy as np

from workbench.backends.numba.elementary import round_down
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.arrays import load, store
from workbench.backends.numba.engine.compile import Number, helper
from workbench.backends.numba.engine.llvm import reinterpret
from workbench.backends.protocol import Array, Parameter, Stream


@helper
def unit_float32(word: Number) -> Number:
    return np.float32(np.int32(word >> 8)) * np.float32(2.0**-24)


@helper
def _one_to_two(long_word: Number) -> Number:
    """1 plus the top 52 bits as a fraction. AVX2 cannot convert 64-bit integers to floats."""
    return reinterpret(np.int64(long_word >> np.uint64(12)) | (1023 << 52))


@helper
def unit_float64(long_word: Number) -> Number:
    return _one_to_two(long_word) - (1 - 2.0**-53 if long_word & np.uint64(1 << 11) else 1.0)


@helper
def open_unit_float64(long_word: Number) -> Number:
    return _one_to_two(long_word) - (1 - 2.0**-53)


@helper
def _float64_below(x: Number) -> Number:
    bits = reinterpret(x if x != 0 else -0.0)
    return reinterpret(bits + (1 if bits < 0 else -1))


@helper
def _between(u: Number, low: Number, high: Number) -> Number:
    offset = u * (high - low)
    x = low + offset
    share = x - low
    if (low - (x - share)) + (offset - share) < 0:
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
