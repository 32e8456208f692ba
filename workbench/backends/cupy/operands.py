"""Packing streams and arrays into the C structs that kernels take.

One kernel serves a scalar, a contiguous array, a transposed view and a broadcast row, because each
reaches it as an *operand*: an address, a dtype, and a list of axes with their lengths and strides.
From those a thread works out where its element lies. That is slow beside the few instructions that
a uniform takes, so the commonest kernels also have a *plain* variant, for scalar parameters and
contiguous arrays.
"""

import functools
import struct
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from workbench.backends.cupy.card import Card, Struct
from workbench.backends.cupy.sources import C_TYPES, MAX_DIMS, TYPES, name_of
from workbench.backends.protocol import Array, Parameter, Part, Shape, Stream

#: Pairs of a length and a stride, with the innermost axis first.
Axes: TypeAlias = tuple[tuple[int, int], ...]

# These mirror `Stream` in philox.cuh, `Operand` in arrays.cuh, the start of `Part` in parts.cuh,
# and `Deal` in dropout.cu.
_STREAM = struct.Struct("=3Q4I")
_OPERAND_HEAD = struct.Struct("=Qdi")
_OPERAND_AXES = struct.Struct(f"=i{2 * MAX_DIMS}q")
_PART = struct.Struct("=2q")
_DEAL = struct.Struct("=3q")
#: The part of an unsharded call. A kernel never reads an outermost axis's length, so any will do.
_WHOLE = Part(0, ((1, 1),))


def encode(stream: Stream) -> Struct:
    fixed = stream.fixed_block
    return Struct(_STREAM.pack(stream.seed, stream.call, fixed is not None, *(fixed or (0,) * 4)))


@functools.lru_cache(1024)
def _axes(array_shape: Shape, strides: Shape, shape: Shape) -> Axes:
    """Return the axes that walk an array in C order, once it is broadcast to `shape`.

    Neighbours are merged where they can be, since each axis costs a thread a division.
    """
    axes: list[tuple[int, int]] = []
    for axis in range(-1, -len(shape) - 1, -1):
        stride = strides[axis] if -axis <= len(array_shape) and array_shape[axis] != 1 else 0
        if shape[axis] == 1:
            continue
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (axes[-1][0] * shape[axis], axes[-1][1])
        else:
            axes.append((shape[axis], stride))
    return tuple(axes)


@functools.lru_cache(1024)
def _packed_axes(axes: Axes) -> bytes:
    lengths, strides = zip(*axes, *[(1, 0)] * (MAX_DIMS - len(axes)), strict=True)
    return _OPERAND_AXES.pack(len(axes), *lengths, *strides)


def _pack(address: int, scalar: float, code: int, axes: Axes) -> bytes:
    return _OPERAND_HEAD.pack(address, scalar, code) + _packed_axes(axes)


@functools.lru_cache(1024)
def encode_part(part: Part | None) -> Struct:
    part = part or _WHOLE
    steps = _pack(0, 0.0, 0, tuple(part.axes))
    return Struct(_PART.pack(part.first, part.is_whole_blocks) + steps)


def operand(card: Card, value: Parameter, shape: Shape | None = None) -> Struct:
    """Pack a scalar, or an array broadcast to `shape`. An array on the host is uploaded."""
    if isinstance(value, float):
        return Struct(_pack(0, value, 0, ()))
    if isinstance(
        value, np.uint64
    ):  # A double would round it, so its bits take the double's place.
        blank = _pack(0, 0.0, 0, ())
        return Struct(blank[:8] + value.tobytes() + blank[16:])
    array = card.upload(value)
    axes = _axes(array.shape, array.strides, array.shape if shape is None else shape)
    return Struct(
        _pack(card.address(array), 0.0, TYPES.index(name_of(array.dtype)), axes), (array,)
    )


def row_starts(card: Card, array: Array) -> Struct:
    """Pack an operand whose elements are the first of each row of an array on the card."""
    axes = _axes(array.shape[:-1], array.strides[:-1], array.shape[:-1])
    return Struct(
        _pack(card.address(array), 0.0, TYPES.index(name_of(array.dtype)), axes), (array,)
    )


def bit_offsets(noise: Shape, shape: Shape) -> Struct:
    """Pack an operand with no data, whose offsets number a mask's bits, broadcast to `shape`."""
    strides = [1] * len(noise)
    for axis in reversed(range(len(noise) - 1)):
        strides[axis] = strides[axis + 1] * noise[axis + 1]
    return Struct(_pack(0, 0.0, 0, _axes(noise, tuple(strides), shape)))


class Deal(NamedTuple):
    """How dropout's groups of 8 elements are dealt out to threads. See kernels/dropout.cu."""

    across: int
    along: int
    threads: int

    @classmethod
    def of(cls, array: Array) -> Self:
        """Deal across the axis whose elements lie closest together in memory."""
        along = 1
        for length, stride in _axes(array.shape, array.strides, array.shape):
            if along >= 8 and abs(stride) == array.dtype.itemsize and array.size:
                return cls(length, along, array.size // along * -(-along // 8))
            along *= length
        return cls(1, array.size, -(-array.size // 8))

    @property
    def struct(self) -> Struct:
        return Struct(_DEAL.pack(*self))


def is_contiguous(array: Array) -> bool:
    axes = _axes(array.shape, array.strides, array.shape)
    return axes in ((), ((array.size, array.dtype.itemsize),))


def is_plain(card: Card, arrays: tuple[Array, ...], parameters: tuple[Any, ...] = ()) -> bool:
    """Whether the parameters are scalars, and the arrays can be moved 16 bytes at a time."""
    return all(isinstance(parameter, float) for parameter in parameters) and all(
        is_contiguous(array) and card.address(array) % 16 == 0 for array in arrays
    )


def variant(kernel: str, out: Array, plain: bool) -> str:
    """Name the instance of a kernel's template that writes `out`: "normal<F32, true>", say."""
    return f"{kernel}<{C_TYPES[name_of(out.dtype)]}, {str(plain).lower()}>"
