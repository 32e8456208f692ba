"""Whether any two columns go together differently in the two samples.

The feature of a pair is a product of one number from each column. The product of their scores has
their correlation as its mean. Magnitudes show what a correlation misses, such as a shared variance
or one column that is the square of another. Indicators of classes show any dependence at all, where
the classes are few. One matrix product, a Gram matrix, gives the means of all such products at
once, so the search is quick, and the p-value pays for every pair.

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
    PooledRows,
    Singles,
    largest,
    worst_of,
)

_CODE = "pair-differs"
_NOMINEES, _TILE = 3, 1024
#: The most rows times pairs that a search may visit, by matrix products and by comparisons.
_PRODUCTS, _INDICATOR_PRODUCTS, _COMPARISONS = 2**38, 2**34, 2**33
_LEAST_ROWS = 512
_MOST_INDICATORS, _MOST_BINNED_COLUMNS = 4096, 128
_BIN_EDGES = SCORE_UNIT * special.ndtri(np.arange(1, 6) / 6)


class Extent(NamedTuple):
    """A search reads `rows`, and the pairs of columns that are at most `distance` apart."""

    rows: slice
    distance: int

    @classmethod
    def within(cls, budget: int, table: PooledRows, terms: int = 1) -> "Extent":
        """Each column gives `terms` numbers to multiply."""
        pairs = (table.width * terms) ** 2 / 2
        rows = table.some_rows(max(int(budget / pairs) // 2, _LEAST_ROWS // 2))
        cost = max(rows.stop - rows.start, _LEAST_ROWS) * table.width * terms**2
        return cls(rows, table.width if cost * table.width <= 2 * budget else budget // (2 * cost))


class _Terms(NamedTuple):
    """What to multiply: read(rows, columns) has a last axis, with `each` numbers for a value."""

    each: int
    read: Callable[[slice, slice], Singles]
    budget: int
    #: describe(first column, its term, second column, its term) says what their mean product is.
    describe: Callable[[int, int, int, int], str]


def _scores_and_magnitudes(table: PooledRows) -> _Terms:
    def read(rows: slice, columns: slice) -> Singles:
        return np.stack([table.standard(form, rows, columns) for form in FORMS], axis=-1)

    def describe(first: int, first_term: int, second: int, second_term: int) -> str:
        names = (
            f"{'the magnitude of column' if term else 'column'} {table.column_name(column)}"
            for column, term in ((first, first_term), (second, second_term))
        )
        return f"The mean product of the scores of {' and '.join(names)}, a kind of correlation,"

    return _Terms(len(FORMS), read, _PRODUCTS, describe)


def _indicators(table: PooledRows) -> _Terms | None:
    """Indicators of each code if there are few, or else of each sixth of a column's values."""
    by_code = table.is_discrete and table.code_count * table.width <= _MOST_INDICATORS
    count = table.code_count if by_code else _BIN_EDGES.size + 1
    if table.code_count <= 2 or not (by_code or table.width <= _MOST_BINNED_COLUMNS):
        return None

    def read(rows: slice, columns: slice) -> Singles:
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

    return _Terms(count, read, _INDICATOR_PRODUCTS, describe)


