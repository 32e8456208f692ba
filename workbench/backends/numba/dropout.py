"""Dropout, as in numpy/dropout.py, in one pass over memory.

A *decision* says whether one element is kept. Each tile goes through up to three loops. `decide`
turns words into decisions, one to a byte, since vector loops handle bytes well and single bits
badly. `select` writes x / divisor or 0 for each. `pack` squeezes the decisions to one bit each, but
only if the caller wants a mask. To apply a stored mask, `unpack` takes the place of `decide`.

The functions at the end serve `workbench.torch`. They take contiguous memory by its address, and
run on the calling thread. For a small tensor, making arrays of it and choosing a kernel would take
longer than the work.
"""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.engine import host
from workbench.backends.numba.engine.arrays import (
    SMALL_CHUNK,
    for_kernel,
    in_precision_of,
    load,
    slice_from,
    store,
)
from workbench.backends.numba.engine.compile import (
    by_type,
    entry_point,
    helper,
    kernel,
    specialised,
    step,
)
from workbench.backends.numba.engine.llvm import NO_PREFETCH, array_at, either, scratch
from workbench.backends.numba.engine.words import CALL, IS_FORCED, SEED, TILE, encode, next_words
from workbench.backends.protocol import Array, Shape, Stream
from workbench.plumbing.formats import FORMATS

_NO_MASK = np.empty(0, np.uint8)
_EVERY_BYTE = np.uint64(0x0101010101010101)
_BIT_I_OF_BYTE_I = np.uint64(0x8040201008040201)
_GATHER_LOW_BITS = np.uint64(0x0102040810204080)  # This factor moves bit 8 i to bit 56 + i.


@step
def decide(words: Array, threshold: int, count: int, kept: Array) -> None:
    """Set kept[i] to whether words[i] reaches the threshold.

    Rate 1 has the threshold 2**32, which no word reaches and no uint32 holds, so it is tested
    apart.
    """
    lowest = np.uint32(threshold)
    possible = threshold < 2**32
    for i in range(count):
        kept[i] = (words[i] >= lowest) & possible


@step
def pack(kept: Array, count: int, mask: Array) -> None:
    """Write `count` decisions to `mask` as bits, the lowest bit first.

    Spare bits of the last byte are 0. Eight decisions are read as one integer, and one
    multiplication gathers them in its top byte.
    """
    for i in range(count, (count + 7) & ~7):
        kept[i] = 0
    eights = kept.view(np.uint64)
    for i in range((count + 7) >> 3):
        mask[i] = (eights[i] * _GATHER_LOW_BITS) >> np.uint64(56)


@helper
def unpack(mask: Array, count: int, kept: Array) -> None:
    """Undo `pack`, except that a kept element's byte is only sure to be nonzero.

    The multiplication copies a byte of the mask eight times, and copy i then keeps only bit i.
    """
    eights = kept.view(np.uint64)
    for i in range((count + 7) >> 3):
        eights[i] = (np.uint64(mask[i]) * _EVERY_BYTE) & _BIT_I_OF_BYTE_I


@by_type
def _input(x: Any, out: Any) -> Callable[..., Any]:
    """Return the array to read. In place, `x` arrives as None, and that array is `out`."""
    return (lambda x, out: x) if isinstance(x, types.Array) else (lambda x, out: out)


@step
def select(kept: Array, given: Array | None, divisor: float, out: Array) -> None:
    """Write the input over `divisor` where `kept` is nonzero, and +0 elsewhere."""
    x = _input(given, out)
    for i in range(out.size):
        quotient = load(x, i) / in_precision_of(x, divisor)
        store(out, i, either(kept[i], quotient, 0))


@elementwise(np.uint32)
def dropout_loop(
    words: Array, first: int, out: Array, x: Array, threshold: int, divisor: float, unsliced: Any
) -> None:
    """Drop a tile of `x`. `unsliced` holds the call's mask, which is empty if none is wanted."""
    (mask,) = unsliced
    kept = scratch(np.uint8)
    decide(words, threshold, out.size, kept)
    select(kept, x, divisor, out)
    if mask.size:
        pack(kept, out.size, mask[first >> 3 :])


@kernel
def _draw_mask(stream: Array, threshold: int, mask: Array, first: int, stop: int) -> None:
    words = scratch(np.uint32)
    kept = scratch(np.uint8)
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        next_words(words, stream, start, count, NO_PREFETCH)
        decide(words, threshold, count, kept)
        pack(kept, count, mask[start >> 3 :])


@kernel
def apply_packed(mask: Array, divisor: float, first: int, out: Array, x: Array) -> None:
    """Apply a mask of bits to a chunk that starts at element `first`, a multiple of 8."""
    kept = scratch(np.uint8)
    for start in range(0, out.size, TILE):
        out_tile = out[start : start + TILE]
        unpack(mask[(first + start) >> 3 :], out_tile.size, kept)
        select(kept, slice_from(x, start), divisor, out_tile)


