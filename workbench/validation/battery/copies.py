"""The search for values that are exact copies of the one a fixed lag before.

Values are known here by their *identities*, which are hashes that are equal for equal values.
Correlation says little when a few values among many classes are copies. So we sort the positions
by value, and count the distances between equal values. A distance that comes too often is a
suspect, and its p-value comes from a bet (see `betting.py`).

The bet gives odds of 1 + s to the value that stood at that lag, and of 1 to every other. If that
value makes up a share r of those left in the urn, the mean odds are 1 + s r. So a hit multiplies
the gambler's wealth by (1 + s) / (1 + s r), and a miss by 1 / (1 + s r).
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery import betting
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.data.arrangement import Arrangement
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
