"""Whether each sample's draws are independent, which every other test assumes.

The tests of order in `check` need no law, so each sample goes through them as a series of small
codes. Of rows, only the order of the rows is judged, since the values within one may depend on each
other. One number from each row makes a series: a total, a hash of the row, or a column. Screens
pick a few columns from however many, and the p-value pays for them all.

Rows that are a little like the row some lag before, in all their columns at once.

No single column shows so weak a dependence, and the columns cannot simply be pooled, since they may
depend on each other. So the gambler of `battery/betting.py` bets on whole rows. The urn holds the
rows that are still to come, and she gives each the odds exp(s * likeness), where the likeness is
its inner product with the row that stood at the lag. One Gram matrix holds all those products.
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
from workbench.validation.judging.numbers import NumberCheck, Terms, finding_of
from workbench.validation.laws.bit_relations import MOST_WORDS
from workbench.validation.laws.tables import TableLaw, label_name
from workbench.validation.reports.findings import Finding
from workbench.validation.values.grids import FLOAT64, Recording
from workbench.validation.values.sample import Floats
from workbench.validation.values.wording import number

MOST_ROWS, MOST_COLUMNS = 1024, 4096
_STAKES = np.concatenate([betting.STAKES, -betting.STAKES])


def alike_at_a_lag(scores: NDArray[np.float32]) -> Result:
    """`scores` has a row for each draw, and columns of mean 0 and variance 1."""
    n, pass_message = len(scores), "No row is like the one some lag before."
    likeness = (scores @ scores.T).astype(np.float64)
    variance = max(float(likeness[np.triu_indices(n, 1)].var()), 1e-9)
    lags = np.arange(1, n)
    means = np.array([np.diagonal(likeness, lag).mean() for lag in lags])
    lag = int(lags[(means**2 * (n - lags) / variance - 2 * np.log(lags)).argmax()])
    stake = _STAKES[abs(_STAKES - means[lag - 1] / variance).argmin()]
    # Row t of the odds is for the turn on which row t + lag comes, when only later rows are left.
    log_odds = stake * likeness[:-lag, lag:]
    log_odds[np.tril_indices(n - lag, -1)] = -np.inf
    log_odds -= log_odds.max(axis=1, keepdims=True)
    mean_odds = np.exp(log_odds).sum(axis=1) / np.arange(n - lag, 0, -1)
    wealth = float((np.diagonal(log_odds) - np.log(mean_odds)).cumsum().max())
    wealth += math.log(betting.share_of_length(lag, n) / _STAKES.size)
    text = (
        f"Rows {lag:,} apart depend on each other: their columns have a mean correlation of "
        f"{means[lag - 1] / scores.shape[1]:.2g}."
    )
    winnings = Winnings(math.exp(-max(wealth, 0)), wealth)
    return Result.of_pattern(Pattern(winnings, "dependent-at-a-lag", text), pass_message)


#: A longer series than the first number gets only so many codes as the second, to save memory.
_LONGEST_EXACT, _FEW_CODES = 2**21, 2**12
#: Of more rows than this, every column is tested, and totals and hashes only of so many.
MOST_JOINED_ROWS = 2**20
_MOST_UNSCREENED = 3
_LEAST_ROWS = 16
#: Whole numbers of more than so many values spend the second number's part of alpha on digits.
_FEW_VALUES, _OF_DIGITS = 64, 0.05
#: How a sample of rows divides its part of alpha.
_OF_COLUMNS, _OF_A_TOTAL, _OF_HASHES, _OF_LIKENESS = 0.5, 0.15, 0.1, 0.1


class Series(NamedTuple):
    """One number from each draw, in the order of the draws."""

    subject: str
    values: NDArray[Any]
    #: Its part of what the sample's tests of order may spend.
    share: float = 1
    labels: list[Any] | None = None
    #: Whether it holds numbers computed from rows, for which the usual causes do not hold.
    is_derived: bool = False


class _OwnLaw(TableLaw):
    """A series' own frequencies. It only names the codes, and says how often two are equal."""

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
    """Number the values in ascending order, and give the highest value that has each code.

    In a long series, neighbours may share a code.
    """
    ordered = values.astype(values.dtype if values.dtype.kind in "iu" else np.float64)
    if values.size <= _LONGEST_EXACT:
        highs, places = np.unique(ordered, return_inverse=True)
        return places.astype(np.uint32), highs
    ordered.sort()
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


def _findings(series: Series, alpha: float, share: float) -> list[Finding]:
    codes, highs = _coded(series.values)
    counts = np.zeros(highs.size)
    np.add.at(counts, codes, 1.0)
    law = _OwnLaw(counts, partial(_code_name, highs, series.labels))
    # Evenness judges the counts against a law, and here the law was made from the counts.
    # The codes' digits mean nothing, so those of the values themselves are judged apart.
    without = frozenset(TESTS) - (TESTS_OF_ORDER - {"evenness", "digit-drift"}) - {"support"}
    values, share = series.values, share * series.share
    is_wide = highs.size > _FEW_VALUES and series.labels is None and not series.is_derived
    of_digits = []
    if is_wide and (values.dtype.kind in "iu" or (highs == np.floor(highs)).all()):
        result = judge_digits(np.nan_to_num(values[:MOST_WORDS], posinf=0, neginf=0), values.size)
        threshold = alpha * share * _OF_DIGITS
        of_digits = [finding_of("digit-drift", "independence", result, result.pvalue, threshold)]
        share *= 1 - _OF_DIGITS
    terms = Terms(
        codes.size,
        whole=True,
        recording=Recording(),
        ordered=True,
        alpha=alpha,
        share=share,
        without=without,
        advises=True,
        explains=not series.is_derived,
    )
    check = NumberCheck(law, terms)
    report = check.report(check.summarise(codes))
    own = [row for row in report.findings if row.aspect == "independence"]
    return [replace(row, message=f"In {series.subject}: {row.message}") for row in own + of_digits]


