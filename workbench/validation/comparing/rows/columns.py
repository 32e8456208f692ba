"""One number from each row, compared in full: a column, a total, or the row's identity.

Each of these gets every test that two samples of single values get. That is too slow for thousands
of columns, so quick *screens* rate them all at once, each with an eye for one kind of difference.
The columns that a screen rates highest are tested, and the p-value pays for every column.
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
from workbench.validation.values.sample import Floats

_MOST_UNSCREENED, _NOMINEES_OF_A_SCREEN, _SCREENED_CELLS = 8, 2, 32
#: Totals that differ by less than this share of their terms may differ through rounding alone.
_LEAST_TOTAL_STEP = 2.0**-16
_MOST_ROWS_IN_CELLS = 4096
#: The `priority` of an alarm that some other difference may have set off.
SIDE_EFFECT = -2


def _rank_screens(table: PooledRows, ranking: ColumnRanking) -> list[Floats]:
    """Rate sorted columns by how the samples' CDFs, tails, ties and shapes differ."""
    _, rows, ends, lengths = ranking
    total = table.total
    share = table.n / total
    variance = share * (1 - share)
    # How many more of the values so far are a's than is due. It is 0 again at each column's end.
    excess = np.cumsum(rows < table.n)[ends] - share * (ends + 1)
    ranks = ends % total + 1
    firsts = np.flatnonzero(ranks == lengths)
    of_runs = np.diff(excess, prepend=0)
    pearson = of_runs**2 / (variance * lengths + 0.25)
    ties = np.add.reduceat(lengths > 1, firsts)

    wanted = np.arange(1, _SCREENED_CELLS + 1) * total // _SCREENED_CELLS - 1
    cuts = ends.searchsorted(total * np.arange(firsts.size)[:, None] + wanted.clip(0))
    of_cells, sizes = (np.diff(own[cuts], prepend=0) for own in (excess, ranks))
    return [
        np.maximum.reduceat(abs(excess), firsts),
        np.maximum.reduceat(excess**2 / (variance * ranks * (1 - ranks / total) + 0.5), firsts),
        np.maximum.reduceat(pearson, firsts),
        np.add.reduceat((pearson - 1) * (lengths > 1), firsts) / np.sqrt(ties + 1),
        abs(np.add.reduceat(of_runs * (lengths > 1), firsts)),
        (of_cells**2 / (variance * sizes + 0.25)).sum(axis=1),
    ]


def _bit_screen(table: PooledRows) -> Floats:
    """Rate columns of whole numbers by the bit whose rate differs most."""
    contrast = table.contrast(slice(0, table.total))
    rating = np.zeros(table.width)
    varying = int(
        np.bitwise_or.reduce(table.values, None) ^ np.bitwise_and.reduce(table.values, None)
    )
    for byte in (byte for byte in range(8) if varying >> 8 * byte & 255):
        gaps = np.zeros(8 * table.width)
        for rows in table.row_blocks():
            octets = (table.values[rows] >> 8 * byte).astype(np.uint8)
            gaps += contrast[rows] @ np.unpackbits(octets, axis=1).astype(np.float32)
        rating = np.maximum(rating, abs(gaps).reshape(-1, 8).max(axis=1))
    return rating


def suspect_columns(table: PooledRows) -> list[int]:
    if table.width <= _MOST_UNSCREENED:
        return list(range(table.width))
    screens = list(np.hstack([_rank_screens(table, ranking) for ranking in table.rankings()]))
    contrast = table.contrast(slice(0, table.total))
    for form in FORMS:
        gaps = sum(contrast[rows] @ table.standard(form, rows) for rows in table.row_blocks())
        screens.append(np.abs(gaps))
    if table.is_discrete:
        screens.append(_bit_screen(table))
    return sorted({own for screen in screens for own in largest(screen, _NOMINEES_OF_A_SCREEN)})


def _compared(table: PooledRows, feature: NDArray[Any], subject: str, labels: Any = None) -> Result:
    result = differences.worst_difference(Pool.of_rows(feature, table.n, labels))
    return replace(result, alarm=result.alarm._replace(text=f"{subject}: {result.alarm.text}"))


def single_columns(table: PooledRows, suspects: list[int]) -> Result:
    results = []
    for column in suspects:
        subject = f"In column {table.column_name(column)}"
        result = _compared(table, table.values[:, column], subject, table.labels)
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
        middle = np.rint(np.median(totals) / step * 16) * step / 16
        totals = middle + np.rint((totals - middle) / step) * step
    return np.asarray(np.nan_to_num(totals) + 0.0)


def _different_values(rows: NDArray[Any]) -> NDArray[np.intp]:
    ordered = np.sort(rows, axis=1)
    return np.asarray(1 + (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1))


def _totals(table: PooledRows, *, briefly: bool) -> Iterator[tuple[str, NDArray[Any]]]:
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
        sums = [table.standard(form, rows).sum(axis=1) for rows in table.row_blocks()]
        yield f"the totals of the rows' {what}", np.concatenate(sums).astype(np.float64).round(3)


def row_totals(table: PooledRows, *, briefly: bool = False) -> Result:
    """With `briefly`, only the plain totals are compared, which takes no working memory."""
    totals = _totals(table, briefly=briefly)
    results = [[_compared(table, feature, f"In {subject}")] for subject, feature in totals]
    return worst_of(results, "The rows' totals are alike in both samples.")


@dataclass(frozen=True)
class _RowsByHash:
    """It serves a pool of hashes as its labels."""

    table: PooledRows
    hashes: NDArray[np.uint64]

    def __getitem__(self, word: int) -> tuple[Any, ...]:
        row = self.table.values[(self.hashes == np.uint64(word)).argmax(), :8].tolist()
        labels = self.table.labels
        return tuple(row if labels is None else (labels[code] for code in row))


def pool_of_whole_rows(table: PooledRows) -> Pool:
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
    """Whether one sample holds more of the rows that come over once, or twice, or 4 times, ..."""
    _, a_rare, both_rare = differences.frequency_bands(pool)
    is_new = np.append(True, np.diff(both_rare) > 0)
    bands = np.flatnonzero(is_new & (both_rare > 0) & (both_rare < pool.total))
    if not bands.size:
        how = "No row comes twice" if pool.distinct == pool.total else "All rows come as often"
        return Result(0.0, 1.0, f"{how}.", Alarm("", ""))
    in_a = pool.n - a_rare[bands]
    in_both = pool.total - both_rare[bands]
    worst, pvalue = worst_set(pool, in_a, in_both)
    times = f"{2 ** int(bands[worst]):,} times" if bands[worst] else "once"
    counted = f"{pool.counted(in_a[worst], in_both[worst])} come more than {times} in all."
    rates = np.array([in_a[worst], in_both[worst] - in_a[worst]]) / pool.sizes
    text = f"Whole rows repeat more in {'ab'[rates.argmax()]}: {counted}"
    # Where both samples repeat rows, any difference of law changes how often.
    telling = SIDE_EFFECT if rates.min() > rates.max() / 10 else None
    alarm = Alarm("repeated-rows", text, priority=telling)
    pass_message = f"Neither sample repeats rows more than chance allows: {counted}"
    return Result(float(in_a[worst]), pvalue, pass_message, alarm)
