"""Python's `random.Random`."""

import contextlib
import random
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], random.Random]]:
    generator = random.Random(seed)
    yield lambda: generator
