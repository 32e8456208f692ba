"""How one kernel comes to serve any layout, any float format, and scalar or array operands.

A loop vectorises best on flat, contiguous arrays, and each new type of argument costs a
compilation. But a user's arrays may be transposed, strided or broadcast, and may hold 16-bit
floats, which Numba lacks. The gap is closed from both sides.

The first half of this file runs in Python, before and after a kernel. `read_chunk` presents a chunk
of any array as a flat one: a view if the array is contiguous, and otherwise a copy. `write_chunk`
copies a flat chunk back. Elements are always counted in C order, the last axis fastest.

The second half runs inside kernels. A loop that says `load(p, i)` and `store(out, i, x)` in place
of `p[i]` and `out[i] = x` works whether p is a scalar or an array, and whatever the float format.
The choice is made from the types when the kernel is compiled, so it costs nothing at run time.
"""

import math
from collections.abc import Callable, Iterator
from operator import setitem
from typing import Any

import numpy as np
from numba import types

from workbench.backends.numba.engine.compile import Number, by_type, helper
from workbench.backends.numba.engine.llvm import either, reinterpret
from workbench.backends.protocol import Array, Parameter, Shape
from workbench.plumbing.formats import FORMATS

#: The fewest cheap values that are worth waking a thread for, and so the usual unit of a chunk.
#: Its multiples start on whole Philox blocks, and on whole bytes of a dropout mask.
SMALL_CHUNK = 2**16

#: Numba has no 16-bit floats. Kernels get their bits, as records whose field names the format.
_RECORDS = {
    name: np.dtype([(name, np.uint16)], align=True) for name in FORMATS if FORMATS[name].bits == 16
}


def for_kernel(flat: Array) -> Array:
    """View a flat array of 16-bit floats as records. Return any other array unchanged."""
    record = _RECORDS.get(flat.dtype.type.__name__) if flat.itemsize == 2 else None
    return flat if record is None else np.frombuffer(flat, record)


def _slabs(array: Array, start: int, stop: int) -> Iterator[Array]:
    """Yield rectangular views that cover elements `start` to `stop` of `array`, in C order.

    Elements 2 to 9 of a 3 × 4 array, for example, are array[0, 2:], array[1:2] and array[2, :1].
    NumPy can copy each such slab in one call.
    """
    row_size = math.prod(array.shape[1:])
    while start < stop:
        row, offset = divmod(start, row_size)
        whole_rows = 0 if offset else (stop - start) // row_size
        if whole_rows:
            yield array[row : row + whole_rows]
            start += whole_rows * row_size
        else:
            end = min(stop - row * row_size, row_size)
            yield from _slabs(array[row], offset, end)
            start = row * row_size + end


