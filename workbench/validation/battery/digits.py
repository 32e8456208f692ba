"""Three tests of the bits and remainders of whole numbers, for a law of very many values.

The problem. The other tests put many neighbouring values into one cell. So a sampler of 40-bit
integers that returns only even numbers passes them all.

`digits` counts the values that fit each *pattern*: a bit is set, or a division by a small number
leaves some remainder. Each count is binomial. A law describes itself by *stretches*, runs of values
of nearly equal probability, and from those we bound each pattern's chance from below and above.
"Too few" is judged by the exact binomial tail at the least chance, and "too many" at the most, so
the p-value is valid wherever the true chance lies between them. The smaller tail is doubled, and
the patterns share alpha equally.

Bits may also be wrong only together, as when one copies another. A bit is *free* in a value if the
law is level over all the numbers that differ from the value only in that bit and lower ones. A free
bit is fair whatever the higher bits are, so its xor with one or two of those is fair too, and has a
binomial count. Where a law has free bits, these relations take half of the test's alpha.

`bit-lags` compares each value's free bits, which are fair whatever came before, with all the bits
of the values before it. That count is binomial too, and pays for every pair of bits and every lag.

`digit-drift` seeks a pattern that is off in only one stretch of the data. It takes the values as
given, so a stretch is a sample without replacement, for which Chernoff's bound holds.

`laws/bit_relations.py` holds the searches for relations, lags and drift, and derives their bounds.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from workbench.validation.battery.base import (
    OWN_FAULT,
    SIDE_EFFECT,
    Alarm,
    CannotRun,
    Evidence,
    Result,
    Test,
)
from workbench.validation.battery.exact import combined
from workbench.validation.data.summaries import Chunk, Screened, Sums
from workbench.validation.laws.base import Law
from workbench.validation.laws.bit_relations import (
    MOST_WORDS_IN_STRETCHES,
    WIDEST_FOR_TRIPLES,
    WordCounts,
    Words,
    free_bits,
    words_for_triples,
    worst_lag,
    worst_stretch,
)
from workbench.validation.laws.discrete import LEVEL_TOLERANCE, DiscreteLaw, Stretches
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

_MODULI = (3, 4, 5, 7, 8, 9, 10, 16)
#: Every modulus divides this, so one count of its remainders serves them all.
_COMMON_MULTIPLE = 5040
#: Row v holds the eight bits of the byte v.
_BITS_OF_A_BYTE = np.arange(256)[:, None] >> np.arange(8) & 1
#: A pattern whose chance is nearer than this to 0 or to 1 is not judged.
_LEAST_CHANCE = 1e-6
#: Of a longer chunk, so many values are searched for relations between bits.
_MOST_RELATED = 2**18
#: So many of the data's first values are searched for bits that follow earlier bits.
_MOST_LAGGED = 2**18
#: The tests of order are given floats, which hold no more bits than this.
_BITS_OF_A_FLOAT = 53


class DigitPattern(NamedTuple):
    """The numbers x for which low <= x % period < high. `name` says what such numbers do."""

    period: float
    low: float
    high: float
    name: str


def _bit_pattern(bit: int) -> DigitPattern:
    name = f"have bit {bit} set" if bit else "are odd"
    return DigitPattern(period=2.0 ** (bit + 1), low=2.0**bit, high=2.0 ** (bit + 1), name=name)


def _remainder_pattern(modulus: int, rest: int) -> DigitPattern:
    name = f"leave {rest} when divided by {modulus}" if rest else f"are multiples of {modulus}"
    return DigitPattern(period=modulus, low=rest, high=rest + 1, name=name)


PATTERNS = [
    *(_bit_pattern(bit) for bit in range(64)),
    *(_remainder_pattern(modulus, rest) for modulus in _MODULI for rest in range(modulus)),
]


def matches(x: NDArray[Any], weights: NDArray[Any] | None) -> Floats:
    """Add up the weights of the 64-bit integers that fit each of `PATTERNS`, and then of them all.

    With no `weights`, each integer counts once.
    """
    bits = np.zeros((8, 8))
    for byte in range(8):
        shifted = x >> (8 * byte)
        if shifted.any():
            byte_counts = np.bincount((shifted & 255).astype(np.intp), weights, 256)
            bits[byte] = byte_counts @ _BITS_OF_A_BYTE
    remainders = np.bincount((x % _COMMON_MULTIPLE).astype(np.intp), weights, _COMMON_MULTIPLE)
    by_modulus = [remainders.reshape(-1, modulus).sum(axis=0) for modulus in _MODULI]
    return np.concatenate([bits.ravel(), *by_modulus, [remainders.sum()]])


def _has_digits(law: Law) -> bool:
    """Say whether the law has very many values, all whole numbers with every digit kept."""
    return isinstance(law, DiscreteLaw) and law.is_whole and law.is_wide


def _as_integers(x: Floats) -> NDArray[Any]:
    return x.astype(np.int64 if x.min(initial=0) < 0 else np.uint64)


def _wrapped(x: Floats) -> Words:
    """Reduce whole numbers modulo 2**64."""
    size = (abs(x) % 2.0**64).astype(np.uint64)
    return np.where(x < 0, -size, size)


class _LevelRanges(NamedTuple):
    """The ranges of values over which a law is level, and so in which a bit can be free."""

    start: Floats
    stop: Floats
    #: How many bits the law's values use.
    width: int
    #: A free bit is set with a chance within this of one half.
    leeway: float

    @classmethod
    def of(cls, law: DiscreteLaw) -> "_LevelRanges | None":
        """Find the law's level ranges, or return None if no bit is ever free."""
        start, size, step, each = law.stretches
        is_long = size * step > 1
        if not is_long.any():
            return None
        stop = start + size * step
        # A negative number has ones in all its high bits, so the lowest of those stands for all.
        width = int(max(stop.max() - 1, -start.min())).bit_length() + int(start.min() < 0)
        density = each / step
        is_uniform = np.ptp(density) <= 1e-12 * density.max() and abs(size @ each - 1) < 1e-9
        leeway = 1e-9 if is_uniform else LEVEL_TOLERANCE / 2
        return cls(start[is_long], stop[is_long], min(width, 64), leeway)

    def words(self, values: NDArray[Any]) -> tuple[Words, Words]:
        """Return the whole values in two's complement, and a mask of the free bits of each."""
        if values.dtype.kind == "f":
            values = values[(abs(values) < 2.0**64) & (values == np.floor(values))]
            words = _wrapped(values)
        else:
            words = values.astype(np.uint64)
        index = np.maximum(np.searchsorted(self.start, values, "right") - 1, 0)
        inside = (values >= self.start[index]) & (values < self.stop[index])
        before = _wrapped(self.start) - np.uint64(1)
        free = free_bits(words, before[index], _wrapped(self.stop)[index])
        return words, np.where(inside, free, 0)


