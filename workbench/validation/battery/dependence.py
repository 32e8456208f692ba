"""The tests of serial and axis dependence: does a value tell anything about one further on?

`serial-dependence` takes the values as one sequence. Half of its alpha goes to tables of all the
values 1 and 2 apart (see `pairs.py`). The other half goes to bets (see `betting.py`) on every lag:
80% of their wealth to the correlations that `lags.py` seeks, and 20% to the copies sought here.

`axis-dependence` does the same for an array of several axes, with tables of the neighbours along
each axis, and with the search of `lags.py` along the longest axis other than the last.

The search for copies. Among many classes, a few values that are exact copies of the one a fixed lag
before make hardly any correlation. So we sort the positions by value, and count the distances
between equal values. A distance that comes too often is a suspect. Values are known here by their
*identities*, which are hashes that are equal for equal values.

The bet on copies. The urn holds the identities that are still to come. The gambler gives a weight
of 1 + s to the identity that stood one lag before, and of 1 to every other, where s is her stake.
If that identity makes up a share r of the urn, the mean weight is 1 + s r. So a hit multiplies her
wealth by (1 + s) / (1 + s r), and a miss by 1 / (1 + s r). The factor has a mean of 1, so Ville's
inequality applies as in `betting.py`. For example, with r = 0.001 and s = 7, a hit wins about 2
nats and a miss loses 0.007. Her share is split among the windows, lags, starts and stakes.

The search and the bet are our own.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting
from workbench.validation.battery.base import Alarm, Evidence, Result, Test
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.lags import bets_on_lags
from workbench.validation.battery.pairs import LEAST_PAIRS, draw_pairs, judge_pairs, pair_table
from workbench.validation.data.arrangement import Arrangement, counts_of
from workbench.validation.data.summaries import Chunk, Sums
from workbench.validation.values.sample import Counts, Floats
from workbench.validation.values.wording import amount

#: These lags are counted in tables, over all the values. The others are searched for.
_NEIGHBOUR_LAGS = (1, 2)
#: An axis that is shorter than this gets only its tables of neighbours.
_SHORTEST_SEARCHED_AXIS = 64
#: Sorted data fails most tests of order, and this one alarm explains them all.
_PRIORITY_OF_SORTED = 85

#: The bets on copies have what `lags.py` leaves of the wealth.
_SHARE_OF_COPIES = 0.2
_COPY_STAKES = 2.0 ** np.arange(-8, 24)
#: Copies are sought within windows of this many values, whose positions must fit `_POSITION_BITS`.
_WINDOW = 2**21
_POSITION_BITS = 24
_SHORTEST_WINDOW = 16
_MOST_DISTANCES_COUNTED = 2**21
#: A distance that stands out by fewer nats is not worth the time of a bet.
_LEAST_EXCESS = 6


# The search for copies.


def _distance_counts(places: Counts, is_same: NDArray[np.bool_], most_steps: int) -> Counts:
    """Count the distances from each value to its next `most_steps` equals.

    `places` lists the positions in order of value, and `is_same` marks each entry whose value is
    that of the next entry.
    """
    earlier = np.flatnonzero(is_same)
    has_next_equal = np.append(is_same, False)
    distances = [np.empty(0, np.int64)]
    for step in range(1, most_steps + 1):
        if not earlier.size:
            break
        distances.append(places[earlier + step] - places[earlier])
        earlier = earlier[has_next_equal[earlier + step]]
    return np.bincount(np.concatenate(distances), minlength=places.size)


def _most_excessive(hits: Counts, chance: float) -> list[int]:
    """Return up to two distances whose `hits` most exceed what is due.

    `chance` is the probability that any two positions make a hit.
    """
    lags = np.flatnonzero(hits > 1)
    found = hits[lags]
    due = (hits.size - lags) * chance
    poisson_nats = np.where(found > due, found * np.log(found / due) - found + due, 0)
    excess = poisson_nats - np.log(lags)  # A long lag has a smaller share of the wealth.
    return [int(lags[i]) for i in np.argsort(-excess)[:2] if excess[i] > _LEAST_EXCESS]


def _suspect_distances(places: Counts, is_same: NDArray[np.bool_]) -> list[int]:
    """Return the distances between equal values that occur far more often than is due.

    There may be too many pairs of equal values to count. Each value's next few equals show the
    short lags. All the pairs of the rarest values show the long ones, where other equals lie
    between a value and its copy.
    """
    n = places.size
    times = np.diff(np.flatnonzero(np.r_[True, ~is_same, True]))
    equal_pairs = times * (times - 1) // 2
    all_pairs = math.comb(n, 2)
    steps = min(max(_MOST_DISTANCES_COUNTED // n, 2), 64)
    hits = _distance_counts(places, is_same, steps)
    lags = _most_excessive(hits, equal_pairs.sum() / all_pairs)
    if times.max() > steps + 1:
        rarest_first = times.argsort(kind="stable")
        is_counted = np.empty(times.size, bool)
        is_counted[rarest_first] = equal_pairs[rarest_first].cumsum() <= _MOST_DISTANCES_COUNTED
        hits = _distance_counts(places, is_same & is_counted.repeat(times)[:-1], n)
        lags += _most_excessive(hits, equal_pairs[is_counted].sum() / all_pairs)
    return list(dict.fromkeys(lags))


def _chances_of_a_hit(keys: Counts, places: Counts, lag: int) -> Floats:
    """For each position i, return the share of the values from i + `lag` on that equal value i.

    A key is a value's identity followed by its position. So the equal values that are still to
    come have the keys from this one plus `lag`, up to this one with its position raised to n.
    """
    n = keys.size
    equals_start = np.searchsorted(keys, keys + lag)
    equals_stop = np.searchsorted(keys, keys - places + n)
    equals_left = np.empty(n)
    equals_left[places] = equals_stop - equals_start
    return np.asarray(equals_left[:-lag] / (n - np.arange(lag, n)))


def _bets_in_window(
    data: Arrangement, identities: NDArray[np.uint32], first: int, share: float
) -> Iterator[Pattern]:
    """Seek copies among `identities`, which begin at position `first`, and bet on each suspect."""
    n = identities.size
    # Sorting these keys orders the positions by value, and equal values by position.
    keys = np.sort(identities.astype(np.int64) << _POSITION_BITS | np.arange(n))
    places = keys & (2**_POSITION_BITS - 1)
    is_same = np.diff(keys >> _POSITION_BITS) == 0
    for lag in _suspect_distances(places, is_same):
        chances = _chances_of_a_hit(keys, places, lag)
        is_hit = identities[lag:] == identities[:-lag]
        for start, stop in betting.best_stretches((is_hit - chances).astype(np.float32), 0):
            hits = int(is_hit[start:stop].sum())
            due = float(chances[start:stop].sum())
            stake = _COPY_STAKES[(hits * np.log1p(_COPY_STAKES) - due * _COPY_STAKES).argmax()]
            bet_share = share * betting.share_of_length(lag, n) * betting.share_of_start(start, n)
            wealth = hits * math.log1p(stake) - float(np.log1p(stake * chances[start:stop]).sum())
            wealth += math.log(bet_share / _COPY_STAKES.size)

            where = data.describe_stretch(first + start + lag, first + stop + lag)
            if stop - start > 0.8 * is_hit.size:
                where = data.describe_stretch(first, first + n)
            where = f", with the later one{where}" if where else ""
            text = (
                f"Values {lag:,} apart are too often equal{where}: in "
                f"{hits:,} of {stop - start:,} pairs, where about {amount(due)} should be."
            )
            # An exact copy is worth far more nats than tests that round the values can show. It is
            # ranked by the number of copies, so that a test which says more about them goes first.
            yield Pattern(Winnings.of_wealth(wealth, strength=min(wealth, hits)), text=text)


def _bets_on_copies(data: Arrangement) -> Iterator[Pattern]:
    """Cut the data into windows that are small enough to sort, and yield the bets in each."""
    if data.counts.size < 3:  # With two classes, copies are just a correlation.
        return
    window_starts = range(0, data.n, _WINDOW)
    for first in window_starts:
        parts = [
            piece[max(first - offset, 0) : max(first + _WINDOW - offset, 0)]
            for piece, offset in zip(data.identities, data.offsets.tolist(), strict=True)
        ]
        identities = np.concatenate(parts)
        if identities.size >= _SHORTEST_WINDOW:
            share = _SHARE_OF_COPIES / len(window_starts)
            yield from _bets_in_window(data, identities, first, share)


# The test of serial dependence.


@dataclass(frozen=True)
class _SerialSummary:
    """The tables of a sequence's neighbours, and whether the sequence is sorted. Two add up."""

    tables: Sums
    never_falls: bool
    never_rises: bool
    #: The first and the last value, or nothing for an empty sequence.
    ends: tuple[float, ...]

    def __add__(self, later: "_SerialSummary") -> "_SerialSummary":
        step_between = later.ends[0] - self.ends[-1] if self.ends and later.ends else 0
        ends = self.ends + later.ends
        return _SerialSummary(
            tables=self.tables + later.tables,
            never_falls=self.never_falls and later.never_falls and step_between >= 0,
            never_rises=self.never_rises and later.never_rises and step_between <= 0,
            ends=ends[:1] + ends[-1:],
        )


