"""A draw: the record of one use of randomness by a model."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workbench.validation.models.calling import WHOLE_MODEL

#: How a draw was seen.
#:   "operator"   a random operator of PyTorch's ran, or our dropout did
#:   "generator"  a generator of another library, such as NumPy's, changed its state
#:   "imported"   a tensor that came from outside PyTorch during the step was applied to the data
#:   "stored"     a tensor that was made before the step was applied to the data
#:   "layer"      a dropout layer ran, and its mask was read from its output
Sighting: TypeAlias = Literal["operator", "generator", "imported", "stored", "layer"]

#: This many values are kept of each draw, to compare it with the others.
SAMPLE_SIZE = 4096


def is_within(name: str, outer: str) -> bool:
    """Whether a module is the module called `outer`, or a part of it."""
    return outer in (WHOLE_MODEL, name) or name.startswith(f"{outer}.")


class Place(NamedTuple):
    """Where draws are made: the name of a module, and a line of source."""

    module: str
    line: str

    def __str__(self) -> str:
        return f"{self.module} ({self.line})"


@dataclass
class Draw:
    """One use of randomness, in one step."""

    place: Place
    step: int
    sighting: Sighting
    #: What made the noise, as a user would say it: "dropout", "randn_like" or "np.random".
    maker: str
    #: A hash of the generator's state. Two draws with one fingerprint use the same random words.
    fingerprint: bytes | None = None
    #: Whether the generator is one of PyTorch's global ones, and its seed if it is the CPU's.
    is_global: bool = False
    global_seed: int | None = None
    #: The first values of the noise, with NaN for each that could not be seen.
    sample: NDArray[np.float32] | None = field(default=None, repr=False)
    #: If the noise is a mask, the number of its *decisions*, each of which drops or keeps one
    #: element or one shared group, and the number of those that drop.
    decisions: int = 0
    dropped: int = 0
    #: The first of those decisions, with True for a drop, and whether a drop gives a zero.
    mask: NDArray[np.bool_] | None = field(default=None, repr=False)
    drops_to_zero: bool = False
    #: The module in which the noise was first applied to the data, and whether that changed it.
    applied_in: str | None = None
    has_effect: bool = False
    #: The floats that are written in the function that made the draw. One may be its rate.
    numbers_in_code: tuple[float, ...] = ()
    #: Whether the draw is a part of a larger operator, such as attention.
    is_fused: bool = False


def fingerprint_of(state: bytes) -> bytes:
    return hashlib.blake2b(state, digest_size=16).digest()


def sample_of(noise: Tensor) -> NDArray[np.float32]:
    """Copy the first values of some noise."""
    first = noise.detach().reshape(-1)[:SAMPLE_SIZE]
    real = first.real if first.is_complex() else first
    return np.array(real.to("cpu", torch.float32).numpy())


def constant_axes(noise: Tensor) -> tuple[int, ...]:
    """Return the axes along which nothing changes, since their elements share one decision."""
    return tuple(
        axis
        for axis, length in enumerate(noise.shape)
        if length > 1 and bool((noise == noise.narrow(axis, 0, 1)).all())
    )


def without_copies(noise: Tensor, shared_axes: tuple[int, ...]) -> Tensor:
    """Keep one element along each of these axes."""
    return noise[tuple(slice(1 if axis in shared_axes else None) for axis in range(noise.ndim))]
