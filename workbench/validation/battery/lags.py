"""The search for dependence between two values at any lag, in any stretch of a sequence.

One Fourier transform gives the correlation of a sequence with itself at every lag at once. We take
it of the values' levels and of their magnitudes. A fault that fills only a short stretch would
drown in the whole, so we also transform segments of a few lengths, and add up neighbouring
segments to make longer and longer stretches. Each lag that stands out is a *suspect*.

A sorted run of a few dozen values is too short even for those, and is looked for directly. So
are values that come again in reverse.

No search decides anything. The p-value comes from a bet on the suspect (see `betting.py`),
which pays for every lag and stretch that might have been picked.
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

_SEGMENT_LENGTHS = (2**9, 2**13, 2**17)
#: Longer sequences are folded onto about this length before their one transform.
_LONGEST_TRANSFORM = 2**20
_VALUES_AT_ONCE, _MOST_SUSPECTS = 2**18, 5
#: The bets in this file have 80% of the wealth. The rest is for those in `copies.py`.
_SHARE_OF_SCORES = {
    (LEVEL, LEVEL): 0.4,
    (MAGNITUDE, MAGNITUDE): 0.2,
    (LEVEL, MAGNITUDE): 0.05,
    (MAGNITUDE, LEVEL): 0.05,
}
_SHARE_OF_RUNS = _SHARE_OF_MIRRORS = 0.05
#: A lag that stands out by fewer nats is not worth the time of a bet.
_LEAST_EXCESS = 2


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
    return (
        math.prod(float(abs(data.paired_scores[score]) ** 3 @ data.shares) for score in scores) / 2
    )


def _in_segments(data: Arrangement, cells: Codes, score: int, length: int) -> Iterator[_Suspect]:
    """The worst lag in stretches of 1, 2, 4 and more segments of this length."""
    parts = []
    for start in range(0, cells.size, _VALUES_AT_ONCE):
        scored = data.scored(cells[start : start + _VALUES_AT_ONCE], score, paired=True)
        spectrum = fft.rfft(_padded(scored, length))
        spectrum *= spectrum.conj()
        parts.append(fft.irfft(spectrum, overwrite_x=True)[:, 1 : length // 2].copy())
    sums, span, scores = np.concatenate(parts), length, (score, score)
    while True:
        worst = max(sums.argmax(), sums.argmin(), key=lambda at: abs(sums.flat[at]))
        stretch, index = divmod(int(worst), sums.shape[1])
        terms = min(span, cells.size)
        excess = _excess(float(sums.flat[worst]), terms, sums.size, _heaviness(data, scores))
        # A transform wraps around its segment, so it cannot tell a lag from its complement.
        # The complement of a short lag has too few pairs in a segment to be the cause.
        is_short = 8 * index <= length
        for lag in [index + 1] if is_short else [index + 1, length - index - 1]:
            yield _Suspect(excess, lag, stretch * span, (stretch + 1) * span, scores)
        if len(sums) == 1:
            return
        joined = sums[::2].copy()
        joined[: len(sums) // 2] += sums[1::2]
        sums, span = joined, 2 * span


class _Spectra(NamedTuple):
    """The transforms of a whole sequence's scores.

    A transform wraps around. So a short sequence is padded with zeros to twice its length, and no
    lag meets another. A long one is folded instead: cut into parts of `length`, which are added.
    That keeps every lag, but only as its remainder by the length.
    """

    length: int
    is_folded: bool
    of_score: list[NDArray[Any]]

    @classmethod
    def of(cls, data: Arrangement, cells: Codes) -> "_Spectra":
        n = cells.size
        is_folded = 2 * n > _LONGEST_TRANSFORM
        # The odd fraction keeps simple parts of n, such as a half, from folding onto a lag of 0.
        least = math.ceil(n / (n // _LONGEST_TRANSFORM + 0.618)) if is_folded else 2 * n
        length, spectra = fft.next_fast_len(least, real=True), []
        for score in data.main_scores:
            folded = np.zeros(length, np.float32)
            for start in range(0, n, length):
                part = cells[start : start + length]
                folded[: part.size] += data.scored(part, score, paired=True)
            spectra.append(fft.rfft(folded))
        return cls(length, is_folded, spectra)


def _in_whole(data: Arrangement, cells: Codes, spectra: _Spectra) -> Iterator[_Suspect]:
    """The worst of all lags, for each pair of scores."""
    n, (length, is_folded, of_score) = cells.size, spectra
    # A lag's sum has n - lag products. Folding mixes about n / length such sums.
    terms = np.maximum(n - np.arange(min(n, length), dtype=np.float32), 16)
    if is_folded:
        terms[:] = n * max(n / length, 1)
    for first, second in _SHARE_OF_SCORES if len(of_score) > 1 else [(LEVEL, LEVEL)]:
        sums = fft.irfft(of_score[first].conj() * of_score[second], length)[:n]
        sums[0] = 0
        worst = int((sums**2 / terms).argmax())
        heaviness = _heaviness(data, (first, second))
        excess = _excess(float(sums[worst]), float(terms[worst]), sums.size, heaviness)
        if worst and excess > _LEAST_EXCESS:
            lags = {*range(worst, n, length), *range(length - worst, n, length)}
            lag = max(lags, key=lambda lag: _clarity(data, cells, lag, (first, second)))
            yield _Suspect(excess, lag, 0, n, (first, second))


def _bets_on_a_mirror(data: Arrangement, cells: Codes, spectra: _Spectra) -> Iterator[Pattern]:
    """Values that come again in reverse: those at positions i and j, where i + j is constant.

    The square of the transform gives the sum of their products, for every such constant at once.
    """
    n, length = cells.size, spectra.length
    sums = fft.irfft(spectra.of_score[LEVEL] ** 2, length)[: 2 * n] / 2  # Each pair came twice.
    pairs = np.maximum((n - abs(np.arange(sums.size, dtype=np.float32) - n)) / 2, 16)
    if spectra.is_folded:
        pairs[:] = n * max(n / length, 1) / 2
    worst, level = int((sums**2 / pairs).argmax()), data.scores[LEVEL]
    heaviness = _heaviness(data, (LEVEL, LEVEL))
    if _excess(float(sums[worst]), float(pairs[worst]), sums.size, heaviness) < _LEAST_EXCESS:
        return
    for total in range(worst, 2 * n - 2, length):
        first, last = max(total - n + 1, 0), min(total, n - 1)
        half = (last - first + 1) // 2
        clues, outcomes = cells[first : first + half], cells[first : last + 1][::-1][:half]
        if half:
            urn = counts_of(outcomes, level.size)
            strategies = betting.correlated(level, level, data.shares)
            winnings = betting.bet(clues, outcomes, urn, strategies, _SHARE_OF_MIRRORS / (2 * n))
            text = f"The values at positions i and {total:,} - i depend on each other."
            yield Pattern(winnings, text=text)


def _products(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> Scores:
    products = data.scored(cells[:-lag], scores[0], paired=True)
    products *= data.scored(cells[lag:], scores[1], paired=True)
    return products


def _clarity(data: Arrangement, cells: Codes, lag: int, scores: tuple[int, int]) -> float:
    return float(_products(data, cells, lag, scores).sum()) ** 2 / (cells.size - lag + 16)


def _suspects(data: Arrangement, cells: Codes, spectra: _Spectra) -> list[_Suspect]:
    found = list(_in_whole(data, cells, spectra))
    for score in data.main_scores:
        # Magnitudes are the rarer fault, so in long data they get one length of segment.
        is_brief = score == MAGNITUDE and cells.size > _LONGEST_TRANSFORM
        for length in _SEGMENT_LENGTHS[1:2] if is_brief else _SEGMENT_LENGTHS:
            if 2 * length <= cells.size:
                found += _in_segments(data, cells, score, length)
    distinct: dict[Any, _Suspect] = {}
    for suspect in sorted(found, reverse=True):
        if suspect.excess > _LEAST_EXCESS:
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
    clue_score, score = data.paired_scores[list(suspect.scores)]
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
            pattern = Pattern(winnings, text=text, details=details | {"lag": lag})
            if where and table_nats(table) < winnings.strength / 10:
                pattern = pattern.in_doubt(f"{_subject(lag, axis)} depend on each other{where}")
            yield pattern


def _bet_on_the_longest_run(data: Arrangement, axis: int | None) -> Iterator[Pattern]:
    """The run that goes furthest, for longest, without turning back."""
    grades = data.along(data.grades, axis)
    runs = [(0, 0, 0)]
    for keeps_on in (grades[1:] >= grades[:-1], grades[1:] <= grades[:-1]):
        for step in (1, 2, 4, 8):  # Then it marks the places from which 16 steps keep on.
            keeps_on = keeps_on[step:] & keeps_on[:-step]
        starts, ends = (
            np.flatnonzero(np.diff(keeps_on, prepend=False, append=False)).reshape(-1, 2).T
        )
        heights = abs(grades[ends + 15].astype(np.int16) - grades[starts])
        for run in np.argsort(-heights * (ends + 15 - starts))[:1]:
            start, stop = int(starts[run]), int(ends[run]) + 16
            runs.append((int(np.count_nonzero(np.diff(grades[start:stop]))), start, stop))
    changes, start, stop = max(runs)
    if changes < 4:
        return
    cells, level = data.along(data.cells, axis)[start:stop], data.scores[LEVEL]
    urn = data.counts - np.bincount(cells[:1], minlength=level.size)
    strategies = betting.correlated(level, level, data.shares)
    winnings = betting.bet(cells[:-1], cells[1:], urn, strategies, _SHARE_OF_RUNS / data.n)
    along = "" if axis is None else f" along axis {axis}"
    yield Pattern(winnings, text=f"The values are sorted{along}{data.stretch(start, stop, axis)}.")


def correlations(data: Arrangement, axis: int | None = None) -> Iterator[Pattern]:
    """The bets on the worst lags, with the values in their order or taken along an axis."""
    if not data.main_scores:
        return
    yield from _bet_on_the_longest_run(data, axis)
    cells = data.along(data.cells, axis)
    spectra = _Spectra.of(data, cells)
    if axis is None:
        yield from _bets_on_a_mirror(data, cells, spectra)
    for suspect in _suspects(data, cells, spectra):
        if axis is not None and suspect.lag >= data.grades.shape[axis]:
            continue  # That is a pair of columns, which has a test of its own.
        patterns = list(_bets_on(suspect, data, cells, axis))
        yield from patterns
        if any(pattern.winnings.pvalue == 0 for pattern in patterns):
            return