def _paired(array: Array, start: int, flat: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each slab of `array` from element `start` on, with the matching part of `flat`."""
    done = 0
    for slab in _slabs(np.atleast_1d(array), start, start + flat.size):
        yield slab, flat[done : done + slab.size].reshape(slab.shape)
        done += slab.size


def is_plain(array: Array, shape: Shape) -> bool:
    """Return whether `array` has this shape, and is contiguous and aligned, as kernels need."""
    flags = array.flags
    return array.shape == shape and flags.c_contiguous and flags.aligned


def read_only(array: Array) -> Array:
    """Return a read-only view.

    Numba treats read-only and writable arrays as different types. Passing every input as read-only
    saves compiling a kernel for both.
    """
    view = array.view()
    view.setflags(write=False)
    return view


def read_chunk(operand: Parameter, shape: Shape, start: int, stop: int) -> Parameter:
    """Return elements `start` to `stop` of `operand`, broadcast to `shape`, for a kernel to read.

    An operand that is no array is returned unchanged.
    """
    if not isinstance(operand, np.ndarray):
        return operand
    if is_plain(operand, shape):
        flat = operand.ravel()[start:stop]
    else:
        flat = np.empty(stop - start, operand.dtype)
        for slab, part in _paired(np.broadcast_to(operand, shape), start, flat):
            part[...] = slab
    flat.setflags(write=False)  # `read_only` gives the reason.
    return for_kernel(flat)


def write_chunk(flat: Array, out: Array, start: int) -> None:
    """Copy the chunk `flat` into `out`, from element `start` on."""
    for slab, part in _paired(out, start, flat):
        slab[...] = part


@helper
def from_half(half: Number) -> Number:
    """Return the float32 that a float16's bits stand for.

    A float16 has 5 bits of exponent with a bias of 15, and 10 bits of fraction. A float32 has 8
    with a bias of 127, and 23. So the bits move 13 places to the left, and the exponent grows by
    112.
    """
    magnitude = np.int32(half & 0x7FFF)
    bits = np.int32((magnitude << 13) + (112 << 23))
    if magnitude >= 0x7C00:  # An infinity or a NaN keeps an exponent of all ones.
        bits = np.int32(bits | 0x7F800000)
    if magnitude < 0x400:  # A subnormal counts multiples of 2**-24.
        bits = reinterpret(np.float32(magnitude) * np.float32(2.0**-24))
    return reinterpret(np.int32(bits | ((np.int32(half) & 0x8000) << 16)))


@helper
def to_half(x: Number) -> Number:
    """Return the bits of the float16 nearest to a float32, with ties going to even."""
    bits = reinterpret(x)
    magnitude = np.int32(bits & 0x7FFFFFFF)
    # Adding just under half of the last kept bit, plus 1 if that bit is set, rounds ties to even.
    half = np.int32(np.int32(magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13)
    if magnitude >= (143 << 23):  # From 2**16 on, the result is infinite, or else a NaN.
        half = np.int32(0x7E00 if magnitude > 0x7F800000 else 0x7C00)
    if magnitude < (113 << 23):
        # Below 2**-14 the result is subnormal. float32 values just above 1/2 are 2**-24 apart, as
        # float16 subnormals are, so adding 1/2 does the rounding. 126 << 23 is the bits of 1/2.
        half = np.int32(reinterpret(abs(x) + np.float32(0.5)) - (126 << 23))
    return np.uint16(half | ((bits >> 16) & 0x8000))


@helper
def from_bfloat(bits: Number) -> Number:
    """Return the float32 that a bfloat16's bits stand for. They are that float32's top half."""
    return reinterpret(np.int32(np.int32(bits) << 16))


@helper
def to_bfloat(x: Number) -> Number:
    """Return the bits of the bfloat16 nearest to a float32, with ties going to even.

    Rounding a NaN's bits could turn it into another value, so every NaN becomes the usual one,
    0x7FC0.
    """
    bits = reinterpret(x)
    return either(x == x, np.uint16(np.int32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16), 0x7FC0)


#: For each 16-bit format, these convert its bits to float32, and a float32 to the nearest bits.
WIDENINGS = {"float16": from_half, "bfloat16": from_bfloat}
NARROWINGS = {"float16": to_half, "bfloat16": to_bfloat}


@by_type
def load(source: Any, i: Any) -> Callable[..., Any]:
    """Return source[i], with a 16-bit float widened to float32. A scalar is the same at every i."""
    if not isinstance(source, types.Array):
        return lambda source, i: source
    if not isinstance(source.dtype, types.Record):
        return lambda source, i: source[i]
    (name,) = source.dtype.fields
    widen = WIDENINGS[name]
    return lambda source, i: widen(source[i][name])


@by_type
def store(out: Any, i: Any, x: Any) -> Callable[..., Any]:
    """Set out[i] to x, rounded to the nearest value of the format of `out`."""
    if not isinstance(out.dtype, types.Record):
        return lambda out, i, x: setitem(out, i, x)
    (name,) = out.dtype.fields
    narrow = NARROWINGS[name]

    def store_bits(out: Array, i: int, x: Number) -> None:
        out[i][name] = narrow(x)

    return store_bits


@by_type
def in_precision_of(array: Any, x: Any) -> Callable[..., Any]:
    """Convert x to the working precision of `array`: float64 for float64, and else float32."""
    if array.dtype == types.float64:
        return lambda array, x: np.float64(x)
    return lambda array, x: np.float32(x)


@by_type
def slice_from(source: Any, start: Any) -> Callable[..., Any]:
    """Return source[start:] for an array, and anything else unchanged."""
    if isinstance(source, types.Array):
        return lambda source, start: source[start:]
    return lambda source, start: source


@by_type
def slice_each_from(sources: Any, start: Any) -> Callable[..., Any]:
    """Apply `slice_from` to each entry of a tuple.

    A compiled loop cannot walk over a tuple of mixed types, so this recurses at compile time.
    """
    if not any(isinstance(source, types.Array) for source in sources):
        return lambda sources, start: sources
    if isinstance(sources[0], types.Array):
        return lambda sources, start: (sources[0][start:], *slice_each_from(sources[1:], start))
    return lambda sources, start: (sources[0], *slice_each_from(sources[1:], start))