def _never_falls(values: Floats) -> bool:
    # A look at the first few values nearly always decides, and spares a pass over the rest.
    return all(bool((part[1:] >= part[:-1]).all()) for part in (values[:100], values))


def _count_in_sequence(chunk: Chunk) -> _SerialSummary:
    values = chunk.values.ravel()
    groups = chunk.groups.ravel()
    size = chunk.grouping.shares.size
    tables = Sums()
    for lag in _NEIGHBOUR_LAGS:
        pair_codes = groups[:-lag] * size + groups[lag:]
        for start in (0, lag):
            # Taking the first half of every run of 2 * lag pairs uses no value twice.
            disjoint = np.concatenate([pair_codes[start + at :: 2 * lag] for at in range(lag)])
            if disjoint.size >= LEAST_PAIRS:
                tables[lag, start] = counts_of(disjoint, size * size).reshape(size, size)
    return _SerialSummary(
        tables=tables,
        never_falls=_never_falls(values),
        never_rises=_never_falls(values[::-1]),
        ends=(*values[:1].tolist(), *values[-1:].tolist()),
    )


def serial_dependence(evidence: Evidence) -> Result:
    """Judge whether values depend on earlier ones, at any lag and in any stretch."""
    summary: _SerialSummary = evidence.counted
    data = evidence.varied(2 * LEAST_PAIRS)
    result = judge_pairs(
        evidence,
        summary.tables,
        bets=chain(bets_on_lags(data), _bets_on_copies(data)),
        code="dependent-at-a-lag",
        pairs_name="Values {} apart",
        pass_message="No dependence shows at any lag, in any stretch.",
    )
    if summary.never_falls or summary.never_rises:
        advice = "If their order means nothing, pass ordered=False."
        alarm = Alarm(
            "sorted", "The values are sorted.", priority=_PRIORITY_OF_SORTED, advice=advice
        )
        return replace(result, alarm=alarm)
    unseen = "any link between two distant values that is neither a correlation nor a copy"
    return replace(result, unseen=unseen)


