"""Dropout's settings, and its mask, which is stored at one bit for each decision."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from workbench import backends
from workbench.backends.protocol import Array, Backend, Device, Floats, Rule, Shape
from workbench.plumbing.eager import eager
from workbench.plumbing.formats import format_of
from workbench.samplers.arguments import (
    flag,
    real,
    require,
    require_probability,
    shape_of,
    show,
    small_array,
    within,
)
from workbench.samplers.outputs import FLOAT_NAMES, fits, matching, writable

#: Each spelling of a mode, and the spelling that is kept.
_MODES = {
    "upscale_in_train": "upscale_in_train",
    "downgrade_in_infer": "downgrade_in_infer",
    "downscale_in_infer": "downgrade_in_infer",
}


def read_chance(name: str, value: ArrayLike, device: Device) -> float:
    """Read one probability as a Python float."""
    if type(value) is float and 0 <= value <= 1:
        return value
    chance = real(name, value, device)
    if shape_of(chance):
        raise ValueError(f"{name} must be a single number, but has shape {chance.shape}")
    number = float(device.download(chance))
    require_probability(name, number)
    return number


class Settings(NamedTuple):
    """The rate, the mode and the training switch: all of a dropout call but its decisions."""

    rate: float
    mode: str = "upscale_in_train"
    training: bool = True

    @classmethod
    def read(cls, rate: ArrayLike, mode: str, training: bool, device: Device) -> Self:
        """Check the three as a caller gave them."""
        chance = read_chance("rate", rate, device)
        if not isinstance(mode, str) or mode not in _MODES:
            error = ValueError if isinstance(mode, str) else TypeError
            raise error(f"mode must be one of {', '.join(map(repr, _MODES))}, but is {show(mode)}")
        return cls(chance, _MODES[mode], flag("training", training))

    @property
    def threshold(self) -> int:
        """A word keeps its element if it reaches this: the least with word / 2**32 >= rate."""
        return math.ceil(self.rate * 2**32)

    @property
    def divisor(self) -> float:
        """Training divides each kept value by this."""
        return 1 - self.rate if self.mode == "upscale_in_train" and self.rate < 1 else 1.0

    @property
    def factor(self) -> float:
        """Inference multiplies every value by this."""
        return 1.0 if self.mode == "upscale_in_train" else 1 - self.rate


def float_input(x: ArrayLike, device: Device, name: str = "x") -> Array:
    """Read dropout's input, which must already be of a float format, into the device's memory."""
    array = device.adopt(name, x)
    if not format_of(array.dtype):
        raise TypeError(
            f"{name} must have dtype {FLOAT_NAMES}, but has dtype {array.dtype}; "
            "convert it first, for example with astype(np.float32)"
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return device.upload(array)


def source_and_target(backend: Backend, x: Array, out: Array | None) -> tuple[Array, Array]:
    """Return the arrays for a kernel to read and to write.

    They are either the very same elements, or do not overlap. An `x` that overlaps `out` in any
    other way is copied.
    """
    if out is None:
        return x, backend.empty(x.shape, x.dtype)
    device = backend.device
    target = matching(writable("out", out, device), x.shape, x.dtype)
    in_place = device.address(target) == device.address(x) and target.strides == x.strides
    return (x if in_place else device.apart_from(target, x)), target


def _read_kept(kept: ArrayLike | None, device: Device) -> Array:
    """Read the decisions for a `Mask`: booleans, or numbers that are all 0 or 1."""
    flags = device.adopt("kept", kept)
    if flags.dtype.kind not in "biuf":
        raise TypeError(f"kept must be an array of booleans, but is {show(kept)}")

    def check(values: Array) -> None:
        require((values == 0) | (values == 1), "kept must hold only 0 and 1", kept=values)

    if flags.dtype != bool:
        device.enforce(Rule(check, (flags,), [within(flags, 0, 1, whole=True)]))
    return flags


class Mask:
    """Which elements a dropout call kept, and how it scaled them.

    `apply(x)` repeats the call. Dropout is linear, so `apply(grad)` is its gradient too.
    Get one from `dropout(..., return_mask=True)`, or build one from booleans. With
    `training=False` nothing is dropped, and `kept` may be None. A mask from a generator runs on
    its backend. One built from booleans runs on the GPU if they, or `x`, are there.

    >>> Mask([True, False, True], rate=0.5).apply([1.0, 2.0, 3.0])
    array([2., 0., 6.])
    """

    @eager
    def __init__(
        self,
        kept: ArrayLike | None,
        rate: ArrayLike,
        *,
        mode: str = "upscale_in_train",
        training: bool = True,
    ) -> None:
        self._backend = backends.needed_for(kept, rate)
        device = backends.load(self._backend or "numpy").device
        self._settings = Settings.read(rate, mode, training, device)
        flags = _read_kept(True if kept is None and not self.training else kept, device)
        self._shape = flags.shape
        self._bits: Array | None = None
        if self.training:
            # Rate 1 keeps nothing, whatever `kept` says.
            self._bits = device.pack(flags if self.rate < 1 else 0.0, flags.shape)
            device.hand_back((kept,))

    @classmethod
    def _from_bits(cls, backend: str, bits: Array | None, shape: Shape, settings: Settings) -> Self:
        """Wrap bits that a kernel has packed, with no checks. `bits` is None for inference."""
        mask = cls.__new__(cls)
        mask._backend = backend
        mask._bits = bits
        mask._shape = shape
        mask._settings = settings
        return mask

    @property
    def rate(self) -> float:
        """This is the chance of dropping that was asked for, not the share that was dropped."""
        return self._settings.rate

    @property
    def mode(self) -> str:
        """This is "upscale_in_train" or "downgrade_in_infer", however the mode was spelled."""
        return self._settings.mode

    @property
    def training(self) -> bool:
        """If this is False, the mask drops nothing, and scales as its mode does in inference."""
        return self._settings.training

    @property
    def shape(self) -> Shape:
        """This is the noise shape, that of the decisions, which may be smaller than x's."""
        return self._shape

    @property
    @eager
    def kept(self) -> Array:
        """This is a new bool array in the noise shape. For inference it is all true."""
        return backends.load(self._backend or "numpy").device.unpack(self._bits, self._shape)

    @property
    def nbytes(self) -> int:
        """The stored bits take this many bytes, which is 0 for inference."""
        return 0 if self._bits is None else self._bits.nbytes

    @eager
    def apply(self, x: ArrayLike, *, out: Array | None = None) -> Floats:
        """Drop and scale `x`, whose shape the noise shape must broadcast to."""
        backend = backends.load(self._backend or backends.needed_for(x))
        # A small, plain array goes straight to compiled code, as small calls do in fast_path.py.
        small = small_array(x) if out is None and self._bits is not None else None
        if small is not None and small.shape == self._shape:
            fill = backend.prepare("apply_mask", small.dtype)
            if fill is not None:
                result = np.empty(small.shape, small.dtype)
                fill(result.ravel(), small.ravel(), self._bits, self._settings.divisor)
                return result
        values = float_input(x, backend.device)
        if not fits(self._shape, values.shape):
            raise ValueError(
                f"the mask's shape {self._shape} does not broadcast to x's shape {values.shape}"
            )
        source, target = source_and_target(backend, values, out)
        if self._bits is None:
            backend.multiply(source, self._settings.factor, target)
        else:
            backend.apply_mask(self._bits, self._shape, source, self._settings.divisor, target)
        backend.device.hand_back((x,), out)
        return target if out is None else out

    def __repr__(self) -> str:
        return (
            f"Mask(shape={self._shape}, rate={self.rate}, mode={self.mode!r}, "
            f"training={self.training})"
        )
