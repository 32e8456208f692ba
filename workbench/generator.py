"""The generator: a seed, a count of calls, and a backend to compute on.

Each sampler is one method, whose docstring says what it draws. The overloads above a method only
tell type checkers when its result is a scalar, and a reader can skip them. samplers/ checks the
arguments, and backends/numpy/ shows how each value is computed. The methods that only give NumPy's
name to a sampler, and `as_numpy`, are in samplers/numpy_spellings.py.
"""

# ArrayLike includes scalars, so the overloads that give a scalar overlap the rest, as NumPy's do.
# mypy: disable-error-code="overload-overlap"

import secrets
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from workbench import backends
from workbench.backends.protocol import Array, Floats
from workbench.backends.protocol import Stream as Stream  # This is for validation/forcing.
from workbench.plumbing.eager import eager
from workbench.samplers import counts
from workbench.samplers.arguments import Size, integer, show
from workbench.samplers.dropout import NoiseShape
from workbench.samplers.mask import Mask
from workbench.samplers.numpy_spellings import NumpySpellings, Whole
from workbench.samplers.shard import Shard
from workbench.samplers.signposts import Signposts

STATE_FORMAT = "workbench.generator"
STATE_VERSION = 1

Scalar: TypeAlias = float | np.floating[Any] | Whole


def _unsigned_64(name: str, value: Any) -> int:
    number = integer(name, value)
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} must be from 0 to 2**64 - 1, but is {show(number)}")
    return number


def require_format(state: Any, owner: str, name: str, version: int) -> None:
    """Raise unless `state` is a mapping with this format name and version, as `owner` saves it."""
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a mapping, as a {owner} gives it, but is {show(state)}")
    if state.get("format") != name:
        raise ValueError(f"state is not a {owner}'s: its format is {show(state.get('format'))}")
    if state.get("version") != version:
        raise ValueError(
            f"state has format version {show(state.get('version'))}, but this release reads "
            f"version {version}; a newer state needs a newer sampler-workbench"
        )


def read_position(state: Any) -> tuple[int, int]:
    """Return the seed and the count of calls that a generator's state holds."""
    require_format(state, "generator", STATE_FORMAT, STATE_VERSION)
    return _unsigned_64("seed", state.get("seed")), _unsigned_64("calls", state.get("calls"))


