"""Dropout. A tile's decisions are held one to a byte, and packed only for a stored mask.

Dropout of contiguous memory, given by its address, on the calling thread.

For a small tensor, making arrays of it and choosing a kernel would take longer than the work.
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
    load,
    onward,
    store,
    working,
)
from workbench.backends.numba.engine.compile import (
    by_type,
    entry_point,
    helper,
    kernel,
    specialised,
    step,
)
from workbench.backends.numba.engine.llvm import NOTHING, array_at, either, scratch
from workbench.backends.numba.engine.words import CALL, IS_FORCED, SEED, TILE, encode, next_words
from workbench.backends.protocol import Array, Shape, Stream
from workbench.plumbing.formats import FORMATS

_NO_MASK = np.empty(0, np.uint8)
_EVERY_BYTE = np.uint64(0x0101010101010101)
_BIT_I_OF_BYTE_I = np.uint64(0x8040201008040201)
_GATHER_LOW_BITS = np.uint64(0x0102040810204080)  # moves bit 0 of byte i to bit 56 + i


@step
def decide(words: Array, threshold: int, count: int, kept: Array) -> None:
    lowest, possible = np.uint32(threshold), threshold < 2**32
    for i in range(count):
        kept[i] = (words[i] >= lowest) & possible


@step
def pack(kept: Array, count: int, mask: Array) -> None:
    for i in range(count, (count + 7) & ~7):
        kept[i] = 0
    eights = kept.view(np.uint64)
    for i in range((count + 7) >> 3):
        mask[i] = (eights[i] * _GATHER_LOW_BITS) >> np.uint64(56)


@helper
def unpack(mask: Array, count: int, kept: Array) -> None:
    eights = kept.view(np.uint64)
    for i in range((count + 7) >> 3):
        eights[i] = (np.uint64(mask[i]) * _EVERY_BYTE) & _BIT_I_OF_BYTE_I


@by_type
def _input(x: Any, out: Any) -> Callable[..., Any]:
    """`x` is None in place."""
    return (lambda x, out: x) if isinstance(x, types.Array) else (lambda x, out: out)


@step
def select(kept: Array, given: Array | None, divisor: float, out: Array) -> None:
    x = _input(given, out)
    for i in range(out.size):
        quotient = load(x, i) / working(x, divisor)
        store(out, i, either(kept[i], quotient, 0))


@elementwise(np.uint32)
def dropout_loop(
    words: Array, first: int, out: Array, x: Array, threshold: int, divisor: float, whole: Any
) -> None:
    (mask,), kept = whole, scratch(np.uint8)
    decide(words, threshold, out.size, kept)
    select(kept, x, divisor, out)
    if mask.size:
        pack(kept, out.size, mask[first >> 3 :])


@kernel
def _draw_mask(stream: Array, threshold: int, mask: Array, first: int, stop: int) -> None:
    words, kept = scratch(np.uint32), scratch(np.uint8)
    for start in range(first, stop, TILE):
        count = min(TILE, stop - start)
        next_words(words, stream, start, count, NOTHING)
        decide(words, threshold, count, kept)
        pack(kept, count, mask[start >> 3 :])


@kernel
def apply_packed(mask: Array, divisor: float, first: int, out: Array, x: Array) -> None:
    kept = scratch(np.uint8)
    for start in range(0, out.size, TILE):
        part = out[start : start + TILE]
        unpack(mask[(first + start) >> 3 :], part.size, kept)
        select(kept, onward(x, start), divisor, part)


@kernel
def _apply_unpacked(divisor: float, first: int, out: Array, x: Array, kept: Array) -> None:
    select(kept, x, divisor, out)


@kernel
def _multiply(factor: float, first: int, out: Array, given: Array) -> None:
    x = _input(given, out)
    for i in range(out.size):
        store(out, i, load(x, i) * working(x, factor))


def _memory_order(out: Array) -> list[int] | None:
    """The order of axes in which a permuted array, such as a channels-last one, is contiguous."""
    if out.size <= SMALL_CHUNK or out.flags.c_contiguous:
        return None
    order = sorted(range(out.ndim), key=lambda axis: -out.strides[axis])
    return order if out.transpose(order).flags.c_contiguous else None


def dropout(
    stream: Stream, threshold: int, x: Array, divisor: float, out: Array, mask: Array | None
) -> None:
    if _memory_order(out) and x.strides == out.strides:  # reorder the decisions, not the values
        mask = np.empty(-(-x.size // 8), np.uint8) if mask is None else mask
        draw_mask(stream, threshold, x.size, mask)
        apply_mask(mask, x.shape, x, divisor, out)
        return
    whole = (_NO_MASK if mask is None else mask,)  # a bare array would be cut into tiles
    draw(dropout_loop, stream, out, x, threshold, divisor, whole)


def draw_mask(stream: Stream, threshold: int, count: int, mask: Array) -> None:
    task = partial(_draw_mask, encode(stream), threshold, mask)
    host.for_each_chunk(count, SMALL_CHUNK, task)


def apply_mask(mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
    count, order = math.prod(noise), _memory_order(out)
    if count == x.size and not order:
        fill(partial(apply_packed, mask, divisor), out, x)
        return
    kept = np.unpackbits(mask, count=count, bitorder="little").reshape(noise)
    if order:
        out, x, kept = (each.transpose(order) for each in (out, x, np.broadcast_to(kept, x.shape)))
    fill(partial(_apply_unpacked, divisor), out, x, kept)


def multiply(x: Array, factor: float, out: Array) -> None:
    fill(partial(_multiply, factor), out, x)


_DTYPE: Any = None  # each format's copy of a kernel has its own


def _dropout(
    seed: int, threshold: int, divisor: float, x: int, out: int, mask: int, n: int
) -> None:
    source, target = array_at(x, n, _DTYPE), array_at(out, n, _DTYPE)
    stream, words, kept = scratch(np.uint64), scratch(np.uint32), scratch(np.uint8)
    stream[SEED], stream[CALL], stream[IS_FORCED] = seed, 0, False
    for start in range(0, n, TILE):
        part = target[start : start + TILE]
        next_words(words, stream, start, part.size, NOTHING)
        decide(words, threshold, part.size, kept)
        if x == out:
            select(kept, None, divisor, part)
        else:
            select(kept, source[start:], divisor, part)
        pack(kept, part.size, array_at(mask + (start >> 3), TILE >> 3, np.uint8))


def _apply_mask(divisor: float, x: int, out: int, mask: int, n: int) -> None:
    source, target, kept = array_at(x, n, _DTYPE), array_at(out, n, _DTYPE), scratch(np.uint8)
    for start in range(0, n, TILE):
        part = target[start : start + TILE]
        unpack(array_at(mask + (start >> 3), TILE >> 3, np.uint8), part.size, kept)
        select(kept, source[start:], divisor, part)


@functools.cache
def kernels(format_name: str) -> tuple[Callable[..., None], Callable[..., None]]:
    """`_dropout`, for call 0 of a seed's bits as an int64, and `_apply_mask`."""
    dtype = for_kernel(np.empty(0, FORMATS[format_name].dtype)).dtype
    forward, backward = (
        specialised(each, f"{each.__name__}_{format_name}", _DTYPE=dtype)
        for each in (_dropout, _apply_mask)
    )
    return entry_point(forward, 0, 0, 1.0, 0, 0, 0, 0), entry_point(backward, 1.0, 0, 0, 0, 0)
