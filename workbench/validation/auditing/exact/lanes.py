"""A sampler in which each value has words of its own, so that one call tries many inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.auditing.exact.chance import Forced
from workbench.validation.auditing.exact.rig import Rig, are_equal
from workbench.validation.forcing.tape import ONES, Tape, Words, as_words

_MOST_WORDS = 8


class Tangled(Exception):
    """Its values have no words of their own. The message says why, in a clause."""


def random_words(noise: np.random.Generator, *shape: int) -> Words:
    return noise.integers(2**64, size=shape, dtype=np.uint64)


class Lanes:
    """In a call of this size, value i depends on the words at `addresses[i]`, and no others."""

    def __init__(self, rig: Rig, size: int) -> None:
        self.rig, self.size = rig, size
        plain = rig.run(Tape(), size)
        if plain.values.shape != (size,):
            raise Tangled("a draw is not one number")
        self._read, self.width = plain.read, plain.read.size // size
        if plain.read.size % size:
            raise Tangled("its values share words, or it rejects some and draws again")
        if not 0 < self.width <= _MOST_WORDS or plain.read[-1] >= rig.library.traits.reach:
            raise Tangled(f"each value takes {self.width:,} words")
        noise = np.random.default_rng(0)
        words, order = random_words(noise, size, self.width), noise.permutation(size)
        words[::4], words[1::4] = 0, ONES
        for self._by_value in (True, False):
            if are_equal(self.values(words)[order], self.values(words[order])).all():
                return
        raise Tangled("its values share words")

    def _laid_out(self, words: Words) -> Words:
        if len(words) < self.size:
            words = np.resize(words, (self.size, self.width))
        return words.ravel("C" if self._by_value else "F")

    def forced(self, words: Words) -> Forced:
        return dict(zip(self._read.tolist(), self._laid_out(words).tolist(), strict=True))

    def values(self, words: Words) -> NDArray[Any]:
        """The value for each row of words."""
        parts = []
        for start in range(0, len(words), self.size):
            tape = Tape(self._read, self._laid_out(words[start : start + self.size]))
            seen = self.rig.run(tape, self.size)
            if seen.ending:
                raise Tangled(f"for some words it {seen.ending[1]}")
            if seen.read.size != self._read.size:
                raise Tangled("it rejects some words and draws again")
            parts.append(seen.values)
        return np.concatenate(parts)[: len(words)]

    def bits_that_matter(self, points: Words) -> list[int]:
        """For each of a value's words, the bits whose flip changes the value at some point."""
        bits = as_words([1 << i for i in range(64 - self.rig.library.traits.width, 64)])
        usual, masks = self.values(points), []
        for column in range(self.width):
            flipped = np.tile(points, (bits.size, 1, 1))
            flipped[..., column] ^= bits[:, None]
            found = self.values(flipped.reshape(-1, self.width)).reshape(bits.size, -1)
            masks.append(int(bits[~are_equal(found, usual).all(axis=1)].sum()))
        return masks

    @property
    def ends(self) -> Words:
        return as_words([[0] * self.width, [ONES] * self.width])
