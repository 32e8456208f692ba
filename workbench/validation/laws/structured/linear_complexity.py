"""Bits that obey a linear recurrence modulo 2, as those of a shift register do.

**The problem.** Many generators are made only of shifts and xors: xorshift, WELL, the Mersenne
Twister. Follow one bit through their words, and it is always the xor of the same few, or few
thousand, of its own earlier values. No count of pairs or triples shows that.

**The idea.** A *recurrence of degree L* gives each bit of a sequence as the xor of some of the L
bits before it. The least degree that fits a sequence is its *linear complexity*. For fair bits that
is about half their number, since a recurrence holds 2 L bits of choice: L to start from, and L that
say which bits go into the xor. So we learn a recurrence from the first 2 L bits, and count how many
further bits it predicts before its first miss.

**The p-value.** At most 2**(2 L) sequences of any length have a complexity of L or less. Among the
2**(2 L + r) sequences of 2 L + r bits, that is a share of 2**-r. So the chance that a recurrence of
degree L predicts r further bits is at most 2**-r. The p-value pays for every degree and every bit
of the word. Taking the best of all degrees also finds a recurrence that holds only for a while, as
when the generator is seeded afresh.

**The algorithm** is Euclid's, on polynomials modulo 2. Read n bits as the coefficients of s(x), the
first bit highest. Each step of Euclid's algorithm on x**n and s(x) gives a remainder R = C s modulo
x**n, where C has the degree L. A coefficient of C s is an xor of bits that lie within L places of
each other. So each leading zero of R is one bit that the recurrence C gets right. These are the
same recurrences as Berlekamp and Massey's algorithm finds. A Python integer holds a polynomial, so
that one shift and one xor subtract a multiple of another.

**The cost** grows with the square of the bits read. So the number read grows with the square root
of the number of words, and the test stays a small part of any check.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.bit_relations import Words, planes
from workbench.validation.laws.structured.base import NO_SUSPECT, Suspect

#: Of n words, so many times the root of n are read for every bit of the word.
_EVERY_BIT = 4
#: The lowest and the highest bit are followed further. Where a generator ends with a sum or a
#: product, its lowest bit stays linear, and reversing the word makes that the highest.
_END_BITS = 40
#: Those two are always followed far enough to show the most used linear generator, of this degree.
_MERSENNE_TWISTER = 19_937
_LEAST_FOR_END_BITS = 41_000
_MOST_WORDS = 2**20
#: A recurrence that predicts so many bits fails at the default alpha. No p-value depends on this
#: number. A report uses it to state the highest degree that the words read could have shown.
_CONVINCING = 64
#: From so many predicted bits on, the p-value rounds to 0, and the plainest trial is reported.
_CERTAIN = 1100


class Recurrence(NamedTuple):
    degree: int
    #: How many bits it got right after the first 2 * degree, from which it was learned.
    predicted: int


def best_recurrence(sequence: int, length: int) -> Recurrence:
    """Find the recurrence that predicts most of `length` bits, of which the first is the highest.

    >>> best_recurrence(0b110_110_110_110, 12)  # Each bit is the xor of the two before it.
    Recurrence(degree=2, predicted=8)
    """
    best = Recurrence(0, 0)
    earlier, remainder = 1 << length, sequence
    while True:
        degree = length + 1 - earlier.bit_length()
        if length - 2 * degree <= best.predicted:
            return best
        size = remainder.bit_length()
        # The lowest `degree` coefficients would need bits beyond the last, and so do not count.
        predicted = length - degree - max(size, degree)
        if predicted > best.predicted:
            best = Recurrence(degree, predicted)
        if size <= degree:
            return best
        while (shift := earlier.bit_length() - size) >= 0:
            earlier ^= remainder << shift
        earlier, remainder = remainder, earlier


def _sequences(words: Words, width: int) -> list[int]:
    """Return each bit's values through the words as one integer, with the first word's highest."""
    padding = -words.size % 64
    return [int.from_bytes(plane.tobytes(), "big") >> padding for plane in planes(words, width)]


class _Trial(NamedTuple):
    """The best recurrence of one bit, in `length` words that lie `step` apart from `first` on."""

    bit: int
    first: int
    step: int
    length: int
    recurrence: Recurrence

    def describe(self) -> str:
        degree, predicted = self.recurrence
        subject = f"Bit {self.bit}"
        if self.step > 1:
            subject += f" of words {self.first}, {self.first + self.step} and so on"
        if degree <= 1:
            return f"{subject} keeps one value for {predicted:,} words or more."
        rule = (
            f"{subject} can be predicted: it is a fixed xor of some of its last {degree:,} values. "
            f"That rule was learned from {2 * degree:,} values, and got the next "
            f"{predicted:,} right."
        )
        if degree == _MERSENNE_TWISTER:
            return (
                f"{rule} The Mersenne Twister has such a rule by design, and it seldom harms a "
                "simulation. It matters if the bits must be unpredictable, or feed algebra modulo "
                "2, such as the ranks of large matrices of bits."
            )
        return f"{rule} Generators made of shifts and xors have such rules, as do low bits of sums."


@dataclass(frozen=True)
class FirstWords:
    """The first words of the data, up to `most`. Those of successive chunks add up."""

    words: NDArray[Any]
    most: int

    def __add__(self, later: "FirstWords") -> "FirstWords":
        if not later.words.size:
            return self
        missing = self.most - self.words.size
        return FirstWords(np.concatenate([self.words, later.words[:missing]]), self.most)


@dataclass(frozen=True)
class LinearComplexity:
    """The test, for a check of `n` words of `width` bits."""

    width: int
    n: int

    @property
    def _length(self) -> int:
        """How many values of every bit are read."""
        return min(_EVERY_BIT * math.isqrt(self.n), _MOST_WORDS // _EVERY_BIT)

    @property
    def _length_for_end_bits(self) -> int:
        return min(max(_END_BITS * math.isqrt(self.n), _LEAST_FOR_END_BITS), _MOST_WORDS)

    @property
    def _steps(self) -> list[int]:
        """The words may be pieces of outputs of 32 or 64 bits, and only one piece may be linear."""
        return sorted({1, *(whole // self.width for whole in (32, 64) if whole % self.width == 0)})

    def summarise(self, words: Words, start: int) -> FirstWords:
        """Keep those words of a chunk that the test may read. `start` words came before it."""
        most = max(self._length, self._length_for_end_bits) * self._steps[-1]
        narrowest = np.min_scalar_type(2**self.width - 1)
        return FirstWords(words[: max(most - start, 0)].astype(narrowest), most)

    def _trials(self, words: Words) -> Iterator[_Trial]:
        def follow(bits: set[int], first: int, step: int, length: int) -> Iterator[_Trial]:
            read = words[first::step][:length]
            sequences = _sequences(read, self.width)
            for bit in sorted(bits):
                recurrence = best_recurrence(sequences[bit], read.size)
                yield _Trial(bit, first, step, read.size, recurrence)

        for step in self._steps:
            for first in range(min(step, words.size)):
                yield from follow(set(range(self.width)), first, step, self._length)
        yield from follow({0, self.width - 1}, 0, 1, self._length_for_end_bits)
        # The lowest bit of a wider output lies in its first piece.
        for step in self._steps[1:]:
            yield from follow({0}, 0, step, self._length_for_end_bits)

    def judge(self, first: FirstWords) -> Suspect:
        """Find the recurrence that predicts best. The statistic is how many bits it predicted."""
        words = first.words
        if not words.size:
            return NO_SUSPECT
        trials = list(self._trials(words))
        degrees_tried = sum(trial.length // 2 + 1 for trial in trials)
        best = max(trials, key=lambda trial: min(trial.recurrence.predicted, _CERTAIN))
        predicted = best.recurrence.predicted
        pvalue = min(math.ldexp(degrees_tried, -predicted), 1.0)
        return Suspect(pvalue, predicted, best.describe(), left_out=self._left_out(words.size))

    def _left_out(self, size: int) -> str:
        every, ends = (
            (min(length, size) - _CONVINCING) // 2
            for length in (self._length, self._length_for_end_bits)
        )
        if every < 1:
            return "There were too few words to seek a linear rule in every bit."
        return (
            f"Linear rules were sought at the start of the words, up to the degree {every:,}, or "
            f"{ends:,} in the lowest and highest bits."
        )
