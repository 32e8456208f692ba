"""The generator: a seed, a count of calls, and a backend to compute on."""

# ArrayLike includes scalars, so the overloads that give a scalar overlap the rest, as NumPy's do.
# mypy: disable-error-code="overload-overlap"

import secrets
from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias, cast, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from workbench import backends
from workbench.backends.protocol import Array, Floats
from workbench.backends.protocol import Stream as Stream
from workbench.plumbing.eager import eager
from workbench.samplers import categorical, continuous, counts, dropout, integers
from workbench.samplers.arguments import Size, integer, show, small_array
from workbench.samplers.continuous import TRUNCATED_NORMAL
from workbench.samplers.dropout import NoiseShape
from workbench.samplers.fast_path import Calls
from workbench.samplers.mask import Mask, Settings
from workbench.samplers.shard import Shard

STATE_FORMAT = "workbench.generator"
STATE_VERSION = 1
_UPSCALE, _NO_BITS = "upscale_in_train", np.empty(0, np.uint8)

Whole: TypeAlias = int | np.integer[Any]
Scalar: TypeAlias = float | np.floating[Any] | Whole


def _unsigned_64(name: str, value: Any) -> int:
    number = integer(name, value)
    if not 0 <= number < 2**64:
        raise ValueError(f"{name} must be from 0 to 2**64 - 1, but is {show(number)}")
    return number


def require_format(state: Any, owner: str, name: str, version: int) -> None:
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
    """The seed, and the count of calls, in a generator's state."""
    require_format(state, "generator", STATE_FORMAT, STATE_VERSION)
    return _unsigned_64("seed", state.get("seed")), _unsigned_64("calls", state.get("calls"))


