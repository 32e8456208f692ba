"""Running the tests on two samples of rows, to get the findings on their distributions.

Nine tests share alpha by the fixed shares in `_SHARES`. Each looks for one kind of difference, and
gives one finding. Those that join several columns are costly, so they read only some of the rows
of a very long sample, and a pass says so.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from workbench.validation.battery.base import CannotRun, Result
from workbench.validation.comparing.rows import columns, counts, held_out, pairs, parities
from workbench.validation.comparing.rows.table import PooledRows
from workbench.validation.comparing.scales import Scale
from workbench.validation.comparing.sides import Side
from workbench.validation.comparing.values import NOT_EXAMINED, DistributionFindings, reach_of_rows
from workbench.validation.judging.numbers import finding_of, skipped_finding
from workbench.validation.reports.findings import Finding, note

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


def _tests(table: PooledRows, joint: PooledRows) -> Iterator[tuple[str, Callable[[], Result]]]:
    """Yield each test's name and function, in an order in which their working memory never adds up.

    `joint` is the part of the table that the tests which join several columns read.
    """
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
    yield "held-out-rows", partial(held_out.learnt_differences, joint)


def _not_examined(table: PooledRows, joint: PooledRows) -> Finding:
    """Make the note on what the tests of rows have left out."""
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
    widest_searched = 2**12 if min(table.sizes) < 32 else 2**17
    return table.width > widest_searched


def compare_rows(a: Side, b: Side, scale: Scale, alpha: float) -> DistributionFindings:
    """Compare two samples of rows. All the tests together may spend `alpha`."""
    table = PooledRows.of(a, b, scale)
    joint = table.shortened(_MOST_JOINT_ROWS)
    of_a_column = alpha * _SHARES["single-columns"] / table.width
    # Up to five searches share the alpha of pairs, and one tries four products for each pair.
    of_a_pair = alpha * _SHARES["pairs-of-columns"] / (5 * 4 * math.comb(table.width, 2))
    closing = reach_of_rows(
        table.sizes,
        table.width,
        of_a_column=of_a_column,
        of_a_pair=of_a_pair,
        pair_sizes=pairs.searched_sizes(joint),
    )
    tests = _tests(table, joint)
    if closing.reach is None and _is_in_vain(table):
        tests = iter([("row-totals", partial(columns.row_totals, table, briefly=True))])

    findings = []
    skipped = []
    places = {name: place for place, name in enumerate(_SHARES)}
    for name, run in tests:
        try:
            result = run()
        except CannotRun as reason:
            skipped.append(skipped_finding(name, reason))
            continue
        if result.alarm.priority == columns.MAY_BE_A_SIDE_EFFECT:
            places[name] = len(places)
        threshold = alpha * _SHARES[name]
        findings.append(finding_of(name, "distribution", result, result.pvalue, threshold))
    findings.sort(key=lambda row: places[row.name])
    notes = [closing, _not_examined(table, joint)] if closing.reach else [closing]
    return DistributionFindings(findings, skipped, notes, scale)
