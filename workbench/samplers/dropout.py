"""Dropout: drawing a mask in the noise shape and applying it."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from workbench.backends.protocol import Array, Backend, Shape, Stream
from workbench.samplers.arguments import NextStream, entries_of, flag, shape_argument
from workbench.samplers.mask import Mask, Settings, float_input, source_and_target
from workbench.samplers.outputs import fits
from workbench.samplers.shard import Shard, narrowed, of_noise, read_shard

NoiseShape: TypeAlias = int | Sequence[int | None] | None
Noise: TypeAlias = tuple[int | None, ...] | None


def read_noise_shape(noise_shape: NoiseShape) -> Noise:
    if noise_shape is None:
        return None
    entries = entries_of(noise_shape)
    lengths = shape_argument("noise_shape", [1 if entry is None else entry for entry in entries])
    return tuple(None if entry is None else n for entry, n in zip(entries, lengths, strict=True))


def resolve_noise_shape(noise_shape: NoiseShape, shape: Shape, whose: str = "x's") -> Shape:
    """Line the noise shape up with the last axes of x. None stands for the length of x's axis."""
    if noise_shape is None:
        return shape
    entries = entries_of(noise_shape)
    for axis in range(-len(entries), 0):
        if entries[axis] is None:
            entries[axis] = shape[axis] if -axis <= len(shape) else 1
    noise = shape_argument("noise_shape", entries)
    if not fits(noise, shape):
        raise ValueError(
            f"noise_shape {noise_shape} does not broadcast to {whose} shape {shape}; "
            "each entry must be 1, None or the length of that axis"
        )
    return noise


def local_noise(
    noise_shape: NoiseShape, shape: Shape, shard: Shard | None
) -> tuple[Shape, Shard | None]:
    """The shape of the decisions for an `x` of this shape, and their place in the global noise."""
    if shard is None:
        return shape if noise_shape is None else resolve_noise_shape(noise_shape, shape), None
    if shape != read_shard(shard).shape:
        hint = "; pass x[shard.index]" if shape == shard.global_shape else ""
        raise ValueError(
            f"x must be the shard's part, of shape {shard.shape}, but has shape {shape}{hint}"
        )
    own = of_noise(shard, resolve_noise_shape(noise_shape, shard.global_shape, "the global"))
    return own.shape, own


def _room_for_bits(backend: Backend, count: int) -> Array:
    return backend.empty((-(-count // 8),), np.dtype(np.uint8))


def mask_alone(
    backend: Backend, stream: Stream, settings: Settings, noise: Shape, own_noise: Shard | None
) -> Mask:
    """The mask that a call on this stream returned."""
    bits = None
    if settings.training:
        bits = _room_for_bits(backend, count := math.prod(noise))
        backend.draw_mask(narrowed(stream, own_noise), settings.threshold, count, bits)
    return Mask._from_bits(backend.choice, bits, noise, settings)


def drop(
    backend: Backend,
    stream: Stream,
    settings: Settings,
    x: Array,
    noise: Shape,
    out: Array,
    bits: Array | None,
) -> None:
    """Draw a mask and apply it. Only noise of the shape of `x` can do without `bits`."""
    if bits is None or (count := math.prod(noise)) == x.size:
        backend.dropout(stream, settings.threshold, x, settings.divisor, out, bits)
    else:
        backend.draw_mask(stream, settings.threshold, count, bits)
        backend.apply_mask(bits, noise, x, settings.divisor, out)


def dropout(
    backend: Backend,
    next_stream: NextStream,
    x: ArrayLike,
    settings: Settings,
    noise_shape: NoiseShape,
    out: Array | None,
    return_mask: bool,
    shard: Shard | None,
) -> tuple[Array, Mask | None]:
    values, return_mask = float_input(x, backend.device), flag("return_mask", return_mask)
    noise, own_noise = local_noise(noise_shape, values.shape, shard)
    source, target = source_and_target(backend, values, out)
    count, bits = math.prod(noise), None
    if settings.training and (return_mask or count != values.size):
        bits = _room_for_bits(backend, count)

    if settings.training:
        drop(backend, narrowed(next_stream(), own_noise), settings, source, noise, target, bits)
    else:
        backend.multiply(source, settings.factor, target)
    backend.device.hand_back((x,), out)
    mask = Mask._from_bits(backend.choice, bits, noise, settings) if return_mask else None
    return target if out is None else out, mask
