"""The search for a correlation between two streams, at every lag at once.

The problem. One stream may have begun any number of draws after the other, so b[i] may be tied to
a[i + lag] for any lag at which the two overlap. Trying each lag in turn would take n**2 steps.

The search. One Fourier transform gives, for every lag, the sum of the products of the two streams'
scores. The sum that is most surprising for its number of terms, and for its lag's share, is the
*suspect*. A sum of a few dozen products cannot stand out, however close the link. So the lags at
which only the ends overlap are also ranked by what a bet on a close link would win there.

The bet. The values of one stream are the clues to the values of the other (`battery/betting.py`).
One set of strategies supposes a correlation of normal scores. The other supposes that some or all
of the pairs were made from one uniform each, as masks of two rates are from one seed.

The shares. Lag 0 has 0.4. Of the rest, half favours short lags and half favours short overlaps,
which have little evidence to spend.
"""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from workbench.validation.battery import betting
from workbench.validation.battery.betting import Winnings
from workbench.validation.data.arrangement import LEVEL, Scores
from workbench.validation.independence.stream import Lead, Stream, overlap, worse
from workbench.validation.values.sample import Floats

_SHARE_OF_LAG_ZERO = 0.4
#: A strategy may suppose that one of these parts of the pairs was made from one uniform.
_SHARING_RATES = np.array([0.01, 0.04, 0.15, 0.5, 0.9, 0.999])[:, None, None]
#: Overlaps up to this length are searched directly.
_END_LENGTH = 96
_BLOCK = 256
#: Lag 0 is searched for a linked stretch in about this many parts.
_PARTS = 128


def share_of_lag(lag: Any, n_a: int, n_b: int) -> Any:
    """Return the share of a lag, or of each in an array, among all from 1 - n_b to n_a - 1."""
    longest = max(n_a, n_b)
    from_an_end = np.minimum(n_a - lag, n_b + lag)
    # Each length comes at most twice as a distance from lag 0, and twice as one from an end.
    by_length = 1 / np.maximum(abs(lag), 1) + 1 / from_an_end
    others = (1 - _SHARE_OF_LAG_ZERO) / 4 * by_length * betting.share_of_length(1, longest)
    return np.where(lag == 0, _SHARE_OF_LAG_ZERO, others)


def shared_uniform(clue: Stream, outcome: Stream, *, opposed: bool = False) -> Floats:
    """Return how much likelier each clue makes each outcome, if one uniform made them both.

    Each cell is then a piece of the interval from 0 to 1, and a pair of cells has the chance of
    their intersection. If they are `opposed`, one used the uniform u and the other 1 - u.
    """
    low, high = outcome.edges[:-1], outcome.edges[1:]
    if opposed:
        low, high = 1 - high, 1 - low
    common = np.minimum.outer(clue.edges[1:], high) - np.maximum.outer(clue.edges[:-1], low)
    return np.asarray(common.clip(0) / np.outer(clue.shares, outcome.shares))


def close_link(clue: Stream, outcome: Stream, blur: float, *, opposed: bool = False) -> Floats:
    """Like `shared_uniform`, if the outcome strays from its cell by about `blur` in level."""
    level = outcome.scores[LEVEL]
    strays = np.exp(-(np.subtract.outer(level, level) ** 2) / (2 * blur**2)) * outcome.shares
    strays /= strays.sum(axis=1, keepdims=True)
    chances = shared_uniform(clue, outcome, opposed=opposed) * outcome.shares @ strays
    return np.asarray(0.03 + 0.97 * chances / outcome.shares)


# The search.


