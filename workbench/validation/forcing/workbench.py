"""Our own `Generator`. The judge only hands it over, and uses none of its values."""

import contextlib
from collections.abc import Callable, Iterator

from workbench.generator import Generator


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Generator]]:
    generator = Generator(seed)
    yield lambda: generator
