"""What a backend must offer. Arguments arrive checked, so a kernel never refuses anything.

Which random words a call gets.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Part(NamedTuple):
    """Where a shard's elements lie in the whole array, counted in C order."""

    first: int
    axes: tuple[tuple[int, int], ...]  # (length, step), innermost first

    @property
    def is_whole_blocks(self) -> bool:
        """Whether the elements are neighbours, and the first one starts a Philox block."""
        return self.first % 4 == 0 and [step for _, step in self.axes] == [1]


class Stream(NamedTuple):
    """The words of one call: block b is Philox of the counter (b, call) under the key `seed`.

    With `fixed_block`, the words are forced: every block holds those four instead, in the kernels
    that users run. That brings about events, such as all-zero words, that would take years to draw.

    With `part`, a sampler that takes a shard finds each element's words by its index in the whole.

    With `source`, the reference backend calls source(stream, numbers) for blocks, not Philox.
    """

    seed: int
    call: int
    fixed_block: tuple[int, int, int, int] | None = None
    part: Part | None = None
    by_row: NDArray[np.uint64] | None = None  # a (seed, call) for each row, in place of the above
    source: Callable[["Stream", NDArray[np.uint64]], NDArray[np.uint32]] | None = None

    @classmethod
    def for_rows(cls, seeds: ArrayLike, calls: ArrayLike) -> Self:
        """Row i draws what call calls[i] of seeds[i] would for that row alone.

        Both have one entry for each row, on the host.
        """
        return cls(0, 0, by_row=np.array([seeds, calls], np.uint64).T.copy())


#: A NumPy array, or a CuPy array, which shared code asks only for its shape, strides and dtype.
Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Shape: TypeAlias = tuple[int, ...]
#: A float, or an array that broadcasts to the output: float64 on the host, any dtype on a GPU.
Parameter: TypeAlias = Any
Form: TypeAlias = Literal["probs", "weights", "logits"]
#: Rows' maxima (NaN where there is one), minima (not of logits) and sums (only of probs).
#: A fourth entry is `Rows.by_product`.
Summary: TypeAlias = tuple[Array, ...]
Prepared: TypeAlias = tuple[Callable[..., bool], np.dtype[Any]]


class BackendUnavailableError(RuntimeError):
    """This machine lacks something that a backend needs. The message says what to install."""


def weight_bits_for(classes: int) -> int:
    """The bits that an integer weight may have if a row's sum is to stay under 2**63."""
    return 63 - int(classes - 1).bit_length()


def working_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """The precision that rows of this float dtype are computed in."""
    return np.dtype(np.float64 if stored.itemsize == 8 else np.float32)