SERIAL_DEPENDENCE = Test(
    "serial-dependence",
    "independence",
    weight=0.7,
    run=serial_dependence,
    count=_count_in_sequence,
    chart=draw_pairs,
    searches=True,
    priority=70,
)


# The test of axis dependence.


def _count_along_axes(chunk: Chunk) -> Sums:
    """Make two tables of neighbours for each axis, or none if the data is only a sequence."""
    shape = chunk.values.shape
    tables = Sums()
    if sum(length > 1 for length in shape) < 2:
        return tables
    for axis in range(len(shape)):
        along = np.moveaxis(chunk.groups, axis, 0)
        for start in (0, 1):
            first, second = along[start:-1:2], along[start + 1 :: 2]
            if first.size >= LEAST_PAIRS:
                tables[axis, start] = pair_table(first, second, chunk.grouping)
    return tables


def axis_dependence(evidence: Evidence) -> Result:
    """Judge whether values depend on their neighbours along an axis, or on others down a column.

    The search of the flat sequence has met every lag along every axis, but only over all columns
    together. A fault within a few columns is a stretch only if the values are taken down the
    columns, so the search is run again in that order.
    """
    data = evidence.varied(2 * LEAST_PAIRS)
    shape = data.grades.shape
    longest = max(data.long_axes[:-1], key=shape.__getitem__, default=None)
    is_long = longest is not None and shape[longest] >= _SHORTEST_SEARCHED_AXIS
    return judge_pairs(
        evidence,
        evidence.counted,
        bets=bets_on_lags(data, longest) if is_long else (),
        code="dependent-along-an-axis",
        pairs_name="Neighbours along axis {}",
        pass_message="No dependence shows between neighbours along any axis.",
    )


AXIS_DEPENDENCE = Test(
    "axis-dependence",
    "independence",
    weight=0.4,
    run=axis_dependence,
    applies=lambda evidence: bool(evidence.counted),
    count=_count_along_axes,
    chart=draw_pairs,
    searches=True,
    priority=70,
)
