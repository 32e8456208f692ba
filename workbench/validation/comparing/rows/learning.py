"""Differences that are spread over many columns, each too small to show alone.

We learn a feature that tells a's rows from b's on half of each sample, and ask whether it still
does so on the other half. However much the feature was fitted to luck in the first half, that luck
is no help in the second, so the p-value pays nothing for the search. Three simple learners are run:

- the direction in which the mean scores differ, or the mean magnitudes;
- the direction in which the variances differ most, found by repeated multiplication with the
  difference of the two covariance matrices (power iteration);
- whether a row's nearest neighbours are a's or b's, which sees rows that lie on a surface or in
  clusters, whatever their shape.
"""

from collections.abc import Iterator

import numpy as np

from workbench.validation.battery.base import Alarm, Result
from workbench.validation.comparing.bounds import mean_pvalue
from workbench.validation.comparing.rows.table import FORMS, Form, Singles, Table, worst_of
from workbench.validation.comparing.sides import blocks
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.wording import listing

_CODE = "rows-differ"
_ITERATIONS, _DIRECTIONS = 6, 8
_MOST_NEIGHBOURS, _NEIGHBOUR_VALUES = 2048, 2**20
_HELD_OUT = "That was learnt on half of the rows, and holds in the other half."


def _heaviest(table: Table, direction: Singles) -> str:
    return listing(table.column_name(int(own)) for own in np.argsort(-abs(direction))[:7])


def _projected(table: Table, form: Form, direction: Singles) -> Singles:
    return np.concatenate([table.standard(form, rows) @ direction for rows in table.row_blocks()])


def _mean_direction(table: Table, form: Form) -> Result:
    contrast = table.contrast(table.training_rows)
    direction = np.zeros(table.width, np.float32)
    for rows in table.row_blocks(table.training_rows):
        direction += contrast[rows] @ table.standard(form, rows)
    what = "location" if form == "scores" else "spread"
    text = f"Columns differ in {what}, most of all {_heaviest(table, direction)}. {_HELD_OUT}"
    return table.held_out(_projected(table, form, direction), Alarm(_CODE, text))


def _variance_direction(table: Table) -> Result:
    contrast = table.contrast(table.training_rows)
    shape = (table.width, min(_DIRECTIONS, table.width))
    images = np.random.default_rng(NOISE_SEED).standard_normal(shape, np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(images)[0].astype(np.float32)
        images = np.zeros(shape, np.float32)
        for rows in table.row_blocks(table.training_rows):
            scores = table.standard("scores", rows)
            images += scores.T @ (contrast[rows, None] * (scores @ basis))
    gaps, mixtures = np.linalg.eigh(basis.T @ images)
    widest = abs(gaps).argmax()
    direction = basis @ mixtures[:, widest]
    text = (
        f"A weighted sum of the columns, most of all {_heaviest(table, direction)}, varies more in "
        f"{'a' if gaps[widest] > 0 else 'b'}. {_HELD_OUT}"
    )
    squares = _projected(table, "scores", direction) ** 2
    return table.held_out(np.sign(gaps[widest]) * squares, Alarm(_CODE, text))


def _nearest_distances(queries: Singles, known: Singles) -> Singles:
    """The squared distance from each of the queries to the nearest known row."""
    half_norms = (known**2).sum(axis=1) / 2
    parts = (queries[own] for own in blocks(len(queries), len(known)))
    nearest = np.concatenate([(half_norms - own @ known.T).min(axis=1) for own in parts])
    return np.asarray(2 * nearest + (queries**2).sum(axis=1))


def _neighbours(table: Table) -> Iterator[Result]:
    count = min(_MOST_NEIGHBOURS, _NEIGHBOUR_VALUES // table.width, min(table.sizes) // 2)
    if count < 8:
        return
    n, m = (min(size - count, 2 * count) for size in table.sizes)
    queries = table.standard("scores", np.r_[:n, table.total - m : table.total])
    to_a, to_b = (
        _nearest_distances(queries, table.standard("scores", slice(start, start + count)))
        for start in (table.n - count, table.n)
    )
    is_nearer_a = to_a < to_b
    z, pvalue = mean_pvalue(is_nearer_a, n)
    text = (
        f"The rows lie in different places. Of rows held out, {is_nearer_a[:n].mean():.0%} of a's "
        f"have a nearest neighbour from a, and {is_nearer_a[n:].mean():.0%} of b's."
    )
    yield Result(z, pvalue if z > 0 else 1.0, "", Alarm(_CODE, text))


def learnt_differences(table: Table) -> Result:
    searches = [[_mean_direction(table, form)] for form in FORMS]
    searches += [[_variance_direction(table)], list(_neighbours(table))]
    return worst_of(searches, "Nothing learnt on half of the rows tells the other half apart.")
