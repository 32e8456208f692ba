"""Points that lie on a lattice, found by the spacings between them.

**The problem.** Join a few successive words into a point. A congruential generator puts all its
points on a lattice, which may be far too fine for any table of counts to show. A lagged Fibonacci
generator adds two earlier words to make the next. Either way, a - b = c - d for too many points.

**The idea** is Marsaglia's. Call the points *birthdays*, sort them, and count the *spacings*
between neighbours that repeat an earlier spacing. Among m birthdays in a year of k days, about
m**3 / (4 k) repeats are due. A generator with only N possible points acts as if the year had N
days, so it shows once m**3 passes about 4 N. A few hundred thousand points expose 48 bits of state.

**The p-value.** The usual Poisson law of the count is only a limit, so we change the test a little,
and get a true bound. Split each birthday into a *day*, its leading bits, and a *time*, the rest.
Sort by the day alone, and leave ties in the order in which they came. A spacing is then a pair: the
*gap* between two neighbours' days, and the difference of their times, which wraps round.

Now hold all the days fixed. The order does not depend on the times, so the sorted times are still
independent and uniform among T values. So are their successive differences, since each brings in
one new time. A spacing that has j earlier spacings with the same gap therefore repeats one of them
with a chance of at most j / T, whatever those were. Add up these chances, and call the sum *due*.
It depends only on the days. The count of repeats is no larger, in law, than a sum of independent
trials with that mean, to which `log_poisson_bound` applies. Separate samples are independent, so
their counts and dues add up. The p-value pays for every *view*, or way to make birthdays of words.

The code may round gaps down, and cap them, to fit a spacing into 64 bits. The argument asks only
that the gaps depend on the days alone, and rounded ones still do. More spacings then share a gap,
but the due is counted from the same rounded gaps, so it grows to match and the bound holds.

**Two kinds of sample.** Suppose that each word is the sum of two earlier ones. Take the sums
a + b = c and b + d = e, which share a term. Then c - e = a - d. So a spacing repeats if a and d are
neighbours after sorting, since c and e are then just as close, and likely to be neighbours too.
A sample of m words holds about m such pairs of sums, and a is next to d with a chance near 2 / m.
So the fault adds about one repeat to a sample of any size that holds the words and their terms,
while chance repeats grow as m**3. Single words are therefore judged in many small samples, of
several sizes.

A lattice needs one sample that is as large as can be. When the points outgrow memory, we keep those
whose days fall in the first part of the year. They are as dense there as all the points would have
been, so the repeats still grow in proportion to the number of words. The choice looks only at days,
and so the bound still holds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.validation.laws.bit_relations import Words
from workbench.validation.laws.structured.base import (
    Suspect,
    log_poisson_bound,
    pvalue_of_worst,
    worst_suspect,
)
from workbench.validation.values.wording import amount

#: Narrow words are first joined, as many as fit in so many bits.
_JOINED_BITS = 32
#: To be sorted, a day is packed into one uint64 with its point's place, which takes 32 bits. A
#: difference of times is packed into another with its gap, which needs at least 8.
_MOST_DAY_BITS = 32
_MOST_TIME_BITS = 56
#: The sizes of the small samples, as powers of 2. Each spans longer lags than the one before.
_SMALL_SAMPLES = (7, 10, 13)
#: The smallest samples are also made of only so many bits, in case the other bits hide a fault.
_PART_OF_A_WORD = 20
#: Each view with small samples reads this share of a chunk, but no fewer than so many words.
_SMALL_SHARE = 1 / 8
_LEAST_FOR_SMALL_SAMPLES = 2**17
#: About so many points are kept for a large sample. One view keeps more, to reach 64 bits of state.
_KEPT = 2**18
_KEPT_FOR_TRIPLES = 2**22
#: Two spacings are needed for one to repeat.
_LEAST_POINTS = 3


class View(NamedTuple):
    """A way to make birthdays: join one field of bits from each of a few successive words."""

    dimensions: int
    #: The field is so many `bits` of a word, from bit `lowest` up.
    lowest: int
    bits: int
    #: How many points make a sample.
    points: int

    @property
    def step(self) -> int:
        """How far apart the points start.

        In a congruential generator modulo a power of 2, states that lie 2**j apart share their
        lowest j bits. So a step that is a power of 2 leaves it fewer possible points.
        """
        return 1 << (self.dimensions - 1).bit_length()

    @property
    def day_bits(self) -> int:
        if self.dimensions == 1:
            return self.points.bit_length() + 1
        return min(self.dimensions // 2 * self.bits, _MOST_DAY_BITS)

    @property
    def time_bits(self) -> int:
        return min(self.dimensions * self.bits - self.day_bits, _MOST_TIME_BITS)

    @property
    def field_tops(self) -> int:
        """A mask of the highest bit of each field in a time."""
        end = self.day_bits + self.time_bits
        starts = {self.day_bits, *range(0, end, self.bits)}
        return sum(1 << end - 1 - start for start in starts if start >= self.day_bits)

    def _cut(self, tuples: Words, first: int, count: int) -> Words:
        """Write each row's fields one after another, and return `count` bits from place `first`."""
        end = first + count
        joined = np.zeros(len(tuples), np.uint64)
        for index in range(first // self.bits, math.ceil(end / self.bits)):
            field_end = (index + 1) * self.bits
            taken = min(end, field_end) - max(first, field_end - self.bits)
            joined <<= np.uint64(taken)
            joined |= tuples[:, index] >> self.lowest + max(field_end - end, 0) & 2**taken - 1
        return joined

    def days(self, tuples: Words) -> Words:
        return self._cut(tuples, 0, self.day_bits)

    def times(self, tuples: Words) -> Words:
        return self._cut(tuples, self.day_bits, self.time_bits)


@dataclass(frozen=True)
class Repeats:
    """How many spacings there were, how many repeated, and a bound on how many were due to."""

    spacings: int = 0
    found: int = 0
    due: float = 0.0

    def __add__(self, later: "Repeats") -> "Repeats":
        return Repeats(
            self.spacings + later.spacings, self.found + later.found, self.due + later.due
        )


def _differences(times: Words, view: View) -> Words:
    """Subtract neighbouring times, with each field wrapping round on its own.

    A borrow from one field into the next would make some of a lattice's equal spacings look
    unequal. Setting each field's top bit absorbs the borrow, and the xor then mends that bit.
    """
    tops = np.uint64(view.field_tops)
    later, earlier = times[:, 1:], times[:, :-1]
    return np.asarray(((later | tops) - (earlier & ~tops)) ^ ((later ^ ~earlier) & tops))


def _spacings(days: NDArray[Any], times: Words, view: View) -> Words:
    """Sort each row by day, and return its spacings, each with its gap above its difference."""
    # A point's place goes below its day, to break ties and to find its time after the sort.
    keys = days.astype(np.uint64) << 32 | np.arange(days.size, dtype=np.uint64).reshape(days.shape)
    keys.sort()
    spacings = _differences(times.ravel()[keys.astype(np.uint32)], view)

    # A gap gets the bits that a time leaves free. If those are few, gaps are measured coarsely.
    keys >>= 32
    gaps = np.diff(keys)
    gap_bits = 64 - view.time_bits
    gaps >>= max(int(4 * gaps.mean()).bit_length() - gap_bits, 0)
    np.minimum(gaps, 2**gap_bits - 1, out=gaps)
    gaps <<= view.time_bits
    spacings |= gaps
    return spacings


def count_repeats(days: NDArray[Any], times: Words, view: View) -> Repeats:
    """Count the repeated spacings within each row, which holds one sample of birthdays."""
    samples, points = days.shape
    if not samples or points < _LEAST_POINTS:
        return Repeats()
    spacings = _spacings(days, times, view)
    spacings.sort()
    found = np.count_nonzero(spacings[:, 1:] == spacings[:, :-1])

    is_new_gap = np.ones(spacings.shape, bool)
    is_new_gap[:, 1:] = (spacings[:, 1:] ^ spacings[:, :-1]) >> view.time_bits != 0
    alike = np.diff(np.flatnonzero(is_new_gap), append=spacings.size)
    pairs = int((alike * (alike - 1) // 2).sum())
    return Repeats(spacings.size, int(found), pairs / 2**view.time_bits)


@dataclass(frozen=True)
class Kept:
    """The birthdays that are kept for one large sample. Those of successive chunks add up."""

    days: NDArray[np.uint32]
    times: Words
    #: Only faulty words could crowd so many into the kept part of the year. The rest are dropped.
    most: int

    def __add__(self, later: "Kept") -> "Kept":
        room = self.most - self.days.size
        days = np.concatenate([self.days, later.days[:room]])
        return Kept(days, np.concatenate([self.times, later.times[:room]]), self.most)


@dataclass(frozen=True)
class Birthdays:
    """What some chunks gave for each view with small samples, and for each with a large one."""

    small: list[Repeats]
    large: list[Kept]

    def __add__(self, later: "Birthdays") -> "Birthdays":
        return Birthdays(
            [ours + theirs for ours, theirs in zip(self.small, later.small, strict=True)],
            [ours + theirs for ours, theirs in zip(self.large, later.large, strict=True)],
        )


def _rows(words: Words, length: int, start: int) -> Words:
    """Cut a chunk into rows that begin at multiples of `length` in the whole data."""
    aligned = words[-start % length :]
    return aligned[: aligned.size // length * length].reshape(-1, length)


@dataclass(frozen=True)
class BirthdaySpacings:
    """The test, for a check of `n` words of `width` bits."""

    width: int
    n: int

    @property
    def _joined(self) -> int:
        return max(_JOINED_BITS // self.width, 1)

    @cached_property
    def _small_views(self) -> list[View]:
        width = self.width * self._joined
        # In a sample that is large for its year, chance repeats would drown those of a fault.
        views = [View(1, 0, width, 2**size) for size in _SMALL_SAMPLES if 3 * size <= width + 8]
        if width > _PART_OF_A_WORD:
            places = (width - _PART_OF_A_WORD, 0)
            views += [View(1, lowest, _PART_OF_A_WORD, views[0].points) for lowest in places]
        return views

    @cached_property
    def _large_views(self) -> list[View]:
        width = self.width * self._joined
        widest = min(width, _MOST_DAY_BITS)
        views = [View(3, width - widest, widest, _KEPT_FOR_TRIPLES)]
        # The narrower the field, the more words it takes to tell a lattice's points apart.
        for dimensions, bits in ((2, widest), (4, 16), (8, 8)):
            spare = width - bits
            views += [View(dimensions, low, bits, _KEPT) for low in sorted({spare, spare // 2, 0})]
        return views

    def _in_small_samples(self, view: View, words: Words) -> Repeats:
        read = words[: max(int(words.size * _SMALL_SHARE), _LEAST_FOR_SMALL_SAMPLES), None]
        points = min(view.points, len(read))
        if points < _LEAST_POINTS:
            return Repeats()
        days, times = (_rows(part(read), points, 0) for part in (view.days, view.times))
        return count_repeats(days, times, view)

    def _kept(self, view: View, words: Words, start: int) -> Kept:
        tuples = _rows(words, view.step, start)
        share = min(view.points * view.step * self._joined / self.n, 1)
        days = view.days(tuples)
        most = 2 * view.points
        chosen = np.flatnonzero(days < math.ceil(share * 2**view.day_bits))[:most]
        return Kept(days[chosen].astype(np.uint32), view.times(tuples[chosen]), most)

    def summarise(self, words: Words, start: int) -> Birthdays:
        """Count a chunk's small samples, and keep its part of the large ones."""
        if self._joined > 1:
            # The first word goes lowest, which restores a wider word that was read as bytes.
            shifts = np.arange(self._joined, dtype=np.uint64) * np.uint64(self.width)
            words = np.bitwise_or.reduce(_rows(words, self._joined, start) << shifts, axis=1)
            start = -(-start // self._joined)
        return Birthdays(
            [self._in_small_samples(view, words) for view in self._small_views],
            [self._kept(view, words, start) for view in self._large_views],
        )

    def repeats(self, birthdays: Birthdays) -> Iterator[tuple[View, Repeats]]:
        """Give each view with its count of repeats."""
        yield from zip(self._small_views, birthdays.small, strict=True)
        for view, kept in zip(self._large_views, birthdays.large, strict=True):
            yield view, count_repeats(kept.days[None], kept.times[None], view)

    def _suspect(self, view: View, repeats: Repeats) -> Suspect:
        words = "single words" if view.dimensions == 1 else f"{view.dimensions} words in a row"
        if self._joined > 1:
            words += f", each joined from {self._joined} of yours"
        text = (
            f"Points are spaced too regularly: when bits {view.lowest} to "
            f"{view.lowest + view.bits - 1} of {words} are sorted as points, {repeats.found:,} of "
            f"{repeats.spacings:,} spacings between neighbours repeat, where chance gives "
            f"{amount(repeats.due)} or fewer on average. "
            "Generators that multiply or add earlier words, such as "
            "congruential and lagged Fibonacci ones, do this."
        )
        log_chance = float(log_poisson_bound(repeats.found, repeats.due))
        return Suspect(pvalue_of_worst(log_chance, 1), repeats.found, text)

    def judge(self, birthdays: Birthdays) -> Suspect:
        """Find the view whose spacings repeat most. The statistic is its number of repeats."""
        counts = list(self.repeats(birthdays))
        most = max(repeats.spacings for view, repeats in counts if view.dimensions > 1)
        left_out = (
            f"A lattice was sought in up to {most + 1:,} points, and a fine one needs many."
            if most
            else "There were too few words to seek a lattice."
        )
        return worst_suspect([self._suspect(*each) for each in counts])._replace(left_out=left_out)
