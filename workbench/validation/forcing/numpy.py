"""NumPy's `Generator`."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], np.random.Generator]]:
    generator = np.random.default_rng(seed)
    yield lambda: generator
