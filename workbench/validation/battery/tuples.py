"""Dependence among three or more values, of which every pair may look independent.

Think of each value's rank as an angle on a circle. A *wave* multiplies a few nearby values' angles
by whole numbers, and adds them up. For independent values the sum points nowhere in particular.
For RANDU, 9 u[i] - 6 u[i + 1] + u[i + 2] is always a whole number of turns, so that wave always
points the same way. A sign that is the product of the two before it is a wave too, on a circle of
two points. Any dependence among the angles shows in some wave, since waves are the terms of the
Fourier series of their joint density.

So we count windows of successive values in a table, and its Fourier transform gives every wave at
once. A table has room for two values in fine steps, for three in coarser ones, and so on up to 18
signs. A second search tries the simplest waves of three values that lie further apart. The
p-value comes from a bet on the strongest waves (see `betting.py`).
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from workbench.validation.battery import betting
from workbench.validation.battery.base import Evidence, Result, Test
from workbench.validation.battery.betting import Pattern
from workbench.validation.data.arrangement import Arrangement, Codes, counts_of

_LEAST_VALUES, _FINEST_BITS, _BITS_IN_A_BET = 64, 7, 5
#: The widest tables see at most so many values, in evenly spread runs.
_MOST_COUNTED, _RUN = 2**20, 2**14
#: The bits of each value and the length of a window, for tables of each part of the data.
_TABLES_OF_PARTS = ((5, 3), (1, 8))
_LEAST_PART, _MOST_PARTS = 2**12, 32
#: Of three values that lie apart, two must be this near each other, and the third this near them.
_NEAR, _FAR = 128, 2048
_PHASES, _MOST_SUSPECTS = 8, 4


class _Wave(NamedTuple):
    """The sum of `multipliers` times the angles at `offsets`, on a circle of 2**bits points."""

    #: By how many nats it stands out from what the best of its search shows by chance.
    excess: float
    offsets: tuple[int, ...]
    multipliers: tuple[int, ...]
    bits: int
    #: Its part of the test's wealth, and the stretch in which it was found.
    share: float
    start: int
    stop: int


def _angles_of_grades(data: Arrangement, bits: int) -> Codes:
    return np.asarray(np.minimum(data.middles * 2**bits, 2**bits - 1), np.uint8)


def _table_bits(n: int) -> int:
    """A table has 2**bits entries. Small data could not fill a large one, and is judged faster."""
    return 12 if n < 256 else 15 if n < 2**16 else 18


def _tables(data: Arrangement) -> list[tuple[int, int]]:
    """The bits of each value and the length of a window, for the tables of the whole data."""
    finest = min(int(np.count_nonzero(data.grade_counts) - 1).bit_length(), _FINEST_BITS)
    bits_by_length = {_table_bits(data.n) // bits: bits for bits in range(1, finest + 1)}
    return [(bits, length) for length, bits in bits_by_length.items() if length > 1]


def _window_codes(angles: Codes, bits: int, length: int) -> NDArray[np.uint32]:
    """Each window along the last axis as one number, with its first value in the highest digit."""
    count = angles.shape[-1] - length + 1
    codes = angles[..., :count].astype(np.uint32)
    for offset in range(1, length):
        codes <<= bits
        codes |= angles[..., offset : offset + count]
    return codes


def _strongest_in_table(
    data: Arrangement, grades: Codes, bits: int, length: int
) -> tuple[float, tuple[int, ...]]:
    """The nats and the multipliers of the strongest wave in these runs of grades."""
    points, angle_of = 2**bits, _angles_of_grades(data, bits)
    codes = _window_codes(angle_of[grades], bits, length)
    shares = np.bincount(angle_of, data.grade_counts, points).astype(np.float32) / data.n
    due = reduce(np.multiply.outer, [shares] * length).ravel() * np.float32(codes.size)
    waves: NDArray[Any] = counts_of(codes, points**length).astype(np.float32) - due
    fourier = fft.fft(np.eye(points, dtype=np.float32))
    fourier = fourier.real.copy() if points == 2 else fourier
    for _ in range(length):  # Each step transforms the first axis, and makes it the last.
        waves = waves.reshape(points, -1).T @ fourier
    # Sums of faulty waves are faulty too, so of those that are about as strong, take the simplest.
    sizes = abs(waves).ravel()
    strong = np.flatnonzero(sizes >= 0.95 * sizes.max())
    digits = np.array(np.unravel_index(strong, (points,) * length))
    simplest = np.lexsort((-sizes[strong], np.count_nonzero(digits, axis=0)))[0]
    worst, multipliers = strong[simplest], tuple(map(int, digits[:, simplest]))
    is_real = all(2 * multiplier % points == 0 for multiplier in multipliers)
    return float(sizes[worst]) ** 2 / codes.size / (2 if is_real else 1), multipliers


def _runs(grades: Codes, length: int, most: int) -> Codes:
    """Up to `most` runs of this length, evenly spread over the sequence."""
    starts = np.linspace(0, grades.size - length, min(grades.size // length, most))
    return np.asarray(sliding_window_view(grades, length)[starts.astype(np.intp)])


def _waves_of_neighbours(data: Arrangement) -> Iterator[_Wave]:
    grades, n, tables = data.grades.ravel(), data.n, _tables(data)
    counted = grades if n <= _MOST_COUNTED else _runs(grades, _RUN, _MOST_COUNTED // _RUN)
    searches = [(counted, 0, n, 1, *table) for table in tables]
    part = max(_LEAST_PART, -(-n // _MOST_PARTS))
    finest = max(bits for bits, _ in tables)
    for start in range(0, n - _LEAST_VALUES, part) if n >= 2 * part else ():
        own = grades[start : start + part][: 4 * _RUN]
        for bits, length in _TABLES_OF_PARTS:
            searches.append((own, start, start + part, n // part, min(bits, finest), length))
    for own, start, stop, rivals, bits, length in searches:
        nats, multipliers = _strongest_in_table(data, own, bits, length)
        offsets = [offset for offset, multiplier in enumerate(multipliers) if multiplier]
        if len(offsets) > 1:
            waves = 2 ** (bits * length)
            yield _Wave(
                nats - math.log(waves * rivals),
                tuple(offset - offsets[0] for offset in offsets),
                tuple(multipliers[offset] for offset in offsets),
                bits,
                share=0.75 / (waves * (len(tables) + len(_TABLES_OF_PARTS))),
                start=start,
                stop=stop,
            )


def _waves_of_three_apart(data: Arrangement) -> Iterator[_Wave]:
    """For each near pair, correlate its angles' sum or difference with a third angle at any lag."""
    length = min(2 * _FAR, 1 << data.n.bit_length() - 1)
    gaps = np.arange(1, _near_gap(data.n) + 1)
    points = np.exp(2j * np.pi * data.middles)
    points -= points @ data.grade_counts / data.n
    points /= math.sqrt(abs(points) ** 2 @ data.grade_counts / data.n)
    runs = points.astype(np.complex64)[_runs(data.grades.ravel(), length, 1 + data.n // 2**18)[:3]]
    later = sliding_window_view(np.tile(runs, 2), length, axis=1)[:, 1 : gaps.size + 1]
    # With two classes the points are real, and the signs of the multipliers make no difference.
    signs = (1, -1) if data.counts.size > 2 else (1,)
    for second in signs:
        pairs = fft.fft(runs[:, None] * (later if second > 0 else later.conj())).conj()
        for third in signs:
            single = fft.fft(runs.conj() if third > 0 else runs)
            power = abs(fft.ifft((pairs * single[:, None]).sum(axis=0), overwrite_x=True))
            power[:, 0] = power[gaps - 1, gaps] = 0  # There the third is one of the pair.
            row, lag = divmod(int(power.argmax()), length)
            nats = float(power[row, lag]) ** 2 / runs.size * len(signs) / 2
            lag -= length if lag > length // 2 else 0
            offsets, multipliers = zip(
                *sorted([(0, 1), (row + 1, second), (lag, third)]), strict=True
            )
            if len(set(offsets)) == 3:
                offsets = tuple(offset - offsets[0] for offset in offsets)
                excess, share = nats - math.log(power.size), 0.25 / (4 * power.size)
                yield _Wave(excess, offsets, multipliers, _BITS_IN_A_BET, share, 0, data.n)


def _near_gap(n: int) -> int:
    return _NEAR if n >= 2**16 else min(_NEAR // 2, n // 16)


def _describe(wave: _Wave, where: str, agreement: float) -> str:
    positions = ["i", *(f"i + {offset:,}" for offset in wave.offsets[1:])]
    listed = f"{', '.join(positions[:-1])} and {positions[-1]}"
    points, terms = 2**wave.bits, ""
    for position, multiplier in zip(positions, wave.multipliers, strict=True):
        signed = points // 2 - (points // 2 - multiplier) % points
        factor = f"{abs(signed)} " if abs(signed) > 1 else ""
        terms += f" {'-' if signed < 0 else '+'} {factor}u[{position}]"
    terms = terms.removeprefix(" +").strip()
    how = f"with u for a value's quantile, the fractional part of {terms} is unevenly spread"
    if all(2 * multiplier % points == 0 for multiplier in wave.multipliers):
        how = "the number of them that lie above the median is odd too often or too seldom"
    return f"The values at {listed} depend on each other{where}: {how} (a bias of {agreement:.2g})."


def _bets_on(wave: _Wave, data: Arrangement) -> Iterator[Pattern]:
    """The clue is the sum over the wave's earlier values, and the outcome is its last term."""
    n, reach, span = data.n, wave.offsets[-1], wave.stop - wave.start
    low, high = max(wave.start - span, 0), min(wave.stop + span, n - reach)
    grades, mask = data.grades.ravel(), 2**wave.bits - 1
    spare_bits = max(wave.bits - _BITS_IN_A_BET, 0)
    angle_of = _angles_of_grades(data, wave.bits).astype(np.int64)
    terms = [(multiplier * angle_of & mask).astype(np.uint8) for multiplier in wave.multipliers]
    earlier = zip(terms[:-1], wave.offsets, strict=False)
    clues = reduce(np.add, (term[grades[low + at : high + at]] for term, at in earlier))
    clues = (clues & mask) >> spare_bits
    outcomes = terms[-1][grades[low + reach :]] >> spare_bits

    circle = np.exp(2j * np.pi * np.arange(0, mask + 1, 2**spare_bits) / (mask + 1))
    means = [circle[term >> spare_bits] @ data.grade_counts / n for term in terms]
    product = np.outer(circle - math.prod(means[:-1]), circle - means[-1])
    turned = (product * np.exp(2j * np.pi * np.arange(_PHASES) / _PHASES)[:, None, None]).real
    strategies = np.multiply.outer(betting.STAKES[12:32], turned).reshape(-1, *product.shape)
    seen = clues.astype(np.uint16) * np.uint16(circle.size) + outcomes[: clues.size]
    direction = turned[(turned.reshape(_PHASES, -1) @ counts_of(seen, product.size)).argmax()]
    agreements = direction.astype(np.float32).ravel()[seen]
    for start, stop in betting.best_stretches(agreements, low):
        own = slice(start - low, stop - low)
        urn = counts_of(outcomes[own.start :], circle.size)
        share = wave.share * betting.share_of_start(start, n)
        winnings = betting.bet(clues[own], outcomes[own], urn, strategies, share)
        where = data.stretch(start, stop + reach)
        text = _describe(wave, where, abs(float(agreements[own].mean())))
        yield Pattern(winnings, "dependent-in-tuples", text)


def tuples(evidence: Evidence) -> Result:
    data = evidence.varied(_LEAST_VALUES)
    waves = sorted([*_waves_of_neighbours(data), *_waves_of_three_apart(data)], reverse=True)
    suspects = [wave for wave in waves[:_MOST_SUSPECTS] if wave.excess > 3]
    found = betting.strongest(bet for wave in suspects for bet in _bets_on(wave, data))
    window = _table_bits(data.n)
    unseen = f"dependence that only shows among more than three values over {window} apart"
    if data.n > _MOST_COUNTED:
        unseen += f", or among three or more outside an even share of {_MOST_COUNTED:,} values"
    calm = f"No pattern shows among up to {window} successive values, or three that lie apart."
    return Result.of_pattern(found, calm, unseen)


TEST = Test("tuples", "independence", 0.3, tuples, searches=True, telling=68)