def _signs(columns: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """Whether each value is above its column's median, and then whether it is far from it.

    The results have a column in each row, with mean 0 and variance 1.
    """
    values = np.nan_to_num(np.array(columns.T, np.float64, order="C"), copy=False)
    for _ in range(2):
        values -= np.median(values, axis=1, keepdims=True)
        signs = np.sign(values).astype(np.float32)
        signs -= signs.mean(axis=1, keepdims=True)
        yield signs / np.maximum(signs.std(axis=1, keepdims=True), 1e-6)
        values = abs(values)


def _scores(columns: NDArray[Any]) -> Iterator[NDArray[np.float32]]:
    """Each value's normal score within its column, and then its square. A column makes a row.

    Sums of these show far more of a row's total and of its length than sums of signs do.
    """
    ranks = stats.rankdata(np.nan_to_num(columns.T.astype(np.float64)), axis=1)
    scores = special.ndtri((ranks - 0.5) / ranks.shape[1]).astype(np.float32)
    yield scores
    yield scores**2


def _screens(signs: NDArray[np.float32]) -> list[NDArray[Any]]:
    """Rate each series by its worst lag, by its drift, and by triples of neighbours."""
    n = signs.shape[1]
    length = fft.next_fast_len(2 * n, real=True)
    sums = fft.irfft(abs(fft.rfft(signs, length)) ** 2, length)[:, 1:n]
    triples = signs[:, 2:] * signs[:, 1:-1] * signs[:, :-2]
    return [
        (sums**2 / (np.arange(n - 1, 0, -1, dtype=np.float32) + _LEAST_ROWS)).max(axis=1),
        abs(signs.cumsum(axis=1)).max(axis=1),
        triples.sum(axis=1) ** 2 / ((triples**2).sum(axis=1) + 1),
    ]


def series_of(side: Side) -> Iterator[Series]:
    """The series whose order stands for that of the sample's draws."""
    if not side.row:
        yield Series(side.name, side.values, labels=side.labels)
        return
    if side.n < _LEAST_ROWS:
        return
    rows = side.values.reshape(side.n, -1)
    width = rows.shape[1]
    screens_all = side.n <= MOST_JOINED_ROWS and width > _MOST_UNSCREENED
    first_rows = rows[:MOST_JOINED_ROWS]
    totals = np.zeros((2, len(first_rows)), np.float32)
    ratings = []
    for columns in blocks(width, side.n):
        for total, scores in zip(totals, _scores(first_rows[:, columns]), strict=True):
            total += scores.sum(axis=0)
        if screens_all:
            screens = [each for signs in _signs(first_rows[:, columns]) for each in _screens(signs)]
            ratings.append(np.array(screens, np.float32))
    suspects = (
        np.unique(np.hstack(ratings).argmax(axis=1)).tolist() if screens_all else range(width)
    )

    for column in suspects:
        subject = f"{side.name}, down column {column_name(side.row, column)}"
        yield Series(subject, rows[:, column], _OF_COLUMNS / width, side.labels)
    ranked = "values" if side.labels is None else "labels, ranked in sorted order"
    for total, what in zip(totals, ("normal scores", "squared normal scores"), strict=True):
        subject = f"{side.name}, with each row standing for the summed {what} of its {ranked}"
        yield Series(subject, total.round(2), _OF_A_TOTAL, is_derived=True)
    hashes = row_hashes(first_rows, FLOAT64.dtype) >> 12
    subject = f"{side.name}, with a hash standing for each row"
    yield Series(subject, hashes, _OF_HASHES, is_derived=True)


def independence(side: Side, alpha: float, share: float) -> list[Finding]:
    """The findings on one sample's order, which together spend `share` of alpha."""
    findings = [row for series in series_of(side) for row in _findings(series, alpha, share)]
    if side.row and side.n >= _LEAST_ROWS:
        rows = side.values.reshape(side.n, -1)[:MOST_ROWS, :MOST_COLUMNS]
        ranks = stats.rankdata(np.nan_to_num(rows.astype(np.float64)), axis=0)
        scores = np.nan_to_num(stats.zscore(ranks[:, np.ptp(ranks, axis=0) > 0]))
        if scores.size:
            result = alike_at_a_lag(scores.astype(np.float32))
            threshold = alpha * share * _OF_LIKENESS
            row = finding_of("serial-dependence", "independence", result, result.pvalue, threshold)
            findings.append(replace(row, message=f"In {side.name}: {row.message}"))
    return findings
