"""Philox4x32-10 a block at a time, and `bits`. tiles.py makes many blocks at once.

Fresh words for the elements that a rejection sampler has yet to settle.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from workbench.backends.constants import (
    PHILOX_KEY_STEPS,
    PHILOX_MULTIPLIERS,
    PHILOX_ROUNDS,
    SUBSTREAM_BIT,
)
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.engine.compile import Number, by_type, helper, step
from workbench.backends.numba.engine.words import (
    CALL,
    FORCED_FIRST,
    FORCED_SECOND,
    IS_FORCED,
    SEED,
    locate,
)
from workbench.backends.numba.engine.words import LONG_TILE as LONG_TILE
from workbench.backends.numba.engine.words import encode as encode
from workbench.backends.numba.engine.words import fill_tile as fill_tile
from workbench.backends.protocol import Array, Stream

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_M0, _M1 = map(np.uint64, PHILOX_MULTIPLIERS)
_STEP0, _STEP1 = map(np.uint64, PHILOX_KEY_STEPS)


@helper
def philox(seed: Number, call: Number, block: Number) -> tuple[Number, Number]:
    """One block, as two 64-bit words."""
    c0, c1, c2, c3 = block & _LOW, block >> _HALF, call & _LOW, call >> _HALF
    k0, k1 = seed & _LOW, seed >> _HALF
    for _ in range(PHILOX_ROUNDS):
        left, right = (c0 & _LOW) * _M0, (c2 & _LOW) * _M1
        c0, c1, c2, c3 = (right >> _HALF) ^ c1 ^ k0, right, (left >> _HALF) ^ c3 ^ k1, left
        k0, k1 = k0 + _STEP0, k1 + _STEP1
    return (c0 & _LOW) | (c1 << _HALF), (c2 & _LOW) | (c3 << _HALF)


@helper
def one_block(stream: Array, block: Number) -> tuple[Number, Number]:
    if stream[IS_FORCED]:
        return stream[FORCED_FIRST], stream[FORCED_SECOND]
    return philox(stream[SEED], stream[CALL], np.uint64(block))


@elementwise(np.uint32)
def word_loop(words: Array, first: int, out: Array) -> None:
    for i in range(out.size):
        out[i] = words[i]


def bits(stream: Stream, out: Array) -> None:
    draw(word_loop, stream, out)


_FIRST_BLOCK = np.uint64(2**SUBSTREAM_BIT)


@step
def _derive(stream: Array, number: int, result: Array) -> None:
    for entry in range(FORCED_SECOND + 1):
        result[entry] = stream[entry]
    if number:
        result[SEED], _ = philox(stream[SEED], stream[CALL], _FIRST_BLOCK + np.uint64(number))


@by_type
def write_substream(stream: Any, number: Any, result: Any) -> Callable[..., Any]:
    """Encode a substream in `result`, without the stream's part."""
    if isinstance(stream, types.Array):
        return lambda stream, number, result: _derive(stream, number, result)
    return lambda stream, number, result: _derive(stream[0], number, result)


@by_type
def write_indices(stream: Any, first: Any, indices: Any) -> Callable[..., Any]:
    """The indices by which elements, from number `first` on, take their words."""

    def of_whole(stream: Array, first: int, indices: Array) -> None:
        for i in range(indices.size):
            indices[i] = first + i

    if isinstance(stream, types.Array):
        return of_whole
    return lambda stream, first, indices: locate(stream[1], first, indices)
