"""Whether any two columns go together differently in the two samples.

Each value gives a few numbers, its *terms*, and the feature of a pair of columns is the product of
one term from each. The product of their scores has their correlation as its mean. Magnitudes show
what a correlation misses, such as a shared variance or one column that is the square of another.
Where the classes are few, a term that is 1 in one class and 0 in the others, an *indicator*, shows
any dependence at all. One matrix product gives the means of all such products at once, so the
search is quick. The p-value is multiplied by the number of all products, so it pays for the search.

Tokens have no useful order, so for them we also count how often two places agree. A dependence that
is too weak to see in one pair may run along the whole row, so we also add up the pairs at each lag.

The cost grows as the rows times the square of the width. Beyond a budget, the search reads only
some of the rows, and then only pairs of nearby columns. Its suspects are tested on all the rows.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.rows.table import (
    FORMS,
    SCORE_UNIT,
    Float32s,
    PooledRows,
    largest,
    worst_of,
)

_CODE = "pair-differs"
#: Each search has so many of its suspects tested.
_NOMINEES = 3
#: The matrix of all products is computed in square tiles, with so many terms along a side.
_TILE = 1024
#: The most rows times pairs that a search may visit: by products of scores and magnitudes, by
#: products of indicators, and by comparisons of tokens.
_PRODUCTS = 2**38
_INDICATOR_PRODUCTS = 2**34
_COMPARISONS = 2**33
#: A search reads fewer pairs rather than fewer rows than this.
_LEAST_ROWS = 512
#: Each code gets an indicator if that gives a row at most so many.
_MOST_INDICATORS = 4096
#: Otherwise, in rows of up to so many columns, each sixth of a column's values gets one.
_MOST_BINNED_COLUMNS = 128
_BIN_EDGES = SCORE_UNIT * special.ndtri(np.arange(1, 6) / 6)


class SearchExtent(NamedTuple):
    """A search reads `rows`, and the pairs of columns that are at most `distance` apart."""

    rows: slice
    distance: int

    @classmethod
    def within(cls, budget: int, table: PooledRows, terms: int = 1) -> "SearchExtent":
        """Return the most that a budget allows, if each value gives so many `terms`."""
        pairs = (table.width * terms) ** 2 / 2
        rows = table.middle_rows(max(int(budget / pairs) // 2, _LEAST_ROWS // 2))
        cost_of_a_lag = max(rows.stop - rows.start, _LEAST_ROWS) * table.width * terms**2
        if cost_of_a_lag * table.width <= 2 * budget:
            return cls(rows, table.width)
        return cls(rows, budget // (2 * cost_of_a_lag))


class _ColumnTerms(NamedTuple):
    """One kind of terms to multiply."""

    #: The number of terms that one value gives.
    per_value: int
    #: read(rows, columns) returns the terms, in an array of shape (rows, columns, per_value).
    read: Callable[[slice, slice], Float32s]
    budget: int
    #: describe(first column, its term, second column, its term) says what their mean product is.
    describe: Callable[[int, int, int, int], str]


def _scores_and_magnitudes(table: PooledRows) -> _ColumnTerms:
    """Take a value's score as its term 0, and its magnitude as its term 1."""

    def read(rows: slice, columns: slice) -> Float32s:
        return np.stack([table.standardised(form, rows, columns) for form in FORMS], axis=-1)

    def describe(first: int, first_term: int, second: int, second_term: int) -> str:
        names = (
            f"{'the magnitude of column' if term else 'column'} {table.column_name(column)}"
            for column, term in ((first, first_term), (second, second_term))
        )
        return f"The mean product of the scores of {' and '.join(names)}, a kind of correlation,"

    return _ColumnTerms(len(FORMS), read, _PRODUCTS, describe)


def _indicators(table: PooledRows) -> _ColumnTerms | None:
    """Take indicators as the terms: of each code if there are few, or else of sixths of a column.

    The result is None if the rows are too wide, or have two values, whose scores show it all.
    """
    by_code = table.is_discrete and table.code_count * table.width <= _MOST_INDICATORS
    count = table.code_count if by_code else _BIN_EDGES.size + 1
    if table.code_count <= 2 or not (by_code or table.width <= _MOST_BINNED_COLUMNS):
        return None

    def read(rows: slice, columns: slice) -> Float32s:
        if by_code:
            classes = table.codes[rows, columns]
        else:
            classes = _BIN_EDGES.searchsorted(table.scores[rows, columns])
        return np.asarray(classes[..., None] == np.arange(count), np.float32)

    def describe(first: int, first_term: int, second: int, second_term: int) -> str:
        states = (
            f"column {table.column_name(column)} "
            + (f"is {table.code_name(term)}" if by_code else f"lies in sixth {term + 1} of 6")
            for column, term in ((first, first_term), (second, second_term))
        )
        return f"The share of rows in which {' and '.join(states)}"

    return _ColumnTerms(count, read, _INDICATOR_PRODUCTS, describe)


