"""Philox4x32-10 a block at a time, and `bits`. tiles.py makes many blocks at once."""

import numpy as np

from workbench.backends.constants import PHILOX_KEY_STEPS, PHILOX_MULTIPLIERS, PHILOX_ROUNDS
from workbench.backends.numba.elementwise import draw, elementwise
from workbench.backends.numba.jit import Number, helper
from workbench.backends.numba.tiles import CALL, FORCED_FIRST, FORCED_SECOND, IS_FORCED, SEED
from workbench.backends.numba.tiles import LONG_TILE as LONG_TILE
from workbench.backends.numba.tiles import encode as encode
from workbench.backends.numba.tiles import fill_tile as fill_tile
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
