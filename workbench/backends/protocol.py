"""What a backend must offer. Arguments arrive checked, so a kernel never refuses anything."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.backends.stream import Part as Part
from workbench.backends.stream import Stream as Stream

#: A NumPy array, or a CuPy array, which shared code asks only for its shape, strides and dtype.
Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
#: A float, or an array that broadcasts to the output: float64 on the host, any dtype on a GPU.
Parameter: TypeAlias = Any


class BackendUnavailableError(RuntimeError):
    """This machine lacks something that a backend needs. The message says what to install."""


class Rows(NamedTuple):
    """Categorical distributions, one to a row of a contiguous float32 or float64 matrix."""

    kind: Literal["probs", "weights", "logits"]
    values: Array
    maxima: Array

    @property
    def weight_bits(self) -> int:
        """The bits that an integer weight may have if a row's sum is to stay under 2**63."""
        return 63 - int(self.values.shape[1] - 1).bit_length()


class Screen(NamedTuple):
    """A test of every element of some arrays, by a kernel in cupy/kernels/screen.cu."""

    kernel: Literal["range", "bounds", "spread", "samples"]
    arrays: tuple[Parameter, ...]
    constants: tuple[float, ...]


class Device(Protocol):
    """What a backend with its own memory does in place of NumPy."""

    def adopt(self, name: str, value: Any) -> Array:
        """Any library's device array as one of ours that shares its memory."""

    def hand_back(self, values: Iterable[Any]) -> None:
        """Make the libraries that own these device arrays wait for the kernels launched so far."""

    def upload(self, array: Array) -> Array:
        """A host array on the device. A device array stays as it is."""

    def download(self, array: Array) -> Array: ...

    def address(self, array: Array) -> int: ...

    def may_share_memory(self, first: Array, second: Array) -> bool: ...

    def converted(self, array: Array, dtype: np.dtype[Any], *, copy: bool) -> Array:
        """`array`, contiguous and of this dtype."""

    def summarise(self, matrix: Array) -> tuple[Array, Array, Array]:
        """Each row's maximum (NaN if it has one), minimum and sum."""

    def passes(self, screens: Sequence[Screen]) -> bool:
        """Run the screens, and read back one status for all."""

    def pack(self, kept: Parameter, shape: Shape) -> Array: ...

    def unpack(self, mask: Array | None, shape: Shape) -> Array:
        """Booleans from a mask's bits. No mask keeps everything."""

    def gradient(
        self, rows: Rows, samples: Array, incoming: Parameter, base: Parameter, out: Array
    ) -> None:
        """Write `base` plus the gradient that `categorical_grad` describes."""


class Backend(Protocol):
    """Kernels write into `out`, which has any strides and overlaps no input unless it is `x`."""

    name: str

    @property
    def device(self) -> Device | None:
        """None for a backend that works in the host's memory."""

    def versions(self) -> dict[str, str]:
        """The libraries and hardware in use, by name."""

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array: ...

    def summarise(self, matrix: Array, kind: str) -> tuple[Array, Array, Array]:
        """Host rows' maxima (NaN where there is one), minima (not of logits), sums (of probs)."""

    def bits(self, stream: Stream, out: Array) -> None: ...

    def uniform(self, stream: Stream, low: Parameter, high: Parameter, out: Array) -> None:
        """Bounds on the host are already rounded to the dtype of `out`."""

    def normal(self, stream: Stream, loc: Parameter, scale: Parameter, out: Array) -> None: ...

    def bernoulli(self, stream: Stream, p: Parameter, out: Array) -> None: ...

    def binomial(self, stream: Stream, n: Parameter, p: Parameter, out: Array) -> None: ...

    def multinomial(self, stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
        """`n` and `row`, an index into `rows`, broadcast to all but the last axis of `out`."""

    def categorical(self, stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
        """`out` and `log_prob` are contiguous, with one row of draws for each of `rows`."""

    def dropout(
        self,
        stream: Stream,
        threshold: int,
        x: Array,
        divisor: float,
        out: Array,
        mask: Array | None,
    ) -> None:
        """`draw_mask` and `apply_mask` in one pass, for noise of the same shape as `x`."""

    def draw_mask(self, stream: Stream, threshold: int, count: int, mask: Array) -> None:
        """Set bit i of `mask` (bit i % 8 of byte i // 8) where word i >= threshold."""

    def apply_mask(self, mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
        """Write x / divisor where the mask's bit is set, and +0 elsewhere."""

    def multiply(self, x: Array, factor: float, out: Array) -> None: ...
