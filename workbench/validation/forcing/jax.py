"""Force JAX's keys, under `jit` and `vmap` too.

JAX has no generator with a state. A sampler gets a *key*, which it uses once, or splits into more
keys. JAX lets anyone define a new kind of key, and ours splits just as the usual Threefry keys do.
But when it is asked for random bits, it calls back to Python on the host, which reads the tape.

A key's words lie at a run of addresses that starts at a hash of the key. So different keys get
different words, and equal keys get equal words, as real ones do.
"""

import contextlib
import functools
import importlib
import math
import threading
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.forcing.tape import CannotForce, Tape, Traits, scrambled

jax = importlib.import_module("jax")
_fold_in = jax.jit(jax.random.fold_in)
TRAITS = Traits(jax.random.key, "jax.random.key({})", most_swept_words=2**18)
#: Compiled code outlives any one tape, so it finds the current one at the end of this list.
_TAPES = [Tape()]
#: The list is global, so only one thread at a time may force words.
_IN_USE = threading.RLock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Any]]:
    root = jax.random.key(seed)
    calls = count()
    yield lambda: _fold_in(root, next(calls))


def _halves(size: int, keys: Any) -> NDArray[np.uint32]:
    """Read `size` words for each key, and return all their high halves and then their low ones.

    They travel as halves because JAX has no 64-bit integers unless `jax_enable_x64` is set.
    """
    keys = np.asarray(keys, np.uint64)
    # The hash loses a bit, so that a run of addresses never wraps round at 2**64.
    start = scrambled(keys[..., :1] << 32 | keys[..., 1:]) >> 1
    words = _TAPES[-1].take(start + np.arange(size, dtype=np.uint64))
    return np.stack([words >> 32, words], axis=-2).astype(np.uint32)


def _random_bits(key: Any, width: int, shape: tuple[int, ...]) -> Any:
    """Give JAX an array of `width`-bit integers: the top bits of the key's words on the tape."""
    size = math.prod(shape)
    dtype = np.dtype(f"uint{width}")
    result = jax.ShapeDtypeStruct((2, size), np.uint32)
    high, low = jax.pure_callback(
        functools.partial(_halves, size), result, key, vmap_method="expand_dims"
    )
    bits = high.astype(dtype) << 32 | low if width == 64 else high >> (32 - width)
    return bits.astype(dtype).reshape(shape)


@functools.cache
def _implementation() -> Any:
    """Define the kind of key that is like Threefry's in all but its random bits."""
    extend = importlib.import_module("jax.extend.random")
    real = extend.threefry_prng_impl
    return extend.define_prng_impl(
        key_shape=real.key_shape,
        seed=real.seed,
        split=real.split,
        fold_in=real.fold_in,
        random_bits=jax.jit(_random_bits, static_argnums=(1, 2)),
        name="forced",
        tag="forced",
    )


@functools.lru_cache(64)
def _key(call: int) -> Any:
    """Return the forced key for the sampler's call of this number."""
    return jax.random.wrap_key_data(np.array([0, call], np.uint32), impl=_implementation())


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Any]]:
    _TAPES.append(tape)
    try:
        calls = count()
        yield lambda: _key(next(calls))
    finally:
        _TAPES.pop()


@contextlib.contextmanager
def prepared() -> Iterator[None]:
    try:
        _key(0)
    except (ImportError, AttributeError, TypeError) as error:
        raise CannotForce(f"JAX {jax.__version__} takes no forced keys: {error}.") from None
    with _IN_USE:
        yield
