"""The searches for a *wave*: dependence among values of which every pair may look independent.

Think of each value's rank as an angle on a circle. A wave multiplies a few values' angles by whole
numbers, and adds them up. For independent values the sum points nowhere in particular. For RANDU,
9 u[i] - 6 u[i + 1] + u[i + 2] is always a whole number of turns, so that wave always points the
same way. A sign that is the product of the two before it is a wave too, on a circle of two points.
Any dependence among the angles shows in some wave, since waves are the terms of the Fourier series
of their joint density.

There are too many waves to try them all, so four searches each take one kind:

- Successive or evenly spaced values. Their windows are counted in a table, whose Fourier
  transform gives every wave at once. It has room for two values in fine steps, for three in coarser
  ones, and for 16 signs.
- Three values of which two are near each other, and the third far off.
- Three values that are all near each other, in each short segment of the data.
- The signs of any three columns.

The searches only name suspects. `tuples.py` judges them.
"""

import math
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from workbench.validation.data.arrangement import Arrangement, Codes, counts_of

_FINEST_BITS, _BITS_OF_THREE, _BITS_OF_A_STEP = 7, 5, 4
#: The widest tables see at most so many values, in evenly spread runs.
MOST_COUNTED, _RUN = 2**19, 2**14
#: The bits of each value and the length of a window, for tables of each part of the data.
_TABLES_OF_PARTS = ((5, 3), (1, 8))
_LEAST_PART, _MOST_PARTS = 2**12, 16
#: Values may be made in groups of these lengths. The tables of such groups have 2**12 entries.
_GROUP_LENGTHS, _BITS_OF_A_GROUP = range(3, 9), 12
_LONGEST_RUN, _WIDEST_SPACING = 4096, 32
_SEGMENT, _MOST_PRODUCTS_IN_SEGMENTS = 256, 2**24
_MOST_PRODUCTS_OF_COLUMNS, _LEAST_ROWS = 2**29, 128
#: The parts of the test's wealth that the searches have.
_SHARES = {
    "windows": 0.35,
    "spaced": 0.1,
    "groups": 0.15,
    "apart": 0.15,
    "segments": 0.1,
    "columns": 0.15,
}


class Wave(NamedTuple):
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
    #: The offsets count from every position that is a multiple of this.
    stride: int = 1


class Plan(NamedTuple):
    """Where to look for three values that lie apart: in so many runs of this length.

    Two of the values are one of `gaps` apart, and the third is within half a run of them.
    """

    gaps: range
    length: int
    runs: int


def angles_of_grades(data: Arrangement, bits: int) -> Codes:
    return np.asarray(np.minimum(data.middles * 2**bits, 2**bits - 1), np.uint8)


def table_bits(n: int) -> int:
    """A table has 2**bits entries. Small data could not fill a large one, and is judged faster."""
    return 12 if n < 256 else 15 if n < 2**14 else 16 if n < 2**22 else 18


