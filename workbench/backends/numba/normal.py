"""Normal values by Box-Muller, as in numpy/normal.py.

Elements 2j and 2j + 1 of the whole array are *pair* j. The first of their two words gives a uniform
u, and so the radius sqrt(-2 log u). The second gives an angle. The even element is the radius times
the angle's cosine, and the odd one the radius times its sine.

A tile passes through three short loops in place of one long one, since the core overlaps short
chains of dependent operations better. The first loop reads both words of each pair, and sets the
angle's word aside: a loop that read only every other word would load them one at a time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.elementary import log_of_parts, on_circle, split
from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.engine.arrays import in_precision_of, load, slice_from, store
from workbench.backends.numba.engine.compile import Number, by_type, helper, kernel, step
from workbench.backends.numba.engine.llvm import interleave_loops_above, scratch
from workbench.backends.numba.engine.words import LONG_TILE, encode, gather_pairs, locate
from workbench.backends.numba.uniform import open_unit_float64
from workbench.backends.protocol import Array, Parameter, Part, Stream

_HALF = np.float32(0.5)
_WORD_TO_FRACTION = np.float32(2.0**-32)
_EIGHTH_TURN = np.uint64(2**61)


@helper
def _split_uniform_float32(word: Number) -> tuple[Number, Number]:
    f, e = split((np.float32(word) + _HALF) * _WORD_TO_FRACTION)
    if e == 0:  # Near u = 1, the word read as a signed number gives u - 1 with all its bits.
        f = (np.float32(np.int32(word)) + _HALF) * _WORD_TO_FRACTION
    return f, e


@by_type
def _split_uniform(word: Any) -> Callable[..., Any]:
    """Return the uniform u that a radius's word stands for, in the parts that `split` gives."""
    if word == types.uint32:
        return lambda word: _split_uniform_float32(word)
    return lambda word: split(open_unit_float64(word))


@by_type
def _angle(word: Any) -> Callable[..., Any]:
    """Return a word's angle, as the nearest whole number of quarter turns and the rest."""
    if word == types.uint32:
        return lambda word: (
            np.uint32(word + 2**29) >> 30,
            np.float32(np.int32((word << 2) + 2)) * _WORD_TO_FRACTION,
        )
    return lambda word: (
        np.int64((word + _EIGHTH_TURN) >> np.uint64(62)),
        open_unit_float64((word + _EIGHTH_TURN) << np.uint64(2)) - 0.5,
    )


@helper
def _pair(radius: Number, angle_word: Number) -> tuple[Number, Number]:
    """Return a pair's two standard normals."""
    quarters, rest = _angle(angle_word)
    return on_circle(radius, quarters, rest)


@helper
def _scaled(out: Array, i: int, z: Number, loc: Parameter, scale: Parameter) -> Number:
    """Return loc + scale z for element i, in the working precision of `out`."""
    return in_precision_of(out, load(loc, i)) + in_precision_of(out, load(scale, i)) * z


def _box_muller(words: Array, first: int, out: Array, loc: Parameter, scale: Parameter) -> None:
    """Fill a tile that starts on a pair. If its length is odd, one more word is read."""
    float_type = type(in_precision_of(out, 0))
    angles = scratch(words.dtype)
    f = scratch(float_type)
    e = scratch(float_type)
    pairs = (out.size + 1) >> 1
    for i in range(pairs):
        radius_word, angles[i] = words[2 * i], words[2 * i + 1]
        f[i], e[i] = _split_uniform(radius_word)
    for i in range(pairs):  # From here on, f holds the radii.
        f[i] = np.sqrt(np.float32(-2) * log_of_parts(f[i], e[i]))
    for i in range(out.size >> 1):
        x, y = _pair(f[i], angles[i])
        x, y = _scaled(out, 2 * i, x, loc, scale), _scaled(out, 2 * i + 1, y, loc, scale)
        store(out, 2 * i, x)
        store(out, 2 * i + 1, y)
    interleave_loops_above(2)
    if out.size & 1:  # The last pair has room for its cosine only.
        x, _ = _pair(f[pairs - 1], angles[pairs - 1])
        store(out, out.size - 1, _scaled(out, out.size - 1, x, loc, scale))


#: The kernel for each width of word. `whole_pairs` is the same loop, as a step for other kernels.
#: For standard normals they give it a `loc` of -0.0, since adding that never changes a bit.
NORMALS = {word: elementwise(word)(_box_muller) for word in (np.uint32, np.uint64)}
whole_pairs = step(_box_muller)


@kernel
def _unpaired(
    stream: Any, word: Any, first: int, out: Array, loc: Parameter, scale: Parameter
) -> None:
    """Fill a chunk of a shard that splits pairs. Each element computes its whole pair."""
    per_tile = LONG_TILE
    words = scratch(word)
    z = scratch(type(in_precision_of(out, 0)))
    indices = scratch(np.int64)
    pair_numbers = scratch(np.int64)
    for start in range(0, out.size, per_tile):
        out_tile = out[start : start + per_tile]
        locs = slice_from(loc, start)
        scales = slice_from(scale, start)
        locate(stream[1], first + start, indices[: out_tile.size])
        for i in range(out_tile.size):
            pair_numbers[i] = indices[i] >> 1
        gather_pairs(stream[0], pair_numbers[: out_tile.size], words)
        whole_pairs(words, first, z[: 2 * out_tile.size], -0.0, 1.0)
        for i in range(out_tile.size):
            store(out_tile, i, _scaled(out_tile, i, z[2 * i + (indices[i] & 1)], locs, scales))


def keeps_pairs(part: Part) -> bool:
    """Return whether a shard's elements come in whole pairs, except perhaps the very last."""
    (length, inner_step), *outer = part.axes
    starts_are_even = part.first % 2 == 0 and all(outer_step % 2 == 0 for _, outer_step in outer)
    return part.is_whole_blocks or (inner_step == 1 and length % 2 == 0 and starts_are_even)


def normal(stream: Stream, loc: Parameter, scale: Parameter, out: Array) -> None:
    word = np.uint64 if out.itemsize == 8 else np.uint32
    if stream.part is None or keeps_pairs(stream.part):
        draw(NORMALS[word], stream, out, loc, scale)
    else:
        fill(partial(_unpaired, encode(stream), np.dtype(word)), out, loc, scale)
