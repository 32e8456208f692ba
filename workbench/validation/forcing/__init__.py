"""Other libraries' generators, a file each, so that the validator decides their random words.

A file's `seeded(seed)` is a context manager. It gives a function that returns the first argument
for each call of a sampler: the same generator, or a fresh key.
"""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

LIBRARIES = ("numpy", "torch", "jax", "random", "workbench")


class Library(NamedTuple):
    """Only a name, so that it can be sent to workers."""

    name: str

    @property
    def adapter(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.name}")

    def seeded(self, seed: int) -> AbstractContextManager[Callable[[], Any]]:
        return self.adapter.seeded(seed)  # type: ignore[no-any-return]


def read_library(name: Any) -> Library | None:
    if name is None:
        return None
    if not isinstance(name, str) or name not in LIBRARIES:
        raise ValueError(f"rng_library must be one of {', '.join(LIBRARIES)}, but is {name!r}")
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise ValueError(f"rng_library={name!r} cannot be used here: {error}") from None
    return Library(name)
