"""Whether each sample's draws are independent, which every other test assumes.

Single values. The tests of order in `check` take the values as given, and need no law. So each
sample goes through them as a *series*: one number for each draw, in the order of the draws.

Rows. Only the order of the rows is judged, since the values within one row may depend on each
other. One number from each row makes a series: a column, a total, or a hash of the row. There may
be too many columns to test them all, so quick *screens* rate them and pick a few. Each column has
an equal share of alpha whether it is picked or not, so the p-value pays for them all.

Rows that are a little alike. A row may resemble the row some lag before it in all its columns at
once, too weakly for any one column to show. The columns cannot simply be pooled, since they may
depend on each other. So the gambler of `battery/betting.py`, which explains why a bet gives a
p-value, bets on whole rows. The urn holds the rows that are still to come. She spreads her wealth
over them in proportion to exp(stake * likeness), where a row's *likeness* is its inner product with
the row that came a lag before. If the rows are independent, each is equally likely to come next,
and the bet is fair. This use of the bet is our own.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special, stats

from workbench.validation.battery import TESTS, TESTS_OF_ORDER, betting
from workbench.validation.battery.base import Result
from workbench.validation.battery.betting import Pattern, Winnings
from workbench.validation.battery.digits import judge_digits
from workbench.validation.comparing.rows.table import column_name, row_hashes
from workbench.validation.comparing.sides import Side, blocks
from workbench.validation.judging.numbers import CheckSettings, NumberCheck, finding_of
from workbench.validation.laws.bit_relations import MOST_WORDS_IN_STRETCHES
from workbench.validation.laws.tables import TableLaw, label_name
from workbench.validation.reports.findings import Finding
from workbench.validation.values.grids import FLOAT64
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

#: A series of up to so many values gets a code for each different value. A longer series gets at
#: most `_FEW_CODES`, to save memory.
_LONGEST_EXACT = 2**21
_FEW_CODES = 2**12
#: Of more rows than this, every column is tested, and totals and hashes only of so many.
MOST_JOINED_ROWS = 2**20
#: Rows of up to so many columns need no screens, since all their columns are tested.
_MOST_UNSCREENED = 3
#: The order of fewer rows than this is not tested.
_LEAST_ROWS = 16
#: Whole numbers with more different values than this have their digits tested too, which takes the
#: share `_OF_DIGITS` of the series' alpha.
_FEW_VALUES = 64
_OF_DIGITS = 0.05
#: A sample of rows divides its alpha among the columns, two totals, the hashes and the likeness.
_OF_COLUMNS = 0.5
_OF_A_TOTAL = 0.15
_OF_HASHES = 0.1
_OF_LIKENESS = 0.1
#: The bet on likeness reads only so many of the first rows, and of their first columns.
_LIKENESS_ROWS = 1024
_LIKENESS_COLUMNS = 4096
_STAKES = np.concatenate([betting.STAKES, -betting.STAKES])
#: The tests that a series gets. `evenness` is left out because it judges the counts against a law,
#: and here the law was made from the counts. `digit-drift` is left out because the digits of a code
#: mean nothing, so those of the values themselves are judged apart.
_TESTS_OF_A_SERIES = (TESTS_OF_ORDER - {"evenness", "digit-drift"}) | {"support"}


class Series(NamedTuple):
    """One number from each draw, in the order of the draws."""

    #: Words for the series that complete "In", such as "a, down column 3".
    description: str
    values: NDArray[Any]
    #: The series' share of what the sample's tests of order may spend.
    share: float = 1
    labels: list[Any] | None = None
    #: Whether the numbers were computed from rows, for which the usual causes do not hold.
    is_derived: bool = False


class _ObservedLaw(TableLaw):
    """The frequencies of a series' codes, in the place of the law that a check needs.

    No test of distribution is run against it. It only names the codes, and says how often two are
    equal.
    """

    def __init__(self, counts: Floats, name: Callable[[int], str]) -> None:
        self._name = name
        super().__init__(np.arange(counts.size, dtype=np.float64), counts, "")

    def name(self, x: float) -> str:
        return self._name(min(max(int(x), 0), self.values.size - 1))

    def collision_chance(self, n: int) -> float:
        return float(self.probs @ self.probs)

    def cell_edges(self, n: int) -> Floats:
        return np.empty(0)


def _coded(values: NDArray[Any]) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """Give the values codes in ascending order. Return those, and the highest value of each code.

    In a long series, neighbouring values may share a code.
    """
    ordered = values.astype(values.dtype if values.dtype.kind in "iu" else np.float64)
    if values.size <= _LONGEST_EXACT:
        highs, places = np.unique(ordered, return_inverse=True)
        return places.astype(np.uint32), highs
    ordered.sort()
    # NaN is the one value that differs from itself, and it is sorted last.
    ordered = ordered[: max(np.count_nonzero(ordered == ordered), 1)]
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    if np.count_nonzero(is_last) <= _FEW_CODES:
        highs = ordered[is_last]
    else:
        highs = np.unique(ordered[np.arange(1, _FEW_CODES + 1) * ordered.size // _FEW_CODES - 1])
    codes = np.empty(values.size, np.uint32)
    for block in blocks(values.size):
        codes[block] = highs[:-1].searchsorted(values[block].astype(highs.dtype))
    return codes, highs


def _code_name(highs: NDArray[Any], labels: list[Any] | None, code: int) -> str:
    return number(highs[code].item()) if labels is None else label_name(labels[highs[code]])


def _judge_series(series: Series, alpha: float, share: float) -> list[Finding]:
    """Run the tests of order on one series of a sample that has this `share` of alpha."""
    values = series.values
    share *= series.share
    codes, highs = _coded(values)
    counts = np.zeros(highs.size)
    np.add.at(counts, codes, 1.0)
    law = _ObservedLaw(counts, partial(_code_name, highs, series.labels))

    is_wide = highs.size > _FEW_VALUES and series.labels is None and not series.is_derived
    of_digits = []
    if is_wide and (values.dtype.kind in "iu" or (highs == np.floor(highs)).all()):
        result = judge_digits(
            np.nan_to_num(values[:MOST_WORDS_IN_STRETCHES], posinf=0, neginf=0), values.size
        )
        threshold = alpha * share * _OF_DIGITS
        of_digits = [finding_of("digit-drift", "independence", result, result.pvalue, threshold)]
        share *= 1 - _OF_DIGITS

    settings = CheckSettings(
        alpha=alpha,
        n=codes.size,
        whole=True,
        share=share,
        without=frozenset(TESTS) - _TESTS_OF_A_SERIES,
        advises=True,
        explains=not series.is_derived,
    )
    check = NumberCheck(law, settings)
    report = check.report(check.summarise(codes))
    rows = [row for row in report.findings if row.aspect == "independence"] + of_digits
    return [replace(row, message=f"In {series.description}: {row.message}") for row in rows]


def _signs(columns: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """Yield whether each value is above its column's median, and then whether it is far from it.

    Each result is transposed, with a column of the data in each row, scaled to mean 0 and variance
    1.
    """
    values = np.nan_to_num(np.array(columns.T, np.float64, order="C"), copy=False)
    for _ in range(2):
        values -= np.median(values, axis=1, keepdims=True)
        signs = np.sign(values).astype(np.float32)
        signs -= signs.mean(axis=1, keepdims=True)
        yield signs / np.maximum(signs.std(axis=1, keepdims=True), 1e-6)
        values = abs(values)


def _normal_scores(columns: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """Yield each value's normal score within its column, and then the square of that score.

    The results are transposed, as those of `_signs` are. Sums of these scores show far more of a
    row's total and of its length than sums of signs do.
    """
    ranks = stats.rankdata(np.nan_to_num(columns.T.astype(np.float64)), axis=1)
    scores = special.ndtri((ranks - 0.5) / ranks.shape[1]).astype(np.float32)
    yield scores
    yield scores**2


def _screens(signs: NDArray[np.float32]) -> list[NDArray[Any]]:
    """Rate each row of signs by its worst lag, by its drift, and by triples of neighbours."""
    n = signs.shape[1]
    length = fft.next_fast_len(2 * n, real=True)
    # The transform gives, for every lag at once, the sum of products of signs that far apart.
    sums = fft.irfft(abs(fft.rfft(signs, length)) ** 2, length)[:, 1:n]
    triples = signs[:, 2:] * signs[:, 1:-1] * signs[:, :-2]
    return [
        (sums**2 / (np.arange(n - 1, 0, -1, dtype=np.float32) + _LEAST_ROWS)).max(axis=1),
        abs(signs.cumsum(axis=1)).max(axis=1),
        triples.sum(axis=1) ** 2 / ((triples**2).sum(axis=1) + 1),
    ]


def series_of(side: Side) -> Iterator[Series]:
    """Yield the series whose order stands for that of the sample's draws."""
    if not side.row_shape:
        yield Series(side.name, side.values, labels=side.labels)
        return
    if side.n < _LEAST_ROWS:
        return
    rows = side.values.reshape(side.n, -1)
    width = rows.shape[1]
    needs_screens = side.n <= MOST_JOINED_ROWS and width > _MOST_UNSCREENED
    first_rows = rows[:MOST_JOINED_ROWS]
    totals = np.zeros((2, len(first_rows)), np.float32)
    ratings = []
    for columns in blocks(width, side.n):
        for total, scores in zip(totals, _normal_scores(first_rows[:, columns]), strict=True):
            total += scores.sum(axis=0)
        if needs_screens:
            screens = [each for signs in _signs(first_rows[:, columns]) for each in _screens(signs)]
            ratings.append(np.array(screens, np.float32))
    suspects = (
        np.unique(np.hstack(ratings).argmax(axis=1)).tolist() if needs_screens else range(width)
    )

    for column in suspects:
        description = f"{side.name}, down column {column_name(side.row_shape, column)}"
        yield Series(description, rows[:, column], _OF_COLUMNS / width, side.labels)
    ranked = "values" if side.labels is None else "labels, ranked in sorted order"
    for total, what in zip(totals, ("normal scores", "squared normal scores"), strict=True):
        description = f"{side.name}, with each row standing for the summed {what} of its {ranked}"
        yield Series(description, total.round(2), _OF_A_TOTAL, is_derived=True)
    hashes = row_hashes(first_rows, FLOAT64.dtype) >> 12  # 52 bits fit a float64 exactly.
    description = f"{side.name}, with a hash standing for each row"
    yield Series(description, hashes, _OF_HASHES, is_derived=True)


