"""The searches for a *wave*: dependence among values of which every pair may look independent.

Think of each value's quantile u as an angle, a fraction of a turn. A wave multiplies a few values'
angles by whole numbers, and adds them up. For independent values the sum points nowhere in
particular. For RANDU, 9 u[i] - 6 u[i + 1] + u[i + 2] is always a whole number of turns, so that
wave always points the same way. A sign that is the product of the two before it is a wave too, on a
circle of two points. Any dependence among the angles shows in some wave, since waves are the terms
of the Fourier series of their joint density.

A wave's strength is found by turning each of its n sums into a point on the unit circle, and adding
those points up. A total of length L is worth about L**2 / n nats, or half that if the points all
lie on one line. There are too many waves to try them all, so four searches each take one kind:

- Successive or evenly spaced values. Each *window* of a few such values is counted in a table,
  whose Fourier transform gives every wave at once. A table has room for two values in fine steps,
  for three in coarser ones, or for about 16 signs.
- Three values of which two are near each other, and the third far off.
- Three values that are all near each other, in each short segment of the data.
- The signs of any three columns.

The searches only name suspects, and `tuples.py` bets on those. The one thing here on which a
p-value depends is a wave's `share` of the wealth. Each search splits its fixed part evenly among
all the waves that it could have named, so the shares of all possible waves sum to at most 1.

The searches are our own. Marsaglia, "Random numbers fall mainly in the planes", PNAS 61, 1968,
shows why every generator of RANDU's kind has such a wave.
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

_SHARE_OF_WINDOWS = 0.35
_SHARE_OF_SPACED_SIGNS = 0.1
_SHARE_OF_GROUPS = 0.15
_SHARE_OF_THREE_APART = 0.15
_SHARE_OF_SEGMENTS = 0.1
_SHARE_OF_COLUMNS = 0.15

#: An angle has at most 7 bits, since the grades cut the values into about 2**7 equal slices.
_FINEST_BITS = 7
#: A wave of three values that was found without a table is bet on with angles of so many bits.
_BITS_OF_THREE = 5
#: A table is transformed along axes of this many bits in all at a time.
_BITS_OF_A_STEP = 4
#: The widest tables see at most so many values, in evenly spread runs of `_RUN` values.
_MOST_COUNTED = 2**19
_RUN = 2**14
#: Each part of the data gets tables of its own, with these bits for a value and values in a window.
_TABLES_OF_PARTS = ((5, 3), (1, 8))
_SHORTEST_PART = 2**12
_MOST_PARTS = 16
_WIDEST_SPACING = 32
_SPACED_SIGNS = 6
#: A sampler may make its values in groups of these lengths. Their tables have 2**12 entries.
_GROUP_LENGTHS = range(3, 9)
_BITS_OF_A_GROUP = 12
#: Three values that lie apart are sought in runs of at most this length.
_LONGEST_RUN = 4096
_SEGMENT = 256
#: These limit the time that the last two searches may take.
_MOST_PRODUCTS_IN_SEGMENTS = 2**24
_MOST_PRODUCTS_OF_COLUMNS = 2**29
_LEAST_ROWS = 128


class Wave(NamedTuple):
    """The sum of `multipliers` times the angles at `offsets`, on a circle of 2**bits points."""

    #: By how many nats the wave stands out from what the best of its search shows by chance.
    excess: float
    offsets: tuple[int, ...]
    multipliers: tuple[int, ...]
    bits: int
    #: The wave's part of the test's wealth.
    share: float
    #: The stretch in which the wave was found.
    start: int
    stop: int
    #: The offsets count from every position that is a multiple of this.
    stride: int = 1


class TriplePlan(NamedTuple):
    """Where to look for three values that lie apart: in so many runs of this length.

    Two of the values are one of `gaps` apart, and the third is within half a run of them.
    """

    gaps: range
    length: int
    runs: int


def angles_of_grades(data: Arrangement, bits: int) -> Codes:
    """Return each grade's angle, as one of the 2**bits points of a circle."""
    return np.asarray(np.minimum(data.middles * 2**bits, 2**bits - 1), np.uint8)


