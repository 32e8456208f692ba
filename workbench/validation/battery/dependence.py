"""Whether a value tells anything about one further on, at any lag.

The search for values that are exact copies of the one a fixed lag before.

Values are known here by their *identities*, which are hashes that are equal for equal values.
Correlation says little when a few values among many classes are copies. So we sort the positions
by value, and count the distances between equal values. A distance that comes too often is a
suspect, and its p-value comes from a bet (see `betting.py`).

The bet gives odds of 1 + s to the value that stood at that lag, and of 1 to every other. If that
value makes up a share r of those left in the urn, the mean odds are 1 + s r. So a hit multiplies
the gambler's wealth by (1 + s) / (1 + s r), and a miss by 1 / (1 + s r).

Whether a value tells anything about its neighbour along an axis of the array.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting, lags
from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.pairs import CHART, LEAST_PAIRS, dependence, pair_table
from workbench.validation.data.arrangement import Arrangement, counts_of
from workbench.validation.data.summaries import Chunk, Sums
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

#: Its part of the wealth that `lags.py` shares out.
_SHARE = 0.2
_STAKES = 2.0 ** np.arange(-8, 24)
#: A position within a window must fit the 24 bits that a key has for it.
_WINDOW = _MOST_DISTANCES_COUNTED = 2**21


def _most_beyond_their_due(hits: Counts, chance: float) -> list[int]:
    """The distances that occur most too often, if two values are counted with this chance."""
    lags = np.flatnonzero(hits > 1)
    due = (hits.size - lags) * chance
    surprise = (hits[lags] * np.log(hits[lags] / due) - hits[lags] + due) * (hits[lags] > due)
    surprise -= np.log(lags)
    return [int(lags[i]) for i in np.argsort(-surprise)[:2] if surprise[i] > 6]


def _distance_counts(places: Counts, is_same: NDArray[np.bool_], most_steps: int) -> Counts:
    """Count the distances from each value to its next `most_steps` equals.

    `places` lists the positions by value, and `is_same` marks each entry whose value is that of the
    next.
    """
    earlier, goes_on = np.flatnonzero(is_same), np.append(is_same, False)
    distances = [np.empty(0, np.int64)]
    for step in range(1, most_steps + 1):
        if not earlier.size:
            break
        distances.append(places[earlier + step] - places[earlier])
        earlier = earlier[goes_on[earlier + step]]
    return np.bincount(np.concatenate(distances), minlength=places.size)


def _commonest_distances(places: Counts, is_same: NDArray[np.bool_]) -> list[int]:
    """The distances between equal values that occur most beyond their due.

    There may be too many pairs of equal values to count. Each value's next few equals show the
    short lags. All the pairs of the rarest values show the long ones, where other equals lie
    between a value and its copy.
    """
    n = places.size
    times = np.diff(np.flatnonzero(np.r_[True, ~is_same, True]))
    pairs, all_pairs = times * (times - 1) // 2, math.comb(n, 2)
    steps = min(max(_MOST_DISTANCES_COUNTED // n, 2), 64)
    hits = _distance_counts(places, is_same, steps)
    lags = _most_beyond_their_due(hits, pairs.sum() / all_pairs)
    if times.max() > steps + 1:
        rarest_first = times.argsort(kind="stable")
        is_counted = np.empty(times.size, bool)
        is_counted[rarest_first] = pairs[rarest_first].cumsum() <= _MOST_DISTANCES_COUNTED
        hits = _distance_counts(places, is_same & is_counted.repeat(times)[:-1], n)
        lags += _most_beyond_their_due(hits, pairs[is_counted].sum() / all_pairs)
    return list(dict.fromkeys(lags))


def _shares_left(keys: Counts, places: Counts, lag: int) -> Floats:
    """For each position i, the share of the values from i + `lag` on that equal the value at i.

    A key is a value's identity followed by its position. So the equal values that are still to
    come have the keys from this one plus `lag`, up to this one with its position raised to n.
    """
    n, equal_left = keys.size, np.empty(keys.size)
    equal_left[places] = np.searchsorted(keys, keys - places + n) - np.searchsorted(
        keys, keys + lag
    )
    return np.asarray(equal_left[:-lag] / (n - np.arange(lag, n)))


def _windows(data: Arrangement) -> Iterator[tuple[int, NDArray[np.uint32]]]:
    """The identities in windows that are small enough to sort, each with its first position."""
    for first in range(0, data.n, _WINDOW):
        pieces = zip(data.identities, data.offsets.tolist(), strict=True)
        parts = [own[max(first - at, 0) : max(first + _WINDOW - at, 0)] for own, at in pieces]
        yield first, np.concatenate(parts)


def copies(data: Arrangement) -> Iterator[Pattern]:
    if data.counts.size < 3:  # With two classes, copies are just a correlation.
        return
    for first, values in _windows(data):
        if values.size >= 16:
            yield from _in_window(data, values, first, _SHARE / -(-data.n // _WINDOW))


def _in_window(
    data: Arrangement, values: NDArray[np.uint32], first: int, share: float
) -> Iterator[Pattern]:
    n = values.size
    # Sorting these keys orders the positions by value, and equal values by position.
    keys = np.sort(values.astype(np.int64) << 24 | np.arange(n))
    places, is_same = keys & 2**24 - 1, np.diff(keys >> 24) == 0
    for lag in _commonest_distances(places, is_same):
        shares, is_hit = _shares_left(keys, places, lag), values[lag:] == values[:-lag]
        for start, stop in betting.best_stretches((is_hit - shares).astype(np.float32), 0):
            hits, due = int(is_hit[start:stop].sum()), float(shares[start:stop].sum())
            stake = _STAKES[(hits * np.log1p(_STAKES) - due * _STAKES).argmax()]
            own_share = share * betting.share_of_length(lag, n) * betting.share_of_start(start, n)
            wealth = hits * math.log1p(stake) - float(np.log1p(stake * shares[start:stop]).sum())
            wealth += math.log(own_share / _STAKES.size)
            where = data.stretch(first + start + lag, first + stop + lag)
            if stop - start > 0.8 * is_hit.size:
                where = data.stretch(first, first + n)
            where = f", with the later one{where}" if where else ""
            text = (
                f"Values {lag:,} apart are too often equal{where}: in "
                f"{hits:,} of {stop - start:,} pairs, where about {amount(due)} should be."
            )
            # An exact copy is worth far more nats than tests that round the values can show. It is
            # ranked by the number of copies, so that a test which says more about them goes first.
            yield Pattern(Winnings(math.exp(-max(wealth, 0)), min(wealth, hits)), text=text)


#: These lags are counted over all the values. The others are searched for.
_NEIGHBOURS = (1, 2)


@dataclass(frozen=True)
class _Serial:
    tables: Sums
    rising: bool
    falling: bool
    ends: tuple[float, ...]  # the first and last values, if there are any

    def __add__(self, later: "_Serial") -> "_Serial":
        gap = later.ends[0] - self.ends[-1] if self.ends and later.ends else 0
        ends = self.ends + later.ends
        rising = self.rising and later.rising and gap >= 0
        falling = self.falling and later.falling and gap <= 0
        return _Serial(self.tables + later.tables, rising, falling, ends[:1] + ends[-1:])


def _never_falls(values: Floats) -> bool:
    # The short look nearly always decides.
    return all(bool((part[1:] >= part[:-1]).all()) for part in (values[:100], values))


def _serial_dependence_count(chunk: Chunk) -> _Serial:
    values, groups, tables = chunk.values.ravel(), chunk.groups.ravel(), Sums()
    for lag in _NEIGHBOURS:
        codes = groups[:-lag] * chunk.grouping.shares.size + groups[lag:]
        for start in (0, lag):
            # Taking the first half of every run of 2 * lag pairs uses no value twice.
            disjoint = np.concatenate([codes[start + at :: 2 * lag] for at in range(lag)])
            if disjoint.size >= LEAST_PAIRS:
                size = chunk.grouping.shares.size
                tables[lag, start] = counts_of(disjoint, size * size).reshape(size, size)
    ends = (*values[:1].tolist(), *values[-1:].tolist())
    return _Serial(tables, _never_falls(values), _never_falls(values[::-1]), ends)


def serial_dependence(evidence: Evidence) -> Result:
    seen: _Serial = evidence.counted
    data = evidence.varied(2 * LEAST_PAIRS)
    searched = chain(lags.correlations(data), copies(data))
    pass_message = "No dependence shows at any lag, in any stretch."
    result = dependence(
        evidence, seen.tables, searched, "dependent-at-a-lag", "Values {} apart", pass_message
    )
    if seen.rising or seen.falling:
        advice = "If their order means nothing, pass ordered=False."
        alarm = Alarm("sorted", "The values are sorted.", priority=85, advice=advice)
        return replace(result, alarm=alarm)
    unseen = "any link between two distant values that is neither a correlation nor a copy"
    return replace(result, unseen=unseen)


SERIAL_DEPENDENCE = Test(
    "serial-dependence",
    "independence",
    0.7,
    serial_dependence,
    count=_serial_dependence_count,
    chart=CHART,
    searches=True,
    priority=70,
)


_LEAST_SEARCHED = 64


def _axis_dependence_count(chunk: Chunk) -> Sums:
    shape, tables = chunk.values.shape, Sums()
    for axis in range(len(shape)) if sum(length > 1 for length in shape) > 1 else ():
        along = np.moveaxis(chunk.groups, axis, 0)
        for start in (0, 1):
            first, second = along[start:-1:2], along[start + 1 :: 2]
            if first.size >= LEAST_PAIRS:
                tables[axis, start] = pair_table(first, second, chunk.grouping)
    return tables


def axis_dependence(evidence: Evidence) -> Result:
    """The search of the flat sequence has met every lag along every axis, but only as a whole.

    A fault within a few columns is a stretch only if the values are taken down the columns.
    """
    data = evidence.varied(2 * LEAST_PAIRS)
    longest = max(data.long_axes[:-1], key=data.grades.shape.__getitem__, default=None)
    is_long = longest is not None and data.grades.shape[longest] >= _LEAST_SEARCHED
    searched = lags.correlations(data, longest) if is_long else ()
    pass_message = "No dependence shows between neighbours along any axis."
    code, subject = "dependent-along-an-axis", "Neighbours along axis {}"
    return dependence(evidence, evidence.counted, searched, code, subject, pass_message)


AXIS_DEPENDENCE = Test(
    "axis-dependence",
    "independence",
    0.4,
    axis_dependence,
    applies=lambda evidence: bool(evidence.counted),
    count=_axis_dependence_count,
    chart=CHART,
    searches=True,
    priority=70,
)