def _alike_at_a_lag(scores: NDArray[np.float32]) -> Result:
    """Bet that each row is like the one some lag before, at the lag where that looks likeliest.

    `scores` has a row for each draw, and columns of mean 0 and variance 1.
    """
    n = len(scores)
    likeness = (scores @ scores.T).astype(np.float64)

    # The search: take the lag whose mean likeness stands out most, allowing for the smaller shares
    # of long lags. The stake is the listed one nearest to the best for normal likenesses.
    variance = max(float(likeness[np.triu_indices(n, 1)].var()), 1e-9)
    lags = np.arange(1, n)
    means = np.array([np.diagonal(likeness, lag).mean() for lag in lags])
    lag = int(lags[(means**2 * (n - lags) / variance - 2 * np.log(lags)).argmax()])
    stake = _STAKES[abs(_STAKES - means[lag - 1] / variance).argmin()]

    # The bet: row t of the odds is for the turn on which row t + lag comes. Rows before that one
    # have left the urn. The turn multiplies her wealth by the odds of the row that does come, which
    # lie on the diagonal, over the mean odds of all rows in the urn.
    log_odds = stake * likeness[:-lag, lag:]
    log_odds[np.tril_indices(n - lag, -1)] = -np.inf
    log_odds -= log_odds.max(axis=1, keepdims=True)
    mean_odds = np.exp(log_odds).sum(axis=1) / np.arange(n - lag, 0, -1)
    log_wealth = float((np.diagonal(log_odds) - np.log(mean_odds)).cumsum().max())
    # She started with only the share of this lag and this stake, which pays for the search.
    log_wealth += math.log(betting.share_of_length(lag, n) / _STAKES.size)

    text = (
        f"Rows {lag:,} apart depend on each other: their columns have a mean correlation of "
        f"{means[lag - 1] / scores.shape[1]:.2g}."
    )
    winnings = Winnings(math.exp(-max(log_wealth, 0)), log_wealth)
    pattern = Pattern(winnings, "dependent-at-a-lag", text)
    return Result.of_pattern(pattern, "No row is like the one some lag before.")


def judge_order(side: Side, alpha: float, share: float) -> list[Finding]:
    """Return the findings on one sample's order, which together spend `share` of alpha."""
    findings = [row for series in series_of(side) for row in _judge_series(series, alpha, share)]
    if side.row_shape and side.n >= _LEAST_ROWS:
        rows = side.values.reshape(side.n, -1)[:_LIKENESS_ROWS, :_LIKENESS_COLUMNS]
        ranks = stats.rankdata(np.nan_to_num(rows.astype(np.float64)), axis=0)
        scores = np.nan_to_num(stats.zscore(ranks[:, np.ptp(ranks, axis=0) > 0]))
        if scores.size:
            result = _alike_at_a_lag(scores.astype(np.float32))
            threshold = alpha * share * _OF_LIKENESS
            row = finding_of("serial-dependence", "independence", result, result.pvalue, threshold)
            findings.append(replace(row, message=f"In {side.name}: {row.message}"))
    return findings
