"""Make each library's generator hand out words of our choosing, without patching the library.

`exact/` explains why we want that. Start here with `tape.py`: a *tape* holds the word for every
request that a sampler may make. Each other file is the *adapter* for one library, and uses whatever
opening that library leaves.

    numpy.py       replaces the C functions in a bit generator of our own
    torch.py       writes a state from which the Mersenne Twister will give the words
    jax.py         defines a new kind of key, whose bits come from the host
    random.py      subclasses `random.Random`
    workbench.py   gives our reference backend another source of blocks
    program.py     sends the words to an adapter in another program

Every adapter has the same four names, which callers reach through `ForcingLibrary`.

* `seeded(seed)` is a context manager for ordinary random words. It yields a function, whose result
  is the first argument for one call of a sampler: the same generator each time, or a fresh key.
* `playing(tape)` is the same for the tape's words. Afterwards the tape knows what was read.
* `prepared()` must enclose any use of `playing`. It does the slow work once, saves any global
  state, and raises `CannotForce` if this version of the library cannot be forced.
* `TRAITS` states the adapter's limits.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from workbench.validation.forcing.tape import CannotForce, Tape, Traits

LIBRARIES = ("numpy", "torch", "jax", "random", "workbench")


class ForcingLibrary(NamedTuple):
    """The way to a library's adapter. It holds only a name, so that it can be sent to workers."""

    name: str

    @property
    def adapter(self) -> Any:
        """The adapter's module, which is imported late because it imports its whole library."""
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
    """Read an `rng_library` argument that may be None."""
    return None if name is None else needed_library(name)


def needed_library(name: Any) -> ForcingLibrary:
    """Read an `rng_library` argument. Raise ValueError unless it is known and is installed."""
    if not isinstance(name, str) or name not in LIBRARIES:
        raise ValueError(f"rng_library must be one of {', '.join(LIBRARIES)}, but is {name!r}")
    try:
        importlib.import_module(name)
    except ImportError as error:
        raise ValueError(f"rng_library={name!r} cannot be used here: {error}") from None
    return ForcingLibrary(name)


@contextlib.contextmanager
def forced(rng_library: str, words: Mapping[int, int]) -> Iterator[Any]:
    """Give a generator or key of that library, with these 64-bit words and else random ones.

    `words` maps a position to its word. For "numpy", "random" and "torch", the positions number the
    generator's requests from 0 (for "torch", up to 622). For "jax" and "workbench" they are hashes,
    which a witness gives. A request for fewer than 64 bits takes the word's top bits.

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
    if max(words, default=0) >= library.traits.address_limit:
        raise ValueError(
            f"only the first {library.traits.address_limit:,} words can be forced here"
        )
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(library.prepared())
        except CannotForce as reason:
            raise RuntimeError(str(reason)) from None
        next_generator = stack.enter_context(library.playing(Tape.of(words)))
        yield next_generator()