# The test of the digits' distribution.


def _drawn_for_relations(x: NDArray[Any], counts: NDArray[Any] | None) -> NDArray[Any]:
    """Choose values at random, since they may have come sorted, or as counts."""
    noise = np.random.default_rng(NOISE_SEED)
    n = x.size if counts is None else int(counts.sum())
    places = noise.choice(n, min(n, _MOST_RELATED), replace=False)
    return x[places if counts is None else np.searchsorted(counts.cumsum(), places, "right")]


def _tally_digits(chunk: Screened) -> Any:
    """Count one chunk's patterns and relations between bits, or return 0 if the law has none."""
    law = chunk.law
    if not isinstance(law, DiscreteLaw) or not _has_digits(law):
        return 0
    given = chunk.values
    # Reading large integers as floats drops their low digits, so those are taken as they came.
    integers = law.whole_numbers(given.raw)
    if integers is None:
        tally = Sums(patterns=matches(_as_integers(chunk.possible.values), chunk.possible.counts))
    else:
        tally = Sums(patterns=matches(integers.ravel(), given.counts))
    ranges = _LevelRanges.of(law)
    if ranges:
        values = (given.read if integers is None else integers).ravel()
        words, free = ranges.words(_drawn_for_relations(values, given.counts))
        tally["relations"] = WordCounts.of(words, ranges.width, free)
    return tally


