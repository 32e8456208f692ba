"""The search for dependence between two values at any lag, in any stretch of a sequence.

The problem. Two values are at a *lag* of k if one comes k places after the other. A fault may tie
values at any lag, and may fill only one *stretch* of consecutive positions. Trying each lag in turn
would take n**2 steps.

Terms, from `data/arrangement.py`. A value's *grade* says in which of about 150 slices of the
distribution it falls, and neighbouring grades are joined into at most 32 *cells*. Each cell has two
*scores* here, of mean 0 and variance 1. Its *level* is what a standard normal would be on average
at the same ranks, and its *magnitude* is large at both ends of the distribution.

The search. For independent values, the products of the scores at one lag have a sum near 0, with a
variance of about the number of products. One Fourier transform gives that sum for every lag at
once. A fault that fills only a short stretch would drown in the whole, so we also transform
*segments* of a few lengths, and add up neighbouring segments to make longer and longer stretches. A
lag that stands out is a *suspect*. Two more faults are sought directly: a sorted run, which may be
too short for any segment, and values that come again in reverse, which we call a *mirror*.

Why the p-value is valid. The search decides nothing, and its estimates of surprise are only rough.
The p-value comes from a bet (see `betting.py`). For a lag of k and a stretch that starts at i,
everything before position i + k counts as revealed, and the urn holds the rest. The values from
i + k on are drawn in order, and the clue to each is the value k places before it.

How the wealth of 1 is shared. A lag's bet is given the product of three shares: that of its pair of
scores (listed below), `share_of_length` for the lag, and `share_of_start` for the stretch.
`betting.bet` then divides that product evenly among the strategies on offer.

    0.40  level with level          0.05  a sorted run, split evenly among the n starts
    0.20  magnitude with magnitude  0.05  a mirror, split evenly among the 2 n centres
    0.05  level with magnitude      0.20  exact copies, which `dependence.py` seeks
    0.05  magnitude with level

The method is our own. docs/evidence.md measures how many planted faults it finds.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from workbench.validation.battery import betting
from workbench.validation.battery.betting import Pattern
from workbench.validation.battery.pairs import describe_pairs, pair_table, table_nats
from workbench.validation.data.arrangement import (
    LEVEL,
    MAGNITUDE,
    Arrangement,
    Codes,
    Scores,
    counts_of,
)

_SHARE_OF_SCORES = {
    (LEVEL, LEVEL): 0.4,
    (MAGNITUDE, MAGNITUDE): 0.2,
    (LEVEL, MAGNITUDE): 0.05,
    (MAGNITUDE, LEVEL): 0.05,
}
_SHARE_OF_RUNS = 0.05
_SHARE_OF_MIRRORS = 0.05

_SEGMENT_LENGTHS = (2**9, 2**13, 2**17)
#: Longer sequences are folded onto about this length before their one transform.
_LONGEST_TRANSFORM = 2**20
_VALUES_AT_ONCE = 2**18
_MOST_SUSPECTS = 5
#: A lag that stands out by fewer nats is not worth the time of a bet.
_LEAST_EXCESS = 2
#: A sum is taken to have at least so many products, or the few at the longest lags would stand out.
_LEAST_PRODUCTS = 16
#: A sorted run must take so many steps without turning back, and must change its grade so often.
_LEAST_RUN_STEPS = 16
_LEAST_RUN_CHANGES = 4


class _SuspectLag(NamedTuple):
    """Pairs `lag` apart that look dependent. Their earlier values lie from `start` to `stop`."""

    #: By how many nats the pairs stand out from what the best of their search shows by chance.
    excess: float
    lag: int
    start: int
    stop: int
    #: Which score of the earlier value goes with which score of the later.
    scores: tuple[int, int]


# The search.


def _excess(total: float, terms: float, candidates: int, term_size: float) -> float:
    """Estimate how surprising the largest of many sums is, in nats.

    This is the exponent in Bernstein's inequality, for a sum of so many terms of variance 1, less
    the log of the number of candidates. Allowing for the size of a term keeps one coincidence of
    two rare values from looking strong.
    """
    return total**2 / (2 * terms + abs(total) * term_size / 1.5) - math.log(candidates)


def _product_size(data: Arrangement, scores: tuple[int, int]) -> float:
    """Return the size of one product of two scores, for `_excess` to use as its `term_size`.

    Bernstein's inequality asks for the largest size that a term can have, which would be too
    cautious here. We average the products' sizes instead, weighting each by its square, which is
    what it adds to the variance. For independent scores X and Y of variance 1, that average is
    E|X|**3 * E|Y|**3. Half of it is returned, a choice that affects only which lags are suspected.
    """
    third_moments = (float(abs(data.paired_scores[score]) ** 3 @ data.shares) for score in scores)
    return math.prod(third_moments) / 2


def _products(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> Scores:
    """Multiply each value's first score by the second score of the value `lag` places on."""
    products = data.scored(cells[:-lag], scores[0], paired=True)
    products *= data.scored(cells[lag:], scores[1], paired=True)
    return products


