"""The bits and remainders of a wide law's whole numbers, which cells of many values hide.

Each bit and each small remainder has a chance that the law's stretches give, so its count is
binomial. Bits may also be wrong only together, as when one copies another. Pairs and triples of
bits are counted where the lowest of them is free, as `laws/bit_relations.py` explains.

Whether the digits of a wide law's whole numbers change along the data.

`laws/digit_drift.py` has the search, and the reason why its p-value holds.

A bit of a wide law's whole numbers that follows a bit of an earlier value, at any lag.

The other tests of order see only how large each value is, so they miss what its low bits do. Here
each value's free bits, which are fair whatever came before, are compared with all bits of the
values before it. `laws/bit_relations.py` has the search, and the reason why its p-value holds.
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
    MOST_WORDS,
    WIDEST_FOR_TRIPLES,
    WordCounts,
    Words,
    free_bits,
    words_for_triples,
    worst_lag,
    worst_stretch,
)
from workbench.validation.laws.discrete import LEVEL, DiscreteLaw, Stretches
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import amount

_MODULI, _COMMON_MULTIPLE = (3, 4, 5, 7, 8, 9, 10, 16), 5040
#: Of a longer chunk, so many values are searched for relations between bits.
_MOST_RELATED = 2**18
_BITS_OF_A_BYTE = np.arange(256)[:, None] >> np.arange(8) & 1


class _Pattern(NamedTuple):
    """The numbers x for which low <= x % period < high."""

    period: float
    low: float
    high: float
    name: str


PATTERNS = [
    _Pattern(2.0 ** (b + 1), 2.0**b, 2.0 ** (b + 1), f"have bit {b} set" if b else "are odd")
    for b in range(64)
] + [
    _Pattern(m, r, r + 1, f"leave {r} when divided by {m}" if r else f"are multiples of {m}")
    for m in _MODULI
    for r in range(m)
]


def matches(x: NDArray[Any], weights: NDArray[Any] | None) -> Floats:
    """The weight of the 64-bit integers that fit each pattern, and last of them all."""
    bits, remainders = (
        np.zeros((8, 8)),
        np.bincount((x % _COMMON_MULTIPLE).astype(np.intp), weights, _COMMON_MULTIPLE),
    )
    for byte in range(8):
        if (shifted := x >> (8 * byte)).any():
            bits[byte] = (
                np.bincount((shifted & 255).astype(np.intp), weights, 256) @ _BITS_OF_A_BYTE
            )
    each = [remainders.reshape(-1, modulus).sum(axis=0) for modulus in _MODULI]
    return np.concatenate([bits.ravel(), *each, [remainders.sum()]])


def _as_integers(x: Floats) -> NDArray[Any]:
    return x.astype(np.int64 if x.min(initial=0) < 0 else np.uint64)


def has_digits(law: Law) -> bool:
    return isinstance(law, DiscreteLaw) and law.is_whole and law.is_wide


def first_values(most: int, chunk: Chunk) -> list[Floats]:
    """The chunk's part of the data's first `most` values, for a test of the order of digits."""
    room = most - chunk.start
    return [chunk.values.flat[:room]] if room > 0 and has_digits(chunk.grouping.law) else []


class Level(NamedTuple):
    """The stretches of a law in which a bit can be free, and the bits that its values use.

    A free bit is set with a chance within `leeway` of one half.
    """

    start: Floats
    stop: Floats
    width: int
    leeway: float

    @classmethod
    def of(cls, law: DiscreteLaw) -> "Level | None":
        """Return None if no bit is ever free."""
        start, size, step, each = law.stretches
        is_long = size * step > 1
        if not is_long.any():
            return None
        stop = start + size * step
        # A negative number has ones in all its high bits, so the lowest of those stands for all.
        width = int(max(stop.max() - 1, -start.min())).bit_length() + int(start.min() < 0)
        density = each / step
        is_flat = np.ptp(density) <= 1e-12 * density.max() and abs(size @ each - 1) < 1e-9
        return cls(start[is_long], stop[is_long], min(width, 64), 1e-9 if is_flat else LEVEL / 2)

    def words(self, values: NDArray[Any]) -> tuple[Words, Words]:
        """Write the whole numbers among these values in two's complement, and mark free bits."""
        if values.dtype.kind == "f":
            values = values[(abs(values) < 2.0**64) & (values == np.floor(values))]
        words = _wrapped(values) if values.dtype.kind == "f" else values.astype(np.uint64)
        index = np.maximum(np.searchsorted(self.start, values, "right") - 1, 0)
        inside = (values >= self.start[index]) & (values < self.stop[index])
        before = _wrapped(self.start) - np.uint64(1)
        free = free_bits(words, before[index], _wrapped(self.stop)[index])
        return words, np.where(inside, free, 0)