def _ratings(
    table: PooledRows, terms: _ColumnTerms, rows: slice, left: slice, right: slice
) -> Float32s:
    """Rate every product of a term of the `left` columns with a term of the `right` ones.

    A rating is the squared gap between the samples' mean products, over a measure of the product's
    variance. A rating of -1 marks a product that is not to be tested.
    """
    count = rows.stop - rows.start
    shape = [(columns.stop - columns.start) * terms.per_value for columns in (left, right)]
    in_a, in_b, squares = np.zeros((3, *shape), np.float32)
    for sums, sample in ((in_a, slice(rows.start, table.n)), (in_b, slice(table.n, rows.stop))):
        for block in table.row_blocks(sample, width=max(max(shape) // 4, 1)):
            x = terms.read(block, left).reshape(-1, shape[0])
            y = x if left == right else terms.read(block, right).reshape(-1, shape[1])
            sums += x.T @ y
            x = x**2
            squares += x.T @ (x if left == right else y**2)
    variance = np.maximum(squares - (in_a + in_b) ** 2 / count, 0) + 1
    ratings = (in_a / (table.n - rows.start) - in_b / (rows.stop - table.n)) ** 2 / variance
    if left == right:  # Each pair counts once, and a column is no pair with itself.
        column_of_term = np.arange(shape[0]) // terms.per_value
        ratings[column_of_term[:, None] >= column_of_term] = -1
    return np.asarray(ratings)


def _term(table: PooledRows, terms: _ColumnTerms, column: int, term: int) -> Float32s:
    """Return one term of one column, for all the rows."""
    parts = table.row_blocks(width=terms.per_value)
    columns = slice(column, column + 1)
    return np.concatenate([terms.read(rows, columns)[:, 0, term].copy() for rows in parts])


def _products(table: PooledRows, terms: _ColumnTerms | None) -> Iterator[Result]:
    """Search the products tile by tile, and test those that are rated highest."""
    if terms is None:
        return
    per_value = terms.per_value
    rows, distance = SearchExtent.within(terms.budget, table, per_value)
    step = max(_TILE // per_value, 1)
    tiles = [slice(i, min(i + step, table.width)) for i in range(0, table.width, step)]
    suspects = []
    for i, left in enumerate(tiles):
        for right in tiles[i : i + 1 + math.ceil(distance / step)]:
            ratings = _ratings(table, terms, rows, left, right)
            for place in largest(ratings.copy(), _NOMINEES):
                down, across = divmod(place, ratings.shape[1])
                pair = (left.start * per_value + down, right.start * per_value + across)
                suspects.append((float(ratings.flat[place]), pair))

    among = math.comb(table.width, 2) * per_value**2
    for rating, pair in sorted(suspects, reverse=True)[:_NOMINEES]:
        if rating < 0:
            return
        first, first_term = divmod(pair[0], per_value)
        second, second_term = divmod(pair[1], per_value)
        product = _term(table, terms, first, first_term) * _term(table, terms, second, second_term)
        what = terms.describe(first, first_term, second, second_term)
        alarm = Alarm(_CODE, f"{what} is {table.describe_means(product)}.")
        yield table.judge_nominee(product, among, alarm, columns=(first, second))


def _has_tokens(table: PooledRows) -> bool:
    """Whether equal values are worth counting. With only two values, a correlation does that."""
    return table.is_discrete and table.code_count > 2


def _comparable(table: PooledRows) -> NDArray[Any]:
    """Return the values in the smallest form that keeps different ones apart."""
    has_a_code_for_each_value = np.array_equal(table.coding.lows, table.coding.highs)
    return table.codes if has_a_code_for_each_value else table.values


def _agreement_ratings(in_a: NDArray[Any], in_b: NDArray[Any], share: float) -> NDArray[Any]:
    """Rate counts of equal tokens by how far a's part lies from its share."""
    return np.asarray((in_a * (1 - share) - in_b * share) ** 2 / (in_a + in_b + 1.0))


def _agreements(table: PooledRows) -> tuple[list[Result], list[Result]]:
    """Test the pairs of places, and the lags, at which equal tokens are most unevenly common.

    These are two searches, and each gives a list of results.
    """
    if not _has_tokens(table):
        return [], []
    rows, distance = SearchExtent.within(_COMPARISONS, table)
    tokens = _comparable(table)
    share = (table.n - rows.start) / (rows.stop - rows.start)
    lags = range(1, min(max(distance, 1) + 1, table.width))
    rated_pairs = []
    rated_lags = []
    for lag in lags:
        counts = np.zeros((2, table.width - lag))
        for side, sample in enumerate((slice(rows.start, table.n), slice(table.n, rows.stop))):
            for block in table.row_blocks(sample):
                are_equal = tokens[block, lag:] == tokens[block, :-lag]
                counts[side] += are_equal.view(np.uint8).sum(axis=0, dtype=np.uint32)
        ratings = _agreement_ratings(counts[0], counts[1], share)
        rated_pairs.append((float(ratings.max()), int(ratings.argmax()), lag))
        rated_lags.append((float(_agreement_ratings(counts[0].sum(), counts[1].sum(), share)), lag))

    of_pairs = []
    for _, first, lag in sorted(rated_pairs, reverse=True)[:_NOMINEES]:
        columns = (first, first + lag)
        agree = tokens[:, first] == tokens[:, first + lag]
        names = " and ".join(map(table.column_name, columns))
        means = table.describe_means(agree)
        alarm = Alarm(_CODE, f"The share of rows in which columns {names} are equal is {means}.")
        of_pairs.append(table.judge_nominee(agree, math.comb(table.width, 2), alarm, columns))
    of_lags = []
    for _, lag in sorted(rated_lags, reverse=True)[:_NOMINEES]:
        rates = (tokens[:, lag:] == tokens[:, :-lag]).mean(axis=1)
        means = table.describe_means(rates)
        alarm = Alarm(_CODE, f"The share of values that recur {lag:,} places later is {means}.")
        of_lags.append(table.judge_nominee(rates, table.width - 1, alarm))
    return of_pairs, of_lags


def _lags(table: PooledRows) -> Iterator[Result]:
    """Test the lag along a row at which the mean product of scores, or magnitudes, differs most.

    One Fourier transform of a row gives the sums of its products at every lag.
    """
    if table.width <= 2:
        return
    contrast = table.contrast(slice(0, table.total))
    length = fft.next_fast_len(2 * table.width, real=True)
    for form, what in zip(FORMS, ("values", "the magnitudes of values"), strict=True):
        power = np.zeros(length // 2 + 1)
        for rows in table.row_blocks():
            power += contrast[rows] @ abs(fft.rfft(table.standardised(form, rows), length)) ** 2
        gaps = fft.irfft(power, length)[1 : table.width]
        lag = 1 + int((abs(gaps) / np.sqrt(np.arange(table.width - 1, 0, -1))).argmax())
        parts = (table.standardised(form, rows) for rows in table.row_blocks())
        feature = np.concatenate([(x[:, lag:] * x[:, :-lag]).mean(axis=1) for x in parts])
        text = (
            f"Along a row, the mean product of the scores of {what} {lag:,} apart, a kind of "
            f"correlation, is {table.describe_means(feature)}."
        )
        yield table.judge_nominee(feature, 2 * (table.width - 1), Alarm(_CODE, text))


def pairs_of_columns(table: PooledRows) -> Result:
    """Run the five searches for pairs, which share alpha equally where they apply."""
    equal_pairs, equal_lags = _agreements(table)
    products = list(_products(table, _scores_and_magnitudes(table)))
    classes = list(_products(table, _indicators(table)))
    # A correlation of labels says little to a reader, so for them the classes come first.
    pairs = [products, classes] if table.labels is None else [classes, products]
    pass_message = "No two columns go together differently in the two samples."
    return worst_of([equal_pairs, *pairs, equal_lags, _lags(table)], pass_message)


def searched_sizes(table: PooledRows) -> tuple[int, int]:
    """Return how many rows of each sample the search for correlations reads."""
    rows = SearchExtent.within(_PRODUCTS, table, len(FORMS)).rows
    return table.n - rows.start, rows.stop - table.n


def left_out(table: PooledRows) -> Iterator[str]:
    """Yield phrases for what the searches for pairs did not look at."""
    searches = {"correlated": SearchExtent.within(_PRODUCTS, table, len(FORMS))}
    if _has_tokens(table):
        searches["equal"] = SearchExtent.within(_COMPARISONS, table)
    indicators = _indicators(table)
    if indicators:
        searches["otherwise dependent"] = SearchExtent.within(
            indicators.budget, table, indicators.per_value
        )
    for what, (rows, distance) in searches.items():
        count = rows.stop - rows.start
        if count < table.total:
            yield f"all but {count:,} of the rows, in the search for {what} pairs of columns"
        if distance < table.width - 1:
            yield f"single pairs of {what} columns that lie over {distance:,} apart"
    if table.code_count > 2 and indicators is None:
        yield "pairs of columns whose dependence shows in no correlation and no equality"
