"""Force our own `Generator`. The validator only hands it over, and uses none of its values.

Each call of a generator has a *stream*, which gives blocks of four 32-bit words. The reference
backend lets a stream take its blocks from any function, so we give it one that reads the tape, at a
run of addresses that starts at a hash of the seed and the call's number. Every other backend must
give the same bits as the reference, so what is found here holds for those too.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from workbench.generator import Generator, Stream
from workbench.validation.forcing.tape import Tape, Traits, Words, as_words, scrambled

TRAITS = Traits(Generator, "wb.Generator({})", visible_bits=32)
prepared = contextlib.nullcontext


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Generator]]:
    generator = Generator(seed)
    yield lambda: generator


def _blocks(tape: Tape, stream: Stream, numbers: Words) -> NDArray[np.uint32]:
    """Return the stream's blocks of these numbers, of four words each, as the tape has them."""
    # The hash loses a bit, to leave room above it for the call's addresses.
    start = scrambled(scrambled(as_words([stream.seed])) + as_words([stream.call])) >> 1
    addresses = start + 4 * numbers.reshape(-1, 1) + np.arange(4, dtype=np.uint64)
    return (tape.take(addresses) >> 32).astype(np.uint32)


class _ForcedGenerator(Generator):
    """A generator whose every call reads the tape in place of Philox."""

    def __init__(self, tape: Tape, seed: int = 0) -> None:
        super().__init__(seed, backend="numpy")
        self._tape = tape

    def _next_stream(self) -> Stream:
        stream = super()._next_stream()
        return stream._replace(source=partial(_blocks, self._tape))

    def spawn(self, n: int) -> list[Self]:
        """Make children that read the same tape. Their seeds are real ones, and take no words."""
        children = Generator.from_state(self.state, backend="numpy").spawn(n)
        self._next_stream()  # Spawning uses up a call, which so far only the copy has counted.
        return [type(self)(self._tape, child.seed) for child in children]


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Generator]]:
    generator = _ForcedGenerator(tape)
    yield lambda: generator
