"""One number from each row, compared in full: a column, a total, or the row's identity.

A column or a total gets every test that two samples of single values get. That is too slow for
thousands of columns, so quick *screens* rate them all at once, each with an eye for one kind of
difference. The columns that a screen rates highest are tested. Their p-values are multiplied by the
number of all columns, so they hold however the screens chose.

A row's identity is its hash. That has no useful order, so it gets only the tests that count how
often each value occurs.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.battery.exact import combined
from workbench.validation.comparing import differences
from workbench.validation.comparing.pool import Pool, worst_set
from workbench.validation.comparing.rows.table import (
    FORMS,
    ColumnRanking,
    PooledRows,
    largest,
    row_hashes,
    worst_of,
)
from workbench.validation.comparing.values import worst_difference
from workbench.validation.values.sample import Floats

#: Rows of up to so many columns need no screens, since all their columns are tested.
_MOST_UNSCREENED = 8
#: Each screen picks so many columns.
_NOMINEES_OF_A_SCREEN = 2
#: One screen compares a column's counts in so many equally full cells.
_SCREENED_CELLS = 32
#: Totals that differ by less than this share of their terms may differ through rounding alone.
_LEAST_TOTAL_STEP = 2.0**-16
#: Up to so many different rows are compared by the chi-square test too.
_MOST_ROWS_IN_CELLS = 4096
#: A message shows no more than so many of a row's values.
_SHOWN_VALUES = 8
#: The `priority` of an alarm that some other difference may have set off.
MAY_BE_A_SIDE_EFFECT = -2


def _rank_screens(table: PooledRows, ranking: ColumnRanking) -> list[Floats]:
    """Rate sorted columns in six ways, each a rough form of a test in `differences.py`.

    The arrays have an entry for each *run* of equal values, with one column after another. The
    small constants in the denominators keep the shortest runs from dominating.
    """
    _, rows, ends, lengths = ranking
    total = table.total
    share = table.n / total
    variance = share * (1 - share)
    # This is how many more of the values so far are a's than is due. It is 0 at each column's end.
    excess = np.cumsum(rows < table.n)[ends] - share * (ends + 1)
    excess_in_runs = np.diff(excess, prepend=0)
    ranks = ends % total + 1
    first_runs = np.flatnonzero(ranks == lengths)

    def column_max(of_runs: NDArray[Any]) -> Floats:
        return np.maximum.reduceat(of_runs, first_runs)

    def column_sum(of_runs: NDArray[Any]) -> Floats:
        return np.add.reduceat(of_runs, first_runs)

    is_tied = lengths > 1
    pearson = excess_in_runs**2 / (variance * lengths + 0.25)
    cdf_gap = column_max(abs(excess))
    tails = column_max(excess**2 / (variance * ranks * (1 - ranks / total) + 0.5))
    single_value = column_max(pearson)
    scatter = column_sum((pearson - 1) * is_tied) / np.sqrt(column_sum(is_tied) + 1)
    ties = abs(column_sum(excess_in_runs * is_tied))

    cell_ends = np.arange(1, _SCREENED_CELLS + 1) * total // _SCREENED_CELLS - 1
    cuts = ends.searchsorted(total * np.arange(first_runs.size)[:, None] + cell_ends.clip(0))
    excess_in_cells = np.diff(excess[cuts], prepend=0)
    cell_sizes = np.diff(ranks[cuts], prepend=0)
    chi_square = (excess_in_cells**2 / (variance * cell_sizes + 0.25)).sum(axis=1)
    return [cdf_gap, tails, single_value, scatter, ties, chi_square]


def _bit_screen(table: PooledRows) -> Floats:
    """Rate columns of whole numbers by the bit whose rate differs most."""
    contrast = table.contrast(slice(0, table.total))
    rating = np.zeros(table.width)
    ever_set = np.bitwise_or.reduce(table.values, axis=None)
    always_set = np.bitwise_and.reduce(table.values, axis=None)
    varying_bits = int(ever_set ^ always_set)
    for byte in range(8):
        if not (varying_bits >> 8 * byte) & 0xFF:
            continue
        gaps = np.zeros(8 * table.width)
        for rows in table.row_blocks():
            octets = (table.values[rows] >> 8 * byte).astype(np.uint8)
            gaps += contrast[rows] @ np.unpackbits(octets, axis=1).astype(np.float32)
        rating = np.maximum(rating, abs(gaps).reshape(-1, 8).max(axis=1))
    return rating


def suspect_columns(table: PooledRows) -> list[int]:
    """Return the columns that are worth testing in full: those that some screen rates highest."""
    if table.width <= _MOST_UNSCREENED:
        return list(range(table.width))
    screens = list(np.hstack([_rank_screens(table, ranking) for ranking in table.rankings()]))
    contrast = table.contrast(slice(0, table.total))
    for form in FORMS:
        gaps = sum(contrast[rows] @ table.standardised(form, rows) for rows in table.row_blocks())
        screens.append(np.abs(gaps))
    if table.is_discrete:
        screens.append(_bit_screen(table))
    return sorted(
        {column for screen in screens for column in largest(screen, _NOMINEES_OF_A_SCREEN)}
    )


def _compare_feature(
    table: PooledRows, feature: NDArray[Any], where: str, labels: Any = None
) -> Result:
    """Give one number from each row all the tests of single values. `where` opens the alarm."""
    result = worst_difference(Pool.of_rows(feature, table.n, labels))
    return replace(result, alarm=result.alarm._replace(text=f"{where}: {result.alarm.text}"))


def single_columns(table: PooledRows, suspects: list[int]) -> Result:
    """Test the suspect columns, with a p-value that pays for every column of the table."""
    results = []
    for column in suspects:
        where = f"In column {table.column_name(column)}"
        result = _compare_feature(table, table.values[:, column], where, table.labels)
        pvalue = combined([result.pvalue], 1 / table.width)
        results.append(replace(result, pvalue=pvalue, details={"columns": [column]}))
    return worst_of([results], f"Each of the {table.width:,} columns is alike in both samples.")


def _total_of_values(table: PooledRows, power: int) -> Floats:
    """Add up each row's values, or their squares, and forget what rounding alone could change.

    Two sound samplers of rows that sum to 1 may miss it by different rounding errors.
    """
    totals = np.zeros(table.total)
    sizes = np.zeros(table.total)
    for rows in table.row_blocks():
        terms = np.nan_to_num(table.values[rows].astype(np.float64), posinf=0, neginf=0) ** power
        totals[rows] = terms.sum(axis=1)
        sizes[rows] = abs(terms).sum(axis=1)
    step = max(_LEAST_TOTAL_STEP, 4 * table.epsilon) * np.median(sizes)
    if not table.is_discrete and step > 0:
        # The steps are laid around the median, so that totals which should all be equal lie near
        # the middle of one step, and not on the edge between two.
        middle = np.rint(np.median(totals) / step * 16) * step / 16
        totals = middle + np.rint((totals - middle) / step) * step
    return np.asarray(np.nan_to_num(totals) + 0.0)  # Adding 0 turns -0.0 into 0.0.


def _different_values(rows: NDArray[Any]) -> NDArray[np.intp]:
    """Count the different values in each row."""
    ordered = np.sort(rows, axis=1)
    return np.asarray(1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1))


def _totals(table: PooledRows, *, briefly: bool) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each way to sum up a row in one number: words for it, and its value in every row."""
    terms = "values" if table.labels is None else "labels, numbered from 0 in sorted order"
    if briefly:
        yield f"the totals of the rows' {terms}", table.values.mean(axis=1) * table.width
        return
    if table.is_discrete:
        counts = [_different_values(table.values[rows]) for rows in table.row_blocks()]
        yield "the number of different values that a row holds", np.concatenate(counts)
    yield f"the totals of the rows' {terms}", _total_of_values(table, 1)
    yield f"the sums of squares of the rows' {terms}", _total_of_values(table, 2)
    yield f"the least of each row's {terms}", table.values.min(axis=1)
    yield f"the greatest of each row's {terms}", table.values.max(axis=1)
    for form, what in zip(FORMS, ("normal scores", "absolute normal scores"), strict=True):
        sums = [table.standardised(form, rows).sum(axis=1) for rows in table.row_blocks()]
        yield f"the totals of the rows' {what}", np.concatenate(sums).astype(np.float64).round(3)


