"""Noise shapes and shards as lists of integers, which an operator's schema can hold."""

from collections.abc import Sequence
from typing import TypeAlias

from workbench.backends.protocol import Shape
from workbench.samplers.dropout import Noise
from workbench.samplers.shard import Shard

Ints: TypeAlias = Sequence[int] | None
_ANY_LENGTH = -1


def encode_noise(noise_shape: Noise) -> Ints:
    return None if noise_shape is None else [_ANY_LENGTH if n is None else n for n in noise_shape]


def decode_noise(noise: Ints) -> Noise:
    return None if noise is None else tuple(None if n == _ANY_LENGTH else n for n in noise)


def decisions(shape: Shape, noise: Ints) -> Shape:
    """Their shape: that of the tensor, but 1 along each axis that shares them."""
    if noise is None:
        return shape
    pairs = zip(noise[::-1], shape[::-1], strict=False)
    return tuple(1 if given == 1 else length for given, length in pairs)[::-1]


def encode_shard(shard: Shard) -> Ints:
    axes = zip(shard.global_shape, shard.index, strict=True)
    return [n for length, own in axes for n in (length, own.start, own.stop, own.step)]


def decode_shard(place: Ints) -> Shard | None:
    if place is None:
        return None
    return Shard(place[::4], list(map(slice, place[1::4], place[2::4], place[3::4])))