def _tables(data: Arrangement) -> list[tuple[int, int]]:
    """The bits of each value and the length of a window, for the tables of the whole data."""
    finest = min(int(np.count_nonzero(data.grade_counts) - 1).bit_length(), _FINEST_BITS)
    bits_by_length = {table_bits(data.n) // bits: bits for bits in range(1, finest + 1)}
    return [(bits, length) for length, bits in bits_by_length.items() if length > 1]


def _window_codes(angles: Codes, bits: int, length: int) -> NDArray[np.uint32]:
    """Each window along the last axis as one number, with its first value in the highest digit."""
    count = angles.shape[-1] - length + 1
    codes = angles[..., :count].astype(np.uint32)
    for offset in range(1, length):
        codes <<= bits
        codes |= angles[..., offset : offset + count]
    return codes


@cache
def _fourier_matrix(bits: int, axes: int) -> NDArray[Any]:
    """The transform of several short axes as one matrix, which is faster than an FFT of each."""
    single = fft.fft(np.eye(2**bits, dtype=np.float32))
    return np.ascontiguousarray(reduce(np.kron, [single.real if bits == 1 else single] * axes))


def _strongest_in_table(
    data: Arrangement, grades: Codes, bits: int, length: int
) -> tuple[float, tuple[int, ...]]:
    """The nats and the multipliers of the strongest wave in these runs of grades."""
    points, angle_of = 2**bits, angles_of_grades(data, bits)
    codes = _window_codes(angle_of[grades], bits, length)
    shares = np.bincount(angle_of, data.grade_counts, points).astype(np.float32) / data.n
    due: NDArray[Any] = np.full(1, codes.size, np.float32)
    for _ in range(length):
        due = np.outer(shares, due).ravel()
    waves: NDArray[Any] = counts_of(codes, points**length).astype(np.float32) - due
    at_once = max(_BITS_OF_A_STEP // bits, 1)
    for done in range(
        0, length, at_once
    ):  # Each step transforms the first axes, and moves them last.
        fourier = _fourier_matrix(bits, min(at_once, length - done))
        waves = waves.reshape(len(fourier), -1).T @ fourier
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
    count = min(grades.size // length, most)
    starts = (np.arange(count) + 0.5) * grades.size / count - length / 2
    return np.asarray(sliding_window_view(grades, length)[starts.astype(np.intp)])


def _in_table(
    data: Arrangement, grades: Codes, bits: int, length: int, share: float, rivals: int = 1
) -> Wave:
    """The strongest wave of a table, which has `share`. As many `rivals` cover other stretches."""
    nats, multipliers = _strongest_in_table(data, grades, bits, length)
    offsets, waves = np.flatnonzero(multipliers).tolist(), 2 ** (bits * length)
    excess = nats - math.log(waves * rivals) if len(offsets) > 1 else -math.inf
    kept = tuple(multipliers[offset] for offset in offsets)
    return Wave(excess, tuple(offsets), kept, bits, share / waves, 0, data.n)


def _of_successive_values(data: Arrangement) -> Iterator[Wave]:
    grades, n, tables = data.grades.ravel(), data.n, _tables(data)
    finest = max(bits for bits, _ in tables)
    share = _SHARES["windows"] / (len(tables) + len(_TABLES_OF_PARTS))
    counted = grades if n <= MOST_COUNTED else _runs(grades, _RUN, MOST_COUNTED // _RUN)
    for bits, length in tables:
        yield _in_table(data, counted, bits, length, share)
    part = max(_LEAST_PART, -(-n // _MOST_PARTS))
    for start in range(0, n - _SEGMENT, part) if n >= 2 * part else ():
        own = grades[start : start + part][: 2 * _RUN]
        for bits, length in _TABLES_OF_PARTS:
            wave = _in_table(data, own, min(bits, finest), length, share, rivals=n // part)
            yield wave._replace(start=start, stop=start + part)
    # Signs that are evenly spaced are successive ones in the columns of the folded sequence.
    run = _runs(grades, min(n, 2 * _RUN), 1)[0]
    for gap in range(2, min(run.size // 64, _WIDEST_SPACING) + 1):
        columns = run[: run.size // gap * gap].reshape(-1, gap).T
        share = _SHARES["spaced"] / _WIDEST_SPACING
        wave = _in_table(data, columns, 1, 6, share, rivals=_WIDEST_SPACING)
        yield wave._replace(offsets=tuple(gap * offset for offset in wave.offsets))
    # A fault within each group would be diluted by the windows that straddle two groups.
    for length in _GROUP_LENGTHS:
        groups = grades[: n // length * length].reshape(-1, length)[:: 1 + n // 2**17]
        for bits in {1, min(_BITS_OF_A_GROUP // length, finest)}:
            share = _SHARES["groups"] / (2 * len(_GROUP_LENGTHS))
            yield _in_table(data, groups, bits, length, share)._replace(stride=length)


def _points(data: Arrangement) -> NDArray[np.complex64]:
    """Each grade's point on the circle, moved and scaled to mean 0 and variance 1."""
    points = np.exp(2j * np.pi * data.middles)
    points -= points @ data.grade_counts / data.n
    return np.asarray(points / math.sqrt(abs(points) ** 2 @ data.grade_counts / data.n), "c8")


def _signs(data: Arrangement) -> tuple[int, ...]:
    """With two classes the points lie on a line, and a multiplier's sign makes no difference."""
    return (1, -1) if data.counts.size > 2 else (1,)


def plans_for_three(n: int) -> list[Plan]:
    """The wider the gaps that are tried, the fewer values there is time for."""
    # Short data is covered from end to end, by runs of a round length, whose transform is fast.
    runs = min(-(-n // _LONGEST_RUN), 3)
    length = min(n // runs // 64 * 64, _LONGEST_RUN)
    plans = [Plan(range(1, min(64, n // 16) + 1), length, runs)]
    return [*plans, Plan(range(65, 449), _LONGEST_RUN // 2, runs=1)] if n >= 2**14 else plans


def _of_three_apart(data: Arrangement) -> Iterator[Wave]:
    for plan in plans_for_three(data.n):
        yield from _in_runs(data, plan)


def _in_runs(data: Arrangement, plan: Plan) -> Iterator[Wave]:
    """For each near pair, correlate its angles' sum or difference with a third angle at any lag."""
    length, gaps, signs = plan.length, np.array(plan.gaps), _signs(data)
    runs = _points(data)[_runs(data.grades.ravel(), length, plan.runs)]
    later = sliding_window_view(np.tile(runs, 2), length, axis=1)[:, gaps[0] : gaps[-1] + 1]
    for second in signs:
        pairs = fft.fft(runs[:, None] * (later if second > 0 else later.conj())).conj()
        for third in signs:
            single = fft.fft(runs.conj() if third > 0 else runs)
            power = abs(fft.ifft((pairs * single[:, None]).sum(axis=0), overwrite_x=True))
            power[:, 0] = power[gaps - gaps[0], gaps] = 0  # There the third is one of the pair.
            row, lag = divmod(int(power.argmax()), length)
            nats = float(power[row, lag]) ** 2 / runs.size * len(signs) / 2
            lag -= length if lag > length // 2 else 0
            offsets, multipliers = zip(
                *sorted([(0, 1), (int(gaps[row]), second), (lag, third)]), strict=True
            )
            if len(set(offsets)) == 3:
                offsets = tuple(offset - offsets[0] for offset in offsets)
                excess, share = nats - math.log(power.size), _SHARES["apart"] / (2 * 4 * power.size)
                yield Wave(excess, offsets, multipliers, _BITS_OF_THREE, share, 0, data.n)


def _of_three_in_segments(data: Arrangement) -> Iterator[Wave]:
    """Each value with every two of the next few, summed over stretches of 1, 2, 4... segments."""
    reach = min(math.isqrt(_MOST_PRODUCTS_IN_SEGMENTS // data.n), 32)
    count, signs = (data.n - reach) // _SEGMENT, _signs(data)
    if reach < 8 or count < 2:
        return
    windows = sliding_window_view(_points(data)[data.grades.ravel()], reach + 1)
    windows = windows[: count * _SEGMENT].reshape(count, _SEGMENT, reach + 1)
    later = np.ascontiguousarray(windows[..., 1:])
    by_sign = {1: later, -1: later.conj()}
    # Swapping the two later values gives the fourth choice of signs.
    for second, third in [(1, 1), (1, -1), (-1, -1)][: 2 * len(signs) - 1]:
        sums = (windows[..., :1] * by_sign[second]).swapaxes(1, 2) @ by_sign[third]
        sums[:, range(reach), range(reach)] = 0
        span = _SEGMENT
        while len(sums) > 1:
            stretch, one, other = map(int, np.unravel_index(abs(sums).argmax(), sums.shape))
            nats = float(abs(sums[stretch, one, other])) ** 2 / span * len(signs) / 2
            terms = sorted([(0, 1), (one + 1, second), (other + 1, third)])
            offsets, multipliers = zip(*terms, strict=True)
            excess = nats - math.log(sums.size) if one != other else -math.inf
            share, start = _SHARES["segments"] / (3 * reach**2), stretch * span
            yield Wave(excess, offsets, multipliers, _BITS_OF_THREE, share, start, start + span)
            sums, span = np.add.reduceat(sums, range(0, len(sums), 2)), 2 * span


def rows_for_three_columns(data: Arrangement) -> int:
    """How many rows the search of three columns can afford, or 0 if that is too few."""
    if not data.long_axes or (width := data.grades.shape[data.long_axes[-1]]) < 3:
        return 0
    affordable = min(3 * _MOST_PRODUCTS_OF_COLUMNS // width**3, MOST_COUNTED // width)
    return min(affordable, data.n // width) if affordable >= _LEAST_ROWS else 0


def _of_three_columns(data: Arrangement) -> Iterator[Wave]:
    """For each column, one matrix product sums its sign times those of every two before it."""
    if not (rows := rows_for_three_columns(data)):
        return
    width = data.grades.shape[data.long_axes[-1]]
    chosen = np.linspace(0, data.n // width - 1, rows).astype(np.intp)
    is_high = angles_of_grades(data, 1)[data.grades.reshape(-1, width)[chosen].T]
    signs = np.ascontiguousarray(is_high, np.float32)
    signs -= signs.mean()
    signs /= max(float(signs.std()), 1e-9)
    best, columns = 0.0, (0, 1, 2)
    for last in range(2, width):
        sums = abs((signs[:last] * signs[last]) @ signs[:last].T)
        np.fill_diagonal(sums, 0)
        if sums.max() > best:
            first, second = sorted(divmod(int(sums.argmax()), last))
            best, columns = float(sums.max()), (first, second, last)
    triples = math.comb(width, 3)
    excess, share = best**2 / (2 * rows) - math.log(triples), _SHARES["columns"] / triples
    yield Wave(excess, columns, (1, 1, 1), 1, share, 0, data.n, stride=width)


def search(data: Arrangement) -> list[Wave]:
    """The strongest wave of each search, with those that stand out most first."""
    searches = (_of_successive_values, _of_three_apart, _of_three_in_segments, _of_three_columns)
    return sorted((wave for each in searches for wave in each(data)), reverse=True)