def _pattern_chances(stretches: Stretches) -> tuple[Floats, Floats]:
    """Return the least and the most that each pattern's probability can be."""
    is_single = stretches.size * stretches.step == 1
    *of_singles, mass_of_singles = matches(
        _as_integers(stretches.start[is_single]), stretches.each[is_single]
    )
    start, size, step, each = (column[~is_single] for column in stretches)
    density = each / step
    width = size * step
    period, low, high = np.array([pattern[:3] for pattern in PATTERNS]).T[..., None]

    def lead(x: Floats) -> Floats:
        """Return how many more numbers below x fit each pattern than their even share."""
        # A negative x is counted back from 0, since period + x may have too many digits.
        rest = np.fmod(x, period)
        shift = np.where(rest < 0, period, 0)
        at_zero = np.clip(0, low - shift, high - shift)
        fitting = np.clip(rest, low - shift, high - shift) - at_zero
        return np.asarray(fitting - rest * (high - low) / period)

    fitting = (high - low) / period * width + lead(start + width) - lead(start)
    middle = of_singles + fitting @ density
    # A pmf that slopes along a stretch favours one end, by less than its change to a neighbour.
    padded = np.pad(density, 1, "edge") if density.size else np.zeros(2)
    changes = abs(np.diff(padded))
    slope = np.maximum(changes[1:], changes[:-1])
    mass_left_out = abs(1 - mass_of_singles - width @ density)
    doubt = np.minimum(period, width) @ slope + mass_left_out + 1e-9
    return np.clip(middle - doubt, 0, 1), np.clip(middle + doubt, 0, 1)


def _judge_patterns(pattern_counts: Floats, n: int, law: DiscreteLaw) -> tuple[float, float, str]:
    """Return the p-value of all the patterns together, and the z and the words for the worst."""
    least, most = _pattern_chances(law.stretches)
    judged = np.flatnonzero((most > _LEAST_CHANCE) & (least < 1 - _LEAST_CHANCE))
    if not n or not judged.size:
        raise CannotRun("There are no values whose digits could differ.")
    counts, least, most = pattern_counts[judged], least[judged], most[judged]
    pvalues = 2 * np.minimum(stats.binom.cdf(counts, n, least), stats.binom.sf(counts - 1, n, most))
    chances = (least + most) / 2
    z = abs(counts - n * chances) / np.sqrt(n * chances * (1 - chances))
    # Many p-values may underflow to 0. Of those with about the largest z, the first is named.
    worst = np.lexsort((-np.round(z / z.max(initial=1e-9), 1), pvalues))[0]
    text = (
        f"The values' digits are off: {counts[worst]:,.0f} of {n:,} "
        f"{PATTERNS[judged[worst]].name}, where about {amount(n * chances[worst])} should."
    )
    return combined(pvalues), float(z[worst]), text


def digits(evidence: Evidence) -> Result:
    """Judge each bit and small remainder, and the relations between the bits of one value."""
    law = evidence.law
    assert isinstance(law, DiscreteLaw)
    n = int(evidence.counted["patterns"][-1])
    pvalue, statistic, text = _judge_patterns(evidence.counted["patterns"][:-1], n, law)
    code = "digits-off"
    pass_message = "Each bit, and each remainder by a small number, comes as often as it should."
    unseen = ""
    ranges = _LevelRanges.of(law)
    if ranges:
        relation = evidence.counted["relations"].worst(ranges.leeway)
        # Bits that are off alone are also off together, and the simpler fault says more.
        if relation.pvalue < pvalue and pvalue > evidence.alpha:
            statistic = relation.z
            code = "bits-related"
            text = f"The values' bits depend on each other. {relation.text}"
        pvalue = combined([pvalue, relation.pvalue])
        pass_message += " No bit follows one or two others."
        searched = min(words_for_triples(ranges.width), _MOST_RELATED)
        if n > searched:
            unseen = f"relations between bits, in more than {searched:,} values at a time"
    alarm = Alarm(code, text, priority=OWN_FAULT if evidence.marginal.bulk_fits else SIDE_EFFECT)
    return Result(statistic, pvalue, pass_message, alarm, unseen=unseen)