class Rows(NamedTuple):
    """Categorical distributions, one to a row of a contiguous float32 or float64 matrix."""

    form: Form
    values: Array
    maxima: Array
    by_product: Any = None  # of `summarise`, for the same backend's kernels

    @property
    def weight_bits(self) -> int:
        return weight_bits_for(self.values.shape[1])

    def entries(self, samples: Parameter) -> Array:
        """Where host samples, of shape batch + draws, lie in the flattened rows."""
        classes = np.asarray(samples).astype(np.intp)
        starts = np.arange(0, self.values.size, self.values.shape[1])
        return classes + starts.repeat(classes.size // max(starts.size, 1)).reshape(classes.shape)


class Filters(NamedTuple):
    """What shapes a row's law of tokens. Kernels get these four as a row of a float64 matrix."""

    sharpness: Any  # 1 / temperature in the working precision, or 0 for the first largest logit
    top_k: Any  # below the number of tokens, or 0 for off
    top_p: Any  # 1 for off
    least_offset: Any  # min-p, as the least logit - maximum that is kept; -inf for off


class Screen(NamedTuple):
    """A test of every element of some arrays, by a kernel in cupy/kernels/screen.cu."""

    kernel: Literal["range", "bounds", "spread", "truncation", "rows", "samples", "enough"]
    arrays: tuple[Parameter, ...]
    constants: tuple[float, ...]


class Rule(NamedTuple):
    """A rule about values, which is worded once, wherever the arrays live.

    `check(*parameters)` raises the error, on the host. `screens` let a GPU find that it would not,
    without fetching the arrays. The host never reads them, so they may be a generator.
    With none, a GPU's arrays are always fetched.
    """

    check: Callable[..., None]
    parameters: tuple[Parameter, ...]
    screens: Iterable[Screen] = ()


class Device(Protocol):
    """The memory that a backend works in: the host's or a card's. Both take host input."""

    @property
    def summarise(self) -> Callable[[Array, Form], Summary]: ...

    def holds(self, value: Any) -> bool:
        """Whether `value` is an array that kernels can write to."""

    def adopt(self, name: str, value: Any) -> Array:
        """Any library's array, or a list, as one of ours. An array is neither moved nor copied."""

    def hand_back(self, values: Iterable[Any], written: Any = None) -> None:
        """End a call, given its arguments, and its `out`, as the caller passed them.

        A GPU's kernels may still be running, and another library must not yet read an output,
        nor overwrite or free an input.
        """

    def upload(self, array: Array, /) -> Array:
        """`array` in this memory."""

    def download(self, array: Array, /) -> Array:
        """`array` in the host's memory."""

    def address(self, array: Array) -> int: ...

    def apart_from(self, out: Array, source: Parameter) -> Parameter:
        """`source`, copied if writing to `out` could change it before it is read."""

    def converted(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """`array` where it is, contiguous and of this dtype."""

    def enforce(self, *rules: Rule) -> None:
        """Raise the error of the first rule that is broken."""

    def take(self, array: Array, order: Array, out: Array) -> None:
        """Write array[order] to a contiguous `out`."""

    def pack(self, kept: Parameter, shape: Shape) -> Array: ...

    def unpack(self, mask: Array | None, shape: Shape) -> Array:
        """Booleans from a mask's bits. No mask keeps everything."""

    def gradient(
        self, rows: Rows, samples: Parameter, incoming: Parameter, base: Parameter, out: Array
    ) -> None:
        """Write `base`, which is 0.0 or `out`, plus the gradient of `categorical_grad`."""


class Backend(Protocol):
    """Kernels write into `out`, which has any strides and overlaps no input unless it is `x`.

    Beside those below, each element-wise sampler has a kernel of its own name, such as
    `normal(stream, loc, scale, out)`. See `samplers.elementwise`.
    """

    name: str
    #: What `backends.load` takes to give this backend again.
    choice: str
    #: What generators have made of `prepare`, by the types of a call's arguments, if it has any.
    prepared: dict[Any, Prepared] | None

    @property
    def device(self) -> Device: ...

    def versions(self) -> dict[str, str]:
        """The libraries and hardware in use, by name."""

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array: ...

    def prepare(self, kernel: str, *dtypes: np.dtype[Any]) -> Callable[..., bool] | None:
        """fill(seed, call, out, *parameters) for small calls, if it has one. See `calls.py`.

        The dtypes are those of `out` and of an array parameter. Both are flat and contiguous.
        Unlike a kernel, `fill` gets unchecked values, and returns False if it doubts them.
        """

    def bits(self, stream: Stream, out: Array) -> None: ...

    def permutation(self, stream: Stream, out: Array) -> None:
        """`out` is a contiguous int64 vector, of at most 2**32 entries."""

    def multinomial(self, stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
        """`n` and `row`, an index into `rows`, broadcast to all but the last axis of `out`."""

    def categorical(self, stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
        """`out` and `log_prob` are contiguous, with one row of draws for each of `rows`."""

    def without_replacement(self, stream: Stream, rows: Rows, out: Array) -> None:
        """As `categorical`. Each row has at least as many possible classes as it has draws."""

    def sample_tokens(
        self, stream: Stream, logits: Array, filters: Array, out: Array, log_prob: Array | None
    ) -> bool:
        """`logits` has any float dtype and strides. The results are flat, with an entry a row.

        To save a pass, the logits arrive unchecked. Return whether each row's maximum is finite,
        and none holds a NaN. Otherwise the results mean nothing.
        """

    def token_probs(self, logits: Array, filters: Array, out: Array) -> bool:
        """The law of `sample_tokens`, in a contiguous float64 matrix."""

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
