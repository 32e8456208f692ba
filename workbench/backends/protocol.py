"""What a backend must offer, and the types that pass between the samplers and a backend.

A backend has two sides. Its *kernels*, listed in `Backend`, compute the values. Its `Device` looks
after arrays in the memory that the kernels work in. A kernel is told which random words to use by a
`Stream`, and writes into an array that it is given. Arguments arrive checked, so a kernel never
refuses anything.

The invariant is that every backend's kernel writes the same bits as the reference's, in numpy/.
The one exception is a GPU's `gradient`, which may differ by rounding.
docs/stream.md defines those values, and tests/conformance holds each backend to them.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Part(NamedTuple):
    """Says where a shard's elements lie in the whole array, counting in C order."""

    #: The index of the shard's first element.
    first: int
    #: Each axis's length, and its step in elements of the whole array, innermost axis first.
    axes: tuple[tuple[int, int], ...]

    @property
    def is_whole_blocks(self) -> bool:
        """This is true if the elements are neighbours, and the first one starts a Philox block."""
        return self.first % 4 == 0 and [step for _, step in self.axes] == [1]


class Stream(NamedTuple):
    """Names the words of one call: block b is Philox of the counter (b, call) under the key `seed`.

    With `fixed_block`, the words are forced: every block holds those four instead, in the kernels
    that users run. That brings about events, such as all-zero words, that would take years to draw.

    With `part`, a sampler that takes a shard finds each element's words by its index in the whole.

    With `by_row`, each row has a seed and a call there, in place of `seed` and `call`. See
    `for_rows`.

    With `source`, the reference backend calls source(stream, numbers) for blocks, in place of
    Philox.
    """

    seed: int
    call: int
    fixed_block: tuple[int, int, int, int] | None = None
    part: Part | None = None
    by_row: NDArray[np.uint64] | None = None
    source: Callable[["Stream", NDArray[np.uint64]], NDArray[np.uint32]] | None = None

    @classmethod
    def for_rows(cls, seeds: ArrayLike, calls: ArrayLike) -> Self:
        """Return a stream in which row i draws what call calls[i] of seeds[i] would for it alone.

        `seeds` and `calls` each have one entry for each row, on the host.
        """
        return cls(0, 0, by_row=np.array([seeds, calls], np.uint64).T.copy())


#: A NumPy array, or a CuPy array, which shared code asks only for its shape, strides and dtype.
Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Shape: TypeAlias = tuple[int, ...]
#: A float, or an array that broadcasts to the output: float64 on the host, any dtype on a GPU.
Parameter: TypeAlias = Any
#: The three ways to give a categorical distribution.
Form: TypeAlias = Literal["probs", "weights", "logits"]
#: Three arrays with an entry for each row: the maxima, the minima and the sums. A row that holds a
#: NaN has it as its maximum. The minima mean nothing for logits, and the sums are only for probs.
#: A fourth array, if there is one, becomes `Rows.by_product`.
Summary: TypeAlias = tuple[Array, ...]
#: A function from `Backend.prepare`, and the dtype of the result that it fills.
Prepared: TypeAlias = tuple[Callable[..., bool], np.dtype[Any]]


class BackendUnavailableError(RuntimeError):
    """This machine lacks something that a backend needs. The message says what to install."""


def weight_bits_for(classes: int) -> int:
    """Return how many bits an integer weight may have, if a row's sum is to stay under 2**63."""
    return 63 - int(classes - 1).bit_length()


def working_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Return the precision in which values of this float dtype are computed."""
    return np.dtype(np.float64 if stored.itemsize == 8 else np.float32)


class Rows(NamedTuple):
    """Categorical distributions, one to a row of a contiguous float32 or float64 matrix."""

    form: Form
    values: Array
    maxima: Array
    #: What else the backend's `summarise` found, to spare that backend's kernels some work.
    by_product: Any = None

    @property
    def weight_bits(self) -> int:
        return weight_bits_for(self.values.shape[1])

    def entries(self, samples: Parameter) -> Array:
        """Return where the sampled classes lie in the flattened matrix.

        `samples` is on the host, and has the shape batch + draws.
        """
        classes = np.asarray(samples).astype(np.intp)
        starts = np.arange(0, self.values.size, self.values.shape[1])
        return classes + starts.repeat(classes.size // max(starts.size, 1)).reshape(classes.shape)


class Filters(NamedTuple):
    """The settings that shape one row's law of tokens. Kernels get them as a row of float64."""

    #: This is 1 / temperature in the working precision, or 0 to take the first largest logit.
    sharpness: Any
    #: This is below the number of tokens, or 0 for off.
    top_k: Any
    #: This is 1 for off.
    top_p: Any
    #: Min-p keeps the tokens whose logit - maximum reaches this. It is -inf for off.
    least_offset: Any


class Screen(NamedTuple):
    """A GPU's quick test of every element of some arrays, by a kernel in cupy/kernels/screen.cu."""

    kernel: Literal["range", "bounds", "spread", "truncation", "rows", "samples", "enough"]
    arrays: tuple[Parameter, ...]
    constants: tuple[float, ...]


class Rule(NamedTuple):
    """A rule about values, whose error is worded once, wherever the arrays live.

    `check(*parameters)` runs on the host, and raises the error if the rule is broken. To fetch
    arrays from a GPU is slow, so a GPU first runs the `screens`, and skips the check if they all
    pass. With no screens, its arrays are always fetched. The host never reads `screens`, so they
    may be a generator.
    """

    check: Callable[..., None]
    parameters: tuple[Parameter, ...]
    screens: Iterable[Screen] = ()


