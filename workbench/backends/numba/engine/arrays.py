"""Helpers that let one kernel serve every float format, and scalar or array operands.

Flat, contiguous chunks of arrays that may have any layout.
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

#: Numba has no 16-bit floats. Kernels get their bits, as records whose field names the format.
_RECORDS = {
    name: np.dtype([(name, np.uint16)], align=True) for name in FORMATS if FORMATS[name].bits == 16
}


def for_kernel(flat: Array) -> Array:
    record = _RECORDS.get(flat.dtype.type.__name__) if flat.itemsize == 2 else None
    return flat if record is None else np.frombuffer(flat, record)


@helper
def from_half(half: Number) -> Number:
    """The float32 value of a float16's bits."""
    magnitude = np.int32(half & 0x7FFF)
    bits = np.int32((magnitude << 13) + (112 << 23))  # the exponents' biases differ by 112
    if magnitude >= 0x7C00:
        bits = np.int32(bits | 0x7F800000)
    if magnitude < 0x400:
        bits = reinterpret(np.float32(magnitude) * np.float32(2.0**-24))
    return reinterpret(np.int32(bits | ((np.int32(half) & 0x8000) << 16)))


@helper
def to_half(x: Number) -> Number:
    """The bits of the float16 nearest to a float32, with ties going to even."""
    bits = reinterpret(x)
    magnitude = np.int32(bits & 0x7FFFFFFF)
    half = np.int32(np.int32(magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13)
    if magnitude >= (143 << 23):
        half = np.int32(0x7E00 if magnitude > 0x7F800000 else 0x7C00)
    if magnitude < (113 << 23):
        # float32 values next to 1/2 are 2**-24 apart, as float16 subnormals are.
        half = np.int32(reinterpret(abs(x) + np.float32(0.5)) - (126 << 23))
    return np.uint16(half | ((bits >> 16) & 0x8000))


@helper
def from_bfloat(bits: Number) -> Number:
    return reinterpret(np.int32(np.int32(bits) << 16))


@helper
def to_bfloat(x: Number) -> Number:
    """The bits of the bfloat16 nearest to a float32, with ties going to even."""
    bits = reinterpret(x)
    return either(x == x, np.uint16(np.int32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16), 0x7FC0)


#: For each 16-bit format: from its bits to float32, and back to the nearest.
WIDENINGS = {"float16": from_half, "bfloat16": from_bfloat}
NARROWINGS = {"float16": to_half, "bfloat16": to_bfloat}


@by_type
def load(source: Any, i: Any) -> Callable[..., Any]:
    """source[i], with a 16-bit float widened to float32. A scalar is the same at every i."""
    if not isinstance(source, types.Array):
        return lambda source, i: source
    if not isinstance(source.dtype, types.Record):
        return lambda source, i: source[i]
    (name,) = source.dtype.fields
    widen = WIDENINGS[name]
    return lambda source, i: widen(source[i][name])


@by_type
def store(out: Any, i: Any, x: Any) -> Callable[..., Any]:
    """out[i] = x, rounded to the nearest value of its format."""
    if not isinstance(out.dtype, types.Record):
        return lambda out, i, x: setitem(out, i, x)
    (name,) = out.dtype.fields
    narrow = NARROWINGS[name]

    def store_bits(out: Array, i: int, x: Number) -> None:
        out[i][name] = narrow(x)

    return store_bits


@by_type
def working(array: Any, x: Any) -> Callable[..., Any]:
    """x in the precision that the elements of `array` are computed in."""
    if array.dtype == types.float64:
        return lambda array, x: np.float64(x)
    return lambda array, x: np.float32(x)


@by_type
def onward(source: Any, start: Any) -> Callable[..., Any]:
    """source[start:], or a scalar as it is."""
    if isinstance(source, types.Array):
        return lambda source, start: source[start:]
    return lambda source, start: source


@by_type
def each_onward(sources: Any, start: Any) -> Callable[..., Any]:
    """`onward` for each of a tuple."""
    if not any(isinstance(source, types.Array) for source in sources):
        return lambda sources, start: sources
    if isinstance(sources[0], types.Array):
        return lambda sources, start: (sources[0][start:], *each_onward(sources[1:], start))
    return lambda sources, start: (sources[0], *each_onward(sources[1:], start))


#: Values in a chunk that must be copied, and the fewest cheap values worth waking a thread for.
#: Its multiples start on whole Philox blocks and on whole bytes of a mask.
SMALL_CHUNK = 2**16


def _slabs(array: Array, start: int, stop: int) -> Iterator[Array]:
    """Rectangular views that cover elements start to stop of `array`, in C order."""
    inner = math.prod(array.shape[1:])
    while start < stop:
        row, offset = divmod(start, inner)
        whole_rows = 0 if offset else (stop - start) // inner
        if whole_rows:
            yield array[row : row + whole_rows]
            start += whole_rows * inner
        else:
            end = min(stop - row * inner, inner)
            yield from _slabs(array[row], offset, end)
            start = row * inner + end


def _paired(array: Array, start: int, flat: Array) -> Iterator[tuple[Array, Array]]:
    """Each slab of `array` from element `start` on, with the matching part of `flat`."""
    done = 0
    for slab in _slabs(np.atleast_1d(array), start, start + flat.size):
        yield slab, flat[done : done + slab.size].reshape(slab.shape)
        done += slab.size


def is_plain(array: Array, shape: Shape) -> bool:
    flags = array.flags
    return array.shape == shape and flags.c_contiguous and flags.aligned


def read_only(array: Array) -> Array:
    """Inputs all go in so, since Numba would compile a writable one as another type."""
    view = array.view()
    view.setflags(write=False)
    return view


def read(operand: Parameter, shape: Shape, start: int, stop: int) -> Parameter:
    """Elements start to stop of `operand` broadcast to `shape`. A scalar stays a scalar."""
    if not isinstance(operand, np.ndarray):
        return operand
    if is_plain(operand, shape):
        flat = operand.ravel()[start:stop]
    else:
        flat = np.empty(stop - start, operand.dtype)
        for slab, part in _paired(np.broadcast_to(operand, shape), start, flat):
            part[...] = slab
    flat.setflags(write=False)  # see `read_only`
    return for_kernel(flat)


def write(flat: Array, out: Array, start: int) -> None:
    """Copy a chunk into `out`, from element `start` on."""
    for slab, part in _paired(out, start, flat):
        slab[...] = part