@kernel
def _apply_unpacked(divisor: float, first: int, out: Array, x: Array, kept: Array) -> None:
    """Apply decisions that come as bytes, as they must if they are broadcast or reordered."""
    select(kept, x, divisor, out)


@kernel
def _multiply(factor: float, first: int, out: Array, given: Array) -> None:
    x = _input(given, out)
    for i in range(out.size):
        store(out, i, load(x, i) * in_precision_of(x, factor))


def _memory_order(out: Array) -> list[int] | None:
    """Return the order of axes in which a large permuted array is contiguous, or else None.

    A channels-last image is such an array. Seen in that order, it needs no copying.
    """
    if out.size <= SMALL_CHUNK or out.flags.c_contiguous:
        return None
    order = sorted(range(out.ndim), key=lambda axis: -out.strides[axis])
    return order if out.transpose(order).flags.c_contiguous else None


def dropout(
    stream: Stream, threshold: int, x: Array, divisor: float, out: Array, mask: Array | None
) -> None:
    if _memory_order(out) and x.strides == out.strides:
        # Words go by C order, and this memory does not. Reordering the decisions, which are bytes,
        # costs less than reordering the values twice.
        mask = np.empty(-(-x.size // 8), np.uint8) if mask is None else mask
        draw_mask(stream, threshold, x.size, mask)
        apply_mask(mask, x.shape, x, divisor, out)
        return
    unsliced = (_NO_MASK if mask is None else mask,)  # Outside a tuple, it would be cut into tiles.
    draw(dropout_loop, stream, out, x, threshold, divisor, unsliced)


def draw_mask(stream: Stream, threshold: int, count: int, mask: Array) -> None:
    task = partial(_draw_mask, encode(stream), threshold, mask)
    host.for_each_chunk(count, SMALL_CHUNK, task)


def apply_mask(mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
    count = math.prod(noise)
    order = _memory_order(out)
    if count == x.size and not order:
        fill(partial(apply_packed, mask, divisor), out, x)
        return
    kept = np.unpackbits(mask, count=count, bitorder="little").reshape(noise)
    if order:
        out, x, kept = (each.transpose(order) for each in (out, x, np.broadcast_to(kept, x.shape)))
    fill(partial(_apply_unpacked, divisor), out, x, kept)


def multiply(x: Array, factor: float, out: Array) -> None:
    fill(partial(_multiply, factor), out, x)


# This is a placeholder. `kernels` gives each float format a copy of the two functions below, in
# which it is that format's dtype.
_DTYPE: Any = None


def _dropout_by_address(
    seed: int, threshold: int, divisor: float, x: int, out: int, mask: int, n: int
) -> None:
    """Drop `n` values, in place or not, with call 0 of `seed`.

    `x`, `out` and `mask` are addresses.
    """
    source = array_at(x, n, _DTYPE)
    target = array_at(out, n, _DTYPE)
    stream = scratch(np.uint64)
    words = scratch(np.uint32)
    kept = scratch(np.uint8)
    stream[SEED], stream[CALL], stream[IS_FORCED] = seed, 0, False
    for start in range(0, n, TILE):
        out_tile = target[start : start + TILE]
        next_words(words, stream, start, out_tile.size, NO_PREFETCH)
        decide(words, threshold, out_tile.size, kept)
        if x == out:
            select(kept, None, divisor, out_tile)
        else:
            select(kept, source[start:], divisor, out_tile)
        pack(kept, out_tile.size, array_at(mask + (start >> 3), TILE >> 3, np.uint8))


def _apply_mask_by_address(divisor: float, x: int, out: int, mask: int, n: int) -> None:
    """Apply a mask to `n` values. `x`, `out` and `mask` are addresses."""
    source = array_at(x, n, _DTYPE)
    target = array_at(out, n, _DTYPE)
    kept = scratch(np.uint8)
    for start in range(0, n, TILE):
        out_tile = target[start : start + TILE]
        unpack(array_at(mask + (start >> 3), TILE >> 3, np.uint8), out_tile.size, kept)
        select(kept, source[start:], divisor, out_tile)


@functools.cache
def kernels(format_name: str) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return `_dropout_by_address` and `_apply_mask_by_address`, compiled for one float format.

    The first takes the seed's 64 bits as a signed integer.
    """
    dtype = for_kernel(np.empty(0, FORMATS[format_name].dtype)).dtype
    forward = specialised(_dropout_by_address, f"_dropout_{format_name}", _DTYPE=dtype)
    backward = specialised(_apply_mask_by_address, f"_apply_mask_{format_name}", _DTYPE=dtype)
    # The numbers are examples that show each argument's type.
    return entry_point(forward, 0, 0, 1.0, 0, 0, 0, 0), entry_point(backward, 1.0, 0, 0, 0, 0)