DIGITS = Test(
    "digits",
    "distribution",
    weight=0.15,
    run=digits,
    applies=lambda evidence: _has_digits(evidence.law),
    tally=_tally_digits,
)


# The two tests of the digits' order.


def _first_values(most: int, chunk: Chunk) -> list[Floats]:
    """Return the chunk's part of the data's first `most` values, in a list so that parts add up."""
    room = most - chunk.start
    return [chunk.values.flat[:room]] if room > 0 and _has_digits(chunk.grouping.law) else []


def _ranges_for_lags(evidence: Evidence) -> _LevelRanges | None:
    """Return the law's level ranges, if it has some and a float holds all its values' bits."""
    law = evidence.law
    if not isinstance(law, DiscreteLaw) or not _has_digits(law):
        return None
    ranges = _LevelRanges.of(law)
    return ranges if ranges and ranges.width <= _BITS_OF_A_FLOAT else None


def bit_lags(evidence: Evidence) -> Result:
    """Judge whether a free bit follows any bit of an earlier value, at any lag."""
    ranges = _ranges_for_lags(evidence)
    assert ranges is not None
    words, free = ranges.words(np.concatenate(evidence.counted))
    found = worst_lag(words, ranges.width, free, ranges.leeway)
    unseen = ""
    if evidence.marginal.support.n > _MOST_LAGGED:
        unseen = f"the order of single bits, after the first {_MOST_LAGGED:,} values"
    pass_message = "No bit follows any bit of an earlier value."
    alarm = Alarm("bits-related-at-a-lag", found.text)
    return Result(found.z, found.pvalue, pass_message, alarm, unseen=unseen)


BIT_LAGS = Test(
    "bit-lags",
    "independence",
    weight=0.1,
    run=bit_lags,
    applies=lambda evidence: _ranges_for_lags(evidence) is not None,
    count=partial(_first_values, _MOST_LAGGED),
    priority=40,
)


def judge_digits(values: NDArray[Any], n: int) -> Result:
    """Judge whether digits change along `values`, which are the first of n whole numbers.

    Large floats have lost their lowest digits, which does no harm, since no law is assumed.
    """
    values = values[:MOST_WORDS_IN_STRETCHES]
    if values.dtype.kind not in "iu":
        values = np.fmod(values.astype(np.float64), 2.0**63)
    words = values.astype(np.int64).view(np.uint64)
    bits_that_vary = np.bitwise_or.reduce(words ^ words[:1], initial=1)
    width = int(bits_that_vary).bit_length()
    found = worst_stretch(words, width)
    unseen = []
    if n > MOST_WORDS_IN_STRETCHES:
        unseen.append(f"digits that change, after the first {MOST_WORDS_IN_STRETCHES:,} values")
    if width > WIDEST_FOR_TRIPLES:
        unseen.append("three bits that are tied in only one stretch")
    pass_message = "No bit or small remainder changes along the data."
    alarm = Alarm("drift", found.text)
    return Result(found.z, found.pvalue, pass_message, alarm, unseen="; ".join(unseen))


def digit_drift(evidence: Evidence) -> Result:
    """Judge whether a bit, a relation between bits or a remainder is off in one stretch."""
    return judge_digits(np.concatenate(evidence.counted), evidence.marginal.support.n)


DIGIT_DRIFT = Test(
    "digit-drift",
    "independence",
    weight=0.1,
    run=digit_drift,
    applies=lambda evidence: _has_digits(evidence.law),
    count=partial(_first_values, MOST_WORDS_IN_STRETCHES),
    priority=40,
)
