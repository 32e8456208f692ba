"""Method 3: where values only rise or only fall with one number, find exact chances by bisection.

A float64 uniform has too many inputs for a table. But many samplers, such as a coin `u < p` or an
inverse CDF, are *monotone*: as the word grows, the value moves only one way. The table is then
already sorted, and we can search it without making it.

A *point* is an index into that sorted table, from 0 to 2**bits - 1. Usually the point is the word
itself. If the values fall as the word grows, points are counted from the other end, so that values
always rise with the point. If a library joins two 32-bit words for a float64, so does the point.
A point has at most 64 bits, so a sampler that reads more for each value cannot be bisected.

All points are equally likely. So if n is the first point whose value exceeds x, then a value is at
most x with a chance of exactly n / 2**bits. In the example, `2 + rng.random(size, np.float32)`,
the points are the 2**64 words, and the first that gives 3 is 2**64 - 2**41. The chance of 3 is
therefore 2**41 / 2**64 = 2**-23.

All this holds only if the sampler is monotone, which is tested at a sample of points and never
proved. A stray value between the points that were tried is missed. Lesson 11, section 4, does one
such bisection by hand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.validation.exact.every_input import IndependentValues, random_words
from workbench.validation.forcing.tape import ForcedWords, Words, as_words
from workbench.validation.laws.base import Law
from workbench.validation.laws.tables import TableLaw

#: A law with at most this many classes has the rate of every class measured.
_MOST_CLASSES = 32
#: One call may cut an interval into 64 parts, and so do the work of six halvings.
_MOST_CUTS = 63
#: The values between two steps that were found are checked at this many random points.
_POINTS_BETWEEN_STEPS = 16

#: Takes an array of values, and says of each whether it lies beyond some limit.
_Condition: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class MonotoneSampler:
    """A sampler seen as a function from a point to a value, which should never fall."""

    sampler: IndependentValues
    #: Which of a value's words hold the point's parts, with the lowest part first.
    columns: tuple[int, ...]
    bits: int
    #: Whether the points are counted down from the largest word.
    is_reversed: bool = False

    @property
    def point_count(self) -> int:
        return 1 << self.bits

    def _rows(self, points: Sequence[int] | Words) -> Words:
        """Return the row of words for each point. Each part fills the visible bits of its word."""
        numbers = as_words(points)
        if self.is_reversed:
            numbers = np.uint64(self.point_count - 1) - numbers
        width = self.sampler.call.library.traits.visible_bits
        rows = np.zeros((numbers.size, self.sampler.words_per_value), np.uint64)
        for part, column in enumerate(self.columns):
            rows[:, column] = numbers >> (width * part) << (64 - width)
        return rows

    def values(self, points: Sequence[int] | Words) -> NDArray[Any]:
        return self.sampler.values(self._rows(points))

    def sample_of_points(self, count: int) -> Words:
        """Return ascending points that cover every scale, about four times `count` of them.

        Random points cover the middle. Each has a neighbour, at a distance of any order of
        magnitude, to show disorder in the low bits. More points crowd ever closer to both ends.
        """
        rng = np.random.default_rng(0)
        uniform = random_words(rng, 3, count) >> (64 - self.bits)
        shifts = rng.integers(self.bits, size=(2, count), dtype=np.uint64)
        to_neighbour, from_end = uniform[1:] >> shifts
        powers_of_two = [1 << place for place in range(self.bits)]
        near_start = np.append(from_end, as_words([0, *powers_of_two]))
        near_end = np.uint64(self.point_count - 1) - near_start
        parts = [uniform[0], uniform[0] ^ to_neighbour, near_start, near_end]
        return np.unique(np.concatenate(parts))

    def rises_at(self, points: Words) -> bool:
        """Whether the values at these ascending points never fall. NaNs are passed over."""
        values = self.values(points)
        values = values[values == values]
        return bool((values[1:] >= values[:-1]).all())

    def first_points(self, conditions: Sequence[_Condition]) -> list[int]:
        """Return, for each condition, the first point whose value meets it, or else `point_count`.

        A condition must hold at every later point too. The answer to condition k always lies from
        `low[k]` to `high[k]`, inclusive. A call gives many values, so each round cuts every one of
        these intervals at several points at once.
        """
        low = [0] * len(conditions)
        high = [self.point_count] * len(conditions)
        cut_count = max(min(self.sampler.size // len(conditions), _MOST_CUTS), 1)
        while low != high:
            cuts = [self._cuts(a, b, cut_count) for a, b in zip(low, high, strict=True)]
            values = self.values([point for points in cuts for point in points])
            values = values.reshape(len(conditions), cut_count)
            for k, condition in enumerate(conditions):
                for point, is_met in zip(cuts[k], condition(values[k]), strict=True):
                    if not low[k] <= point < high[k]:
                        continue
                    if is_met:
                        high[k] = point
                    else:
                        low[k] = point + 1
        return low

    def _cuts(self, low: int, high: int, count: int) -> list[int]:
        """Return so many evenly spaced points between `low` and `high`."""
        last = self.point_count - 1
        return [min(low + (high - low) * i // (count + 1), last) for i in range(1, count + 1)]

    def counts_up_to(self, limits: NDArray[np.float64]) -> list[int] | None:
        """Count the points whose value is at most each of these ascending limits.

        Return None if random points between the answers show that the sampler is not monotone.
        """
        counts = self.first_points([partial(np.less, limit) for limit in limits])
        rng = np.random.default_rng(0)
        between = [
            start + int(share * (stop - start))
            for start, stop in pairwise([0, *counts, self.point_count])
            for share in rng.random(_POINTS_BETWEEN_STEPS)
            if start < stop
        ]
        return counts if self.rises_at(np.unique(as_words(between))) else None

    def words_around(self, steps: list[int], sampler: IndependentValues) -> ForcedWords:
        """Return words that make one call of `sampler` try the points on both sides of each step.

        A class of probability 0 could hide there, at a single point, as `<=` in place of `<`
        allows. `sampler` is this same sampler, at the size of the call that will be made.
        """
        last = self.point_count - 1
        points = [max(min(point, last), 0) for step in steps for point in (step, step - 1)]
        return sampler.forced_words(self._rows(points[: sampler.size]))


def as_monotone(sampler: IndependentValues, sample_size: int) -> MonotoneSampler | None:
    """Find a way to read a value's words as one point with which the values rise, if there is one.

    The point is one word, or two 32-bit words in either order, counted up or down. Each reading is
    tested at `sample_of_points(sample_size)`.
    """
    width = sampler.call.library.traits.visible_bits
    if sampler.words_per_value * width > 64:
        return None
    masks = sampler.bits_that_matter_at(sampler.ends)
    orders = [(0,)] if sampler.words_per_value == 1 else [(0, 1), (1, 0)]
    for columns in orders:
        # The point ends at the highest bit that matters: PyTorch ignores the top of its words.
        # If no bit is seen to matter at the two ends, the whole word is used.
        bits_of_top_part = (masks[columns[-1]].bit_length() or 64) - (64 - width)
        rising = MonotoneSampler(sampler, columns, bits_of_top_part + width * (len(columns) - 1))
        for reading in (rising, replace(rising, is_reversed=True)):
            if reading.rises_at(reading.sample_of_points(sample_size)):
                return reading
    return None


class ClassRates(NamedTuple):
    """How often a monotone sampler draws each class of its law.

    For a coin `u < 0.3`, the values fall as the word grows, so the points are reversed. Class 0
    takes the first 70% of them, and `starts` holds the one point at which class 1 begins.
    """

    law: TableLaw
    monotone: MonotoneSampler
    #: The point at which each class after the first begins.
    starts: list[int]

    @property
    def rates(self) -> list[float]:
        total = self.monotone.point_count
        return [(stop - start) / total for start, stop in pairwise([0, *self.starts, total])]

    @property
    def finest_step(self) -> float:
        """The least binary digit of any start. The sampler's uniform is at least that fine."""
        total = self.monotone.point_count
        return min(start & -start for start in [*self.starts, total] if start) / total

    @property
    def errors(self) -> NDArray[np.float64]:
        """Each class's rate, less its probability under the law."""
        return np.asarray(np.array(self.rates) - self.law.probs)

    @property
    def gap(self) -> float:
        """The largest distance between the sampler's CDF and the law's."""
        return float(abs(np.cumsum(self.errors)).max())


def has_few_classes(laws: list[Law]) -> bool:
    return any(isinstance(law, TableLaw) and 1 < law.values.size <= _MOST_CLASSES for law in laws)


def class_rates(monotone: MonotoneSampler) -> ClassRates | None:
    """Measure the rates of a law with few classes. Return None if the sampler is not monotone."""
    law = monotone.sampler.call.support.laws[0]
    assert isinstance(law, TableLaw)
    starts = monotone.counts_up_to((law.values[:-1] + law.values[1:]) / 2)
    return None if starts is None else ClassRates(law, monotone, starts)