def _wrapped(x: Floats) -> Words:
    """Reduce whole numbers modulo 2**64."""
    size = (abs(x) % 2.0**64).astype(np.uint64)
    return np.where(x < 0, -size, size)


def _drawn_for_relations(x: NDArray[Any], counts: NDArray[Any] | None) -> NDArray[Any]:
    """Take values at random, since they may have come sorted, or as counts."""
    noise = np.random.default_rng(NOISE_SEED)
    n = x.size if counts is None else int(counts.sum())
    places = noise.choice(n, min(n, _MOST_RELATED), replace=False)
    return x[places if counts is None else np.searchsorted(counts.cumsum(), places, "right")]


def _tally(seen: Screened) -> Any:
    if not isinstance(law := seen.law, DiscreteLaw) or not has_digits(law):
        return 0
    given = seen.values
    exact = law.whole_numbers(given.raw)
    if exact is None:
        counted = Sums(patterns=matches(_as_integers(seen.possible.values), seen.possible.counts))
    else:
        counted = Sums(patterns=matches(exact.ravel(), given.counts))
    if level := Level.of(law):
        values = (given.read if exact is None else exact).ravel()
        words, free = level.words(_drawn_for_relations(values, given.counts))
        counted["relations"] = WordCounts.of(words, level.width, free)
    return counted


def _chances(stretches: Stretches) -> tuple[Floats, Floats]:
    """The least and the most that each pattern's probability can be."""
    single = stretches.size * stretches.step == 1
    *exact, covered = matches(_as_integers(stretches.start[single]), stretches.each[single])
    start, size, step, each = (column[~single] for column in stretches)
    density, width = each / step, size * step
    period, low, high = np.array([pattern[:3] for pattern in PATTERNS]).T[..., None]

    def lead(x: Floats) -> Floats:
        """How many more numbers below x fit than their even share."""
        rest = x % period
        return np.asarray(np.clip(rest, low, high) - low - rest * (high - low) / period)

    middle = exact + ((high - low) / period * width + lead(start + width) - lead(start)) @ density
    # A pmf that slopes along a stretch favours one end, by less than its change to a neighbour.
    sides = np.pad(density, 1, "edge") if density.size else np.zeros(2)
    slope = np.maximum(abs(np.diff(sides)[1:]), abs(np.diff(sides)[:-1]))
    doubt = np.minimum(period, width) @ slope + abs(1 - covered - width @ density) + 1e-9
    return np.clip(middle - doubt, 0, 1), np.clip(middle + doubt, 0, 1)


