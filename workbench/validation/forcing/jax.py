"""JAX's keys, each of which is used once. A forced key's bits come from the host, under jit too."""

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
TRAITS = Traits(jax.random.key, "jax.random.key({})", most_swept=2**18)
#: Compiled code outlives any one tape, so it finds the current one here.
_TAPES, _IN_USE = [Tape()], threading.RLock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Any]]:
    root, calls = jax.random.key(seed), count()
    yield lambda: _fold_in(root, next(calls))


def _halves(size: int, keys: Any) -> NDArray[np.uint32]:
    """Each key's words, high halves first. Equal keys get equal words, as real ones do."""
    keys = np.asarray(keys, np.uint64)
    start = scrambled(keys[..., :1] << 32 | keys[..., 1:]) >> 1
    words = _TAPES[-1].take(start + np.arange(size, dtype=np.uint64))
    return np.stack([words >> 32, words], axis=-2).astype(np.uint32)


def _random_bits(key: Any, width: int, shape: tuple[int, ...]) -> Any:
    size, dtype = math.prod(shape), np.dtype(f"uint{width}")
    result = jax.ShapeDtypeStruct((2, size), np.uint32)
    high, low = jax.pure_callback(
        functools.partial(_halves, size), result, key, vmap_method="expand_dims"
    )
    bits = high.astype(dtype) << 32 | low if width == 64 else high >> (32 - width)
    return bits.astype(dtype).reshape(shape)


@functools.cache
def _implementation() -> Any:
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
    return jax.random.wrap_key_data(np.array([0, call], np.uint32), impl=_implementation())


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Any]]:
    _TAPES.append(tape)
    try:
        yield map(_key, count()).__next__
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