def _spread_runs(grades: Codes, length: int, most: int) -> Codes:
    """Return up to `most` runs of this length, evenly spread over the sequence, as rows."""
    count = min(grades.size // length, most)
    starts = (np.arange(count) + 0.5) * grades.size / count - length / 2
    return np.asarray(sliding_window_view(grades, length)[starts.astype(np.intp)])


# Successive or evenly spaced values, counted in tables.


def table_bits(n: int) -> int:
    """Return the log2 of a table's size. Small data could not fill a large table."""
    if n < 256:
        return 12
    if n < 2**14:
        return 15
    return 16 if n < 2**22 else 18


def _table_shapes(data: Arrangement) -> list[tuple[int, int]]:
    """Return the bits of a value and the length of a window, for each table of the whole data."""
    finest = min(int(np.count_nonzero(data.grade_counts) - 1).bit_length(), _FINEST_BITS)
    # Of the tables whose windows have one length, only the finest is kept.
    bits_by_length = {table_bits(data.n) // bits: bits for bits in range(1, finest + 1)}
    return [(bits, length) for length, bits in bits_by_length.items() if length > 1]


def _window_codes(angles: Codes, bits: int, length: int) -> NDArray[np.uint32]:
    """Write each window along the last axis as one number, with its first value highest."""
    count = angles.shape[-1] - length + 1
    codes = angles[..., :count].astype(np.uint32)
    for offset in range(1, length):
        codes <<= bits
        codes |= angles[..., offset : offset + count]
    return codes


@cache
def _fourier_matrix(bits: int, axes: int) -> NDArray[Any]:
    """Return the transform of several short axes as one matrix, which is faster than their FFTs."""
    single = fft.fft(np.eye(2**bits, dtype=np.float32))
    return np.ascontiguousarray(reduce(np.kron, [single.real if bits == 1 else single] * axes))


def _strongest_in_table(
    data: Arrangement, grades: Codes, bits: int, length: int
) -> tuple[float, tuple[int, ...]]:
    """Return the nats and the multipliers of the strongest wave in these runs of grades."""
    points = 2**bits
    angle_of = angles_of_grades(data, bits)
    codes = _window_codes(angle_of[grades], bits, length)
    # What independence would give is taken out of the table, so that only dependence is left.
    shares = np.bincount(angle_of, data.grade_counts, points).astype(np.float32) / data.n
    due: NDArray[Any] = np.full(1, codes.size, np.float32)
    for _ in range(length):
        due = np.outer(shares, due).ravel()
    table: NDArray[Any] = counts_of(codes, points**length).astype(np.float32) - due
    # Each step transforms the table's first axes, and moves them last.
    axes_at_once = max(_BITS_OF_A_STEP // bits, 1)
    for done in range(0, length, axes_at_once):
        fourier = _fourier_matrix(bits, min(axes_at_once, length - done))
        table = table.reshape(len(fourier), -1).T @ fourier
    # Sums of faulty waves are faulty too, so of those that are about as strong, take the simplest.
    sizes = abs(table).ravel()
    strong = np.flatnonzero(sizes >= 0.95 * sizes.max())
    digits = np.array(np.unravel_index(strong, (points,) * length))
    simplest = np.lexsort((-sizes[strong], np.count_nonzero(digits, axis=0)))[0]
    multipliers = tuple(map(int, digits[:, simplest]))
    is_real = all(2 * multiplier % points == 0 for multiplier in multipliers)
    return float(sizes[strong[simplest]]) ** 2 / codes.size / (2 if is_real else 1), multipliers


def _table_wave(
    data: Arrangement, grades: Codes, *, bits: int, length: int, share: float, tables: int = 1
) -> Wave:
    """Return the strongest wave in one table, whose waves split `share` evenly.

    `tables` is the number of such tables in the search, which lowers the wave's excess.
    """
    nats, multipliers = _strongest_in_table(data, grades, bits, length)
    offsets = np.flatnonzero(multipliers).tolist()
    wave_count = 2 ** (bits * length)
    # A wave of one value shows no dependence.
    excess = nats - math.log(wave_count * tables) if len(offsets) > 1 else -math.inf
    kept = tuple(multipliers[offset] for offset in offsets)
    return Wave(excess, tuple(offsets), kept, bits, share / wave_count, start=0, stop=data.n)


def _waves_in_tables(data: Arrangement) -> Iterator[Wave]:
    """Yield the strongest wave of each table: of the whole data, its parts, spacings and groups."""
    n = data.n
    grades = data.grades.ravel()
    shapes = _table_shapes(data)
    finest = max(bits for bits, _ in shapes)
    share = _SHARE_OF_WINDOWS / (len(shapes) + len(_TABLES_OF_PARTS))
    counted = grades if n <= _MOST_COUNTED else _spread_runs(grades, _RUN, _MOST_COUNTED // _RUN)
    for bits, length in shapes:
        yield _table_wave(data, counted, bits=bits, length=length, share=share)

    # The parts need not split their share, since a bet pays for where it starts.
    part_length = max(_SHORTEST_PART, -(-n // _MOST_PARTS))
    parts = n // part_length
    for start in range(0, n - _SEGMENT, part_length) if parts >= 2 else ():
        part = grades[start : start + part_length][: 2 * _RUN]
        for bits, length in _TABLES_OF_PARTS:
            wave = _table_wave(
                data, part, bits=min(bits, finest), length=length, share=share, tables=parts
            )
            yield wave._replace(start=start, stop=start + part_length)

    # Signs that are evenly spaced are successive ones in the columns of the folded sequence.
    run = _spread_runs(grades, min(n, 2 * _RUN), most=1)[0]
    share = _SHARE_OF_SPACED_SIGNS / _WIDEST_SPACING
    for gap in range(2, min(run.size // 64, _WIDEST_SPACING) + 1):
        columns = run[: run.size // gap * gap].reshape(-1, gap).T
        wave = _table_wave(
            data, columns, bits=1, length=_SPACED_SIGNS, share=share, tables=_WIDEST_SPACING
        )
        yield wave._replace(offsets=tuple(gap * offset for offset in wave.offsets))

    # A fault within each group would be diluted by the windows that straddle two groups.
    share = _SHARE_OF_GROUPS / (2 * len(_GROUP_LENGTHS))
    for length in _GROUP_LENGTHS:
        groups = grades[: n // length * length].reshape(-1, length)[:: 1 + n // 2**17]
        for bits in {1, min(_BITS_OF_A_GROUP // length, finest)}:
            wave = _table_wave(data, groups, bits=bits, length=length, share=share)
            yield wave._replace(stride=length)


# Three values, each added or subtracted. To add angles we multiply their points on the circle, and
# to subtract one we multiply by its point's conjugate.


def _points(data: Arrangement) -> NDArray[np.complex64]:
    """Return each grade's point on the circle, moved and scaled to mean 0 and variance 1."""
    points = np.exp(2j * np.pi * data.middles)
    points -= points @ data.grade_counts / data.n
    return np.asarray(points / math.sqrt(abs(points) ** 2 @ data.grade_counts / data.n), "c8")


def _signs(data: Arrangement) -> tuple[int, ...]:
    """Return the multipliers to try. Two classes lie on a line, where a sign changes nothing."""
    return (1, -1) if data.counts.size > 2 else (1,)


def plans_for_three(n: int) -> list[TriplePlan]:
    """Plan the search for three values that lie apart. Wider gaps leave time for fewer values."""
    # Short data is covered from end to end, by runs of a round length, whose transform is fast.
    runs = min(-(-n // _LONGEST_RUN), 3)
    length = min(n // runs // 64 * 64, _LONGEST_RUN)
    plans = [TriplePlan(gaps=range(1, min(64, n // 16) + 1), length=length, runs=runs)]
    if n >= 2**14:
        plans.append(TriplePlan(gaps=range(65, 449), length=_LONGEST_RUN // 2, runs=1))
    return plans


def _waves_of_three_apart(data: Arrangement, plan: TriplePlan) -> Iterator[Wave]:
    """For each near pair, correlate its angles' sum or difference with a third angle at any lag."""
    length = plan.length
    gaps = np.array(plan.gaps)
    signs = _signs(data)
    runs = _points(data)[_spread_runs(data.grades.ravel(), length, plan.runs)]
    # later[r, g] is run r moved on by gaps[g] places, and wrapped around.
    later = sliding_window_view(np.tile(runs, 2), length, axis=1)[:, gaps[0] : gaps[-1] + 1]
    for second in signs:
        pairs = fft.fft(runs[:, None] * (later if second > 0 else later.conj())).conj()
        for third in signs:
            single = fft.fft(runs.conj() if third > 0 else runs)
            sizes = abs(fft.ifft((pairs * single[:, None]).sum(axis=0), overwrite_x=True))
            # At these two lags the third value is one of the pair.
            sizes[:, 0] = 0
            sizes[gaps - gaps[0], gaps] = 0
            row, lag = divmod(int(sizes.argmax()), length)
            nats = float(sizes[row, lag]) ** 2 / runs.size * len(signs) / 2
            if lag > length // 2:
                lag -= length
            terms = sorted([(0, 1), (int(gaps[row]), second), (lag, third)])
            offsets, multipliers = zip(*terms, strict=True)
            if len(set(offsets)) == 3:
                offsets = tuple(offset - offsets[0] for offset in offsets)
                excess = nats - math.log(sizes.size)
                # There are up to two plans, and four choices of signs.
                share = _SHARE_OF_THREE_APART / (2 * 4 * sizes.size)
                yield Wave(excess, offsets, multipliers, _BITS_OF_THREE, share, 0, data.n)


def _waves_in_segments(data: Arrangement) -> Iterator[Wave]:
    """Try each value with every two of the next few, in stretches of 1, 2, 4 and more segments."""
    reach = min(math.isqrt(_MOST_PRODUCTS_IN_SEGMENTS // data.n), 32)
    segments = (data.n - reach) // _SEGMENT
    if reach < 8 or segments < 2:
        return
    windows = sliding_window_view(_points(data)[data.grades.ravel()], reach + 1)
    windows = windows[: segments * _SEGMENT].reshape(segments, _SEGMENT, reach + 1)
    later = np.ascontiguousarray(windows[..., 1:])
    by_sign = {1: later, -1: later.conj()}
    signs = _signs(data)
    # Swapping the two later values gives the fourth choice of signs.
    sign_pairs = [(1, 1), (1, -1), (-1, -1)] if len(signs) > 1 else [(1, 1)]
    share = _SHARE_OF_SEGMENTS / (3 * reach**2)
    for second, third in sign_pairs:
        # sums[s, j, k] is stretch s's total for the values at the offsets 0, j + 1 and k + 1.
        sums = (windows[..., :1] * by_sign[second]).swapaxes(1, 2) @ by_sign[third]
        sums[:, range(reach), range(reach)] = 0
        span = _SEGMENT
        while len(sums) > 1:
            stretch, one, other = map(int, np.unravel_index(abs(sums).argmax(), sums.shape))
            nats = float(abs(sums[stretch, one, other])) ** 2 / span * len(signs) / 2
            terms = sorted([(0, 1), (one + 1, second), (other + 1, third)])
            offsets, multipliers = zip(*terms, strict=True)
            excess = nats - math.log(sums.size) if one != other else -math.inf
            start = stretch * span
            yield Wave(excess, offsets, multipliers, _BITS_OF_THREE, share, start, start + span)
            sums = np.add.reduceat(sums, range(0, len(sums), 2))
            span *= 2


def _wave_of_three_columns(data: Arrangement) -> Iterator[Wave]:
    """Yield the three columns whose signs have the most lopsided product, if there is time."""
    width = data.grades.shape[data.long_axes[-1]] if data.long_axes else 0
    if width < 3:
        return
    affordable_rows = min(3 * _MOST_PRODUCTS_OF_COLUMNS // width**3, _MOST_COUNTED // width)
    if affordable_rows < _LEAST_ROWS:
        return
    rows = min(affordable_rows, data.n // width)
    chosen = np.linspace(0, data.n // width - 1, rows).astype(np.intp)
    is_high = angles_of_grades(data, 1)[data.grades.reshape(-1, width)[chosen].T]
    signs = np.ascontiguousarray(is_high, np.float32)
    signs -= signs.mean()
    signs /= max(float(signs.std()), 1e-9)
    largest_sum = 0.0
    columns = (0, 1, 2)
    for last in range(2, width):
        # One matrix product sums this column's sign times those of every two before it.
        sums = abs((signs[:last] * signs[last]) @ signs[:last].T)
        np.fill_diagonal(sums, 0)
        if sums.max() > largest_sum:
            first, second = sorted(divmod(int(sums.argmax()), last))
            largest_sum = float(sums.max())
            columns = (first, second, last)
    triples = math.comb(width, 3)
    yield Wave(
        excess=largest_sum**2 / (2 * rows) - math.log(triples),
        offsets=columns,
        multipliers=(1, 1, 1),
        bits=1,
        share=_SHARE_OF_COLUMNS / triples,
        start=0,
        stop=data.n,
        stride=width,
    )


def search(data: Arrangement) -> list[Wave]:
    """Return the strongest waves of all the searches, with those that stand out most first."""
    found = list(_waves_in_tables(data))
    for plan in plans_for_three(data.n):
        found += _waves_of_three_apart(data, plan)
    found += _waves_in_segments(data)
    found += _wave_of_three_columns(data)
    return sorted(found, reverse=True)