def digits(evidence: Evidence) -> Result:
    assert isinstance(evidence.law, DiscreteLaw)
    counts = evidence.counted["patterns"][:-1]
    n = int(evidence.counted["patterns"][-1])
    least, most = _chances(evidence.law.stretches)
    telling = np.flatnonzero((most > 1e-6) & (least < 1 - 1e-6))
    if not n or not telling.size:
        raise CannotRun("There are no values whose digits could differ.")
    counts, least, most = counts[telling], least[telling], most[telling]
    pvalues = 2 * np.minimum(stats.binom.cdf(counts, n, least), stats.binom.sf(counts - 1, n, most))
    chances = (least + most) / 2
    z = abs(counts - n * chances) / np.sqrt(n * chances * (1 - chances))
    worst = np.lexsort((-np.round(z / z.max(initial=1e-9), 1), pvalues))[0]
    text = (
        f"The values' digits are off: {counts[worst]:,.0f} of {n:,} "
        f"{PATTERNS[telling[worst]].name}, where about {amount(n * chances[worst])} should."
    )
    statistic = float(z[worst])
    pvalue = combined(pvalues)
    code = "digits-off"
    pass_message = "Each bit, and each remainder by a small number, comes as often as it should."
    unseen = ""
    if level := Level.of(evidence.law):
        relation = evidence.counted["relations"].worst(level.leeway)
        # Bits that are off alone are also off together, and the simpler fault says more.
        if relation.pvalue < pvalue and pvalue > evidence.alpha:
            statistic = relation.z
            code = "bits-related"
            text = f"The values' bits depend on each other. {relation.text}"
        pvalue = combined([pvalue, relation.pvalue])
        pass_message += " No bit follows one or two others."
        searched = min(words_for_triples(level.width), _MOST_RELATED)
        if n > searched:
            unseen = f"relations between bits, in more than {searched:,} values at a time"
    alarm = Alarm(code, text, priority=OWN_FAULT if evidence.marginal.bulk_fits else SIDE_EFFECT)
    return Result(statistic, pvalue, pass_message, alarm, unseen=unseen)


DIGITS = Test("digits", "distribution", 0.15, digits, lambda e: has_digits(e.law), tally=_tally)


def judge_digits(values: NDArray[Any], n: int) -> Result:
    """Judge the first of n whole numbers. Floats lose their lowest digits, which does no harm."""
    values = values[:MOST_WORDS]
    if values.dtype.kind not in "iu":
        values = np.fmod(values.astype(np.float64), 2.0**63)
    words = values.astype(np.int64).view(np.uint64)
    width = int(np.bitwise_or.reduce(words ^ words[:1], initial=1)).bit_length()
    found = worst_stretch(words, width)
    unseen = []
    if n > MOST_WORDS:
        unseen.append(f"digits that change, after the first {MOST_WORDS:,} values")
    if width > WIDEST_FOR_TRIPLES:
        unseen.append("three bits that are tied in only one stretch")
    pass_message = "No bit or small remainder changes along the data."
    return Result(
        found.z, found.pvalue, pass_message, Alarm("drift", found.text), unseen="; ".join(unseen)
    )


def digit_drift(evidence: Evidence) -> Result:
    return judge_digits(np.concatenate(evidence.counted), evidence.marginal.support.n)


DIGIT_DRIFT = Test(
    "digit-drift",
    "independence",
    0.1,
    digit_drift,
    applies=lambda evidence: has_digits(evidence.law),
    count=partial(first_values, MOST_WORDS),
    priority=40,
)


_MOST_VALUES = 2**18
#: The tests of order are given floats, which hold no more bits than this.
_MOST_BITS = 53


def _level(evidence: Evidence) -> Level | None:
    law = evidence.law
    level = Level.of(law) if isinstance(law, DiscreteLaw) and has_digits(law) else None
    return level if level and level.width <= _MOST_BITS else None


def bit_lags(evidence: Evidence) -> Result:
    level = _level(evidence)
    assert level is not None
    words, free = level.words(np.concatenate(evidence.counted))
    found = worst_lag(words, level.width, free, level.leeway)
    unseen = ""
    if evidence.marginal.support.n > _MOST_VALUES:
        unseen = f"the order of single bits, after the first {_MOST_VALUES:,} values"
    pass_message = "No bit follows any bit of an earlier value."
    alarm = Alarm("bits-related-at-a-lag", found.text)
    return Result(found.z, found.pvalue, pass_message, alarm, unseen=unseen)


BIT_LAGS = Test(
    "bit-lags",
    "independence",
    0.1,
    bit_lags,
    applies=lambda evidence: _level(evidence) is not None,
    count=partial(first_values, _MOST_VALUES),
    priority=40,
)