class Generator(Calls):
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
        """The seed, also if the system chose it. `Generator(seed)` starts again from call 0."""
        return self._seed

    @property
    def backend(self) -> str:
        """The backend's name, which for "auto" is "numba". `from_state` carries on with another."""
        return self._backend.name

    @property
    def state(self) -> dict[str, Any]:
        """All that `from_state` needs to carry on from here, as plain JSON."""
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
        require_format(state, "generator", STATE_FORMAT, STATE_VERSION)  # which is no damage
        try:
            seed, calls = read_position(state)
        except (TypeError, ValueError) as error:
            raise ValueError(f"state is damaged: {error}") from None
        generator = cls(seed, backend=backend)
        generator._calls = calls
        generator._use(generator._backend)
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

        It is a call like any other, and its 64-bit words are the children's seeds.
        """
        if (count := integer("n", n)) < 0:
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
        """Raw uint32 words. A generator's first call gives the published Philox4x32-10 stream."""
        if (result := self._small(("bits", "uint32"), size)) is not None:
            return result
        return counts.bits(self._backend, self._next_stream, size)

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
        self,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> Floats: ...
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
        """Uniform values low + u (high - low), never equal to `high`.

        The bounds are rounded to the dtype and the results are rounded down, so the end values
        get their fair share. u has 53 bits in float64, and 24 in the narrower dtypes.

        >>> Generator(0).uniform(-1, 1, 3, dtype="float32")
        array([-0.20190716,  0.76104033,  0.47142553], dtype=float32)
        """
        if out is None and shard is None:
            key = ("uniform", dtype, type(low), type(high))
            if (result := self._small(key, size, low, high)) is not None:
                return result
        return continuous.UNIFORM.draw(
            self._backend, self._next_stream, {"low": low, "high": high}, size, dtype, out, shard
        )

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
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> Floats: ...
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
        """Normal values loc + scale z, by Box-Muller.

        |z| reaches 8.57 in float64, and 6.76 in the narrower dtypes. Parameters that could
        overflow the dtype are refused, so every value is finite.

        >>> Generator(0).normal(loc=[0, 100], scale=0).tolist()
        [0.0, 100.0]
        """
        if out is None and shard is None:
            key = ("normal", dtype, type(loc), type(scale))
            if (result := self._small(key, size, loc, scale)) is not None:
                return result
        return continuous.NORMAL.draw(
            self._backend, self._next_stream, {"loc": loc, "scale": scale}, size, dtype, out, shard
        )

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
    ) -> Floats: ...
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
        """Normal values, given that they lie in [low, high]. Either bound may be infinite.

        The bounds are in the values' own units, not in sigmas, and may be as far out or as close
        together as you like. Each value is rounded to the nearest that the dtype has inside them.

        >>> Generator(0).truncated_normal(0, 1, 30, np.inf, 3).round(1)
        array([30.1, 30. , 30. ])
        """
        if out is None and shard is None:
            key = ("truncated_normal", dtype, type(loc), type(scale), type(low), type(high))
            if (result := self._small(key, size, loc, scale, low, high)) is not None:
                return result
        law = {"loc": loc, "scale": scale, "low": low, "high": high}
        return TRUNCATED_NORMAL.draw(self._backend, self._next_stream, law, size, dtype, out, shard)

    @overload
    def integers(self, low: Whole, high: Whole, size: None = None) -> np.int64: ...
    @overload
    def integers(self, low: Whole, high: Whole, *, dtype: DTypeLike) -> np.integer[Any]: ...
    @overload
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> NDArray[np.integer[Any]]: ...
    @eager
    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike,
        size: Size | None = None,
        *,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        shard: Shard | None = None,
    ) -> np.integer[Any] | Array:
        """Integers from `low` to `high` - 1, each exactly as likely, on any range up to 2**64.

        They have `dtype`, else that of `out`, else int64. The dtype changes no value.

        >>> Generator(0).integers(1, 7, 5)
        array([6, 4, 3, 1, 2])
        """
        if out is None and shard is None and type(low) is type(high) is int:
            key = ("integers", "int64" if dtype is None else dtype, type(low), type(high))
            if (result := self._small(key, size, low, high)) is not None:
                return result
        bounds = {"low": low, "high": high}
        return integers.INTEGERS.draw(
            self._backend, self._next_stream, bounds, size, dtype, out, shard
        )

    @eager
    def permutation(self, n: ArrayLike) -> Array:
        """0 to n - 1 as int64, with every order exactly as likely. n is at most 2**32.

        Given an array, return a copy of it that is shuffled along its first axis.

        >>> Generator(0).permutation(["a", "b", "c", "d"]).tolist()
        ['a', 'd', 'c', 'b']
        """
        if type(n) is int and (result := self._small(("permutation", "int64"), n)) is not None:
            return result
        return integers.permutation(self._backend, self._next_stream, n)

    @overload
    def bernoulli(self, p: Scalar, size: None = None) -> np.bool_: ...
    @overload
    def bernoulli(self, p: ArrayLike, size: Size | None = None) -> NDArray[np.bool_]: ...
    @eager
    def bernoulli(self, p: ArrayLike, size: Size | None = None) -> np.bool_ | Array:
        """Booleans u < p, where u is the float64 uniform that this call would have drawn.

        >>> Generator(0).bernoulli([0, 1])
        array([False,  True])
        """
        key = ("bernoulli", "bool", type(p))
        if (result := self._small(key, size, p)) is not None:
            return result
        return counts.BERNOULLI.draw(self._backend, self._next_stream, {"p": p}, size)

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
        """The number of successes in `n` trials, for n up to 2**40 and any p, however small.

        `dtype` is any integer or float type that holds every count up to n exactly.

        >>> Generator(0).binomial([5, 2**40], 1.0).tolist()
        [5, 1099511627776]
        """
        if dtype is np.int64:
            key = ("binomial", dtype, type(n), type(p))
            if (result := self._small(key, size, n, p)) is not None:
                return result
        return counts.BINOMIAL.draw(self._backend, self._next_stream, {"n": n, "p": p}, size, dtype)

    @eager
    def multinomial(
        self, n: ArrayLike, probs: ArrayLike, draws: Size = (), *, dtype: DTypeLike = np.int64
    ) -> Array:
        """How `n` trials fall into K classes, as counts of shape batch + draws + (K,).

        `probs` has shape batch + (K,), and its rows sum to 1. `n`, at most 2**40, broadcasts with
        the batch.

        >>> Generator(0).multinomial([10, 1000], [0.5, 0.25, 0.25]).sum(axis=-1).tolist()
        [10, 1000]
        """
        call = counts.small_multinomial(n, probs, draws) if dtype is np.int64 else None
        if call and (result := self._small(*call)) is not None:
            return result
        return counts.multinomial(self._backend, self._next_stream, n, probs, draws, dtype)

    @overload
    def categorical(
        self,
        probs: ArrayLike | None = None,
        draws: Size = (),
        *,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        dtype: DTypeLike = np.int32,
        return_log_prob: Literal[False] = False,
        replace: bool = True,
    ) -> Array: ...
    @overload
    def categorical(
        self,
        probs: ArrayLike | None = None,
        draws: Size = (),
        *,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        dtype: DTypeLike = np.int32,
        return_log_prob: Literal[True],
        replace: Literal[True] = True,
    ) -> tuple[Array, Floats]: ...
    @overload
    def categorical(
        self,
        probs: ArrayLike | None = None,
        draws: Size = (),
        *,
        weights: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        dtype: DTypeLike = np.int32,
        return_log_prob: bool,
        replace: bool = True,
    ) -> Array | tuple[Array, Floats]: ...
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
        """Class indices. Parameters of shape batch + (K,) give batch + draws.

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
        options = (probs, weights, logits)
        if dtype is np.int32 and return_log_prob is False and replace is True:
            call = categorical.small_call(options, draws)
            if call and (result := self._small(*call)) is not None:
                return result
        return categorical.categorical(
            self._backend, self._next_stream, options, draws, dtype, return_log_prob, replace
        )

    @overload
    def dropout(
        self,
        x: ArrayLike,
        rate: ArrayLike = 0.5,
        *,
        training: bool = True,
        mode: str = "upscale_in_train",
        noise_shape: NoiseShape = None,
        out: Array | None = None,
        return_mask: Literal[False] = False,
        shard: Shard | None = None,
    ) -> Floats: ...
    @overload
    def dropout(
        self,
        x: ArrayLike,
        rate: ArrayLike = 0.5,
        *,
        training: bool = True,
        mode: str = "upscale_in_train",
        noise_shape: NoiseShape = None,
        out: Array | None = None,
        return_mask: Literal[True],
        shard: Shard | None = None,
    ) -> tuple[Floats, Mask]: ...
    @overload
    def dropout(
        self,
        x: ArrayLike,
        rate: ArrayLike = 0.5,
        *,
        training: bool = True,
        mode: str = "upscale_in_train",
        noise_shape: NoiseShape = None,
        out: Array | None = None,
        return_mask: bool,
        shard: Shard | None = None,
    ) -> Floats | tuple[Floats, Mask]: ...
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
        is_usual = training is True and type(return_mask) is bool and mode is _UPSCALE
        is_usual = is_usual and noise_shape is None and out is None and shard is None
        if is_usual and (own := small_array(x)) is not None:
            key = ("dropout", own.dtype, own.dtype, type(rate))
            bits = np.empty(own.size + 7 >> 3, np.uint8) if return_mask else _NO_BITS
            if (y := self._small(key, own.size, own.ravel(), rate, bits)) is not None:
                y = y if own.ndim == 1 else y.reshape(own.shape)
                if not return_mask:
                    return y
                return y, Mask._from_bits(
                    self._backend.choice, bits, y.shape, Settings(float(cast(float, rate)))
                )
        settings = Settings.read(rate, mode, training, self._backend.device)
        y, mask = dropout.dropout(
            self._backend, self._next_stream, x, settings, noise_shape, out, return_mask, shard
        )
        return y if mask is None else (y, mask)
