"""The search for dependence between two values at any lag, in any stretch of a sequence.

One Fourier transform gives the correlation of a sequence with itself at every lag at once. We take
it of the values' levels and of their magnitudes. A fault that fills only a short stretch would
drown in the whole, so we also transform segments of a few lengths, and add up neighbouring
segments to make longer and longer stretches. Each lag that stands out is a *suspect*.

Correlation says little when a few values among many classes are exact copies of earlier ones. So a
second search sorts the positions by value, and counts the distances between equal values.

Neither search decides anything. The p-value comes from a bet on the suspect (see `betting.py`),
which pays for every lag and stretch that might have been picked.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from workbench.validation.battery import betting
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.pairs import describe_pairs, pair_table
from workbench.validation.data.arrangement import (
    LEVEL,
    MAGNITUDE,
    Arrangement,
    Codes,
    Scores,
    counts_of,
)
from workbench.validation.values.wording import amount

_SEGMENT_LENGTHS = (2**9, 2**13, 2**17)
#: Longer sequences are folded onto about this length before their one transform.
_LONGEST_TRANSFORM = 2**20
_VALUES_AT_ONCE, _MOST_SUSPECTS = 2**18, 5
#: The bets are on levels, on magnitudes, on each against the other, and on equal values.
_SHARE_OF_SCORES = {
    (LEVEL, LEVEL): 0.5,
    (MAGNITUDE, MAGNITUDE): 0.2,
    (LEVEL, MAGNITUDE): 0.05,
    (MAGNITUDE, LEVEL): 0.05,
}
_SHARE_OF_COPIES = 0.2
_MOST_DISTANCES_COUNTED = 2**22


class _Suspect(NamedTuple):
    """Pairs `lag` apart, whose earlier values lie from `start` to `stop`."""

    #: By how many nats it stands out from what the best of its search shows by chance.
    excess: float
    lag: int
    start: int
    stop: int
    #: Which score of the earlier value goes with which of the later.
    scores: tuple[int, int]


def _padded(x: Scores, length: int) -> Scores:
    """The sequence in rows of this length, of which the last is filled up with zeros."""
    return (np.pad(x, (0, -x.size % length)) if x.size % length else x).reshape(-1, length)


def _excess(total: float, terms: float, candidates: int, largest_term: float) -> float:
    """Roughly how surprising the largest of many sums is, in nats, by Bernstein's inequality.

    Allowing for the largest term keeps one coincidence of two rare values from looking strong.
    """
    return total**2 / (2 * terms + abs(total) * largest_term / 1.5) - math.log(candidates)


def _heaviness(data: Arrangement, scores: tuple[int, int]) -> float:
    """The size of the products that make up most of a sum's variance. It is 1 for fair signs."""
    return math.prod(float(abs(data.scores[score]) ** 3 @ data.shares) for score in scores) / 2