class Generator(NumpySpellings, Signposts):
    """A source of random arrays that gives the same bits on every backend.

    A value depends only on the seed, the number of the call and the element's index in C order.
    Each accepted call takes one call number, whatever its size; a refused call takes none.
    Threads may share a generator. A forked or pickled copy repeats its original, so give each
    worker a child from `spawn`. Workers that share one array take the same seed instead, and
    pass `shard=`, where a sampler takes one, in place of a size.

    `seed` is an integer from 0 to 2**64 - 1. Without one, it comes from the system and can be
    read back. `backend` is "numba" (fast), "numpy" (the readable reference) or "cupy" (an NVIDIA
    GPU, giving CuPy arrays). The default is WORKBENCH_BACKEND, or else "auto": Numba, but with the
    reference answering until compiling pays, or for good if Numba is missing.

    >>> Generator(0).bits(2)
    array([1713891541, 3781805453], dtype=uint32)
    """

    @eager
    def __init__(self, seed: int | None = None, *, backend: str | None = None) -> None:
        self._seed = secrets.randbits(64) if seed is None else _unsigned_64("seed", seed)
        self._seeded = seed is not None
        self._calls = 0
        self._use(backends.load(backend))

    @property
    def seed(self) -> int:
        """This is the seed, even if the system chose it. `Generator(seed)` starts again from it."""
        return self._seed

    @property
    def backend(self) -> str:
        """This names the backend, and is "numba" for "auto". `from_state` can switch to another."""
        return self._backend.name

    @property
    def state(self) -> dict[str, Any]:
        """This holds all that `from_state` needs to carry on from here, as plain JSON."""
        return {
            "format": STATE_FORMAT,
            "version": STATE_VERSION,
            "seed": self._seed,
            "calls": self._calls,
        }

    @classmethod
    @eager
    def from_state(cls, state: Mapping[str, Any], *, backend: str | None = None) -> Self:
        """Continue from a `state`, which may come from another backend."""
        # Another format or version is not damage, so its error must not be reworded below.
        require_format(state, "generator", STATE_FORMAT, STATE_VERSION)
        try:
            seed, calls = read_position(state)
        except (TypeError, ValueError) as error:
            raise ValueError(f"state is damaged: {error}") from None
        generator = cls(seed, backend=backend)
        generator._calls = calls
        generator._use(generator._backend)  # The count decides whether the short way is open.
        return generator

    def __getstate__(self) -> dict[str, Any]:
        return {**self.state, "backend": self._backend.choice, "seeded": self._seeded}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Generator.from_state(state, backend=state["backend"])))
        self._use(self._backend)
        self._seeded = state["seeded"]

    def __repr__(self) -> str:
        return f"Generator(seed={self._seed}, backend={self.backend!r}, calls={self._calls})"

    @eager
    def spawn(self, n: int) -> list[Self]:
        """Return `n` independent generators on this backend, one for each device or worker.

        Spawning is a call like any other, and its 64-bit words are the children's seeds.
        """
        count = integer("n", n)
        if count < 0:
            raise ValueError(f"n must not be negative, but is {count}")
        words = counts.bits(backends.load("numpy"), self._next_stream, (count, 2)).tolist()
        backend = self._backend.choice
        children = [type(self)(low | high << 32, backend=backend) for low, high in words]
        for child in children:
            child._seeded = self._seeded
        return children

    @overload
    def bits(self, size: None = None) -> np.uint32: ...
    @overload
    def bits(self, size: Size) -> NDArray[np.uint32]: ...
    @eager
    def bits(self, size: Size | None = None) -> np.uint32 | Array:
        """Draw uint32 words. A generator's first call gives the published Philox4x32-10 stream."""
        return self._draw_bits(size)

    @overload
    def uniform(self, low: Scalar = 0.0, high: Scalar = 1.0, size: None = None) -> np.float64: ...
    @overload
    def uniform(
        self, low: Scalar = 0.0, high: Scalar = 1.0, size: None = None, *, dtype: DTypeLike
    ) -> np.floating[Any]: ...
    @overload
    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size | None = None
    ) -> NDArray[np.float64]: ...
    @overload
    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size | None = None, *,
        dtype: DTypeLike | None = None, out: Array | None = None, shard: Shard | None = None,
    ) -> Floats: ...  # fmt: skip
    @eager
    def uniform(
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> np.floating[Any] | Floats:
        """Draw uniform values low + u (high - low), never equal to `high`.

        The bounds are rounded to the dtype and the results are rounded down, so the end values
        get their fair share. u has 53 bits in float64, and 24 in the narrower dtypes.

        >>> Generator(0).uniform(-1, 1, 3, dtype="float32")
        array([-0.20190716,  0.76104033,  0.47142553], dtype=float32)
        """
        return self._draw_uniform(low, high, size, dtype, out, shard)

    @overload
    def normal(self, loc: Scalar = 0.0, scale: Scalar = 1.0, size: None = None) -> np.float64: ...
    @overload
    def normal(
        self, loc: Scalar = 0.0, scale: Scalar = 1.0, size: None = None, *, dtype: DTypeLike
    ) -> np.floating[Any]: ...
    @overload
    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size | None = None
    ) -> NDArray[np.float64]: ...
    @overload
    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size | None = None, *,
        dtype: DTypeLike | None = None, out: Array | None = None, shard: Shard | None = None,
    ) -> Floats: ...  # fmt: skip
    @eager
    def normal(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> np.floating[Any] | Floats:
        """Draw normal values loc + scale z, by Box-Muller.

        |z| reaches 8.57 in float64, and 6.76 in the narrower dtypes. Parameters that could
        overflow the dtype are refused, so every value is finite.

        >>> Generator(0).normal(loc=[0, 100], scale=0).tolist()
        [0.0, 100.0]
        """
        return self._draw_normal(loc, scale, size, dtype, out, shard)

    @overload
    def truncated_normal(
        self, loc: Scalar, scale: Scalar, low: Scalar, high: Scalar, size: None = None
    ) -> np.float64: ...
    @overload
    def truncated_normal(
        self, loc: Scalar, scale: Scalar, low: Scalar, high: Scalar, *, dtype: DTypeLike
    ) -> np.floating[Any]: ...
    @overload
    def truncated_normal(
        self, loc: ArrayLike, scale: ArrayLike, low: ArrayLike, high: ArrayLike,
        size: Size | None = None, *, dtype: DTypeLike | None = None, out: Array | None = None,
        shard: Shard | None = None,
    ) -> Floats: ...  # fmt: skip
    @eager
    def truncated_normal(
        self,
        loc: ArrayLike,
        scale: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> np.floating[Any] | Floats:
        """Draw normal values, given that they lie in [low, high]. Either bound may be infinite.

        The bounds are in the values' own units, not in sigmas, and may be as far out or as close
        together as you like. Each value is rounded to the nearest that the dtype has inside them.

        >>> Generator(0).truncated_normal(0, 1, 30, np.inf, 3).round(1)
        array([30.1, 30. , 30. ])
        """
        return self._draw_truncated_normal(loc, scale, low, high, size, dtype, out, shard)

    @overload
    def integers(
        self, low: Whole, high: Whole | None = None, size: None = None, *, endpoint: bool = False
    ) -> np.int64: ...
    @overload
    def integers(
        self, low: Whole, high: Whole | None = None, *, dtype: DTypeLike, endpoint: bool = False
    ) -> np.integer[Any]: ...
    @overload
    def integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: Size | None = None,
        dtype: DTypeLike | None = None, endpoint: bool = False, *, out: Array | None = None,
        shard: Shard | None = None,
    ) -> NDArray[np.integer[Any]]: ...  # fmt: skip
    @eager
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size | None = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
        *,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> np.integer[Any] | Array:
        """Draw integers from `low` to `high` - 1, each exactly as likely, on any range up to 2**64.

        As in NumPy, a lone bound is `high`, with 0 for `low`, and `endpoint=True` includes `high`.
        The values have `dtype`, else that of `out`, else int64. The dtype changes no value, and may
        be bool. A bound may be a whole float, such as 1e3.

        >>> Generator(0).integers(1, 7, 5)
        array([6, 4, 3, 1, 2])
        """
        return self._draw_integers(low, high, size, dtype, endpoint, out, shard)

    @eager
    def permutation(self, n: ArrayLike, axis: int = 0) -> Array:
        """Shuffle 0 to n - 1 as int64, with every order exactly as likely. n is at most 2**32.

        Given an array, return a copy of it that is shuffled along `axis`.

        >>> Generator(0).permutation(["a", "b", "c", "d"]).tolist()
        ['a', 'd', 'c', 'b']
        """
        return self._draw_permutation(n, axis)

    @overload
    def bernoulli(self, p: Scalar, size: None = None) -> np.bool_: ...
    @overload
    def bernoulli(self, p: ArrayLike, size: Size | None = None) -> NDArray[np.bool_]: ...
    @eager
    def bernoulli(self, p: ArrayLike, size: Size | None = None) -> np.bool_ | Array:
        """Draw booleans u < p, where u is the float64 uniform that this call would have drawn.

        >>> Generator(0).bernoulli([0, 1])
        array([False,  True])
        """
        return self._draw_bernoulli(p, size)

    @overload
    def binomial(self, n: Scalar, p: Scalar, size: None = None) -> np.int64: ...
    @overload
    def binomial(
        self, n: Scalar, p: Scalar, size: None = None, *, dtype: DTypeLike
    ) -> np.number[Any]: ...
    @overload
    def binomial(
        self, n: ArrayLike, p: ArrayLike, size: Size | None = None, *, dtype: DTypeLike = np.int64
    ) -> Array: ...
    @eager
    def binomial(
        self, n: ArrayLike, p: ArrayLike, size: Size | None = None, *, dtype: DTypeLike = np.int64
    ) -> np.number[Any] | Array:
        """Draw the number of successes in `n` trials, for n up to 2**40 and any p, however small.

        `dtype` is any integer or float type that holds every count up to n exactly.

        >>> Generator(0).binomial([5, 2**40], 1.0).tolist()
        [5, 1099511627776]
        """
        return self._draw_binomial(n, p, size, dtype)

    @eager
    def multinomial(
        self,
        n: ArrayLike,
        probs: ArrayLike | None = None,
        draws: Size = (),
        *,
        dtype: DTypeLike = np.int64,
        pvals: ArrayLike | None = None,
        size: Size | None = None,
    ) -> Array:
        """Draw how `n` trials fall into K classes, as counts of shape batch + draws + (K,).

        `probs` has shape batch + (K,), and its rows sum to 1. `n`, at most 2**40, broadcasts with
        the batch. NumPy's keywords work too: `pvals` is `probs`, and `size`, in place of `draws`,
        gives the shape size + (K,), to which the batch must broadcast.

        >>> Generator(0).multinomial([10, 1000], [0.5, 0.25, 0.25]).sum(axis=-1).tolist()
        [10, 1000]
        """
        if (probs is None) is (pvals is None):
            raise TypeError("pass the probabilities once, as probs or as NumPy's pvals")
        return self._draw_multinomial(n, pvals if probs is None else probs, draws, dtype, size)

    @overload
    def categorical(
        self, probs: ArrayLike | None = None, draws: Size = (), *, weights: ArrayLike | None = None,
        logits: ArrayLike | None = None, dtype: DTypeLike = np.int32,
        return_log_prob: Literal[False] = False, replace: bool = True,
    ) -> Array: ...  # fmt: skip
    @overload
    def categorical(
        self, probs: ArrayLike | None = None, draws: Size = (), *, weights: ArrayLike | None = None,
        logits: ArrayLike | None = None, dtype: DTypeLike = np.int32,
        return_log_prob: Literal[True], replace: Literal[True] = True,
    ) -> tuple[Array, Floats]: ...  # fmt: skip
    @overload
    def categorical(
        self, probs: ArrayLike | None = None, draws: Size = (), *, weights: ArrayLike | None = None,
        logits: ArrayLike | None = None, dtype: DTypeLike = np.int32, return_log_prob: bool,
        replace: bool = True,
    ) -> Array | tuple[Array, Floats]: ...  # fmt: skip
    @eager
    def categorical(
        self,
        probs: ArrayLike | None = None,
        draws: Size = (),
        *,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        dtype: DTypeLike = np.int32,
        return_log_prob: bool = False,
        replace: bool = True,
    ) -> Array | tuple[Array, Floats]:
        """Draw class indices. Parameters of shape batch + (K,) give batch + draws.

        Pass one of `probs` (rows sum to 1), `weights` (any scale) and `logits` (-inf rules a
        class out). A class lighter than about K / 2**62 of its row's heaviest is never drawn.
        One row with no `draws` gives a scalar, which a type checker takes for an array.

        With `return_log_prob`, return (samples, log_prob). For `probs` that is log p[k]; for the
        other two it includes the normaliser. `categorical_grad` is its gradient.

        With `replace=False`, a row's draws are distinct and in the order drawn, each from the
        classes that are left. Then any positive weight or finite logit can be drawn, however light.

        >>> Generator(0).categorical(weights=[[0, 3, 0], [0, 0, 7]], draws=2).tolist()
        [[1, 1], [2, 2]]
        """
        return self._draw_categorical(
            probs, weights, logits, draws, dtype, return_log_prob, replace
        )

    @overload
    def dropout(
        self, x: ArrayLike, rate: ArrayLike = 0.5, *, training: bool = True,
        mode: str = "upscale_in_train", noise_shape: NoiseShape = None, out: Array | None = None,
        return_mask: Literal[False] = False, shard: Shard | None = None,
    ) -> Floats: ...  # fmt: skip
    @overload
    def dropout(
        self, x: ArrayLike, rate: ArrayLike = 0.5, *, training: bool = True,
        mode: str = "upscale_in_train", noise_shape: NoiseShape = None, out: Array | None = None,
        return_mask: Literal[True], shard: Shard | None = None,
    ) -> tuple[Floats, Mask]: ...  # fmt: skip
    @overload
    def dropout(
        self, x: ArrayLike, rate: ArrayLike = 0.5, *, training: bool = True,
        mode: str = "upscale_in_train", noise_shape: NoiseShape = None, out: Array | None = None,
        return_mask: bool, shard: Shard | None = None,
    ) -> Floats | tuple[Floats, Mask]: ...  # fmt: skip
    @eager
    def dropout(
        self,
        x: ArrayLike,
        rate: ArrayLike = 0.5,
        *,
        training: bool = True,
        mode: str = "upscale_in_train",
        noise_shape: NoiseShape = None,
        out: Array | None = None,
        return_mask: bool = False,
        shard: Shard | None = None,
    ) -> Floats | tuple[Floats, Mask]:
        """Set each element of `x` to +0 with probability `rate`, even a NaN.

            mode                  training               inference
            upscale_in_train      x mask / (1 - rate)    x
            downgrade_in_infer    x mask                 x (1 - rate)

        Elements share a decision along each axis where `noise_shape` is 1; None stands for the
        length of x's axis. `out=x` works in place. With `return_mask`, return (y, Mask).
        Inference takes no call number. With `shard`, `x` is the part and `noise_shape` is global.

        >>> Generator(0).dropout(np.ones(4), rate=0.5)
        array([0., 2., 2., 2.])
        """
        return self._draw_dropout(x, rate, training, mode, noise_shape, out, return_mask, shard)
