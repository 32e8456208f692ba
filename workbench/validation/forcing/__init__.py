"""Other libraries' generators, a file each, so that the validator decides their random words.

A file's `seeded(seed)` and `playing(tape)` are context managers. Each gives a function that returns
the first argument for each call of a sampler: the same generator, or a fresh key. `playing` works
within `prepared()`, which raises `CannotForce` where it cannot, and `TRAITS` describes the rest.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from workbench.validation.forcing.tape import CannotForce, Tape, Traits

LIBRARIES = ("numpy", "torch", "jax", "random", "workbench")


class ForcingLibrary(NamedTuple):
    """Only a name, so that it can be sent to workers."""

    name: str

    @property
    def adapter(self) -> Any:
        return importlib.import_module(f"{__name__}.{self.name}")

    @property
    def traits(self) -> Traits:
        return self.adapter.TRAITS  # type: ignore[no-any-return]

    def seeded(self, seed: int) -> AbstractContextManager[Callable[[], Any]]:
        return self.adapter.seeded(seed)  # type: ignore[no-any-return]

    def prepared(self) -> AbstractContextManager[None]:
        return self.adapter.prepared()  # type: ignore[no-any-return]

    def playing(self, tape: Tape) -> AbstractContextManager[Callable[[], Any]]:
        return self.adapter.playing(tape)  # type: ignore[no-any-return]


def read_library(name: Any) -> ForcingLibrary | None:
    return None if name is None else needed_library(name)


def needed_library(name: Any) -> ForcingLibrary:
    if not isinstance(name, str) or name not in LIBRARIES:
        raise ValueError(f"rng_library must be one of {', '.join(LIBRARIES)}, but is {name!r}")
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise ValueError(f"rng_library={name!r} cannot be used here: {error}") from None
    return ForcingLibrary(name)


@contextlib.contextmanager
def forced(rng_library: str, words: Mapping[int, int]) -> Iterator[Any]:
    """A generator or key of that library, which gives these 64-bit words, and else random ones.

    The keys number the requests from 0 for "numpy", "random" and "torch" (up to 622). For "jax"
    and "workbench" they are hashes, which a witness gives. A narrower request takes the top bits.

    >>> import numpy as np
    >>> with forced("numpy", {1: 2**64 - 1}) as rng:
    ...     print(rng.random(3).astype(np.float32)[1])
    1.0
    """
    library = needed_library(rng_library)
    if not isinstance(words, Mapping):
        raise TypeError(f"words must map positions to words, as in {{0: 0}}, but is {words!r}")
    for number in (*words, *words.values()):
        if not (hasattr(number, "__index__") and 0 <= number < 2**64):
            raise ValueError(f"words must hold integers from 0 to 2**64 - 1, but holds {number!r}")
    if max(words, default=0) >= library.traits.reach:
        raise ValueError(f"only the first {library.traits.reach:,} words can be forced here")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(library.prepared())
        except CannotForce as reason:
            raise RuntimeError(str(reason)) from None
        yield stack.enter_context(library.playing(Tape.of(words)))()