def _in_segments(data: Arrangement, cells: Codes, score: int, length: int) -> Iterator[_Suspect]:
    """The worst lag in stretches of 1, 2, 4 and more segments of this length."""
    parts = []
    for start in range(0, cells.size, _VALUES_AT_ONCE):
        segments = _padded(data.scored(cells[start : start + _VALUES_AT_ONCE], score), length)
        spectrum = fft.rfft(segments)
        spectrum *= spectrum.conj()
        parts.append(fft.irfft(spectrum, overwrite_x=True)[:, 1 : length // 2].copy())
    sums, span, scores = np.concatenate(parts), length, (score, score)
    while True:
        worst = max(sums.argmax(), sums.argmin(), key=lambda at: abs(sums.flat[at]))
        stretch, index = divmod(int(worst), sums.shape[1])
        terms = min(span, cells.size)
        excess = _excess(float(sums.flat[worst]), terms, sums.size, _heaviness(data, scores))
        # A transform wraps around its segment, so it cannot tell a lag from its complement.
        for lag in (index + 1, length - index - 1)[: 1 + (8 * index > length)]:
            yield _Suspect(excess, lag, stretch * span, (stretch + 1) * span, scores)
        if len(sums) == 1:
            return
        joined = sums[::2].copy()
        joined[: len(sums) // 2] += sums[1::2]
        sums, span = joined, 2 * span


def _in_whole(data: Arrangement, cells: Codes) -> Iterator[_Suspect]:
    """The worst of all lags, for each pair of scores.

    A long sequence is folded: cut into equal parts, which are added. That keeps every lag, but
    only as its remainder by the parts' length, so each lag with that remainder is then tried.
    """
    n = cells.size
    # The odd fraction keeps simple parts of n, such as a half, from folding onto a lag of 0.
    folds = 0.5 if 2 * n <= _LONGEST_TRANSFORM else n // _LONGEST_TRANSFORM + 0.618
    length = fft.next_fast_len(math.ceil(n / folds), real=True)
    spectra = []
    for score in data.main_scores:
        folded = np.zeros(length, np.float32)
        for start in range(0, n, length):
            part = cells[start : start + length]
            folded[: part.size] += data.scored(part, score)
        spectra.append(fft.rfft(folded))
    terms = np.full(length, n * max(n / length, 1), np.float32)
    if folds == 0.5:
        terms = np.maximum(n - np.arange(length, dtype=np.float32), 16)
    for first, second in _SHARE_OF_SCORES if len(spectra) > 1 else [(LEVEL, LEVEL)]:
        sums = fft.irfft(spectra[first].conj() * spectra[second], length)[:n]
        sums[0] = 0
        worst = int((sums**2 / terms[:n]).argmax())
        heaviness = _heaviness(data, (first, second))
        excess = _excess(float(sums[worst]), float(terms[worst]), sums.size, heaviness)
        if worst and excess > -1:
            lags = {*range(worst, n, length), *range(length - worst, n, length)}
            lag = max(lags, key=lambda lag: _clarity(data, cells, lag, (first, second)))
            yield _Suspect(excess, lag, 0, n, (first, second))


def _products(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> Scores:
    products = data.scored(cells[:-lag], scores[0])
    products *= data.scored(cells[lag:], scores[1])
    return products


def _clarity(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> float:
    return float(_products(data, cells, lag, scores).sum()) ** 2 / (cells.size - lag + 16)


def _suspects(data: Arrangement, cells: Codes) -> list[_Suspect]:
    found = list(_in_whole(data, cells))
    for score in data.main_scores:
        # Magnitudes are the rarer fault, so in long data they get one length of segment.
        is_brief = score == MAGNITUDE and cells.size > _LONGEST_TRANSFORM
        for length in _SEGMENT_LENGTHS[1:2] if is_brief else _SEGMENT_LENGTHS:
            if 2 * length <= cells.size:
                found += _in_segments(data, cells, score, length)
    distinct: dict[Any, _Suspect] = {}
    for suspect in sorted(found, reverse=True):
        if suspect.excess > -1:
            distinct.setdefault((suspect.lag, suspect.scores), suspect)
    return list(distinct.values())[:_MOST_SUSPECTS]


def _subject(lag: int, axis: int | None) -> str:
    return f"Values {lag:,} apart" if axis is None else f"Values {lag:,} apart along axis {axis}"


def _bets_on(
    suspect: _Suspect, data: Arrangement, cells: Codes, axis: int | None
) -> Iterator[Pattern]:
    """The fault may reach past the stretch in which it was found, so look on both sides."""
    n, lag, span = cells.size, suspect.lag, suspect.stop - suspect.start
    low, high = max(suspect.start - span, 0), min(suspect.stop + span, n - lag)
    if high <= low:
        return
    products = _products(data, cells[low : high + lag], lag, suspect.scores)
    clue_score, score = data.scores[list(suspect.scores)]
    strategies = betting.correlated(clue_score, score, data.shares)
    share = _SHARE_OF_SCORES[suspect.scores] * betting.share_of_length(lag, n)
    for start, stop in betting.best_stretches(products, low):
        urn = counts_of(cells[start + lag :], score.size)
        clues, outcomes = cells[start:stop], cells[start + lag : stop + lag]
        winnings = betting.bet(
            clues, outcomes, urn, strategies, share * betting.share_of_start(start, n)
        )
        if winnings.pvalue < 1:
            groups = data.groups(data.along(data.grades, axis)[start : stop + lag])
            table = pair_table(groups[:-lag], groups[lag:], data.grouping)
            where = data.stretch(start, stop + lag, axis)
            text, details = describe_pairs(table, data.grouping, _subject(lag, axis), where)
            yield Pattern(winnings, text=text, details=details | {"lag": lag})


def _commonest_distances(order: NDArray[np.intp], is_same: NDArray[np.bool_]) -> Iterator[int]:
    """The distances between equal values that occur most beyond their due.

    `order` lists the positions by value, and `is_same` marks each entry that equals the next.
    """
    n = order.size
    hits, reaches = np.zeros(n, np.int64), is_same
    for step in range(1, min(max(_MOST_DISTANCES_COUNTED // n, 2), 64) + 1):
        if not reaches.any():
            break
        hits += np.bincount((order[step:] - order[:-step])[reaches], minlength=n)
        reaches = reaches[:-1] & is_same[step:]
    times = np.diff(np.flatnonzero(np.r_[True, ~is_same, True])).astype(np.float64)
    due = (n - np.arange(n)) * (times @ (times - 1) / (n * (n - 1)))
    above = np.flatnonzero(hits > due + 3 * np.sqrt(due) + 1)
    surprise = hits[above] * np.log(hits[above] / due[above]) - hits[above] + due[above]
    surprise -= np.log(above)
    yield from (int(above[i]) for i in np.argsort(-surprise)[:2] if surprise[i] > 3)


def copies(data: Arrangement) -> Iterator[Pattern]:
    """Bet that some values equal the one a fixed lag before.

    The gambler puts a part q of her wealth on that value and keeps the rest. If the value makes up
    a share r of those left, a hit multiplies her wealth by 1 - q + q / r, and a miss by 1 - q.
    """
    values, n = data.identities, data.identities.size
    if n < 16 or data.counts.size < 3:  # With two classes, the levels have said it all.
        return
    order = values.argsort(kind="stable")
    is_same = values[order[1:]] == values[order[:-1]]
    for lag in _commonest_distances(order, is_same):
        equal_from_here = np.empty(n)
        equal_from_here[order] = np.bincount(values).cumsum()[values[order]] - np.arange(n)
        share_left = (equal_from_here / (n - np.arange(n)))[lag:]
        is_hit = values[lag:] == values[:-lag]
        chance = float(((np.bincount(values) / n) ** 2).sum())
        for start, stop in betting.best_stretches((is_hit - chance).astype(np.float32), 0):
            shares = share_left[start:stop][is_hit[start:stop]]
            wealth = max(
                np.log(1 - q + q / shares).sum() + (stop - start - shares.size) * math.log1p(-q)
                for q in betting.COPY_RATES
            )
            share = betting.share_of_length(lag, n) * betting.share_of_start(start, n)
            wealth += math.log(_SHARE_OF_COPIES * share / betting.COPY_RATES.size)
            text = (
                f"{_subject(lag, None)} are too often equal{data.stretch(start, stop + lag)}: in "
                f"{shares.size:,} of {stop - start:,} pairs, where about "
                f"{amount(chance * (stop - start))} should be."
            )
            # An exact copy is worth far more nats than the other tests' cells could show. It is
            # ranked by the number of copies, so that a test which says more about them goes first.
            winnings = Winnings(math.exp(-max(wealth, 0)), float(min(wealth, shares.size)))
            yield Pattern(winnings, text=text)


def correlations(data: Arrangement, axis: int | None = None) -> Iterator[Pattern]:
    """The bets on the worst lags, with the values in their order or taken along an axis."""
    if not data.main_scores:
        return
    cells = data.along(data.cells, axis)
    for suspect in _suspects(data, cells):
        patterns = list(_bets_on(suspect, data, cells, axis))
        yield from patterns
        if any(pattern.winnings.pvalue == 0 for pattern in patterns):
            return
