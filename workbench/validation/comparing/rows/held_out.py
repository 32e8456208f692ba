"""Differences between two samples of rows that are spread over many columns.

The problem. If each of a thousand columns is shifted a little, no single column shows it. The right
weighted sum of the columns would, but there are too many sums to pay for them all.

The idea. We learn a feature that tells a's rows from b's on half of each sample, the *training*
rows, and ask whether it still does so on the other half, which was *held out*. Three simple
learners are run:

- the direction in which the mean scores differ, or the mean magnitudes;
- the direction in which the variances differ most, found by repeated multiplication with the
  difference of the two covariance matrices (power iteration);
- whether a row's nearest neighbour is a's or b's, which sees rows that lie on a surface or in
  clusters, whatever their shape.

The invariant. A learner never sees which sample a held-out row belongs to. However much the feature
was fitted to luck in the training rows, that luck is no help in the others, so the p-value pays
nothing for the search. Lopez-Paz and Oquab study tests of this kind in "Revisiting Classifier
Two-Sample Tests" (ICLR 2017, arXiv:1610.06545).
"""

from collections.abc import Iterator

import numpy as np

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.pool import mean_pvalue
from workbench.validation.comparing.rows.table import FORMS, Float32s, Form, PooledRows, worst_of
from workbench.validation.comparing.sides import blocks
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.wording import listing

_CODE = "rows-differ"
#: Power iteration multiplies so many directions at once, so many times.
_DIRECTIONS = 8
_ITERATIONS = 6
#: Neighbours are sought among at most so many training rows of each sample, which hold at most so
#: many values. With fewer rows than the least, that search is left out.
_MOST_NEIGHBOURS = 2048
_NEIGHBOUR_VALUES = 2**20
_LEAST_NEIGHBOURS = 8
_HELD_OUT = "That was learnt on half of the rows, and holds in the other half."


def _heaviest_columns(table: PooledRows, direction: Float32s) -> str:
    """Name the columns that have the most weight in a direction."""
    heaviest = np.argsort(-abs(direction))[:7]
    return listing(table.column_name(int(column)) for column in heaviest)


def _projected(table: PooledRows, form: Form, direction: Float32s) -> Float32s:
    """Return each row's sum of its scores or magnitudes, weighted by the direction."""
    parts = [table.standardised(form, rows) @ direction for rows in table.row_blocks()]
    return np.concatenate(parts)


def _mean_direction(table: PooledRows, form: Form) -> Result:
    """Weight each column by how far its mean in a's training rows lies above that in b's."""
    contrast = table.contrast(table.training_rows)
    direction = np.zeros(table.width, np.float32)
    for rows in table.row_blocks(table.training_rows):
        direction += contrast[rows] @ table.standardised(form, rows)
    what = "location" if form == "scores" else "spread"
    heaviest = _heaviest_columns(table, direction)
    text = f"Columns differ in {what}, most of all {heaviest}. {_HELD_OUT}"
    return table.judge_held_out(_projected(table, form, direction), Alarm(_CODE, text))


def _variance_direction(table: PooledRows) -> Result:
    """Find the weighted sum of the columns whose variance differs most, and compare its squares.

    Let D be the mean of x x^T over a's training rows x, less that over b's. We want the eigenvector
    of D whose eigenvalue is largest in size. D itself may be too large to hold, but multiplying a
    few directions by it takes only one pass over the rows, and each pass turns them further towards
    it.
    """
    contrast = table.contrast(table.training_rows)
    shape = (table.width, min(_DIRECTIONS, table.width))
    images = np.random.default_rng(NOISE_SEED).standard_normal(shape, np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(images)[0].astype(np.float32)
        images = np.zeros(shape, np.float32)
        for rows in table.row_blocks(table.training_rows):
            scores = table.standardised("scores", rows)
            images += scores.T @ (contrast[rows, None] * (scores @ basis))
    # Within the few directions that are left, the small eigenproblem is solved exactly.
    gaps, mixtures = np.linalg.eigh(basis.T @ images)
    widest = abs(gaps).argmax()
    direction = basis @ mixtures[:, widest]
    heaviest = _heaviest_columns(table, direction)
    wider = "a" if gaps[widest] > 0 else "b"
    text = (
        f"A weighted sum of the columns, most of all {heaviest}, varies more in {wider}. "
        f"{_HELD_OUT}"
    )
    squares = _projected(table, "scores", direction) ** 2
    return table.judge_held_out(np.sign(gaps[widest]) * squares, Alarm(_CODE, text))


def _nearest_distances(queries: Float32s, known: Float32s) -> Float32s:
    """Return the squared distance from each of the queries to the nearest known row.

    For a query q and a known row k, that is |q|**2 + 2 * (|k|**2 / 2 - q . k), so one matrix
    product gives all the distances.
    """
    half_norms = (known**2).sum(axis=1) / 2
    parts = (queries[block] for block in blocks(len(queries), len(known)))
    nearest = np.concatenate([(half_norms - part @ known.T).min(axis=1) for part in parts])
    return np.asarray(2 * nearest + (queries**2).sum(axis=1))


def _neighbours(table: PooledRows) -> Iterator[Result]:
    """Test whether held-out rows tend to have their nearest training row in the same sample."""
    count = min(_MOST_NEIGHBOURS, _NEIGHBOUR_VALUES // table.width, min(table.sizes) // 2)
    if count < _LEAST_NEIGHBOURS:
        return
    # The `count` training rows of each sample lie in the middle of the table. The queries are its
    # first n rows, which are a's, and its last m rows, which are b's.
    n, m = (min(size - count, 2 * count) for size in table.sizes)
    queries = table.standardised("scores", np.r_[:n, table.total - m : table.total])
    to_a, to_b = (
        _nearest_distances(queries, table.standardised("scores", slice(start, start + count)))
        for start in (table.n - count, table.n)
    )
    is_nearer_a = to_a < to_b
    z, pvalue = mean_pvalue(is_nearer_a, n)
    text = (
        f"The rows lie in different places. Of rows held out, {is_nearer_a[:n].mean():.0%} of a's "
        f"have a nearest neighbour from a, and {is_nearer_a[n:].mean():.0%} of b's."
    )
    yield Result(z, pvalue if z > 0 else 1.0, "", Alarm(_CODE, text))


def learnt_differences(table: PooledRows) -> Result:
    """Run all the learners, which share alpha equally."""
    searches = [[_mean_direction(table, form)] for form in FORMS]
    searches += [[_variance_direction(table)], list(_neighbours(table))]
    return worst_of(searches, "Nothing learnt on half of the rows tells the other half apart.")