def _ratings(table: PooledRows, terms: _Terms, rows: slice, left: slice, right: slice) -> Singles:
    """For each pair of terms, the squared gap between the mean products, over their variance."""
    count = rows.stop - rows.start
    shape = [(own.stop - own.start) * terms.each for own in (left, right)]
    in_a, in_b, squares = np.zeros((3, *shape), np.float32)
    for sums, own in ((in_a, slice(rows.start, table.n)), (in_b, slice(table.n, rows.stop))):
        for block in table.row_blocks(own, max(max(shape) // 4, 1)):
            x = terms.read(block, left).reshape(-1, shape[0])
            y = x if left == right else terms.read(block, right).reshape(-1, shape[1])
            sums += x.T @ y
            x = x**2
            squares += x.T @ (x if left == right else y**2)
    variance = np.maximum(squares - (in_a + in_b) ** 2 / count, 0) + 1
    ratings = (in_a / (table.n - rows.start) - in_b / (rows.stop - table.n)) ** 2 / variance
    if left == right:  # each pair comes once, and a column is no pair with itself
        columns = np.arange(shape[0]) // terms.each
        ratings[columns[:, None] >= columns] = -1
    return np.asarray(ratings)


def _products(table: PooledRows, terms: _Terms | None) -> Iterator[Result]:
    if terms is None:
        return
    rows, distance = Extent.within(terms.budget, table, terms.each)
    step = max(_TILE // terms.each, 1)
    tiles = [slice(i, min(i + step, table.width)) for i in range(0, table.width, step)]
    suspects = []
    for i, left in enumerate(tiles):
        for right in tiles[i : i + 1 + math.ceil(distance / step)]:
            ratings = _ratings(table, terms, rows, left, right)
            for place in largest(ratings.copy(), _NOMINEES):
                first, second = divmod(place, ratings.shape[1])
                pair = (left.start * terms.each + first, right.start * terms.each + second)
                suspects.append((float(ratings.flat[place]), pair))

    among = math.comb(table.width, 2) * terms.each**2
    for rating, pair in sorted(suspects, reverse=True)[:_NOMINEES]:
        if rating < 0:
            return
        first, second = (divmod(own, terms.each) for own in pair)
        x, y = (_term(table, terms, *own) for own in (first, second))
        text = f"{terms.describe(*first, *second)} is {table.means(x * y)}."
        yield table.nominated(x * y, among, Alarm(_CODE, text), (first[0], second[0]))


def _term(table: PooledRows, terms: _Terms, column: int, term: int) -> Singles:
    parts = table.row_blocks(width=terms.each)
    own = slice(column, column + 1)
    return np.concatenate([terms.read(rows, own)[:, 0, term].copy() for rows in parts])


def _has_tokens(table: PooledRows) -> bool:
    """With two values, agreement is a correlation."""
    return table.is_discrete and table.code_count > 2


def _comparable(table: PooledRows) -> NDArray[Any]:
    """The values in the smallest form that keeps different ones apart."""
    return table.codes if np.array_equal(*table.coding) else table.values


def _agreement_ratings(in_a: NDArray[Any], in_b: NDArray[Any], share: float) -> NDArray[Any]:
    return np.asarray((in_a * (1 - share) - in_b * share) ** 2 / (in_a + in_b + 1.0))


def _agreements(table: PooledRows) -> tuple[list[Result], list[Result]]:
    """The pairs of places, and the lags, at which equal tokens are most unevenly common."""
    if not _has_tokens(table):
        return [], []
    rows, distance = Extent.within(_COMPARISONS, table)
    tokens = _comparable(table)
    share = (table.n - rows.start) / (rows.stop - rows.start)
    lags = range(1, min(max(distance, 1) + 1, table.width))
    pairs, totals = [], []
    for lag in lags:
        counts = np.zeros((2, table.width - lag))
        for side, own in enumerate((slice(rows.start, table.n), slice(table.n, rows.stop))):
            for block in table.row_blocks(own):
                are_equal = tokens[block, lag:] == tokens[block, :-lag]
                counts[side] += are_equal.view(np.uint8).sum(axis=0, dtype=np.uint32)
        ratings = _agreement_ratings(counts[0], counts[1], share)
        pairs.append((float(ratings.max()), int(ratings.argmax()), lag))
        totals.append((float(_agreement_ratings(counts[0].sum(), counts[1].sum(), share)), lag))

    of_pairs, of_lags = [], []
    for _, first, lag in sorted(pairs, reverse=True)[:_NOMINEES]:
        columns = (first, first + lag)
        agree = tokens[:, first] == tokens[:, first + lag]
        names = " and ".join(map(table.column_name, columns))
        text = f"The share of rows in which columns {names} are equal is {table.means(agree)}."
        of_pairs.append(
            table.nominated(agree, math.comb(table.width, 2), Alarm(_CODE, text), columns)
        )
    for _, lag in sorted(totals, reverse=True)[:_NOMINEES]:
        rates = (tokens[:, lag:] == tokens[:, :-lag]).mean(axis=1)
        text = f"The share of values that recur {lag:,} places later is {table.means(rates)}."
        of_lags.append(table.nominated(rates, table.width - 1, Alarm(_CODE, text)))
    return of_pairs, of_lags


def _lags(table: PooledRows) -> Iterator[Result]:
    """One Fourier transform of a row gives the sums of its products at every lag."""
    if table.width <= 2:
        return
    contrast = table.contrast(slice(0, table.total))
    length = fft.next_fast_len(2 * table.width, real=True)
    for form, what in zip(FORMS, ("values", "the magnitudes of values"), strict=True):
        power = np.zeros(length // 2 + 1)
        for rows in table.row_blocks():
            power += contrast[rows] @ abs(fft.rfft(table.standard(form, rows), length)) ** 2
        gaps = fft.irfft(power, length)[1 : table.width]
        lag = 1 + int((abs(gaps) / np.sqrt(np.arange(table.width - 1, 0, -1))).argmax())
        parts = (table.standard(form, rows) for rows in table.row_blocks())
        feature = np.concatenate([(x[:, lag:] * x[:, :-lag]).mean(axis=1) for x in parts])
        text = (
            f"Along a row, the mean product of the scores of {what} {lag:,} apart, a kind of "
            f"correlation, is {table.means(feature)}."
        )
        yield table.nominated(feature, 2 * (table.width - 1), Alarm(_CODE, text))


def pairs_of_columns(table: PooledRows) -> Result:
    equal_pairs, equal_lags = _agreements(table)
    products = list(_products(table, _scores_and_magnitudes(table)))
    classes = list(_products(table, _indicators(table)))
    # A correlation of labels says little to a reader, so for them the classes come first.
    pairs = [products, classes] if table.labels is None else [classes, products]
    pass_message = "No two columns go together differently in the two samples."
    return worst_of([equal_pairs, *pairs, equal_lags, _lags(table)], pass_message)


def searched_sizes(table: PooledRows) -> tuple[int, int]:
    """How many rows of each sample the search for correlations reads."""
    rows = Extent.within(_PRODUCTS, table, len(FORMS)).rows
    return table.n - rows.start, rows.stop - table.n


def left_out(table: PooledRows) -> Iterator[str]:
    """What the searches for pairs did not look at."""
    searches = {"correlated": Extent.within(_PRODUCTS, table, len(FORMS))}
    if _has_tokens(table):
        searches["equal"] = Extent.within(_COMPARISONS, table)
    if indicators := _indicators(table):
        searches["otherwise dependent"] = Extent.within(indicators.budget, table, indicators.each)
    for what, (rows, distance) in searches.items():
        if (count := rows.stop - rows.start) < table.total:
            yield f"all but {count:,} of the rows, in the search for {what} pairs of columns"
        if distance < table.width - 1:
            yield f"single pairs of {what} columns that lie over {distance:,} apart"
    if table.code_count > 2 and indicators is None:
        yield "pairs of columns whose dependence shows in no correlation and no equality"
