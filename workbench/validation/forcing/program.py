"""Force the generator of a sampler that runs in another program.

That generator lives in the program's adapter, so here we keep only its *position*: the seed, and
how many words have been taken since. Each request tells the adapter both, and lists the words to
force. Each reply says how far the sampler got. `programs/` does the sending.

The words that are not forced are the adapter's own, from the seed 0. Like a tape's, they depend
only on their addresses.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.validation.forcing.tape import Tape, Traits, Words


@dataclass
class Position:
    """A place in the words of one seed. A call of the sampler moves it on."""

    seed: int
    taken: int = 0
    tape: Tape | None = None

    def words_to_force(self) -> Words:
        """Give a row for each forced word that is still to come: its address, then the word."""
        tape = self.tape
        if tape is None:
            return np.empty((0, 2), np.uint64)
        order = np.argsort(tape.addresses, kind="stable")
        rows = np.stack([tape.addresses[order], tape.words[order]], axis=1)
        return rows[rows[:, 0] >= self.taken] if self.taken else rows


TRAITS = Traits(Position, source="", address_limit=2**22)
prepared = contextlib.nullcontext


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[Callable[[], Position]]:
    position = Position(seed)
    yield lambda: position


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[Callable[[], Position]]:
    position = Position(0, tape=tape)
    try:
        yield lambda: position
    finally:
        tape.took_first(min(position.taken, TRAITS.address_limit))
