"""Bits that tell something about other bits, or that change along the data.

**Within a word, and at a lag.** If one bit is fair, and independent of some others, then its xor
with them is fair too. So the number of words in which two bits differ, or three have an odd sum, is
exactly binomial with chance one half. The same holds between a bit and any bit of the word some
*lag* before, since each word brings one new fair bit. The p-value pays for every pair, triple and
lag that could have been the worst, so a lag may be *nominated* for counting by any quick means.

Not all bits of an integer law are fair: below 10**9, bit 29 is set less than half the time. But a
bit is *free* in a value if the law is level over the whole aligned block of numbers that differ
from the value in that bit and lower ones. For the numbers 0 to 5, bits 0 and 1 are free in 0 to 3,
and only bit 0 is free in 4 and 5. Given all higher bits, a free bit is fair. So a relation within a
word is counted only where its lowest bit is free, and one at a lag where the later bit is.

**In one stretch.** A bit that sticks for a while, or copies another, hardly moves its total over
all the words. So each *pattern* (a bit is set, two bits differ, three have an odd sum, or a number
leaves some small remainder) is counted in every stretch, and compared with its share in the whole.

That needs no law. Given which words occur, every order is equally likely, so a stretch is a sample
without replacement. Chernoff's bound for a binomial count holds for such a sample too, as Hoeffding
showed. The p-value pays for every pattern and every stretch, and twice over, since a count may be
too high or too low.

To count quickly, the words are cut into *planes*: plane b holds bit b of every word, 64 words to an
integer, so that one xor and one population count compare 64 words.

These searches are our own. They serve `structured/bits.py` and the tests of wide integer laws.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special, stats

from workbench.validation.values.sample import Counts, overlapping_spans
from workbench.validation.values.wording import amount

Words = NDArray[np.uint64]

#: A plane packs one bit from each of so many words into an integer.
_WORDS_IN_AN_INTEGER = 64
#: The most operations on planes to spend on the triples of one chunk.
_TRIPLE_WORK = 2**23
#: The most points to transform, in the search for lags, for each of its two nominations.
_TRANSFORM_WORK = 2**21
#: The lags up to this one are always counted.
_FIRST_LAGS = 2
#: Each set of Fourier transforms nominates so many lags.
_NOMINATED_LAGS = 2
#: The lags up to `_NEAR_LAGS` are also screened in up to `_MOST_RUNS` runs of `_RUN_LENGTH` words.
_NEAR_LAGS = 64
_MOST_RUNS = 8
_RUN_LENGTH = 512
#: At one lag, at most so many pairs of words are counted, evenly spread.
_MOST_WORDS_AT_A_LAG = 2**17
#: A lag must leave at least so many pairs of words.
_LEAST_OVERLAP = 32

#: Stretches are sought among so many of the first words.
MOST_WORDS_IN_STRETCHES = 2**20
#: The words are cut into up to so many steps, and a stretch is a run of whole steps.
_MOST_STEPS = 64
#: The remainders by these numbers are counted in each stretch.
_MODULI = (3, 5, 7)
#: Wider words have too many triples of bits to count in every stretch.
WIDEST_FOR_TRIPLES = 32


class Relation(NamedTuple):
    """What a search found most unusual. `z` is its distance from fair, in standard deviations."""

    pvalue: float
    z: float
    text: str


NO_RELATION = Relation(1.0, 0.0, "")


def planes(words: Words, width: int) -> Words:
    """Cut the words into a plane for each of their lowest `width` bits, padded with zeros."""
    padded = np.zeros(-(-words.size // 64) * 64, "<u8")
    padded[: words.size] = words
    octets = np.ascontiguousarray(padded.view(np.uint8).reshape(-1, 8)[:, : -(-width // 8)].T)
    packed = [np.packbits(octets[bit // 8] & np.uint8(1 << bit % 8)) for bit in range(width)]
    return np.array(packed).view(np.uint64)


def count_ones(packed: Words) -> Counts:
    """Count the set bits along the last axis."""
    return np.asarray(np.bitwise_count(packed).sum(axis=-1, dtype=np.int64))


def free_bits(words: Words, before: Words, after: Words) -> Words:
    """Mark each word's free bits, if the law is level strictly between `before` and `after`.

    A block of numbers around a word stays clear of an end if the word differs from that end in a
    higher bit. So the free bits lie below the highest bit in which the word differs from each end.
    """
    nearest = np.minimum(words ^ before, words ^ after)
    for shift in (1, 2, 4, 8, 16, 32):  # This copies the highest set bit to all lower places.
        nearest |= nearest >> np.uint64(shift)
    return np.asarray(nearest >> np.uint64(1))


@cache
def _subsets(width: int, size: int) -> NDArray[np.intp]:
    """List the sets of `size` bits among `width`, each as an ascending row."""
    return np.array(list(combinations(range(width), size)), np.intp).reshape(-1, size)


def words_for_triples(width: int) -> int:
    """Return the most words of a chunk in which triples of bits are counted."""
    return 64 * (_TRIPLE_WORK // max(math.comb(width, 3), 1))


def _odd_sums(words: Words, free: Words | None, width: int, size: int) -> Counts:
    """For each set of `size` bits, count the words in which those bits have an odd sum.

    Row 0 of the result holds those counts, and row 1 the number of words that were counted: those
    in which the set's lowest bit is free.
    """
    bits = planes(words, width)
    counted = None if free is None else planes(free, width)
    odd = [np.zeros(0, np.int64)]
    for lowest in range(width - size + 1):
        others = _subsets(width - lowest - 1, size - 1) + lowest + 1
        sums = bits[others[:, 0]] ^ bits[lowest]
        for other in others.T[1:]:
            sums ^= bits[other]
        odd.append(count_ones(sums if counted is None else sums & counted[lowest]))
    trials = np.full(width, words.size) if counted is None else count_ones(counted)
    return np.array([np.concatenate(odd), trials[_subsets(width, size)[:, 0]]])


def _worst_count(odd: Counts, trials: Counts, leeway: float) -> tuple[int, float, float]:
    """Find the count that is furthest from half its trials, and return its index, tail and z.

    The tail is two-sided, and allows each trial's chance to be as far as `leeway` from 1/2.
    """
    z = (abs(2 * odd - trials) - 2 * leeway * trials) / np.sqrt(np.maximum(trials, 1))
    worst = int(z.argmax())
    fewer = min(odd[worst], trials[worst] - odd[worst])
    return worst, 2 * float(stats.binom.cdf(fewer, trials[worst], 0.5 - leeway)), float(z[worst])


def _how_often(equal: int, trials: int) -> str:
    return f"in {equal:,} of {trials:,} cases, where about half are due."


@dataclass(frozen=True)
class WordCounts:
    """The result of `_odd_sums` for pairs and for triples of bits. Chunks' counts add up."""

    width: int
    pairs: Counts
    triples: Counts

    @classmethod
    def of(cls, words: Words, width: int, free: Words | None = None) -> "WordCounts":
        """Count a chunk of words. `free` marks each word's free bits, unless all are free.

        Triples may be counted in evenly spaced words only, so the words must not be sorted.
        """
        share = slice(None, None, max(math.ceil(words.size / words_for_triples(width)), 1))
        triples = _odd_sums(words[share], None if free is None else free[share], width, 3)
        return cls(width, _odd_sums(words, free, width, 2), triples)

    def __add__(self, later: "WordCounts") -> "WordCounts":
        return WordCounts(self.width, self.pairs + later.pairs, self.triples + later.triples)

    def worst(self, leeway: float = 0) -> Relation:
        """Find the worst pair or triple, if each free bit's chance is within `leeway` of 1/2."""
        found = [NO_RELATION]
        for size, (odd, trials) in ((2, self.pairs), (3, self.triples)):
            if not odd.size:
                continue
            worst, tail, z = _worst_count(odd, trials, leeway)
            lowest, *others = _subsets(self.width, size)[worst]
            if size == 2:
                claim = f"Bit {lowest} equals bit {others[0]}"
            else:
                claim = f"Bit {lowest} equals the xor of bits {others[0]} and {others[1]}"
            text = f"{claim} {_how_often(trials[worst] - odd[worst], trials[worst])}"
            found.append(Relation(min(2 * odd.size * tail, 1), z, text))
        return min(found, key=lambda relation: (relation.pvalue, -relation.z))


