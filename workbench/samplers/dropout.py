"""Dropout: drawing a mask in the noise shape, and applying it.

A *decision* keeps or drops, and the *noise shape* is the shape of the array of decisions. Usually
it is the shape of x. Where it has a 1, the elements along that axis share a decision: for x of
shape (8, 16, 32), the noise shape (8, 1, 32) has 256 decisions, each for 16 elements. Decision i
takes word i of the call.

With a shard, x is one worker's part and the noise shape is that of the whole. The worker draws only
the decisions that its part needs, and they are themselves a shard of the whole noise.
"""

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

#: A noise shape as a caller may give it, and as `read_noise_shape` returns it.
NoiseShape: TypeAlias = int | Sequence[int | None] | None
Noise: TypeAlias = tuple[int | None, ...] | None


def read_noise_shape(noise_shape: NoiseShape) -> Noise:
    """Check a noise shape before any x is known, and return it as a tuple that keeps its Nones."""
    if noise_shape is None:
        return None
    entries = entries_of(noise_shape)
    lengths = shape_argument("noise_shape", [1 if entry is None else entry for entry in entries])
    return tuple(None if entry is None else n for entry, n in zip(entries, lengths, strict=True))


def resolve_noise_shape(noise_shape: NoiseShape, shape: Shape, whose: str = "x's") -> Shape:
    """Line a noise shape up with the last axes of `shape`, and put lengths in place of Nones.

    `whose` says in an error which array has that shape.
    """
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
    """Return the shape of the decisions for an x of this shape, and their shard of the whole noise.

    Without a `shard`, the second result is None.
    """
    if shard is None:
        return shape if noise_shape is None else resolve_noise_shape(noise_shape, shape), None
    if shape != read_shard(shard).shape:
        hint = "; pass x[shard.index]" if shape == shard.global_shape else ""
        raise ValueError(
            f"x must be the shard's part, of shape {shard.shape}, but has shape {shape}{hint}"
        )
    noise_shard = of_noise(
        shard, resolve_noise_shape(noise_shape, shard.global_shape, "the global")
    )
    return noise_shard.shape, noise_shard


def _room_for_bits(backend: Backend, count: int) -> Array:
    return backend.empty((-(-count // 8),), np.dtype(np.uint8))


def mask_alone(
    backend: Backend, stream: Stream, settings: Settings, noise: Shape, noise_shard: Shard | None
) -> Mask:
    """Draw again the mask of the dropout call that used `stream`, without its input."""
    bits = None
    if settings.training:
        count = math.prod(noise)
        bits = _room_for_bits(backend, count)
        backend.draw_mask(narrowed(stream, noise_shard), settings.threshold, count, bits)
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
    """Draw a mask, and write `x` with the mask applied to `out`.

    `bits` receives the mask. It may be None only if each element has a decision to itself.
    """
    if bits is None or math.prod(noise) == x.size:
        backend.dropout(stream, settings.threshold, x, settings.divisor, out, bits)
    else:
        backend.draw_mask(stream, settings.threshold, math.prod(noise), bits)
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
    """Make a call of `Generator.dropout`. Return the result, and the mask or None."""
    values = float_input(x, backend.device)
    return_mask = flag("return_mask", return_mask)
    noise, noise_shard = local_noise(noise_shape, values.shape, shard)
    source, target = source_and_target(backend, values, out)
    count = math.prod(noise)
    bits = None
    if settings.training and (return_mask or count != values.size):
        bits = _room_for_bits(backend, count)

    if settings.training:
        stream = narrowed(next_stream(), noise_shard)
        drop(backend, stream, settings, source, noise, target, bits)
    else:
        backend.multiply(source, settings.factor, target)
    backend.device.hand_back((x,), out)
    mask = Mask._from_bits(backend.choice, bits, noise, settings) if return_mask else None
    return target if out is None else out, mask
