"""JAX's keys, each of which is used once."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

jax = importlib.import_module("jax")
_fold_in = jax.jit(jax.random.fold_in)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Any]]:
    root, calls = jax.random.key(seed), count()
    yield lambda: _fold_in(root, next(calls))