def _clarity(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> float:
    """Return about the square of the z of one lag's sum, worked out with no transform."""
    total = float(_products(data, cells, lag, scores).sum())
    return total**2 / (cells.size - lag + _LEAST_PRODUCTS)


def _segments(x: Scores, length: int) -> Scores:
    """Cut a sequence into rows of this length, of which the last is filled up with zeros."""
    if x.size % length:
        x = np.pad(x, (0, -x.size % length))
    return x.reshape(-1, length)


def _worst_in_segments(
    data: Arrangement, cells: Codes, score: int, length: int
) -> Iterator[_SuspectLag]:
    """Yield the worst lag in stretches of 1, 2, 4 and more segments of this length."""
    parts = []
    for start in range(0, cells.size, _VALUES_AT_ONCE):
        scored = data.scored(cells[start : start + _VALUES_AT_ONCE], score, paired=True)
        spectrum = fft.rfft(_segments(scored, length))
        spectrum *= spectrum.conj()
        parts.append(fft.irfft(spectrum, overwrite_x=True)[:, 1 : length // 2].copy())
    # sums[i, j] adds up the products at a lag of j + 1 in stretch i, which is `span` long.
    sums = np.concatenate(parts)
    span = length
    scores = (score, score)
    while True:
        worst = max(sums.argmax(), sums.argmin(), key=lambda at: abs(sums.flat[at]))
        stretch, index = divmod(int(worst), sums.shape[1])
        terms = min(span, cells.size)
        excess = _excess(float(sums.flat[worst]), terms, sums.size, _product_size(data, scores))
        # A transform wraps around its segment, so it cannot tell a lag from the length less that
        # lag. But if the one is short, the other has too few pairs in a segment to be the cause.
        is_short = 8 * index <= length
        lags = [index + 1] if is_short else [index + 1, length - index - 1]
        for lag in lags:
            yield _SuspectLag(excess, lag, stretch * span, (stretch + 1) * span, scores)
        if len(sums) == 1:
            return
        joined = sums[::2].copy()
        joined[: len(sums) // 2] += sums[1::2]
        sums = joined
        span *= 2


class _Spectra(NamedTuple):
    """The Fourier transforms of a whole sequence's scores.

    A transform wraps around. So a short sequence is padded with zeros to twice its length, and no
    lag meets another. A long one is *folded* instead: cut into parts of `length`, which are added.
    That keeps every lag, but only as its remainder when divided by the length.
    """

    length: int
    is_folded: bool
    of_score: list[NDArray[Any]]

    @classmethod
    def of(cls, data: Arrangement, cells: Codes) -> "_Spectra":
        n = cells.size
        is_folded = 2 * n > _LONGEST_TRANSFORM
        # The odd fraction keeps simple parts of n, such as a half, from folding onto a lag of 0.
        least_length = math.ceil(n / (n // _LONGEST_TRANSFORM + 0.618)) if is_folded else 2 * n
        length = fft.next_fast_len(least_length, real=True)
        spectra = []
        for score in data.main_scores:
            folded = np.zeros(length, np.float32)
            for start in range(0, n, length):
                part = cells[start : start + length]
                folded[: part.size] += data.scored(part, score, paired=True)
            spectra.append(fft.rfft(folded))
        return cls(length, is_folded, spectra)


def _worst_in_whole(data: Arrangement, cells: Codes, spectra: _Spectra) -> Iterator[_SuspectLag]:
    """Yield the worst of all lags over the whole sequence, for each pair of scores."""
    n = cells.size
    length, is_folded, of_score = spectra
    # A lag's sum has n - lag products. Folding mixes about n / length such sums.
    terms = np.maximum(n - np.arange(min(n, length), dtype=np.float32), _LEAST_PRODUCTS)
    if is_folded:
        terms[:] = n * max(n / length, 1)
    score_pairs = list(_SHARE_OF_SCORES) if len(of_score) > 1 else [(LEVEL, LEVEL)]
    for scores in score_pairs:
        sums = fft.irfft(of_score[scores[0]].conj() * of_score[scores[1]], length)[:n]
        sums[0] = 0
        worst = int((sums**2 / terms).argmax())
        product_size = _product_size(data, scores)
        excess = _excess(float(sums[worst]), float(terms[worst]), sums.size, product_size)
        if worst and excess > _LEAST_EXCESS:
            # Every lag that folds onto the worst sum is tried, to see which one caused it.
            lags = {*range(worst, n, length), *range(length - worst, n, length)}
            lag = max(lags, key=lambda lag: _clarity(data, cells, lag, scores))
            yield _SuspectLag(excess, lag, 0, n, scores)


def _suspects(data: Arrangement, cells: Codes, spectra: _Spectra) -> list[_SuspectLag]:
    """Return the few lags that stand out most, each with the stretch in which it is clearest."""
    found = list(_worst_in_whole(data, cells, spectra))
    for score in data.main_scores:
        # Magnitudes are the rarer fault, so in long data they get one length of segment.
        gets_one_length = score == MAGNITUDE and cells.size > _LONGEST_TRANSFORM
        for length in _SEGMENT_LENGTHS[1:2] if gets_one_length else _SEGMENT_LENGTHS:
            if 2 * length <= cells.size:
                found += _worst_in_segments(data, cells, score, length)
    distinct: dict[tuple[int, tuple[int, int]], _SuspectLag] = {}
    for suspect in sorted(found, reverse=True):
        if suspect.excess > _LEAST_EXCESS:
            distinct.setdefault((suspect.lag, suspect.scores), suspect)
    return list(distinct.values())[:_MOST_SUSPECTS]


# The bets.


def _bets_on_a_lag(
    suspect: _SuspectLag, data: Arrangement, cells: Codes, axis: int | None
) -> Iterator[Pattern]:
    """Bet on a suspect in and around its stretch, and yield the bets that won anything."""
    n = cells.size
    lag = suspect.lag
    # The fault may reach past the stretch, so we look as far again on both sides.
    span = suspect.stop - suspect.start
    low, high = max(suspect.start - span, 0), min(suspect.stop + span, n - lag)
    if high <= low:
        return
    products = _products(data, cells[low : high + lag], lag, suspect.scores)
    clue_score, score = data.paired_scores[list(suspect.scores)]
    strategies = betting.correlated(clue_score, score, data.shares)
    share = _SHARE_OF_SCORES[suspect.scores] * betting.share_of_length(lag, n)
    pairs_name = f"Values {lag:,} apart" + ("" if axis is None else f" along axis {axis}")
    for start, stop in betting.best_stretches(products, low):
        winnings = betting.bet(
            clues=cells[start:stop],
            outcomes=cells[start + lag : stop + lag],
            urn=counts_of(cells[start + lag :], score.size),
            strategies=strategies,
            share=share * betting.share_of_start(start, n),
        )
        if winnings.pvalue < 1:
            # This table only puts the fault into words, so its pairs may overlap.
            groups = data.groups(data.along(data.grades, axis)[start : stop + lag])
            table = pair_table(groups[:-lag], groups[lag:], data.grouping)
            where = data.describe_stretch(start, stop + lag, axis)
            text, details = describe_pairs(table, data.grouping, pairs_name, where)
            pattern = Pattern(winnings, text=text, details=details | {"lag": lag})
            if where and table_nats(table) < winnings.strength / 10:
                pattern = pattern.in_doubt(f"{pairs_name} depend on each other{where}")
            yield pattern


def _bets_on_a_mirror(data: Arrangement, cells: Codes, spectra: _Spectra) -> Iterator[Pattern]:
    """Bet on values that come again in reverse: those at positions i and j, with i + j constant.

    The square of the transform gives the sum of their products, for every such constant at once.
    The earlier half of the mirror is revealed first, and gives the clues to the later half.
    """
    n = cells.size
    length = spectra.length
    sums = fft.irfft(spectra.of_score[LEVEL] ** 2, length)[: 2 * n] / 2  # Each pair came twice.
    pairs = np.maximum((n - abs(np.arange(sums.size, dtype=np.float32) - n)) / 2, _LEAST_PRODUCTS)
    if spectra.is_folded:
        pairs[:] = n * max(n / length, 1) / 2
    worst = int((sums**2 / pairs).argmax())
    product_size = _product_size(data, (LEVEL, LEVEL))
    if _excess(float(sums[worst]), float(pairs[worst]), sums.size, product_size) < _LEAST_EXCESS:
        return
    level = data.scores[LEVEL]
    for position_sum in range(worst, 2 * n - 2, length):
        first, last = max(position_sum - n + 1, 0), min(position_sum, n - 1)
        half = (last - first + 1) // 2
        if half:
            outcomes = cells[first : last + 1][::-1][:half]
            winnings = betting.bet(
                clues=cells[first : first + half],
                outcomes=outcomes,
                urn=counts_of(outcomes, level.size),
                strategies=betting.correlated(level, level, data.shares),
                share=_SHARE_OF_MIRRORS / (2 * n),
            )
            text = f"The values at positions i and {position_sum:,} - i depend on each other."
            yield Pattern(winnings, text=text)


def _longest_sorted_run(grades: Codes) -> tuple[int, int, int]:
    """Find the run that goes furthest, for longest, without turning back.

    Return how often the run changes its grade, its start and its stop, or three zeros for none.
    """
    runs = [(0, 0, 0)]
    for keeps_on in (grades[1:] >= grades[:-1], grades[1:] <= grades[:-1]):
        # Each pass doubles the steps that must keep on from a place, up to `_LEAST_RUN_STEPS`.
        for step in (1, 2, 4, 8):
            keeps_on = keeps_on[step:] & keeps_on[:-step]
        switches = np.flatnonzero(np.diff(keeps_on, prepend=False, append=False))
        starts = switches[::2]
        lasts = switches[1::2] + _LEAST_RUN_STEPS - 1
        if starts.size:
            heights = abs(grades[lasts].astype(np.int16) - grades[starts])
            best = np.argsort(-heights * (lasts - starts))[0]
            start, stop = int(starts[best]), int(lasts[best]) + 1
            runs.append((int(np.count_nonzero(np.diff(grades[start:stop]))), start, stop))
    return max(runs)


def _bet_on_a_sorted_run(data: Arrangement, axis: int | None) -> Iterator[Pattern]:
    """Bet that each value of the longest sorted run is like the one before it.

    The run is revealed before any other value, so the urn holds all the data but the run's first.
    """
    changes, start, stop = _longest_sorted_run(data.along(data.grades, axis))
    if changes < _LEAST_RUN_CHANGES:
        return
    cells = data.along(data.cells, axis)[start:stop]
    level = data.scores[LEVEL]
    winnings = betting.bet(
        clues=cells[:-1],
        outcomes=cells[1:],
        urn=data.counts - np.bincount(cells[:1], minlength=level.size),
        strategies=betting.correlated(level, level, data.shares),
        share=_SHARE_OF_RUNS / data.n,
    )
    along = "" if axis is None else f" along axis {axis}"
    where = data.describe_stretch(start, stop, axis)
    yield Pattern(winnings, text=f"The values are sorted{along}{where}.")


def bets_on_lags(data: Arrangement, axis: int | None = None) -> Iterator[Pattern]:
    """Search the values, in their order or taken along an axis, and yield the bets on suspects."""
    if not data.main_scores:
        return
    yield from _bet_on_a_sorted_run(data, axis)
    cells = data.along(data.cells, axis)
    spectra = _Spectra.of(data, cells)
    if axis is None:
        yield from _bets_on_a_mirror(data, cells, spectra)
    for suspect in _suspects(data, cells, spectra):
        if axis is not None and suspect.lag >= data.grades.shape[axis]:
            continue  # So long a lag joins two columns, which `element_pairs.py` judges.
        patterns = list(_bets_on_a_lag(suspect, data, cells, axis))
        yield from patterns
        if betting.is_settled(patterns):
            return
