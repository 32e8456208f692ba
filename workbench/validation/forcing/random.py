"""Force Python's `random.Random`, by subclassing it.

Its samplers are all built on the two methods `random` and `getrandbits`, so we replace only those.
"""

import contextlib
import random
from collections.abc import Callable, Iterator

import numpy as np

from workbench.validation.forcing.tape import Tape, Traits

TRAITS = Traits(random.Random, "random.Random({})", address_limit=2**22, most_swept_words=2**12)
prepared = contextlib.nullcontext


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], random.Random]]:
    generator = random.Random(seed)
    yield lambda: generator


class _ForcedRandom(random.Random):
    """A generator whose `random` and `getrandbits` read a tape from address 0 onwards."""

    def __init__(self, tape: Tape) -> None:
        super().__init__(0)
        self.taken = 0
        self._next_word = self._words(tape).__next__

    def _words(self, tape: Tape) -> Iterator[int]:
        """Yield the tape's words in turn. They are read in batches, since each read is slow."""
        batch = max(tape.addresses.size, 64)
        while True:
            for word in tape.at(np.arange(batch, dtype=np.uint64) + self.taken).tolist():
                self.taken += 1
                yield word

    def random(self) -> float:
        return (self._next_word() >> 11) * 2.0**-53

    def getrandbits(self, k: int, /) -> int:
        """Join as many words as k bits need, and keep the top k bits."""
        bits = 0
        for _ in range(0, k, 64):
            bits = bits << 64 | self._next_word()
        surplus = -k % 64
        return bits >> surplus


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], random.Random]]:
    generator = _ForcedRandom(tape)
    try:
        yield lambda: generator
    finally:
        tape.took_first(min(generator.taken, TRAITS.address_limit))