def _spectra(words: Words, masks: list[int], length: int) -> NDArray[Any]:
    """Return, for each mask, the Fourier transform of how many of its bits each word has set."""
    counts = np.array([np.bitwise_count(words & np.uint64(mask)) for mask in masks], np.float32)
    counts -= counts.mean(axis=1, keepdims=True)
    counts /= np.maximum(counts.std(axis=1, keepdims=True), 0.1)
    return np.asarray(fft.rfft(counts, length))


def _strongest_lags(products: Iterator[NDArray[Any]], n: int, length: int) -> list[int]:
    """Return the few lags with the strongest correlation among n words.

    Each of `products` holds spectra times conjugate spectra, whose inverse transforms are the sums
    of products at every lag.
    """
    peaks = np.zeros(n - _LEAST_OVERLAP, np.float32)
    for product in products:
        sums = fft.irfft(product, length)[:, 1 : peaks.size + 1]
        peaks = np.maximum(peaks, abs(sums).max(axis=0))
    z = peaks / np.sqrt(n - np.arange(1, peaks.size + 1))
    count = min(_NOMINATED_LAGS, z.size)
    return [int(index) + 1 for index in np.argpartition(z, -count)[-count:]]


def _nominated_lags(words: Words, width: int) -> set[int]:
    """Find the lags at which bits correlate most, with two sets of Fourier transforms.

    One takes each bit against itself, in the last words. The other takes all the words, and every
    group of bits against every group. The more words there are, the larger a group can be without
    drowning one bit's part in its sum, so the work stays the same.
    """
    last = words[-(_TRANSFORM_WORK // width) :]
    length = fft.next_fast_len(2 * last.size, real=True)
    alone = _spectra(last, [1 << bit for bit in range(width)], length)
    lags = _strongest_lags(iter([alone * alone.conj()]), last.size, length)

    groups = min(max(math.isqrt(2 * _TRANSFORM_WORK // words.size), 1), width)
    masks = [sum(1 << bit for bit in range(first, width, groups)) for first in range(groups)]
    length = fft.next_fast_len(2 * words.size, real=True)
    grouped = _spectra(words, masks, length)
    lags += _strongest_lags((grouped * spectrum.conj() for spectrum in grouped), words.size, length)
    return {*lags, *_near_lags(words, width), *range(1, _FIRST_LAGS + 1)}


def _near_lags(words: Words, width: int) -> list[int]:
    """Find the short lags at which two bits agree or differ most, in a few runs of words.

    Within a run every pair of bits is compared, so one bit is not drowned by the others of a group.
    One lag is the best of any single run, for a brief fault. The other is the best of the runs'
    sum, for a weak one.
    """
    lags = range(1, _NEAR_LAGS + 1)
    shifts = np.arange(width, dtype=np.uint64)
    in_one_run = np.zeros(_NEAR_LAGS, np.float32)
    in_all_runs = np.zeros((_NEAR_LAGS, width, width), np.float32)
    last_start = words.size - _RUN_LENGTH - _NEAR_LAGS
    for start in np.linspace(
        0, last_start, min(words.size // (2 * _RUN_LENGTH), _MOST_RUNS)
    ).astype(int):
        signs = 1 - 2 * (
            words[start : start + _RUN_LENGTH + _NEAR_LAGS, None] >> shifts & 1
        ).astype("f4")
        signs -= signs.mean(axis=0)
        products = np.array(
            [signs[:_RUN_LENGTH].T @ signs[lag : lag + _RUN_LENGTH] for lag in lags]
        )
        in_one_run = np.maximum(in_one_run, abs(products).max(axis=(1, 2)))
        in_all_runs += products
    return [lags[sizes.argmax()] for sizes in (in_one_run, abs(in_all_runs).max(axis=(1, 2)))]


def _at_lag(words: Words, free: Words | None, width: int, lag: int, leeway: float) -> Relation:
    """Count every bit against every bit of the word `lag` before, and judge the worst pair."""
    share = slice(None, None, math.ceil((words.size - lag) / _MOST_WORDS_AT_A_LAG))
    later = planes(words[lag:][share], width)
    earlier = planes(words[:-lag][share], width)
    if free is None:
        odd = np.array([count_ones(earlier ^ plane) for plane in later])
        trials = np.full(width, words[lag:][share].size)
    else:
        counted = planes(free[lag:][share], width)
        odd = np.array([count_ones((earlier ^ later[bit]) & counted[bit]) for bit in range(width)])
        trials = count_ones(counted)
    worst, tail, z = _worst_count(odd.ravel(), np.repeat(trials, width), leeway)
    bit, source = divmod(worst, width)
    text = (
        f"Bit {bit} equals bit {source} of the word {lag:,} before "
        f"{_how_often(trials[bit] - odd[bit, source], trials[bit])}"
    )
    # The p-value pays for every pair of bits, and for as many lags as there are words.
    return Relation(min(tail * width**2 * words.size, 1), z, text)


def worst_lag(words: Words, width: int, free: Words | None = None, leeway: float = 0) -> Relation:
    """Find the bit that says most about any bit of a later word, at any lag."""
    if words.size < 2 * _LEAST_OVERLAP:
        return NO_RELATION
    lags = sorted(_nominated_lags(words, width))
    found = [_at_lag(words, free, width, lag, leeway) for lag in lags]
    return min(found, key=lambda relation: (relation.pvalue, -relation.z))


def _patterns_in_steps(words: Words, width: int, edges: Counts) -> tuple[list[str], NDArray[Any]]:
    """Name the patterns, and count each in every step. `edges` are the steps' starts in a plane."""

    def counted(packed: Words) -> Words:
        return np.add.reduceat(np.bitwise_count(packed), edges, axis=1, dtype=np.int32)

    bits = planes(words, width)
    names = [f"have bit {bit} set" for bit in range(width)]
    counts = [counted(bits)]

    names += [f"have bits {a} and {b} unlike" for a, b in combinations(range(width), 2)]
    counts += [counted(bits[bit + 1 :] ^ bits[bit]) for bit in range(width - 1)]

    # A remainder r becomes a word with only bit r set, so that planes can count it too.
    remainders = (words % np.uint64(math.prod(_MODULI))).astype("u1")
    names += [f"leave {rest} when divided by {m}" for m in _MODULI for rest in range(m)]
    counts += [counted(planes(np.uint64(1) << remainders % np.uint64(m), m)) for m in _MODULI]

    if width <= WIDEST_FOR_TRIPLES:
        triples = combinations(range(width), 3)
        names += [f"have an odd number of bits {a}, {b} and {c} set" for a, b, c in triples]
        pairs = combinations(range(width - 1), 2)
        counts += [counted(bits[b + 1 :] ^ (bits[a] ^ bits[b])) for a, b in pairs]
    return names, np.concatenate(counts)


def worst_stretch(words: Words, width: int) -> Relation:
    """Find the pattern and stretch that stand out most, in the first `MOST_WORDS_IN_STRETCHES`."""
    words = words[:MOST_WORDS_IN_STRETCHES]
    n = words.size
    if n < 2 * _WORDS_IN_AN_INTEGER:
        return NO_RELATION
    integers = math.ceil(n / _WORDS_IN_AN_INTEGER)
    edges = np.arange(0, integers, math.ceil(integers / _MOST_STEPS))
    names, counts = _patterns_in_steps(words, width, edges)
    sums = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))).astype(np.float32)
    places = np.append(_WORDS_IN_AN_INTEGER * edges, n)
    starts, stops = overlapping_spans(edges.size)
    found = sums[:, stops] - sums[:, starts]
    lengths = places[stops] - places[starts]
    shares = sums[:, -1:] / n
    # Adding 1 to the variance keeps a single match of a rare pattern from looking strong.
    z = abs(found - shares * lengths) / np.sqrt(shares * (1 - shares) * lengths + 1)
    pattern, span = divmod(int(z.argmax()), starts.size)
    count = float(found[pattern, span])
    length = int(lengths[span])
    due = length * float(sums[pattern, -1]) / n
    # Chernoff's bound on the count's tail is exp(-nats).
    nats = special.rel_entr(count, due) + special.rel_entr(length - count, length - due)
    text = (
        f"The digits change along the data: {count:,.0f} of the values at positions "
        f"{places[starts[span]]:,} to {places[stops[span]] - 1:,} {names[pattern]}, where about "
        f"{amount(due)} should."
    )
    return Relation(min(2 * z.size * math.exp(-nats), 1), float(z.max()), text)