def _transform_length(least: int) -> int:
    """Round up to a quick length. There are few, so streams of like lengths share transforms."""
    step = 1 << max(least.bit_length() - 5, 0)
    return int(fft.next_fast_len(-(-least // step) * step, real=True))


def _spectrum(stream: Stream, score: int, length: int) -> NDArray[Any]:
    spectrum = stream.kept(
        ("spectrum", score), length, lambda: fft.rfft(stream.scored(score), length)
    )
    return np.asarray(spectrum)


def sums_at_every_lag(a: Stream, b: Stream, scores: tuple[int, int]) -> Scores:
    """Sum the products of the scores of a[i + lag] and b[i], for lags from 1 - b.n to a.n - 1."""
    length = _transform_length(a.n + b.n)
    product = _spectrum(b, scores[1], length).conj()
    product *= _spectrum(a, scores[0], length)
    sums = fft.irfft(product, length, overwrite_x=True)
    return np.concatenate([sums[length - b.n + 1 :], sums[: a.n]])


def surprise(sums: Any, terms: Any, term_size: Any) -> Any:
    """Estimate in nats how surprising sums of so many terms of variance 1 are.

    This is the exponent in Bernstein's inequality. Allowing for the size of a term keeps one
    coincidence of two rare values from looking strong.
    """
    return sums**2 / (2 * terms + abs(sums) * (term_size / 3))


def _places_worth_weighing(sums: Scores, place_of_lag_zero: int) -> NDArray[np.intp]:
    """Return the place of the largest sum in each block of lags, and all near lag 0 or an end.

    Only there do neighbouring lags differ much in their overlaps or their shares.
    """
    blocks = abs(sums[: sums.size // _BLOCK * _BLOCK]).reshape(-1, _BLOCK)
    largest = blocks.argmax(axis=1) + _BLOCK * np.arange(len(blocks))
    near = np.arange(-_BLOCK, _BLOCK)
    return np.concatenate([largest, near, place_of_lag_zero + near]) % sums.size


def _worst_lag(a: Stream, b: Stream, scores: tuple[int, int]) -> tuple[float, int]:
    """Return the nats by which the most surprising lag exceeds its cost, and that lag."""
    sums = sums_at_every_lag(a, b, scores)
    places = _places_worth_weighing(sums, b.n - 1)
    lags = places + 1 - b.n
    terms = np.minimum(b.n, a.n - lags) - np.maximum(0, -lags)
    term_size = a.score_size(scores[0]) * b.score_size(scores[1])
    excess = surprise(sums[places], terms, term_size) + np.log(share_of_lag(lags, a.n, b.n))
    return float(excess.max()), int(lags[excess.argmax()])


@lru_cache(maxsize=4)
def _diagonals(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """List each place in a tail and in a head that an overlap joins, and that overlap's length."""
    in_tail, in_head = np.tril_indices(size)
    return in_tail, in_head, size - in_tail + in_head


def _worst_at_the_ends(a: Stream, b: Stream) -> tuple[float, int]:
    """Like `_worst_lag`, for a close link where the end of one stream meets the other's start."""
    size = min(_END_LENGTH, a.n, b.n)
    in_tail, in_head, lengths = _diagonals(size)
    every_length = np.arange(1, size + 1)
    ends = [
        (a.cells[-size:][in_tail], b.cells[in_head], a.n - every_length),
        (a.cells[in_head], b.cells[-size:][in_tail], every_length - b.n),
    ]
    tables = [np.log(close_link(a, b, 0.25, opposed=opposed)) for opposed in (False, True)]
    found = []
    for a_cells, b_cells, lags in ends:
        pairs = a_cells.astype(np.intp) * b.counts.size + b_cells
        nats = np.maximum(*(np.bincount(lengths, table.take(pairs))[1:] for table in tables))
        excess = nats + np.log(share_of_lag(lags, a.n, b.n))
        found.append((float(excess.max()), int(lags[excess.argmax()])))
    return max(found)


def _products(a: Stream, b: Stream, lag: int, scores: tuple[int, int]) -> Scores:
    start, stop = overlap(a, b, lag)
    return a.scored(scores[0])[start + lag : stop + lag] * b.scored(scores[1])[start:stop]


def _worst_stretch_at_lag_zero(a: Stream, b: Stream) -> tuple[float, int]:
    """Like `_worst_lag`, for streams that are in step but are linked for only a part of the way."""
    products = _products(a, b, 0, (LEVEL, LEVEL))
    span = max(products.size // _PARTS, 16)
    sums = np.add.reduceat(products, np.arange(0, products.size, span))
    term_size = a.score_size(LEVEL) * b.score_size(LEVEL)
    excess = -math.inf
    while sums.size > 1:
        nats = surprise(float(abs(sums).max()), span, term_size)
        excess = max(excess, nats - math.log(_PARTS * sums.size) / 2)
        sums = np.add.reduceat(sums, np.arange(0, sums.size, 2))
        span *= 2
    return excess - 2, 0


def suspect_lags(a: Stream, b: Stream, scores: tuple[int, int], least_nats: float) -> set[int]:
    """Return the lags that promise to win `least_nats` more than their shares cost."""
    found = [_worst_lag(a, b, scores)]
    if scores == (LEVEL, LEVEL):
        found += [_worst_at_the_ends(a, b), _worst_stretch_at_lag_zero(a, b)]
    return {lag for excess, lag in found if excess > least_nats}


# The bets.


def _bet(
    clue: Stream,
    outcome: Stream,
    starts: tuple[int, int],
    scores: tuple[int, int],
    *,
    length: int,
    share: float,
) -> Winnings:
    """Bet on `length` outcomes. `starts` and `scores` are the clue's, and then the outcome's."""
    clue_score, score = clue.scores[scores[0]], outcome.scores[scores[1]]
    families = [betting.correlated(clue_score, score, outcome.shares)]
    if scores == (LEVEL, LEVEL):
        ratios = [shared_uniform(clue, outcome, opposed=opposed) for opposed in (False, True)]
        mixtures = [1 - _SHARING_RATES + _SHARING_RATES * ratio for ratio in ratios]
        families.append(np.log(np.concatenate(mixtures)))
    clues = clue.cells[starts[0] : starts[0] + length]
    outcomes = outcome.cells[starts[1] : starts[1] + length]
    results = [
        betting.bet(clues, outcomes, outcome.counts, strategies, share / len(families))
        for strategies in families
    ]
    return min(results, key=lambda each: (each.pvalue, -each.strength))


def bets_on_a_lag(
    a: Stream, b: Stream, lag: int, scores: tuple[int, int], share: float
) -> Iterator[Lead]:
    """Bet on the whole overlap at this lag, and on the stretch where the link is clearest."""
    first, _ = overlap(a, b, lag)
    products = _products(a, b, lag, scores)
    share *= float(share_of_lag(lag, a.n, b.n))
    for low, high in betting.best_stretches(products, 0):
        start, stop = first + low, first + high
        bet = partial(
            _bet, length=stop - start, share=share * betting.share_of_start(low, products.size)
        )
        winnings = worse(
            bet(a, b, (start + lag, start), scores),
            partial(bet, b, a, (start, start + lag), (scores[1], scores[0])),
        )
        if winnings.pvalue < 1:
            of_a = a.scored(scores[0])[start + lag : stop + lag]
            of_b = b.scored(scores[1])[start:stop]
            sizes = math.sqrt(float(of_a @ of_a) * float(of_b @ of_b))
            correlation = min(max(float(of_a @ of_b) / (sizes or 1), -1), 1)
            form = "level" if scores == (LEVEL, LEVEL) else "magnitude"
            yield Lead(winnings, form, lag, start, stop, {"correlation": round(correlation, 4)})
