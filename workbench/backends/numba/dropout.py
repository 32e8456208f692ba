"""Dropout. A tile's decisions are held one to a byte, and packed only for a stored mask."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba import threads
from workbench.backends.numba.chunks import SMALL_CHUNK
from workbench.backends.numba.elementwise import draw, elementwise, fill
from workbench.backends.numba.intrinsics import either, scratch
from workbench.backends.numba.jit import by_type, helper, kernel, step
from workbench.backends.numba.operands import load, onward, store, working
from workbench.backends.numba.parts import next_words
from workbench.backends.numba.prefetch import NOTHING
from workbench.backends.numba.tiles import TILE, encode
from workbench.backends.protocol import Array, Shape, Stream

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
    threads.for_each_chunk(count, SMALL_CHUNK, task)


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
