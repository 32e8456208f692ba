"""Normal values by Box-Muller, as in numpy/normal.py.

A tile passes through several short loops, since short chains of dependent steps overlap better.
The first reads both words of a pair: LLVM loads every other word one at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.elementary import log_of_parts, on_circle, split
from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.engine.arrays import load, onward, store, working
from workbench.backends.numba.engine.compile import Number, by_type, helper, kernel, step
from workbench.backends.numba.engine.llvm import interleave_loops_above, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode, gather_pairs, locate
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Part, Stream

_HALF = np.float32(0.5)
_PER_WORD = np.float32(2.0**-32)
_EIGHTH_TURN = np.uint64(2**61)


@helper
def _split_u_float32(word: Number) -> tuple[Number, Number]:
    f, e = split((np.float32(word) + _HALF) * _PER_WORD)
    if e == 0:
        f = (np.float32(np.int32(word)) + _HALF) * _PER_WORD
    return f, e


@by_type
def _split_u(word: Any) -> Callable[..., Any]:
    if word == types.uint32:
        return lambda word: _split_u_float32(word)
    return lambda word: split(open_unit_float64(word))


@by_type
def _angle(word: Any) -> Callable[..., Any]:
    """The nearest whole number of quarter turns, and the rest."""
    if word == types.uint32:
        return lambda word: (
            np.uint32(word + 2**29) >> 30,
            np.float32(np.int32((word << 2) + 2)) * _PER_WORD,
        )
    return lambda word: (
        np.int64((word + _EIGHTH_TURN) >> np.uint64(62)),
        open_unit_float64((word + _EIGHTH_TURN) << np.uint64(2)) - 0.5,
    )


@helper
def _pair(radius: Number, angle_word: Number) -> tuple[Number, Number]:
    quarters, rest = _angle(angle_word)
    return on_circle(radius, quarters, rest)


@helper
def _scaled(out: Array, i: int, z: Number, loc: Parameter, scale: Parameter) -> Number:
    return working(out, load(loc, i)) + working(out, load(scale, i)) * z


def _box_muller(words: Array, first: int, out: Array, loc: Parameter, scale: Parameter) -> None:
    real = type(working(out, 0))
    angles, f, e = scratch(words.dtype), scratch(real), scratch(real)
    pairs = (out.size + 1) >> 1
    for i in range(pairs):
        radius_word, angles[i] = words[2 * i], words[2 * i + 1]
        f[i], e[i] = _split_u(radius_word)
    for i in range(pairs):
        f[i] = np.sqrt(np.float32(-2) * log_of_parts(f[i], e[i]))
    for i in range(out.size >> 1):
        x, y = _pair(f[i], angles[i])
        x, y = _scaled(out, 2 * i, x, loc, scale), _scaled(out, 2 * i + 1, y, loc, scale)
        store(out, 2 * i, x)
        store(out, 2 * i + 1, y)
    interleave_loops_above(2)
    if out.size & 1:
        x, _ = _pair(f[pairs - 1], angles[pairs - 1])
        store(out, out.size - 1, _scaled(out, out.size - 1, x, loc, scale))


NORMALS = {word: elementwise(word)(_box_muller) for word in (np.uint32, np.uint64)}
whole_pairs = step(_box_muller)


@kernel
def _unpaired(
    stream: Any, word: Any, first: int, out: Array, loc: Parameter, scale: Parameter
) -> None:
    """For a part that splits pairs: compute each element's pair, and keep one of the two."""
    pairs, words, z = LONG_TILE, scratch(word), scratch(type(working(out, 0)))
    own, both = scratch(np.int64), scratch(np.int64)
    for start in range(0, out.size, pairs):
        part, locs, scales = out[start : start + pairs], onward(loc, start), onward(scale, start)
        locate(stream[1], first + start, own[: part.size])
        for i in range(part.size):
            both[i] = own[i] >> 1
        gather_pairs(stream[0], both[: part.size], words)
        whole_pairs(words, first, z[: 2 * part.size], -0.0, 1.0)
        for i in range(part.size):
            store(part, i, _scaled(part, i, z[2 * i + (own[i] & 1)], locs, scales))


def keeps_pairs(part: Part) -> bool:
    (length, step), *outer = part.axes
    starts_are_even = part.first % 2 == 0 and all(gap % 2 == 0 for _, gap in outer)
    return part.is_whole_blocks or (step == 1 and length % 2 == 0 and starts_are_even)


def normal(stream: Stream, loc: Parameter, scale: Parameter, out: Array) -> None:
    word = np.uint64 if out.itemsize == 8 else np.uint32
    if stream.part is None or keeps_pairs(stream.part):
        draw(NORMALS[word], stream, out, loc, scale)
    else:
        fill(partial(_unpaired, encode(stream), np.dtype(word)), out, loc, scale)