class Device(Protocol):
    """The memory that a backend works in: the host's or a GPU's. Both accept host input."""

    @property
    def summarise(self) -> Callable[[Array, Form], Summary]:
        """This is the backend's function from a matrix of rows, and their form, to a `Summary`."""

    def holds(self, value: Any) -> bool:
        """Return whether `value` is an array that kernels can write to."""

    def adopt(self, name: str, value: Any) -> Array:
        """Return any library's array, or a list, as a NumPy or CuPy array.

        An array is neither moved nor copied. `name` is what an error calls the argument.
        """

    def hand_back(self, values: Iterable[Any], written: Any = None) -> None:
        """End a call, given its arguments and its `out` as the caller passed them.

        A GPU's kernels may still be running. This makes sure that another library does not read an
        output, or overwrite or free an input, before they have ended.
        """

    def upload(self, array: Array, /) -> Array:
        """Return `array` in this device's memory."""

    def download(self, array: Array, /) -> Array:
        """Return `array` in the host's memory."""

    def address(self, array: Array) -> int:
        """Return the address of the array's first element."""

    def apart_from(self, out: Array, source: Parameter) -> Parameter:
        """Return `source`, or a copy if writing to `out` could change it before it is read."""

    def converted(self, array: Array, dtype: np.dtype[Any]) -> Array:
        """Return `array` contiguous and of this dtype, in the memory where it already is."""

    def enforce(self, *rules: Rule) -> None:
        """Raise the error of the first rule that is broken."""

    def take(self, array: Array, order: Array, out: Array) -> None:
        """Write array[order] to a contiguous `out`."""

    def pack(self, kept: Parameter, shape: Shape) -> Array:
        """Return a mask's bits, set where `kept`, broadcast to `shape`, is not 0."""

    def unpack(self, mask: Array | None, shape: Shape) -> Array:
        """Return a mask's bits as booleans. A mask of None keeps everything."""

    def gradient(
        self, rows: Rows, samples: Parameter, incoming: Parameter, base: Parameter, out: Array
    ) -> None:
        """Write `base`, which is 0.0 or `out`, plus the gradient of `categorical_grad`."""


class Backend(Protocol):
    """The kernels, which compute the values of the samplers.

    A kernel writes into `out`, which may have any strides unless its docstring says otherwise.
    `out` overlaps no input, except that it may be dropout's `x` itself.

    Beside those below, each element-wise sampler has a kernel named after it, such as
    `normal(stream, loc, scale, out)`. See `samplers.elementwise`.
    """

    name: str
    #: `backends.load` gives this backend again for this name. It differs from `name` for "auto".
    choice: str
    #: The table in which samplers/fast_path.py keeps what `prepare` has returned. It is None if the
    #: backend has no short way for small calls.
    prepared: dict[Any, Prepared] | None

    @property
    def device(self) -> Device: ...

    def versions(self) -> dict[str, str]:
        """Return the libraries and the hardware in use, by name."""

    def empty(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Allocate a result in the device's memory."""

    def prepare(self, kernel: str, *dtypes: np.dtype[Any]) -> Callable[..., bool] | None:
        """Return fill(seed, call, out, *parameters), which makes a whole small call, or else None.

        The dtypes are that of `out`, and then that of an array parameter. Both arrays are flat and
        contiguous. Unlike a kernel, `fill` gets unchecked values, and returns False if it doubts
        them. For "apply_mask" it takes no seed and call. See samplers/fast_path.py.
        """

    def bits(self, stream: Stream, out: Array) -> None:
        """Write the stream's 32-bit words."""

    def permutation(self, stream: Stream, out: Array) -> None:
        """Write a shuffle to `out`, a contiguous int64 vector of at most 2**32 entries."""

    def multinomial(self, stream: Stream, n: Parameter, row: Array, rows: Rows, out: Array) -> None:
        """Write counts along the last axis of `out`.

        `n`, and `row`, which is an index into `rows`, broadcast to the other axes.
        """

    def categorical(self, stream: Stream, rows: Rows, out: Array, log_prob: Array | None) -> None:
        """Write a row of draws for each of `rows`. `out` and `log_prob` are contiguous."""

    def without_replacement(self, stream: Stream, rows: Rows, out: Array) -> None:
        """Draw distinct classes. Each row has at least as many possible classes as it has draws.

        `out` is as for `categorical`.
        """

    def sample_tokens(
        self, stream: Stream, logits: Array, filters: Array, out: Array, log_prob: Array | None
    ) -> bool:
        """Draw a token for each row of `logits`, which may have any float dtype and strides.

        `out` and `log_prob` are flat, with an entry for each row. To save a pass, the logits arrive
        unchecked. Return whether every row has a finite maximum and no NaN. If not, the results
        mean nothing. `stream.by_row` is always set.
        """

    def token_probs(self, logits: Array, filters: Array, out: Array) -> bool:
        """Write the law of `sample_tokens` to a contiguous float64 matrix. Check as it does."""

    def dropout(
        self,
        stream: Stream,
        threshold: int,
        x: Array,
        divisor: float,
        out: Array,
        mask: Array | None,
    ) -> None:
        """Do `draw_mask` and `apply_mask` in one pass, for noise of the same shape as `x`."""

    def draw_mask(self, stream: Stream, threshold: int, count: int, mask: Array) -> None:
        """Set bit i of `mask` (bit i % 8 of byte i // 8) where word i >= threshold."""

    def apply_mask(self, mask: Array, noise: Shape, x: Array, divisor: float, out: Array) -> None:
        """Write x / divisor where the mask's bit is set, and +0 elsewhere."""

    def multiply(self, x: Array, factor: float, out: Array) -> None:
        """Write x * factor, which is dropout in inference."""
