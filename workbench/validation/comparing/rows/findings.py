"""From two samples of rows to the findings on their distributions.

Differences that are spread over many columns, each too small to show alone.

We learn a feature that tells a's rows from b's on half of each sample, and ask whether it still
does so on the other half. However much the feature was fitted to luck in the first half, that luck
is no help in the second, so the p-value pays nothing for the search. Three simple learners are run:

- the direction in which the mean scores differ, or the mean magnitudes;
- the direction in which the variances differ most, found by repeated multiplication with the
  difference of the two covariance matrices (power iteration);
- whether a row's nearest neighbours are a's or b's, which sees rows that lie on a surface or in
  clusters, whatever their shape.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from workbench.validation.battery.base import Alarm, CannotRun, Result
from workbench.validation.comparing import values
from workbench.validation.comparing.pool import mean_pvalue
from workbench.validation.comparing.rows import columns, counts, pairs, parities
from workbench.validation.comparing.rows.table import FORMS, Form, PooledRows, Singles, worst_of
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side, blocks
from workbench.validation.comparing.values import NOT_EXAMINED, ValueFindings
from workbench.validation.judging.numbers import finding_of
from workbench.validation.reports.findings import Finding, note
from workbench.validation.values.grids import NOISE_SEED
from workbench.validation.values.wording import listing

_CODE = "rows-differ"
_ITERATIONS, _DIRECTIONS = 6, 8
_MOST_NEIGHBOURS, _NEIGHBOUR_VALUES = 2048, 2**20
_HELD_OUT = "That was learnt on half of the rows, and holds in the other half."


def _heaviest(table: PooledRows, direction: Singles) -> str:
    return listing(table.column_name(int(own)) for own in np.argsort(-abs(direction))[:7])


def _projected(table: PooledRows, form: Form, direction: Singles) -> Singles:
    return np.concatenate([table.standard(form, rows) @ direction for rows in table.row_blocks()])


def _mean_direction(table: PooledRows, form: Form) -> Result:
    contrast = table.contrast(table.training_rows)
    direction = np.zeros(table.width, np.float32)
    for rows in table.row_blocks(table.training_rows):
        direction += contrast[rows] @ table.standard(form, rows)
    what = "location" if form == "scores" else "spread"
    text = f"Columns differ in {what}, most of all {_heaviest(table, direction)}. {_HELD_OUT}"
    return table.held_out(_projected(table, form, direction), Alarm(_CODE, text))


def _variance_direction(table: PooledRows) -> Result:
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


def _neighbours(table: PooledRows) -> Iterator[Result]:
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


def learnt_differences(table: PooledRows) -> Result:
    searches = [[_mean_direction(table, form)] for form in FORMS]
    searches += [[_variance_direction(table)], list(_neighbours(table))]
    return worst_of(searches, "Nothing learnt on half of the rows tells the other half apart.")


#: The tests that join several columns read at most so many rows of each sample.
_MOST_JOINT_ROWS = 2**19
#: Each test's share of alpha, in the order of how plainly a failure says what is wrong.
_SHARES = {
    "single-columns": 0.3,
    "repeated-rows": 0.05,
    "pairs-of-columns": 0.2,
    "row-totals": 0.15,
    "values-in-rows": 0.08,
    "successions": 0.05,
    "parities": 0.05,
    "whole-rows": 0.07,
    "held-out-rows": 0.05,
}


def _results(table: PooledRows, joint: PooledRows) -> Iterator[tuple[str, Callable[[], Result]]]:
    """The tests in the order in which to run them, so that their working memory never adds up."""
    pool = columns.pool_of_whole_rows(table)
    yield "whole-rows", partial(columns.whole_rows, pool)
    yield "repeated-rows", partial(columns.repeated_rows, pool)
    del pool
    # The screens read only the joint rows. Rows too many for that are short, so all columns fit.
    are_all_joint = joint.total == table.total
    suspects = columns.suspect_columns(joint) if are_all_joint else list(range(table.width))
    yield "single-columns", partial(columns.single_columns, table, suspects)
    yield "row-totals", partial(columns.row_totals, joint)
    yield "values-in-rows", partial(counts.values_in_rows, joint)
    yield "successions", partial(counts.successions, joint)
    yield "pairs-of-columns", partial(pairs.pairs_of_columns, joint)
    if table.width > 2:
        yield "parities", partial(parities.parities, joint)
    yield "held-out-rows", partial(learnt_differences, joint)


def _not_examined(table: PooledRows, joint: PooledRows) -> Finding:
    omitted = [*pairs.left_out(joint), *parities.left_out(joint)]
    if joint.total < table.total:
        omitted.append(f"all but {joint.total:,} of the rows, where a test joins several columns")
    if table.width > 2:
        omitted.append(
            "other dependence among three or more columns, unless it shows in totals, in whole "
            "rows or in nearest neighbours"
        )
    omitted.append("a few odd or repeated rows, which either sample could hold by luck")
    return note(NOT_EXAMINED, "; ".join(omitted))


def _is_in_vain(table: PooledRows) -> bool:
    """Whether rows that are too few for a pass are also too long for a search to be worth it."""
    return table.width > (2**12 if min(table.sizes) < 32 else 2**17)


def compare_rows(a: Side, b: Side, scale: Scale, alpha: float) -> ValueFindings:
    """`alpha` is what all these tests may spend together."""
    table = PooledRows.of(a, b, scale)
    joint = table.shortened(_MOST_JOINT_ROWS)
    of_a_column = alpha * _SHARES["single-columns"] / table.width
    # Up to five searches share the alpha of pairs, and one tries four products for each pair.
    of_a_pair = alpha * _SHARES["pairs-of-columns"] / (5 * 4 * math.comb(table.width, 2))
    searched = pairs.searched_sizes(joint)
    closing = values.of_rows(table.sizes, table.width, of_a_column, (searched, of_a_pair))
    tests = _results(table, joint)
    if closing.reach is None and _is_in_vain(table):
        tests = iter([("row-totals", partial(columns.row_totals, table, briefly=True))])

    findings, skipped = [], []
    places = {name: place for place, name in enumerate(_SHARES)}
    for name, run in tests:
        try:
            result = run()
        except CannotRun as reason:
            skipped.append(Finding(name, "skipped", str(reason), code="cannot-run"))
            continue
        if result.alarm.priority == columns.SIDE_EFFECT:
            places[name] = len(places)
        threshold = alpha * _SHARES[name]
        findings.append(finding_of(name, "distribution", result, result.pvalue, threshold))
    findings.sort(key=lambda row: places[row.name])
    notes = [closing, _not_examined(table, joint)] if closing.reach else [closing]
    return ValueFindings(findings, skipped, notes, scale)
