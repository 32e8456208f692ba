"""A quick look at whether a stream is in random order, or has an order of its own.

The problem. Two independent streams that both rise, or both have a high rate in the same columns,
are correlated. The bets on a link are fair only if one stream is in random order, so we must notice
when neither is. This look is a heuristic, and its result is no p-value.

The idea. Whatever pattern makes two independent streams agree also makes each agree with itself. So
we sum the products of a stream's scores at every lag, and look at these sums in three ways: one by
one, as a Markov chain shows; added over all short lags, as a trend shows; and added over the
multiples of a period, as columns with their own rates show. Adding them up makes this look keener
than the bet on a link, so that a pattern which could fool the bet is seen here first. A slope from
the first value to the last is sought too, since it shows in as few as ten values. So is a long
run of one value, such as padding: it is lost in the sums, but in two streams it looks like a copy.
In a table, we also compare the laws of the columns.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from workbench.validation.independence.lags import sums_at_every_lag, surprise
from workbench.validation.independence.stream import Stream
from workbench.validation.values.sample import Counts, Floats

#: A stream is taken to have an order of its own if a sum stands out by more nats than this.
_DOUBTFUL_NATS = 2.5
#: Chance almost never makes a sum stand out by this much.
_CERTAIN_NATS = 9
_MOST_MULTIPLES = 64
#: The length of an array's rows is a likely period, which needs no search and so costs little.
_NATS_FOR_A_ROW_LENGTH = 1
_NATS_FOR_RUNS = 3
_NATS_FOR_COLUMNS = 3


class Order(NamedTuple):
    """The clearest sign that a stream depends on itself."""

    #: By how many nats the sign stands out, after paying for the search.
    excess: float = -math.inf
    #: The period whose multiples stand out most.
    period: int = 1

    @property
    def is_random(self) -> bool:
        return self.excess <= _DOUBTFUL_NATS

    @property
    def is_certain(self) -> bool:
        """Whether the stream has an order of its own beyond all doubt."""
        return self.excess > _CERTAIN_NATS


def _closeness(correlation: float) -> float:
    """Return how many times more surprising a close correlation is than `surprise` makes it."""
    square = min(max(correlation**2, 1e-6), 0.99)
    return -math.log1p(-square) / square


def _signs(stream: Stream, score: int, row_lengths: list[int]) -> Iterator[Order]:
    n = stream.n
    # Index k is for lag k + 1. In a shuffle, each product has a mean of -1 / (n - 1).
    terms = np.arange(n - 1, 0, -1, dtype=np.float32)
    sums = sums_at_every_lag(stream, stream, (score, score))[n:] + terms / (n - 1)
    term_size = stream.score_size(score) ** 2
    costs = np.log(np.arange(1, n, dtype=np.float32) * math.log(n)) * 1.1

    period_sums, period_terms = sums.copy(), terms.copy()
    for multiple in range(2, min(_MOST_MULTIPLES, n - 1) + 1):
        at_multiples = slice(multiple - 1, None, multiple)
        period_sums[: (n - 1) // multiple] += sums[at_multiples]
        period_terms[: (n - 1) // multiple] += terms[at_multiples]
    # A sum over many lags is skewed as a chi-square is, with one degree for each column.
    periods = np.arange(1, n, dtype=np.float32)
    skew = 6 * np.minimum(n / periods, _MOST_MULTIPLES) / 2
    of_periods = period_sums**2 / (2 * period_terms + abs(period_sums) * (term_size + skew) / 3)
    period_costs = costs.copy()
    period_costs[[length - 1 for length in row_lengths]] = _NATS_FOR_A_ROW_LENGTH
    of_periods -= period_costs
    period = int(of_periods.argmax()) + 1
    yield Order(float(of_periods.max()), period)
    of_lags = surprise(sums, terms, term_size)
    of_lags[:1] *= _closeness(float(sums[0]) / (n - 1))
    yield Order(float((of_lags - costs).max()), period)

    slope = float(stream.scored(score) @ np.linspace(-1, 1, n)) * math.sqrt(3 * (n - 1) / (n + 1))
    of_slope = surprise(slope, n, stream.score_size(score)) * _closeness(slope / n)
    yield Order(of_slope - 2, period)

    widths = 2 ** np.arange(1, max(n // 4, 2).bit_length())
    widths = widths[widths < n]
    if widths.size:
        totals = np.cumsum(sums, dtype=np.float64)[widths - 1]
        nats = surprise(totals, widths * (n - widths / 2), term_size + 4 * widths)
        yield Order(float(nats.max()) - math.log(widths.size), period)


def runs_of(stream: Stream) -> tuple[Counts, Floats]:
    """Return the length of each run of equal values, and the nats by which it stands out."""
    starts = np.flatnonzero(np.diff(stream.ranks, prepend=-1))
    lengths = np.diff(starts, append=stream.n)
    nats_of_a_value = np.log(stream.n / stream.rank_counts[stream.ranks[starts]])
    return lengths, (lengths - 1) * nats_of_a_value - math.log(stream.n) - _NATS_FOR_RUNS


def _sign_of_columns(stream: Stream, width: int) -> Order:
    """Compare the columns' whole laws, which may differ although their levels and sizes agree."""
    cells = stream.counts.size
    places = np.arange(stream.n) % width * cells + stream.cells
    table = np.bincount(places, minlength=width * cells).reshape(width, cells)
    expected = np.outer(table.sum(axis=1), stream.shares)
    # Pearson's statistic is far from a chi-square in cells that expect only a few values.
    is_full = expected.min(axis=0) >= 5
    if not is_full.any():
        return Order()
    pearson = ((table - expected) ** 2 / expected)[:, is_full].sum()
    nats = -stats.chi2.logsf(pearson, (width - 1) * is_full.sum())
    return Order(min(float(nats), 1e6) - _NATS_FOR_COLUMNS, width)


def order_of(stream: Stream, shape: tuple[int, ...] = ()) -> Order:
    """Return the clearest sign of order in a stream, whose values may have come in this shape."""
    row_lengths = [math.prod(shape[axis:]) for axis in range(1, len(shape))]
    row_lengths = [length for length in row_lengths if length < stream.n]

    def clearest() -> Order:
        scores = range(len(stream.scores))
        sign = max(sign for score in scores for sign in _signs(stream, score, row_lengths))
        widths = [length for length in row_lengths if 1 < length <= stream.n // 10]
        sign = max([sign, *(_sign_of_columns(stream, width) for width in widths)])
        return sign._replace(excess=max(sign.excess, float(runs_of(stream)[1].max())))

    return stream.kept("order", tuple(row_lengths), clearest) if stream.varies else Order()