def row_totals(table: PooledRows, *, briefly: bool = False) -> Result:
    """Compare totals and other summaries of the rows, which share alpha equally.

    With `briefly`, only the plain totals are compared, which takes no working memory.
    """
    totals = _totals(table, briefly=briefly)
    results = [[_compare_feature(table, feature, f"In {what}")] for what, feature in totals]
    return worst_of(results, "The rows' totals are alike in both samples.")


@dataclass(frozen=True)
class _RowsByHash:
    """The labels of a pool of hashes: indexing by a hash gives the start of the row that has it."""

    table: PooledRows
    hashes: NDArray[np.uint64]

    def __getitem__(self, word: int) -> tuple[Any, ...]:
        index = (self.hashes == np.uint64(word)).argmax()
        row = self.table.values[index, :_SHOWN_VALUES].tolist()
        labels = self.table.labels
        return tuple(row if labels is None else (labels[code] for code in row))


def pool_of_whole_rows(table: PooledRows) -> Pool:
    """Pool the rows' hashes, so that each different row is one value."""
    hashes = row_hashes(table.values, table.values.dtype)
    return Pool.of_rows(hashes, table.n, _RowsByHash(table, hashes))


def whole_rows(pool: Pool) -> Result:
    """Take each different row as one label. That sees any difference, if rows come often enough."""
    single = differences.single_values(pool)
    results = [[single], [differences.scatter(pool)]]
    if pool.distinct <= min(_MOST_ROWS_IN_CELLS, pool.total // 2):
        with suppress(CannotRun):
            cells = differences.chi_square(pool)
            text = f"The counts of the {pool.distinct:,} different rows differ. {single.alarm.text}"
            results.append([replace(cells, alarm=Alarm(cells.alarm.code, text))])
    return worst_of(results, "No whole row is commoner in one sample.")


def repeated_rows(pool: Pool) -> Result:
    """Test whether one sample holds more of the rows that occur over 1, 2, 4, ... times."""
    _, a_rare, both_rare = differences.frequency_bands(pool)
    is_new = np.append(True, np.diff(both_rare) > 0)
    bands = np.flatnonzero(is_new & (both_rare > 0) & (both_rare < pool.total))
    if not bands.size:
        how = "No row comes twice" if pool.distinct == pool.total else "All rows come as often"
        return differences.nothing_found(f"{how}.")
    in_a = pool.n - a_rare[bands]
    in_both = pool.total - both_rare[bands]
    worst, pvalue = worst_set(pool, in_a, in_both)
    times = f"{2 ** int(bands[worst]):,} times" if bands[worst] else "once"
    counts = pool.describe_counts(in_a[worst], in_both[worst])
    counted = f"{counts} come more than {times} in all."
    rates = np.array([in_a[worst], in_both[worst] - in_a[worst]]) / pool.sizes
    text = f"Whole rows repeat more in {'ab'[rates.argmax()]}: {counted}"
    # Where both samples repeat rows, any difference of law changes how often.
    priority = MAY_BE_A_SIDE_EFFECT if rates.min() > rates.max() / 10 else None
    alarm = Alarm("repeated-rows", text, priority=priority)
    pass_message = f"Neither sample repeats rows more than chance allows: {counted}"
    return Result(float(in_a[worst]), pvalue, pass_message, alarm)
