"""Our own `Generator`. The judge only hands it over, and uses none of its values.

Words are forced in the reference backend, whose bits every other backend must equal.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from workbench.generator import Generator, Stream
from workbench.validation.forcing.tape import Tape, Traits, Words, as_words, scrambled

TRAITS = Traits(Generator, "wb.Generator({})", width=32)
prepared = contextlib.nullcontext


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Generator]]:
    generator = Generator(seed)
    yield lambda: generator


def _blocks(tape: Tape, stream: Stream, numbers: Words) -> NDArray[np.uint32]:
    start = scrambled(scrambled(as_words([stream.seed])) + as_words([stream.call])) >> 1
    addresses = start + 4 * numbers.reshape(-1, 1) + np.arange(4, dtype=np.uint64)
    return (tape.take(addresses) >> 32).astype(np.uint32)


class _ForcedGenerator(Generator):
    def __init__(self, tape: Tape, seed: int = 0) -> None:
        super().__init__(seed, backend="numpy")
        self._tape = tape

    def _next_stream(self) -> Stream:
        stream = super()._next_stream()
        return stream._replace(source=partial(_blocks, self._tape))

    def spawn(self, n: int) -> list[Self]:
        """Children are forced too, and their seeds take no words."""
        children = Generator.from_state(self.state, backend="numpy").spawn(n)
        self._next_stream()
        return [type(self)(self._tape, child.seed) for child in children]


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Generator]]:
    generator = _ForcedGenerator(tape)
    yield lambda: generator
