"""Python's `random.Random`."""

import contextlib
import random
from collections.abc import Callable, Iterator

import numpy as np

from workbench.validation.forcing.tape import Tape, Traits

TRAITS = Traits(random.Random, "random.Random({})", reach=2**22, most_swept=2**12)
prepared = contextlib.nullcontext


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], random.Random]]:
    generator = random.Random(seed)
    yield lambda: generator


class _ForcedRandom(random.Random):
    """Every other method is built on these two."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        self.taken, self._next = 0, self._words(tape).__next__

    def _words(self, tape: Tape) -> Iterator[int]:
        count = max(tape.addresses.size, 64)
        while True:
            for word in tape.at(np.arange(count, dtype=np.uint64) + self.taken).tolist():
                self.taken += 1
                yield word

    def random(self) -> float:
        return (self._next() >> 11) * 2.0**-53

    def getrandbits(self, k: int, /) -> int:
        bits = 0
        for _ in range(0, k, 64):
            bits = bits << 64 | self._next()
        return bits >> -k % 64


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], random.Random]]:
    generator = _ForcedRandom(tape)
    try:
        yield lambda: generator
    finally:
        tape.took_first(min(generator.taken, TRAITS.reach))
